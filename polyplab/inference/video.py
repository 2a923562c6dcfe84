"""Reading and writing video, one frame at a time."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from polyplab.data.io import MAX_PIXELS
from polyplab.errors import PolyplabError
from polyplab.files import atomic

SUFFIXES = {".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".flv", ".ogv"}
SUFFIXES |= {".mpg", ".mpeg", ".m2v", ".vob", ".ts", ".mts", ".m2t", ".m2ts", ".mxf", ".dv"}
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # a bad file gets one line from us instead


def is_video(path: str | Path) -> bool:
    return "." + str(path).rpartition(".")[2].lower() in SUFFIXES


def _location(path: Path) -> Any:
    """As bytes, since OpenCV crashes on a `str` that stands for a name which is not UTF-8."""
    return os.fsencode(path.absolute())


class Video:
    """Iterate once for its frames, as upright uint8 RGB."""

    def __init__(self, path: Path) -> None:
        self.path = path
        level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
        self.capture = cv2.VideoCapture(_location(path), cv2.CAP_FFMPEG)
        cv2.utils.logging.setLogLevel(level)
        if not self.capture.isOpened():
            raise PolyplabError(f"{path}: cannot be read as a video")
        get = self.capture.get
        if get(cv2.CAP_PROP_FRAME_WIDTH) * get(cv2.CAP_PROP_FRAME_HEIGHT) > MAX_PIXELS:
            raise PolyplabError(f"{path}: its frames are past the limit of {MAX_PIXELS:,} pixels")
        self.fps = get(cv2.CAP_PROP_FPS) or 25
        self.length = max(0, round(get(cv2.CAP_PROP_FRAME_COUNT)))  # some formats only estimate it
        self.read, self.seconds = 0, 0.0  # frames so far, and the time of the last

    def __iter__(self) -> Iterator[np.ndarray]:
        while (frame := self.capture.read()[1]) is not None:
            self.read += 1
            self.seconds = self.capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB, frame)
        self.capture.release()
        if not self.read:
            raise PolyplabError(f"{self.path}: no frame of this video can be read")

    def check_whole(self) -> None:
        """After iterating. Time counts too, since a variable rate has fewer frames than stated."""
        if max(self.read, self.seconds * self.fps) + 2 < 0.95 * self.length:
            raise PolyplabError(
                f"{self.path}: cut off or damaged; only {self.read} of {self.length} frames "
                "could be read, and have results"
            )


@contextmanager
def video_writer(path: Path, fps: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that appends an RGB frame to an MP4 file, which appears on success."""
    writer = cv2.VideoWriter()
    with atomic(path) as draft:
        file = _location(draft)

        def write(frame: np.ndarray) -> None:
            codec, size = cv2.VideoWriter.fourcc(*"mp4v"), frame.shape[1::-1]
            if not (writer.isOpened() or writer.open(file, cv2.CAP_FFMPEG, codec, fps, size)):
                raise PolyplabError(f"{path}: cannot be written as MP4 at {size} and {fps:g} fps")
            writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))

        try:
            yield write
        finally:
            writer.release()
