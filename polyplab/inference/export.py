"""Writing a run as one ONNX file that takes an ordinary image."""

from importlib.util import find_spec
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from polyplab.errors import PolyplabError
from polyplab.files import find_run, write_bytes
from polyplab.inference.onnx_runtime import SIZE_KEY
from polyplab.inference.torch_runtime import as_input
from polyplab.models.output import as_output
from polyplab.training.runs import Run


class WholeFrame(nn.Module):
    """uint8 RGB (H, W, 3) to the probability (H, W), the logits (size, size) and, if the network
    has a presence head, its score from 0 to 1."""

    def __init__(self, model: nn.Module, size: int) -> None:
        super().__init__()
        self.model, self.size = model, size

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        size = (self.size, self.size)
        batch = F.interpolate(as_input(image.float()), size, mode="bilinear", antialias=True)
        output = as_output(self.model(batch), batch)
        probability = F.interpolate(output.logits, image.shape[:2], mode="bilinear").sigmoid()
        presence = () if output.presence is None else (output.presence[0].sigmoid(),)
        return probability[0, 0], output.logits[0, 0], *presence


def export(target: Path, model: str | Path = "polyplab_fast") -> None:
    if target.suffix.lower() != ".onnx":
        raise PolyplabError(f"{target}: the file's name must end in .onnx")
    if target.exists():
        raise PolyplabError(f"{target} exists already; delete it or choose another name")
    write_bytes(target, onnx_program(Run.open(find_run(model))).model_proto.SerializeToString())


def onnx_program(run: Run, optimize: bool = True) -> "torch.onnx.ONNXProgram":
    """A run's network as `WholeFrame`, with its input size among the metadata."""
    if not find_spec("onnxscript"):
        raise PolyplabError("onnxscript is not installed; run `pip install onnx onnxscript`")
    sides = {0: torch.export.Dim("height", min=2), 1: torch.export.Dim("width", min=2)}
    module = WholeFrame(run.model(), run.recipe.input_size).eval()
    example = torch.zeros(500, 574, 3, dtype=torch.uint8)
    program = torch.onnx.export(
        module,
        (example,),
        input_names=["image"],
        output_names=["probability", "logits", "presence"][: len(module(example))],
        dynamic_shapes={"image": sides},
        optimize=optimize,
        verbose=False,
    )
    if program is None:
        raise PolyplabError(f"{run.folder}: torch could not export this network")
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.model.graph.metadata_props.clear()
    program.model.metadata_props[SIZE_KEY] = str(run.recipe.input_size)
    return program
