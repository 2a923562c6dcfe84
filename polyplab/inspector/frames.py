"""The frames of one data set, from image files and videos, and their masks."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from polyplab.data.finder import Files, is_video
from polyplab.data.io import Masks, read_image
from polyplab.data.names import VIDEO_MARK, abridged, match, natural
from polyplab.data.view import View, find_view
from polyplab.errors import PolyplabError
from polyplab.inference.video import Video

KnownTimes = Callable[[Path], np.ndarray | None]


class Frame(NamedTuple):
    name: str
    path: Path
    number: int | None = None  # within its video, from 0


class Frames(dict[str, Frame]):
    """Frames by name, in natural order. Frame 12 of `clip.mp4` is called `clip__000012`.

    `known_times` gives the time of each frame of a video that `predict` has been through.
    """

    def __init__(self, files: Files, masks: Files, known_times: KnownTimes = lambda _: None):
        self.videos: Files = {}
        self.times: dict[Path, np.ndarray] = {}  # of each video's frames, in seconds
        self.video = lru_cache(2)(lambda path: Video(path, self.times[path]))
        self._video_view = lru_cache(2)(lambda path: find_view(*self.video(path).samples()))
        folders = {name.rpartition(VIDEO_MARK)[0] for name in files}
        for name in sorted(files, key=natural):
            if is_video(path := files[name]):
                # Images in `clip/` keep their names, since they may be numbered unlike the video.
                self._add_video(name + path.suffix if name in folders else name, path, known_times)
            else:
                self[name] = Frame(name, path)

        self.mask_paths = match(self, masks)
        if not self.mask_paths and len(self.videos) == len(files) == 1:
            # The masks of a single video need not carry its name.
            prefix = next(iter(self.videos)) + VIDEO_MARK
            self.mask_paths = match(self, {prefix + name: path for name, path in masks.items()})
        self.masks = Masks(self.mask_paths.values(), map(self.image_file, self.mask_paths))
        self._spare_masks = sorted(set(masks.values()).difference(self.masks.paths))

    def _add_video(self, video: str, path: Path, known_times: KnownTimes) -> None:
        times = np.zeros(1)  # an unreadable video gets one frame, whose panel gives the reason
        with suppress(PolyplabError):
            known = known_times(path)
            times = Video(path).times if known is None else known
        self.videos[video], self.times[path] = path, times
        for number in range(len(times)):
            name = frame_name(video, number)
            self[name] = Frame(name, path, number)

    def notes(self) -> list[str]:
        spare = abridged((path.name for path in self._spare_masks), 3)
        return self.masks.notes + ([f"masks without a frame: {spare}"] if spare else [])

    def image_file(self, name: str) -> Path | None:
        """None for a frame of a video."""
        return self[name].path if self[name].number is None else None

    def image(self, name: str) -> np.ndarray:
        _, path, number = self[name]
        if not path.exists():
            raise PolyplabError(
                f"{path} is gone. If the frames have moved, open their new folder: "
                "polyplab.inspect(frames, methods=results)"
            )
        return read_image(path) if number is None else self.video(path).read(number)

    def mask(self, name: str) -> np.ndarray | None:
        return self.masks.read(self.mask_paths[name]) if name in self.mask_paths else None

    def view(self, name: str, image: np.ndarray) -> View:
        """The endoscopic view. All frames of a video share one, as they do in `predict`."""
        return find_view(image) if self.image_file(name) else self._video_view(self[name].path)

    def title(self, name: str) -> str:
        """The frame's name, and its time if it is part of a video."""
        _, path, number = self[name]
        if number is None:
            return name
        minutes, seconds = divmod(round(max(0, self.times[path][number]), 3), 60)
        return f"{name} at {minutes:.0f}:{seconds:06.3f}"


def frame_name(video: str, number: int) -> str:
    return f"{video}{VIDEO_MARK}{number:06}"
