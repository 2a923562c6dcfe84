"""Folders of prediction maps: which method made them, and which frame each map belongs to."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from polyplab.data import finder
from polyplab.data.catalog import canonical, same_set
from polyplab.data.finder import Files, Tree, name_of
from polyplab.data.names import abridged, is_frame_folder, is_mask_folder, match, part_of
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


def find_methods(folder: Path, datasets: FrameNames, name: str | None = None) -> list[Method]:
    """The methods in a folder of `<data set>/` folders, of `<method>/<data set>/`, or of maps.

    `name` replaces the name of the one method. A folder with no map of any frame is an error.
    """
    whole = MapFolder(folder)
    method = whole.in_set_folders(datasets, name)
    if any(method.maps.values()):
        return [method]
    inner = [] if (folder / finder.PREDICT_INDEX).exists() else finder.subfolders(folder)
    if inner == [folder / folder.name]:  # unpacking has doubled it
        return find_methods(inner[0], datasets, name)
    methods = [MapFolder(path).in_set_folders(datasets, name) for path in inner]
    methods = [method for method in methods if any(method.maps.values())]
    if not methods:
        return [whole.in_one_folder(datasets, name)]
    if name and len(methods) > 1:
        raise PolyplabError(f"{folder} holds {len(methods)} methods, so one name cannot be given")
    methods[0].notes.extend(finder.unused_note(folder, [method.folder for method in methods]))
    return methods


def frame_names(test_sets: Mapping[str, Sequence[Sample]]) -> FrameNames:
    return {dataset: [s.name for s in samples] for dataset, samples in test_sets.items()}


def method_folders(locations: Iterable[Path], test: Mapping[str, list[Sample]]) -> dict[str, Path]:
    """The folder of each method in several locations, by the method's name."""
    folders: dict[str, Path] = {}
    for location in locations:
        for method in find_methods(location, frame_names(test)):
            if not folders.setdefault(method.name, method.folder).samefile(method.folder):
                raise PolyplabError(f"{method.folder} and {folders[method.name]} share a name")
    return folders


def find_maps(method: Path, samples: Sequence[Sample]) -> Files:
    """A method's maps of one whole test set by frame, paired as they are for scoring."""
    dataset = samples[0].dataset
    return MapFolder(method).in_set_folders(frame_names({dataset: samples})).maps.get(dataset, {})


class MapFolder:
    """The files of one method, and the two ways in which they can be laid out."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        maps, videos, others = finder.walk(folder, maps=True)
        self.files = maps + videos + others
        self.tree: Tree = defaultdict(list)
        for folders, paths in finder.tree_of(self.folder, maps).items():
            self.tree[tuple(name for name in folders if name != "maps")] += paths  # of `predict`

    def in_set_folders(self, datasets: FrameNames, name: str | None = None) -> Method:
        """The maps in `<data set>/` folders. A data set that has no such folder is left out."""
        # A folder `test/A/` may hold the maps of a set that is called "test/A", "test-A" or "A".
        trees = defaultdict[str, Tree](lambda: defaultdict(list))
        for folders, paths in self.tree.items():
            for depth in range(1, len(folders) + 1):
                above = [canonical(each) or each for each in folders[:depth]]
                short = [n for n in above if part_of(n) != "test" and not is_frame_folder(n)]
                for spelling in {"/".join(above), "-".join(above), "/".join(short)}:
                    trees[spelling][folders[depth:]] += paths
        offered = {}
        for dataset in datasets:
            above = [canonical(each) or each for each in dataset.split("/")]
            if found := [each for each in ("/".join(above), *reversed(above)) if each in trees]:
                offered[dataset] = _maps_by_name(trees[found[0]])
        name = name or name_of(self.folder)
        return self._pair(datasets, offered, name) if offered else Method(name, self.folder, {}, [])

    def in_one_folder(self, datasets: FrameNames, name: str | None) -> Method:
        """A folder that is named after a data set is for that set alone, and any other for all."""
        own_name = name_of(self.folder)
        short = {dataset: dataset.rpartition("/")[2] for dataset in datasets}
        chosen = [dataset for dataset in datasets if same_set(own_name, short[dataset])]
        could_be_confused = len(datasets) > 1 or any(map(canonical, short.values()))
        if canonical(own_name) and not chosen and could_be_confused:
            raise PolyplabError(f"{self.folder} holds maps of {own_name}, not of {abridged(short)}")
        chosen, maps = chosen or list(datasets), _maps_by_name(self.tree)
        if not maps:
            raise PolyplabError(f"{self.folder}: no prediction maps in this folder")
        namings = [maps]
        # If all maps are of one video, or lie in `test/`, the masks need not carry that name.
        parent = next(iter(maps.values())).parent.name
        if len(self.tree) == 1 and (parent.endswith(".frames") or part_of(parent) == "test"):
            namings.append(finder.by_name({(): list(maps.values())}))
        for files in namings:
            if offered := {each: files for each in chosen if match(datasets[each], files)}:
                return self._pair(datasets, offered, name or name_of(self.folder, short.values()))
        frames = datasets[chosen[0]]
        raise PolyplabError(
            f"{self.folder}: no map ({abridged(maps, 3)}) is named like any of the {len(frames)} "
            f"frames ({abridged(frames, 3)}), and no folder like {abridged(short)} holds such maps"
        )

    def _pair(self, datasets: FrameNames, offered: dict[str, Files], name: str) -> Method:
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
        for subfolder, tree in finder.subtrees(self.tree).items():
            paths = {path for each in tree.values() for path in each}
            if paths.isdisjoint(seen):
                notes.append(f"{name} on {subfolder}: {NO_MASKS}")
                seen |= paths
        if unused := [p.relative_to(self.folder).as_posix() for p in self.files if p not in seen]:
            notes.append(f"Not used in {self.folder}: {abridged(unused)}.")
        return Method(name, self.folder, maps, notes)


def _maps_by_name(tree: Tree) -> Files:
    """Maps that mirror a data set's `images/` and `masks/` count for the images alone."""
    if any(is_frame_folder(name) for folders in tree for name in folders):
        tree = {key: paths for key, paths in tree.items() if not any(map(is_mask_folder, key))}
    return finder.by_name(finder.without_frame_folders(tree))
