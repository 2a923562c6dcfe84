"""The tables of the study. Each takes a frame of per-image scores."""

from collections.abc import Sequence
from itertools import product

import pandas as pd

from polyplab.data.catalog import TEST_SETS
from polyplab.errors import PolyplabError
from polyplab.results.evaluation import KEYS
from polyplab.results.shipped import citation, published
from polyplab.results.summary import (
    Names,
    combine_runs,
    dice_definitions,
    in_usual_order,
    spread_between_runs,
    summarise,
)
from polyplab.results.table import ScoreTable, Table
from polyplab.results.uncertainty import Method, compare_with

HEADINGS = {
    "mdice": "mDice",
    "miou": "mIoU",
    "weighted_f": "weighted F",
    "s_measure": "S",
    "mean_e": "mean E",
    "mae": "MAE",
    "dice": "Dice",
    "iou": "IoU",
    "recall": "Recall",
    "specificity": "Specificity",
    "precision": "Precision",
    "accuracy": "Accuracy",
    "hd95": "HD95",
    "boundary_f": "boundary F",
    "found": "found",
    "missed": "missed",
    "false_alarms_per_frame": "false alarms",
    "false_alarms_per_polyp_free_frame": "if polyp-free",
}
OVERLAP, DETECTION = tuple(HEADINGS)[:8], tuple(HEADINGS)[-6:]  # the columns of the usual tables
PAPER_TABLES = ("efanet-1", "efanet-2", "efanet-3", "eunet-2", "eunet-3", "eunet-4", "best")
_LOWER_IS_BETTER = {"mae", *DETECTION} - {"boundary_f", "found"}
_DIGITS = {"hd95": 1, "found": 0, "missed": 0}  # all others have 3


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
    metrics, names = parse_metrics(metrics), names or {}
    combined = combine_runs(scores, names)
    frame = in_usual_order(summarise(combined), ["dataset", "kind"])
    if names or "fold" in scores:
        frame = frame.join(spread_between_runs(scores, names, metrics), on=KEYS)
    frame_sets = _frame_sets(frame, combined)
    cells, notes = score_cells(frame, metrics), _notes(frame, frame_sets)
    if compare is not None:
        tests = compare_with(combined, compare, metrics[0])
        if tests.empty:
            raise PolyplabError(f"no other method was scored on the same frames as {compare}")
        differ = tests[tests["significant"]].set_index(["dataset", "kind", "b"]).index
        cells.loc[cells.index.isin(differ), HEADINGS[metrics[0]]] += "†"
        correction = f" after Holm's correction for {len(tests)} tests" if len(tests) > 1 else ""
        notes.append(
            f"† marks a significant difference in {HEADINGS[metrics[0]]} from {tests['a'].iloc[0]} "
            f"(paired permutation test by video or patient, p < 0.05{correction})."
        )
        if "runs" in frame and frame["runs"].max() > 1:
            notes.append("A row of several runs is tested by its mean; other seeds could differ.")
    best = _best(frame, metrics, frame_sets)
    return ScoreTable(frame, cells, caption, tuple(notes), best, label)


def paper_table(name: str, scores: pd.DataFrame | None = None) -> Table:
    """One of PAPER_TABLES, with the measured rows of `scores` below the published ones."""
    if name not in PAPER_TABLES:
        raise PolyplabError(f"no paper table {name!r}; choose from {', '.join(PAPER_TABLES)}")
    frame, notes = published(name), []
    metrics, datasets = [c for c in frame.columns if c in HEADINGS], frame["dataset"].unique()
    if name == "eunet-4":
        notes.append("Measured accuracy is taken at 0.5, whereas Pra-Net's row matches 1 - MAE.")
    if (methods := frame.drop_duplicates("method"))["source"].nunique() > 1:
        notes.append(f"Sources: {'; '.join(methods['method'] + ' (' + methods['source'] + ')')}.")
    if scores is not None:
        measured = summarise(scores).loc[lambda rows: rows["dataset"].isin(datasets)]
        notes += _notes(measured, _frame_sets(measured, scores))
        if measured.empty:
            notes.append(f"{', '.join(datasets)}: not measured.")
        elif datasets[0] not in TEST_SETS:
            notes.append("The paper does not give its split, so its test frames differ from these.")
        if phantoms := list(scores.loc[scores["kind"] == "synthetic", "method"].unique()):
            notes.append(f"Scores on phantoms belong to no test set here: {', '.join(phantoms)}.")
        frame = pd.concat([frame, in_usual_order(measured, ["kind"])], ignore_index=True)
    cells, best = score_cells(frame, metrics), _best(frame, metrics, _frame_sets(frame, scores))
    caption = f"Published rows: {citation(name)}."
    return ScoreTable(frame, cells, caption, tuple(notes), best).side_by_side()


