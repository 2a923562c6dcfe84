"""Scores as a compressed CSV file, beside a JSON record that vouches for it."""

import gzip
import hashlib
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from polyplab.errors import PolyplabError
from polyplab.files import write_bytes, write_text

FORMAT = 1


def save_packed(index: Path, record: dict[str, Any], table: Path, csv: str) -> None:
    """The same content gives the same bytes. The record is written last, and marks a whole save."""
    buffer = io.BytesIO()
    with gzip.GzipFile(fileobj=buffer, mode="wb", mtime=0) as file:
        file.write(csv.encode(errors="backslashreplace"))
    seal = {"format": FORMAT, "sha256": hashlib.sha256(buffer.getvalue()).hexdigest()}
    text = json.dumps(seal | record, indent=1) + "\n"
    write_bytes(table, buffer.getvalue())
    write_text(index, text)


@contextmanager
def reading(index: Path, what: str, table: Path | None = None) -> Iterator[dict[str, Any]]:
    """Yield a record, checked against its `table`. A key that it lacks is a clear error too."""
    try:
        record = {**json.loads(index.read_bytes())}
        if (found := record.pop("format", FORMAT)) != FORMAT:
            raise ValueError(f"its format is {found}, not {FORMAT}")
        digest = record.pop("sha256", None)  # early robustness records have none
        if table and digest and hashlib.sha256(table.read_bytes()).hexdigest() != digest:
            raise ValueError(f"{table.name} is not the file that was saved with it")
        yield record
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise PolyplabError(f"{index}: not a readable {what}: {error}") from None
