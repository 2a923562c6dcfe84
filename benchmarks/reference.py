"""Train the reference runs, or reuse them, and write their per-image scores into the package.

python benchmarks/reference.py [--profile quick] [--data DIR] [--out DIR] [--weights] [NETWORK ...]
"""

import argparse
import shutil

import safetensors.torch

from polyplab import Study
from polyplab.files import write_bytes
from polyplab.inference.predictor import SHIPPED
from polyplab.results.shipped import REFERENCE
from polyplab.training.runs import HISTORY, RECORD, WEIGHTS, Run


def ship(study: Study, run: Run) -> None:
    split = "" if run.recipe.split == "pranet" else f"-{run.recipe.split}"
    folder = REFERENCE / f"{run.recipe.model}-{study.profile}{split}"
    study.evaluate(run).relabel(kind="reference").save(folder)
    print(folder, flush=True)


def ship_weights(run: Run) -> None:
    """A run folder whose kernels are stored in fp16, which halves its size."""
    state = safetensors.torch.load_file(run.folder / WEIGHTS)
    small = {name: value.half() if value.ndim > 1 else value for name, value in state.items()}
    write_bytes(SHIPPED / run.recipe.model / WEIGHTS, safetensors.torch.save(small))
    for name in (RECORD, HISTORY):
        shutil.copyfile(run.folder / name, SHIPPED / run.recipe.model / name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=["efanet", "eunet"])
    parser.add_argument("--profile", choices=["quick", "paper"], default="quick")
    parser.add_argument("--data")
    parser.add_argument("--out")
    parser.add_argument("--weights", action="store_true", help="ship the weights too")
    options = parser.parse_args()
    study = Study(options.profile, options.data, options.out)
    for network in options.networks:
        ship(study, run := study.train(network))
        if options.weights:
            ship_weights(run)
    for run in study.train_within_sets("eunet") if "eunet" in options.networks else []:
        ship(study, run)
