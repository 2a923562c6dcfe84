"""Charts of what corruptions cost, and of what each remedy buys back."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from polyplab.errors import PolyplabError
from polyplab.metrics.statistics import bootstrap_interval
from polyplab.results.robustness import BASELINE, CLEAN, Robustness
from polyplab.viz.style import PALETTE, new_figure, plain

_DETAILS = ("both augmentations", "smoothing", "removing specks", "filling holes")


def severity_curves(result: Robustness, remedies: Sequence[str] | None = None) -> Figure:
    """Dice against severity, a panel per corruption, with no remedy and with these."""
    if remedies is None:
        remedies = [name for name in result.remedies if name not in _DETAILS]
    if unknown := set(remedies) - set(result.remedies):
        raise PolyplabError(f"no remedy {min(unknown)!r}; choose from {', '.join(result.remedies)}")
    scores, synthetic = result.scores, result.record["kind"] == "synthetic"
    figure, axes = new_figure(2, 3, (3.2, 3), synthetic, sharex=True, sharey=True)
    corruptions = [name for name in scores["corruption"].unique() if name != CLEAN]
    for ax, corruption in zip(axes.flat, corruptions, strict=False):
        rows = scores[scores["corruption"].isin([CLEAN, corruption])]
        means = rows.pivot_table("dice", "severity", "method")
        levels = rows[rows["method"] == BASELINE].groupby("severity")
        band = [bootstrap_interval(*map(np.array, (g["dice"], g["video"]))) for _, g in levels]
        ax.fill_between(means.index, *np.transpose(band), color="black", alpha=0.1, linewidth=0)
        ax.plot(means[BASELINE], color="black", linewidth=1.6, zorder=3)
        for name, marker, colour in zip(remedies, "os^xDv+*<", PALETTE[:-1] * 2, strict=False):
            ax.plot(means[name], marker=marker, color=colour, markersize=4.5, linewidth=1.1)
        ax.set(title=plain(corruption), xlabel="severity", ylabel="Dice at 0.5", ylim=(0, 1))
        ax.grid(axis="y", alpha=0.3)
        ax.label_outer()
    key = [f"{BASELINE}, with its 95% interval", *map(plain, remedies)]
    figure.legend(ax.lines, key, loc="outside lower center", ncols=3, frameon=False, title=result)
    return figure


def remedy_gains(result: Robustness) -> Figure:
    """What each remedy adds to Dice, with its 95% interval, beside what the corruption took."""
    panel, synthetic = (2.7, 1 + 0.25 * len(result.remedies)), result.record["kind"] == "synthetic"
    figure, axes = new_figure(2, 4, panel, synthetic, sharex=True, sharey=True)
    corruptions = result.gains.groupby("corruption", sort=False)
    for ax, (corruption, rows) in zip(axes.flat, corruptions, strict=False):
        names = rows["remedy"].map(plain)
        ax.axvline(rows["lost"].iloc[0], color=PALETTE[1], linestyle="--")
        ax.axvline(0, color="black", linewidth=0.8)
        ax.hlines(names, rows["low"], rows["high"], color=PALETTE[0])
        fills = np.where(rows["significant"], PALETTE[0], "white")
        ax.scatter(rows["gain"], names, 28, fills, edgecolors=PALETTE[0], zorder=3)
        ax.set(title=plain(str(corruption)), xlabel="gain in Dice", ylim=(len(rows) - 0.4, -0.6))
        ax.grid(axis="y", alpha=0.3)
        ax.label_outer()
    key = "Filled: a significant difference. Dashed: what the corruption took."
    figure.supxlabel(f"{key}\n{result}", size=10)
    return figure
