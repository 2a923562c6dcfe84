"""Reading one frame with its mask and maps in the background, and painting its panels."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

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
from polyplab.viz.panels import Panel

SIDES = "side outputs"
VIEWS = {view: view for view in overlay.VIEWS} | {SIDES: "probability"}  # and how each is painted
SCORES = "Dice {dice:.3f} · IoU {iou:.3f}\nprecision {precision:.3f} · recall {recall:.3f}"


class Look(NamedTuple):
    view: str
    threshold: float
    opacity: float


class Layer(NamedTuple):
    """One method's answer for one frame."""

    probability: np.ndarray  # at the size of the screen
    counts: np.ndarray  # the map's histogram at full size, which gives its scores at any threshold
    verdict: Verdict
    outcome: str | None  # a kind of failure, or "good"; None without a mask
    sides: dict[str, np.ndarray] | None  # None unless the side outputs were asked for

    def caption(self, threshold: float) -> str:
        """The scores at this threshold or, without a mask, how much is marked."""
        cut = overlay.level(threshold)
        finding_share, presence, event, view_area = self.verdict
        if self.outcome is not None:
            scores = overlap.at_half(self.counts, Scale(cut, cut))  # whose halfway point is `cut`
            text = SCORES.format(**scores) + f"\nat 0.5: {self.outcome}"
        else:
            share = self.counts[0, cut:].sum() / (view_area or self.counts.sum())
            peak = np.flatnonzero(self.counts[0])[-1] / 255
            text = f"{share:.2%} marked · peak probability {peak:.2f}"
        if presence is not None:
            text += f"\npresence {presence:.2f}" + ("" if finding_share else " · no finding")
        if event:
            text += f" · event {event}"
        return text + ("\nno side outputs" if self.sides == {} else "")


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
        style = VIEWS[look.view], look.threshold, look.opacity
        for title, method in methods.items():
            try:
                layer = self.layer(method, look.view == SIDES).result()
            except PolyplabError as error:
                panels.append(Panel(title, str(error)))
                continue
            picture = overlay.paint(screen, layer.probability, mask, *style)
            panels.append(Panel(title, layer.caption(look.threshold), picture))
            for side_title, side in (layer.sides or {}).items():
                panels.append(Panel(side_title, "", overlay.paint(screen, side, mask, *style)))
        return panels

    def _read_image(self) -> tuple[np.ndarray, np.ndarray]:
        """At full size, and for the screen."""
        image = self.frames.image(self.name)
        _, path, number = self.frames[self.name]
        aspect = 1 if number is None else self.frames.video(path).aspect
        screen = overlay.for_screen(image)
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
            maps = method.network.side_outputs(frames, name, image) if method.network else {}
            sides = {title: overlay.sized_like(side, screen) for title, side in maps.items()}
        return Layer(overlay.sized_like(full, screen), counts, verdict, kind, sides)
