"""Take the README's screenshot of the inspector, on phantoms, in a real JupyterLab.

python tests/screenshot.py [FILE.png]

It shows the two networks of the demo profile, and trains them first if need be.
"""

import sys
import tempfile
from pathlib import Path

from lab import control, find_chromium, open_lab, pixels, redraws
from playwright.sync_api import expect

from polyplab import Study
from polyplab.data.io import write_png
from polyplab.data.phantoms import phantom
from polyplab.data.splits import SYNTHETIC_MARKER

if __name__ == "__main__":
    target = Path(
        sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1] / "figures/inspector.png"
    )
    chromium = find_chromium() or sys.exit("install Chromium, or name it in POLYPLAB_CHROMIUM")
    study = Study("demo")
    runs = {study.label(run): str(run.folder) for run in map(study.train, study.networks)}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for seed in range(12):
            frame, mask = phantom(5000 + seed, (640, 512), polyps=2, share=0.12)
            write_png(folder / f"phantoms/images/frame{seed:02}.png", frame)
            write_png(folder / f"phantoms/masks/frame{seed:02}.png", mask)
        (folder / "phantoms" / SYNTHETIC_MARKER).touch()
        with open_lab(folder, chromium) as lab:
            output = lab.run(f"import polyplab\npolyplab.inspect('phantoms', methods={runs!r})")
            control(output, "Order").locator("select").select_option("by disagreement")
            expect(output).not_to_contain_text("frame00")
            with redraws(output.locator("img").last):
                control(output, "View").locator("select").select_option("errors")
            for image in output.locator("img").all():
                pixels(image)
            output.locator(".polyplab-inspector").screenshot(path=target)
    print(f"wrote {target}")
