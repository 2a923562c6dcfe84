"""What every registered network must do."""

import pytest
import safetensors.torch
import torch

import polyplab
from polyplab.errors import PolyplabError
from polyplab.losses import Loss
from polyplab.models import Output, create_model, list_models
from polyplab.models.baselines import BASELINES
from polyplab.models.probe import Trace, cost
from polyplab.training.profiles import get_recipe

ABLATIONS = [
    ("efanet", {"scm": False}),
    ("efanet", {"cfm": False}),
    ("efanet", {"egm": False}),
    ("eunet", {"sfem": False}),
    ("eunet", {"agcm": False}),
    ("eunet", {"sfem": False, "agcm": False}),
    ("eunet", {"key_grid": 3}),
]


def build(name):
    """A baseline at the size that `demo` trains; test_baselines.py counts the full ones."""
    return create_model(name, **get_recipe(name, "demo").options if name in BASELINES else {})


def batch(n=2, height=64, width=96):
    torch.manual_seed(0)
    masks = torch.zeros(n, 1, height, width)
    for i in range(n):
        masks[i, :, 8 + 16 * i : 40 + 16 * i, 16 + 16 * i : 48 + 16 * i] = 1
    return torch.randn(n, 3, height, width) / 4 + masks, masks


def assert_no_dead_weights(model):
    """After one step, since attention blocks start with a scale of zero."""
    images, masks = batch()
    optimiser = torch.optim.SGD(model.parameters(), 0.01)
    for _ in range(2):
        optimiser.zero_grad()
        Loss()(model(images), masks).backward()
        optimiser.step()
    parameters = dict(model.named_parameters())
    assert [name for name, p in parameters.items() if p.grad is None] == []
    # A bias before a batch norm, or on a key, has a true gradient of zero. So may a gate of a few
    # hidden units, and CCBANet's regions until a side output is sure of some pixel.
    matrices = {n: p for n, p in parameters.items() if p.ndim > 1 and ".regions." not in n}
    wide = {n: p for n, p in matrices.items() if p.ndim > 2 or min(p.shape) > 4}
    assert [name for name, p in wide.items() if not p.grad.any()] == []


@pytest.mark.parametrize("name", list_models())
class TestEveryNetwork:
    def test_non_square_input_and_a_batch_of_one(self, name):
        model = build(name).train()
        output = model(batch(1)[0])
        assert isinstance(output, Output)
        assert output.logits.shape == (1, 1, 64, 96)
        for side in output.sides:
            assert side.shape[:2] == (1, 1)
            assert side.shape[2] * 3 == side.shape[3] * 2
        with pytest.raises(PolyplabError, match="90x96 could be 96x96"):
            model(torch.zeros(1, 3, 90, 96))

    def test_every_parameter_gets_a_gradient(self, name):
        assert_no_dead_weights(build(name))

    def test_overfits_one_batch_and_predicts_the_same_after_reloading(self, name, tmp_path):
        images, masks = batch(2, 64, 64)
        model, reloaded = build(name), build(name).eval()
        optimiser = torch.optim.Adam(
            model.parameters(), 3e-3 if name in BASELINES else 1e-3, fused=True
        )
        for _ in range(60):
            optimiser.zero_grad()
            output = model(images)
            found = output.logits > 0
            if (dice := 2 * (found * masks).sum() / (found.sum() + masks.sum())) > 0.9:
                break
            Loss()(output, masks).backward()
            optimiser.step()
        assert dice > 0.9

        safetensors.torch.save_model(model, tmp_path / "w")
        with torch.no_grad():
            together = model.eval()(images).logits
            assert not torch.equal(together, reloaded(images).logits)
            safetensors.torch.load_model(reloaded, tmp_path / "w")
            assert torch.equal(together, reloaded(images).logits)
            # Neither the order of frames nor their company matters.
            second, first = (model(frame[None]).logits for frame in images.flip(0))
        (tmp_path / "w").unlink()
        assert (torch.cat([first, second]) - together).abs().max() < 1e-4 * together.abs().max()


@pytest.mark.parametrize(("name", "options"), ABLATIONS)
def test_ablations_leave_no_dead_weights(name, options):
    assert_no_dead_weights(create_model(name, backbone="resnet10t", **options))


@pytest.mark.parametrize(("name", "millions"), [("efanet", 27.40), ("eunet", 28.99)])
def test_parameter_counts(name, millions):
    assert cost(name)["million_parameters"] == pytest.approx(millions, rel=0.02)


def test_cost_counts_the_multiply_accumulates_of_the_layers():
    trace = Trace(create_model("eunet", backbone="resnet10t").eval(), torch.zeros(1, 3, 64, 64))
    by_hand = sum(
        trace.outputs[name].numel() * module.weight[0].numel()
        for name, module in trace.model.named_modules()
        if isinstance(module, torch.nn.Conv2d | torch.nn.Linear)
    )
    counted = cost("eunet", 64, backbone="resnet10t")
    assert counted["gmacs"] == pytest.approx(by_hand / 1e9)
    assert counted["attention_gmacs"] > 0


def test_the_outputs_of_each_paper():
    images, _ = batch(1, 64, 64)
    efanet, eunet = (create_model(n, backbone="resnet10t")(images) for n in ("efanet", "eunet"))
    assert [x.shape[-1] for x in (efanet.logits, *efanet.sides, efanet.edge)] == [
        64,
        16,
        16,
        16,
        16,
    ]
    assert [x.shape[-1] for x in (eunet.logits, *eunet.sides)] == [64, 32, 16, 8, 4]
    assert eunet.edge is None
    assert create_model("efanet", backbone="resnet10t", egm=False)(images).edge is None


@pytest.mark.parametrize("name", ["efanet", "eunet"])
@pytest.mark.parametrize(
    "backbone",
    [
        "convnext_atto",
        "mobilenetv3_small_050",
        "pvt_v2_b0",
        "swin_tiny_patch4_window7_224",
        "vgg11",
    ],
)
def test_other_backbones(name, backbone):
    with torch.no_grad():
        assert create_model(name, backbone=backbone)(batch()[0]).logits.shape == (2, 1, 64, 96)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("efa", {}, "choose from efanet, eunet"),
        ("efanet", {"emg": False}, "its options are: backbone, .*egm"),
        ("efanet", {"width": 0}, "width=0"),
        ("efanet", {"backbone": "resnet33"}, "unknown backbone"),
        ("efanet", {"backbone": "test_vit"}, "a pyramid at 4, 8, 16 and 32"),
        ("nowhere:Net", {}, "cannot import"),
        ("pathlib:Path", {}, "not a subclass of torch.nn.Module"),
    ],
)
def test_bad_requests(name, options, message):
    with pytest.raises(PolyplabError, match=message):
        polyplab.create_model(name, **options)


def test_weights_that_cannot_be_had_are_an_error():
    with pytest.raises(PolyplabError, match="pretrained weights of 'test_resnet' could not be"):
        create_model("efanet", pretrained=True, backbone="test_resnet")


@pytest.mark.parametrize(
    ("name", "offered"), [("resnet10t.typo", "resnet10t.c3_in1k"), ("resnet200", "none")]
)
def test_weights_that_timm_lacks_are_not_blamed_on_the_connection(name, offered):
    with torch.device("meta"), pytest.raises(PolyplabError, match=f"it has: {offered}"):
        create_model("efanet", pretrained=True, backbone=name)
