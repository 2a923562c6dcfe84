"""Predicting for an image, a video, or a folder of both."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from polyplab.data.finder import entries
from polyplab.data.io import read_image, write_png
from polyplab.data.names import IMAGE_SUFFIX, natural
from polyplab.errors import PolyplabError
from polyplab.inference import findings, video
from polyplab.inference.outputs import INDEX, Outputs
from polyplab.inference.predictor import HALF, Predictor
from polyplab.progress import waiting
from polyplab.threads import in_threads

ROWS = 500  # of a video's table, kept before they are written


@dataclass
class Report:
    done: int = 0  # files
    frames: int = 0
    with_polyps: int = 0  # frames
    ignored: list[Path] = field(default_factory=list)  # other files, and earlier output folders
    errors: list[str] = field(default_factory=list)  # a line for each file that failed


def predict(
    source: str | Path,
    out: str | Path,
    model: str | Path | Predictor = "polyplab_fast",
    device: str | None = None,
) -> Report:
    """Write masks, maps, overlays and `polyps.csv`. A bad file is reported, and stops no other."""
    root, report = Path(source).expanduser().resolve(), Report()
    if not root.exists():
        raise PolyplabError(f"{source}: no such file or folder")
    sources: list[Path] = []
    for path in _walk(root, ()) if root.is_dir() else [root]:
        wanted = path == root or IMAGE_SUFFIX.search(path.name) or video.is_video(path)
        (sources if wanted and not path.is_dir() else report.ignored).append(path)
    if not sources:
        raise PolyplabError(f"{source}: no images or videos in this folder")
    with waiting("loading the model"):
        predictor = model if isinstance(model, Predictor) else Predictor(model, device)
        job = _Job(predictor, Outputs(Path(out).expanduser(), root, sources), report)
    videos = [path for path in sources if video.is_video(path)]
    images = [path for path in sources if not video.is_video(path)]
    try:
        outcomes = chain(in_threads(job.attempt, images), map(job.attempt, videos))
        for error in tqdm(outcomes, "predicting", len(sources), leave=False, disable=None):
            report.done += not error
            report.errors += [error] if error else []
    finally:
        job.outputs.join_tables()
    return report


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """Every file. An earlier output folder of `predict` is not entered, but yielded itself."""
    for path in sorted(map(Path, entries(folder)), key=lambda path: natural(path.name)):
        if not path.is_dir() or (path / INDEX).exists():
            yield path
        elif path.resolve() not in above:  # a link may lead back up
            yield from _walk(path, (*above, folder.resolve()))


@dataclass
class _Job:
    predictor: Predictor
    outputs: Outputs
    report: Report
    predicting: Lock = field(default_factory=Lock)  # a user's network may keep state
    counting: Lock = field(default_factory=Lock)

    def attempt(self, path: Path) -> str | None:
        """Write one file's results, or say why not."""
        try:
            (self.video if video.is_video(path) else self.image)(path)
        except PolyplabError as error:
            return str(error)
        return None

    def image(self, path: Path) -> None:
        name, frame = self.outputs.names[str(path)], read_image(path)
        with self.predicting:
            probability = self.predictor(frame)
        overlay = findings.overlay(frame, probability >= HALF)
        write_png(self.outputs.folder / "overlays" / f"{name}.png", overlay)
        rows = self._save(name, probability)
        self.outputs.table(name).unlink(missing_ok=True)
        self.outputs.append(name, rows)

    def video(self, path: Path) -> None:
        """One frame is written while the next is predicted, and no more are held."""
        name, clip = self.outputs.names[str(path)], video.Video(path)
        self.outputs.clear(name)
        rows: list[dict[str, Any]] = []

        def save(frame: np.ndarray, probability: np.ndarray, when: dict[str, float]) -> None:
            write(findings.overlay(frame, probability >= HALF))
            found = self._save(f"{name}.frames/{when['frame']:06}", probability)
            rows.extend(row | when for row in found)
            if len(rows) >= ROWS:
                self.outputs.append(name, rows)
                rows.clear()

        target = self.outputs.folder / "overlays" / f"{name}.mp4"
        with video.video_writer(target, clip.fps) as write, ThreadPoolExecutor(1) as pool:
            saving: Future[None] = pool.submit(lambda: None)
            bar = tqdm(clip, path.name, clip.length or None, leave=False, delay=1, disable=None)
            for number, frame in enumerate(bar):
                probability = self.predictor(frame)
                saving.result()
                when = {"frame": number, "seconds": clip.seconds}
                saving = pool.submit(save, frame, probability, when)
            saving.result()
            self.outputs.append(name, rows)
        clip.check_whole()

    def _save(self, stem: str, probability: np.ndarray) -> list[dict[str, Any]]:
        """Write a frame's mask and map, and return its rows: polyp 0 stands for none."""
        write_png(self.outputs.folder / "masks" / f"{stem}.png", probability >= HALF)
        write_png(self.outputs.folder / "maps" / f"{stem}.png", probability)
        found = findings.polyps(probability)
        with self.counting:
            self.report.frames += 1
            self.report.with_polyps += bool(found)
        return found or [{"polyp": 0, "area": 0, "share": 0}]
