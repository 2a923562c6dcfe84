"""The names of files and folders: their order, what they say, and when two mean the same."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from pathlib import Path

from polyplab.errors import PolyplabError

# HEIC and DICOM cannot be read. They count as images so that they get an error and are not skipped.
IMAGE_SUFFIX = re.compile(
    r"\.(png|jpe?g|jpe|jfif|jp2|tiff?|bmp|webp|gif|avif|p[bgpn]m|tga|hei[cf]|dcm)$", re.IGNORECASE
)
VIDEO_MARK = "__"  # "patient3__0042" is a frame of the video "patient3"

_MASK_WORDS = "masks?|gt|ground[-_ ]?truth|labels?|seg|segmentation|anno|annotation|corrected"
_OTHER_WORDS = "pred|prediction|predicted|prob|map|output|out|result|img|image|frame|original"
_CHANNEL = "_0000"  # nnU-Net ends a frame's name with its channel, but not the name of its label

_FRAME_FOLDER = "images?|imgs?|originals?|frames?|jpegimages"
_MASK_FOLDER = "masks?|gts?|groundtruths?|labels?|annotations?|segmentationclass|segmentations?"
_PART = re.compile("(train|val|test)(?:ing|id|idation|val)?(?:data)?(?:sets?)?")


def _affixes(words: str) -> re.Pattern[str]:
    """Match one of the words at either end of a name, or CVC-ColonDB's "p" before a number."""
    return re.compile(
        rf"^(?:{words})(?:[-_. ]+(?=.)|(?=\d))|(?:(?<=.)[-_. ]+|(?<=\d))(?:{words})$|^p(?=\d+$)",
        re.IGNORECASE,
    )


_MASK_AFFIX = _affixes(_MASK_WORDS)
_ANY_AFFIX = _affixes(f"{_MASK_WORDS}|{_OTHER_WORDS}")
_LEADING_ZEROS = re.compile(r"(?<![^_])([^\W\d_]*)0+(?=\d+(?:_|$))")  # in "007" and "case007"


@lru_cache(2**14)
def natural(name: str) -> tuple[tuple[str | int, ...], str]:
    """A sort key that puts "2" before "10", the same on every system.

    The order of samples identifies a finished run, so it must not change. That rules out natsort,
    which puts accented letters elsewhere.
    """
    parts = re.split(r"([0-9]+)", caseless(name))
    return tuple(int(part) if i % 2 else part for i, part in enumerate(parts)), name


def caseless(name: str) -> str:
    """A name in one letter case and one Unicode form, for comparing."""
    return unicodedata.normalize("NFKC", name).casefold().strip()


def letters_and_digits(name: str) -> str:
    """A folder name as letters and digits alone: "Ground Truth" is "groundtruth"."""
    return re.sub(r"[\W_]+", "", caseless(name))


def frame_folder_tag(folder: str) -> str | None:
    """What sets a folder of frames apart: "C1" for `images_C1`, "" for `images`, else None."""
    return _tag(_FRAME_FOLDER, folder)


def mask_folder_tag(folder: str) -> str | None:
    return _tag(_MASK_FOLDER, folder)


@lru_cache(2**12)
def _tag(words: str, folder: str) -> str | None:
    if re.fullmatch(words, letters_and_digits(folder)):
        return ""
    found = re.fullmatch(rf"(?:{words})[-_ ]*(.+)|(.+?)[-_ ]+(?:{words})", folder, re.IGNORECASE)
    tag = (found[1] or found[2]) if found else None
    return {"Tr": "train", "Ts": "test"}.get(tag or "", tag)  # nnU-Net's `imagesTr`


def is_frame_folder(folder: str) -> bool:
    return frame_folder_tag(folder) == ""


def is_mask_folder(folder: str) -> bool:
    return mask_folder_tag(folder) == ""


def is_frames_or_masks(folder: str) -> bool:
    """Whether a folder's name says only what it holds, as `images` and `Ground Truth` do."""
    return is_frame_folder(folder) or is_mask_folder(folder)


def short_path(path: Path) -> Path:
    """A relative path without folders such as `images/`."""
    return Path(*(name for name in path.parts[:-1] if not is_frames_or_masks(name)), path.name)


def part_of(folder: str) -> str | None:
    """The part (train, val or test) in a name such as `Valid`, `test_A` and `TrainDataset`."""
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", folder)
    parts = {found[1] for word in words if (found := _PART.fullmatch(word.lower()))}
    return parts.pop() if len(parts) == 1 else None


