"""Looking inside a network: what it costs, and what its modules compute."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from polyplab.models.blocks import NonLocal
from polyplab.models.registry import create_model


def _count(name: str, size: int, options: dict[str, Any]) -> tuple[nn.Module, dict[str, Any]]:
    """A network without weights, and its operations by module and by kind."""
    with torch.device("meta"):
        model = create_model(name, **options).eval()
        with FlopCounterMode(display=False) as counter:
            model(torch.empty(1, 3, size, size))
    return model, counter.get_flop_counts()


def _cost(module: nn.Module, *counts: dict[Any, int]) -> dict[str, float]:
    aten = torch.ops.aten
    layers = sum(
        flops.get(op, 0) for flops in counts for op in (aten.convolution, aten.mm, aten.addmm)
    )
    return {
        "million_parameters": sum(p.numel() for p in module.parameters()) / 1e6,
        "gmacs": layers / 2e9,
        "attention_gmacs": (sum(sum(flops.values()) for flops in counts) - layers) / 2e9,
    }


def cost(name: str, size: int = 352, **options: Any) -> dict[str, float]:
    """Parameters, and multiply-accumulates for one image. Counted from shapes; nothing is run.

    `gmacs` covers convolutions and linear layers, as the papers' "GFLOPs" do.
    """
    model, counts = _count(name, size, options)
    return _cost(model, counts["Global"])


def cost_by_part(name: str, size: int = 352, **options: Any) -> pd.DataFrame:
    """`cost` for each of a network's own modules, and for the `whole`."""
    model, counts = _count(name, size, options)
    rows = {}
    for part, module in model.named_children():
        path = f"{type(model).__name__}.{part}"
        # A list of modules is never called itself, so its outermost members stand for it.
        inside = [p for p in counts if f"{p}.".startswith(f"{path}.")]
        outermost = [p for p in inside if not any(p.startswith(f"{q}.") for q in inside)]
        rows[part] = _cost(module, *(counts[p] for p in outermost))
    return pd.DataFrame(rows | {"whole": _cost(model, counts["Global"])}).T


def cost_table(networks: Mapping[str, tuple[str, dict[str, Any]]], size: int = 352) -> pd.DataFrame:
    """`cost` for each label's network name and options."""
    rows = {label: cost(name, size, **options) for label, (name, options) in networks.items()}
    return pd.DataFrame(rows).T.round(2)


class Trace:
    """The inputs and outputs of every module in one forward pass, by the module's name."""

    def __init__(self, model: nn.Module, images: Tensor) -> None:
        self.model = model
        self.inputs: dict[str, tuple[Tensor, ...]] = {}
        self.outputs: dict[str, Any] = {}
        hooks = [
            m.register_forward_hook(partial(self._record, n)) for n, m in model.named_modules()
        ]
        try:
            with torch.no_grad():
                self.result = model(images)
        finally:
            for hook in hooks:
                hook.remove()

    def _record(self, name: str, _: nn.Module, inputs: tuple[Tensor, ...], output: Any) -> None:
        self.inputs[name], self.outputs[name] = inputs, output

    def energy(self, name: str) -> Tensor:
        """The mean magnitude over channels of a module's output for the first image, (h, w)."""
        return self.outputs[name][0].abs().mean(0)

    @torch.no_grad()
    def attention(self, name: str, y: float, x: float) -> Tensor:
        """Where a non-local block's query at (y, x), both in [0, 1), looks: (N, h, w).

        N is the block's batch, and each map sums to 1.
        """
        block = self.model.get_submodule(name)
        if not isinstance(block, NonLocal):
            raise ValueError(f"{name} is a {type(block).__name__}, not an attention block")
        inputs = self.inputs[name]
        key, _ = block.keys_and_values(inputs[-1])
        query = block.query(inputs[0])
        query = query[:, :, int(y * query.shape[2]), int(x * query.shape[3]), None, None]
        return (query * key).sum(1).flatten(1).softmax(1).view_as(key[:, 0])