def dice_table(scores: pd.DataFrame) -> Table:
    """The same maps under eight definitions of Dice: four kinds, each stretched and raw."""
    frame = in_usual_order(dice_definitions(scores), ["dataset", "kind"])
    cells = score_cells(frame, [name for name in frame.columns if "dice" in name])
    kinds = ("256 thresholds", "at 0.5", "soft", "pooled at 0.5")
    cells.columns = pd.MultiIndex.from_tuples([("", "n"), *product(kinds, ("stretched", "raw"))])
    caption = (
        "Dice under each definition. The papers' mDice is the first: 256 thresholds, stretched."
    )
    return Table(frame, cells, caption)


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
    ).set_index(_rows(tests))
    metric, name = tests[["metric", "a"]].iloc[0]
    caption = f"{HEADINGS.get(metric, metric)} of {name} minus that of each method, frame by frame."
    return Table(tests, cells, caption, ("A patient, or a still on its own, counts as a video.",))


def interval_text(low: pd.Series, high: pd.Series) -> pd.Series:
    return (low.map("{:+.3f} to ".format) + high.map("{:+.3f}".format)).mask(low.isna(), "-")


def score_cells(summary: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    """The text of each mean, with its `<metric>_sd` if any, and in brackets if frames are missing.

    Where the summary counts its frames, the first column is `n`.
    """
    if summary.empty:
        raise PolyplabError("there are no scores to put in a table")
    rows = summary.reindex(columns=["n", "expected", *metrics, *(f"{m}_sd" for m in metrics)])
    subset = rows["n"] < rows["expected"]
    n, expected = (rows[name].map("{:.0f}".format) for name in ("n", "expected"))
    cells = {"n": n.mask(subset, n + " of " + expected)} if "n" in summary else {}
    for metric in metrics:
        mean, sd = rows[metric], rows[f"{metric}_sd"]
        text = _rounded(mean, metric) + (" ± " + _rounded(sd, metric)).mask(sd.isna(), "")
        text = text.mask(subset, "(" + text + ")").mask(mean.isna(), "-")
        cells[HEADINGS.get(metric, metric)] = text
    return pd.DataFrame(cells).set_index(_rows(summary))


def _rows(summary: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(summary[["dataset", "kind", "method"]])


def _rounded(values: pd.Series, metric: str) -> pd.Series:
    return values.map(f"{{:.{_DIGITS.get(metric, 3)}f}}".format)


def _frame_sets(summary: pd.DataFrame, scores: pd.DataFrame | None) -> pd.Series:
    """For each row, a number that is the same if the rows were scored on the same frames.

    Rows that are no fair test get NaN: those that lack frames, or that were trained on them.
    """
    images = {} if scores is None else scores.groupby(KEYS)["image"].apply(frozenset).to_dict()
    numbers: dict[tuple, int] = {}
    groups = []
    for method, kind, dataset in summary[KEYS].to_numpy():
        # A benchmark's name always means PraNet's frames, so it also covers the published rows.
        frames = "PraNet's" if dataset in TEST_SETS else images.get((method, kind, dataset))
        groups.append(numbers.setdefault((dataset, kind == "synthetic", frames), len(numbers)))
    rows = summary.reindex(columns=["n", "expected", "leaked"])  # published rows have none
    unfair = (rows["n"] < rows["expected"]) | (rows["leaked"] > 0)
    return pd.Series(groups, summary.index, dtype=float).mask(unfair)


def _best(summary: pd.DataFrame, metrics: Sequence[str], frame_sets: pd.Series) -> pd.DataFrame:
    """Which cells of `score_cells` print the best value among two or more on the same frames."""
    best = pd.DataFrame({"n": False} if "n" in summary else {}, summary.index)
    for metric in metrics:
        shown = _rounded(summary[metric], metric).astype(float)
        rivals = shown.groupby(frame_sets.fillna(-1))
        top = rivals.transform("min" if metric in _LOWER_IS_BETTER else "max")
        has_rivals = frame_sets.notna() & (rivals.transform("count") > 1)
        best[HEADINGS[metric]] = (shown == top) & has_rivals
    return best.set_index(_rows(summary))


def _notes(summary: pd.DataFrame, frame_sets: pd.Series) -> list[str]:
    """What a reader must know about the measured rows of a table."""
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
    for dataset, count in frame_sets.groupby(summary["dataset"]).nunique().items():
        if count > 1:
            notes.append(f"{dataset}: the rows were not all scored on the same frames.")
    return list(dict.fromkeys(notes))
