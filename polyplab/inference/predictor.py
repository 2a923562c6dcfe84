"""A trained network as a function from a frame to a probability map."""

import hashlib
import math
import re
import uuid
from collections.abc import Sequence
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

import cv2
import numpy as np

from polyplab.data.io import resize_frame
from polyplab.data.view import View, find_view
from polyplab.errors import PolyplabError
from polyplab.files import find_run, user_path
from polyplab.inference.findings import Finding, drop_specks, regions

if TYPE_CHECKING:
    from torch import nn

GRAPH = "graph.onnx"  # beside shipped weights, so that one copy of them serves both runtimes
HALF = 128  # the first grey level that counts as polyp
NEVER = -80  # a logit whose probability rounds to 0, and whose exponential is still finite


class Predictor:
    """`model` is the name of shipped weights, a run folder, or a file from `polyplab export`.

    A frame whose presence score is under `threshold` gets an empty mask. `view` is "auto" to find
    the endoscopic view, "whole", or its left, top, width and height in pixels.

    It takes one frame at a time, in fp32, so that no map depends on the other frames. Shipped
    weights run in ONNX Runtime on the CPU, unless another `device` is named.
    """

    def __init__(
        self,
        model: str | Path = "polyplab_fast",
        device: str | None = None,
        threshold: float = 0.5,
        view: str | Sequence[int] = "auto",
    ) -> None:
        if not 0 <= threshold <= 1:
            raise PolyplabError(f"a threshold lies between 0 and 1, not {threshold}")
        self.view = view.replace(" ", "") if isinstance(view, str) else ",".join(map(str, view))
        if not re.fullmatch(r"auto|whole|[0-9]+,[0-9]+(,0*[1-9][0-9]*){2}", self.view):
            raise PolyplabError(
                f"a view is auto, whole, or LEFT,TOP,WIDTH,HEIGHT in pixels, not {view!r}"
            )
        self.threshold, self._lock = float(threshold), Lock()
        exported = Path(model).suffix.lower() == ".onnx"
        path = user_path(model) if exported else find_run(model)
        if exported and not path.is_file():
            raise PolyplabError(f"{model}: no such file")
        graph, weights = (path, None) if exported else (path / GRAPH, path / "weights.safetensors")
        if exported or (device in (None, "cpu") and graph.exists()):
            from polyplab.inference.onnx_runtime import load  # and torch is never imported

            self.network, self.size = load(graph, weights)
        else:
            from polyplab.inference.torch_runtime import prepare
            from polyplab.training.runs import Run

            run = Run.open(path)
            self.size = run.recipe.input_size
            self.network = prepare(run.model(), self.size, device)
        self.name, self.run = path.resolve().name, "" if exported else str(path.resolve())
        files = [weights, path / "run.json"] if weights else [graph]
        self.fingerprint = hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()

    @classmethod
    def of(cls, model: "nn.Module", size: int, device: str | None = None) -> "Predictor":
        """For a network in memory. It takes frames whole, as training does."""
        from polyplab.inference.torch_runtime import prepare

        predictor = cls.__new__(cls)
        predictor.threshold, predictor.view, predictor._lock = 0.5, "whole", Lock()
        predictor.network, predictor.size = prepare(model, size, device), size
        predictor.name, predictor.run = type(model).__name__, ""
        predictor.fingerprint = uuid.uuid4().hex  # it counts as a model of its own
        return predictor

    def view_of(self, *frames: np.ndarray) -> View:
        """The part of a frame that the network sees. Several frames of a video share one."""
        if self.view == "auto":
            return find_view(*frames)
        if self.view == "whole":
            return View.whole(frames[0])
        left, top, width, height = map(int, self.view.split(","))
        rows, columns = frames[0].shape[:2]
        if left + width > columns or top + height > rows:
            raise PolyplabError(f"the view {self.view} does not fit a frame of {columns}x{rows}")
        return View((left, top, width, height))

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        """The probability of polyp as uint8 (H, W), at the frame's size and never stretched."""
        view, logits, presence = self._run(frame, None)
        return view.place(_grey(logits, presence), frame)

    def mask(self, frame: np.ndarray) -> np.ndarray:
        """The polyps as bool (H, W)."""
        view, logits, presence = self._run(frame, None)
        return view.place(self._decide(logits, presence)[0], frame)

    def find(self, frame: np.ndarray, view: View | None = None) -> Finding:
        """The map, the mask, the presence score and the regions, from one pass of the network.

        For a frame of a video, pass the `view` that `view_of` found for the whole video.
        """
        view, logits, presence = self._run(frame, view)
        marked, score = self._decide(logits, presence)
        mask, probability = view.place(marked, frame), view.place(_grey(logits, presence), frame)
        return Finding(probability, mask, score, regions(probability, mask, view), view)

    def _run(self, frame: np.ndarray, view: View | None) -> tuple[View, np.ndarray, float | None]:
        """The view, the logits at its size, and the presence head's score if there is one."""
        array = isinstance(frame, np.ndarray)
        if not (array and frame.dtype == np.uint8 and frame.shape[2:] == (3,) and frame.size):
            found = f"{frame.dtype} {frame.shape}" if array else type(frame).__name__
            raise PolyplabError(
                f"a frame must be a uint8 RGB array (H, W, 3), not {found}; "
                "polyplab.data.io.read_image gives one"
            )
        view = view or self.view_of(frame)
        small = resize_frame(view.crop(frame), self.size, self.size)
        with self._lock:  # a user's network may keep state
            logits, presence = self.network(small)
        if not (np.isfinite(logits).all() and np.isfinite(presence or 0)):
            raise PolyplabError("the network's output is not finite; its weights are damaged")
        logits = cv2.resize(logits, view.box[2:], interpolation=cv2.INTER_LINEAR)
        if view.inside is not None:
            np.copyto(logits, NEVER, where=view.inside == 0)
        return view, logits, presence

    def _decide(self, logits: np.ndarray, presence: float | None) -> tuple[np.ndarray, float]:
        """The mask and the presence score.

        Masks are cut at probability 0.5. Without a presence head the score is the map's peak, and
        a map whose peak lies between the threshold and 0.5 is cut at the threshold instead.
        """
        cut = 0.0
        if presence is None:
            presence = 1 / (1 + math.exp(-max(float(logits.max()), NEVER)))
            if 0 < self.threshold <= presence < 0.5:
                cut = math.log(self.threshold / (1 - self.threshold))
        if presence < self.threshold:
            return np.zeros(logits.shape, bool), presence
        return drop_specks(logits >= cut), presence


def _grey(logits: np.ndarray, presence: float | None) -> np.ndarray:
    """255 times the sigmoid, as uint8. For speed it overwrites the logits.

    A network with a presence head outlines its best guess even in a frame without a polyp. So no
    pixel is given a higher probability than the frame as a whole.
    """
    odds = cv2.exp(np.negative(logits, out=logits).clip(max=-NEVER, out=logits), logits)
    grey = cv2.convertScaleAbs(np.divide(255, np.add(odds, 1, out=odds), out=odds))
    return grey if presence is None else np.minimum(grey, round(255 * presence), out=grey)
