"""The experiment that EFA-Net's section 4.5 proposes: spoil the test frames, and try remedies."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from tqdm.auto import tqdm

from polyplab import hardware
from polyplab.data.cache import decode, fingerprint
from polyplab.data.catalog import copies
from polyplab.data.corruptions import CORRUPTIONS, corrupt
from polyplab.data.pairs import Sample
from polyplab.data.splits import evenly
from polyplab.errors import PolyplabError
from polyplab.inference.predictor import HALF
from polyplab.inference.remedies import denoise, fill_holes, post_process, remove_specks, smooth
from polyplab.models.output import as_output, normalise
from polyplab.results.robustness import BASELINE, CLEAN, LABELS, RECORD, Robustness, dice
from polyplab.study import Network, Study
from polyplab.threads import in_threads
from polyplab.training.runs import Run, software

Filter = Callable[[np.ndarray], np.ndarray]


class Remedy(NamedTuple):
    """A network, by its augmentation, and what is done before and after it."""

    network: str = "geometric"
    denoised: bool = False
    after: Filter = np.asarray


_COLOUR = {"augment.colour": 0.3, "augment.exchange": 0.3}
_ARTEFACTS = {"augment.artefacts": 0.4}
AUGMENTATIONS: dict[str, dict[str, float]] = {
    "geometric": {},
    "artefacts": _ARTEFACTS,
    "colour": _COLOUR,
    "both": _ARTEFACTS | _COLOUR,
}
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
BUDGETS: dict[str, dict[str, Any]] = {  # four networks are trained, so each gets less
    "demo": {"size": 64, "batch": 16, "epochs": 3, "validation": 0},
    "quick": {"size": 192, "batch": 16, "epochs": 10, "optimiser.boost": 3, "validation": 0},
}
SEVERITIES = (0.25, 0.5, 0.75, 1.0)
FRAMES = {"demo": 20, "quick": 120}  # as many as a CPU can afford: each is predicted 150 times


def train(study: Study, network: Network | None = None) -> dict[str, Run]:
    """A network (by default the study's first), trained with each of `AUGMENTATIONS`."""
    budget = BUDGETS.get(study.profile, {}) | study.overrides
    geometric = budget | dict.fromkeys(AUGMENTATIONS["both"], 0)
    return {
        name: study.train(network or study.networks[0], geometric | changes)
        for name, changes in AUGMENTATIONS.items()
    }


def measure(
    study: Study,
    runs: Mapping[str, Run],
    severities: Sequence[float] = SEVERITIES,
    frames: int | None = None,
) -> Robustness:
    """Dice at 0.5, at the network's size, for every remedy that `runs` allow. It is stored.

    The test sets are pooled, each frame once. `frames` takes only so many, evenly spaced.
    """
    if "geometric" not in runs or set(runs) - set(AUGMENTATIONS):
        raise PolyplabError(f"name the runs from {', '.join(AUGMENTATIONS)}; the first is needed")
    if len({(r.recipe.input_size, r.recipe.split, r.recipe.split_seed) for r in runs.values()}) > 1:
        raise PolyplabError("the runs must share one input size and one split")
    if not severities or not all(0 < severity <= 1 for severity in severities):
        raise PolyplabError(f"severities lie above 0 and up to 1, not {severities}")
    samples, levels = pool(study, runs["geometric"], frames), sorted(set(map(float, severities)))
    folders = {name: run.folder.name for name, run in runs.items()}
    names = [*CORRUPTIONS, *REMEDIES, *((s.dataset, s.name, s.video) for s in samples)]
    identity = json.dumps([folders, levels, names, fingerprint(samples)])
    folder = study.out / "robustness" / hashlib.sha256(identity.encode()).hexdigest()[:12]
    if not (folder / RECORD).exists():
        device = hardware.pick_device(study.device)
        record = {
            "kind": study.kind,
            "size": runs["geometric"].recipe.input_size,
            "software": software(),
            "hardware": {
                "device": hardware.describe(device),
                "precision": str(hardware.fast_dtype(device)).removeprefix("torch."),
            },
            "runs": {name: run.record for name, run in runs.items()},
        }
        Robustness(_scores(runs, samples, levels, device), record).save(folder)
    return Robustness.load(folder)


def pool(study: Study, run: Run, frames: int | None = None) -> list[Sample]:
    """A run's test frames, or so many of them. CVC-300's are CVC-ColonDB's, and come once."""
    samples = [sample for part in study.split(run.recipe).test.values() for sample in part]
    twice = copies((s.dataset, s.name) for s in samples)
    samples = [s for s in samples if (s.dataset, s.name) not in twice]
    if not samples or (frames is not None and frames < 1):
        raise PolyplabError("there are no test frames to spoil")
    return evenly(samples, frames or len(samples))


def _scores(
    runs: Mapping[str, Run], samples: list[Sample], levels: list[float], device: torch.device
) -> pd.DataFrame:
    size = runs["geometric"].recipe.input_size
    torch.backends.cudnn.benchmark = False  # trying kernels would cost more than the few batches
    networks = {name: _batched(run, device) for name, run in runs.items()}
    remedies = {name: remedy for name, remedy in REMEDIES.items() if remedy.network in runs}
    spoils = [(kind, level) for kind in CORRUPTIONS for level in levels]
    pixels = 2**23 if device.type == "cuda" else 2**18  # in a batch
    step = max(1, pixels // (size**2 * (1 + len(spoils))))
    columns: dict[str, list[float]] = {name: [] for name in remedies}
    with tqdm(desc="spoiling frames", total=len(samples), leave=False, delay=1) as bar:
        for start in range(0, len(samples), step):
            views, truths = [], []
            for sample in (chunk := samples[start : start + step]):
                pair = decode(sample, size, size)
                frame = pair[..., :3].copy()
                views += [frame, *(corrupt(frame, *spoil, sample.name) for spoil in spoils)]
                truths += [pair[..., 3] >= HALF] * (1 + len(spoils))
            inputs = {False: np.stack(views), True: np.stack(list(in_threads(denoise, views)))}
            passes = {(remedy.network, remedy.denoised) for remedy in remedies.values()}
            maps = {(name, which): networks[name](inputs[which]) for name, which in passes}
            for name, (network, denoised, after) in remedies.items():
                columns[name] += map(dice, in_threads(after, maps[network, denoised]), truths)
            bar.update(len(chunk))
    rows = [(s.dataset, s.name, s.video, *each) for s in samples for each in [(CLEAN, 0), *spoils]]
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
            logits = as_output(model(images), images).logits[:, 0].float()
        if not logits.isfinite().all():
            raise PolyplabError(f"{run.folder}: the network's output is not finite")
        return (255 * logits.sigmoid()).round().byte().contiguous().cpu().numpy()

    return network
