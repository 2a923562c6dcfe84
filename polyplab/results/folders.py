"""Working out which folder of maps belongs to which method and test set."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from polyplab.data.benchmarks import TEST_SETS, canonical, data_root, folders, test_set, video_of
from polyplab.data.names import VIDEO_MARK, abridged, letters_and_digits
from polyplab.data.pairs import Sample, find_masks, holds_masks, list_images, subfolders
from polyplab.data.splits import is_phantom
from polyplab.errors import PolyplabError
from polyplab.results.evaluation import Evaluation, check_kind
from polyplab.results.methods import maps_folder, methods_in, name_of, same_set, spelled_out
from polyplab.results.scoring import Truth, score_set

Location = str | Path
_MASK_CHOICES = f"a folder of masks or one of {', '.join(TEST_SETS)}"


def score(
    folder: Location,
    test_sets: Mapping[str, Sequence[Sample]],
    method: str,
    kind: str = "yours",
    *,
    subset: bool = False,
    every_set: bool = True,
) -> Evaluation:
    """Score `folder/<dataset>/<name>.png` against each test set that has samples.

    A missing map, or a missing folder of them, is an error unless `subset` is true. Without
    `every_set`, a missing folder is only noted. Scores on phantoms are always "synthetic".
    """
    jobs, notes = [], []
    for dataset, samples in test_sets.items():
        found = [p for p in subfolders(folder) if same_set(p.name, dataset)]
        if samples and not found:
            if every_set and not subset:
                raise PolyplabError(
                    f"{folder}: no folder of maps for {dataset}; to leave it out, pass subset=True"
                )
            notes += _unmeasured(method, [dataset], "maps")
        jobs += [(path, dataset, _truths(samples)) for path in found if samples]
    if not jobs:
        raise PolyplabError(f"{folder}: no folder of maps for any of {abridged(test_sets)}")
    scored = [path for path, *_ in jobs]
    notes += _unmeasured(method, [p.name for p in subfolders(folder) if p not in scored], "masks")
    return _score_method(jobs, method, kind, subset, notes)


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
    folder = maps_folder(Path(predictions).expanduser())
    place, dataset = _place_or_name(masks)
    if _is_tree(folder) and not (place and _holds_videos(place)):
        return _score_tree(folder, data_root(place or data), dataset, method, kind, subset)
    dataset = dataset or canonical(spelled_out(folder).name)
    if place and not (dataset and _holds_benchmarks(place)):
        dataset = name_of(place)
        truths = _in_folder(place, dataset)
    elif not dataset:
        raise PolyplabError(f"{folder}: against which masks? Name {_MASK_CHOICES}")
    elif not (truths := _truths(test_set(dataset, root := data_root(place or data)))):
        raise PolyplabError(f"{root}: {dataset} is not there; run `polyplab data fetch`")
    method = method or name_of(folder, besides=dataset)
    return _score_method([(folder, dataset, truths)], method, kind, subset, [])


def _place_or_name(masks: Location | None) -> tuple[Path | None, str | None]:
    """A folder wins over a test set of the same name."""
    if masks is None:
        return None, None
    if Path(masks).expanduser().is_dir():
        return Path(masks).expanduser(), None
    if Path(masks).name != str(masks) or not canonical(str(masks)):
        raise PolyplabError(f"{masks}: no such folder; name {_MASK_CHOICES}")
    return None, canonical(str(masks))


def _is_tree(folder: Path) -> bool:
    inner = subfolders(folder)
    if not list_images(folder):
        if not inner:
            raise PolyplabError(f"{folder}: no prediction maps in this folder")
        return True
    return any(_holds_benchmarks(path) for path in [folder, *inner])


def _holds_benchmarks(folder: Path) -> bool:
    return any(
        canonical(p.name) or letters_and_digits(p.name) == "testdataset" for p in subfolders(folder)
    )


def _holds_videos(place: Path) -> bool:
    one_set = holds_masks(place) and not _holds_benchmarks(place)
    return one_set and any(VIDEO_MARK in name for name in find_masks(place))


def _score_tree(
    tree: Path, root: Path, only: str | None, name: str | None, kind: str, subset: bool
) -> Evaluation:
    @cache
    def truths_of(dataset: str) -> list[Truth]:
        if canonical(dataset):
            return _truths(test_set(dataset, root))
        return _in_folder(root / dataset, dataset) if (root / dataset).is_dir() else []

    def one_method(folder: Path, method: str) -> Evaluation:
        names = [path.name for path in subfolders(folder)]
        sets = [(folder / n, n, truths_of(n)) for n in names if not only or same_set(n, only)]
        if not (jobs := [job for job in sets if job[2]]):
            raise PolyplabError(
                f"{folder}: none of its folders ({abridged(names) or 'it has none'}) is named like "
                f"{only or 'a test set'} in {root}; to score one folder of maps, name it"
            )
        unknown = [dataset for _, dataset, truths in sets if not truths]
        lacking = [d for d in _sets_in(root) if not (only or any(same_set(n, d) for n in names))]
        notes = _unmeasured(method, unknown, "masks") + _unmeasured(method, lacking, "maps")
        return _score_method(jobs, method, kind, subset, notes)

    found = methods_in(tree, _sets_in(root))
    if name and len(found) > 1:
        raise PolyplabError(f"{tree} holds {len(found)} methods, so one name cannot be given")
    return Evaluation.concat(one_method(folder, name or own) for own, folder in found.items())


def _sets_in(root: Path) -> list[str]:
    """The benchmarks in a data folder or, if it has none, its subfolders."""
    known = [name for name, _ in folders(root) if name in TEST_SETS]
    return list(dict.fromkeys(known)) or [path.name for path in subfolders(root)]


def _unmeasured(method: str, datasets: Iterable[str], lacking: str) -> list[str]:
    return [f"{method} on {each}: not measured, as there are no {lacking}." for each in datasets]


def _score_method(
    jobs: list[tuple[Path, str, list[Truth]]],
    method: str,
    kind: str,
    subset: bool,
    notes: list[str],
) -> Evaluation:
    check_kind(kind)
    if any(is_phantom(truths[0].mask) for *_, truths in jobs):
        kind = "synthetic"
    joined = Evaluation.concat(
        score_set(folder, truths, method, kind, dataset, subset) for folder, dataset, truths in jobs
    )
    datasets = list(joined.scores["dataset"].unique())
    record = {"method": method, "kind": kind, "datasets": datasets, "notes": notes + joined.notes}
    return replace(joined, metadata=[record])


def _in_folder(folder: Path, dataset: str) -> list[Truth]:
    return [Truth(name, path, video_of(dataset, name)) for name, path in find_masks(folder).items()]


def _truths(samples: Sequence[Sample]) -> list[Truth]:
    return [Truth(sample.name, sample.mask, sample.video) for sample in samples]
