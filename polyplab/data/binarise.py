"""One mask file as two parts, however a tool chose to draw it. `Masks` decides which is the polyp.

An ordinary mask is white on black, and reads as grey > 128. Other masks are told apart by their
plateaus: the values that fill whole patches, as a class does and a soft edge or noise does not.
Where a file is ambiguous, the functions here raise ValueError with the reason.
"""

from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from polyplab.data.decode import WHITES, Picture, eight_bit

NOISE = 24  # how far compression may move a value
_FEW = 6  # a lossless file with at most this many values holds exact labels
_PATCH = 7  # the width of a patch, in pixels
_VOC_VOID = (224, 224, 192)  # Pascal VOC's colour for "not labelled"


class Binary(NamedTuple):
    marked: np.ndarray  # bool (H, W): what is bright, coloured or painted
    low: int = 0  # the brightness of the rest
    high: int = 255  # the brightness of what is marked
    note: str = ""  # how it was read, unless it is plain white on black

    @property
    def is_black(self) -> bool:
        return self.low == self.high == 0


def binarise(picture: Picture) -> Binary:
    colour, alpha, header = picture
    if colour.dtype != np.uint8 and colour.ndim == 2 and colour.max() > 255:
        values = np.unique(colour)
        if len(values) <= 64 and values[0] >= 0 and (values == values.round()).all():
            if values[-1] not in WHITES and len(values) > 2:
                return Binary(colour > values[0], note="every instance number is polyp")
            colour = np.ceil(colour / values[-1] * 255).astype(np.uint8)  # 1 stays a label
    colour = eight_bit(colour)
    if alpha is not None and alpha.min() < alpha.max():
        return _from_layer(Picture(colour, None, header), eight_bit(alpha))
    if alpha is not None and not alpha.any() and (colour == colour[0, 0]).all():
        return Binary(np.zeros(alpha.shape, bool), 0, 0)  # a layer with nothing painted on it
    grey, chroma = grey_and_chroma(colour)
    has_dim_colours = chroma and not header.lossy and colour.max() <= NOISE  # such as (1, 0, 0)
    if chroma > NOISE or has_dim_colours:
        return _from_colour(colour, header.lossy)
    return _from_grey(grey, header.lossy)


def _from_layer(without_alpha: Picture, alpha: np.ndarray) -> Binary:
    """A partly transparent file is paint on a layer, or a mask on black with clear margins."""
    visible = _above_background(alpha, margin=0)
    brightness = np.atleast_3d(without_alpha.colour).max(axis=2)[visible]
    has_black = brightness.min() <= NOISE
    if has_black and visible.mean() >= 0.5:  # most of it shows, so the clear part is a margin
        mask = binarise(without_alpha)
        return mask._replace(marked=mask.marked & visible)
    if has_black and np.ptp(brightness) > NOISE:
        raise ValueError("its black parts could be paint or background; save it as 255 on 0")
    return Binary(visible, note="paint on a transparent layer is polyp")


