"""Scoring, a study and the figures find the same methods and maps in a folder."""

import numpy as np
import pytest
from scoring_files import samples, square, write_squares

from polyplab.data.predictions import find_maps, find_methods
from polyplab.errors import PolyplabError
from polyplab.results import evaluate, score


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


def sizes(evaluation):
    return evaluation.scores.groupby("dataset").size().to_dict()


def test_a_map_never_goes_to_a_frame_of_another_data_set(tmp_path):
    datasets = {"CVC-ClinicDB": ["1", "2"], "TestDataset/CVC-ColonDB": ["1", "2"], "ward": ["a"]}
    (method,) = find_methods(write_squares(tmp_path / "Su/CVC-ColonDB", "12"), datasets)
    assert (method.name, list(method.maps)) == ("Su", ["TestDataset/CVC-ColonDB"])
    (method,) = find_methods(write_squares(tmp_path / "ours", "a"), datasets)
    assert list(method.maps) == ["ward"]
    with pytest.raises(PolyplabError, match="fits a frame of CVC-ClinicDB and one of"):
        find_methods(write_squares(tmp_path / "flat", "12"), datasets)
    with pytest.raises(PolyplabError, match="maps of CVC-ColonDB, not of CVC-ClinicDB"):
        find_methods(tmp_path / "Su/CVC-ColonDB", {"CVC-ClinicDB": ["1", "2"]})


def test_masks_in_a_subfolder_are_scored_and_other_files_named(tmp_path):
    for folder in ("maps", "truth"):
        write_squares(tmp_path / folder, ["1", "2", "v/3", "v/4"])
        (tmp_path / folder / f"{folder}.txt").touch()
    evaluation = evaluate(tmp_path / "maps", tmp_path / "truth")
    assert sizes(evaluation) == {"truth": 4}
    assert [note.rpartition(" ")[2] for note in evaluation.notes] == ["truth.txt.", "maps.txt."]


@pytest.mark.parametrize("masks", ["data", "data/CVC-300", "data/CVC-300/masks"])
def test_endoscenes_cvc_300_is_scored_whole(tmp_path, masks):
    names = [str(number) for number in range(140, 215)]
    samples(tmp_path / "data", "CVC-300", names)
    write_squares(tmp_path / "net/CVC-300", names)
    assert sizes(evaluate(tmp_path / "net", tmp_path / masks)) == {"CVC-300 (own split)": 75}


@pytest.mark.parametrize(
    ("maps", "masks", "expected"),
    [
        (["1"], ["train/{}/2", "test/{}/1"], {"mine": 1}),
        (["mine/1"], ["{}/training/2", "{}/testing/1"], {"mine": 1}),
        (["A/1", "B/1"], ["train/{}/1", "test/A/{}/1", "test/B/{}/1"], {"A": 1, "B": 1}),
        (["test/A/1", "test/B/1"], ["train/{}/1", "test/A/{}/1", "test/B/{}/1"], {"A": 1, "B": 1}),
        (
            ["TestA/x/1", "TestB/x/1"],
            ["train/{}/1", "TestA/x/{}/1", "TestB/x/{}/1"],
            {"TestA-x": 1, "TestB-x": 1},
        ),
        (["A/1"], ["test/A/{}/1"], {"A": 1}),
        (["A/1", "B/1"], ["TestDataset/A/{}/1", "TestDataset/B/{}/1"], {"A": 1, "B": 1}),
        (["test/1"], ["{}/train/2", "{}/test/1"], {"mine": 1}),
        (["mine/a__1", "mine/b__1"], ["a/{}/1", "b/{}/1"], {"mine": 2}),
        (["images/1", "masks/1"], ["{}/1"], {"mine": 1}),
        (["clip.frames/000001"], ["{}/clip/1"], {"mine": 1}),
        (["clip.frames/000001"], ["{}/1"], {"mine": 1}),
    ],
)
def test_maps_are_scored_on_every_layout_that_trains(tmp_path, maps, masks, expected):
    write_squares(tmp_path / "net", maps)
    for role in ("images", "masks"):
        write_squares(tmp_path / "mine", [name.format(role) for name in masks])
    assert sizes(evaluate(tmp_path / "net", tmp_path / "mine")) == expected


def test_sets_in_subfolders_keep_to_the_groups_csv_above_them(tmp_path):
    for site in ("north", "south"):
        samples(tmp_path / "mine", site, "12")
    rows = [f"{site}/{name},{site}" for site in ("north", "south") for name in "12"]
    (tmp_path / "mine/groups.csv").write_text("\n".join(["image,group", *rows]))
    write_squares(tmp_path / "net/north", "12")
    assert evaluate(tmp_path / "net", tmp_path / "mine").scores["video"].nunique() == 1


@pytest.mark.parametrize("dataset", ["frames", "my_", "a__b", "test"])
def test_a_data_set_may_have_any_name(tmp_path, dataset):
    write_squares(tmp_path / "maps" / dataset, ["1", "v__1"])
    sets = {dataset: samples(tmp_path, dataset, ["1", "v__1"])}
    assert sizes(score(tmp_path / "maps", sets, "net")) == {dataset: 2}


def test_arrays_are_maps(tmp_path):
    np.save(write_squares(tmp_path / "net", "1") / "2.npy", square(2) * 0.9)
    scores = evaluate(tmp_path / "net", write_squares(tmp_path / "truth", "12")).scores
    assert list(scores["dice"]) == pytest.approx([1, 0.8])


@pytest.mark.parametrize("masks", ["mine", "mine/test", "mine/test/masks"])
def test_scores_keep_to_groups_csv(tmp_path, masks):
    samples(tmp_path / "mine", "train", "1")
    samples(tmp_path / "mine", "test", "234")
    (tmp_path / "mine/groups.csv").write_text("image,group\n1,a\n2,b\n3,b\n4,c\n")
    scores = evaluate(write_squares(tmp_path / "net", "234"), tmp_path / masks).scores
    assert [video[-1] for video in scores["video"]] == ["b", "b", "c"]
