"""A map drawn over its frame, fast enough for a slider. Needs neither matplotlib nor a widget."""

import math

import cv2
import numpy as np

from polyplab.data.io import resize_frame
from polyplab.errors import PolyplabError
from polyplab.inference.findings import OUTLINE, Colour, overlay

VIEWS = ("contours", "probability", "errors")
SIDE = 640  # pixels along the longer side of a picture on screen
# Far from mucosa and from each other, with any colour vision.
MASK, PREDICTION, BOTH = OUTLINE, (255, 235, 60), (51, 34, 180)
_RAMP = np.arange(256, dtype=np.uint8)[:, None]
_VIRIDIS = cv2.cvtColor(cv2.applyColorMap(_RAMP, cv2.COLORMAP_VIRIDIS), cv2.COLOR_BGR2RGB)


def level(threshold: float) -> int:
    """The lowest grey level of a map that reaches a threshold: 128 for a half."""
    if not 0 <= threshold <= 1:
        raise PolyplabError(f"a threshold lies between 0 and 1, not {threshold}")
    return math.ceil(threshold * 255 - 1e-9)


def for_screen(frame: np.ndarray, side: int = SIDE) -> np.ndarray:
    """A frame with `side` pixels along its longer side. Do this once, and `paint` many times."""
    height, width = (max(1, round(n * side / max(frame.shape[:2]))) for n in frame.shape[:2])
    return resize_frame(frame, height, width)


def sized_like(array: np.ndarray, other: np.ndarray) -> np.ndarray:
    """A uint8 map or a boolean mask at the height and width of `other`."""
    if array.shape[:2] == other.shape[:2]:
        return array
    if array.dtype == bool:
        return sized_like(array * np.uint8(255), other) > 127
    return resize_frame(array, *other.shape[:2])


def paint(
    frame: np.ndarray,
    probability: np.ndarray | None = None,
    mask: np.ndarray | None = None,
    view: str = "contours",
    threshold: float | None = 0.5,
    opacity: float = 0.6,
) -> np.ndarray:
    """A copy of an RGB frame under a uint8 map and a boolean mask, of any size or missing.

    `opacity` is that of the fill, and leaves outlines alone. Without a mask there are no errors
    to show, so that view falls back to contours. Without a threshold nothing is marked. `legend`
    names the colours.
    """
    if view not in VIEWS:
        raise PolyplabError(f"unknown view {view!r}; choose from {', '.join(VIEWS)}")
    if not 0 <= opacity <= 1:
        raise PolyplabError(f"opacity lies between 0 and 1, not {opacity}")
    truth = None if mask is None else sized_like(mask, frame)
    if probability is None:
        return _outlined(frame.copy(), truth, MASK)
    probability = sized_like(probability, frame)
    marked = probability > 255 if threshold is None else probability >= level(threshold)
    if view == "errors" and truth is not None:
        dimmed = frame // 3  # or false positives would vanish on bright mucosa
        fill = _filled(dimmed, {MASK: truth, PREDICTION: marked, BOTH: truth & marked})
        return cv2.addWeighted(fill, opacity, frame, 1 - opacity, 0)
    if view == "probability":
        fill = cv2.applyColorMap(probability, _VIRIDIS)
    else:  # only a tint, which leaves the tissue visible
        fill, opacity = _filled(frame, {PREDICTION: marked}), opacity / 3
    picture = cv2.addWeighted(fill, opacity, frame, 1 - opacity, 0)
    return _outlined(_outlined(picture, truth, MASK), marked, PREDICTION)


def legend(view: str, masked: bool = True) -> dict[str, str]:
    """What each colour of a view means, as hex colours by label."""
    key = {"mask": MASK} if masked else {}
    key["prediction"] = PREDICTION
    if view == "errors" and masked:
        key = {"true positive": BOTH, "false positive": PREDICTION, "missed": MASK}
    elif view == "probability":
        key |= {f"p = {p:g}": tuple(_VIRIDIS[level(p), 0]) for p in (0, 0.5, 1)}
    return {label: f"#{bytes(colour).hex()}" for label, colour in key.items()}


def jpeg(picture: np.ndarray) -> bytes:
    """An RGB picture as the value of an `ipywidgets.Image(format="jpeg")`."""
    sharp_colour = (cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)
    options = (cv2.IMWRITE_JPEG_QUALITY, 90, *sharp_colour)
    return cv2.imencode(".jpg", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def _filled(frame: np.ndarray, regions: dict[Colour, np.ndarray]) -> np.ndarray:
    fill = frame.copy()
    for colour, region in regions.items():
        solid = cv2.merge([np.full(region.shape, value, np.uint8) for value in colour])
        cv2.copyTo(solid, region.view(np.uint8), fill)
    return fill


def _outlined(picture: np.ndarray, region: np.ndarray | None, colour: Colour) -> np.ndarray:
    return picture if region is None else overlay(picture, region, colour)
