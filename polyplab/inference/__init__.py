"""From frames to probability maps."""

from polyplab.inference.predictor import Predictor

__all__ = ["Predictor"]
