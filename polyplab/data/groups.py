"""Which frames belong together: by `groups.csv` if there is one, and else by their names."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from charset_normalizer import from_bytes

from polyplab.data.finder import is_role, part_of
from polyplab.data.names import IMAGE_SUFFIX, VIDEO_MARK, abridged, fold, match
from polyplab.errors import PolyplabError

GROUPS = "groups.csv"
_ROBOFLOW_COPY = re.compile(r"(.+)\.rf\.[0-9a-zA-Z]+")  # one of several made from a frame
_SUN_CLIP = re.compile(r"(case\d+)_\d+$")  # one of several from a patient


def group_in_name(name: str, folders: Sequence[str] = ()) -> str | None:
    """The patient, video or original that a frame's name or its data set's `folders` give."""
    video, mark, _ = name.partition(VIDEO_MARK)
    if folders or (video and mark):
        return _SUN_CLIP.sub(r"\1", fold(VIDEO_MARK.join(folders) or video)) + VIDEO_MARK
    copy = _ROBOFLOW_COPY.fullmatch(name)
    return copy and f"{copy[1]}.rf"


def groups_file(folder: Path) -> Path | None:
    """The `groups.csv` of a folder. For one such as `test/masks/`, it may lie further up."""
    for path in folder.glob("*.[cC][sS][vV]"):
        if fold(path.name) == GROUPS:
            return path
    whole = folder.absolute()
    inside = is_role(whole.name) or part_of(whole.name) or fold(whole.parent.name) == "test"
    return groups_file(whole.parent) if inside else None


def read_groups(table: Path, files: Sequence[Path]) -> tuple[list[str], list[str]]:
    """The group of each file, and the images in the table that are none of the files.

    A row names a file by as much of its path as it takes, with or without the suffix.
    """
    rows = _rows(table)
    paths = [_path_names(str(path.absolute())) for path in files]
    groups: dict[int, str] = {}
    row_paths = {image: _path_names(image) for image in rows}
    spare = dict.fromkeys(rows)
    for depth in sorted({len(names) for names in row_paths.values()}, reverse=True):
        ends = {i: VIDEO_MARK.join(p[-depth:]) for i, p in enumerate(paths) if i not in groups}
        offered = {VIDEO_MARK.join(p): image for image, p in row_paths.items() if len(p) == depth}
        found, uses = match(ends.values(), offered), Counter(ends.values())
        for index, end in ends.items():
            if end in found and uses[end] > 1:
                raise PolyplabError(
                    f"{table}: {found[end]} could be any of {uses[end]} frames, such as "
                    f"{files[index]}; write its folder before it"
                )
            if end in found:
                groups[index] = rows[found[end]]
                del spare[found[end]]
    if lacking := [path.name for index, path in enumerate(files) if index not in groups]:
        hint = f"; its rows {abridged(spare, 3)} name no frame" if spare else ""
        raise PolyplabError(
            f"{table} gives no group for {len(lacking)} frame(s): {abridged(lacking)}{hint}"
        )
    return [groups[index] for index in range(len(files))], list(spare)


def _path_names(path: str) -> list[str]:
    *folders, name = re.split(rf"[\\/]|{VIDEO_MARK}", IMAGE_SUFFIX.sub("", path))
    return [folder for folder in folders if folder != "." and not is_role(folder)] + [name]


def _rows(table: Path) -> dict[str, str]:
    """The group of each image. The header may follow a title, and it gives the separator."""
    text = str(from_bytes(table.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"]).best())
    for separator in ",;\t|":
        lines = csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True)
        headers = ([fold(cell) for cell in line] for line in lines)
        if header := next((cells for cells in headers if {"image", "group"} <= set(cells)), None):
            break
    else:
        raise PolyplabError(f"{table}: no header with the columns image and group; save it as CSV")
    rows: dict[str, str] = {}
    for line in lines:
        cells = dict(zip(header, line, strict=False))
        image, group = cells.get("image", "").strip(), fold(cells.get("group", ""))
        if image and group and rows.setdefault(image, group) != group:
            raise PolyplabError(f"{table}: {image} is in two groups, {rows[image]} and {group}")
    return rows
