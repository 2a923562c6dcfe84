"""The time and memory that a network needs for one frame."""

import os
import time
from itertools import accumulate
from statistics import median
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from polyplab import hardware
from polyplab.models.registry import MODELS, create_model
from polyplab.results.shipped import REFERENCE

MEASURED = REFERENCE / "networks.csv"


def reference_costs() -> pd.DataFrame:
    """`cost` and `measure` of every network, as `benchmarks/networks.py` last wrote them."""
    return pd.read_csv(MEASURED, index_col="network")


@torch.no_grad()
def measure(
    name: str, size: int = 352, device: str = "cpu", seconds: float = 1, **options: Any
) -> dict[str, float]:
    """Time and memory for one frame in fp32, from random weights.

    The time is the median of the passes that fit in `seconds`, and of two at least.
    `predicting_mb` is the most that intermediate results take at once, and `training_mb` is what
    a forward pass leaves in memory for the backward pass.
    """
    chosen = hardware.pick_device(device)
    model = create_model(name, **options)
    layout = hardware.place(model, chosen, 64 if name in MODELS else size)  # 64 is quicker
    images = torch.randn(1, 3, size, size, device=chosen).contiguous(memory_format=layout)
    with torch.enable_grad():
        kept_for_backward = images.nbytes + _bytes_in_use(model, images)[-1]
    memory = {
        "weights_mb": sum(weight.nbytes for weight in model.state_dict().values()) / 1e6,
        "training_mb": kept_for_backward / 1e6,
        "predicting_mb": max(_bytes_in_use(model, images)) / 1e6,
    }
    times: list[float] = []
    while len(times) < 2 or sum(times) < seconds:
        started = time.perf_counter()
        model(images)
        if chosen.type != "cpu":
            torch.accelerator.synchronize()
        times.append(time.perf_counter() - started)
    return {"milliseconds": 1000 * median(times), **memory}


def _bytes_in_use(model: nn.Module, images: Tensor) -> list[int]:
    """The bytes that a forward pass has allocated and not yet freed, after each operation."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler logs each start and stop
    with torch.profiler.profile(profile_memory=True) as profile:
        _output = model(images)  # while it lives, so does all that its backward pass needs
    events = sorted(profile.events(), key=lambda event: event.time_range.start)
    usage = "self_cpu_memory_usage" if images.is_cpu else "self_device_memory_usage"
    return list(accumulate(getattr(event, usage) for event in events))
