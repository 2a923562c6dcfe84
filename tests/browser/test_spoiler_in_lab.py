"""The robustness widget in a real JupyterLab."""

import pytest

pytest.importorskip("playwright")
from lab import control, drag, redraws
from playwright.sync_api import expect


def test_spoiling_a_frame_changes_the_picture_and_the_score(lab, own_data):
    output = lab.run(
        "from polyplab.data.pairs import find_pairs\n"
        "from polyplab.viz.spoiler import Spoiler\n"
        f"Spoiler({{'shipped': 'polyplab_fast'}}, find_pairs({str(own_data / 'test')!r}))"
    )
    picture, caption = output.locator("img").last, output.get_by_text(": Dice").last
    expect(caption).to_contain_text("noise at 0.50")
    score = caption.inner_text().split()[-1]
    with redraws(picture):
        drag(control(output, "Severity").locator(".noUi-handle"), 200)
    expect(caption).to_contain_text("noise at 1.00")
    with redraws(picture):
        control(output, "Corruption").locator("select").select_option("compression")
    expect(caption).to_contain_text("compression at 1.00")
    expect(caption).not_to_contain_text(score)
