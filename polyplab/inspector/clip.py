"""Any frame of a video, by its number."""

from functools import cached_property
from pathlib import Path
from threading import Lock

import cv2
import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from polyplab.errors import PolyplabError
from polyplab.inference.video import Video

NEAR = 24  # frames ahead within which decoding is quicker than seeking
SLACK = 1e-4  # seconds


class Clip:
    """`table` is what `predict` wrote for this video, with the time of each frame; without
    it, the file is skimmed for them.

    Seeking by number assumes a constant frame rate, and would otherwise show a map on the wrong
    frame. So a frame is sought by its time.
    """

    def __init__(self, path: str, table: Path | None = None) -> None:
        self.path, self.table = Path(path), table if table and table.is_file() else None
        self._video: Video | None = None
        self._at, self._lock = -1, Lock()  # the number of the frame that was decoded last

    @cached_property
    def times(self) -> np.ndarray:
        """Of each frame, in seconds."""
        if self.table:
            try:
                rows = pd.read_csv(self.table, usecols=["frame", "seconds"], dtype=float)
            except ValueError as error:
                raise PolyplabError(f"{self.table}: cannot be read: {error}") from None
            return rows.drop_duplicates("frame")["seconds"].to_numpy()
        video = Video(self.path)
        video.capture.set(cv2.CAP_PROP_FORMAT, -1)  # packets, undecoded and out of order
        packets = iter(video.capture.grab, False)
        bar = tqdm(packets, self.path.name, video.length or None, leave=False, delay=2)
        times = np.sort([video.capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 for _ in bar])
        next(iter(decoded := Video(self.path)))
        return times - times[:1] + decoded.seconds  # some decoders start their clock late

    def read(self, number: int) -> np.ndarray:
        with self._lock:
            if not self._video or not self._at <= number <= self._at + NEAR:
                self._video = self._seek(number)
            capture = self._video.capture
            while self._at < number and capture.grab():
                self._at += 1
            if self._at < number or (frame := capture.retrieve()[1]) is None:
                self._video = None
                raise PolyplabError(f"{self.path}: frame {number} cannot be read")
            return cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)

    def _seek(self, number: int) -> Video:
        """Stop at or before a frame, backing off further whenever a seek overshoots."""
        back = 0
        while number - back > NEAR and (np.diff(self.times) > 2 * SLACK).all():
            video = self._video = self._video or Video(self.path)
            video.capture.set(cv2.CAP_PROP_POS_MSEC, 1000 * self.times[number - back])
            if video.capture.grab():
                seconds = video.capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                self._at = int(np.abs(self.times - seconds).argmin())
                if abs(self.times[self._at] - seconds) < SLACK and self._at <= number:
                    return video
            back = 4 * back + 2
        self._at = -1
        return Video(self.path)
