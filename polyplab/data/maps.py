"""One method's prediction maps of one data set, read on one scale. See docs/files.md."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from polyplab.data.binarise import NOISE, border_of, grey_and_chroma, steps, surrounds
from polyplab.data.decode import Header, Picture, decode, eight_bit, naming, white_for
from polyplab.data.masks import Masks
from polyplab.data.names import abridged
from polyplab.data.orientation import FolderReader, Frames, folder_property
from polyplab.errors import PolyplabError


class Maps(FolderReader):
    """Maps as uint8 (H, W), where 255 is certainty. They are never stretched.

    A nearly black map may be a network's answer to a frame without a polyp, or hold labels such as
    0 and 1. `masks`, in the order of `paths`, help to tell which. `probabilities` says that the
    maps are known to be a network's own output.
    """

    def __init__(
        self,
        paths: Iterable[str | Path],
        frames: Frames = None,
        masks: Masks | None = None,
        probabilities: bool = False,
    ) -> None:
        super().__init__(paths, frames)
        self.masks, self.probabilities = masks, probabilities
        self._faint: set[Path] = set()  # the maps read so far that stay below the threshold of 0.5
        if masks:
            self.frame_header = masks.frame_header  # so that each frame is opened once

    def _read_unturned(self, path: Path) -> tuple[np.ndarray, Header]:
        grey, header = self._read_scaled(path)
        if self.probabilities:
            return grey, header
        peak = grey.max()
        if 0 < peak <= NOISE and self._hold_labels():
            self._notes.add("the maps hold labels, and were read as binary masks of all but 0")
            grey = (grey > 0) * np.uint8(255)
        elif peak < 128:
            self._faint.add(path)
            if len(self._faint) == len(self.paths):
                self._notes.add("no map reaches 128 of 255, so all are empty at threshold 0.5")
        masks_inverted = self.masks is not None and self.masks.are_inverted()
        if masks_inverted and self._black_on_white:
            self._notes.add("the maps are black on white like their masks, and were inverted")
            grey = 255 - grey
        elif border_of(grey).mean() > 128 and self._black_on_white:
            # They are not inverted, since that could give the worst of methods the best score.
            self._notes.add(
                "every map is black on white, and was taken as it is, with white as polyp; "
                "if they show the background's probability, invert them"
            )
        return grey, header

    def _read_scaled(self, path: Path) -> tuple[np.ndarray, Header]:
        picture, white = decode(path), None
        if picture.colour.dtype != np.uint8 and _integer_peak(picture.colour):
            white = self._white
            if white < 65535:
                self._notes.add(f"the maps were read on a scale of 0 to {white}")
        with naming(path):
            return _as_grey(picture, white), picture.header

    def _readable(self) -> Iterator[tuple[int, np.ndarray]]:
        for index, path in enumerate(self.paths):
            with suppress(PolyplabError):
                yield index, self._read_scaled(path)[0]

    def _hold_labels(self) -> bool:
        labels, soft = self._label_maps_and_soft_maps
        if len(labels) > len(soft) > 0:
            raise PolyplabError(
                f"{self.paths[0].parent}: the folder mixes labels such as 0 and 1 "
                f"({abridged(labels, 3)}) with probabilities from 0 to 255 ({abridged(soft, 3)}); "
                "save all maps on one scale"
            )
        return bool(labels) and not soft

    @folder_property
    def _white(self) -> int:
        """The value of certainty in files of more than 8 bits, which often hold 8-bit data."""
        white = 255
        for path in self.paths:
            with suppress(PolyplabError):
                white = max(white, white_for(_integer_peak(decode(path).colour)))
            if white > 4095:
                return 65535
        return white

    @folder_property
    def _label_maps_and_soft_maps(self) -> tuple[list[str], list[str]]:
        """The names of the maps that hold small labels, and of those that hold probabilities."""
        labels, soft = [], []
        for index, grey in self._readable():
            has_greys = cv2.inRange(grey, NOISE + 1, 254 - NOISE).any()
            if not (has_greys or 0 < grey.max() <= NOISE):
                continue  # black and white mean the same on either scale
            if not _could_be_labels(grey):
                soft.append(self.paths[index].name)
            elif not self.masks or self.masks.read(self.masks.paths[index]).any():
                labels.append(self.paths[index].name)
            if len(soft) > len(labels) + 10:
                break  # these are a network's probabilities
        return labels, soft

    @folder_property
    def _black_on_white(self) -> bool:
        """Whether some maps are black on white, and none is white on black."""
        found = False
        for _, grey in self._readable():
            white = 255 if grey.max() > NOISE else max(int(grey.max()), 1)
            if grey.min() < 0.1 * white and grey.max() > 0.5 * white:
                if surrounds(grey < 0.5 * white):
                    return False
                found = found or surrounds(grey > 0.9 * white)
        return found


def _as_grey(picture: Picture, white: int | None) -> np.ndarray:
    """A map as uint8 (H, W). In a file of more than 8 bits, `white` is the value of certainty."""
    colour, alpha, _ = picture
    if colour.dtype.kind == "f" and colour.max() > 1.001 and (colour != colour.round()).any():
        raise ValueError(f"values reach {colour.max():g}; save probabilities, 0 to 1")
    grey, chroma = grey_and_chroma(eight_bit(colour, white))
    if chroma > NOISE:
        raise ValueError("a prediction map must be grey, and this is in colour")
    if alpha is None or (not alpha.any() and grey.min() < grey.max()):  # no alpha, or an unused one
        return grey
    alpha = eight_bit(alpha)
    if np.array_equal(grey, alpha) or not (grey.any() or alpha.all()):  # alpha itself is the map
        return alpha
    return cv2.multiply(grey, alpha, scale=1 / 255)


def _could_be_labels(grey: np.ndarray) -> bool:
    """Whether a map holds a few small numbers in flat regions, without a probability's slopes."""
    peak = int(grey.max())
    if peak <= 1:
        return True
    if peak > NOISE or grey.min() > 0:
        return False
    heights = steps(grey, 3)
    return bool(np.median(heights) == 0 and heights.max() >= peak / 2)


def _integer_peak(pixels: np.ndarray) -> float:
    """The highest value, or 0 for floats that are fractions of 1."""
    peak = float(pixels.max())
    return 0 if pixels.dtype.kind in "fb" and not peak > 1.001 else peak
