"""Which frames belong together: by `groups.csv` if there is one, and else by their names."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from charset_normalizer import from_bytes

from polyplab.data.catalog import canonical, holds_benchmark, video_of
from polyplab.data.names import (
    VIDEO_MARK,
    PathIndex,
    abridged,
    caseless,
    is_frames_or_masks,
    part_of,
)
from polyplab.errors import PolyplabError

GROUPS = "groups.csv"
_ROBOFLOW_COPY = re.compile(r"(.+\.rf)\.[0-9a-zA-Z]+")  # one of several made from a frame
_SUN_CLIP = re.compile(r"(case\d+)_\d+$")  # one of several from a patient


def groups_by_name(frames: list[str], root: str, dataset: str, part: str, depth: int) -> list[str]:
    """The group of each frame of a data set. The first `depth` parts of a name are its patient.

    A video may span the parts of a split, but two stills of one name in two parts are unrelated.
    """
    benchmark = canonical(dataset)
    if benchmark and not depth and holds_benchmark(benchmark, frames):
        return [video_of(benchmark, name) for name in frames]

    def group(name: str) -> str:
        if VIDEO_MARK in name.lstrip("_"):
            video = caseless(VIDEO_MARK.join(name.split(VIDEO_MARK)[: depth or 1]))
            return f"{root}/" + _SUN_CLIP.sub(r"\1", video) + VIDEO_MARK
        if copy := _ROBOFLOW_COPY.fullmatch(name):
            return f"{root}/{copy[1]}"
        return f"{dataset}/{name}" if part == "all" else f"{dataset}-{part}/{name}"

    return [group(name) for name in frames]


def groups_file(folder: Path) -> Path | None:
    """The `groups.csv` of a folder. For one such as `test/masks/`, it may lie further up."""
    for path in folder.glob("*.[cC][sS][vV]"):
        if caseless(path.name) == GROUPS:
            return path
    whole = folder.absolute()
    if (
        is_frames_or_masks(whole.name)
        or part_of(whole.name)
        or caseless(whole.parent.name) == "test"
    ):
        return groups_file(whole.parent)
    return None


def read_groups(table: Path, frames: dict[Path, Path]) -> tuple[dict[Path, str], list[str]]:
    """The group of each mask, and the rows that name no file. `frames` has each mask's frame."""
    mask_of = {frame: mask for mask, frame in frames.items()} | {mask: mask for mask in frames}
    index = PathIndex(mask_of, table.parent, loose=True)
    groups: dict[Path, str] = {}
    spare = []
    for image, group in _rows(table):
        masks = sorted({mask_of[path] for path in index.find(image)})
        if not masks:
            spare.append(image)
        elif len(masks) > 1:
            raise PolyplabError(
                f"{table}: {image} could be any of {len(masks)} frames, such as "
                f"{frames[masks[0]]}; write its folder before it"
            )
        elif groups.setdefault(masks[0], group) != group:
            both = f"{groups[masks[0]]} and {group}"
            raise PolyplabError(f"{table}: {image} is in two groups, {both}")
    if lacking := [frame.name for mask, frame in frames.items() if mask not in groups]:
        hint = f"; its rows {abridged(spare, 3)} name no frame" if spare else ""
        raise PolyplabError(
            f"{table} gives no group for {len(lacking)} frame(s): {abridged(lacking)}{hint}"
        )
    return groups, spare


def _rows(table: Path) -> Iterator[tuple[str, str]]:
    """The image and group of each row. The header may follow a title, and gives the separator."""
    text = str(from_bytes(table.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"]).best())
    for separator in ",;\t|":
        lines = csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True)
        headers = ([caseless(cell) for cell in line] for line in lines)
        if header := next((cells for cells in headers if {"image", "group"} <= set(cells)), None):
            break
    else:
        raise PolyplabError(f"{table}: no header with the columns image and group; save it as CSV")
    for line in lines:
        cells = dict(zip(header, line, strict=False))
        image, group = cells.get("image", "").strip(), caseless(cells.get("group", ""))
        if image and group not in ("", "#n/a", "#ref!", "#value!"):  # a formula that failed
            yield image, group
