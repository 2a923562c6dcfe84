"""One colour-blind-safe style for every figure."""

import io
from collections.abc import Iterable, Mapping
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from polyplab.files import atomic

# Okabe and Ito's palette, then Tol's indigo, olive and grey
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
PALETTE_MORE = ("#332288", "#999933", "#888888")
KIND_STYLE = {  # the colour and the marker of each kind of number
    "published": ("#666666", "D"),
    "reference": (PALETTE[0], "o"),
    "yours": (PALETTE[1], "s"),
    "synthetic": (PALETTE[2], "^"),
}
# A notebook stores a figure as JPEG if its PNG is larger than this. Frames suffer less than lines.
MAX_CHART_BYTES, MAX_PICTURE_BYTES = 120_000, 60_000
# Journals' submission checkers reject matplotlib's default, Type 3 fonts. Type 42 is TrueType.
TRUETYPE: dict[Any, int] = {"pdf.fonttype": 42, "ps.fonttype": 42}


class NotebookFigure(Figure):
    """A figure that shows itself in a notebook without pyplot, and keeps the notebook small."""

    def savefig(self, *args: Any, **options: Any) -> None:
        with rc_context(TRUETYPE):
            super().savefig(*args, **options)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        limit = MAX_PICTURE_BYTES if any(ax.images for ax in self.axes) else MAX_CHART_BYTES
        for kind in ("png", "jpeg"):
            buffer = io.BytesIO()
            self.savefig(buffer, format=kind, dpi=90)
            if buffer.tell() < limit:
                break
        return {f"image/{kind}": buffer.getvalue(), "text/plain": "<figure>"}


def new_figure(
    nrows: int = 1,
    ncols: int = 1,
    panel: tuple[float, float] = (3.4, 2.8),
    synthetic: bool = False,
    **subplots: Any,
) -> tuple[Figure, np.ndarray]:
    """A grid of panels, each `panel` inches. Results on phantoms are stamped "synthetic"."""
    size = (panel[0] * ncols, panel[1] * nrows + 0.25 * synthetic)
    figure = NotebookFigure(figsize=size, layout="constrained")
    axes = figure.subplots(nrows, ncols, squeeze=False, **subplots)
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
        ax.set_prop_cycle(color=PALETTE)
    if synthetic:
        figure.suptitle("synthetic", x=0.995, ha="right", color=PALETTE[1], weight="bold", size=10)
    return figure, axes


def colours(labels: Iterable[str]) -> dict[str, str]:
    """A colour for each distinct label, in the order of first appearance."""
    return dict(zip(dict.fromkeys(labels), cycle(PALETTE + PALETTE_MORE)))


def colour_key(figure: Figure, key: Mapping[str, str]) -> Figure:
    """Add a row of labelled colours below the panels."""
    patches = [Patch(facecolor=colour, edgecolor="#555555") for colour in key.values()]
    place: dict[str, Any] = {"loc": "outside lower center", "ncols": max(len(key), 1)}
    figure.legend(patches, list(key), frameon=False, fontsize=9, **place)
    return figure


def plain(text: str) -> str:
    """A user's text, escaped so that matplotlib does not read it as mathematics."""
    text = text.encode(errors="backslashreplace").decode()  # a file name need not be valid Unicode
    return text.replace("$", r"\$")


def png(figure: Figure) -> bytes:
    """A figure as the value of an `ipywidgets.Image`."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=90)
    return buffer.getvalue()


def save(figure: Figure, path: str | Path) -> None:
    """Write `path`.png and `path`.pdf. The same figure gives the same bytes."""
    for suffix, metadata in (("png", None), ("pdf", {"CreationDate": None})):
        with atomic(Path(f"{path}.{suffix}")) as draft, rc_context(TRUETYPE):
            figure.savefig(draft, dpi=150, metadata=metadata)