def _from_grey(grey: np.ndarray, lossy: bool) -> Binary:
    """A grey mask is black and white, one value all over, two labels, or one with soft edges."""
    low, high = (int(value) for value in cv2.minMaxLoc(grey)[:2])
    margin = NOISE if lossy else 0
    only_black_and_white = not cv2.countNonZero(cv2.inRange(grey, margin + 1, 254 - margin))
    if only_black_and_white:
        plateaus = _plateaus(grey) if 0 < high <= margin else []  # of a 0/1 mask saved as JPEG
        if len(plateaus) > 1 and plateaus[0] == 0:
            raise ValueError(f"its values (0 to {high}) are lost in JPEG noise; save masks as PNG")
        return Binary(grey > 128, low=255 if low > 128 else 0, high=255 if high > 128 else 0)
    values = _values(grey)
    exact = not lossy and len(values) <= _FEW
    if len(values) == 1 or (not exact and low > 128 and high - low <= NOISE):  # one value
        is_polyp = high == 1 or high > 128  # the label 1, or white
        return Binary(np.full(grey.shape, is_polyp), low=high, high=high)
    if exact and len(values) == 2:
        label = f"the label {high}" if high < 10 else "the higher of a mask's two values"
        return Binary(grey > low, low, high, f"{label} is polyp")
    classes = _classes(grey, values, exact)
    if len(classes) > 1:
        raise ValueError(
            f"it holds several classes (values {', '.join(map(str, classes[:8]))} beside the "
            "background); save the polyp class alone, as 255 on 0"
        )
    polyp = max(classes, default=high)  # JPEG's ringing lifts `high` well above the polyp's value
    if polyp > 128 + NOISE and low < 128 - NOISE:
        return Binary(grey > 128)
    return Binary(grey > (low + polyp) // 2, low, polyp, "soft grey masks are cut halfway")


def _classes(grey: np.ndarray, values: list[int], exact: bool) -> list[int]:
    """The labels other than the background that a mask of more than two values seems to hold."""
    if values[-1] <= NOISE or (exact and values[-1] <= 128):
        return values[1:]
    tolerance = 0 if exact else NOISE
    classes = [value for value in _plateaus(grey) if value > values[0] + tolerance]
    if exact and classes:  # a thin outline counts too, such as the 255 drawn round a polyp of 1s
        classes.append(values[-1])
    return classes[:1] + [value for last, value in pairwise(classes) if value - last > tolerance]


def _from_colour(colour: np.ndarray, lossy: bool) -> Binary:
    """Every colour is polyp, on a background that is dark or white."""
    channels = cv2.split(colour)
    brightest, darkest = np.maximum.reduce(channels), np.minimum.reduce(channels)
    on_white = (border_of(darkest) >= 255 - NOISE).sum() > (border_of(brightest) <= 4 * NOISE).sum()
    strength = 255 - darkest if on_white else brightest  # the distance from the background
    low, high = int(strength.min()), int(strength.max())
    if len(_values(strength)) > 2 * NOISE and np.mean(steps(strength) == 0) < 0.4:
        raise ValueError("it looks like a photograph; are frames and masks swapped?")
    if high > NOISE and (low > 4 * NOISE or high - low <= NOISE):
        if any(np.ptp(channel) > NOISE for channel in channels):
            raise ValueError("it has no dark or white background; save it as 255 on 0")
        return Binary(np.full(strength.shape, low >= 128), low, low)
    margin = 2 * NOISE if lossy else NOISE
    marked = _above_background(strength, margin) if high > NOISE else strength > 0
    note = f"every colour on the {'white' if on_white else 'dark'} background is polyp"
    if on_white or not lossy:
        marked &= cv2.inRange(colour, _VOC_VOID, _VOC_VOID) == 0
        marked &= ~_outlines(marked, colourless=brightest - darkest <= NOISE)
        marked &= ~_ring(colour, marked)
    return Binary(marked, 255, 0, note) if on_white else Binary(marked, low, high, note)


def _ring(colour: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """In a mask of a few exact colours, a thin one that goes all round the others."""
    for _, each in Image.fromarray(colour).getcolors(_FEW) or []:
        line = cv2.inRange(colour, np.array(each), np.array(each))
        inside = marked & (line == 0)
        is_thin = not cv2.erode(line, _square(_PATCH)).any()
        cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
        if is_thin and inside.any() and marked[cv2.dilate(inside.view(np.uint8), cross) > 0].all():
            return line > 0
    return np.zeros_like(marked)


def _outlines(marked: np.ndarray, colourless: np.ndarray) -> np.ndarray:
    """Black, white or grey marks that border on coloured paint, and specks of them."""
    ink, paint = marked & colourless, marked & ~colourless
    if not ink.any() or not paint.any():
        return np.zeros_like(ink)
    _, regions = cv2.connectedComponents(ink.view(np.uint8))
    is_outline = np.bincount(regions.ravel()) < _PATCH**2
    is_outline[regions[cv2.dilate(paint.view(np.uint8), _square(3)) > 0]] = True
    return ink & is_outline[regions]


def _above_background(strength: np.ndarray, margin: int) -> np.ndarray:
    """Cut halfway between the background and the weakest paint."""
    values = _values(strength)
    levels = values if len(values) <= 3 else _plateaus(strength)
    weakest = min((level for level in levels if level > values[0] + margin), default=values[-1])
    return strength > min((values[0] + weakest + 1) // 2, weakest - 1)


def border_of(pixels: np.ndarray) -> np.ndarray:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def surrounds(marked: np.ndarray) -> bool:
    """Whether an area holds all four corners and nearly all the border, as only background does.

    In the benchmarks, no polyp holds more than one corner, or more than a third of the border.
    """
    return bool(marked[[0, 0, -1, -1], [0, -1, 0, -1]].all() and border_of(marked).mean() > 0.9)


def is_photograph(thumbnail: np.ndarray) -> bool:
    """Whether small RGB pixels are coloured and textured, as a frame is even in a wide border."""
    grey, chroma = grey_and_chroma(thumbnail)
    is_textured = len(_values(grey)) > 2 * NOISE and np.mean(steps(grey) == 0) < 0.7
    return bool(chroma > NOISE and is_textured)


def grey_and_chroma(colour: np.ndarray) -> tuple[np.ndarray, float]:
    """8-bit pixels as grey, and the furthest that any channel strays from that grey."""
    if colour.ndim == 2:
        return colour, 0.0
    grey = cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY)
    return grey, cv2.norm(colour, cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), cv2.NORM_INF)


def _values(grey: np.ndarray) -> list[int]:
    return np.flatnonzero(cv2.calcHist([grey], [0], None, [256], [0, 256])).tolist()


def _square(width: int) -> np.ndarray:
    return np.ones((width, width), np.uint8)


def steps(grey: np.ndarray, width: int = _PATCH) -> np.ndarray:
    """The range of the values in the square around each pixel, which is 0 where it is flat."""
    return cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, _square(width))


def _plateaus(grey: np.ndarray) -> list[int]:
    """The values that fill whole patches, in ascending order."""
    flat = (steps(grey) == 0).view(np.uint8)
    counts = cv2.calcHist([grey], [0], flat, [256], [0, 256]).ravel()
    # Enlarging an anti-aliased edge makes patches too, but tiny ones beside the polyp's own.
    return np.flatnonzero(counts > 0.002 * counts[NOISE:].max()).tolist()
