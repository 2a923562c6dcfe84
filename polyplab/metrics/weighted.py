"""The weighted F-measure (Margolin et al. 2014), computed only near the mask, for speed."""

import cv2
import numpy as np

from polyplab.metrics.overlap import Scale
from polyplab.metrics.regions import bounding_box, distance_to

RADIUS = 3  # of the 7x7 blur
SIGMA = 5
HALF_DISTANCE = 5  # a false positive weighs 2 - 0.5 ** (distance / HALF_DISTANCE)
REACH = 24 * HALF_DISTANCE  # from here on that weight is 2 in single precision


def weighted_f(prediction: np.ndarray, mask: np.ndarray, counts: np.ndarray, scale: Scale) -> float:
    """0 for an empty mask. `counts` is the image's histogram."""
    polyp = counts[1].sum()
    if not polyp:
        return 0.0
    near = bounding_box(mask, REACH)
    prediction, mask = prediction[near], mask[near]
    active = bounding_box(mask | (prediction > scale.low), RADIUS)
    prediction, mask = prediction[active], mask[active]
    values = cv2.LUT(prediction, scale.values.astype(np.float32))
    distance = distance_to(mask)

    # Every false positive first weighs 2, and those near the polyp then get their discount.
    discount = cv2.exp(distance * np.float32(np.log(0.5) / HALF_DISTANCE)) * values * ~mask
    fp = 2 * counts[0] @ scale.values - cv2.sumElems(discount)[0]
    box = bounding_box(mask, RADIUS)
    tp = polyp - _foreground_error(1 - values[box], mask[box], distance[box])
    return float(2 * tp / (tp + fp + polyp))


def _foreground_error(error: np.ndarray, mask: np.ndarray, distance: np.ndarray) -> float:
    """The sum over the mask of the smaller of the error and its blur. Overwrites `error`."""
    band, nearest = _nearest_foreground(mask, distance)
    error.put(band, error.take(nearest))
    size = (2 * RADIUS + 1, 2 * RADIUS + 1)
    blurred = cv2.GaussianBlur(error, size, SIGMA, borderType=cv2.BORDER_CONSTANT)
    return cv2.sumElems(np.minimum(error, blurred) * mask)[0]


def _rings() -> np.ndarray:
    """For each squared distance that the blur spans, the (row, column) steps of that length.

    Steps are ordered leftmost first, then topmost, which is how SciPy breaks ties.
    """
    span = range(-RADIUS - 1, RADIUS + 2)
    rings = np.zeros((2 * RADIUS**2 + 1, 8, 2), np.intp)
    for squared, ring in enumerate(rings):
        steps = [(y, x) for x in span for y in span if y * y + x * x == squared]
        ring[: len(steps)] = np.reshape(steps, (-1, 2))
    return rings


RINGS = _rings()


def _nearest_foreground(mask: np.ndarray, distance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Flat indices of the background pixels that the blur reaches, and of their nearest polyp.

    The distance is known, so at most eight pixels can be the nearest one.
    """
    band = np.flatnonzero((distance < (len(RINGS) - 0.5) ** 0.5) & ~mask)
    rows, columns = np.divmod(band, mask.shape[1])
    ring = np.rint(distance[rows, columns] ** 2).astype(np.intp)
    pad, width = RADIUS + 1, mask.shape[1]
    padded = cv2.copyMakeBorder(mask.view(np.uint8), pad, pad, pad, pad, cv2.BORDER_CONSTANT)
    centres = (rows + pad) * padded.shape[1] + columns + pad
    candidates = centres[:, None] + (RINGS @ (padded.shape[1], 1)).take(ring, axis=0)
    first = padded.take(candidates).argmax(axis=1)
    return band, band + (RINGS @ (width, 1))[ring, first]
