"""The one reader for frames, masks and prediction maps. docs/data.md states its rules."""

from pathlib import Path

import cv2
import numpy as np

from polyplab.data.decode import MAX_PIXELS, decode
from polyplab.errors import PolyplabError
from polyplab.files import atomic

__all__ = ["MAX_PIXELS", "read_image", "read_map", "read_mask", "write_png"]


def read_image(path: str | Path) -> np.ndarray:
    colour = decode(Path(path)).colour
    return colour if colour.ndim == 3 else cv2.cvtColor(colour, cv2.COLOR_GRAY2RGB)


def read_map(path: str | Path) -> np.ndarray:
    colour = decode(Path(path)).colour
    return colour if colour.ndim == 2 else cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY)


def read_mask(path: str | Path) -> np.ndarray:
    return read_map(path) > 128


def write_png(path: str | Path, array: np.ndarray) -> None:
    """Write a uint8 grey or RGB array, or a boolean mask as 0 and 255, atomically."""
    if array.dtype == bool:
        array = array.astype(np.uint8) * 255
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (3,)):
        raise PolyplabError(f"{path}: expected uint8 grey or RGB, got {array.dtype} {array.shape}")
    _, encoded = cv2.imencode(".png", array if array.ndim == 2 else array[..., ::-1])
    with atomic(Path(path)) as draft:
        draft.write_bytes(encoded.tobytes())
