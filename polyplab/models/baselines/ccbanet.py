"""CCBANet: Nguyen et al. 2021, "Cascading Context and Balancing Attention for Polyp Segmentation".

ACSNet with three changes: an excited backbone, context from four levels, and balancing attention.
"""

import torch
from torch import Tensor, nn

from polyplab.errors import PolyplabError
from polyplab.models.backbone import Backbone
from polyplab.models.baselines.acsnet import WIDTHS, Context, SelectingDecoder, uncertainty
from polyplab.models.blocks import ConvBNReLU, SqueezeExcite, resize
from polyplab.models.output import Output

CASCADE = ((64, (1, 3, 5)), (32, (2, 6, 10)), (16, (3, 9, 15)), (16, (4, 12, 20)))  # E5 to E2


def layer(inputs: int, outputs: int, kernel: int = 3) -> nn.Sequential:
    return nn.Sequential(ConvBNReLU(inputs, outputs, kernel, bias=True), nn.Dropout2d(0.5))


class BalancingAttention(nn.Module):
    """Look at the predicted foreground, background and boundary apart, then weigh the three."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        third = channels // 3
        self.regions = nn.ModuleList(layer(channels, third) for _ in range(3))
        self.merge = nn.Sequential(SqueezeExcite(3 * third), layer(3 * third, channels))

    def forward(self, e: Tensor, side: Tensor) -> Tensor:
        p = side.sigmoid()
        boundary = uncertainty(p)
        weights = (p - boundary).clamp(0, 1), (1 - p - boundary).clamp(0, 1), boundary
        views = [region(e * w) for region, w in zip(self.regions, weights, strict=True)]
        return e + self.merge(torch.cat(views, 1))


class CCBANet(nn.Module):
    title = "CCBANet"

    def __init__(self, backbone: str = "resnet34.tv_in1k", pretrained: bool = False) -> None:
        super().__init__()
        self.backbone = Backbone(backbone, pretrained)
        if not self.backbone.runs_in_stages:
            raise PolyplabError(
                f"CCBANet reweights each stage's input, which {backbone!r} does not allow; "
                "choose a ResNet, Res2Net or VGG"
            )
        channels = self.backbone.channels
        self.excite = nn.ModuleList(map(SqueezeExcite, channels))
        self.contexts = nn.ModuleList(
            Context(channels[4 - i], width, grids, WIDTHS[i:], layer)
            for i, (width, grids) in enumerate(CASCADE)
        )
        self.decoder = SelectingDecoder(channels, BalancingAttention)

    def forward(self, images: Tensor) -> Output:
        features = self.backbone.in_stages(images, self.excite)
        e5, *skips = reversed(features)
        # Each module serves all the stages finer than its own feature.
        offers = [module(e) for module, e in zip(self.contexts, (e5, *skips[:3]), strict=True)]
        contexts = [
            sum(resize(offers[i][level - i], skip) for i in range(level + 1))
            for level, skip in enumerate(skips)  # at /16, /8, /4, /2
        ]
        return self.decoder(features, contexts)
