"""Which frames belong together: by `groups.csv` if there is one, and else by their names."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from charset_normalizer import from_bytes

from polyplab.data.catalog import canonical, holds_benchmark, video_of
from polyplab.data.finder import Place, is_role, part_of
from polyplab.data.names import IMAGE_SUFFIX, VIDEO_MARK, abridged, fold, match
from polyplab.errors import PolyplabError

GROUPS = "groups.csv"
_ROBOFLOW_COPY = re.compile(r"(.+)\.rf\.[0-9a-zA-Z]+")  # one of several made from a frame
_SUN_CLIP = re.compile(r"(case\d+)_\d+$")  # one of several from a patient


def videos_by_name(
    names: list[str], patient: Sequence[str], root: str, dataset: str, part: str
) -> list[str]:
    """The group of each frame of a data set: its `patient` folders, or what its name tells.

    A video may span the parts of a split, but two stills of one name in two parts are unrelated.
    """
    benchmark = canonical(dataset)
    if benchmark and not patient and holds_benchmark(benchmark, names):
        return [video_of(benchmark, name) for name in names]

    def group(name: str) -> str:
        video = VIDEO_MARK.join(patient) or (VIDEO_MARK in name and name.partition(VIDEO_MARK)[0])
        if video:
            case = _SUN_CLIP.sub(r"\1", fold(video))
            return f"{root}/{case}{VIDEO_MARK}"
        if copy := _ROBOFLOW_COPY.fullmatch(name):
            return f"{root}/{copy[1]}.rf"
        return f"{dataset}/{name}" if part == "all" else f"{dataset}-{part}/{name}"

    return [group(name) for name in names]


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
    rows, paths = _rows(table), [_path_names(str(path.absolute())) for path in files]
    labels = {row: "/".join(row) for row in rows}
    groups: dict[int, str] = {}
    spare = dict(labels)
    for depth in sorted(set(map(len, rows)), reverse=True):
        ends = {i: VIDEO_MARK.join(p[-depth:]) for i, p in enumerate(paths) if i not in groups}
        offered = {VIDEO_MARK.join(row): row for row in rows if len(row) == depth}
        found, uses = match(ends.values(), offered), Counter(ends.values())
        for index, row in ((i, found[end]) for i, end in ends.items() if end in found):
            if uses[ends[index]] > 1:
                raise PolyplabError(
                    f"{table}: {labels[row]} could be any of {uses[ends[index]]} frames, such as "
                    f"{files[index]}; write its folder before it"
                )
            groups[index] = rows[row]
            del spare[row]
    if lacking := [path.name for index, path in enumerate(files) if index not in groups]:
        hint = f"; its rows {abridged(spare.values(), 3)} name no frame" if spare else ""
        raise PolyplabError(
            f"{table} gives no group for {len(lacking)} frame(s): {abridged(lacking)}{hint}"
        )
    return [groups[index] for index in range(len(files))], list(spare.values())


def _path_names(path: str) -> Place:
    *folders, name = re.split(rf"[\\/]|{VIDEO_MARK}", IMAGE_SUFFIX.sub("", path))
    return (*(folder for folder in folders if folder != "." and not is_role(folder)), name)


def _rows(table: Path) -> dict[Place, str]:
    """The group of each image. The header may follow a title, and it gives the separator."""
    text = str(from_bytes(table.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"]).best())
    for separator in ",;\t|":
        lines = csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True)
        headers = ([fold(cell) for cell in line] for line in lines)
        if header := next((cells for cells in headers if {"image", "group"} <= set(cells)), None):
            break
    else:
        raise PolyplabError(f"{table}: no header with the columns image and group; save it as CSV")
    rows: dict[Place, str] = {}
    for line in lines:
        cells = dict(zip(header, line, strict=False))
        image, group = cells.get("image", "").strip(), fold(cells.get("group", ""))
        if image and group and (other := rows.setdefault(_path_names(image), group)) != group:
            raise PolyplabError(f"{table}: {image} is in two groups, {other} and {group}")
    return rows
