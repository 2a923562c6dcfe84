"""What every network takes and returns."""

from typing import NamedTuple

import torch
from torch import Tensor

from polyplab.errors import PolyplabError
from polyplab.hardware import send
from polyplab.models.blocks import resize

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's


class Output(NamedTuple):
    """Logits, each (B, 1, h, w). `logits` has the input's size; the others keep their own."""

    logits: Tensor
    sides: tuple[Tensor, ...] = ()  # the other supervised maps, finest first
    edge: Tensor | None = None
    features: Tensor | None = None  # (B, C, h, w), not logits: what distillation compares
    outline: Tensor | None = None  # a second edge map, which SFA derives from `logits`
    presence: Tensor | None = None  # (B,): one logit a frame, for whether it shows a polyp


def normalise(images: Tensor) -> Tensor:
    """RGB in [0, 1], (B, 3, H, W), to what the networks take."""
    mean, std = send(torch.tensor([MEAN, STD]), images.device)[..., None, None]
    return (images - mean) / std


def as_output(result: Output | Tensor, images: Tensor) -> Output:
    """Accept a bare logit map too, which is what most people's own networks return."""
    if isinstance(result, Output):
        return result
    if not isinstance(result, Tensor) or result.ndim != 4 or result.shape[1] != 1:
        found = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
        raise PolyplabError(
            f"a network must return logits of shape (B, 1, H, W) or a polyplab.models.Output, "
            f"not {found}"
        )
    return Output(resize(result, images))
