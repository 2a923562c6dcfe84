"""Polyp-PVT: Dong et al. 2021, "Polyp Segmentation with Pyramid Vision Transformers"."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from polyplab.models.backbone import Backbone
from polyplab.models.baselines.partial_decoder import ConvBN, PartialDecoder
from polyplab.models.blocks import AdaptiveAverage, resize
from polyplab.models.output import Output


class CamouflageIdentification(nn.Module):
    """Channel attention, then spatial attention, on E2; the result is (B, 32, /8)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(1, channels // 16)
        self.mlp = nn.Sequential(
            nn.Linear(channels, hidden, bias=False),
            nn.ReLU(),
            nn.Linear(hidden, channels, bias=False),
        )
        self.spatial = nn.Conv2d(2, 1, 7, padding=3, bias=False)
        self.reduce = ConvBN(channels, 32, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = x * (self.mlp(x.mean((2, 3))) + self.mlp(x.amax((2, 3)))).sigmoid()[:, :, None, None]
        x = x * self.spatial(torch.stack([x.mean(1), x.amax(1)], 1)).sigmoid()
        return F.interpolate(self.reduce(x), scale_factor=0.5, mode="bilinear", align_corners=True)


class SimilarityAggregation(nn.Module):
    """Gather the pixels into 16 nodes, let those exchange features, and spread them back."""

    def __init__(self) -> None:
        super().__init__()
        self.state, self.projection = nn.Conv2d(32, 16, 1), nn.Conv2d(32, 16, 1)
        self.across_nodes = nn.Linear(16, 16)
        self.across_channels = nn.Linear(16, 16, bias=False)
        self.extend = nn.Conv2d(16, 32, 1, bias=False)

    def forward(self, fused: Tensor, detail: Tensor) -> Tensor:
        projection = self.projection(fused)  # (B, 16, /8)
        masked = projection * detail.softmax(1)[:, 1:2]
        anchors = AdaptiveAverage(6)(masked)[:, :, 1:-1, 1:-1].flatten(2)  # (B, 16, nodes)
        assignment = (anchors.mT @ projection.flatten(2)).softmax(1)  # (B, nodes, pixels)
        nodes = self.state(fused).flatten(2) @ assignment.mT  # (B, 16, nodes)
        nodes = self.across_channels((self.across_nodes(nodes) - nodes).mT).relu().mT
        return fused + self.extend((nodes @ assignment).unflatten(2, fused.shape[-2:]))


class PolypPVT(nn.Module):
    """The prediction is the sum of the two side outputs."""

    title = "Polyp-PVT"

    def __init__(self, backbone: str = "pvt_v2_b2.in1k", pretrained: bool = False) -> None:
        super().__init__()
        stochastic_depth = {"drop_path_rate": 0.1} if backbone.startswith("pvt") else {}
        self.backbone = Backbone(backbone, pretrained, **stochastic_depth)
        c2, *deeper = self.backbone.channels[1:]
        self.reduce = nn.ModuleList(ConvBN(c, 32, 1) for c in deeper)
        self.fusion = PartialDecoder(32)
        self.camouflage = CamouflageIdentification(c2)
        self.similarity = SimilarityAggregation()
        self.fused_head, self.head = nn.Conv2d(32, 1, 1), nn.Conv2d(32, 1, 1)

    def forward(self, images: Tensor) -> Output:
        e2, *deeper = self.backbone(images)[1:]
        fused = self.fusion(*(f(e) for f, e in zip(self.reduce, deeper, strict=True)))
        aggregated = self.similarity(fused, self.camouflage(e2))  # both (B, 32, /8)
        first, second = self.fused_head(fused).float(), self.head(aggregated).float()
        return Output(resize(first + second, images), (second, first))
