"""The one reader for frames, masks and prediction maps. docs/data.md states its rules."""

from pathlib import Path

import cv2
import numpy as np

from polyplab.data.decode import MAX_PIXELS, decode
from polyplab.data.masks import NOISE, binarise, luma
from polyplab.errors import PolyplabError
from polyplab.files import atomic

__all__ = ["MAX_PIXELS", "read_image", "read_map", "read_mask", "resize_frame", "write_png"]


def read_image(path: str | Path) -> np.ndarray:
    """A frame as uint8 RGB of shape (H, W, 3). Alpha is dropped."""
    colour = decode(Path(path)).colour
    if colour.dtype != np.uint8:
        # Cameras put 10, 12 or 14 bits into 16-bit files.
        colour = _eight_bit(path, colour, (255, 1023, 4095, 16383, 65535))
    return colour if colour.ndim == 3 else cv2.cvtColor(colour, cv2.COLOR_GRAY2RGB)


def read_mask(path: str | Path) -> np.ndarray:
    """A mask as bool of shape (H, W). For white on black, that is exactly grey > 128."""
    colour, alpha, lossy = decode(Path(path))
    if colour.dtype != np.uint8:
        if colour.dtype.kind == "f" and np.array_equal(colour, colour.round()):
            colour = (
                colour.astype(np.float32).clip(-1, 65536).astype(np.int32)
            )  # labels, not probabilities
        colour = _eight_bit(path, colour, (255, 1023, 4095, 65535))
    if alpha is not None and alpha.dtype != np.uint8:
        alpha = _eight_bit(path, alpha, (255, 65535))
    try:
        return binarise(colour, alpha, lossy)
    except ValueError as error:
        raise PolyplabError(f"{path}: not a usable mask: {error}") from None


def read_map(path: str | Path) -> np.ndarray:
    """A prediction map as uint8 of shape (H, W), where 255 is certainty. It is never stretched.

    So an 8-bit map of 0s and 1s is a nearly black map, as a network gives for an empty frame.
    """
    colour, alpha, _ = decode(Path(path))
    grey, chroma = luma(_probability(path, colour))
    if chroma > NOISE:
        raise PolyplabError(f"{path}: a prediction map must be grey, and this is in colour")
    if alpha is None or (not alpha.any() and grey.min() < grey.max()):
        return grey
    alpha = _probability(path, alpha)
    if np.array_equal(grey, alpha):  # one map, copied into every channel
        return grey
    return cv2.multiply(grey, alpha, scale=1 / 255) if grey.any() or alpha.all() else alpha


def _probability(path: str | Path, pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    # A faint 16-bit map must stay faint, unless it is plainly 8-bit data in a wider file.
    wide = pixels.dtype == np.uint16 and pixels.max() not in (1, 255)
    if pixels.dtype.kind == "f" and pixels.max() > 1.001 and (pixels != pixels.round()).any():
        raise PolyplabError(f"{path}: values reach {pixels.max():g}; save probabilities, 0 to 1")
    return _eight_bit(path, pixels, (65535,) if wide else (255, 65535))


def _eight_bit(path: str | Path, pixels: np.ndarray, whites: tuple[int, ...]) -> np.ndarray:
    """Scale so that 255 is the first of `whites` that holds every value, or 1 for fractions."""
    low, high = float(pixels.min()), float(pixels.max())
    if not (low >= -0.001 and high <= whites[-1]):  # NaN fails this too
        raise PolyplabError(
            f"{path}: values run from {low:g} to {high:g}; expected 0 to 1, 255 or 65535"
        )
    fractions = pixels.dtype.kind in "fb" and high <= 1.001
    white = 1 if fractions else next(white for white in whites if high <= white)
    return np.rint(pixels.astype(np.float32) * (255 / white)).astype(np.uint8)


def resize_frame(array: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize a frame without aliasing. Training and prediction must agree on this."""
    shrinks = height <= array.shape[0] and width <= array.shape[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return cv2.resize(array, (width, height), interpolation=method)


def write_png(path: str | Path, array: np.ndarray) -> None:
    """Write a uint8 grey or RGB array, or a boolean mask as 0 and 255, atomically."""
    if array.dtype == bool:
        array = np.multiply(array, 255, dtype=np.uint8)
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (3,)):
        raise PolyplabError(f"{path}: expected uint8 grey or RGB, got {array.dtype} {array.shape}")
    _, encoded = cv2.imencode(".png", array if array.ndim == 2 else array[..., ::-1])
    with atomic(Path(path)) as draft:
        draft.write_bytes(encoded.tobytes())
