"""Experiments: their definitions, their stored scores, and the rule that judges claims."""

import gzip
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from tiny_networks import Tiny

from polyplab import PolyplabError, Study, files, results
from polyplab.data.pairs import Sample
from polyplab.data.splits import fingerprint
from polyplab.models.baselines import BASELINES
from polyplab.results import Sweep
from polyplab.results.ablations import ABLATIONS, FAILS, HOLDS, UNKNOWN, published_rows, verdict
from polyplab.results.sweep import METRICS
from polyplab.training.experiments import EXPERIMENTS, Experiment, Row
from polyplab.training.profiles import get_recipe
from polyplab.training.recipe import flatten
from polyplab.viz.sweeps import effect_intervals
from polyplab.viz.tradeoff import accuracy_against_cost

ROOT = Path(__file__).parents[2]
RATES = Experiment(
    "rates",
    {"slow": Row(Tiny, {"optimiser.rate": 1e-5}), "fast": Row(Tiny, {"optimiser.rate": 0.02})},
    control="slow",
    budgets={"quick": {"size": 64, "epochs": 9, "batch": 4, "validation": 0}},
)


def made_up(gains, name="made-up", seeds=3, videos=20, luck=0.0, noise=0.0, draw=0):
    """Rows that score 0.7 plus their gain. `luck` moves whole runs, and `noise` single videos."""
    rng = np.random.default_rng(draw)
    video = np.arange(2 * videos) // 2
    frames = pd.DataFrame({"image": range(2 * videos), "video": video}).astype(str)
    frames = frames.assign(dataset="Kvasir", expected=2 * videos, area=0.1)
    difficulty, scores, runs = rng.normal(0, 0.1, videos), [], []
    for row, gain in gains.items():
        by_video = 0.7 + gain + difficulty + rng.normal(0, noise, videos)
        for seed in range(seeds):
            values = by_video[video] + rng.normal(0, luck)
            scores.append(frames.assign(row=row, seed=seed, **dict.fromkeys(METRICS, values)))
            runs.append({"row": row, "seed": seed, "epochs": 1, "size": 64, "gmacs": 1 + gain})
            runs[-1] |= {"backbone": "b", "recipe": {"pretrained": gain > -0.2}}
    return Sweep(name, "synthetic", next(iter(gains)), pd.concat(scores), runs, len(runs))


def verdicts(*sweeps):
    return results.verdict_table(*sweeps).frame


def varied(experiment, profile):
    """The recipe fields in which an experiment's rows differ."""
    fields = [flatten(job.recipe.model_dump()) for job in EXPERIMENTS[experiment].jobs(profile, 1)]
    keys = {key for one in fields for key in one}
    return {key for key in keys if any(one.get(key) != fields[0].get(key) for one in fields)}


@pytest.mark.parametrize("profile", ["demo", "quick", "paper"])
def test_rows_differ_in_nothing_but_their_subject(profile):
    assert varied("efanet-modules", profile) == {"options.scm", "options.cfm", "options.egm"}
    assert varied("efanet-augmentation", profile) == {
        f"augment.{a}" for a in ("flip", "crop", "rotate")
    }
    assert varied("eunet-cross-set", profile) == {
        "options.sfem",
        "options.agcm",
        "loss.terms",
        "loss.sides",
    }
    assert varied("leak", profile) == {"split"}
    assert {key.partition(".")[0] for key in varied("common", profile)} <= {
        "model",
        "options",
        "pretrained",
    }
    full = EXPERIMENTS["efanet-modules"].recipe("EFA-Net", profile)
    assert full == EXPERIMENTS["efanet-augmentation"].recipe("all", profile)


