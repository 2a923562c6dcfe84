"""The one reader for frames, masks and prediction maps. docs/files.md states its rules.

A file that is plainly white on black is read on its own. Any other makes the reader survey the
whole folder, once, to decide what its values mean.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, NamedTuple, Self

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from polyplab.data import masks as drawn
from polyplab.data.decode import APPLIED_ORIENTATION, MAX_PIXELS, Header, decode, read_header, turn
from polyplab.data.names import abridged
from polyplab.errors import PolyplabError
from polyplab.files import atomic
from polyplab.threads import in_threads

if TYPE_CHECKING:
    from polyplab.data.pairs import Sample

__all__ = ["MAX_PIXELS", "Maps", "Masks", "read_image", "read_map", "read_mask", "write_png"]

Location = str | Path
Frames = Iterable[Location | None] | None
_CLEAR = 0.25  # a lead in outline agreement that no wrong orientation reached on the benchmarks


def read_image(path: Location) -> np.ndarray:
    """A frame as upright uint8 RGB of shape (H, W, 3). Alpha is dropped."""
    with _naming(path):
        colour = drawn.eight_bit(decode(Path(path)).colour)
    return colour if colour.ndim == 3 else cv2.cvtColor(colour, cv2.COLOR_GRAY2RGB)


def read_mask(path: Location) -> np.ndarray:
    """One mask, as bool of shape (H, W). For a folder of them, use `Masks`."""
    return Masks([path]).read(path)


def read_map(path: Location) -> np.ndarray:
    """One map of probabilities, as uint8 of shape (H, W). For a folder of them, use `Maps`."""
    return Maps([path], probabilities=True).read(path)


@contextmanager
def _naming(path: Location) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise PolyplabError(f"{path}: {error}") from None


class _Folder:
    """What masks and maps share: notes on what was decided, and turning them like their frames."""

    noun: str

    def __init__(self, paths: Iterable[Location], frames: Frames = None) -> None:
        self.paths = [path if isinstance(path, Path) else Path(path) for path in paths]
        self.frames = {} if frames is None else dict(zip(self.paths, frames, strict=True))
        self._notes: set[str] = set()
        self._frame_header = cache(read_header)
        self._lock = RLock()  # one thread surveys the folder, and the others wait for its answer

    @property
    def notes(self) -> list[str]:
        """What was decided for the files read so far. White on black needs no note."""
        return sorted(self._notes)

    def read(self, path: Location) -> np.ndarray:
        """A file's pixels by the folder's convention, upright like its frame."""
        path = path if isinstance(path, Path) else Path(path)
        pixels, header = self._interpret(path)
        orientation = self._doubtful_orientation(path, header)
        if orientation == 1 or np.array_equal(turned := turn(pixels, orientation), pixels):
            return pixels
        if not (evidence := self._evidence_from_size(path, pixels, turned)):
            with self._lock:
                evidence = self._evidence_from_folder
        if not evidence:
            raise PolyplabError(
                f"{path}: its frame has an EXIF rotation that this {self.noun} lacks, and the "
                f"outlines do not show whether the {self.noun}s were made before or after it. "
                "If before, remove the frames' tags (exiftool -Orientation=); if after, save the "
                "frames upright (mogrify -auto-orient)"
            )
        if evidence < 0:
            self._notes.add(f"the {self.noun}s already follow their frames' EXIF rotation")
            return pixels
        self._notes.add(f"the {self.noun}s lack their frames' EXIF rotation, so it was applied")
        return turned

    def _interpret(self, path: Path) -> tuple[np.ndarray, Header]:
        raise NotImplementedError

    def _doubtful_orientation(self, path: Path, header: Header) -> int:
        """The frame's EXIF orientation if the file does not state its own, else 1."""
        if (frame := self.frames.get(path)) and header.orientation == header.applied == 1:
            with suppress(PolyplabError):  # whoever needs the frame's pixels reports it
                tags = self._frame_header(Path(frame))
                return max(tags.orientation, tags.applied)
        return 1

    def _evidence_from_size(self, path: Path, pixels: np.ndarray, turned: np.ndarray) -> float:
        """1 if only `turned` has the frame's proportions, -1 if only `pixels` has, else 0."""
        tags = self._frame_header(Path(self.frames[path] or ""))
        shape = tags.shape[::-1] if tags.orientation > 4 else tags.shape
        return _is_swapped(pixels.shape, shape) - _is_swapped(turned.shape, shape)

    @cached_property
    def _evidence_from_folder(self) -> float:
        """Positive if the files are to be turned, negative if not, and 0 if that is unclear."""
        leads = list(islice(filter(None, in_threads(self._lead_of_turning, self.paths)), 50))
        lead = sum(leads) / np.sqrt(len(leads) or 1)  # chance agreement grows with that root
        disputed = any(each * np.sign(lead) < -_CLEAR for each in leads)
        return 0 if abs(lead) < _CLEAR or disputed else lead

    def _lead_of_turning(self, path: Path) -> float:
        """How much better a file fits its frame when turned. 0 if it has nothing to tell."""
        with suppress(PolyplabError):
            if (orientation := self._doubtful_orientation(path, read_header(path))) > 1:
                pixels = self._pixels_alone(path)
                if drawn.surrounds(pixels):
                    pixels = ~pixels
                turned, frame = turn(pixels, orientation), Path(self.frames[path] or "")
                if evidence := self._evidence_from_size(path, pixels, turned):
                    return evidence
                is_map = self._frame_header(frame).applied > 1  # ours, in place of its frame
                fit = _overlap if is_map else drawn.outline_agreement
                return fit(picture := read_image(frame), turned) - fit(picture, pixels)
        return 0

    def _pixels_alone(self, path: Path) -> np.ndarray:
        """What a file marks, as bool, without the folder's help."""
        raise NotImplementedError


