"""Finding the scored frames that a run was trained on."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from polyplab.data.catalog import PART_OF, canonical
from polyplab.data.finder import PREDICT_INDEX
from polyplab.data.names import pairing_key
from polyplab.data.pairs import Sample
from polyplab.data.splits import read_split
from polyplab.errors import PolyplabError
from polyplab.files import find_run
from polyplab.results.evaluation import LEAKED, MORE_DATA, Evaluation
from polyplab.results.scoring import OWN_SPLIT

if TYPE_CHECKING:
    from polyplab.inference.outputs import Record

UNCHECKED = "Could not check whether the model was trained on these frames"
KVASIR_NAME = re.compile(r"c[jk][a-z0-9]{23}")


def trained_on(run: str | Path, samples: Sequence[Sample]) -> list[bool]:
    """Whether each sample was a training frame of this run, or of one that it started from."""
    rows = [(s.dataset, s.name, hashlib.sha256(s.image.read_bytes()).hexdigest()) for s in samples]
    frames = pd.DataFrame(rows, columns=["dataset", "name", "sha256"])
    found = [_in_training(frames, read_split(folder / "split.csv")) for folder, _ in _lineage(run)]
    return pd.concat(found, axis=1).any(axis=1).tolist()


def mark(
    evaluation: Evaluation, run: str | Path, digests: Mapping[tuple[str, str], str]
) -> Evaluation:
    """Set the column `leaked` and the method's marks, for scores of the run in the folder `run`.

    `digests` has the frames to check, by data set and name, with the SHA-256 of each frame's
    file, or "" where that is not known.
    """
    scores, facts, notes = evaluation.scores, {}, []
    frames = scores[["dataset", "image"]].rename(columns={"image": "name"})
    # Scoring may have renamed a data set, as in "Kvasir (own split)".
    known = {(_plain(dataset), name): digest for (dataset, name), digest in digests.items()}
    frames["sha256"] = [known.get((_plain(d), name)) for d, name in frames.to_numpy()]
    frames = frames.dropna()
    try:
        for folder, record in _lineage(run):
            if record["data"].get("more_data"):
                facts["more_data"] = True
            split = read_split(folder / "split.csv")
            leaked = _in_training(frames, split).reindex(scores.index, fill_value=False)
            scores = scores.assign(leaked=scores["leaked"] | leaked)
            if not any(split["sha256"]):
                notes.append(f"{folder.name} has no checksums, so leaks were looked for by name.")
    except (PolyplabError, OSError, ValueError, KeyError) as error:
        notes.append(f"{UNCHECKED}: {error}")
    return replace(evaluation, scores=scores).with_notes(*notes).with_metadata(**facts)


def marks(digests_by_run: Mapping[str, Mapping[tuple[str, str], str]]) -> str:
    """The marks that end a method's name, where there are no scores. See `mark` for the digests."""
    more_data = leaked = False
    for run, digests in digests_by_run.items():
        frames = pd.DataFrame(list(digests), columns=["dataset", "name"])
        frames["sha256"] = list(digests.values())
        with suppress(PolyplabError, OSError, ValueError, KeyError):  # the run may be gone
            for folder, record in _lineage(run):
                more_data |= bool(record["data"].get("more_data"))
                leaked |= bool(_in_training(frames, read_split(folder / "split.csv")).any())
    return MORE_DATA * more_data + LEAKED * leaked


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
