"""What networks cost: counted beside the published counts, and measured in time and memory."""

import time
import weakref
from collections.abc import Iterable, Mapping
from statistics import median
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from tqdm.auto import tqdm

from polyplab import hardware
from polyplab.models.probe import cost
from polyplab.models.registry import MODELS, create_model
from polyplab.results.shipped import REFERENCE, published

MEASURED = REFERENCE / "networks.csv"


def title(name: str) -> str:
    return getattr(MODELS.get(name), "title", name)


def counted_and_published() -> pd.DataFrame:
    """EFA-Net's Table 4, each figure beside the count of our network."""
    names = {title(name).replace("U-Net", "UNet"): name for name in MODELS} | {"EU-Net": "eunet"}
    rows = {}
    for row in tqdm(published("efanet-4").to_dict("records"), "counting", leave=False, delay=2):
        name = names[row["method"]]
        ours = cost(name)
        rows[title(name)] = {
            ("million parameters", "published"): row["million_parameters"],
            ("million parameters", "counted"): ours["million_parameters"],
            ("GMACs", "published"): row["gflops"],
            ("GMACs", "counted"): ours["gmacs"],
            ("GMACs", "+ attention"): ours["attention_gmacs"],
        }
    return pd.DataFrame(rows).T.round(2)


def _megabytes(tensors: Iterable[Tensor]) -> float:
    storages = {x.untyped_storage().data_ptr(): x.untyped_storage().nbytes() for x in tensors}
    return sum(storages.values()) / 1e6


def _kept_for_backward(model: nn.Module, images: Tensor) -> float:
    """The megabytes that autograd holds after a forward pass, weights aside."""
    kept = list(model.state_dict().values())
    weights = _megabytes(kept)
    hooks = torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.detach()), lambda x: x)
    with torch.enable_grad(), hooks:
        model(images)
    megabytes = _megabytes(kept) - weights
    kept.clear()
    return megabytes


class _Allocations(TorchDispatchMode):
    """The most bytes that new tensors held at once. A kernel's own scratch space is not seen."""

    def __init__(self) -> None:
        super().__init__()
        self.held = self.peak = 0

    def _add(self, size: int) -> None:
        self.held += size
        self.peak = max(self.peak, self.held)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **kwargs or {})
        old = {x.untyped_storage().data_ptr() for x in args if isinstance(x, Tensor)}
        for x in result if isinstance(result, tuple | list) else [result]:
            if isinstance(x, Tensor) and (storage := x.untyped_storage()).data_ptr() not in old:
                self._add(storage.nbytes())
                weakref.finalize(storage, self._add, -storage.nbytes())
        return result


def _peak(model: nn.Module, images: Tensor) -> float:
    with _Allocations() as allocations:
        model(images)
    return allocations.peak / 1e6


@torch.no_grad()
def measure(
    name: str, size: int = 352, device: str = "cpu", seconds: float = 1, **options: Any
) -> dict[str, float]:
    """Time and memory for one frame in fp32, from random weights.

    The time is the median of the passes that fit in `seconds`, and of two at least.
    """
    chosen = hardware.pick_device(device)
    model = create_model(name, **options)
    layout = hardware.place(model, chosen, 64 if name in MODELS else size)  # 64 is quicker
    images = torch.randn(1, 3, size, size, device=chosen).contiguous(memory_format=layout)
    memory = {
        "weights_mb": _megabytes(model.state_dict().values()),
        "training_mb": _kept_for_backward(model, images),
        "predicting_mb": _peak(model, images),
    }
    times: list[float] = []
    while len(times) < 2 or sum(times) < seconds:
        started = time.perf_counter()
        model(images)
        if chosen.type != "cpu":
            torch.accelerator.synchronize()
        times.append(time.perf_counter() - started)
    return {"milliseconds": 1000 * median(times), **memory}


def measure_table(
    networks: Mapping[str, tuple[str, dict[str, Any]]],
    size: int = 352,
    device: str = "cpu",
    seconds: float = 1,
) -> pd.DataFrame:
    """`measure` for each label's network name and options."""
    progress = tqdm(networks.items(), "measuring", leave=False, delay=2)
    rows = {label: measure(n, size, device, seconds, **options) for label, (n, options) in progress}
    where = hardware.describe(hardware.pick_device(device))
    return pd.DataFrame(rows).T.round(1).assign(size=size, hardware=where)


def reference_costs() -> pd.DataFrame:
    """`cost` and `measure` of every network, as `benchmarks/networks.py` last wrote them."""
    return pd.read_csv(MEASURED, index_col="network")