class _MaskSurvey(NamedTuple):
    backgrounds: set[int]  # the brightness of each file's background
    polyps: set[int]
    inverted: list[Path]  # the files whose bright part is plainly the background
    ordinary: list[Path]  # the files whose dark part is

    @property
    def is_inverted(self) -> bool:
        return len(self.inverted) > len(self.ordinary)


class Masks(_Folder):
    """The masks of one data set, read as bool (H, W). `frames` are their frames, in that order."""

    noun = "mask"

    @classmethod
    def of(cls, samples: Sequence["Sample"]) -> Self:
        return cls([sample.mask for sample in samples], [sample.image for sample in samples])

    def read_pair(self, path: Location) -> tuple[np.ndarray, np.ndarray]:
        """A mask's frame and the mask, which must have one size."""
        frame, mask = read_image(self.frames[Path(path)] or ""), self.read(path)
        if frame.shape[:2] != mask.shape:
            raise PolyplabError(
                f"{path}: the mask is {_size(mask.shape)} but its frame is {_size(frame.shape)}"
            )
        return frame, mask

    def are_inverted(self) -> bool:
        """Whether these are dark polyps on a bright background."""
        with self._lock:
            return self._some_are_unusual and self._survey.is_inverted

    def _interpret(self, path: Path) -> tuple[np.ndarray, Header]:
        drawing, header = _read_drawing(path)
        marked, (low, high) = drawing.marked, drawing.levels
        with self._lock:
            needs_survey = self._some_are_unusual or _is_unusual(drawing)
            survey = self._survey if needs_survey else _MaskSurvey(set(), set(), [], [])
        inverted = survey.is_inverted
        minority = survey.ordinary if inverted else survey.inverted
        if path in minority or (inverted and low == high == 0):
            raise PolyplabError(
                f"{path}: the folder mixes black polyps on white "
                f"({abridged([each.name for each in survey.inverted], 3)}) with masks on black "
                f"({abridged([each.name for each in survey.ordinary], 3) or path.name}); "
                "save all of them as white on black"
            )
        if low == high:
            is_polyp = low not in survey.backgrounds and (marked.any() or low in survey.polyps)
            if is_polyp:
                self._notes.add(f"a mask that is {low} all over marks its whole frame as polyp")
            return np.full(marked.shape, is_polyp), header
        if inverted:
            self._notes.add("the masks show dark polyps on a bright background, and were inverted")
        elif drawing.note:
            self._notes.add(drawing.note)
        return (~marked if inverted else marked), header

    def _pixels_alone(self, path: Path) -> np.ndarray:
        return _read_drawing(path)[0].marked

    @cached_property
    def _some_are_unusual(self) -> bool:
        """A few files are tried first, since a huge black polyp on white can look ordinary."""
        some = self.paths[:: len(self.paths) // 5 + 1]
        return any(_is_unusual(drawing) for drawing in map(_drawing_if_readable, some) if drawing)

    @cached_property
    def _survey(self) -> _MaskSurvey:
        survey = _MaskSurvey(set(), set(), [], [])
        drawings = in_threads(_drawing_if_readable, self.paths)
        for path, drawing in zip(self.paths, drawings, strict=True):
            if not drawing or not drawing.marked.any() or drawing.marked.all():
                continue
            if drawn.surrounds(drawing.marked):
                survey.inverted.append(path)
                survey.backgrounds.add(drawing.levels[1])
            elif drawn.surrounds(~drawing.marked):
                survey.ordinary.append(path)
                survey.backgrounds.add(drawing.levels[0])
                survey.polyps.add(drawing.levels[1])
        return survey


def _read_drawing(path: Path) -> tuple[drawn.Drawing, Header]:
    picture = decode(path)
    with _naming(f"{path}: not a usable mask"):
        return drawn.as_drawing(picture), picture.header


def _drawing_if_readable(path: Path) -> drawn.Drawing | None:
    """A survey passes over a faulty file, which is reported when it is read for itself."""
    with suppress(PolyplabError):
        return _read_drawing(path)[0]
    return None


def _is_unusual(drawing: drawn.Drawing) -> bool:
    low, high = drawing.levels
    return low == high > 0 or drawn.border_of(drawing.marked).mean() > 0.5


class Maps(_Folder):
    """One method's maps of one data set, read as uint8 (H, W) where 255 is certainty.

    They are never stretched. A nearly black map may be a network's answer to a frame without a
    polyp, or hold labels such as 0 and 1. `masks`, in the order of `paths`, help to tell which.
    `probabilities` says that they are known to be a network's own output.
    """

    noun = "map"

    def __init__(
        self,
        paths: Iterable[Location],
        frames: Frames = None,
        masks: Masks | None = None,
        probabilities: bool = False,
    ) -> None:
        super().__init__(paths, frames)
        self.masks, self.probabilities = masks, probabilities
        if masks:
            self._frame_header = masks._frame_header  # so that each frame is opened once

    def _interpret(self, path: Path) -> tuple[np.ndarray, Header]:
        grey, header = self._read_scaled(path)
        if self.probabilities:
            return grey, header
        if 0 < grey.max() <= drawn.NOISE:
            with self._lock:
                labels, soft = self._labels_and_soft_maps
            if len(labels) > len(soft) > 0:
                raise PolyplabError(
                    f"{path.parent}: the folder mixes labels such as 0 and 1 "
                    f"({abridged(labels, 3)}) with probabilities from 0 to 255 "
                    f"({abridged(soft, 3)}); save all maps on one scale"
                )
            if labels and not soft:
                self._notes.add("the maps hold labels, and were read as binary masks of all but 0")
                grey = (grey > 0) * np.uint8(255)
        masks_inverted = self.masks is not None and self.masks.are_inverted()
        if masks_inverted or drawn.border_of(grey).mean() > 128:
            with self._lock:
                black_on_white = self._black_on_white
            if black_on_white and masks_inverted:
                self._notes.add("the maps are black on white like their masks, and were inverted")
                grey = 255 - grey
            elif black_on_white:  # inverting on the maps' word alone could turn a 0 into a 1
                self._notes.add(
                    "every map is black on white, and was taken as it is, with white as polyp; "
                    "if they show the background's probability, invert them"
                )
        return grey, header

    def _pixels_alone(self, path: Path) -> np.ndarray:
        with _naming(path):
            grey = drawn.as_map(decode(path), None)
        return grey > grey.max() // 2

    def _read_scaled(self, path: Path) -> tuple[np.ndarray, Header]:
        picture, white = decode(path), None
        if picture.colour.dtype != np.uint8 and _integer_peak(picture.colour):
            with self._lock:
                white = self._white
            if white < 65535:
                self._notes.add(f"the maps were read on a scale of 0 to {white}")
        with _naming(path):
            return drawn.as_map(picture, white), picture.header

    def _readable(self) -> Iterator[tuple[int, np.ndarray]]:
        for index, path in enumerate(self.paths):
            with suppress(PolyplabError):
                yield index, self._read_scaled(path)[0]

    @cached_property
    def _white(self) -> int:
        """The value of certainty in files of more than 8 bits, which often hold 8-bit data."""
        white = 255
        for path in self.paths:
            with suppress(PolyplabError):
                white = max(white, drawn.depth_of(_integer_peak(decode(path).colour)))
            if white > 4095:
                return 65535
        return white

    @cached_property
    def _labels_and_soft_maps(self) -> tuple[list[str], list[str]]:
        """The names of the maps that hold small labels, and of those that hold probabilities."""
        labels, soft = [], []
        for index, grey in self._readable():
            has_greys = cv2.inRange(grey, drawn.NOISE + 1, 254 - drawn.NOISE).any()
            if not (has_greys or 0 < grey.max() <= drawn.NOISE):
                continue  # black and white mean the same on either scale
            if not drawn.could_be_labels(grey):
                soft.append(self.paths[index].name)
            elif not self.masks or self.masks.read(self.masks.paths[index]).any():
                labels.append(self.paths[index].name)
            if len(soft) > len(labels) + 10:
                break  # these are a network's probabilities
        return labels, soft

    @cached_property
    def _black_on_white(self) -> bool:
        """Whether some maps are black on white, and none is white on black."""
        count = 0
        for _, grey in self._readable():
            peak = 255 if grey.max() > drawn.NOISE else max(int(grey.max()), 1)
            if grey.min() < 0.1 * peak and grey.max() > 0.5 * peak:
                if drawn.surrounds(grey < 0.5 * peak):
                    return False
                count += drawn.surrounds(grey > 0.9 * peak)
        return count > 0


def _integer_peak(pixels: np.ndarray) -> float:
    """The highest value, or 0 for floats that are fractions of 1."""
    peak = float(pixels.max())
    return 0 if pixels.dtype.kind in "fb" and not peak > 1.001 else peak


def _overlap(picture: np.ndarray, mask: np.ndarray) -> float:
    """The share of a map's weight that lies inside a mask."""
    grey = cv2.resize(picture[..., 0], mask.shape[::-1])
    return float(grey[mask].sum() / max(grey.sum(), 1))


def _size(shape: tuple[int, ...]) -> str:
    return f"{shape[1]}x{shape[0]}"


def _is_swapped(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    """Whether `shape` has the target's proportions with width and height exchanged."""
    aspect, wanted = shape[1] / shape[0], target[1] / target[0]
    return (aspect - 1) * (wanted - 1) < 0 and abs(aspect * wanted - 1) < 0.02


def resize_map(pixels: np.ndarray, shape: tuple[int, ...], path: Location) -> np.ndarray:
    """The map of the file `path` at its mask's or frame's (H, W)."""
    if pixels.shape == shape[:2]:
        return pixels
    if _is_swapped(pixels.shape, shape):
        raise PolyplabError(
            f"{path}: the map is {_size(pixels.shape)} but its frame or mask is {_size(shape)}, so "
            "width and height are swapped; was it transposed, rotated, or resized to (H, W)?"
        )
    method = cv2.INTER_AREA if pixels.size > shape[0] * shape[1] else cv2.INTER_LINEAR_EXACT
    return cv2.resize(pixels, (shape[1], shape[0]), interpolation=method)


def resize_frame(array: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize a frame without aliasing. Training and prediction must agree on this."""
    shrinks = height <= array.shape[0] and width <= array.shape[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return cv2.resize(array, (width, height), interpolation=method)


def write_png(path: Location, array: np.ndarray, frame: Location | None = None) -> None:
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
