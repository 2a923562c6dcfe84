"""EFA-Net: Zhou et al., "Edge-aware Feature Aggregation Network for Polyp Segmentation".

Written from the paper, whose equation numbers the comments give; no code was ever released.
K is the width, and /4 is a quarter of the input's height and width.
"""

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from polyplab.models.backbone import Backbone
from polyplab.models.blocks import ConvBNReLU, resize
from polyplab.models.output import Output


class EGM(nn.Module):
    """Edge-aware guidance module (section 3.2): fine detail, filtered by deep semantics."""

    def __init__(self, c1: int, c2: int, c5: int, width: int) -> None:
        super().__init__()
        self.reduce2 = ConvBNReLU(c2, width, 1)
        self.reduce5 = ConvBNReLU(c5, width, 1)
        self.fuse12 = ConvBNReLU(c1 + width, width)
        self.fuse = ConvBNReLU(2 * width, width)
        self.head = nn.Conv2d(width, 1, 1)

    def forward(self, f1: Tensor, f2: Tensor, f5: Tensor) -> tuple[Tensor, Tensor]:
        f12 = self.fuse12(torch.cat([f1, self.reduce2(f2)], 1))  # (B, K, /4)
        fe = self.fuse(torch.cat([f12, resize(self.reduce5(f5), f12)], 1))  # Eq. 1
        return fe, self.head(fe)  # F_e (B, K, /4) and S_e (B, 1, /4)


class SCM(nn.Module):
    """Scale-aware convolution module (section 3.3): three dilations on one level."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.reduce1 = ConvBNReLU(channels, width, 1)
        self.reduce2 = ConvBNReLU(channels, width, 1)
        self.dilated = nn.ModuleList(ConvBNReLU(width, width, dilation=r) for r in (2, 4, 8))
        self.aggregate = ConvBNReLU(3 * width, width)
        self.shortcut = ConvBNReLU(width, width)
        self.fuse = ConvBNReLU(width, width)

    def forward(self, f: Tensor) -> Tensor:
        f1, f2 = self.reduce1(f), self.reduce2(f)  # (B, K, h, w) each
        e = torch.cat([branch(f1) for branch in self.dilated], 1)  # Eq. 2: (B, 3K, h, w)
        return self.fuse(self.aggregate(e) + self.shortcut(f2))  # Eq. 3: (B, K, h, w)


class PointwiseGate(nn.Sequential):
    """Eq. 4: sigmoid(P2(ReLU(P1(x)))), whose hidden layer has K/t channels."""

    def __init__(self, width: int, t: int = 4) -> None:
        super().__init__(
            nn.Conv2d(width, width // t, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(width // t, width, 1),
            nn.Sigmoid(),
        )


class CFM(nn.Module):
    """Cross-level fusion module (section 3.4), on two concatenated levels, (B, 2K, h, w)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(ConvBNReLU(2 * width, width) for _ in range(3))
        self.local_gate = PointwiseGate(width)
        self.global_gate = PointwiseGate(width)
        self.fuse = ConvBNReLU(3 * width, width)

    def forward(self, f_cat: Tensor) -> Tensor:
        f1, f2, f3 = (branch(f_cat) for branch in self.branches)  # (B, K, h, w) each
        w_local = self.local_gate(f1)  # Eq. 4: (B, K, h, w)
        w_global = self.global_gate(f2.mean((2, 3), keepdim=True))  # Eq. 4: (B, K, 1, 1)
        enhanced = [f1 * (w_local + 1), f2 * (w_global + 1)]  # Eq. 5
        return self.fuse(torch.cat([*enhanced, f3], 1))  # Eq. 6: (B, K, h, w)


class EFANet(nn.Module):
    """Setting `scm`, `cfm` or `egm` to False takes that module out, as in the paper's Table 5."""

    title = "EFA-Net"

    def __init__(
        self,
        backbone: str = "res2net50d.in1k",
        pretrained: bool = False,
        width: PositiveInt = 64,
        scm: bool = True,
        cfm: bool = True,
        egm: bool = True,
    ) -> None:
        super().__init__()
        self.backbone = Backbone(backbone, pretrained)
        channels = self.backbone.channels
        self.egm = EGM(channels[0], channels[1], channels[4], width) if egm else None
        self.scms = nn.ModuleList(
            SCM(c, width) if scm else ConvBNReLU(c, width, 1) for c in channels
        )
        self.cfms = nn.ModuleList(
            CFM(width) if cfm else ConvBNReLU(2 * width, width, 1) for _ in range(4)
        )
        self.heads = nn.ModuleList(
            nn.Sequential(
                ConvBNReLU(width, width), ConvBNReLU(width, width), nn.Conv2d(width, 1, 1)
            )
            for _ in range(4)
        )

    def forward(self, images: Tensor) -> Output:
        stem, f2, f3, f4, f5 = self.backbone(images)  # at /2, /4, /8, /16, /32
        f1 = F.max_pool2d(stem, 3, 2, 1)  # the paper's F1 has the size of F2
        levels = [scm(f) for scm, f in zip(self.scms, (f1, f2, f3, f4, f5), strict=True)]

        fused, x = [], levels[4]
        for i in (3, 2, 1, 0):  # from deep to shallow; each CFM reads the one before it
            x = self.cfms[i](torch.cat([resize(x, levels[i]), levels[i]], 1))
            fused.append(x)
        fused.reverse()  # (B, K) at /4, /4, /8, /16

        edge = None
        if self.egm is not None:
            fe, edge = self.egm(f1, f2, f5)
            weight = fe.sigmoid() + 1
            fused = [resize(x, fe) * weight for x in fused]  # Eq. 7: (B, K, /4)

        s1, *others = (head(x) for head, x in zip(self.heads, fused, strict=True))
        return Output(logits=resize(s1.float(), images), sides=tuple(others), edge=edge)
