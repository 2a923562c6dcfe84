"""The scores of one image.

Every public function takes a map of shape (H, W), either uint8 or floats in [0, 1] (probabilities,
not logits; rounded to 8 bits, as saving them would), and a boolean mask of the same shape.
"""

import math

import numpy as np

from polyplab.errors import PolyplabError
from polyplab.metrics import overlap
from polyplab.metrics.overlap import Scale, histogram
from polyplab.metrics.regions import boundary_scores, bounding_box, detection_counts
from polyplab.metrics.structure import quadrant_histograms, s_measure
from polyplab.metrics.weighted import weighted_f

Scores = dict[str, float]
UNSTRETCHED = Scale()


def dice_scores(prediction: np.ndarray, mask: np.ndarray) -> Scores:
    """Only `mdice` and `dice`. An empty mask has mdice 0, and dice 1 if nothing is predicted."""
    counts = histogram(*_checked(prediction, mask))
    return {
        "mdice": _mdice(counts, Scale.stretching(counts)),
        "dice": overlap.at_half(counts, UNSTRETCHED)["dice"],
    }


def benchmark_scores(prediction: np.ndarray, mask: np.ndarray) -> Scores:
    """The six scores of the papers' tables. An empty mask has mdice, miou and weighted_f 0."""
    prediction, mask = _checked(prediction, mask)
    return _benchmark(prediction, mask, quadrant_histograms(prediction, mask))


def threshold_scores(prediction: np.ndarray, mask: np.ndarray) -> Scores:
    """Only `area` and the scores at threshold 0.5, in about half the time of `score_image`."""
    prediction, mask = _checked(prediction, mask)
    counts = histogram(prediction, mask)
    return {"area": float(counts[1].sum() / mask.size), **_at_half(prediction, mask, counts)}


def score_image(prediction: np.ndarray, mask: np.ndarray) -> Scores:
    """Every score: the numeric columns of one row of the scores frame. None is ever NaN."""
    return score_with_curves(prediction, mask)[0]


def score_with_curves(prediction: np.ndarray, mask: np.ndarray) -> tuple[Scores, np.ndarray]:
    """`score_image`, and the image's curves as `overlap.curves` lays them out."""
    prediction, mask = _checked(prediction, mask)
    quadrants = quadrant_histograms(prediction, mask)
    counts = quadrants.sum(axis=0)
    scores = {
        "area": float(counts[1].sum() / mask.size),
        **_benchmark(prediction, mask, quadrants),
        **_at_half(prediction, mask, counts),
        **_dice_variants(counts),
    }
    return scores, overlap.curves(overlap.confusion(counts, Scale.stretching(counts).cuts))


def _benchmark(prediction: np.ndarray, mask: np.ndarray, quadrants: np.ndarray) -> Scores:
    counts = quadrants.sum(axis=0)
    scale = Scale.stretching(counts)
    confusion = overlap.confusion(counts, scale.cuts)
    return {
        "mdice": float(overlap.dice(confusion).mean()),
        "miou": float(overlap.iou(confusion).mean()),
        "weighted_f": weighted_f(prediction, mask, counts, scale),
        "s_measure": s_measure(quadrants, scale),
        "mean_e": float(overlap.e_measure(confusion).mean()),
        "mae": overlap.mae(counts, scale),
    }


def _at_half(prediction: np.ndarray, mask: np.ndarray, counts: np.ndarray) -> Scores:
    predicted = prediction >= UNSTRETCHED.half
    box = bounding_box(predicted | mask, margin=1)
    return {
        **overlap.at_half(counts, UNSTRETCHED),
        **boundary_scores(predicted[box], mask[box], diagonal=math.hypot(*mask.shape)),
        **detection_counts(predicted[box], mask[box], pixels=mask.size),
    }


def _dice_variants(counts: np.ndarray) -> Scores:
    """The definitions of Dice besides `mdice` and `dice`, with and without the min-max stretch."""
    scale = Scale.stretching(counts)
    stretched = overlap.at_half(counts, scale)
    return {
        "mdice_unstretched": _mdice(counts, UNSTRETCHED),
        "soft_dice": overlap.soft_dice(counts, UNSTRETCHED),
        "soft_dice_stretched": overlap.soft_dice(counts, scale),
        **{f"{name}_stretched": stretched[name] for name in ("dice", "tp", "fp", "fn")},
    }


def _mdice(counts: np.ndarray, scale: Scale) -> float:
    return float(overlap.dice(overlap.confusion(counts, scale.cuts)).mean())


def _checked(prediction: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    prediction, mask = np.asarray(prediction), np.asarray(mask)
    if prediction.shape != mask.shape or mask.ndim != 2 or not mask.size:
        raise PolyplabError(
            f"map and mask must share one (H, W) shape, not {prediction.shape} and {mask.shape}"
        )
    if mask.dtype != bool:
        raise PolyplabError(f"the mask must be boolean, such as `mask > 128`, not {mask.dtype}")
    if prediction.dtype != np.uint8:
        if not (prediction.min() >= 0 and prediction.max() <= 1):
            raise PolyplabError(
                f"a {prediction.dtype} map must lie in [0, 1], but this one spans "
                f"{prediction.min()} to {prediction.max()}; pass probabilities or uint8"
            )
        prediction = np.rint(prediction * 255.0).astype(np.uint8)
    # Pillow's boolean arrays store true as 255, and OpenCV sees those bytes.
    return np.ascontiguousarray(prediction), np.ascontiguousarray(mask.view(np.uint8) != 0)
