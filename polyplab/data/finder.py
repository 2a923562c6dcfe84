"""The one walk over a folder: which files are frames, which are masks, and which go unused."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from polyplab.data.catalog import canonical, same_set
from polyplab.data.names import (
    IMAGE_SUFFIX,
    VIDEO_MARK,
    abridged,
    letters_and_digits,
    natural,
    pairing_key,
    unmasked,
)
from polyplab.errors import PolyplabError

VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".flv"}
VIDEO_SUFFIXES |= {".ogv", ".mpg", ".mpeg", ".m2v", ".vob", ".ts", ".mts", ".m2t", ".m2ts", ".mxf"}
VIDEO_SUFFIXES |= {".dv"}
PREDICT_INDEX = "inputs.json"  # marks an output folder of `polyplab predict`
LITTER = (".", "~$", "__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")
LITTER_FILES = ("Thumbs.db", "desktop.ini")
FRAME_FOLDER = re.compile("images?|imgs?|originals?|frames?|jpegimages")
MASK_FOLDER = re.compile(
    "masks?|gts?|groundtruths?|labels?|annotations?|segmentationclass|segmentations?"
)
_PART = re.compile("(train|val|test)(?:ing|id|idation)?(?:data)?(?:sets?)?")
_VAGUE = re.compile("masks?|maps|gt|groundtruth|labels|predictions|preds?")
_NNUNET_PARTS = {"Tr": "train", "Ts": "test"}

Place = tuple[str, ...]  # the names of the folders between the root and a file
Files = dict[str, Path]  # by name, which is "subfolder__stem" for a file in a subfolder
Placed = list[tuple[Place, Path]]
PhotoCheck = Callable[[Path], bool]


@dataclass(eq=False)
class Listing:
    """What a folder holds, in natural order."""

    path: Path
    images: list[Path] = field(default_factory=list)
    videos: list[Path] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)
    folders: list["Listing"] = field(default_factory=list)

    def descend(self, place: Place = ()) -> Iterator[tuple[Place, "Listing"]]:
        """This folder and all below it, each with its place."""
        yield place, self
        for inner in self.folders:
            yield from inner.descend(self.place_of(inner, place))

    def place_of(self, inner: "Listing", place: Place) -> Place:
        """Unpacking an archive often doubles a folder, as in `train/train/`. It counts once."""
        name = inner.path.name.removesuffix(".frames")  # `predict`'s folder for a video
        doubled = name == self.path.name and (len(self.folders) == 1 or is_role(name))
        return place if doubled else (*place, name)

    def files(self) -> list[Path]:
        return [path for _, f in self.descend() for path in f.images + f.videos + f.others]

    def placed(self, videos: bool = False) -> Placed:
        """Every image at any depth with its place, and on request every video."""
        return [
            (place, path)
            for place, folder in self.descend()
            for path in folder.images + (folder.videos if videos else [])
        ]


@dataclass(frozen=True)
class Dataset:
    """Frames and masks that belong together, each under its own name. `names.match` pairs them."""

    place: Place
    frames: Files
    masks: Files
    name: str = ""


class Found(NamedTuple):
    datasets: list[Dataset]
    unused: list[Path]  # the files that are neither images nor videos


def is_video(path: str | Path) -> bool:
    return "." + str(path).rpartition(".")[2].lower() in VIDEO_SUFFIXES


def is_named(pattern: re.Pattern[str], folder: str) -> bool:
    return bool(pattern.fullmatch(letters_and_digits(folder)))


def is_role(folder: str) -> bool:
    """Whether a folder's name says only what it holds, as `images` and `Ground Truth` do."""
    return is_named(FRAME_FOLDER, folder) or is_named(MASK_FOLDER, folder)


def part_of(folder: str) -> str | None:
    """The part (train, val or test) in a name such as `Valid`, `test_A` and `TrainDataset`."""
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", folder)
    parts = {found[1] for word in words if (found := _PART.fullmatch(word.lower()))}
    return parts.pop() if len(parts) == 1 else None


def entries(folder: Path) -> list[os.DirEntry[str]]:
    if not folder.is_dir():
        raise PolyplabError(f"{folder}: {'not a' if folder.exists() else 'no such'} folder")
    try:
        with os.scandir(folder) as found:
            return [entry for entry in found if not entry.name.startswith(LITTER + LITTER_FILES)]
    except OSError as error:
        raise PolyplabError(f"{folder}: cannot be listed: {error.strerror}") from None


def subfolders(folder: str | Path) -> list[Path]:
    """A folder's subfolders in natural order, without system litter."""
    names = [entry.name for entry in entries(Path(folder)) if entry.is_dir()]
    return [Path(folder, name) for name in sorted(names, key=natural)]


