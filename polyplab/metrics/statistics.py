"""Uncertainty of a mean over frames, when frames of one video are not independent."""

import numpy as np

RESAMPLES = 10_000
ENDS = (0.025, 0.975)  # every interval is of 95%


def significant_sign(low: float, high: float, p: float) -> int:
    """1 if a difference is significantly above 0, -1 if significantly below, and else 0.

    Its interval must exclude 0 and its `p` be below 0.05, which takes at least six videos.
    """
    return int(low > 0) - int(high < 0) if p < 0.05 else 0


def holm(p: np.ndarray) -> np.ndarray:
    """P-values adjusted for the number of tests, by Holm's step-down method."""
    order = np.argsort(p)
    adjusted = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted[np.argsort(order)]


def bootstrap_interval(values: np.ndarray, videos: np.ndarray) -> tuple[float, float]:
    """The percentile interval of the mean, resampling whole videos. NaN with only one video."""
    sums, sizes = _by_video(values, videos)
    if len(sums) < 2:
        return np.nan, np.nan
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(sums), size=(100, len(sums))) for _ in range(RESAMPLES // 100))
    means = [sums[draw].sum(axis=1) / sizes[draw].sum(axis=1) for draw in draws]
    low, high = np.quantile(means, ENDS)
    return float(low), float(high)


def sign_flip_p(differences: np.ndarray, videos: np.ndarray) -> float:
    """The two-sided p-value of a mean paired difference, swapping the methods video by video.

    Unlike the bootstrap it stays valid with few videos: three cannot give less than about 0.25.
    """
    sums, _ = _by_video(differences, videos)
    rng = np.random.default_rng(0)
    totals = [rng.choice([-1.0, 1.0], (100, len(sums))) @ sums for _ in range(RESAMPLES // 100)]
    as_extreme = np.count_nonzero(np.abs(totals) >= abs(sums.sum()) * (1 - 1e-9))
    return float((as_extreme + 1) / (RESAMPLES + 1))


def resampled_sums(terms: np.ndarray, videos: np.ndarray) -> np.ndarray:
    """The sum of `terms`, of shape (frames, ...), in each of 2000 resamples of whole videos."""
    names, video = np.unique(videos, return_inverse=True)
    sums = np.zeros((len(names), *terms.shape[1:]))
    np.add.at(sums, video, terms)
    chances = np.full(len(names), 1 / len(names))
    return np.tensordot(np.random.default_rng(0).multinomial(len(names), chances, 2000), sums, 1)


def _by_video(values: np.ndarray, videos: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    _, video, sizes = np.unique(videos, return_inverse=True, return_counts=True)
    return np.bincount(video, weights=values), sizes
