"""The networks. Each maps ImageNet-normalised RGB, (B, 3, H, W), to an `Output`."""

from polyplab.models.output import Output
from polyplab.models.registry import create_model, list_models

__all__ = ["Output", "create_model", "list_models"]
