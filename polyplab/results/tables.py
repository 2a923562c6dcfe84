"""The tables of the study. Each takes a frame of per-image scores."""

from collections.abc import Sequence

import pandas as pd

from polyplab.data.benchmarks import TEST_SETS
from polyplab.errors import PolyplabError
from polyplab.results.shipped import citation, published
from polyplab.results.summary import dice_definitions, in_usual_order, summarise
from polyplab.results.table import Table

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
HEADINGS = {"n": "n"} | BENCHMARK | THRESHOLD | DETECTION
PAPER_TABLES = ("efanet-1", "efanet-2", "efanet-3", "eunet-2", "eunet-3", "eunet-4", "best")
_LOWER_IS_BETTER = {"mae", *DETECTION} - {"boundary_f", "found"}
_DIGITS = {"hd95": 1, "found": 0, "missed": 0}


def summary_table(
    scores: pd.DataFrame,
    metrics: Sequence[str] = (*BENCHMARK, "dice", "iou"),
    *,
    caption: str = "Mean scores per test set.",
) -> Table:
    """A row per data set, kind and method. `metrics` come from BENCHMARK, THRESHOLD, DETECTION."""
    for name in set(metrics) - (set(HEADINGS) - {"n"}):
        raise PolyplabError(f"no metric {name!r}; choose from {', '.join(list(HEADINGS)[1:])}")
    frame = in_usual_order(summarise(scores), ["dataset", "kind"])
    cells, best = (part.rename(columns=HEADINGS) for part in _cells(frame, list(metrics)))
    return Table(frame, cells, caption, _notes(frame), best)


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
    datasets = list(frame["dataset"].unique())
    metrics = [column for column in frame.columns if column in HEADINGS]
    if scores is not None:
        measured, more = _measured(summarise(scores), datasets)
        notes += more
        frame = pd.concat([frame, measured], ignore_index=True)
    frame = in_usual_order(frame, ["kind"])
    rows = pd.MultiIndex.from_frame(frame[["kind", "method"]].drop_duplicates())
    cells, best = (
        pd.concat({d: part.rename(columns=HEADINGS).loc[d].reindex(rows) for d in datasets}, axis=1)
        for part in _cells(frame, metrics)
    )
    return Table(frame, cells, f"Published rows: {citation(name)}.", tuple(notes), best)


def _remarks(name: str, rows: pd.DataFrame) -> list[str]:
    """What a reader must know about the published rows."""
    if name == "eunet-4":
        return ["Measured accuracy is taken at 0.5, whereas Pra-Net's row matches 1 - MAE."]
    methods = rows.drop_duplicates("method")
    sources = "; ".join(methods["method"] + " (" + methods["source"] + ")")
    return [f"Sources: {sources}."] if methods["source"].nunique() > 1 else []


def _measured(summary: pd.DataFrame, datasets: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """A row on each of these data sets for every method that was scored under their protocol."""
    pranet = datasets[0] in TEST_SETS
    related = summary["dataset"].isin(TEST_SETS if pranet else datasets)
    methods = summary.loc[related, ["method", "kind"]].drop_duplicates()
    grid = methods.merge(pd.DataFrame({"dataset": datasets}), how="cross")
    measured = grid.merge(summary, how="left")
    notes = list(_notes(measured.dropna(subset="n")))
    if measured.empty:
        notes.append(f"{', '.join(datasets)}: not measured.")
    elif not pranet:
        notes.append("The paper does not give its split, so its test frames differ from these.")
    if left_out := list(summary.loc[summary["kind"] == "synthetic", "method"].unique()):
        notes += [f"Scores on phantoms belong to no test set here: {', '.join(left_out)}."]
    return measured, notes


def _cells(frame: pd.DataFrame, metrics: list[str]) -> tuple[pd.DataFrame, ...]:
    """The text of each cell and whether it is the best, by data set, kind and method."""
    if frame.empty:
        raise PolyplabError("there are no scores to put in a table")
    frame = frame.reindex(columns=["dataset", "kind", "method", "n", "expected", *metrics])
    cells = pd.DataFrame({"n": frame.apply(_coverage, axis=1)})
    best = pd.DataFrame({"n": False}, index=frame.index)
    for metric in metrics:
        shown = frame[metric].map(f"{{:.{_DIGITS.get(metric, 3)}f}}".format)
        cells[metric] = shown.replace("nan", "-")
        best[metric] = _best(frame, shown.astype(float) * (-1 if metric in _LOWER_IS_BETTER else 1))
    index = pd.MultiIndex.from_frame(frame[["dataset", "kind", "method"]])
    return cells.set_index(index), best.set_index(index)


def _coverage(row: pd.Series) -> str:
    if pd.isna(row["n"]):
        return "" if row["kind"] == "published" else "not measured"
    return f"{row['n']:.0f}" + (f" of {row['expected']:.0f}" if row["n"] < row["expected"] else "")


def _best(frame: pd.DataFrame, merit: pd.Series) -> pd.Series:
    """Rows compete only on the same frames: never a subset, phantoms or an unknown split."""
    unknown_split = (frame["kind"] == "published") & ~frame["dataset"].isin(TEST_SETS)
    merit = merit.mask(frame["n"] < frame["expected"])
    rivals = merit.groupby([frame["dataset"], frame["kind"] == "synthetic", unknown_split])
    return (merit == rivals.transform("max")) & (rivals.transform("count") > 1)


def _notes(summary: pd.DataFrame) -> tuple[str, ...]:
    notes = []
    for row in summary.to_dict("records"):
        if row["resized"]:
            where = f"{row['method']} on {row['dataset']}"
            notes.append(f"{where}: {row['resized']:.0f} map(s) resized to the size of the mask.")
        if row["polyp_free"]:
            notes.append(
                f"{row['dataset']}: {row['polyp_free']:.0f} empty mask(s), "
                "on which mDice, mIoU and weighted F are 0 for any map."
            )
    return tuple(dict.fromkeys(notes))
