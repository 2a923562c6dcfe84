"""Turning a labelling tool's annotations into a data folder of images/ and masks/."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np

from polyplab.data.decode import read_header, turn
from polyplab.data.finder import walk
from polyplab.data.io import write_png
from polyplab.data.label_formats import YOLO_NAMES, Labelled, read_labels, yolo_names
from polyplab.data.names import IMAGE_SUFFIX, abridged, fold, is_frames_or_masks
from polyplab.errors import PolyplabError
from polyplab.files import atomic, check_apart, user_path
from polyplab.progress import progress_bar
from polyplab.threads import in_threads


@dataclass(frozen=True)
class Imported:
    """What an import wrote, and what it left out. Print it for a report."""

    folder: Path
    format: str
    classes: list[str]
    frames: int
    empty_masks: int
    without_labels: list[str]
    without_frame: list[str]
    unused_files: list[str]

    def __str__(self) -> str:
        lines = [
            f"Wrote {self.frames} frame(s) and masks to {self.folder}, from {self.format} "
            f"annotations of {abridged(self.classes) or 'no shapes'}. "
            f"{self.empty_masks} mask(s) are empty."
        ]
        for names, what in (
            (self.without_labels, "frame(s) that the annotations do not list"),
            (self.without_frame, "annotated frame(s) that were not found"),
            (self.unused_files, "file(s) that are not annotations"),
        ):
            if names:
                lines.append(f"Left out {len(names)} {what}: {abridged(names, 25)}")
        return "\n".join(lines)


def import_annotations(
    labels: str | Path, images: str | Path, out: str | Path, classes: str | Sequence[str] = ()
) -> Imported:
    """Copy the annotated frames to `out/images`, and draw their masks into `out/masks`.

    `labels` is a file or a folder. `classes` count as polyp, and are needed if there are several.
    Outputs are named after the frames found in `images`, never after a name in the annotations.
    """
    labels, images, out = user_path(labels), user_path(images), user_path(out)
    check_apart(out, [images])
    for folder in (out / "images", out / "masks"):
        if folder.exists() or folder.is_symlink():
            raise PolyplabError(f"{folder} is already there; choose another --out")
    format_name, labelled, unused = _read_all(labels)
    chosen = _choose_classes(labels, labelled, classes)
    frames = walk(images).images
    pairs, without_frame = _pair(labelled, labels, frames, images, format_name)
    if not pairs:
        raise PolyplabError(f"{images} has none of the annotated frames: {abridged(without_frame)}")
    targets: dict[str, Path] = {}
    for frame in pairs:
        other = targets.setdefault("/".join(_key(frame.relative_to(images))), frame)
        if other != frame:
            raise PolyplabError(f"{other} and {frame} would share one mask; rename one of them")

    with atomic(out / "images") as new_images, atomic(out / "masks") as new_masks:

        def write(frame: Path) -> bool:
            *folders, name = frame.relative_to(images).parts
            target = Path(*(folder for folder in folders if not is_frames_or_masks(folder)), name)
            mask, upright = _draw(pairs[frame], frame, chosen)
            write_png(new_masks / target.with_suffix(".png"), mask, frame if upright else None)
            (new_images / target).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(frame, new_images / target)
            return not mask.any()

        empty = sum(progress_bar(in_threads(write, pairs), "importing", len(pairs)))
    unlisted = [frame.relative_to(images).as_posix() for frame in frames if frame not in pairs]
    return Imported(out, format_name, chosen, len(pairs), empty, unlisted, without_frame, unused)


@contextmanager
def _naming(source: str | Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # JSON, XML, YAML and numpy each have their own for a faulty file
        reason = f"the field {error} is missing" if isinstance(error, KeyError) else error
        raise PolyplabError(f"{source}: cannot be imported: {reason}") from error


def _read_all(labels: Path) -> tuple[str, list[Labelled], list[str]]:
    """The one format of the annotations, their frames, and the names of all other files."""
    if not labels.exists():
        raise PolyplabError(f"{labels}: no such file or folder")
    files = walk(labels).others if labels.is_dir() else [labels]
    formats: dict[str, list[Labelled]] = defaultdict(list)
    for file in files:
        with _naming(file):
            format_name, labelled = read_labels(file)
        formats[format_name] += labelled
    # An empty text file is YOLO's frame without a polyp, but alone it shows no format.
    used = [name for name, found in formats.items() if any(each.shapes for each in found)]
    used = used or [name for name, found in formats.items() if found and name != "YOLO"]
    if len(used) > 1:
        raise PolyplabError(f"{labels} holds {' and '.join(used)} annotations; name one of them")
    if not used:
        raise PolyplabError(
            f"{labels}: found no polygons or masks in COCO JSON, LabelMe, CVAT XML or YOLO format. "
            "Boxes alone, as in Pascal VOC's XML, cannot give a mask"
        )
    labelled = formats[used[0]]
    if used == ["YOLO"]:
        with _naming(f"the class names of {labels}"):
            names = yolo_names([labels, *labels.parents[:2]])
        for each in labelled:
            each.shapes = [s._replace(label=names.get(s.label, s.label)) for s in each.shapes]
    read = {each.file for each in labelled}
    return used[0], labelled, [f.name for f in files if f not in read and f.name not in YOLO_NAMES]


def _choose_classes(
    labels: Path, labelled: list[Labelled], classes: str | Sequence[str]
) -> list[str]:
    """The classes that count as polyp, in lower case."""
    shapes = [shape for each in labelled for shape in each.shapes]
    if not shapes:
        return []
    present = sorted({fold(shape.label) for shape in shapes})
    wanted = [fold(str(name)) for name in ([classes] if isinstance(classes, str) else classes)]
    chosen = [part for name in wanted for part in ([name] if name in present else name.split(","))]
    chosen = sorted(set(map(fold, chosen))) or present
    if unknown := [name for name in chosen if name not in present]:
        raise PolyplabError(
            f"{labels}: no shape has the class {abridged(unknown)}; there are {abridged(present)}"
        )
    if not any(shape.is_outline and fold(shape.label) in chosen for shape in shapes):
        raise PolyplabError(
            f"{labels} has only boxes, lines or points for {abridged(chosen)}. They cannot give "
            "a mask; outline the polyps, and export polygons or masks"
        )
    if len(present) > 1 and not wanted:
        raise PolyplabError(
            f"{labels} has {len(present)} classes ({abridged(present, 25)}); name those that are "
            "polyps with --class NAME, once for each"
        )
    return chosen


def _key(path: str | Path) -> tuple[str, ...]:
    """A path from any system without case, extension and folders such as `images` or `labels`."""
    *folders, name = PureWindowsPath(fold(str(path))).parts or ("",)
    kept = [folder for folder in folders if folder != ".." and not is_frames_or_masks(folder)]
    return (*kept, IMAGE_SUFFIX.sub("", name))


def _pair(
    labelled: list[Labelled], labels: Path, frames: list[Path], images: Path, format_name: str
) -> tuple[dict[Path, Labelled], list[str]]:
    """Each frame's annotations, and the names of the annotated frames that are not there."""
    by_stem = defaultdict(list)
    for frame in frames:
        key = _key(frame.relative_to(images))
        by_stem[key[-1]].append((key, frame))

    def candidates(name: str | Path) -> list[Path]:
        """The frames with that path, or else those where one path ends in the other."""
        wanted = _key(name)
        found = by_stem.get(wanted[-1], [])
        return [frame for key, frame in found if key == wanted] or [
            frame for key, frame in found if key[-len(wanted) :] == wanted[-len(key) :]
        ]

    pairs: dict[Path, Labelled] = {}
    without_frame = []
    for each in labelled:
        file = each.file.relative_to(labels if labels.is_dir() else labels.parent)
        # A file for one frame is named after it, and the name inside is stale after a renaming.
        names = [file.with_suffix("")] if format_name in ("LabelMe", "YOLO") else []
        names += [file.parent / each.name, Path(each.name)] if each.name else []
        found = next(filter(None, map(candidates, names)), [])
        exact = [frame for frame in found if frame.name == PureWindowsPath(each.name).name]
        found = exact or found
        if len(found) > 1:
            both = abridged(frame.relative_to(images).as_posix() for frame in found)
            raise PolyplabError(f"{each.file}: {each.name or file.stem} could be any of {both}")
        if not found:
            without_frame.append(each.name or file.as_posix())
        elif (first := pairs.setdefault(found[0], each)) is not each:
            raise PolyplabError(
                f"{found[0]} is annotated twice: as {first.name or first.file.stem} in "
                f"{first.file} and as {each.name or file.stem} in {each.file}; keep one"
            )
    return pairs, without_frame


def _draw(labelled: Labelled, frame: Path, classes: list[str]) -> tuple[np.ndarray, bool]:
    """A frame's mask, and whether it is known to follow any EXIF rotation of the frame."""
    header = read_header(frame)
    shown = header.shape[::-1] if header.orientation > 4 else header.shape
    size = labelled.size or shown
    shapes = [shape for shape in labelled.shapes if fold(shape.label) in classes]
    with _naming(f"{labelled.file} ({frame.name})"):
        if size not in (shown, header.shape):
            raise ValueError(
                f"it was drawn at {size[1]}x{size[0]}, but the frame is {shown[1]}x{shown[0]}"
            )
        mask = np.zeros(size, bool)
        for shape in sorted(shapes, key=lambda shape: not shape.is_outline):
            area = shape.draw(*size) > 0
            if shape.is_outline:
                mask |= area
            elif 4 * (mask & area).sum() < area.sum():  # a box round an outline is harmless
                raise ValueError(f"a {shape.label} has a box, line or point but no outline")
    if size != shown:
        return turn(mask, header.orientation), True
    return mask, labelled.upright
