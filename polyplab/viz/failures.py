"""Pictures of failures: how many of each kind, what goes with them, and what they look like."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from polyplab.data.io import read_image, read_map, read_mask
from polyplab.data.predictions import find_maps
from polyplab.data.splits import Split
from polyplab.errors import PolyplabError
from polyplab.results.failures import FAILURES, TRAITS, failure_table
from polyplab.results.tables import HEADINGS
from polyplab.viz import overlay
from polyplab.viz.scale import by_method, dodged, with_legend
from polyplab.viz.style import PALETTE, colour_key, new_figure, plain


def kinds(pooled: pd.DataFrame) -> Figure:
    """The share of frames that fail in each way, and their share of the Dice that was lost."""
    rows = failure_table(pooled).frame
    frames = pooled.groupby(["kind", "method"], sort=False).size().to_numpy()
    shares = {
        "share of the frames": rows[list(FAILURES)].to_numpy() / frames[:, None],
        "share of the Dice that was lost": rows[[f"loss: {name}" for name in FAILURES]].to_numpy(),
    }
    synthetic = bool((rows["kind"] == "synthetic").any())
    figure, (axes,) = new_figure(1, 2, (5, 1.2 + 0.45 * len(rows)), synthetic, sharey=True)
    shades = dict(zip(FAILURES, (PALETTE[i] for i in (6, 0, 4, 1, 5)), strict=True))
    y = np.arange(len(rows))
    for ax, (title, parts) in zip(axes, shares.items(), strict=True):
        starts = parts.cumsum(axis=1) - parts
        for part, start, shade in zip(parts.T, starts.T, shades.values(), strict=True):
            ax.barh(y, part, left=start, color=shade, edgecolor="white")
        ax.set(xlabel=title, xlim=(0, 1))
        ax.xaxis.set_major_formatter(lambda share, _: f"{share:.0%}")
    names = rows["method"] + ", " + rows["kind"]
    axes[0].set_yticks(y, [plain(fill(name, 36)) for name in names], size=9)
    axes[0].invert_yaxis()
    return colour_key(figure, shades)


def effects(*fits: pd.DataFrame) -> Figure:
    """A panel for each result of `difficulty`. Below the line, a trait lowers the score."""
    figure, axes = by_method(fits[0], len(fits), max(3.4, 7.5 / len(fits)))
    for ax, rows in zip(axes, fits, strict=True):
        ax.axhline(0, color="black", linewidth=0.8)
        dodged(ax, rows, rows["trait"].map(TRAITS.index), "effect")
        counts = rows.drop_duplicates("trait")[["trait", "n"]].to_numpy()
        ax.set_xticks(range(len(TRAITS)), [f"{trait}\n{n} frames" for trait, n in counts], size=9)
        metric = rows["metric"].iloc[0]
        ax.set(title=f"Effect on {HEADINGS.get(metric, metric)}", xlim=(-0.5, len(TRAITS) - 0.5))
    return with_legend(figure)


def gallery(groups: Mapping[str, pd.DataFrame], maps: Mapping[str, Path], split: Split) -> Figure:
    """EFA-Net's Figure 8, a column per row of scores: frame, mask, map and errors.

    `groups` are rows of scores by title, and `maps` each method's folder, from `Study.compare`.
    """
    cases = [(title, row) for title, rows in groups.items() for row in rows.to_dict("records")]
    figure, axes = new_figure(4, max(len(cases), 3), (1.9, 1.65), split.synthetic)
    for ax in axes.flat:
        ax.set(xticks=[], yticks=[], frame_on=False)
    for column, (title, row) in zip(axes.T, cases, strict=False):
        for ax, picture in zip(column, _pictures(row, maps, split), strict=True):
            ax.imshow(picture, cmap="gray", vmin=0, vmax=255)
        about = f"{title}\n{row['dataset']}\n{row['image'][:16]}, Dice {row['dice']:.2f}"
        column[0].set_title(plain(about), size=8)
    for ax, name in zip(axes[:, 0], ("frame", "mask", "map", "errors"), strict=True):
        ax.set_ylabel(name, size=9)
    if not cases:
        axes[0, 1].set_title("no such frames")
    return colour_key(figure, overlay.legend("errors"))


def _pictures(row: dict, maps: Mapping[str, Path], split: Split) -> Sequence[np.ndarray]:
    method, dataset, name = row["method"], row["dataset"], row["image"]
    samples = [sample for sample in split.test.get(dataset, []) if sample.name == name]
    files = find_maps(maps[method], split.test[dataset]) if samples and method in maps else {}
    if name not in files:
        raise PolyplabError(f"{method}'s map of {name} ({dataset}) is not in this study")
    frame = overlay.for_screen(read_image(samples[0].image), 288)
    mask = overlay.sized_like(read_mask(samples[0].mask), frame)
    probability = overlay.sized_like(read_map(files[name]), frame)
    errors = overlay.paint(frame, probability, mask, "errors")
    return frame, mask * np.uint8(255), probability, errors
