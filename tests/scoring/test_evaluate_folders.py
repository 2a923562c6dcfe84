import json
import subprocess
import sys

import numpy as np
import pytest
from scoring_files import CVC_300, samples, square, write_squares

from polyplab.data.io import write_png
from polyplab.data.splits import SYNTHETIC_MARKER
from polyplab.errors import PolyplabError
from polyplab.results import evaluate, score, summarise


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    samples(root / "data" / "TestDataset", "CVC-300", CVC_300)
    samples(root / "data", "ward", ["a", "b"])
    for method, shift in (("near", 1), ("far", 4)):
        write_squares(root / "tree" / method / "cvc300", CVC_300, shift)
        write_squares(root / "tree" / method / "ward", ["a", "b"], shift)
    write_squares(root / "tree" / "far" / "ETIS-LaribPolypDB", ["1"])
    write_squares(root / "tree", ["teaser"])
    return root


def dice_of(evaluation):
    rows = summarise(evaluation.scores).itertuples()
    return {(row.method, row.dataset): (row.n, round(row.dice, 6)) for row in rows}


def test_a_tree_of_methods_and_test_sets(study):
    evaluation = evaluate(study / "tree", study / "data")
    assert dice_of(evaluation) == {
        ("far", "CVC-300"): (60, 0.6),
        ("far", "ward"): (2, 0.6),
        ("near", "CVC-300"): (60, 0.9),
        ("near", "ward"): (2, 0.9),
    }
    assert evaluation.notes == [
        "far on ETIS-LaribPolypDB: not measured, as there are no masks.",
        f"Not used in {study / 'tree'}: teaser.png.",
    ]
    assert evaluation.scores.query("dataset == 'CVC-300'")["video"].nunique() == 3
    assert len(evaluation.curves) == 4 * 256


@pytest.mark.parametrize(
    ("predictions", "masks"),
    [
        ("tree/near/cvc300", "data/TestDataset/CVC-300/masks"),
        ("tree/near/cvc300", "data/TestDataset/CVC-300"),
        ("tree/near/cvc300", "data"),
        ("tree/near/cvc300", "CVC-300"),
        ("tree/near/cvc300", None),
        ("tree/near", "cvc-300"),
    ],
)
def test_every_way_to_name_the_masks(study, monkeypatch, predictions, masks):
    monkeypatch.chdir(study)
    evaluation = evaluate(predictions, masks, data="data")
    assert dice_of(evaluation) == {("near", "CVC-300"): (60, 0.9)}
    assert evaluation.notes == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere", "data"], "nowhere: no such folder"),
        (["tree/near/ward", "nowhere"], "nowhere: no such folder"),
        (["tree/near/ward", "nowhere/Kvasir"], "nowhere/Kvasir: no such folder"),
        (["tree/near/ward"], "against which masks"),
        (["tree/near/ward", "ETIS"], "ETIS is not there"),
        (["tree/near/ward", "CVC-300", "--subset"], "no map (a, b) is named like any of the 60"),
        (["tree/near/cvc300", "data/ward"], "no map (149, 150, 151 and 57 more) is named like"),
        (["tree", "data", "--name", "x"], "2 methods"),
        (["tree", "data", "--plots"], "--plots needs --out"),
        (["tree", "data", "--out", "tree/near/ward"], "lies inside the input"),
        (["tree/near/ward", "data/ward", "--out", "data/ward/masks"], "lies inside the input"),
    ],
)
def test_a_wrong_command_gets_one_clear_line(study, monkeypatch, cli, arguments, message):
    monkeypatch.chdir(study)
    error = cli(*arguments)
    assert error.startswith("error: ") and message in error and "\n" not in error


def test_an_empty_folder_and_a_cut_off_file_are_named(pair, tmp_path, cli):
    maps, masks = pair
    (tmp_path / "empty").mkdir()
    assert "empty: no prediction maps" in cli(tmp_path / "empty", masks)
    (maps / "2.png").write_bytes((maps / "2.png").read_bytes()[:60])
    assert cli(maps, masks).startswith(f"error: {maps / '2.png'}")


def test_a_subset_must_be_asked_for_and_shows(pair, cli):
    (pair[0] / "2.png").rename(pair[0] / "other.png")
    assert "1 of 3 masks have no prediction (2)" in cli(*pair)
    printed = cli(*pair, "--subset")
    assert "2 of 3" in printed and "1 map(s) have no mask (other.png)" in printed


def test_maps_of_another_size_are_resized_in_memory_and_counted(pair, cli):
    write_png(pair[0] / "1.png", np.kron(square(2), np.ones((2, 2), bool)))
    write_png(pair[0] / "2.png", square(2)[1::2, 1::2])
    before = {path: path.read_bytes() for folder in pair for path in folder.iterdir()}
    scores = evaluate(*pair).scores
    assert list(scores["resized"]) == [True, True, False]
    assert scores["dice"][0] == pytest.approx(0.8) and scores["dice"][1] > 0.7
    assert "2 map(s) resized" in cli(*pair)
    assert before == {path: path.read_bytes() for folder in pair for path in folder.iterdir()}


def test_json_is_one_strictly_valid_object(pair, cli):
    result = json.loads(cli(*pair, "--json"), parse_constant=pytest.fail)
    assert result.keys() >= {"mdice", "miou", "weighted_f", "s_measure", "mean_e", "mae", "max_e"}
    assert (result["n"], result["dice"], result["iou"]) == pytest.approx((3, 0.8, 2 / 3))
    assert result["false_alarms_per_polyp_free_frame"] is None
    assert result["results"][0]["method"] == "net"


