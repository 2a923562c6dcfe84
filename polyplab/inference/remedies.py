"""Cleaning a frame before the network sees it, and a map after.

No setting was chosen on test frames; docs/robustness.md says where each comes from.
"""

import cv2
import numpy as np

from polyplab.inference.findings import drop_specks
from polyplab.inference.predictor import HALF

_CURVATURE = np.outer([1, -2, 1], [1, -2, 1]).astype(np.float32)


def noise_level(frame: np.ndarray) -> float:
    """The deviation of a frame's noise in grey levels, after Immerkaer (1996)."""
    roughness = np.abs(cv2.filter2D(frame, cv2.CV_32F, _CURVATURE)).mean()
    return float(roughness * np.sqrt(np.pi / 2) / 6)


def denoise(frame: np.ndarray) -> np.ndarray:
    """A bilateral filter as strong as the noise that it finds, so a clean frame changes little."""
    return cv2.bilateralFilter(frame, 7, 4 * noise_level(frame) + 0.01, 2)


def smooth(probability: np.ndarray, width: float = 0.01) -> np.ndarray:
    """Blur a uint8 map with a Gaussian whose deviation is the share `width` of each side."""
    rows, columns = probability.shape
    return cv2.GaussianBlur(probability, (0, 0), sigmaX=width * columns, sigmaY=width * rows)


def remove_specks(probability: np.ndarray, share: float = 0.002) -> np.ndarray:
    """Set to 0 each marked region that has less than this share of the frame."""
    kept = drop_specks(probability >= HALF, share)
    return np.where((probability >= HALF) & ~kept, 0, probability)


def fill_holes(probability: np.ndarray) -> np.ndarray:
    """Set to 255 whatever a marked region encloses."""
    marked = np.pad(probability >= HALF, 1).view(np.uint8)
    cv2.floodFill(marked, None, (0, 0), (1,))
    return np.where(marked[1:-1, 1:-1], probability, 255)


def post_process(probability: np.ndarray) -> np.ndarray:
    return fill_holes(remove_specks(smooth(probability)))
