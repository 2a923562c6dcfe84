"""A user's folder as samples: each frame with its mask, its part of the split and its group."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from polyplab.data import finder
from polyplab.data.finder import Dataset, Files, Found, Place, part_of
from polyplab.data.groups import groups_file, read_groups, videos_by_name
from polyplab.data.names import VIDEO_MARK, abridged, match, unmasked
from polyplab.errors import PolyplabError

_ADVICE = "arrange the pairs as train/, val/ and test/, with a subfolder for each test set"


class NoPairsError(PolyplabError):
    """A folder is not a data set at all, as opposed to one with a fault."""


@dataclass(frozen=True)
class Sample:
    """A frame and its mask. Frames that share a `video` (or a patient) are not independent."""

    dataset: str
    name: str
    image: Path
    mask: Path
    video: str


class Truth(NamedTuple):
    """What scoring needs of a sample. A folder of masks alone has no `image`."""

    name: str
    mask: Path
    video: str
    image: Path | None = None


class Survey(NamedTuple):
    """A folder's samples by part: "train", "val" and "test", or "all" if it is not divided."""

    parts: dict[str, list[Sample]]
    without_mask: list[Path]
    without_frame: list[Path]
    notes: list[str]


def find_pairs(folder: str | Path, dataset: str | None = None) -> list[Sample]:
    """Every frame of a folder with its mask, in natural order. An unpaired file is an error."""
    found = survey(folder, dataset)
    check_paired(Path(folder), found.without_mask, found.without_frame)
    return [sample for samples in found.parts.values() for sample in samples]


def survey(folder: str | Path, dataset: str | None = None) -> Survey:
    """All that a user's folder holds. Unpaired files are listed; an unclear layout is an error."""
    folder, found = Path(folder), finder.find_datasets(folder)
    # Masks with no frames at all, such as a folder of results, go unused unless they are a part.
    datasets = [each for each in with_masks(found) if each.frames or any(map(part_of, each.place))]
    if not any(each.frames for each in datasets):
        raise _no_pairs(folder, found)
    table = groups_file(folder)
    rows, frames, notes = _rows(folder, datasets, dataset or folder.resolve().name, table)
    parts = defaultdict(list)
    for part, name, truth in rows:
        if truth.image:
            parts[part].append(Sample(name, truth.name, truth.image, truth.mask, truth.video))
    masks = [truth.mask for *_, truth in rows if not truth.image]
    used = [path for *_, truth in rows for path in (truth.image, truth.mask)]
    notes += finder.unused_note(folder, [*used, *frames, table])
    return Survey(dict(parts), frames, masks, notes)


def find_truths(
    folder: Path, dataset: str, table: Path | None = None
) -> tuple[dict[str, list[Truth]], list[str]]:
    """The masks to score against, by test set, and notes. They need no frames beside them.

    They are the test part, if the folder has one. `table` is a groups.csv from further up.
    """
    found, table = finder.find_datasets(folder), groups_file(folder) or table
    rows, _, notes = _rows(folder, with_masks(found) or [_bare_masks(folder)], dataset, table)
    sets = defaultdict(list)
    for part, name, truth in [row for row in rows if row[0] == "test"] or rows:
        sets[name if part in ("all", "test") else part].append(truth)
    used = [path for truths in sets.values() for t in truths for path in (t.image, t.mask)]
    return dict(sets), notes + finder.unused_note(folder, [*used, table])


def find_masks(folder: str | Path) -> Files:
    """The masks of a mask folder or of one data set's folder, by the names of their frames."""
    sets, _ = find_truths(Path(folder), "masks")
    if len(sets) > 1:
        raise PolyplabError(f"{folder} holds several sets ({abridged(sets)}); name one of them")
    return {truth.name: truth.mask for truths in sets.values() for truth in truths}


def with_masks(found: Found) -> list[Dataset]:
    """The data sets that have masks. One inside another, such as a backup, is left out."""
    datasets = [each for each in found.datasets if each.masks]
    places = {each.place for each in datasets}

    def is_nested(place: Place) -> bool:
        depths = [depth for depth in range(len(place)) if place[:depth] in places]
        return any(not any(map(part_of, place[depth:])) for depth in depths)

    return [each for each in datasets if not is_nested(each.place)]


def pair(files: Dataset) -> tuple[dict[str, tuple[Path | None, Path]], list[Path]]:
    """Each mask with its frame (or None) by the frame's name, and the frames without a mask."""
    frames = {name: path for name, path in files.frames.items() if not finder.is_video(path)}
    masks = match(frames, files.masks)
    pairs: dict[str, tuple[Path | None, Path]] = {n: (frames[n], masks[n]) for n in masks}
    used = set(masks.values())
    spare = {name: path for name, path in files.masks.items() if path not in used}
    uses = Counter(map(unmasked, spare))
    for name, path in spare.items():
        pairs[unmasked(name) if uses[unmasked(name)] == 1 else name] = (None, path)
    return pairs, [path for name, path in frames.items() if name not in masks]


