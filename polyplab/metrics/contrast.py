"""How clearly a polyp stands out from the mucosa at its outline. No prediction is involved."""

import cv2
import numpy as np

from polyplab.data.io import resize_frame
from polyplab.metrics.regions import distance_to

SIZE = 352  # frames are resized to about this many pixels a side, as networks see them
BAND = 5  # pixels on either side of the outline, which allows for a loosely drawn mask
BLACK = 8  # a lightness below this, out of 100, is the endoscope's surround


def boundary_contrast(image: np.ndarray, mask: np.ndarray) -> float:
    """The median, along the outline, of the CIELAB distance between the two sides of it.

    `image` is uint8 RGB and `mask` boolean. Without an outline against tissue, it is NaN.
    """
    height, width = (max(1, round(n * SIZE / mask.size**0.5)) for n in mask.shape)
    lab = cv2.cvtColor(resize_frame(image, height, width) / np.float32(255), cv2.COLOR_RGB2Lab)
    inside = resize_frame(mask * np.uint8(255), height, width) > 127
    tissue = distance_to(lab[..., 0] < BLACK) > 2
    to_outside, to_inside = distance_to(~inside), distance_to(inside)
    colours, outline = [], inside & (to_outside <= 1)
    for distance in (to_outside, to_inside):
        band = ((distance > 0) & (distance <= BAND) & tissue).astype(np.float32)
        weight = cv2.GaussianBlur(band, (0, 0), BAND)
        total = cv2.GaussianBlur(lab * band[..., None], (0, 0), BAND)
        colours.append(total / np.maximum(weight, 1e-6)[..., None])
        outline &= weight > 0.1
    steps = np.linalg.norm(colours[0][outline] - colours[1][outline], axis=1)
    return float(np.median(steps)) if len(steps) else np.nan
