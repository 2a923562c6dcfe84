"""A user's folder as samples: each frame with its mask, its part of the split and its group."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from polyplab.data import finder, groups, names
from polyplab.data.finder import Dataset, Files, Folders
from polyplab.data.names import VIDEO_MARK, abridged, part_of, without_mask_affix
from polyplab.errors import PolyplabError

ADVICE = "arrange the pairs as train/, val/ and test/, with a subfolder for each test set"


@dataclass(frozen=True)
class Sample:
    """A frame and its mask. Frames that share a `video` (or a patient) are not independent.

    Scoring needs no frames. Where there is none, `image` is the mask's own file.
    """

    dataset: str
    name: str
    image: Path
    mask: Path
    video: str

    @property
    def has_frame(self) -> bool:
        return self.image != self.mask


class Survey(NamedTuple):
    """A folder's samples by part: "train", "val" and "test", or "all" if it is not divided."""

    parts: dict[str, list[Sample]]
    without_mask: list[Path]
    notes: list[str]

    @property
    def samples(self) -> list[Sample]:
        return [sample for samples in self.parts.values() for sample in samples]


def find_pairs(folder: str | Path, dataset: str | None = None) -> list[Sample]:
    """Every frame of a folder with its mask, in natural order. An unpaired file is an error."""
    found = survey(Path(folder), dataset)
    check_paired(Path(folder), found.samples, found.without_mask)
    return found.samples


def survey(folder: Path, dataset: str | None = None) -> Survey:
    """All that a user's folder holds, paired or not. An unclear layout is an error."""
    found, others = finder.find_datasets(folder)
    # Masks with no frames at all, such as a folder of results, go unused unless they are a part.
    datasets = [d for d in with_masks(found) if d.frames or any(map(part_of, d.folders))]
    if not any(each.frames for each in datasets):
        raise _no_pairs(folder, found, others)
    table = groups.groups_file(folder)
    result = _survey(folder, datasets, dataset or folder.resolve().name, table)
    used = [*files_of(result.samples), *result.without_mask, table]
    return result._replace(notes=result.notes + finder.unused_note(folder, used))


def find_test_sets(
    folder: Path, dataset: str, table: Path | None = None
) -> tuple[dict[str, list[Sample]], list[str]]:
    """The masks to score against, by test set, and notes. They need no frames beside them.

    They are the test part, if the folder has one. `table` is a groups.csv from further up.
    """
    datasets = with_masks(finder.find_datasets(folder)[0]) or [_folder_of_masks(folder)]
    table = groups.groups_file(folder) or table
    parts, _, notes = _survey(folder, datasets, dataset, table)
    scored = parts.get("test") or parts.get("all")
    sets = by_dataset(scored) if scored else parts
    used = [path for samples in sets.values() for path in files_of(samples)]
    return sets, notes + finder.unused_note(folder, [*used, table])


def find_masks(folder: str | Path) -> Files:
    """The masks of a mask folder or of one data set's folder, by the names of their frames."""
    sets, _ = find_test_sets(Path(folder), "masks")
    if len(sets) > 1:
        raise PolyplabError(f"{folder} holds several sets ({abridged(sets)}); name one of them")
    return {sample.name: sample.mask for samples in sets.values() for sample in samples}


def by_dataset(samples: list[Sample]) -> dict[str, list[Sample]]:
    sets: dict[str, list[Sample]] = {}
    for sample in samples:
        sets.setdefault(sample.dataset, []).append(sample)
    return sets


def files_of(samples: list[Sample]) -> list[Path]:
    return [path for sample in samples for path in (sample.image, sample.mask)]


def with_masks(datasets: list[Dataset]) -> list[Dataset]:
    """The data sets that have masks. One inside another, such as a backup, is left out."""
    taken = {each.folders for each in datasets if each.masks}

    def is_nested(folders: Folders) -> bool:
        outer = [depth for depth in range(len(folders)) if folders[:depth] in taken]
        return bool(outer) and not any(map(part_of, folders[max(outer) :]))

    return [each for each in datasets if each.masks and not is_nested(each.folders)]


def pair(files: Dataset) -> tuple[list[Sample], list[Path]]:
    """A sample for each mask, still without its video, and the frames that have no mask."""
    frames = {name: path for name, path in files.frames.items() if not finder.is_video(path.name)}
    masks = names.match(frames, files.masks)
    samples = [Sample(files.name, name, frames[name], mask, "") for name, mask in masks.items()]
    used = set(masks.values())
    spare = {name: path for name, path in files.masks.items() if path not in used}
    # A mask without a frame stands in for it. "7_mask" is then called "7", unless that is taken.
    uses = Counter([*masks, *map(without_mask_affix, spare)])
    for name, mask in spare.items():
        frame_name = without_mask_affix(name) if uses[without_mask_affix(name)] == 1 else name
        samples.append(Sample(files.name, frame_name, image=mask, mask=mask, video=""))
    return samples, [path for name, path in frames.items() if name not in masks]


def check_paired(folder: Path, samples: list[Sample], without_mask: list[Path]) -> None:
    """Refuse frames without a mask and masks without a frame."""
    unpaired = {
        "frame(s) without a mask": without_mask,
        "mask(s) without a frame": [sample.mask for sample in samples if not sample.has_frame],
    }
    faults = []
    for fault, paths in unpaired.items():
        labels = [names.short_path(path.relative_to(folder)).as_posix() for path in paths]
        faults += [f"{len(paths)} {fault} ({abridged(labels)})"] if paths else []
    if faults:
        raise PolyplabError(f"{folder}: {' and '.join(faults)}")


