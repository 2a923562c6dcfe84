"""The notebooks as files, and the command that runs them. nbval runs the notebooks themselves."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from polyplab.errors import PolyplabError
from polyplab.reproduce import FIRST, chapters, copy_notebooks, reproduce, shipped_notebooks

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("path", chapters(shipped_notebooks()), ids=lambda path: path.stem)
def test_a_chapter_is_committed_small_and_executed_on_phantoms(path):
    cells = nbformat.read(path, 4).cells
    code = [cell for cell in cells if cell.cell_type == "code"]
    (parameters,) = [cell for cell in code if "parameters" in cell.metadata.get("tags", [])]
    assert parameters.source.startswith('profile = "demo"')
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    assert 0 < prose.index("## What to conclude") < prose.index("## Exercises")
    assert path.stat().st_size < 1_000_000
    assert not re.search(r"site-packages|/home/|/Users/|widget-view", path.read_text())


@pytest.mark.parametrize("path", chapters(shipped_notebooks()), ids=lambda path: path.stem)
def test_every_exercise_has_a_folded_solution_and_one_has_code_to_write(path):
    """notebooks/conftest.py has nbval run the code in these solutions."""
    sources = [cell.source for cell in nbformat.read(path, 4).cells]
    heading = next(index for index, text in enumerate(sources) if "## Exercises" in text)
    exercises = [text.partition("<details><summary>Solution</summary>\n\n") for text in sources]
    exercises = exercises[heading + 1 :]
    assert all(solution.rstrip().endswith("</details>") for _, _, solution in exercises)
    assert any("assert " in task and "```python" in solution for task, _, solution in exercises)


def write(path, *sources):
    cells = [new_code_cell('profile = "x"\nout = None', metadata={"tags": ["parameters"]})]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    path.parent.mkdir(exist_ok=True)
    notebook = new_notebook(cells=cells + [new_code_cell(source) for source in sources])
    notebook.metadata["kernelspec"] = kernel
    nbformat.write(notebook, path)


def test_reproduce_stops_at_the_first_failure_and_leaves_the_sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "notebooks" / FIRST, "print(profile)")
    write(tmp_path / "notebooks/02_bad.ipynb", "x = 1", "x / 0")
    write(tmp_path / "notebooks/03_never.ipynb")
    before = {path: path.read_bytes() for path in tmp_path.glob("notebooks/*")}
    message = r"02_bad.ipynb failed in cell In \[4\] \(x / 0\): ZeroDivisionError"
    with pytest.raises(PolyplabError, match=message):
        reproduce()
    executed = chapters(tmp_path / "outputs/demo/notebooks")
    assert [path.name for path in executed] == [FIRST, "02_bad.ipynb"]
    assert nbformat.read(executed[0], 4).cells[-1].outputs[0].text == "demo\n"
    with pytest.raises(PolyplabError, match="would overwrite the notebooks"):
        reproduce(out=tmp_path)
    assert before == {path: path.read_bytes() for path in tmp_path.glob("notebooks/*")}


def test_reproduce_is_quiet_and_takes_braces_in_a_path_as_they_are(tmp_path, monkeypatch, capfd):
    (folder := tmp_path / "{profile} {draft}").mkdir()
    monkeypatch.chdir(folder)
    write(folder / "notebooks" / FIRST)
    reproduce()
    assert (folder / "outputs/demo/notebooks" / FIRST).is_file()
    assert "without encryption" not in capfd.readouterr().err


def test_copying_the_notebooks_never_replaces_an_edited_one(tmp_path):
    copy_notebooks(tmp_path)
    assert len(chapters(tmp_path)) == len(chapters(shipped_notebooks()))
    (tmp_path / FIRST).write_text("edited")
    with pytest.raises(PolyplabError, match="nothing was copied"):
        copy_notebooks(tmp_path)
    assert (tmp_path / FIRST).read_text() == "edited"


def test_nbval_notices_a_broken_metric(tmp_path):
    shutil.copytree(ROOT / "polyplab", tmp_path / "polyplab")
    notebook = shutil.copy(ROOT / "notebooks/03_losses_and_metrics.ipynb", tmp_path)
    with (tmp_path / "polyplab/metrics/overlap.py").open("a") as source:
        source.write("\ndice = iou\n")
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "-q", notebook]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "Cell outputs differ" in done.stdout
    assert "score_image(each, small)" in done.stdout


def test_nbval_outlasts_a_flood_of_progress_and_then_runs_the_solutions(tmp_path):
    flood = "import ipywidgets\nbar = ipywidgets.IntText()\nfor bar.value in range(15_000): pass"
    write(path := tmp_path / "flood.ipynb", flood)
    notebook = nbformat.read(path, 4)
    for code in ("assert bar.value == 14_999", "assert bar.value == 0"):
        solution = f"<details><summary>Solution</summary>\n\n```python\n{code}\n```\n</details>"
        notebook.cells.append(new_markdown_cell(solution))
    nbformat.write(notebook, path)
    shutil.copy(ROOT / "notebooks/conftest.py", tmp_path)
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "flood.ipynb"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "1 failed, 3 passed" in report
    assert "FAILED flood.ipynb::Solution 2" in report


def test_a_parameter_whose_default_has_an_equals_sign_is_still_set(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(path := tmp_path / "notebooks" / FIRST, "print(*overrides)")
    path.write_text(path.read_text().replace("out = None", "overrides = ['epochs=3']"))
    out = reproduce(out=tmp_path / "out", overrides=["epochs=1"])
    assert nbformat.read(out / "notebooks" / FIRST, 4).cells[-1].outputs[0].text == "epochs=1\n"


def test_reproduce_uses_this_interpreter_whatever_kernels_are_installed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    (tmp_path / "kernels/python3").mkdir(parents=True)
    other = {"argv": ["no-such-python"], "display_name": "Other", "language": "python"}
    (tmp_path / "kernels/python3/kernel.json").write_text(json.dumps(other))
    write(path := tmp_path / "notebooks" / FIRST, "import sys\nprint(sys.executable)")
    path.write_text(path.read_text().replace('"python3"', '"conda-env-of-a-colleague"'))
    executed = nbformat.read(reproduce() / "notebooks" / FIRST, 4)
    assert executed.cells[-1].outputs[0].text == f"{sys.executable}\n"
