"""Finding frames that show the same view, from their pixels alone.

A frame's signature is its pattern of folds and vessels on a coarse grid, with brightness, colour
and the black surround taken out. Two frames are as similar as their signatures' best correlation
over small shifts of the camera.
"""

from collections.abc import Iterator
from itertools import product

import cv2
import numpy as np

NEAR = 0.6  # frames of different benchmarks reach 0.51
_GRID = 24  # a signature's width and height, in cells
_SHIFT = 2  # how many cells the camera may move each way
_BLOCK = 512  # frames compared with all others at a time, which bounds the memory


def signature(image: np.ndarray) -> np.ndarray:
    """The fine detail in the middle of an RGB frame's green channel, where vessels show best."""
    small = cv2.resize(image, (96, 96), interpolation=cv2.INTER_AREA)
    lit = cv2.erode((small.max(axis=2) > 25).astype(np.float32), np.ones((3, 3), np.uint8))
    green = np.log(small[..., 1].astype(np.float32) + 20) * lit
    fine, coarse = (
        cv2.GaussianBlur(green, (0, 0), sigma) / (cv2.GaussianBlur(lit, (0, 0), sigma) + 1e-6)
        for sigma in (1, 4)
    )
    detail = (fine - coarse) * lit
    detail[np.abs(detail) < 1e-4] = 0  # rounding error is all that a blank frame would have
    pattern = np.tanh(detail / (np.abs(detail).mean() + 1e-6))[12:84:3, 12:84:3]
    return pattern - pattern.mean()


def similar_pairs(signatures: list[np.ndarray]) -> Iterator[tuple[int, int, float]]:
    """Each (i, j, similarity) with i < j and a similarity of at least NEAR."""
    grids = np.array(signatures, np.float32).reshape(-1, _GRID, _GRID)
    for start in range(0, len(grids), _BLOCK):
        later = _window(grids[start:], _SHIFT, _SHIFT)
        block = grids[start : start + _BLOCK]
        best = np.zeros((len(block), len(later)), np.float32)
        for top, left in product(range(2 * _SHIFT + 1), repeat=2):
            np.maximum(best, _window(block, top, left) @ later.T, out=best)
        for i, j in np.argwhere(np.triu(best >= NEAR, 1)).tolist():
            yield start + i, start + j, min(float(best[i, j]), 1.0)


def _window(grids: np.ndarray, top: int, left: int) -> np.ndarray:
    """The same square of each signature, as a vector of length 1."""
    width = _GRID - 2 * _SHIFT
    vectors = grids[:, top : top + width, left : left + width].reshape(len(grids), -1)
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6)
