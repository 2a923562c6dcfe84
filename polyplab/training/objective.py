"""What a step minimises: the recipe's loss, against the masks and perhaps against a teacher."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from polyplab.errors import PolyplabError
from polyplab.models.output import Output, as_output
from polyplab.training.recipe import Recipe


def likeness(student: Tensor, teacher: Tensor) -> Tensor:
    """Linear centred kernel alignment (Kornblith et al. 2019) of two feature maps, from 0 to 1.

    It is 1 if both agree on which places of a batch resemble which, whatever their widths.
    """
    teacher = F.interpolate(teacher.float(), student.shape[-2:], mode="bilinear")
    x, y = (f.float().permute(0, 2, 3, 1).flatten(0, 2) for f in (student, teacher))  # (BHW, C)
    x, y = ((f - f.mean(0)) * (f.var(0) + 1e-4).rsqrt() for f in (x, y))
    return (x.T @ y).square().sum() / ((x.T @ x).norm() * (y.T @ y).norm() + 1e-6)


@dataclass(frozen=True, eq=False)
class Objective:
    recipe: Recipe
    network: nn.Module
    teacher: nn.Module | None
    dtype: torch.dtype

    def predict(self, network: Callable[[Tensor], Any], images: Tensor) -> Output:
        with torch.autocast(images.device.type, self.dtype, enabled=self.dtype != torch.float32):
            return as_output(network(images), images)

    def loss(self, images: Tensor, masks: Tensor) -> Tensor:
        recipe, output = self.recipe, self.predict(self.network, images)
        if self.teacher is None:
            return recipe.loss(output, masks)
        with torch.no_grad():
            taught = self.predict(self.teacher, images)
        loss = recipe.loss(output, masks.lerp(taught.logits.float().sigmoid(), recipe.teacher_maps))
        if not recipe.teacher_features:
            return loss
        if output.features is None or taught.features is None:
            raise PolyplabError("teacher_features needs two networks that return Output.features")
        return loss + recipe.teacher_features * (1 - likeness(output.features, taught.features))
