"""ACSNet: Zhang et al. 2020, "Adaptive Context Selection for Polyp Segmentation"."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from polyplab.models.backbone import Backbone
from polyplab.models.blocks import (
    AdaptiveAverage,
    DecoderBlock,
    Head,
    NonLocal,
    SqueezeExcite,
    resize,
)
from polyplab.models.output import Output

WIDTHS = (256, 128, 64, 64)  # of the context for, and the output of, the stages at /16 to /2


def conv_relu(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2), nn.ReLU())


def uncertainty(p: Tensor) -> Tensor:
    """1 at a probability of one half, and 0 where the network is sure."""
    return 1 - 2 * (p - 0.5).abs()


class PooledNonLocal(NonLocal):
    """A non-local block of half the width, with keys and values max-pooled 2x2."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels // 2)

    def keys_and_values(self, context: Tensor) -> tuple[Tensor, Tensor]:
        cell = [min(2, side) for side in context.shape[-2:]]
        return F.max_pool2d(self.key(context), cell), F.max_pool2d(self.value(context), cell)


class Context(nn.Module):
    """Pyramid pooling and attention on one feature, with a head for each of `outputs`."""

    def __init__(
        self,
        inputs: int,
        width: int,
        grids: Sequence[int],
        outputs: Sequence[int],
        layer: Callable[[int, int, int], nn.Module] = conv_relu,
    ) -> None:
        super().__init__()
        self.pooled = nn.ModuleList(
            nn.Sequential(AdaptiveAverage(grid), conv_relu(inputs, width, 1)) for grid in grids
        )
        self.attended = nn.Sequential(layer(inputs, width, 1), PooledNonLocal(width))
        self.heads = nn.ModuleList(layer(4 * width, channels, 3) for channels in outputs)

    def forward(self, e: Tensor) -> list[Tensor]:
        pooled = [
            F.interpolate(branch(e), e.shape[-2:], mode="bilinear", align_corners=True)
            for branch in self.pooled
        ]
        joined = torch.cat([*pooled, self.attended(e)], 1)  # (B, 4 width), at the size of e
        return [head(joined) for head in self.heads]


class LocalContextAttention(nn.Module):
    """Amplify the encoder's feature where the decoder is unsure."""

    def forward(self, e: Tensor, side: Tensor) -> Tensor:
        return e * (1 + uncertainty(side.sigmoid()))


class SelectingDecoder(nn.Module):
    """Each stage selects by channel among its skip, the stage before, and global context.

    `attention(channels)` builds what reweights a skip, given that stage's side output.
    """

    def __init__(self, channels: Sequence[int], attention: Callable[[int], nn.Module]) -> None:
        super().__init__()
        c5, *skips = reversed(channels)
        decoded = (512, *WIDTHS[:3])
        joined = [sum(parts) for parts in zip(skips, decoded, WIDTHS, strict=True)]
        self.first = DecoderBlock(c5, 512)
        self.side_heads = nn.ModuleList(Head(d, d // 4) for d in decoded)
        self.local = nn.ModuleList(map(attention, skips))
        self.non_local = nn.ModuleList(map(PooledNonLocal, decoded))
        self.select = nn.ModuleList(map(SqueezeExcite, joined))
        self.blocks = nn.ModuleList(map(DecoderBlock, joined, WIDTHS))
        self.head = Head(WIDTHS[-1], 32)

    def forward(self, features: Sequence[Tensor], contexts: Sequence[Tensor]) -> Output:
        e5, *skips = reversed(features)
        d, sides = self.first(e5), []  # (B, 512, /16)
        for level, e in enumerate(skips):  # at /16, /8, /4, /2
            sides.append(self.side_heads[level](d))
            local = self.local[level](e, sides[-1])
            joined = torch.cat([local, self.non_local[level](d), resize(contexts[level], d)], 1)
            d = self.blocks[level](self.select[level](joined))  # twice as large
        return Output(self.head(d).float(), tuple(reversed(sides)))


class ACSNet(nn.Module):
    title = "ACSNet"

    def __init__(self, backbone: str = "resnet34.tv_in1k", pretrained: bool = False) -> None:
        super().__init__()
        self.backbone = Backbone(backbone, pretrained)
        self.context = Context(self.backbone.channels[-1], 64, (1, 3, 5), WIDTHS)
        self.decoder = SelectingDecoder(self.backbone.channels, lambda _: LocalContextAttention())

    def forward(self, images: Tensor) -> Output:
        features = self.backbone(images)
        return self.decoder(features, self.context(features[-1]))
