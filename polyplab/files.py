"""Where files go, their checksums, and writing them so that no reader sees half of one."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from polyplab.errors import PolyplabError

SHIPPED = Path(__file__).with_name("weights")  # a run folder for each shipped model
SETTLED = 3  # seconds: longer than the tick of any file system's clock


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
    write_bytes(target, text.encode(errors="backslashreplace"))


def checksum(path: Path) -> str:
    """A file's SHA-256, remembered until its size or time changes.

    That of a file written just now is not remembered, since another edit could get the same time.
    """
    stat = path.stat()
    settled = time.time() - max(stat.st_mtime, stat.st_ctime) > SETTLED
    stamp = (stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return (_read_checksum if settled else _read_checksum.__wrapped__)(path, stamp)


@lru_cache(maxsize=2**16)
def _read_checksum(path: Path, stamp: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def home() -> Path:
    """The working folder, or its parent for a notebook opened in `notebooks/`."""
    here = Path.cwd()
    return here.parent if here.name == "notebooks" else here


def user_path(path: str | Path) -> Path:
    """A path as the user gave it, made absolute.

    JupyterLab runs a notebook in `notebooks/`, while commands run in its parent. So a relative
    path that does not exist in the working folder is looked for in `home()`.
    """
    path = Path(path).expanduser()
    return home() / path if not path.exists() and (home() / path).exists() else path.absolute()


def find_run(model: str | Path) -> Path:
    """The run folder of a shipped model, or the run folder that `model` is the path of."""
    shipped = {path.name: path for path in SHIPPED.glob("*/")}
    folder = shipped.get(str(model)) or user_path(model)
    if not folder.is_dir():
        raise PolyplabError(
            f"{model}: not a run folder or the name of shipped weights ({', '.join(shipped)}). "
            "`polyplab train` makes a run folder for any other network"
        )
    return folder


def check_apart(out: Path, inputs: list[Path]) -> None:
    """Refuse an output folder among the inputs, where an output could replace or pass for one."""
    if out.exists() and not out.is_dir():
        raise PolyplabError(f"{out} is a file; --out takes a folder")
    for folder in inputs:
        if folder.is_dir() and out.resolve().is_relative_to(folder.resolve()):
            raise PolyplabError(f"{out} lies inside the input {folder}; choose another --out")
