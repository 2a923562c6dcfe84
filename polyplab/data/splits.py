"""Named splits into training, validation and test frames, and the file that records one."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from polyplab.csv_files import read_csv, write_csv
from polyplab.data import benchmarks
from polyplab.data.catalog import TEST_SETS
from polyplab.data.draws import Samples, draw_fold, draw_frames, draw_videos, group_name, set_aside
from polyplab.data.finder import subfolders, unused_note, walk
from polyplab.data.groups import GROUPS, groups_file
from polyplab.data.names import VIDEO_MARK, abridged, is_frames_or_masks, part_of
from polyplab.data.pairs import ADVICE, by_dataset, check_paired, files_of, find_pairs, survey
from polyplab.errors import PolyplabError
from polyplab.files import checksum

SPLITS = (
    "pranet",
    "by-video",
    "within-kvasir",
    "within-endoscene",
    "clinicdb-frames",
    "clinicdb-videos",
)
TEST_SHARE = 0.2  # wherever the test frames are drawn rather than given
COLUMNS = ["part", "dataset", "name", "video", "sha256"]  # of a run's split.csv
SYNTHETIC_MARKER = "SYNTHETIC.txt"
SEEN, UNSEEN = "synthetic-seen", "synthetic-unseen"
_PART_LIST = re.compile(r"(val|valid|validation|test)([-_]?(list|set|split))?\.(txt|csv)", re.I)
_HELD_OUT = re.compile(r"(test(ing)?|h[eo]ld[-_ ]?out|eval(uation)?)(?![a-z])", re.I)

Item = TypeVar("Item")


@dataclass(frozen=True)
class Split:
    """`test` is keyed by its samples' `dataset`; `absent` names test sets that were not found.

    `notes` say how the folder was read, and name whatever in it goes unused.
    """

    name: str
    train: Samples
    val: Samples
    test: dict[str, Samples]
    absent: tuple[str, ...] = ()
    synthetic: bool = False
    notes: tuple[str, ...] = ()

    @property
    def parts(self) -> dict[str, Samples]:
        return {"train": self.train, "val": self.val, "test": list(chain(*self.test.values()))}


def is_phantom(file: Path) -> bool:
    """Whether a frame or a mask lies in a folder of generated data."""
    return any((folder / SYNTHETIC_MARKER).is_file() for folder in file.absolute().parents)


def fingerprint(*parts: Samples) -> str:
    """A digest of the samples' order and bytes. Moving the data folder leaves it unchanged."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(f"{len(part)} samples".encode())
        for path in files_of(part):
            digest.update(bytes.fromhex(checksum(path)))
    return digest.hexdigest()


def evenly(items: Sequence[Item], count: int) -> list[Item]:
    """Up to `count` items, evenly spaced from the first to the last. No score has a say in it.

    For the rows of a table: `table.iloc[evenly(range(len(table)), count)]`.
    """
    if count < 0:
        raise PolyplabError(f"cannot pick {count} frames; the count must not be negative")
    places = np.linspace(0, len(items) - 1, min(count, len(items)))
    return [items[i] for i in places.round().astype(int)]


