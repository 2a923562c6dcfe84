"""What a probability map shows: its polyps as rows, and their outlines on the frame."""

import cv2
import numpy as np

from polyplab.inference.predictor import HALF
from polyplab.metrics.geometry import bounding_box

Colour = tuple[int, int, int]

COLUMNS = ["polyp", "area", "share", "left", "top", "width", "height", "confidence"]
OUTLINE = (0, 229, 255)  # stands out on mucosa, black and white alike


def polyps(probability: np.ndarray) -> list[dict[str, float]]:
    """A row for each connected region, largest first. Confidence is its mean probability."""
    rows, columns = bounding_box(probability >= HALF)
    inside = probability[rows, columns]
    if not inside.size:
        return []
    count, labels, stats, _ = cv2.connectedComponentsWithStats((inside >= HALF).view(np.uint8))
    sums = np.bincount(labels.ravel(), inside.ravel())
    found = []
    for number, label in enumerate(sorted(range(1, count), key=lambda i: -stats[i, 4]), 1):
        left, top, width, height, area = stats[label].tolist()
        box = (left + columns.start, top + rows.start, width, height)
        values = (number, area, area / probability.size, *box, sums[label] / area / 255)
        found.append(dict(zip(COLUMNS, values, strict=True)))
    return found


def overlay(frame: np.ndarray, mask: np.ndarray, colour: Colour = OUTLINE) -> np.ndarray:
    """The frame with the mask's outline, which leaves the tissue inside it visible."""
    outlines, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    thickness = max(1, round(max(mask.shape) / 300))
    return cv2.drawContours(frame.copy(), outlines, -1, colour, thickness, cv2.LINE_AA)
