"""Scores of regions at threshold 0.5: how close the outlines are, and which polyps were found.

The crops and distances below also serve the other scores. Scoring is fast because it crops to
the polyp and the prediction.
"""

import math

import cv2
import numpy as np

TOLERANCE = 0.008  # of the image diagonal, rounded up to whole pixels, as in the DAVIS benchmark
FOUND_IOU = 0.25
SPECK = 1e-4  # regions below this share of the frame are neither polyps nor alarms
CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def boundary_scores(predicted: np.ndarray, mask: np.ndarray, diagonal: float) -> dict[str, float]:
    """HD95 in pixels and boundary F, of two boolean arrays cut from a frame with this diagonal.

    If both are empty they score 0 and 1; if only one is, the diagonal and 0.
    """
    if not (predicted.any() and mask.any()):
        wrong = float(predicted.any() or mask.any())
        return {"hd95": diagonal * wrong, "boundary_f": 1 - wrong}
    ours, truth = _outline(predicted), _outline(mask)
    distances = distance_to(truth)[ours], distance_to(ours)[truth]
    tolerance = math.ceil(TOLERANCE * diagonal)
    precision, recall = (float(np.mean(d <= tolerance)) for d in distances)
    return {
        "hd95": max(float(np.percentile(d, 95)) for d in distances),
        "boundary_f": 2 * precision * recall / (precision + recall) if precision else 0.0,
    }


def _outline(region: np.ndarray) -> np.ndarray:
    """The pixels with a 4-neighbour outside the region or outside the frame."""
    inner = cv2.erode(region.view(np.uint8), CROSS, borderType=cv2.BORDER_CONSTANT, borderValue=0)
    return region & (inner == 0)


def detection_counts(predicted: np.ndarray, mask: np.ndarray, pixels: int) -> dict[str, float]:
    """Count the 8-connected regions of two boolean arrays cut from a frame of `pixels` pixels.

    A polyp is found if one predicted region overlaps it with an IoU of at least `FOUND_IOU`.
    A predicted region that finds no polyp and lies mostly outside the mask is a false alarm.
    """
    (polyp_of, polyp_area), (region_of, region_area) = _regions(mask), _regions(predicted)
    # Each overlapping pair of a polyp and a region is one number, so `unique` counts its pixels.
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


def bounding_box(image: np.ndarray, margin: int = 0) -> tuple[slice, slice]:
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
