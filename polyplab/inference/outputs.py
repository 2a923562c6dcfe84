"""The output folder of `predict`: one model's results for the inputs as they are now.

`inputs.json` records the model and the inputs. Its `names` lists every input that may have files
in the folder, and its `inputs` those whose results are complete. No other file is ever deleted.
"""

import json
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from filelock import FileLock, Timeout

from polyplab.csv_files import write_rows
from polyplab.data.finder import PREDICT_INDEX as INDEX
from polyplab.data.finder import is_video
from polyplab.data.names import abridged, caseless
from polyplab.errors import PolyplabError
from polyplab.files import atomic, check_apart, checksum, write_text
from polyplab.inference import events, findings

FORMAT = 2
KINDS = ("masks", "maps", "overlays", "tables", "events")
COLUMNS = ["name", "frame", "seconds", *findings.COLUMNS, "presence", "event"]
SETTINGS = ("model", "fingerprint", "run", "threshold", "view")


class Input(NamedTuple):
    """An image or a video that has results. Format 1 recorded only its name and path."""

    name: str
    path: str
    size: int = 0  # in bytes
    modified: int = 0  # in nanoseconds
    sha256: str = ""
    frames: int | None = None  # of a video
    damaged: bool = False  # a video whose frame numbers may skip the frames that were lost
    view: Sequence[int] | None = None  # left, top, width and height

    @classmethod
    def of(cls, name: str, path: Path) -> "Input":
        try:
            status = path.stat()
            return cls(name, str(path), status.st_size, status.st_mtime_ns, checksum(path))
        except OSError as error:
            raise PolyplabError(f"{path}: cannot be read: {error.strerror}") from None

    def is_untouched(self) -> bool:
        """Whether the file still has its size and time, which is quicker to tell than `matches`."""
        with suppress(OSError):
            status = Path(self.path).stat()
            return (status.st_size, status.st_mtime_ns) == (self.size, self.modified)
        return False

    def matches(self, path: Path) -> bool:
        """Whether a file is what was predicted on. In format 1, only its path can tell."""
        in_place = path == Path(self.path)
        with suppress(OSError):
            same_size = path.stat().st_size == self.size
            if in_place and (self.is_untouched() or not self.sha256):
                return True
            return same_size and checksum(path) == self.sha256
        return False


@dataclass
class Record:
    """What an output folder holds."""

    folder: Path
    model: str = ""
    fingerprint: str = ""  # of the model's weights and recipe
    run: str = ""  # the model's run folder, if it has one
    threshold: float = 0.5
    view: str = "whole"
    names: dict[str, str] = field(default_factory=dict)  # by the input's path
    inputs: dict[str, Input] = field(default_factory=dict)  # by name

    def map(self, name: str, frame: int | None = None) -> Path:
        return self.folder / "maps" / _png(name, frame)

    def mask(self, name: str, frame: int | None = None) -> Path:
        return self.folder / "masks" / _png(name, frame)

    def overlay(self, name: str, video: bool = False) -> Path:
        return self.folder / "overlays" / f"{name}.{'mp4' if video else 'png'}"

    def table(self, name: str) -> Path:
        return self.folder / "tables" / f"{name}.csv"

    def best_frame(self, name: str, event: int) -> Path:
        return self.folder / events.PICTURE.format(name=name, event=event)

    def polyps(self, name: str) -> pd.DataFrame:
        """The rows of one input. Columns that format 1 lacks are empty."""
        path = self.table(name)
        try:
            rows = pd.read_csv(path, usecols=lambda column: column != "name")
        except (OSError, ValueError) as error:
            raise PolyplabError(f"{path}: cannot be read: {error}") from None
        return rows.reindex(columns=COLUMNS[1:]).astype({"frame": "Int64", "event": "Int64"})

    def files(self, name: str, video: bool) -> list[Path]:
        """The existing files at the paths that `predict` writes for an input of this name."""
        paths = [self.table(name), self.overlay(name, video)]
        if video:
            paths += _numbered(self.mask(name, 0).parent, "[0-9]{6,}")
            paths += _numbered(self.map(name, 0).parent, "[0-9]{6,}")
            paths += _numbered(self.best_frame(name, 1).parent, "[1-9][0-9]*")
        else:
            paths += [self.mask(name), self.map(name)]
        return [path for path in paths if path.exists()]


def _numbered(folder: Path, pattern: str) -> list[Path]:
    return [path for path in folder.glob("*.png") if re.fullmatch(pattern, path.stem)]


def _png(name: str, frame: int | None) -> str:
    return f"{name}.png" if frame is None else f"{name}.frames/{frame:06}.png"


def read_record(folder: Path) -> Record | None:
    """None if `predict` did not write this folder."""
    if not (folder / INDEX).exists():
        return None
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        content = json.loads((folder / INDEX).read_bytes())
        record = Record(folder, names=content["names"])
        escapes = any(Path(n).anchor or ".." in Path(n).parts for n in record.names.values())
        if content["format"] == FORMAT and not escapes:
            inputs = {entry["name"]: Input(**entry) for entry in content["inputs"]}
            settings: dict[str, Any] = {key: content[key] for key in SETTINGS}
            return Record(folder, names=record.names, inputs=inputs, **settings)
        if content["format"] == 1 and not escapes:
            for path, name in record.names.items():
                frames = len(list(record.map(name, 0).parent.glob("*.png"))) or None
                if frames or record.map(name).exists():
                    record.inputs[name] = Input(name, path, frames=frames)
            return record
    raise PolyplabError(f"{folder / INDEX} was not written by this polyplab; choose another folder")


