"""The tables of the study. Each takes a frame of per-image scores."""

from collections.abc import Sequence

import pandas as pd

from polyplab.data.benchmarks import TEST_SETS
from polyplab.errors import PolyplabError
from polyplab.results.evaluation import KEYS
from polyplab.results.shipped import citation, published
from polyplab.results.summary import (
    Names,
    combine_runs,
    dice_definitions,
    in_usual_order,
    shown_names,
    summarise,
)
from polyplab.results.table import ScoreTable, Table
from polyplab.results.uncertainty import Method, compare_with

BENCHMARK = {
    "mdice": "mDice",
    "miou": "mIoU",
    "weighted_f": "weighted F",
    "s_measure": "S",
    "mean_e": "mean E",
    "mae": "MAE",
}
THRESHOLD = {
    "recall": "Recall",
    "specificity": "Specificity",
    "precision": "Precision",
    "dice": "Dice",
    "iou": "IoU",
    "accuracy": "Accuracy",
}
DETECTION = {
    "hd95": "HD95",
    "boundary_f": "boundary F",
    "found": "found",
    "missed": "missed",
    "false_alarms_per_frame": "false alarms",
    "false_alarms_per_polyp_free_frame": "if polyp-free",
}
DICE = {
    "mdice": ("256 thresholds", "stretched"),
    "mdice_unstretched": ("256 thresholds", "raw"),
    "dice_stretched": ("at 0.5", "stretched"),
    "dice": ("at 0.5", "raw"),
    "soft_dice_stretched": ("soft", "stretched"),
    "soft_dice": ("soft", "raw"),
    "pooled_dice_stretched": ("pooled at 0.5", "stretched"),
    "pooled_dice": ("pooled at 0.5", "raw"),
}
HEADINGS = BENCHMARK | THRESHOLD | DETECTION
OVERLAP = (*BENCHMARK, "dice", "iou")
PAPER_TABLES = ("efanet-1", "efanet-2", "efanet-3", "eunet-2", "eunet-3", "eunet-4", "best")
_LOWER_IS_BETTER = {"mae", *DETECTION} - {"boundary_f", "found"}
_DIGITS = {"hd95": 1, "found": 0, "missed": 0}


def parse_metrics(given: Sequence[str] | str) -> list[str]:
    """Keys of HEADINGS, from a list or from one text such as "mdice,miou"."""
    metrics = given.lower().replace(",", " ").split() if isinstance(given, str) else given
    if not metrics or set(metrics) - set(HEADINGS):
        raise PolyplabError(f"choose metrics from {', '.join(HEADINGS)}, not {given!r}")
    return list(dict.fromkeys(metrics))


def summary_table(
    scores: pd.DataFrame,
    metrics: Sequence[str] | str = OVERLAP,
    *,
    names: Names | None = None,
    compare: Method | None = None,
    caption: str = "Mean scores per test set.",
    label: str = "",
) -> ScoreTable:
    """Each method's mean of these `metrics`, which are keys of HEADINGS, on each test set.

    `names` renames methods, and joins several runs into one row, as in `combine_runs`. With
    `compare`, the first metric is marked where it differs significantly from that method's.
    """
    metrics = parse_metrics(metrics)
    combined = combine_runs(scores, names or {})
    frame = summarise(combined)
    if names or "fold" in scores:
        frame = frame.join(_spread_between_runs(scores, names or {}, metrics), on=KEYS)
    frame = in_usual_order(frame, ["dataset", "kind"])
    cells, best = _cells(frame, metrics)
    notes = _notes(frame)
    if compare is not None:
        tests = compare_with(combined, compare, metrics[0])
        if tests.empty:
            raise PolyplabError(f"no other method was scored on the same frames as {compare}")
        differ = tests[tests["significant"]].set_index(["dataset", "kind", "b"]).index
        cells.loc[cells.index.isin(differ), metrics[0]] += "†"
        correction = f" after Holm's correction for {len(tests)} tests" if len(tests) > 1 else ""
        notes += (
            f"† marks a significant difference in {HEADINGS[metrics[0]]} from {tests['a'].iloc[0]} "
            f"(paired permutation test by video or patient, p < 0.05{correction}).",
        )
        if "runs" in frame and frame["runs"].max() > 1:
            notes += ("The test is of these runs' mean, and does not allow for other seeds.",)
    cells, best = (part.rename(columns=HEADINGS) for part in (cells, best))
    return ScoreTable(frame, cells, caption, notes, best, label)