def make_split(
    name: str,
    root: str | Path,
    validation: float = 0.0,
    seed: int = 0,
    folds: int = 0,
    fold: int = 0,
) -> Split:
    """A named split of the data under `root`; docs/data.md describes each.

    About the share `validation` of each source's training frames is set aside, in whole videos.
    With `folds`, the videos are dealt into that many folds, and number `fold` (from 0) is tested.
    """
    if name not in SPLITS:
        raise PolyplabError(f"unknown split {name!r}; choose from {', '.join(SPLITS)}")
    if not 0 <= validation < 1:
        raise PolyplabError(f"validation must be at least 0 and below 1, not {validation}")
    if folds < 0 or folds == 1:
        raise PolyplabError(f"cross-validation needs at least 2 folds, not {folds}")
    if not 0 <= fold < max(folds, 1):
        raise PolyplabError(f"there is no fold {fold} of {folds} folds; they count from 0")
    root = benchmarks.data_root(root)
    synthetic = (root / SYNTHETIC_MARKER).is_file()
    val: Samples = []
    test: Samples = []
    notes: list[str] = []
    absent: tuple[str, ...] = ()
    is_own = False
    if name not in ("pranet", "by-video"):
        train = _pool(name, root, synthetic)
        notes = [] if synthetic else unused_note(root, files_of(train))
    elif synthetic:
        train, test = _phantoms(root)
    elif found := benchmarks.folders(root):
        train, test, notes = _pranet(root, found, folds)
        absent = tuple(each for each in TEST_SETS if each not in by_dataset(test))
    else:
        train, val, test, notes = _own(root, folds)
        is_own = True

    if folds:
        train, test = draw_fold([s for s in train + test if s.dataset != UNSEEN], folds, fold, seed)
    elif name.startswith("clinicdb"):
        train, val, test = _clinicdb(name, train, validation, seed)
    elif name.startswith("within"):
        train, test = draw_frames(train, round(TEST_SHARE * len(train)), seed)
    elif not test:
        train, test = set_aside(train, TEST_SHARE, seed, "test")
    elif name == "by-video" and not is_own:
        train, test = _separate_videos(train, test, seed)
    if validation and not val:
        train, val = set_aside(train, validation, seed)

    if synthetic:
        train, val = ([replace(s, dataset="synthetic") for s in part] for part in (train, val))
        test = [s if s.dataset == UNSEEN else replace(s, dataset=SEEN) for s in test]
    elif name == "within-endoscene":  # its two sources use the same frame numbers
        test = [replace(s, dataset="EndoScene", name=f"{s.dataset}_{s.name}") for s in test]
    return Split(name, train, val, by_dataset(test), absent, synthetic, tuple(notes))


def _pranet(
    root: Path, found: list[tuple[str, Path]], folds: int
) -> tuple[Samples, Samples, list[str]]:
    """PraNet's training and test frames, and notes. Kvasir-SEG may also stand alone."""
    named = benchmarks.named_folders(root)
    notes = [
        f"{path} is named like a benchmark but holds other frames."
        for name, path in named
        if (name, path) not in found
    ]
    kvasir_alone = {name for name, _ in named} == {"Kvasir"}
    if folds and not kvasir_alone:
        raise PolyplabError(
            f"{root}: PraNet's split has test frames of its own; "
            "to cross-validate, set split=within-kvasir or split=clinicdb-videos"
        )
    train: Samples = []
    for name in ["Kvasir"] if kvasir_alone else benchmarks.TRAINING_SETS:
        part = benchmarks.training_set(name, root)
        if not part:
            raise PolyplabError(
                f"{root}: no training frames of {name}; {benchmarks.HOW_TO_GET}. "
                "For one benchmark alone, set split=within-kvasir or split=clinicdb-videos. "
                + " ".join(notes)
            )
        train += part
    if kvasir_alone:
        notes.append("Only Kvasir-SEG is there, so training lacks PraNet's 550 ClinicDB frames.")
    test = [sample for name in TEST_SETS for sample in benchmarks.test_set(name, root)]
    return train, test, notes + unused_note(root, files_of(train + test))


def _separate_videos(train: Samples, test: Samples, seed: int) -> tuple[Samples, Samples]:
    """Draw again, by video, the test frames of each data set that has a video on both sides."""
    training, testing = by_dataset(train), by_dataset(test)
    for name in training.keys() & testing.keys():
        if {s.video for s in training[name]} & {s.video for s in testing[name]}:
            pool = training[name] + testing[name]
            training[name], testing[name] = draw_videos(pool, len(testing[name]), f"test/{seed}")
    return list(chain(*training.values())), list(chain(*testing.values()))


def _clinicdb(
    name: str, pool: Samples, validation: float, seed: int
) -> tuple[Samples, Samples, Samples]:
    """Two splits with the same sizes and the same validation videos, so only the leak differs."""
    count = TEST_SHARE * len(pool)
    pool, val = set_aside(pool, validation * (1 - TEST_SHARE), seed) if validation else (pool, [])
    train, test = draw_videos(pool, count, f"test/{seed}")
    if name == "clinicdb-frames":
        train, test = draw_frames(pool, len(test), seed)
    return train, val, test


