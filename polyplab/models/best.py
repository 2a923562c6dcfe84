"""polyplab_best: the light decoder on ConvNeXt.

With a `transformer`, the tokens of a vision transformer such as DINOv2 take the place of
ConvNeXt's fourth stage. That costs nearly twice as much, and has not scored higher.
"""

from typing import Any

import torch
import torch.nn.functional as F
from pydantic import FiniteFloat, PositiveFloat
from torch import Tensor, nn

from polyplab.models.backbone import check_sides, from_timm
from polyplab.models.light import LightDecoder
from polyplab.models.output import Output

PATCH = 14  # the transformer's; it sees the frame at 14/16 of its size, so that tokens lie at /16


class BestNet(LightDecoder):
    title = "polyplab_best"

    def __init__(
        self,
        backbone: str = "convnext_tiny.fb_in22k_ft_in1k",
        transformer: str | None = None,
        pretrained: bool = False,
        offset: FiniteFloat = 0,
        sharpen: PositiveFloat = 1,
        gate: FiniteFloat = 0,
    ) -> None:
        depths = (0, 1, 2) if transformer else (0, 1, 2, 3)
        stages: Any = from_timm(
            backbone, pretrained, features_only=True, out_indices=depths, drop_path_rate=0.1
        )
        channels = stages.feature_info.channels()
        tokens: Any = None
        if transformer:
            tokens = from_timm(
                transformer,
                pretrained,
                num_classes=0,
                patch_size=PATCH,
                img_size=22 * PATCH,
                dynamic_img_size=True,
                drop_path_rate=0.1,
            )
            channels[-1] += tokens.embed_dim
        super().__init__(channels, offset, sharpen, gate)
        self.backbone, self.transformer = stages, tokens
        self.norms = nn.ModuleList(nn.BatchNorm2d(c, affine=False) for c in channels)

    def forward(self, images: Tensor) -> Output:
        check_sides(images)
        maps = self.backbone(images)  # (B, 96, /4), (B, 192, /8), (B, 384, /16), (B, 768, /32)
        if self.transformer is not None:
            maps[-1] = torch.cat([maps[-1], self._tokens(images, maps[-1])], 1)  # (B, 768, /16)
        # The maps' values differ widely in scale, and none must drown another.
        return self.decode([norm(x) for norm, x in zip(self.norms, maps, strict=True)], images)

    def _tokens(self, images: Tensor, like: Tensor) -> Tensor:
        grid = like.shape[-2:]
        smaller = F.interpolate(images, [PATCH * cells for cells in grid], mode="bilinear")
        tokens = self.transformer.forward_features(smaller)[:, -grid.numel() :]  # (B, hw, 384)
        return tokens.mT.unflatten(2, grid).to(like.dtype)
