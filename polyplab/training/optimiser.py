"""How the weights are updated: the method, the rate of each part, and the schedule."""

import math
from typing import Any, Literal

import torch
from pydantic import BaseModel, Field
from torch import nn

from polyplab.errors import PolyplabError

Schedule = Literal["constant", "cosine", "power", "poly", "triangle", "thirds", "trapezoid"]


def _spare_norms(group: dict[str, Any]) -> list[dict[str, Any]]:
    """Split a parameter group into its kernels, which decay, and its scales and biases."""
    kernels = [p for p in group["params"] if p.ndim > 1]
    vectors = [p for p in group["params"] if p.ndim <= 1]
    return [group | {"params": kernels}, group | {"params": vectors, "weight_decay": 0}]


class Optimiser(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    name: Literal["adam", "adamw", "nadam", "sgd", "nesterov"] = "adam"
    rate: float = Field(default=1e-4, gt=0)
    weight_decay: float = Field(default=0, ge=0)
    decay_norms: bool = True  # whether weight decay also shrinks norm layers and biases
    momentum: float = Field(default=0.9, ge=0, lt=1)  # Adam's first beta
    schedule: Schedule = "constant"
    warmup: float = Field(default=0, ge=0, lt=1)  # share of the run in which the rate rises
    boost: float = Field(default=1, gt=0)  # factor on the rate outside a network's `backbone`
    clip: float | None = Field(default=None, gt=0)  # limit on each gradient value
    clip_norm: float | None = Field(default=None, gt=0)  # limit on the whole gradient's norm
    frozen: tuple[str, ...] = ()  # submodules that keep their weights, such as "backbone.stem_0"
    # In a network's `transformer`: the factor on the last block's rate, and from block to block
    transformer: float = Field(default=1, gt=0)
    layer_decay: float = Field(default=1, gt=0, le=1)

    def build(self, model: nn.Module) -> torch.optim.Optimizer:
        """Each parameter group carries its `factor` on the rate."""
        for name in self.frozen:
            try:
                model.get_submodule(name).requires_grad_(False)
            except AttributeError:
                raise PolyplabError(
                    f"optimiser.frozen names {name!r}, which this network does not have; "
                    "name its own submodules, or set optimiser.frozen=[]"
                ) from None
        groups, decay = self._groups(model), self.weight_decay
        if not self.decay_norms:
            groups = [part for group in groups for part in _spare_norms(group)]
        if self.name in ("sgd", "nesterov"):  # fused, it fails if loss scaling skips step one
            ahead = self.name == "nesterov"
            return torch.optim.SGD(groups, self.rate, self.momentum, 0, decay, nesterov=ahead)
        betas = (self.momentum, 0.999)
        if self.name == "nadam":
            return torch.optim.NAdam(groups, self.rate, betas, weight_decay=decay)
        adam = torch.optim.AdamW if self.name == "adamw" else torch.optim.Adam
        return adam(groups, self.rate, betas, weight_decay=decay, fused=True)

    def _groups(self, model: nn.Module) -> list[dict[str, Any]]:
        backbone = getattr(model, "backbone", None)
        factors = [1, self.boost]
        inside = (backbone if isinstance(backbone, nn.Module) else model).parameters()
        group = dict.fromkeys(inside, 0)
        if isinstance(transformer := getattr(model, "transformer", None), nn.Module):
            blocks = list(getattr(transformer, "blocks", ()))
            for depth, part in enumerate([transformer, *blocks]):  # what no block holds is lowest
                group |= dict.fromkeys(part.parameters(), len(factors))
                factors.append(self.transformer * self.layer_decay ** (len(blocks) - depth))
        return [
            {"params": [p for p in model.parameters() if group.get(p, 1) == i], "factor": factor}
            for i, factor in enumerate(factors)
        ]

    def rate_at(self, step: int, steps: int) -> float:
        done = step / steps
        decay = {
            "constant": 1,
            "cosine": (1 + math.cos(math.pi * done)) / 2,
            "power": 1 - done**0.9,
            "poly": (1 - done) ** 0.9,
            "triangle": 1 - abs(2 * (step + 1) / (steps + 1) - 1),
            "thirds": 0.1 ** int(3 * done),
            "trapezoid": min(1, (1 - done) / 0.7),  # level for 30% of the run, then down to zero
        }
        rise = min(1, (step + 1) / (self.warmup * steps)) if self.warmup else 1
        return self.rate * decay[self.schedule] * rise
