"""The fast loop computes what the benchmark's plain one does."""

import copy
from pathlib import Path

import pytest
import torch

from polyplab.data.augment import Augment
from polyplab.data.io import write_png
from polyplab.data.pairs import find_pairs
from polyplab.data.phantoms import phantom
from polyplab.data.splits import Split
from polyplab.models import blocks, eunet
from polyplab.training.profiles import get_recipe
from polyplab.training.trainer import Trainer


@pytest.mark.parametrize("name", ["efanet", "eunet"])
def test_in_fp32_both_loops_take_the_same_steps(name, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    import plain_loop

    for seed in range(4):
        for folder, array in zip(("images", "masks"), phantom(seed, 64, polyps=1), strict=True):
            write_png(tmp_path / folder / f"{seed}.png", array)
    samples, cpu = find_pairs(tmp_path), torch.device("cpu")
    recipe = get_recipe(name, "paper").model_copy(update={"augment": Augment()})
    recipe = recipe.override(
        "pretrained=false options.backbone=resnet10t size=64 scales=[] epochs=3 precision=fp32 "
        "optimiser.name=sgd optimiser.rate=1e-4"
    )
    trainer = Trainer(recipe, Split("pranet", samples, [], {}), cpu)
    for layer in trainer.model.modules():
        if isinstance(layer, torch.nn.Dropout2d):
            layer.p = 0
    start = copy.deepcopy(trainer.model).to(memory_format=torch.contiguous_format).train()
    list(trainer.steps())

    monkeypatch.setattr(plain_loop, "create_model", lambda *_, **__: copy.deepcopy(start))
    monkeypatch.setattr(blocks, "attend", blocks.attend)  # so that the loop's patches are undone
    monkeypatch.setattr(eunet.AGCM, "forward", eunet.AGCM.forward)
    plain = plain_loop.train(recipe, samples, cpu)

    before, ours, theirs = (
        torch.cat([p.detach().flatten() for p in model.parameters()])
        for model in (start, trainer.model, plain)
    )
    assert (ours - theirs).norm() < 0.02 * (theirs - before).norm()
