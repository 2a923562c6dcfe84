"""Atomic writing: a reader sees the old file or the whole new one, never a part."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or a new folder at; it becomes `target` on success."""
    target.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=".partial-", dir=target.parent))
    try:
        draft = staging / target.name
        yield draft
        draft.replace(target)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def write_bytes(target: Path, content: bytes | memoryview) -> None:
    """Also waits for the disk, so that a power cut cannot leave an empty file."""
    with atomic(target) as draft, draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def write_text(target: Path, text: str) -> None:
    write_bytes(target, text.encode())
