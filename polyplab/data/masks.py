"""What one mask or map shows, however a tool chose to draw it. `io` decides for the folder.

An ordinary mask is white on black, and reads as grey > 128. Other masks are told apart by their
plateaus: the values that fill whole patches, as a class does and a soft edge or noise does not.
Where a file is ambiguous, the functions here raise ValueError with the reason.
"""

from typing import NamedTuple

import cv2
import numpy as np

from polyplab.data.decode import Picture

NOISE = 24  # how far compression may move a value
_FEW = 6  # a lossless file with at most this many values holds exact labels
_WHITES = (255, 1023, 4095, 16383, 65535)  # cameras put 10, 12 or 14 bits into 16-bit files
_VOC_VOID = (224, 224, 192)  # Pascal VOC's colour for "not labelled"
_PATCH, _NEIGHBOURS = np.ones((7, 7), np.uint8), np.ones((3, 3), np.uint8)


class Drawing(NamedTuple):
    """A mask file before the folder has decided which of its two parts is the polyp."""

    marked: np.ndarray  # bool (H, W): what is bright, coloured or painted
    levels: tuple[int, int]  # the brightness of what is unmarked and of what is marked
    note: str = ""  # how it was read, unless it is plain white on black


def eight_bit(pixels: np.ndarray, white: int | None = None) -> np.ndarray:
    """Scale `white` to 255. By default it is 1 for fractions, else the smallest depth that fits."""
    if pixels.dtype == np.uint8:
        return pixels
    low, high = float(pixels.min()), float(pixels.max())
    if not (low >= -0.001 and high <= 65535):  # NaN fails this too
        raise ValueError(f"values run from {low:g} to {high:g}; expected 0 to 1, 255 or 65535")
    if pixels.dtype.kind in "fb" and high <= 1.001:
        white = 1
    white = white or depth_of(high)
    return np.rint(pixels.astype(np.float32) * (255 / white)).astype(np.uint8)


def depth_of(peak: float) -> int:
    """White in the smallest bit depth that holds `peak`."""
    return next((white for white in _WHITES if peak <= white), _WHITES[-1])


def border_of(pixels: np.ndarray) -> np.ndarray:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def surrounds(marked: np.ndarray) -> bool:
    """Whether an area holds all four corners and nearly all the border, as only background does.

    In the benchmarks, no polyp holds more than one corner, or more than a third of the border.
    """
    return bool(marked[[0, 0, -1, -1], [0, -1, 0, -1]].all() and border_of(marked).mean() > 0.9)


def is_photograph(thumbnail: np.ndarray) -> bool:
    """Whether small RGB pixels are coloured and textured, as a frame is even in a wide border."""
    grey, chroma = _grey_and_chroma(thumbnail)
    return chroma > NOISE and len(_values(grey)) > 2 * NOISE and _flat(grey).mean() < 0.7


def as_map(picture: Picture, white: int | None) -> np.ndarray:
    """A map as uint8 (H, W), where `white` is the value that a wide file gives to certainty."""
    colour, alpha, _ = picture
    if colour.dtype.kind == "f" and colour.max() > 1.001 and (colour != colour.round()).any():
        raise ValueError(f"values reach {colour.max():g}; save probabilities, 0 to 1")
    grey, chroma = _grey_and_chroma(eight_bit(colour, white))
    if chroma > NOISE:
        raise ValueError("a prediction map must be grey, and this is in colour")
    if alpha is None or (not alpha.any() and grey.min() < grey.max()):
        return grey
    alpha = eight_bit(alpha)
    if np.array_equal(grey, alpha):  # one map, copied into every channel
        return grey
    return cv2.multiply(grey, alpha, scale=1 / 255) if grey.any() or alpha.all() else alpha


