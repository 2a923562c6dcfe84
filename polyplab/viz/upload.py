"""A widget that finds polyps in a frame of the reader's own."""

import tempfile
from pathlib import Path
from threading import RLock, Timer

import ipywidgets as widgets
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from polyplab.data.io import read_image
from polyplab.errors import PolyplabError
from polyplab.inference import Predictor
from polyplab.inference.findings import OUTLINE
from polyplab.viz import overlay
from polyplab.viz.panels import Panel, PanelGrid, as_figure, as_html, stamped

SIDE = 440  # pixels of a panel
KEY = overlay.legend("probability", masked=False) | {"prediction": f"#{bytes(OUTLINE).hex()}"}
PATIENCE = 3  # seconds, after which an upload is said not to have arrived
LIMIT = "Up to 250 MB under make lab, and else 10 MB. polyplab.inspect(path) opens larger files."


class Upload(widgets.VBox):
    """Starts on `example`. The file goes to the kernel's machine, and is not kept there."""

    def __init__(
        self, example: Path, synthetic: bool = False, model: str | Path = "polyplab_fast"
    ) -> None:
        self.predictor, self._lock = Predictor(model), RLock()
        self.top, self.status = widgets.HBox(), widgets.HTML()
        self.pictures = PanelGrid(f"{2 * SIDE + 20}px")
        super().__init__([self.top, self.pictures, self.status])
        self._limit = widgets.Label(LIMIT)
        self._new_button()
        self._example = self._show(read_image(example), stamped("An example", synthetic))
        self._synthetic = synthetic

    def figure(self) -> Figure:
        """The example, for readers without a kernel."""
        return as_figure(self._example, KEY, self._synthetic)

    def _new_button(self) -> None:
        """Jupyter's server drops a file that is too large, and that button never works again.

        The browser clears a button's `error` just before it sends a file. Linked to another widget,
        that change reaches the kernel as a small message of its own, whatever the file's size.
        """
        self.button = button = widgets.FileUpload(description="Your frame", error="no file yet")
        sending = widgets.Text(button.error)
        widgets.jsdlink((button, "error"), (sending, "value"))
        sending.observe(lambda _: self._await(button), "value")
        button.observe(lambda _: self._received(button), "value")
        self.top.children = [button, self._limit]

    def _await(self, button: widgets.FileUpload) -> None:
        def give_up() -> None:
            with self._lock:
                if self.button is button:
                    self._new_button()
                    self._display([], f"The file has not arrived; it may be too large. {LIMIT}")
                    self.pictures.send_state("children")  # again, since the connection was lost

        if self.button is button:
            self._display([], "Receiving the file...")
            Timer(PATIENCE, give_up).start()

    def _received(self, button: widgets.FileUpload) -> None:
        (upload,) = button.value
        with self._lock, tempfile.TemporaryDirectory() as folder:
            self._new_button()
            button.close()
            (path := Path(folder, "upload")).write_bytes(upload["content"])
            try:
                self._show(read_image(path), upload["name"])
            except PolyplabError as error:  # raised in a callback, it would go unseen
                self._display([], str(error).replace(str(path), upload["name"]))

    def _show(self, frame: np.ndarray, name: str) -> list[Panel]:
        finding = self.predictor.find(frame)
        window = finding.view.window
        small = overlay.for_screen(finding.view.hide_outside(frame)[window], SIDE)
        marked = overlay.paint(small, mask=finding.mask[window])  # outlined as in predict's files
        heat = overlay.paint(small, finding.probability[window], None, "probability", None)
        panels = [Panel("Regions marked", "", marked), Panel("Probability of polyp", "", heat)]
        found = pd.DataFrame(finding.regions)
        self._display(
            panels,
            f"{name}: presence {finding.presence:.2f}, {len(found)} region(s) marked. "
            "For research, not for diagnosis.",
            found.round(3).to_html(index=False, border=0, max_rows=10) if len(found) else "",
        )
        return panels

    def _display(self, panels: list[Panel], text: str, table: str = "") -> None:
        self.pictures.show(panels, KEY)
        self.status.value = f'{as_html(text)}<div class="jp-RenderedHTMLCommon">{table}</div>'
