"""The inspector's controls. They only pass choices to a `Session`, and show what it returns."""

import html
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from pathlib import Path
from threading import RLock, Thread
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets

from polyplab.errors import PolyplabError
from polyplab.inspector.opening import Location, Methods, Source, open_session
from polyplab.inspector.panels import SIDES, VIEWS, Look, Panel, as_figure, save_new
from polyplab.inspector.session import ANY, DISAGREEMENT, ORDERS, WORST, Choice, Selection, Session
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
        self._lock = RLock()
        self._worker: Thread | None = None  # filters and sorts in the background
        self._updating = False  # while we set controls ourselves, their changes are ignored
        self._add_controls()
        self.choice = Choice(self.dataset.value, ())  # the one on show, while another is measured
        self.method.observe(self._swap, "value")
        for control in (self.dataset, self.beside, *self._filters):
            control.observe(self._choose, "value")
        for control in (self.view, self.threshold, self.opacity, self.position):
            control.observe(self._draw, "value")
        self._choose()

    def _add_controls(self) -> None:
        sets, names = self.session.sets, list(self.session.methods)
        self.dataset, self.method = _menu("Data set", list(sets)), _menu("Method", names, "390px")
        first = self.session.methods[names[0]]
        self.dataset.value = next((d for d in sets if first[d].covers(sets[d])), self.dataset.value)
        self.beside = widgets.SelectMultiple(
            options=names, value=names[1:2], rows=min(len(names), 4), description="Beside it"
        )
        self.beside.layout = {"width": "390px", "display": None if names[1:] else "none"}
        self.size = _menu("Size", [ANY, *SIZES, NO_POLYP], "200px")
        self.failure = _menu("Failure", [ANY, *FAILURES, GOOD], "220px")
        self.finding = _menu("Finding", [ANY, "yes", "no"], "160px")
        self.order, self.view = _menu("Order", ORDERS), _menu("View", VIEWS)
        self.text = widgets.Text(description="Name has", continuous_update=False)
        self.text.layout.width = "220px"
        self._filters = (self.size, self.failure, self.finding, self.order, self.text)
        self.threshold = _slider("Threshold", self.session.threshold, 0.01, 0.99)
        self.opacity = _slider("Opacity", 0.6, 0, 1)
        self.position = widgets.IntSlider(1, 1, 1, description="Frame", layout={"width": "390px"})
        self.progress = widgets.IntProgress(description="Measuring", layout={"display": "none"})
        self.message, self.heading, self.key, self.notes = (widgets.HTML() for _ in range(4))
        self.pictures = _row()
        self._slots: list[widgets.VBox] = []  # for a picture and its caption; they are reused
        steps = _button("Previous", self.step, -1), _button("Next", self.step, 1)
        self._event_buttons = _row(
            _button("Previous event", self.step_event, -1),
            _button("Next event", self.step_event, 1),
        )
        save = _button("Save view", self._save_and_tell)
        self.children = [
            _row(self.dataset, self.method, self.beside),
            _row(*self._filters),
            _row(self.view, self.threshold, self.opacity),
            _row(self.position, *steps, self._event_buttons, save, self.progress),
            *(self.message, self.heading, self.pictures, self.key, self.notes),
        ]
        self.add_class("polyplab-inspector")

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

    def step_event(self, direction: int) -> None:
        """Go to the best frame of the next event (1) or of the previous one (-1)."""
        with self._lock:
            names, here = self.selection.names, self.position.value - 1
            ahead = range(here + 1, len(names)) if direction > 0 else range(here - 1, -1, -1)
            place = next((i for i in ahead if names[i] in self._events), here)
            self.message.value = _text("No further event among these frames." * (place == here))
            self.position.value = place + 1

    def wait(self) -> "Inspector":
        """Wait until the frames are filtered and sorted, which goes on in the background."""
        if self._worker:
            self._worker.join()
        return self

    def figure(self) -> "Figure":
        """The view after any sort has finished, for readers without a kernel."""
        return self.wait()._figure()

    def save(self) -> Path:
        """Write the view on show as PNG and PDF, under a free name, and return the PNG's path."""
        with self._lock:  # a sort that ends now must not change the frame
            figure, name = self._figure(), str(self.name)
        return save_new(figure, self.session.out, name)

    def _figure(self) -> "Figure":
        if self.name is None:
            raise PolyplabError("no frame fits this choice, so there is nothing to draw")
        title = self.session.sets[self.choice.dataset].title(self.name)
        heading = f"{self.choice.dataset}: {title}\nthreshold {self.threshold.value:.2f}"
        panels = self._panels(view_only=True)
        return as_figure(panels, heading, self._colours(), self.session.synthetic)

    def _save_and_tell(self) -> None:
        try:
            self.message.value = _text(f"Saved {self.save()}, and the same as PDF.")
        except (PolyplabError, OSError) as error:
            self.message.value = _text(f"Not saved: {error}")

    def _swap(self, change: Any) -> None:
        """A method that stood beside the first one changes places with it."""
        with self._lock:
            self._updating = True
            swapped = (change.old if name == change.new else name for name in self.beside.value)
            self.beside.value, self._updating = tuple(dict.fromkeys(swapped)), False
        self._choose()

    def _choose(self, _: object = None) -> None:
        with self._lock:
            if self._updating:
                return
            self._limit_options()
            methods = tuple(dict.fromkeys([self.method.value, *self.beside.value]))
            filters = (control.value for control in self._filters)
            self._wanted = choice = Choice(self.dataset.value, methods, *filters)
        if choice.filtered or choice.order != ORDERS[0]:
            self._worker = Thread(target=self._select, args=[choice], daemon=True)
            self._worker.start()
        else:
            self._select(choice)

    def _limit_options(self) -> None:
        """Offer only what this data set and these methods allow."""
        dataset = self.dataset.value
        masked = bool(self.session.sets[dataset].mask_paths)
        methods = [each[dataset] for each in self.session.methods.values()]
        allowed = {WORST: masked, "errors": masked, DISAGREEMENT: len(methods) > 1}
        allowed[SIDES] = any(method.network for method in methods)
        self._updating = True
        for menu, everything in ((self.order, ORDERS), (self.view, VIEWS)):
            value, options = menu.value, tuple(x for x in everything if allowed.get(x, True))
            menu.options, menu.value = options, value if value in options else options[0]
        self.failure.disabled = not masked
        self.failure.value = self.failure.value if masked else ANY
        self._updating = False

    def _select(self, choice: Choice) -> None:
        last_update = time.monotonic()

        def watch(done: int, total: int) -> None:
            nonlocal last_update
            if choice is not self._wanted or self.comm is None:  # a newer choice, or closed
                raise CancelledError
            if time.monotonic() - last_update > 0.25:
                last_update = time.monotonic()
                self.progress.max, self.progress.value = total, done
                self.progress.layout.display = None

        try:
            selection, note = self.session.select(choice, watch), ""
        except CancelledError:
            return
        except PolyplabError as error:
            selection, note = Selection([]), str(error)
        if selection.unknown:
            fate = "are left out" if choice.filtered else "come last"
            note = f"{selection.unknown} frame(s) lack a readable map or mask, and {fate}."
        with self._lock:
            if choice is self._wanted:
                self._show_selection(choice, selection)
                self.message.value = _text(note)

    def _show_selection(self, choice: Choice, selection: Selection) -> None:
        """A new filter or order starts at its first frame; other methods keep the frame."""
        same = choice._replace(methods=()) == self.choice._replace(methods=())
        stay = same and self.name in selection.names
        place = selection.names.index(str(self.name)) + 1 if stay else 1
        first = self.session.methods[choice.methods[0]][choice.dataset]
        self._events = first.events(self.session.sets[choice.dataset])
        self._event_buttons.layout.display = None if self._events else "none"
        self._updating, self.choice, self.selection = True, choice, selection
        self.position.max = max(len(selection.names), 1)
        self.position.value, self.progress.layout.display, self._updating = place, "none", False
        self._draw()

    def _draw(self, _: object = None) -> None:
        with self._lock:
            if self._updating:
                return
            names, place, session = self.selection.names, self.position.value, self.session
            self.panels, heading = self._panels(), "No frame fits this choice."
            if self.name is not None:
                title = session.sets[self.choice.dataset].title(self.name)
                heading = f"{place} of {len(names)}: {title}"
            self.heading.value = _text(heading + " (synthetic)" * session.synthetic, "b")
            self.key.value = " &nbsp; ".join(
                f'<span style="color:{colour};font-size:150%">■</span> {label}'
                for label, colour in self._colours().items()
            )
            self.notes.value = _text("\n".join(session.notes(self.choice)), "small")
            self._show_panels()
            for neighbour in reversed(names[max(place - 2, 0) : place + 1]):
                session.load(self.choice, neighbour, self.look)

    def _panels(self, view_only: bool = False) -> list[Panel]:
        if self.name is None:
            return []
        loaded = self.session.load(self.choice, self.name, self.look)
        return loaded.panels(self.session.chosen(self.choice), self.look, view_only)

    def _show_panels(self) -> None:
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
        masked = bool(self.session.sets[self.choice.dataset].mask_paths)
        return overlay.legend(self.look.painted_as, masked)


def _menu(label: str, options: Any, width: str = "255px") -> widgets.Dropdown:
    return widgets.Dropdown(options=options, description=label, layout={"width": width})


def _slider(label: str, value: float, low: float, high: float) -> widgets.FloatSlider:
    return widgets.FloatSlider(value, min=low, max=high, step=0.01, description=label)


def _button(label: str, action: Callable[..., None], *arguments: int) -> widgets.Button:
    button = widgets.Button(description=label, layout={"width": "120px"})
    button.on_click(lambda _: action(*arguments))
    return button


def _row(*children: widgets.Widget) -> widgets.HBox:
    return widgets.HBox(children, layout={"flex_flow": "row wrap"})


def _text(text: str, tag: str = "span") -> str:
    """Text that stays text: neither HTML nor, between dollar signs, mathematics."""
    safe = html.escape(text.encode(errors="replace").decode()).replace("\n", "<br>")
    style = "line-height:1.4;overflow-wrap:anywhere"
    box = f'<div class="tex2jax_ignore mathjax_ignore" style="{style}"><{tag}>{safe}</{tag}></div>'
    return box if text else ""
