"""The output folder of `predict`: one model's results for the inputs as they are now.

`inputs.json` records the model and the inputs. Its `names` lists every input that may have files
in the folder, and its `inputs` those whose results are complete. No other file is ever deleted.
"""

import hashlib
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

from polyplab.csv_files import row_writer, unescape
from polyplab.data.finder import PREDICT_INDEX as INDEX
from polyplab.data.finder import is_video
from polyplab.data.names import abridged, fold
from polyplab.errors import PolyplabError
from polyplab.files import check_apart, write_text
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
            return cls(name, str(path), status.st_size, status.st_mtime_ns, _sha256(path))
        except OSError as error:
            raise PolyplabError(f"{path}: cannot be read: {error.strerror}") from None

    def matches(self, path: str | Path | None = None) -> bool:
        """Whether a file, by default the one at the recorded path, is what was predicted on."""
        path = Path(path or self.path)
        in_place = path == Path(self.path)
        try:
            status = path.stat()
            if not self.sha256:
                return in_place
            untouched = in_place and status.st_mtime_ns == self.modified
            return status.st_size == self.size and (untouched or _sha256(path) == self.sha256)
        except OSError:
            return False


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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

    def polyps(self, name: str | None = None) -> pd.DataFrame:
        """The rows of one input, or of all."""
        whole = dict.fromkeys(("frame", "event"), "Int64")
        return _read(self.table(name) if name else self.folder / "polyps.csv", COLUMNS).astype(
            whole
        )

    def events(self) -> pd.DataFrame:
        if not self.fingerprint:  # format 1 had none
            return pd.DataFrame(columns=events.COLUMNS)
        return _read(self.folder / "events.csv", events.COLUMNS)

    def files(self, name: str, video: bool) -> list[Path]:
        """The existing files at the paths that `predict` writes for an input of this name."""
        paths = [self.table(name), self.overlay(name, video)]
        if not video:
            return [path for path in (*paths, self.mask(name), self.map(name)) if path.exists()]
        for first in (self.mask(name, 0), self.map(name, 0), self.best_frame(name, 1)):
            number = "[0-9]{6,}" if len(first.stem) > 1 else "[1-9][0-9]*"
            paths += [x for x in first.parent.glob("*.png") if re.fullmatch(number, x.stem)]
        return [path for path in paths if path.exists()]


def _png(name: str, frame: int | None) -> str:
    return f"{name}.png" if frame is None else f"{name}.frames/{frame:06}.png"


def _read(path: Path, columns: list[str]) -> pd.DataFrame:
    try:
        rows = pd.read_csv(path, dtype={"name": str}, keep_default_na=False, na_values=[""])
        return rows.assign(name=unescape(rows["name"])).reindex(columns=columns)
    except (OSError, ValueError, KeyError) as error:
        raise PolyplabError(f"{path}: cannot be read: {error}") from None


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
    check_apart(folder, [root])
    for kind in KINDS:
        if root.is_relative_to((folder / kind).resolve()):
            raise PolyplabError(
                f"the input lies in {folder / kind}, which takes output; change --out"
            )
    earlier = read_record(folder)
    unclaimed = ["polyps.csv", "events.csv", *KINDS] if not earlier else ["events.csv"]
    for path in (folder / name for name in unclaimed if not (earlier and earlier.fingerprint)):
        if path.is_file() or any(path.glob("*")):
            raise PolyplabError(f"{path} was not written by predict; choose another --out")


def _carry_over(earlier: Record, record: Record, root: Path, sources: Sequence[Path]) -> list[str]:
    """Keep the results of other, unchanged inputs. Return the names of the changed and missing."""
    again, by_name = set(map(str, sources)), {_stem(source, root): source for source in sources}
    gone = []
    for name, entry in earlier.inputs.items():
        if entry.path in again or (name in by_name and entry.matches(by_name[name])):
            continue  # it is predicted anew, from the same place or from a copy
        if entry.matches():
            record.inputs[name] = entry
        elif name not in by_name:
            gone.append(name)
    same = all(
        getattr(earlier, x) == getattr(record, x) for x in ("fingerprint", "threshold", "view")
    )
    if record.inputs and not same:
        raise PolyplabError(
            f"{record.folder} holds results for other inputs ({abridged(record.inputs, 3)}) from "
            f"another model, threshold or view ({earlier.model or 'not recorded'}, "
            f"{earlier.threshold:g}, {earlier.view}); choose another --out"
        )
    return gone


def _stem(source: Path, root: Path) -> str:
    return source.relative_to(root if root.is_dir() else root.parent).with_suffix("").as_posix()


def _give_names(record: Record, earlier: Record, root: Path, sources: Sequence[Path]) -> None:
    """An input keeps its earlier name. A new one gets its stem; if that is taken, its whole file
    name; and failing that, a number too."""
    record.names |= {str(x): earlier.names[str(x)] for x in sources if str(x) in earlier.names}
    taken = set(map(fold, record.names.values()))
    for source in (source for source in sources if str(source) not in record.names):
        name, tries = _stem(source, root), 1
        while fold(name) in taken or record.files(name, is_video(source)):
            name = _stem(source, root) + source.suffix + (f"-{tries}" if tries > 1 else "")
            tries += 1
        record.names[str(source)] = name
        taken.add(fold(name))


def _finish(record: Record) -> None:
    """Remove what unfinished inputs have left, and write the tables and the index for the rest."""
    unfinished = {path: name for path, name in record.names.items() if name not in record.inputs}
    with suppress(OSError):  # on a full disk, removing comes first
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
    names = list(record.names.values())
    with row_writer(record.folder / "polyps.csv", COLUMNS) as writer:
        for name in names:
            writer.copy(record.table(name))
    with row_writer(record.folder / "events.csv", events.COLUMNS) as writer:
        for name in names:
            if record.inputs[name].frames:
                writer.write(events.summarise(name, record.polyps(name)))


def _write_index(record: Record) -> None:
    content = {"format": FORMAT} | {key: getattr(record, key) for key in SETTINGS}
    inputs = [record.inputs[x]._asdict() for x in record.names.values() if x in record.inputs]
    content |= {"names": record.names, "inputs": inputs}
    write_text(record.folder / INDEX, json.dumps(content, indent=1) + "\n")
