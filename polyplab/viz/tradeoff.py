"""Accuracy against cost, for any methods and any measure of either."""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from matplotlib.transforms import Bbox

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
    for name in methods.loc[~usable, "name"]:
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
    _label_points(ax, methods[["cost", "score"]].to_numpy(float), list(methods["name"]))
    return figure


def _label_points(ax: Axes, points: np.ndarray, names: list[str]) -> None:
    """Each label takes the nearest place that is free. The most crowded points choose first."""
    pixels, unit = ax.transData.transform(points), ax.figure.dpi / 72
    taken = [Bbox([xy - 4 * unit, xy + 4 * unit]) for xy in pixels]
    crowding = (np.linalg.norm(pixels[:, None] - pixels, axis=2) < 40 * unit).sum(1)
    angles = np.radians([0, 180, 90, 270, 45, 135, 315, 225, 20, 160, 340, 200, 70, 110, 290, 250])
    for index in np.argsort(-crowding, kind="stable"):
        name, at = plain(str(names[index])), pixels[index]
        probe = ax.text(0, 0, name, size=8)
        half = np.array(probe.get_window_extent().size) / 2 + unit
        probe.remove()
        places = []
        for reach, angle in product((5, 14, 24, 36, 50), angles):
            towards = np.array([np.cos(angle), np.sin(angle)])
            end = at + reach * unit * towards
            centre = end + half * towards / np.abs(towards).max()
            box = Bbox([centre - half, centre + half])
            steps = np.arange(10, reach, 3)[:, None] * unit * towards + at
            line = [Bbox([step - unit, step + unit]) for step in steps]
            outside = not (ax.bbox.contains(*box.p0) and ax.bbox.contains(*box.p1))
            clashes = 5 * (box.count_overlaps(taken) + outside)
            places.append((clashes + sum(b.count_overlaps(taken) for b in line), centre, box, line))
            if not places[-1][0]:
                break
        _, centre, box, line = min(places, key=lambda place: place[0])
        taken += [box, *line]
        leader = {"arrowstyle": "-", "color": "#999999", "lw": 0.6, "shrinkA": 0, "shrinkB": 3}
        ax.annotate(
            name,
            points[index],
            (centre - at) / unit,
            textcoords="offset points",
            ha="center",
            va="center",
            size=8,
            bbox={"pad": 0, "visible": False},
            arrowprops=leader if line else None,
        ).set_in_layout(False)


def leaders(board: pd.DataFrame) -> Figure:
    """The frame of a `leaderboard`, for the methods whose cost is known."""
    names = board["method"].str.partition(" (")[0]
    names = names.mask(
        board.assign(name=names).duplicated(["kind", "name"], False), board["method"]
    )
    methods = board.assign(name=names, cost=board["gmacs"], score=board["mean"])
    return accuracy_against_cost(
        methods.dropna(subset="cost"), score="mean mDice of four test sets"
    )
