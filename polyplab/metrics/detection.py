"""Polyps as objects: how many there are, how many were found, and how many alarms were false."""

import cv2
import numpy as np

FOUND_IOU = 0.25
SPECK = 1e-4  # regions below this share of the frame are neither polyps nor alarms


def detection_counts(predicted: np.ndarray, mask: np.ndarray, pixels: int) -> dict[str, float]:
    """Count the 8-connected regions of two boolean arrays cut from a frame of `pixels` pixels.

    A polyp is found if one predicted region overlaps it with an IoU of at least `FOUND_IOU`.
    A predicted region that finds no polyp and lies mostly outside the mask is a false alarm.
    """
    (polyp_of, polyp_area), (region_of, region_area) = _regions(mask), _regions(predicted)
    both = predicted & mask
    pairs = polyp_of[both].astype(np.int64) * len(region_area) + region_of[both]
    pairs, shared = np.unique(pairs, return_counts=True)
    polyp, region = np.divmod(pairs, len(region_area))

    is_polyp, is_alarm = polyp_area >= SPECK * pixels, region_area >= SPECK * pixels
    hit = is_polyp[polyp] & (
        shared >= FOUND_IOU * (polyp_area[polyp] + region_area[region] - shared)
    )
    is_alarm &= 2 * np.bincount(region, shared, len(region_area)) < region_area
    is_alarm[region[hit]] = False
    return {
        "polyps": int(is_polyp[1:].sum()),
        "found": len(set(polyp[hit])),
        "false_alarms": int(is_alarm[1:].sum()),
    }


def _regions(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's label and each label's area. Label 0 is the background."""
    count, labels = cv2.connectedComponents(image.view(np.uint8), connectivity=8)
    return labels, np.bincount(labels[image], minlength=count)
