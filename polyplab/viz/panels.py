"""Captioned pictures side by side, as a widget and as a figure. All three widgets show them."""

import html
from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import TYPE_CHECKING, NamedTuple

import ipywidgets as widgets
import numpy as np

from polyplab.viz.overlay import jpeg

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Panel(NamedTuple):
    title: str
    caption: str = ""
    picture: np.ndarray | None = None  # uint8 RGB; without one, the caption says why


class PanelGrid(widgets.HBox):
    """Panels in rows, above a key that gives a hex colour for each label."""

    def __init__(self, max_width: str | None = None) -> None:
        super().__init__(layout={"flex_flow": "row wrap", "max_width": max_width})
        self._key = widgets.HTML(layout={"width": "99%"})
        self._slots: list[widgets.VBox] = []  # reused, since a new widget flickers

    def show(self, panels: Sequence[Panel], key: Mapping[str, str]) -> None:
        while len(self._slots) < len(panels):
            image = widgets.Image(format="jpeg", layout={"width": "100%", "margin": "0"})
            self._slots.append(widgets.VBox([image, widgets.HTML()], layout={"padding": "3px"}))
        for slot, panel in zip(self._slots, panels, strict=False):
            image, caption = slot.children
            slot.layout.width = f"{100 / max(_columns(panels), 2) - 0.1:.1f}%"
            image.layout.display = "none" if panel.picture is None else None
            if panel.picture is not None:
                image.value = jpeg(panel.picture)
            caption.value = as_html(panel.title, "b") + as_html(panel.caption)
        self._key.value = " &nbsp; ".join(
            f'<span style="color:{colour};font-size:150%">■</span> {label}'
            for label, colour in key.items()
        )
        self.children = [*self._slots[: len(panels)], self._key] if panels else []


def as_figure(panels: Sequence[Panel], key: Mapping[str, str], synthetic: bool) -> "Figure":
    """What a `PanelGrid` shows, for saving and for readers without a kernel."""
    from polyplab.viz.style import colour_key, new_figure, plain  # matplotlib is slow to import

    def wrapped(text: str) -> str:
        return plain("\n".join(fill(line, 44) for line in text.splitlines()))

    height, width = (3, 4) if panels[0].picture is None else panels[0].picture.shape[:2]
    inches, columns = (3.4, 3.4 * min(height / width, 1.5) + 1.4), _columns(panels)
    figure, axes = new_figure(-(-len(panels) // columns), columns, inches, synthetic)
    for ax in axes.flat:
        ax.set(xticks=[], yticks=[], frame_on=False)
    for ax, panel in zip(axes.flat, panels, strict=False):
        if panel.picture is not None:
            ax.imshow(panel.picture)
        ax.set_title(wrapped(panel.title), size=9)
        ax.set_xlabel(wrapped(panel.caption), size=9)
    return colour_key(figure, key)


def _columns(panels: Sequence[Panel]) -> int:
    return min(len(panels), 3 if len(panels) in (5, 6, 9) else 4)


def stamped(text: str, synthetic: bool) -> str:
    return f"{text} (synthetic)" if synthetic else text


def as_html(text: str, tag: str = "span") -> str:
    """Text that stays text: neither HTML nor, between dollar signs, mathematics."""
    safe = html.escape(text.encode(errors="replace").decode()).replace("\n", "<br>")
    style = "line-height:1.4;overflow-wrap:anywhere"
    box = f'<div class="tex2jax_ignore mathjax_ignore" style="{style}"><{tag}>{safe}</{tag}></div>'
    return box if text else ""
