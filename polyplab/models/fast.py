"""polyplab_fast: a real-time network, the light decoder on MobileNetV3."""

from pydantic import FiniteFloat, PositiveFloat
from torch import Tensor

from polyplab.models.backbone import Backbone
from polyplab.models.light import LightDecoder
from polyplab.models.output import Output


class FastNet(LightDecoder):
    title = "polyplab_fast"

    def __init__(
        self,
        backbone: str = "mobilenetv3_large_100.ra_in1k",
        pretrained: bool = False,
        offset: FiniteFloat = 0,
        sharpen: PositiveFloat = 1,
        gate: FiniteFloat = 0,
    ) -> None:
        encoder = Backbone(backbone, pretrained)
        super().__init__(encoder.channels[1:], offset, sharpen, gate)
        self.backbone = encoder

    def forward(self, images: Tensor) -> Output:
        return self.decode(self.backbone(images)[1:], images)