def check_paired(folder: Path, frames: list[Path], masks: list[Path]) -> None:
    """Refuse frames without a mask and masks without a frame."""

    def label(path: Path) -> str:
        return "/".join(name for name in path.relative_to(folder).parts if not finder.is_role(name))

    kinds = {"frame(s) without a mask": frames, "mask(s) without a frame": masks}
    if faults := [f"{len(p)} {kind} ({abridged(map(label, p))})" for kind, p in kinds.items() if p]:
        raise PolyplabError(f"{folder}: {' and '.join(faults)}")


def _rows(
    folder: Path, datasets: list[Dataset], root: str, table: Path | None
) -> tuple[list[tuple[str, str, Truth]], list[Path], list[str]]:
    """The part, data set and truth of each mask; the frames without a mask; and notes."""
    rows, without_mask, patients = [], [], []
    for files, part, dataset, patient in _arrange(folder, datasets, root):
        pairs, unpaired = pair(files)
        videos = videos_by_name(list(pairs), patient, root, dataset, part)
        for (name, (image, mask)), video in zip(pairs.items(), videos, strict=True):
            rows.append(
                (part, dataset, Truth(VIDEO_MARK.join((*patient, name)), mask, video, image))
            )
        without_mask += unpaired
        patients += [files.name] if patient else []
    if not table:
        note = f"Each of these folders was taken as one patient: {abridged(patients, 3)}."
        return rows, without_mask, [note] if patients else []
    groups, spare = read_groups(table, [truth.image or truth.mask for *_, truth in rows])
    rows = [
        (part, dataset, truth._replace(video=f"{root}/{group}"))
        for (part, dataset, truth), group in zip(rows, groups, strict=True)
    ]
    note = f"{table}: {len(spare)} row(s) have no frame: {abridged(spare)}."
    return rows, without_mask, [note] if spare and table.parent == folder else []


def _arrange(
    folder: Path, datasets: list[Dataset], root: str
) -> Iterator[tuple[Dataset, str, str, Place]]:
    """Each data set with its part, the name that it is scored under, and its patient's folders."""
    levels = zip(*(each.place for each in datasets), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))  # folders around all
    parts, part_folders = defaultdict(list), defaultdict(set)
    for each in datasets:
        named = next((name for name in each.place[shared:] if part_of(name)), "")
        part = part_of(named) or "all"
        parts[part].append((each, tuple(name for name in each.place[shared:] if name != named)))
        part_folders[part].add(named)
    if list(parts) != ["all"]:
        _check_parts(folder, part_folders, [each.name for each, _ in parts.pop("all", [])])
    # Folders in test/ are test sets, unless train/ too has several, and all under other names.
    training, testing = ({rest for _, rest in parts.get(part, [])} for part in ("train", "test"))
    one_test_folder = len(part_folders["test"]) == 1
    by_patient = len(training) > 1 and one_test_folder and training.isdisjoint(testing)
    for part, members in parts.items():
        for each, rest in members:
            if part == "test" and len(members) > 1 and not by_patient:
                name = "-".join(rest if one_test_folder else each.place[shared:])
                yield each, part, name or root, ()
            else:
                yield each, part, root, rest if len(members) > 1 or len(training) > 1 else ()


def _check_parts(folder: Path, part_folders: dict[str, set[str]], others: list[str]) -> None:
    """Beside a whole split of train and test, the `others` merely go unused."""
    for part in ("train", "val"):
        if len(part_folders[part]) > 1:
            both = " and ".join(sorted(part_folders[part]))
            raise PolyplabError(f"{folder}: {both} could each be the {part} part; {_ADVICE}")
    if not part_folders["train"]:
        names = abridged(sorted(part_folders["val"] | part_folders["test"]))
        raise PolyplabError(f"{folder} has {names} but no training part; {_ADVICE}")
    if others and not part_folders["test"]:
        raise PolyplabError(
            f"{folder}: is {abridged(others)} for training or for testing? To say, {_ADVICE}"
        )


def _no_pairs(folder: Path, found: Found) -> PolyplabError:
    yolo = {f"{path.stem}.txt" for each in found.datasets for path in each.frames.values()}
    labels = [
        p.name for p in found.unused if p.suffix.lower() in (".json", ".xml") or p.name in yolo
    ]
    if labels and not with_masks(found):
        return PolyplabError(
            f"{folder} has no masks, but files that may be annotations ({abridged(labels, 3)}); "
            "make masks of them with `polyplab data import LABELS --images DIR --out DIR`"
        )
    return NoPairsError(
        f"{folder}: no pairs found; expected images/ and masks/ holding files of the same names"
    )


def _bare_masks(folder: Path) -> Dataset:
    """A folder with no `masks/` in it is itself one of masks, and its subfolders are videos."""
    files = finder.scan(folder).placed()
    if not files or finder.without_frame_folders(files) != files:
        raise PolyplabError(f"{folder}: no masks found; expected image files, or a masks/ folder")
    return Dataset((), {}, finder.by_name(files))
