"""How long each command takes, and how long it leaves a terminal silent, on phantoms.

python benchmarks/commands.py [--frames 1 60 600] [--sizes 384x288 1920x1080 3840x2160]

Each cell is seconds in all, from starting the process, and in brackets the longest silence.
"""

import argparse
import os
import pty
import shutil
import subprocess
import sys
import tempfile
import termios
import time
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from polyplab.data.io import write_png
from polyplab.data.phantoms import phantom

DISTINCT = 12
ONCE = ("--help", "notebooks copies", "export fast.onnx")
BY_INPUT = {
    "data check": "data check data",
    "evaluate": "evaluate maps data/masks",
    "predict": "predict data/images --out out",
    "train": "train efanet --data data --out out --set epochs=1",
}


def timed(arguments: list[str], folder: Path) -> str:
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    moments, shown = [time.perf_counter()], b""
    child = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=theirs, stderr=theirs)
    os.close(theirs)
    with suppress(OSError):  # how Linux ends a terminal's output
        while text := os.read(ours, 2**16):
            moments.append(time.perf_counter())
            shown = (shown + text)[-500:]
    os.close(ours)
    if child.wait():
        print(shown.decode(errors="replace"), file=sys.stderr)
        return "refused"
    moments.append(time.perf_counter())
    return f"{moments[-1] - moments[0]:.2f} ({np.diff(moments).max():.1f})"


def command(line: str, folder: Path) -> str:
    shutil.rmtree(folder / "out", ignore_errors=True)
    return timed(["-m", "polyplab", *line.split()], folder)


def grow(folder: Path, size: tuple[int, int], count: int) -> None:
    """Add JPEG frames, masks and maps up to `count`. Each is a phantom shifted its own way."""
    images = folder / "data/images"
    images.mkdir(parents=True, exist_ok=True)
    have = len(list(images.iterdir()))
    for seed in range(min(DISTINCT, count)):
        frame, mask = phantom(seed, (640, 480), polyps=1)
        soft = cv2.GaussianBlur(mask * np.uint8(255), (0, 0), 4)
        frame, soft = (cv2.resize(array, size) for array in (frame, soft))
        for i in (i for i in range(have, count) if i % DISTINCT == seed):
            moved, guess = (np.roll(x, i // DISTINCT * size[0] // 60, 1) for x in (frame, soft))
            Image.fromarray(moved).save(images / f"{i}.jpg", quality=90)
            write_png(folder / f"data/masks/{i}.png", guess > 100)
            write_png(folder / f"maps/{i}.png", guess)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", nargs="+", type=int, default=[1, 60, 600])
    parser.add_argument("--sizes", nargs="+", default=["384x288", "1920x1080", "3840x2160"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print("import polyplab:", timed(["-c", "import polyplab"], Path(scratch)))
        for line in ONCE:
            print(f"{line}: {command(line, Path(scratch))}", flush=True)
        print("| Size | Frames |", " | ".join(BY_INPUT), "|")
        for size in options.sizes:
            width, height = map(int, size.split("x"))
            for count in sorted(options.frames):
                grow(folder := Path(scratch, size), (width, height), count)
                cells = [command(line, folder) for line in BY_INPUT.values()]
                print(f"| {size} | {count} |", " | ".join(cells), "|", flush=True)
