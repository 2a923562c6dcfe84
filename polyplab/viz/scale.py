"""Scores against the size of the polyp: by class, and as a curve."""

from math import ceil
from textwrap import fill

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from polyplab.results import scale
from polyplab.results.tables import HEADINGS
from polyplab.viz.style import colours, new_figure, plain

MARKERS = "osD^vP<X>*"
AXIS_LABELS = {"area": "share of the frame that is polyp", "contrast": "boundary contrast (ΔE)"}


def size_classes(sizes: pd.DataFrame) -> Figure:
    """EFA-Net's Figure 7 with intervals, from `scale.by_size`: a panel per metric."""
    sizes = sizes.assign(label=sizes["method"] + ", " + sizes["kind"])
    metrics, colour = sizes.groupby("metric", sort=False), colours(sizes["label"])
    panel = (max(3.4, 7.5 / metrics.ngroups), 3.2 + 0.1 * len(colour))
    figure, (axes,) = new_figure(1, metrics.ngroups, panel, "synthetic" in set(sizes["kind"]))
    counts = sizes.groupby("size")["n"].first()
    for ax, (metric, rows) in zip(axes, metrics, strict=True):
        for i, label in enumerate(colour):
            own = rows[rows["label"] == label]
            sideways = 0.7 * ((i + 0.5) / len(colour) - 0.5)  # so the methods stand side by side
            x = own["size"].map(scale.SIZES.index) + sideways
            ax.vlines(x, own["low"], own["high"], color=colour[label])
            ax.plot(x, own["mean"], MARKERS[i % len(MARKERS)], color=colour[label], markersize=5)
        ax.set_xticks(range(3), [f"{size}\n{counts.get(size, 0)} frames" for size in scale.SIZES])
        ax.set(title=HEADINGS.get(str(metric), metric), xlim=(-0.5, 2.5))
        ax.grid(axis="y", alpha=0.3)
    key = [plain(fill(label, 55)) for label in colour]
    figure.legend(ax.lines, key, loc="outside lower center", ncols=2, frameon=False, fontsize=8)
    return figure


def trend(pooled: pd.DataFrame, metric: str = "mdice", against: str = "area") -> Figure:
    """A panel per method: a dot per frame, under the running mean and its 95% band."""
    frames = scale.with_polyps(pooled, [metric, against])
    labels = frames["method"] + ", " + frames["kind"]
    colour = colours(labels)
    columns = min(len(colour), 4)
    grid = (ceil(len(colour) / columns), columns, (2.8 if columns > 2 else 4, 3))
    figure, axes = new_figure(*grid, "synthetic" in set(frames["kind"]), sharex=True, sharey=True)
    width, ticks, form = (0.35, (1, 3), "{:.1%}") if against == "area" else (0.2, (1, 2, 5), "{:g}")
    for ax, label in zip(axes.flat, colour, strict=False):
        own = frames[labels == label]
        curve = scale.running_mean(own, metric, against, width)
        ax.scatter(own[against], own[metric], 5, "#999999", lw=0)
        ax.fill_between(against, "low", "high", data=curve, color=colour[label], alpha=0.3, lw=0)
        ax.plot(against, "mean", data=curve, color=colour[label], lw=2)
        ax.set_title(plain(fill(label, 34)), size=9)
        ax.set_xscale("log")
        ax.minorticks_off()
        ax.xaxis.set_major_locator(LogLocator(subs=ticks))
        ax.xaxis.set_major_formatter(lambda x, _: form.format(x).replace(".0%", "%"))
        for limit in scale.LIMITS if against == "area" else ():
            ax.axvline(limit, color="black", linestyle=":", linewidth=1)
    for ax in axes.flat[len(colour) :]:
        ax.remove()
    figure.supxlabel(AXIS_LABELS.get(against, against), size=10)
    figure.supylabel(HEADINGS.get(metric, metric), size=10)
    return figure
