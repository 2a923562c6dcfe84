"""File names: their order, their affixes, and when two of them mean the same frame."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from polyplab.errors import PolyplabError

# HEIC and DICOM cannot be read. They are listed so that they are refused aloud, not skipped.
IMAGE_SUFFIX = re.compile(
    r"\.(png|jpe?g|jpe|jfif|jp2|tiff?|bmp|webp|gif|avif|p[bgpn]m|tga|hei[cf]|dcm)$", re.IGNORECASE
)
VIDEO_MARK = "__"  # "patient3__0042" is a frame of the video "patient3"

_MASK_WORDS = "masks?|gt|ground[-_ ]?truth|labels?|seg|segmentation|anno|annotation"
_OTHER_WORDS = "pred|prediction|predicted|prob|map|output|out|result|img|image|original"


def _affixes(words: str) -> re.Pattern[str]:
    return re.compile(
        rf"^(?:{words})(?:[-_. ]+(?=.)|(?=\d))|(?:(?<=.)[-_. ]+|(?<=\d))(?:{words})$|^p(?=\d+$)",
        re.IGNORECASE,
    )


_MASK_AFFIX = _affixes(_MASK_WORDS)
_ANY_AFFIX = _affixes(f"{_MASK_WORDS}|{_OTHER_WORDS}")


def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts "2" before "10", the same on every system."""
    parts = re.split(r"([0-9]+)", fold(name))
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name


def fold(name: str) -> str:
    """A name without its letter case and Unicode form."""
    return unicodedata.normalize("NFKC", name).casefold().strip()


def letters_and_digits(name: str) -> str:
    """A folder name as letters and digits alone: "Ground Truth" is "groundtruth"."""
    return re.sub(r"[\W_]+", "", fold(name))


def unmasked(name: str) -> str:
    """A name without the affix that marks a mask: "p7" and "7_mask" are both "7"."""
    return _MASK_AFFIX.sub("", name) or name


def pairing_key(name: str) -> str:
    """What is left of a name without case, affixes, leading zeros and the choice of separator."""
    plain = fold(name)
    while (shorter := IMAGE_SUFFIX.sub("", _ANY_AFFIX.sub("", plain))) not in (plain, ""):
        plain = shorter
    video, mark, frame = plain.partition(VIDEO_MARK)
    plain = re.sub(r"[-_\s]+", "_", video + mark + _ANY_AFFIX.sub("", frame))
    return re.sub(r"(?<![^_])0+(?=\d+(?:_|$))", "", plain)


def match(wanted: Iterable[str], files: dict[str, Path]) -> dict[str, Path]:
    """Give each wanted name its file. Names without one are left out; ambiguity is an error.

    Names match when their `pairing_key` is the same. If several share a key, each file must carry
    one of the wanted names, apart from case and Unicode form.
    """
    wanted = list(dict.fromkeys(wanted))
    offered = _by_key(files)
    found: dict[str, Path] = {}
    for key, names in _by_key(wanted).items():
        for stem in offered.get(key, []):
            takers = (
                [name for name in names if name == stem]
                or [name for name in names if fold(name) == fold(stem)]
                or names
            )
            if len(takers) > 1:
                raise PolyplabError(f"{files[stem]} could belong to any of {abridged(takers)}")
            if takers[0] in found:
                raise PolyplabError(
                    f"both {found[takers[0]]} and {files[stem].name} match {takers[0]}; "
                    "move one of them away"
                )
            found[takers[0]] = files[stem]
    return {name: found[name] for name in wanted if name in found}


def _by_key(names: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[pairing_key(name)].append(name)
    return groups


def abridged(names: Iterable[str], limit: int = 10) -> str:
    """Names for a one-line message: the first few, and how many more there are."""
    names = list(names)
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
