"""How close the predicted outline is to the true one."""

import math

import cv2
import numpy as np

from polyplab.metrics.geometry import distance_to

TOLERANCE = 0.008  # of the image diagonal, rounded up to whole pixels, as in the DAVIS benchmark
CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def boundary_scores(predicted: np.ndarray, mask: np.ndarray, diagonal: float) -> dict[str, float]:
    """HD95 in pixels and boundary F, of two boolean arrays cut from a frame with this diagonal.

    If both are empty they score 0 and 1; if only one is, the diagonal and 0.
    """
    if not (predicted.any() and mask.any()):
        wrong = float(predicted.any() or mask.any())
        return {"hd95": diagonal * wrong, "boundary_f": 1 - wrong}
    ours, truth = _outline(predicted), _outline(mask)
    distances = distance_to(truth)[ours], distance_to(ours)[truth]
    tolerance = math.ceil(TOLERANCE * diagonal)
    precision, recall = (float(np.mean(d <= tolerance)) for d in distances)
    return {
        "hd95": max(float(np.percentile(d, 95)) for d in distances),
        "boundary_f": 2 * precision * recall / (precision + recall) if precision else 0.0,
    }


def _outline(region: np.ndarray) -> np.ndarray:
    """The pixels with a 4-neighbour outside the region or outside the frame."""
    inner = cv2.erode(region.view(np.uint8), CROSS, borderType=cv2.BORDER_CONSTANT, borderValue=0)
    return region & (inner == 0)
