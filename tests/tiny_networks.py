"""Networks as a user would write them, small enough to train in a test."""

import os
import signal

import torch
from torch import nn


class Tiny(nn.Module):
    def __init__(self, width=8, norm=True):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, width, 5, stride=2, padding=2),
            nn.BatchNorm2d(width) if norm else nn.Identity(),
            nn.ReLU(),
            nn.Dropout2d(0.1 if norm else 0),
            nn.Conv2d(width, 1, 3, padding=1),
        )

    def forward(self, images):
        return self.layers(images)


class Doomed(Tiny):
    """Fails in its n-th training pass, as FAIL="<how> <n>" says."""

    passes = 0

    def forward(self, images):
        how, at = os.environ.get("FAIL", "never 0").split()
        self.passes += self.training
        if self.passes == int(at):
            if how == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            elif how == "interrupt":
                raise KeyboardInterrupt
            elif how == "memory":
                torch.empty(2**60, dtype=torch.uint8)
            elif how == "nan":
                return super().forward(images) * torch.nan
        return super().forward(images)


class TwoClasses(nn.Conv2d):
    def __init__(self):
        super().__init__(3, 2, 1)


class Fussy(nn.Module):
    """Needs the usual memory layout for `view`, and two images for its pooled batch norm."""

    def __init__(self, widths=(4,), notes=None):
        super().__init__()
        self.conv, self.head = nn.Conv2d(3, widths[0], 3), nn.Conv2d(widths[0], 1, 1)
        self.norm = nn.BatchNorm2d(widths[0])

    def forward(self, images):
        x = self.conv(images)
        x = x.view(len(x) * 2, -1, *x.shape[2:]).flip(1).view(x.shape)
        return self.head(x + self.norm(x.mean((2, 3), keepdim=True)))
