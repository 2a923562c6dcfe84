"""Named splits into training, validation and test frames.

Every draw orders items by a hash of the seed and their id, so a split depends on neither the
machine nor a library's random generator.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from polyplab.csv_files import write_csv
from polyplab.data import benchmarks
from polyplab.data.catalog import TEST_SETS, video_of
from polyplab.data.names import VIDEO_MARK, letters_and_digits
from polyplab.data.pairs import NoPairsError, Sample, find_pairs, holds_masks, subfolders
from polyplab.errors import PolyplabError

SPLITS = (
    "pranet",
    "by-video",
    "within-kvasir",
    "within-endoscene",
    "clinicdb-frames",
    "clinicdb-videos",
)
TEST_SHARE = 0.2  # wherever the test frames are drawn rather than given
SYNTHETIC_MARKER = "SYNTHETIC.txt"
SEEN, UNSEEN = "synthetic-seen", "synthetic-unseen"
_PARTS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}

Samples = list[Sample]
Item = TypeVar("Item")


@dataclass(frozen=True)
class Split:
    """`test` is keyed by its samples' `dataset`; `absent` names test sets that were not found."""

    name: str
    train: Samples
    val: Samples
    test: dict[str, Samples]
    absent: tuple[str, ...] = ()
    synthetic: bool = False


def is_phantom(file: Path) -> bool:
    """Whether a frame or a mask lies in a folder of generated data."""
    return any((folder / SYNTHETIC_MARKER).is_file() for folder in file.absolute().parents)


def evenly(items: Sequence[Item], count: int) -> list[Item]:
    """Up to `count` items, evenly spaced from the first to the last. No score has a say in it.

    For the rows of a table: `table.iloc[evenly(range(len(table)), count)]`.
    """
    if count < 0:
        raise PolyplabError(f"cannot pick {count} frames; the count must not be negative")
    places = np.linspace(0, len(items) - 1, min(count, len(items)))
    return [items[i] for i in places.round().astype(int)]


def make_split(name: str, root: str | Path, validation: float = 0.0, seed: int = 0) -> Split:
    """A named split of the data under `root`; docs/data.md describes each.

    About the share `validation` of each source's training frames is set aside, in whole videos.
    """
    if name not in SPLITS:
        raise PolyplabError(f"unknown split {name!r}; choose from {', '.join(SPLITS)}")
    if not 0 <= validation < 1:
        raise PolyplabError(f"validation must be at least 0 and below 1, not {validation}")
    root = benchmarks.data_root(root)
    synthetic = (root / SYNTHETIC_MARKER).is_file()
    val: Samples = []
    absent: tuple[str, ...] = ()
    if name.startswith("clinicdb"):
        train, val, test = _clinicdb(name, _pool(name, root, synthetic), validation, seed)
    elif name.startswith("within"):
        pool = _pool(name, root, synthetic)
        train, test = _draw_frames(pool, round(TEST_SHARE * len(pool)), seed)
        if name == "within-endoscene" and not synthetic:  # its two sources reuse frame numbers
            test = [replace(s, dataset="EndoScene", name=f"{s.dataset}_{s.name}") for s in test]
    elif synthetic or benchmarks.folders(root):
        train, test = _phantoms(root) if synthetic else _pranet(root)
        absent = () if synthetic else tuple(n for n in TEST_SETS if n not in _by_dataset(test))
        if name == "by-video":
            train, test = _separate_videos(train, test, seed)
    else:
        train, val, test = _own(root, seed)
    if validation and not val:
        train, val = _carve(train, validation, seed)
    if synthetic:
        train, val = _named(train, "synthetic"), _named(val, "synthetic")
        test = [s if s.dataset == UNSEEN else replace(s, dataset=SEEN) for s in test]
    return Split(name, train, val, _by_dataset(test), absent, synthetic)


def _named(samples: Samples, dataset: str) -> Samples:
    return [replace(sample, dataset=dataset) for sample in samples]


def _by_dataset(samples: Samples) -> dict[str, Samples]:
    groups: dict[str, Samples] = {}
    for sample in samples:
        groups.setdefault(sample.dataset, []).append(sample)
    return groups


def _shuffled(ids: Iterable[str], salt: str) -> list[str]:
    """Only the part of an id after its data set counts, so renaming a folder changes nothing."""

    def digest(item: str) -> bytes:
        return hashlib.sha256(f"{salt}/{item.partition('/')[2]}".encode(errors="replace")).digest()

    return sorted(ids, key=lambda item: (digest(item), item))


def _draw_frames(samples: Samples, count: int, seed: int) -> tuple[Samples, Samples]:
    """The rest, and `count` frames drawn with no regard for their videos."""
    ids = [f"{sample.video}/{sample.name}" for sample in samples]
    drawn = set(_shuffled(ids, f"frames/{seed}")[:count])
    return (
        [sample for sample, item in zip(samples, ids, strict=True) if item not in drawn],
        [sample for sample, item in zip(samples, ids, strict=True) if item in drawn],
    )


def _draw_videos(samples: Samples, count: float, salt: str) -> tuple[Samples, Samples]:
    """The rest, and whole videos with about `count` frames: at least one, but never all."""
    sizes = Counter(sample.video for sample in samples)
    order = _shuffled(sizes, salt)
    drawn: set[str] = set()
    total = 0
    for video in order:
        if total + sizes[video] / 2 <= count and len(drawn) < len(order) - 1:
            drawn.add(video)
            total += sizes[video]
    if not drawn and len(order) > 1:
        drawn = {min(order, key=sizes.__getitem__)}
    return [s for s in samples if s.video not in drawn], [s for s in samples if s.video in drawn]


