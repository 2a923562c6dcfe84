"""Train the reference runs, or reuse them, and write their per-image scores into the package.

python benchmarks/reference.py [--profile quick] [--data DIR] [--out DIR] [--into DIR] [NAME ...]

A name is a network, an experiment of polyplab/training/experiments.py, or "experiments" for all.
"""

import argparse
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import safetensors.torch

from polyplab import PolyplabError, Study
from polyplab.files import write_bytes
from polyplab.inference.export import export_graph
from polyplab.inference.predictor import SHIPPED
from polyplab.results.shipped import REFERENCE, SWEEPS
from polyplab.training.experiments import EXPERIMENTS
from polyplab.training.runs import HISTORY, RECORD, WEIGHTS, Run


def ship(study: Study, run: Run, into: Path = REFERENCE) -> None:
    split = "" if run.recipe.split == "pranet" else f"-{run.recipe.split}"
    folder = into / f"{run.recipe.model}-{study.profile}{split}"
    study.evaluate(run).relabel(kind="reference").save(folder)
    print(folder, flush=True)


def ship_weights(run: Run) -> None:
    """A run folder whose kernels are stored in fp16, which halves its size."""
    state = safetensors.torch.load_file(run.folder / WEIGHTS)
    small = {name: value.half() if value.ndim > 1 else value for name, value in state.items()}
    write_bytes(SHIPPED / run.recipe.model / WEIGHTS, safetensors.torch.save(small))
    for name in (RECORD, HISTORY):
        shutil.copyfile(run.folder / name, SHIPPED / run.recipe.model / name)
    export_graph(Run.open(SHIPPED / run.recipe.model))


def ship_experiment(study: Study, name: str, options: argparse.Namespace) -> None:
    sweep = study.sweep(name, options.seeds, train=not options.finished)
    runs = [run | {"commit": run["commit"] or options.commit} for run in sweep.runs]
    replace(sweep, kind="reference", runs=runs).save(options.into / SWEEPS.name)
    print(f"{name}: {len(runs)} of {sweep.planned} runs", flush=True)


def ship_network(study: Study, name: str, options: argparse.Namespace) -> None:
    recipes = [study.recipe(name)]
    if name == "eunet" and not options.standard_only:
        recipes += [study.recipe(name, {"split": split}) for split in study.within_sets()]
    for recipe in recipes:
        if options.finished and not study.is_finished(recipe):
            raise PolyplabError(f"{name} has not finished on the split {recipe.split}")
        ship(study, run := study.fit(recipe), options.into)
        if options.weights and recipe is recipes[0]:
            ship_weights(run)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["efanet", "eunet"])
    parser.add_argument("--profile", choices=["quick", "paper"], default="quick")
    parser.add_argument("--data")
    parser.add_argument("--out", help="where the runs are")
    parser.add_argument("--into", type=Path, default=REFERENCE, help="where the scores go")
    parser.add_argument("--seeds", type=int, help="how many seeds each experiment gets")
    parser.add_argument("--finished", action="store_true", help="train nothing; ship what is done")
    parser.add_argument("--commit", help="for experiments trained outside a git checkout")
    parser.add_argument("--standard-only", action="store_true", help="no within-set runs of eunet")
    parser.add_argument("--weights", action="store_true", help="ship a network's weights too")
    options = parser.parse_args()
    study = Study(options.profile, options.data, options.out)
    if study.synthetic:
        parser.error("reference scores are measured on real data, and these are phantoms")
    failed = False
    for given in options.names:
        for name in EXPERIMENTS if given == "experiments" else [given]:
            try:
                (ship_experiment if name in EXPERIMENTS else ship_network)(study, name, options)
            except PolyplabError as error:  # the other names are still worth shipping
                print(f"error: {error}", file=sys.stderr)
                failed = True
    return failed


if __name__ == "__main__":
    sys.exit(main())
