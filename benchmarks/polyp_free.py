"""How a model does on real screens and video. The data folder needs `extra/` and `NeoPolyp-val`.

python benchmarks/polyp_free.py [--model MODEL] [--data DIR] [--validation] [--save]

It prints the share of frames marked with and without a polyp, Dice on frames alone and on a
processor's screen, events, the curve over the threshold, and size and speed. With --validation no
test set is read, so that models can be chosen by it. --save writes the presence scores from which
notebook 10 draws its reference curve.
"""

import argparse
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import median

import cv2
import numpy as np
import pandas as pd

from polyplab import Predictor
from polyplab.csv_files import write_csv
from polyplab.data.benchmarks import data_root, test_set, training_set
from polyplab.data.finder import walk
from polyplab.data.io import Masks, read_image
from polyplab.data.pairs import Sample, find_pairs
from polyplab.data.phantoms import phantom
from polyplab.data.splits import read_split
from polyplab.data.view import View
from polyplab.inference.events import Linker
from polyplab.results.shipped import REFERENCE

THRESHOLD = 0.5
FPS = 25  # for events. The sequences skip frames, so their polyps jump more than in real video.
FREE = "PolypGen polyp-free"
COLUMNS = ["image", "video", "presence", "marked", "dice", "events"]
BORDERS = [(0, 0, 0), (16, 16, 16), (20, 30, 70)]
Frame = tuple[str, str, np.ndarray, np.ndarray | None]  # name, video, pixels and true mask


def unlabelled(folder: Path) -> Iterator[Frame]:
    for path in walk(folder).images:
        video = "" if path.parent == folder else path.parent.name
        yield path.relative_to(folder).with_suffix("").as_posix(), video, read_image(path), None


def labelled(samples: list[Sample], change=None, videos: bool = False) -> Iterator[Frame]:
    masks = Masks.of(samples)
    for number, sample in enumerate(samples):
        pair = masks.read_pair(sample.mask)
        yield sample.name, sample.video * videos, *(change(*pair, number) if change else pair)


def blurred(frame: np.ndarray, mask: np.ndarray, _: int) -> tuple[np.ndarray, np.ndarray]:
    return cv2.GaussianBlur(frame, (0, 0), frame.shape[1] / 128), mask


