"""How long the robustness widget takes to answer a control, in the kernel, on the CPU.

python benchmarks/spoiler.py [MODEL ...]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from polyplab.data.corruptions import CORRUPTIONS
from polyplab.data.io import write_png
from polyplab.data.pairs import find_pairs
from polyplab.data.phantoms import phantom
from polyplab.viz.spoiler import Spoiler


def milliseconds(control, values):
    times = []
    for value in values:
        start = time.perf_counter()
        control.value = value
        times.append(1000 * (time.perf_counter() - start))
    return times


if __name__ == "__main__":
    for size in ((384, 288), (1920, 1080), (3840, 2160)):
        with tempfile.TemporaryDirectory() as folder:
            for seed in range(6):
                for part, array in zip(("images", "masks"), phantom(seed, size), strict=True):
                    write_png(Path(folder, part, f"{seed}.png"), array)
            for model in sys.argv[1:] or ["polyplab_fast"]:
                widget = Spoiler({"model": model}, find_pairs(folder), device="cpu")
                widget.denoised.value = widget.tidied.value = True
                spoil = []
                for kind in CORRUPTIONS:
                    widget.corruption.value = kind
                    spoil += milliseconds(widget.severity, (0.2, 0.4, 0.6, 0.8))
                step = milliseconds(widget.frame, range(2, 7))
                print(
                    f"{Path(model).name}, {size[0]}x{size[1]}: "
                    f"severity {np.median(spoil):.0f} ms, next frame {np.median(step):.0f} ms"
                )
