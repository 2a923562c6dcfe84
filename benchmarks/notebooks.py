"""How long each notebook takes on a folder of phantoms, or on the benchmarks.

python benchmarks/notebooks.py [--frames 60] [--size 384x288] [--data DIR]

Every network trains for one epoch under `demo`, so that reading, scoring and drawing show.
"""

import argparse
import tempfile
from pathlib import Path

from commands import grow

from polyplab.reproduce import reproduce

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=60)
    parser.add_argument("--size", default="384x288")
    parser.add_argument("--data", type=Path, help="a data folder to use instead of phantoms")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        width, height = map(int, options.size.split("x"))
        if not options.data:
            grow(Path(scratch), (width, height), options.frames)
        data = options.data or Path(scratch, "data")
        reproduce("demo", data, Path(scratch, "out"), overrides={"epochs": 1})
