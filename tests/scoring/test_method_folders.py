"""Scoring, a study and the figures find the same methods and maps in a folder."""

import pytest
from scoring_files import samples, write_squares

from polyplab.data.predictions import find_maps, find_methods
from polyplab.results import evaluate


@pytest.mark.parametrize(
    ("folders", "given", "names"),
    [
        (["p/a/ward", "p/b/ward"], "p", ["a", "b"]),
        (["a/ward"], "a", ["a"]),
        (["a/maps/ward"], "a/maps", ["a"]),
    ],
)
def test_scoring_and_a_study_name_methods_alike(tmp_path, folders, given, names):
    samples(tmp_path / "data", "ward", ["1"])
    for folder in folders:
        write_squares(tmp_path / folder, ["1"])
    assert list(evaluate(tmp_path / given, tmp_path / "data").scores["method"]) == names
    assert [method.name for method in find_methods(tmp_path / given, {"ward": ["1"]})] == names


def test_maps_in_video_folders_and_under_like_names_are_found(tmp_path):
    frames = samples(tmp_path / "data", "ward", ["v__1", "v__01"])
    folder = write_squares(tmp_path / "a/ward/v", ["1", "01"])
    assert find_maps(tmp_path / "a", frames) == {
        f"v__{n}": folder / f"{n}.png" for n in ("1", "01")
    }
    assert list(evaluate(tmp_path / "a", tmp_path / "data").scores["method"]) == ["a", "a"]
