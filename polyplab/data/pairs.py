"""A user's folder as samples: each frame with its mask, its part of the split and its group."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from polyplab.data.catalog import canonical, holds_benchmark, video_of
from polyplab.data.finder import (
    FRAME_FOLDER,
    Dataset,
    Files,
    Found,
    Place,
    find_datasets,
    is_named,
    is_role,
    is_video,
    part_of,
    subfolders,
    unused_note,
)
from polyplab.data.groups import group_in_name, groups_file, read_groups
from polyplab.data.names import VIDEO_MARK, abridged, match, unmasked
from polyplab.errors import PolyplabError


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


@dataclass
class Survey:
    """A folder's samples by part: "train", "val" and "test", or "all" if it is not divided."""

    parts: dict[str, list[Sample]] = field(default_factory=dict)
    without_mask: list[Path] = field(default_factory=list)
    without_frame: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Source:
    """One data set that the finder found, and what it is within the user's folder."""

    files: Dataset
    part: str
    dataset: str  # the name of the test set, or else of the folder
    patient: Place  # the folders that tell it from the other sources of its part

    def name(self, stem: str) -> str:
        return VIDEO_MARK.join((*self.patient, stem))

    def videos(self, stems: list[str], root: str) -> list[str]:
        """A video may span the parts, but two stills of one name in two parts are unrelated."""
        benchmark = canonical(self.dataset)
        if benchmark and not self.patient and holds_benchmark(benchmark, stems):
            return [video_of(benchmark, stem) for stem in stems]
        stills = self.dataset if self.part == "all" else f"{self.dataset}-{self.part}"
        groups = [group_in_name(stem, self.patient) for stem in stems]
        return [
            f"{root}/{group}" if group else f"{stills}/{stem}"
            for stem, group in zip(stems, groups, strict=True)
        ]


def with_masks(found: Found) -> list[Dataset]:
    """The data sets that have masks. One inside another, such as a backup, is left out."""
    datasets = [each for each in found.datasets if each.masks]
    places = {each.place for each in datasets}

    def is_nested(place: Place) -> bool:
        return any(
            place[:i] in places and not any(map(part_of, place[i:])) for i in range(len(place))
        )

    return [each for each in datasets if not is_nested(each.place)]


def _sources(folder: Path, datasets: list[Dataset], root: str) -> list[_Source]:
    """Give each data set its part. Those beside a whole split of train and test are left out."""
    levels = zip(*(each.place for each in datasets), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))  # folders around all
    parts: dict[str, dict[Place, Dataset]] = defaultdict(dict)
    part_folders: dict[str, set[str]] = defaultdict(set)
    for each in datasets:
        named = next((name for name in each.place[shared:] if part_of(name)), "")
        parts[part_of(named) or "all"][each.place[shared:]] = each
        part_folders[part_of(named) or "all"].add(named)
    if list(parts) != ["all"]:
        _check_parts(folder, parts, part_folders)
        parts.pop("all", None)

    def patient(place: Place, part: str) -> Place:
        return tuple(name for name in place if name not in part_folders[part])

    # Folders in test/ are test sets, unless train/ also has several and they go by other names.
    trained = {patient(place, "train") for place in parts.get("train", ())}
    tested = {patient(place, "test") for place in parts.get("test", ())}
    by_patient = len(trained) > 1 and len(part_folders["test"]) < 2 and not trained & tested
    sources = []
    for part, members in parts.items():
        for place, each in members.items():
            if part == "test" and len(members) > 1 and not by_patient:
                name = "-".join(patient(place, part) if len(part_folders[part]) == 1 else place)
                sources.append(_Source(each, part, name or root, ()))
            else:
                several = len(members) > 1 or len(trained) > 1
                sources.append(_Source(each, part, root, patient(place, part) if several else ()))
    return sources


def _check_parts(
    folder: Path, parts: dict[str, dict[Place, Dataset]], part_folders: dict[str, set[str]]
) -> None:
    advice = "arrange the pairs as train/, val/ and test/, with a subfolder for each test set"
    for part in ("train", "val"):
        if len(part_folders[part]) > 1:
            both = " and ".join(sorted(part_folders[part]))
            raise PolyplabError(f"{folder}: {both} could each be the {part} part; {advice}")
    if "train" not in parts:
        names = abridged(sorted(part_folders["val"] | part_folders["test"]))
        raise PolyplabError(f"{folder} has {names} but no training part; {advice}")
    if "all" in parts and "test" not in parts:
        names = abridged(each.name for each in parts["all"].values())
        raise PolyplabError(f"{folder}: is {names} for training or for testing? To say, {advice}")


def pair(files: Dataset, result: Survey) -> list[tuple[str, Path, Path]]:
    """The name, frame and mask of each pair. Unpaired files are added to `result`."""
    frames = {name: path for name, path in files.frames.items() if not is_video(path)}
    masks = match(frames, files.masks)
    used = set(masks.values())
    result.without_mask += [path for name, path in frames.items() if name not in masks]
    result.without_frame += [path for path in files.masks.values() if path not in used]
    return [(name, frames[name], mask) for name, mask in masks.items()]


def check_paired(folder: Path, result: Survey) -> None:
    def label(path: Path) -> str:
        return "/".join(name for name in path.relative_to(folder).parts if not is_role(name))

    kinds = ("frame(s) without a mask", "mask(s) without a frame")
    unpaired = [
        f"{len(paths)} {kind} ({abridged(map(label, paths))})"
        for kind, paths in zip(kinds, (result.without_mask, result.without_frame), strict=True)
        if paths
    ]
    if unpaired:
        raise PolyplabError(f"{folder}: {' and '.join(unpaired)}")


