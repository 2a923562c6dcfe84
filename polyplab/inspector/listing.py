"""The files under a folder, by name. Paths stay strings, so that ten thousand take no time."""

import os
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from polyplab.data.finder import LITTER
from polyplab.data.names import IMAGE_SUFFIX, VIDEO_MARK, match, natural
from polyplab.errors import PolyplabError
from polyplab.inference.outputs import INDEX
from polyplab.inference.video import is_video

Place = tuple[str, ...]  # the folders between a root and a file
Files = dict[str, str]  # name -> path
Tree = dict[Place, Files]

_ZEROS = str.maketrans("123456789", "0" * 9)


def walk(folder: str, above: tuple[str, ...] = ()) -> Tree:
    """Every image and video, named as `predict` would. Its output folders are not entered."""
    try:
        with os.scandir(folder) as scan:
            entries = [entry for entry in scan if not entry.name.startswith(LITTER)]
    except OSError as error:
        raise PolyplabError(f"{folder}: cannot be listed: {error.strerror}") from None
    files: Files = {}
    tree: Tree = {(): files}
    wanted: dict[str, bool] = {}  # by extension
    here = (*above, os.path.realpath(folder))
    for entry in entries:
        if entry.is_dir():
            if os.path.realpath(entry) not in here and not Path(entry, INDEX).exists():
                tree |= {(entry.name, *p): f for p, f in walk(entry.path, here).items()}
            continue
        name, _, suffix = entry.name.rpartition(".")
        if suffix not in wanted:
            wanted[suffix] = is_video(f".{suffix}") or bool(IMAGE_SUFFIX.search(f".{suffix}"))
        if name and wanted[suffix] and files.setdefault(name, entry.path) != entry.path:
            files[name], second = sorted([files[name], entry.path], key=natural)
            files[Path(second).name] = second
    return {place: files for place, files in tree.items() if files}


def flat(tree: Tree) -> Files:
    """A tree's files under the names `subfolder__frame`, as everywhere in the package."""
    files: Files = {}
    for place, inner in tree.items():
        prefix = "".join(part.removesuffix(".frames") + VIDEO_MARK for part in place)
        named = {prefix + name: path for name, path in inner.items()} if prefix else inner
        for name in files.keys() & named.keys():
            raise PolyplabError(f"{files[name]} and {named[name]} share one name; rename one")
        files |= named
    return files


def shapes(names: Iterable[str]) -> set[str]:
    """The names with every digit as 0. Numbered frames have few shapes, however many they are."""
    return set("\0".join(names).translate(_ZEROS).split("\0"))


def in_order(names: Iterable[str]) -> list[str]:
    """In natural order, ten times faster than with `natural` as the key."""
    names = sorted(names)
    if len(shapes(names)) == 1:
        return names
    padded = re.sub("[0-9]+", lambda number: number[0].zfill(20), "\0".join(names).casefold())
    return [name for _, name in sorted(zip(padded.split("\0"), names, strict=False))]


class Lookup:
    """Each frame's file: that of its own name, or else by the rules that pair files."""

    def __init__(self, names: list[str], files: Files) -> None:
        self.names, self.files = names, files

    @cached_property
    def _paired(self) -> dict[str, Path]:
        return match(self.names, {name: Path(path) for name, path in self.files.items()})

    def __bool__(self) -> bool:
        return any(name in self.files for name in self.names) or bool(self.files and self._paired)

    def get(self, name: str) -> str | Path | None:
        return self.files.get(name) or (self._paired.get(name) if self.files else None)
