"""The small decoder of our own two networks.

It spends its layers where pixels are few: EFA-Net's SCM and a global average on the deepest
map, then one 3x3 layer a level on the way up to /4.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from polyplab.models.blocks import ConvBNReLU, resize
from polyplab.models.efanet import SCM
from polyplab.models.output import Output

WIDTHS = (64, 48, 32)  # at /16, /8 and /4
GAIN = 4  # of the logits, in training too: a short run then ends with decided maps


class LightDecoder(nn.Module):
    """For encoder maps of these `channels`, from /4 down to /16 or /32.

    In prediction only, the logits become `sharpen` * (logits - `offset`). The offset asks for
    more evidence before a pixel is marked. Sharpening changes no mask, and lifts only mDice.
    A frame whose highest logit is below `gate` comes back empty; the others keep their outlines.
    """

    def __init__(self, channels: Sequence[int], offset: float, sharpen: float, gate: float) -> None:
        super().__init__()
        self.offset, self.sharpen, self.gate = offset, sharpen, gate
        deepest, *skips = reversed(channels)
        widths = WIDTHS[-len(skips) :]
        self.context: nn.Module = SCM(deepest, 64)
        self.whole = nn.Conv2d(deepest, 64, 1)
        joined = zip((64, *widths), skips, widths, strict=False)
        self.fuse = nn.ModuleList(ConvBNReLU(above + skip, width) for above, skip, width in joined)
        self.heads = nn.ModuleList(nn.Conv2d(width, 1, 1) for width in widths)

    def decode(self, encoded: Sequence[Tensor], images: Tensor) -> Output:
        deepest, *skips = reversed(encoded)
        x = self.context(deepest) + self.whole(deepest.mean((2, 3), keepdim=True))  # (B, 64, h, w)
        maps = []
        for fuse, head, skip in zip(self.fuse, self.heads, skips, strict=True):
            x = fuse(torch.cat([resize(x, skip), skip], 1))
            maps.append(GAIN * head(x).float())
        finest, *sides = reversed(maps)
        if not self.training:
            ceiling = finest.amax((2, 3), keepdim=True) - self.gate
            finest = self.sharpen * torch.minimum(finest - self.offset, ceiling)
        return Output(resize(finest, images), tuple(sides), features=deepest)
