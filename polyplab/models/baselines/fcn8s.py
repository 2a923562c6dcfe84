"""FCN-8s: Long et al. 2015, "Fully Convolutional Networks for Semantic Segmentation".

Every layer keeps its input's size, so nothing is cropped, and the fixed bilinear kernels are
plain resizing.
"""

from typing import Annotated

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from polyplab.models.backbone import check_sides, vgg
from polyplab.models.blocks import resize
from polyplab.models.output import Output


class FCN8s(nn.Module):
    """`backbone` is a VGG. Its classifier's first `width` units become convolutions."""

    title = "FCN-8s"

    def __init__(
        self,
        backbone: str = "vgg16.tv_in1k",
        pretrained: bool = False,
        width: Annotated[int, Field(ge=1, le=4096)] = 4096,
    ) -> None:
        super().__init__()
        blocks, classifier = vgg(backbone, pretrained)
        fc6, fc7 = nn.Conv2d(512, width, 7, padding=3), nn.Conv2d(width, width, 1)
        if classifier is not None:
            for ours, theirs in ((fc6, classifier.fc1), (fc7, classifier.fc2)):
                weight = theirs.weight[:width, : ours.in_channels]
                ours.load_state_dict({"weight": weight, "bias": theirs.bias[:width]})
        top = nn.Sequential(fc6, nn.ReLU(), nn.Dropout2d(0.5), fc7, nn.ReLU(), nn.Dropout2d(0.5))
        self.backbone = nn.ModuleList([*blocks, top])
        self.scores = nn.ModuleList(nn.Conv2d(channels, 1, 1) for channels in (256, 512, width))
        for parameter in self.scores.parameters():
            nn.init.zeros_(parameter)

    def forward(self, images: Tensor) -> Output:
        check_sides(images)
        *blocks, top = self.backbone
        pools = [images]  # pools[n] is at /2^n
        for block in blocks:
            pools.append(F.max_pool2d(block(pools[-1]), 2))
        x = self.scores[2](top(pools[5]))  # (B, 1, /32)
        x = resize(x, pools[4]) + self.scores[1](pools[4])
        x = resize(x, pools[3]) + self.scores[0](pools[3])
        return Output(resize(x.float(), images))
