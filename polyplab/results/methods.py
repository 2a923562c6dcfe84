"""Folders of maps: which method each belongs to, and where a method keeps a frame's map."""

import os
from collections.abc import Collection
from pathlib import Path

from polyplab.data.catalog import canonical
from polyplab.data.finder import subfolders
from polyplab.data.names import letters_and_digits, pairing_key, unmasked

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


def maps_folder(folder: Path) -> Path:
    """The output folder of `predict` stands for its `maps/`."""
    predicted = (folder / "inputs.json").is_file() and (folder / "maps").is_dir()
    return folder / "maps" if predicted else folder


def by_affix(files: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """Tell frames from masks by their affixes. CVC-ColonDB's `cpN` beside `pN` is a contour."""
    files = {n: p for n, p in files.items() if not (n.startswith("cp") and n[1:] in files)}
    masks = {name: path for name, path in files.items() if unmasked(name) != name}
    frames = {name: path for name, path in files.items() if name not in masks}
    if masks and set(map(pairing_key, frames)) & set(map(pairing_key, masks)):
        return frames, masks
    return {}, files
