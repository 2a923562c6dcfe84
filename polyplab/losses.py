"""Losses on logits. Logits, masks and weights are (B, 1, H, W); most are a mean over images."""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal, Self

import torch
import torch.nn.functional as F
from pydantic import BaseModel, Field, NonNegativeFloat, field_validator, model_validator
from torch import Tensor, nn

from polyplab import user_code
from polyplab.errors import PolyplabError
from polyplab.models.backbone import vgg
from polyplab.models.blocks import resize
from polyplab.models.output import MEAN, STD, Output

PIXELS = (1, 2, 3)  # the dimensions that one image's sums run over
WINDOW = 31  # pixels a side, over which `boundary_weight` averages the mask


def boundary_weight(mask: Tensor) -> Tensor:
    """w = 1 + 5 |local mean of the mask - mask|: large near a boundary, 1 far from one."""

    def box(n: int) -> Tensor:  # a band matrix takes the mean along one axis faster than pooling
        index = torch.arange(n, device=mask.device)
        return ((index[:, None] - index).abs() <= WINDOW // 2).to(mask.dtype) / WINDOW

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
    """1 - (I + 1) / (U + 1), with the intersection I = sum(w p y) and U = sum(w (p + y)) - I."""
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


def pooled_dice(logits: Tensor, mask: Tensor) -> Tensor:
    """`dice` of the batch as one image, in which large polyps count for more."""
    return dice(logits.flatten(0, 1)[None], mask.flatten(0, 1)[None])


def false_alarm(logits: Tensor, mask: Tensor) -> Tensor:
    """BCE of the most suspicious pixel of each image that has no polyp; the others add 0."""
    return (F.softplus(logits.amax(PIXELS)) * (mask.amax(PIXELS) == 0)).mean()


@cache
def _perceptual_network(device: torch.device) -> tuple[nn.Module, Tensor]:
    """VGG-16's first four blocks, frozen, and the mean and deviation of their input."""
    blocks, _ = vgg("vgg16.tv_in1k", True, advice="or train without them: loss.perceptual=0")
    statistics = torch.tensor([MEAN, STD], device=device)[..., None, None]
    return nn.ModuleList(blocks[:4]).requires_grad_(False).to(device), statistics


def perceptual(logits: Tensor, mask: Tensor) -> Tensor:
    """MSNet's: how far apart an ImageNet VGG-16 finds prediction and mask, at four depths."""
    blocks, (mean, std) = _perceptual_network(mask.device)
    pair = [(F.interpolate(x, 224, mode="bilinear") - mean) / std for x in (logits.sigmoid(), mask)]
    errors: list[Tensor] = []
    for depth, block in enumerate(blocks.children()):
        pair = [block(F.max_pool2d(x, 2) if depth else x) for x in pair]
        errors.append(F.mse_loss(pair[0], pair[1]))
    return torch.stack(errors).sum()


PLAIN: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    term.__name__: term for term in (bce, focal, dice, pooled_dice)
}
WEIGHTED = {"weighted_bce": weighted_bce, "weighted_iou": weighted_iou}


