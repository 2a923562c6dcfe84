"""Predicting and scoring a finished run's test sets, once."""

import hashlib
from pathlib import Path

from tqdm.auto import tqdm

from polyplab.data.benchmarks import HOW_TO_GET
from polyplab.data.cache import fingerprint
from polyplab.data.io import read_image, write_png
from polyplab.data.splits import Split
from polyplab.errors import PolyplabError
from polyplab.files import atomic
from polyplab.inference import Predictor
from polyplab.progress import waiting
from polyplab.results import score
from polyplab.training.runs import Run, locked


def tested(run: Run, split: Split, device: str | None = None) -> Path:
    """The run's folder of `maps/<data set>/<name>.png` and scores for these test frames."""
    if not split.test:
        raise PolyplabError(f"there is no test set to score {run.folder.name} on; {HOW_TO_GET}")
    samples = [sample for samples in split.test.values() for sample in samples]
    frames = repr([(s.dataset, s.name, s.video) for s in samples]) + fingerprint(samples)
    folder = run.folder / f"test-{hashlib.sha256(frames.encode()).hexdigest()[:12]}"
    if not folder.exists():
        with locked(run.folder):
            if not folder.exists():  # we may have waited for another process
                _write(run, split, device, folder)
    return folder


def _write(run: Run, split: Split, device: str | None, folder: Path) -> None:
    with waiting("loading the model"):
        predict = Predictor(run.folder, device)
    with atomic(folder) as draft:
        for dataset, samples in split.test.items():
            for sample in tqdm(samples, f"predicting {dataset}", leave=False, delay=1):
                target = draft / "maps" / dataset / f"{sample.name}.png"
                write_png(target, predict(read_image(sample.image)))
        kind = "synthetic" if split.synthetic else "yours"
        evaluation = score(draft / "maps", split.test, run.folder.name, kind)
        history = run.history.to_dict("records")
        evaluation.with_metadata(run=run.record, history=history).save(draft)
