"""SegNet: Badrinarayanan et al. 2017, "A Deep Convolutional Encoder-Decoder Architecture".

No feature passes from encoder to decoder, only the positions of each pool's maxima.
"""

import torch.nn.functional as F
from torch import Tensor, nn

from polyplab.models.backbone import check_sides, vgg
from polyplab.models.blocks import ConvBNReLU
from polyplab.models.output import Output


def with_batch_norm(block: nn.Sequential) -> nn.Sequential:
    """A VGG block, with batch norm after each convolution if it has none."""
    if isinstance(block[1], nn.BatchNorm2d):
        return block
    convolutions = [layer for layer in block if isinstance(layer, nn.Conv2d)]
    units = [(c, nn.BatchNorm2d(c.out_channels), nn.ReLU(inplace=True)) for c in convolutions]
    return nn.Sequential(*(layer for unit in units for layer in unit))


def mirrored(block: nn.Sequential) -> nn.Sequential:
    """The block's layers in reverse. The one that read the image gives the logits."""
    widths = [(c.out_channels, c.in_channels) for c in block if isinstance(c, nn.Conv2d)]
    layers = [
        nn.Conv2d(a, 1, 3, padding=1) if b == 3 else ConvBNReLU(a, b, bias=True) for a, b in widths
    ]
    return nn.Sequential(*reversed(layers))


class SegNet(nn.Module):
    """`backbone` is a VGG, with or without batch norm."""

    title = "SegNet"

    def __init__(self, backbone: str = "vgg16.tv_in1k", pretrained: bool = False) -> None:
        super().__init__()
        blocks, _ = vgg(backbone, pretrained)
        self.backbone = nn.ModuleList(map(with_batch_norm, blocks))
        self.decoder = nn.ModuleList(map(mirrored, reversed(blocks)))

    def forward(self, images: Tensor) -> Output:
        check_sides(images)
        x, maxima = images, []
        for block in self.backbone:  # to (B, 512, /32)
            x, positions = F.max_pool2d(block(x), 2, return_indices=True)
            maxima.append(positions)
        for block in self.decoder:  # to (B, 1, /1)
            x = block(F.max_unpool2d(x, maxima.pop(), (2, 2)))
        return Output(x.float())
