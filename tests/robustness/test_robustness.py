"""The experiment from training to widget, and its statistics on scores with a known answer."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from polyplab import Predictor, Study, robustness
from polyplab.data.cache import decode
from polyplab.data.corruptions import CORRUPTIONS, corrupt
from polyplab.data.io import write_png
from polyplab.errors import PolyplabError
from polyplab.inference.remedies import denoise, post_process
from polyplab.models.output import Output
from polyplab.results import store
from polyplab.results.robustness import BASELINE, LABELS, RECORD, SCORES, Robustness, dice
from polyplab.training.experiments import robustness_experiment
from polyplab.training.recipe import Recipe
from polyplab.training.runs import Run
from polyplab.viz.robustness import remedy_gains, severity_curves
from polyplab.viz.spoiler import Spoiler

TINY = "tiny_networks:Tiny"
BRIEF = {"epochs": 12, "optimiser.rate": 0.05}


@pytest.fixture(scope="module")
def study(own_data, tmp_path_factory):
    return Study("demo", own_data, tmp_path_factory.mktemp("out"), [TINY], BRIEF, "cpu")


@pytest.fixture(scope="module")
def runs(study):
    return robustness.train(study)


@pytest.fixture(scope="module")
def result(study, runs):
    return robustness.measure(study, runs, [0.5, 1])


def test_the_runs_differ_in_augmentation_alone_and_obey_overrides(runs):
    recipes = {name: run.recipe for name, run in runs.items()}
    plain = recipes["geometric"]
    assert (plain.augment.colour, plain.augment.exchange, plain.augment.artefacts) == (0, 0, 0)
    assert plain.augment.flip and plain.epochs == BRIEF["epochs"]
    assert len({run.folder for run in runs.values()}) == 4
    for recipe in recipes.values():
        assert recipe.override("augment.colour=0 augment.exchange=0 augment.artefacts=0") == plain


@pytest.mark.parametrize(
    ("remedy", "network", "before", "after"),
    [
        (BASELINE, "geometric", np.asarray, np.asarray),
        ("denoising", "geometric", denoise, np.asarray),
        ("artefact augmentation", "artefacts", np.asarray, np.asarray),
        ("colour augmentation", "colour", np.asarray, np.asarray),
        ("all post-processing", "geometric", np.asarray, post_process),
        ("everything", "both", denoise, post_process),
    ],
)
def test_the_batched_scores_are_those_of_one_frame_at_a_time(
    study, runs, result, remedy, network, before, after
):
    predictor = Predictor(runs[network].folder, "cpu", view="whole")
    expected = []
    for sample in robustness.pooled_samples(study, runs[network]):
        pair = decode(sample, 64, 64)
        for kind, severity in [("blur", 0), *((k, s) for k in CORRUPTIONS for s in (0.5, 1))]:
            frame = before(corrupt(pair[..., :3], kind, severity, sample.name))
            expected.append(dice(after(predictor(frame)), pair[..., 3] > 127))
    errors = result.scores.groupby("method")["dice"].agg(lambda got: abs(got - expected).mean())
    assert errors[remedy] < 0.003  # 16 bits, against 32
    assert errors[remedy] == errors.min()


def test_a_frame_without_presence_gets_an_empty_map(runs, monkeypatch):
    class Doubting(torch.nn.Module):
        def forward(self, images):
            return Output(images[:, :1] * 0 + 9, presence=torch.tensor([9.0, -9.0]))

    monkeypatch.setattr(Run, "model", lambda _: Doubting())
    network = robustness._batched(runs["geometric"], torch.device("cpu"))
    assert network(np.zeros((2, 64, 64, 3), np.uint8)).mean((1, 2)).tolist() == [255, 0]


def test_a_frame_is_spoiled_alike_whatever_goes_with_it(study, runs, result):
    part = robustness.measure(study, {"geometric": runs["geometric"]}, [1], frames=2)
    assert "everything" not in part.remedies
    both = part.scores.merge(result.scores, on=["method", *LABELS, "severity"])
    assert len(both) == 2 * 7 * 6
    assert np.allclose(both["dice_x"], both["dice_y"], atol=0.003)


def test_scores_are_reused_until_a_run_or_a_test_frame_changes(
    own_data, study, runs, tmp_path, monkeypatch
):
    data = shutil.copytree(own_data, tmp_path / "clinic")
    mine = Study("demo", data, tmp_path / "out", [TINY], BRIEF, "cpu")
    first = robustness.measure(mine, runs, [1], 1)
    with monkeypatch.context() as patch:
        patch.delattr(robustness, "_scores")
        assert robustness.measure(mine, runs, [1], 1).scores.equals(first.scores)
        retrained = runs | {"both": replace(runs["both"], record={"data": "other"})}
        with pytest.raises(NameError, match="_scores"):  # so it is measured again
            robustness.measure(mine, retrained, [1], 1)
    write_png(data / "test/masks/17.png", np.zeros((64, 80), bool))
    assert not robustness.measure(mine, runs, [1], 1).scores.equals(first.scores)


def test_scores_on_frames_that_a_run_trained_on_say_so(own_data, result, runs, tmp_path):
    data = shutil.copytree(own_data, tmp_path / "clinic")
    shutil.copy(min((data / "train/images").iterdir()), data / "test/images/17.png")
    leaky = robustness.measure(Study("demo", data, tmp_path / "out", [TINY]), runs, [1])
    assert "[trained on test frames]" in leaky.table().caption
    assert "[trained on test frames]" in remedy_gains(leaky).get_supxlabel()
    assert "trained on" not in result.table().caption


@pytest.mark.parametrize("profile", ["demo", "quick"])
def test_a_folder_of_60_frames_still_gets_enough_steps(profile):
    for job in robustness_experiment("efanet").jobs(profile):
        recipe = job.recipe.for_frames(48)  # the other 12 are tested on
        assert recipe.epochs * 48 / recipe.batch >= 48


def test_a_comparison_that_would_be_unfair_is_refused(study, runs):
    larger = replace(runs["colour"], recipe=runs["colour"].recipe.override({"size": 96}))
    for arguments, message in [
        ([{"colour": runs["colour"]}], "the first is needed"),
        ([runs | {"colour": larger}], "one input size"),
        ([runs, [0, 1]], "above 0"),
        ([runs, [1], 0], "no test frames"),
    ]:
        with pytest.raises(PolyplabError, match=message):
            robustness.measure(study, *arguments)


def test_the_pool_counts_cvc_300_once(real_data, runs, tmp_path):
    samples = robustness.pooled_samples(Study("quick", real_data, tmp_path), runs["geometric"])
    counts = pd.Series([sample.dataset for sample in samples]).value_counts()
    assert counts[["Kvasir", "CVC-ClinicDB", "CVC-ColonDB"]].tolist() == [100, 62, 380]
    assert "CVC-300" not in counts


def test_the_reference_scores_come_from_these_recipes():
    reference = Robustness.load()
    assert reference.record["kind"] == "reference"
    assert [BASELINE, *reference.remedies] == list(robustness.REMEDIES)
    cases = 1 + len(CORRUPTIONS) * len(robustness.SEVERITIES)
    assert len(reference.scores) == 542 * cases * len(robustness.REMEDIES)
    for job in robustness_experiment("efanet").jobs("quick"):
        recipe = Recipe.model_validate(reference.record["runs"][job.row]["recipe"])
        assert recipe == job.recipe.for_frames(1450)


def known(folder, videos=12):
    """Noise takes 0.2 at full severity, and `half` gives half back. `luck` helps one video."""
    rows = []
    for frame in range(24):
        for kind, severity in (("clean", 0), ("noise", 0.5), ("noise", 1), ("blur", 1)):
            loss = 0.2 * severity * (kind == "noise")
            plain = 0.4 + frame / 50 - loss
            video, dataset = frame % videos, "ab"[frame // 12]
            labels = (dataset, f"{frame % 12:03}", f"v{video}", kind, severity)
            rows.append((*labels, plain, plain + loss / 2, plain + 0.12 * (video == 0)))
    scores = pd.DataFrame(rows, columns=[*LABELS, "severity", BASELINE, "half", "luck"])
    store.save(folder / RECORD, folder / SCORES, scores, {"kind": "synthetic", "size": 64})
    return Robustness.load(folder)


def test_gains_are_paired_by_frame_and_tested_by_video(tmp_path):
    gains = known(tmp_path).gains.set_index(["remedy", "corruption"])
    noise = gains.loc["half", "noise"]
    assert noise[["gain", "low", "high"]].tolist() == pytest.approx([0.075] * 3)
    assert noise["lost"] == pytest.approx(0.15) and noise["significant"]
    assert gains.loc[("half", "all corruptions"), "gain"] == pytest.approx(0.05)
    assert not gains.loc[("half", "blur"), "significant"]
    assert not gains.loc["luck", "significant"].any()
    assert not known(tmp_path, videos=3).gains["significant"].any()


def test_the_table_marks_chance_and_a_test_set_can_be_chosen(tmp_path):
    scores = known(tmp_path)
    assert scores.table().cells["noise"].tolist() == ["0.480", "+0.075", "(+0.010)"]
    assert "| half | (+0.000) | +0.075 |" in scores.table().markdown()
    assert scores.on("a").table().cells.loc[BASELINE, "clean"] == "0.510"
    with pytest.raises(PolyplabError, match="from a, b"):
        scores.on("Kvasir")


def test_damaged_scores_are_refused(tmp_path):
    known(tmp_path)
    (tmp_path / SCORES).write_bytes((tmp_path / SCORES).read_bytes()[:-30])
    with pytest.raises(PolyplabError, match=SCORES):
        Robustness.load(tmp_path)
    with pytest.raises(PolyplabError, match="not a readable record"):
        Robustness.load(tmp_path / "absent")


def test_the_figures_show_the_numbers(tmp_path):
    scores = known(tmp_path)
    figure = severity_curves(scores, ["half"])
    assert figure.get_suptitle() == "synthetic"
    assert figure.axes[0].lines[0].get_ydata().tolist() == pytest.approx([0.63, 0.53, 0.43])
    assert figure.axes[0].lines[1].get_ydata().tolist() == pytest.approx([0.63, 0.58, 0.53])
    (ax,) = [ax for ax in remedy_gains(scores).axes if ax.get_title() == "noise"]
    assert ax.collections[1].get_offsets()[:, 0].tolist() == pytest.approx([0.075, 0.01])
    with pytest.raises(PolyplabError, match="choose from half, luck"):
        severity_curves(scores, ["denoising"])


def test_the_widget_follows_each_control_and_shows_the_measured_score(study, runs, result):
    samples = robustness.pooled_samples(study, runs["geometric"])
    widget = Spoiler({name: run.folder for name, run in runs.items()}, samples, device="cpu")
    image, caption = widget.pictures.children[1].children
    changes = {"severity": 1, "denoised": True, "frame": 3, "network": "both"}
    for control, value in (changes | {"corruption": "highlights", "tidied": True}).items():
        before = bytes(image.value)
        getattr(widget, control).value = value
        assert bytes(image.value) != before, control
    rows = result.scores.query("corruption == 'highlights' and severity == 1")
    title = widget.figure().axes[1].get_title()
    shown = float(title.split()[-1])
    assert shown == pytest.approx(rows[rows["method"] == "everything"]["dice"].iloc[2], abs=0.01)
    assert title in caption.value


def test_the_widget_reports_an_unreadable_frame_as_text(study, runs, tmp_path):
    good, other = study.split().train[:2]
    bad = replace(other, image=tmp_path / "<b>gone.png")
    widget = Spoiler({"net": runs["geometric"].folder}, [good, bad], device="cpu")
    widget.frame.value = 2
    assert "&lt;b&gt;gone.png" in widget.status.value
    assert not widget.pictures.children
    widget.frame.value = 1
    assert "Dice" in widget.pictures.children[1].children[1].value
