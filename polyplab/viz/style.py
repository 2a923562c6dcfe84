"""One colour-blind-safe style for every figure."""

import io
from collections.abc import Iterable, Mapping
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import font_manager, rcParams
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from polyplab.files import atomic

# Okabe and Ito's palette, then Tol's indigo, olive and grey
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
PALETTE_MORE = ("#332288", "#999933", "#888888")
PHOTO_LIMIT = 120_000  # bytes of PNG above which a notebook stores a figure as JPEG


class Picture(Figure):
    """A figure that shows itself in a notebook without pyplot, and keeps the notebook small."""

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        for kind in ("png", "jpeg"):
            buffer = io.BytesIO()
            self.savefig(buffer, format=kind, dpi=90)
            if buffer.tell() < PHOTO_LIMIT:
                break
        return {f"image/{kind}": buffer.getvalue(), "text/plain": "<figure>"}


def new_figure(
    nrows: int = 1,
    ncols: int = 1,
    panel: tuple[float, float] = (3.4, 2.8),
    synthetic: bool = False,
    **subplots: Any,
) -> tuple[Figure, np.ndarray]:
    """A grid of panels, each `panel` inches. What phantoms gave is stamped "synthetic"."""
    size = (panel[0] * ncols, panel[1] * nrows + 0.25 * synthetic)
    figure = Picture(figsize=size, layout="constrained")
    axes = figure.subplots(nrows, ncols, squeeze=False, **subplots)
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
        ax.set_prop_cycle(color=PALETTE)
    if synthetic:
        figure.suptitle("synthetic", x=0.995, ha="right", color=PALETTE[1], weight="bold", size=10)
    return figure, axes


def colours(labels: Iterable[str]) -> dict[str, str]:
    return dict(zip(dict.fromkeys(labels), cycle(PALETTE + PALETTE_MORE)))


def colour_key(figure: Figure, key: Mapping[str, str]) -> Figure:
    """Add a row of labelled colours below the panels."""
    patches = [Patch(facecolor=colour, edgecolor="#555555") for colour in key.values()]
    place: dict[str, Any] = {"loc": "outside lower center", "ncols": max(len(key), 1)}
    figure.legend(patches, list(key), frameon=False, fontsize=9, **place)
    return figure


def plain(text: str) -> str:
    """A user's text, so that matplotlib does not read it as mathematics.

    A letter that no font in `rcParams["font.family"]` has is written as its code, not as a box.
    """
    if not text.isascii():
        families = (font_manager.FontProperties(family=[f]) for f in rcParams["font.family"])
        fonts = [font_manager.get_font(font_manager.findfont(family)) for family in families]
        lacking = {c for c in text if not any(font.get_char_index(ord(c)) for font in fonts)}
        text = text.translate(
            {ord(c): c.encode("ascii", "backslashreplace").decode() for c in lacking}
        )
    return text.replace("$", r"\$")


def png(figure: Figure) -> bytes:
    """A figure as the value of an `ipywidgets.Image`."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=90)
    return buffer.getvalue()


def save(figure: Figure, path: str | Path) -> None:
    """Write `path`.png and `path`.pdf. The same figure gives the same bytes."""
    for suffix, metadata in (("png", None), ("pdf", {"CreationDate": None})):
        with atomic(Path(f"{path}.{suffix}")) as draft:
            figure.savefig(draft, dpi=150, metadata=metadata)
