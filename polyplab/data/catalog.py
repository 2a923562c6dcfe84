"""Facts about the five benchmarks: their names, sizes, videos and PraNet's test frames."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterable
from pathlib import Path

from polyplab.data.names import letters_and_digits, pairing_key

TEST_SETS = ("Kvasir", "CVC-ClinicDB", "CVC-ColonDB", "CVC-300", "ETIS")
SIZES = {"Kvasir": 1000, "CVC-ClinicDB": 612, "CVC-ColonDB": 380, "CVC-300": 60, "ETIS": 196}
PART_OF = {"CVC-300": "CVC-ColonDB"}  # the same frames, under the same names
TRAIN_ARCHIVE = "TrainDataset"  # PraNet's 1450 training frames, of Kvasir and ClinicDB

KVASIR_NAME = re.compile("c[jk][a-z0-9]{23}")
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
    spelling = letters_and_digits(name)
    return next((known for known, forms in _SPELLINGS.items() if spelling in forms), None)


def same_set(one: str, other: str) -> bool:
    return (canonical(one) or one) == (canonical(other) or other)


def holds_benchmark(benchmark: str, names: Collection[str]) -> bool:
    """Whether files of these names can be the benchmark, or a part of it, and nothing else."""
    keys = set(map(pairing_key, names))
    if benchmark == TRAIN_ARCHIVE:
        numbered = sum(key.isdecimal() for key in keys)
        return any(map(KVASIR_NAME.fullmatch, keys)) or (len(keys), numbered) == (1450, 550)
    if benchmark == "Kvasir":
        return any(map(KVASIR_NAME.fullmatch, keys)) and len(keys) <= SIZES[benchmark]
    numbers = _TEST_FRAMES[benchmark] if benchmark in PART_OF else range(1, SIZES[benchmark] + 1)
    return keys <= set(map(str, numbers))


def video_of(benchmark: str, name: str) -> str:
    """The id of the video of a benchmark's frame. A still is a video of its own."""
    benchmark = canonical(benchmark) or benchmark
    source = PART_OF.get(benchmark, benchmark)
    if source in _LAST_FRAMES and (number := pairing_key(name)).isdecimal():
        return f"{source}/video-{bisect_left(_LAST_FRAMES[source], int(number)) + 1:02}"
    return f"{benchmark}/{name}"


def copies(frames: Iterable[tuple[str, ...]]) -> set[tuple[str, ...]]:
    """The (data set, name, ...) of each CVC-300 frame that is also given as a ColonDB frame."""
    pooled = set(frames)
    return {f for f in pooled if f[0] in PART_OF and (PART_OF[f[0]], *f[1:]) in pooled}


def held_out(benchmark: str) -> list[str]:
    """The names of a benchmark's frames in PraNet's test part."""
    if benchmark == "Kvasir":
        return Path(__file__).with_name("kvasir_test.txt").read_text(encoding="utf-8").split()
    return [str(number) for number in _TEST_FRAMES[benchmark]]
