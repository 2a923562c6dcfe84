"""Dice on spoiled frames under each remedy: its files, and what follows from it."""

import gzip
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from polyplab.csv_files import as_csv, read_csv
from polyplab.errors import PolyplabError
from polyplab.files import write_bytes, write_text

SCORES, RECORD = "dice.csv.gz", "robustness.json"
LABELS = ["dataset", "image", "video", "corruption"]
CLEAN, BASELINE = "clean", "no remedy"


@dataclass(frozen=True, eq=False)
class Robustness:
    """`scores` has a row per frame, corruption and severity, and a column of Dice per remedy."""

    scores: pd.DataFrame
    record: dict[str, Any]

    def save(self, folder: Path) -> None:
        write_bytes(folder / SCORES, gzip.compress(as_csv(self.scores, 3).encode(), mtime=0))
        write_text(folder / RECORD, json.dumps(self.record, indent=2) + "\n")

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        folder = Path(folder)
        try:
            record = json.loads((folder / RECORD).read_bytes())
        except (OSError, ValueError) as error:
            raise PolyplabError(f"{folder / RECORD}: cannot be read: {error}") from None
        return cls(read_csv(folder / SCORES, LABELS, ["severity", BASELINE]), record)
