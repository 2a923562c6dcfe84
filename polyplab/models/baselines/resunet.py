"""ResUNet: Zhang et al. 2018, "Road Extraction by Deep Residual U-Net".

The PyTorch variant that the authors of ResUNet++ link to. W is the width.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from polyplab.models.backbone import check_sides
from polyplab.models.blocks import ConvBNReLU
from polyplab.models.output import Output


def preactivated(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, 3, stride, padding=1)
    return nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU(inplace=True), conv)


class Sum(nn.Module):
    """The sum of several branches on one input."""

    def __init__(self, *branches: nn.Module) -> None:
        super().__init__()
        self.branches = nn.ModuleList(branches)

    def forward(self, x: Tensor) -> Tensor:
        first, *others = (branch(x) for branch in self.branches)
        return sum(others, first)


def shortcut(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


def residual(inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> Sum:
    """Two pre-activated layers, beside a shortcut with the given `kernel`."""
    main = nn.Sequential(preactivated(inputs, outputs, stride), preactivated(outputs, outputs))
    return Sum(main, shortcut(inputs, outputs, kernel, stride))


class ResUNet(nn.Module):
    title = "ResUNet"

    def __init__(self, width: PositiveInt = 64) -> None:
        super().__init__()
        main = nn.Sequential(ConvBNReLU(3, width, bias=True), nn.Conv2d(width, width, 3, padding=1))
        self.stem = Sum(main, nn.Conv2d(3, width, 3, padding=1))
        widths = (width, 2 * width, 4 * width)
        self.encoder = nn.ModuleList(residual(w, 2 * w, stride=2) for w in widths)
        self.ups = nn.ModuleList(nn.ConvTranspose2d(2 * w, 2 * w, 2, 2) for w in reversed(widths))
        self.decoder = nn.ModuleList(residual(3 * w, w) for w in reversed(widths))
        self.head = nn.Conv2d(width, 1, 1)

    def forward(self, images: Tensor) -> Output:
        check_sides(images, 8)
        x, skips = self.stem(images), []
        for unit in self.encoder:  # to (B, 8W, /8)
            skips.append(x)
            x = unit(x)
        for up, unit in zip(self.ups, self.decoder, strict=True):  # to (B, W, /1)
            x = unit(torch.cat([up(x), skips.pop()], 1))
        return Output(self.head(x).float())
