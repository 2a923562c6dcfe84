"""Where a frame's map comes from: a folder of maps, a network, or both."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from polyplab.data.catalog import canonical
from polyplab.data.io import read_map, resize_frame
from polyplab.errors import PolyplabError
from polyplab.inference.outputs import INDEX
from polyplab.inference.predictor import Predictor, find_run
from polyplab.inspector.frames import Frames, split_tree
from polyplab.inspector.listing import Files, Lookup, flat, walk
from polyplab.results.methods import maps_folder, same_set, set_folders

if TYPE_CHECKING:
    from torch import nn


class Maps:
    """A folder of maps, one of `<data set>/` folders, or `predict`'s with its `names`."""

    def __init__(
        self, folder: Path, sets: Mapping[str, Frames], names: Files | None = None
    ) -> None:
        self.names, self.sets = names or {}, sets
        self.folder = folder / "maps" if self.names else folder

    @cached_property
    def lookups(self) -> dict[str, Lookup]:
        tree = walk(str(self.folder))
        for path in set_folders(self.folder, [n.rpartition("/")[2] for n in self.sets]).values():
            if (inner := maps_folder(path)) != path:  # `walk` does not enter what `predict` wrote
                tree |= {(path.name, *place): files for place, files in walk(str(inner)).items()}
        mirrored = {"/".join(root): pair[0] for root, pair in split_tree(tree).items()}
        found = {}
        for dataset, frames in self.sets.items():
            wanted = dataset.rpartition("/")[2]
            own = {p[1:]: files for p, files in tree.items() if p and same_set(p[0], wanted)}
            others = {p[0] for p in tree if p and (p[0] in self.sets or canonical(p[0]))}
            rest = {} if others else mirrored.get("", {})
            found[dataset] = Lookup(frames.names, mirrored.get(dataset) or flat(own) or rest)
        return found

    def cover(self) -> bool:
        """Whether any frame has a map here."""
        first = (self._path(dataset, frames.names[0]) for dataset, frames in self.sets.items())
        paths = (path for frames in self.sets.values() for path in frames.files.values())
        return any(first) or any(p in self.names for p in paths) or any(self.lookups.values())

    def read(self, dataset: str, name: str) -> np.ndarray | None:
        if not (path := self._path(dataset, name)):
            return None
        grey = read_map(path)
        return grey * np.uint8(255) if grey.max() == 1 and self._labels else grey

    def _path(self, dataset: str, name: str) -> str | Path | None:
        """The folder is listed only if the map is not where one would first look."""
        frames = self.sets[dataset]
        if stem := self.names.get(frames.files[name]):
            frame = f".frames/{frames.clips[name][1]:06}" if name in frames.clips else ""
            return path if (path := self.folder / f"{stem}{frame}.png").exists() else None
        if len(self.sets) == 1 and (path := self.folder / f"{name}.png").exists():
            return path
        return self.lookups[dataset].get(name)

    @cached_property
    def _labels(self) -> bool:
        """As in scoring, maps that all peak at 1 are masks. Fifty of each set stand for all."""
        if (self.folder.parent / INDEX).exists():  # `predict`'s, which are faint without a polyp
            return False
        sets = [list(lookup.files.values()) for lookup in self.lookups.values()]
        for path in (path for paths in sets for path in paths[:: len(paths) // 50 + 1]):
            with suppress(PolyplabError):  # a damaged map says so when its frame comes up
                if read_map(path).max() > 1:
                    return False
        return True


class Network:
    """Shipped weights, a run folder or an ONNX file, loaded when it is first needed."""

    def __init__(self, model: str | Path, device: str | None = None) -> None:
        self.model, self.device, self._lock = model, device, Lock()

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.model, self.device)

    @cached_property
    def _module(self) -> tuple["nn.Module", int]:
        from polyplab.training.runs import Run

        run = Run.open(find_run(self.model))
        return run.model(), run.recipe.input_size

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        with self._lock:
            return self._predictor(frame)

    def sides(self, frame: np.ndarray) -> dict[str, np.ndarray]:
        """The side outputs, finest first, and the edge map, as uint8 at their own sizes.

        They are numbered as in EFA-Net's paper, where output 1 is the final map.
        """
        if Path(self.model).suffix.lower() == ".onnx":
            return {}
        import torch

        from polyplab.inference.torch_runtime import as_input
        from polyplab.models.output import as_output

        with self._lock, torch.inference_mode():
            module, size = self._module
            batch = as_input(torch.from_numpy(resize_frame(frame, size, size)))
            output = as_output(module(batch), batch)
        logits = {f"side output {i}": side for i, side in enumerate(output.sides, 2)}
        logits |= {} if output.edge is None else {"edge map": output.edge}
        return {
            name: (255 * x[0, 0].sigmoid()).round().byte().numpy() for name, x in logits.items()
        }


class Method(NamedTuple):
    """With both, the stored maps are shown, and the network gives the side outputs."""

    maps: Maps | None = None
    network: Network | None = None