def survey(folder: str | Path, dataset: str | None = None) -> Survey:
    """All that a user's folder holds. Unpaired files are listed; an unclear layout is an error."""
    folder, result = Path(folder), Survey()
    found, root = find_datasets(folder), dataset or folder.resolve().name
    if not any(each.frames for each in with_masks(found)):
        raise _no_pairs(folder, found)
    sources = _sources(folder, with_masks(found), root)
    samples: list[tuple[str, Sample]] = []
    for source in sources:
        pairs = pair(source.files, result)
        videos = source.videos([name for name, _, _ in pairs], root)
        for (name, image, mask), video in zip(pairs, videos, strict=True):
            sample = Sample(source.dataset, source.name(name), image, mask, video)
            samples.append((source.part, sample))
    used = [path for _, sample in samples for path in (sample.image, sample.mask)]
    if table := groups_file(folder):
        groups, spare = read_groups(table, [sample.image for _, sample in samples])
        samples = [
            (part, replace(sample, video=f"{root}/{group}"))
            for (part, sample), group in zip(samples, groups, strict=True)
        ]
        used.append(table)
        if spare:
            result.notes.append(f"{table}: {len(spare)} row(s) have no frame: {abridged(spare)}.")
    elif patients := dict.fromkeys("/".join(each.patient) for each in sources if each.patient):
        result.notes.append(f"Each of these folders is one group: {abridged(patients, 3)}.")
    for part, sample in samples:
        result.parts.setdefault(part, []).append(sample)
    result.notes += unused_note(folder, used + result.without_mask + result.without_frame)
    return result


def _no_pairs(folder: Path, found: Found) -> PolyplabError:
    stems = {path.stem for each in found.datasets for path in each.frames.values()}
    labels = [
        path.relative_to(folder).as_posix()
        for path in found.unused
        if path.suffix.lower() in (".json", ".xml")
        or (path.suffix == ".txt" and path.stem in stems)
    ]
    if labels and not with_masks(found):
        return PolyplabError(
            f"{folder} has no masks, but files that may be annotations ({abridged(labels, 3)}); "
            "make masks of them with `polyplab data import LABELS --images DIR --out DIR`"
        )
    return NoPairsError(
        f"{folder}: no pairs found; expected images/ and masks/ holding files of the same names"
    )


def find_pairs(folder: str | Path, dataset: str | None = None) -> list[Sample]:
    """Every frame of a folder with its mask, in natural order. An unpaired file is an error."""
    result = survey(folder, dataset)
    check_paired(Path(folder), result)
    return [sample for samples in result.parts.values() for sample in samples]


def find_truths(folder: Path, dataset: str) -> tuple[dict[str, list[Truth]], list[str]]:
    """The masks to score against by test set, and notes. They need no frames beside them.

    These are the test part of a divided folder, and else all its masks.
    """
    found = find_datasets(folder)
    sources = _sources(folder, with_masks(found) or [_bare_masks(folder, found)], dataset)
    truths: list[tuple[str, Truth]] = []
    for source in [each for each in sources if each.part == "test"] or sources:
        uses = Counter(map(unmasked, source.files.masks))
        masks = {
            unmasked(name) if uses[unmasked(name)] == 1 else name: path
            for name, path in source.files.masks.items()
        }
        frames = {name: path for name, path in source.files.frames.items() if not is_video(path)}
        images = {mask: frames[name] for name, mask in match(frames, masks).items()}
        name = source.dataset if source.part in ("all", "test") else source.part
        for (stem, mask), video in zip(
            masks.items(), source.videos([*masks], dataset), strict=True
        ):
            truths.append((name, Truth(source.name(stem), mask, video, images.get(mask))))
    used = [path for _, truth in truths for path in (truth.mask, truth.image) if path]
    if table := groups_file(folder):
        groups, _ = read_groups(table, [truth.image or truth.mask for _, truth in truths])
        truths = [
            (name, truth._replace(video=f"{dataset}/{group}"))
            for (name, truth), group in zip(truths, groups, strict=True)
        ]
        used.append(table)
    sets: dict[str, list[Truth]] = {}
    for name, truth in truths:
        sets.setdefault(name, []).append(truth)
    return sets, unused_note(folder, used)


def _bare_masks(folder: Path, found: Found) -> Dataset:
    """A folder with no `masks/` in it is itself one of masks, and its subfolders are videos."""
    files = found.datasets[0].frames if found.datasets else {}
    masks = {name: path for name, path in files.items() if not is_video(path)}
    if not masks or any(is_named(FRAME_FOLDER, path.name) for path in subfolders(folder)):
        raise PolyplabError(f"{folder}: no masks found; expected image files, or a masks/ folder")
    for name, path in masks.items():
        if name.endswith(path.suffix) and (other := masks.get(name.removesuffix(path.suffix))):
            raise PolyplabError(f"{other} and {path} share one name; keep one of them")
    return Dataset((), {}, masks)


def find_masks(folder: str | Path) -> Files:
    """The masks of a mask folder or of one data set's folder, by name without any mask affix."""
    sets, _ = find_truths(Path(folder), "masks")
    if len(sets) > 1:
        raise PolyplabError(f"{folder} holds several sets ({abridged(sets)}); name one of them")
    return {truth.name: truth.mask for truths in sets.values() for truth in truths}
