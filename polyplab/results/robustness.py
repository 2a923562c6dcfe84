"""Dice on spoiled frames under each remedy, and what each remedy gains."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from polyplab.errors import PolyplabError
from polyplab.metrics.overlap import Scale, at_half, histogram
from polyplab.results import store
from polyplab.results.evaluation import LEAKED
from polyplab.results.shipped import REFERENCE
from polyplab.results.table import Table
from polyplab.results.uncertainty import compare

SHIPPED = REFERENCE / "robustness"
SCORES, RECORD = "dice.csv.gz", "robustness.json"
LABELS = ["dataset", "image", "video", "corruption"]
CLEAN, ALL, BASELINE = "clean", "all corruptions", "no remedy"


def dice(probability: np.ndarray, truth: np.ndarray) -> float:
    """The one score of this experiment: Dice at 0.5, of a map that is not stretched."""
    return at_half(histogram(probability, truth), Scale())["dice"]


@dataclass(frozen=True, eq=False, repr=False)
class Robustness:
    """`scores` has a row of `dice` per remedy (its `method`), frame, `corruption` and `severity`.

    `record` holds the `kind` of the scores, the `size` of the frames, and each run's record.
    """

    scores: pd.DataFrame
    record: dict[str, Any]

    @classmethod
    def load(cls, folder: str | Path = SHIPPED) -> Self:
        """Saved scores; by default, the reference ones. The file has a column per remedy."""
        files = Path(folder, RECORD), Path(folder, SCORES)
        table, record = store.load(*files, LABELS, ["severity", BASELINE], keys=("kind", "size"))
        scores = table.melt([*LABELS, "severity"], var_name="method", value_name="dice")
        return cls(scores.assign(kind=record["kind"]), record)

    def __repr__(self) -> str:
        frames = self.scores.drop_duplicates(["dataset", "image"])
        return (
            f"{self.record['kind']}: Dice at 0.5 on {len(frames)} test frames "
            f"({frames['video'].nunique()} videos or stills), at {self.record['size']} px"
        ) + (LEAKED if self.record.get("leaked") else "")

    @property
    def remedies(self) -> list[str]:
        return [name for name in self.scores["method"].unique() if name != BASELINE]

    def on(self, *datasets: str) -> Self:
        """Only the frames of these test sets."""
        known = self.scores["dataset"].unique()
        if not datasets or set(datasets) - set(known):
            raise PolyplabError(f"choose test sets from {', '.join(known)}, not {datasets}")
        return type(self)(self.scores[self.scores["dataset"].isin(datasets)], self.record)

    @cached_property
    def gains(self) -> pd.DataFrame:
        """Each remedy minus none, paired by frame and averaged over the severities.

        There is a row per remedy and corruption, with the interval and verdict of `compare`, the
        `baseline` Dice without a remedy, and how much of the clean Dice that has `lost`.
        """
        spoiled = self.scores[self.scores["corruption"] != CLEAN].assign(corruption=ALL)
        groups = pd.concat([self.scores, spoiled]).groupby(["method", "kind", *LABELS], sort=False)
        means = groups["dice"].mean().reset_index()
        # `compare` gives a row per data set, so pool the frames and call each corruption a set.
        names = means["dataset"] + "/" + means["image"]
        means = means.assign(image=names, dataset=means["corruption"], expected=names.nunique())
        gains = pd.concat([compare(means, name, BASELINE, "dice") for name in self.remedies])
        new = {"a": "remedy", "dataset": "corruption", "mean_b": "baseline", "difference": "gain"}
        gains = gains.rename(columns=new).drop(columns=["b", "mean_a", "metric", "expected"])
        clean = gains.loc[gains["corruption"] == CLEAN, "baseline"].iloc[0]
        return gains.assign(lost=clean - gains["baseline"]).reset_index(drop=True)

    def table(self) -> Table:
        """`gains`, with a column per corruption, below a row with the Dice of no remedy."""
        gains = self.gains
        text = gains["gain"].map("{:+z.3f}".format)
        gains = gains.assign(text=text.where(gains["significant"], "(" + text + ")"))
        cells = gains.pivot_table("text", "remedy", "corruption", aggfunc="first", sort=False)
        cells.loc[BASELINE] = gains.groupby("corruption")["baseline"].first().map("{:.3f}".format)
        cells = cells.loc[[BASELINE, *self.remedies]].rename_axis(columns=None)
        caption = f"What each remedy adds, averaged over the severities ({self})."
        return Table(self.gains, cells, caption, ("In brackets: not significant.",))
