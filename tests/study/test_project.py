"""Promises about the project as a whole."""

import subprocess
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

import polyplab
from polyplab.data.cache import decode
from polyplab.results.run_scores import score_runs
from polyplab.training.fit import fit

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_environment_yml_has_the_packages_of_pyproject():
    wanted = PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dev"]
    conda = {"torch": "pytorch", "opencv-python-headless": "py-opencv"}
    conda["playwright"] = "playwright-python"
    expected = {f"python{PROJECT['requires-python']}", "pip"}
    for requirement in wanted:
        name, *rest = requirement.removesuffix(".0.84").partition(">=")  # PyPI's build number
        expected.add("".join([conda.get(name, name), *rest]))
    listed = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    *from_conda, from_pip = listed
    assert {*from_conda, *from_pip["pip"]} == expected | {"-e ."}
    assert polyplab.__version__ == PROJECT["version"]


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


def test_a_short_run_learns_to_find_real_polyps(real_data, tmp_path):
    """From a random start, so that nothing downloads. One blob for all frames is the control."""
    study = polyplab.Study("demo", real_data, tmp_path, overrides="size=64 epochs=1 validation=0")
    split = study.split()
    split = replace(split, test={"Kvasir": split.test["Kvasir"]})
    run = fit(study.recipe("efanet"), split, tmp_path)
    scores = score_runs([(run, split)], "cpu", run.folder)[0].scores
    masks = np.stack([decode(sample, 64, 64)[..., 3] > 127 for sample in split.test["Kvasir"]])
    blob = masks.mean(0) > 0.2
    control = (2 * (masks & blob).sum((1, 2)) / (masks.sum((1, 2)) + blob.sum())).mean()
    assert scores["dice"].mean() > control + 0.08
