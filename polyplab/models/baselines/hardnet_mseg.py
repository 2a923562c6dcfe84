"""HarDNet-MSEG: Huang et al. 2021, on HarDNet-68 (Chao et al. 2019).

The paper starts from ImageNet weights. timm has no HarDNet, so this one starts at random.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from polyplab.models.backbone import check_sides
from polyplab.models.baselines.partial_decoder import GlobalMap
from polyplab.models.blocks import resize
from polyplab.models.output import Output


def unit(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU6(inplace=True))


class HarmonicBlock(nn.Module):
    """Layer k reads output k - p for each power of two p that divides k; 0 is the block's input.

    The more outputs a layer reads, the wider it is. A 1x1 transition ends the block.
    """

    def __init__(self, inputs: int, depth: int, growth: int, outputs: int) -> None:
        super().__init__()
        numbers = range(1, depth + 1)
        self.links = [[k - p for p in (1, 2, 4, 8, 16) if k % p == 0] for k in numbers]
        self.kept = [k for k in numbers if k % 2 or k == depth]
        widths = [inputs, *(2 * round(growth * 1.7 ** (len(r) - 1) / 2) for r in self.links)]
        self.layers = nn.ModuleList(
            unit(sum(widths[i] for i in reads), width)
            for reads, width in zip(self.links, widths[1:], strict=True)
        )
        self.transition = unit(sum(widths[k] for k in self.kept), outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        maps = [x]
        for reads, layer in zip(self.links, self.layers, strict=True):
            joined = torch.cat([maps[i] for i in reads], 1) if len(reads) > 1 else maps[-1]
            maps.append(layer(joined))
        return self.transition(torch.cat([maps[k] for k in self.kept], 1))


class HarDNet68(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(unit(3, 32, stride=2), unit(32, 64), nn.MaxPool2d(3, 2, 1))
        self.at4 = HarmonicBlock(64, 8, 14, 128)
        self.at8 = nn.Sequential(HarmonicBlock(128, 16, 16, 256), HarmonicBlock(256, 16, 20, 320))
        self.at16 = HarmonicBlock(320, 16, 40, 640)
        self.at32 = HarmonicBlock(640, 4, 160, 1024)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        check_sides(images)
        e3 = self.at8(F.max_pool2d(self.at4(self.stem(images)), 2))  # (B, 320, /8)
        e4 = self.at16(F.max_pool2d(e3, 2))  # (B, 640, /16)
        return e3, e4, self.at32(F.max_pool2d(e4, 2))  # (B, 1024, /32)


class HarDNetMSEG(nn.Module):
    """PraNet's global map with no reverse attention, on a lighter encoder."""

    title = "HarDNet-MSEG"

    def __init__(self) -> None:
        super().__init__()
        self.encoder = HarDNet68()
        self.global_map = GlobalMap((320, 640, 1024))

    def forward(self, images: Tensor) -> Output:
        return Output(resize(self.global_map(self.encoder(images)).float(), images))
