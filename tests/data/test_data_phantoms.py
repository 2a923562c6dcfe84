import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyplab.data.io import read_mask
from polyplab.data.phantoms import phantom, write_phantoms
from polyplab.data.splits import make_split
from polyplab.errors import PolyplabError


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
