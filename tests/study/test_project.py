"""Promises about the project as a whole."""

import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

import polyplab
from polyplab.results import reference, summarise
from polyplab.training.profiles import get_recipe
from polyplab.training.recipe import Recipe

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
LAYERS = [
    {"errors", "files", "csv_files", "hardware", "progress", "threads"},
    {"data", "models", "losses", "metrics"},
    {"training", "inference", "results", "workspace"},
    {"viz"},
    {"study", "robustness", "inspector", "reproduce"},
    {"cli", "__main__"},
]


def test_environment_yml_has_the_packages_of_pyproject():
    wanted = PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dev"]
    conda = {"torch": "pytorch", "opencv-python-headless": "py-opencv"}
    conda["playwright"] = "playwright-python"
    expected = {f"python{PROJECT['requires-python']}", "pip"}
    for requirement in wanted:
        name, *rest = requirement.partition(">=")
        expected.add("".join([conda.get(name, name), *rest]))
    listed = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    *from_conda, from_pip = listed
    assert {*from_conda, *from_pip["pip"]} == expected | {"-e ."}
    assert polyplab.__version__ == PROJECT["version"]


def test_imports_point_one_way():
    level = {name: height for height, layer in enumerate(LAYERS) for name in layer}
    upward = []
    for path in (ROOT / "polyplab").rglob("*.py"):
        part = path.relative_to(ROOT / "polyplab").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("polyplab."):
                target = node.module.split(".")[1]
                upward += [(path.name, target)] * (level[target] > level[part])
    assert upward == []


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("polyplab.cli", {"torch", "pandas", "cv2"}),
        ("polyplab.results", {"torch"}),
        ("polyplab.study", {"IPython", "ipywidgets", "papermill", "matplotlib"}),
    ],
)
def test_what_an_import_does_not_load(module, unwanted):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert module in loaded
    assert not unwanted & set(loaded)


@pytest.mark.parametrize("name", ["efanet", "eunet"])
def test_the_reference_scores_come_from_the_quick_recipe_and_meet_its_bar(name):
    evaluation = reference(f"{name}-quick")
    (record,) = evaluation.metadata
    assert Recipe.model_validate(record["run"]["recipe"]) == get_recipe(name, "quick")
    mdice = summarise(evaluation.scores).set_index("dataset")["mdice"]
    assert mdice["Kvasir"] >= 0.86
    assert mdice["CVC-ColonDB"] >= 0.70
