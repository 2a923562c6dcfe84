"""CSV files whose text stays text, in pandas and in a spreadsheet."""

import csv
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polyplab.errors import PolyplabError
from polyplab.files import write_text

# A spreadsheet runs "=x" and rewrites "001", "1e5" or "mar-3". A plain "14" comes back as it was.
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_UNSAFE = rf"(?i)^(?![1-9][0-9]{{0,10}}$)([^a-z]|(?:true|false|(?:{_MONTHS})[a-z]*[-/ ]?\d+)$)"
_GUARDED = r"'\1"
_DIALECT: dict[str, Any] = {"lineterminator": "\n", "quoting": csv.QUOTE_NONNUMERIC}


def write_csv(frame: pd.DataFrame, path: Path, decimals: int = 6) -> None:
    write_text(path, as_csv(frame, decimals))


def as_csv(frame: pd.DataFrame, decimals: int = 6) -> str:
    """Text that a spreadsheet could take for something else gets a leading apostrophe."""
    text = {
        name: frame[name].replace(_UNSAFE, _GUARDED, regex=True)
        for name in frame.columns
        if pd.api.types.is_string_dtype(frame[name])
    }
    return frame.assign(**text).round(decimals).to_csv(index=False, **_DIALECT)


def append_rows(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Add to a file like `write_csv`'s, or begin it. For a few rows pandas is far slower."""

    def cell(value: Any) -> Any:
        return re.sub(_UNSAFE, _GUARDED, value) if isinstance(value, str) else round(value, 6)

    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.DictWriter(file, columns, **_DIALECT)
        if not file.tell():
            writer.writeheader()
        writer.writerows({name: cell(value) for name, value in row.items()} for row in rows)


def read_csv(path: Path, labels: list[str], numbers: list[str]) -> pd.DataFrame:
    """Read `labels` as text and every other column as finite numbers. `numbers` must be there."""
    try:
        frame = pd.read_csv(path, dtype=dict.fromkeys(labels, str), keep_default_na=False)
    except (OSError, ValueError, EOFError, zlib.error) as error:
        raise PolyplabError(f"{path}: cannot be read: {str(error).strip()}") from None
    if missing := [name for name in labels + numbers if name not in frame]:
        raise PolyplabError(f"{path}: its comma-separated header lacks {', '.join(missing)}")
    for name in frame.columns.drop(labels):
        values = pd.to_numeric(frame[name], errors="coerce")
        for row in np.flatnonzero(~np.isfinite(values)):
            raise PolyplabError(f"{path}: row {row + 2} has {frame[name].iloc[row]!r} for {name}")
    return frame.assign(**{name: frame[name].str.removeprefix("'") for name in labels})
