"""Running a network with ONNX Runtime, which on a CPU is twice as fast as torch."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import safetensors.numpy

from polyplab.errors import PolyplabError

SIZE_KEY = "polyplab.size"


def load(
    graph: Path, weights: Path | None
) -> tuple[Callable[[np.ndarray], tuple[np.ndarray, float | None]], int]:
    """A function like that of `torch_runtime.prepare`, and the size of frame that it takes.

    An exported file holds its own weights. A shipped model's lie beside its graph.
    """
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # frees cores to decode
    if weights:
        stored = safetensors.numpy.load_file(weights)
        files = {name: x.astype(np.float32) for name, x in stored.items() if x.ndim}
        options.add_external_initializers_from_files_in_memory(
            list(files), list(files.values()), [x.nbytes for x in files.values()]
        )
    content = graph.read_bytes()
    try:
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no other base class
        cause = " ".join(str(error).split())
        raise PolyplabError(f"{graph}: ONNX Runtime cannot load it: {cause}") from None
    size = session.get_modelmeta().custom_metadata_map.get(SIZE_KEY, "")
    if not size.isdecimal():
        raise PolyplabError(f"{graph}: not a file from `polyplab export`")
    wanted = ["logits", *(x.name for x in session.get_outputs() if x.name == "presence")]

    def network(frame: np.ndarray) -> tuple[np.ndarray, float | None]:
        logits, *presence = session.run(wanted, {"image": frame})
        return logits, presence[0].item() if presence else None

    return network, int(size)
