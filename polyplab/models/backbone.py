"""Any timm feature pyramid, as the five maps E1 to E5 at /2 to /32."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from polyplab.errors import PolyplabError

STRIDES = (2, 4, 8, 16, 32)


def from_timm(name: str, pretrained: bool, **options: Any) -> nn.Module:
    import timm  # takes seconds, which reusing a finished run need not pay

    if not timm.is_model(name):
        raise PolyplabError(f"unknown backbone {name!r}; timm.list_models() has the names")
    try:
        return timm.create_model(name, pretrained, **options)
    except Exception as error:  # timm passes on whatever its downloader raises
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        if not pretrained:
            raise PolyplabError(f"backbone {name!r} could not be built ({cause})") from error
        raise PolyplabError(
            f"the pretrained weights of {name!r} could not be loaded ({cause}). Check the "
            "connection to huggingface.co, choose another backbone, or ask for a random "
            "start with pretrained=false"
        ) from error


def check_sides(images: Tensor) -> None:
    height, width = images.shape[-2:]
    if height % 32 or width % 32:
        raise PolyplabError(
            f"input sides must be multiples of 32: {height}x{width} could be "
            f"{-(-height // 32) * 32}x{-(-width // 32) * 32}"
        )


class Backbone(nn.Module):
    """A backbone that starts at /4 (ConvNeXt, PVT) gives its enlarged E2 as E1."""

    def __init__(self, name: str, pretrained: bool) -> None:
        super().__init__()
        options: dict[str, Any] = {"strict_img_size": False} if name.startswith("swin") else {}
        self.body = from_timm(name, pretrained, features_only=True, **options)
        info: Any = self.body.feature_info
        level = {stride: index for index, stride in enumerate(info.reduction())}
        if not set(STRIDES[1:]) <= set(level):
            raise PolyplabError(
                f"backbone {name!r} has features at strides {sorted(level)}; "
                "a pyramid at 4, 8, 16 and 32 is needed"
            )
        self.levels = [level.get(stride, level[4]) for stride in STRIDES]
        self.channels: list[int] = [info.channels()[index] for index in self.levels]

    def forward(self, images: Tensor) -> list[Tensor]:
        check_sides(images)
        maps = self.body(images)
        if getattr(self.body, "output_fmt", None) == "NHWC":
            maps = [x.permute(0, 3, 1, 2) for x in maps]
        features = [maps[index] for index in self.levels]
        if self.levels[0] == self.levels[1]:
            features[0] = F.interpolate(features[0], scale_factor=2, mode="bilinear")
        return features
