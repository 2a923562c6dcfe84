"""Samples decoded once, at one size, for training."""

import tempfile
from collections.abc import Sequence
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
