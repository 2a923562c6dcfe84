"""A trained network as a function from a frame to a probability map."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from polyplab.data.io import resize_frame
from polyplab.errors import PolyplabError

if TYPE_CHECKING:
    from torch import nn

SHIPPED = Path(__file__).parents[1] / "weights"
GRAPH = "graph.onnx"  # beside shipped weights, so that one copy of them serves both runtimes
HALF = 128  # the first grey level that counts as polyp

# uint8 RGB (size, size, 3) to float32 logits (size, size)
Network = Callable[[np.ndarray], np.ndarray]


class Predictor:
    """`model` is the name of shipped weights, a run folder, or a file from `polyplab export`.

    It takes one frame at a time, in fp32, so that no map depends on the other frames. Shipped
    weights run in ONNX Runtime on the CPU, unless another `device` is named.
    """

    def __init__(self, model: str | Path = "polyplab_fast", device: str | None = None) -> None:
        path = Path(model) if Path(model).suffix.lower() == ".onnx" else find_run(model)
        if not path.is_dir() or (device in (None, "cpu") and (path / GRAPH).exists()):
            from polyplab.inference.onnx_runtime import load  # and torch is never imported

            self.network, self.size = load(path)
        else:
            from polyplab.inference.torch_runtime import prepare
            from polyplab.training.runs import Run

            run = Run.open(path)
            self.size = run.recipe.input_size
            self.network = prepare(run.model(), self.size, device)

    @classmethod
    def of(cls, model: "nn.Module", size: int, device: str | None = None) -> "Predictor":
        """For a network in memory."""
        from polyplab.inference.torch_runtime import prepare

        predictor = cls.__new__(cls)
        predictor.network, predictor.size = prepare(model, size, device), size
        return predictor

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        """The probability of polyp as uint8 (H, W), at the frame's size and never stretched."""
        logits = self._logits(frame)
        odds = cv2.exp(np.negative(logits, out=logits).clip(max=80, out=logits), logits)
        return cv2.convertScaleAbs(np.divide(255, np.add(odds, 1, out=odds), out=odds))

    def mask(self, frame: np.ndarray) -> np.ndarray:
        """Where the probability is at least a half, as bool (H, W)."""
        return self._logits(frame) >= 0

    def _logits(self, frame: np.ndarray) -> np.ndarray:
        array = isinstance(frame, np.ndarray)
        if not (array and frame.dtype == np.uint8 and frame.shape[2:] == (3,) and frame.size):
            found = f"{frame.dtype} {frame.shape}" if array else type(frame).__name__
            raise PolyplabError(
                f"a frame must be a uint8 RGB array (H, W, 3), not {found}; "
                "polyplab.data.io.read_image gives one"
            )
        logits = self.network(resize_frame(frame, self.size, self.size))
        if not np.isfinite(logits).all():
            raise PolyplabError("the network's output is not finite; its weights are damaged")
        return cv2.resize(logits, frame.shape[1::-1], interpolation=cv2.INTER_LINEAR)


def find_run(model: str | Path) -> Path:
    shipped = {path.name: path for path in SHIPPED.glob("*/")}
    if str(model) not in shipped and not Path(model).is_dir():
        raise PolyplabError(
            f"{model}: not a run folder, an .onnx file or shipped weights ({', '.join(shipped)}). "
            "`polyplab train` makes a run folder for any other network"
        )
    return shipped.get(str(model), Path(model))
