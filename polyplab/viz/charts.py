"""Charts of polyp sizes, learning curves and scores."""

import textwrap
from collections.abc import Mapping

import numpy as np
import pandas as pd
import seaborn as sns
from IPython.display import DisplayHandle, display
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from polyplab.data.audit import Audit
from polyplab.results import intervals
from polyplab.results.scale import LIMITS
from polyplab.results.tables import HEADINGS
from polyplab.viz.style import PALETTE, colours, new_figure, plain

SMALL, LARGE = LIMITS
KIND_STYLE = {
    "published": ("#666666", "D"),
    "reference": (PALETTE[0], "o"),
    "yours": (PALETTE[1], "s"),
    "synthetic": (PALETTE[2], "^"),
}


def polyp_sizes(audit: Audit) -> Figure:
    """The polyps' share of the frame in each set, against the limits of the size classes."""
    frames = audit.frames.query("polyp_share > 0")
    sets = (frames["part"] + ": " + frames["dataset"]).map(plain)
    figure, ((ax,),) = new_figure(panel=(7, 1 + 0.4 * sets.nunique()), synthetic=audit.synthetic)
    sns.boxplot(x=frames["polyp_share"], y=sets, log_scale=True, color=PALETTE[5], ax=ax)
    for limit in (SMALL, LARGE):
        ax.axvline(limit, color="black", linestyle=":")
    for x, name, side in ((SMALL, "small  ", "right"), (SMALL, "  medium", "left")):
        ax.text(x, 1.01, name, ha=side, transform=ax.get_xaxis_transform())
    ax.text(LARGE, 1.01, "  large", transform=ax.get_xaxis_transform())
    ax.set(xlabel="share of the frame that is polyp", ylabel="")
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    ax.minorticks_off()
    return figure


def learning_curves(histories: Mapping[str, pd.DataFrame], synthetic: bool = False) -> Figure:
    """Training loss and, where frames were set aside, validation Dice."""
    columns = {"loss": "training loss", "val_dice": "validation Dice"}
    columns = {c: t for c, t in columns.items() if any(c in h for h in histories.values())}
    figure, (axes,) = new_figure(1, len(columns), (4, 3.1), synthetic)
    colour = colours(histories)
    for ax, (column, title) in zip(axes, columns.items(), strict=True):
        for name, history in histories.items():
            if column in history:
                ax.plot(history["epoch"], history[column], ".-", c=colour[name], label=plain(name))
        ax.set(xlabel="epoch", ylabel=title, ylim=(0, 1 if column == "val_dice" else None))
        ax.xaxis.get_major_locator().set_params(integer=True)
    figure.legend(handles=axes[0].lines, loc="outside lower center", frameon=False, fontsize=9)
    return figure


class LiveCurves:
    """Pass as `watch` to see a run's curves redrawn in place after each epoch."""

    def __init__(self, name: str, synthetic: bool) -> None:
        self.name, self.synthetic = name, synthetic
        self.handle: DisplayHandle | None = None

    def __call__(self, history: pd.DataFrame) -> None:
        figure = learning_curves({self.name: history}, self.synthetic)
        if self.handle:
            self.handle.update(figure)
        else:
            self.handle = display(figure, display_id=True)


def score_intervals(
    scores: pd.DataFrame, published: pd.DataFrame | None = None, metric: str = "mdice"
) -> Figure:
    """Each method's mean with its 95% interval, a panel per test set, below published means.

    The panels share one scale, so that means and widths compare between test sets too.
    """
    rows = intervals(scores, metric)
    if published is not None:
        known = published[published["dataset"].isin(rows["dataset"])]
        rows = pd.concat([known.rename(columns={metric: "mean"}), rows], ignore_index=True)
    methods = list(dict.fromkeys(zip(rows["kind"], rows["method"], strict=True)))
    datasets = rows.groupby("dataset", sort=False)
    synthetic = bool((rows["kind"] == "synthetic").any())
    panel = (2 + 2.6 / datasets.ngroups, 1.3 + 0.36 * len(methods))
    figure, (axes,) = new_figure(1, datasets.ngroups, panel, synthetic, sharex=True, sharey=True)
    marks = {}
    for ax, (dataset, group) in zip(axes, datasets, strict=True):
        for row in group.to_dict("records"):
            y, (colour, marker) = (
                methods.index((row["kind"], row["method"])),
                KIND_STYLE[row["kind"]],
            )
            ax.plot([row["low"], row["high"]], [y, y], color=colour)
            (marks[row["kind"]],) = ax.plot(row["mean"], y, marker, color=colour)
            if row["n"] < row["expected"]:
                note = f"{row['n']:.0f} of {row['expected']:.0f}"
                ax.text(row["mean"], y - 0.2, note, ha="center", size=7)
        ax.set(title=plain(str(dataset)), xlabel=HEADINGS.get(metric, metric))
        ax.grid(axis="x", alpha=0.3)
    names = [plain(textwrap.fill(method, 40)) for _, method in methods]
    axes[0].set_yticks(np.arange(len(methods)), names, size=9)
    axes[0].set_ylim(len(methods) - 0.4, -0.6)
    figure.legend(marks.values(), marks, loc="outside lower center", ncols=4, frameon=False)
    return figure


def differences(comparison: pd.DataFrame) -> Figure:
    """Paired differences with their intervals, from `compare_with`. Real ones are filled."""
    datasets = comparison.groupby("dataset", sort=False)
    rivals = list(comparison["b"].unique())
    panel = (2 + 2.6 / datasets.ngroups, 1.6 + 0.4 * len(rivals))
    synthetic = bool((comparison["kind"] == "synthetic").any())
    figure, (axes,) = new_figure(1, datasets.ngroups, panel, synthetic, sharey=True)
    for ax, (dataset, group) in zip(axes, datasets, strict=True):
        ax.axvline(0, color="black", linewidth=0.8)
        for row in group.to_dict("records"):
            y, fill = rivals.index(row["b"]), PALETTE[0] if row["significant"] else "white"
            ax.plot([row["low"], row["high"]], [y, y], color=PALETTE[0])
            ax.plot(row["difference"], y, "o", color=PALETTE[0], markerfacecolor=fill)
        ax.set_title(plain(str(dataset)))
        ax.locator_params(axis="x", nbins=4)
    axes[0].set_yticks(
        np.arange(len(rivals)), [plain(textwrap.fill(b, 40)) for b in rivals], size=9
    )
    axes[0].set_ylim(len(rivals) - 0.4, -0.6)
    first = comparison.iloc[0]
    what = f"{HEADINGS[first['metric']]} of {first['a']} minus that of each method"
    figure.supxlabel(plain(f"{what} (filled: a real difference)"), size=10)
    return figure
