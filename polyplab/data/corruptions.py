"""What spoils a real frame, as functions of a batch and a severity.

Images are RGB in [0, 1], (B, 3, H, W). Severity is (B, 1, 1, 1), from 0 (untouched) to 1. Sizes
are shares of the frame. Random numbers come from torch's generators.
"""

import zlib

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from polyplab.errors import PolyplabError


def _field(like: Tensor, cells: int) -> Tensor:
    """Smooth random values of about unit spread, (B, 1, H, W), with `cells` bumps a side."""
    coarse = torch.randn(len(like), 1, cells, cells, device=like.device)
    return F.interpolate(coarse, like.shape[-2:], mode="bicubic")


def noise(images: Tensor, severity: Tensor) -> Tensor:
    """Gaussian sensor noise, with a deviation of up to 0.12."""
    return (images + 0.12 * severity * torch.randn_like(images)).clamp(0, 1)


def blur(images: Tensor, severity: Tensor) -> Tensor:
    """Gaussian defocus, with a deviation of up to 2% of each side."""

    def along(n: int) -> Tensor:  # (B, 1, n, n)
        place = torch.arange(n, device=images.device) / n
        return (-0.5 * ((place[:, None] - place) / (0.02 * severity + 1e-6)) ** 2).softmax(-1)

    return along(images.shape[-2]) @ images @ along(images.shape[-1]).mT


def highlights(images: Tensor, severity: Tensor) -> Tensor:
    """White specular spots, in clusters, on up to about a tenth of the frame."""
    shine = _field(images, 40) + 0.6 * _field(images, 5)
    white = (4 * (shine - 3 + 1.9 * severity)).clamp(0, 1) * (severity > 0)
    return images + white * (1 - images)


def illumination(images: Tensor, severity: Tensor) -> Tensor:
    """Uneven light: broad regions darken or burn out, typically by up to a factor of two."""
    return (images * 2 ** (severity * (1.2 * _field(images, 3) - 0.4))).clamp(0, 1)


def colour_shift(images: Tensor, severity: Tensor) -> Tensor:
    """A wrong white balance in a random direction: a channel's gain moves by up to 60%."""
    tint = torch.randn(len(images), 3, 1, 1, device=images.device)
    tint = F.normalize(tint - tint.mean(1, keepdim=True), dim=1)
    return (images * (0.6 * severity * tint).exp()).clamp(0, 1)


def compression(images: Tensor, severity: Tensor) -> Tensor:
    """JPEG, whose quality halves with each quarter of severity: 48, 24, 12 and 6."""
    spoiled = images.clone()
    for image, level in zip(spoiled, severity.flatten().tolist(), strict=True):
        if level:
            bgr = (255 * image).round().byte().flip(0).permute(1, 2, 0).cpu().numpy()
            quality = round(96 / 2 ** (4 * level))
            _, jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])
            decoded = torch.from_numpy(np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR)))
            image.copy_(decoded.permute(2, 0, 1).flip(0) / 255)
    return spoiled


CORRUPTIONS = {
    "noise": noise,
    "blur": blur,
    "compression": compression,
    "highlights": highlights,
    "illumination": illumination,
    "colour shift": colour_shift,
}


def corrupt(frame: np.ndarray, kind: str, severity: float, name: str = "") -> np.ndarray:
    """A uint8 RGB frame, spoiled. Its `name` seeds the pattern, which severity only strengthens."""
    if kind not in CORRUPTIONS:
        raise PolyplabError(f"unknown corruption {kind!r}; choose from {', '.join(CORRUPTIONS)}")
    if not 0 <= severity <= 1:
        raise PolyplabError(f"a severity lies between 0 and 1, not {severity}")
    if frame.dtype != np.uint8 or frame.shape[2:] != (3,):
        raise PolyplabError(f"a frame is uint8 RGB (H, W, 3), not {frame.dtype} {frame.shape}")
    images = torch.from_numpy(frame.transpose(2, 0, 1).copy())[None] / 255
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(zlib.crc32(name.encode(errors="replace")))
        (image,) = CORRUPTIONS[kind](images, torch.full((1, 1, 1, 1), float(severity)))
    return cv2.merge(list((255 * image).round().byte().numpy()))