class Loss(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """The sum of `terms` over a network's outputs. The defaults are EFA-Net's Eq. 8.

    `sides` is the deep supervision: "enlarge" each side output to the mask (EFA-Net), "shrink"
    the mask to each side output (Enhanced U-Net), or "ignore" the side outputs. "only" enlarges
    them and leaves out the final map, which in Polyp-PVT is their sum.

    `terms` skip the images without a polyp if something else learns from those: the network's
    presence output, or `false_alarm`. They would teach little, since against an empty mask the
    IoU loss is 1 - 1 / (1 + marked pixels), which is flat until a false polyp is nearly gone.
    """

    # Names of the functions above, or "module:function" for your own, which takes logits and mask
    terms: tuple[str, ...] = Field(default=("weighted_bce", "weighted_iou"), min_length=1)
    weights: tuple[NonNegativeFloat, ...] = ()  # one for each term; by default all are 1
    sides: Literal["enlarge", "shrink", "ignore", "only"] = "enlarge"
    edge_weight: float = Field(default=5.0, ge=0)  # beta, for networks that have an edge output
    presence_weight: float = Field(default=0.5, ge=0)  # for networks that have a presence output
    agreement: float = Field(default=0, ge=0)  # weight on SFA's two edge maps agreeing
    perceptual: float = Field(default=0, ge=0)  # weight of MSNet's term, on the final map
    alarm: float = Field(default=0, ge=0)  # weight of `false_alarm`, on the final map

    @field_validator("terms", mode="before")
    @classmethod
    def _check_terms(cls, terms: Any) -> Any:
        terms = [terms] if isinstance(terms, str) else terms
        names = [user_code.name_of(term) if callable(term) else str(term) for term in terms]
        for name in names:
            if name not in PLAIN | WEIGHTED and not user_code.NAME.fullmatch(name):
                raise ValueError(f"choose from {[*PLAIN, *WEIGHTED]}, or give a module:function")
        return names

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        if self.weights and len(self.weights) != len(self.terms):
            raise ValueError(f"there are {len(self.terms)} terms and {len(self.weights)} weights")
        return self

    @property
    def own_terms(self) -> list[str]:
        """The terms that are a user's own functions."""
        return [term for term in self.terms if ":" in term]

    def __call__(self, output: Output, mask: Tensor) -> Tensor:
        if output.logits.shape != mask.shape:
            shapes = f"{tuple(output.logits.shape)} and {tuple(mask.shape)}"
            raise ValueError(f"logits and mask must have one shape, not {shapes}")
        has_polyp = mask.amax(PIXELS) > 0
        skips_polyp_free = self.alarm > 0 or output.presence is not None
        counted = has_polyp if skips_polyp_free else None
        final = output.logits.float()
        sides = [side.float() for side in output.sides if self.sides != "ignore"]
        if self.sides == "shrink":
            total = self._against([final], mask, counted)
            for side in sides:
                small = F.interpolate(mask, side.shape[-2:], mode="area")
                total += self._against([side], small, counted)
        else:
            maps = [] if sides and self.sides == "only" else [final]
            total = self._against(maps + [resize(side, mask) for side in sides], mask, counted)
        edges = [resize(x.float(), mask) for x in (output.edge, output.outline) if x is not None]
        for edge in edges:
            total += self.edge_weight * bce(edge, edge_target(mask))
        if self.agreement and len(edges) == 2:
            total += self.agreement * bce(edges[1], edges[0].detach().sigmoid())
        if output.presence is not None:
            total += self.presence_weight * bce(output.presence.float(), has_polyp.float())
        if self.alarm:
            total += self.alarm * false_alarm(final, mask)
        if self.perceptual:
            total += self.perceptual * perceptual(final, mask)
        return total

    def _against(self, maps: list[Tensor], mask: Tensor, counted: Tensor | None) -> Tensor:
        """The sum of the terms over these maps; if `counted` (B,) is given, for those images."""
        weight = boundary_weight(mask)  # once, however many maps share the mask
        if counted is not None:
            # The other images get logits of -100, which every term scores as a perfect empty map.
            maps = [logits.where(counted[:, None, None, None], -100) for logits in maps]
        factors = self.weights or [1] * len(self.terms)
        values = [
            factor * _term(name, logits, mask, weight)
            for logits in maps
            for name, factor in zip(self.terms, factors, strict=True)
        ]
        return torch.stack(values).sum()


def _term(name: str, logits: Tensor, mask: Tensor, weight: Tensor) -> Tensor:
    if name in WEIGHTED:
        return WEIGHTED[name](logits, mask, weight)
    if name in PLAIN:
        return PLAIN[name](logits, mask)
    value = user_code.imported(name)(logits, mask)
    if not (isinstance(value, Tensor) and value.ndim == 0):
        found = tuple(value.shape) if isinstance(value, Tensor) else type(value).__name__
        raise PolyplabError(f"{name} must return a tensor of one number, such as a mean: {found}")
    return value
