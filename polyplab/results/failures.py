"""Which way a prediction fails, and what makes a frame hard."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polyplab.data.io import Masks
from polyplab.data.pairs import Sample
from polyplab.metrics.contrast import boundary_contrast
from polyplab.metrics.statistics import ENDS, resampled_sums, significant_sign
from polyplab.progress import progress_bar
from polyplab.results.scale import FRAME, METHOD, size_class
from polyplab.results.summary import checked

FAILURES = ("missed", "partly found", "over-segmented", "false alarm", "poor boundary")
GOOD = "good"
MIN_RECALL, MIN_DICE, MIN_BOUNDARY_F = 0.1, 0.8, 0.5
FULL_RECALL = 0.95  # above this, a polyp that was not found was only merged with its neighbour
TRAITS = ("small", "large", "faint boundary")
CONTRAST_FILE = Path(__file__).with_name("boundary_contrast.csv")  # of the real test frames
_NEEDED = ["area", "dice", "recall", "fp", "fn", "polyps", "found", "false_alarms", "boundary_f"]


def failure(row: Mapping[Any, Any]) -> str:
    """One of FAILURES, or GOOD, from one frame's scores at threshold 0.5."""
    if not row["area"]:
        return "false alarm" if row["false_alarms"] else GOOD
    if row["recall"] < MIN_RECALL:
        return "missed"
    one_left_out = 0 < row["found"] < row["polyps"] and row["recall"] < FULL_RECALL
    if one_left_out or (row["dice"] < MIN_DICE and row["fn"] >= row["fp"]):
        return "partly found"
    if row["found"] and row["false_alarms"]:
        return "false alarm"
    if row["dice"] < MIN_DICE:
        return "over-segmented"
    return "poor boundary" if row["boundary_f"] < MIN_BOUNDARY_F else GOOD


def ranked(scores: pd.DataFrame) -> pd.DataFrame:
    """The scores with the columns `failure` and `size`, from the lowest Dice to the highest."""
    rows = checked(scores, _NEEDED)[_NEEDED].to_dict("records")
    named = scores.assign(failure=list(map(failure, rows)), size=size_class(scores["area"]))
    return named.sort_values(["dice", "area"], ascending=[True, False], kind="stable")


def measure_contrast(test_sets: Mapping[str, Sequence[Sample]]) -> pd.DataFrame:
    """The boundary `contrast` of each frame that has an outline, by `dataset` and `image`."""
    rows = []
    for dataset, samples in test_sets.items():
        masks = Masks.of(samples)
        for sample in progress_bar(samples, "boundary contrast"):
            rows.append((dataset, sample.name, boundary_contrast(*masks.read_pair(sample.mask))))
    return pd.DataFrame(rows, columns=[*FRAME, "contrast"]).dropna()


def difficulty(
    scores: pd.DataFrame, metric: str = "mdice", traits: Sequence[str] = TRAITS
) -> pd.DataFrame:
    """The `effect` of each trait on a metric, from `low` to `high`, for each method.

    `traits` name boolean columns. One least-squares fit holds the other traits and the test set
    equal. An effect that the frames cannot tell from the others is NaN.
    """
    rows = []
    for (kind, method), frames in checked(scores, [metric, *traits]).groupby(METHOD, sort=False):
        x = np.hstack([frames[list(traits)], pd.get_dummies(frames["dataset"])]).astype(float)
        # Each frame's term of the normal equations, so that a resample of videos is only a sum.
        terms = x[:, :, None] * np.hstack([x, frames[[metric]]])[:, None]
        effects = _solve(terms.sum(axis=0))
        draws = _solve(resampled_sums(terms, frames["video"].to_numpy()))
        for i, trait in enumerate(traits):
            having, known = frames[frames[trait]], draws[np.isfinite(draws[:, i]), i]
            videos = having["video"].nunique()
            low, high = np.quantile(known, ENDS) if videos > 1 and len(known) else (np.nan,) * 2
            # A fit has no sign-flip test, so p is the smallest that so many videos could give.
            significant = bool(significant_sign(low, high, p=2.0 ** (1 - videos)))
            rows.append((kind, method, trait, len(having), effects[i], low, high, significant))
    columns = [*METHOD, "trait", "n", "effect", "low", "high", "significant"]
    return pd.DataFrame(rows, columns=columns).assign(metric=metric)


def _solve(equations: np.ndarray) -> np.ndarray:
    """Solve normal equations (..., k, k + 1). An unknown that they do not determine is NaN."""
    left, right = equations[..., :-1], equations[..., -1:]
    inverse = np.linalg.pinv(left, 1e-10, hermitian=True)
    determined = np.isclose(np.diagonal(inverse @ left, axis1=-2, axis2=-1), 1)
    return np.where(determined, (inverse @ right)[..., 0], np.nan)
