"""Frames a second of the shipped model, beside EFA-Net in plain PyTorch.

python benchmarks/inference.py

It also gives the peak memory of `polyplab predict` on a video, and on one ten times as long.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import cv2
import numpy as np
import torch
import torch.nn.functional as F

from polyplab import Predictor, create_model, hardware, predict
from polyplab.data.phantoms import phantom
from polyplab.files import find_run
from polyplab.inference.video import Video, video_writer
from polyplab.models.output import normalise
from polyplab.training.runs import Run

FRAMES = 100


def per_second(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return 1 / median(times[1:])


def plain_efanet() -> Callable[[np.ndarray], np.ndarray]:
    model = create_model("efanet").eval()

    @torch.no_grad()
    def mask(frame: np.ndarray) -> np.ndarray:
        batch = torch.from_numpy(cv2.resize(frame, (352, 352))).permute(2, 0, 1).contiguous()
        logits = model(normalise(batch[None] / 255)).logits
        return (F.interpolate(logits, frame.shape[:2], mode="bilinear") > 0)[0, 0].numpy()

    return mask


def measure(name: str, predictor: Predictor, frame: np.ndarray, clip: Path, slow: float) -> None:
    array = per_second(lambda: predictor.mask(frame), 200)
    masks = FRAMES * per_second(lambda: [predictor.mask(f).any() for f in Video(clip)], 1)
    files = FRAMES * per_second(lambda: predict(clip, clip.parent / name, predictor), 1)
    print(
        f"{name}: 574x500 array {array:.0f} ({array / slow:.0f}x), 1080p video to masks "
        f"{masks:.0f}, 1080p video to every output file {files:.0f}"
    )


def write_clip(path: Path, frame: np.ndarray, length: int) -> Path:
    """A 1080p pan over the frame."""
    large = cv2.resize(frame, (1920 + FRAMES * 4, 1080))
    with video_writer(path, 25) as write:
        for step in range(length):
            write(np.ascontiguousarray(large[:, 4 * (step % FRAMES) :][:, :1920]))
    return path


def peak_memory(clip: Path) -> str:
    """Linux's record of the peak. Unlike getrusage's, it is not inherited from this process."""
    script = "import sys, polyplab; polyplab.predict(*sys.argv[1:]); print(open(STATUS).read())"
    command = [sys.executable, "-c", f"STATUS = '/proc/self/status'; {script}"]
    status = subprocess.check_output([*command, clip, clip.with_suffix("")], text=True)
    return f"{int(status.partition('VmHWM:')[2].split()[0]) / 1e3:.0f} MB"


def main(folder: Path) -> None:
    frame, _ = phantom(1, (574, 500), polyps=1)
    clip = write_clip(folder / "short.mp4", frame, FRAMES)
    efanet = plain_efanet()
    slow = per_second(lambda: efanet(frame), 8)
    print(f"{hardware.describe(torch.device('cpu'))}\nEFA-Net: 574x500 array {slow:.1f}")
    shipped = Predictor()
    in_torch = Predictor.of(Run.open(find_run("polyplab_fast")).model(), shipped.size, "cpu")
    for name, predictor in (("default", shipped), ("torch", in_torch)):
        measure(name, predictor, frame, clip, slow)
    longer = write_clip(folder / "long.mp4", frame, 10 * FRAMES)
    print(f"{FRAMES} frames: {peak_memory(clip)}; ten times as many: {peak_memory(longer)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
