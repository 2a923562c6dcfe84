"""Predicting and scoring finished runs on their test frames, once."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from polyplab.data.benchmarks import HOW_TO_GET
from polyplab.data.io import read_image, write_png
from polyplab.data.pairs import Sample
from polyplab.data.splits import Split, fingerprint
from polyplab.errors import PolyplabError
from polyplab.files import atomic
from polyplab.inference import Predictor
from polyplab.progress import progress_bar, waiting
from polyplab.results import Evaluation, leaks, score
from polyplab.training.runs import FORMAT, Run, locked

Fold = tuple[Run, Split]  # a run, and the split whose test frames it predicts


def score_runs(
    folds: Sequence[Fold], device: str | None, into: Path, prefix: str = "test"
) -> tuple[Evaluation, Path]:
    """The scores and the folder of maps of one run, or of all runs of a cross-validation.

    Both are kept in a subfolder of `into`. Frames that a run was trained on are marked.
    """
    samples = [sample for _, split in folds for sample in split.parts["test"]]
    if not samples:
        raise PolyplabError(f"there is no test set to score {into.name} on; {HOW_TO_GET}")
    # The format is part of the name because format 1 misread some masks, such as black on white.
    frames = repr([FORMAT, *((s.dataset, s.name, s.video) for s in samples), fingerprint(samples)])
    folder = into / f"{prefix}-{hashlib.sha256(frames.encode()).hexdigest()[:12]}"
    if not folder.exists():
        with locked(into):
            if not folder.exists():  # another process may have written it while this one waited
                with atomic(folder) as draft:
                    _predict_and_score(folds, device, draft).save(draft)
    return Evaluation.load(folder), folder / "maps"


def _predict_and_score(folds: Sequence[Fold], device: str | None, folder: Path) -> Evaluation:
    test_sets: dict[str, list[Sample]] = {}
    fold_of = {}
    for number, (run, split) in enumerate(folds):
        with waiting("loading the model"):
            predict = Predictor(run.folder, device, view="whole")
        for sample in progress_bar(split.parts["test"], "predicting"):
            target = folder / "maps" / sample.dataset / f"{sample.name}.png"
            write_png(target, predict(read_image(sample.image)), frame=sample.image)
            test_sets.setdefault(sample.dataset, []).append(sample)
            fold_of[sample.dataset, sample.name] = number

    run, split = folds[0]
    kind = "synthetic" if split.synthetic else "yours"
    evaluation = score(folder / "maps", test_sets, run.folder.name, kind, probabilities=True)
    evaluation = evaluation.with_metadata(run=run.record, history=run.history.to_dict("records"))
    if len(folds) > 1:
        scores = evaluation.scores
        numbers = [fold_of[key] for key in zip(scores["dataset"], scores["image"], strict=True)]
        evaluation = replace(evaluation, scores=scores.assign(fold=numbers))
    for run, split in folds:
        evaluation = leaks.mark(evaluation, run.folder, leaks.checksums(split.parts["test"]))
    return evaluation
