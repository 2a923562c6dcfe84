"""Train the reference runs, or reuse them, and write their per-image scores into the package.

python benchmarks/reference.py [--profile long] [--data DIR] [--out DIR] [--set FIELD=VALUE] NAME...

A name is a network, an experiment of polyplab/training/experiments.py, or "shipped" for the
shipped weights. An experiment's runs replace those that the package has.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from polyplab import PolyplabError, Study
from polyplab.results.shipped import REFERENCE, SWEEPS
from polyplab.training.experiments import EXPERIMENTS


def ship_network(study: Study, name: str, into: Path) -> None:
    (run,) = study.shipped() if name == "shipped" else [study.train(name)]
    profile = "paper" if name == "shipped" else study.profile
    split = "" if run.recipe.split == "pranet" else f"-{run.recipe.split}"
    folder = into / f"{run.recipe.model}-{profile}{split}"
    study.evaluate(run).relabel(kind="reference").save(folder, compress=True)
    print(folder)


def ship_experiment(study: Study, name: str, into: Path, seeds: int | None, train: bool) -> None:
    sweep = replace(study.sweep(name, seeds, train), kind="reference")
    sweep.save(into / SWEEPS.name)
    print(f"{name}: {len(sweep.runs)} of {sweep.planned} runs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--profile", choices=["quick", "long", "paper"], default="quick")
    parser.add_argument("--data")
    parser.add_argument("--out", help="where the runs are")
    parser.add_argument("--set", action="append", dest="changes", help="change the recipe")
    parser.add_argument("--into", type=Path, default=REFERENCE, help="where the scores go")
    parser.add_argument("--seeds", type=int, help="how many seeds each experiment gets")
    parser.add_argument("--finished", action="store_true", help="of an experiment, train nothing")
    options = parser.parse_args()
    study = Study(options.profile, options.data, options.out, overrides=options.changes)
    if study.synthetic:
        parser.error("reference scores are measured on real data, and these are phantoms")
    for name in options.names:
        if name in EXPERIMENTS:
            ship_experiment(study, name, options.into, options.seeds, not options.finished)
        else:
            ship_network(study, name, options.into)


if __name__ == "__main__":
    try:
        main()
    except PolyplabError as error:
        sys.exit(f"error: {error}")
