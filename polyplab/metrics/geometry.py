"""Crops and distances. Scoring is fast because it crops to the polyp and the prediction."""

import cv2
import numpy as np

Box = tuple[slice, slice]


def bounding_box(image: np.ndarray, margin: int = 0) -> Box:
    """The rows and columns that hold the non-zero pixels, widened by `margin` within the frame."""
    x, y, width, height = cv2.boundingRect(image.view(np.uint8))
    return (
        slice(max(y - margin, 0), y + height + margin),
        slice(max(x - margin, 0), x + width + margin),
    )


def distance_to(target: np.ndarray) -> np.ndarray:
    """The exact Euclidean distance from every pixel to the nearest true pixel of `target`."""
    # Intel's IPP rounds differently depending on where the array lies in memory, so it is turned
    # off here. The setting belongs to this thread alone.
    ipp = cv2.ipp.useIPP()
    cv2.ipp.setUseIPP(False)
    distance = cv2.distanceTransform((~target).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    cv2.ipp.setUseIPP(ipp)
    return distance
