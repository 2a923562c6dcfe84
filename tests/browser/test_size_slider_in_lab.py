"""Chapter 07's slider in a real JupyterLab."""

from pathlib import Path

import nbformat
import pytest

pytest.importorskip("playwright")
from lab import control, drag, redraws
from playwright.sync_api import expect

CHAPTER = Path(__file__).parents[2] / "notebooks/07_scale.ipynb"


def test_the_figure_and_the_table_follow_the_slider(lab):
    cells = nbformat.read(CHAPTER, 4).cells
    (slider,) = [cell.source for cell in cells if "slider" in cell.metadata.get("tags", [])]
    output = lab.run(
        "import ipywidgets as widgets\n"
        "from polyplab.results import reference, scale\n"
        "from polyplab.viz.scale import size_classes\n"
        "from polyplab.viz.style import png\n"
        "pooled = scale.pool(reference('su2023-released').scores)\n" + slider
    )
    large_frames = output.locator("tbody tr").last.locator("td").first
    expect(large_frames).to_have_text("71")
    with redraws(output.locator("img")):
        drag(control(output, "Medium").locator(".noUi-handle").last, -45)
    expect(large_frames).not_to_have_text("71")
    assert int(large_frames.inner_text()) > 71
    control(output, "Score").locator("select").select_option("recall")
    expect(output.locator("thead")).to_contain_text("Recall")
