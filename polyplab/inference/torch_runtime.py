"""Running a network with torch."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from polyplab.hardware import pick_device, place
from polyplab.models.output import as_output, normalise


def as_input(frame: Tensor) -> Tensor:
    """RGB from 0 to 255, (H, W, 3), as a network takes it, (1, 3, H, W)."""
    return normalise(frame[None].permute(0, 3, 1, 2) / 255)


def prepare(
    model: nn.Module, size: int, device: str | None
) -> Callable[[np.ndarray], tuple[np.ndarray, float | None]]:
    """A function from uint8 RGB (size, size, 3) to float32 logits (size, size) and the presence
    score from 0 to 1, which is None for a network without a presence head."""
    chosen = pick_device(device)
    layout = place(model, chosen, size)

    @torch.inference_mode()
    def network(frame: np.ndarray) -> tuple[np.ndarray, float | None]:
        batch = as_input(torch.from_numpy(frame).to(chosen)).contiguous(memory_format=layout)
        output = as_output(model(batch), batch)
        presence = None if output.presence is None else output.presence.sigmoid().item()
        return output.logits[0, 0].cpu().numpy(), presence

    return network