def is_only_a_part(folder: str) -> bool:
    """True for `Testing` and `test_set`, but not for `test_7`, which could be a video."""
    return bool(_PART.fullmatch(letters_and_digits(folder)))


def without_mask_affix(name: str) -> str:
    """A name without the affix that marks a mask: "p7" and "7_mask" are both "7"."""
    return _MASK_AFFIX.sub("", name) or name


@lru_cache(2**14)
def pairing_key(name: str) -> str:
    """What is left of a name without case, affixes, leading zeros and the choice of separator."""
    plain, shorter = "", caseless(name)
    while shorter and shorter != plain:  # "7.jpg_gt" loses "_gt", and then ".jpg"
        plain, shorter = shorter, IMAGE_SUFFIX.sub("", _ANY_AFFIX.sub("", shorter))
    video, mark, frame = plain.rpartition(VIDEO_MARK)
    plain = re.sub(r"[-_\s]+", "_", video + mark + _ANY_AFFIX.sub("", frame))
    return _LEADING_ZEROS.sub(r"\1", plain.rstrip("_"))


def match(wanted: Iterable[str], files: Mapping[str, Path]) -> dict[str, Path]:
    """Give each wanted name its file. Names without one are left out; ambiguity is an error.

    Names match when their `pairing_key` is the same. If several wanted names share a key, a file
    goes to the one that it spells out.
    """
    wanted = list(dict.fromkeys(wanted))
    if files.keys() <= set(wanted):
        return {name: files[name] for name in wanted if name in files}
    offered = _by_key(files, wanted)
    found: dict[str, Path] = {}
    for key, names in _by_key(wanted, files).items():
        for stem in offered.get(key, []):
            owners = (
                [name for name in names if name == stem]
                or [name for name in names if caseless(name) == caseless(stem)]
                or [
                    name
                    for name in names
                    if name == without_mask_affix(stem) and stem.startswith(name)
                ]
                or names
            )
            if len(owners) > 1:
                raise PolyplabError(f"{files[stem]} could belong to any of {abridged(owners)}")
            if owners[0] in found:
                raise PolyplabError(
                    f"both {found[owners[0]]} and {files[stem]} match {owners[0]}; keep one of them"
                )
            found[owners[0]] = files[stem]
    return {name: found[name] for name in wanted if name in found}


def _by_key(names: Collection[str], partners: Collection[str]) -> dict[str, list[str]]:
    """Group names by key. nnU-Net's channel is dropped if all have it, and a partner lacks it."""
    has_channel = all(name.endswith(_CHANNEL) for name in names)
    drop = _CHANNEL if has_channel and set(names) & {p + _CHANNEL for p in partners} else ""
    groups = defaultdict(list)
    for name in names:
        groups[pairing_key(name.removesuffix(drop))].append(name)
    return groups


class PathIndex:
    """Finds the file under `root` that a table or an annotation means by a path from any system.

    Letter case, the extension and folders such as `images/` never count. If `loose`, names are
    compared by `pairing_key`.
    """

    def __init__(self, files: Iterable[Path], root: Path, loose: bool = False) -> None:
        self.simplify = pairing_key if loose else caseless
        self.by_path, self.by_ending = defaultdict(list), defaultdict(list)
        depth = len(root.absolute().parts)
        for file in files:
            key = self._key("/".join(file.absolute().parts[depth:]))
            self.by_path[key].append(file)
            for start in range(len(key)):
                self.by_ending[key[start:]].append(file)

    def find(self, written: str) -> list[Path]:
        """The files that have this path, else end in it, else have a path that it ends in."""
        key = self._key(written)
        shorter = [self.by_path.get(key[start:]) for start in range(1, len(key))]
        found = next(filter(None, [self.by_path.get(key), self.by_ending.get(key), *shorter]), [])
        name = re.split(r"[\\/]", written)[-1]
        exact = [file for file in found if name in (file.name, file.stem)]
        # An exact name settles `1.png` against `01.png`, but not one folder against another.
        in_one_folder = len({short_path(file).parent for file in found}) == 1
        return exact if exact and in_one_folder else found

    def _key(self, path: str) -> tuple[str, ...]:
        *folders, name = re.split(rf"[\\/]|{VIDEO_MARK}", IMAGE_SUFFIX.sub("", path))
        kept = [each for each in folders if each.strip(".") and not is_frames_or_masks(each)]
        return (*map(caseless, kept), self.simplify(name))


def abridged(names: Iterable[str], limit: int = 10) -> str:
    """Names for a one-line message: the first few, and how many more there are."""
    names = list(names)
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
