"""Chapter 07's slider in a real JupyterLab."""

from pathlib import Path

import nbformat
import pytest

pytest.importorskip("playwright")
from lab import control, drag
from playwright.sync_api import expect

CHAPTER = Path(__file__).parents[2] / "notebooks/07_scale.ipynb"


def test_the_figure_and_the_table_follow_the_slider(lab):
    cells = nbformat.read(CHAPTER, 4).cells
    (slider,) = [cell.source for cell in cells if "slider" in cell.metadata.get("tags", [])]
    output = lab.run(
        "import ipywidgets as widgets\n"
        "from polyplab.results import reference, scale\n"
        "from polyplab.viz.scale import size_classes\n"
        "pooled = scale.pool(reference('su2023-released').scores)\n" + slider
    )
    large_frames = output.locator("tbody tr").last.locator("td").first
    expect(large_frames).to_have_text("71")
    picture = output.locator("img").get_attribute("src")
    drag(control(output, "medium").locator(".noUi-handle").last, -45)
    expect(large_frames).not_to_have_text("71")
    assert int(large_frames.inner_text()) > 71
    expect(output.locator("img")).not_to_have_attribute("src", picture)
    control(output, "metric").locator("select").select_option("recall")
    expect(output.locator("thead")).to_contain_text("Recall")
