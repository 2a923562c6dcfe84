"""The inspector's controls. They only pass choices to a `Session`, and show what it returns."""

import html
import time
from concurrent.futures import CancelledError
from dataclasses import replace
from pathlib import Path
from threading import RLock, Thread
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets

from polyplab.errors import PolyplabError
from polyplab.inspector.opening import Location, Methods, Source, open_session
from polyplab.inspector.session import (
    ANY,
    DISAGREEMENT,
    ORDERS,
    SIDES,
    VIEWS,
    WORST,
    Choice,
    Look,
    Panel,
    Selection,
    Session,
)
from polyplab.results.failures import FAILURES, GOOD
from polyplab.results.scale import NO_POLYP, SIZES
from polyplab.viz import overlay

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def inspect(
    source: Source,
    masks: Location | None = None,
    methods: Methods = (),
    *,
    out: Location | None = None,
    device: str | None = None,
) -> "Inspector":
    """Step through frames and their predictions, in a notebook.

    `source` is the output folder of `predict`, a folder of frames or videos, one such file, or a
    `Study`. `masks` is needed only if they lie elsewhere. `methods` adds folders of maps, runs,
    .onnx files or shipped weights, as a list or by name; with nothing else to show, the shipped
    model predicts each frame as it comes up. Saved views go to `out`.
    """
    return Inspector(open_session(source, masks, methods, out, device))


