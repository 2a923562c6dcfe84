"""What the inspector knows: which frames fit a choice, and the pictures and scores of one."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polyplab.errors import PolyplabError
from polyplab.inference.predictor import HALF
from polyplab.inspector.frames import Frames
from polyplab.inspector.methods import Method
from polyplab.metrics import overlap
from polyplab.metrics.histogram import Scale, histogram
from polyplab.metrics.image import dice_scores, threshold_scores
from polyplab.results.failures import failure
from polyplab.results.scale import NO_POLYP, size_class
from polyplab.viz import overlay

Mask = np.ndarray | None

ANY = "any"
BY_NAME, WORST, LARGEST, DISAGREEMENT = ORDERS = (
    "by name",
    "worst first",
    "largest finding first",
    "by disagreement",
)
SIDES = "side outputs"
VIEWS = (*overlay.VIEWS, SIDES)


@dataclass(frozen=True)
class Choice:
    """Which frames, in which order. Size, failure and order go by the first method."""

    dataset: str
    methods: tuple[str, ...]
    size: str = ANY
    failure: str = ANY
    order: str = BY_NAME
    text: str = ""  # that a frame's name must contain


@dataclass(frozen=True)
class Look:
    view: str = "contours"
    threshold: float = 0.5
    opacity: float = 0.6


class Selection(NamedTuple):
    names: list[str]
    unknown: int = 0  # frames that lack a mask or a map, or cannot be read


class Panel(NamedTuple):
    title: str
    caption: str
    picture: np.ndarray | None = None


class Facts(NamedTuple):
    """Of one method on one frame, at threshold 0.5. Without a mask, `size` is the finding's."""

    size: str
    marked: float  # share of the frame
    dice: float | None = None
    failure: str | None = None


class _Layer(NamedTuple):
    shown: np.ndarray  # the map at the size of the screen
    counts: np.ndarray  # its histogram at full size, which gives the scores at any threshold
    facts: Facts


Watch = Callable[[int, int], None]  # frames done, and of how many


