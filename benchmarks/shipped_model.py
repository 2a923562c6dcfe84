"""Train polyplab_fast on PraNet's frames and on three more kinds, and ship it if asked.

python benchmarks/shipped_model.py [--data DIR] [--out DIR] [--set FIELD=VALUE] [--ship]

The data folder needs `extra/`, which docs/model-card.md describes. polyplab_best is trained
first, or reused, and draws the masks of PolypGen's frames with a polyp: these are model-labelled.
"""

import argparse
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.torch

from polyplab import Predictor, Study
from polyplab.data.io import read_image, write_png
from polyplab.data.pairs import Sample, find_pairs
from polyplab.data.view import find_view
from polyplab.files import SHIPPED, atomic, write_bytes, write_text
from polyplab.inference.export import onnx_program
from polyplab.inference.predictor import GRAPH
from polyplab.training.fit import fit
from polyplab.training.runs import HISTORY, RECORD, SPLIT, WEIGHTS, Run

POLYP_FREE_REPEATS = 2  # so that a quarter of each epoch is polyp-free


def write_polypgen(source: Path, teacher: Path, out: Path) -> None:
    """Cut both kinds of frame to the endoscopic view, since their borders would tell them apart."""

    def write(kind: str, name: str, view: np.ndarray, mask: np.ndarray) -> None:
        write_png(out / kind / "images" / f"{name}.png", view)
        write_png(out / kind / "masks" / f"{name}.png", mask)

    for video in sorted((source / "polyp-free").iterdir()):
        screens = {path.stem: read_image(path) for path in sorted(video.iterdir())}
        view = find_view(*screens.values(), tight=True)
        for name, screen in screens.items():
            frame = view.crop(screen)
            write("polyp-free", f"{video.name}__{name}", frame, np.zeros(frame.shape[:2], bool))
    predictor = Predictor(teacher, view="whole")
    for path in sorted((source / "polyp").iterdir()):
        screen = read_image(path)
        frame = find_view(screen, tight=True).crop(screen)
        if (mask := predictor.mask(frame)).any():  # a frame whose polyp it misses is left out
            write("polyp", path.stem, frame, mask)


def extra_samples(extra: Path, teacher: Path, out: Path) -> list[Sample]:
    polypgen = out / f"polypgen-{teacher.name}"
    if not polypgen.exists():
        with atomic(polypgen) as draft:
            write_polypgen(extra / "PolypGen/train", teacher, draft)
    return [
        *find_pairs(extra / "NeoPolyp-train", "NeoPolyp"),
        *find_pairs(polypgen / "polyp", "PolypGen, model-labelled"),
        *find_pairs(polypgen / "polyp-free", "PolypGen, polyp-free") * POLYP_FREE_REPEATS,
    ]


def export_graph(run: Run) -> None:
    """Add the network to its run folder as ONNX that holds no weights, but names the run's."""
    program = onnx_program(run, optimize=False)
    graph = program.model.graph
    graph.inputs.extend(graph.initializers.values())  # as inputs, they are not merged into others
    program.optimize()
    while len(graph.inputs) > 1:
        graph.inputs.pop()
    stored = safetensors.torch.load_file(run.folder / WEIGHTS)
    model = program.model_proto
    for tensor in model.graph.initializer:
        if (name := tensor.name.removeprefix("model.")) in stored and tensor.dims:  # not scalars
            tensor.ClearField("raw_data")
            tensor.data_location = tensor.EXTERNAL
            tensor.external_data.add(key="location", value=name)
    del model.graph.value_info[:]
    write_bytes(run.folder / GRAPH, model.SerializeToString())


def ship(run: Run) -> None:
    """Copy the run into the package with its kernels in fp16, which halves their size."""
    target = SHIPPED / run.recipe.model
    state = safetensors.torch.load_file(run.folder / WEIGHTS)
    small = {name: value.half() if value.ndim > 1 else value for name, value in state.items()}
    write_bytes(target / WEIGHTS, safetensors.torch.save(small))
    for name in (RECORD, HISTORY, SPLIT):
        shutil.copyfile(run.folder / name, target / name)
    export_graph(Run.open(target))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data")
    parser.add_argument("--out", help="where the runs are")
    parser.add_argument("--set", action="append", dest="changes", help="change the recipe")
    parser.add_argument("--teacher", type=Path, help="another run folder to draw the masks")
    parser.add_argument("--ship", action="store_true", help="copy the weights into the package")
    options = parser.parse_args()

    study = Study("long", options.data, options.out)
    teacher = options.teacher or study.train("polyplab_best").folder
    recipe = study.recipe("polyplab_fast", options.changes)
    split = study.split(recipe)
    train = split.train + extra_samples(study.data / "extra", teacher, study.out)
    run = fit(recipe, replace(split, train=train), study.out / "runs")
    run.record["data"]["more_data"] = True  # tables then mark its scores
    write_text(run.folder / RECORD, json.dumps(run.record, indent=2) + "\n")
    print(run.folder)
    if options.ship:
        ship(run)


if __name__ == "__main__":
    main()
