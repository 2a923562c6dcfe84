"""A widget that finds polyps in a frame of the reader's own."""

import html
import tempfile
from pathlib import Path
from typing import Any

import ipywidgets as widgets
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from polyplab.data.io import read_image
from polyplab.errors import PolyplabError
from polyplab.inference import Predictor
from polyplab.viz import overlay
from polyplab.viz.frames import draw
from polyplab.viz.style import new_figure

SIDE = 440  # pixels of a panel
VIEWS = ("contours", "probability")
# Jupyter's server drops a larger message, so the kernel never learns of it and cannot complain.
LIMIT = "Up to 250 MB under make lab, and else 10 MB. polyplab.inspect(path) opens larger files."


class Upload(widgets.VBox):
    """Starts on `example`. The file goes to the kernel's machine, and is not kept there."""

    def __init__(
        self, example: Path, synthetic: bool = False, model: str | Path = "polyplab_fast"
    ) -> None:
        self.predictor = Predictor(model)
        self.button = widgets.FileUpload(description="Your frame")
        self.button.observe(self._received, "value")
        self.pictures = [widgets.Image(format="jpeg", layout={"width": "auto"}) for _ in VIEWS]
        self.status = widgets.HTML()
        top = widgets.HBox([self.button, widgets.Label(LIMIT)])
        super().__init__([top, widgets.HBox(self.pictures), self.status])
        self._show(read_image(example), "An example" + " (synthetic)" * synthetic)
        self._example, self._synthetic = self._panels, synthetic

    def figure(self) -> Figure:
        """The example, for readers without a kernel."""
        figure, (axes,) = new_figure(1, len(VIEWS), (3.4, 3.4), self._synthetic)
        for ax, view, panel in zip(axes, VIEWS, self._example, strict=True):
            draw(ax, panel, view)
        return figure

    def _received(self, _: Any) -> None:
        for upload in self.button.value:
            with tempfile.TemporaryDirectory() as folder:
                (path := Path(folder, "upload")).write_bytes(upload["content"])
                try:
                    self._show(read_image(path), upload["name"])
                except PolyplabError as error:  # raised in a callback, it would go unseen
                    self._display([], str(error).replace(str(path), upload["name"]))

    def _show(self, frame: np.ndarray, name: str) -> None:
        probability, small = self.predictor(frame), overlay.for_screen(frame, SIDE)
        found = pd.DataFrame(self.predictor.find(frame).regions)
        self._display(
            [overlay.paint(small, probability, view=view) for view in VIEWS],
            f"{name}: {len(found)} region(s) marked. For research, not for diagnosis.",
            found.round(3).to_html(index=False, border=0, max_rows=10) if len(found) else "",
        )

    def _display(self, panels: list[np.ndarray], text: str, table: str = "") -> None:
        self._panels = panels
        for index, picture in enumerate(self.pictures):
            picture.layout.display = None if panels else "none"
            picture.value = overlay.jpeg(panels[index]) if panels else b""
        self.status.value = (
            f'<div class="mathjax_ignore jp-RenderedHTMLCommon">{html.escape(text)}{table}</div>'
        )
