"""From what a user names to an inspector: which frames, which masks and which methods."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, cast

import numpy as np

from polyplab.data.binarise import is_photograph
from polyplab.data.catalog import PART_OF, canonical, held_out
from polyplab.data.finder import PREDICT_INDEX, Dataset, Files, find_datasets, is_video, name_of
from polyplab.data.io import read_image, resize_frame
from polyplab.data.names import abridged, is_frames_or_masks, match, part_of
from polyplab.data.pairs import Sample, find_masks
from polyplab.data.predictions import MapFolder, find_methods
from polyplab.data.splits import SYNTHETIC_MARKER, is_phantom
from polyplab.errors import PolyplabError
from polyplab.files import SHIPPED, home, user_path
from polyplab.inference.outputs import Record
from polyplab.inspector.frames import Frames
from polyplab.inspector.methods import Method, Network, StoredMaps
from polyplab.inspector.predicted import Predicted, open_predicted
from polyplab.inspector.session import Session
from polyplab.inspector.widget import Inspector
from polyplab.results import leaks
from polyplab.results.evaluation import marked

if TYPE_CHECKING:
    from polyplab.study import Study
    from polyplab.training.runs import Run

Location = str | Path
Methods: TypeAlias = "Location | Run | Iterable[Location | Run] | Mapping[str, Location | Run]"


class Given(NamedTuple):
    """One of the methods that the user named."""

    label: str | None
    path: Path
    predicted: Predicted | None  # if it is an output folder of `predict`


def inspect(
    source: "Location | Study",
    masks: Location | None = None,
    methods: Methods = (),
    *,
    out: Location | None = None,
    device: str | None = None,
) -> Inspector:
    """Step through frames and their predictions, in a notebook.

    `source` is the output folder of `predict`, a folder of frames or videos, one such file, or a
    `Study`. `masks` is needed only if they lie elsewhere. `methods` adds folders of maps, runs,
    .onnx files or shipped weights, as a list or by name; with nothing else to show, the shipped
    model predicts each frame as it comes up. Saved views go to `out`.
    """
    given, record = _given(methods), None
    if isinstance(source, str | Path):
        path = _existing(source)
        if own := open_predicted(path):
            given, record = [Given(None, path, own), *given], own.record
        given = given or _given("polyplab_fast")
        session, default_out = _open_files(path, record, masks, given), home() / "outputs/inspector"
    elif not hasattr(source, "networks"):
        raise PolyplabError(
            f"inspect opens a folder, a file or a Study, not {type(source).__name__}"
        )
    elif masks:
        raise PolyplabError("a Study brings its own masks; pass other maps as methods=")
    else:
        session, default_out = _open_study(source), source.out / "figures"
    for each in given:
        for name, by_dataset in _methods_in(each, session, device).items():
            session.add(_marked_name(name, by_dataset, session.sets), by_dataset)
    folder = Path(out).expanduser().absolute() if out else default_out
    return Inspector(session, folder, record.threshold if record else 0.5)


def _existing(location: Location) -> Path:
    if not (path := user_path(location)).exists():
        raise PolyplabError(f"{location}: no such file or folder")
    return path


def _given(methods: Methods) -> list[Given]:
    several = isinstance(methods, Iterable) and not isinstance(methods, str)
    unlabelled = [(None, method) for method in cast(list, methods if several else [methods])]
    shipped, given = {path.name: path for path in SHIPPED.glob("*/")}, []
    for label, method in methods.items() if isinstance(methods, Mapping) else unlabelled:
        if not isinstance(location := getattr(method, "folder", method), str | Path):
            kind = type(method).__name__
            raise PolyplabError(f"a method is a folder, a file or a Run, not {kind}")
        if not (path := shipped.get(str(location)) or user_path(location)).exists():
            raise PolyplabError(
                f"{location}: not a folder of maps, a run folder, an .onnx file or shipped weights "
                f"({', '.join(shipped)})"
            )
        if path.name == "maps" and path.with_name(PREDICT_INDEX).exists():
            path = path.parent
        given.append(Given(None if label is None else str(label), path, open_predicted(path)))
    return given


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
    session = Session(sets, study.synthetic)
    for run in runs:
        scores = study.evaluate(run).scores
        maps = MapFolder(study.maps(run)).in_set_folders(sets).maps
        # In a cross-validation, no one network has made all the maps.
        network = None if run.recipe.folds else Network(run.folder, study.device, whole_frames=True)
        session.methods[scores["method"].iloc[0]] = {
            name: StoredMaps(frames, maps.get(name, {}), network, probabilities=True)
            for name, frames in sets.items()
        }
        session.remember(scores)
    return session


def _open_files(
    source: Path, record: Record | None, masks: Location | None, given: list[Given]
) -> Session:
    """The frames and masks of a path. `record` is its index, if `predict` wrote that folder."""
    datasets, unused = _datasets(source, record)
    if masks and len(datasets) > 1:
        raise PolyplabError(f"{source} holds {len(datasets)} data sets; open one with masks=")
    if masks:
        datasets = [replace(datasets[0], masks=_given_masks(_existing(masks), datasets[0].frames))]

    def known_times(video: Path) -> np.ndarray | None:
        found = (each.predicted.times(video) for each in given if each.predicted)
        return next((times for times in found if times is not None), None)

    # Masks stand in for frames that are missing, since `evaluate` needs none.
    sets = {
        each.name: Frames(each.frames or each.masks, each.masks, known_times)
        for each in datasets + _benchmark_parts(datasets, [each.path for each in given])
    }
    first = sets[datasets[0].name]
    if masks and not first.mask_paths:
        raise PolyplabError(f"{masks}: no mask is named like any frame ({abridged(first, 3)})")
    session = Session(sets, is_phantom(next(iter(first.values())).path))
    if names := [path.name for path in unused if path.name != SYNTHETIC_MARKER]:
        session.file_notes.append(f"Not shown: {abridged(names, 5)}.")
    return session


def _given_masks(place: Path, frames: Files) -> Files:
    """A folder of masks, or one mask, which beside a single frame may have any name."""
    if place.is_dir():
        return find_masks(place)
    return {next(iter(frames)) if len(frames) == 1 else place.stem: place}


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
        folder = Path(path).parents[name.count("/")]  # that predict was given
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
        folders = (x for path in methods for x in (path, *path.glob("*/"), *path.glob("*/*/")))
        lacking = whole in by_benchmark and part not in by_benchmark
        if lacking and any(canonical(folder.name) == part for folder in folders):
            frames = match(held_out(part), by_benchmark[whole].frames)
            masks = match(frames, by_benchmark[whole].masks)
            parts += [Dataset((), frames, masks, part)] if frames else []
    return parts


def _methods_in(given: Given, session: Session, device: str | None) -> dict[str, dict[str, Method]]:
    """The methods that a path stands for, by name, each with a `Method` for every data set."""
    (label, path, predicted), sets = given, session.sets
    if path.suffix.lower() == ".onnx" or (path / "run.json").is_file():
        return {label or name_of(path): dict.fromkeys(sets, Network(path, device))}
    if predicted:
        name = name_of(path, besides=[dataset.rpartition("/")[2] for dataset in sets])
        return {label or name: dict.fromkeys(sets, predicted)}

    def method(frames: Frames, maps: Files) -> Method:
        """A tree of maps may have output folders of `predict` for its leaves."""
        record = leaks.predict_record(maps) if maps else None
        leaf = open_predicted(record.folder) if record else None
        return leaf or StoredMaps(frames, maps)

    try:
        found = find_methods(path, sets, label)
    except PolyplabError:
        # Maps that fit both train/ and test/ are the test set's, as they are for `evaluate`.
        tests = {name: sets[name] for name in sets if "test" in map(part_of, name.split("/"))}
        if not tests:
            raise
        found = find_methods(path, tests, label)
    session.file_notes += [note for each in found for note in each.notes]
    return {
        each.name: {name: method(frames, each.maps.get(name, {})) for name, frames in sets.items()}
        for each in found
    }


def _marked_name(name: str, by_dataset: dict[str, Method], sets: dict[str, Frames]) -> str:
    """The name with the marks that `evaluate` would give `predict`'s results on these masks."""
    checksums: dict[str, dict[tuple[str, str], str]] = defaultdict(dict)  # by the model's run
    for dataset, method in by_dataset.items():
        if isinstance(method, Predicted) and method.record.run:
            for frame in sets[dataset].mask_paths:
                if entry := method.input_of(sets[dataset][frame].path):
                    checksums[method.record.run][dataset, frame] = entry.sha256
    found = [leaks.check(run, frames) for run, frames in checksums.items()]
    return marked(name, any(x.more_data for x in found), any(x.leaked for x in found))
