"""The endoscopic view: the part of a processor's screen that shows the camera's picture.

Around it lie borders, panels, the patient's name and insets. These are drawn in flat colours, and
tissue is not. So the view is the largest patch that has none of the screen's flat colours.
"""

from dataclasses import dataclass
from functools import reduce
from itertools import product

import cv2
import numpy as np

THUMBNAIL = 224 * 126  # pixels in the small copy on which the view is found
SMALLEST = 100  # pixels; a patch that is narrower or lower is too small to predict on alone
_SIMILAR = np.array(list(product((-1, 0, 1), repeat=3))) @ (4096, 64, 1)  # see `_colour_index`


@dataclass(frozen=True, eq=False)
class View:
    """`box` is left, top, width and height in the frame. `inside` has the box's size, and is
    non-zero within the view's round or octagonal outline. None stands for the whole box."""

    box: tuple[int, int, int, int]
    inside: np.ndarray | None = None

    @classmethod
    def whole(cls, frame: np.ndarray) -> "View":
        return cls((0, 0, frame.shape[1], frame.shape[0]))

    @property
    def window(self) -> tuple[slice, slice]:
        """The box as rows and columns."""
        left, top, width, height = self.box
        return slice(top, top + height), slice(left, left + width)

    def crop(self, frame: np.ndarray) -> np.ndarray:
        """The box, with black around the outline. A frame that is all view stays as it is."""
        part = frame[self.window]
        if self.inside is None or part.shape == frame.shape:
            return part
        return cv2.copyTo(part, self.inside)

    def place(self, part: np.ndarray, frame: np.ndarray) -> np.ndarray:
        """A map or mask of the box's size, in its place among zeros at the frame's size."""
        if part.shape == frame.shape[:2]:
            return part
        whole = np.zeros(frame.shape[:2], part.dtype)
        whole[self.window] = part
        return whole

    def hide_outside(self, frame: np.ndarray) -> np.ndarray:
        """A copy of the frame, at its own size, that is black outside the view."""
        shown, part = np.zeros_like(frame), frame[self.window]
        shown[self.window] = part if self.inside is None else cv2.copyTo(part, self.inside)
        return shown


def find_view(*frames: np.ndarray, tight: bool = False) -> View:
    """The view of one uint8 RGB frame, or the one view of several frames of a video.

    The box is the whole frame if the view nearly fills it, or has only the narrow dark border that
    some benchmarks' frames have. With `tight`, such a border is cut off too.
    """
    height, width = frames[0].shape[:2]
    scale = min(1, (THUMBNAIL / (height * width)) ** 0.5)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    # Without averaging, text stays a scatter of strokes and does not merge into a patch.
    thumbnails = [cv2.resize(x, size, interpolation=cv2.INTER_NEAREST_EXACT) for x in frames]
    brightest = reduce(cv2.max, thumbnails)
    outline = _outline(_vote([_picture(thumbnail) for thumbnail in thumbnails]), brightest)

    around = cv2.bitwise_not(cv2.dilate(outline, np.ones((7, 7), np.uint8)))
    plain = cv2.copyTo(brightest, around).max() < 100  # the border is dark
    _, _, across, down = cv2.boundingRect(outline)
    span = min(across / size[0], down / size[1])
    fills = not tight and span > (0.7 if plain and width < 1.5 * height else 0.93)
    stays = fills or min(across, down) < SMALLEST * scale
    if stays and plain and not _has_text_outside(outline, brightest):
        return View.whole(frames[0])
    inside = cv2.threshold(cv2.resize(outline, (width, height)), 127, 255, cv2.THRESH_BINARY)[1]
    if stays:
        return View((0, 0, width, height), inside)
    left, top, across, down = cv2.boundingRect(inside)
    return View((left, top, across, down), inside[top : top + down, left : left + across])


def _has_text_outside(outline: np.ndarray, thumbnail: np.ndarray) -> bool:
    """Whether thin strokes lie outside the outline, even dim ones or those in a narrow strip."""
    square = np.ones((3, 3), np.uint8)
    outside = cv2.dilate(outline, square) == 0
    strokes = reduce(cv2.max, cv2.split(cv2.morphologyEx(thumbnail, cv2.MORPH_TOPHAT, square)))
    return bool(np.count_nonzero(strokes[outside] > 64) >= 4)


