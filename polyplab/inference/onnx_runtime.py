"""Running an exported network with ONNX Runtime."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from polyplab.errors import PolyplabError
from polyplab.inference.predictor import Network

SIZE_KEY = "polyplab.size"


def extra(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError:
        raise PolyplabError(
            f"{name} is not installed; run `pip install onnx onnxscript onnxruntime`"
        ) from None


def load(path: Path) -> tuple[Network, int]:
    runtime, content = extra("onnxruntime"), path.read_bytes()
    options = runtime.SessionOptions()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # frees cores to decode
    try:
        session = runtime.InferenceSession(content, options, ["CPUExecutionProvider"])
        size = int(session.get_modelmeta().custom_metadata_map[SIZE_KEY])
    except Exception:  # ONNX Runtime's errors share no other base class
        raise PolyplabError(f"{path}: not a file from `polyplab export`") from None
    return (lambda frame: session.run(["logits"], {"image": frame})[0]), size