@contextmanager
def writing(record: Record, root: Path, sources: Sequence[Path]) -> Iterator[list[str]]:
    """Be the only writer in `record.folder`, and give each source its name in `record.names`.

    The caller adds each finished input to `record.inputs`. Yields the names of earlier inputs whose
    results were removed because those files have changed or gone.
    """
    _check_not_the_users(record.folder, root)
    record.folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(record.folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise PolyplabError(
            f"another predict is writing to {record.folder}; wait for it, or choose another --out"
        ) from None
    with lock:
        earlier = read_record(record.folder) or Record(record.folder)
        gone = _carry_over(earlier, record, root, sources)
        record.names = earlier.names
        _finish(record)  # removes every earlier result that was not carried over
        _give_names(record, earlier, root, sources)
        _write_index(record)
        try:
            yield gone
        finally:
            _finish(record)


def _check_not_the_users(folder: Path, root: Path) -> None:
    """Refuse a folder in which results would mix with the inputs or with the user's own files."""
    check_apart(folder, [root])
    for inner in (folder / kind for kind in KINDS):
        if root.is_relative_to(inner.resolve()):
            raise PolyplabError(f"the input lies in {inner}, which takes output; change --out")
    earlier = read_record(folder)
    if earlier and earlier.fingerprint:
        return
    new_names = ["events.csv"] if earlier else ["polyps.csv", "events.csv", *KINDS]
    for path in (folder / name for name in new_names):  # format 1 had no events.csv
        if path.is_file() or any(path.glob("*")):
            raise PolyplabError(f"{path} was not written by predict; choose another --out")


def _carry_over(earlier: Record, record: Record, root: Path, sources: Sequence[Path]) -> list[str]:
    """Keep the results of other, unchanged inputs. Return the names of the changed and missing."""
    again, by_name = set(map(str, sources)), {_stem(source, root): source for source in sources}
    gone = []
    for name, entry in earlier.inputs.items():
        if entry.path in again or (name in by_name and entry.matches(by_name[name])):
            continue  # it is predicted anew, from the same place or from a copy
        if entry.matches(Path(entry.path)):
            record.inputs[name] = entry
        elif name not in by_name:
            gone.append(name)
    before, now = ((each.fingerprint, each.threshold, each.view) for each in (earlier, record))
    if record.inputs and before != now:
        raise PolyplabError(
            f"{record.folder} holds results for other inputs ({abridged(record.inputs, 3)}) from "
            f"another model, threshold or view ({earlier.model or 'not recorded'}, "
            f"{earlier.threshold:g}, {earlier.view}); choose another --out"
        )
    if lost := [name for name in record.inputs if not record.table(name).exists()]:
        raise PolyplabError(
            f"{record.folder / 'tables'} has lost the rows of {abridged(lost, 3)}; "
            "predict on those inputs again, or choose another --out"
        )
    return gone


def _stem(source: Path, root: Path) -> str:
    return source.relative_to(root if root.is_dir() else root.parent).with_suffix("").as_posix()


def _give_names(record: Record, earlier: Record, root: Path, sources: Sequence[Path]) -> None:
    """An input keeps its earlier name. A new one gets its stem; if that is taken, its whole file
    name; and failing that, a number too."""
    record.names |= {str(x): earlier.names[str(x)] for x in sources if str(x) in earlier.names}
    taken = set(map(caseless, record.names.values()))
    for source in (source for source in sources if str(source) not in record.names):
        name, tries = _stem(source, root), 1
        while caseless(name) in taken or record.files(name, is_video(source)):
            name = _stem(source, root) + source.suffix + (f"-{tries}" if tries > 1 else "")
            tries += 1
        record.names[str(source)] = name
        taken.add(caseless(name))


def _finish(record: Record) -> None:
    """Remove what unfinished inputs have left, and write the tables and the index for the rest."""
    unfinished = {path: name for path, name in record.names.items() if name not in record.inputs}
    with suppress(OSError):  # a full disk has room for it only after the removal
        _write_index(record)
    folders = set()
    for path, name in unfinished.items():
        for file in record.files(name, is_video(path)):
            file.unlink()
            folders |= {x for x in file.parents if x.parent.is_relative_to(record.folder)}
    for folder in sorted(folders, reverse=True):
        for leftover in folder.glob(".partial-*"):  # of a process that was killed
            shutil.rmtree(leftover)
        with suppress(OSError):  # it is not empty
            folder.rmdir()
    record.names = {path: name for path, name in record.names.items() if path not in unfinished}
    _write_index(record)
    _join_tables(record)


def _join_tables(record: Record) -> None:
    """Write `polyps.csv` and `events.csv` from each input's own table."""
    with atomic(record.folder / "polyps.csv") as draft:
        write_rows(draft, COLUMNS, [])
        with draft.open("ab") as joined:
            for name in record.names.values():
                joined.write(record.table(name).read_bytes().partition(b"\n")[2])  # no header
    videos = [name for name in record.names.values() if record.inputs[name].frames]
    rows = [row for name in videos for row in events.summarise(name, record.polyps(name))]
    write_rows(record.folder / "events.csv", events.COLUMNS, rows)


def _write_index(record: Record) -> None:
    content = {"format": FORMAT} | {key: getattr(record, key) for key in SETTINGS}
    inputs = [record.inputs[x]._asdict() for x in record.names.values() if x in record.inputs]
    content |= {"names": record.names, "inputs": inputs}
    write_text(record.folder / INDEX, json.dumps(content, indent=1) + "\n")
