"""Scoring folders of maps against samples, a folder of masks or a data folder."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from polyplab.data.benchmarks import benchmark_files, data_root, named_folders, test_set
from polyplab.data.catalog import PART_OF, SIZES, TEST_SETS, canonical, held_out, same_set
from polyplab.data.finder import entries, name_of, subfolders
from polyplab.data.groups import groups_file
from polyplab.data.names import IMAGE_SUFFIX, abridged, is_frames_or_masks, pairing_key, part_of
from polyplab.data.pairs import Sample, find_test_sets
from polyplab.data.predictions import NO_MASKS, MapFolder, Method, find_methods, frame_names
from polyplab.data.splits import is_phantom
from polyplab.errors import PolyplabError
from polyplab.files import user_path
from polyplab.results import leaks
from polyplab.results.evaluation import Evaluation, check_kind
from polyplab.results.scoring import score_set

Location = str | Path
TestSets = dict[str, list[Sample]]
_MASK_CHOICES = f"a folder of masks or one of {', '.join(TEST_SETS)}"


def score(
    folder: Location,
    test_sets: Mapping[str, Sequence[Sample]],
    method: str,
    kind: str = "yours",
    *,
    subset: bool = False,
    every_set: bool = True,
    probabilities: bool = False,
) -> Evaluation:
    """Score `folder/<dataset>/<name>.png` against each test set that has samples.

    A missing map, or a missing folder of them, is an error unless `subset` is true. Without
    `every_set`, a missing folder is only noted. Scores on phantoms are always "synthetic".
    `probabilities` says that the maps are a network's own output, and never labels or inverted.
    """
    sets = {dataset: list(samples) for dataset, samples in test_sets.items() if samples}
    found = MapFolder(folder).in_set_folders(frame_names(sets), method)
    lacking = [dataset for dataset in sets if dataset not in found.maps]
    if not found.maps or (lacking and every_set and not subset):
        advice = "; to leave it out, pass subset=True" if found.maps else ""
        raise PolyplabError(f"{folder}: no folder of maps for {abridged(lacking)}{advice}")
    return _score_method(found, sets, kind, subset, sets, probabilities)


def evaluate(
    predictions: Location,
    masks: Location | None = None,
    *,
    data: Location | None = None,
    method: str | None = None,
    kind: str = "yours",
    subset: bool = False,
) -> Evaluation:
    """Score a folder of maps, one method's `<dataset>/` folders, or a `<method>/<dataset>/` tree.

    `masks` is a folder of masks (for a folder of maps), the data folder, or the name of one test
    set in it. The data folder defaults to `data` and then to POLYPLAB_DATA.
    """
    folder = user_path(predictions)
    mask_folder, only = _folder_or_name(masks)
    below = list(dict.fromkeys(name for folders in MapFolder(folder).tree for name in folders))
    named = [name_of(folder), *below]
    if masks is None and not below and not canonical(named[0]):
        raise PolyplabError(f"{folder}: against which masks? Name {_MASK_CHOICES}")
    root = data_root(mask_folder or (data and user_path(data)))
    sets, present, notes = _test_sets(root, [only] if only else named, mask_folder is not None)
    if not sets and only:
        raise PolyplabError(f"{root}: {only} is not there; run `polyplab data fetch`")
    if not sets:
        raise PolyplabError(
            f"{folder}: against which masks? None of its folders ({abridged(named)}) is named "
            f"like a test set in {root} ({abridged(present)}). Name {_MASK_CHOICES}"
        )
    methods = find_methods(folder, frame_names(sets), method)
    if only:  # the other test sets were not asked for, and need no note
        present = list(sets)
        for each in methods:
            each.notes[:] = [note for note in each.notes if NO_MASKS not in note]
    methods[0].notes[:0] = notes
    return Evaluation.concat(_score_method(each, sets, kind, subset, present) for each in methods)


def _folder_or_name(masks: Location | None) -> tuple[Path | None, str | None]:
    """A folder wins over a test set of the same name."""
    if masks is None:
        return None, None
    if user_path(masks).is_dir():
        return user_path(masks), None
    if Path(masks).name != str(masks) or not canonical(str(masks)):
        raise PolyplabError(f"{masks}: no such folder; name {_MASK_CHOICES}")
    return None, canonical(str(masks))


def _test_sets(
    root: Path, wanted: list[str], given_as_masks: bool
) -> tuple[TestSets, list[str], list[str]]:
    """The `wanted` test sets in `root`, the names of all that it has, and notes.

    A folder that was given as the masks, and has no such set in it, is scored as a whole.
    """
    benchmarks: dict[str, Path] = {}
    for name, folder in named_folders(root):
        if name in TEST_SETS and not (given_as_masks and folder == root):
            benchmarks.setdefault(name, folder)
    others = {path.name: path for path in _set_folders(root) if not canonical(path.name)}
    sets: TestSets = {}
    notes = []
    for name in dict.fromkeys(canonical(name) or name for name in wanted):
        path = benchmarks.get(name) or others.get(name)
        if path and not (name in benchmarks and benchmark_files(name, path)):  # a user's own set
            inner, its_notes = find_test_sets(path, name, groups_file(root))
            for key, samples in inner.items():
                sets[name if len(inner) == 1 else f"{name}/{key}"] = samples
            notes += its_notes
        elif path or PART_OF.get(name) in benchmarks:  # CVC-300 can be taken from ColonDB
            samples = test_set(name, root)
            sets |= {name: samples} if samples else {}
    if given_as_masks and not sets and not benchmarks:
        sets, notes = find_test_sets(root, name_of(root))
        return sets, list(sets), notes
    return sets, [name for name in TEST_SETS if name in benchmarks] or list(others), notes


def _set_folders(root: Path) -> list[Path]:
    """The subfolders that can each be one data set. Within a set of masks, they are videos."""

    def is_dataset(folder: Path) -> bool:
        return any(is_frames_or_masks(path.name) for path in subfolders(folder))

    def holds_datasets(folder: Path) -> bool:
        return any(map(is_dataset, subfolders(folder)))

    has_images = any(IMAGE_SUFFIX.search(entry.name) for entry in entries(root))
    is_one_set = is_frames_or_masks(root.name) or is_dataset(root)
    is_one_set = is_one_set or (has_images and not holds_datasets(root))
    inner = [path for path in subfolders(root) if part_of(path.name) or not is_one_set]
    tests = [path for path in inner if part_of(path.name) == "test" and holds_datasets(path)]
    inside = [path for test in tests for path in subfolders(test)]
    # Beside a `train/`, they may be patients and not sets, which `find_test_sets` works out.
    has_training = any(part_of(path.name) == "train" for path in inner)
    are_sets = len(inside) == 1 or (len(tests) == 1 and not has_training)
    return [path for path in inner if path not in tests] + (inside if are_sets else [])


def _score_method(
    method: Method,
    sets: TestSets,
    kind: str,
    subset: bool,
    present: Iterable[str],
    probabilities: bool = False,
) -> Evaluation:
    check_kind(kind)
    if any(is_phantom(sets[dataset][0].mask) for dataset in method.maps):
        kind = "synthetic"
    covered = {dataset: _covered(method, dataset, sets[dataset], subset) for dataset in method.maps}
    parts, predicted = [], {}
    for dataset, samples in covered.items():
        maps = method.maps[dataset]
        if found := leaks.predict_record(maps):
            predicted[dataset] = found
        own_maps = probabilities or dataset in predicted
        parts.append(score_set(maps, samples, method.name, kind, dataset, own_maps))
    joined = Evaluation.concat(parts)
    unmeasured = [
        f"{method.name} on {dataset}: not measured, as there are no maps."
        for dataset in present
        if not any(same_set(dataset, scored.partition("/")[0]) for scored in method.maps)
    ]
    datasets = list(joined.scores["dataset"].unique())
    record = {
        "method": method.name,
        "kind": kind,
        "datasets": datasets,
        "sha256": dict(zip(datasets, (each["sha256"] for each in joined.metadata), strict=True)),
        "notes": method.notes + unmeasured + joined.notes,
    }
    joined = replace(joined, metadata=[record])
    for dataset, found in predicted.items():
        joined = leaks.mark_predicted(joined, found, dataset, method.maps[dataset])
    return joined


def _covered(method: Method, dataset: str, samples: list[Sample], subset: bool) -> list[Sample]:
    """Check that the maps cover the masks. Of a whole benchmark, its test frames are enough."""
    maps, benchmark = method.maps[dataset], canonical(dataset)
    if benchmark in ("Kvasir", "CVC-ClinicDB") and len(samples) == SIZES[benchmark]:
        test_frames = set(held_out(benchmark))
        if maps and test_frames.issuperset(map(pairing_key, maps)):
            samples = [sample for sample in samples if pairing_key(sample.name) in test_frames]
    missing = [sample.name for sample in samples if sample.name not in maps]
    if not maps:
        raise PolyplabError(
            f"{method.folder}: no map for {dataset} is named like any of the {len(samples)} masks "
            f"in {samples[0].mask.parent} ({abridged(missing, 3)})"
        )
    if missing and not subset:
        raise PolyplabError(
            f"{method.folder}: in {dataset}, {len(missing)} of {len(samples)} masks have no "
            f"prediction ({abridged(missing, 25)}); to score the other {len(maps)}, "
            "pass --subset (subset=True)"
        )
    return samples
