"""What the readers of masks and of maps share: keeping each file upright like its frame.

A frame is turned by its EXIF tag when it is read. A mask without that tag may have been drawn
before the turn or after it, depending on the tool, so the reader has to find out which.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from threading import RLock
from typing import Any, TypeVar

import cv2
import numpy as np

from polyplab.data.binarise import NOISE, surrounds
from polyplab.data.decode import Header, Picture, decode, read_header, read_image, turn
from polyplab.errors import PolyplabError
from polyplab.threads import in_threads

Frames = Iterable[str | Path | None] | None
Value = TypeVar("Value")
_CLEAR_GAIN = 0.25  # in outline agreement; no wrong orientation reached it on the benchmarks


class folder_property(cached_property[Value]):
    """A fact about a whole folder. One thread works it out, and the others wait for its answer."""

    def __get__(self, reader: Any, owner: Any = None) -> Any:
        if reader is None:
            return self
        with reader.lock:
            return super().__get__(reader, owner)


class FolderReader:
    """Reads the files `paths` by one convention. `frames` are their frames, in that order."""

    def __init__(self, paths: Iterable[str | Path], frames: Frames = None) -> None:
        self.paths = [path if isinstance(path, Path) else Path(path) for path in paths]
        self.frames = {} if frames is None else dict(zip(self.paths, frames, strict=True))
        self.frame_header, self.lock = cache(read_header), RLock()
        self._notes: set[str] = set()

    @property
    def notes(self) -> list[str]:
        """What was decided for the files read so far. White on black needs no note."""
        return sorted(self._notes)

    def read(self, path: str | Path) -> np.ndarray:
        """A file's pixels by the folder's convention, upright like its frame."""
        path = path if isinstance(path, Path) else Path(path)
        pixels, header = self._read_unturned(path)
        frame = self._turned_frame(path, header)
        if not frame:
            return pixels
        turned = turn(pixels, frame.turned_by)
        if np.array_equal(turned, pixels):
            return pixels
        gain = _gain_in_shape(pixels, turned, frame) or self._gain_in_folder
        files = type(self).__name__.lower()  # "masks" or "maps"
        if not gain:
            raise PolyplabError(
                f"{path}: its frame has an EXIF rotation that this file lacks, and the outlines do "
                f"not show whether the {files} were made before or after it. If before, remove the "
                "frames' tags (exiftool -Orientation=); if after, save the frames upright "
                "(mogrify -auto-orient)"
            )
        if gain < 0:
            self._notes.add(f"the {files} already follow their frames' EXIF rotation")
            return pixels
        self._notes.add(f"the {files} lack their frames' EXIF rotation, so it was applied")
        return turned

    def _read_unturned(self, path: Path) -> tuple[np.ndarray, Header]:
        raise NotImplementedError

    def _turned_frame(self, path: Path, header: Header) -> Header | None:
        """The header of a file's frame, if that states a rotation and the file's own does not."""
        frame = self.frames.get(path)
        if frame and header.turned_by == 1:
            with suppress(PolyplabError):  # whoever needs the frame's pixels reports it
                found = self.frame_header(Path(frame))
                return found if found.turned_by > 1 else None
        return None

    @folder_property
    def _gain_in_folder(self) -> float:
        """Positive if up to 50 files fit their frames better when turned, 0 if that is unclear."""
        gains = list(islice(filter(None, in_threads(self._gain_of_turning, self.paths)), 50))
        gain = sum(gains) / np.sqrt(len(gains) or 1)  # chance agreement grows with that root
        disputed = any(each * np.sign(gain) < -_CLEAR_GAIN for each in gains)
        return 0 if abs(gain) < _CLEAR_GAIN or disputed else gain

    def _gain_of_turning(self, path: Path) -> float:
        """How much better one file fits its frame when turned. 0 if it has nothing to tell."""
        with suppress(PolyplabError):
            if frame := self._turned_frame(path, read_header(path)):
                area = _marked_area(decode(path))
                turned, image = turn(area, frame.turned_by), read_image(self.frames[path] or "")
                # Scoring without frames gives one of `predict`'s maps in the frame's place.
                fit = _overlap if frame.applied > 1 else _outline_agreement
                return _gain_in_shape(area, turned, frame) or fit(image, turned) - fit(image, area)
        return 0


def is_swapped(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    """Whether `shape` has the target's proportions with width and height exchanged."""
    aspect, wanted = shape[1] / shape[0], target[1] / target[0]
    return (aspect - 1) * (wanted - 1) < 0 and abs(aspect * wanted - 1) < 0.02


def _gain_in_shape(pixels: np.ndarray, turned: np.ndarray, frame: Header) -> int:
    """1 if only `turned` has the frame's proportions, -1 if only `pixels` has, else 0."""
    return is_swapped(pixels.shape, frame.upright) - is_swapped(turned.shape, frame.upright)


def _marked_area(picture: Picture) -> np.ndarray:
    """Roughly what a mask or map marks, whatever its colours: its clearest channel, cut halfway."""
    layers = [picture.colour] if picture.alpha is None else [picture.colour, picture.alpha]
    channel = max(np.dstack(layers).astype(np.float32).transpose(2, 0, 1), key=np.ptp)
    area = channel > (channel.min() + channel.max()) / 2
    return ~area if surrounds(area) else area


def _overlap(rgb_map: np.ndarray, mask: np.ndarray) -> float:
    """The share of a map's weight that lies inside a mask."""
    grey = cv2.resize(rgb_map[..., 0], mask.shape[::-1])
    return float(grey[mask].sum() / max(grey.sum(), 1))


def _outline_agreement(frame: np.ndarray, mask: np.ndarray) -> float:
    """From -1 to 1: how well the edges in an RGB frame run along a mask's outline.

    An outline scores about 0.3 on its own polyp, and about 0 in a wrong place.
    """
    frame, mask = (
        cv2.resize(pixels.astype(np.uint8), (128, 128), interpolation=cv2.INTER_AREA)
        for pixels in (frame, mask * np.uint8(255))
    )
    in_view = cv2.erode((frame.max(axis=2) > NOISE).view(np.uint8), np.ones((5, 5), np.uint8))
    shading = cv2.GaussianBlur(np.log(frame.astype(np.float32) + 20), (0, 0), 0.7)
    frame_y, frame_x = np.gradient(shading, axis=(0, 1))
    mask_y, mask_x = np.gradient(cv2.GaussianBlur(mask / 255, (0, 0), 1)[..., None], axis=(0, 1))
    across = np.abs(frame_y * mask_y + frame_x * mask_x).sum(axis=2)
    along = np.abs(frame_y * mask_x - frame_x * mask_y).sum(axis=2)
    outline = np.hypot(mask_y, mask_x)[..., 0]
    agreement = (across - along) / (across + along + 1e-9) * in_view
    return float((agreement * outline).sum() / (outline.sum() + 1e-9))
