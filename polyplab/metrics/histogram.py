"""Grey-level histograms, from which every overlap score follows without another look at pixels.

A histogram has shape (2, 256): row 0 counts the map's grey levels on the background of the mask,
row 1 on its foreground.
"""

from dataclasses import dataclass

import cv2
import numpy as np

GREYS = np.arange(256)


def histogram(prediction: np.ndarray, mask: np.ndarray) -> np.ndarray:
    if mask.size == 0:
        return np.zeros((2, 256))
    counts = cv2.calcHist([mask.view(np.uint8), prediction], [0, 1], None, [2, 256], [0, 2, 0, 256])
    return counts.astype(np.float64)


@dataclass(frozen=True)
class Scale:
    """Reads grey level `low` as 0 and `high` as 1."""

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