def _carve(samples: Samples, share: float, seed: int, part: str = "val") -> tuple[Samples, Samples]:
    """The rest, and about `share` of each data set in whole videos."""
    groups = _by_dataset(samples).values()
    drawn = [s for g in groups for s in _draw_videos(g, share * len(g), f"{part}/{seed}")[1]]
    if not drawn:
        raise PolyplabError(
            f"{samples[0].image.parent}: a single video or frame leaves nothing to set aside "
            f"as the {part} part; add another, or sort the frames into train/, val/ and test/"
        )
    videos = {sample.video for sample in drawn}
    return [sample for sample in samples if sample.video not in videos], drawn


def _pranet(root: Path) -> tuple[Samples, Samples]:
    train: Samples = []
    for name in benchmarks.TRAINING_SETS:
        if not (part := benchmarks.training_set(name, root)):
            raise PolyplabError(
                f"{root}: no training frames of {name}; {benchmarks.HOW_TO_GET}. "
                "For one benchmark alone, set split=within-kvasir or split=clinicdb-videos"
            )
        train += part
    return train, [sample for name in TEST_SETS for sample in benchmarks.test_set(name, root)]


def _separate_videos(train: Samples, test: Samples, seed: int) -> tuple[Samples, Samples]:
    """Draw again, by video, the test frames of each data set that has a video on both sides."""
    trained, tested = _by_dataset(train), _by_dataset(test)
    for name in trained.keys() & tested.keys():
        if {s.video for s in trained[name]} & {s.video for s in tested[name]}:
            pool = trained[name] + tested[name]
            trained[name], tested[name] = _draw_videos(pool, len(tested[name]), f"test/{seed}")
    return [s for g in trained.values() for s in g], [s for g in tested.values() for s in g]


def _clinicdb(
    name: str, pool: Samples, validation: float, seed: int
) -> tuple[Samples, Samples, Samples]:
    """Two splits with the same sizes and the same validation videos, so only the leak differs."""
    count = TEST_SHARE * len(pool)
    pool, val = _carve(pool, validation * (1 - TEST_SHARE), seed) if validation else (pool, [])
    train, test = _draw_videos(pool, count, f"test/{seed}")
    if name == "clinicdb-frames":
        train, test = _draw_frames(pool, len(test), seed)
    return train, val, test


def _pool(name: str, root: Path, synthetic: bool) -> Samples:
    """The frames that a within-set split divides. Phantom stills stand in for Kvasir."""
    if synthetic:
        train, test = _phantoms(root)
        pool = [sample for sample in train + test if sample.dataset != UNSEEN]
        return [s for s in pool if (VIDEO_MARK in s.name) != (name == "within-kvasir")]
    sources = {"within-kvasir": ["Kvasir"], "within-endoscene": ["CVC-ClinicDB", "CVC-300"]}
    return [s for each in sources.get(name, ["CVC-ClinicDB"]) for s in benchmarks.load(each, root)]


def _phantoms(root: Path) -> tuple[Samples, Samples]:
    seen = find_pairs(root / SEEN, "synthetic")
    return find_pairs(root / "train", "synthetic"), seen + find_pairs(root / UNSEEN)


def own_parts(root: Path) -> dict[str, Path]:
    """The train/, val/ and test/ subfolders of a user's folder, if it is divided that way."""
    parts: dict[str, Path] = {}
    for path in subfolders(root):
        part = _PARTS.get(re.sub("(set|data)$", "", letters_and_digits(path.name)))
        if part and parts.setdefault(part, path) != path:
            raise PolyplabError(f"{root}: both {parts[part].name} and {path.name}; keep one")
    return parts if "train" in parts and not (root / "train_gt").is_dir() else {}


def in_part(sample: Sample, dataset: str, part: str) -> Sample:
    """A video may span the parts of a user's folder, but two stills of one name are unrelated."""
    owner = dataset if VIDEO_MARK in sample.name else f"{dataset}-{part}"
    return replace(sample, dataset=dataset, video=video_of(owner, sample.name))


def _own(root: Path, seed: int) -> tuple[Samples, Samples, Samples]:
    """A user's folder: its own parts where it has them, else a test part drawn by video."""
    for path in set(subfolders(root)) - set(own_parts(root).values()):
        if re.match("test|val", letters_and_digits(path.name)) and any(
            map(holds_masks, subfolders(path))
        ):
            raise PolyplabError(
                f"{path} would go unused; arrange the pairs as train/, val/ and test/, "
                "each with images/ and masks/"
            )
    parts = {
        part: [in_part(sample, root.resolve().name, part) for sample in find_pairs(folder)]
        for part, folder in own_parts(root).items()
    }
    try:
        train = parts.get("train") or find_pairs(root)
    except NoPairsError as error:
        raise PolyplabError(f"{error}, or the benchmarks: {benchmarks.HOW_TO_GET}") from None
    if "test" not in parts:
        train, parts["test"] = _carve(train, TEST_SHARE, seed, "test")
    return train, parts.get("val", []), parts["test"]


def save_split(split: Split, path: Path) -> None:
    """Write a row per frame: its part, data set, name and video."""
    parts = [
        ("train", split.train),
        ("val", split.val),
        *(("test", s) for s in split.test.values()),
    ]
    rows = [(part, s.dataset, s.name, s.video) for part, samples in parts for s in samples]
    write_csv(pd.DataFrame(rows, columns=["part", "dataset", "name", "video"]), path)
