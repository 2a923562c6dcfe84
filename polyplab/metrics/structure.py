"""The structure measure (Fan et al. 2017), from one histogram per quadrant."""

import cv2
import numpy as np

from polyplab.metrics.overlap import Scale, histogram
from polyplab.metrics.regions import bounding_box


def quadrant_histograms(prediction: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Shape (4, 2, 256), cut at the mask's centroid. Their sum is the image's histogram."""
    y, x = _centroid(mask)
    return np.array(
        [
            histogram(prediction[rows, columns], mask[rows, columns])
            for rows in (slice(y), slice(y, None))
            for columns in (slice(x), slice(x, None))
        ]
    )


def s_measure(quadrants: np.ndarray, scale: Scale) -> float:
    """The mean of the object term, over polyp and background, and the quadrants' region term."""
    counts, values = quadrants.sum(axis=0), scale.values  # (2, 256) and (256,)
    background, polyp = counts.sum(axis=1)  # their numbers of pixels
    pixels = background + polyp
    if not polyp or not background:
        mean = counts.sum(axis=0) @ values / pixels
        return float(mean if polyp else 1 - mean)
    objects = polyp * _object(counts[1], values) + background * _object(counts[0], 1 - values)
    regions = sum(part.sum() * _region(part, values) for part in quadrants if part.any())
    return max(float((objects + regions) / (2 * pixels)), 0.0)  # the paper's alpha is 1/2


def _centroid(mask: np.ndarray) -> tuple[int, int]:
    """One-based, with halves rounded up, as in MATLAB."""
    rows, columns = bounding_box(mask)
    moments = cv2.moments(mask[rows, columns].view(np.uint8))
    if not (area := moments["m00"]):
        return 0, 0
    return (
        rows.start + int(moments["m01"] / area + 1.5),
        columns.start + int(moments["m10"] / area + 1.5),
    )


def _mean_and_scatter(counts: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    """The scatter (sum of squared deviations) of a constant is exactly 0, as `_region` needs."""
    mean = (counts / counts.sum()) @ values
    return mean, counts @ (values - mean) ** 2


def _object(counts: np.ndarray, values: np.ndarray) -> float:
    """1 if all the values are 1; less if they are lower or uneven."""
    mean, scatter = _mean_and_scatter(counts, values)
    return 2 * mean / (mean**2 + 1 + (scatter / max(counts.sum() - 1, 1)) ** 0.5)


def _region(counts: np.ndarray, values: np.ndarray) -> float:
    """The structural similarity (SSIM) of the map, x, and the mask, y, in one quadrant."""
    background, polyp = counts.sum(axis=1)
    mean_x, scatter_x = _mean_and_scatter(counts[0] + counts[1], values)
    mean_y = polyp / (background + polyp)
    scatter_y = background * mean_y
    covariance = counts[1] @ (values - mean_x) if background else 0.0
    denominator = (mean_x**2 + mean_y**2) * (scatter_x + scatter_y)
    return 4 * mean_x * mean_y * covariance / denominator if denominator else 1.0
