"""The one store: a frame of scores as a CSV file, beside a JSON record that describes it.

Evaluations, experiments and the robustness scores are all saved this way.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from polyplab.csv_files import read_csv, write_csv
from polyplab.errors import PolyplabError
from polyplab.files import checksum, write_text

FORMAT = 1


def save(
    index: Path, table: Path, scores: pd.DataFrame, record: dict[str, Any], decimals: int = 6
) -> None:
    """Write `scores` to `table` and then `record` to `index`, where NaN becomes null."""
    write_csv(scores, table, decimals)
    text = json.dumps({"format": FORMAT} | _check_value(table, scores) | record, default=str)
    valid = json.loads(text, parse_constant=lambda _: None)
    write_text(index, json.dumps(valid, indent=1) + "\n")


def load(
    index: Path, table: Path, labels: list[str], numbers: list[str], keys: Sequence[str] = ()
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The scores and the record. The columns `labels` and `numbers`, and `keys`, must be there."""
    try:
        record = {**json.loads(index.read_bytes())}
    except (OSError, ValueError, TypeError) as error:
        raise PolyplabError(f"{index}: not a readable record of scores: {error}") from None
    if (found := record.pop("format", FORMAT)) != FORMAT:
        raise PolyplabError(f"{index}: its format is {found}, not {FORMAT}; upgrade polyplab")
    if missing := [key for key in keys if key not in record]:
        raise PolyplabError(f"{index}: the record lacks {', '.join(missing)}")
    scores = read_csv(table, labels, numbers)
    for key, value in _check_value(table, scores).items():
        if record.pop(key, None) != value:
            raise PolyplabError(f"{index}: {table.name} is not the file that was saved with it")
    return scores, record


def _check_value(table: Path, scores: pd.DataFrame) -> dict[str, Any]:
    """What ties a table to its record.

    A plain file is checked by its number of rows, because git and editors change its line ends.
    """
    if table.suffix == ".gz":
        return {"sha256": checksum(table)}
    return {"rows": len(scores)}