class Inspector(widgets.VBox):
    """Each control is an attribute, such as `threshold`; set its `value` to work it from code."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.selection = session, Selection([])
        self.panels: list[Panel] = []
        self._lock, self._busy = RLock(), False
        self._worker: Thread | None = None
        names = list(session.methods)
        self.dataset = _menu("Data set", list(session.sets))
        self.method = _menu("Method", names, "390px")
        self.beside = widgets.SelectMultiple(
            options=names, value=names[1:2], rows=min(len(names), 4), description="Beside it"
        )
        self.beside.layout = {"width": "390px", "display": None if names[1:] else "none"}
        self.size = _menu("Size", [ANY, *SIZES, NO_POLYP])
        self.failure = _menu("Failure", [ANY, *FAILURES, GOOD])
        self.order, self.view = _menu("Order", ORDERS), _menu("View", VIEWS)
        self.text = widgets.Text(description="Name has", continuous_update=False, layout=_NARROW)
        self.threshold = _slider("Threshold", Look.threshold, 0.01, 0.99)
        self.opacity = _slider("Opacity", Look.opacity, 0, 1)
        self.position = widgets.IntSlider(1, 1, 1, description="Frame", layout={"width": "390px"})
        self.progress = widgets.IntProgress(description="Measuring", layout={"display": "none"})
        self.heading, self.key, self.message = widgets.HTML(), widgets.HTML(), widgets.HTML()
        self.pictures = _row()
        self._slots: list[widgets.VBox] = []
        back, forward, save = (
            widgets.Button(description=t) for t in ("Previous", "Next", "Save view")
        )
        back.on_click(lambda _: self.step(-1))
        forward.on_click(lambda _: self.step(1))
        save.on_click(self._save)
        self.children = [
            _row(self.dataset, self.method, self.beside),
            _row(self.size, self.failure, self.order, self.text),
            _row(self.view, self.threshold, self.opacity),
            _row(self.position, back, forward, save, self.progress),
            *(self.message, self.heading, self.pictures, self.key),
        ]
        self.add_class("polyplab-inspector")
        self.choice = Choice(self.dataset.value, ())
        self.method.observe(self._swap, "value")
        for control in (self.dataset, self.beside, self.size, self.failure, self.order, self.text):
            control.observe(self._choose, "value")
        for control in (self.view, self.threshold, self.opacity, self.position):
            control.observe(self._draw, "value")
        self._choose()

    def __repr__(self) -> str:
        return "<Inspector: it shows in a running Jupyter notebook; figure() gives its picture>"

    @property
    def name(self) -> str | None:
        """The frame on show."""
        return self.selection.names[self.position.value - 1] if self.selection.names else None

    @property
    def look(self) -> Look:
        return Look(self.view.value, self.threshold.value, self.opacity.value)

    def step(self, frames: int) -> None:
        self.position.value += frames

    def wait(self) -> "Inspector":
        """Wait until the frames are filtered and sorted, which goes on in the background."""
        if self._worker:
            self._worker.join()
        return self

    def figure(self) -> "Figure":
        """The present view, for readers without a kernel."""
        from polyplab.inspector.figure import as_figure

        if not self.wait().panels:
            raise PolyplabError("no frame fits this choice, so there is nothing to draw")
        heading = f"{self.choice.dataset}: {self.name}\nthreshold {self.threshold.value:.2f}"
        return as_figure(self.panels, heading, self._colours(), self.session.synthetic)

    def save(self) -> Path:
        """Write the present view as PNG and PDF. No earlier file is replaced."""
        from polyplab.inspector.figure import save_new

        return save_new(self.figure(), self.session.out, str(self.name))

    def _save(self, _: object) -> None:
        try:
            self.message.value = _text(f"Saved {self.save()}, and the same as PDF.")
        except (PolyplabError, OSError) as error:
            self.message.value = _text(f"Not saved: {error}")

    def _swap(self, change: Any) -> None:
        """A method that stood beside the first one changes places with it."""
        with self._lock:
            self._busy = True
            swapped = (change.old if name == change.new else name for name in self.beside.value)
            self.beside.value, self._busy = tuple(dict.fromkeys(swapped)), False
        self._choose()

    def _choose(self, _: object = None) -> None:
        with self._lock:
            if self._busy:
                return
            self._offer()
            methods = tuple(dict.fromkeys([self.method.value, *self.beside.value]))
            filters = (self.size.value, self.failure.value, self.order.value, self.text.value)
            self._wanted = choice = Choice(self.dataset.value, methods, *filters)
        if filters[:3] == (ANY, ANY, ORDERS[0]):
            self._select(choice)
        else:
            self._worker = Thread(target=self._select, args=[choice], daemon=True)
            self._worker.start()

    def _offer(self) -> None:
        """Offer only what this data set and these methods allow."""
        masked = bool(self.session.sets[self.dataset.value].masks.files)
        methods = self.session.methods.values()
        lacking = {WORST, "errors"} if not masked else set()
        lacking |= {DISAGREEMENT} if len(methods) < 2 else set()
        lacking |= {SIDES} if not any(method.network for method in methods) else set()
        self._busy = True
        for menu, everything in ((self.order, ORDERS), (self.view, VIEWS)):
            value, options = menu.value, tuple(o for o in everything if o not in lacking)
            menu.options, menu.value = options, value if value in options else options[0]
        self.failure.disabled = not masked
        self.failure.value = self.failure.value if masked else ANY
        self._busy = False

    def _select(self, choice: Choice) -> None:
        shown = time.monotonic()

        def watch(done: int, total: int) -> None:
            nonlocal shown
            if choice is not self._wanted or self.comm is None:  # or the widget was closed
                raise CancelledError
            if time.monotonic() - shown > 0.25:
                shown = time.monotonic()
                self.progress.max, self.progress.value = total, done
                self.progress.layout.display = None

        try:
            selection, note = self.session.select(choice, watch), ""
        except CancelledError:
            return
        except PolyplabError as error:
            selection, note = Selection([]), str(error)
        if selection.unknown:
            fate = "come last" if (choice.size, choice.failure) == (ANY, ANY) else "are left out"
            note = f"{selection.unknown} frame(s) lack a readable map or mask, and {fate}."
        with self._lock:
            if choice is self._wanted:
                self._adopt(choice, selection)
                self.message.value = _text(note)

    def _adopt(self, choice: Choice, selection: Selection) -> None:
        """A new filter or order starts at its first frame; other methods keep the frame."""
        same = replace(choice, methods=()) == replace(self.choice, methods=())
        stay = same and self.name in selection.names
        place = selection.names.index(str(self.name)) + 1 if stay else 1
        self._busy, self.choice, self.selection = True, choice, selection
        self.position.max = max(len(selection.names), 1)
        self.position.value, self.progress.layout.display, self._busy = place, "none", False
        self._draw()

    def _draw(self, _: object = None) -> None:
        with self._lock:
            if self._busy:
                return
            names, place, look = self.selection.names, self.position.value, self.look
            self.panels = self.session.panels(self.choice, self.name, look) if self.name else []
            where = (
                f"{place} of {len(names)}: {self.name}" if names else "No frame fits this choice."
            )
            self.heading.value = _text(where + " (synthetic)" * self.session.synthetic, "b")
            self.key.value = " &nbsp; ".join(
                f'<span style="color:{colour};font-size:150%">■</span> {label}'
                for label, colour in self._colours().items()
            )
            self._show()
            for neighbour in reversed(names[max(place - 2, 0) : place + 1]):
                self.session.prepare(self.choice, neighbour, look)

    def _show(self) -> None:
        while len(self._slots) < len(self.panels):
            image = widgets.Image(format="jpeg", layout={"width": "100%", "margin": "0"})
            self._slots.append(widgets.VBox([image, widgets.HTML()], layout={"padding": "3px"}))
        columns = min(max(len(self.panels), 2), 4 if len(self.panels) in (4, 7, 8) else 3)
        for slot, panel in zip(self._slots, self.panels, strict=False):
            image, caption = slot.children
            slot.layout.width = f"{100 / columns - 0.1:.1f}%"
            image.layout.display = "none" if panel.picture is None else None
            if panel.picture is not None:
                image.value = overlay.jpeg(panel.picture)
            caption.value = _text(panel.title, "b") + _text(panel.caption)
        self.pictures.children = self._slots[: len(self.panels)]

    def _colours(self) -> dict[str, str]:
        view = "probability" if self.view.value == SIDES else self.view.value
        return overlay.legend(view, not self.failure.disabled)


_NARROW = {"width": "255px"}


def _menu(label: str, options: Any, width: str = _NARROW["width"]) -> widgets.Dropdown:
    return widgets.Dropdown(options=options, description=label, layout={"width": width})


def _slider(label: str, value: float, low: float, high: float) -> widgets.FloatSlider:
    return widgets.FloatSlider(value, min=low, max=high, step=0.01, description=label)


def _row(*children: widgets.Widget) -> widgets.HBox:
    return widgets.HBox(children, layout={"flex_flow": "row wrap"})


def _text(text: str, tag: str = "span") -> str:
    """Text that stays text: neither HTML nor, between dollar signs, mathematics."""
    safe = html.escape(text.encode(errors="replace").decode()).replace("\n", "<br>")
    style = "line-height:1.4;overflow-wrap:anywhere"
    box = f'<div class="tex2jax_ignore mathjax_ignore" style="{style}"><{tag}>{safe}</{tag}></div>'
    return box if text else ""