def test_the_full_networks_are_the_papers_and_the_common_recipe_has_every_network():
    for name, row in (("efanet-modules", "EFA-Net"), ("eunet-cross-set", "EU-Net")):
        recipe = EXPERIMENTS[name].recipe(row, "paper")
        assert recipe.identity() == get_recipe(recipe.model, "paper").identity()
    jobs = [job for name in ("common", "common-scratch") for job in EXPERIMENTS[name].jobs("quick")]
    recipes = {job.recipe.model: job.recipe for job in jobs}
    assert set(recipes) == {*BASELINES, "efanet", "eunet"}
    backbones = {r.options.get("backbone") for r in recipes.values() if r.pretrained}
    assert backbones == {"resnet34.tv_in1k", "vgg16.tv_in1k"}


def test_only_the_leak_draws_new_test_frames_with_each_seed():
    for name, experiment in EXPERIMENTS.items():
        drawn = {(job.recipe.seed, job.recipe.split_seed) for job in experiment.jobs("quick", 2)}
        assert drawn == {(0, 0), (1, int(name == "leak"))}


def test_published_rows_carry_our_names():
    for name in ABLATIONS:
        assert list(published_rows(name).index.unique("row")) == list(EXPERIMENTS[name].rows)
    assert published_rows("efanet-modules").loc[("Kvasir", "without CFM"), "mdice"] == 0.897
    assert published_rows("efanet-augmentation").loc[("Kvasir", "flip"), "mdice"] == 0.910
    assert published_rows("eunet-cross-set").loc[("CVC-300", "+ loss + AGCM"), "mdice"] == 0.8313


@pytest.mark.parametrize("name", sorted({*results.reference_sweep_names()} & {*EXPERIMENTS}))
def test_the_reference_runs_are_the_experiments_as_defined(name):
    sweep, experiment = results.reference_sweep(name), EXPERIMENTS[name]
    defined = {(job.row, job.seed): job.recipe.identity() for job in experiment.jobs("quick")}
    assert sweep.control == experiment.control
    for run in sweep.runs:
        assert run["recipe"] == defined[run["row"], run["seed"]]
    frames = sweep.scores.groupby(["method", "dataset"])["expected"]
    assert (frames.size() == frames.max()).all()
    assert sweep.scores["method"].nunique() == len(sweep.runs)
    if not experiment.common:  # whose rows ship one by one, with a single seed
        assert sweep.rows == list(experiment.rows)
        assert (results.seed_spread(sweep)["freedom"] >= 2).all()


def test_a_sweep_trains_what_is_missing_and_never_lets_an_override_undo_a_row(own_data, tmp_path):
    study = Study("quick", own_data, tmp_path, [Tiny], "epochs=4 optimiser.rate=1")
    with pytest.raises(PolyplabError, match="no run of rates has finished"):
        study.sweep(RATES, train=False)
    slow, fast = study.jobs(RATES, [5])
    assert (fast.recipe.epochs, fast.recipe.optimiser.rate, fast.recipe.seed) == (4, 0.02, 5)
    study.fit(slow.recipe)
    part = study.sweep(RATES, [5], train=False)
    assert "1 of 2 planned runs" in results.sweep_table(part).text()
    sweep = study.sweep(RATES, [5, 6])
    assert len(study.finished()) == 4
    assert sweep.scores.groupby(["row", "seed"]).size().tolist() == [4] * 4
    assert sweep.runs[0]["gmacs"] > 0
    (effect,) = results.effects(sweep).itertuples()
    assert (effect.row, effect.control, effect.effect > 0.05) == ("fast", "slow", True)


def test_networks_train_under_the_common_recipe(own_data, tmp_path):
    study = Study("demo", own_data, tmp_path, [Tiny])
    run = study.fit(study.recipe(Tiny, common=True))
    assert study.label(run).endswith("common recipe)")
    assert study.sweep_common("tiny_networks:Tiny").rows == ["tiny_networks:Tiny"]
    assert study.finished() == [run]
    assert study.plan("efanet-modules", 2).to_dict("records")[0]["to train"] == 8
    for wrong, message in (
        (lambda: study.sweep("table5"), "choose from efanet-modules"),
        (lambda: study.jobs("leak", 0), "at least one seed"),
        (lambda: study.jobs("leak", "two"), "how many"),
    ):
        with pytest.raises(PolyplabError, match=message):
            wrong()


