"""The inspector without its controls: the data sets, the methods, and which frames fit a choice."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import pandas as pd

from polyplab.data.io import resize_map
from polyplab.errors import PolyplabError
from polyplab.inference.predictor import HALF
from polyplab.inspector.frames import Frames
from polyplab.inspector.methods import Method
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
    """Which frames, in which order. Filters and orders use the first method's results."""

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

    @property
    def needs_measuring(self) -> bool:
        return self.filtered or self.order != BY_NAME


class Facts(NamedTuple):
    """What filters and orders need to know of one method on one frame, at threshold 0.5."""

    area: float  # the polyp's share of the frame or, without a mask, the finding's
    marked: float  # the finding's share
    dice: float | None = None
    failure: str | None = None


class Session:
    """A frame is measured only when a filter or an order needs it, and only once."""

    def __init__(self, sets: dict[str, Frames], synthetic: bool) -> None:
        self.sets, self.synthetic = sets, synthetic
        self.methods: dict[str, dict[str, Method]] = {}  # by name, and then by data set
        self.file_notes: list[str] = []
        self._facts: dict[tuple[str, str, str], Facts] = {}
        self._agreement = cache(self._measure_agreement)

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
            # The wrong pixels are stored as a count and as a share, which gives one pixel's share.
            pixel = (1 - row["accuracy"]) / max(row["fp"] + row["fn"], 1)
            marked = row["area"] + (row["fp"] - row["fn"]) * pixel
            facts = Facts(row["area"], marked if marked >= SPECK else 0, row["dice"], failure(row))
            self._facts[row["dataset"], row["image"], row["method"]] = facts

    def chosen(self, choice: Choice) -> dict[str, Method]:
        return {name: self.methods[name][choice.dataset] for name in choice.methods}

    def notes(self, choice: Choice) -> list[str]:
        """Which files go unused, and what was decided about the masks and maps read so far."""
        notes = [f"{choice.dataset}: {note}." for note in self.sets[choice.dataset].notes()]
        for name, method in self.chosen(choice).items():
            notes += [f"{name}: {note}." for note in method.notes()]
        return notes + self.file_notes

    def select(self, choice: Choice, watch: Callable[[int, int], None]) -> tuple[list[str], str]:
        """The names of the frames that fit, and any message for the user.

        `watch` is told how many frames have been measured, and of how many.
        """
        text = choice.text.casefold()
        names = [name for name in self.sets[choice.dataset] if not text or text in name.casefold()]
        if not choice.needs_measuring:
            return names, ""
        if choice.order == DISAGREEMENT and len(choice.methods) < 2:
            return [], "Disagreement takes two methods; choose one to show beside."
        ranks, unknown = {}, []
        for done, name in enumerate(names):
            watch(done, len(names))
            try:
                if self._fits(choice, name):
                    ranks[name] = self._rank(choice, name)
            except PolyplabError:
                unknown.append(name)
        last, fate = ([], "are left out") if choice.filtered else (unknown, "come last")
        message = f"{len(unknown)} frame(s) lack a readable map or mask, and {fate}."
        return sorted(ranks, key=ranks.__getitem__) + last, message if unknown else ""

    def _fits(self, choice: Choice, name: str) -> bool:
        if not choice.filtered:
            return True
        facts = self._measure(choice, name)
        return (
            choice.failure in (ANY, facts.failure)
            and choice.finding in (ANY, "yes" if facts.marked else "no")
            and (choice.size == ANY or choice.size == size_class(facts.area))
        )

    def _rank(self, choice: Choice, name: str) -> float:
        """The lower a frame's rank, the earlier it comes."""
        if choice.order == DISAGREEMENT:
            return self._agreement(choice.dataset, name, *sorted(choice.methods[:2]))
        facts = self._measure(choice, name)
        return {BY_NAME: 0, WORST: facts.dice or 0, LARGEST: -facts.marked}[choice.order]

    def _measure(self, choice: Choice, name: str) -> Facts:
        frames, key = self.sets[choice.dataset], (choice.dataset, name, choice.methods[0])
        if name not in frames.mask_paths and (choice.order == WORST or choice.failure != ANY):
            raise PolyplabError("no mask")
        if key not in self._facts:
            method = self.methods[choice.methods[0]][choice.dataset]
            predict = partial(method.predict, frames, name, lambda: frames.image(name))
            if (mask := frames.mask(name)) is None:
                verdict = method.stored_verdict(frames, name) or predict()[1]
                facts = Facts(verdict.marked, verdict.marked)
            else:
                probability, verdict = predict()
                scores = threshold_scores(resize_map(probability, mask.shape, name), mask)
                facts = Facts(scores["area"], verdict.marked, scores["dice"], failure(scores))
            self._facts[key] = facts
        return self._facts[key]

    def _measure_agreement(self, dataset: str, name: str, *methods: str) -> float:
        """The Dice between two methods' maps."""
        frames = self.sets[dataset]
        image = cache(lambda: frames.image(name))
        ours, theirs = (self.methods[m][dataset].predict(frames, name, image)[0] for m in methods)
        return dice_scores(resize_map(theirs, ours.shape, name), ours >= HALF)["dice"]
