"""LDNet: Zhang et al. 2022, "Lesion-aware Dynamic Kernel for Polyp Segmentation".

Each map is the product of a feature with a kernel, (B, 64), that is made for that image.
"""

from contextlib import nullcontext

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from polyplab.models.backbone import Backbone
from polyplab.models.blocks import AdaptiveAverage, DecoderBlock, double, resize
from polyplab.models.output import Output

WIDTHS = (256, 128, 64, 64)  # of the decoder levels that read E4, E3, E2 and E1


def segment(feature: Tensor, kernel: Tensor) -> Tensor:
    return torch.einsum("bchw,bc->bhw", feature, kernel).unsqueeze(1)


class Attention(nn.Module):
    """A transformer block of 8 heads whose keys and values are pooled to a few tokens.

    Self-attention pools them to 35. Given a `lesion` map, cross-attention averages them under it
    to one token, so that every pixel receives the lesion's mean value.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query = nn.Conv2d(channels, 512, 1, bias=False)
        self.key_value = nn.Conv2d(channels, 1024, 1, bias=False)
        self.project = nn.Linear(512, channels)
        self.mlp = nn.Sequential(
            nn.LayerNorm(channels), nn.Linear(channels, 512), nn.GELU(), nn.Linear(512, channels)
        )

    def forward(self, x: Tensor, lesion: Tensor | None = None) -> Tensor:
        if lesion is None:
            pooled = torch.cat([AdaptiveAverage(n)(x).flatten(2) for n in (1, 3, 5)], 2)
        else:
            share = lesion / (lesion.sum((2, 3), keepdim=True) + 0.0005)
            pooled = x.flatten(2) @ share.flatten(2).mT  # (B, C, 1)
        # The release projects every pixel and then pools. Both steps are linear, so pooling first
        # gives the same tokens for far less work.
        tokens = self.key_value(pooled[..., None])[..., 0]  # (B, 1024, tokens)
        q, k, v = (
            t.mT.contiguous().view(x.shape[0], -1, 8, 64).transpose(1, 2)  # (B, 8, tokens, 64)
            for t in (self.query(x).flatten(2), *tokens.chunk(2, 1))
        )
        attended = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        y = x.flatten(2).mT + self.project(attended)  # (B, hw, C)
        return (y + self.mlp(y)).mT.unflatten(2, x.shape[-2:])


class KernelUpdate(nn.Module):
    """Gate the old kernel and the lesion's features into a new kernel, as in K-Net."""

    def __init__(self) -> None:
        super().__init__()
        self.split = nn.ModuleList(nn.Linear(64, 128) for _ in range(2))
        self.gates = nn.ModuleList(
            nn.Sequential(nn.Linear(64, 64), nn.LayerNorm(64), nn.Sigmoid()) for _ in range(2)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(64) for _ in range(2))
        self.finish = nn.Sequential(nn.Linear(64, 64), nn.LayerNorm(64), nn.ReLU())

    def forward(self, kernel: Tensor, feature: Tensor, logits: Tensor) -> Tensor:
        # A sum over all pixels, which would overflow half precision.
        with nullcontext() if kernel.is_meta else torch.autocast(kernel.device.type, enabled=False):
            lesion = (feature * resize(logits.float(), feature).sigmoid()).sum((2, 3))  # (B, 64)
            lesion_gate, new = self.split[0](lesion).chunk(2, 1)
            kernel_gate, old = self.split[1](kernel.float()).chunk(2, 1)
            take, keep = (gate(lesion_gate * kernel_gate) for gate in self.gates)
            return self.finish(take * self.norms[0](new) + keep * self.norms[1](old))


class Stage(nn.Module):
    """The next decoder feature, twice as large, and its 64 channels for the kernel."""

    def __init__(self, inputs: int, skip: int, outputs: int) -> None:
        super().__init__()
        self.cross_attention, self.self_attention = Attention(inputs), Attention(skip)
        self.block = DecoderBlock(inputs + skip, outputs, double(aligned=True))
        self.unify = nn.Conv2d(outputs, 64, 1)

    def forward(self, d: Tensor, e: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
        parts = [self.cross_attention(d, logits.sigmoid()), self.self_attention(e)]
        d = self.block(torch.cat(parts, 1))
        return d, self.unify(d)


class LDNet(nn.Module):
    title = "LDNet"

    def __init__(self, backbone: str = "res2net50d.in1k", pretrained: bool = False) -> None:
        super().__init__()
        self.backbone = Backbone(backbone, pretrained)
        c1, *deeper = self.backbone.channels
        self.reduce = nn.ModuleList([nn.Identity()])
        self.reduce += (nn.Conv2d(c, 64 * 2**i, 1) for i, c in enumerate(deeper))
        self.norm, self.first_kernel = nn.GroupNorm(16, 512), nn.Linear(512, 64)
        self.first = DecoderBlock(512, 512, double(aligned=True))
        self.unify = nn.Conv2d(512, 64, 1)
        self.stages = nn.ModuleList(map(Stage, (512, *WIDTHS), (256, 128, 64, c1), WIDTHS))
        self.updates = nn.ModuleList(KernelUpdate() for _ in WIDTHS)

    def forward(self, images: Tensor) -> Output:
        features = [f(e) for f, e in zip(self.reduce, self.backbone(images), strict=True)]
        e5, *skips = reversed(features)
        kernel = self.first_kernel(self.norm(e5).relu().mean((2, 3)))
        d = self.first(e5)  # (B, 512, /16)
        maps = [segment(self.unify(d), kernel)]
        for stage, update, e in zip(self.stages, self.updates, skips, strict=True):
            d, feature = stage(d, e, maps[-1])  # at /8, /4, /2, /1
            kernel = update(kernel, feature, maps[-1])
            maps.append(segment(feature, kernel))
        return Output(maps.pop().float(), tuple(reversed(maps)))
