"""Frames a second of the shipped model, beside EFA-Net in plain PyTorch. Needs the `onnx` extra.

python benchmarks/inference.py
"""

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
from polyplab.inference.export import export
from polyplab.inference.video import Video, video_writer
from polyplab.models.output import normalise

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


def main(folder: Path) -> None:
    frame, _ = phantom(1, (574, 500), polyps=1)
    large = cv2.resize(frame, (1920 + FRAMES * 4, 1080))
    with video_writer(folder / "clip.mp4", 25) as write:
        for step in range(FRAMES):
            write(np.ascontiguousarray(large[:, 4 * step :][:, :1920]))
    export(folder / "fast.onnx")
    efanet = plain_efanet()
    slow = per_second(lambda: efanet(frame), 8)
    print(f"{hardware.describe(torch.device('cpu'))}\nEFA-Net: 574x500 array {slow:.1f}")
    for name, model in (("torch", "polyplab_fast"), ("onnx", folder / "fast.onnx")):
        measure(name, Predictor(model, "cpu"), frame, folder / "clip.mp4", slow)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
