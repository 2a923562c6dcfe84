"""Samples decoded once, at one size, for training."""

import hashlib
import tempfile
import time
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from polyplab.data.io import Masks, resize_frame
from polyplab.data.pairs import Sample
from polyplab.hardware import send
from polyplab.progress import progress_bar
from polyplab.threads import in_threads

RAM_BYTES = 2**30  # a larger cache goes to disk, unless a GPU has room for it
SETTLED = 3  # seconds: longer than the tick of any file system's clock


def fingerprint(*parts: Sequence[Sample]) -> str:
    """A digest of the samples' order and bytes. Moving the data folder leaves it unchanged."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(f"{len(part)} samples".encode())
        for sample in part:
            for path in (sample.image, sample.mask):
                digest.update(file_digest(path))
    return digest.hexdigest()


def file_digest(path: Path) -> bytes:
    """A file's SHA-256, remembered until its size or time changes.

    That of a file written just now is not remembered, since another edit could get the same time.
    """
    stat = path.stat()
    settled = time.time() - max(stat.st_mtime, stat.st_ctime) > SETTLED
    stamp = (stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return (_read_digest if settled else _read_digest.__wrapped__)(str(path), stamp)


@lru_cache(maxsize=2**16)
def _read_digest(path: str, stamp: tuple[int, ...]) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


def decode(sample: Sample, height: int, width: int, masks: Masks | None = None) -> np.ndarray:
    """RGB and mask together, uint8 (H, W, 4), so that no transform can part them.

    `masks` reads the sample's whole data set. Without it, the mask is judged on its own.
    """
    image, mask = (masks or Masks.of([sample])).read_pair(sample.mask)
    return resize_frame(np.dstack([image, mask.astype(np.uint8) * 255]), height, width)


class Cache:
    """Decoded samples: on the device if they fit, else in a temporary file under `scratch`."""

    def __init__(
        self,
        samples: Sequence[Sample],
        size: tuple[int, int],
        device: torch.device,
        scratch: Path | None = None,
        masks: Masks | None = None,
    ) -> None:
        self.shape, self.device = (len(samples), *size, 4), device
        room = torch.cuda.mem_get_info(device)[0] // 8 if device.type == "cuda" else RAM_BYTES
        self.pixels = None
        if np.prod(self.shape) <= room:
            self.pixels = torch.empty(self.shape, dtype=torch.uint8, device=device)
        else:
            self.file = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115 (lives as long as self)
        masks = masks or Masks.of(samples)
        work = in_threads(lambda sample: decode(sample, *size, masks), samples)
        for index, pixels in enumerate(progress_bar(work, "decoding", len(samples))):
            if self.pixels is None:
                self.file.write(pixels.data)
                self.file.flush()
            else:
                self.pixels[index] = torch.from_numpy(pixels)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, indices: Tensor) -> Tensor:
        """RGB and mask in [0, 1], (B, 4, H, W), on the device."""
        if self.pixels is None:  # mapped anew each time, so that the pages read do not pile up
            mapped = np.memmap(self.file, np.uint8, "r", shape=self.shape)
            batch = torch.from_numpy(mapped[indices.numpy()]).to(self.device)
        else:
            batch = self.pixels[send(indices, self.device)]
        return batch.permute(0, 3, 1, 2).float().div_(255)
