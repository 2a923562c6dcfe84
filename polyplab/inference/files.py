"""Predicting for an image, a video, or a folder of both."""

import copy
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from threading import Lock

import cv2
import numpy as np

from polyplab.csv_files import row_writer
from polyplab.data.finder import is_video, walk
from polyplab.data.io import read_image, write_png
from polyplab.data.names import natural
from polyplab.data.view import View
from polyplab.errors import PolyplabError
from polyplab.files import user_path
from polyplab.inference.events import Linker
from polyplab.inference.findings import Finding, Row
from polyplab.inference.outputs import COLUMNS, Input, Record, writing
from polyplab.inference.predictor import Predictor, ViewChoice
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


def predict(
    source: str | Path,
    out: str | Path,
    model: str | Path | Predictor = "polyplab_fast",
    device: str | None = None,
    threshold: float | None = None,
    view: ViewChoice | None = None,
) -> Report:
    """Write masks, maps, overlays and tables. A bad file is reported, and stops no other.

    `threshold` and `view` are those of `Predictor`.
    """
    root, report = user_path(source).resolve(), Report()
    if not root.exists():
        raise PolyplabError(f"{source}: no such file or folder")
    if root.is_dir():
        listing = walk(root)
        images, videos, report.ignored = listing.images, listing.videos, listing.others
    else:
        images, videos = ([], [root]) if is_video(root) else ([root], [])
    sources = sorted(images + videos, key=lambda path: list(map(natural, path.parts)))
    if not sources:
        raise PolyplabError(f"{source}: no images or videos in this folder")
    with waiting("loading the model"):
        predictor = copy.copy(model) if isinstance(model, Predictor) else Predictor(model, device)
    predictor.configure(threshold, view)
    identity = predictor.name, predictor.fingerprint, predictor.run
    record = Record(Path(out).expanduser(), *identity, predictor.threshold, predictor.view)
    job = _Job(predictor, record, report)
    try:
        with (
            writing(record, root, sources) as report.removed,
            closing(in_threads(job.attempt, images)) as stills,  # so that no thread writes later
        ):
            outcomes = chain(stills, map(job.attempt, videos))
            for error in progress_bar(outcomes, "predicting", len(sources)):
                report.done += not error
                report.errors += [error] if error else []
    except OSError as error:
        raise PolyplabError(f"{out}: cannot write the results: {error}") from None
    return report


@dataclass
class _Job:
    predictor: Predictor
    record: Record
    report: Report
    predicting: Lock = field(default_factory=Lock)  # a user's network may keep state
    counting: Lock = field(default_factory=Lock)

    def attempt(self, path: Path) -> str | None:
        """Write one file's results, or say why not."""
        try:
            entry = Input.of(self.record.names[str(path)], path)
            (self.video if is_video(path) else self.image)(entry, path)
        except PolyplabError as error:
            return str(error) if str(path) in str(error) else f"{path}: {error}"
        return None

    def image(self, entry: Input, path: Path) -> None:
        frame = read_image(path)
        view = self.predictor.view_of(frame)
        with self.predicting:
            finding = self.predictor.find(frame, view)
        write_png(self.record.overlay(entry.name), finding.picture(frame))
        with row_writer(self.record.table(entry.name), COLUMNS) as table:
            table.write(self._save(finding, entry.name, source=path))
        self.record.inputs[entry.name] = entry._replace(view=view.box)

    def video(self, entry: Input, path: Path) -> None:
        clip = Video(path)
        view = self.predictor.view_of(*clip.samples())
        self._write_video(entry.name, clip, view)
        damage = clip.damage()
        done = entry._replace(frames=clip.count, damaged=bool(damage), view=view.box)
        self.record.inputs[entry.name] = done
        if damage:
            raise PolyplabError(f"{path}: {damage}, and have results")

    def _write_video(self, name: str, clip: Video, view: View) -> None:
        """One frame is written while the next is predicted, and no more are held."""

        def save_best_frame(event: int, picture: np.ndarray) -> None:
            picture = cv2.resize(picture, None, fx=float(clip.aspect), fy=1)  # to square pixels
            write_png(self.record.best_frame(name, event), picture)

        def save(frame: np.ndarray, finding: Finding, number: int, seconds: float) -> None:
            write(picture := finding.picture(frame), seconds)
            rows = [row | {"seconds": seconds} for row in self._save(finding, name, number)]
            linker.add(rows if finding.regions else [], seconds, picture)
            waiting_rows.extend(rows)
            if linker.settled:
                table.write(waiting_rows)
                waiting_rows.clear()

        linker = Linker(clip.fps, view, save_best_frame)
        waiting_rows: list[Row] = []  # until it is known which of them belong to an event
        with (
            video_writer(self.record.overlay(name, video=True), clip.fps, clip.aspect) as write,
            row_writer(self.record.table(name), COLUMNS) as table,
            ThreadPoolExecutor(1) as pool,
        ):
            saving: Future[None] = pool.submit(lambda: None)
            for number, frame in enumerate(progress_bar(clip, clip.path.name, clip.length or None)):
                finding = self.predictor.find(frame, view)
                saving.result()
                saving = pool.submit(save, frame, finding, number, clip.seconds)
            saving.result()
            linker.close()
            table.write(waiting_rows)
        self.report.events += linker.events

    def _save(
        self, finding: Finding, name: str, frame: int | None = None, source: Path | None = None
    ) -> list[Row]:
        """Write a frame's mask and map, and return its rows: polyp 0 stands for none."""
        write_png(self.record.mask(name, frame), finding.mask, frame=source)
        write_png(self.record.map(name, frame), finding.probability, frame=source)
        with self.counting:
            self.report.frames += 1
            self.report.with_polyps += bool(finding.regions)
        shared = {"name": name, "frame": frame, "presence": finding.presence}
        return [row | shared for row in finding.regions or [{"polyp": 0, "area": 0, "share": 0}]]
