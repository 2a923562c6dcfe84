"""An output folder of `predict` as a method."""

from functools import cache, cached_property, lru_cache
from pathlib import Path

import cv2
import numpy as np

from polyplab.data.io import read_image, read_map, resize_frame
from polyplab.data.view import View
from polyplab.errors import PolyplabError
from polyplab.inference.findings import overlay
from polyplab.inference.outputs import Input, Record
from polyplab.inference.predictor import HALF
from polyplab.inference.video import Video
from polyplab.inspector.frames import Frames, frame_name
from polyplab.inspector.methods import NO_MAP, Method, ReadImage, Verdict


class Predicted(Method):
    """A file gets its results by its content, so it may be moved or renamed but not replaced."""

    def __init__(self, record: Record) -> None:
        self.record, self.has_checksums = record, bool(record.fingerprint)  # format 1 has none
        self._by_path = {entry.path: entry for entry in record.inputs.values()}
        self._by_checksum = {entry.sha256: entry for entry in record.inputs.values()}
        self._sizes = {entry.size for entry in record.inputs.values()}
        self._identify, self._table = cache(self._identify_file), cache(self._read_table)
        self._overlay_video = lru_cache(2)(Video)

    @cached_property
    def _by_ending(self) -> dict[tuple[str, ...], Input]:
        parts = {Path(path).parts: entry for path, entry in self._by_path.items()}
        return {p[start:]: entry for p, entry in parts.items() for start in range(len(p))}

    def input_of(self, path: Path) -> Input | None:
        """The recorded input that this file is, or is a copy of."""
        try:
            status = path.stat()
        except OSError:
            return None
        return self._identify(path, status.st_size, status.st_ctime_ns, status.st_mtime_ns)

    def times(self, path: Path) -> np.ndarray | None:
        """The time of each frame that was predicted on. Format 1 used another clock."""
        entry = self.input_of(path) if self.has_checksums else None
        return self._table(entry.name)[0] if entry else None

    def predict(self, frames: Frames, name: str, image: ReadImage) -> tuple[np.ndarray, Verdict]:
        verdict = self.stored_verdict(frames, name)
        entry, number = self._entry(frames, name), frames.by_name[name].number
        if not self.has_checksums and not self._overlay_shows(image(), entry, number):
            raise PolyplabError(f"{NO_MAP}: it is not the picture that predict saw")
        return read_map(self.record.map(entry.name, number)), verdict

    def stored_verdict(self, frames: Frames, name: str) -> Verdict:
        verdicts = self._table(self._entry(frames, name).name)[1]
        if (number := frames.by_name[name].number or 0) not in verdicts:
            raise PolyplabError(NO_MAP)
        return verdicts[number]

    def covers(self, frames: Frames) -> bool:
        return any(self.input_of(frame.path) for frame in frames.by_name.values())

    def view(self, frames: Frames, name: str, image: np.ndarray) -> View:
        entry = self.input_of(frames.by_name[name].path)
        if entry and entry.view and self.record.view != "auto":  # the user gave --view
            left, top, width, height = entry.view
            return View((left, top, width, height))
        return frames.view(name, image)

    def events(self, frames: Frames) -> set[str]:
        try:
            best_frames = self.record.events().groupby("name")["best_frame"].agg(list)
        except PolyplabError:  # the frames can be looked at without events.csv
            return set()
        inputs = {video: self.input_of(path) for video, path in frames.videos.items()}
        return {
            frame_name(video, number)
            for video, entry in inputs.items()
            if entry
            for number in best_frames.get(entry.name, [])
        }

    def notes(self) -> list[str]:
        damaged = (entry.path for entry in self.record.inputs.values() if entry.damaged)
        return [f"{path} is damaged, and some of its frames are missing" for path in damaged]

    def _entry(self, frames: Frames, name: str) -> Input:
        path, number = frames.by_name[name]
        if not (entry := self.input_of(path)):
            raise PolyplabError(f"{NO_MAP}: predict has not seen this file as it is now")
        if self.has_checksums and number is not None and entry.frames != len(frames.times[path]):
            raise PolyplabError(f"{NO_MAP}: predict read {entry.frames} frames of this video")
        return entry

    def _identify_file(self, path: Path, size: int, *times: int) -> Input | None:
        """The file's size and times are arguments so that a cached answer cannot outlive them."""
        if not self.has_checksums:
            # The recorded path that ends most like this one. `_overlay_shows` has the last word.
            endings = (path.parts[start:] for start in range(len(path.parts)))
            return next(filter(None, map(self._by_ending.get, endings)), None)
        if (entry := self._by_path.get(str(path))) and entry.matches():
            return entry
        return self._by_checksum.get(Input.of("", path).sha256) if size in self._sizes else None

    def _read_table(self, name: str) -> tuple[np.ndarray, dict[int, Verdict]]:
        """The times of an input's frames, and their verdicts by number. An image is frame 0."""
        rows, view = self.record.polyps(name), self.record.inputs[name].view
        area = view[2] * view[3] if view else None
        columns = (rows[x].fillna(0).tolist() for x in ("frame", "share", "presence", "event"))
        verdicts: dict[int, Verdict] = {}
        for number, share, presence, event in zip(*columns, strict=True):
            if earlier := verdicts.get(number):  # a frame has a row for each region
                share, event = share + earlier.marked, earlier.event or event
            verdicts[number] = Verdict(share, presence if self.has_checksums else None, event, area)
        return rows["seconds"].to_numpy()[~rows["frame"].duplicated()], verdicts

    def _overlay_shows(self, image: np.ndarray, entry: Input, number: int | None) -> bool:
        """Format 1's only trace of an input's content is its overlay: the frame with outlines."""
        path = self.record.overlay(entry.name, video=number is not None)
        stored = read_image(path) if number is None else self._overlay_video(path).read(number)
        mask = read_map(self.record.mask(entry.name, number)) >= HALF
        if mask.shape != image.shape[:2]:
            return False
        ours, theirs = (
            resize_frame(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), 32, 32)
            for picture in (overlay(image, mask), stored)
        )
        tolerance = 2 if number is None else 16  # in grey levels; a video's overlay is lossy
        return bool(cv2.absdiff(ours, theirs).max() <= tolerance)
