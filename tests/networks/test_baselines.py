"""The baselines' sizes, their own blocks, and the release bugs that they must not repeat."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from polyplab import losses
from polyplab.errors import PolyplabError
from polyplab.losses import Loss
from polyplab.models import Output, backbone, create_model
from polyplab.models.baselines import BASELINES, acsnet, ccbanet, dcrnet, fcn8s, ldnet, sfa
from polyplab.models.probe import Trace, cost
from polyplab.models.registry import MODELS, default_options, takes_pretrained
from polyplab.results import costs
from polyplab.training.labels import run_label
from polyplab.training.profiles import get_recipe

# Parameters, those of them outside the backbone, and GMACs at 352, counted on the released code
SIZES = {
    "unet": (34_527_041, None, 123.55),
    "unetpp": (36_629_633, None, 260.58),
    "sfa": (57_858_115, None, None),
    "pranet": (30_498_319, 6_828_967, 13.00),
    "acsnet": (29_450_709, 8_166_037, 21.49),
    "hardnet_mseg": (17_423_837, 883_489, 11.35),
    "dcrnet": (28_734_246, 7_449_574, 17.18),
    "msnet": (27_692_329, 4_022_977, 16.84),
    "ccbanet": (31_575_264, 10_290_592, 26.03),
    "ldnet": (33_375_608, 9_706_256, 36.95 - 6.71),  # ours pools before it projects the keys
    "fcn8s": (134_265_699 - 288, 4_867, None),  # less the fixed bilinear kernels
    "segnet": (29_443_585, None, 75.65),  # by calculation
    "resunet": (13_043_009, None, 134.42),
    "resunetpp": (4_062_993, None, 29.62),
    "polyp_pvt": (25_107_604, 257_748, 9.97),
}
SWAPPABLE = ["pranet", "acsnet", "dcrnet", "msnet", "ccbanet", "ldnet", "polyp_pvt"]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def square(n=2, side=32):
    mask = torch.zeros(n, 1, side, side)
    mask[..., 8:20, 10:26] = 1
    return mask


@pytest.mark.parametrize("name", BASELINES)
def test_size(name):
    """On the meta device, where a pass that reads a value or branches on one fails too."""
    parameters, head, gmacs = SIZES[name]
    counted = cost(name)
    assert round(counted["million_parameters"] * 1e6) == parameters
    if head:
        with torch.device("meta"):
            model = create_model(name)
        encoder = model.backbone if hasattr(model, "backbone") else model.encoder
        assert parameters - sum(p.numel() for p in encoder.parameters()) == head
    if gmacs:
        assert counted["gmacs"] == pytest.approx(gmacs, abs=0.006)
    shipped = costs.reference_costs().loc[MODELS[name].title]
    assert shipped[list(counted)].to_dict() == pytest.approx(counted, abs=0.006)


def test_the_shipped_costs_cover_every_network():
    assert list(costs.reference_costs().index) == [model.title for model in MODELS.values()]


@pytest.mark.parametrize("name", BASELINES)
def test_a_training_step_reads_no_value(name):
    """What a CUDA graph needs: meta tensors have no values to read or to take shapes from."""
    recipe = get_recipe(name, "demo")
    with torch.device("meta"):
        model = create_model(name, **recipe.options)
    loss = recipe.loss(model(torch.empty(2, 3, 64, 64).to("meta")), square(2, 64).to("meta"))
    assert loss.shape == ()
    assert loss.requires_grad


@pytest.mark.parametrize("name", BASELINES)
def test_recipes_and_labels(name):
    demo, quick, paper = (get_recipe(name, profile) for profile in ("demo", "quick", "paper"))
    assert (demo.pretrained, demo.loss.perceptual) == (False, 0)  # nothing to download
    assert (paper.options, quick.loss) == ({}, paper.loss)
    assert quick.options == ({"backbone": "resnet34.tv_in1k"} if name in SWAPPABLE else {})
    pretrained = "backbone" in default_options(name)
    assert takes_pretrained(name) == paper.pretrained == quick.pretrained == pretrained
    assert ("random start" in run_label(quick, "quick")) != pretrained


@pytest.mark.parametrize("name", SWAPPABLE)
def test_a_backbone_of_other_widths_in_mixed_precision(name):
    other = "resnet10t" if name == "ccbanet" else "mobilenetv3_small_050"
    model = create_model(name, backbone=other).to(memory_format=torch.channels_last)
    images = torch.randn(2, 3, 32, 64).contiguous(memory_format=torch.channels_last)
    with torch.autocast("cpu", torch.bfloat16), torch.no_grad():
        logits = model(images).logits
    assert (logits.shape, logits.dtype) == ((2, 1, 32, 64), torch.float32)
    assert logits.isfinite().all()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("fcn8s", {"backbone": "resnet34"}, "built on a VGG"),
        ("segnet", {"backbone": "vgg17"}, "unknown backbone"),
        ("ccbanet", {"backbone": "mobilenetv3_small_050"}, "choose a ResNet"),
        ("hardnet_mseg", {"pretrained": True}, "pretrained"),
        ("dcrnet", {"memory": 1}, "memory=1"),
    ],
)
def test_bad_requests(name, options, message):
    with pytest.raises(PolyplabError, match=message):
        create_model(name, **options)


def test_pooled_attention_equals_the_stored_matrix():
    block, x = acsnet.PooledNonLocal(8).eval(), torch.randn(2, 8, 6, 10)
    nn.init.ones_(block.project[1].weight)
    key, value = (F.max_pool2d(f(x), 2).flatten(2) for f in (block.key, block.value))
    matrix = (block.query(x).flatten(2).mT @ key).softmax(2)  # (2, 60, 15)
    expected = x + block.project((value @ matrix.mT).view(2, 4, 6, 10))
    torch.testing.assert_close(block(x), expected)


def test_ldnet_attention_equals_the_stored_matrix():
    block, x, lesion = ldnet.Attention(8), torch.randn(2, 8, 6, 10), torch.rand(2, 1, 6, 10)

    def finish(attended):  # (2, 512, 60)
        y = x.flatten(2).mT + block.project(attended.mT)
        return (y + block.mlp(y)).mT.reshape(x.shape)

    pairs = block.key_value(x)
    tokens = torch.cat([F.adaptive_avg_pool2d(pairs, n).flatten(2) for n in (1, 3, 5)], 2)
    key, value = tokens.view(2, 2, 8, 64, 35).unbind(1)
    matrix = (block.query(x).reshape(2, 8, 64, 60).mT @ key / 8).softmax(3)
    torch.testing.assert_close(block(x), finish((value @ matrix.mT).flatten(1, 2)))
    mean = (pairs[:, 512:] * lesion).sum((2, 3)) / (lesion.sum((2, 3)) + 0.0005)
    torch.testing.assert_close(block(x, lesion), finish(mean[:, :, None].expand(2, 512, 60)))


def test_ccbanet_feeds_each_excited_feature_to_the_next_stage():
    trace = Trace(create_model("ccbanet", backbone="resnet10t").eval(), torch.randn(1, 3, 64, 64))
    for level in (1, 2, 3):
        assert (
            trace.inputs[f"backbone.body.layer{level + 1}"][0] is trace.outputs[f"excite.{level}"]
        )


def test_the_regions_that_a_side_output_marks():
    side, ones = (
        torch.tensor([0.0, 0.25, 0.5, 0.75, 1]).logit().view(1, 1, 1, 5),
        torch.ones(1, 48, 1, 5),
    )
    assert acsnet.LocalContextAttention()(ones, side)[0, 0, 0].tolist() == pytest.approx(
        [1, 1.5, 2, 1.5, 1]
    )
    block, seen = ccbanet.BalancingAttention(48), []
    for region in block.regions:
        region.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0, 0, 0]))
    block(ones, side).square().sum().backward()
    expected = [[0, 0, 0, 0.25, 1], [1, 0.25, 0, 0, 0], [0, 0.5, 1, 0.5, 0]]
    torch.testing.assert_close(torch.stack(seen), torch.tensor(expected))
    assert all(region[0][0].weight.grad.any() for region in block.regions)


def test_fcn_takes_its_converted_classifier_from_vgg(monkeypatch):
    classifier = nn.Module()
    classifier.fc1, classifier.fc2 = nn.Conv2d(512, 6, 7), nn.Conv2d(6, 6, 1)
    monkeypatch.setattr(fcn8s, "vgg", lambda *_: ([nn.Identity()] * 5, classifier))
    x = torch.randn(1, 512, 7, 7)
    expected = classifier.fc2(classifier.fc1(x).relu()).relu()
    top = create_model("fcn8s", pretrained=True, width=6).eval().backbone[-1]
    torch.testing.assert_close(top(x)[..., 3:4, 3:4], expected)
    narrow = create_model("fcn8s", pretrained=True, width=4).backbone[-1]
    assert torch.equal(narrow[3].weight, classifier.fc2.weight[:4, :4])


def test_sfa_selector_learns():
    layer, x = sfa.SelectiveKernel(3, 8), torch.randn(2, 3, 8, 8)
    near, far = layer.near(x), layer.far(x)
    mix = layer.scores(layer.summary((near + far).mean((2, 3)))).view(2, 2, 8, 1, 1).softmax(1)
    torch.testing.assert_close(y := layer(x), mix[:, 0] * near + mix[:, 1] * far)
    y.square().sum().backward()
    assert layer.scores.weight.grad.abs().min(0).values.max() > 0


@given(st.lists(st.integers(1, 9), min_size=1, max_size=6))
def test_dcrnet_remembers_the_newest_vectors_at_any_batch_size(batches):
    memory, numbers, newest = dcrnet.Memory(5, 1), itertools.count(1), []
    address = memory.entries.data_ptr()
    for n in batches:
        vectors = [float(next(numbers)) for _ in range(n)]
        newest = (vectors + newest)[:5]
        entries, readable = memory(torch.tensor(vectors, requires_grad=True)[:, None])
        assert entries[readable, 0].tolist() == newest
        assert not entries.requires_grad
    assert memory.entries.data_ptr() == address
    entries, readable = memory.eval()(torch.zeros(3, 1))
    assert entries[readable, 0].tolist() == newest


def test_dcrnet_weighs_the_filled_entries_for_each_pixel_in_its_place():
    block, x, entries = (
        dcrnet.ExteriorRelation(8, 4).eval(),
        torch.randn(2, 512, 2, 3),
        torch.randn(4, 512),
    )
    recalled = block.recall(x, entries, torch.tensor([True, True, True, False]))
    key, value = (f(entries[:3, :, None, None])[:, :, 0, 0] for f in (block.key, block.value))
    for b, i, j in itertools.product(range(2), range(2), range(3)):
        weights = (key @ block.query(x)[b, :, i, j]).softmax(0)
        torch.testing.assert_close(recalled[b, :, i, j], weights @ value)


@pytest.mark.parametrize("name", ["pranet", "hardnet_mseg", "msnet", "polyp_pvt", "dcrnet"])
def test_the_weighted_bce_is_weighted(name):
    """One wrong pixel costs more at the boundary, where the releases' weights cancel."""
    terms = [term for term in get_recipe(name, "paper").loss.terms if "bce" in term]
    mask, values = square(1, 64), []
    for y, x in ((20, 18), (60, 60)):
        logits = 20 * mask - 10
        logits[0, 0, y, x] = 10
        values.append(Loss(terms=terms)(Output(logits), mask))
    assert values[0] > 1.5 * values[1]