def _picture(thumbnail: np.ndarray) -> np.ndarray:
    """1 where a frame shows a picture, and 0 on the screen's flat colours, lines and text."""
    smooth = cv2.medianBlur(thumbnail, 3)
    red, green, blue = cv2.split(smooth)
    warm = (cv2.subtract(red, cv2.min(green, blue)) > 4) & (cv2.subtract(green, red) < 8)
    brightness = cv2.max(cv2.max(red, green), blue)
    change, across, down = (
        cv2.morphologyEx(brightness, cv2.MORPH_GRADIENT, np.ones(shape, np.uint8))
        for shape in ((3, 3), (1, 21), (21, 1))
    )
    rim = np.ones(warm.shape, bool)
    rim[1:-1, 1:-1] = False

    # Tissue is nearly flat in places too, so any colour that it may have needs more evidence.
    # Mostly that means warm colours and white, but in dye, narrow-band light or grey it means all.
    colour, level = _colour_index(smooth), cv2.min(across, down) <= 3
    cold = ~warm & (brightness < 235) & (change <= 3)
    flat = _frequent(colour[cold & rim], 2) + _frequent(colour[cold & level], 0.03 * rim.size)
    shaded = ~level & (change < 30) & (brightness > 32)
    if (shaded & warm).sum() < 0.7 * shaded.sum():
        places = {each: colour == each for each in flat}
        flat = [x for x, at in places.items() if level[at].mean() > 0.6 or brightness[at][0] < 24]
    red_out = warm & (red > 110) & (cv2.subtract(red, blue) > 40)  # the lens touches the wall
    flat += _frequent(colour[level & rim & ~red_out], 0.25 * rim.sum())
    screen_colour = np.zeros(64**3, bool)
    screen_colour.put(np.add.outer(np.array(flat, int), _SIMILAR), True, mode="clip")
    screen = screen_colour.take(colour) | screen_colour.take(_colour_index(thumbnail))
    text = ~warm & (change > 100)
    picture = ~(screen | text)
    return cv2.morphologyEx(picture.view(np.uint8), cv2.MORPH_OPEN, np.ones((7, 7), np.uint8))


def _frequent(values: np.ndarray, more_than: float) -> list[int]:
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[counts > more_than].tolist()


def _colour_index(image: np.ndarray) -> np.ndarray:
    """One number for each pixel's colour, at 64 levels a channel."""
    red, green, blue = (channel.astype(np.int32) for channel in cv2.split(image >> 2))
    return red << 12 | green << 6 | blue


def _vote(pictures: list[np.ndarray]) -> np.ndarray:
    """What is picture in a quarter of the well-lit frames. Dark frames have no vote."""
    enough = 0.7 * max(map(np.count_nonzero, pictures))
    lit = [picture for picture in pictures if np.count_nonzero(picture) >= enough]
    return np.asarray(4 * np.sum(lit, axis=0, dtype=np.uint16) >= len(lit))


def _outline(picture: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """The convex hull of the largest patch, less its insets, filled with 255."""
    patches, _ = cv2.findContours(
        picture.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    patch = np.zeros(picture.shape, np.uint8)
    if not patches:
        return patch
    largest = max(patches, key=cv2.contourArea)
    if cv2.contourArea(largest) > 0.98 * cv2.contourArea(hull := cv2.convexHull(largest)):
        return cv2.fillConvexPoly(patch, hull, (255,))  # nothing sticks out
    cv2.drawContours(patch, [largest], 0, (255,), cv2.FILLED)
    covered = np.zeros(patch.shape, bool)  # by insets, which may reach into the view
    for turns, narrowest in enumerate((0.85, 0.7, 0.85, 0.7)):  # width over height of any view
        turned = np.rot90(patch, turns)
        if inset := _left_inset(turned, np.rot90(colours, turns)):
            rows, view_start, inset_end = inset
            rest = turned[:, view_start:]
            if rest.any(axis=0).sum() >= narrowest * rest.any(axis=1).sum():
                turned[:, :view_start] = 0
                np.rot90(covered, turns)[rows, :inset_end] = True
    edges, _ = cv2.findContours(patch, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.fillConvexPoly(patch, cv2.convexHull(np.concatenate(edges)), (255,)) * ~covered


def _left_inset(patch: np.ndarray, colours: np.ndarray) -> tuple[slice, int, int] | None:
    """An inset that touches the view's left side: its rows, the column at which the view starts,
    and the column at which the inset ends. The two columns differ if it overlaps the view.

    A view grows taller from its side to its middle. An inset is lower and keeps its height, and
    the colours jump at the seam where it meets the view.
    """
    top, bottom = patch.argmax(axis=0), len(patch) - patch[::-1].argmax(axis=0)
    height = np.where(patch.any(axis=0), bottom - top, 0)
    step = max(3, height.max() // 12)
    level = (abs(top[step:] - top[:-step]) + abs(bottom[step:] - bottom[:-step])) <= 1
    level &= (height[:-step] > 0) & (height[:-step] < 0.7 * height.max())
    (columns,) = np.nonzero(level[: height.argmax()])
    if not columns.size:
        return None
    last = columns[-1]
    taller = int(last + np.argmax(height[last:] > height[columns].max() + 2))
    rows = slice(top[last], bottom[last])
    strip = colours[rows, last : taller + height.max() // 3].astype(np.int16)
    jump = np.median(abs(np.diff(strip, axis=1)).max(axis=2), axis=0)
    if jump.max() <= 2 * np.median(jump) + 8:
        return None
    seam = int(last + 1 + jump.argmax())
    return rows, seam if abs(seam - taller) <= step else taller, seam
