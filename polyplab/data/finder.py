"""The one walk over a folder: which files are frames, which are masks, and which go unused."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from polyplab.data import names
from polyplab.data.catalog import canonical, same_set
from polyplab.data.names import IMAGE_SUFFIX, VIDEO_MARK, abridged, natural, pairing_key, part_of
from polyplab.errors import PolyplabError

PREDICT_INDEX = "inputs.json"  # marks an output folder of `polyplab predict`
_VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".flv", ".ogv"),
    *(".mpg", ".mpeg", ".m2v", ".vob", ".ts", ".mts", ".m2t", ".m2ts", ".mxf", ".dv"),
)
_LITTER = re.compile(r"\.|~\$|__MACOSX|@eaDir|\$RECYCLE|System Volume|Thumbs\.db|desktop\.ini")
_GENERIC_NAME = re.compile("masks?|maps|gt|ground[-_ ]?truth|labels|predictions|preds?", re.I)

Folders = tuple[str, ...]  # the names of the folders that lead from a root to a file
Tree = dict[Folders, list[Path]]  # all the files under a root
Files = dict[str, Path]  # by name, which is "subfolder__stem" for a file in a subfolder
PhotoCheck = Callable[[Path], bool]


class Listing(NamedTuple):
    images: list[Path]
    videos: list[Path]
    others: list[Path]


@dataclass(frozen=True)
class Dataset:
    """Frames and masks that belong together, each under its own name. `names.match` pairs them."""

    folders: Folders
    frames: Files
    masks: Files
    name: str = ""


def is_video(path: str | Path) -> bool:
    return str(path).lower().endswith(_VIDEO_SUFFIXES)


def entries(folder: Path) -> list[os.DirEntry[str]]:
    """What a folder holds, apart from hidden files and the litter of operating systems."""
    if not folder.is_dir():
        raise PolyplabError(f"{folder}: {'not a' if folder.exists() else 'no such'} folder")
    try:
        return [entry for entry in os.scandir(folder) if not _LITTER.match(entry.name)]
    except OSError as error:
        raise PolyplabError(f"{folder}: cannot be listed: {error.strerror}") from None


def subfolders(folder: str | Path) -> list[Path]:
    """A folder's subfolders, in natural order."""
    found = [entry.name for entry in entries(Path(folder)) if entry.is_dir()]
    return [Path(folder, name) for name in sorted(found, key=natural)]


def walk(folder: str | Path, maps: bool = False, above: tuple[Path, ...] = ()) -> Listing:
    """All files under a folder in natural order, with a folder's own before its subfolders'.

    An output folder of `predict` is not entered, and counts among the `others`. With `maps`, it
    stands for its `maps/` instead, and `.npy` files count as images. `above` is for the recursion.
    """
    folder = Path(folder)
    above = (*above, folder.resolve())
    if maps and (folder / PREDICT_INDEX).is_file() and (folder / "maps").is_dir():
        folder = folder / "maps"
    found = entries(folder)
    listing = _sort_files(folder, {entry.name for entry in found if not entry.is_dir()}, maps)
    for name in sorted((entry.name for entry in found if entry.is_dir()), key=natural):
        inner = folder / name
        if not maps and (inner / PREDICT_INDEX).exists():
            listing.others.append(inner)
        elif inner.resolve() not in above:  # a link may lead back up
            for paths, more in zip(listing, walk(inner, maps, above), strict=True):
                paths.extend(more)
    return listing


def _sort_files(folder: Path, file_names: set[str], maps: bool) -> Listing:
    """Divide these files of one folder into images, videos and others."""
    files = []
    for path in folder.iterdir():  # this makes paths faster than `folder / name` does
        if (name := path.name) in file_names:
            stem, dot, extension = name.rpartition(".")
            files.append((natural(stem), dot + extension.lower(), stem, path))
    stems = {stem for _, suffix, stem, _ in files if IMAGE_SUFFIX.match(suffix)}
    listing = Listing([], [], [])
    for _, suffix, stem, path in sorted(files):
        is_contour = stem[:2] == "cp" and stem[2:].isdecimal() and stem[1:] in stems  # of ColonDB
        is_array = maps and suffix == ".npy" and stem not in stems
        if is_array or (IMAGE_SUFFIX.match(suffix) and not is_contour):
            listing.images.append(path)
        else:
            (listing.videos if is_video(suffix) else listing.others).append(path)
    return listing