def test_msnet_backbone_gets_a_tenth_of_the_rate():
    optimiser = get_recipe("msnet", "paper").optimiser
    model = create_model("msnet", backbone="resnet10t")
    groups = optimiser.build(model).param_groups
    rates = {p: g["factor"] * optimiser.rate_at(49, 99) for g in groups for p in g["params"]}
    assert rates[next(model.backbone.parameters())] == pytest.approx(0.005)
    assert rates[next(model.top.parameters())] == pytest.approx(0.05)


def test_polyp_pvt_predicts_the_sum_and_supervises_the_parts():
    output = create_model("polyp_pvt", backbone="resnet10t")(torch.randn(2, 3, 32, 32))
    parts = [F.interpolate(side, 32, mode="bilinear") for side in output.sides]
    torch.testing.assert_close(output.logits, sum(parts))
    loss = get_recipe("polyp_pvt", "paper").loss
    torch.testing.assert_close(
        loss(output, square()), sum(loss(Output(p), square()) for p in parts)
    )


def test_sfa_loss():
    area, edge, outline = (torch.randn(2, 1, 32, 32, requires_grad=True) for _ in range(3))
    mask = square()
    mask[1, :, 14:] = 0
    p, truth = area.sigmoid(), losses.edge_target(mask)
    on_edge = losses.bce(edge, truth)
    expected = losses.bce(area, mask) + 1 - (2 * (p * mask).sum() + 1) / (p.sum() + mask.sum() + 1)
    expected += on_edge + losses.bce(outline, truth) + 0.5 * losses.bce(outline, edge.sigmoid())
    loss = get_recipe("sfa", "paper").loss(Output(area, edge=edge, outline=outline), mask)
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(*(torch.autograd.grad(x, edge)[0] for x in (loss, on_edge)))


