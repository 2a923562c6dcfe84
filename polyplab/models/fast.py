"""polyplab_fast: a real-time network on MobileNetV3.

It spends its decoder where pixels are few: EFA-Net's SCM and a global average on the deepest
map, then one 3x3 layer a level on the way up to /4.
"""

import torch
from torch import Tensor, nn

from polyplab.models.backbone import Backbone
from polyplab.models.blocks import ConvBNReLU, resize
from polyplab.models.efanet import SCM
from polyplab.models.output import Output

WIDTHS = (64, 48, 32)  # at /16, /8 and /4
GAIN = 4  # of the logits, in training too: a short run then ends with decided maps


class FastNet(nn.Module):
    title = "polyplab_fast"

    def __init__(
        self, backbone: str = "mobilenetv3_large_100.ra_in1k", pretrained: bool = False
    ) -> None:
        super().__init__()
        self.backbone = Backbone(backbone, pretrained)
        _, c2, c3, c4, c5 = self.backbone.channels
        self.context = SCM(c5, 64)
        self.whole = nn.Conv2d(c5, 64, 1)
        joined = zip((64, *WIDTHS), (c4, c3, c2), WIDTHS, strict=False)
        self.fuse = nn.ModuleList(ConvBNReLU(above + skip, width) for above, skip, width in joined)
        self.heads = nn.ModuleList(nn.Conv2d(width, 1, 1) for width in WIDTHS)

    def forward(self, images: Tensor) -> Output:
        _, e2, e3, e4, e5 = self.backbone(images)
        x = self.context(e5) + self.whole(e5.mean((2, 3), keepdim=True))  # (B, 64, /32)
        maps = []
        for fuse, head, skip in zip(self.fuse, self.heads, (e4, e3, e2), strict=True):
            x = fuse(torch.cat([resize(x, skip), skip], 1))
            maps.append(GAIN * head(x).float())
        return Output(resize(maps[2], images), (maps[1], maps[0]))
