"""A user's own network and own data, through the Python interface and the command line."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tiny_networks import Tiny
from torch import nn

from polyplab import PolyplabError, Study, inspect, predict
from polyplab.data.io import read_map
from polyplab.inference import Predictor
from polyplab.results import compare_with
from polyplab.viz import frames

SMALL = "size=64 epochs=8 batch=4 optimiser.rate=0.02"
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def study(own_data, tmp_path_factory):
    return Study("quick", own_data, tmp_path_factory.mktemp("out"), [Tiny], SMALL)


def polyplab(*arguments, **options):
    command = [sys.executable, "-m", "polyplab", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_a_run_is_scored_at_the_size_of_the_masks(study):
    run = study.train(Tiny)
    scores = study.evaluate(run).scores
    assert list(scores["image"]) == ["17", "18", "19", "20"]
    assert set(scores["kind"]) == {"yours"}
    assert read_map(study.maps(run) / "clinic" / "17.png").shape == (64, 80)


def test_the_command_line_and_python_share_their_runs(study, own_data):
    changes = [f"--set={change}" for change in [*SMALL.split(), "seed=7"]]
    place = ["--profile=quick", "--data", own_data, "--out", study.out]
    done = polyplab("train", "tiny_networks:Tiny", *place, *changes)
    assert "mDice" in done.stdout, done.stderr
    (swept,) = [run for run in study.finished() if run.recipe.seed == 7]
    assert study.train(Tiny, "seed=7") == swept
    assert study.label(swept).endswith("seed=7)")


def test_changed_data_is_not_taken_for_finished_or_scored(study, own_data, tmp_path):
    run = study.train(Tiny)
    data = shutil.copytree(own_data, tmp_path / "clinic")
    other = Study("quick", data, study.out, [Tiny], SMALL)
    assert other.maps(run) == study.maps(run)
    shutil.copy(data / "test/masks/17.png", data / "test/masks/18.png")
    assert other.maps(run) != study.maps(run)
    shutil.copy(data / "train/masks/1.png", data / "train/masks/2.png")
    shutil.copy(data / "train/masks/1.png", data / "train/masks/3.png")
    assert other.finished() == []


def test_editing_a_network_starts_a_new_run(own_data, tmp_path):
    source = (ROOT / "tests/tiny_networks.py").read_text()
    for text in (source, source.replace("nn.ReLU()", "nn.Tanh() ")):
        (tmp_path / "mine.py").write_text(text)
        done = polyplab("train", "mine:Tiny", "--data", own_data, "--no-test", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    assert len(list(tmp_path.glob("outputs/demo/runs/Tiny-*/weights.safetensors"))) == 2


def test_other_methods_join_the_scores_and_the_figures(study, own_data, tmp_path):
    name = "50% $x_{$ <b>"
    shutil.copytree(own_data / "test/masks", tmp_path / name / "clinic")
    (tmp_path / name / "clinic" / "20.png").unlink()
    run = study.train(Tiny)
    with pytest.raises(PolyplabError, match="1 of 4 masks have no prediction"):
        study.compare([run], tmp_path)
    both, folders = study.compare([run], tmp_path, subset=True)
    assert list(both.scores.query("method == @name")["dice"]) == [1, 1, 1]
    paired = compare_with(both.scores, study.label(run))
    assert (paired["b"].item(), paired["n"].item()) == (name, 3)
    assert paired["difference"].item() < 0
    grid = study.keep("grid", frames.qualitative(folders, study.split()))
    assert [text.get_text() for ax in grid.axes for text in ax.texts] == ["no map"]
    assert len(list((study.out / "figures").iterdir())) == 2


def test_a_test_set_that_a_method_or_the_study_lacks_is_reported(tmp_path, capsys):
    study = Study("demo", out=tmp_path / "out", networks=[Tiny], overrides="size=64 epochs=1")
    for name in ("synthetic-seen", "ETIS"):
        shutil.copytree(study.data / "synthetic-seen/masks", tmp_path / "Other" / name)
    both, _ = study.compare([study.train(Tiny)], tmp_path / "Other")
    assert sorted(both.notes, reverse=True) == [
        "Other on synthetic-unseen: not measured, as there are no maps.",
        "Other on ETIS: not measured, as there are no masks.",
    ]
    assert "\n".join(both.notes) in capsys.readouterr().err
    assert len(both.scores.query("method == 'Other'")) == 40


def test_prediction_never_stretches_a_map():
    doubtful = nn.Conv2d(3, 1, 1)
    nn.init.constant_(doubtful.weight, 0.1)
    nn.init.constant_(doubtful.bias, -3)
    frame = np.random.default_rng(0).integers(0, 256, (30, 50, 3), np.uint8)
    probability = Predictor.of(doubtful, 64)(frame)
    assert probability.shape == (30, 50)
    assert 0 < probability.min() < probability.max() < 30


@pytest.mark.parametrize("command", [["train", "efanet"], ["reproduce"]])
def test_a_real_profile_never_falls_back_to_phantoms(command, tmp_path):
    done = polyplab(*command, "--profile=quick", cwd=tmp_path)
    assert done.returncode == 1
    assert re.fullmatch(r"error: .*polyplab data fetch.*\n", done.stderr)
    assert not list(tmp_path.iterdir())


def test_bad_places_are_refused(own_data):
    with pytest.raises(PolyplabError, match="choose from demo, quick, long, paper"):
        Study("fast")
    with pytest.raises(PolyplabError, match="lies inside the input"):
        Study("quick", own_data, own_data / "out")


def test_editing_a_network_takes_effect_in_a_live_kernel(own_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = (ROOT / "tests/tiny_networks.py").read_text()
    study, layers = Study("demo", own_data, overrides="epochs=1"), []
    for activation in ("ReLU", "Sigmoid"):
        (tmp_path / "live.py").write_text(source.replace("ReLU", activation))
        layers.append(type(study.train("live:Tiny").model().layers[2]))
    assert layers == [nn.ReLU, nn.Sigmoid]
    twins = [study.train("live:Tiny"), study.train(Tiny)]
    assert study.evaluate(*twins).scores["method"].nunique() == 2


def test_a_network_that_needs_view_and_two_images_trains_and_is_scored(study):
    changes = {"options": {"widths": (np.int64(6),), "notes": {"a": 1}}, "loss.terms": "dice"}
    run = study.train("tiny_networks:Fussy", changes | {"epochs": 1})
    assert run.recipe.options == {"widths": [6], "notes": {"a": 1}}
    assert run.recipe.loss.terms == ("dice",)
    assert len(study.evaluate(run).scores) == 4


def test_the_command_tells_its_version():
    assert re.fullmatch(r"polyplab \d+\.\d+\S*\n", polyplab("--version").stdout)


@pytest.mark.parametrize(("total", "chosen"), [(380, [95, 285]), (2, [0, 1]), (1, [0])])
def test_example_frames_come_from_the_middles_of_equal_parts(total, chosen):
    assert frames.spread(range(total), 2) == chosen


def test_the_output_of_predict_serves_as_a_test_sets_maps_everywhere(study, own_data, tmp_path):
    predict(own_data / "test/images", tmp_path / "Shipped/clinic")
    both, folders = study.compare([study.train(Tiny)], tmp_path)
    assert len(both.scores.query("method == 'Shipped'")) == 4
    assert not any(ax.texts for ax in frames.qualitative(folders, study.split()).axes)
    view = inspect(study, methods=tmp_path)
    assert [panel.title for panel in view.panels][-1] == "Shipped"
    assert view.panels[-1].caption.startswith("Dice")


def test_a_run_is_not_loaded_into_a_network_that_was_edited(own_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source, file = (ROOT / "tests/tiny_networks.py").read_text(), tmp_path / "edited.py"
    file.write_text(source)
    study = Study("demo", own_data, overrides="epochs=1")
    run = study.train("edited:Tiny")
    file.write_text(f"# A comment\n{source}\nclass Another(Tiny): pass\n")
    assert type(run.model().layers[2]) is nn.ReLU
    for text in (source.replace("ReLU", "Sigmoid"), f"{source}\nclass Tiny(Tiny): pass\n"):
        file.write_text(text)
        with pytest.raises(PolyplabError, match="has changed since"):
            study.evaluate(run)
    assert not list(run.folder.glob("test-*"))
