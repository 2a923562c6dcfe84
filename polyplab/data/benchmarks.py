"""The five benchmarks by name, from their raw distributions or from PraNet's archives."""

import os
from collections.abc import Iterable
from pathlib import Path

from polyplab.data.catalog import PART_OF, SIZES, TEST_SETS, canonical, held_out, video_of
from polyplab.data.names import abridged, letters_and_digits, natural, pairing_key
from polyplab.data.pairs import Sample, find_pairs, subfolders
from polyplab.errors import PolyplabError
from polyplab.files import home

__all__ = ["TEST_SETS", "canonical", "data_root", "load", "test_set", "training_set", "video_of"]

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


def folders(root: str | Path) -> list[tuple[str, Path]]:
    """The benchmark folders of a root, each with its benchmark's name or "TrainDataset".

    PraNet's archives come first, because the published scores were measured on those copies.
    """
    root = Path(root)
    inner = subfolders(root)
    places = [path for path in inner if letters_and_digits(path.name) == "testdataset"]
    places += [twin for path in places if (twin := path / path.name).is_dir()]
    packed = [path for place in places for path in subfolders(place)]
    if letters_and_digits(root.name) == "traindataset":
        return [("TrainDataset", root)]
    if own := canonical(root.resolve().name):
        return [(own, root)]
    trains = [
        ("TrainDataset", path) for path in inner if letters_and_digits(path.name) == "traindataset"
    ]
    return trains + [(name, path) for path in packed + inner if (name := canonical(path.name))]


def _gather(name: str, root: str | Path, kinds: Iterable[str]) -> dict[str, Sample]:
    """Whatever frames of a benchmark the folders of these kinds hold."""
    found: dict[str, Sample] = {}
    for kind, folder in folders(root):
        for pair in find_pairs(folder) if kind in kinds else []:
            frame = pairing_key(pair.name)
            # PraNet's training archive mixes two sets, and only ClinicDB's names are numbers.
            if kind != "TrainDataset" or frame.isdecimal() == (name == "CVC-ClinicDB"):
                sample = Sample(name, frame, pair.image, pair.mask, video_of(name, frame))
                found.setdefault(frame, sample)
    return found


def _known(name: str) -> str:
    if known := canonical(name):
        return known
    raise PolyplabError(f"unknown data set {name!r}; choose from {', '.join(TEST_SETS)}")


def test_set(name: str, root: str | Path) -> list[Sample]:
    """PraNet's test part of a benchmark: empty if it is absent, an error if it is incomplete."""
    name = _known(name)
    found = _gather(name, root, [name])
    if not found and name in PART_OF:
        found = _gather(name, root, [PART_OF[name]])
    if not found:
        return []
    wanted = sorted(held_out(name), key=natural)
    if missing := [frame for frame in wanted if frame not in found]:
        raise PolyplabError(
            f"{root}: {name} lacks {len(missing)} of its {len(wanted)} test frames "
            f"({abridged(missing)})"
        )
    return [found[frame] for frame in wanted]


def training_set(name: str, root: str | Path) -> list[Sample]:
    """PraNet's training part of a benchmark: empty if it is absent, an error if incomplete."""
    name = _known(name)
    if name not in TRAINING_SETS:
        return []
    found, tested = _gather(name, root, ["TrainDataset", name]), set(held_out(name))
    frames = sorted(found.keys() - tested, key=natural)
    if frames and len(frames) != (expected := SIZES[name] - len(tested)):
        raise PolyplabError(
            f"{root}: found {len(frames)} training frames of {name}, not {expected}; {HOW_TO_GET}"
        )
    return [found[frame] for frame in frames]


def load(name: str, root: str | Path) -> list[Sample]:
    """A whole benchmark in natural order. An absent or incomplete one is an error."""
    samples, size = training_set(name, root) + test_set(name, root), SIZES[_known(name)]
    if len(samples) != size:
        raise PolyplabError(f"{root}: found {len(samples)} of {name}'s {size} frames; {HOW_TO_GET}")
    return sorted(samples, key=lambda sample: natural(sample.name))
