"""The diagrams in figures/, and its index of the papers' tables and figures."""

import base64
import json
import re
import runpy
from pathlib import Path

import nbformat
import pytest
from PIL import Image

FIGURES = Path(__file__).parents[2] / "figures"
DIAGRAMS = {"efanet": ["efanet", "egm", "scm", "cfm"], "eunet": ["eunet", "sfem", "agcm"]}
ROMAN = ("I", "II", "III", "IV", "V")
REDRAW = "run `python figures/diagrams.py`"


@pytest.mark.parametrize("network", DIAGRAMS)
def test_the_diagrams_show_the_shapes_of_the_real_network(network):
    drawing = runpy.run_path(str(FIGURES / "diagrams.py"))
    traced = drawing["trace"](network)
    for name in DIAGRAMS[network]:
        with Image.open(FIGURES / f"02_diagram_{name}.png") as picture:
            shown = json.loads(picture.text["shapes"])
        assert len(shown) >= 8
        assert shown == {place: drawing["shape_at"](traced, place) for place in shown}, REDRAW


def test_chapter_02_carries_the_current_diagrams_inside_it():
    cells = nbformat.read(FIGURES.parent / "notebooks/02_networks.ipynb", 4).cells
    attached = {
        name: base64.b64decode(content["image/png"])
        for cell in cells
        for name, content in cell.get("attachments", {}).items()
    }
    names = [f"02_diagram_{name}.png" for group in DIAGRAMS.values() for name in group]
    assert attached == {name: (FIGURES / name).read_bytes() for name in names}, REDRAW


def test_the_index_covers_both_papers_and_its_files_exist():
    index = (FIGURES / "README.md").read_text(encoding="utf-8")
    efanet = [f"Figure {n}" for n in range(1, 9)] + [f"Table {n}" for n in range(1, 7)]
    eunet = [f"Figure {n}" for n in (1, 2, 3)] + [f"Table {n}" for n in ROMAN]
    assert re.findall(r"^\| ((?:Figure|Table) \w+) \|", index, re.MULTILINE) == efanet + eunet

    links = re.findall(r"\]\((.*?)\)", index) + re.findall(r"^\[\d+\]: (.*)", index, re.MULTILINE)
    assert len(links) > 20
    assert [link for link in links if not (FIGURES / link).is_file()] == []

    chapters = "".join(p.read_text(encoding="utf-8") for p in FIGURES.parent.glob("*/*.ipynb"))
    written = re.findall(r"`(?:tables|figures)/(\d\d_\w+)`", index)
    assert len(written) > 10
    assert [name for name in written if f'\\"{name}\\"' not in chapters] == []
