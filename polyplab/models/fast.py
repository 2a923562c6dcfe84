"""polyplab_fast: a real-time network, the light decoder on MobileNetV3."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from pydantic import FiniteFloat, PositiveFloat
from torch import Tensor, nn

from polyplab.models.backbone import Backbone
from polyplab.models.light import GAIN, LightDecoder
from polyplab.models.output import Output


class PresenceHead(nn.Module):
    """Says whether the place that the decoder finds most like a polyp really is one.

    It reads the encoder's features at that place alone, so the look of the frame as a whole
    tells it little. No gradient flows back into the decoder, which therefore only learns where.
    """

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.classify = nn.Sequential(
            nn.Dropout(0.2), nn.Linear(sum(channels), 64), nn.ReLU(), nn.Linear(64, 1)
        )
        self.peak_weight = nn.Parameter(torch.ones(()))

    def forward(self, features: Sequence[Tensor], logits: Tensor) -> Tensor:
        """Encoder maps at /16 and /32, and the decoder's logits at /8, to one logit a frame."""
        logits = logits.detach()
        attention = logits.flatten(1).softmax(1).view_as(logits)  # (B, 1, /8); it sums to 1
        pooled = []
        for feature in features:
            attention = 4 * F.avg_pool2d(attention, 2)  # half the size, and the same sum
            pooled.append((feature * attention).sum((2, 3)))  # (B, C)
        peak = logits.amax((1, 2, 3)) / GAIN
        return self.classify(torch.cat(pooled, 1))[:, 0].float() + self.peak_weight * peak


class FastNet(LightDecoder):
    title = "polyplab_fast"

    def __init__(
        self,
        backbone: str = "mobilenetv3_large_100.ra_in1k",
        pretrained: bool = False,
        offset: FiniteFloat = 0,
        sharpen: PositiveFloat = 1,
        gate: FiniteFloat = 0,
        presence: bool = False,
    ) -> None:
        encoder = Backbone(backbone, pretrained)
        super().__init__(encoder.channels[1:], offset, sharpen, gate)
        self.backbone = encoder
        self.presence = PresenceHead(encoder.channels[3:]) if presence else None

    def forward(self, images: Tensor) -> Output:
        encoded = self.backbone(images)[1:]  # at /4, /8, /16 and /32
        output = self.decode(encoded, images)
        if self.presence is None:
            return output
        return output._replace(presence=self.presence(encoded[2:], output.sides[0]))
