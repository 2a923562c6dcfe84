"""The trials behind polyplab_best and polyplab_fast, scored on validation frames alone.

python benchmarks/design.py [--data DIR] [--out DIR] [--into DIR]

Each trial changes one thing in a short run. It is scored on held-out training videos and on the
data folder's `NeoPolyp-val`, which is another hospital's frames. No test set is read.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import pandas as pd
from design_networks import LargeKernelNet, NarrowNet
from polyp_free import polyp_free_crop

from polyplab import Predictor, Study
from polyplab.data.pairs import Sample, find_pairs
from polyplab.models.registry import MODELS
from polyplab.results import Evaluation, Sweep
from polyplab.results.shipped import SWEEPS
from polyplab.training.experiments import Job, record
from polyplab.training.own_recipes import BEST, FAST
from polyplab.training.runs import Run
from polyplab.training.testing import tested

MODELS.update(large_kernel=LargeKernelNet, narrow=NarrowNet)
CONTROL = "start"
CONVNEXT = "options.backbone=convnext_tiny.fb_in22k_ft_in1k"
STRONG = "augment.exchange=0.4 augment.artefacts=0.3 augment.mix=0.3"


def trials(study: Study) -> dict[str, list[Job]]:
    """Each start has a second seed, which shows how large a difference chance alone makes."""
    trained = study.folder(FAST).name
    NarrowNet.runs = study.out / "runs"
    taught = FAST.model_copy(update={"teacher": BEST})
    best = {
        CONTROL: BEST,
        "ConvNeXt alone": BEST.override(f"model=polyplab_fast {CONVNEXT}"),
        "EFA-Net on ConvNeXt": BEST.override(f"model=efanet {CONVNEXT}"),
        "large kernel": BEST.override("model=large_kernel"),
        "weight averaging": BEST.override("average=0.3"),
        "colour exchange": BEST.override("augment.exchange=0.4"),
        "CutMix": BEST.override("augment.mix=0.3"),
        "384 pixels": BEST.override("size=384"),
        "no polyp-free views": BEST.override("augment.close_up=0 augment.blank=0"),
    }
    fast = {
        CONTROL: FAST,
        "EfficientNet-B0": FAST.override("options.backbone=efficientnet_b0.ra_in1k"),
        "strong augmentation": FAST.override(STRONG),
        "teacher's maps": taught,
        "teacher's maps and features": taught.override("teacher_features=4"),
        "30 epochs": FAST.override("epochs=30"),
        "narrow, 30 epochs": FAST.override("model=narrow options.keep=0.6 epochs=30"),
        "pruned after 20 of 30": FAST.override(
            f"model=narrow options.keep=0.6 options.start={trained} epochs=10"
        ),
    }
    return {
        name: [Job(row, 0, recipe) for row, recipe in rows.items()]
        + [Job(CONTROL, 1, rows[CONTROL].override("seed=1"))]
        for name, rows in (("design-best", best), ("design-fast", fast))
    }


def validation_sets(study: Study, run: Run) -> dict[str, list[Sample]]:
    held_out = study.split(run.recipe).val
    return {
        "held-out": [
            replace(s, dataset="held-out", name=f"{s.dataset}_{s.name}") for s in held_out
        ],
        "NeoPolyp-val": find_pairs(study.data / "NeoPolyp-val"),
    }


def validate(study: Study, job: Job) -> tuple[pd.DataFrame, dict]:
    """A trial's per-image scores, and its record with how many polyp-free crops it marks."""
    run = study.fit(job.recipe)
    sets = validation_sets(study, run)
    scores = Evaluation.load(tested(run, replace(study.split(run.recipe), test=sets))).scores
    stills = [s for s in sets["held-out"] if s.name.startswith("Kvasir")]
    crops = [crop for sample in stills if (crop := polyp_free_crop(sample)) is not None]
    predictor = Predictor(run.folder)
    free = {"crops": len(crops), "marked": sum(bool(predictor.mask(c).any()) for c in crops)}
    return scores.assign(row=job.row, seed=job.seed), record(job, run) | free


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data")
    parser.add_argument("--out")
    parser.add_argument("--into", type=Path, default=SWEEPS)
    options = parser.parse_args()
    study = Study("quick", options.data, options.out)
    for name, jobs in trials(study).items():
        scores, records = zip(*(validate(study, job) for job in jobs), strict=True)
        sweep = Sweep(name, "reference", CONTROL, pd.concat(scores), list(records), len(jobs))
        sweep.save(options.into)