def could_be_labels(grey: np.ndarray) -> bool:
    """Whether a map holds a few small numbers in flat regions, without a probability's slopes."""
    values = _values(grey)
    if values[-1] <= 1:
        return True
    if values[-1] > NOISE or values[0] > 0:
        return False
    steps = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, _NEIGHBOURS)
    return bool(np.median(steps) == 0 and 2 * steps.max() >= values[-1])


def as_drawing(picture: Picture) -> Drawing:
    colour, alpha, header = picture
    if colour.dtype != np.uint8:
        values = np.unique(colour)
        is_labels = len(values) <= 64 and values[0] >= 0 and (values == values.round()).all()
        if is_labels and colour.ndim == 2 and values[-1] > 255:
            if values[-1] not in _WHITES and len(values) > 2:
                return Drawing(colour > values[0], (0, 255), "every instance number is polyp")
            colour = np.ceil(colour / max(values[-1], 1) * 255).astype(np.uint8)  # 1 stays a label
        colour = eight_bit(colour)
    if alpha is not None and alpha.min() < alpha.max():
        painted = _above_background(eight_bit(alpha), margin=0)
        brightness = (colour if colour.ndim == 2 else colour.max(axis=2))[painted]
        is_canvas = painted.mean() >= 0.5 and brightness.min() <= NOISE
        if not is_canvas and brightness.min() <= NOISE < np.ptp(brightness):
            raise ValueError("its black parts could be paint or background; save it as 255 on 0")
        if not is_canvas:
            return Drawing(painted, (0, 255), "paint on a transparent layer is polyp")
        canvas = as_drawing(Picture(colour, None, header))  # opaque, with transparent margins
        return canvas._replace(marked=canvas.marked & painted)
    if alpha is not None and not alpha.any() and (colour == colour[0, 0]).all():
        return Drawing(np.zeros(alpha.shape, bool), (0, 0))  # a layer with nothing painted on it
    grey, chroma = _grey_and_chroma(colour)
    if chroma > NOISE or (chroma and not header.lossy and colour.max() <= NOISE):
        return _coloured_drawing(colour, header.lossy)
    return _grey_drawing(grey, header.lossy)