def shrunk(frame: np.ndarray, mask: np.ndarray, _: int) -> tuple[np.ndarray, np.ndarray]:
    """Half the size, as from afar. The border goes, and blurred tissue fills the frame."""
    height, width = mask.shape
    inner = slice(height // 8, -height // 8), slice(width // 7, -width // 7)
    both = np.dstack([frame, mask * np.uint8(255)])[inner]
    small = cv2.resize(both, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    down, across = (height - small.shape[0]) // 2, (width - small.shape[1]) // 2
    margins = (down, down), (across, across)
    filled = cv2.GaussianBlur(np.pad(small[..., :3], (*margins, (0, 0)), "edge"), (0, 0), 12)
    filled[down:-down, across:-across] = small[..., :3]
    return filled, np.pad(small[..., 3] > 127, margins)


def on_a_screen(frame: np.ndarray, mask: np.ndarray, number: int) -> tuple[np.ndarray, np.ndarray]:
    """With a border, a patient's name, and a picture-in-picture that touches every other frame."""
    height, width = mask.shape
    top, left, gap = height // 20, width // 2, number % 2 * width // 30
    screen = np.full((height + 2 * top, width + left + top, 3), BORDERS[number % 3], np.uint8)
    for line, text in enumerate(("ID 0047110815", "DOE, JANE", "F  12.03.1961", "10:42:07"), 2):
        cv2.putText(screen, text, (top, line * height // 16), 0, height / 800, (255, 255, 255), 1)
    inset = cv2.resize(frame, None, fx=0.35, fy=0.35, interpolation=cv2.INTER_AREA)
    rows, columns = inset.shape[:2]
    screen[top + height - rows : top + height, left - gap - columns : left - gap] = inset
    screen[top : top + height, left : left + width] = frame
    return screen, np.pad(mask, ((top, top), (left, top)))


def frame_sets(root: Path, run: str, validation: bool) -> dict[str, Iterable[Frame]]:
    neopolyp = find_pairs(root / "NeoPolyp-val")
    sets = {
        FREE: unlabelled(root / "extra/PolypGen/val/polyp-free"),
        "PolypGen": unlabelled(root / "extra/PolypGen/val/polyp"),
        "NeoPolyp": labelled(neopolyp),
        "NeoPolyp on a screen": labelled(neopolyp, on_a_screen),
    }
    names = set()
    if run and (split := Path(run, "split.csv")).exists():
        names = set(read_split(split).query("part == 'val' and dataset == 'CVC-ClinicDB'")["name"])
    if names:
        held_out = [x for x in training_set("CVC-ClinicDB", root) if x.name in names]
        sets["ClinicDB held out"] = labelled(held_out, videos=True)
        sets["ClinicDB held out, blurred"] = labelled(held_out, blurred)
        sets["ClinicDB held out, shrunk"] = labelled(held_out, shrunk)
    else:
        print("This model records no held-out ClinicDB frames, so those rows are left out.")
    if not validation:
        sets["CVC-ColonDB"] = labelled(test_set("CVC-ColonDB", root), videos=True)
        sets["Kvasir"] = labelled(test_set("Kvasir", root))
        sets["Kvasir on a screen"] = labelled(test_set("Kvasir", root), on_a_screen)
    return sets


def measure(predictor: Predictor, frames: Iterable[Frame], whole: bool) -> pd.DataFrame:
    """A row per frame. Its presence counts as 0 if no threshold would mark anything in it."""
    rows, linkers = [], {}
    for number, (name, video, frame, truth) in enumerate(frames):
        finding = predictor.find(frame, View.whole(frame) if whole else None)
        presence = finding.presence * bool(finding.regions)
        marked = presence >= THRESHOLD
        row = {"image": name, "video": video, "presence": presence, "marked": marked}
        if truth is not None:
            mask = finding.mask & marked
            row["dice"] = 2 * (mask & truth).sum() / max(1, mask.sum() + truth.sum())
        if video:
            linker = linkers.setdefault(video, Linker(FPS, finding.view, lambda *_: None))
            linker.add(finding.regions if marked else [], number / FPS, frame)
            row["events"] = linker.events
        rows.append(row)
    return pd.DataFrame(rows).reindex(columns=COLUMNS)


def print_results(scores: pd.DataFrame) -> None:
    by_set = scores.groupby("dataset", sort=False)
    events = scores.dropna(subset="events").groupby(["dataset", "video"])["events"].max()
    table = by_set.agg(frames=("image", "size"), marked=("marked", "mean"), dice=("dice", "mean"))
    counts = events.groupby("dataset").agg(videos="size", with_event=np.count_nonzero, events="sum")
    print(f"\nAt the threshold {THRESHOLD}. Every event in polyp-free frames is false.")
    print(table.join(counts).to_string(float_format="{:.3g}".format, na_rep=""))

    free = scores.query("dataset == @FREE")["presence"]
    cuts = {f"{cut:g}": cut for cut in (0.1, 0.3, 0.5, 0.7, 0.9)}
    for share in (0.05, 0.1, 0.2):
        cut = np.nextafter(free.quantile(1 - share, "higher"), 1)
        cuts[f"{share:.0%}: {cut:.3f}"] = cut
    marked = pd.DataFrame({name: scores["presence"] >= cut for name, cut in cuts.items()})
    print("\nMarked at other thresholds, and at those that mark 5, 10 and 20% of polyp-free frames")
    print(
        marked.groupby(scores["dataset"], sort=False).mean().to_string(float_format="{:.3f}".format)
    )


def print_cost(predictor: Predictor) -> None:
    predictor.threshold = THRESHOLD
    frame, times = phantom(1, (574, 500), polyps=1)[0], []
    for _ in range(100):
        started = time.perf_counter()
        predictor.mask(frame)
        times.append(time.perf_counter() - started)
    print(f"\n{1 / median(times):.0f} frames a second at 574x500, view finding included")
    if predictor.run:
        from polyplab.models.probe import cost
        from polyplab.training.runs import WEIGHTS, Run

        recipe = Run.open(predictor.run).recipe
        gmacs = cost(recipe.model, predictor.size, **recipe.options)["gmacs"]
        print(f"{gmacs:.2f} GMACs, {Path(predictor.run, WEIGHTS).stat().st_size / 1e6:.1f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="polyplab_fast")
    parser.add_argument("--data")
    parser.add_argument("--validation", action="store_true", help="read no test set")
    parser.add_argument("--save", action="store_true", help="replace the reference presence.csv")
    options = parser.parse_args()

    predictor = Predictor(options.model, threshold=1e-6)  # outlines are kept, for the whole curve
    sets = frame_sets(data_root(options.data), predictor.run, options.validation)
    parts = [  # the smooth filling of a shrunk frame must not pass for a border
        measure(predictor, frames, whole=name.endswith("shrunk")).assign(dataset=name)
        for name, frames in sets.items()
    ]
    scores = pd.concat(parts, ignore_index=True)
    print_results(scores)
    print_cost(predictor)
    if options.save:
        kept = scores[scores["dataset"].isin([FREE, "PolypGen", "NeoPolyp", "CVC-ColonDB"])]
        kept = kept.assign(model=predictor.name, polyp=(kept["dataset"] != FREE).astype(int))
        columns = ["model", "dataset", "image", "polyp", "presence"]
        write_csv(kept[columns], REFERENCE / "presence.csv", decimals=9)


if __name__ == "__main__":
    main()
