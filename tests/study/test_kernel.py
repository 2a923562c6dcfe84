"""Training in a real kernel that runs in notebooks/, as under `make lab`."""

import re
import shutil

from jupyter_client.manager import start_new_kernel

SETUP = """
import pathlib, time
from polyplab import Study

def wait_for_the_interrupt(history):
    print("waiting", flush=True)
    while not pathlib.Path("interrupted").exists():
        time.sleep(0.01)

study = Study("demo", "mydata", networks=["tiny_networks:Tiny"], overrides="epochs=3 size=64")
"""


def test_an_interrupted_run_is_saved_resumed_finished_and_reused(tmp_path, own_data):
    shutil.copytree(own_data, tmp_path / "mydata")
    (tmp_path / "notebooks").mkdir()
    manager, client = start_new_kernel(cwd=tmp_path / "notebooks")

    def run(code):
        """The cell's error, if any, and the lines that it printed about the run."""
        printed = []

        def hear(message):
            printed.append(message["content"].get("text", ""))
            if printed[-1].startswith("waiting"):
                manager.interrupt_kernel()
                (tmp_path / "notebooks/interrupted").touch()

        reply = client.execute_interactive(code, output_hook=hear, timeout=300)
        return reply["content"].get("ename"), re.findall(r"-\w{12}: (.*)", "".join(printed))

    try:
        assert run(SETUP) == (None, [])
        train = "study.train(study.networks[0]{})"
        assert run(train.format(", watch=wait_for_the_interrupt")) == (
            "KeyboardInterrupt",
            ["interrupted; saved at step 2 of 6"],
        )
        assert run(train.format("")) == (None, ["resumed at step 2 of 6", "finished after 6 steps"])
        assert run(train.format("")) == (None, ["reused the finished run"])
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert len(list(tmp_path.glob("outputs/demo/runs/*/weights.safetensors"))) == 1
