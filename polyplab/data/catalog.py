"""Facts about the five benchmarks: their names, sizes, videos and PraNet's test frames."""

from bisect import bisect_left
from collections.abc import Iterable
from pathlib import Path

from polyplab.data.names import VIDEO_MARK, fold, letters_and_digits, pairing_key

TEST_SETS = ("Kvasir", "CVC-ClinicDB", "CVC-ColonDB", "CVC-300", "ETIS")
SIZES = {"Kvasir": 1000, "CVC-ClinicDB": 612, "CVC-ColonDB": 380, "CVC-300": 60, "ETIS": 196}
PART_OF = {"CVC-300": "CVC-ColonDB"}  # the same frames, under the same names

_SPELLINGS = {
    "Kvasir": ("kvasir", "kvasirseg"),
    "CVC-ClinicDB": ("cvcclinicdb", "clinicdb", "cvcclinic", "cvc612"),
    "CVC-ColonDB": ("cvccolondb", "colondb", "cvccolon"),
    "CVC-300": ("cvc300", "cvct"),
    "ETIS": ("etis", "etislarib", "etislaribpolypdb", "etislaribdb"),
}

# fmt: off
_LAST_FRAMES = {  # of each video sequence
    "CVC-ClinicDB": (
        25, 50, 67, 78, 103, 126, 151, 177, 199, 205, 227, 252, 277, 297, 317, 342, 363, 383, 408,
        428, 447, 466, 478, 503, 528, 546, 571, 591, 612,
    ),
    "CVC-ColonDB": (38, 60, 76, 97, 148, 155, 203, 208, 263, 273, 300, 320, 340, 360, 380),
}
_TEST_FRAMES = {
    "CVC-ClinicDB": (
        14, 21, 25, 31, 42, 50, 52, 61, 65, 66, 73, 80, 89, 100, 106, 119, 134, 148, 154, 163, 166,
        171, 179, 181, 185, 191, 205, 240, 251, 266, 279, 287, 300, 307, 349, 353, 374, 381, 388,
        397, 400, 404, 425, 429, 431, 442, 453, 459, 464, 474, 481, 483, 492, 526, 529, 545, 555,
        559, 561, 569, 571, 575,
    ),
    "CVC-ColonDB": range(1, 381),
    "CVC-300": range(149, 209),
    "ETIS": range(1, 197),
}
# fmt: on


def canonical(name: str) -> str | None:
    """The benchmark that a folder name stands for, if any."""
    return next(
        (known for known, forms in _SPELLINGS.items() if letters_and_digits(name) in forms), None
    )


def video_of(dataset: str, name: str) -> str:
    """The id of a frame's video, unique across data sets. A still is a group of its own."""
    dataset = canonical(dataset) or dataset
    source = PART_OF.get(dataset, dataset)
    if source in _LAST_FRAMES and (number := pairing_key(name)).isdecimal():
        last = _LAST_FRAMES[source]
        if 1 <= int(number) <= last[-1]:
            return f"{source}/video-{bisect_left(last, int(number)) + 1:02}"
    video, mark, _ = name.partition(VIDEO_MARK)
    return f"{dataset}/{fold(video)}{mark}" if video and mark else f"{dataset}/{name}"


def copies(frames: Iterable[tuple[str, ...]]) -> set[tuple[str, ...]]:
    """Those of (data set, name, ...) that a pool holds twice: CVC-300's, beside CVC-ColonDB's."""
    pooled = set(frames)
    return {f for f in pooled if f[0] in PART_OF and (PART_OF[f[0]], *f[1:]) in pooled}


def held_out(benchmark: str) -> list[str]:
    """The names of a benchmark's frames in PraNet's test part."""
    if benchmark == "Kvasir":
        return Path(__file__).with_name("kvasir_test.txt").read_text(encoding="utf-8").split()
    return [str(number) for number in _TEST_FRAMES[benchmark]]
