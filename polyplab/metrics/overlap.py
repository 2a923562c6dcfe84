"""Overlap scores, at one threshold or at all 256, from a histogram of the map's grey levels.

A histogram, called `counts`, has shape (2, 256): row 0 counts the grey levels on the background
of the mask, and row 1 those on its foreground. No score here looks at the pixels again.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

GREYS = np.arange(256)
CURVES = ("precision", "recall", "f_measure", "e_measure", "dice")
F_BETA2 = 0.3  # as in most toolboxes; PraNet's uses 1, which makes its F curve the Dice curve


def histogram(prediction: np.ndarray, mask: np.ndarray) -> np.ndarray:
    if mask.size == 0:
        return np.zeros((2, 256))
    counts = cv2.calcHist([mask.view(np.uint8), prediction], [0, 1], None, [2, 256], [0, 2, 0, 256])
    return counts.astype(np.float64)


@dataclass(frozen=True)
class Scale:
    """How grey levels become values: `low` is 0 and `high` is 1. The default stretches nothing."""

    low: int = 0
    high: int = 255

    @classmethod
    def stretching(cls, counts: np.ndarray) -> "Scale":
        """The benchmark's min-max stretch. A constant map is left as it is."""
        present = np.flatnonzero(counts.any(axis=0))
        return cls(int(present[0]), int(present[-1])) if len(present) > 1 else cls()

    @property
    def values(self) -> np.ndarray:
        """The value in [0, 1] of each grey level."""
        return ((GREYS - self.low) / (self.high - self.low)).clip(0, 1)

    @property
    def cuts(self) -> np.ndarray:
        """The lowest grey level that reaches each threshold t / 255, in exact integers."""
        return self.low + (GREYS * (self.high - self.low) + 254) // 255

    @property
    def half(self) -> int:
        """The lowest grey level that reaches 0.5."""
        return (self.low + self.high + 1) // 2


class Confusion(NamedTuple):
    """Pixel counts, each with one entry per threshold."""

    tp: np.ndarray
    fp: np.ndarray
    fn: np.ndarray
    tn: np.ndarray


def confusion(counts: np.ndarray, cuts: np.ndarray | int) -> Confusion:
    """The counts when grey levels from `cuts` upwards are called foreground."""
    negatives, positives = counts[:, ::-1].cumsum(axis=1)[:, ::-1]
    tp, fp = positives[cuts], negatives[cuts]
    return Confusion(tp, fp, positives[0] - tp, negatives[0] - fp)


def f_measure(c: Confusion, beta2: float) -> np.ndarray:
    """The weighted harmonic mean of precision and recall; 0 where there is no true positive."""
    return (1 + beta2) * c.tp / np.maximum((1 + beta2) * c.tp + beta2 * c.fn + c.fp, 1)


def dice(c: Confusion) -> np.ndarray:
    return f_measure(c, beta2=1)


def iou(c: Confusion) -> np.ndarray:
    return c.tp / np.maximum(c.tp + c.fp + c.fn, 1)


def e_measure(c: Confusion) -> np.ndarray:
    """Enhanced alignment (Fan et al. 2018). Its divisor is N - 1, so it can just exceed 1."""
    pixels, polyp = c.tp[0] + c.fp[0] + c.fn[0] + c.tn[0], c.tp[0] + c.fn[0]
    if polyp in (0, pixels):
        return (c.tp + c.tn) / max(pixels - 1, 1)
    a = np.array([[1], [1], [0], [0]]) - (c.tp + c.fp) / pixels  # centred prediction
    b = np.array([[1], [0], [1], [0]]) - polyp / pixels  # centred mask
    alignment = (1 + 2 * a * b / (a * a + b * b)) ** 2 / 4
    return (alignment * np.array(c)).sum(axis=0) / (pixels - 1)


def curves(c: Confusion) -> np.ndarray:
    """Shape (256, 5): a row per threshold from 0 up to 1, a column per entry of `CURVES`."""
    precision = c.tp / np.maximum(c.tp + c.fp, 1)
    recall = c.tp / np.maximum(c.tp + c.fn, 1)
    return np.stack([precision, recall, f_measure(c, F_BETA2), e_measure(c), dice(c)], axis=1)


def at_half(counts: np.ndarray, scale: Scale) -> dict[str, float]:
    """The counts and scores at threshold 0.5. A ratio 0 / 0 is 1 if no pixel is wrong, else 0."""
    tp, fp, fn, tn = map(int, confusion(counts, scale.half))

    def ratio(part: int, whole: int) -> float:
        return part / whole if whole else float(fp + fn == 0)

    return {
        "dice": ratio(2 * tp, 2 * tp + fp + fn),
        "iou": ratio(tp, tp + fp + fn),
        "recall": ratio(tp, tp + fn),
        "specificity": ratio(tn, tn + fp),
        "precision": ratio(tp, tp + fp),
        "accuracy": ratio(tp + tn, tp + fp + fn + tn),
        "tp": tp,
        "fp": fp,
        "fn": fn,
    }


def soft_dice(counts: np.ndarray, scale: Scale) -> float:
    """Dice on the map's values, with no threshold; 1 if map and mask are both all zero."""
    outside, inside = counts @ scale.values
    total = outside + inside + counts[1].sum()
    return float(2 * inside / total) if total else 1.0


def mae(counts: np.ndarray, scale: Scale) -> float:
    values = scale.values
    return float((counts[0] @ values + counts[1] @ (1 - values)) / counts.sum())