def _pool(name: str, root: Path, synthetic: bool) -> Samples:
    """The frames that a split within one set divides. Phantom stills stand in for Kvasir."""
    if synthetic:
        train, test = _phantoms(root)
        pool = [sample for sample in train + test if sample.dataset != UNSEEN]
        return [s for s in pool if (VIDEO_MARK in s.name) != (name == "within-kvasir")]
    pool = benchmarks.load("Kvasir" if name == "within-kvasir" else "CVC-ClinicDB", root)
    return pool + benchmarks.load("CVC-300", root) if name == "within-endoscene" else pool


def _phantoms(root: Path) -> tuple[Samples, Samples]:
    seen = find_pairs(root / SEEN, "synthetic")
    return find_pairs(root / "train", "synthetic"), seen + find_pairs(root / UNSEEN)


def _own(root: Path, folds: int) -> tuple[Samples, Samples, Samples, list[str]]:
    """The parts that a user's folder has, and notes. Without parts, all of it is for training."""
    found = survey(root)
    check_paired(root, found.samples, found.without_mask)
    train = found.parts.get("train") or found.parts.get("all", [])
    val, test, notes = found.parts.get("val", []), found.parts.get("test", []), found.notes
    _check_no_part_is_skipped(root, train, [*found.parts])
    if folds and (val or test):
        raise PolyplabError(
            f"{root} has its own {'test' if test else 'validation'} part, which is never redrawn; "
            "to cross-validate, name a folder without parts, such as its training folder"
        )
    if not test and not folds:
        notes.append(f"{root} has no test part with masks, so a fifth of it is drawn for testing.")
    videos = {sample.video for sample in train}
    if len(videos) == len(train) and not (test or groups_file(root)):
        notes.append(
            "The frames were taken as independent. If some show the same patient, "
            f"list them in {root / GROUPS} (image,group), or the scores will be too high."
        )
    if shared := sorted({group_name(s.video) for s in val + test if s.video in videos}):
        notes.append(
            f"In your split, these groups are in training and outside it: {abridged(shared)}."
        )
    return train, val, test, notes


def _check_no_part_is_skipped(root: Path, train: Samples, parts: list[str]) -> None:
    """No drawn part may replace one that lacks masks, or that only a list or names set apart."""
    top, *below = train[0].image.relative_to(root).parts
    if part_of(top) == "train" and any(map(is_frames_or_masks, below)):
        for path in subfolders(root):
            if part_of(path.name) not in (None, "train", *parts):
                raise PolyplabError(f"{path}: no pairs found; add its masks, or move it away")
    if parts != ["all"]:
        return
    if lists := [path for path in walk(root).others if _PART_LIST.fullmatch(path.name)]:
        raise PolyplabError(
            f"{lists[0]} seems to list a split of your own, but lists are not read; {ADVICE}, "
            "or move the list away to have a split drawn"
        )
    held_out = [sample.name for sample in train if _HELD_OUT.match(sample.name)]
    if 1 < len(held_out) < len(train):
        raise PolyplabError(
            f"{root}: {abridged(held_out, 3)} seem to be your test frames; {ADVICE}, "
            "or rename them to have a split drawn"
        )


def save_split(split: Split, path: Path) -> None:
    """Write a row per frame: its part, data set, name, video and the SHA-256 of its file."""
    rows = [
        (part, s.dataset, s.name, s.video, checksum(s.image))
        for part, samples in split.parts.items()
        for s in samples
    ]
    write_csv(pd.DataFrame(rows, columns=COLUMNS), path)


def read_split(path: Path) -> pd.DataFrame:
    """What `save_split` wrote. The `sha256` is empty in the files of version 0.1.0."""
    has_digests = path.is_file() and b"sha256" in path.read_bytes().partition(b"\n")[0]
    table = read_csv(path, COLUMNS if has_digests else COLUMNS[:-1], [])
    return table.reindex(columns=COLUMNS, fill_value="")
