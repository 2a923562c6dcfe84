"""Scoring one folder of maps against one test set."""

from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from tqdm import tqdm

from polyplab.data.catalog import canonical, held_out
from polyplab.data.io import read_map, read_mask
from polyplab.data.names import pairing_key
from polyplab.data.pairs import Truth
from polyplab.metrics import score_with_curves
from polyplab.metrics.overlap import CURVES
from polyplab.results.evaluation import Evaluation
from polyplab.threads import in_threads

OWN_SPLIT = " (own split)"
BATCH = 128


def score_set(
    maps: dict[str, Path], truths: list[Truth], method: str, kind: str, dataset: str
) -> Evaluation:
    """Score those of a test set's `truths` that have a map. `maps` is keyed by their names."""
    dataset, expected = _identify(dataset, truths)
    truths = [truth for truth in truths if truth.name in maps]
    paths = [maps[t.name] for t in truths], [t.mask for t in truths]
    scores, curves = _score_files(*paths)
    notes = []
    # One map that peaks at 1 is faint. If all do, even where there are polyps, they are labels.
    if scores.pop("peak").max() == 1 and scores["area"].any():
        scores, curves = _score_files(*paths, gain=255)
        del scores["peak"]
        notes.append("the maps hold only 0 and 1, and were read as binary masks")

    keys = {"method": method, "kind": kind, "dataset": dataset}
    images = {"image": [t.name for t in truths], "video": [t.video for t in truths]}
    sizes = {"n": len(truths), "expected": expected}
    return Evaluation(
        pd.DataFrame(keys | images | {"expected": expected}).join(scores),
        pd.DataFrame(keys | sizes | {"threshold": np.arange(256) / 255}).join(curves),
        [{"notes": [f"{method} on {dataset}: {note}." for note in notes]}],
    )


def _identify(dataset: str, truths: list[Truth]) -> tuple[str, int]:
    """The name and full size of a test set. A benchmark's name is kept for PraNet's frames."""
    benchmark = canonical(dataset)
    if not benchmark:
        return dataset, len(truths)
    frames = set(held_out(benchmark))
    if all(pairing_key(truth.name) in frames for truth in truths):
        return benchmark, max(len(frames), len(truths))
    return benchmark + OWN_SPLIT, len(truths)


def _score_files(
    maps: list[Path], masks: list[Path], gain: int = 1
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows are folded into a table batch by batch, and the curves into a sum."""
    parts, total = [], np.zeros((256, len(CURVES)))
    scored = in_threads(lambda files: _score_file(*files, gain), zip(maps, masks, strict=True))
    results = iter(tqdm(scored, "scoring", len(maps), leave=False, delay=1, disable=None))
    while batch := list(islice(results, BATCH)):
        rows, curves = zip(*batch, strict=True)
        parts.append(pd.DataFrame(list(rows)))
        total += sum(curves)
    mean_curves = pd.DataFrame(total / len(maps), columns=list(CURVES))
    return pd.concat(parts, ignore_index=True), mean_curves


def _score_file(map_path: Path, mask_path: Path, gain: int) -> tuple[dict[str, float], np.ndarray]:
    prediction, mask = read_map(map_path) * np.uint8(gain), read_mask(mask_path)
    peak = int(prediction.max())
    resized = prediction.shape != mask.shape
    if resized:
        how = cv2.INTER_AREA if prediction.size > mask.size else cv2.INTER_LINEAR_EXACT
        prediction = cv2.resize(prediction, mask.shape[::-1], interpolation=how)
    scores, curves = score_with_curves(prediction, mask)
    return {"peak": peak, "resized": resized, **scores}, curves
