"""Enhanced U-Net: Patel et al., "A Feature Enhancement Network for Polyp Segmentation".

Written from the paper, with the widths of the authors' release. /16 is a sixteenth of the
input's height and width.
"""

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from polyplab.models.backbone import Backbone
from polyplab.models.blocks import ConvBNReLU, DecoderBlock, Head, NonLocal, SqueezeExcite, resize
from polyplab.models.output import Output

WIDTHS = (256, 128, 64, 64)  # of the decoder levels that read E4, E3, E2 and E1


class PatchNonLocal(nn.Module):
    """Self-attention (Eq. 1) inside each cell of a `grid` x `grid` partition (Figure 2b)."""

    def __init__(self, channels: int, inner: int, grid: int) -> None:
        super().__init__()
        self.grid = grid
        self.block = NonLocal(channels, inner)

    def forward(self, x: Tensor) -> Tensor:
        (b, c, height, width), g = x.shape, self.grid
        h, w = height // g, width // g
        patches = x.reshape(b, c, g, h, g, w).permute(0, 2, 4, 1, 3, 5)  # (B, g, g, C, h, w)
        # The patches pass through the block as the B * g * g images of one batch.
        patches = self.block(patches.reshape(-1, c, h, w)).reshape(b, g, g, c, h, w)
        return patches.permute(0, 3, 1, 4, 2, 5).reshape(x.shape)


class SFEM(nn.Module):
    """Semantic feature enhancement module (section II-A): attention at three ranges on E5."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.reduce = ConvBNReLU(channels, 256, 1, bias=True)
        self.branches = nn.ModuleList(
            PatchNonLocal(256, inner, grid) for inner, grid in ((128, 2), (128, 4), (64, 1))
        )
        self.excite = SqueezeExcite(768)
        self.levels = nn.ModuleList(nn.Sequential(nn.Conv2d(768, w, 1), nn.ReLU()) for w in WIDTHS)

    def forward(self, e5: Tensor) -> list[Tensor]:
        x = F.interpolate(self.reduce(e5), (8, 8), mode="bilinear")  # (B, 256, 8, 8)
        x = self.excite(torch.cat([branch(x) for branch in self.branches], 1))  # (B, 768, 8, 8)
        return [level(x) for level in self.levels]  # one map for each decoder level


class AGCM(NonLocal):
    """Adaptive global context module (section II-B): the cross-attention of Eq. 2.

    The queries come from an encoder feature, and the keys and values from the decoder's context.
    The paper first enlarges the context to the encoder feature's size, and we do not: nearest
    neighbours would repeat each key and value four times, which changes no softmax average.

    With `key_grid` the context is averaged to at most that many cells a side: cheaper still,
    but no longer the paper's network.
    """

    def __init__(self, channels: int, context: int, key_grid: int | None = None) -> None:
        super().__init__(channels, inner=channels, context=context)
        self.key_grid = key_grid

    def keys_and_values(self, context: Tensor) -> tuple[Tensor, Tensor]:
        if self.key_grid:
            window = [-(-side // self.key_grid) for side in context.shape[-2:]]  # rounded up
            context = F.avg_pool2d(context, window, ceil_mode=True)
        return super().keys_and_values(context)


class EUNet(nn.Module):
    """Setting `sfem` or `agcm` to False takes that module out, as in the paper's Table V."""

    title = "EU-Net"

    def __init__(
        self,
        backbone: str = "resnet34.tv_in1k",
        pretrained: bool = False,
        sfem: bool = True,
        agcm: bool = True,
        key_grid: PositiveInt | None = None,
    ) -> None:
        super().__init__()
        self.backbone = Backbone(backbone, pretrained)
        # The numbers of channels at each level, from deep to shallow
        c5, *skips = reversed(self.backbone.channels)
        decoded, semantic = (512, *WIDTHS[:3]), WIDTHS if sfem else (0, 0, 0, 0)
        joined = [sum(parts) for parts in zip(skips, decoded, semantic, strict=True)]
        contexts = (512, *joined[:3])

        self.first = DecoderBlock(c5, 512)
        self.sfem = SFEM(c5) if sfem else None
        agcms = (AGCM(s, c, key_grid) for s, c in zip(skips, contexts, strict=True))
        self.agcms = nn.ModuleList(agcms) if agcm else None
        self.blocks = nn.ModuleList(DecoderBlock(j, w) for j, w in zip(joined, WIDTHS, strict=True))
        self.side_heads = nn.ModuleList(Head(d, d // 4) for d in decoded)
        self.head = Head(WIDTHS[-1], 32)

    def forward(self, images: Tensor) -> Output:
        e5, *skips = reversed(self.backbone(images))
        semantics = self.sfem(e5) if self.sfem else None
        context = d = self.first(e5)  # a decoder block doubles the size: (B, 512, /16)

        sides = []
        for level, e in enumerate(skips):  # at /16, /8, /4, /2
            sides.append(self.side_heads[level](d))
            parts = [self.agcms[level](e, context) if self.agcms else e, d]
            if semantics:
                parts.append(resize(semantics[level], d))
            context = torch.cat(parts, 1)  # c_l of Eq. 2: 1024, 512, 256, 192 channels
            d = self.blocks[level](context)  # the next decoder feature, twice as high and wide

        return Output(logits=self.head(d).float(), sides=tuple(reversed(sides)))
