"""Predicting and scoring finished runs on their test frames, once."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from tqdm.auto import tqdm

from polyplab.data.benchmarks import HOW_TO_GET
from polyplab.data.cache import fingerprint
from polyplab.data.io import read_image, write_png
from polyplab.data.pairs import Sample
from polyplab.data.splits import Split
from polyplab.errors import PolyplabError
from polyplab.files import atomic
from polyplab.inference import Predictor
from polyplab.progress import waiting
from polyplab.results import score
from polyplab.training.runs import Run, locked


def score_runs(
    folds: Sequence[tuple[Run, Split]], device: str | None, into: Path, prefix: str = "test"
) -> Path:
    """A folder in `into` with `maps/<data set>/<name>.png` and their scores.

    Each run predicts the test frames of its split. That is one run, or the runs of a
    cross-validation, which are then scored as one method.
    """
    samples = [sample for _, split in folds for sample in _test_frames(split)]
    if not samples:
        raise PolyplabError(f"there is no test set to score {into.name} on; {HOW_TO_GET}")
    frames = repr([(s.dataset, s.name, s.video) for s in samples]) + fingerprint(samples)
    folder = into / f"{prefix}-{hashlib.sha256(frames.encode()).hexdigest()[:12]}"
    if folder.exists():
        return folder
    with locked(into):
        if not folder.exists():  # another process may have written it while this one waited
            with atomic(folder) as draft:
                _predict_and_score(folds, device, draft)
    return folder


def _test_frames(split: Split) -> list[Sample]:
    return [sample for samples in split.test.values() for sample in samples]


def _predict_and_score(
    folds: Sequence[tuple[Run, Split]], device: str | None, folder: Path
) -> None:
    test_sets: dict[str, list[Sample]] = {}
    for run, split in folds:
        with waiting("loading the model"):
            predict = Predictor(run.folder, device)
        for sample in tqdm(_test_frames(split), "predicting", leave=False, delay=1):
            target = folder / "maps" / sample.dataset / f"{sample.name}.png"
            write_png(target, predict(read_image(sample.image)))
            test_sets.setdefault(sample.dataset, []).append(sample)
    run, split = folds[0]
    kind = "synthetic" if split.synthetic else "yours"
    evaluation = score(folder / "maps", test_sets, run.folder.name, kind, probabilities=True)
    evaluation.with_metadata(run=run.record, history=run.history.to_dict("records")).save(folder)
