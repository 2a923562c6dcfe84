"""Scoring one folder of maps against one test set."""

import hashlib
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from polyplab.data.catalog import canonical, held_out
from polyplab.data.io import Maps, Masks, resize_map
from polyplab.data.names import pairing_key
from polyplab.data.pairs import Sample
from polyplab.metrics import score_with_curves
from polyplab.metrics.overlap import CURVES
from polyplab.progress import progress_bar
from polyplab.results.evaluation import Evaluation
from polyplab.threads import in_threads

OWN_SPLIT = " (own split)"
BATCH = 128


def score_set(
    files: dict[str, Path],
    truths: list[Sample],
    method: str,
    kind: str,
    dataset: str,
    probabilities: bool = False,
) -> Evaluation:
    """Score those of a test set's `truths` that have a map in `files`, which is keyed by name.

    `probabilities` says that the maps are known to be a network's own output.
    """
    dataset, expected = _identify(dataset, truths)
    truths = [truth for truth in truths if truth.name in files]
    map_paths, mask_paths = [files[t.name] for t in truths], [t.mask for t in truths]
    frames = [truth.image if truth.has_frame else None for truth in truths]
    # A mask is turned upright like its frame or, where that is not at hand, like its map.
    masks = Masks(mask_paths, [t.image if t.has_frame else files[t.name] for t in truths])
    maps = Maps(map_paths, frames, masks, probabilities)

    def score_one(truth: Sample) -> tuple[dict[str, float], np.ndarray]:
        prediction, mask = maps.read(path := files[truth.name]), masks.read(truth.mask)
        scores, curves = score_with_curves(resize_map(prediction, mask.shape, path), mask)
        return {"resized": prediction.shape != mask.shape, **scores}, curves

    scores, curves = _collect(progress_bar(in_threads(score_one, truths), "scoring", len(truths)))
    keys = {"method": method, "kind": kind, "dataset": dataset}
    images = {"image": [t.name for t in truths], "video": [t.video for t in truths]}
    sizes = {"n": len(truths), "expected": expected}
    notes = [f"{dataset}: {note}" for note in masks.notes]
    notes += [f"{method} on {dataset}: {note}" for note in maps.notes]
    return Evaluation(
        pd.DataFrame(keys | images | {"expected": expected}).join(scores),
        pd.DataFrame(keys | sizes | {"threshold": np.arange(256) / 255}).join(curves),
        [{"notes": notes, "sha256": {"maps": _digest(map_paths), "masks": _digest(mask_paths)}}],
    )


def _identify(dataset: str, truths: list[Sample]) -> tuple[str, int]:
    """The name and full size of a test set. A benchmark's name is kept for PraNet's frames."""
    benchmark = canonical(dataset)
    if not benchmark:
        return dataset, len(truths)
    frames = set(held_out(benchmark))
    if all(pairing_key(truth.name) in frames for truth in truths):
        return benchmark, max(len(frames), len(truths))
    return benchmark + OWN_SPLIT, len(truths)


def _collect(
    scored: Iterable[tuple[dict[str, float], np.ndarray]],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The images' rows and their mean curves. Batches keep the memory small for many images."""
    parts, total, results = [], np.zeros((256, len(CURVES))), iter(scored)
    while batch := list(islice(results, BATCH)):
        rows, curves = zip(*batch, strict=True)
        parts.append(pd.DataFrame(list(rows)))
        total += sum(curves)
    scores = pd.concat(parts, ignore_index=True)
    return scores, pd.DataFrame(total / len(scores), columns=list(CURVES))


def _digest(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        digest.update(path.read_bytes())
    return digest.hexdigest()
