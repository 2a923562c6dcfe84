"""Losses on logits. Logits, masks and weights are (B, 1, H, W); each loss is a mean over images."""

from collections.abc import Callable
from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import BaseModel, Field
from torch import Tensor

from polyplab.models.blocks import resize
from polyplab.models.output import Output

PIXELS = (1, 2, 3)


def boundary_weight(mask: Tensor, window: int = 31) -> Tensor:
    """w = 1 + 5 |local mean of the mask - mask|: large near a boundary, 1 far from one."""

    def box(n: int) -> Tensor:  # the window's mean along one axis, as a band matrix
        index = torch.arange(n, device=mask.device)
        return ((index[:, None] - index).abs() <= window // 2).to(mask.dtype) / window

    return 1 + 5 * (box(mask.shape[-2]) @ mask @ box(mask.shape[-1]) - mask).abs()


def edge_target(mask: Tensor) -> Tensor:
    """1 where the Sobel gradient of the binary mask is not zero. The frame's border is no edge."""
    x = F.pad((mask > 0.5).to(mask.dtype), (1, 1, 1, 1), mode="replicate")
    dx, dy = x[..., 2:] - x[..., :-2], x[..., 2:, :] - x[..., :-2, :]
    gx = dx[..., :-2, :] + 2 * dx[..., 1:-1, :] + dx[..., 2:, :]
    gy = dy[..., :-2] + 2 * dy[..., 1:-1] + dy[..., 2:]
    return ((gx != 0) | (gy != 0)).to(mask.dtype)


def bce(logits: Tensor, mask: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, mask)


def weighted_bce(logits: Tensor, mask: Tensor, weight: Tensor) -> Tensor:
    """sum(w BCE) / sum(w)."""
    pixelwise = F.binary_cross_entropy_with_logits(logits, mask, reduction="none")
    return ((weight * pixelwise).sum(PIXELS) / weight.sum(PIXELS)).mean()


def weighted_iou(logits: Tensor, mask: Tensor, weight: Tensor) -> Tensor:
    """1 - (I + 1) / (U - I + 1), with I = sum(w p y) and U = sum(w (p + y))."""
    wp = weight * logits.sigmoid()
    overlap, total = (wp * mask).sum(PIXELS), wp.sum(PIXELS) + (weight * mask).sum(PIXELS)
    return (1 - (overlap + 1) / (total - overlap + 1)).mean()


def focal(logits: Tensor, mask: Tensor, gamma: float = 4.0) -> Tensor:
    """mean((1 - p_t)^gamma BCE), where 1 - p_t = |y - p| is each pixel's own error."""
    pixelwise = F.binary_cross_entropy_with_logits(logits, mask, reduction="none")
    return ((mask - logits.sigmoid()).abs() ** gamma * pixelwise).mean()


def dice(logits: Tensor, mask: Tensor) -> Tensor:
    """1 - (2 sum(p y) + 1) / (sum(p) + sum(y) + 1)."""
    p = logits.sigmoid()
    return (1 - (2 * (p * mask).sum(PIXELS) + 1) / (p.sum(PIXELS) + mask.sum(PIXELS) + 1)).mean()


Term = Literal["bce", "weighted_bce", "weighted_iou", "focal", "dice"]
PLAIN: dict[str, Callable[[Tensor, Tensor], Tensor]] = {"bce": bce, "focal": focal, "dice": dice}
WEIGHTED = {"weighted_bce": weighted_bce, "weighted_iou": weighted_iou}


class Loss(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """The sum of `terms` over a network's outputs. The defaults are EFA-Net's Eq. 8.

    `sides` is the deep supervision: "enlarge" each side output to the mask (EFA-Net), "shrink"
    the mask to each side output (Enhanced U-Net), or "ignore" the side outputs.
    """

    terms: tuple[Term, ...] = Field(default=("weighted_bce", "weighted_iou"), min_length=1)
    sides: Literal["enlarge", "shrink", "ignore"] = "enlarge"
    edge_weight: float = Field(default=5.0, ge=0)  # beta, for networks that have an edge output

    def __call__(self, output: Output, mask: Tensor) -> Tensor:
        if output.logits.shape != mask.shape:
            shapes = f"{tuple(output.logits.shape)} and {tuple(mask.shape)}"
            raise ValueError(f"logits and mask must have one shape, not {shapes}")
        sides = [side.float() for side in output.sides if self.sides != "ignore"]
        if self.sides == "shrink":
            total = self._against([output.logits.float()], mask)
            for side in sides:
                total += self._against([side], F.interpolate(mask, side.shape[-2:], mode="area"))
        else:
            total = self._against([output.logits.float(), *(resize(s, mask) for s in sides)], mask)
        if output.edge is not None:
            total += self.edge_weight * bce(resize(output.edge.float(), mask), edge_target(mask))
        return total

    def _against(self, maps: list[Tensor], mask: Tensor) -> Tensor:
        weight = boundary_weight(mask)  # once, however many maps share the mask
        values = [
            PLAIN[term](logits, mask) if term in PLAIN else WEIGHTED[term](logits, mask, weight)
            for logits in maps
            for term in self.terms
        ]
        return torch.stack(values).sum()
