"""ResUNet++: Jha et al. 2019, "An Advanced Architecture for Medical Image Segmentation"."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from polyplab.models.backbone import check_sides
from polyplab.models.baselines.resunet import Sum, preactivated, residual, shortcut
from polyplab.models.blocks import SqueezeExcite
from polyplab.models.output import Output


def unit(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(residual(inputs, outputs, stride, kernel=1), SqueezeExcite(outputs, 8))


def aspp(inputs: int, outputs: int) -> nn.Sequential:
    """Atrous spatial pyramid pooling: the sum of four dilated views."""
    views = (
        nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=d, dilation=d), nn.BatchNorm2d(outputs))
        for d in (1, 6, 12, 18)
    )
    return nn.Sequential(Sum(*views), nn.Conv2d(outputs, outputs, 1))


class Stage(nn.Module):
    """Gate the decoder's feature by the skip, enlarge it and join the two. No sigmoid is used."""

    def __init__(self, inputs: int, skip: int, outputs: int) -> None:
        super().__init__()
        self.from_skip, self.from_below = preactivated(skip, inputs), preactivated(inputs, inputs)
        self.gate = preactivated(inputs, inputs)
        self.unit = unit(inputs + skip, outputs)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        x = x * self.gate(F.max_pool2d(self.from_skip(skip), 2) + self.from_below(x))
        return self.unit(torch.cat([F.interpolate(x, scale_factor=2), skip], 1))


class ResUNetPlusPlus(nn.Module):
    title = "ResUNet++"

    def __init__(self) -> None:
        super().__init__()
        main = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), preactivated(16, 16))
        self.stem = nn.Sequential(Sum(main, shortcut(3, 16, 1)), SqueezeExcite(16, 8))
        self.encoder = nn.ModuleList(unit(w, 2 * w, stride=2) for w in (16, 32, 64))
        self.bridge = aspp(128, 256)
        self.decoder = nn.ModuleList(Stage(4 * w, w, 2 * w) for w in (64, 32, 16))
        self.head = nn.Sequential(aspp(32, 16), nn.Conv2d(16, 1, 1))

    def forward(self, images: Tensor) -> Output:
        check_sides(images, 8)
        x, skips = self.stem(images), []
        for block in self.encoder:  # to (B, 128, /8)
            skips.append(x)
            x = block(x)
        x = self.bridge(x)  # (B, 256, /8)
        for stage in self.decoder:  # to (B, 32, /1)
            x = stage(x, skips.pop())
        return Output(self.head(x).float())
