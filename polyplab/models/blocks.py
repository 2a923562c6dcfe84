"""Layers that several networks share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def resize(x: Tensor, like: Tensor) -> Tensor:
    """Bring `x` to the height and width of `like`, bilinearly."""
    size = like.shape[-2:]
    return x if x.shape[-2:] == size else F.interpolate(x, size, mode="bilinear")


def double(aligned: bool = False) -> nn.Upsample:
    """Bilinear x2 enlargement. `aligned` keeps the centres of the corner pixels in place."""
    return nn.Upsample(scale_factor=2, mode="bilinear", align_corners=aligned)


class AdaptiveAverage(nn.Module):
    """`nn.AdaptiveAvgPool2d(grid)` as two matrix products.

    On MPS, torch's own layer refuses an input whose sides are not multiples of the grid.
    """

    def __init__(self, grid: int) -> None:
        super().__init__()
        self.grid = grid

    def forward(self, x: Tensor) -> Tensor:
        return self._windows(x.shape[-2], x) @ x @ self._windows(x.shape[-1], x).T

    def _windows(self, side: int, like: Tensor) -> Tensor:
        """(grid, side): each row averages the pixels that one cell overlaps."""
        pixel = torch.arange(side, device=like.device)
        cell = torch.arange(self.grid, device=like.device)[:, None]
        overlaps = ((pixel + 1) * self.grid > cell * side) & (pixel * self.grid < (cell + 1) * side)
        return (overlaps / overlaps.sum(1, keepdim=True)).to(like.dtype)


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """y_i = sum_j softmax_j(q_i . k_j) v_j over pixels.

    query: (B, C, H, W); key: (B, C, h, w); value: (B, D, h, w); result: (B, D, H, W).
    """
    q, k, v = (
        x.flatten(2).mT.contiguous().view(x.shape[0], 1, -1, x.shape[1])
        for x in (query, key, value)
    )
    # On a CPU in bf16, plain matrix products are more than twice as fast as torch's fused kernel.
    # They store the attention weights, though, so they are used only up to 2 GB of those.
    pairs = q.shape[2] * k.shape[2]
    if q.is_cpu and q.dtype == torch.bfloat16 and 2**20 <= pairs <= 2**30 // len(q):
        y = torch.stack([_attend_in_blocks(*image) for image in zip(q, k, v, strict=True)])
    else:
        y = F.scaled_dot_product_attention(q, k, v, scale=1.0)  # (B, 1, HW, D)
    return y.squeeze(1).mT.unflatten(2, query.shape[-2:])


def _attend_in_blocks(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Attention within one image, for as many queries at a time as a CPU's cache holds."""
    return torch.cat([(block @ k.mT).softmax(-1) @ v for block in q.split(512, dim=1)], 1)


class ConvBNReLU(nn.Sequential):
    """A size-preserving convolution, batch norm and ReLU."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 3, dilation: int = 1, bias: bool = False
    ) -> None:
        padding = dilation * (kernel // 2)
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, padding=padding, dilation=dilation, bias=bias),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
        )


class DecoderBlock(nn.Sequential):
    """Two 3x3 layers through a quarter of the input width, then x2 enlargement."""

    def __init__(
        self, inputs: int, outputs: int, enlarge: nn.Module | None = None, bias: bool = True
    ) -> None:
        super().__init__(
            ConvBNReLU(inputs, inputs // 4, bias=bias),
            ConvBNReLU(inputs // 4, outputs, bias=bias),
            enlarge or double(),
        )


class Head(nn.Sequential):
    """A 3x3 layer, channel dropout and a 1x1 convolution to one logit map."""

    def __init__(self, inputs: int, hidden: int, bias: bool = True) -> None:
        super().__init__(
            ConvBNReLU(inputs, hidden, bias=bias), nn.Dropout2d(0.1), nn.Conv2d(hidden, 1, 1)
        )


class SqueezeExcite(nn.Module):
    """Rescale each channel by a gate computed from all channels' means (Hu et al. 2018)."""

    def __init__(self, channels: int, reduction: int = 16) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.Linear(channels, channels // reduction, bias=False),
            nn.ReLU(inplace=True),
            nn.Linear(channels // reduction, channels, bias=False),
            nn.Sigmoid(),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x.mean((2, 3)))[:, :, None, None]


class NonLocal(nn.Module):
    """x + W attend(theta x, phi c, g c) (Wang et al. 2018), where the context c defaults to x.

    W ends in a batch norm that starts at zero, so the block starts as the identity.
    """

    def __init__(self, channels: int, inner: int, context: int | None = None) -> None:
        super().__init__()
        self.query = nn.Conv2d(channels, inner, 1)
        self.key = nn.Conv2d(context or channels, inner, 1)
        self.value = nn.Conv2d(context or channels, inner, 1)
        norm = nn.BatchNorm2d(channels)
        nn.init.zeros_(norm.weight)
        self.project = nn.Sequential(nn.Conv2d(inner, channels, 1), norm)

    def keys_and_values(self, context: Tensor) -> tuple[Tensor, Tensor]:
        return self.key(context), self.value(context)

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        key, value = self.keys_and_values(x if context is None else context)
        return x + self.project(attend(self.query(x), key, value))
