"""From a row per image to a row per method, kind and data set."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

import pandas as pd

from polyplab.data.benchmarks import TEST_SETS
from polyplab.errors import PolyplabError
from polyplab.results.evaluation import KEYS, KINDS, LABELS, MARKS, unmarked

Names = Mapping[str, str] | str  # or one text, "old=new; old=new", as papermill passes it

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
    if (repeated := scores.duplicated([*KEYS, "image"])).any():
        method, dataset, image = scores.loc[repeated, ["method", "dataset", "image"]].iloc[0]
        raise PolyplabError(f"{method} has two rows for {image} of {dataset}")
    return scores


def parse_names(pairs: Iterable[str]) -> dict[str, str]:
    """`names` from texts such as "unet-*=U-Net". Only the old name may contain "=" itself."""
    names = {}
    for pair in pairs:
        old, _, new = (part.strip() for part in pair.rpartition("="))
        if not (old and new):
            raise PolyplabError(f"a new name is given as OLD=NEW, not as {pair!r}")
        names[old] = new
    return names


def shown_names(methods: Iterable[str], names: Names) -> dict[str, str]:
    """What each method is called, given `names` by method or by a pattern such as "unet-*".

    The renamed methods come last, in the order of `names`. Their marks stay on the new name.
    """
    names = parse_names(names.split(";")) if isinstance(names, str) else names
    shown = {method: method for method in methods}
    renamed: dict[str, str] = {}
    for old, new in names.items():
        exact = [method for method in shown if old in (method, unmarked(method))]
        matches = exact or [method for method in shown if fnmatchcase(unmarked(method), old)]
        if not matches:
            raise PolyplabError(f"no method is named like {old!r}; there are {', '.join(shown)}")
        renamed |= {method: new for method in matches if exact or method not in renamed}
    for method, new in renamed.items():
        runs = [other for other in renamed if renamed[other] == new]
        del shown[method]
        shown[method] = unmarked(new) + "".join(m for m in MARKS if any(m in run for run in runs))
    return shown


def combine_runs(scores: pd.DataFrame, names: Names) -> pd.DataFrame:
    """Rename methods as `shown_names` does. Those that get one name become one method.

    Such runs are seeds, and each image gets its mean over them; or folds, which share no image.
    """
    if not names:
        return scores
    shown = shown_names(checked(scores, [])["method"].unique(), names)
    place = {method: place for place, method in enumerate(shown)}
    scores = scores.sort_values("method", key=lambda method: method.map(place), kind="stable")
    images = scores.assign(method=scores["method"].map(shown)).groupby(LABELS, sort=False)
    uneven = images.size().groupby(KEYS, sort=False).nunique() > 1
    if uneven.any():
        method, _, dataset = uneven.index[uneven][0]
        raise PolyplabError(
            f"the runs of {method} were scored on different frames of {dataset}; "
            "seeds must share all of their frames, and folds none"
        )
    combined = images.mean(numeric_only=True).reset_index()
    frames = combined.groupby(KEYS)["image"].transform("size")
    return combined.assign(expected=combined["expected"].clip(lower=frames).astype(int))


def summarise(scores: pd.DataFrame) -> pd.DataFrame:
    """Means over images, and detection counts.

    `n` images of `expected` were scored, and the method had trained on `leaked` of them.
    """
    scores = checked(scores, [*MEANS, "resized", "area", "polyps", "found", "false_alarms"])
    empty = scores["area"] == 0
    scores = scores.assign(
        missed=scores["polyps"] - scores["found"],
        polyp_free=empty,
        leaked=scores.get("leaked", 0) > 0,
        alarms_if_empty=scores["false_alarms"].where(empty),
    )
    totals = ["leaked", "resized", "polyps", "found", "missed", "polyp_free"]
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
