import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyplab.data.io import read_mask
from polyplab.data.phantoms import phantom, write_phantoms
from polyplab.data.splits import SYNTHETIC_MARKER, make_split
from polyplab.errors import PolyplabError
from polyplab.metrics.contrast import boundary_contrast


@given(st.integers(0, 2**32), st.integers(32, 64), st.integers(32, 64), st.integers(0, 3))
def test_a_phantom_is_seeded_and_has_the_size_and_polyps_asked_for(seed, width, height, polyps):
    image, mask = phantom(seed, (width, height), polyps=polyps)
    assert (image.shape, image.dtype) == ((height, width, 3), np.uint8)
    assert (mask.shape, mask.dtype) == ((height, width), bool)
    assert mask.any() == (polyps > 0)
    assert np.array_equal(image, phantom(seed, (width, height), polyps=polyps)[0])


def test_the_training_frames_hold_every_size_class_and_none(phantom_root):
    shares = [read_mask(sample.mask).mean() for sample in make_split("pranet", phantom_root).train]
    assert len(shares) == 256
    assert np.histogram(shares, [0, 1e-9, 0.025, 0.2, 1])[0].min() >= 5


@pytest.mark.parametrize("seed", range(3))
def test_hard_polyps_are_what_their_names_say(seed):
    plain, mask = phantom(seed, 96, polyps=1, share=0.1)
    flat, faint, dark = (
        phantom(seed, 96, polyps=1, share=0.1, hard=hard)[0] for hard in ("flat", "faint", "dark")
    )
    for frame in (flat, faint):
        assert boundary_contrast(frame, mask) < 0.75 * boundary_contrast(plain, mask)
    assert dark[mask].mean() < 0.4 * plain[mask].mean()
    assert phantom(seed, 64, polyps=1, hard="frame-filling")[1].mean() > 0.5
    with pytest.raises(PolyplabError, match="flat, faint, dark, frame-filling"):
        phantom(seed, hard="tiny")


def test_older_phantoms_are_redrawn_and_other_files_kept(phantom_root, tmp_path):
    frame = "train/images/still000.png"
    (tmp_path / frame).parent.mkdir(parents=True)
    shutil.copy(phantom_root / "train/images/still009.png", tmp_path / frame)
    (tmp_path / SYNTHETIC_MARKER).write_text("Synthetic frames (phantoms, version 1).")
    (tmp_path / "notes.txt").write_text("mine")
    write_phantoms(tmp_path)
    assert (tmp_path / frame).read_bytes() == (phantom_root / frame).read_bytes()
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_two_processes_write_the_same_folder_once(tmp_path):
    code = "import sys; from polyplab.data.phantoms import write_phantoms as w; w(sys.argv[1])"
    both = [subprocess.Popen([sys.executable, "-c", code, tmp_path / "set"]) for _ in range(2)]
    assert [process.wait() for process in both] == [0, 0]
    stamps = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.png")}
    assert len(stamps) == 2 * 336
    assert write_phantoms(tmp_path / "set") == tmp_path / "set"
    assert stamps == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.png")}


def test_a_folder_with_other_files_is_left_alone(touch):
    folder = touch("set/mine.png") / "set"
    with pytest.raises(PolyplabError, match="holds something else"):
        write_phantoms(folder)
    assert [path.name for path in folder.iterdir()] == ["mine.png"]
