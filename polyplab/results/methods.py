"""Folders of maps: which method each belongs to, and where a method keeps a frame's map."""

import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from polyplab.data.catalog import canonical
from polyplab.data.names import VIDEO_MARK, letters_and_digits, match
from polyplab.data.pairs import Sample, list_images, list_videos, subfolders
from polyplab.errors import PolyplabError

_ROLES = {"masks", "mask", "maps", "gt", "groundtruth", "labels", "predictions", "preds", "pred"}


def same_set(one: str, other: str) -> bool:
    return (canonical(one) or one) == (canonical(other) or other)


def spelled_out(folder: Path) -> Path:
    """An absolute path without `..`. Unlike `resolve`, it keeps the name of a link."""
    return Path(os.path.normpath(folder.absolute()))


def name_of(folder: Path, besides: str = "") -> str:
    """A folder's name, or its parent's if it is called `masks`, `maps` or after the test set."""
    folder = spelled_out(folder)
    vague = letters_and_digits(folder.name) in _ROLES or same_set(folder.name, besides)
    return (vague and folder.parent.name) or folder.name


def set_folders(method: Path, datasets: Collection[str]) -> dict[str, Path]:
    """A method's folder for each of these data sets that it has one for."""
    return {d: path for d in datasets for path in subfolders(method) if same_set(path.name, d)}


def methods_in(folder: Path, datasets: Collection[str]) -> dict[str, Path]:
    """The methods of a `<method>/<data set>/` tree by name, or the one whose folder this is."""
    inner = subfolders(folder)
    holds_sets = set_folders(folder, datasets) or any(canonical(path.name) for path in inner)
    if holds_sets or not any(map(subfolders, inner)):
        return {name_of(folder): folder}
    return {path.name: path for path in inner}


def find_methods(locations: Iterable[str | Path], datasets: Collection[str]) -> dict[str, Path]:
    """`methods_in` several folders. Each method must have maps for one of the data sets."""
    methods: dict[str, Path] = {}
    for location in locations:
        for name, path in methods_in(Path(location).expanduser().absolute(), datasets).items():
            if not set_folders(path, datasets):
                raise PolyplabError(f"{path}: no folder of maps for any of {', '.join(datasets)}")
            if not methods.setdefault(name, path).samefile(path):
                raise PolyplabError(f"{path} and {methods[name]} share a name; rename one")
    return methods


def maps_folder(folder: Path) -> Path:
    """The output folder of `predict` stands for its `maps/`."""
    predicted = (folder / "inputs.json").is_file() and (folder / "maps").is_dir()
    return folder / "maps" if predicted else folder


def list_maps(folder: Path, frames: Iterable[str]) -> dict[str, Path]:
    """The maps in one data set's folder. Subfolders count if the frames come from videos."""
    videos = any(VIDEO_MARK in name for name in frames)
    return (list_videos if videos else list_images)(maps_folder(folder))


def find_maps(method: Path, samples: Sequence[Sample]) -> dict[str, Path]:
    """A method's maps of one whole test set by frame, paired as they are for scoring."""
    names, dataset = [sample.name for sample in samples], samples[0].dataset
    folder = set_folders(method, [dataset]).get(dataset)
    return match(names, list_maps(folder, names)) if folder else {}
