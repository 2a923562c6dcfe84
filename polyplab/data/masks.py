"""Which pixels of a picture mark a polyp, however a labelling tool chose to draw them.

An ordinary mask is white on black, and reads as grey > 128. The rest is told apart by its
plateaus: the values that fill whole patches, as a class does and a soft edge or noise does not.
"""

import cv2
import numpy as np

NOISE = 24  # how far compression may move a value
_FEW = 6  # a lossless file with at most this many values holds exact labels
_PATCH = np.ones((7, 7), np.uint8)


def luma(colour: np.ndarray) -> tuple[np.ndarray, float]:
    """8-bit pixels as grey, and the furthest that any channel strays from that grey."""
    if colour.ndim == 2:
        return colour, 0.0
    grey = cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY)
    return grey, cv2.norm(colour, cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), cv2.NORM_INF)


def is_photograph(thumbnail: np.ndarray) -> bool:
    """Whether small RGB pixels are coloured and textured, as a frame is even in a wide border."""
    grey, chroma = luma(thumbnail)
    return chroma > NOISE and len(_values(grey)) > 2 * NOISE and _flat(grey).mean() < 0.7


def binarise(colour: np.ndarray, alpha: np.ndarray | None, lossy: bool) -> np.ndarray:
    """The mask in 8-bit pixels. Raises ValueError, with the reason, where that is ambiguous."""
    if alpha is not None and alpha.min() < alpha.max():
        painted = alpha > alpha.max() // 2
        brightness = (colour if colour.ndim == 2 else colour.max(axis=2))[painted]
        dark_paint = brightness.min() == brightness.max() and painted.mean() < 0.5  # else a canvas
        if brightness.min() > NOISE or dark_paint:
            return painted  # paint on a transparent layer
        return binarise(colour, None, lossy) & painted
    if alpha is not None and not alpha.any() and (colour == colour[0, 0]).all():
        return np.zeros(alpha.shape, bool)  # a layer with nothing painted on it
    grey, chroma = luma(colour)
    if chroma > NOISE or (chroma and not lossy and colour.max() <= NOISE):
        return _coloured(colour)
    return _grey(grey, lossy)


def _grey(grey: np.ndarray, lossy: bool) -> np.ndarray:
    low, high = (int(value) for value in cv2.minMaxLoc(grey)[:2])
    margin = NOISE if lossy else 0
    if high > 128 and not cv2.countNonZero(cv2.inRange(grey, margin + 1, 254 - margin)):
        return grey > 128
    if high == 0 or low > 128:
        return grey > 128
    if high <= NOISE and lossy:
        if len(plateaus := _plateaus(grey)) > 1 and plateaus[0] == 0:
            raise ValueError(f"its values (0 to {high}) are lost in JPEG noise; save masks as PNG")
        return grey > 128
    values = _values(grey)
    exact = not lossy and len(values) <= _FEW
    if exact and len(values) <= 2:
        return grey > low if low < high else grey == 1
    classes = _classes(grey, values, exact, high)
    if len(classes) > 1:
        raise ValueError(
            f"it holds several classes (values {', '.join(map(str, classes[:8]))} beside the "
            "background); save the polyp class alone, as 255 on 0"
        )
    level = max(classes, default=high)  # ringing lifts `high` well above a JPEG's own level
    return grey > (128 if level > 128 + NOISE else min(128, (low + level) // 2))


def _classes(grey: np.ndarray, values: list[int], exact: bool, high: int) -> list[int]:
    """The labels other than the background that a mask of more than two values seems to hold."""
    if high <= NOISE or (exact and high <= 128):
        return values[1:]
    tolerance = 0 if exact else NOISE
    classes = [value for value in _plateaus(grey) if value > values[0] + tolerance]
    if exact and classes:  # a thin outline counts too, such as the 255 drawn round a polyp of 1s
        classes.append(high)
    steps = zip([-256, *classes], classes, strict=False)
    return [value for previous, value in steps if value - previous > tolerance]


def _coloured(colour: np.ndarray) -> np.ndarray:
    """Every colour is polyp, on a background that is dark or white."""
    channels = cv2.split(colour)
    strength = np.maximum.reduce(channels)
    whiteness = np.minimum.reduce(channels)
    if strength.min() > 4 * NOISE and whiteness.max() >= 255 - NOISE:
        strength = 255 - whiteness
    low, high = int(strength.min()), int(strength.max())
    if high <= NOISE:
        return strength > 0
    if len(_values(strength)) > 2 * NOISE and _flat(strength).mean() < 0.4:
        raise ValueError("it looks like a photograph; are frames and masks swapped?")
    if low > 4 * NOISE or high - low <= NOISE:  # nothing stands out from a dark background
        if any(np.ptp(channel) > NOISE for channel in channels):
            raise ValueError("it has no dark or white background; save it as 255 on 0")
        return np.full(strength.shape, low >= 128)
    paints = [value for value in _plateaus(strength) if value > low + 2 * NOISE]
    return strength > (low + min(paints, default=high) + 1) // 2


def _values(grey: np.ndarray) -> list[int]:
    return np.flatnonzero(cv2.calcHist([grey], [0], None, [256], [0, 256])).tolist()


def _flat(grey: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, _PATCH) == 0


def _plateaus(grey: np.ndarray) -> list[int]:
    """The values that fill whole patches, in ascending order."""
    counts = cv2.calcHist([grey], [0], _flat(grey).view(np.uint8), [256], [0, 256]).ravel()
    # Enlarging an anti-aliased edge makes patches too, but tiny ones beside the polyp's own.
    return np.flatnonzero(counts > 0.002 * counts[NOISE:].max()).tolist()
