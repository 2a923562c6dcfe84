"""What a network found in a frame: its regions as rows, and their outlines on the frame."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from polyplab.data.view import View
from polyplab.metrics.regions import SPECK, bounding_box

Colour = tuple[int, int, int]
Row = dict[str, Any]

COLUMNS = ["polyp", "area", "share", "left", "top", "width", "height", "confidence"]
OUTLINE = (0, 229, 255)  # stands out on mucosa, black and white alike


class Finding(NamedTuple):
    """The map says where a polyp would be, and `presence` whether there is one."""

    probability: np.ndarray  # uint8, at the frame's size
    mask: np.ndarray  # bool, at the frame's size; empty if `presence` is under the threshold
    presence: float  # from 0 to 1
    regions: list[Row]  # of the mask, largest first, with the keys in `COLUMNS`
    view: View

    def rows(self, **columns: Any) -> list[Row]:
        """The frame's rows of `polyps.csv`. A frame without a region has one, with polyp 0."""
        regions = self.regions or [{"polyp": 0, "area": 0, "share": 0}]
        return [region | columns | {"presence": self.presence} for region in regions]

    def picture(self, frame: np.ndarray) -> np.ndarray:
        """The frame with outlines, and with nothing from outside the view."""
        return self.view.hide_outside(overlay(frame, self.mask))


def drop_specks(mask: np.ndarray, share: float = SPECK) -> np.ndarray:
    """Clear, in place, each region of a boolean mask that has less than this share of it."""
    part = mask[bounding_box(mask)]
    if part.size:
        _, labels, stats, _ = cv2.connectedComponentsWithStats(part.view(np.uint8))
        speck = stats[:, cv2.CC_STAT_AREA] < share * mask.size
        if speck[1:].any():
            part[speck[np.asarray(labels, np.int32)]] = False
    return mask


def regions(probability: np.ndarray, mask: np.ndarray, view: View) -> list[Row]:
    """A row for each connected region, largest first. Confidence is its mean probability."""
    rows, columns = box = bounding_box(mask)
    if not (part := mask[box]).size:
        return []
    count, labels, stats, _ = cv2.connectedComponentsWithStats(part.view(np.uint8))
    sums = np.bincount(labels[part], probability[box][part])
    found = []
    for number, label in enumerate(sorted(range(1, count), key=lambda i: -stats[i, 4]), 1):
        left, top, width, height, area = stats[label].tolist()
        share, confidence = area / (view.box[2] * view.box[3]), round(sums[label] / area / 255, 6)
        place = (left + columns.start, top + rows.start, width, height)
        found.append(dict(zip(COLUMNS, (number, area, share, *place, confidence), strict=True)))
    return found


def overlay(frame: np.ndarray, mask: np.ndarray, colour: Colour = OUTLINE) -> np.ndarray:
    """The frame with the mask's outline, which leaves the tissue inside it visible."""
    outlines, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    thickness = max(1, round(max(mask.shape) / 300))
    return cv2.drawContours(frame.copy(), outlines, -1, colour, thickness, cv2.LINE_AA)