def comparison_table(tests: pd.DataFrame) -> Table:
    """The result of `compare_with`, with a row per test set and other method."""
    if tests.empty:
        raise PolyplabError("no other method was scored on the same frames")
    tests = in_usual_order(tests.assign(method=tests["b"]), ["dataset", "kind"])
    cells = pd.DataFrame(
        {
            "videos": tests["videos"].astype(str),
            "difference": tests["difference"].map("{:+.3f}".format),
            "95% interval": interval_text(tests["low"], tests["high"]),
            "p": tests["p"].map("{:.4f}".format),
            "p (Holm)": tests["p_holm"].map("{:.4f}".format),
            "significant": tests["significant"].map({True: "yes", False: "no"}),
        }
    ).set_index([tests["dataset"], tests["kind"], tests["method"]])
    metric, name = tests[["metric", "a"]].iloc[0]
    caption = f"{HEADINGS.get(metric, metric)} of {name} minus that of each method, frame by frame."
    return Table(tests, cells, caption, ("A patient, or a still on its own, counts as a video.",))


def interval_text(low: pd.Series, high: pd.Series) -> pd.Series:
    return (low.map("{:+.3f} to ".format) + high.map("{:+.3f}".format)).mask(low.isna(), "-")


def dice_table(scores: pd.DataFrame) -> Table:
    """The same maps under eight definitions of Dice."""
    frame = in_usual_order(dice_definitions(scores), ["dataset", "kind"])
    cells, _ = _cells(frame, list(DICE))
    cells.columns = pd.MultiIndex.from_tuples([("", "n"), *DICE.values()])
    caption = (
        "Dice under each definition. The papers' mDice is the first: 256 thresholds, stretched."
    )
    return Table(frame, cells, caption)


def paper_table(name: str, scores: pd.DataFrame | None = None) -> Table:
    """One of PAPER_TABLES, with the measured rows of `scores` below the published ones."""
    if name not in PAPER_TABLES:
        raise PolyplabError(f"no paper table {name!r}; choose from {', '.join(PAPER_TABLES)}")
    frame = published(name)
    notes = _remarks(name, frame)
    metrics = [column for column in frame.columns if column in HEADINGS]
    if scores is not None:
        measured, more = _measured(summarise(scores), list(frame["dataset"].unique()))
        notes += more
        frame = pd.concat([frame, in_usual_order(measured, ["kind"])], ignore_index=True)
    cells, best = (part.rename(columns=HEADINGS) for part in _cells(frame, metrics))
    caption = f"Published rows: {citation(name)}."
    return ScoreTable(frame, cells, caption, tuple(notes), best).side_by_side()


def _remarks(name: str, rows: pd.DataFrame) -> list[str]:
    """What a reader must know about the published rows."""
    if name == "eunet-4":
        return ["Measured accuracy is taken at 0.5, whereas Pra-Net's row matches 1 - MAE."]
    methods = rows.drop_duplicates("method")
    sources = "; ".join(methods["method"] + " (" + methods["source"] + ")")
    return [f"Sources: {sources}."] if methods["source"].nunique() > 1 else []


