"""Scores on frames that a run was trained on are marked, whichever way they come."""

import json
import shutil

import pandas as pd
import pytest
from scoring_files import samples, write_squares
from tiny_networks import Tiny

from polyplab import PolyplabError, Study, predict, results
from polyplab.csv_files import write_csv
from polyplab.data.io import read_image, read_mask, write_png
from polyplab.inference.video import video_writer
from polyplab.results import leaks

MARK = "[trained on test frames]"
KVASIR = "cju0qkwl35piu0993l0dewei2"


@pytest.fixture(scope="module")
def run(own_data, tmp_path_factory):
    changes = "size=64 epochs=1 validation=0"
    return Study("demo", own_data, tmp_path_factory.mktemp("runs"), [Tiny], changes).train(Tiny)


@pytest.fixture(scope="module")
def mixed(own_data, run, tmp_path_factory):
    """Predictions for two training frames under new names, and a test frame under an old one."""
    root = tmp_path_factory.mktemp("mixed")
    for part, old, new in (("train", 1, "a"), ("train", 2, "b"), ("test", 17, 3)):
        for role in ("images", "masks"):
            (root / "ward" / role).mkdir(parents=True, exist_ok=True)
            shutil.copy(own_data / part / role / f"{old}.png", root / "ward" / role / f"{new}.png")
    predict(root / "ward/images", root / "found", run.folder)
    return root / "found", root / "ward/masks"


def made_up_run(folder, rows, start=None):
    columns = ["part", "dataset", "name", "sha256"][: len(rows[0])]
    split = pd.DataFrame(rows, columns=columns)
    split.insert(3, "video", "v")
    write_csv(split, folder / "split.csv")
    (folder / "run.json").write_text(json.dumps({"data": {}, "recipe": {"start": start}}))
    return folder


def test_training_frames_are_found_by_content_through_predict(mixed, tmp_path, cli):
    found, masks = mixed
    scores = results.evaluate(found / "maps", masks).scores.set_index("image")
    assert scores["leaked"].to_dict() == {"3": False, "a": True, "b": True}
    result = json.loads(cli(found, masks, "--json", "--out", tmp_path, "--name", "Mine"))
    assert (result["method"], result["leaked"]) == (f"Mine {MARK}", 2)
    for name in ("tables.md", "tables.tex", "scores.csv", "curves.csv"):
        assert "trained on test frames" in (tmp_path / name).read_text(encoding="utf-8")
    assert "trained on 2 of these 3 frames" in cli(found / "masks", masks)


def test_every_table_shows_the_mark_under_any_name_and_never_in_bold(mixed):
    leaked = results.evaluate(*mixed).relabel(method="Mine")
    rival = results.evaluate(mixed[1], mixed[1], method="other").scores.assign(mdice=0.0)
    scores = pd.concat([leaked.scores, rival])
    renamed = results.summary_table(scores, ["mdice"], names={"Mine": "Ours"}, compare="Ours")
    assert not renamed.best.any(axis=None)
    for table in (
        renamed,
        results.dice_table(scores),
        results.paper_table("efanet-1", scores.assign(dataset="Kvasir")),
        results.comparison_table(results.compare_with(scores, "Mine")),
    ):
        assert MARK in table.text() and MARK in table.html()
    with pytest.raises(PolyplabError, match="frames that they trained on"):
        results.Sweep("x", "yours", "a", leaked.scores.assign(row="a", seed=0), [], 1)


def test_a_missing_run_folder_is_noted(mixed, run, tmp_path):
    found = shutil.copytree(mixed[0], tmp_path / "found")
    index = found / "inputs.json"
    index.write_text(index.read_text().replace(run.folder.name, "gone"))
    assert "Could not check" in results.evaluate(found, mixed[1]).notes[-1]


def test_a_video_of_unseen_frames_is_scored_and_not_marked(own_data, run, tmp_path):
    with video_writer(tmp_path / "clip.mp4", 10) as write:
        for number, name in enumerate(("17.png", "18.png")):
            write(read_image(own_data / "test/images" / name))
            mask = read_mask(own_data / "test/masks" / name)
            write_png(tmp_path / "masks/clip" / f"{number}.png", mask)
    predict(tmp_path / "clip.mp4", tmp_path / "found", run.folder)
    scores = results.evaluate(tmp_path / "found", tmp_path / "masks").scores
    assert (len(scores), scores["video"].nunique(), scores["leaked"].any()) == (2, 1, False)


def trained_on(run, frames):
    leaked = leaks.check(run, leaks.checksums(frames)).leaked
    return [(frame.dataset, frame.name) in leaked for frame in frames]


@pytest.mark.parametrize(
    ("trained", "dataset", "name", "leaked"),
    [
        (("CVC-ClinicDB", "7", "other bytes"), "ClinicDB", "7", True),
        (("CVC-ClinicDB", "7", "other bytes"), "CVC-ColonDB", "7", False),
        (("CVC-ColonDB", "150", "other bytes"), "CVC-300", "150", True),
        (("mine", KVASIR, "other bytes"), "Kvasir", KVASIR, True),
        (("mine", "7", "other bytes"), "mine", "7", False),
        (("mine", "frame007"), "train", "frame007", True),  # version 0.1.0 has names only
        (("mine", KVASIR), "Kvasir", KVASIR, True),
        (("CVC-ClinicDB", "7"), "mine", "7", False),
    ],
)
def test_names_decide_for_benchmarks_and_for_old_runs(tmp_path, trained, dataset, name, leaked):
    folder = made_up_run(tmp_path / "run", [("train", *trained)])
    assert trained_on(folder, samples(tmp_path, dataset, [name])) == [leaked]


def test_an_old_runs_own_test_frames_may_share_names_with_its_training_frames(tmp_path):
    rows = [("train", "mine", "1"), ("train", "mine", "2"), ("test", "mine", "1")]
    folder = made_up_run(tmp_path / "run", rows)
    assert trained_on(folder, samples(tmp_path, "test", ["1"])) == [False]
    assert trained_on(folder, samples(tmp_path, "train", ["1", "2"])) == [True, True]


def test_a_fine_tuned_run_inherits_its_starts_frames_and_extra_data(tmp_path):
    start = made_up_run(tmp_path / "start", [("train", "CVC-ClinicDB", "7", "x")])
    (start / "run.json").write_text(json.dumps({"data": {"more_data": True}, "recipe": {}}))
    tuned = made_up_run(tmp_path / "tuned", [("train", "mine", "a", "y")], str(start))
    write_squares(tmp_path / "maps/CVC-ClinicDB", ["7", "8"])
    sets = {"CVC-ClinicDB": samples(tmp_path, "CVC-ClinicDB", ["7", "8"])}
    digests = dict.fromkeys([("CVC-ClinicDB", "7"), ("CVC-ClinicDB", "8")], "z")
    scores = leaks.mark(results.score(tmp_path / "maps", sets, "net"), tuned, digests).scores
    assert list(scores["leaked"]) == [True, False]
    assert set(scores["method"]) == {f"net [more training data] {MARK}"}
