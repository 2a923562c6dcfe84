"""The protocol written out pixel by pixel and threshold by threshold, with no care for speed."""

import math

import numpy as np
from scipy import ndimage


def stretched(prediction):
    """The stretched map as an exact fraction: integer numerators and their denominator."""
    low, high = int(prediction.min()), int(prediction.max())
    return (
        (prediction.astype(int) - low, high - low) if high > low else (prediction.astype(int), 255)
    )


def benchmark(prediction, mask):
    numerators, denominator = stretched(prediction)
    values = numerators / denominator
    binaries = [numerators * 255 >= t * denominator for t in range(256)]
    return {
        "mdice": np.mean([dice(b, mask) for b in binaries]),
        "miou": np.mean([(b & mask).sum() / max((b | mask).sum(), 1) for b in binaries]),
        "weighted_f": weighted_f(values, mask),
        "s_measure": s_measure(values, mask),
        "mean_e": np.mean([e_measure(b, mask) for b in binaries]),
        "mae": np.abs(values - mask).mean(),
    }


def dice(binary, mask):
    return 2 * (binary & mask).sum() / max(binary.sum() + mask.sum(), 1)


def e_measure(binary, mask):
    if not mask.any():
        enhanced = ~binary
    elif mask.all():
        enhanced = binary
    else:
        a, b = binary - binary.mean(), mask - mask.mean()
        enhanced = (1 + 2 * a * b / (a**2 + b**2)) ** 2 / 4
    return enhanced.sum() / max(mask.size - 1, 1)


def s_measure(values, mask):
    if not mask.any():
        return 1 - values.mean()
    if mask.all():
        return values.mean()
    share = mask.mean()
    objects = share * _object(values[mask]) + (1 - share) * _object(1 - values[~mask])
    y, x = (math.floor(axis.mean() + 1.5) for axis in np.nonzero(mask))
    quadrants = np.s_[:y, :x], np.s_[:y, x:], np.s_[y:, :x], np.s_[y:, x:]
    regions = sum(mask[q].size * _region(values[q], mask[q]) for q in quadrants if mask[q].size)
    return max((objects + regions / mask.size) / 2, 0)


def _object(x):
    return 2 * x.mean() / (x.mean() ** 2 + 1 + (x.std(ddof=1) if x.size > 1 else 0))


def _region(x, y):
    dx, dy = (x - x.mean()) * (x.max() > x.min()), y - y.mean()
    numerator = 4 * x.mean() * y.mean() * (dx * dy).sum()
    denominator = (x.mean() ** 2 + y.mean() ** 2) * ((dx**2).sum() + (dy**2).sum())
    return numerator / denominator if denominator else 1


def weighted_f(values, mask):
    if not mask.any():
        return 0
    distance, nearest = ndimage.distance_transform_edt(~mask, return_indices=True)
    error = np.abs(values - mask)
    y, x = np.mgrid[-3:4, -3:4]
    kernel = np.exp(-(x**2 + y**2) / 50)
    blurred = ndimage.convolve(error[tuple(nearest)], kernel / kernel.sum(), mode="constant")
    missed = np.minimum(error, blurred)[mask].sum()
    tp, fp = mask.sum() - missed, (error * (2 - 0.5 ** (distance / 5)))[~mask].sum()
    return 2 * tp / (2 * tp + fp + missed)


def boundary(binary, mask):
    ours, truth = (np.argwhere(m & ~ndimage.binary_erosion(m)) for m in (binary, mask))
    distances = np.linalg.norm(ours[:, None] - truth[None], axis=2)
    directed = distances.min(axis=1), distances.min(axis=0)
    p, r = (np.mean(d <= math.ceil(0.008 * math.hypot(*mask.shape))) for d in directed)
    return {
        "hd95": max(np.percentile(d, 95) for d in directed),
        "boundary_f": 2 * p * r / (p + r) if p + r else 0,
    }
