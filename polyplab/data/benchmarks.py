"""The five benchmarks, from their raw distributions or from PraNet's archives."""

import os
from pathlib import Path

from polyplab.data import catalog
from polyplab.data.catalog import PART_OF, SIZES, TEST_SETS, TRAIN_ARCHIVE, canonical, held_out
from polyplab.data.finder import Dataset, find_datasets, subfolders
from polyplab.data.names import abridged, letters_and_digits, natural, pairing_key, part_of
from polyplab.data.pairs import Sample, check_paired, pair, with_masks
from polyplab.errors import PolyplabError
from polyplab.files import home

TRAINING_SETS = ("Kvasir", "CVC-ClinicDB")
HOW_TO_GET = "run `polyplab data fetch`, or name the data folder with --data or POLYPLAB_DATA"


def data_folder(data: str | Path | None = None) -> Path:
    """Where the data belongs: the argument, else POLYPLAB_DATA, else ./data."""
    return Path(data or os.environ.get("POLYPLAB_DATA") or home() / "data").expanduser().absolute()


def data_root(data: str | Path | None = None) -> Path:
    """The data folder, which must exist."""
    root = data_folder(data)
    if not root.is_dir():
        raise PolyplabError(f"{root}: no such data folder; {HOW_TO_GET}")
    return root


def named_folders(root: str | Path) -> list[tuple[str, Path]]:
    """The folders that are named after a benchmark or "TrainDataset", whatever they hold.

    PraNet's archives come first, because the published scores were measured on those copies.
    """
    root = Path(root)
    if letters_and_digits(root.name) == "traindataset":
        return [(TRAIN_ARCHIVE, root)]
    if name := canonical(root.resolve().name):
        return [(name, root)]
    training, packed = [], []
    for path in subfolders(root):
        if letters_and_digits(path.name) == "traindataset":
            training.append((TRAIN_ARCHIVE, path))
        elif letters_and_digits(path.name) == "testdataset":
            doubled = path / path.name  # as unpacking can leave it
            packed += subfolders(path) + (subfolders(doubled) if doubled.is_dir() else [])
    found = [(canonical(path.name), path) for path in packed + subfolders(root)]
    return training + [(name, path) for name, path in found if name]


def benchmark_files(name: str, folder: Path) -> Dataset | None:
    """A folder's one data set, if the names of its files are those of the benchmark."""
    datasets = with_masks(find_datasets(folder)[0])
    if len(datasets) != 1 or not datasets[0].frames:
        return None
    return datasets[0] if catalog.holds_benchmark(name, datasets[0].masks) else None


def folders(root: str | Path) -> list[tuple[str, Path]]:
    """The folders that hold a benchmark. There are none if `root` is for a user's own training."""
    found = [(name, path) for name, path in named_folders(root) if benchmark_files(name, path)]
    others = set(subfolders(root)) - {path for _, path in found}
    has_own_training = any(part_of(path.name) == "train" for path in others)
    if found and has_own_training and not all(training_set(name, root) for name in TRAINING_SETS):
        return []
    return found


def _frames(name: str, root: str | Path, sources: list[str]) -> dict[str, Sample]:
    """Whatever frames of a benchmark lie in the folders of these `sources`, by name."""
    found: dict[str, Sample] = {}
    for source, folder in named_folders(root):
        files = benchmark_files(source, folder) if source in sources else None
        samples, without_mask = pair(files) if files else ([], [])
        check_paired(folder, samples, without_mask)
        for sample in samples:
            frame = pairing_key(sample.name)
            # PraNet's training archive mixes two sets, and only ClinicDB's names are numbers.
            if source != TRAIN_ARCHIVE or frame.isdecimal() == (name == "CVC-ClinicDB"):
                video = catalog.video_of(name, frame)
                found.setdefault(frame, Sample(name, frame, sample.image, sample.mask, video))
    return found


def _known(name: str) -> str:
    if known := canonical(name):
        return known
    raise PolyplabError(f"unknown data set {name!r}; choose from {', '.join(TEST_SETS)}")


def test_set(name: str, root: str | Path) -> list[Sample]:
    """PraNet's test part of a benchmark: empty if it is absent, an error if it is incomplete."""
    name = _known(name)
    found = _frames(name, root, [name])
    if not found and name in PART_OF:
        found = _frames(name, root, [PART_OF[name]])
    if not found:
        return []
    wanted = sorted(held_out(name), key=natural)
    if missing := [frame for frame in wanted if frame not in found]:
        raise PolyplabError(
            f"{root}: {name} lacks {len(missing)} of its {len(wanted)} test frames "
            f"({abridged(missing)}); if these are frames of your own, rename their folder"
        )
    return [found[frame] for frame in wanted]


def training_set(name: str, root: str | Path) -> list[Sample]:
    """PraNet's training part of a benchmark: empty if it is absent, an error if incomplete."""
    name = _known(name)
    if name not in TRAINING_SETS:
        return []
    found, test_frames = _frames(name, root, [TRAIN_ARCHIVE, name]), set(held_out(name))
    frames = sorted(found.keys() - test_frames, key=natural)
    expected = SIZES[name] - len(test_frames)
    if frames and len(frames) != expected:
        raise PolyplabError(
            f"{root}: found {len(frames)} training frames of {name}, not {expected}; {HOW_TO_GET}. "
            "To train on just these frames, rename their folder"
        )
    return [found[frame] for frame in frames]


def load(name: str, root: str | Path) -> list[Sample]:
    """A whole benchmark in natural order. An absent or incomplete one is an error."""
    samples, size = training_set(name, root) + test_set(name, root), SIZES[_known(name)]
    if len(samples) != size:
        raise PolyplabError(f"{root}: found {len(samples)} of {name}'s {size} frames; {HOW_TO_GET}")
    return sorted(samples, key=lambda sample: natural(sample.name))