def _grey_drawing(grey: np.ndarray, lossy: bool) -> Drawing:
    low, high = (int(value) for value in cv2.minMaxLoc(grey)[:2])
    margin = NOISE if lossy else 0
    if not cv2.countNonZero(cv2.inRange(grey, margin + 1, 254 - margin)):
        if 0 < high <= margin and len(plateaus := _plateaus(grey)) > 1 and plateaus[0] == 0:
            raise ValueError(f"its values (0 to {high}) are lost in JPEG noise; save masks as PNG")
        return Drawing(grey > 128, (255 * (low > 128), 255 * (high > 128)))
    values = _values(grey)
    exact = not lossy and len(values) <= _FEW
    if len(values) == 1 or (not exact and low > 128 and high - low <= NOISE):
        return Drawing(np.full(grey.shape, high == 1 or high > 128), (high, high))
    if exact and len(values) == 2:
        label = f"the label {high}" if high < 10 else "the higher of a mask's two values"
        return Drawing(grey > low, (low, high), f"{label} is polyp")
    classes = _classes(grey, values, exact)
    if len(classes) > 1:
        raise ValueError(
            f"it holds several classes (values {', '.join(map(str, classes[:8]))} beside the "
            "background); save the polyp class alone, as 255 on 0"
        )
    level = max(classes, default=high)  # ringing lifts `high` well above a JPEG's own level
    if level > 128 + NOISE and low < 128 - NOISE:
        return Drawing(grey > 128, (0, 255))
    return Drawing(grey > (low + level) // 2, (low, level), "soft grey masks are cut halfway")


def _classes(grey: np.ndarray, values: list[int], exact: bool) -> list[int]:
    """The labels other than the background that a mask of more than two values seems to hold."""
    if values[-1] <= NOISE or (exact and values[-1] <= 128):
        return values[1:]
    tolerance = 0 if exact else NOISE
    classes = [value for value in _plateaus(grey) if value > values[0] + tolerance]
    if exact and classes:  # a thin outline counts too, such as the 255 drawn round a polyp of 1s
        classes.append(values[-1])
    steps = zip([-256, *classes], classes, strict=False)
    return [value for previous, value in steps if value - previous > tolerance]


def _coloured_drawing(colour: np.ndarray, lossy: bool) -> Drawing:
    """Every colour is polyp, on a background that is dark or white."""
    channels = cv2.split(colour)
    brightest, darkest = np.maximum.reduce(channels), np.minimum.reduce(channels)
    on_white = (border_of(darkest) >= 255 - NOISE).sum() > (border_of(brightest) <= 4 * NOISE).sum()
    strength = 255 - darkest if on_white else brightest
    low, high = int(strength.min()), int(strength.max())
    if len(_values(strength)) > 2 * NOISE and _flat(strength).mean() < 0.4:
        raise ValueError("it looks like a photograph; are frames and masks swapped?")
    if high > NOISE and (low > 4 * NOISE or high - low <= NOISE):
        if any(np.ptp(channel) > NOISE for channel in channels):
            raise ValueError("it has no dark or white background; save it as 255 on 0")
        return Drawing(np.full(strength.shape, low >= 128), (low, low))
    margin = 2 * NOISE if lossy else NOISE
    marked = _above_background(strength, margin) if high > NOISE else strength > 0
    note = f"every colour on the {'white' if on_white else 'dark'} background is polyp"
    if on_white or not lossy:
        marked &= cv2.inRange(colour, _VOC_VOID, _VOC_VOID) == 0
        marked &= ~_outlines(marked, colourless=brightest - darkest <= NOISE)
    return Drawing(marked, (255, 0) if on_white else (low, high), note)


def _outlines(marked: np.ndarray, colourless: np.ndarray) -> np.ndarray:
    """Black, white or grey marks that border on coloured paint, and specks of them."""
    ink, paint = marked & colourless, marked & ~colourless
    if not ink.any() or not paint.any():
        return np.zeros_like(ink)
    _, regions = cv2.connectedComponents(ink.view(np.uint8))
    is_outline = np.bincount(regions.ravel()) < _PATCH.size
    is_outline[regions[cv2.dilate(paint.view(np.uint8), _NEIGHBOURS) > 0]] = True
    return ink & is_outline[regions]


def _above_background(strength: np.ndarray, margin: int) -> np.ndarray:
    """Cut halfway between the background and the weakest paint."""
    values = _values(strength)
    paints = [value for value in _plateaus(strength) if value > values[0] + margin]
    weakest = (
        values[1]
        if len(values) <= 3 and values[1] > values[0] + margin
        else min(paints, default=values[-1])
    )
    return strength > min((values[0] + weakest + 1) // 2, weakest - 1)


def outline_agreement(frame: np.ndarray, mask: np.ndarray) -> float:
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


def _grey_and_chroma(colour: np.ndarray) -> tuple[np.ndarray, float]:
    """8-bit pixels as grey, and the furthest that any channel strays from that grey."""
    if colour.ndim == 2:
        return colour, 0.0
    grey = cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY)
    return grey, cv2.norm(colour, cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), cv2.NORM_INF)


def _values(grey: np.ndarray) -> list[int]:
    return np.flatnonzero(cv2.calcHist([grey], [0], None, [256], [0, 256])).tolist()


def _flat(grey: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, _PATCH) == 0


def _plateaus(grey: np.ndarray) -> list[int]:
    """The values that fill whole patches, in ascending order."""
    counts = cv2.calcHist([grey], [0], _flat(grey).view(np.uint8), [256], [0, 256]).ravel()
    # Enlarging an anti-aliased edge makes patches too, but tiny ones beside the polyp's own.
    return np.flatnonzero(counts > 0.002 * counts[NOISE:].max()).tolist()
