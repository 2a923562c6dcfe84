"""Train the reference runs, or reuse them, and write their per-image scores into the package.

python benchmarks/reference.py [--profile quick] [--data DIR] [--out DIR] [NETWORK ...]
"""

import argparse

from polyplab import Study
from polyplab.results.shipped import REFERENCE
from polyplab.training.runs import Run


def ship(study: Study, run: Run) -> None:
    split = "" if run.recipe.split == "pranet" else f"-{run.recipe.split}"
    folder = REFERENCE / f"{run.recipe.model}-{study.profile}{split}"
    study.evaluate(run).relabel(kind="reference").save(folder)
    print(folder, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=["efanet", "eunet"])
    parser.add_argument("--profile", choices=["quick", "paper"], default="quick")
    parser.add_argument("--data")
    parser.add_argument("--out")
    options = parser.parse_args()
    study = Study(options.profile, options.data, options.out)
    for network in options.networks:
        ship(study, study.train(network))
    for run in study.train_within_sets("eunet") if "eunet" in options.networks else []:
        ship(study, run)
