"""polyplab_best: two encoders side by side, under the light decoder.

The first three stages of ConvNeXt give detail. In DINOv2, a vision transformer, every patch sees
the whole frame from the first layer on: the large receptive field that EFA-Net asks for.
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
        transformer: str = "vit_small_patch14_dinov2.lvd142m",
        pretrained: bool = False,
        offset: FiniteFloat = 0,
        sharpen: PositiveFloat = 1,
    ) -> None:
        stages: Any = from_timm(
            backbone, pretrained, features_only=True, out_indices=(0, 1, 2), drop_path_rate=0.1
        )
        tokens: Any = from_timm(
            transformer,
            pretrained,
            num_classes=0,
            patch_size=PATCH,
            img_size=22 * PATCH,
            dynamic_img_size=True,
            drop_path_rate=0.1,
        )
        channels = stages.feature_info.channels()
        channels[-1] += tokens.embed_dim
        super().__init__(channels, offset, sharpen)
        self.backbone, self.transformer = stages, tokens
        self.norms = nn.ModuleList(nn.BatchNorm2d(c, affine=False) for c in channels)

    def forward(self, images: Tensor) -> Output:
        check_sides(images)
        e2, e3, e4 = self.backbone(images)  # (B, 96, /4), (B, 192, /8), (B, 384, /16)
        grid = e4.shape[-2:]
        smaller = F.interpolate(images, [PATCH * cells for cells in grid], mode="bilinear")
        tokens = self.transformer.forward_features(smaller)[:, -grid.numel() :]  # (B, hw, 384)
        joined = torch.cat([e4, tokens.mT.unflatten(2, grid).to(e4.dtype)], 1)  # (B, 768, /16)
        # The two encoders' values differ widely in scale, and neither must drown the other.
        encoded = [norm(x) for norm, x in zip(self.norms, (e2, e3, joined), strict=True)]
        return self.decode(encoded, images)
