"""CSV files whose text stays text, in pandas and in a spreadsheet."""

import csv
import gzip
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polyplab.errors import PolyplabError
from polyplab.files import atomic, write_bytes

# A spreadsheet runs text that starts like a formula, unless an apostrophe comes first. Text that
# itself starts with an apostrophe gets one too, so that removing one always restores the text.
_FORMULA, _ESCAPED = r"^(\s*[=+\-@]|['\t\r])", r"'\1"
_DIALECT: dict[str, Any] = {"lineterminator": "\n", "quoting": csv.QUOTE_NONNUMERIC}


def write_csv(frame: pd.DataFrame, path: Path, decimals: int = 6) -> None:
    """Write a `.csv` or `.csv.gz` file. The same frame always gives the same bytes."""
    text = {
        name: frame[name].replace(_FORMULA, _ESCAPED, regex=True)
        for name in frame.columns
        if pd.api.types.is_string_dtype(frame[name])
    }
    table = frame.assign(**text).round(decimals).to_csv(index=False, **_DIALECT)
    content = table.encode(errors="backslashreplace")
    write_bytes(path, gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)


def write_rows(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Like `write_csv`, but without pandas, which is far slower for a few rows."""
    with (
        atomic(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.DictWriter(file, columns, **_DIALECT)
        writer.writeheader()
        writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return re.sub(_FORMULA, _ESCAPED, value)
    return round(value, 6) if isinstance(value, float) else value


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
        if not (finite := np.isfinite(values.to_numpy(float))).all():
            row = int(finite.argmin())
            raise PolyplabError(f"{path}: row {row + 2} has {frame[name].iloc[row]!r} for {name}")
    return frame.assign(**{name: frame[name].str.removeprefix("'") for name in labels})
