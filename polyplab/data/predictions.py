"""Folders of prediction maps: which method made them, and which frame each map belongs to."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from polyplab.data import finder
from polyplab.data.catalog import canonical, same_set
from polyplab.data.finder import Files, Listing, Place, name_of, part_of, scan
from polyplab.data.names import VIDEO_MARK, abridged, match
from polyplab.data.pairs import Sample
from polyplab.errors import PolyplabError

NO_MASKS = "not measured, as there are no masks."

FrameNames = Mapping[str, Collection[str]]  # by data set


@dataclass(frozen=True)
class Method:
    """`maps` is keyed by data set and then by frame. `notes` name the files that go unused."""

    name: str
    folder: Path
    maps: dict[str, Files]
    notes: list[str]


def find_methods(folder: str | Path, datasets: FrameNames, name: str | None = None) -> list[Method]:
    """The methods in a folder of `<data set>/` folders, of `<method>/<data set>/`, or of maps.

    `name` replaces the name of the one method. A folder with no map of any frame is an error.
    """
    listing = scan(Path(folder), maps=True)
    if any((method := _in_set_folders(listing, datasets, name)).maps.values()):
        return [method]
    methods = [_in_set_folders(inner, datasets, name) for inner in listing.folders]
    if not (methods := [method for method in methods if any(method.maps.values())]):
        return [_in_one_folder(listing, datasets, name)]
    if name and len(methods) > 1:
        raise PolyplabError(f"{folder} holds {len(methods)} methods, so one name cannot be given")
    used = {method.folder for method in methods}
    unused = [inner.path for inner in listing.folders if inner.path not in used]
    if unused := unused + listing.images + listing.videos + listing.others:
        methods[0].notes.append(f"Not used in {folder}: {abridged(path.name for path in unused)}.")
    return methods


def method_folders(locations: Iterable[Path], test: Mapping[str, list[Sample]]) -> dict[str, Path]:
    """The folder of each method in several locations, by the method's name."""
    datasets = {dataset: [sample.name for sample in samples] for dataset, samples in test.items()}
    folders: dict[str, Path] = {}
    for method in (method for path in locations for method in find_methods(path, datasets)):
        if not folders.setdefault(method.name, method.folder).samefile(method.folder):
            raise PolyplabError(f"{method.folder} and {folders[method.name]} share a name")
    return folders


def find_method(folder: str | Path, datasets: FrameNames, name: str | None = None) -> Method:
    """The maps in `folder/<data set>/`. A data set that has no such folder is left out."""
    return _in_set_folders(scan(Path(folder), maps=True), datasets, name)


def find_maps(method: Path, samples: Sequence[Sample]) -> Files:
    """A method's maps of one whole test set by frame, paired as they are for scoring."""
    dataset = samples[0].dataset
    return find_method(method, {dataset: [sample.name for sample in samples]}).maps.get(dataset, {})


def _map_files(folder: Listing) -> list[tuple[Place, Path]]:
    """Maps that mirror a data set's `images/` and `masks/` count for the images alone."""
    files = finder.without_frame_folders(mirrored := folder.placed())
    if files == mirrored:
        return files
    return [(place, path) for place, path in files if not any(map(finder.is_role, place))]


def _in_set_folders(folder: Listing, datasets: FrameNames, name: str | None) -> Method:
    """A data set takes the maps under its whole path, or else under one of its folders' names."""
    spelling = cache(lambda part: canonical(part) or part)
    under: dict[Place, Files] = defaultdict(dict)
    for below, path in (
        folder.placed() if any(map(finder.is_role, datasets)) else _map_files(folder)
    ):
        parts = (*below, *path.stem.split(VIDEO_MARK))
        for depth in range(1, len(parts)):
            files = under[tuple(map(spelling, parts[:depth]))]
            if (other := files.setdefault(VIDEO_MARK.join(parts[depth:]), path)) != path:
                raise PolyplabError(f"{other} and {path} are maps of one frame; keep one of them")
    for place, files in list(under.items()):  # test sets are named "A" or "TestEasy-Seen"
        if any(part_of(part) == "test" for part in place):
            under.setdefault(("-".join(place),), files)
            under.setdefault(tuple(part for part in place if part_of(part) != "test"), files)
    offered = {}
    for dataset in datasets:
        whole = tuple(map(spelling, dataset.split("/")))
        if places := [p for p in (whole, *((part,) for part in reversed(whole))) if p in under]:
            offered[dataset] = under[places[0]]
    name = name or name_of(folder.path)
    return (
        _paired(folder, datasets, offered, name) if offered else Method(name, folder.path, {}, [])
    )


def _in_one_folder(folder: Listing, datasets: FrameNames, name: str | None) -> Method:
    """A folder that is named after a data set is for that set alone, and any other for all."""
    own_name = name_of(folder.path)
    chosen = [dataset for dataset in datasets if same_set(own_name, dataset.rpartition("/")[2])]
    is_users_only_set = len(datasets) == 1 and not canonical(next(iter(datasets)).split("/")[-1])
    if canonical(own_name) and not chosen and not is_users_only_set:
        raise PolyplabError(f"{folder.path} holds maps of {own_name}, not of {abridged(datasets)}")
    if not (files := finder.by_name(_map_files(folder))):
        raise PolyplabError(f"{folder.path}: no prediction maps in this folder")
    choices = [files]
    # The masks of a single video need not carry its name.
    if len(folder.folders) == 1 and folder.folders[0].path.name.endswith(".frames"):
        choices.append(finder.by_name(folder.folders[0].placed()))
    name = name or name_of(folder.path, besides=[each.rpartition("/")[2] for each in datasets])
    for choice in choices:
        offered = {each: choice for each in chosen or datasets if match(datasets[each], choice)}
        if offered:
            return _paired(folder, datasets, offered, name)
    frames = datasets[(chosen or list(datasets))[0]]
    raise PolyplabError(
        f"{folder.path}: no map ({abridged(files, 3)}) is named like any of the {len(frames)} "
        f"frames ({abridged(frames, 3)}), and no folder like {abridged(datasets)} holds such maps"
    )


def _paired(folder: Listing, datasets: FrameNames, offered: dict[str, Files], name: str) -> Method:
    """Pair the maps that each data set is offered, and name every file that is left."""
    maps = {dataset: match(datasets[dataset], files) for dataset, files in offered.items()}
    owners: dict[Path, str] = {}
    for dataset, found in maps.items():
        benchmark = canonical(dataset.rpartition("/")[2]) or dataset  # copies of it share maps
        for path in found.values():
            if owners.setdefault(path, benchmark) != benchmark:
                raise PolyplabError(
                    f"{path} fits a frame of {owners[path]} and one of {dataset}; "
                    "put the maps in a subfolder that is named after their data set"
                )
    notes, seen = [], set(owners)
    for dataset, files in offered.items():
        if spare := [path.name for path in files.values() if path not in seen]:
            count = f"{len(spare)} map(s)"
            notes.append(f"{name} on {dataset}: {count} have no mask ({abridged(spare, 3)}).")
        seen.update(files.values())
    for inner in folder.folders:
        paths = {path for _, path in inner.placed()}
        if paths and not paths & seen:
            notes.append(f"{name} on {inner.path.name}: {NO_MASKS}")
            seen |= paths
    if unused := [path for path in folder.files() if path not in seen]:
        names = abridged(path.relative_to(folder.path).as_posix() for path in unused)
        notes.append(f"Not used in {folder.path}: {names}.")
    return Method(name, folder.path, maps, notes)
