"""Cross-validation, fine-tuning and leaks, on a user's own frames."""

import shutil
import subprocess
import sys

import pandas as pd
import pytest
from tiny_networks import Tiny

from polyplab import PolyplabError, Study
from polyplab.data.io import read_mask, write_png
from polyplab.files import SHIPPED
from polyplab.results import summary_table
from polyplab.training.experiments import Experiment, Row

SMALL = "size=64 epochs=2 batch=4 validation=0 optimiser.rate=0.02"


@pytest.fixture(scope="module")
def patients(own_data, tmp_path_factory):
    """17 frames of 6 patients."""
    root = shutil.copytree(own_data / "train", tmp_path_factory.mktemp("own") / "patients")
    rows = [f"{frame}.png,P{frame // 3}" for frame in range(17)]
    (root / "groups.csv").write_text("\n".join(["image,group", *rows]))
    return root


def test_cross_validation_tests_each_frame_once_by_a_run_that_never_saw_its_patient(
    patients, tmp_path
):
    study = Study("demo", patients, tmp_path, [Tiny], f"{SMALL} folds=3")

    def interrupt_the_second_fold(history):
        if list(tmp_path.glob("runs/*/weights.safetensors")):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        study.train(Tiny, watch=interrupt_the_second_fold)
    assert study.finished() == []
    scores = study.evaluate(run := study.train(Tiny)).scores
    assert study.finished() == [run]
    assert sorted(scores["image"].astype(int)) == list(range(17))
    assert scores.groupby("video")["fold"].nunique().tolist() == [1] * 6
    assert (scores["method"].nunique(), scores["leaked"].any()) == (1, False)
    assert "3 folds" in scores["method"].iloc[0]
    assert "±" in summary_table(scores).text()
    splits = [pd.read_csv(path) for path in tmp_path.glob("runs/*/split.csv")]
    assert [split.groupby("video")["part"].nunique().max() for split in splits] == [1] * 3


def test_folds_of_unequal_size_are_found_again_under_min_steps(patients, tmp_path):
    study = Study("demo", patients, tmp_path, [Tiny], "size=64 batch=3 validation=0")
    run = study.train(Tiny, "epochs=1 min_steps=9 folds=4")
    assert len({len(pd.read_csv(path)) for path in tmp_path.glob("runs/*/history.csv")}) > 1
    assert len(study.evaluate(run).scores) == 17


def test_the_command_cross_validates(patients, tmp_path):
    changes = [f"--set={change}" for change in SMALL.split()]
    command = [sys.executable, "-m", "polyplab", "train", "tiny_networks:Tiny", "--folds=2"]
    command += [*changes, "--data", patients, "--out", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "2 folds" in done.stdout, done.stderr
    assert done.stderr.count("finished after") == 2


def test_fine_tuning_starts_from_the_run_and_is_scored_before_and_after(own_data, tmp_path):
    study = Study("demo", own_data, tmp_path, [Tiny])
    first = study.train(Tiny, f"{SMALL} options.width=6")
    tuned = study.train(Tiny, {"start": first, "epochs": 1, "optimiser.rate": 1e-12})
    assert (tuned.recipe.size, tuned.recipe.options) == (64, {"width": 6})
    assert tuned.model().layers[0].weight.allclose(first.model().layers[0].weight)
    before, after = study.evaluate(tuned, before=True).scores.groupby("method", sort=False)
    assert (before[0], after[0]) == ("before Tiny (fine-tuned)", "Tiny (fine-tuned)")
    assert before[1]["dice"].tolist() == study.evaluate(first).scores["dice"].tolist()
    with pytest.raises(PolyplabError, match="holds polyplab_fast; train that"):
        study.train("efanet", "start=polyplab_fast")


def test_the_shipped_model_is_fine_tuned_from_its_weights(own_data, tmp_path):
    recipe = Study("quick", own_data, tmp_path).recipe("polyplab_fast", "start=polyplab_fast")
    assert recipe.prerequisites() == {"start": SHIPPED / "polyplab_fast"}
    assert not recipe.pretrained  # so nothing is downloaded


def test_scores_on_frames_that_a_run_trained_on_are_marked(own_data, tmp_path):
    run = Study("demo", own_data, tmp_path / "a").train(Tiny, SMALL)
    mixed = shutil.copytree(own_data, tmp_path / "mixed")
    for role in ("images", "masks"):
        shutil.move(mixed / "train" / role / "3.png", mixed / "test" / role / "renamed.png")
    evaluation, folders = Study("demo", mixed, tmp_path / "b", [Tiny]).compare([run])
    scores = evaluation.scores
    assert scores.loc[scores["leaked"], "image"].tolist() == ["renamed"]
    assert "trained on test frames" in summary_table(scores).latex()
    assert list(folders) == list(scores["method"].unique())


def test_black_polyps_on_white_train_to_the_same_weights_and_say_so(own_data, tmp_path, capsys):
    inverted = shutil.copytree(own_data, tmp_path / "inverted")
    for path in inverted.glob("*/masks/*.png"):
        write_png(path, ~read_mask(path))
    studies = [Study("demo", data, tmp_path / "out") for data in (own_data, inverted)]
    dice = [study.evaluate(study.train(Tiny, SMALL)).scores["dice"].tolist() for study in studies]
    assert dice[0] == dice[1]
    assert capsys.readouterr().err.count("were inverted") == 2  # in training, and in scoring


def test_the_shipped_model_joins_only_a_study_of_the_benchmark(real_data, own_data, tmp_path):
    assert Study("demo", own_data, tmp_path).shipped() == []
    assert Study("demo", real_data, tmp_path, overrides="split=within-kvasir").shipped() == []
    (tmp_path / "data").mkdir()
    (tmp_path / "data/Kvasir-SEG").symlink_to(real_data / "Kvasir-SEG")
    study = Study("demo", tmp_path / "data", tmp_path / "out")
    scores = study.evaluate(*study.shipped()).scores
    assert (len(scores), scores["leaked"].any()) == (100, False)
    assert scores["dice"].mean() > 0.88
    assert not list(SHIPPED.glob("*/test-*"))


def test_a_study_keeps_a_data_frame_and_plans_an_own_experiment(own_data, tmp_path):
    study = Study("demo", own_data, tmp_path, overrides=SMALL)
    study.keep("mine", pd.DataFrame({"dice": [0.5]}, pd.Index(["A"], name="method")))
    kept = pd.read_csv(tmp_path / "tables/mine.csv")
    assert kept.to_dict("records") == [{"method": "A", "dice": 0.5}]
    widths = Experiment("widths", {f"{n}": Row(Tiny, {"options.width": n}) for n in (4, 8)}, "8")
    assert study.plan(widths).loc["widths", "to train"] == 6
