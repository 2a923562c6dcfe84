"""DCRNet: Yin et al. 2022, "Duplex Contextual Relation Network for Polyp Segmentation"."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from polyplab.models.backbone import Backbone
from polyplab.models.blocks import ConvBNReLU, DecoderBlock, Head, attend
from polyplab.models.output import Output

WIDTHS = (256, 128, 64, 64)  # of the decoder levels that read E4, E3, E2 and E1


class InteriorRelation(nn.Module):
    """Attention within one image, scaled by a factor that starts at zero."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query, self.key = nn.Conv2d(channels, 64, 1), nn.Conv2d(channels, 64, 1)
        self.value = nn.Conv2d(channels, channels, 1)
        self.scale = nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.scale * attend(self.query(x), self.key(x), self.value(x))


class Memory(nn.Module):
    """The newest `size` vectors seen in training. It is saved with the weights.

    Only tensors of fixed shape change, and in place, so that a CUDA graph can replay a step.
    """

    entries: Tensor  # (size, C), newest first
    filled: Tensor  # how many of them are real

    def __init__(self, size: int, channels: int) -> None:
        super().__init__()
        self.register_buffer("entries", torch.zeros(size, channels))
        self.register_buffer("filled", torch.zeros((), dtype=torch.long))

    @torch.no_grad()
    def forward(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Store `vectors`, (B, C), if training. Return the entries, and which may be read."""
        size = self.entries.shape[0]
        slots = torch.arange(size, device=vectors.device)
        if self.training:
            self.filled.add_(vectors.shape[0]).clamp_(max=size)
            shifted = torch.cat([vectors.to(self.entries.dtype), self.entries])
            # Empty slots repeat real ones, or their zeros would skew the batch norms that follow.
            self.entries.copy_(shifted.index_select(0, slots % self.filled))
        return self.entries.clone(), slots < self.filled.clamp(min=1)


class ExteriorRelation(nn.Module):
    """Each pixel attends to the polyps of other images, one vector for each."""

    def __init__(self, channels: int, memory: int) -> None:
        super().__init__()
        self.coarse = nn.Conv2d(channels, 1, 1)
        self.pixels = ConvBNReLU(channels, 512)
        self.memory = Memory(memory, 512)
        self.query, self.key, self.value = (ConvBNReLU(512, 256, 1) for _ in range(3))
        self.project = ConvBNReLU(256, 512, 1)
        self.merge = ConvBNReLU(1024, channels, 1)

    def recall(self, x: Tensor, entries: Tensor, readable: Tensor) -> Tensor:
        """A softmax over the M entries for each pixel of x: (B, 256, h, w)."""
        key, value = (f(entries[:, :, None, None]).flatten(1) for f in (self.key, self.value))
        scores = torch.einsum("bchw,mc->bhwm", self.query(x), key)  # M is small, so it is stored
        weights = scores.masked_fill(~readable, -torch.inf).softmax(-1)
        return torch.einsum("bhwm,mc->bchw", weights, value)

    def forward(self, e5: Tensor) -> tuple[Tensor, Tensor]:
        coarse, x = self.coarse(e5), self.pixels(e5)  # (B, 1, /32), (B, 512, /32)
        polyps = (x.flatten(2) * coarse.flatten(2).softmax(2)).sum(2)  # (B, 512)
        recalled = self.project(self.recall(x, *self.memory(polyps)))
        return self.merge(torch.cat([x, recalled], 1)), coarse


class DCRNet(nn.Module):
    title = "DCRNet"

    def __init__(
        self,
        backbone: str = "resnet34.tv_in1k",
        pretrained: bool = False,
        memory: Annotated[int, Field(ge=2)] = 20,
    ) -> None:
        super().__init__()
        self.backbone = Backbone(backbone, pretrained)
        c5, *skips = reversed(self.backbone.channels)
        joined = [d + s for d, s in zip((512, *WIDTHS[:3]), skips, strict=True)]
        self.interior, self.exterior = InteriorRelation(c5), ExteriorRelation(c5, memory)
        self.first, *blocks = (
            DecoderBlock(a, b, nn.Upsample(scale_factor=2), bias=False)
            for a, b in zip((c5, *joined), (512, *WIDTHS), strict=True)
        )
        self.blocks = nn.ModuleList(blocks)
        self.heads = nn.ModuleList(Head(width, 32, bias=False) for width in WIDTHS)

    def forward(self, images: Tensor) -> Output:
        e5, *skips = reversed(self.backbone(images))
        exterior, coarse = self.exterior(e5)
        d, maps = self.first(self.interior(e5) + exterior), [coarse]  # (B, 512, /16)
        for block, head, e in zip(self.blocks, self.heads, skips, strict=True):
            d = block(torch.cat([d, e], 1))  # at /8, /4, /2, /1
            maps.append(head(d))
        return Output(maps.pop().float(), tuple(reversed(maps)))
