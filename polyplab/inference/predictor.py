"""A trained network as a function from a frame to a probability map."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from polyplab.data.cache import fit
from polyplab.hardware import pick_device
from polyplab.models.output import as_output, normalise


def as_input(image: np.ndarray, size: int) -> Tensor:
    """A uint8 RGB frame, (H, W, 3), as a network takes it, (1, 3, size, size)."""
    return normalise(torch.from_numpy(fit(image, size, size))[None].permute(0, 3, 1, 2) / 255)


class Predictor:
    """Predicts one frame at a time in fp32, so that no map depends on the other frames."""

    def __init__(self, model: nn.Module, size: int, device: str | None = None) -> None:
        self.size, self.device = size, pick_device(device)
        self.model = model.to(self.device).eval()

    @torch.inference_mode()
    def __call__(self, image: np.ndarray) -> np.ndarray:
        """The probability of polyp as uint8 (H, W), at the frame's size and never stretched."""
        batch = as_input(image, self.size).to(self.device)
        logits = as_output(self.model(batch), batch).logits
        logits = F.interpolate(logits, image.shape[:2], mode="bilinear")
        return logits[0, 0].sigmoid().mul(255).round().byte().cpu().numpy()
