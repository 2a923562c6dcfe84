"""Networks that `design.py` tries against our own two."""

from pathlib import Path

import torch
from torch import Tensor, nn

from polyplab.models.best import BestNet
from polyplab.models.blocks import ConvBNReLU
from polyplab.models.fast import FastNet
from polyplab.training.runs import Run


class LargeKernel(nn.Module):
    """Context from a 13x13 depthwise convolution, in the SCM's place."""

    def __init__(self, channels: int, width: int = 64) -> None:
        super().__init__()
        self.reduce = ConvBNReLU(channels, 2 * width, 1)
        self.wide = nn.Conv2d(2 * width, 2 * width, 13, padding=6, groups=2 * width)
        self.fuse = ConvBNReLU(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        x = self.reduce(x)
        return self.fuse(x + self.wide(x))


class LargeKernelNet(BestNet):
    def __init__(self, pretrained: bool = False) -> None:
        super().__init__(pretrained=pretrained)
        self.context = LargeKernel(self.whole.in_channels)


def prune(block: nn.Module, keep: float) -> None:
    """Keep the hidden channels of an inverted residual block that add most to its output."""
    worth = block.bn2.weight.abs() * block.conv_pwl.weight.flatten(1).norm(dim=0)
    kept = worth.topk(8 * round(keep * len(worth) / 8)).indices
    writers = [block.conv_pw, block.bn1, block.conv_dw, block.bn2]
    readers = [block.conv_pwl]
    if hasattr(block.se, "conv_reduce"):
        writers, readers = [*writers, block.se.conv_expand], [*readers, block.se.conv_reduce]
    for layer in writers:
        for tensor in [*layer.parameters(), *layer.buffers()]:
            tensor.data = tensor.data[kept] if tensor.ndim else tensor.data
    for layer in readers:
        layer.weight.data = layer.weight.data[:, kept]
    block.conv_dw.groups = len(kept)


class NarrowNet(FastNet):
    """polyplab_fast, cut to a share of its hidden channels: at the start, or from a trained run."""

    runs: Path  # the folder that holds `start`

    def __init__(self, keep: float, start: str = "", pretrained: bool = False) -> None:
        super().__init__(pretrained=pretrained)
        if start and pretrained:
            self.load_state_dict(Run.open(self.runs / start).model().state_dict())
        with torch.no_grad():
            for block in self.backbone.modules():
                if hasattr(block, "conv_pwl"):
                    prune(block, keep)
