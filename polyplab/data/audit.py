"""What is in the data, what is wrong with it, and what leaks from one part into another."""

import hashlib
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polyplab.data import benchmarks, splits
from polyplab.data.finder import unused_note
from polyplab.data.io import Masks, read_image
from polyplab.data.pairs import Sample, by_dataset, survey
from polyplab.data.similarity import signature, similar_pairs
from polyplab.errors import PolyplabError
from polyplab.progress import progress_bar
from polyplab.threads import in_threads

_KEY = ["part", "dataset", "name"]
_FRAME_COLUMNS = [*_KEY, "video", "width", "height", "polyp_share", "image", "mask"]
_PARTS = ("train", "val", "test", "all")
Problem = tuple[str, str, str]  # severity, kind and message


@dataclass(frozen=True)
class Audit:
    """Five tables. A "set" is a part (train, val, test or all) of one data set."""

    summary: pd.DataFrame  # a row per set
    frames: pd.DataFrame  # a row per readable pair, with its size and polyp share
    problems: pd.DataFrame  # severity ("error" or "note"), kind, and a message naming the path
    duplicates: pd.DataFrame  # a row per two frames that are identical or look alike
    leaks: pd.DataFrame  # how many frames of a set are also in another, by pixels and by video
    synthetic: bool

    @property
    def errors(self) -> int:
        return int((self.problems["severity"] == "error").sum())


def audit(source: splits.Split | str | Path) -> Audit:
    """Read every frame and mask of a split or a folder, and compare each frame with all others."""
    if not isinstance(source, splits.Split) and (Path(source) / splits.SYNTHETIC_MARKER).is_file():
        source = splits.make_split("pranet", source)
    if isinstance(source, splits.Split):
        parts = source.parts
        problems = [("note", "absent", f"{name}: not found") for name in source.absent]
    else:
        find = _find_benchmarks if benchmarks.folders(source) else _find_own
        parts, problems = find(Path(source))

    samples = [(part, sample) for part in _PARTS for sample in parts.get(part, [])]
    datasets = by_dataset([sample for _, sample in samples])
    readers = {dataset: Masks.of(its_samples) for dataset, its_samples in datasets.items()}
    rows = []
    work = in_threads(lambda item: _read(*item, readers[item[1].dataset]), samples)
    for row, faults in progress_bar(work, "reading", len(samples)):
        rows += [row] if row else []
        problems += faults
    for dataset in {row["dataset"] for row in rows}:
        notes = readers[dataset].notes or ["white on black, so grey above 128 is polyp"]
        problems += [("note", "masks", f"{dataset}: {note}") for note in notes]

    frames, duplicates = pd.DataFrame(rows, columns=_FRAME_COLUMNS), _duplicates(rows)
    table = pd.DataFrame(sorted(set(problems)), columns=["severity", "kind", "message"])
    synthetic = isinstance(source, splits.Split) and source.synthetic
    return Audit(_summary(frames), frames, table, duplicates, _leaks(frames, duplicates), synthetic)


def _find_own(folder: Path) -> tuple[dict[str, list[Sample]], list[Problem]]:
    found = survey(folder)
    problems = [("error", "unpaired", f"{path}: no mask") for path in found.without_mask]
    without_frame = [sample.mask for sample in found.samples if not sample.has_frame]
    problems += [("error", "unpaired", f"{path}: no frame") for path in without_frame]
    parts = {part: [s for s in samples if s.has_frame] for part, samples in found.parts.items()}
    return parts, problems + [("note", "layout", note) for note in found.notes]


def _find_benchmarks(root: Path) -> tuple[dict[str, list[Sample]], list[Problem]]:
    """PraNet's parts of whatever is there. A folder with faults is checked whole, as "all"."""
    parts: dict[str, list[Sample]] = {part: [] for part in _PARTS}
    problems, folders = [], [folder for _, folder in benchmarks.folders(root)]
    for part, load, names in (
        ("train", benchmarks.training_set, benchmarks.TRAINING_SETS),
        ("test", benchmarks.test_set, benchmarks.TEST_SETS),
    ):
        for name in names:
            try:
                samples = load(name, root)
            except PolyplabError as error:
                problems.append(("error", "incomplete", str(error)))
                continue
            parts[part] += samples
            if not samples and root not in folders:
                problems.append(("note", "absent", f"{name}: no {part} frames found"))
    used = {above for sample in parts["train"] + parts["test"] for above in sample.image.parents}
    for folder in (folder for folder in folders if folder not in used):
        found, faults = _find_own(folder)
        parts["all"] += [sample for samples in found.values() for sample in samples]
        problems += faults
    notes = unused_note(root, folders) if root not in folders else []
    return parts, problems + [("note", "layout", note) for note in notes]


