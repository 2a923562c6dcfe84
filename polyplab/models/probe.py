"""Looking inside a network: what it costs, and what its modules compute."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from polyplab.models.registry import create_model


def cost(name: str, size: int = 352, **options: Any) -> dict[str, float]:
    """Parameters, and multiply-accumulates for one image. Counted from shapes; nothing is run.

    `gmacs` covers convolutions and linear layers, as the papers' "GFLOPs" do. `attention_gmacs`
    covers the products of one feature map with another.
    """
    with torch.device("meta"):
        model = create_model(name, **options).eval()
        with FlopCounterMode(display=False) as counter:
            model(torch.empty(1, 3, size, size))
    flops, aten = counter.get_flop_counts()["Global"], torch.ops.aten
    in_layers = sum(flops.get(op, 0) for op in (aten.convolution, aten.mm, aten.addmm))
    return {  # torch counts a multiply-accumulate as two operations
        "million_parameters": sum(p.numel() for p in model.parameters()) / 1e6,
        "gmacs": in_layers / 2e9,
        "attention_gmacs": (sum(flops.values()) - in_layers) / 2e9,
    }


class Trace:
    """The inputs and outputs of every module in one forward pass, by the module's name."""

    def __init__(self, model: nn.Module, images: Tensor) -> None:
        self.model = model
        self.inputs: dict[str, tuple[Tensor, ...]] = {}
        self.outputs: dict[str, Any] = {}
        hooks = [
            module.register_forward_hook(partial(self._record, name))
            for name, module in model.named_modules()
        ]
        try:
            with torch.no_grad():
                self.result = model(images)
        finally:
            for hook in hooks:
                hook.remove()

    def _record(self, name: str, _: nn.Module, inputs: tuple[Tensor, ...], output: Any) -> None:
        self.inputs[name], self.outputs[name] = inputs, output