class Session:
    """Files are read only when they are needed, side by side, and the last few are kept."""

    def __init__(self, sets: dict[str, Frames], out: Path, synthetic: bool = False) -> None:
        self.sets, self.out, self.synthetic = sets, out, synthetic
        self.methods: dict[str, Method] = {}
        self._known: dict[tuple[str, ...], Any] = {}
        self._pool = ThreadPoolExecutor(4, "inspector")
        # A task waits only for tasks that were submitted before it, so the pool cannot jam.
        self._start = lru_cache(48)(self._submit)

    def remember(self, scores: pd.DataFrame) -> None:
        """Take the facts from a tidy frame of scores instead of measuring them again."""
        for row in scores.to_dict("records"):
            self._known[row["dataset"], row["image"], row["method"]] = _facts_of(row)

    def select(self, choice: Choice, watch: Watch = lambda done, total: None) -> Selection:
        """The frames that fit. The first filter or sort measures each frame, and tells `watch`."""
        names = self.sets[choice.dataset].names
        if text := choice.text.casefold():
            names = [name for name in names if text in name.casefold()]
        if (choice.size, choice.failure, choice.order) == (ANY, ANY, BY_NAME):
            return Selection(names)
        if choice.order not in ORDERS:
            raise PolyplabError(f"unknown order {choice.order!r}; choose from {', '.join(ORDERS)}")
        if choice.order == DISAGREEMENT and len(choice.methods) < 2:
            raise PolyplabError("disagreement takes two methods; choose one to show beside")
        ranks, unknown = {}, []
        for done, name in enumerate(names):
            watch(done, len(names))
            try:
                if (rank := self._rank(choice, name)) is not None:
                    ranks[name] = rank
            except PolyplabError:
                unknown.append(name)
        last = unknown if (choice.size, choice.failure) == (ANY, ANY) else []
        return Selection(sorted(ranks, key=ranks.__getitem__) + last, len(unknown))

    def panels(self, choice: Choice, name: str, look: Look) -> list[Panel]:
        """The frame, and beside it each method. What cannot be read says so in its panel."""
        dataset, cut = choice.dataset, overlay.level(look.threshold)
        self.prepare(choice, name, look)
        try:
            _, frame = self._start(self._image, dataset, name).result()
        except PolyplabError as error:
            return [Panel("frame", str(error))]
        truth, mask, about = self._start(self._mask, dataset, name).result()
        mask = None if mask is None else overlay.sized_like(mask, frame)
        panels = [Panel("frame", about, overlay.paint(frame, None, mask))]
        view = "probability" if look.view == SIDES else look.view

        def paint(probability: np.ndarray) -> np.ndarray:
            return overlay.paint(frame, probability, mask, view, look.threshold, look.opacity)

        for method in choice.methods:
            try:
                layer = self._start(self._layer, dataset, name, method).result()
                sides = (
                    self._start(self._sides, dataset, name, method) if view != look.view else None
                )
                extra = sides.result() if sides else {}
            except PolyplabError as error:
                panels.append(Panel(method, str(error)))
                continue
            caption = _caption(layer, cut, truth is not None)
            lacking = "\nno side outputs" if sides and not extra else ""
            panels.append(Panel(method, caption + lacking, paint(layer.shown)))
            for title, side in extra.items():
                panels.append(Panel(title, f"{side.shape[1]}x{side.shape[0]}", paint(side)))
        return panels

    def prepare(self, choice: Choice, name: str, look: Look) -> None:
        """Start reading a frame in the background."""
        steps = [self._layer, *([self._sides] if look.view == SIDES else [])]
        for part in (self._image, self._mask):
            self._start(part, choice.dataset, name)
        for method in choice.methods:
            for step in steps:
                self._start(step, choice.dataset, name, method)

    def _submit(self, step: Callable[..., Any], *key: str) -> Future:
        if step in (self._image, self._mask):
            return self._pool.submit(step, *key)
        image, mask = (self._start(part, *key[:2]) for part in (self._image, self._mask))
        return self._pool.submit(lambda: step(*key, *image.result(), mask.result()[0]))

    def _image(self, dataset: str, name: str) -> tuple[np.ndarray, np.ndarray]:
        image = self.sets[dataset].image(name)
        return image, overlay.for_screen(image)

    def _mask(self, dataset: str, name: str) -> tuple[Mask, Mask, str]:
        """The mask, at full size and for the screen, and a line about it."""
        try:
            mask = self.sets[dataset].mask(name)
        except PolyplabError as error:
            return None, None, str(error)
        if mask is None:
            return None, None, "no mask"
        area = np.count_nonzero(mask) / mask.size
        about = f"{size_class(area)}: {area:.1%} of the frame" if area else NO_POLYP
        return mask, overlay.for_screen(mask * np.uint8(255)) > 127, about

    def _layer(
        self, dataset: str, name: str, method: str, image: np.ndarray, frame: np.ndarray, mask: Mask
    ) -> _Layer:
        probability = self._map(dataset, name, method, lambda: image)
        full = probability if mask is None else overlay.sized_like(probability, mask)
        counts = histogram(full, np.zeros(full.shape, bool) if mask is None else mask)
        return _Layer(overlay.sized_like(probability, frame), counts, _measure(full, mask))

    def _sides(self, _: str, __: str, method: str, image: np.ndarray, *___: Any) -> dict:
        network = self.methods[method].network
        return network.sides(image) if network else {}

    def _map(
        self, dataset: str, name: str, method: str, image: Callable[[], np.ndarray]
    ) -> np.ndarray:
        maps, network = self.methods[method]
        probability = maps.read(dataset, name) if maps else network(image()) if network else None
        if probability is None:
            raise PolyplabError("no map of this frame")
        return probability

    def _rank(self, choice: Choice, name: str) -> float | None:
        """A frame's place in the order, or None if it does not fit the choice."""
        dataset, frames = choice.dataset, self.sets[choice.dataset]
        image = cache(lambda: frames.image(name))
        read = cache(lambda method: self._map(dataset, name, method, image))
        if (key := (dataset, name, choice.methods[0])) not in self._known:
            self._known[key] = _measure(read(choice.methods[0]), frames.mask(name))
        facts = self._known[key]
        if facts.dice is None and (choice.order == WORST or choice.failure != ANY):
            raise PolyplabError("no mask")
        if choice.size not in (ANY, facts.size) or choice.failure not in (ANY, facts.failure):
            return None
        if choice.order != DISAGREEMENT:
            return {WORST: facts.dice, LARGEST: -facts.marked}.get(choice.order, 0)
        if (pair := (dataset, name, *sorted(choice.methods[:2]))) not in self._known:
            ours, theirs = map(read, choice.methods[:2])
            self._known[pair] = dice_scores(overlay.sized_like(theirs, ours), ours >= HALF)["dice"]
        return self._known[pair]


def _measure(probability: np.ndarray, mask: Mask) -> Facts:
    if mask is not None:
        return _facts_of(threshold_scores(overlay.sized_like(probability, mask), mask))
    marked = np.count_nonzero(probability >= HALF) / probability.size
    return Facts(str(size_class(marked)), marked)


def _facts_of(row: Mapping[Any, Any]) -> Facts:
    """The frame's size in pixels is not stored, but follows from the scores that are."""
    wrong = row["fp"] + row["fn"]
    marked = row["area"] + (row["fp"] - row["fn"]) * (1 - row["accuracy"]) / max(wrong, 1)
    return Facts(str(size_class(row["area"])), marked, row["dice"], failure(row))


def _caption(layer: _Layer, cut: int, masked: bool) -> str:
    if masked:
        scores = overlap.at_half(layer.counts, Scale(cut, cut))
        return (
            "Dice {dice:.3f} · IoU {iou:.3f}\nprecision {precision:.3f} · recall {recall:.3f}"
        ).format(**scores) + f"\nat 0.5: {layer.facts.failure}"
    levels = layer.counts[0]
    peak = np.flatnonzero(levels)[-1] / 255
    return f"{levels[cut:].sum() / levels.sum():.2%} marked · peak probability {peak:.2f}"
