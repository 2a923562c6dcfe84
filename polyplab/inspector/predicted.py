"""An output folder of `predict` as a method."""

from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

import cv2
import numpy as np

from polyplab.data.io import read_image, read_map, resize_frame
from polyplab.data.view import View
from polyplab.errors import PolyplabError
from polyplab.inference.findings import overlay
from polyplab.inference.outputs import Input, Record, read_record
from polyplab.inference.predictor import HALF
from polyplab.inference.video import Video
from polyplab.inspector.frames import Frames, frame_name
from polyplab.inspector.methods import NO_MAP, Method, ReadImage, Verdict


def open_predicted(folder: Path) -> "Predicted | None":
    """None if `predict` did not write this folder."""
    if not (record := read_record(folder)):
        return None
    return Predicted(record) if record.fingerprint else PredictedInFormat1(record)


class Predicted(Method):
    """A file gets its results by its content, so it may be moved or renamed but not replaced."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self._by_path = {entry.path: entry for entry in record.inputs.values()}
        self._by_checksum = {entry.sha256: entry for entry in record.inputs.values()}
        self._sizes = {entry.size for entry in record.inputs.values()}
        self._rows, self._verdicts = cache(record.polyps), cache(self._read_verdicts)

    def input_of(self, path: Path) -> Input | None:
        """The recorded input that this file is, or is a copy of."""
        if (entry := self._by_path.get(str(path))) and entry.is_untouched():
            return entry
        if not path.exists() or path.stat().st_size not in self._sizes:
            return None
        return self._by_checksum.get(Input.of("", path).sha256)

    def times(self, path: Path) -> np.ndarray | None:
        """The time of each of a video's frames that was predicted on."""
        if not (entry := self.input_of(path)):
            return None
        return self._rows(entry.name).drop_duplicates("frame")["seconds"].to_numpy()

    def predict(self, frames: Frames, name: str, image: ReadImage) -> tuple[np.ndarray, Verdict]:
        verdict = self.stored_verdict(frames, name)
        path = self.record.map(self._entry(frames, name).name, frames[name].number)
        return read_map(path), verdict

    def stored_verdict(self, frames: Frames, name: str) -> Verdict:
        verdicts = self._verdicts(self._entry(frames, name).name)
        if (number := frames[name].number or 0) not in verdicts:
            raise PolyplabError(NO_MAP)
        return verdicts[number]

    def covers(self, frames: Frames) -> bool:
        return any(self.input_of(frame.path) for frame in frames.values())

    def view(self, frames: Frames, name: str, image: np.ndarray) -> View:
        entry = self.input_of(frames[name].path)
        if entry and entry.view and self.record.view != "auto":  # the user gave --view
            left, top, width, height = entry.view
            return View((left, top, width, height))
        return frames.view(name, image)

    def events(self, frames: Frames) -> set[str]:
        names = set()
        for video, path in frames.videos.items():
            with suppress(PolyplabError):  # each frame's panel names an unreadable table
                if entry := self.input_of(path):
                    rows = self._rows(entry.name)
                    best = rows["frame"][rows.groupby("event")["confidence"].idxmax()]
                    names |= {frame_name(video, number) for number in best}
        return names

    def notes(self) -> list[str]:
        damaged = (entry.path for entry in self.record.inputs.values() if entry.damaged)
        return [f"{path} is damaged, and some of its frames are missing" for path in damaged]

    def _entry(self, frames: Frames, name: str) -> Input:
        _, path, number = frames[name]
        if not (entry := self.input_of(path)):
            raise PolyplabError(f"{NO_MAP}: predict has not seen this file as it is now")
        if entry.sha256 and number is not None and entry.frames != len(frames.times[path]):
            raise PolyplabError(f"{NO_MAP}: predict read {entry.frames} frames of this video")
        return entry

    def _read_verdicts(self, name: str) -> dict[int, Verdict]:
        """By frame number. An image is frame 0."""
        rows, view = self._rows(name), self.record.inputs[name].view
        area = view[2] * view[3] if view else None
        columns = (rows[x].fillna(0).tolist() for x in ("frame", "share", "presence", "event"))
        verdicts: dict[int, Verdict] = {}
        for number, share, presence, event in zip(*columns, strict=True):
            if earlier := verdicts.get(number):  # a frame has a row for each region
                share, event = share + earlier.marked, earlier.event or event
            verdicts[number] = Verdict(share, presence if view else None, event, area)
        return verdicts


class PredictedInFormat1(Predicted):
    """Format 1 has no checksums. A file is recognised by its path, and then by its overlay."""

    def __init__(self, record: Record) -> None:
        super().__init__(record)
        parts = {Path(entry.path).parts: entry for entry in record.inputs.values()}
        self._by_ending = {p[start:]: x for p, x in parts.items() for start in range(len(p))}
        self._overlay_video = lru_cache(2)(Video)

    def input_of(self, path: Path) -> Input | None:
        """The input whose recorded path ends most like this one."""
        endings = (path.parts[start:] for start in range(len(path.parts)))
        return next(filter(None, map(self._by_ending.get, endings)), None)

    def times(self, path: Path) -> None:
        """Its tables took the frame rate to be constant, so they cannot be used for seeking."""

    def predict(self, frames: Frames, name: str, image: ReadImage) -> tuple[np.ndarray, Verdict]:
        result = super().predict(frames, name, image)
        if not self._overlay_shows(image(), self._entry(frames, name).name, frames[name].number):
            raise PolyplabError(f"{NO_MAP}: it is not the picture that predict saw")
        return result

    def _overlay_shows(self, image: np.ndarray, name: str, number: int | None) -> bool:
        path = self.record.overlay(name, video=number is not None)
        stored = read_image(path) if number is None else self._overlay_video(path).read(number)
        mask = read_map(self.record.mask(name, number)) >= HALF
        if mask.shape != image.shape[:2]:
            return False
        ours, theirs = (
            resize_frame(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), 32, 32)
            for picture in (overlay(image, mask), stored)
        )
        tolerance = 2 if number is None else 16  # in grey levels; a video's overlay is lossy
        return bool(cv2.absdiff(ours, theirs).max() <= tolerance)
