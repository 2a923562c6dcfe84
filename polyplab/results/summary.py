"""From a row per image to a row per method, kind and data set."""

from collections.abc import Iterable

import pandas as pd

from polyplab.data.benchmarks import TEST_SETS
from polyplab.errors import PolyplabError
from polyplab.results.evaluation import KEYS, KINDS, LABELS

MEANS = [
    *("mdice", "miou", "weighted_f", "s_measure", "mean_e", "mae"),
    *("dice", "iou", "recall", "specificity", "precision", "accuracy", "hd95", "boundary_f"),
]
DICE_MEANS = [
    "mdice",
    "mdice_unstretched",
    "dice_stretched",
    "dice",
    "soft_dice_stretched",
    "soft_dice",
]


def checked(scores: pd.DataFrame, columns: Iterable[str]) -> pd.DataFrame:
    """Refuse a frame that would give a wrong mean: one with gaps or with an image twice."""
    needed = [*LABELS, "expected", *columns]
    if missing := [name for name in needed if name not in scores]:
        raise PolyplabError(f"the scores have no column {', '.join(missing)}")
    if gaps := [name for name in needed if scores[name].isna().any()]:
        raise PolyplabError(f"the scores have missing values in {', '.join(gaps)}")
    for row in scores[scores.duplicated([*KEYS, "image"])].itertuples():
        raise PolyplabError(f"{row.method} has two rows for {row.image} of {row.dataset}")
    return scores


def summarise(scores: pd.DataFrame) -> pd.DataFrame:
    """Means over images, and detection counts. `n` images of `expected` were scored."""
    scores = checked(scores, [*MEANS, "resized", "area", "polyps", "found", "false_alarms"])
    empty = scores["area"] == 0
    scores = scores.assign(
        missed=scores["polyps"] - scores["found"],
        polyp_free=empty,
        alarms_if_empty=scores["false_alarms"].where(empty),
    )
    totals = ["resized", "polyps", "found", "missed", "polyp_free"]
    return _aggregate(
        scores,
        **{name: (name, "mean") for name in MEANS},
        **{name: (name, "sum") for name in totals},
        false_alarms_per_frame=("false_alarms", "mean"),
        false_alarms_per_polyp_free_frame=("alarms_if_empty", "mean"),
    )


def dice_definitions(scores: pd.DataFrame) -> pd.DataFrame:
    """Dice under eight definitions. Pooled Dice adds up the pixels of all images first."""
    counts = [name + suffix for suffix in ("_stretched", "") for name in ("tp", "fp", "fn")]
    means = {name: (name, "mean") for name in DICE_MEANS}
    sums = {name: (name, "sum") for name in counts}
    frame = _aggregate(checked(scores, [*means, *sums]), **means, **sums)
    for suffix in ("_stretched", ""):
        tp, fp, fn = (frame.pop(name + suffix) for name in ("tp", "fp", "fn"))
        frame[f"pooled_dice{suffix}"] = (2 * tp / (2 * tp + fp + fn)).fillna(1.0)
    return frame


def in_usual_order(frame: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Kinds and benchmarks in their usual order, and everything else as it came."""
    usual = dict.fromkeys([*KINDS, *TEST_SETS, *frame["dataset"]])
    rank = {label: place for place, label in enumerate(usual)}
    return frame.sort_values(by, key=lambda c: c.map(rank), kind="stable", ignore_index=True)


def _aggregate(scores: pd.DataFrame, **columns: tuple[str, str]) -> pd.DataFrame:
    sizes = {"n": ("image", "size"), "expected": ("expected", "max")}
    return scores.groupby(KEYS, sort=False).agg(**sizes, **columns).reset_index()
