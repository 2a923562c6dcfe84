"""How often a model marks a polyp where there is none. Needs POLYPLAB_DATA.

python benchmarks/polyp_free.py [MODEL ...]

From each Kvasir test frame it cuts the largest square that holds no polyp, if that is at least
half as wide as the frame's shorter side. Any marked pixel counts.
"""

import sys

import numpy as np
from scipy.ndimage import distance_transform_cdt

from polyplab import Predictor
from polyplab.data.benchmarks import data_root, test_set
from polyplab.data.io import read_image, read_mask
from polyplab.data.pairs import Sample


def polyp_free_crop(sample: Sample) -> np.ndarray | None:
    mask = read_mask(sample.mask)
    room = distance_transform_cdt(np.pad(~mask, 1))[1:-1, 1:-1] - 1
    y, x = np.unravel_index(room.argmax(), room.shape)
    reach = room[y, x]
    if 2 * reach < min(mask.shape) / 2:
        return None
    return read_image(sample.image)[y - reach : y + reach + 1, x - reach : x + reach + 1]


if __name__ == "__main__":
    crops = [c for s in test_set("Kvasir", data_root()) if (c := polyp_free_crop(s)) is not None]
    for model in sys.argv[1:] or ["polyplab_fast"]:
        predictor = Predictor(model)
        print(f"{model}: {sum(predictor.mask(crop).any() for crop in crops)} of {len(crops)}")
