"""From what a user names to a session: which frames, which masks and which methods."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np

from polyplab.data.binarise import is_photograph
from polyplab.data.catalog import PART_OF, canonical, held_out
from polyplab.data.finder import Dataset, Files, find_datasets, is_video, name_of
from polyplab.data.io import read_image, resize_frame
from polyplab.data.names import abridged, is_frames_or_masks, match, part_of
from polyplab.data.pairs import Sample, find_masks
from polyplab.data.predictions import MapFolder, find_methods
from polyplab.data.splits import SYNTHETIC_MARKER, is_phantom
from polyplab.errors import PolyplabError
from polyplab.files import SHIPPED, home, user_path
from polyplab.inference.outputs import INDEX, Record, read_record
from polyplab.inspector.frames import Frames
from polyplab.inspector.methods import Method, Network, StoredMaps
from polyplab.inspector.predicted import Predicted
from polyplab.inspector.session import Session
from polyplab.results.leaks import predict_record

if TYPE_CHECKING:
    from polyplab.study import Study
    from polyplab.training.runs import Run

Location = str | Path
Source: TypeAlias = "Location | Study"
Given: TypeAlias = "Location | Run"
Methods: TypeAlias = "Given | Iterable[Given] | Mapping[str, Given]"
OpenPredicted: TypeAlias = Callable[[Path], Predicted | None]  # None for any other folder

DEFAULT = "polyplab_fast"


def open_session(
    source: Source,
    masks: Location | None = None,
    methods: Methods = (),
    out: Location | None = None,
    device: str | None = None,
) -> Session:
    """What `inspect` shows, without a widget."""
    given = [(label, _locate(method)) for label, method in _labelled(methods)]
    predicted = cache(lambda path: Predicted(record) if (record := read_record(path)) else None)
    if isinstance(source, str | Path):
        path = _existing(source)
        given = [(None, path), *given] if predicted(path) else given
        given = given or [(None, SHIPPED / DEFAULT)]
        session = _open_files(path, masks, [folder for _, folder in given], predicted)
    elif not hasattr(source, "networks"):
        raise PolyplabError(
            f"inspect opens a folder, a file or a Study, not {type(source).__name__}"
        )
    elif masks:
        raise PolyplabError("a Study brings its own masks; pass other maps as methods=")
    else:
        session = _open_study(source)
    for label, path in given:
        for name, by_dataset in _methods_in(path, label, session, predicted, device).items():
            session.add(name, by_dataset)
    session.out = Path(out).expanduser().absolute() if out else session.out
    return session


def _existing(location: Location) -> Path:
    if not (path := user_path(location)).exists():
        raise PolyplabError(f"{location}: no such file or folder")
    return path


def _labelled(methods: Methods) -> list[tuple[str | None, Given]]:
    if isinstance(methods, Mapping):
        return [(str(label), given) for label, given in methods.items()]
    several = isinstance(methods, Iterable) and not isinstance(methods, str)
    return [(None, given) for given in cast(list, methods if several else [methods])]


def _locate(given: Given) -> Path:
    location = getattr(given, "folder", given)
    if not isinstance(location, str | Path):
        raise PolyplabError(f"a method is a folder, a file or a Run, not {type(given).__name__}")
    shipped = {path.name: path for path in SHIPPED.glob("*/")}
    if not (path := shipped.get(str(location)) or user_path(location)).exists():
        raise PolyplabError(
            f"{location}: not a folder of maps, a run folder, an .onnx file or shipped weights "
            f"({', '.join(shipped)})"
        )
    return path.parent if path.name == "maps" and (path.parent / INDEX).exists() else path


def _open_study(study: "Study") -> Session:
    runs = [study.train(network) for network in study.networks]
    samples: dict[str, list[Sample]] = defaultdict(list)
    for fold in runs[0].recipe.each_fold():
        for dataset, part in study.split(fold).test.items():
            samples[dataset] += part
    sets = {
        dataset: Frames({s.name: s.image for s in part}, {s.name: s.mask for s in part})
        for dataset, part in samples.items()
    }
    session = Session(sets, study.out / "figures", study.synthetic)
    for run in runs:
        evaluation = study.evaluate(run)
        names = {name: frames.names for name, frames in sets.items()}
        maps = MapFolder(study.maps(run)).in_set_folders(names).maps
        # In a cross-validation, no one network has made all the maps.
        network = None if run.recipe.folds else Network(run.folder, study.device, whole_frames=True)
        session.methods[evaluation.scores["method"].iloc[0]] = {
            name: StoredMaps(frames, maps.get(name, {}), network, ours=True)
            for name, frames in sets.items()
        }
        session.remember(evaluation.scores)
    return session


def _open_files(
    source: Path, masks: Location | None, methods: list[Path], predicted: OpenPredicted
) -> Session:
    own = predicted(source)
    datasets, unused = _datasets(source, own.record if own else None)
    if masks and len(datasets) > 1:
        raise PolyplabError(f"{source} holds {len(datasets)} data sets; open one with masks=")
    if masks and (place := _existing(masks)).is_dir():
        datasets = [replace(datasets[0], masks=find_masks(place))]
    elif masks:
        names = list(datasets[0].frames)
        datasets = [replace(datasets[0], masks={place.stem if names[1:] else names[0]: place})]

    def known_times(video: Path) -> np.ndarray | None:
        found = (each.times(video) for each in map(predicted, methods) if each)
        return next((times for times in found if times is not None), None)

    # Masks stand in for frames that are missing, since `evaluate` needs none.
    sets = {
        each.name: Frames(each.frames or each.masks, each.masks, known_times)
        for each in datasets + _benchmark_parts(datasets, methods)
    }
    first = sets[datasets[0].name]
    if masks and not first.mask_paths:
        names = first.names
        raise PolyplabError(f"{masks}: no mask is named like any frame ({abridged(names, 3)})")
    synthetic = is_phantom(first.by_name[first.names[0]].path)
    session = Session(sets, home() / "outputs" / "inspector", synthetic)
    if own:
        session.threshold = own.record.threshold
    if names := [path.name for path in unused if path.name != SYNTHETIC_MARKER]:
        session.file_notes.append(f"Not shown: {abridged(names, 5)}.")
    return session


def _datasets(source: Path, record: Record | None) -> tuple[list[Dataset], list[Path]]:
    """The data sets in a folder, in one file, or among the inputs that `predict` recorded."""
    folder = source
    if record and record.names:
        # The finder is given each input under the name that predict gave it.
        real = {
            source / (name + (".mp4" if is_video(path) else ".png")): Path(path)
            for path, name in record.names.items()
        }
        datasets, unused = find_datasets(source, lambda path: _is_photo(real[path]), list(real))
        for files in (files for each in datasets for files in (each.frames, each.masks)):
            files.update({name: real[path] for name, path in files.items()})
        path, name = next(iter(record.names.items()))
        folder = Path(path).parents[name.count("/")]
    elif source.is_dir():
        datasets, unused = find_datasets(source, _is_photo)
    else:
        datasets, unused, folder = [Dataset((), {source.stem: source}, {})], [], source.parent
    if not datasets:
        raise PolyplabError(f"{source}: no frames or videos in this folder")
    if len(datasets) == 1 and not datasets[0].folders:
        # Its name decides which maps belong to it, so `CVC-ClinicDB/images` must be ClinicDB.
        name = name_of(folder.parent if is_frames_or_masks(folder.name) else folder)
        datasets = [replace(datasets[0], name=name)]
    return datasets, unused


def _is_photo(path: Path) -> bool:
    try:
        return is_photograph(resize_frame(read_image(path), 256, 256))
    except PolyplabError:
        return False


def _benchmark_parts(datasets: list[Dataset], methods: list[Path]) -> list[Dataset]:
    """CVC-300, taken from ColonDB as `evaluate` does, if there are maps of it but no frames."""
    by_benchmark = {canonical(each.name.rpartition("/")[2]): each for each in datasets}
    parts = []
    for part, whole in PART_OF.items():
        below = (
            inner for path in methods for inner in (path, *path.glob("*/"), *path.glob("*/*/"))
        )
        lacking = whole in by_benchmark and part not in by_benchmark
        if lacking and any(canonical(inner.name) == part for inner in below):
            frames = match(held_out(part), by_benchmark[whole].frames)
            masks = match(frames, by_benchmark[whole].masks)
            parts += [Dataset((), frames, masks, part)] if frames else []
    return parts


def _methods_in(
    path: Path, label: str | None, session: Session, predicted: OpenPredicted, device: str | None
) -> dict[str, dict[str, Method]]:
    """The methods that a path stands for, by name, each with a `Method` for every data set."""
    sets = session.sets
    if path.suffix.lower() == ".onnx" or (path / "run.json").is_file():
        return {label or name_of(path): dict.fromkeys(sets, Network(path, device))}
    if results := predicted(path):
        name = name_of(path, besides=[dataset.rpartition("/")[2] for dataset in sets])
        return {label or name: dict.fromkeys(sets, results)}

    def method(frames: Frames, maps: Files) -> Method:
        """A tree of maps may have output folders of `predict` for its leaves."""
        record = predict_record(maps) if maps else None
        return (record and predicted(record.folder)) or StoredMaps(frames, maps)

    names = {dataset: frames.names for dataset, frames in sets.items()}
    try:
        found = find_methods(path, names, label)
    except PolyplabError:
        # Maps that fit both train/ and test/ are the test set's, as they are for `evaluate`.
        tests = {d: names[d] for d in names if "test" in map(part_of, d.split("/"))}
        if not tests:
            raise
        found = find_methods(path, tests, label)
    session.file_notes += [note for each in found for note in each.notes]
    return {
        each.name: {name: method(frames, each.maps.get(name, {})) for name, frames in sets.items()}
        for each in found
    }
