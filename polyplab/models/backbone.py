"""Any timm feature pyramid, as the five maps E1 to E5 at /2 to /32."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from polyplab.errors import PolyplabError

STRIDES = (2, 4, 8, 16, 32)
WITHOUT_WEIGHTS = "choose another backbone, or ask for a random start with pretrained=false"


def check_sides(images: Tensor, multiple: int = 32) -> None:
    height, width = images.shape[-2:]
    if height % multiple or width % multiple:
        raise PolyplabError(
            f"input sides must be multiples of {multiple}: {height}x{width} could be "
            f"{height + -height % multiple}x{width + -width % multiple}"
        )


def from_timm(name: str, pretrained: bool, advice: str = WITHOUT_WEIGHTS, **options: Any) -> Any:
    """A timm model. `advice` says what to do if its weights cannot be had."""
    import timm  # takes seconds, which reusing a finished run need not pay

    if not timm.is_model(name):
        raise PolyplabError(f"unknown backbone {name!r}; timm.list_models() has the names")
    try:
        return timm.create_model(name, pretrained, **options)
    except Exception as error:  # timm passes on whatever its downloader raises
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        if not pretrained:
            raise PolyplabError(f"backbone {name!r} could not be built ({cause})") from error
        if not timm.is_model_pretrained(name):  # `is_model` ignores the tag after the dot
            known = ", ".join(timm.list_pretrained(f"{name.partition('.')[0]}.*")) or "none"
            raise PolyplabError(
                f"timm has no pretrained weights called {name!r}; for this network it has: {known}"
            ) from error
        raise PolyplabError(
            f"the pretrained weights of {name!r} could not be loaded ({cause}). Check the "
            f"connection to huggingface.co, {advice}"
        ) from error


def vgg(
    name: str, pretrained: bool, advice: str = WITHOUT_WEIGHTS
) -> tuple[list[nn.Sequential], Any]:
    """A VGG's five blocks, without their pools, and its classifier if that is pretrained."""
    if not name.startswith("vgg"):
        raise PolyplabError(f"this network is built on a VGG, such as vgg16.tv_in1k, not {name!r}")
    options = {} if pretrained else {"mlp_ratio": 1 / 4096}  # spares drawing 120 M random numbers
    model = from_timm(name, pretrained, advice, **options)
    blocks = [nn.Sequential()]
    for layer in model.features[:-1]:
        if isinstance(layer, nn.MaxPool2d):
            blocks.append(nn.Sequential())
        else:
            blocks[-1].append(layer)
    return blocks, model.pre_logits if pretrained else None


class Backbone(nn.Module):
    """A backbone that starts at /4 (ConvNeXt, PVT) gives its enlarged E2 as E1."""

    def __init__(self, name: str, pretrained: bool, **options: Any) -> None:
        super().__init__()
        if name.startswith("swin"):
            options["strict_img_size"] = False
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

    @property
    def runs_in_stages(self) -> bool:
        """Whether timm offers it as a chain of layers with five distinct levels."""
        return hasattr(self.body, "return_layers") and self.levels[0] != self.levels[1]

    def in_stages(self, images: Tensor, after: nn.ModuleList) -> list[Tensor]:
        """E1 to E5, each passed through its module of `after` before the next stage reads it."""
        check_sides(images)
        taps = list(self.body.return_layers)
        ends = [taps[index] for index in self.levels]
        x, features = images, []
        for name, layer in self.body.items():
            x = layer(x)
            if name in ends:
                x = after[ends.index(name)](x)
                features.append(x)
        return features
