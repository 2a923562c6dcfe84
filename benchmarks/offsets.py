"""Dice of finished runs by logit offset and gate, without a test set. Needs POLYPLAB_DATA.

python benchmarks/offsets.py RUN [RUN ...]

NeoPolyp-val shows how a network travels, and its polyp-free crops how much it invents. Training
frames keep the choice from fitting that one hospital's way of drawing masks.
"""

import argparse

import numpy as np
import pandas as pd
from polyp_free import polyp_free_crop
from scipy.special import logit

from polyplab import Predictor
from polyplab.data.benchmarks import data_root
from polyplab.data.io import read_image, read_mask
from polyplab.data.pairs import Sample, find_pairs
from polyplab.data.splits import make_split
from polyplab.metrics import dice_scores
from polyplab.training.runs import Run

OFFSETS = (0, 0.5, 1, 1.5, 2)
GATES = (0, 1, 2, 3, 4, 5, 6)
SOFTEN = 0.25  # so that a map's 256 levels tell high logits apart
LOGITS = logit(np.arange(256) / 255) / SOFTEN


def measure(predictor: Predictor, samples: list[Sample]) -> tuple[pd.Series, pd.Series]:
    """Mean Dice by offset with no gate, and by gate with no offset."""
    rows, peaks = [], []
    for sample in samples:
        found, mask = LOGITS[predictor(read_image(sample.image))], read_mask(sample.mask)
        rows.append([dice_scores(found > x, mask)["dice"] for x in OFFSETS])
        peaks.append(found.max())
    dice = pd.DataFrame(rows, columns=OFFSETS)
    return dice.mean(), pd.Series({x: (dice[0] * (np.array(peaks) > x)).mean() for x in GATES})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Run.open)
    options = parser.parse_args()
    sets = {
        "NeoPolyp-val": find_pairs(data_root() / "NeoPolyp-val"),
        "training": make_split("pranet", data_root()).train[::24],
    }
    crops = [crop for s in sets["NeoPolyp-val"] if (crop := polyp_free_crop(s)) is not None]
    for run in options.runs:
        model = run.model()
        model.offset, model.sharpen, model.gate = 0, SOFTEN, 0
        predictor = Predictor.of(model, run.recipe.input_size)
        measured = [measure(predictor, samples) for samples in sets.values()]
        print(run)
        for name, rows in zip(("offset", "gate"), zip(*measured, strict=True), strict=True):
            table = pd.DataFrame(rows, list(sets)).rename_axis(columns=name)
            table.loc["mean"] = table.mean()
            print(table.round(4))
        peaks = LOGITS[[predictor(crop).max() for crop in crops]]
        print(f"of {len(crops)} crops, marked:", {x: int((peaks > x).sum()) for x in GATES})
