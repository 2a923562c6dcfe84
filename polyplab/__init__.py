"""A study kit for polyp segmentation in colonoscopy."""

import os
from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# torch's idle threads spin for milliseconds by default, which stalls training as soon as
# anything else wants a core. OpenMP reads this when torch is first imported.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")
# ONNX Runtime's official builds report their use to Microsoft, unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Loaded on first use, so that scoring and --help never wait for torch.
_HOMES = {
    "PolyplabError": "errors",
    "Predictor": "inference",
    "Study": "study",
    "create_model": "models",
    "evaluate": "results",
    "inspect": "inspector",
    "list_models": "models",
    "predict": "inference",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'polyplab' has no attribute {name!r}")
    return getattr(import_module(f"polyplab.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
