"""The networks that the two papers compare with."""

from torch import nn

BASELINES: dict[str, type[nn.Module]] = {}
