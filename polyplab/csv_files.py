"""CSV files whose text stays text, in pandas and in a spreadsheet."""

import csv
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from polyplab.errors import PolyplabError
from polyplab.files import write_text

# A spreadsheet runs "=x" and rewrites "001", "1e5" or "mar-3". A plain "14" comes back as it was.
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_UNSAFE = rf"(?i)^(?![1-9][0-9]{{0,10}}$)([^a-z]|(?:true|false|(?:{_MONTHS})[a-z]*[-/ ]?\d+)$)"


def write_csv(frame: pd.DataFrame, path: Path, decimals: int = 6) -> None:
    write_text(path, as_csv(frame, decimals))


def as_csv(frame: pd.DataFrame, decimals: int = 6, header: bool = True) -> str:
    """Text that a spreadsheet could take for something else gets a leading apostrophe."""
    text = {
        name: frame[name].replace(_UNSAFE, r"'\1", regex=True)
        for name in frame.columns
        if pd.api.types.is_string_dtype(frame[name])
    }
    frame = frame.assign(**text).round(decimals)
    return frame.to_csv(
        header=header, index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC
    )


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