def test_a_remembered_digest_does_not_outlive_an_edit(tmp_path, monkeypatch):
    path = tmp_path / "a.png"
    samples = [Sample("set", "a", path, path, "set/a")]
    path.write_bytes(b"one")
    first, before = fingerprint(samples), path.stat()
    monkeypatch.setattr(files, "SETTLED", -1)
    assert fingerprint(samples) == first
    with monkeypatch.context() as patch:
        patch.delattr(Path, "open")
        assert fingerprint(samples) == first
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_bytes(b"two")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # as `cp -p` would
    assert fingerprint(samples) != first


def test_a_saved_sweep_comes_back_and_saves_to_the_same_bytes(tmp_path):
    sweep = made_up({"=1+1": 0, "+ loss": 0.1, "007": 0.2}, luck=0.01)
    sweep.save(tmp_path / "a")
    loaded = Sweep.load(tmp_path / "a", sweep.name)
    assert (loaded.rows, loaded.control, loaded.runs) == (sweep.rows, sweep.control, sweep.runs)
    pd.testing.assert_frame_equal(loaded.scores, sweep.scores, check_like=True, atol=5.1e-5)
    replace(loaded, scores=loaded.scores[::-1]).save(tmp_path / "b")
    for path in (tmp_path / "a").iterdir():
        assert path.read_bytes() == (tmp_path / "b" / path.name).read_bytes()
    table = tmp_path / "a/made-up.csv.gz"
    text = gzip.decompress(table.read_bytes())
    assert b'"=1+1"' not in text
    table.write_bytes(gzip.compress(text.replace(b",0.1,", b",0.2,")))
    with pytest.raises(PolyplabError, match="not the file that was saved with it"):
        Sweep.load(tmp_path / "a", sweep.name)
    with pytest.raises(PolyplabError, match="cannot be relabelled"):
        replace(loaded, kind="reference")


def test_without_luck_in_the_videos_the_interval_is_students():
    sweep = made_up({"a": 0, "b": 0.02}, luck=0.01)
    means = results.run_means(sweep)["Kvasir"]
    expected = stats.ttest_ind(means["b"], means["a"]).confidence_interval()
    (effect,) = results.effects(sweep).itertuples()
    assert (effect.low, effect.high) == pytest.approx(tuple(expected), abs=1e-6)


def test_one_seed_gives_an_interval_over_videos_only():
    (effect,) = results.effects(made_up({"a": 0, "b": 0.1}, seeds=1, noise=0.02)).itertuples()
    assert np.isnan(effect.low) and 0 < effect.video_low < 0.1 < effect.video_high


def test_luck_is_seldom_taken_for_an_effect_though_videos_alone_would_take_it():
    equal = dict.fromkeys("abcdefghijklmnopqrst", 0)
    pairs = list(zip("acegikmoqs", "bdfhjlnprt", strict=True))
    sweeps = (made_up(equal, luck=0.01, noise=0.01, draw=draw) for draw in range(8))
    found = pd.concat(results.effects(sweep, pairs=pairs) for sweep in sweeps)
    assert (found["low"] * found["high"] > 0).mean() <= 0.1
    assert (found["video_low"] * found["video_high"] > 0).mean() >= 0.3


def test_each_verdict_is_reached_and_shown_beside_the_published_gain():
    gains = {"EFA-Net": 0, "without SCM": -0.012, "without CFM": 0, "without EGM": -0.05}
    clear = made_up(gains, "efanet-modules", luck=0.001, noise=0.002)
    found = verdicts(clear).set_index("claim")
    assert found["verdict"].to_dict() == {
        "SCM helps": HOLDS,
        "CFM helps": FAILS,
        "EGM helps": HOLDS,
    }
    assert found["published"].round(3).tolist() == [0.023, 0.017, 0.016]
    assert results.verdict_table(clear).text().count("holds, but smaller") == 1
    for doubt in ({"seeds": 1}, {"videos": 5}, {"luck": 0.1}):
        assert set(verdicts(made_up(gains, "efanet-modules", **doubt))["verdict"]) == {UNKNOWN}
    with pytest.raises(PolyplabError, match="no published claim"):
        verdicts(made_up(gains))


