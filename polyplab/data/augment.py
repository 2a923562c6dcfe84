"""Augmentation of whole batches, on the device that trains."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from pydantic import BaseModel, Field, PositiveInt
from torch import Tensor

from polyplab.data.corruptions import blur, highlights, illumination, noise


def _uniform(low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * torch.rand(shape)


def _draw(low: float, high: float, like: Tensor, channels: int = 1) -> Tensor:
    """One number for each item of `like`, or each item and channel, ready to broadcast."""
    values = _uniform(low, high, len(like), channels, *[1] * (like.ndim - 2))
    return values.to(like.device, non_blocking=True)


def _chance(probability: float, like: Tensor) -> Tensor:
    return _draw(0, 1, like) < probability


def _warp(batch: Tensor, theta: Tensor, size: int) -> Tensor:
    grid = F.affine_grid(theta, [len(batch), 1, size, size], align_corners=False)
    return F.grid_sample(batch, grid, align_corners=False)


def _close_views(batch: Tensor, theta: Tensor) -> Tensor:
    """Views a third to two thirds as wide as `theta`'s, (B, 2, 3).

    Three in four are the widest polyp-free one of 24, if there is one. The rest are taken as
    they come, so that closeness alone does not tell a network that there is no polyp.
    """
    n, tries = len(batch), 24
    side = _uniform(1 / 3, 2 / 3, n, tries, 1, 1)
    centre = (1 - side) * _uniform(-1, 1, n, tries, 2, 1)
    side, centre = (x.to(batch.device, non_blocking=True) for x in (side, centre))
    views = torch.cat([theta[:, None, :, :2] * side, centre], 3)  # (B, tries, 2, 3)
    near_polyp = F.adaptive_max_pool2d(batch[:, 3:], 32).repeat_interleave(tries, 0)
    free = _warp(near_polyp, views.flatten(0, 1), 32).view(n, tries, -1).amax(2) == 0
    best = (free * side.flatten(1)).argmax(1) * _chance(3 / 4, free)[:, 0]
    return views[torch.arange(n, device=batch.device), best]


def _rectangles(views: Tensor) -> Tensor:
    """For each view, (B, 1, H, W), a rectangle that may reach over its edges."""
    place = torch.linspace(0, 1, views.shape[-1], device=views.device)
    y, x = ((place - _draw(0, 1, views)).abs() < _draw(0.25, 0.5, views) for _ in range(2))
    return y.mT & x


def _mosaics(views: Tensor) -> Tensor:
    """Each view at half its size, tiled with the three before it."""
    a, b, c, d = (F.avg_pool2d(views, 2).roll(shift, 0) for shift in range(4))
    return torch.cat([torch.cat([a, b], 3), torch.cat([c, d], 3)], 2)


def _blanks(views: Tensor) -> Tensor:
    """The views blurred past recognition, a third each faded towards black and towards white."""
    cells = F.adaptive_avg_pool2d(views, 2 ** int(torch.randint(4, ())))
    blurred = F.interpolate(cells, views.shape[-2:], mode="bicubic").clamp(0, 1)
    fade = _draw(-3, 3, views)  # black below -2, untouched from -1 to 1, white above 2
    return torch.lerp(blurred, (fade > 0).float(), (fade.abs() - 1).clamp(0, 1))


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
    exchange: float = Field(default=0, ge=0, le=1)  # chance of another image's colour statistics
    # The chance of each of uneven light, highlights, blur and noise; most are mild
    artefacts: float = Field(default=0, ge=0, le=1)
    mix: float = Field(default=0, ge=0, le=1)  # chance of a rectangle from another view
    mosaic: float = Field(default=0, ge=0, le=1)  # chance of four views in one: smaller polyps
    # Every benchmark frame has a polyp. These teach a network that most real frames have none.
    close_up: float = Field(default=0, ge=0, le=1)  # chance of a close view, mostly polyp-free
    blank: float = Field(default=0, ge=0, le=1)  # chance of a black, white or blurred-out view

    def source_size(self, size: int) -> tuple[int, int]:
        """The size at which to keep the frames that views of `size` are cut from."""
        heights, widths = zip((size, size), *self.canvas.values(), strict=True)
        return max(heights), max(widths)

    def __call__(self, batch: Tensor, size: int, datasets: Sequence[str]) -> tuple[Tensor, Tensor]:
        """RGB and mask, (B, 4, H, W) in [0, 1], to images (B, 3, size, size) and masks."""
        theta = self._view(size, datasets).to(batch.device, non_blocking=True)
        if self.close_up:
            theta = torch.where(_chance(self.close_up, theta), _close_views(batch, theta), theta)
        warped = _warp(batch, theta, size)
        if self.mosaic:
            warped = torch.where(_chance(self.mosaic, warped), _mosaics(warped), warped)
        images, masks = self._recolour(warped[:, :3]), warped[:, 3:] > 0.5
        if self.mix:  # CutMix (Yun et al. 2019)
            pasted = _rectangles(images) & _chance(self.mix, images)
            images, masks = (torch.where(pasted, x.roll(1, 0), x) for x in (images, masks))
        for spoil in (illumination, highlights, blur, noise) if self.artefacts else ():
            images = spoil(images, _draw(0, 1, images) ** 2 * _chance(self.artefacts, images))
        if self.blank:
            blank = _chance(self.blank, images)
            images, masks = torch.where(blank, _blanks(images), images), masks & ~blank
        return images, masks.float()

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
        if self.exchange:  # after Wei et al. 2021, in RGB: colour must not predict the polyp
            std, mean = torch.std_mean(images, (2, 3), keepdim=True)
            swapped = (images - mean) * (std.roll(1, 0) / (std + 1e-3)) + mean.roll(1, 0)
            images = torch.where(_chance(self.exchange, images), swapped, images)
        if c := self.colour:
            grey = images.mean(1, keepdim=True)
            images = torch.lerp(grey, images, _draw(1 - 1.5 * c, 1 + c, images))  # saturation
            level = grey.mean((2, 3), keepdim=True)
            images = torch.lerp(level, images, _draw(1 - c, 1 + c, images))  # contrast
            light, tint = _draw(1 - c, 1 + c, images), _draw(1 - c / 3, 1 + c / 3, images, 3)
            images = images * (light * tint)
        return images.clamp(0, 1)
