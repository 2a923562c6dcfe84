"""Pictures of corruptions, and charts of what they cost and what each remedy buys back."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from polyplab.data.corruptions import CORRUPTIONS, corrupt
from polyplab.data.pairs import Sample
from polyplab.errors import PolyplabError
from polyplab.results.robustness import BASELINE, CLEAN, Robustness
from polyplab.viz.frames import draw, thumbnails
from polyplab.viz.style import PALETTE, new_figure, plain

CURVES = (
    "denoising",
    "artefact augmentation",
    "colour augmentation",
    "all post-processing",
    "everything",
)


def corruptions(sample: Sample, synthetic: bool = False) -> Figure:
    """One frame under each corruption, mild, strong and at its worst."""
    frame, _ = thumbnails(sample.image, sample.mask)
    severities = (0.25, 0.5, 1)
    figure, axes = new_figure(len(severities), len(CORRUPTIONS), (1.6, 1.62), synthetic)
    for row, severity in zip(axes, severities, strict=True):
        for ax, kind in zip(row, CORRUPTIONS, strict=True):
            title = kind if severity == severities[0] else ""
            draw(ax, corrupt(frame, kind, severity, sample.name), title)
        row[0].set_ylabel(f"severity {severity:g}", size=9)
    return figure


def severity_curves(result: Robustness, remedies: Sequence[str] | None = None) -> Figure:
    """Dice against severity, a panel per corruption, with no remedy and with these."""
    remedies = (
        [name for name in CURVES if name in result.remedies] if remedies is None else remedies
    )
    for name in set(remedies) - set(result.remedies):
        raise PolyplabError(f"no remedy {name!r}; choose from {', '.join(result.remedies)}")
    panels = result.curves.groupby("corruption", sort=False)
    figure, axes = _grid(result, panels.ngroups, 3, (3.2, 3))
    for ax, (kind, rows) in zip(axes.flat, panels, strict=False):
        x = rows["severity"]
        band = ax.fill_between(x, rows["low"], rows["high"], color="black", alpha=0.1, linewidth=0)
        ax.plot(x, rows[BASELINE], color="black", linewidth=1.6, zorder=3)
        for name, marker, colour in zip(remedies, "os^xDv+*<", PALETTE[:-1] * 2, strict=False):
            ax.plot(x, rows[name], marker=marker, color=colour, markersize=4.5, linewidth=1.1)
        ax.set(title=plain(str(kind)), ylim=(0, 1), xticks=[0, 0.25, 0.5, 0.75, 1])
        ax.grid(axis="y", alpha=0.3)
    for ax in axes[:, 0]:
        ax.set_ylabel("Dice at 0.5")
    for ax in axes[-1]:
        ax.set_xlabel("severity")
    baseline, *others = axes[0, 0].lines
    labels = [f"{BASELINE}, with its 95% interval", *map(plain, remedies)]
    _legend(figure, result, [(band, baseline), *others], labels)
    return figure


def remedy_gains(result: Robustness) -> Figure:
    """What each remedy adds to Dice, with its 95% interval, beside what the corruption took."""
    panels = result.gains.groupby("corruption", sort=False)
    figure, axes = _grid(result, panels.ngroups, 4, (2.7, 1 + 0.25 * len(result.remedies)))
    for ax, (kind, rows) in zip(axes.flat, panels, strict=False):
        y = np.arange(len(rows))
        ax.axvline(0, color="black", linewidth=0.8)
        if kind != CLEAN:
            ax.axvline(rows["lost"].iloc[0], color=PALETTE[1], linestyle="--")
        ax.hlines(y, rows["low"], rows["high"], color=PALETTE[0])
        fills = np.where(rows["significant"], PALETTE[0], "white")
        ax.scatter(rows["gain"], y, 28, fills, edgecolors=PALETTE[0], zorder=3)
        ax.set_title(plain(str(kind)))
        ax.locator_params(axis="x", nbins=4)
        ax.grid(axis="y", alpha=0.3)
    axes[0, 0].set_yticks(y, [plain(name) for name in result.remedies])
    axes[0, 0].set_ylim(len(y) - 0.4, -0.6)
    for ax in axes[-1]:
        ax.set_xlabel("gain in Dice")
    key = {
        "a real difference": Line2D([], [], color=PALETTE[0], marker="o"),
        "cannot be told from 0": Line2D([], [], color=PALETTE[0], marker="o", mfc="white"),
        "what the corruption took": Line2D([], [], color=PALETTE[1], linestyle="--"),
    }
    _legend(figure, result, list(key.values()), list(key))
    return figure


def _grid(
    result: Robustness, count: int, columns: int, panel: tuple[float, float]
) -> tuple[Figure, np.ndarray]:
    synthetic = result.record["kind"] == "synthetic"
    rows = -(-count // columns)
    figure, axes = new_figure(rows, columns, panel, synthetic, sharex=True, sharey=True)
    for ax in axes.flat[count:]:
        ax.set_axis_off()
    return figure, axes


def _legend(figure: Figure, result: Robustness, handles: list, labels: list[str]) -> None:
    figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False, title=result)