def _survey(folder: Path, datasets: list[Dataset], root: str, table: Path | None) -> Survey:
    """Pair the data sets' files, and give each sample its part, its name and its group."""
    found, patients = Survey({}, [], []), []
    for files, part, dataset, patient in _assign_parts(folder, datasets, root):
        samples, without_mask = pair(files)
        frames = [VIDEO_MARK.join((*patient, sample.name)) for sample in samples]
        videos = groups.groups_by_name(frames, root, dataset, part, len(patient))
        found.parts.setdefault(part, []).extend(
            Sample(dataset, name, sample.image, sample.mask, video)
            for sample, name, video in zip(samples, frames, videos, strict=True)
        )
        found.without_mask.extend(without_mask)
        patients += [files.name] if patient else []
    if table:
        group_of, spare = groups.read_groups(table, {s.mask: s.image for s in found.samples})
        for samples in found.parts.values():
            samples[:] = [replace(s, video=f"{root}/{group_of[s.mask]}") for s in samples]
        if spare and table.parent == folder:
            found.notes.append(f"{table}: {len(spare)} row(s) have no frame: {abridged(spare)}.")
    elif patients:
        listed = abridged(patients, 3)
        found.notes.append(f"Each of these folders was taken as one patient: {listed}.")
    return found


def _assign_parts(
    folder: Path, datasets: list[Dataset], root: str
) -> Iterator[tuple[Dataset, str, str, Folders]]:
    """Each data set with its part, the name that it is scored under, and its patient's folders."""
    levels = zip(*(each.folders for each in datasets), strict=False)
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))  # folders around all
    members, part_folders = defaultdict(list), defaultdict(set)
    for each in datasets:
        part_folder = next(filter(part_of, each.folders[shared:]), "")
        part = part_of(part_folder) or "all"
        other_folders = tuple(name for name in each.folders[shared:] if name != part_folder)
        members[part].append((each, other_folders))
        part_folders[part].add(part_folder)
    if list(members) != ["all"]:
        _check_parts(folder, part_folders, [each.name for each, _ in members.pop("all", [])])
    # Folders in test/ are test sets. They are patients if train/ has several, all named otherwise.
    in_train = {other_folders for _, other_folders in members.get("train", [])}
    in_test = {other_folders for _, other_folders in members.get("test", [])}
    one_test_folder = len(part_folders["test"]) == 1
    tests_patients = len(in_train) > 1 and one_test_folder and in_train.isdisjoint(in_test)
    for part, sets in members.items():
        for each, other_folders in sets:
            if part == "test" and len(sets) > 1 and not tests_patients:
                name = "-".join(other_folders if one_test_folder else each.folders[shared:])
                yield each, part, name or root, ()
            else:
                yield each, part, root, other_folders if len(sets) > 1 or len(in_train) > 1 else ()


def _check_parts(folder: Path, part_folders: dict[str, set[str]], others: list[str]) -> None:
    """Refuse an unclear split. Beside both train and test, the `others` merely go unused."""
    for part in ("train", "val"):
        if len(part_folders[part]) > 1:
            both = " and ".join(sorted(part_folders[part]))
            raise PolyplabError(f"{folder}: {both} could each be the {part} part; {ADVICE}")
    if not part_folders["train"]:
        found = abridged(sorted(part_folders["val"] | part_folders["test"]))
        raise PolyplabError(f"{folder} has {found} but no training part; {ADVICE}")
    if others and not part_folders["test"]:
        raise PolyplabError(
            f"{folder}: is {abridged(others)} for training or for testing? To say, {ADVICE}"
        )


def _no_pairs(folder: Path, datasets: list[Dataset], others: list[Path]) -> PolyplabError:
    yolo = {f"{path.stem}.txt" for each in datasets for path in each.frames.values()}
    labels = [p.name for p in others if p.suffix.lower() in (".json", ".xml") or p.name in yolo]
    if labels and not with_masks(datasets):
        return PolyplabError(
            f"{folder} has no masks, but files that may be annotations ({abridged(labels, 3)}); "
            "make masks of them with `polyplab data import LABELS --images DIR --out DIR`"
        )
    return PolyplabError(
        f"{folder}: no pairs found; expected images/ and masks/ holding files of the same names. "
        "For the benchmarks, run `polyplab data fetch`"
    )


def _folder_of_masks(folder: Path) -> Dataset:
    """A folder with no `masks/` in it is itself one of masks, and its subfolders are videos."""
    masks = finder.tree_of(folder, finder.walk(folder).images)
    if not masks or finder.without_frame_folders(masks) != masks:
        raise PolyplabError(f"{folder}: no masks found; expected image files, or a masks/ folder")
    frames: Files = {}
    # The frames in an `images/` beside it show whether the masks lack an EXIF rotation.
    for beside in finder.subfolders(folder.parent) if names.is_mask_folder(folder.name) else []:
        if names.is_frame_folder(beside.name):
            frames = finder.by_name(
                finder.tree_of(beside, finder.walk(beside).images), allow_clashes=True
            )
    return Dataset((), frames, finder.by_name(masks))
