"""Finding the scored frames that a run was trained on."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from polyplab.data.catalog import KVASIR_NAME, PART_OF, canonical
from polyplab.data.finder import PREDICT_INDEX
from polyplab.data.names import pairing_key
from polyplab.data.pairs import Sample
from polyplab.data.splits import read_split
from polyplab.errors import PolyplabError
from polyplab.files import checksum, find_run
from polyplab.results.evaluation import Evaluation
from polyplab.results.scoring import OWN_SPLIT

if TYPE_CHECKING:
    from polyplab.inference.outputs import Record

UNCHECKED = "Could not check whether the model was trained on these frames"

# The SHA-256 of each frame's file by data set and name, or "" where it is not known
Checksums = Mapping[tuple[str, str], str]


def checksums(samples: Sequence[Sample]) -> Checksums:
    return {(sample.dataset, sample.name): checksum(sample.image) for sample in samples}


class Check(NamedTuple):
    leaked: set[tuple[str, str]]  # the data set and name of each frame that was trained on
    more_data: bool  # whether training went beyond the benchmark's frames
    notes: list[str]


def check(run: str | Path, frames: Checksums) -> Check:
    """Look for these frames among the training frames of a run, and of those it started from."""
    table = pd.DataFrame(list(frames), columns=["dataset", "name"])
    table["sha256"] = list(frames.values())
    leaked, more_data, notes = set[tuple[str, str]](), False, []
    try:
        for folder, record in _lineage(run):
            more_data |= bool(record["data"].get("more_data"))
            split = read_split(folder / "split.csv")
            leaked.update(compress(frames, _in_training(table, split)))
            if not any(split["sha256"]):
                notes.append(f"{folder.name} has no checksums, so leaks were looked for by name.")
    except (PolyplabError, OSError, ValueError, KeyError) as error:  # it is gone or damaged
        notes.append(f"{UNCHECKED}: {error}")
    return Check(leaked, more_data, notes)


def mark(evaluation: Evaluation, run: str | Path, frames: Checksums) -> Evaluation:
    """`check` these frames of a run's scores. Set their column `leaked`, and the method's marks."""
    found, scores = check(run, frames), evaluation.scores
    # Scoring may have renamed a data set, as in "Kvasir (own split)".
    rows = pd.MultiIndex.from_arrays([scores["dataset"].map(_plain), scores["image"]])
    leaked = rows.isin([(_plain(dataset), name) for dataset, name in found.leaked])
    marked = replace(evaluation, scores=scores.assign(leaked=scores["leaked"] | leaked))
    facts = {"more_data": True} if found.more_data else {}
    return marked.with_notes(*found.notes).with_metadata(**facts)


def predict_record(maps: Mapping[str, Path]) -> "Record | None":
    """The record of the `predict` folder that these maps lie in, if they do."""
    for folder in next(iter(maps.values())).parents:
        if folder.name in ("maps", "masks") and folder.with_name(PREDICT_INDEX).is_file():
            from polyplab.inference import outputs  # loads the video libraries

            try:
                return outputs.read_record(folder.parent)
            except PolyplabError:  # the maps can still be scored, with a note that names no run
                return outputs.Record(folder.parent)
    return None


def mark_predicted(
    evaluation: Evaluation, record: "Record", dataset: str, maps: Mapping[str, Path]
) -> Evaluation:
    """Mark the leaks of maps that `predict` wrote. `maps` are one data set's, by frame name."""
    if not record.run:
        return evaluation.with_notes(f"{UNCHECKED}: {record.folder} names no run folder.")
    inputs = record.inputs.values()
    digests = {path: x.sha256 for x in inputs for path in (record.map(x.name), record.mask(x.name))}
    frames = {(dataset, name): digests.get(path, "") for name, path in maps.items()}
    return mark(evaluation, record.run, frames).with_metadata(model=record.model)


def _lineage(run: str | Path | None) -> Iterator[tuple[Path, dict[str, Any]]]:
    """The folder and the record of a run, and of each run that it was fine-tuned from."""
    while isinstance(run, str | Path):
        folder = find_run(run)
        record = json.loads((folder / "run.json").read_bytes())
        yield folder, record
        run = record["recipe"].get("start")


def _in_training(frames: pd.DataFrame, split: pd.DataFrame) -> pd.Series:
    """Whether each frame is one of the split's training frames.

    Files are compared by content. Names decide where a checksum is missing, and for the
    benchmarks, whose frames are passed around in several file formats.
    """
    train, test = (split[split["part"] == part] for part in ("train", "test"))
    comparable = (frames["sha256"] != "") & any(train["sha256"])
    same_content = comparable & frames["sha256"].isin(train["sha256"])

    identity = _identities(frames)
    in_benchmark = identity.str.startswith("/")
    # A user's train/1.png and test/1.png are different frames of one name. So names decide
    # nothing in a data set whose frames are all among the run's own test frames.
    own_test_set = identity.isin(_identities(test)).groupby(frames["dataset"]).transform("all")
    same_name = identity.isin(_identities(train)) & ~own_test_set
    return same_content | (same_name & (in_benchmark | ~comparable))


def _identities(frames: pd.DataFrame) -> pd.Series:
    """A benchmark's frame as "/benchmark/name", and any other as its name alone."""

    def identity(dataset: str, name: str) -> str:
        key, benchmark = pairing_key(name), canonical(_plain(dataset))
        if KVASIR_NAME.fullmatch(key):
            return f"/Kvasir/{key}"
        if benchmark and key.isdecimal():
            return f"/{PART_OF.get(benchmark, benchmark)}/{key}"
        return key

    return pd.Series(map(identity, frames["dataset"], frames["name"]), frames.index, dtype=str)


def _plain(dataset: str) -> str:
    """A data set's name, the same however a benchmark is spelt or split."""
    return canonical(dataset.removesuffix(OWN_SPLIT)) or dataset
