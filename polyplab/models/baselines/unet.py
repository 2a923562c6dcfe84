"""U-Net: Ronneberger et al. 2015, "Convolutional Networks for Biomedical Image Segmentation".

The padded variant with batch norm whose size the polyp papers report. W is the width.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from polyplab.models.backbone import check_sides
from polyplab.models.blocks import ConvBNReLU
from polyplab.models.output import Output


class DoubleBlock(nn.Sequential):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(
            ConvBNReLU(inputs, outputs, bias=True), ConvBNReLU(outputs, outputs, bias=True)
        )


class Encoder(nn.Module):
    """Blocks from each of `widths` to the next, with 2x2 max-pools between. Returns every map."""

    def __init__(
        self, widths: Sequence[int], block: Callable[[int, int], nn.Module] = DoubleBlock
    ) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(block(a, b) for a, b in pairwise(widths))

    def forward(self, x: Tensor) -> list[Tensor]:
        check_sides(x, 2 ** (len(self.blocks) - 1))
        maps: list[Tensor] = []
        for block in self.blocks:
            maps.append(block(F.max_pool2d(maps[-1], 2) if maps else x))
        return maps


class UNet(nn.Module):
    title = "U-Net"

    def __init__(self, width: PositiveInt = 64) -> None:
        super().__init__()
        self.encoder = Encoder([3, *(width * 2**depth for depth in range(5))])
        widths = [width * 2**depth for depth in (3, 2, 1, 0)]
        self.ups = nn.ModuleList(
            nn.Sequential(nn.Upsample(scale_factor=2), ConvBNReLU(2 * w, w, bias=True))
            for w in widths
        )
        self.blocks = nn.ModuleList(DoubleBlock(2 * w, w) for w in widths)
        self.head = nn.Conv2d(width, 1, 1)

    def forward(self, images: Tensor) -> Output:
        x, *skips = reversed(self.encoder(images))  # x: (B, 16W, /16)
        for up, block, skip in zip(self.ups, self.blocks, skips, strict=True):
            x = block(torch.cat([skip, up(x)], 1))  # (B, 8W, /8) to (B, W, /1)
        return Output(self.head(x).float())
