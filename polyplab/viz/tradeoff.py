"""Accuracy against cost, for any methods and any measure of either."""

import pandas as pd
from adjustText import adjust_text
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from polyplab.errors import PolyplabError
from polyplab.results.evaluation import KINDS
from polyplab.viz.style import KIND_STYLE, new_figure, plain


def accuracy_against_cost(
    methods: pd.DataFrame, cost: str = "GMACs per frame", score: str = "mDice", title: str = ""
) -> Figure:
    """A labelled point for each row's `name`, `kind`, `cost` and `score`.

    Rows with a true `random_start` are hollow, and an `sd` is drawn as a bar to either side.
    The other arguments label the axes.
    """
    if missing := [name for name in ("name", "kind", "cost", "score") if name not in methods]:
        raise PolyplabError(f"the methods have no column {', '.join(missing)}")
    if methods.empty:
        raise PolyplabError("there are no methods to plot")
    usable = methods["kind"].isin(KINDS) & (methods["cost"] > 0) & methods["score"].notna()
    if not usable.all():
        name = methods.loc[~usable, "name"].iloc[0]
        raise PolyplabError(f"{name} needs a cost above 0, a score, and a kind from {KINDS}")
    hollow = methods.reindex(columns=["random_start"])["random_start"].eq(True).to_numpy()
    methods = methods.assign(random_start=hollow)
    figure, ((ax,),) = new_figure(panel=(8, 5.4), synthetic="synthetic" in set(methods["kind"]))
    for (kind, random_start), rows in methods.groupby(["kind", "random_start"], sort=False):
        colour, marker = KIND_STYLE[str(kind)]
        label, fill = (f"{kind}, random start", "white") if random_start else (kind, colour)
        ax.plot(rows["cost"], rows["score"], marker, c=colour, mfc=fill, label=label, zorder=3)
    if "sd" in methods:
        ax.errorbar(
            "cost", "score", "sd", fmt="none", ecolor="#999999", label="± 1 sd", data=methods
        )
    if methods["cost"].max() > 5 * methods["cost"].min():
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.set(xlabel=plain(cost), ylabel=plain(score), title=plain(title))
    ax.margins(0.12, 0.15)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()
    ax.grid(alpha=0.2)
    figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize=9)
    figure.draw_without_rendering()
    points = methods[["cost", "score", "name"]].itertuples(index=False)
    labels = [ax.text(x, y, plain(str(name)), size=8, in_layout=False) for x, y, name in points]
    line = {"arrowstyle": "-", "color": "#999999", "lw": 0.6}
    adjust_text(labels, ax=ax, expand=(1.2, 1.8), iter_lim=200, arrowprops=line)
    return figure
