"""The cascaded partial decoder (Wu et al. 2019) of PraNet, HarDNet-MSEG and Polyp-PVT."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from polyplab.models.blocks import double


class ConvBN(nn.Sequential):
    """A size-preserving convolution and batch norm, with no activation."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int | tuple[int, int] = 3, dilation: int = 1
    ) -> None:
        height, width = (kernel, kernel) if isinstance(kernel, int) else kernel
        padding = (dilation * (height // 2), dilation * (width // 2))
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, padding=padding, dilation=dilation, bias=False),
            nn.BatchNorm2d(outputs),
        )


class ReceptiveFieldBlock(nn.Module):
    """Four branches that see ever further, to 32 channels."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList([ConvBN(inputs, 32, 1)])
        for k in (3, 5, 7):
            wide = ConvBN(32, 32, (1, k)), ConvBN(32, 32, (k, 1)), ConvBN(32, 32, 3, dilation=k)
            self.branches.append(nn.Sequential(ConvBN(inputs, 32, 1), *wide))
        self.merge = ConvBN(128, 32)
        self.shortcut = ConvBN(inputs, 32, 1)

    def forward(self, x: Tensor) -> Tensor:
        joined = torch.cat([branch(x) for branch in self.branches], 1)
        return (self.merge(joined) + self.shortcut(x)).relu()


class PartialDecoder(nn.Module):
    """Merges three maps of 32 channels: each is multiplied by the deeper ones, then joined."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.up = double(aligned=True)
        self.deep_to_middle, self.deep_to_shallow = ConvBN(32, 32), ConvBN(32, 32)
        self.middle_to_shallow = ConvBN(32, 32)
        self.carry_deep, self.join_middle = ConvBN(32, 32), ConvBN(64, 64)
        self.carry_middle, self.join_shallow = ConvBN(64, 64), ConvBN(96, 96)
        self.finish = ConvBN(96, outputs)

    def forward(self, shallow: Tensor, middle: Tensor, deep: Tensor) -> Tensor:  # /8, /16, /32
        deep = self.up(deep)
        gate = self.deep_to_shallow(self.up(deep)) * self.middle_to_shallow(self.up(middle))
        middle = self.deep_to_middle(deep) * middle
        x = self.join_middle(torch.cat([middle, self.carry_deep(deep)], 1))  # (B, 64, /16)
        x = self.join_shallow(torch.cat([gate * shallow, self.carry_middle(self.up(x))], 1))
        return self.finish(x)  # (B, outputs, /8)


class GlobalMap(nn.Module):
    """E3, E4 and E5 to logits, (B, 1, /8)."""

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(map(ReceptiveFieldBlock, channels))
        self.decoder = PartialDecoder(96)
        self.head = nn.Conv2d(96, 1, 1)

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        reduced = [block(e) for block, e in zip(self.blocks, features, strict=True)]
        return self.head(self.decoder(*reduced))
