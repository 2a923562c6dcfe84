"""Scores against the size of the polyp: by class, as a curve, and with limits that move."""

from textwrap import fill

import ipywidgets as widgets
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from polyplab.results import scale
from polyplab.results.tables import HEADINGS
from polyplab.viz.style import colours, new_figure, plain, png

MARKERS = "osD^vP<X>*"
AXES = {"area": "share of the frame that is polyp", "contrast": "boundary contrast (ΔE)"}


def size_classes(sizes: pd.DataFrame) -> Figure:
    """EFA-Net's Figure 7 with intervals, from `scale.by_size`: a panel per metric."""
    metrics = sizes.groupby("metric", sort=False)
    figure, axes = by_method(sizes, metrics.ngroups, max(3.4, 7.5 / metrics.ngroups))
    classes = sizes.drop_duplicates("size").set_index("size").reindex(scale.SIZES)
    names = [
        f"{size}\n{n:.0f} frames\n{share:.0%}" if n > 0 else f"{size}\nno frames"
        for size, n, share in classes[["n", "share"]].itertuples()
    ]
    for ax, (metric, rows) in zip(axes, metrics, strict=True):
        dodged(ax, rows, rows["size"].map(scale.SIZES.index), "mean")
        ax.set_xticks(range(3), names, size=9)
        ax.set(title=HEADINGS.get(str(metric), metric), xlim=(-0.5, 2.5))
    return with_legend(figure)


def trend(
    pooled: pd.DataFrame,
    metric: str = "mdice",
    against: str = "area",
    limits: scale.Limits = scale.LIMITS,
) -> Figure:
    """A panel per method: a dot per frame, under the running mean and its 95% band."""
    curves = scale.trend(pooled, metric, against, 0.35 if against == "area" else 0.2)
    methods = curves.groupby(scale.METHOD, sort=False)
    frames = scale.with_polyps(pooled, []).groupby(scale.METHOD)
    columns = min(methods.ngroups, 4)
    synthetic = bool((curves["kind"] == "synthetic").any())
    shape = (-(-methods.ngroups // columns), columns, (2.8 if columns > 2 else 4, 3))
    figure, axes = new_figure(*shape, synthetic, sharex=True, sharey=True)
    colour = colours(_labels(curves))
    for ax, (key, curve), name in zip(axes.flat, methods, colour, strict=False):
        ax.scatter(*frames.get_group(key)[[against, metric]].to_numpy().T, 5, "#999999", lw=0)
        band = curve[[against, "low", "high"]].to_numpy().T
        ax.fill_between(*band, color=colour[name], alpha=0.3, lw=0)
        ax.plot(curve[against], curve["mean"], color=colour[name], lw=2)
        ax.set_title(plain(fill(name, 34)), size=9)
        ax.set_xscale("log")
        ax.minorticks_off()
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3) if against == "area" else (1, 2, 5)))
        ax.xaxis.set_major_formatter(
            lambda x, _: f"{100 * x:g}%" if against == "area" else f"{x:g}"
        )
        for limit in limits if against == "area" else ():
            ax.axvline(limit, color="black", linestyle=":", linewidth=1)
    for ax in axes.flat[methods.ngroups :]:
        ax.remove()
    figure.supxlabel(AXES.get(against, against), size=10)
    figure.supylabel(HEADINGS.get(metric, metric), size=10)
    return figure


def limits_widget(pooled: pd.DataFrame) -> widgets.VBox:
    """`size_classes` for one metric, redrawn when a class limit is moved."""
    percent = [0.5, 1, 1.5, 2, 2.5, 3, 4, 5, 7.5, 10, 12.5, 15, 20, 25, 30, 40, 50]
    limits = widgets.SelectionRangeSlider(
        options=[(f"{p:g}%", p / 100) for p in percent],
        value=scale.LIMITS,
        description="Medium",
        continuous_update=False,
        layout={"width": "420px"},
    )
    options = [(HEADINGS[name], name) for name in (*scale.FIGURE_7, "recall", "precision")]
    metric = widgets.Dropdown(options=options, description="Score")
    picture = widgets.Image(format="png", layout={"max_width": "100%", "align_self": "flex-start"})

    def redraw(_: object = None) -> None:
        figure = size_classes(scale.by_size(pooled, [metric.value], limits.value))
        figure.axes[0].set_ylim(0, 1)  # on an axis that followed them, the means would not move
        picture.value = png(figure)

    for control in (limits, metric):
        control.observe(redraw, "value")
    redraw()
    return widgets.VBox([widgets.HBox([limits, metric]), picture])


def by_method(rows: pd.DataFrame, panels: int, width: float) -> tuple[Figure, np.ndarray]:
    """A row of panels, with room below for a legend of these rows' methods."""
    height = 3.2 + 0.1 * _labels(rows).nunique()
    figure, (axes,) = new_figure(1, panels, (width, height), bool(any(rows["kind"] == "synthetic")))
    return figure, axes


def dodged(ax: Axes, rows: pd.DataFrame, places: pd.Series, value: str) -> None:
    """Each method's values and intervals, side by side around whole-numbered places."""
    labels = _labels(rows)
    colour = colours(labels)
    for i, (name, shade) in enumerate(colour.items()):
        own = rows[labels == name]
        x = places[labels == name] + 0.7 * ((i + 0.5) / len(colour) - 0.5)
        ax.vlines(x, own["low"], own["high"], color=shade)
        marker = MARKERS[i % len(MARKERS)]
        ax.plot(x, own[value], marker, color=shade, markersize=5, label=plain(name))
    ax.grid(axis="y", alpha=0.3)


def with_legend(figure: Figure) -> Figure:
    marks = [line for line in figure.axes[0].lines if line.get_linestyle() == "None"]
    labels = [fill(str(line.get_label()), 55) for line in marks]
    figure.legend(marks, labels, loc="outside lower center", ncols=2, frameon=False, fontsize=8)
    return figure


def _labels(rows: pd.DataFrame) -> pd.Series:
    return rows["method"] + ", " + rows["kind"]
