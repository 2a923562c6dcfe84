"""polyplab's training loop beside the usual one. Needs POLYPLAB_DATA and the `bench` extra.

python benchmarks/training.py speed [efanet eunet smp]   images a second, and peak memory
python benchmarks/training.py learning                   validation Dice of both loops
python benchmarks/training.py memory                     peak memory at 1,500 and 15,000 pairs

Each measurement runs in a fresh process.
"""

import argparse
import multiprocessing
import os
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from statistics import mean

import numpy as np
import plain_loop
import segmentation_models_pytorch as smp
import torch
from torch import nn

from polyplab import hardware
from polyplab.data.benchmarks import data_root
from polyplab.data.io import read_image, read_mask
from polyplab.data.splits import Split, make_split
from polyplab.inference import Predictor
from polyplab.metrics import dice_scores
from polyplab.training.profiles import get_recipe
from polyplab.training.recipe import Recipe
from polyplab.training.trainer import Trainer


class SmpUNet(smp.Unet):
    def __init__(self) -> None:
        super().__init__("resnet34", encoder_weights=None)


class OneLayer(nn.Conv2d):
    """Leaves nothing but the data to take up memory."""

    def __init__(self) -> None:
        super().__init__(3, 1, 4, stride=4)


def train(
    loop: str,
    recipe: Recipe,
    split: Split,
    device: torch.device,
    after_epoch: Callable = lambda: None,
) -> nn.Module:
    if loop == "plain":
        return plain_loop.train(recipe, split.train, device, after_epoch)
    hardware.tune(device)
    trainer = Trainer(recipe, replace(split, val=[]), device, scratch=Path.cwd())
    for _ in trainer.steps():
        if trainer.step % trainer.per_epoch == 0:
            after_epoch()
    return trainer.model


def timed(loop: str, recipe: Recipe, split: Split) -> tuple[float, float]:
    """Images a second, and peak memory in GB.

    One epoch is timed from the files on. Of several, the first is left out with its start-up.
    Both loops end an epoch by reading its loss, so the device has finished by then.
    """
    device, times = hardware.pick_device(), [time.perf_counter()]
    train(loop, recipe, split, device, lambda: times.append(time.perf_counter()))
    epoch = np.diff(times[recipe.epochs > 1 :]).mean()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    if device.type == "cuda":
        peak = torch.cuda.max_memory_reserved(device)
    return len(split.train) * max(1, len(recipe.scales)) / epoch, peak / 1e9


def validated(loop: str, recipe: Recipe, split: Split) -> float:
    predict = Predictor.of(train(loop, recipe, split, hardware.pick_device()), recipe.size)
    pairs = ((predict(read_image(s.image)), read_mask(s.mask)) for s in split.val)
    return mean(dice_scores(*pair)["dice"] for pair in pairs)


def apart(function: Callable, *arguments: object) -> object:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def with_frames(split: Split, count: int) -> Split:
    """Frames from all through the training set, repeated if there are too few."""
    spaced = split.train[:: max(1, len(split.train) // count)]
    return replace(split, train=list(islice(cycle(spaced), count)))


def speed(split: Split, options: argparse.Namespace) -> None:
    changes = {"pretrained": False, "epochs": options.epochs, "compile": options.compile}
    recipes = {name: get_recipe(name, "paper").override(changes) for name in ("efanet", "eunet")}
    recipes["smp"] = recipes["efanet"].override({"model": "training:SmpUNet", "scales": ()})
    split = with_frames(split, options.frames)
    for name in options.networks or recipes:
        os.environ["GOMP_SPINCOUNT"], ours = "300000", os.environ["GOMP_SPINCOUNT"]  # the default
        slow, large = apart(timed, "plain", recipes[name], split)
        os.environ["GOMP_SPINCOUNT"] = ours
        fast, small = apart(timed, "polyplab", recipes[name], split)
        print(
            f"{name}: {slow:.2f} -> {fast:.2f} images/s ({fast / slow:.1f}x), "
            f"{large:.1f} -> {small:.1f} GB ({small / large:.2f})",
            flush=True,
        )


def learning(split: Split, options: argparse.Namespace) -> None:
    small = "options.backbone=resnet34.tv_in1k options.width=32 size=96 scales=[] epochs=4 batch=8"
    recipe = get_recipe("efanet", "paper").override(f"{small} optimiser.schedule=cosine")
    recipe, split = recipe.override("optimiser.rate=5e-4"), with_frames(split, 320)
    for loop, precision in (("plain", "fp32"), ("polyplab", "fp32"), ("polyplab", "auto")):
        recipes = [
            recipe.override({"seed": s, "precision": precision}) for s in range(options.seeds)
        ]
        dice = [apart(validated, loop, each, split) for each in recipes]
        seeds = ", ".join(f"{value:.3f}" for value in dice)
        print(f"{loop}, {precision}: {mean(dice):.3f} ({seeds})", flush=True)


def memory(split: Split, _: argparse.Namespace) -> None:
    recipe = Recipe(model="training:OneLayer")
    for count in (1_500, 15_000):
        _, peak = apart(timed, "polyplab", recipe, with_frames(split, count))
        print(f"{count} pairs at {recipe.size}: {peak:.2f} GB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "learning", "memory"])
    parser.add_argument("networks", nargs="*")
    parser.add_argument("--frames", type=int, default=48, help="an epoch's")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--compile", action="store_true")
    options = parser.parse_args()
    device = hardware.pick_device()
    print(hardware.describe(device), hardware.fast_dtype(device), torch.__version__, flush=True)
    held_out = 0.1 if options.what == "learning" else 0
    globals()[options.what](make_split("pranet", data_root(), held_out), options)