def scan(folder: Path, maps: bool = False, above: tuple[Path, ...] = ()) -> Listing:
    """List a folder and its subfolders. An output folder of `predict` is not entered.

    With `maps`, such an output folder stands for its `maps/`, and `.npy` files count as images.
    """
    predicted = maps and (folder / PREDICT_INDEX).is_file() and (folder / "maps").is_dir()
    source = folder / "maps" if predicted else folder
    above, found = (*above, folder.resolve()), entries(source)
    listing = _listing(folder, [source / entry.name for entry in found if not entry.is_dir()], maps)
    for name in sorted((entry.name for entry in found if entry.is_dir()), key=natural):
        if not maps and (source / name / PREDICT_INDEX).exists():
            listing.others.append(source / name)
        elif (source / name).resolve() not in above:  # a link may lead back up
            listing.folders.append(scan(source / name, maps, above))
    return listing


def _listing(folder: Path, files: list[Path], maps: bool = False) -> Listing:
    """Sort the files of one folder into images, videos and others."""
    listing = Listing(folder)
    named = [(path.stem, path.suffix.lower(), path) for path in files]
    stems = {stem for stem, suffix, _ in named if IMAGE_SUFFIX.match(suffix)}
    for stem, suffix, path in sorted(named, key=lambda item: (natural(item[0]), item[1])):
        is_contour = stem[:2] == "cp" and stem[2:].isdecimal() and stem[1:] in stems  # of ColonDB
        is_array = maps and suffix == ".npy" and stem not in stems
        if is_array or (IMAGE_SUFFIX.match(suffix) and not is_contour):
            listing.images.append(path)
        else:
            (listing.videos if is_video(suffix) else listing.others).append(path)
    return listing


def _listing_of(folder: Path, files: list[Path]) -> Listing:
    """What `scan` would give if the folder held just these files."""
    depth, below = len(folder.parts), defaultdict(list)
    for path in files:
        below[path.parts[depth] if len(path.parts) > depth + 1 else ""].append(path)
    listing = _listing(folder, below.pop("", []))
    listing.folders = [_listing_of(folder / n, below[n]) for n in sorted(below, key=natural)]
    return listing


def walk(folder: str | Path) -> Listing:
    """All images, videos and other files under a folder, as if they lay directly in it."""
    whole = Listing(Path(folder))
    for _, inner in scan(Path(folder)).descend():
        whole.images += inner.images
        whole.videos += inner.videos
        whole.others += inner.others
    return whole


def by_name(files: Iterable[tuple[Place, Path]], frames: bool = False) -> Files:
    """Name each file. Two of one name are an error, but a second frame just keeps its suffix."""
    named: Files = {}
    for place, path in files:
        name = VIDEO_MARK.join((*place, path.stem))
        while name in named:
            if not frames:
                raise PolyplabError(f"{named[name]} and {path} share one name; keep one of them")
            name += path.suffix
        named[name] = path
    return named


def without_frame_folders(files: Placed) -> Placed:
    """Leave folders such as `images/` out of the places, since they are no part of a name."""
    places = {place for place, _ in files}
    short = {p: tuple(name for name in p if not is_named(FRAME_FOLDER, name)) for p in places}
    return [(short[place], path) for place, path in files]


def name_of(folder: Path, besides: Iterable[str] = ()) -> str:
    """A folder's name, or its parent's if it is called `masks`, `maps` or after a data set."""
    folder = Path(os.path.normpath(folder.absolute()))  # unlike `resolve`, keeps a link's name
    vague = is_named(_VAGUE, folder.name) or any(same_set(folder.name, name) for name in besides)
    return folder.parent.name if vague and folder.parent.name else folder.name


def find_datasets(
    folder: str | Path, is_photo: PhotoCheck = lambda path: False, files: list[Path] | None = None
) -> Found:
    """Every data set under a folder. The frames without masks beside them form one last set.

    Names alone decide, unless `is_photo` says that a file named like a mask is a frame. Given
    `files` under the folder, only those count, and they need not exist any more.
    """
    listing = scan(Path(folder)) if files is None else _listing_of(Path(folder), files)
    root = name_of(Path(folder))
    datasets = _without_second_format(list(_with_masks(listing, (), is_photo)))
    datasets = [replace(each, name="/".join(each.place) or root) for each in datasets]
    used = {path for each in datasets for path in (*each.frames.values(), *each.masks.values())}
    if rest := [item for item in listing.placed(videos=True) if item[1] not in used]:
        frames = by_name(without_frame_folders(rest), frames=True)
        datasets.append(Dataset((), frames, {}, "without masks" if datasets else root))
    return Found(datasets, [path for _, inner in listing.descend() for path in inner.others])


def _with_masks(folder: Listing, place: Place, is_photo: PhotoCheck) -> Iterator[Dataset]:
    """The data sets that have masks, in this folder and below it."""
    pairs = _folder_pairs(folder, is_photo)
    loose: Placed = [((), path) for path in folder.images + folder.videos]
    for tag, (frames, masks) in pairs.items():
        here = (*place, _NNUNET_PARTS.get(tag, tag)) if tag and len(pairs) > 1 else place
        yield from _by_part(here, frames.placed(videos=True) if frames else loose, masks.placed())
    if not pairs and (among_frames := _masks_among_frames(folder.images, is_photo)):
        others = [item for item in loose if item[1] not in among_frames]
        yield from _by_part(place, others, [item for item in loose if item[1] in among_frames])
    for inner in folder.folders:
        if not any(inner in pair for pair in pairs.values()):
            yield from _with_masks(inner, folder.place_of(inner, place), is_photo)


