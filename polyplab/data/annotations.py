"""Turning a labelling tool's annotations into a data folder of images/ and masks/."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from polyplab.data.decode import read_header, turn
from polyplab.data.finder import walk
from polyplab.data.io import write_png
from polyplab.data.label_formats import YOLO_NAMES, Labelled, read_labels, yolo_names
from polyplab.data.names import PathIndex, abridged, caseless, short_path
from polyplab.errors import PolyplabError
from polyplab.files import atomic, check_apart, user_path
from polyplab.progress import progress_bar
from polyplab.threads import in_threads


def import_annotations(
    labels: str | Path, images: str | Path, out: str | Path, classes: str | Sequence[str] = ()
) -> str:
    """Copy the annotated frames to `out/images`, draw their masks into `out/masks`, and report.

    `labels` is a file or a folder. `classes` count as polyp, and are needed if there are several.
    Outputs are named after the frames found in `images`, never after a name in the annotations.
    """
    labels, images, out = user_path(labels), user_path(images), user_path(out)
    check_apart(out, [images])
    for folder in (out / "images", out / "masks"):
        if folder.exists() or folder.is_symlink():
            raise PolyplabError(f"{folder} is already there; choose another --out")
    format_name, labelled, unused = _read_all(labels)
    chosen = _choose_classes(labels, labelled, [classes] if isinstance(classes, str) else classes)
    frames = {frame: short_path(frame.relative_to(images)) for frame in walk(images).images}
    pairs, without_frame = _pair(labelled, labels, PathIndex(frames, images))
    if not pairs:
        raise PolyplabError(f"{images} has none of the annotated frames: {abridged(without_frame)}")
    owners: dict[str, Path] = {}
    for frame in pairs:
        other = owners.setdefault(caseless(str(frames[frame].with_suffix(""))), frame)
        if other != frame:
            raise PolyplabError(f"{other} and {frame} would share one mask; rename one of them")

    with atomic(out / "images") as new_images, atomic(out / "masks") as new_masks:

        def write(frame: Path) -> bool:
            mask, upright = _draw(pairs[frame], frame, chosen)
            write_png(
                new_masks / frames[frame].with_suffix(".png"), mask, frame if upright else None
            )
            (new_images / frames[frame]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(frame, new_images / frames[frame])
            return not mask.any()

        empty = sum(progress_bar(in_threads(write, pairs), "importing", len(pairs)))
    report = (
        f"Wrote {len(pairs)} frame(s) and masks to {out}, from {format_name} annotations of "
        f"{abridged(chosen) or 'no shapes'}. {empty} mask(s) are empty."
    )
    unlisted = [name.as_posix() for frame, name in frames.items() if frame not in pairs]
    for names, what in (
        (unlisted, "frame(s) that the annotations do not list"),
        (without_frame, "annotated frame(s) that were not found"),
        (unused, "file(s) that are not annotations"),
    ):
        report += f"\nLeft out {len(names)} {what}: {abridged(names, 25)}" if names else ""
    return report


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
    with _naming(f"the class names of {labels}"):
        class_names = yolo_names(labels) if any(f.suffix == ".txt" for f in files) else {}
    formats: dict[str, list[Labelled]] = defaultdict(list)
    for file in files:
        with _naming(file):
            format_name, labelled = read_labels(file, class_names)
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
    read = {each.file for each in formats[used[0]]}
    unused = [file.name for file in files if file not in read and file.name not in YOLO_NAMES]
    return used[0], formats[used[0]], unused


def _choose_classes(labels: Path, labelled: list[Labelled], classes: Sequence[str]) -> list[str]:
    """The classes that count as polyp, in lower case."""
    shapes = [shape for each in labelled for shape in each.shapes]
    if not shapes:
        return []
    present = sorted({caseless(shape.label) for shape in shapes})
    chosen = sorted({caseless(str(name)) for name in classes}) or present
    if unknown := [name for name in chosen if name not in present]:
        raise PolyplabError(
            f"{labels}: no shape has the class {abridged(unknown)}; there are {abridged(present)}. "
            "Give --class NAME once for each"
        )
    if not any(shape.draw and caseless(shape.label) in chosen for shape in shapes):
        raise PolyplabError(
            f"{labels} has only boxes, lines or points for {abridged(chosen)}. They cannot give "
            "a mask; outline the polyps, and export polygons or masks"
        )
    if len(present) > 1 and not classes:
        raise PolyplabError(
            f"{labels} has {len(present)} classes ({abridged(present, 25)}); name those that are "
            "polyps with --class NAME, once for each"
        )
    return chosen


def _pair(
    labelled: list[Labelled], labels: Path, frames: PathIndex
) -> tuple[dict[Path, Labelled], list[str]]:
    """Each frame's annotations, and the names of the annotated frames that are not there."""
    pairs: dict[Path, Labelled] = {}
    without_frame = []
    for each in labelled:
        # Where the annotation file lies, as in train/ or test/, tells frames of one name apart.
        folder = each.file.parent.relative_to(labels if labels.is_dir() else labels.parent)
        paths = [f"{folder}/{name}" for name in each.names]
        paths += [name for name in each.names if name != each.file.stem]
        found = next(filter(None, map(frames.find, paths)), [])
        name = each.names[0]
        if len(found) > 1:
            raise PolyplabError(f"{each.file}: {name} could be any of {abridged(map(str, found))}")
        if not found:
            without_frame.append(name)
        elif pairs.setdefault(found[0], each) is not each:
            first = pairs[found[0]]
            raise PolyplabError(
                f"{found[0]} is annotated twice: as {first.names[0]} in {first.file} "
                f"and as {name} in {each.file}; keep one"
            )
    return pairs, without_frame


def _draw(labelled: Labelled, frame: Path, classes: list[str]) -> tuple[np.ndarray, bool]:
    """A frame's mask, and whether it is known to follow any EXIF rotation of the frame."""
    header = read_header(frame)
    size = labelled.size or header.upright
    with _naming(f"{labelled.file} ({frame.name})"):
        if size not in (header.upright, header.shape):
            height, width = header.upright
            raise ValueError(f"it was drawn at {size[1]}x{size[0]}, on a frame of {width}x{height}")
        mask = np.zeros(size, bool)
        for shape in (shape for shape in labelled.shapes if caseless(shape.label) in classes):
            if not shape.draw:
                raise ValueError(f"a {shape.label} is a box, a line or a point, with no outline")
            mask |= shape.draw(*size) > 0
    if size != header.upright:
        return turn(mask, header.orientation), True
    return mask, labelled.upright
