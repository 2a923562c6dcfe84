"""Small folders of masks and maps for the tests."""

import numpy as np

from polyplab.data.io import write_png
from polyplab.data.pairs import Sample


def square(shift=0):
    """A 10x10 polyp in a 24x32 frame. Moved by `shift` pixels it has Dice 1 - shift / 10."""
    image = np.zeros((24, 32), bool)
    image[5:15, 5 + shift : 15 + shift] = True
    return image


def write_squares(folder, names, shift=0):
    for name in names:
        write_png(folder / f"{name}.png", square(shift))
    return folder


def samples(root, dataset, names):
    """A data set under `root`, laid out as in PraNet's test archive."""
    images, masks = (write_squares(root / dataset / part, names) for part in ("images", "masks"))
    return [Sample(dataset, n, images / f"{n}.png", masks / f"{n}.png", n) for n in names]


CVC_300 = [str(number) for number in range(149, 209)]
