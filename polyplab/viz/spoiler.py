"""A widget that spoils a frame and shows what a network makes of it."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import ipywidgets as widgets
from matplotlib.figure import Figure

from polyplab.data.cache import decode
from polyplab.data.corruptions import CORRUPTIONS, corrupt
from polyplab.data.io import Masks, resize_frame
from polyplab.data.pairs import Sample
from polyplab.errors import PolyplabError
from polyplab.inference import Predictor
from polyplab.inference.predictor import HALF
from polyplab.inference.remedies import denoise, post_process
from polyplab.results.robustness import dice
from polyplab.viz import overlay
from polyplab.viz.panels import Panel, PanelGrid, as_figure, as_html, stamped

SIZE = 352  # a panel's width and height in pixels
KEY = overlay.legend("contours")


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
        self._predictors = {
            name: Predictor(model, device, view="whole") for name, model in models.items()
        }
        datasets = {sample.dataset for sample in samples}
        self._masks = {d: Masks.of([s for s in samples if s.dataset == d]) for d in datasets}
        self._decode = lru_cache(4)(decode)
        self._cached_panel = lru_cache(64)(self._panel)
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
        self.pictures, self.status = PanelGrid(f"{2 * SIZE + 20}px"), widgets.HTML()
        lines = [widgets.HBox(row, layout={"flex_flow": "row wrap"}) for row in rows]
        super().__init__([*lines, self.pictures, self.status])
        self._redraw()

    def figure(self) -> Figure:
        """The present view, for readers without a kernel."""
        return as_figure(self._panels(), KEY, self.synthetic)

    def _panel(
        self, network: str, sample: Sample, kind: str, severity: float, denoised: bool, tidied: bool
    ) -> Panel:
        """One frame, spoiled, treated and predicted."""
        predictor = self._predictors[network]
        pair = self._decode(sample, predictor.size, predictor.size, self._masks[sample.dataset])
        frame, truth = corrupt(pair[..., :3], kind, severity, sample.name), pair[..., 3] >= HALF
        frame = denoise(frame) if denoised else frame
        probability = post_process(predictor(frame)) if tidied else predictor(frame)
        title = "clean" if severity == 0 else f"{kind} at {severity:.2f}"
        picture = overlay.paint(resize_frame(frame, SIZE, SIZE), probability, truth, opacity=0)
        return Panel(f"{title}: Dice {dice(probability, truth):.3f}", picture=picture)

    def _panels(self) -> list[Panel]:
        shown = self.network.value, self.samples[self.frame.value - 1]
        controls = self.corruption, self.severity, self.denoised, self.tidied
        clean = self._cached_panel(*shown, "noise", 0, False, False)
        return [clean, self._cached_panel(*shown, *(control.value for control in controls))]

    def _redraw(self, _: object = None) -> None:
        sample = self.samples[self.frame.value - 1]
        try:
            panels, note = self._panels(), f"{sample.dataset}: {sample.name}"
        except PolyplabError as error:  # Jupyter would hide an error raised in a callback
            panels, note = [], str(error)
        self.pictures.show(panels, KEY)
        self.status.value = as_html(stamped(note, self.synthetic))
