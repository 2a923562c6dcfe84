import os
import subprocess
import sys


def test_onnx_runtimes_telemetry_is_switched_off_before_it_can_load():
    code = (
        "import os, sys, polyplab;"
        "print(os.environ.get('ORT_DISABLE_TELEMETRY'), 'onnxruntime' in sys.modules)"
    )
    env = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", code], env=env).split() == [
        b"1",
        b"False",
    ]