def _measured(summary: pd.DataFrame, datasets: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """The rows of `summary` that belong in a published table of these data sets, and notes."""
    measured = summary[summary["dataset"].isin(datasets)]
    notes = list(_notes(measured))
    if measured.empty:
        notes.append(f"{', '.join(datasets)}: not measured.")
    elif datasets[0] not in TEST_SETS:
        notes.append("The paper does not give its split, so its test frames differ from these.")
    if left_out := list(summary.loc[summary["kind"] == "synthetic", "method"].unique()):
        notes += [f"Scores on phantoms belong to no test set here: {', '.join(left_out)}."]
    return measured, notes


def _spread_between_runs(scores: pd.DataFrame, names: Names, metrics: list[str]) -> pd.DataFrame:
    """For each row of a table, its number of `runs` and the deviations between their means."""
    folds = [rows for _, rows in scores.groupby("fold")] if "fold" in scores else [scores]
    runs = pd.concat(map(summarise, folds))
    shown = shown_names(scores["method"].unique(), names)
    rows = runs.assign(method=runs["method"].map(shown)).groupby(KEYS)
    return rows[metrics].std().add_suffix("_sd").assign(runs=rows.size())


def _cells(frame: pd.DataFrame, metrics: list[str]) -> tuple[pd.DataFrame, ...]:
    """The text of each cell and whether it is the best, by data set, kind and method."""
    if frame.empty:
        raise PolyplabError("there are no scores to put in a table")
    optional = ["n", "expected", "leaked", *(f"{metric}_sd" for metric in metrics)]
    frame = frame.reindex(columns=[*KEYS, *metrics, *optional])
    subset = frame["n"] < frame["expected"]
    n, expected = (frame[name].map("{:.0f}".format) for name in ("n", "expected"))
    cells = pd.DataFrame({"n": n.mask(subset, n + " of " + expected)})
    best = pd.DataFrame({"n": False}, index=frame.index)
    for metric in metrics:
        as_text = f"{{:.{_DIGITS.get(metric, 3)}f}}".format
        mean, sd = frame[metric].map(as_text), frame[f"{metric}_sd"]
        text = mean.mask(sd.notna(), mean + " ± " + sd.map(as_text))
        cells[metric] = text.mask(subset, "(" + text + ")").mask(frame[metric].isna(), "-")
        merit = mean.astype(float) * (-1 if metric in _LOWER_IS_BETTER else 1)
        best[metric] = _best(frame, merit.mask(subset | (frame["leaked"] > 0)))
    index = pd.MultiIndex.from_frame(frame[["dataset", "kind", "method"]])
    return cells.set_index(index), best.set_index(index)


def _best(frame: pd.DataFrame, merit: pd.Series) -> pd.Series:
    """Rows compete only on the same frames: never with phantoms, or on an unknown split."""
    unknown_split = (frame["kind"] == "published") & ~frame["dataset"].isin(TEST_SETS)
    rivals = merit.groupby([frame["dataset"], frame["kind"] == "synthetic", unknown_split])
    return (merit == rivals.transform("max")) & (rivals.transform("count") > 1)


def _notes(summary: pd.DataFrame) -> tuple[str, ...]:
    notes = []
    for row in summary.to_dict("records"):
        where = f"{row['method']} on {row['dataset']}"
        if row["leaked"]:
            notes.append(
                f"{where}: it was trained on {row['leaked']} of these {row['n']} frames, "
                "so this is no test score."
            )
        if row["n"] < row["expected"]:
            notes.append(f"In brackets: {where} has {row['n']} of {row['expected']} frames.")
        if row.get("runs", 1) > 1:
            notes.append(f"{row['method']}: mean ± standard deviation of {row['runs']} runs.")
        if row["resized"]:
            notes.append(f"{where}: {row['resized']:.0f} map(s) resized to the size of the mask.")
        if row["polyp_free"]:
            notes.append(
                f"{row['dataset']}: {row['polyp_free']:.0f} empty mask(s), "
                "on which mDice, mIoU and weighted F are 0 for any map."
            )
    return tuple(dict.fromkeys(notes))
