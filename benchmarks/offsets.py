"""Dice of finished runs at several logit offsets, without a test set. Needs POLYPLAB_DATA.

python benchmarks/offsets.py RUN [RUN ...]

NeoPolyp-val shows how a network travels. Training frames keep the choice from fitting that one
hospital's way of drawing masks.
"""

import argparse

import numpy as np
import pandas as pd

from polyplab import Predictor
from polyplab.data.benchmarks import data_root
from polyplab.data.io import read_image, read_mask
from polyplab.data.pairs import Sample, find_pairs
from polyplab.data.splits import make_split
from polyplab.metrics import dice_scores
from polyplab.training.runs import Run

OFFSETS = (0, 0.5, 1, 1.5, 2)


def dice_by_offset(predictor: Predictor, samples: list[Sample]) -> np.ndarray:
    rows = []
    for sample in samples:
        found, mask = predictor(read_image(sample.image)), read_mask(sample.mask)
        rows.append([dice_scores(found > 255 / (1 + np.exp(-x)), mask)["dice"] for x in OFFSETS])
    return np.mean(rows, 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Run.open)
    options = parser.parse_args()
    sets = {
        "NeoPolyp-val": find_pairs(data_root() / "NeoPolyp-val"),
        "training": make_split("pranet", data_root()).train[::24],
    }
    for run in options.runs:
        model = run.model()
        model.offset, model.sharpen = 0, 1
        predictor = Predictor.of(model, run.recipe.input_size)
        table = pd.DataFrame({k: dice_by_offset(predictor, v) for k, v in sets.items()}, OFFSETS)
        print(run, table.assign(mean=table.mean(axis=1)).T.round(4), sep="\n", flush=True)
