"""From a row per image to a row per method, kind and data set."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

import pandas as pd

from polyplab.data.catalog import TEST_SETS
from polyplab.errors import PolyplabError
from polyplab.results.evaluation import KEYS, KINDS, LABELS, LEAKED, MORE_DATA, marked, unmarked

Names = Mapping[str, str] | str  # or one text, "old=new; old=new", as papermill passes it

MEANS = [
    *("mdice", "miou", "weighted_f", "s_measure", "mean_e", "mae"),
    *("dice", "iou", "recall", "specificity", "precision", "accuracy", "hd95", "boundary_f"),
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


def shown_names(methods: Iterable[str], names: Names) -> dict[str, str]:
    """What each method is called in a table. The renamed ones come last, in the order of `names`.

    An old name may be a pattern such as "unet-*". A method takes the new name of its exact name,
    or else of the first pattern that fits. A mark, such as that of a leak, stays on the new name.
    """
    methods = list(methods)
    renamed: dict[str, str] = {}
    for old, new in (parse_names(names.split(";")) if isinstance(names, str) else names).items():
        exact = [method for method in methods if old in (method, unmarked(method))]
        matches = exact or [method for method in methods if fnmatchcase(unmarked(method), old)]
        if not matches:
            raise PolyplabError(f"no method is named like {old!r}; there are {', '.join(methods)}")
        renamed |= {method: new for method in matches if exact or method not in renamed}
    shown = {method: method for method in methods if method not in renamed}
    for method, new in renamed.items():
        runs = " ".join(other for other in renamed if renamed[other] == new)
        shown[method] = marked(new, MORE_DATA in runs, LEAKED in runs)
    return shown


def parse_names(pairs: Iterable[str]) -> dict[str, str]:
    """`names` from texts such as "unet-*=U-Net". Only the old name may contain "=" itself."""
    names = {}
    for pair in pairs:
        old, _, new = (part.strip() for part in pair.rpartition("="))
        if not (old and new):
            raise PolyplabError(f"a new name is given as OLD=NEW, not as {pair!r}")
        names[old] = new
    return names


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
    alarms = {
        "false_alarms_per_frame": scores["false_alarms"],
        "false_alarms_per_polyp_free_frame": scores["false_alarms"].where(empty),
    }
    missed, leaked = scores["polyps"] - scores["found"], scores.get("leaked", 0) > 0
    scores = scores.assign(**alarms, missed=missed, leaked=leaked, polyp_free=empty)
    totals = ["leaked", "resized", "polyps", "found", "missed", "polyp_free"]
    return _aggregate(scores, [*MEANS, *alarms], totals)


def spread_between_runs(scores: pd.DataFrame, names: Names, metrics: list[str]) -> pd.DataFrame:
    """For each method of `combine_runs`, its number of `runs` and their `<metric>_sd`."""
    folds = [rows for _, rows in scores.groupby("fold")] if "fold" in scores else [scores]
    runs = pd.concat(map(summarise, folds))
    shown = shown_names(scores["method"].unique(), names)
    rows = runs.assign(method=runs["method"].map(shown)).groupby(KEYS)
    return rows[metrics].std().add_suffix("_sd").assign(runs=rows.size())


def dice_definitions(scores: pd.DataFrame) -> pd.DataFrame:
    """Dice over 256 thresholds, at 0.5, soft, and pooled; each with the map stretched, then raw.

    Pooled Dice adds up the pixels of all images first.
    """
    means = ["mdice", "mdice_unstretched", "dice_stretched", "dice"]
    means += ["soft_dice_stretched", "soft_dice"]
    counts = [name + suffix for suffix in ("_stretched", "") for name in ("tp", "fp", "fn")]
    frame = _aggregate(checked(scores, means + counts), means, counts)
    for suffix in ("_stretched", ""):
        tp, fp, fn = (frame.pop(name + suffix) for name in ("tp", "fp", "fn"))
        frame[f"pooled_dice{suffix}"] = (2 * tp / (2 * tp + fp + fn)).fillna(1.0)
    return frame


def in_usual_order(frame: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Sort by "kind" or "dataset" as KINDS and TEST_SETS do. Other data sets keep their order."""
    usual = dict.fromkeys([*KINDS, *TEST_SETS, *frame["dataset"]])
    rank = {label: place for place, label in enumerate(usual)}
    return frame.sort_values(by, key=lambda c: c.map(rank), kind="stable", ignore_index=True)


def _aggregate(scores: pd.DataFrame, means: list[str], totals: list[str]) -> pd.DataFrame:
    groups = scores.groupby(KEYS, sort=False)
    sizes = groups.agg(n=("image", "size"), expected=("expected", "max"))
    return pd.concat([sizes, groups[means].mean(), groups[totals].sum()], axis=1).reset_index()