def tree_of(root: Path, files: Iterable[Path]) -> Tree:
    """Group files by their folders. One that unpacking has doubled, `train/train/`, counts once."""
    on_disk, depth = defaultdict(list), len(root.parts)
    for path in files:
        on_disk[path.parts[depth:-1]].append(path)
    children = defaultdict(set)
    for folders in on_disk:
        for level, name in enumerate(folders):
            children[folders[:level]].add(name)
    tree: Tree = defaultdict(list)
    for folders, paths in on_disk.items():
        parents = (root.name, *folders)  # a doubled folder is the only child, named like its parent
        kept = [name for i, name in enumerate(folders) if children[folders[:i]] != {parents[i]}]
        tree[tuple(name.removesuffix(".frames") for name in kept)] += paths  # `predict`'s videos
    return tree


def subtrees(tree: Tree) -> dict[str, Tree]:
    """The tree of each subfolder, by its name."""
    inner: dict[str, Tree] = {}
    for folders, paths in tree.items():
        if folders:
            inner.setdefault(folders[0], {})[folders[1:]] = paths
    return inner


def by_name(tree: Tree, allow_clashes: bool = False) -> Files:
    """Name each file. `a.jpg` beside `a.png` is an error or, if allowed, "a" and "a.png"."""
    named: Files = {}
    for folders, paths in tree.items():
        prefix = VIDEO_MARK.join((*folders, ""))
        for path in paths:
            name = prefix + path.name.rpartition(".")[0]
            while named.get(name, path) is not path:
                if not allow_clashes:
                    raise PolyplabError(f"{named[name]} and {path} share one name; keep only one")
                name += path.suffix
            named[name] = path
    return named


def without_frame_folders(tree: Tree) -> Tree:
    """Folders such as `images/` are no part of a frame's name."""
    shorter: Tree = defaultdict(list)
    for folders, paths in tree.items():
        shorter[tuple(name for name in folders if not names.is_frame_folder(name))] += paths
    return shorter


def name_of(folder: Path, besides: Iterable[str] = ()) -> str:
    """A folder's name, or its parent's if it is called `masks`, `maps` or one of `besides`."""
    folder = Path(os.path.normpath(folder.absolute()))  # unlike `resolve`, keeps a link's name
    generic = _GENERIC_NAME.fullmatch(folder.name) or any(same_set(folder.name, n) for n in besides)
    return folder.parent.name if generic and folder.parent.name else folder.name


def find_datasets(
    folder: Path, is_photo: PhotoCheck = lambda path: False, files: list[Path] | None = None
) -> tuple[list[Dataset], list[Path]]:
    """Every data set under a folder, and the files that are neither images nor videos.

    The frames that have no masks beside them form one last set. Names alone decide, unless
    `is_photo` says that a file named like a mask is a frame. Given `files` under the folder, only
    those count, and they need not exist any more.
    """
    images, videos, others = walk(folder) if files is None else (files, [], [])
    found = _one_format(_with_masks(tree_of(folder, images + videos), folder, (), is_photo))
    root = name_of(folder)
    datasets = [replace(each, name="/".join(each.folders) or root) for each in found]
    used = {path for each in datasets for path in (*each.frames.values(), *each.masks.values())}
    if rest := [path for path in images + videos if path not in used]:
        frames = by_name(without_frame_folders(tree_of(folder, rest)), allow_clashes=True)
        datasets.append(Dataset((), frames, {}, "without masks" if datasets else root))
    return datasets, others


def _with_masks(tree: Tree, root: Path, above: Folders, is_photo: PhotoCheck) -> Iterator[Dataset]:
    """The data sets with masks in the folder that `above` leads to, and in its subfolders."""
    loose, inner = tree.get((), []), subtrees(tree)
    mask_folders = {}
    for name, subtree in inner.items():
        images = _without_videos(subtree) if names.mask_folder_tag(name) is not None else {}
        if images and not is_photo(next(iter(images.values()))[0]):
            mask_folders[name] = images
    pairs = _pair_folders(root.joinpath(*above), list(inner), list(mask_folders))
    for tag, (frames, masks) in pairs.items():
        here = (*above, tag) if tag and len(pairs) > 1 else above
        yield from _by_part(here, inner[frames] if frames else {(): loose}, mask_folders[masks])
    if not pairs and (among := _masks_among_frames(loose, is_photo)):
        frame_files = [path for path in loose if path not in among]
        yield from _by_part(above, {(): frame_files}, {(): [p for p in loose if p in among]})
    for name, subtree in inner.items():
        if not any(name in pair for pair in pairs.values()):
            yield from _with_masks(subtree, root, (*above, name), is_photo)


