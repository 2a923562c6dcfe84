"""The experiment that EFA-Net's section 4.5 proposes: spoil the test frames, and try remedies."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from polyplab import hardware
from polyplab.data.cache import decode
from polyplab.data.catalog import copies
from polyplab.data.corruptions import CORRUPTIONS, corrupt
from polyplab.data.io import Masks
from polyplab.data.pairs import Sample
from polyplab.data.splits import evenly, fingerprint
from polyplab.errors import PolyplabError
from polyplab.inference.predictor import HALF
from polyplab.inference.remedies import denoise, fill_holes, post_process, remove_specks, smooth
from polyplab.models.output import as_output, normalise
from polyplab.progress import progress_bar
from polyplab.results import leaks, store
from polyplab.results.robustness import BASELINE, CLEAN, LABELS, RECORD, SCORES, Robustness, dice
from polyplab.study import Network, Study
from polyplab.threads import in_threads
from polyplab.training.experiments import robustness_experiment
from polyplab.training.runs import Run, software

Filter = Callable[[np.ndarray], np.ndarray]


class Remedy(NamedTuple):
    """Which of the trained networks predicts, and what is done to the frame and to the map."""

    network: str = "geometric"
    denoised: bool = False
    after: Filter = np.asarray


REMEDIES = {
    BASELINE: Remedy(),
    "denoising": Remedy(denoised=True),
    "artefact augmentation": Remedy("artefacts"),
    "colour augmentation": Remedy("colour"),
    "both augmentations": Remedy("both"),
    "smoothing": Remedy(after=smooth),
    "removing specks": Remedy(after=remove_specks),
    "filling holes": Remedy(after=fill_holes),
    "all post-processing": Remedy(after=post_process),
    "everything": Remedy("both", True, post_process),
}
SEVERITIES = (0.25, 0.5, 0.75, 1.0)


def train(study: Study, network: Network | None = None) -> dict[str, Run]:
    """A network (by default the study's first), trained under each of four augmentations."""
    jobs = study.jobs(robustness_experiment(network or study.networks[0]))
    return {job.row: study.fit(job.recipe) for job in jobs}


def measure(
    study: Study,
    runs: Mapping[str, Run],
    severities: Sequence[float] = SEVERITIES,
    frames: int | None = None,
) -> Robustness:
    """Dice at 0.5, at the network's size, for every remedy that `runs` allow. It is stored.

    The test sets are pooled, each frame once. `frames` takes only so many, evenly spaced.
    """
    names = dict.fromkeys(remedy.network for remedy in REMEDIES.values())
    if "geometric" not in runs or not runs.keys() <= names.keys():
        raise PolyplabError(f"name the runs from {', '.join(names)}; the first is needed")
    recipes = [run.recipe for run in runs.values()]
    if len({(r.input_size, r.split, r.split_seed, r.folds, r.fold) for r in recipes}) > 1:
        raise PolyplabError("the runs must share one input size and one split")
    if not severities or not all(0 < severity <= 1 for severity in severities):
        raise PolyplabError(f"severities lie above 0 and up to 1, not {severities}")
    samples = pooled_samples(study, runs["geometric"], frames)
    levels = sorted(set(map(float, severities)))
    folders = {name: run.folder.name for name, run in runs.items()}
    labels = [*CORRUPTIONS, *REMEDIES, *((s.dataset, s.name, s.video) for s in samples)]
    identity = json.dumps([folders, levels, labels, fingerprint(samples)])
    folder = study.out / "robustness" / hashlib.sha256(identity.encode()).hexdigest()[:12]
    records = {name: run.record for name, run in runs.items()}
    # The records are compared too, since shipped weights keep their folder when they change.
    if (folder / RECORD).exists() and (stored := Robustness.load(folder)).record["runs"] == records:
        return stored
    device = hardware.pick_device(study.device)
    precision = str(hardware.fast_dtype(device)).removeprefix("torch.")
    checksums = leaks.checksums(samples)
    record = {
        "kind": study.kind,
        "size": runs["geometric"].recipe.input_size,
        "software": software(),
        "hardware": {"device": hardware.describe(device), "precision": precision},
        "runs": records,
        "leaked": any(leaks.check(run.folder, checksums).leaked for run in runs.values()),
    }
    test_sets = study.split(runs["geometric"].recipe).test
    masks = {name: Masks.of(part) for name, part in test_sets.items()}
    scores = _scores(runs, samples, masks, levels, device)
    store.save(folder / RECORD, folder / SCORES, scores, record, decimals=3)
    return Robustness.load(folder)


def pooled_samples(study: Study, run: Run, frames: int | None = None) -> list[Sample]:
    """A run's test frames, or `frames` of them. Those that two test sets share come once."""
    samples = [sample for part in study.split(run.recipe).test.values() for sample in part]
    twice = copies((s.dataset, s.name) for s in samples)
    samples = [s for s in samples if (s.dataset, s.name) not in twice]
    if not samples or (frames is not None and frames < 1):
        raise PolyplabError("there are no test frames to spoil")
    return evenly(samples, frames or len(samples))


def _scores(
    runs: Mapping[str, Run],
    samples: list[Sample],
    masks: Mapping[str, Masks],
    levels: list[float],
    device: torch.device,
) -> pd.DataFrame:
    """A row per frame, corruption and severity, and a column of Dice per remedy."""
    size = runs["geometric"].recipe.input_size
    torch.backends.cudnn.benchmark = False  # trying kernels would cost more than the few batches
    networks = {name: _batched(run, device) for name, run in runs.items()}
    remedies = {name: remedy for name, remedy in REMEDIES.items() if remedy.network in runs}
    passes = {(remedy.network, remedy.denoised) for remedy in remedies.values()}
    cases = [(kind, level) for kind in CORRUPTIONS for level in levels]
    columns: dict[str, list[float]] = {name: [] for name in remedies}
    batch_pixels = 2**23 if device.type == "cuda" else 2**18
    step = max(1, batch_pixels // (size**2 * (1 + len(cases))))  # frames, with all their versions
    for start in progress_bar(range(0, len(samples), step), "spoiling frames"):
        views, truths = [], []
        for sample in samples[start : start + step]:
            pair = decode(sample, size, size, masks[sample.dataset])
            frame = pair[..., :3].copy()
            views += [frame, *(corrupt(frame, *case, sample.name) for case in cases)]
            truths += [pair[..., 3] >= HALF] * (1 + len(cases))
        inputs = {False: np.stack(views), True: np.stack(list(in_threads(denoise, views)))}
        maps = {(name, denoised): networks[name](inputs[denoised]) for name, denoised in passes}
        for name, (network, denoised, after) in remedies.items():
            columns[name] += map(dice, in_threads(after, maps[network, denoised]), truths)
    rows = [(s.dataset, s.name, s.video, *case) for s in samples for case in [(CLEAN, 0), *cases]]
    return pd.DataFrame(rows, columns=[*LABELS, "severity"]).assign(**columns)


def _batched(run: Run, device: torch.device) -> Filter:
    """The network as a function from frames (B, H, W, 3) to maps (B, H, W), both uint8."""
    model, dtype = run.model(), hardware.fast_dtype(device)
    layout = hardware.place(model, device, run.recipe.input_size)

    @torch.inference_mode()
    def network(frames: np.ndarray) -> np.ndarray:
        images = normalise(torch.from_numpy(frames).to(device).permute(0, 3, 1, 2) / 255)
        images = images.contiguous(memory_format=layout)
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            output = as_output(model(images), images)
        logits = output.logits[:, 0].float()
        if output.presence is not None:  # as in `Predictor`, no pixel is surer than its frame
            logits = logits.minimum(output.presence[:, None, None])
        if not logits.isfinite().all():
            raise PolyplabError(f"{run.folder}: the network's output is not finite")
        return (255 * logits.sigmoid()).round().byte().contiguous().cpu().numpy()

    return network
