"""PraNet: Fan et al. 2020, "Parallel Reverse Attention Network for Polyp Segmentation"."""

from torch import Tensor, nn

from polyplab.models.backbone import Backbone
from polyplab.models.baselines.partial_decoder import ConvBN, GlobalMap
from polyplab.models.blocks import ConvBNReLU, resize
from polyplab.models.output import Output


class ReverseAttention(nn.Module):
    """Erase what the guide has found, and correct the guide from what is left."""

    def __init__(self, inputs: int, width: int, kernel: int, depth: int, last: int) -> None:
        super().__init__()
        middle = (ConvBNReLU(width, width, kernel) for _ in range(depth))
        self.residual = nn.Sequential(ConvBN(inputs, width, 1), *middle, ConvBN(width, 1, last))

    def forward(self, feature: Tensor, guide: Tensor) -> Tensor:
        guide = resize(guide, feature)
        return guide + self.residual(feature * (1 - guide.sigmoid()))


class PraNet(nn.Module):
    title = "PraNet"

    def __init__(self, backbone: str = "res2net50d.in1k", pretrained: bool = False) -> None:
        super().__init__()
        self.backbone = Backbone(backbone, pretrained)
        c3, c4, c5 = self.backbone.channels[2:]
        self.global_map = GlobalMap((c3, c4, c5))
        self.reverse5 = ReverseAttention(c5, 256, kernel=5, depth=3, last=1)
        self.reverse4 = ReverseAttention(c4, 64, kernel=3, depth=2, last=3)
        self.reverse3 = ReverseAttention(c3, 64, kernel=3, depth=2, last=3)

    def forward(self, images: Tensor) -> Output:
        e3, e4, e5 = self.backbone(images)[2:]
        rough = self.global_map((e3, e4, e5))  # (B, 1, /8)
        r5 = self.reverse5(e5, rough)  # (B, 1, /32)
        r4 = self.reverse4(e4, r5)  # (B, 1, /16)
        r3 = self.reverse3(e3, r4)  # (B, 1, /8)
        return Output(resize(r3.float(), images), (rough, r4, r5))
