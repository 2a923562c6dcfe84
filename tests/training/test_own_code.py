"""A user's own loss and modules: they are used, and editing them starts a new run."""

import json
import shutil
import sys

import pytest
import torch

from polyplab import PolyplabError, Study, create_model
from polyplab.files import user_path
from polyplab.losses import Loss, bce, dice
from polyplab.models import Output
from polyplab.training import runs
from polyplab.training.profiles import get_recipe
from polyplab.training.recipe import Recipe

NETWORK = """
from torch import nn
from {name}_parts.blocks import activation

class Net(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Conv2d(3, 4, 3), activation(), nn.Conv2d(4, 1, 1))
"""


def squared(logits, mask):
    return (logits.sigmoid() - mask).square().mean()


def unreduced(logits, mask):
    return logits - mask


@pytest.fixture
def study(own_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return Study("demo", own_data, overrides="epochs=1 size=64")


def test_terms_are_weighted_and_may_be_own_functions():
    logits, mask = torch.randn(2, 1, 8, 8), torch.rand(2, 1, 8, 8).round()
    loss = Loss(terms=("bce", squared, "dice"), weights=(0.5, 2, 1))
    expected = 0.5 * bce(logits, mask) + 2 * squared(logits, mask) + dice(logits, mask)
    torch.testing.assert_close(loss(Output(logits), mask), expected)
    with pytest.raises(PolyplabError, match=r"unreduced must return .* \(2, 1, 8, 8\)"):
        Loss(terms=(unreduced,))(Output(logits), mask)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"loss.weights": [1, 2, 3]}, "2 terms and 3 weights"),
        ({"loss.terms": lambda logits, mask: 0}, "define it with a name"),
        ({"loss.terms": "nowhere:tversky"}, "cannot import 'nowhere:tversky'"),
        ({"loss.terms": "tversky"}, "or give a module:function"),
    ],
)
def test_a_bad_loss_names_the_cause(study, change, message):
    with pytest.raises(PolyplabError, match=message):
        study.train("tiny_networks:Tiny", change)


def test_editing_a_loss_starts_a_new_run(study, tmp_path):
    losses = []
    for constant in (1, 20):
        code = f"def flat(logits, mask):\n    return 0 * logits.mean() + {constant}\n"
        (tmp_path / "own_loss.py").write_text(code)
        losses.append(study.train("tiny_networks:Tiny", "loss.terms=own_loss:flat").history["loss"])
    assert [loss.item() for loss in losses] == [1, 20]


def test_editing_a_module_that_the_network_imports_starts_a_new_run(study, tmp_path):
    (tmp_path / "outer.py").write_text(NETWORK.format(name="outer"))
    (parts := tmp_path / "outer_parts").mkdir()
    (parts / "__init__.py").touch()
    (parts / "blocks.py").write_text("from .deeper import activation")
    trained = []
    for name in ("ReLU", "Tanh"):
        (parts / "deeper.py").write_text(f"from torch.nn import {name} as activation")
        trained.append(study.train("outer:Net"))
        assert type(trained[-1].model()[1]).__name__ == name
    assert trained[0].folder != trained[1].folder
    with pytest.raises(PolyplabError, match="has changed since"):
        trained[0].model()


def test_a_format_1_run_of_the_best_network_keeps_its_transformer(tmp_path):
    """Format 1 left the default out, and the default was DINOv2."""
    old = {"model": "polyplab_best", "options": {"sharpen": 3.0}, "epochs": 10}
    record = {"format": 1, "recipe": {"model": "polyplab_fast", "options": {}, "teacher": old}}
    (tmp_path / runs.RECORD).write_text(json.dumps(record))
    (tmp_path / runs.WEIGHTS).touch()
    teacher = runs.Run.open(tmp_path).recipe.teacher
    assert "dinov2" in teacher.options["transformer"]
    assert teacher.identity() == old  # so its folder has the name that it had
    assert Recipe(**old).identity() != old
    assert create_model("polyplab_best", backbone="convnext_atto").transformer is None
    assert "transformer" not in get_recipe("polyplab_best", "paper").options


def test_training_needs_no_git(study, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert shutil.which("git") is None
    assert study.train("tiny_networks:Tiny").record["software"]["commit"] is None


def test_a_notebook_finds_a_folder_beside_the_notebooks(tmp_path, monkeypatch):
    for name in ("notebooks/near", "mydata"):
        (tmp_path / name).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "notebooks")
    assert user_path("mydata") == tmp_path / "mydata"
    assert user_path("near") == tmp_path / "notebooks/near"
