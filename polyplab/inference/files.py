"""Predicting for an image, a video, or a folder of both."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import cv2
import numpy as np

from polyplab.csv_files import write_rows
from polyplab.data.finder import Listing, is_video, walk
from polyplab.data.io import read_image, write_png
from polyplab.data.names import natural
from polyplab.data.view import View
from polyplab.errors import PolyplabError
from polyplab.files import user_path
from polyplab.inference.events import Linker
from polyplab.inference.findings import Finding, Row
from polyplab.inference.outputs import COLUMNS, Input, Record, writing
from polyplab.inference.predictor import Predictor
from polyplab.inference.video import Video, video_writer
from polyplab.progress import progress_bar, waiting
from polyplab.threads import in_threads


@dataclass
class Report:
    done: int = 0  # files
    frames: int = 0
    with_polyps: int = 0  # frames
    events: int = 0
    ignored: list[Path] = field(default_factory=list)  # other files, and earlier output folders
    removed: list[str] = field(default_factory=list)  # earlier inputs that have changed or gone
    errors: list[str] = field(default_factory=list)  # a line for each file that failed

    def add(self, rows: list[Row], error: str) -> None:
        """Count one file. A damaged video has both rows and an error."""
        self.done += not error
        self.errors += [error] if error else []
        self.frames += len({row.get("frame") for row in rows})
        self.with_polyps += len({row.get("frame") for row in rows if row["polyp"]})
        self.events += len({row["event"] for row in rows if "event" in row})


def predict(
    source: str | Path,
    out: str | Path,
    model: str | Path | Predictor = "polyplab_fast",
    device: str | None = None,
) -> Report:
    """Write masks, maps, overlays and tables. A bad file is reported, and stops no other.

    For another threshold or view, pass a `Predictor` as the model.
    """
    root = user_path(source).resolve()
    if not root.exists():
        raise PolyplabError(f"{source}: no such file or folder")
    single = Listing([], [root], []) if is_video(root) else Listing([root], [], [])
    images, videos, others = walk(root) if root.is_dir() else single
    sources = sorted(images + videos, key=lambda path: list(map(natural, path.parts)))
    if not sources:
        raise PolyplabError(f"{source}: no images or videos in this folder")
    with waiting("loading the model"):
        predictor = model if isinstance(model, Predictor) else Predictor(model, device)
    settings = predictor.fingerprint, predictor.run, predictor.threshold, predictor.view
    record = Record(Path(out).expanduser(), predictor.name, *settings)
    report = Report(ignored=others)

    def attempt(path: Path) -> tuple[list[Row], str]:
        try:
            return _predict_file(path, predictor, record)
        except PolyplabError as error:
            return [], str(error) if str(path) in str(error) else f"{path}: {error}"

    try:
        with (
            writing(record, root, sources) as report.removed,
            closing(in_threads(attempt, images)) as stills,  # so that no thread writes later
        ):
            outcomes = chain(stills, map(attempt, videos))
            for rows, message in progress_bar(outcomes, "predicting", len(sources)):
                report.add(rows, message)
    except OSError as error:
        raise PolyplabError(f"{out}: cannot write the results: {error}") from None
    return report


def _predict_file(path: Path, predictor: Predictor, record: Record) -> tuple[list[Row], str]:
    """Write one input's results and record it. Return its rows, and any damage to a video."""
    name = record.names[str(path)]
    entry, damage = Input.of(name, path), ""
    if is_video(path):
        video = Video(path)
        view = predictor.view_of(*video.samples())
        rows = _predict_video(video, view, predictor, record, name)
        damage = video.damage()
        entry = entry._replace(frames=video.count, damaged=bool(damage))
    else:
        frame = read_image(path)
        finding = predictor.find(frame)
        write_png(record.overlay(name), finding.picture(frame))
        write_png(record.mask(name), finding.mask, frame=path)
        write_png(record.map(name), finding.probability, frame=path)
        view, rows = finding.view, finding.rows(name=name)
    write_rows(record.table(name), COLUMNS, rows)
    record.inputs[name] = entry._replace(view=view.box)
    return rows, damage and f"{path}: {damage}, and have results"


def _predict_video(
    video: Video, view: View, predictor: Predictor, record: Record, name: str
) -> list[Row]:
    """One frame is written while the next is predicted, and no more are held."""

    def save_best_frame(event: int, picture: np.ndarray) -> None:
        with_square_pixels = cv2.resize(picture, None, fx=float(video.aspect), fy=1)
        write_png(record.best_frame(name, event), with_square_pixels)

    def save(frame: np.ndarray, finding: Finding, number: int, seconds: float) -> None:
        picture = finding.picture(frame)
        write_overlay(picture, seconds)
        write_png(record.mask(name, number), finding.mask)
        write_png(record.map(name, number), finding.probability)
        new = finding.rows(name=name, frame=number, seconds=seconds)
        linker.add(new if finding.regions else [], seconds, picture)
        rows.extend(new)

    rows: list[Row] = []
    linker = Linker(video.fps, view, save_best_frame)
    with (
        video_writer(record.overlay(name, video=True), video.fps, video.aspect) as write_overlay,
        ThreadPoolExecutor(1) as pool,
    ):
        saving: Future[None] = pool.submit(lambda: None)
        for number, frame in enumerate(progress_bar(video, video.path.name, video.length or None)):
            finding = predictor.find(frame, view)
            saving.result()
            saving = pool.submit(save, frame, finding, number, video.seconds)
        saving.result()
    linker.close()
    return rows
