import shutil

import numpy as np
from PIL import Image
from typer.testing import CliRunner

from polyplab.cli import app
from polyplab.data.audit import audit, report
from polyplab.data.io import write_png
from polyplab.data.phantoms import phantom
from polyplab.data.splits import make_split


def write(folder, name, image, mask):
    write_png(folder / "images" / f"{name}.png", image)
    write_png(folder / "masks" / f"{name}.png", mask)


def test_the_phantoms_leak_is_found_and_a_split_by_video_has_none(phantom_root):
    result = audit(make_split("pranet", phantom_root))
    assert result.synthetic
    assert result.summary["frames"].tolist() == [256, 40, 40]
    assert result.leaks.to_numpy().tolist() == [
        ["test", "synthetic-seen", "train", "synthetic", 40, 0, 16, 16]
    ]
    assert result.duplicates["same_video"].all()
    assert audit(make_split("by-video", phantom_root)).leaks.empty


def test_copies_are_found_from_pixels_under_other_names(tmp_path):
    for seed in range(4):
        write(tmp_path / "train", f"a{seed}", *phantom(seed))
    write(tmp_path / "test", "copy", *phantom(0))
    write(tmp_path / "test", "next", *phantom(1, (240, 192), moment=2, cast=(0.8, 0.8, 0.9)))
    write(tmp_path / "test", "a2", *phantom(9))
    result = audit(tmp_path)
    found = result.duplicates[["name", "other_name", "identical"]].to_numpy().tolist()
    assert found == [["copy", "a0", True], ["next", "a1", False]]
    assert result.leaks[["identical", "alike", "same_video"]].to_numpy().tolist() == [[1, 2, 0]]
    assert CliRunner().invoke(app, ["data", "check", str(tmp_path)]).exit_code == 0


def test_every_fault_is_reported_at_once(tmp_path):
    image, mask = phantom(0, polyps=1)
    masks = {"fine": mask, "empty": mask & False, "small": mask[::2], "cut": mask}
    for name, each in masks.items():
        write(tmp_path, name, image, each)
    (tmp_path / "images/cut.png").write_bytes(b"\x89PNG")
    Image.fromarray(image).save(tmp_path / "images/alone.jpg")
    result = audit(tmp_path)
    found = dict(zip(result.problems["kind"], result.problems["message"], strict=True))
    expected = {
        "unpaired": "alone.jpg",
        "unreadable": "cut.png",
        "size": "small.png: 160x64",
        "empty mask": "empty.png",
        "masks": "white on black",
    }
    assert found.keys() == expected.keys()
    assert all(expected[kind] in message for kind, message in found.items())
    assert result.frames.set_index("name").loc["fine", "polyp_share"] == np.mean(mask)
    run = CliRunner().invoke(app, ["data", "check", str(tmp_path)])
    assert run.exit_code != 0
    assert "alone.jpg" in run.stdout
    assert "3 problem(s)" in str(run.exception)


def test_a_folder_with_nothing_readable_still_gets_a_report(touch):
    assert report(audit(touch("images/1.png", "masks/1.png"))).count("unreadable") == 2


def test_an_incomplete_benchmark_is_reported_and_still_checked(phantom_root, tmp_path):
    shutil.copytree(phantom_root / "synthetic-unseen", tmp_path / "ETIS")
    for path in list(tmp_path.rglob("*.png")):
        path.rename(path.with_stem(str(int(path.stem[-3:]) + 1)))
    result = audit(tmp_path)
    assert "ETIS lacks 156" in report(result)
    assert (result.errors, len(result.frames)) == (1, 40)


def test_the_real_leaks_are_found_from_pixels(real_data):
    result = audit(real_data)
    leaks = result.leaks.set_index(["dataset", "other_dataset"])
    assert result.errors == 0
    assert leaks.loc[("CVC-300", "CVC-ColonDB"), "identical"] == 60
    assert leaks.loc[("CVC-ClinicDB", "CVC-ClinicDB"), "alike"] >= 20
    assert leaks.loc[("CVC-ClinicDB", "CVC-ClinicDB"), "same_video"] == 62