def test_polyp_free_frames_are_counted_and_flagged(pair, cli):
    write_png(pair[1] / "1.png", np.zeros((24, 32), bool))
    result = json.loads(cli(*pair, "--json"))
    assert (result["polyp_free"], result["polyps"], result["missed"]) == (1, 2, 0)
    assert result["false_alarms_per_frame"] == pytest.approx(1 / 3)
    assert result["false_alarms_per_polyp_free_frame"] == 1
    assert "1 empty mask(s)" in cli(*pair)


def test_the_command_imports_neither_torch_nor_matplotlib(pair):
    command = [sys.executable, "-X", "importtime", "-m", "polyplab", "evaluate", *pair]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pandas" in imported and not imported & {"torch", "matplotlib"}


def test_score_needs_a_folder_for_each_test_set_that_is_present(tmp_path):
    sets = {name: samples(tmp_path, name, ["a"]) for name in ("one", "two")} | {"ETIS": []}
    write_squares(tmp_path / "maps" / "one", ["a"], 3)
    with pytest.raises(PolyplabError, match="no folder of maps for two"):
        score(tmp_path / "maps", sets, "net")
    evaluation = score(tmp_path / "maps", sets, "net", "reference", subset=True)
    assert dice_of(evaluation) == {("net", "one"): (1, 0.7)}
    assert evaluation.notes == ["net on two: not measured, as there are no maps."]
    with pytest.raises(PolyplabError, match="not 'published'"):
        score(tmp_path / "maps", sets, "net", "published", subset=True)


@pytest.mark.parametrize(
    ("names", "dataset", "expected"),
    [(["14", "21"], "CVC-ClinicDB", 62), (["14", "15"], "CVC-ClinicDB (own split)", 2)],
)
def test_other_frames_never_pass_for_a_benchmark(tmp_path, names, dataset, expected):
    write_squares(tmp_path / "maps" / "ClinicDB", names)
    sets = {"CVC-ClinicDB": samples(tmp_path, "CVC-ClinicDB", names)}
    row = score(tmp_path / "maps", sets, "net").scores.iloc[0]
    assert (row["dataset"], row["expected"]) == (dataset, expected)


def test_scores_on_phantoms_are_and_stay_synthetic(pair, tmp_path):
    (tmp_path / SYNTHETIC_MARKER).touch()
    evaluation = evaluate(*pair)
    assert set(evaluation.scores["kind"]) == set(evaluation.curves["kind"]) == {"synthetic"}
    with pytest.raises(PolyplabError, match="cannot be relabelled"):
        evaluation.relabel(kind="reference")


def test_a_linked_folder_goes_by_the_name_of_the_link(pair, tmp_path):
    (tmp_path / "MyNet").symlink_to(pair[0])
    assert dice_of(evaluate(tmp_path / "MyNet", pair[1])) == {("MyNet", "truth"): (3, 0.8)}


def test_a_folder_of_0_and_1_maps_scores_like_0_and_255(pair, tmp_path):
    clean, masks = pair
    for name in ("1", "2", "10"):
        write_png(tmp_path / "ones" / f"{name}.png", square(2).astype(np.uint8))
    ones = evaluate(tmp_path / "ones", masks, method="net")
    assert ones.scores.equals(evaluate(clean, masks).scores)
    assert "read as binary masks" in ones.notes[0]


def test_faint_maps_stay_faint(pair, tmp_path):
    maps, masks = pair
    write_png(maps / "1.png", square().astype(np.uint8))
    for name in ("2", "10"):
        write_png(maps / f"{name}.png", square(2) * np.linspace(130, 250, 32).astype(np.uint8))
    assert list(evaluate(maps, masks).scores["dice"]) == [0, 0.8, 0.8]
    write_png(tmp_path / "quiet" / "a.png", square().astype(np.uint8))
    write_png(tmp_path / "healthy" / "a.png", np.zeros_like(square()))
    assert list(evaluate(tmp_path / "quiet", tmp_path / "healthy").scores["false_alarms"]) == [0]


@pytest.mark.parametrize("masks", ["ward", "ward/masks"])
def test_maps_in_a_folder_per_video(masks, tmp_path):
    for patient in ("a", "b"):
        for folder in ("ward/images", "ward/masks", "found/maps"):
            write_squares(tmp_path / folder / patient, ["1", "2"])
    (tmp_path / "found/inputs.json").touch()
    scores = evaluate(tmp_path / "found", tmp_path / masks).scores
    assert (set(scores["dataset"]), scores["video"].nunique(), len(scores)) == ({"ward"}, 2, 4)
    (tmp_path / "found/maps/b").rename(tmp_path / "elsewhere")
    with pytest.raises(PolyplabError, match="2 of 4 masks have no prediction"):
        evaluate(tmp_path / "found/maps", tmp_path / masks)


def test_a_test_set_without_maps_is_noted(tmp_path):
    for dataset in ("north", "south"):
        samples(tmp_path / "data", dataset, ["1"])
    write_squares(tmp_path / "net/north", ["1"])
    notes = evaluate(tmp_path / "net", tmp_path / "data").notes
    assert notes == ["net on south: not measured, as there are no maps."]