def test_a_gain_that_compare_does_not_call_significant_never_holds():
    """All of it lies in four videos of twenty: the interval excludes 0, but p is 2 / 2**4."""
    sweep = made_up({"EFA-Net": 0, "without SCM": 0}, "efanet-modules")
    lucky = (sweep.scores["row"] == "EFA-Net") & (sweep.scores["video"].astype(int) < 4)
    sweep = replace(sweep, scores=sweep.scores.assign(mdice=sweep.scores["mdice"] + 0.1 * lucky))
    (claim,) = verdicts(sweep).itertuples()
    assert claim.low > 0 and claim.p == pytest.approx(0.125, abs=0.01)
    assert claim.verdict == UNKNOWN
    assert not results.compare(sweep.over_seeds(), "EFA-Net", "without SCM")["significant"].item()


def test_the_shipped_verdicts_are_those_that_the_readme_counts():
    counts = verdicts(*map(results.reference_sweep, ABLATIONS))["verdict"].value_counts()
    sentence = (
        f"{counts[HOLDS]} of the papers' {counts.sum()} ablation gains holds, "
        f"{counts[FAILS]} do not, and {counts[UNKNOWN]} are inconclusive"
    )
    assert sentence in " ".join((ROOT / "README.md").read_text(encoding="utf-8").split())


@given(st.floats(-1, 1), st.floats(0, 1), st.floats(0, 1), st.floats(0.001, 1))
def test_a_wider_interval_never_makes_a_claim_surer(middle, half, more, claimed):
    narrow, wide = (verdict(middle - h, middle + h, 0, claimed, 0) for h in (half, half + more))
    assert wide != HOLDS or narrow == HOLDS
    assert narrow != UNKNOWN or wide == UNKNOWN


def test_decoders_are_compared_apart_from_random_starts():
    sweep = made_up({"a": 0, "b": 0.01, "c": 0.02, "scratch": -0.3}, seeds=1)
    repeated = made_up({"x": 0}, luck=0.01)
    spread = results.decoder_spread(sweep, repeated).loc["Kvasir"]
    assert (spread["decoders"], spread["sd between decoders"]) == pytest.approx((3, 0.01))
    assert spread["sd between seeds"] == pytest.approx(results.run_means(repeated).std())
    assert results.network_table(sweep).cells.index[-1] == ("synthetic", "random", "scratch")


def test_crowded_labels_do_not_overlap_and_bad_points_are_refused():
    rng = np.random.default_rng(0)
    methods = pd.DataFrame({"cost": rng.uniform(4, 9, 12), "score": rng.normal(0.8, 0.01, 12)})
    methods.loc[12] = (150, 0.5)
    methods = methods.assign(name=[f"network {i}" for i in range(13)], kind="published")
    figure = accuracy_against_cost(methods)
    figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in figure.axes[0].texts if text.get_text()]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 13
    with pytest.raises(PolyplabError, match="network 0 needs a cost above 0"):
        accuracy_against_cost(methods.assign(cost=0))


def test_a_users_row_names_stay_text():
    name = "50% $x_{$ <b>"
    sweep = made_up({name: 0, "b": 0.1}, luck=0.01)
    effect_intervals(sweep).draw_without_rendering()
    assert "<b>" not in results.sweep_table(sweep).html()
    assert r"50\% \$x\_" in results.sweep_table(sweep).latex()


def test_the_reference_script_trains_nothing_when_asked_for_finished_runs(own_data, tmp_path):
    command = [sys.executable, ROOT / "benchmarks/reference.py", "efanet-modules", "--finished"]
    places = ["--data", own_data, "--out", tmp_path / "out", "--into", tmp_path / "scores"]
    done = subprocess.run(command + places, capture_output=True, text=True)
    assert done.returncode == 1
    assert "no run of efanet-modules has finished" in done.stderr
    assert not list(tmp_path.iterdir())
