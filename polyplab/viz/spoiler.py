"""A widget that spoils a frame and shows what a network makes of it."""

import html
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import ipywidgets as widgets
import numpy as np
from matplotlib.figure import Figure

from polyplab.data.cache import decode
from polyplab.data.corruptions import CORRUPTIONS, corrupt
from polyplab.data.io import resize_frame
from polyplab.data.pairs import Sample
from polyplab.errors import PolyplabError
from polyplab.inference import Predictor
from polyplab.inference.predictor import HALF
from polyplab.inference.remedies import denoise, post_process
from polyplab.results.robustness import dice
from polyplab.viz import overlay
from polyplab.viz.frames import draw
from polyplab.viz.style import colour_key, new_figure

SIDE = 352  # pixels of a panel


class Spoiler(widgets.VBox):
    """The clean frame beside the spoiled one, each with its prediction and its Dice at 0.5.

    `models` are what `Predictor` takes, by label. As in the measurements, a frame is spoiled and
    scored at the network's size. The remedies apply to the spoiled frame only.
    """

    def __init__(
        self,
        models: Mapping[str, str | Path],
        samples: Sequence[Sample],
        synthetic: bool = False,
        device: str | None = None,
    ) -> None:
        if not (models and samples):
            raise PolyplabError("the widget needs at least one model and one frame with its mask")
        self.samples, self.synthetic = samples, synthetic
        self._predictors = {name: Predictor(model, device) for name, model in models.items()}
        self._pair = lru_cache(4)(self._read)
        self._predicted = lru_cache(64)(self._predict)
        self.frame = widgets.IntSlider(1, min=1, max=len(samples), description="Frame")
        self.corruption = widgets.Dropdown(options=list(CORRUPTIONS), description="Corruption")
        self.severity = widgets.FloatSlider(0.5, min=0, max=1, step=0.05, description="Severity")
        self.network = widgets.Dropdown(options=list(models), description="Network")
        self.denoised = widgets.Checkbox(description="Denoise")
        self.tidied = widgets.Checkbox(description="Post-process")
        rows = [
            (self.corruption, self.severity),
            (self.network, self.frame),
            (self.denoised, self.tidied),
        ]
        for control in sum(rows, ()):
            control.observe(self._redraw, "value")
        self.pictures = [widgets.Image(format="jpeg", width=SIDE, height=SIDE) for _ in range(2)]
        self.captions = [widgets.Label(layout={"width": f"{SIDE}px"}) for _ in range(2)]
        self.status = widgets.HTML()
        panels = [widgets.VBox(panel) for panel in zip(self.captions, self.pictures, strict=True)]
        lines = [widgets.HBox(row, layout={"flex_flow": "row wrap"}) for row in (*rows, panels)]
        super().__init__([*lines, self.status])
        self._redraw()

    def figure(self) -> Figure:
        """The present view, for readers without a kernel."""
        figure, (axes,) = new_figure(1, 2, (3.6, 4.1), self.synthetic)
        for ax, (caption, picture) in zip(axes, self._panels(), strict=True):
            draw(ax, picture, caption)
        return colour_key(figure, overlay.legend("contours"))

    def _read(self, sample: Sample, size: int) -> tuple[np.ndarray, np.ndarray]:
        pair = decode(sample, size, size)
        return pair[..., :3].copy(), pair[..., 3] >= HALF

    def _predict(
        self, network: str, sample: Sample, kind: str, severity: float, denoised: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        predictor = self._predictors[network]
        frame = corrupt(self._pair(sample, predictor.size)[0], kind, severity, sample.name)
        frame = denoise(frame) if denoised else frame
        return frame, predictor(frame)

    def _panels(self) -> list[tuple[str, np.ndarray]]:
        network, sample = self.network.value, self.samples[self.frame.value - 1]
        kind, severity = self.corruption.value, self.severity.value
        _, truth = self._pair(sample, self._predictors[network].size)
        frame, spoiled = self._predicted(network, sample, kind, severity, self.denoised.value)
        spoiled = post_process(spoiled) if self.tidied.value else spoiled
        views = {
            "clean": self._predicted(network, sample, "noise", 0, False),
            f"{kind} at {severity:.2f}": (frame, spoiled),
        }
        return [
            (
                f"{title}: Dice {dice(probability, truth):.3f}",
                overlay.paint(resize_frame(frame, SIDE, SIDE), probability, truth, opacity=0),
            )
            for title, (frame, probability) in views.items()
        ]

    def _redraw(self, _: Any = None) -> None:
        sample = self.samples[self.frame.value - 1]
        try:
            panels, note = self._panels(), f"{sample.dataset}: {sample.name}"
        except PolyplabError as error:  # raised in a callback, it would go unseen
            panels, note = [("", np.full((SIDE, SIDE, 3), 230, np.uint8))] * 2, str(error)
        for label, image, (caption, picture) in zip(
            self.captions, self.pictures, panels, strict=True
        ):
            label.value, image.value = caption, overlay.jpeg(picture)
        key = "".join(
            f'<span style="color:{colour};text-shadow:0 0 1px black">■</span> {name} &ensp;'
            for name, colour in overlay.legend("contours").items()
        )
        stamp = " <b>(synthetic)</b>" * self.synthetic
        self.status.value = f'{key}<span class="mathjax_ignore">{html.escape(note)}</span>{stamp}'
