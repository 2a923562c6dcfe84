"""Writing a run as one ONNX file that takes an ordinary image."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from polyplab.errors import PolyplabError
from polyplab.files import write_bytes
from polyplab.inference.onnx_runtime import SIZE_KEY, extra
from polyplab.inference.predictor import find_run
from polyplab.inference.torch_runtime import as_input
from polyplab.models.output import as_output
from polyplab.training.runs import Run


class WholeFrame(nn.Module):
    """uint8 RGB (H, W, 3) to the probability (H, W) and the logits (size, size)."""

    def __init__(self, model: nn.Module, size: int) -> None:
        super().__init__()
        self.model, self.size = model, size

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        size = (self.size, self.size)
        batch = F.interpolate(as_input(image.float()), size, mode="bilinear", antialias=True)
        logits = as_output(self.model(batch), batch).logits
        probability = F.interpolate(logits, image.shape[:2], mode="bilinear").sigmoid()
        return probability[0, 0], logits[0, 0]


def export(target: Path, model: str | Path = "polyplab_fast") -> None:
    if target.suffix.lower() != ".onnx":
        raise PolyplabError(f"{target}: the file's name must end in .onnx")
    if target.exists():
        raise PolyplabError(f"{target} exists already; delete it or choose another name")
    extra("onnxscript")
    run = Run.open(find_run(model))
    sides = {0: torch.export.Dim("height", min=2), 1: torch.export.Dim("width", min=2)}
    program = torch.onnx.export(
        WholeFrame(run.model(), run.recipe.input_size).eval(),
        (torch.zeros(500, 574, 3, dtype=torch.uint8),),
        input_names=["image"],
        output_names=["probability", "logits"],
        dynamic_shapes={"image": sides},
        verbose=False,
    )
    if program is None:
        raise PolyplabError(f"{model}: torch could not export this network")
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.model.metadata_props[SIZE_KEY] = str(run.recipe.input_size)
    write_bytes(target, program.model_proto.SerializeToString())
