"""Precision-recall and F-measure curves, from `Evaluation.curves`, with a panel per data set."""

from pathlib import Path
from textwrap import fill

import pandas as pd
from matplotlib.figure import Figure

from polyplab.errors import PolyplabError
from polyplab.metrics.overlap import F_BETA2
from polyplab.results.summary import in_usual_order
from polyplab.viz.style import colours, new_figure, plain, save

LINES = {"reference": "--", "yours": "-", "synthetic": ":"}
F_COLUMNS = {1: "dice", F_BETA2: "f_measure"}


def precision_recall(curves: pd.DataFrame) -> Figure:
    return _panels(curves, "recall", "precision", "Precision")


def f_measure(curves: pd.DataFrame, beta2: float = 1) -> Figure:
    """F against the threshold. Beta squared is 1 in PraNet's toolbox and 0.3 in most others."""
    if beta2 not in F_COLUMNS:
        raise PolyplabError(f"beta2 must be 1 or {F_BETA2}, not {beta2}")
    return _panels(curves, "threshold", F_COLUMNS[beta2], f"F-measure (β² = {beta2:g})")


def save_curves(curves: pd.DataFrame, folder: Path) -> None:
    save(precision_recall(curves), folder / "precision_recall")
    save(f_measure(curves), folder / "f_measure")


def _panels(curves: pd.DataFrame, x: str, y: str, y_label: str) -> Figure:
    if curves.empty:
        raise PolyplabError("there are no curves to draw")
    datasets = in_usual_order(curves, ["dataset"]).groupby("dataset", sort=False)
    synthetic = bool((curves["kind"] == "synthetic").any())
    columns = datasets.ngroups if datasets.ngroups <= 4 else 3
    rows = -(-datasets.ngroups // columns)
    figure, axes = new_figure(rows, columns, panel=(3.2, 3.2), synthetic=synthetic, sharey=True)
    colour = colours(list(curves["method"].unique()))
    for ax, (dataset, methods) in zip(axes.flat, datasets, strict=False):
        lines = {}
        for _, curve in methods.groupby(["method", "kind"], sort=False):
            first = curve.iloc[0]
            style = {"color": colour[first["method"]], "linestyle": LINES[first["kind"]]}
            (lines[_label(first)],) = ax.plot(curve[x], curve[y], **style)
        ax.set(title=plain(str(dataset)), xlabel=x.capitalize(), ylim=(0, 1.02))
        ax.locator_params("x", nbins=5)
        ax.legend(
            lines.values(),
            [fill(label, 38) for label in lines],
            loc="lower left",
            fontsize="x-small",
        )
    for ax in axes[:, 0]:
        ax.set_ylabel(y_label)
    for ax in axes.flat[datasets.ngroups :]:
        ax.remove()
    return figure


def _label(row: pd.Series) -> str:
    subset = f", {row['n']} of {row['expected']}" if row["n"] < row["expected"] else ""
    return plain(f"{row['method']}, {row['kind']}{subset}")
