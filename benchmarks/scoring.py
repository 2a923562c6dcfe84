"""Time scoring beside PySODMetrics on the 602 released Su2023 maps (Linux).

    python benchmarks/scoring.py [arrays] [command] [memory] [pixels]

POLYPLAB_DATA must hold the test sets and `predictions/Su2023`.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from polyplab.data.benchmarks import data_root, test_set
from polyplab.data.io import read_map, read_mask
from polyplab.metrics import benchmark_scores, score_image

Pair = tuple[np.ndarray, np.ndarray]
EVALUATE = [sys.executable, "-m", "polyplab", "evaluate"]


def maps_folder() -> Path:
    return data_root() / "predictions" / "Su2023"


def files() -> list[tuple[Path, Path]]:
    return [
        (folder / f"{sample.name}.png", sample.mask)
        for folder in sorted(maps_folder().iterdir())
        for sample in test_set(folder.name, data_root())
    ]


def pysodmetrics(prediction: np.ndarray, mask: np.ndarray) -> None:
    """The same six scores, with the input normalised once and no adaptive threshold."""
    import py_sod_metrics as sod

    prediction, mask = sod.utils.prepare_data(prediction, mask)
    overlap = sod.FmeasureV2(
        {"dice": sod.DICEHandler(True, False), "iou": sod.IOUHandler(True, False)}
    )
    for metric in (overlap, sod.WeightedFmeasure(), sod.Smeasure(), sod.Emeasure(), sod.MAE()):
        metric.step(prediction, mask, normalize=False)


def pysodmetrics_script() -> None:
    """What a user of PySODMetrics runs: read each pair with OpenCV and score it."""
    for pair in files():
        pysodmetrics(*(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in pair))


def cpu_seconds(function: Callable[..., object], pairs: list[Pair]) -> float:
    cv2.setNumThreads(1)
    function(*pairs[0])
    start = time.process_time()
    for pair in pairs:
        function(*pair)
    return time.process_time() - start


def run(command: list[str | Path]) -> tuple[float, float]:
    """The wall seconds and the peak resident megabytes of a command."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def arrays() -> None:
    pairs = [(read_map(prediction), read_mask(mask)) for prediction, mask in files()]
    ours, everything = (cpu_seconds(f, pairs) for f in (benchmark_scores, score_image))
    theirs = cpu_seconds(pysodmetrics, [(p, m * np.uint8(255)) for p, m in pairs])
    print(
        f"six scores of {len(pairs)} maps on one core: {ours:.2f} s (all scores {everything:.2f})"
    )
    print(f"  PySODMetrics: {theirs:.2f} s, {theirs / ours:.1f} times as long")


def command() -> None:
    ours = sorted(run([*EVALUATE, maps_folder()])[0] for _ in range(3))[1]
    theirs, _ = run([sys.executable, __file__, "pysodmetrics_script"])
    print(f"the whole command on {os.cpu_count()} cores, median of 3: {ours:.2f} s")
    print(f"  PySODMetrics: {theirs:.2f} s, {theirs / ours:.1f} times as long")


def memory() -> None:
    pairs = files()[:600]
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            folders = Path(scratch, "maps"), Path(scratch, "masks")
            for side, folder in enumerate(folders):
                folder.mkdir()
                for number, pair in enumerate(pairs * copies):
                    (folder / f"{number}{pair[side].suffix}").symlink_to(pair[side])
            seconds, peak = run([*EVALUATE, *folders])
        print(f"{len(pairs) * copies} maps: {peak:.0f} MB at the peak, {seconds:.1f} s")


def pixels() -> None:
    small = [(read_map(prediction), read_mask(mask)) for prediction, mask in files()[::6]]
    size = (1920, 1080)
    large = [(cv2.resize(p, size), cv2.resize(m * np.uint8(255), size) > 128) for p, m in small]
    for label, pairs in (("as released", small), ("1920x1080", large)):
        count = sum(mask.size for _, mask in pairs)
        six, everything = (
            cpu_seconds(f, pairs) / count * 1e9 for f in (benchmark_scores, score_image)
        )
        print(f"{label}: {six:.1f} ns a pixel for the six scores, {everything:.1f} for all")


if __name__ == "__main__":
    parts = {f.__name__: f for f in (command, memory, arrays, pixels, pysodmetrics_script)}
    # A child's peak memory starts at its parent's, so `memory` goes before the arrays are loaded.
    for name in sys.argv[1:] or ["command", "memory", "arrays", "pixels"]:
        parts[name]()
