"""SFA: Fang et al. 2019, "Selective Feature Aggregation Network with Area-Boundary Constraints".

It has selective kernels, two decoders and the constraint network, as in the paper. No released
model has all three. W is the width.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from polyplab.models.baselines.unet import DoubleBlock, Encoder
from polyplab.models.blocks import ConvBNReLU, double
from polyplab.models.output import Output


class SelectiveKernel(nn.Module):
    """Each channel learns to mix a near and a dilated view (Li et al. 2019)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.near = ConvBNReLU(inputs, outputs, bias=True)
        self.far = ConvBNReLU(inputs, outputs, dilation=2, bias=True)
        self.summary = nn.Sequential(nn.Linear(outputs, 32), nn.ReLU())
        self.scores = nn.Linear(32, 2 * outputs, bias=False)
        nn.init.uniform_(self.scores.weight)

    def forward(self, x: Tensor) -> Tensor:
        near, far = self.near(x), self.far(x)
        scores = self.scores(self.summary((near + far).mean((2, 3))))  # (B, 2C)
        first, second = scores[:, :, None, None].chunk(2, 1)
        return far + (first - second).sigmoid() * (near - far)  # a softmax over two branches


def selective(inputs: int, outputs: int, hidden: int | None = None) -> nn.Sequential:
    hidden = hidden or outputs
    return nn.Sequential(SelectiveKernel(inputs, hidden), SelectiveKernel(hidden, outputs))


class Decoder(nn.Module):
    """A U-Net decoder whose stages also read the next deeper encoder map: "up-concatenation"."""

    def __init__(self, w: int) -> None:
        super().__init__()
        self.up = double(aligned=True)
        self.at8, self.at4 = selective(16 * w, 4 * w, 8 * w), selective(16 * w, 2 * w, 4 * w)
        self.at2, self.at1 = selective(8 * w, w, 2 * w), selective(4 * w, w)
        self.head = nn.Conv2d(w, 1, 1)

    def forward(self, x1: Tensor, x2: Tensor, x3: Tensor, x4: Tensor, x5: Tensor) -> Tensor:
        up = self.up
        x = self.at8(torch.cat([x4, up(x5)], 1))  # (B, 4W, /8)
        x = self.at4(torch.cat([up(x4), x3, up(x)], 1))  # (B, 2W, /4)
        x = self.at2(torch.cat([up(x), x2, up(x3)], 1))  # (B, W, /2)
        return self.head(self.at1(torch.cat([up(x), x1, up(x2)], 1)))  # (B, 1, /1)


class Constraint(nn.Module):
    """A small U-Net that finds the boundary of the predicted area."""

    def __init__(self, w: int) -> None:
        super().__init__()
        self.encoder = Encoder([1, w, 2 * w, 2 * w])
        self.up = double(aligned=True)
        self.at2, self.at1 = DoubleBlock(4 * w, w), DoubleBlock(2 * w, w)
        self.head = nn.Conv2d(w, 1, 1)

    def forward(self, area: Tensor) -> Tensor:
        x1, x2, x3 = self.encoder(area)
        x = self.at2(torch.cat([x2, self.up(x3)], 1))
        return self.head(self.at1(torch.cat([x1, self.up(x)], 1)))


class SFA(nn.Module):
    title = "SFA"

    def __init__(self, width: PositiveInt = 64) -> None:
        super().__init__()
        self.encoder = Encoder([3, *(n * width for n in (1, 2, 4, 8, 8))], selective)
        self.area, self.boundary = Decoder(width), Decoder(width)
        self.constraint = Constraint(width)

    def forward(self, images: Tensor) -> Output:
        maps = self.encoder(images)  # at /1 to /16
        area = self.area(*maps)
        return Output(area.float(), edge=self.boundary(*maps), outline=self.constraint(area))
