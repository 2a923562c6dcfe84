"""From frames to masks. torch is imported only once a model needs it."""

from polyplab.inference.files import predict
from polyplab.inference.predictor import Predictor

__all__ = ["Predictor", "predict"]
