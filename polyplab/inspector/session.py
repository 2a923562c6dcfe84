"""The inspector without its controls: the data sets, the methods, and which frames fit a choice."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from polyplab.data.io import resize_map
from polyplab.errors import PolyplabError
from polyplab.inference.predictor import HALF
from polyplab.inspector.frames import Frames
from polyplab.inspector.methods import Method
from polyplab.inspector.panels import SIDES, LoadedFrame, Look
from polyplab.metrics.image import dice_scores, threshold_scores
from polyplab.metrics.regions import SPECK
from polyplab.results.failures import failure
from polyplab.results.scale import size_class

ANY = "any"
BY_NAME, WORST, LARGEST, DISAGREEMENT = ORDERS = (
    "by name",
    "worst first",
    "largest finding first",
    "by disagreement",
)


class Choice(NamedTuple):
    """Which frames, in which order. Filters and orders go by the first method."""

    dataset: str
    methods: tuple[str, ...]
    size: str = ANY
    failure: str = ANY
    finding: str = ANY  # or "yes", or "no"
    order: str = BY_NAME
    text: str = ""  # that a frame's name must contain

    @property
    def filtered(self) -> bool:
        return (self.size, self.failure, self.finding) != (ANY, ANY, ANY)


class Selection(NamedTuple):
    names: list[str]
    unknown: int = 0  # frames that lack a mask or a map, or cannot be read


class Facts(NamedTuple):
    """What filters and orders need to know of one method on one frame, at threshold 0.5."""

    area: float  # the polyp's share of the frame or, without a mask, the finding's
    marked: float
    dice: float | None = None
    failure: str | None = None

    @classmethod
    def of(cls, scores: Mapping[Any, Any], marked: float) -> "Facts":
        return cls(scores["area"], marked, scores["dice"], failure(scores))


class Session:
    """Files are read only when they are needed, and the last few frames are kept."""

    def __init__(self, sets: dict[str, Frames], out: Path, synthetic: bool = False) -> None:
        self.sets, self.out, self.synthetic, self.threshold = sets, out, synthetic, 0.5
        self.methods: dict[str, dict[str, Method]] = {}  # by name, and then by data set
        self.file_notes: list[str] = []
        self._facts: dict[tuple[str, str, str], Facts] = {}
        self._agreement: dict[tuple[str, ...], float] = {}
        pool = ThreadPoolExecutor(4, "inspector")
        self._loaded = lru_cache(8)(lambda dataset, name: LoadedFrame(pool, sets[dataset], name))

    def add(self, name: str, by_dataset: dict[str, Method]) -> None:
        """Add a method. Its maps of different data sets may come from different folders."""
        earlier = self.methods.setdefault(name, {})
        for dataset, method in by_dataset.items():
            if dataset not in earlier or not earlier[dataset].covers(self.sets[dataset]):
                earlier[dataset] = method
            elif method.covers(self.sets[dataset]):
                raise PolyplabError(
                    f"two methods are called {name}; name them: methods={{'name': ...}}"
                )

    def remember(self, scores: pd.DataFrame) -> None:
        """Take the facts from a tidy frame of scores instead of measuring them again."""
        for row in scores.to_dict("records"):
            # The frame's size is not stored, but the share of one pixel follows from the scores.
            pixel = (1 - row["accuracy"]) / max(row["fp"] + row["fn"], 1)
            marked = row["area"] + (row["fp"] - row["fn"]) * pixel
            key = row["dataset"], row["image"], row["method"]
            self._facts[key] = Facts.of(row, marked if marked >= SPECK else 0)

    def notes(self, choice: Choice) -> list[str]:
        """Which files go unused, and what was decided about the masks and maps read so far."""
        notes = [f"{choice.dataset}: {note}." for note in self.sets[choice.dataset].notes]
        for name, method in self.chosen(choice).items():
            notes += [f"{name}: {note}." for note in method.notes()]
        return notes + self.file_notes

    def select(self, choice: Choice, watch: Callable[[int, int], None]) -> Selection:
        """The frames that fit. `watch` is told how many have been measured, and of how many."""
        names = self.sets[choice.dataset].names
        if text := choice.text.casefold():
            names = [name for name in names if text in name.casefold()]
        if not choice.filtered and choice.order == BY_NAME:
            return Selection(names)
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
        last = [] if choice.filtered else unknown
        return Selection(sorted(ranks, key=ranks.__getitem__) + last, len(unknown))

    def load(self, choice: Choice, name: str, look: Look) -> LoadedFrame:
        """Start reading a frame and its maps in the background."""
        loaded = self._loaded(choice.dataset, name)
        for method in self.chosen(choice).values():
            loaded.layer(method, look.view == SIDES)
        return loaded

    def chosen(self, choice: Choice) -> dict[str, Method]:
        return {name: self.methods[name][choice.dataset] for name in choice.methods}

    def _rank(self, choice: Choice, name: str) -> float | None:
        """A frame's place in the order, or None if it does not fit the choice."""
        dataset, frames = choice.dataset, self.sets[choice.dataset]
        image = lru_cache(1)(lambda: frames.image(name))
        predict = lru_cache(2)(lambda m: self.methods[m][dataset].predict(frames, name, image))
        first = choice.methods[0]
        if (key := (dataset, name, first)) not in self._facts:
            if (mask := frames.mask(name)) is not None:
                probability, verdict = predict(first)
                scores = threshold_scores(resize_map(probability, mask.shape, name), mask)
                self._facts[key] = Facts.of(scores, verdict.marked)
            else:
                method = self.methods[first][dataset]
                verdict = method.stored_verdict(frames, name) or predict(first)[1]
                self._facts[key] = Facts(verdict.marked, verdict.marked)
        facts = self._facts[key]
        if facts.dice is None and (choice.order == WORST or choice.failure != ANY):
            raise PolyplabError("no mask")
        if (
            choice.failure not in (ANY, facts.failure)
            or choice.finding not in (ANY, "yes" if facts.marked else "no")
            or (choice.size != ANY and choice.size != size_class(facts.area))
        ):
            return None
        if choice.order != DISAGREEMENT:
            return {WORST: facts.dice, LARGEST: -facts.marked}.get(choice.order, 0)
        if (pair := (dataset, name, *sorted(choice.methods[:2]))) not in self._agreement:
            ours, theirs = (predict(method)[0] for method in choice.methods[:2])
            scores = dice_scores(resize_map(theirs, ours.shape, name), ours >= HALF)
            self._agreement[pair] = scores["dice"]
        return self._agreement[pair]