def _read(part: str, sample: Sample, masks: Masks) -> tuple[dict[str, Any], list[Problem]]:
    """A pair's row, which is empty if a file is unreadable, and its problems."""
    arrays, problems = [], []
    for read, path in ((read_image, sample.image), (masks.read, sample.mask)):
        try:
            arrays.append(read(path))
        except PolyplabError as error:
            problems.append(("error", "unreadable", str(error)))
    if problems:
        return {}, problems
    image, mask = arrays
    height, width = image.shape[:2]
    if mask.shape != (height, width):
        sizes = f"{mask.shape[1]}x{mask.shape[0]}, but its frame is {width}x{height}"
        problems.append(("error", "size", f"{sample.mask}: {sizes}"))
    if not mask.any():
        problems.append(("note", "empty mask", f"{sample.mask}: marks no polyp"))
    row = {"part": part, **vars(sample), "width": width, "height": height}
    row["polyp_share"] = np.count_nonzero(mask) / mask.size
    row["digest"], row["signature"] = hashlib.sha256(image.data).digest(), signature(image)
    return row, problems


def _summary(frames: pd.DataFrame) -> pd.DataFrame:
    sizes = frames["width"].astype(str) + "x" + frames["height"].astype(str)
    sets = frames.assign(size=sizes).groupby(["part", "dataset"], sort=False)
    return sets.agg(
        frames=("name", "size"),
        videos=("video", "nunique"),
        sizes=("size", "nunique"),
        usual_size=("size", lambda size: size.mode().iloc[0]),
        median_polyp_share=("polyp_share", "median"),
        empty_masks=("polyp_share", lambda share: int((share == 0).sum())),
    ).reset_index()


def _duplicates(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """The later frame comes first, so a test frame stands beside its "other" in training."""
    alike = {(i, j): score for i, j, score in similar_pairs([row["signature"] for row in rows])}
    first: dict[bytes, int] = {}
    for j, row in enumerate(rows):  # blank frames have no signature, yet can be identical
        i = first.setdefault(row["digest"], j)
        if i != j:
            alike[i, j] = 1.0
    table = []
    for (i, j), score in sorted(alike.items(), key=lambda item: -item[1]):
        one, other = [rows[j][column] for column in _KEY], [rows[i][column] for column in _KEY]
        identical = rows[i]["digest"] == rows[j]["digest"]
        same_video = rows[i]["video"] == rows[j]["video"]
        table.append([*one, *other, round(score, 3), identical, same_video, one[:2] != other[:2]])
    flags = ["identical", "same_video", "across_sets"]
    columns = [*_KEY, *(f"other_{column}" for column in _KEY), "similarity", *flags]
    return pd.DataFrame(table, columns=columns).astype(dict.fromkeys(flags, bool))


def _leaks(frames: pd.DataFrame, duplicates: pd.DataFrame) -> pd.DataFrame:
    """Count a set's frames that have a copy, a look-alike, or a frame of their video in another."""
    sets = dict(list(frames.groupby(["part", "dataset"], sort=False)))
    names = ["part", "dataset", "other_part", "other_dataset"]
    shared = dict(list(duplicates.groupby(names)))
    table = []
    for other, one in combinations(sets, 2):
        alike = shared.get((*one, *other), duplicates.iloc[:0])
        counts = [
            alike.loc[alike["identical"], "name"].nunique(),
            alike["name"].nunique(),
            int(sets[one]["video"].isin(sets[other]["video"]).sum()),
        ]
        if any(counts):
            table.append([*one, *other, len(sets[one]), *counts])
    return pd.DataFrame(table, columns=[*names, "frames", "identical", "alike", "same_video"])


def report(result: Audit, limit: int = 20) -> str:
    """The audit as text for a terminal, with at most `limit` lines for each kind of problem."""
    lines = ["Synthetic data.", ""] if result.synthetic else []
    if len(result.summary):
        lines += [result.summary.to_string(index=False, float_format="{:.3f}".format), ""]
    for leak in result.leaks.to_dict("records"):
        lines.append(
            "leak: of the {frames} frames of {dataset} ({part}), {identical} are identical to a "
            "frame of {other_dataset} ({other_part}), {alike} look like one, and {same_video} "
            "share a video with one".format_map(leak)
        )
    within = result.duplicates[~result.duplicates["across_sets"]]
    lines.append(
        f"within sets: {within['identical'].sum()} pair(s) of identical frames, and "
        f"{(~within['identical'] & ~within['same_video']).sum()} more that look alike "
        "but are not known to share a video"
    )
    for (severity, kind), group in result.problems.groupby(["severity", "kind"]):
        lines += [f"{severity}: {kind}: {message}" for message in group["message"][:limit]]
        if len(group) > limit:
            lines.append(f"{severity}: {kind}: and {len(group) - limit} more")
    return "\n".join(lines)
