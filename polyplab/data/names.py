"""File names: their order, their affixes, and when two of them mean the same frame."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import TypeVar

from polyplab.errors import PolyplabError

# HEIC and DICOM cannot be read. They count as images so that they get an error and are not skipped.
IMAGE_SUFFIX = re.compile(
    r"\.(png|jpe?g|jpe|jfif|jp2|tiff?|bmp|webp|gif|avif|p[bgpn]m|tga|hei[cf]|dcm)$", re.IGNORECASE
)
VIDEO_MARK = "__"  # "patient3__0042" is a frame of the video "patient3"

_MASK_WORDS = "masks?|gt|ground[-_ ]?truth|labels?|seg|segmentation|anno|annotation|corrected"
_OTHER_WORDS = "pred|prediction|predicted|prob|map|output|out|result|img|image|frame|original"
_CHANNEL = "_0000"  # nnU-Net ends a frame's name with its channel, but not the name of its label

File = TypeVar("File")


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
def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts "2" before "10", the same on every system.

    The order of samples identifies a finished run, so it must not change. That rules out natsort,
    which puts accented letters elsewhere.
    """
    parts = re.split(r"([0-9]+)", fold(name))
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name


def fold(name: str) -> str:
    """A name in one letter case and one Unicode form, for comparing."""
    return unicodedata.normalize("NFKC", name).casefold().strip()


def letters_and_digits(name: str) -> str:
    """A folder name as letters and digits alone: "Ground Truth" is "groundtruth"."""
    return re.sub(r"[\W_]+", "", fold(name))


def unmasked(name: str) -> str:
    """A name without the affix that marks a mask: "p7" and "7_mask" are both "7"."""
    return _MASK_AFFIX.sub("", name) or name


@lru_cache(2**14)
def pairing_key(name: str) -> str:
    """What is left of a name without case, affixes, leading zeros and the choice of separator."""
    plain = fold(name)
    while (shorter := IMAGE_SUFFIX.sub("", _ANY_AFFIX.sub("", plain))) not in (plain, ""):
        plain = shorter
    video, mark, frame = plain.rpartition(VIDEO_MARK)
    plain = re.sub(r"[-_\s]+", "_", video + mark + _ANY_AFFIX.sub("", frame))
    return _LEADING_ZEROS.sub(r"\1", plain.rstrip("_"))


def match(wanted: Iterable[str], files: Mapping[str, File]) -> dict[str, File]:
    """Give each wanted name its file. Names without one are left out; ambiguity is an error.

    Names match when their `pairing_key` is the same. If several wanted names share a key, a file
    goes to the one that it spells out.
    """
    wanted = list(dict.fromkeys(wanted))
    if files.keys() <= set(wanted):
        return {name: files[name] for name in wanted if name in files}
    offered = _by_key(files, wanted)
    found: dict[str, File] = {}
    for key, names in _by_key(wanted, files).items():
        for stem in offered.get(key, []):
            owners = (
                [name for name in names if name == stem]
                or [name for name in names if fold(name) == fold(stem)]
                or [name for name in names if name == unmasked(stem) and stem.startswith(name)]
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


def abridged(names: Iterable[str], limit: int = 10) -> str:
    """Names for a one-line message: the first few, and how many more there are."""
    names = list(names)
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
