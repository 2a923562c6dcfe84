"""The pictures and captions of one frame, on screen and as a figure."""

import re
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from polyplab.data.io import resize_frame, resize_map
from polyplab.errors import PolyplabError
from polyplab.inspector.frames import Frames
from polyplab.inspector.methods import Method, Verdict
from polyplab.metrics import overlap
from polyplab.metrics.image import threshold_scores
from polyplab.metrics.overlap import Scale, histogram
from polyplab.results.failures import failure
from polyplab.results.scale import NO_POLYP, size_class
from polyplab.viz import overlay

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SIDES = "side outputs"
VIEWS = (*overlay.VIEWS, SIDES)
SCORES = "Dice {dice:.3f} · IoU {iou:.3f}\nprecision {precision:.3f} · recall {recall:.3f}"


class Look(NamedTuple):
    view: str
    threshold: float
    opacity: float

    @property
    def painted_as(self) -> str:
        return "probability" if self.view == SIDES else self.view


class Panel(NamedTuple):
    title: str
    caption: str
    picture: np.ndarray | None = None


class Layer(NamedTuple):
    """One method's answer for one frame."""

    probability: np.ndarray  # at the size of the screen
    counts: np.ndarray  # the map's histogram at full size, which gives its scores at any threshold
    verdict: Verdict
    failure: str | None  # None without a mask
    sides: list[Panel] | None  # with maps for pictures; None unless they were asked for

    def caption(self, threshold: float) -> str:
        cut, (marked, presence, event, view_area) = overlay.level(threshold), self.verdict
        if self.failure:
            scores = overlap.at_half(self.counts, Scale(cut, cut))
            text = SCORES.format(**scores) + f"\nat 0.5: {self.failure}"
        else:
            share = self.counts[0, cut:].sum() / (view_area or self.counts.sum())
            peak = np.flatnonzero(self.counts[0])[-1] / 255
            text = f"{share:.2%} marked · peak probability {peak:.2f}"
        if presence is not None:
            text += f"\npresence {presence:.2f}" + ("" if marked else " · no finding")
        if event:
            text += f" · event {event}"
        return text + ("\nno side outputs" if self.sides == [] else "")


class LoadedFrame:
    """One frame's image, mask and maps, which are read side by side.

    A task waits only for tasks that were submitted before it, so the pool cannot jam.
    """

    def __init__(self, pool: ThreadPoolExecutor, frames: Frames, name: str) -> None:
        self.frames, self.name, self._pool = frames, name, pool
        self._image = pool.submit(self._read_image)
        self._mask = pool.submit(self._read_mask)
        self._layers: dict[tuple[Method, bool], Future[Layer]] = {}

    def layer(self, method: Method, sides: bool) -> Future[Layer]:
        if (method, sides) not in self._layers:
            self._layers[method, sides] = self._pool.submit(self._read_layer, method, sides)
        return self._layers[method, sides]

    def panels(self, methods: dict[str, Method], look: Look, view_only: bool) -> list[Panel]:
        """The frame, and beside it each method. What cannot be read says so in its panel.

        `view_only` blacks out all but the endoscopic view, since screens print the patient's name.
        """
        try:
            image, screen = self._image.result()
        except PolyplabError as error:
            return [Panel("frame", str(error))]
        if view_only:
            view = next(iter(methods.values())).view(self.frames, self.name, image)
            screen = overlay.sized_like(view.hide_outside(image), screen)
        _, mask, about = self._mask.result()
        panels = [Panel("frame", about, overlay.paint(screen, None, mask))]
        style = look.painted_as, look.threshold, look.opacity
        for title, method in methods.items():
            try:
                layer = self.layer(method, look.view == SIDES).result()
            except PolyplabError as error:
                panels.append(Panel(title, str(error)))
                continue
            final = Panel(title, layer.caption(look.threshold), layer.probability)
            for panel in (final, *(layer.sides or [])):
                picture = overlay.paint(screen, panel.picture, mask, *style)
                panels.append(panel._replace(picture=picture))
        return panels

    def _read_image(self) -> tuple[np.ndarray, np.ndarray]:
        """At full size, and for the screen."""
        image = self.frames.image(self.name)
        screen, aspect = overlay.for_screen(image), self.frames.pixel_aspect(self.name)
        return image, resize_frame(screen, len(screen), max(1, round(screen.shape[1] * aspect)))

    def _read_mask(self) -> tuple[np.ndarray | None, np.ndarray | None, str]:
        """At full size, for the screen, and a line about it."""
        try:
            if (mask := self.frames.mask(self.name)) is None:
                return None, None, "no mask"
            (image, screen), path = self._image.result(), self.frames.mask_paths[self.name]
            shown = overlay.sized_like(resize_map(mask * np.uint8(255), image.shape, path), screen)
        except PolyplabError as error:
            return None, None, str(error)
        area = np.count_nonzero(mask) / mask.size
        about = f"{size_class(area)}: {area:.1%} of the frame" if area else NO_POLYP
        return mask, shown > 127, about

    def _read_layer(self, method: Method, with_sides: bool) -> Layer:
        frames, name = self.frames, self.name
        probability, verdict = method.predict(frames, name, lambda: self._image.result()[0])
        (image, screen), mask = self._image.result(), self._mask.result()[0]
        full = resize_map(probability, (image if mask is None else mask).shape, name)
        counts = histogram(full, np.zeros(full.shape, bool) if mask is None else mask)
        kind = None if mask is None else failure(threshold_scores(full, mask))
        sides = None
        if with_sides:
            outputs = method.network.side_outputs(frames, name, image) if method.network else []
            sides = [
                Panel(title, size, overlay.sized_like(x, screen)) for title, size, x in outputs
            ]
        return Layer(overlay.sized_like(full, screen), counts, verdict, kind, sides)


def as_figure(panels: list[Panel], heading: str, key: dict[str, str], synthetic: bool) -> "Figure":
    from polyplab.viz.style import colour_key, new_figure, plain  # matplotlib is slow to import

    def wrapped(text: str) -> str:
        return plain("\n".join(fill(line, 44) for line in text.splitlines()))

    columns = min(len(panels), 3 if len(panels) in (5, 6, 9) else 4)
    height, width = (3, 4) if panels[0].picture is None else panels[0].picture.shape[:2]
    size = (3.4, 3.4 * min(height / width, 1.5) + 1.4)
    figure, axes = new_figure(-(-len(panels) // columns), columns, size, synthetic)
    for ax in axes.flat:
        ax.set(xticks=[], yticks=[], frame_on=False)
    for i, (ax, panel) in enumerate(zip(axes.flat, panels, strict=False)):
        if panel.picture is not None:
            ax.imshow(panel.picture)
        ax.set_title(wrapped(panel.title if i else heading), size=9)
        ax.set_xlabel(wrapped(panel.caption), size=9)
    return colour_key(figure, key)


def save_new(figure: "Figure", folder: Path, name: str) -> Path:
    """Write a PNG and a PDF under a name that is free, and return the PNG's path."""
    from polyplab.viz.style import save

    stem = "inspector_" + re.sub(r"[^\w-]+", "_", name)[-60:]
    paths = (folder / (f"{stem}-{n}" if n > 1 else stem) for n in count(1))
    free = next(p for p in paths if not any(p.with_suffix(s).exists() for s in (".png", ".pdf")))
    save(figure, free)
    return free.with_suffix(".png")
