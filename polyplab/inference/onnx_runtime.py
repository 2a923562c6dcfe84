"""Running a network with ONNX Runtime, which on a CPU is twice as fast as torch."""

from pathlib import Path

import numpy as np
import onnxruntime
import safetensors.numpy

from polyplab.errors import PolyplabError
from polyplab.inference.predictor import GRAPH, Network

SIZE_KEY = "polyplab.size"


def load(path: Path) -> tuple[Network, int]:
    """An exported file, or a folder of shipped weights."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # frees cores to decode
    if path.is_dir():
        stored = safetensors.numpy.load_file(path / "weights.safetensors")
        files = {name: x.astype(np.float32) for name, x in stored.items() if x.ndim}
        options.add_external_initializers_from_files_in_memory(
            list(files), list(files.values()), [x.nbytes for x in files.values()]
        )
        path /= GRAPH
    content = path.read_bytes()
    try:
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no other base class
        cause = " ".join(str(error).split())
        raise PolyplabError(f"{path}: ONNX Runtime cannot load it: {cause}") from None
    size = session.get_modelmeta().custom_metadata_map.get(SIZE_KEY, "")
    if not size.isdecimal():
        raise PolyplabError(f"{path}: not a file from `polyplab export`")
    return (lambda frame: session.run(["logits"], {"image": frame})[0]), int(size)
