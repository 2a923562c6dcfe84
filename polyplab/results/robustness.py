"""Dice on spoiled frames under each remedy: its files, and what follows from it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from polyplab.errors import PolyplabError
from polyplab.metrics.histogram import Scale, histogram
from polyplab.metrics.overlap import at_half
from polyplab.results import store
from polyplab.results.shipped import REFERENCE
from polyplab.results.table import Table
from polyplab.results.uncertainty import compare, intervals

SHIPPED = REFERENCE / "robustness"
SCORES, RECORD = "dice.csv.gz", "robustness.json"
LABELS = ["dataset", "image", "video", "corruption"]
CLEAN, ALL, BASELINE = "clean", "all corruptions", "no remedy"


def dice(probability: np.ndarray, truth: np.ndarray) -> float:
    """The one score of this experiment: Dice at 0.5, of a map that is not stretched."""
    return at_half(histogram(probability, truth), Scale())["dice"]


@dataclass(frozen=True, eq=False, repr=False)
class Robustness:
    """`scores` has a row per frame, corruption and severity, and a column of Dice per remedy.

    `record` holds the `kind` of the scores, the `size` of the frames, and each run's record.
    """

    scores: pd.DataFrame
    record: dict[str, Any]

    def __repr__(self) -> str:
        frames = self.scores[self.scores["corruption"] == CLEAN]
        return (
            f"{self.record['kind']}: Dice at 0.5 on {len(frames)} test frames "
            f"({frames['video'].nunique()} videos or stills), at {self.record['size']} px"
        )

    @property
    def remedies(self) -> list[str]:
        return list(self.scores.columns.drop([*LABELS, "severity", BASELINE]))

    def on(self, *datasets: str) -> Self:
        """Only the frames of these test sets."""
        known = self.scores["dataset"].unique()
        if not datasets or set(datasets) - set(known):
            raise PolyplabError(f"choose test sets from {', '.join(known)}, not {datasets}")
        return type(self)(self.scores[self.scores["dataset"].isin(datasets)], self.record)

    @cached_property
    def curves(self) -> pd.DataFrame:
        """Mean Dice by corruption and severity, from 0, with the baseline's `low` and `high`."""
        parts = []
        for (name, severity), rows in self.scores.groupby(["corruption", "severity"], sort=False):
            (interval,) = intervals(self._tidy(rows, [BASELINE]), "dice").to_dict("records")
            point: dict = {"corruption": name, "severity": severity}
            point |= rows[[BASELINE, *self.remedies]].mean().to_dict()
            parts.append(point | {end: interval[end] for end in ("low", "high")})
        points = pd.DataFrame(parts)
        spoiled, clean = points.query("corruption != @CLEAN"), points.query("corruption == @CLEAN")
        starts = [clean.assign(corruption=name) for name in spoiled["corruption"].unique()]
        return pd.concat([*starts, spoiled], ignore_index=True)

    @cached_property
    def gains(self) -> pd.DataFrame:
        """Each remedy minus none, paired by frame and averaged over the severities.

        A row per remedy and corruption, with `compare`'s interval, `p` and `real`, the `baseline`
        Dice, and how much of it was `lost` to the corruption.
        """
        spoiled = self.scores[self.scores["corruption"] != CLEAN].assign(corruption=ALL)
        frames = pd.concat([self.scores, spoiled]).groupby(LABELS, sort=False).mean().reset_index()
        tidy = self._tidy(frames, [BASELINE, *self.remedies])
        gains = pd.concat([compare(tidy, name, BASELINE, "dice") for name in self.remedies])
        names = {"a": "remedy", "dataset": "corruption", "mean_b": "baseline", "difference": "gain"}
        gains = gains.rename(columns=names)[[*names.values(), "low", "high", "p", "significant"]]
        clean = gains.loc[gains["corruption"] == CLEAN, "baseline"].iloc[0]
        return gains.assign(lost=clean - gains["baseline"]).reset_index(drop=True)

    def table(self) -> Table:
        """`gains`, with a column per corruption."""
        gains = self.gains
        shown = (gains["gain"].round(3) + 0.0).map("{:+.3f}".format)  # no -0.000
        cells = gains.assign(text=shown.where(gains["significant"], "(" + shown + ")"))
        cells = cells.pivot_table("text", "remedy", "corruption", aggfunc="first", sort=False)
        start = gains.groupby("corruption", sort=False)["baseline"].first().map("{:.3f}".format)
        cells = pd.concat([start.to_frame(BASELINE).T, cells]).rename_axis(
            index="remedy", columns=None
        )
        caption = f"What each remedy adds, averaged over the severities ({self})."
        return Table(gains, cells, caption, ("In brackets: not a real difference.",))

    def _tidy(self, rows: pd.DataFrame, remedies: list[str]) -> pd.DataFrame:
        """In the shape that the statistics take: a corruption stands for a data set."""
        rows = rows.assign(image=rows["dataset"] + "/" + rows["image"], dataset=rows["corruption"])
        tidy = rows.melt(["dataset", "image", "video"], remedies, "method", "dice")
        return tidy.assign(kind=self.record["kind"], expected=rows["image"].nunique())

    def save(self, folder: Path) -> None:
        """Dice is kept to three decimals."""
        store.save(folder / RECORD, folder / SCORES, self.scores, self.record, decimals=3)

    @classmethod
    def load(cls, folder: str | Path = SHIPPED) -> Self:
        """Saved scores; by default, the reference ones."""
        files = Path(folder, RECORD), Path(folder, SCORES)
        return cls(*store.load(*files, LABELS, ["severity", BASELINE]))