def _one_format(datasets: Iterable[Dataset]) -> list[Dataset]:
    """Kaggle's ClinicDB has every pair twice, in `PNG/` and in `TIF/`. The first is kept."""
    kept: list[Dataset] = []
    for each in datasets:
        is_format = each.folders and IMAGE_SUFFIX.fullmatch(f".{each.folders[-1]}")
        first = [other for other in kept if other.folders == each.folders[:-1]] if is_format else []
        if is_format and not first:
            kept.append(replace(each, folders=each.folders[:-1]))
        elif not first or first[0].masks.keys() != each.masks.keys():
            kept.append(each)
    return kept


def _without_videos(tree: Tree) -> Tree:
    images = {key: [p for p in paths if not is_video(p.name)] for key, paths in tree.items()}
    return {folders: paths for folders, paths in images.items() if paths}


def _pair_folders(
    parent: Path, folders: list[str], mask_folders: list[str]
) -> dict[str, tuple[str | None, str]]:
    """The folders of frames and of masks that share a tag, such as "C1" in `images_C1`, by tag."""
    pairs = {}
    for masks in mask_folders:
        tag = names.mask_folder_tag(masks) or ""
        frames = [name for name in folders if names.frame_folder_tag(name) == tag]
        if not frames and masks == f"{tag}_gt":  # NeoPolyp has train_gt/ beside train/
            frames = [name for name in folders if name == tag]
        elif not frames and not tag:  # PICCOLO has polyps/, and ETIS names the folder after itself
            frames = [name for name in folders if name == "polyps" or canonical(name)]
        elif not frames:  # such as masks_old/
            continue
        rivals = [name for name in mask_folders if names.mask_folder_tag(name) == tag]
        if len(rivals) > 1 or len(frames) > 1:
            kind, found = ("masks", rivals) if len(rivals) > 1 else ("frames", frames)
            raise PolyplabError(f"{parent}: the {kind} could be in any of {abridged(found)}")
        pairs[tag] = (frames[0] if frames else None, masks)
    return pairs


def _masks_among_frames(files: list[Path], is_photo: PhotoCheck) -> set[Path]:
    """The files such as `7_mask.png` or `p7.tiff`, provided that one lies beside its frame."""
    marked = [path for path in files if names.without_mask_affix(path.stem) != path.stem]
    masks = {path: pairing_key(path.stem) for path in marked if not is_video(path)}
    frames = {pairing_key(p.stem) for p in files if masks and p not in masks and not is_video(p)}
    paired = [path for path, key in masks.items() if key in frames]
    if not paired or is_photo(paired[0]):
        return set()
    return {path for path, key in masks.items() if key in frames or not is_photo(path)}


def _by_part(above: Folders, frames: Tree, masks: Tree) -> Iterator[Dataset]:
    """One data set, or one for each part of `images/{train,val,test}/`."""
    inner = {name for folders in masks for name in folders}
    divided = any(part_of(name) == "train" or names.is_only_a_part(name) for name in inner)

    def parts_of(tree: Tree) -> dict[Folders, Tree]:
        """Cut each file's folders after the first that names a part, or else after the first."""
        parts = defaultdict[Folders, Tree](dict)
        for folders, paths in tree.items():
            levels = [level for level, name in enumerate(folders, 1) if part_of(name)]
            depth = min(levels, default=1) if divided else 0
            parts[folders[:depth]][folders[depth:]] = paths
        return parts

    frame_parts = parts_of(frames)
    for part, its_masks in parts_of(masks).items():
        yield Dataset(
            above + part, by_name(frame_parts[part], allow_clashes=True), by_name(its_masks)
        )


def unused_note(root: Path, used: Iterable[Path | None]) -> list[str]:
    """A note that names whatever lies under `root` besides the `used` files and folders, if any."""
    used_in = defaultdict(set)
    for path in filter(None, used):
        used_in[path.parent].add(path.name)
    entered = {above for folder in used_in for above in (folder, *folder.parents)}
    unused = []
    for folder in (folder for folder in entered if folder.is_relative_to(root)):
        for entry in entries(folder):
            if entry.name not in used_in[folder] and folder / entry.name not in entered:
                name = (folder / entry.name).relative_to(root).as_posix()
                unused.append(name + "/" if entry.is_dir() else name)
    unused.sort(key=lambda name: (not name.endswith("/"), natural(name)))  # folders come first
    return [f"Not used in {root}: {abridged(unused, 20)}."] if unused else []
