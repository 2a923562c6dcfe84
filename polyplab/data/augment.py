"""Augmentation of whole batches, on the device that trains.

A *view* is what one training step sees of a frame: a warped and recoloured crop of it.
"""

import math
from collections.abc import Sequence
from typing import Self

import torch
import torch.nn.functional as F
from pydantic import BaseModel, Field, PositiveInt
from torch import Tensor

from polyplab.data.corruptions import blur, highlights, illumination, noise
from polyplab.hardware import send

FINAL_SHARE = 0.15  # the last part of a run, in which `Augment.final_chance` holds


def _uniform(low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * torch.rand(shape)


def _draw(low: float, high: float, like: Tensor, channels: int = 1) -> Tensor:
    """One number for each item of `like`, or each item and channel, ready to broadcast."""
    values = _uniform(low, high, len(like), channels, *[1] * (like.ndim - 2))
    return send(values, like.device)


def _chance(probability: float, like: Tensor) -> Tensor:
    return _draw(0, 1, like) < probability


def _warp(batch: Tensor, theta: Tensor, size: int) -> Tensor:
    grid = F.affine_grid(theta, [len(batch), 1, size, size], align_corners=False)
    return F.grid_sample(batch, grid, align_corners=False)


def _loses_polyp(batch: Tensor, theta: Tensor, least: float) -> Tensor:
    """Whether each view shows less than the share `least` of its frame's polyp, (B, 1, 1)."""
    masks = batch[:, 3:]
    view_area = (theta[:, 0, 0] * theta[:, 1, 1] - theta[:, 0, 1] * theta[:, 1, 0]).abs()
    shown = _warp(masks, theta, 96).mean((1, 2, 3)) * view_area
    return (shown < least * masks.mean((1, 2, 3)))[:, None, None]


def _quarter_turns(theta: Tensor) -> Tensor:
    """Swap x and y in half of the views. With both flips, that gives all eight orientations."""
    return torch.where(_chance(0.5, theta), theta[:, :, [1, 0, 2]], theta)


def _close_views(batch: Tensor, theta: Tensor) -> Tensor:
    """Views a third to two thirds as wide as `theta`'s, (B, 2, 3).

    Three in four are the widest polyp-free one of 24, if there is one. The rest are taken as
    they come, so that closeness alone does not tell a network that there is no polyp.
    """
    n, tries = len(batch), 24
    side = _uniform(1 / 3, 2 / 3, n, tries, 1, 1)
    centre = (1 - side) * _uniform(-1, 1, n, tries, 2, 1)
    side, centre = (send(x, batch.device) for x in (side, centre))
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


def _pasted(views: Tensor, chance: float) -> Tensor:
    """Give each polyp-free view a patch in the shape of the previous view's polyp, often shrunk.

    With this chance the patch is the polyp. Otherwise it is tissue from elsewhere in that view, so
    that the seam of a patch says nothing about what is in it.
    """
    n = len(views)
    scale, centre = torch.eye(2) * _uniform(1, 2.5, n, 1, 1), _uniform(-0.6, 0.6, n, 2, 1)
    theta = send(torch.cat([scale, centre], 2), views.device)
    donors = views.roll(1, 0)
    polyps, is_polyp = _warp(donors, theta, views.shape[-1]), _chance(chance, views)
    shape, patches = polyps[:, 3:], torch.where(is_polyp, polyps, donors.flip(2, 3))
    lit = (views[:, :1] > 0.1) & (patches[:, :1] > 0.1)  # neither shows its black border there
    usable = lit & (is_polyp | (patches[:, 3:] == 0))
    one = torch.ones(n, 1, 1, 1, device=views.device)
    alpha = blur(shape * usable, 0.3 * one)
    # Match the colours around the patch, and not in it, so that a polyp keeps its contrast.
    around = (blur(shape, 2 * one) - shape).clamp(min=0) * lit
    here, there = ((x[:, :3] * around).sum((2, 3), keepdim=True) + 1 for x in (views, patches))
    recoloured = (patches[:, :3] * here / there).clamp(max=1)
    patches = torch.cat([recoloured, shape * is_polyp], 1)
    polyp_free = views[:, 3:].amax((2, 3), keepdim=True) == 0
    return torch.lerp(views, patches, alpha * polyp_free)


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
    quarter_turns: bool = False  # with `flip`, all eight orientations are equally likely
    rotate: float = Field(default=0, ge=0, le=180)  # degrees
    crop: float = Field(default=0, ge=0, lt=1)  # share of each side cut away
    zoom: float = Field(default=0, ge=0, lt=1)  # the view is 1 - zoom to 1 + zoom times as wide
    stretch: float = Field(default=0, ge=0, lt=1)  # the same, for the width alone
    shift: float = Field(default=0, ge=0, le=1)  # share of each side
    # A view that shows less than this share of the polyp is replaced by the whole frame.
    keep_polyp: float = Field(default=0, ge=0, le=1)
    # (height, width) by data set, "*" for the others: resize to this, then crop the input size
    canvas: dict[str, tuple[PositiveInt, PositiveInt]] = {}
    colour: float = Field(default=0, ge=0, le=0.6)  # brightness, contrast, saturation and tint
    gamma: float = Field(default=0, ge=0, le=1)  # values are raised to exp(-gamma) to exp(gamma)
    defocus: float = Field(default=0, ge=0, le=1)  # chance of a mild blur
    exchange: float = Field(default=0, ge=0, le=1)  # chance of another image's colour statistics
    # The chance of each of uneven light, highlights, blur and noise; most are mild
    artefacts: float = Field(default=0, ge=0, le=1)
    mix: float = Field(default=0, ge=0, le=1)  # chance of a rectangle from another view
    mosaic: float = Field(default=0, ge=0, le=1)  # chance of four views in one: smaller polyps
    # Every benchmark frame has a polyp. These teach a network that most real frames have none.
    close_up: float = Field(default=0, ge=0, le=1)  # chance of a close view, mostly polyp-free
    blank: float = Field(default=0, ge=0, le=1)  # chance of a black, white or blurred-out view
    paste: float = Field(default=0, ge=0, le=1)  # chance that a polyp-free view is given a polyp

    # The chance that a view's geometry is varied, and separately its colour. The other views are
    # only flipped and turned by quarters, so the network also learns frames as it will meet them.
    chance: float = Field(default=1, ge=0, le=1)
    final_chance: float | None = Field(default=None, ge=0, le=1)  # `chance` as the run ends

    def at(self, progress: float) -> Self:
        """The augmentation when this share of the run is done."""
        if self.final_chance is None or progress < 1 - FINAL_SHARE:
            return self
        return self.model_copy(update={"chance": self.final_chance})

    def source_size(self, size: int) -> tuple[int, int]:
        """The size at which to keep the frames that views of `size` are cut from."""
        heights, widths = zip((size, size), *self.canvas.values(), strict=True)
        return max(heights), max(widths)

    def __call__(self, batch: Tensor, size: int, datasets: Sequence[str]) -> tuple[Tensor, Tensor]:
        """RGB and mask, (B, 4, H, W) in [0, 1], to images (B, 3, size, size) and masks."""
        theta = send(self._view(size, datasets), batch.device)
        if self.chance < 1 or self.keep_polyp:
            whole = send(Augment(flip=self.flip)._view(size, datasets), batch.device)
            varied = _chance(self.chance, theta) & ~_loses_polyp(batch, theta, self.keep_polyp)
            theta = torch.where(varied, theta, whole)
        if self.quarter_turns:
            theta = _quarter_turns(theta)
        if self.close_up:
            theta = torch.where(_chance(self.close_up, theta), _close_views(batch, theta), theta)
        warped = _warp(batch, theta, size)
        if self.paste:
            warped = _pasted(warped, self.paste)
        if self.mosaic:
            warped = torch.where(_chance(self.mosaic, warped), _mosaics(warped), warped)
        images, masks = self._recolour(warped[:, :3]), warped[:, 3:] > 0.5
        if self.defocus:
            images = blur(images, _draw(0, 0.4, images) * _chance(self.defocus, images))
        if self.chance < 1:
            images = torch.where(_chance(self.chance, images), images, warped[:, :3])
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
        if self.stretch:
            window[:, 0] *= _uniform(1 - self.stretch, 1 + self.stretch, n)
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
        images = images.clamp(0, 1)
        return images ** _draw(-self.gamma, self.gamma, images).exp() if self.gamma else images
