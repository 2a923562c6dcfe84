"""Per-image scores with their curves and provenance, in memory and as a folder."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from polyplab.csv_files import read_csv, write_csv
from polyplab.errors import PolyplabError
from polyplab.files import write_text
from polyplab.metrics.overlap import CURVES
from polyplab.results.store import FORMAT, reading

KINDS = ("published", "reference", "yours", "synthetic")
KEYS = ["method", "kind", "dataset"]
LABELS = [*KEYS, "image", "video"]


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """`scores` has a row per image and `curves` a row per threshold; `docs/scores.md` has more.

    `metadata` has a record for each scored folder: its `method`, `kind`, `datasets` and `notes`,
    and whatever else was said about it.
    """

    scores: pd.DataFrame
    curves: pd.DataFrame
    metadata: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def concat(cls, parts: Iterable["Evaluation"]) -> "Evaluation":
        """Join evaluations. Two that hold the same method, kind and data set are an error."""
        parts = list(parts)
        if not parts:
            raise PolyplabError("there are no evaluations to join")
        keys = pd.concat([part.scores[KEYS].drop_duplicates() for part in parts])
        for method, kind, dataset in keys[keys.duplicated()].to_numpy():
            raise PolyplabError(f"{method} ({kind}) is scored twice on {dataset}; rename one")
        return cls(
            pd.concat([part.scores for part in parts], ignore_index=True),
            pd.concat([part.curves for part in parts], ignore_index=True),
            [record for part in parts for record in part.metadata],
        )

    def __add__(self, other: "Evaluation") -> "Evaluation":
        return self.concat([self, other])

    def __repr__(self) -> str:
        methods = ", ".join(self.scores["method"].unique())
        return f"<Evaluation: {len(self.scores)} maps of {methods}>"

    @property
    def notes(self) -> list[str]:
        """What was found but not scored."""
        return [note for record in self.metadata for note in record.get("notes", [])]

    def with_metadata(self, **facts: Any) -> "Evaluation":
        """A copy with these facts, such as recipe, seed, commit and hardware, in every record."""
        return replace(self, metadata=[record | facts for record in self.metadata or [{}]])

    def relabel(self, **labels: str) -> "Evaluation":
        """A copy under another `method` or `kind`."""
        if labels.keys() - {"method", "kind"}:
            raise PolyplabError("only method and kind can be relabelled")
        check_kind(kind := labels.get("kind", "synthetic"))
        if kind != "synthetic" and (self.scores["kind"] == "synthetic").any():
            raise PolyplabError(f"synthetic scores cannot be relabelled as {kind}")
        scores, curves = self.scores.assign(**labels), self.curves.assign(**labels)
        return Evaluation(scores, curves, self.metadata).with_metadata(**labels)

    def save(self, folder: str | Path) -> None:
        """Write `scores.csv`, `curves.csv` and, last, `evaluation.json`, where NaN becomes null."""
        index = Path(folder, "evaluation.json")
        content = {"format": FORMAT, "rows": len(self.scores), "metadata": self.metadata}
        valid = json.loads(json.dumps(content, default=str), parse_constant=lambda _: None)
        index.unlink(missing_ok=True)  # an interrupted save must not pass for a whole one
        write_csv(self.scores, index.with_name("scores.csv"), decimals=6)
        write_csv(self.curves, index.with_name("curves.csv"), decimals=5)
        write_text(index, json.dumps(valid, indent=2) + "\n")

    @classmethod
    def load(cls, folder: str | Path) -> "Evaluation":
        index = Path(folder, "evaluation.json")
        with reading(index, "evaluation") as record:
            rows, metadata = record["rows"], record["metadata"]
        scores = read_csv(index.with_name("scores.csv"), LABELS, ["expected", "mdice"])
        curves = read_csv(
            index.with_name("curves.csv"), KEYS, ["n", "expected", "threshold", *CURVES]
        )
        if len(scores) != rows or len(curves) != 256 * len(scores[KEYS].drop_duplicates()):
            raise PolyplabError(f"{folder}: its CSV files have lost, gained or relabelled rows")
        for kind in scores["kind"].unique():
            check_kind(kind, f"{folder}: ")
        return cls(scores, curves, metadata)


def check_kind(kind: str, where: str = "") -> None:
    if kind not in KINDS[1:]:
        raise PolyplabError(f"{where}the kind of scores is one of {KINDS[1:]}, not {kind!r}")
