import csv
import math
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scoring_files import write_squares

from polyplab import results
from polyplab.csv_files import read_csv, write_csv
from polyplab.errors import PolyplabError
from polyplab.results import Evaluation, evaluate, reference

FORMAT_1 = Path(__file__).with_name("format_1")  # saved by version 0.1.0


@pytest.fixture
def evaluation(tmp_path):
    names = ["001", "14", "NA", "=x", "'q", "1e5", "mar-3", "é, ü"]
    maps, masks = write_squares(tmp_path / "net", names, 3), write_squares(tmp_path / "007", names)
    return evaluate(maps, masks).with_metadata(seed=3, recipe={"epochs": 2})


def test_round_trip(evaluation, tmp_path):
    evaluation.save(tmp_path / "saved")
    loaded = Evaluation.load(tmp_path / "saved")
    pd.testing.assert_frame_equal(loaded.scores, evaluation.scores, atol=1e-6)
    pd.testing.assert_frame_equal(loaded.curves, evaluation.curves, atol=1e-5)
    assert loaded.metadata == evaluation.metadata
    assert loaded.metadata[0]["recipe"] == {"epochs": 2}
    with (tmp_path / "saved" / "scores.csv").open(encoding="utf-8", newline="") as file:
        written = {row["image"] for row in csv.DictReader(file)}
    assert written == {"001", "14", "NA", "'=x", "''q", "1e5", "mar-3", "é, ü"}


@given(st.lists(st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=6), min_size=1))
@example(["a\rb", "\n", '"', " ", "", "nan", "True"])
def test_any_text_survives_a_csv_file(tmp_path_factory, names):
    path = tmp_path_factory.getbasetemp() / "names.csv"
    write_csv(pd.DataFrame({"name": names, "x": 1}), path, decimals=3)
    assert list(read_csv(path, ["name"], ["x"])["name"]) == names


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("evaluation.json", lambda text: text.replace('"format": 1', '"format": 2'), "format is 2"),
        ("evaluation.json", lambda text: text[:20], "not a readable record"),
        ("scores.csv", lambda text: text.replace(",", ";"), "scores.csv: "),
        ("scores.csv", lambda text: text.replace(",0.7,", ",,", 1), "row 2 has '' for dice"),
        ("scores.csv", lambda text: text.replace("yours", "mine"), "not 'mine'"),
        ("scores.csv", lambda text: "\n".join(text.splitlines()[:-1]), "not the file that"),
        ("curves.csv", lambda text: "", "cannot be read"),
    ],
)
def test_a_damaged_folder_is_refused(evaluation, tmp_path, file, damage, message):
    evaluation.save(tmp_path / "saved")
    path = tmp_path / "saved" / file
    path.write_text(damage(path.read_text(encoding="utf-8")), encoding="utf-8")
    with pytest.raises(PolyplabError, match=message):
        Evaluation.load(tmp_path / "saved")


def test_metadata_is_saved_as_valid_json(evaluation, tmp_path):
    evaluation.with_metadata(losses=[0.5, math.nan, math.inf]).save(tmp_path / "saved")
    assert Evaluation.load(tmp_path / "saved").metadata[0]["losses"] == [0.5, None, None]


def test_joining_keeps_every_record_and_refuses_a_repeat(evaluation):
    joined = evaluation + evaluation.relabel(kind="reference")
    assert len(joined.scores) == 16
    assert [record["kind"] for record in joined.metadata] == ["yours", "reference"]
    with pytest.raises(PolyplabError, match="scored twice"):
        joined + evaluation


def test_reference_scores_load_with_their_provenance():
    everything = reference()
    assert set(everything.scores["kind"]) == {"reference"}
    origins = {record["name"]: record.get("origin") for record in everything.metadata}
    assert "authors released" in origins["pranet-released"]
    assert len(reference("su2023-released").scores) == 602
    with pytest.raises(PolyplabError, match="choose from"):
        reference("nothing")


def test_an_evaluation_of_the_first_release_opens_whole():
    old = Evaluation.load(FORMAT_1 / "evaluation")
    assert list(old.scores["image"]) == ["001", "=x", "b"]
    assert list(old.scores["dice"]) == [0.7] * 3 and not old.scores["leaked"].any()
    assert (len(old.curves), old.metadata[0]["seed"]) == (256, 3)
    assert "0.700" in results.summary_table(old.scores).text()


def test_an_experiment_of_the_first_release_opens_whole():
    old = results.Sweep.load(FORMAT_1, "trial")
    assert (old.rows, old.control, old.planned) == (["+ loss", "base"], "base", 4)
    assert list(old.scores["image"]) == ["001", "=x", "b"] * 2
    assert results.run_means(old)["ward", "base", 0] == 0.5


def test_a_compressed_save_replaces_a_plain_one_and_needs_its_checksum(evaluation, tmp_path):
    evaluation.save(folder := tmp_path / "saved")
    plain = Evaluation.load(folder)
    evaluation.save(folder, compress=True)
    assert {path.suffix for path in folder.iterdir()} == {".gz", ".json"}
    assert Evaluation.load(folder).scores.equals(plain.scores)
    index = folder / "evaluation.json"
    index.write_text(index.read_text().replace('"sha256"', '"other"', 1))
    with pytest.raises(PolyplabError, match="not the file that was saved"):
        Evaluation.load(folder)


def test_the_longest_profile_is_chosen_for_each_network_and_split(tmp_path, monkeypatch):
    for name in ("a-quick", "a-long", "b-quick", "b-paper-within-kvasir", "b-long-within-kvasir"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "evaluation.json").touch()
    monkeypatch.setattr(results.shipped, "REFERENCE", tmp_path)
    assert results.longest_runs("b", "c", "a") == ["b-quick", "a-long"]
    assert results.longest_runs("a", "b", split="within-kvasir") == ["b-paper-within-kvasir"]


def test_more_training_data_is_marked_once_and_under_any_name(evaluation, tmp_path):
    evaluation.with_metadata(more_data=True).relabel(kind="reference").save(tmp_path / "saved")
    loaded = Evaluation.load(tmp_path / "saved")
    assert set(loaded.scores["method"]) == {"net [more training data]"}
    renamed = loaded.relabel(method="Mine")
    names = {*renamed.scores["method"], *renamed.curves["method"], renamed.metadata[0]["method"]}
    assert names == {"Mine [more training data]"}
