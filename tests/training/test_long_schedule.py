"""The parts of the `long` schedule, each by itself."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from polyplab import PolyplabError
from polyplab.data.splits import make_split
from polyplab.models.blocks import AdaptiveAverage, attend
from polyplab.training.optimiser import Optimiser
from polyplab.training.profiles import get_recipe
from polyplab.training.trainer import Trainer

CPU = torch.device("cpu")
SHORT = get_recipe("tiny_networks:Tiny", "long").override("epochs=4 batch=4 size=128")  # 20 steps


@pytest.fixture(scope="module")
def split(own_data):
    return make_split("pranet", own_data)


def test_the_views_grow_and_the_run_ends_at_its_size(split):
    trainer = Trainer(SHORT.override("progressive=[[64,0.5],[96,0.25]]"), split, CPU)
    sizes = []
    trainer.model.register_forward_pre_hook(lambda _, inputs: sizes.append(inputs[0].shape[-1]))
    list(trainer.steps())
    assert sizes == [64] * 10 + [96] * 5 + [128] * 5


def test_a_smaller_size_caps_the_stages_and_the_stages_must_leave_room():
    assert {SHORT.size_at(step / 10) for step in range(10)} == {128}
    with pytest.raises(PolyplabError, match="add up to less than 1"):
        SHORT.override("progressive=[[64,0.5],[96,0.5]]")


def test_the_trapezoid_rises_stays_and_falls_to_zero():
    optimiser = Optimiser(rate=1, schedule="trapezoid", warmup=0.1)
    rates = [optimiser.rate_at(step, 100) for step in (4, 9, 30, 65, 100)]
    assert rates == pytest.approx([0.5, 1, 1, 0.5, 0])


def test_frozen_layers_keep_their_weights_and_norms_do_not_decay(split):
    trainer = Trainer(SHORT.override("size=64 optimiser.frozen=layers.0"), split, CPU)
    first, norm, *_, last = trainer.model.layers
    before = first.weight.clone(), last.weight.clone()
    next(trainer.steps())
    assert torch.equal(first.weight, before[0])
    assert not torch.equal(last.weight, before[1])
    groups = trainer.optimiser.param_groups
    decay = {p: group["weight_decay"] for group in groups for p in group["params"]}
    assert (decay[last.weight], decay[last.bias], decay[norm.weight]) == (0.05, 0, 0)
    with pytest.raises(PolyplabError, match="'stem', which this network does not have"):
        Trainer(SHORT.override("optimiser.frozen=stem"), split, CPU)


def test_the_gradients_norm_is_clipped(split):
    plain = ["name=sgd", "momentum=0", "weight_decay=0", "rate=1", "warmup=0", "clip_norm=0.01"]
    trainer = Trainer(SHORT.override([f"optimiser.{change}" for change in plain]), split, CPU)
    before = [p.detach().clone() for p in trainer.model.parameters()]
    next(trainer.steps())
    steps = [(p - q).flatten() for p, q in zip(trainer.model.parameters(), before, strict=True)]
    assert torch.cat(steps).norm().item() == pytest.approx(0.01, rel=0.01)


@given(st.integers(1, 2000), st.integers(1, 32), st.integers(0, 300))
def test_few_frames_get_enough_epochs_and_no_more(frames, batch, min_steps):
    recipe = SHORT.override({"batch": batch, "min_steps": min_steps})
    epochs, per_epoch = recipe.for_frames(frames).epochs, -(-frames // batch)
    assert epochs * per_epoch >= min_steps
    assert epochs == 4 or (epochs - 1) * per_epoch < min_steps
    assert recipe.override("epochs=1").for_frames(frames).epochs == 1


@given(st.integers(1, 12), st.integers(1, 12), st.integers(1, 7))
def test_our_adaptive_average_is_torchs(height, width, grid):
    x = torch.randn(2, 3, height, width, generator=torch.Generator().manual_seed(grid))
    torch.testing.assert_close(AdaptiveAverage(grid)(x), F.adaptive_avg_pool2d(x, grid))


def test_attention_in_blocks_is_the_same_attention():
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 1, 4, 33, 33).bfloat16()
    exact = attend(query.float(), key.float(), value.float())
    torch.testing.assert_close(attend(query, key, value).float(), exact, atol=0.06, rtol=0)
