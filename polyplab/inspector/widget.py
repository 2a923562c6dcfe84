"""The inspector's controls. They only pass choices to a `Session`, and show what it returns."""

import re
import time
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from itertools import count
from pathlib import Path
from threading import RLock, Thread
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets

from polyplab.errors import PolyplabError
from polyplab.inspector.loading import SIDES, VIEWS, LoadedFrame, Look
from polyplab.inspector.session import ANY, DISAGREEMENT, ORDERS, WORST, Choice, Session
from polyplab.results.failures import FAILURES, GOOD
from polyplab.results.scale import NO_POLYP, SIZES
from polyplab.viz import overlay
from polyplab.viz.panels import Panel, PanelGrid, as_figure, as_html, stamped

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Inspector(widgets.VBox):
    """Each control is an attribute, such as `threshold`; set its `value` to work it from code."""

    def __init__(self, session: Session, out: Path, threshold: float) -> None:
        super().__init__()
        self.session, self.out = session, out
        self.names: list[str] = []  # of the frames that fit the choice, in its order
        self.panels: list[Panel] = []
        self._lock = RLock()
        self._worker: Thread | None = None  # filters and sorts in the background
        pool = ThreadPoolExecutor(4, "inspector")
        self._loaded = lru_cache(8)(lambda data, name: LoadedFrame(pool, session.sets[data], name))
        self._add_controls(threshold)
        self.choice = Choice(self.dataset.value, ())  # the one on show, while another is measured
        self.method.observe(self._change_method, "value")
        for control in (self.dataset, self.beside, *self._filters):
            control.observe(self._choose, "value")
        for control in (self.view, self.threshold, self.opacity, self.position):
            control.observe(self._draw, "value")
        self._choose()

    def _add_controls(self, threshold: float) -> None:
        sets, methods = self.session.sets, self.session.methods
        names, masked = list(methods), any(frames.mask_paths for frames in sets.values())
        networks = any(method.network for each in methods.values() for method in each.values())
        offered = {WORST: masked, "errors": masked, DISAGREEMENT: len(names) > 1, SIDES: networks}
        self.dataset, self.method = _menu("Data set", sets), _menu("Method", names, "390px")
        with_maps = (name for name in sets if methods[names[0]][name].covers(sets[name]))
        self.dataset.value = next(with_maps, self.dataset.value)
        self.beside = widgets.SelectMultiple(
            options=names, value=names[1:2], rows=min(len(names), 4), description="Beside it"
        )
        self.beside.layout = {"width": "390px", "display": None if len(names) > 1 else "none"}
        self.size = _menu("Size", [ANY, *SIZES, NO_POLYP], "200px")
        self.failure = _menu("Failure", [ANY, *FAILURES, GOOD], "220px")
        self.failure.disabled = not masked
        self.finding = _menu("Finding", [ANY, "yes", "no"], "160px")
        self.order = _menu("Order", [order for order in ORDERS if offered.get(order, True)])
        self.view = _menu("View", [view for view in VIEWS if offered.get(view, True)])
        self.text = widgets.Text(description="Name has", continuous_update=False)
        self.text.layout.width = "220px"
        self._filters = (self.size, self.failure, self.finding, self.order, self.text)
        self.threshold = _slider("Threshold", threshold, 0.01, 0.99)
        self.opacity = _slider("Opacity", 0.6, 0, 1)
        self.position = widgets.IntSlider(1, 1, 1, description="Frame", layout={"width": "390px"})
        self.progress = widgets.IntProgress(description="Measuring", layout={"display": "none"})
        self.message, self.heading, self.notes = (widgets.HTML() for _ in range(3))
        self.pictures = PanelGrid()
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
            *(self.message, self.heading, self.pictures, self.notes),
        ]
        self.add_class("polyplab-inspector")

    def __repr__(self) -> str:
        return "<Inspector: it shows in a running Jupyter notebook; figure() gives its picture>"

    @property
    def name(self) -> str | None:
        """The frame on show."""
        return self.names[self.position.value - 1] if self.names else None

    def step(self, frames: int) -> None:
        self.position.value += frames

    def step_event(self, direction: int) -> None:
        """Go to the best frame of a video's next sighting (1) or of its previous one (-1)."""
        with self._lock:
            here = self.position.value - 1  # the slider counts from 1
            ahead = range(here + 1, len(self.names)) if direction > 0 else range(here - 1, -1, -1)
            place = next((i for i in ahead if self.names[i] in self._best_frames), here)
            message = "No further event among these frames." if place == here else ""
            self.message.value = as_html(message)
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
        from polyplab.viz.style import save  # matplotlib is slow to import

        with self._lock:  # a sort that ends now must not change the frame
            figure, name = self._figure(), str(self.name)
        stem = "inspector_" + re.sub(r"[^\w-]+", "_", name)[-60:]
        paths = (self.out / (f"{stem}-{n}" if n > 1 else stem) for n in count(1))
        free = next(path for path in paths if not any(self.out.glob(f"{path.name}.p*")))
        save(figure, free)
        return free.with_suffix(".png")

    def _save_and_tell(self) -> None:
        try:
            self.message.value = as_html(f"Saved {self.save()}, and the same as PDF.")
        except (PolyplabError, OSError) as error:
            self.message.value = as_html(f"Not saved: {error}")

    def _figure(self) -> "Figure":
        if self.name is None:
            raise PolyplabError("no frame fits this choice, so there is nothing to draw")
        title = self.session.sets[self.choice.dataset].title(self.name)
        heading = f"{self.choice.dataset}: {title}\nthreshold {self.threshold.value:.2f}"
        first, *others = self._panels(self.name, view_only=True)
        panels = [first._replace(title=heading), *others]
        return as_figure(panels, self._key(), self.session.synthetic)

    def _change_method(self, change: Any) -> None:
        """A method that stood beside the first one changes places with it."""
        if change.new in self.beside.value:
            swapped = (change.old if name == change.new else name for name in self.beside.value)
            self.beside.value = tuple(dict.fromkeys(swapped))  # which calls `_choose`
        else:
            self._choose()

    def _choose(self, _: object = None) -> None:
        methods = tuple(dict.fromkeys([self.method.value, *self.beside.value]))
        filters = (control.value for control in self._filters)
        self._wanted = choice = Choice(self.dataset.value, methods, *filters)
        if choice.needs_measuring:
            self._worker = Thread(target=self._select, args=[choice], daemon=True)
            self._worker.start()
        else:
            self._select(choice)

    def _select(self, choice: Choice) -> None:
        """Find and show the frames that fit, unless a newer choice is made meanwhile."""
        last_update = time.monotonic()

        def watch(done: int, total: int) -> None:
            nonlocal last_update
            if choice is not self._wanted or self.comm is None:  # `comm` goes with the widget
                raise CancelledError
            if time.monotonic() - last_update > 0.25:
                last_update = time.monotonic()
                self.progress.max, self.progress.value = total, done
                self.progress.layout.display = None

        with suppress(CancelledError):
            names, message = self.session.select(choice, watch)
            with self._lock:
                if choice is self._wanted:
                    self._show_selection(choice, names)
                    self.message.value = as_html(message)

    def _show_selection(self, choice: Choice, names: list[str]) -> None:
        """A new filter or order starts at its first frame; other methods keep the frame."""
        same = choice._replace(methods=()) == self.choice._replace(methods=())
        place = names.index(str(self.name)) + 1 if same and self.name in names else 1
        self.choice, self.names = choice, names
        first = self.session.methods[choice.methods[0]][choice.dataset]
        self._best_frames = first.events(self.session.sets[choice.dataset])
        self._event_buttons.layout.display = None if self._best_frames else "none"
        self.progress.layout.display = "none"
        self.position.unobserve(self._draw, "value")  # so that it is drawn once
        self.position.max, self.position.value = max(len(names), 1), place
        self.position.observe(self._draw, "value")
        self._draw()

    def _draw(self, _: object = None) -> None:
        with self._lock:
            session, place = self.session, self.position.value
            self.panels, heading = [], "No frame fits this choice."
            if self.name is not None:
                self.panels = self._panels(self.name, view_only=False)
                title = session.sets[self.choice.dataset].title(self.name)
                heading = f"{place} of {len(self.names)}: {title}"
            self.heading.value = as_html(stamped(heading, session.synthetic), "b")
            self.notes.value = as_html("\n".join(session.notes(self.choice)), "small")
            self.pictures.show(self.panels, self._key())
            for neighbour in reversed(self.names[max(place - 2, 0) : place + 1]):
                self._load(neighbour)

    def _load(self, name: str) -> LoadedFrame:
        """Start reading a frame and its maps in the background."""
        loaded = self._loaded(self.choice.dataset, name)
        for method in self.session.chosen(self.choice).values():
            loaded.layer(method, self.view.value == SIDES)
        return loaded

    def _panels(self, name: str, view_only: bool) -> list[Panel]:
        look = Look(self.view.value, self.threshold.value, self.opacity.value)
        return self._load(name).panels(self.session.chosen(self.choice), look, view_only)

    def _key(self) -> dict[str, str]:
        masked = bool(self.session.sets[self.choice.dataset].mask_paths)
        return overlay.legend(VIEWS[self.view.value], masked)


def _menu(label: str, options: Iterable[str], width: str = "255px") -> widgets.Dropdown:
    return widgets.Dropdown(options=list(options), description=label, layout={"width": width})


def _slider(label: str, value: float, low: float, high: float) -> widgets.FloatSlider:
    return widgets.FloatSlider(value, min=low, max=high, step=0.01, description=label)


def _button(label: str, action: Callable[..., None], *arguments: int) -> widgets.Button:
    button = widgets.Button(description=label, layout={"width": "120px"})
    button.on_click(lambda _: action(*arguments))
    return button


def _row(*children: widgets.Widget) -> widgets.HBox:
    return widgets.HBox(children, layout={"flex_flow": "row wrap"})
