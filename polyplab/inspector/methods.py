"""Where a frame's map comes from: a folder of maps or a network."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from polyplab.data.finder import Files
from polyplab.data.io import Maps, Masks, resize_frame
from polyplab.data.view import View
from polyplab.errors import PolyplabError
from polyplab.files import find_run
from polyplab.inference.predictor import HALF, Predictor
from polyplab.inspector.frames import Frames
from polyplab.metrics.regions import SPECK

if TYPE_CHECKING:
    from torch import nn

ReadImage = Callable[[], np.ndarray]  # a frame is decoded only if the method needs it
NO_MAP = "no map of this frame"


class Verdict(NamedTuple):
    """What a method reports for a frame, apart from the map."""

    marked: float  # the share that its finding covers, or 0 without a finding
    presence: float | None = None
    event: int = 0
    view_area: int | None = None  # in pixels, if `marked` is a share of the view


class Method:
    """The defaults are those of a method that has nothing but maps."""

    network: "Network | None" = None  # gives the side outputs

    def predict(self, frames: Frames, name: str, image: ReadImage) -> tuple[np.ndarray, Verdict]:
        """The frame's map as uint8, at any size, and the verdict."""
        raise NotImplementedError

    def stored_verdict(self, frames: Frames, name: str) -> Verdict | None:
        """The verdict, if it is known without reading the map."""
        return None

    def covers(self, frames: Frames) -> bool:
        """Whether any of the frames has a map."""
        return True

    def view(self, frames: Frames, name: str, image: np.ndarray) -> View:
        return frames.view(name, image)

    def events(self, frames: Frames) -> set[str]:
        """The name of each event's best frame."""
        return set()

    def notes(self) -> list[str]:
        return []


class StoredMaps(Method):
    """Maps that the finder has paired with the frames of one data set. `Maps` reads them."""

    def __init__(
        self,
        frames: Frames,
        paths: Files,
        network: "Network | None" = None,
        probabilities: bool = False,
    ) -> None:
        self.paths, self.network = paths, network
        masks = None  # they help to tell labels from faint maps, if every map has one
        if paths.keys() == frames.mask_paths.keys():
            masks = frames.masks
        elif paths.keys() <= frames.mask_paths.keys():
            masks = Masks([frames.mask_paths[n] for n in paths], map(frames.image_file, paths))
        self.maps = Maps(paths.values(), map(frames.image_file, paths), masks, probabilities)

    def predict(self, frames: Frames, name: str, image: ReadImage) -> tuple[np.ndarray, Verdict]:
        if name not in self.paths:
            raise PolyplabError(NO_MAP)
        probability = self.maps.read(self.paths[name])
        marked = np.count_nonzero(probability >= HALF) / probability.size
        return probability, Verdict(marked if marked >= SPECK else 0)

    def covers(self, frames: Frames) -> bool:
        return bool(self.paths)

    def notes(self) -> list[str]:
        return self.maps.notes


class Network(Method):
    """Shipped weights, a run folder or an ONNX file, loaded when it is first needed."""

    def __init__(self, model: str | Path, device: str | None, whole_frames: bool = False) -> None:
        """`whole_frames` is for side outputs beside a study's maps, which were made that way."""
        self.model, self.device, self.whole_frames = model, device, whole_frames
        self.network, self._lock = self, Lock()

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.model, self.device)

    @cached_property
    def _module_and_size(self) -> tuple["nn.Module", int]:
        from polyplab.training.runs import Run

        run = Run.open(find_run(self.model))
        return run.model(), run.recipe.input_size

    def predict(self, frames: Frames, name: str, image: ReadImage) -> tuple[np.ndarray, Verdict]:
        pixels = image()
        with self._lock:  # which also keeps two threads from searching one video for its view
            view = frames.view(name, pixels)
            found = self._predictor.find(pixels, view)
        marked = sum(region["share"] for region in found.regions)
        return found.probability, Verdict(marked, found.presence, 0, view.box[2] * view.box[3])

    def side_outputs(self, frames: Frames, name: str, image: np.ndarray) -> dict[str, np.ndarray]:
        """The side outputs, finest first, and the edge map, as maps of the frame by title.

        They are numbered as in EFA-Net's paper, where output 1 is the final map.
        """
        if Path(self.model).suffix.lower() == ".onnx":
            return {}
        import torch

        from polyplab.inference.torch_runtime import as_input
        from polyplab.models.output import as_output

        view = View.whole(image) if self.whole_frames else frames.view(name, image)
        with self._lock, torch.inference_mode():
            module, size = self._module_and_size
            batch = as_input(torch.from_numpy(resize_frame(view.crop(image), size, size)))
            output = as_output(module(batch), batch)
        named = {f"side output {i}": side for i, side in enumerate(output.sides, 2)}
        if output.edge is not None:
            named["edge map"] = output.edge
        maps = {}
        for title, logits in named.items():
            grey = (255 * logits[0, 0].sigmoid()).round().byte().numpy()
            placed = view.place(cv2.resize(grey, view.box[2:]), image)
            maps[f"{title} ({grey.shape[1]}x{grey.shape[0]})"] = placed
        return maps
