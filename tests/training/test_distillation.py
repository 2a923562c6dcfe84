"""Teachers, weight averaging, and the rates of a transformer's layers."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from polyplab import PolyplabError, create_model
from polyplab.data.splits import make_split
from polyplab.training.fit import fit
from polyplab.training.objective import Objective, likeness
from polyplab.training.optimiser import Optimiser
from polyplab.training.profiles import get_recipe
from polyplab.training.runs import Run
from polyplab.training.trainer import Trainer

CPU = torch.device("cpu")
PLAIN = get_recipe("tiny_networks:Doomed", "demo").override(
    "size=64 epochs=2 batch=4 validation=0 precision=fp32"
)  # 10 steps


@pytest.fixture(scope="module")
def split(own_data):
    return make_split("pranet", own_data)


class Constant(torch.nn.Module):
    def __init__(self, logit):
        super().__init__()
        self.logit = torch.nn.Parameter(torch.tensor(logit))

    def forward(self, images):
        return self.logit.expand(len(images), 1, *images.shape[-2:])


@given(st.integers(0, 1000), st.floats(0.1, 10))
def test_likeness_ignores_the_order_scale_and_offset_of_channels(seed, scale):
    x, other = torch.randn(2, 4, 6, 8, 8, generator=torch.Generator().manual_seed(seed))
    assert likeness(x, scale * x.flip(1) + 3) == pytest.approx(1, abs=1e-3)
    assert likeness(x, other) < 0.2


@pytest.mark.parametrize("share", [0, 0.25, 1])
def test_the_target_lies_between_the_mask_and_the_teacher(share):
    """The gradient of BCE is the probability less the target."""
    student, teacher = Constant(0.0), Constant(20.0)
    recipe = PLAIN.override({"loss.terms": ["bce"], "teacher_maps": share})
    images, masks = torch.zeros(2, 3, 8, 8), torch.zeros(2, 1, 8, 8)
    Objective(recipe, student, teacher, torch.float32).loss(images, masks).backward()
    assert student.logit.grad == pytest.approx(0.5 - share)
    assert teacher.logit.grad is None


def test_the_teacher_is_trained_once_and_on_the_students_frames(split, tmp_path):
    teacher = PLAIN.override("seed=5 validation=0.3")
    taught = fit(PLAIN.override({"teacher": teacher}), split, tmp_path)
    alone = fit(PLAIN, split, tmp_path)
    fit(PLAIN.override("seed=5"), split, tmp_path)  # the teacher's run, so nothing new
    assert len(list(tmp_path.iterdir())) == 3
    assert Run.open(taught.folder).recipe.teacher == teacher
    assert taught.history["loss"].tolist() != alone.history["loss"].tolist()


def test_a_second_stage_begins_with_the_first_ones_weights(split, tmp_path):
    second = fit(PLAIN.override({"start": PLAIN, "optimiser.rate": 1e-12}), split, tmp_path)
    first = fit(PLAIN, split, tmp_path)
    for ours, theirs in zip(second.model().parameters(), first.model().parameters(), strict=True):
        assert torch.allclose(ours, theirs, atol=1e-8)
    with pytest.raises(PolyplabError, match="start has other layers"):
        fit(PLAIN.override({"start": PLAIN, "model": "polyplab_fast"}), split, tmp_path)


def test_offset_and_sharpening_act_in_prediction_alone():
    plain, changed = (
        create_model("polyplab_fast"),
        create_model("polyplab_fast", offset=1, sharpen=3),
    )
    changed.load_state_dict(plain.state_dict())
    images = torch.randn(2, 3, 64, 64)
    assert torch.equal(changed(images).logits, plain(images).logits)
    expected = 3 * (plain.eval()(images).logits - 1)
    assert torch.allclose(changed.eval()(images).logits, expected, atol=1e-4)


def test_the_gate_empties_frames_with_a_low_peak_and_leaves_the_others_as_they_are():
    model = create_model("polyplab_fast").eval()
    encoded = [
        torch.randn(2, c, n, n)
        for c, n in zip(model.backbone.channels[1:], (8, 4, 2, 1), strict=True)
    ]
    like = torch.zeros(2, 3, 8, 8)  # so that nothing is resized
    plain = model.decode(encoded, like).logits
    peaks = plain.amax((1, 2, 3))
    model.offset, model.gate = plain.min().item(), peaks.mean().item()
    marked, before = model.decode(encoded, like).logits > 0, plain > model.offset
    assert before[peaks.argmin()].any()
    assert not marked[peaks.argmin()].any()
    assert torch.equal(marked[peaks.argmax()], before[peaks.argmax()])


def test_matching_features_needs_networks_that_give_them(split, tmp_path):
    with pytest.raises(PolyplabError, match=r"Output\.features"):
        fit(PLAIN.override({"teacher": PLAIN, "teacher_features": 1}), split, tmp_path)


def test_a_run_ends_on_the_mean_of_its_last_steps_even_if_resumed(split):
    plain = Trainer(PLAIN, split, CPU)
    seen = [plain.weights[0].clone() for _ in plain.steps()]
    first, second = (Trainer(PLAIN.override("average=0.5"), split, CPU) for _ in range(2))
    for _ in zip(range(8), first.steps(), strict=False):
        pass
    second.load_state_dict(first.state_dict())
    list(second.steps())
    assert torch.allclose(second.weights[0], torch.stack(seen[5:]).mean(0), atol=1e-6)
    assert not torch.allclose(second.weights[0], seen[-1], atol=1e-6)


def test_without_a_transformer_the_best_network_has_four_stages():
    recipe = PLAIN.override("model=polyplab_best").model_copy(update={"options": {}})
    options = recipe.override("options.transformer=none").options
    with torch.device("meta"):
        output = create_model("polyplab_best", **options)(torch.empty(2, 3, 64, 96))
    assert output.features.shape == (2, 768, 2, 3)
    assert output.logits.shape == (2, 1, 64, 96)


def test_a_transformers_rate_falls_from_block_to_block():
    with torch.device("meta"):
        model = create_model("polyplab_best", transformer="vit_small_patch14_dinov2.lvd142m")
    groups = Optimiser(boost=5, transformer=0.25, layer_decay=0.5)._groups(model)
    factor = {p: group["factor"] for group in groups for p in group["params"]}
    blocks = model.transformer.blocks
    parts = (model.backbone, model.fuse, blocks[-1], blocks[-2], model.transformer.patch_embed)
    assert [factor[next(part.parameters())] for part in parts] == [1, 5, 0.25, 0.125, 0.25 / 2**12]
    assert sum(len(group["params"]) for group in groups) == len(list(model.parameters()))
    assert sum(p.numel() for p in model.parameters()) < 35e6
