"""Augmentation of whole batches, on the device that trains."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from pydantic import BaseModel, Field, PositiveInt
from torch import Tensor


def _uniform(low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * torch.rand(shape)


class Augment(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """What to vary, and by how much at most. The defaults change nothing.

    All geometry is one affine warp of image and mask together; what it brings in from outside
    the frame is black. Random numbers come from torch's CPU generator, whatever the device.
    """

    flip: bool = False  # left-right and up-down, each half the time
    rotate: float = Field(default=0, ge=0, le=180)  # degrees
    crop: float = Field(default=0, ge=0, lt=1)  # share of each side cut away
    zoom: float = Field(default=0, ge=0, lt=1)  # the view is 1 - zoom to 1 + zoom times as wide
    shift: float = Field(default=0, ge=0, le=1)  # share of each side
    # (height, width) by data set, "*" for the others: resize to this, then crop the input size
    canvas: dict[str, tuple[PositiveInt, PositiveInt]] = {}
    colour: float = Field(default=0, ge=0, le=0.6)  # brightness, contrast, saturation and tint
    exchange: float = Field(
        default=0, ge=0, le=1
    )  # chance of taking another image's colour statistics

    def source_size(self, size: int) -> tuple[int, int]:
        """The size at which to keep the frames that views of `size` are cut from."""
        heights, widths = zip((size, size), *self.canvas.values(), strict=True)
        return max(heights), max(widths)

    def __call__(self, batch: Tensor, size: int, datasets: Sequence[str]) -> tuple[Tensor, Tensor]:
        """RGB and mask, (B, 4, H, W) in [0, 1], to images (B, 3, size, size) and masks."""
        theta = self._view(size, datasets).to(batch.device, non_blocking=True)
        grid = F.affine_grid(theta, [len(batch), 4, size, size], align_corners=False)
        warped = F.grid_sample(batch, grid, align_corners=False)
        return self._recolour(warped[:, :3]), (warped[:, 3:] > 0.5).float()

    def _view(self, size: int, datasets: Sequence[str]) -> Tensor:
        """For each image, the affine map from the view to the frame, (B, 2, 3)."""
        n = len(datasets)
        other = self.canvas.get("*", (size, size))
        canvas = torch.tensor([self.canvas.get(name, other) for name in datasets]).flip(1)
        window = size / canvas * _uniform(1 - self.crop, 1, n, 1)  # (B, 2): share of x and y
        centre = ((1 - window).abs() + 2 * self.shift) * _uniform(-1, 1, n, 2)
        angle = _uniform(-1, 1, n) * math.radians(self.rotate)
        turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(n, 2, 2)
        mirror = torch.where((torch.rand(n, 1, 2) < 0.5) & self.flip, -1.0, 1.0)
        zoom = _uniform(1 - self.zoom, 1 + self.zoom, n, 1, 1)
        return torch.cat([window[:, :, None] * turn * mirror * zoom, centre[:, :, None]], 2)

    def _recolour(self, images: Tensor) -> Tensor:
        def draw(low: float, high: float, channels: int = 1) -> Tensor:
            values = _uniform(low, high, len(images), channels, 1, 1)
            return values.to(images.device, non_blocking=True)

        if self.exchange:  # after Wei et al. 2021, in RGB: colour must not predict the polyp
            std, mean = torch.std_mean(images, (2, 3), keepdim=True)
            swapped = (images - mean) * (std.roll(1, 0) / (std + 1e-3)) + mean.roll(1, 0)
            images = torch.where(draw(0, 1) < self.exchange, swapped, images)
        if c := self.colour:
            grey = images.mean(1, keepdim=True)
            images = torch.lerp(grey, images, draw(1 - 1.5 * c, 1 + c))  # saturation
            level = grey.mean((2, 3), keepdim=True)
            images = torch.lerp(level, images, draw(1 - c, 1 + c))  # contrast
            images = images * (draw(1 - c, 1 + c) * draw(1 - c / 3, 1 + c / 3, 3))  # light, tint
        return images.clamp(0, 1)
