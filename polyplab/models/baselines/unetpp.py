"""U-Net++: Zhou et al. 2018, "A Nested U-Net Architecture for Medical Image Segmentation".

The variant whose size the polyp papers report, which has no deep supervision.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from polyplab.models.baselines.unet import DoubleBlock, Encoder
from polyplab.models.blocks import double
from polyplab.models.output import Output

NODES = [(i, j) for j in range(1, 5) for i in range(5 - j)]  # depth and column; column 0 encodes


class UNetPlusPlus(nn.Module):
    """X(i, j) = block([X(i, 0), ..., X(i, j - 1), up X(i + 1, j - 1)])."""

    title = "U-Net++"

    def __init__(self, width: PositiveInt = 64) -> None:
        super().__init__()
        widths = [width * 2**depth for depth in range(5)]
        self.encoder = Encoder([3, *widths])
        self.up = double(aligned=True)
        self.nodes = nn.ModuleList(
            DoubleBlock(j * widths[i] + widths[i + 1], widths[i]) for i, j in NODES
        )
        self.head = nn.Conv2d(width, 1, 1)

    def forward(self, images: Tensor) -> Output:
        x = [[first] for first in self.encoder(images)]  # x[i][j]: (B, 2^i width, /2^i)
        for (i, j), node in zip(NODES, self.nodes, strict=True):
            x[i].append(node(torch.cat([*x[i], self.up(x[i + 1][j - 1])], 1)))
        return Output(self.head(x[0][4]).float())