def test_the_perceptual_term(monkeypatch):
    """With blocks that change nothing, it is the squared error at four sizes."""
    monkeypatch.setattr(losses, "vgg", lambda *_, **__: ([nn.Identity() for _ in range(5)], None))
    monkeypatch.setattr(losses, "_perceptual_network", losses._perceptual_network.__wrapped__)
    output, mask = Output(torch.zeros(1, 1, 32, 32)), torch.ones(1, 1, 32, 32)
    expected = 4 * sum((0.5 / std) ** 2 for std in losses.STD) / 3
    added = Loss(perceptual=0.1)(output, mask) - Loss()(output, mask)
    assert added.item() == pytest.approx(0.1 * expected, rel=1e-4)


def test_the_perceptual_term_says_how_to_do_without_its_weights(monkeypatch):
    def offline(*_, **__):
        raise OSError("no connection")

    monkeypatch.setattr("timm.create_model", offline)
    with pytest.raises(PolyplabError, match=r"loss\.perceptual=0"):
        losses._perceptual_network.__wrapped__(torch.device("cpu"))
    with pytest.raises(PolyplabError, match="pretrained=false"):
        backbone.vgg("vgg16.tv_in1k", True)


class TwoLayers(nn.Module):
    def __init__(self):
        super().__init__()
        self.wide, self.head = nn.Conv2d(3, 10, 1), nn.Conv2d(10, 1, 1)

    def forward(self, images):
        return self.head(self.wide(images).sin().view(-1, 10, 100, 100).relu_())


def test_memory_is_that_of_the_tensors_alive_at_once():
    measured = costs.measure(f"{__name__}:TwoLayers", 100, seconds=0)
    frame = 100 * 100 * 4 / 1e6  # megabytes a channel
    assert measured["weights_mb"] == pytest.approx(51 * 4 / 1e6)
    assert measured["predicting_mb"] == pytest.approx(20 * frame)  # the sine's input and output
    assert measured["training_mb"] == pytest.approx(24 * frame)  # with image and logits
    assert measured["milliseconds"] > 0
