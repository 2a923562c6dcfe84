"""A sweep: the scores of all the runs of one experiment, in memory and as two small files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from polyplab.errors import PolyplabError
from polyplab.results import store
from polyplab.results.evaluation import check_kind
from polyplab.results.summary import checked, in_usual_order

LABELS = ["dataset", "image", "video", "row"]
METRICS = [
    *("mdice", "miou", "weighted_f", "s_measure", "mean_e"),
    *("dice", "iou", "accuracy", "boundary_f"),
]
NUMBERS = ["seed", "expected", "area", *METRICS]
RECORDED = ("kind", "control", "planned", "runs")


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """`scores` is the usual scores frame plus `row` and `seed`; each run is one `method` in it.

    `runs` has a record for each: its `row`, `seed`, `recipe`, `commit`, `hardware`, `seconds`,
    `million_parameters` and `gmacs`. `planned` counts the runs of the whole experiment.
    """

    name: str
    kind: str
    control: str
    scores: pd.DataFrame
    runs: list[dict[str, Any]]
    planned: int

    def __post_init__(self) -> None:
        """Name each run, and sort the scores so that their order does not depend on the input."""
        check_kind(self.kind, self.scores)
        if "leaked" in self.scores and self.scores["leaked"].any():
            raise PolyplabError(f"{self.name}: its runs are tested on frames that they trained on")
        row, seed = self.scores["row"], self.scores["seed"].astype(str)
        place = pd.Categorical(row, self.rows)
        scores = self.scores.assign(method=row + ", seed " + seed, kind=self.kind, place=place)
        scores = scores.sort_values(["place", "seed", "dataset", "image"]).drop(columns="place")
        object.__setattr__(self, "scores", in_usual_order(scores, ["dataset"]))

    def __repr__(self) -> str:
        return f"<Sweep {self.name} ({self.kind}): {len(self.runs)} of {self.planned} runs>"

    @property
    def rows(self) -> list[str]:
        return list(dict.fromkeys(run["row"] for run in self.runs))

    def only(self, rows: Sequence[str]) -> Self:
        """These rows, in this order."""
        if unknown := [row for row in rows if row not in self.rows]:
            known = ", ".join(self.rows)
            raise PolyplabError(f"{self.name} has no row {unknown[0]!r}; it has {known}")
        runs = [run for row in rows for run in self.runs if run["row"] == row]
        scores = self.scores[self.scores["row"].isin(rows)]
        return replace(self, scores=scores, runs=runs, planned=len(runs))

    def over_seeds(self, metric: str = "mdice") -> pd.DataFrame:
        """A scores frame in which each row is one method, with every image's mean over seeds."""
        scores = checked(self.scores, [metric]).assign(method=self.scores["row"])
        images = scores.groupby(["method", "kind", "dataset", "image", "video"], sort=False)
        return images.agg({"expected": "max", metric: "mean"}).reset_index()

    def save(self, folder: str | Path) -> None:
        """Write `<name>.csv.gz` and `<name>.json`. The same scores give the same bytes."""
        # With the runs of one image adjacent, its names and its area compress to almost nothing.
        frame = self.scores.sort_values(["dataset", "image"], kind="stable")[LABELS + NUMBERS]
        record = {key: getattr(self, key) for key in RECORDED}
        store.save(*_files(folder, self.name), frame, record, decimals=4)

    @classmethod
    def load(cls, folder: str | Path, name: str) -> Self:
        scores, record = store.load(*_files(folder, name), LABELS, NUMBERS, RECORDED)
        return cls(name, scores=scores, **{key: record[key] for key in RECORDED})


def _files(folder: str | Path, name: str) -> tuple[Path, Path]:
    return Path(folder, f"{name}.json"), Path(folder, f"{name}.csv.gz")
