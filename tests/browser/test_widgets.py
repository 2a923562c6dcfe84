"""Widgets in a real JupyterLab, worked with the mouse.

They need Chromium, on the path or in POLYPLAB_CHROMIUM. Set SCREENSHOTS to a folder to see them.
"""

import os
from pathlib import Path

import cv2
import numpy as np
import pytest

pytest.importorskip("playwright")

from lab import control, drag, redraws
from playwright.sync_api import expect

from polyplab import predict
from polyplab.data.io import write_png
from polyplab.data.phantoms import phantom
from polyplab.inference.video import video_writer


@pytest.fixture(scope="module")
def phantoms(lab):
    """Three frames with masks, and soft maps that lie ever further beside the polyp."""
    for i in range(3):
        frame, mask = phantom(i, (320, 256), polyps=1, share=0.1)
        soft = cv2.GaussianBlur(np.roll(mask, 5 + 15 * i, 1) * np.uint8(255), (0, 0), 12)
        for folder, array in (("data/images", frame), ("data/masks", mask), ("soft", soft)):
            write_png(lab.folder / folder / f"frame{i}.png", array)


def keep(output, name):
    if folder := os.environ.get("SCREENSHOTS"):
        output.screenshot(path=Path(folder, f"{name}.png"))


def test_the_inspector(lab, phantoms):
    output = lab.run("import polyplab\npolyplab.inspect('data', methods='soft', out='views')")
    picture, scores = output.locator("img").nth(1), output.get_by_text("· IoU")
    expect(output).to_contain_text("1 of 3: frame0")

    before = scores.text_content()
    with redraws(picture):
        drag(control(output, "Threshold").locator(".noUi-handle"), 45)
    expect(scores).not_to_have_text(before)

    before = scores.text_content()
    with redraws(picture):
        control(output, "Order").locator("select").select_option("worst first")
    expect(output).to_contain_text("1 of 3: frame2")
    expect(scores).not_to_have_text(before)

    with redraws(picture):
        control(output, "View").locator("select").select_option("errors")
    expect(output).to_contain_text("false positive")

    output.get_by_role("button", name="Next").click()
    expect(output).to_contain_text("2 of 3: frame1")
    output.get_by_role("button", name="Save view").click()
    expect(output).to_contain_text("Saved")
    assert cv2.imread(str(lab.folder / "views/inspector_frame1.png")).std() > 0
    keep(output, "inspector")


def test_the_inspector_on_a_video(lab):
    with video_writer(lab.folder / "recording/clip.mp4", 4) as write:
        for polyps in (0, 1, 1, 1, 0):
            write(phantom(1, (320, 256), polyps=1)[0] * np.uint8(polyps))
    predict(lab.folder / "recording", lab.folder / "found")
    output = lab.run("import polyplab\npolyplab.inspect('found')")
    expect(output).to_contain_text("1 of 5: clip__000000 at 0:00.000")
    with redraws(output.locator("img").last):
        output.get_by_role("button", name="Next event").click()
    expect(output).to_contain_text("event 1")
    control(output, "Finding").locator("select").select_option("yes")
    expect(output).to_contain_text("1 of 3: clip__000001 at 0:00.250")
    keep(output, "video")


def test_the_upload(lab, phantoms):
    output = lab.run("from polyplab.viz.upload import Upload\nUpload('data/images/frame0.png')")
    with redraws(output.locator("img").first):
        with lab.page.expect_file_chooser() as chooser:
            output.get_by_role("button", name="Your frame").click()
        chooser.value.set_files(lab.folder / "data/images/frame1.png")
    expect(output).to_contain_text("frame1.png")
    keep(output, "upload")


def test_a_4k_png_can_be_uploaded(lab, phantoms):
    path = lab.folder / "large.png"
    write_png(path, np.random.default_rng(0).integers(0, 256, (2160, 3840, 3), np.uint8))
    assert path.stat().st_size > 20 * 2**20
    output = lab.run("from polyplab.viz.upload import Upload\nUpload('data/images/frame0.png')")
    with lab.page.expect_file_chooser() as chooser:
        output.get_by_role("button", name="Your frame").click()
    chooser.value.set_files(path)
    expect(output).to_contain_text("large.png")
