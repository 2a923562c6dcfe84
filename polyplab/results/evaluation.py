"""The scores frame, with its curves and provenance, in memory and as a folder."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from polyplab.csv_files import read_csv, write_csv
from polyplab.errors import PolyplabError
from polyplab.metrics.overlap import CURVES
from polyplab.results import store

KINDS = ("published", "reference", "yours", "synthetic")
KEYS = ["method", "kind", "dataset"]
LABELS = [*KEYS, "image", "video"]
INDEX = "evaluation.json"

# These marks end a method's name, so that no table, legend or groupby can leave them out.
MORE_DATA, LEAKED = " [more training data]", " [trained on test frames]"


def unmarked(method: str) -> str:
    return method.removesuffix(LEAKED).removesuffix(MORE_DATA)


def marked(method: str, more_data: bool, leaked: bool) -> str:
    return unmarked(method) + (MORE_DATA if more_data else "") + (LEAKED if leaked else "")


def check_kind(kind: str, scores: pd.DataFrame | None = None) -> None:
    """Refuse a kind that measured scores cannot have, or that would pass phantoms off as real."""
    if kind not in KINDS[1:]:
        raise PolyplabError(f"the kind of scores is one of {KINDS[1:]}, not {kind!r}")
    if scores is not None and kind != "synthetic" and "synthetic" in set(scores.get("kind", ())):
        raise PolyplabError(f"synthetic scores cannot be relabelled as {kind}")


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """`scores` has a row per image and `curves` a row per threshold; `docs/scores.md` has more.

    `metadata` has a record for each method: its `method`, `kind`, `datasets` and `notes`, and
    the facts that `with_metadata` has added.
    """

    scores: pd.DataFrame
    curves: pd.DataFrame
    metadata: list[dict[str, Any]] = field(default_factory=list)

    def __post_init__(self) -> None:
        if "leaked" not in self.scores:
            object.__setattr__(self, "scores", self.scores.assign(leaked=False))

    @classmethod
    def concat(cls, parts: Iterable["Evaluation"]) -> "Evaluation":
        """Join evaluations. Two that hold the same method, kind and data set are an error."""
        parts = list(parts)
        if not parts:
            raise PolyplabError("there are no evaluations to join")
        keys = pd.concat([part.scores[KEYS].drop_duplicates() for part in parts])
        if keys.duplicated().any():
            method, kind, dataset = keys[keys.duplicated()].iloc[0]
            raise PolyplabError(f"{method} ({kind}) is scored twice on {dataset}; rename one")
        # Only a cross-validated method has the column `fold`. Any other counts as one fold.
        scores = pd.concat([part.scores for part in parts], ignore_index=True).fillna({"fold": 0})
        curves = pd.concat([part.curves for part in parts], ignore_index=True)
        return cls(scores, curves, [record for part in parts for record in part.metadata])

    def __add__(self, other: "Evaluation") -> "Evaluation":
        return self.concat([self, other])

    def __repr__(self) -> str:
        methods = ", ".join(self.scores["method"].unique())
        return f"<Evaluation: {len(self.scores)} maps of {methods}>"

    @property
    def notes(self) -> list[str]:
        """Which files were not used, and how the masks and maps were read."""
        notes = (note for record in self.metadata for note in record.get("notes", []))
        return list(dict.fromkeys(notes))

    def with_metadata(self, **facts: Any) -> "Evaluation":
        """A copy with these facts, such as recipe, seed, commit and hardware, in every record.

        `more_data=True` marks the methods as trained on more than the benchmark's frames.
        """
        methods = self.scores[["method", "kind"]].drop_duplicates()
        records: list[dict] = self.metadata or methods.to_dict("records")
        return replace(self, metadata=[record | facts for record in records])._marked()

    def with_notes(self, *notes: str) -> "Evaluation":
        records = [each | {"notes": [*each.get("notes", []), *notes]} for each in self.metadata]
        return replace(self, metadata=records)

    def relabel(self, **labels: str) -> "Evaluation":
        """A copy under another `method` or `kind`. A method keeps its marks."""
        if labels.keys() - {"method", "kind"}:
            raise PolyplabError("only method and kind can be relabelled")
        if "kind" in labels:
            check_kind(labels["kind"], self.scores)
        scores, curves = self.scores.assign(**labels), self.curves.assign(**labels)
        return Evaluation(scores, curves, self.metadata).with_metadata(**labels)

    def _marked(self) -> "Evaluation":
        """A copy in which each method's name ends in the marks that apply to it."""
        leaked = set(self.scores.loc[self.scores["leaked"], "method"])
        more_data = {record["method"] for record in self.metadata if record.get("more_data")}
        names = {
            name: marked(name, name in more_data, name in leaked) for name in leaked | more_data
        }
        records = [r | {"method": names.get(r["method"], r["method"])} for r in self.metadata]
        scores, curves = (frame.replace({"method": names}) for frame in (self.scores, self.curves))
        return Evaluation(scores, curves, records)

    def save(self, folder: str | Path, compress: bool = False) -> None:
        """Write `scores.csv` and `curves.csv`, or their `.gz` forms, and `evaluation.json`."""
        index = Path(folder, INDEX)
        # The record goes first, so that an interrupted save cannot pass for a whole one.
        for path in (index, *_tables(folder, not compress)):
            path.unlink(missing_ok=True)
        scores, curves = _tables(folder, compress)
        write_csv(self.curves, curves, decimals=5)
        store.save(index, scores, self.scores, {"metadata": self.metadata})

    @classmethod
    def load(cls, folder: str | Path) -> "Evaluation":
        scores_file, curves_file = _tables(folder, Path(folder, "scores.csv.gz").exists())
        index = Path(folder, INDEX)
        scores, record = store.load(index, scores_file, LABELS, ["expected", "mdice"], ["metadata"])
        curves = read_csv(curves_file, KEYS, ["n", "expected", "threshold", *CURVES])
        if len(curves) != 256 * len(scores[KEYS].drop_duplicates()):
            raise PolyplabError(f"{folder}: its CSV files have lost, gained or relabelled rows")
        if unknown := set(scores["kind"]) - set(KINDS[1:]):
            raise PolyplabError(f"{folder}: a kind is one of {KINDS[1:]}, not {min(unknown)!r}")
        return cls(scores, curves, record["metadata"])


def _tables(folder: str | Path, compressed: bool) -> list[Path]:
    suffix = ".csv.gz" if compressed else ".csv"
    return [Path(folder, name + suffix) for name in ("scores", "curves")]
