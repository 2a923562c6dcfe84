"""Running a network with torch."""

import numpy as np
import torch
from torch import Tensor, nn

from polyplab.hardware import pick_device, place
from polyplab.inference.predictor import Network
from polyplab.models.output import as_output, normalise


def as_input(frame: Tensor) -> Tensor:
    """RGB from 0 to 255, (H, W, 3), as a network takes it, (1, 3, H, W)."""
    return normalise(frame[None].permute(0, 3, 1, 2) / 255)


def prepare(model: nn.Module, size: int, device: str | None) -> Network:
    chosen = pick_device(device)
    layout = place(model, chosen, size)

    @torch.inference_mode()
    def network(frame: np.ndarray) -> np.ndarray:
        batch = as_input(torch.from_numpy(frame).to(chosen)).contiguous(memory_format=layout)
        return as_output(model(batch), batch).logits[0, 0].cpu().numpy()

    return network
