"""MSNet: Zhao et al. 2021, "Automatic Polyp Segmentation via Multi-scale Subtraction Network".

Every map has 64 channels. Levels 1 to 5 are at /4, /4, /8, /16 and /32.
"""

from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn

from polyplab.models.backbone import Backbone
from polyplab.models.blocks import ConvBNReLU, resize
from polyplab.models.output import Output


def unit(inputs: int = 64) -> ConvBNReLU:
    return ConvBNReLU(inputs, 64, bias=True)


class Subtraction(nn.Module):
    """One row of the pyramid: unit(|A_i - A_i+1|) for each pair of neighbouring levels."""

    def __init__(self, pairs: int) -> None:
        super().__init__()
        self.units = nn.ModuleList(unit() for _ in range(pairs))

    def forward(self, row: list[Tensor]) -> list[Tensor]:
        differences = [(fine - resize(coarse, fine)).abs() for fine, coarse in pairwise(row)]
        return [layer(x) for layer, x in zip(self.units, differences, strict=True)]


class MSNet(nn.Module):
    title = "MSNet"

    def __init__(self, backbone: str = "res2net50d.in1k", pretrained: bool = False) -> None:
        super().__init__()
        self.backbone = Backbone(backbone, pretrained)
        c1, *deeper = self.backbone.channels
        self.reduce = nn.ModuleList([nn.Identity() if c1 == 64 else unit(c1), *map(unit, deeper)])
        self.rows = nn.ModuleList(Subtraction(pairs) for pairs in (4, 3, 2, 1))
        self.extra = unit()  # the release's one irregularity, before the last row
        self.sums = nn.ModuleList([unit(), unit(), unit(), nn.Identity()])
        self.top = unit(deeper[-1])
        self.decoder = nn.ModuleList([unit(), unit(), unit(), nn.Conv2d(64, 1, 3, padding=1)])

    def forward(self, images: Tensor) -> Output:
        e1, *deeper = self.backbone(images)
        levels = F.max_pool2d(e1, 3, 2, 1), *deeper
        row1 = self.rows[0]([reduce(e) for reduce, e in zip(self.reduce, levels, strict=True)])
        row2 = self.rows[1](row1)
        row3 = self.rows[2](row2)
        row4 = self.rows[3]([row3[0], self.extra(row3[1])])

        x = self.top(deeper[-1])
        for level, block in zip((3, 2, 1, 0), self.decoder, strict=True):
            total = sum(row[level] for row in (row1, row2, row3, row4)[: 4 - level])
            skip = self.sums[level](total)
            x = block(resize(x, skip) + skip)
        return Output(resize(x.float(), images))  # from (B, 1, /4)
