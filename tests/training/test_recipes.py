import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyplab.data.splits import make_split
from polyplab.errors import PolyplabError
from polyplab.training.labels import run_label
from polyplab.training.profiles import get_recipe
from polyplab.training.recipe import Optimiser, Recipe
from polyplab.training.runs import run_name

QUICK = get_recipe("efanet", "quick")


def test_efanet_paper_recipe():
    r = get_recipe("efanet", "paper")
    assert (r.optimiser.name, r.optimiser.rate, r.optimiser.schedule) == ("adam", 1e-4, "constant")
    assert (r.epochs, r.batch, r.input_size, r.scales) == (200, 16, 352, (256, 352, 448))
    assert all((r.augment.flip, r.augment.crop, r.augment.rotate, r.pretrained))
    assert (r.options, r.validation, r.loss.edge_weight, r.augment.colour) == ({}, 0, 5, 0)


def test_eunet_paper_recipe():
    r = get_recipe("eunet", "paper")
    o = r.optimiser
    assert (o.name, o.rate, o.momentum, o.weight_decay) == ("sgd", 1e-3, 0.9, 5e-4)
    assert (r.epochs, r.batch, r.size, r.options, r.validation) == (150, 4, 256, {}, 0)
    assert r.augment.canvas == {"Kvasir": (288, 384), "*": (320, 320)}
    assert (set(r.loss.terms), r.loss.sides) == ({"focal", "dice", "weighted_iou"}, "shrink")


def test_demo_downloads_nothing():
    assert not any(get_recipe(name, "demo").pretrained for name in ("efanet", "eunet"))


@pytest.mark.parametrize(
    "changes",
    [
        {"optimiser.rate": 1e-3, "options.egm": False, "scales": (64, 96), "test_size": None},
        {"optimiser": {"rate": "1e-3"}, "options": {"egm": "False"}, "scales": [64, 96]},
        ["optimiser.rate=1e-3", "options.egm=False", "scales=[64, 96]", "test_size=None"],
        "optimiser.rate=0.001 options.egm=no scales=[64,96]",
        '{"optimiser.rate": 1e-3, "options.egm": false, "scales": [64, 96]}',
    ],
)
def test_overrides_mean_the_same_however_they_are_written(changes):
    recipe = QUICK.override(changes)
    assert recipe.optimiser == QUICK.optimiser.model_copy(update={"rate": 1e-3})
    assert recipe.options == {"backbone": "resnet34.tv_in1k", "egm": False}
    assert (recipe.scales, recipe.test_size) == ((64, 96), None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("epoch=3", "'epoch'; valid names: model, .*epochs"),
        ("optimiser.lr=3", "valid names: optimiser.name, optimiser.rate"),
        ("optimizer.rate=3", "valid names: .*optimiser"),
        ("options.emg=false", "its options are: .*egm"),
        ("options.egm=maybe", "egm='maybe'"),
        ("options.pretrained=false", "a recipe field of its own"),
        ("epochs.x=1", "'epochs' has no parts"),
        ("epochs=0", "epochs=0"),
        ("size=100", "multiple of 32"),
        ("optimiser.rate=.nan", "finite"),
        ("optimiser.rate=0,001", "optimiser.rate='0,001'"),
        ("loss.terms=[dise]", "'dice'"),
        ("epochs", "such as epochs=5"),
        ("scales=[64", "cannot read"),
    ],
)
def test_a_bad_override_names_the_cause(change, message):
    with pytest.raises(PolyplabError, match=message):
        QUICK.override([change])


def test_a_run_is_named_by_its_recipe_and_data(own_data):
    split, other = (make_split("pranet", own_data, validation) for validation in (0, 0.2))
    changes = ["seed=1", "optimiser.rate=1e-3", "options.egm=false", "augment.flip=false"]
    names = {run_name(QUICK.override(change), split) for change in changes}
    assert len(names | {run_name(QUICK, split), run_name(QUICK, other)}) == 6
    assert run_name(QUICK.override("options.egm=true seed=0"), split) == run_name(QUICK, split)


@given(st.integers(1, 500), st.sampled_from([64, 224]), st.floats(1e-6, 1), st.booleans())
def test_a_recipe_survives_json(epochs, size, rate, egm):
    changes = {"epochs": epochs, "size": size, "optimiser.rate": rate, "options.egm": egm}
    recipe = QUICK.override(changes)
    assert Recipe.model_validate_json(recipe.model_dump_json()) == recipe


def test_schedules():
    cosine = Optimiser(rate=2, schedule="cosine")
    assert [cosine.rate_at(s, 100) for s in (0, 50, 100)] == pytest.approx([2, 1, 0])
    warm = Optimiser(rate=2, warmup=0.1)
    assert [warm.rate_at(s, 100) for s in (0, 4, 9, 99)] == pytest.approx([0.2, 1, 2, 2])
    assert Optimiser(rate=1, schedule="power").rate_at(1, 2) == pytest.approx(1 - 0.5**0.9)


def test_a_label_shows_what_departs_from_the_paper():
    assert run_label(get_recipe("efanet", "paper"), "paper") == "EFA-Net (paper, res2net50d)"
    assert run_label(get_recipe("eunet", "demo"), "demo") == "EU-Net (demo, resnet10t, key_grid=6)"
    changed = QUICK.override("options.egm=false seed=2 pretrained=false")
    assert (
        run_label(changed, "quick")
        == "EFA-Net (quick, resnet34, egm=False, pretrained=False, seed=2)"
    )
