"""How fast the inspector opens and redraws, and the upload widget answers, on phantoms.

python benchmarks/inspector.py [--size 1920x1080] [--browser]

Times are taken in the kernel, from a changed control to the encoded pictures. With --browser they
are also taken in Chromium, from the change to the moment that the last picture has loaded.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import cv2
import numpy as np

import polyplab
from polyplab.data.io import write_png
from polyplab.data.phantoms import phantom
from polyplab.inference.video import video_writer
from polyplab.viz.upload import Upload

DISTINCT, REPEATS, PAUSE = 10, 20, 0.3  # a user pauses between changes
COUNTS = (1, 100, 10_000)
IN_BROWSER = """async ([image, menu]) => {
    const loaded = new Promise(done => image.addEventListener('load', done, {once: true}));
    const start = performance.now();
    if (menu.tagName == 'BUTTON') menu.click();
    else {
        menu.selectedIndex = (menu.selectedIndex + 1) % 3;
        menu.dispatchEvent(new Event('change', {bubbles: true}));
    }
    await loaded;
    return (performance.now() - start) / 1000 }"""


def make_files(root: Path, size: tuple[int, ...]) -> None:
    """Folders of 1, 100 and 10,000 frames, as hard links to a few, and a video."""
    with video_writer(root / "video/clip.mp4", 25) as write:
        for i in range(DISTINCT):
            frame, mask = phantom(1, size, polyps=1, share=0.1, moment=i)
            soft = cv2.GaussianBlur(mask * np.uint8(255), (0, 0), size[0] / 128)
            arrays = {
                "images": frame,
                "masks": mask,
                "a": soft,
                "b": np.roll(soft, size[0] // 48, 1),
            }
            for kind, array in arrays.items():
                write_png(root / f"source/{kind}{i}.png", array)
            for shift in range(10):
                write(np.roll(frame, 4 * shift, 1))
    for count in COUNTS:
        for folder in ("data/images", "data/masks", "a", "b"):
            (target := root / str(count) / folder).mkdir(parents=True)
            for i in range(count):
                os.link(root / f"source/{target.name}{i % DISTINCT}.png", target / f"{i:05}.png")


def timed(action, repeats: int = REPEATS, pause: float = PAUSE) -> np.ndarray:
    """A row per repeat: seconds on the clock, and of the processor over all threads."""
    times = []
    for i in range(repeats):
        time.sleep(pause)
        start, used = time.perf_counter(), time.process_time()
        action(i)
        times.append((time.perf_counter() - start, time.process_time() - used))
    return np.array(times)


def report(what: str, times: np.ndarray) -> None:
    clock, processor = 1000 * times.T
    row = f"| {what} | {median(clock):.0f} | {max(clock):.0f} | {median(processor):.0f} |"
    print(row.replace(" nan ", " "), flush=True)


def stepping(what: str, view: "polyplab.inspector.Inspector") -> None:
    report(f"{what}: next frame", timed(lambda _: view.step(1)))
    report(f"{what}: jump", timed(lambda i: setattr(view.position, "value", 99 - 37 * i % 70)))
    report(f"{what}: previous frame", timed(lambda _: view.step(-1)))


def in_browser(root: Path) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from lab import control, find_chromium, open_lab, pixels

    with open_lab(root, find_chromium()) as lab:
        output = lab.run(
            "import polyplab\npolyplab.inspect('10000/data', None, ['10000/a', '10000/b'])"
        )
        pixels(image := output.locator("img").nth(2))
        controls = {
            "view": control(output, "View").locator("select"),
            "next frame": output.get_by_role("button", name="Next"),
        }
        for name, element in controls.items():
            handles, times = [image.element_handle(), element.element_handle()], []
            for _ in range(REPEATS):
                time.sleep(PAUSE)
                times.append((lab.page.evaluate(IN_BROWSER, handles), np.nan))
            report(f"in Chromium: {name}", np.array(times))


def main(root: Path, size: tuple[int, ...]) -> None:
    def opened(count: int) -> "polyplab.inspector.Inspector":
        folder = root / str(count)
        return polyplab.inspect(folder / "data", methods=[folder / "a", folder / "b"])

    make_files(root, size)
    view = opened(10_000)  # and everything is imported
    print("| | median, ms | worst, ms | processor, ms |\n|---|--:|--:|--:|")
    for count in COUNTS:
        report(f"open {count:,} frames", timed(lambda _, n=count: opened(n), 10))
    for name in ("threshold", "opacity"):
        slider = getattr(view, name)
        report(name, timed(lambda i, s=slider: setattr(s, "value", 0.02 + 0.04 * i), pause=0))
    report("view", timed(lambda i: setattr(view.view, "index", (i + 1) % 3), pause=0))
    stepping("two stored methods", view)
    stepping("predicting on demand", polyplab.inspect(root / "100/data"))
    polyplab.predict(root / "video", root / "found")
    stepping("a video's results", polyplab.inspect(root / "found"))
    view = opened(100)
    sorting = timed(lambda _: (setattr(view.order, "value", "worst first"), view.wait()), 1)
    report("first sort, per frame", sorting / 100)
    frames = sorted(root.glob("source/images*.png"))
    finder = Upload(frames[0])
    sent = {"type": "image/png", "size": 0, "last_modified": 0}  # as a browser's message has them
    files = [[sent | {"name": path.name, "content": path.read_bytes()}] for path in frames]
    report("upload", timed(lambda i: finder.button.set_state({"value": files[i]}), DISTINCT))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="1920x1080")
    parser.add_argument("--browser", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), tuple(map(int, options.size.split("x"))))
        if options.browser:
            in_browser(Path(folder))
