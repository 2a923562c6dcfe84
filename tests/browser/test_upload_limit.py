"""The upload widget in a JupyterLab that has its default limit of 10 MB a message."""

import pytest

pytest.importorskip("playwright")

from lab import open_lab
from playwright.sync_api import expect

from polyplab.data.io import write_png
from polyplab.data.phantoms import phantom


def test_an_oversize_upload_clears_the_result_and_the_button_still_works(chromium, tmp_path):
    write_png(tmp_path / "small.png", phantom(0, (320, 256), polyps=1)[0])
    (tmp_path / "huge.png").write_bytes(bytes(11 * 2**20))
    with open_lab(tmp_path, chromium, like_make_lab=False) as lab:
        output = lab.run("from polyplab.viz.upload import Upload\nUpload('small.png')")
        expect(output).to_contain_text("An example")
        for name, answer in (("huge.png", "may be too large"), ("small.png", "small.png")):
            with lab.page.expect_file_chooser() as chooser:
                output.get_by_role("button", name="Your frame").click()
            chooser.value.set_files(tmp_path / name)
            expect(output).to_contain_text(answer)
            expect(output.locator("img").first).to_be_visible(visible=name == "small.png")
