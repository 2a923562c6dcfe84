import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from polyplab.errors import PolyplabError
from polyplab.metrics.statistics import holm
from polyplab.results import compare, compare_with, failures, intervals

VALUES = np.random.default_rng(0).normal(0.7, 0.1, 60)


def frame(values, method="a", per_video=1, kind="yours"):
    index = np.arange(len(values))
    labels = {"method": method, "kind": kind, "dataset": "d", "expected": len(values)}
    images = {"image": index.astype(str), "video": (index // per_video).astype(str)}
    return pd.DataFrame(labels | images | {"mdice": values})


def test_independent_frames_give_the_textbook_interval():
    row = intervals(frame(VALUES)).iloc[0]
    expected = stats.norm.interval(0.95, VALUES.mean(), stats.sem(VALUES, ddof=0))
    assert (row["low"], row["high"]) == pytest.approx(expected, abs=0.001)


def test_repeating_frames_within_a_video_adds_no_certainty():
    once, repeated = intervals(frame(VALUES)), intervals(frame(VALUES.repeat(9), per_video=9))
    assert repeated[["low", "high"]].to_numpy() == pytest.approx(once[["low", "high"]].to_numpy())
    assert (repeated["n"].item(), repeated["videos"].item()) == (540, 60)


def test_intervals_do_not_depend_on_the_order_of_rows():
    scores = frame(VALUES, per_video=3)
    assert intervals(scores).equals(intervals(scores[::-1]))


def test_one_video_has_no_interval():
    assert intervals(frame(VALUES, per_video=60))[["low", "high"]].isna().all(axis=None)


@pytest.mark.parametrize(("per_video", "p", "significant"), [(1, 0, True), (20, 0.25, False)])
def test_a_steady_gain_is_significant_only_with_enough_videos(per_video, p, significant):
    scores = pd.concat([frame(VALUES + 0.01, "a", per_video), frame(VALUES, "b", per_video)[::-1]])
    row = compare(scores, "a", "b").iloc[0]
    assert list(row[["difference", "low", "high"]]) == pytest.approx([0.01] * 3)
    assert row["p"] == pytest.approx(p, abs=0.015) and row["significant"] == significant


def test_noise_is_not_significant_and_only_common_images_are_paired():
    scores = pd.concat([frame(VALUES), frame(VALUES[::-1], "b").iloc[5:-5]])
    row = compare(scores, "a", "b").iloc[0]
    assert (row["n"], row["expected"], row["significant"]) == (50, 60, False)
    assert row["low"] < row["difference"] == pytest.approx(0) and row["high"] > 0


def test_an_unknown_or_ambiguous_method_is_refused():
    scores = pd.concat([frame(VALUES), frame(VALUES, kind="reference")])
    assert compare(scores, ("a", "yours"), ("a", "reference"))["p"].item() == 1
    with pytest.raises(PolyplabError, match="several kinds"):
        compare(scores, "a", ("a", "yours"))
    with pytest.raises(PolyplabError, match="no scores of 'b'"):
        compare(scores, "b", "a")


@pytest.mark.parametrize(("videos", "significant"), [(5, False), (6, True)])
def test_a_traits_effect_needs_as_many_videos_as_any_significant_difference(videos, significant):
    small = np.arange(60) < 3 * videos
    scores = frame(VALUES - 0.5 * small, per_video=3).assign(small=small, large=False)
    effect = failures.difficulty(scores.assign(**{"faint boundary": False})).iloc[0]
    assert effect["high"] < 0 and effect["significant"] == significant


def test_holm_matches_a_worked_example():
    assert holm(np.array([0.01, 0.04, 0.03, 0.005])) == pytest.approx([0.03, 0.06, 0.06, 0.02])


@given(st.lists(st.floats(0, 1), min_size=1, max_size=20).map(np.array))
def test_holm_keeps_the_order_and_lies_between_no_correction_and_bonferronis(p):
    adjusted = holm(p)
    assert (p <= adjusted).all() and (adjusted <= np.minimum(1, len(p) * p)).all()
    assert (np.diff(adjusted[np.argsort(p)]) >= 0).all()


def test_a_difference_that_passes_alone_may_fail_among_several():
    """Six videos that all agree give p = 2 / 2**6."""
    rivals = [frame(VALUES - 0.01, name, per_video=10) for name in "bc"]
    elsewhere = frame(VALUES, "d").assign(dataset="other")
    scores = pd.concat([frame(VALUES, per_video=10), *rivals, elsewhere])
    assert compare(scores, "a", "b")["significant"].item()
    tests = compare_with(scores, "a")
    assert list(tests["b"]) == ["b", "c"] and not tests["significant"].any()
