"""Finding frames and masks in a folder, and pairing them by name."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from polyplab.data.catalog import canonical, video_of
from polyplab.data.names import (
    IMAGE_SUFFIX,
    VIDEO_MARK,
    abridged,
    letters_and_digits,
    match,
    natural,
    pairing_key,
    unmasked,
)
from polyplab.errors import PolyplabError

__all__ = ["Sample", "find_masks", "find_pairs", "list_images", "match", "subfolders", "survey"]

FRAME_FOLDER = re.compile(r"images?|imgs?|originals?|frames?|jpegimages")
MASK_FOLDER = re.compile(
    r"masks?|gts?|groundtruths?|labels?|annotations?|segmentations?|segmentationclass|traingt"
)
LITTER = (".", "~$", "__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")

Files = dict[str, Path]
File = TypeVar("File", str, Path)


class NoPairsError(PolyplabError):
    """A folder is not a data set at all, as opposed to one with a fault."""


@dataclass(frozen=True)
class Sample:
    """A frame and its mask. Frames that share a `video` are not independent."""

    dataset: str
    name: str
    image: Path
    mask: Path
    video: str


def entries(folder: Path) -> list[Path]:
    """What a folder holds, without system litter."""
    if not folder.is_dir():
        raise PolyplabError(f"{folder}: {'not a' if folder.exists() else 'no such'} folder")
    return [path for path in folder.iterdir() if not path.name.startswith(LITTER)]


def _is_image(path: Path) -> bool:
    return bool(IMAGE_SUFFIX.search(path.name))


def subfolders(folder: str | Path) -> list[Path]:
    """A folder's subfolders in natural order, without system litter."""
    found = [path for path in entries(Path(folder)) if not _is_image(path) and path.is_dir()]
    return sorted(found, key=lambda path: natural(path.name))


def list_images(folder: str | Path) -> Files:
    """The image files directly in a folder, by name without extension, in natural order."""
    files: Files = {}
    for path in sorted(filter(_is_image, entries(Path(folder))), key=lambda p: natural(p.stem)):
        if path.stem in files:
            both = " and ".join(sorted([files[path.stem].name, path.name]))
            raise PolyplabError(f"{folder}: {both} share one name; move one of them away")
        files[path.stem] = path
    return files


def list_videos(folder: Path) -> Files:
    """A folder's images, and those of its subfolders under the name `subfolder__frame`."""
    files = list_images(folder)
    for video in subfolders(folder):
        if letters_and_digits(video.name) in ("train", "val", "test") and video.name != folder.name:
            raise PolyplabError(
                f"{video}: subfolders here are videos; for a split, use {video.name}/{folder.name}/"
            )
        prefix = "" if video.name == folder.name else video.name + VIDEO_MARK
        for name, path in list_videos(video).items():
            if files.setdefault(prefix + name, path) != path:
                raise PolyplabError(f"{path} and {files[prefix + name]} share one name")
    return files


def _only(folder: Path, role: str, candidates: list[Path]) -> Files:
    """The images of the one candidate that has any."""
    filled = {path.name: files for path in candidates if (files := list_videos(path))}
    if len(filled) > 1:
        raise PolyplabError(f"{folder}: the {role} could be in any of {abridged(filled)}; keep one")
    return next(iter(filled.values()), {})


def _layout(folder: Path) -> tuple[Files, Files]:
    """The frames and the masks of a folder. Loose files that pair with nothing count as masks."""
    inner = subfolders(folder)
    for_masks = [path for path in inner if MASK_FOLDER.fullmatch(letters_and_digits(path.name))]
    for_frames = [path for path in inner if FRAME_FOLDER.fullmatch(letters_and_digits(path.name))]
    if masks := _only(folder, "masks", for_masks):
        others = [path for path in inner if path not in for_masks]
        # NeoPolyp's train_gt/ goes with train/, and ETIS names its frames' folder after itself.
        twins = [p for p in others if (folder / f"{p.name}_gt") in for_masks or canonical(p.name)]
        return _only(folder, "frames", for_frames or twins) or list_images(folder), masks
    if for_frames:
        return _only(folder, "frames", for_frames), {}
    loose = (
        list_videos if MASK_FOLDER.fullmatch(letters_and_digits(folder.name)) else list_images
    )(folder)
    if not loose and len(inner) == 1:  # unpacking an archive often adds a level
        return _layout(inner[0])
    return by_affix(loose)


def by_affix(files: dict[str, File]) -> tuple[dict[str, File], dict[str, File]]:
    """Tell frames from masks by their affixes. CVC-ColonDB's `cpN` beside `pN` is a contour."""
    files = {n: p for n, p in files.items() if not (re.fullmatch(r"cp\d+", n) and n[1:] in files)}
    masks = {name: path for name, path in files.items() if unmasked(name) != name}
    frames = {name: path for name, path in files.items() if name not in masks}
    if masks and set(map(pairing_key, frames)) & set(map(pairing_key, masks)):
        return frames, masks
    return {}, files


def holds_masks(folder: Path) -> bool:
    """Whether a folder is named as masks, or has such a subfolder: one set of masks, not many."""
    return any(
        MASK_FOLDER.fullmatch(letters_and_digits(p.name)) for p in [folder, *subfolders(folder)]
    )


def find_masks(folder: str | Path) -> Files:
    """The masks of a mask folder or a data set folder, by name without any mask affix."""
    _, masks = _layout(Path(folder))
    if not masks:
        raise PolyplabError(f"{folder}: no masks found; expected image files, or a masks/ folder")
    uses = Counter(map(unmasked, masks))
    return {unmasked(n) if uses[unmasked(n)] == 1 else n: path for n, path in masks.items()}


def survey(
    folder: str | Path, dataset: str | None = None
) -> tuple[list[Sample], list[Path], list[Path]]:
    """A folder's pairs, its frames without a mask, and its masks without a frame."""
    folder = Path(folder)
    frames, masks = _layout(folder)
    if not frames or not masks:
        raise NoPairsError(
            f"{folder}: no pairs found; expected images/ and masks/ holding files of the same names"
        )
    dataset = dataset or canonical(folder.resolve().name) or folder.resolve().name
    paired = match(frames, masks)
    samples = [Sample(dataset, n, frames[n], paired[n], video_of(dataset, n)) for n in paired]
    used = set(paired.values())
    return (
        samples,
        [path for name, path in frames.items() if name not in paired],
        [path for path in masks.values() if path not in used],
    )


def find_pairs(folder: str | Path, dataset: str | None = None) -> list[Sample]:
    """Every frame of a folder with its mask, in natural order. An unpaired file is an error."""
    samples, frames, masks = survey(folder, dataset)
    unpaired = [
        f"{len(paths)} {what} ({abridged(path.name for path in paths)})"
        for what, paths in (("frame(s) without a mask", frames), ("mask(s) without a frame", masks))
        if paths
    ]
    if unpaired:
        raise PolyplabError(f"{folder}: {' and '.join(unpaired)}")
    return samples