def _tagged(folders: list[Listing], role: re.Pattern[str]) -> dict[str, list[Listing]]:
    """The folders of one role by the rest of their name: "C1" for `images_C1`, "" for `images`."""
    pattern = re.compile(rf"(?:{role.pattern})[-_ ]*(.+)|(.+?)[-_ ]+(?:{role.pattern})", re.I)
    tagged = defaultdict(list)
    for folder in folders:
        if is_named(role, folder.path.name):
            tagged[""].append(folder)
        elif found := pattern.fullmatch(folder.path.name):
            tagged[found[1] or found[2]].append(folder)
    return tagged


def _folder_pairs(
    folder: Listing, is_photo: PhotoCheck
) -> dict[str, tuple[Listing | None, Listing]]:
    """The subfolders of masks by tag, each with its subfolder of frames if it has one."""
    filled = [f for f in folder.folders if any(i.images or i.videos for _, i in f.descend())]
    for_frames, pairs = _tagged(filled, FRAME_FOLDER), {}
    for tag, candidates in _tagged(filled, MASK_FOLDER).items():
        masks = [f for f in candidates if (files := f.placed()) and not is_photo(files[0][1])]
        is_neopolyp = any(f.path.name == f"{tag}_gt" for f in masks)  # train_gt/ beside train/
        frames = for_frames[tag] or [f for f in filled if is_neopolyp and f.path.name == tag]
        if not tag and not frames:  # PICCOLO has polyps/, and ETIS names the folder after itself
            frames = [f for f in filled if f.path.name == "polyps" or canonical(f.path.name)]
        if not masks or (tag and not frames and not is_neopolyp):
            continue
        for role, found in (("masks", masks), ("frames", frames)):
            if len(found) > 1:
                names = abridged(each.path.name for each in found)
                raise PolyplabError(
                    f"{folder.path}: the {role} could be in any of {names}; keep one"
                )
        pairs[tag] = (frames[0] if frames else None, masks[0])
    return pairs


def _masks_among_frames(images: list[Path], is_photo: PhotoCheck) -> set[Path]:
    """The files such as `7_mask.png` or `p7.tiff`, provided that one lies beside its frame."""
    masks = {path: pairing_key(path.stem) for path in images if unmasked(path.stem) != path.stem}
    frames = {pairing_key(path.stem) for path in images if masks and path not in masks}
    paired = [path for path, key in masks.items() if key in frames]
    if not paired or is_photo(paired[0]):
        return set()
    return {path for path, key in masks.items() if key in frames or not is_photo(path)}


def _by_part(place: Place, frames: Placed, masks: Placed) -> Iterator[Dataset]:
    """One data set, or one for each part of `images/{train,val,test}/`."""
    inner = {name for below, _ in masks for name in below}
    divided = any(part_of(name) == "train" or is_named(_PART, name) for name in inner)
    parts: dict[Place, tuple[list, list]] = defaultdict(lambda: ([], []))
    for role, files in enumerate((frames, masks)):
        for below, path in files:
            ends = (i for i, name in enumerate(below, 1) if part_of(name))
            depth = next(ends, min(1, len(below))) if divided else 0
            parts[below[:depth]][role].append((below[depth:], path))
    for part, (its_frames, its_masks) in parts.items():
        if its_masks:
            yield Dataset((*place, *part), by_name(its_frames, frames=True), by_name(its_masks))


def _without_second_format(datasets: list[Dataset]) -> list[Dataset]:
    """Kaggle's ClinicDB has every pair twice, in `PNG/` and in `TIF/`. The first is kept."""
    kept: list[Dataset] = []
    for each in datasets:
        if each.place and IMAGE_SUFFIX.fullmatch(f".{each.place[-1]}"):
            twins = [other for other in kept if other.place == each.place[:-1]]
            if any(other.masks.keys() == each.masks.keys() for other in twins):
                continue
            each = each if twins else replace(each, place=each.place[:-1])
        kept.append(each)
    return kept


def unused_note(root: Path, used: Iterable[Path | None]) -> list[str]:
    """A note that names whatever lies under `root` besides the `used` files and folders, if any."""
    names = defaultdict(set)  # of what is used, by folder
    for path in filter(None, used):
        names[path.parent].add(path.name)
    entered = {above for folder in names for above in (folder, *folder.parents)}
    unused = [
        (folder / entry.name).relative_to(root).as_posix() + ("/" if entry.is_dir() else "")
        for folder in entered
        if folder.is_relative_to(root)
        for entry in entries(folder)
        if entry.name not in names[folder] and folder / entry.name not in entered
    ]
    unused.sort(key=lambda name: (not name.endswith("/"), natural(name)))  # folders come first
    return [f"Not used in {root}: {abridged(unused, 20)}."] if unused else []
