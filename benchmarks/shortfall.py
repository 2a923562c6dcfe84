"""Where a method loses Dice, as the mean over four test sets. Needs POLYPLAB_DATA.

python benchmarks/shortfall.py MAPS [MAPS ...]

MAPS holds <data set>/<name>.png, as a run's test-*/maps does. Each row adds up to 1.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from polyplab.data.benchmarks import data_root, test_set
from polyplab.data.io import read_map, read_mask
from polyplab.inference.predictor import HALF
from polyplab.results.leaderboard import FOUR


def shares(marked: np.ndarray, mask: np.ndarray) -> dict[str, float]:
    _, regions = cv2.connectedComponents(marked.view(np.uint8))
    touching = np.isin(regions, np.unique(regions[marked & mask]))
    if not touching.any():
        return {"wrong place" if marked.any() else "nothing marked": 1}
    overlap, total = 2 * (marked & mask).sum(), touching.sum() + mask.sum()
    dice = overlap / (marked.sum() + mask.sum())
    return {
        "dice": dice,
        "other regions": overlap / total - dice,
        "too little": (mask & ~touching).sum() / total,
        "too much": (touching & ~mask).sum() / total,
    }


def mean_shares(maps: Path, dataset: str) -> pd.Series:
    rows = [
        shares(read_map(maps / dataset / f"{s.name}.png") >= HALF, read_mask(s.mask))
        for s in test_set(dataset, data_root())
    ]
    return pd.DataFrame(rows).fillna(0).mean()


if __name__ == "__main__":
    for maps in map(Path, sys.argv[1:]):
        table = pd.DataFrame({name: mean_shares(maps, name) for name in FOUR}).fillna(0)
        print(maps, table.assign(mean=table.mean(axis=1)).T.round(3).to_string(), sep="\n")
