"""Reading, resizing and writing frames, masks and maps. docs/files.md states the rules."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from polyplab.data.decode import APPLIED_ORIENTATION, MAX_PIXELS, read_header, read_image
from polyplab.data.maps import Maps
from polyplab.data.masks import Masks
from polyplab.data.orientation import is_swapped
from polyplab.errors import PolyplabError
from polyplab.files import atomic

__all__ = ["MAX_PIXELS", "Maps", "Masks", "read_image", "read_map", "read_mask", "write_png"]


def read_mask(path: str | Path) -> np.ndarray:
    """One mask, as bool of shape (H, W). For a folder of them, use `Masks`."""
    return Masks([path]).read(path)


def read_map(path: str | Path) -> np.ndarray:
    """One map of probabilities, as uint8 of shape (H, W). For a folder of them, use `Maps`."""
    return Maps([path], probabilities=True).read(path)


def resize_map(pixels: np.ndarray, shape: tuple[int, ...], path: str | Path) -> np.ndarray:
    """The map of the file `path` at its mask's or frame's (H, W)."""
    if pixels.shape == shape[:2]:
        return pixels
    if is_swapped(pixels.shape, shape):
        raise PolyplabError(
            f"{path}: the map is {pixels.shape[1]}x{pixels.shape[0]} but its frame or mask is "
            f"{shape[1]}x{shape[0]}, so width and height are swapped; was it transposed or rotated?"
        )
    method = cv2.INTER_AREA if pixels.size > shape[0] * shape[1] else cv2.INTER_LINEAR_EXACT
    return cv2.resize(pixels, (shape[1], shape[0]), interpolation=method)


def resize_frame(array: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize a frame without aliasing. Training and prediction must agree on this."""
    shrinks = height <= array.shape[0] and width <= array.shape[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return cv2.resize(array, (width, height), interpolation=method)


def write_png(path: str | Path, array: np.ndarray, frame: str | Path | None = None) -> None:
    """Write a uint8 grey or RGB array, or a boolean mask as 0 and 255, atomically.

    If the array was made from the file `frame`, any EXIF rotation that went into it is recorded.
    """
    if array.dtype == bool:
        array = np.multiply(array, 255, dtype=np.uint8)
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (3,)):
        raise PolyplabError(f"{path}: expected uint8 grey or RGB, got {array.dtype} {array.shape}")
    with atomic(Path(path)) as draft:
        if frame and (orientation := read_header(Path(frame)).orientation) > 1:
            text = PngImagePlugin.PngInfo()
            text.add_text(APPLIED_ORIENTATION, str(orientation))
            Image.fromarray(array).save(draft, "PNG", pnginfo=text, compress_level=1)
        else:  # OpenCV encodes several times faster, but cannot add a text
            _, encoded = cv2.imencode(".png", array if array.ndim == 2 else array[..., ::-1])
            draft.write_bytes(encoded.tobytes())
