"""Reading and writing video with PyAV, one frame at a time."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import cached_property
from itertools import chain, dropwhile, islice
from pathlib import Path
from threading import Lock

import av
import cv2
import numpy as np
from av.container import InputContainer

from polyplab.data.io import MAX_PIXELS
from polyplab.errors import PolyplabError
from polyplab.files import atomic

SAMPLES = 16  # frames from which a video's view is found
NEAR = 24  # frames ahead, within which decoding is quicker than seeking
CLOCK = Fraction(1, 90000)  # the unit of the time stamps that we write, in seconds
if av.logging.get_level() is None:
    av.logging.set_level(av.logging.PANIC)  # FFmpeg's errors are then counted, but not printed


class Video:
    """Iterate for its frames, as upright uint8 RGB. `seconds` is the time of the latest one."""

    def __init__(self, path: Path, times: np.ndarray | None = None) -> None:
        """`times` are those of its frames, if they are known already."""
        if times is not None:
            self.times = times
        self.path, self.seconds, self.count, self._faulty = path, 0.0, 0, False
        with self._open() as container:
            stream = container.streams.video[0]
            if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
                raise PolyplabError(
                    f"{path}: its frames are past the limit of {MAX_PIXELS:,} pixels"
                )
            if (first := next(self._frames(), None)) is None:
                raise PolyplabError(f"{path}: no frame of this video can be read")
            self.fps = float(stream.guessed_rate or stream.average_rate or 25)
            self._size, self._format = (first.width, first.height), container.format.name
            self._origin = self._stamp(first)
            self._turns = round(first.rotation / 90) % 4
            stated = stream.sample_aspect_ratio or Fraction(1)
            aspect = Fraction(stated.numerator, stated.denominator)
            self.aspect = 1 / aspect if self._turns % 2 else aspect  # a pixel's width over height
            self._duration, self._ticks = _stated_duration(container), stream.duration or 0
            # FFmpeg gives a WMV file no duration if it is shorter than its header says.
            self._faulty |= self._format == "asf" and not container.duration
        self.length = round(self._duration * self.fps)  # an estimate, and 0 if none is stated
        self._cursor: Iterator[av.VideoFrame] = iter(())  # `read` has got to frame `_next` in it
        self._next, self._lock = -NEAR - 1, Lock()

    def __iter__(self) -> Iterator[np.ndarray]:
        self.count, self.seconds = 0, -1 / self.fps
        for frame in self._frames():
            seconds = self._stamp(frame) - self._origin
            in_order = seconds > self.seconds + 1e-4  # some files have no usable time stamps
            self.seconds = seconds if in_order else self.seconds + 1 / self.fps
            self.count += 1
            yield self._upright(frame)
            shown_for = frame.duration * float(frame.time_base or 0)
            self._end = self.seconds + max(1 / self.fps, shown_for)

    def damage(self) -> str:
        """After iterating: what is wrong with the video, or nothing if it is whole."""
        if not (self._faulty or self._lacks_frames()):
            return ""
        stated = f" of about {self.length}" if self.length > self.count else ""
        return f"cut off or damaged; {self.count}{stated} frames could be read"

    def _lacks_frames(self) -> bool:
        """Whether less was read than the file says that it holds."""
        if self._format == "mxf":  # it counts its length in frames, so even a hole shows
            return self.count + 2 < self._ticks
        if self._format == "flv" and not self._duration:  # it states one length, with its sound
            with self._open() as container, suppress(av.FFmpegError):
                end = max((p.pts or 0) * float(p.time_base or 0) for p in container.demux())
                return end + 1 / self.fps + 0.2 < (container.duration or 0) / av.time_base
        return self._end + 2.5 / self.fps < self._duration

    def samples(self) -> list[np.ndarray]:
        """A few frames from all through the video: key frames, if a long video has enough."""
        duration, frames = self._duration or self.times.max(initial=0), []
        if duration >= 20:
            starts = np.linspace(0, duration, SAMPLES, endpoint=False)
            found = chain.from_iterable(islice(self._from_key_frame(x), 1) for x in starts)
            frames = list({self._stamp(frame): frame for frame in found}.values())
        if len(frames) < 0.75 * SAMPLES:
            step = len(self.times) // SAMPLES + 1
            frames = list(islice(self._frames(), 0, SAMPLES * step, step))
        return [self._upright(frame) for frame in frames]

    @cached_property
    def times(self) -> np.ndarray:
        """Of each frame, in seconds. Frames are decoded only if the packets do not tell."""
        with self._open() as container, suppress(av.FFmpegError):
            stream = container.streams.video[0]
            stamps = [p.pts for p in container.demux(stream) if p.size and not p.is_discard]
            if None not in stamps and len(set(stamps)) == len(stamps):
                times = np.sort(np.array(stamps)) * float(stream.time_base or 0)
                times -= times[0] if self._format == "avi" else self._origin
                return times[times > -1e-4]
        return np.array([self.seconds for _ in self])

    def read(self, number: int) -> np.ndarray:
        """Any frame, by its number."""
        with self._lock:
            if not self._next <= number <= self._next + NEAR:
                self._seek(number)
            frame = next(islice(self._cursor, number - self._next, None), None)
            self._next = number + 1
        if frame is None:
            raise PolyplabError(f"{self.path}: frame {number} cannot be read")
        return self._upright(frame)

    def _seek(self, number: int) -> None:
        """Stop at or before a frame. It is sought by its time, since the frame rate may vary."""
        back = 1
        while NEAR < number - back < len(self.times):
            self._cursor = self._from_key_frame(self.times[number - back])
            if frame := next(self._cursor, None):
                (same,) = np.nonzero(abs(self.times + self._origin - self._stamp(frame)) < 1e-4)
                if same.size == 1 and 0 < same[0] < number:
                    self._next = same[0] + 1
                    return
            back *= 4  # some formats overshoot
        self._cursor, self._next = self._frames(), 0

    def _stamp(self, frame: av.VideoFrame) -> float:
        """In seconds, or 0 if it is unknown. AVI stores only when each frame is decoded."""
        ticks = frame.dts if self._format == "avi" else frame.pts
        return (ticks or 0) * float(frame.time_base or 0)

    def _open(self) -> InputContainer:
        try:
            container = av.open(str(self.path.absolute()))
        except av.FFmpegError as error:
            raise PolyplabError(
                f"{self.path}: cannot be read as a video: {error.strerror}"
            ) from None
        if not container.streams.video or not container.streams.video[0].codec_context:
            raise PolyplabError(f"{self.path}: cannot be read as a video: it has no known pictures")
        return container

    def _from_key_frame(self, start: float) -> Iterator[av.VideoFrame]:
        """A seek in an MPEG stream may end between key frames, where pictures come out garbled."""
        return dropwhile(lambda frame: not frame.key_frame, self._frames(start))

    def _frames(self, start: float = 0) -> Iterator[av.VideoFrame]:
        """From near `start`, in seconds. Damage is noted and passed over."""
        errors = av.logging.get_last_error()[0]  # of some holes in a file, only the log tells
        with self._open() as container:
            try:
                if start:
                    container.seek(round((start + self._origin) * av.time_base))
                for packet in container.demux(container.streams.video[0]):
                    faulty = packet.is_corrupt or av.logging.get_last_error()[0] > errors
                    try:
                        frames = packet.decode() if packet.size or packet.dts is None else []
                        faulty |= any(frame.is_corrupt for frame in frames)
                    except av.FFmpegError:
                        frames, faulty = [], True
                    self._faulty |= faulty and not start  # faults are normal just after a seek
                    yield from frames
                    errors = av.logging.get_last_error()[0]
            except av.FFmpegError:
                self._faulty |= not start

    def _upright(self, frame: av.VideoFrame) -> np.ndarray:
        pixels = frame.reformat(*self._size, "rgb24").to_ndarray()
        return np.ascontiguousarray(np.rot90(pixels, self._turns))


def _stated_duration(container: InputContainer) -> float:
    """Of the pictures, in seconds, or 0. The whole file may last longer, for its sound."""
    stream = container.streams.video[0]
    tick = float(stream.time_base or 0)
    start = (stream.start_time or 0) * tick
    if container.format.name == "avi" and stream.frames:  # FFmpeg shortens a cut file's duration
        return stream.frames * tick
    if stated := re.fullmatch(r"(\d+):(\d+):(\d+\.\d+)", stream.metadata.get("DURATION", "")):
        hours, minutes, seconds = map(float, stated.groups())  # Matroska's way to state it
        return 3600 * hours + 60 * minutes + seconds - start
    if stream.duration and (container.format.name != "asf" or len(container.streams) == 1):
        return stream.duration * tick
    return (container.duration or 0) / av.time_base - start if len(container.streams) == 1 else 0


@contextmanager
def video_writer(
    path: Path, fps: float, aspect: Fraction = Fraction(1)
) -> Iterator[Callable[..., None]]:
    """Yield `write(frame, seconds=None)`, which appends an RGB frame to an MP4 file in H.264.

    The file appears on success. `aspect` is a pixel's width over its height.
    """
    options = {"movflags": "faststart"}  # a browser can play it while it loads
    with atomic(path) as draft, av.open(str(draft.absolute()), "w", "mp4", options) as container:
        rate = Fraction(fps).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, {"preset": "ultrafast", "crf": "21"})
        codec = stream.codec_context
        codec.time_base, codec.sample_aspect_ratio = CLOCK, aspect
        codec.colorspace = 6  # BT.601, which OpenCV converts to
        written = 0

        def write(frame: np.ndarray, seconds: float | None = None) -> None:
            nonlocal written
            height, width = frame.shape[:2]
            if height % 2 or width % 2:  # browsers play only 4:2:0, which needs even sides
                frame = cv2.copyMakeBorder(frame, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
            if not written:
                codec.height, codec.width = frame.shape[:2]
            planes: np.ndarray = cv2.cvtColor(frame, cv2.COLOR_RGB2YUV_I420)
            picture = av.VideoFrame.from_ndarray(planes, "yuv420p")
            picture.pts = round((written / fps if seconds is None else seconds) / CLOCK)
            picture.time_base = CLOCK
            container.mux(stream.encode(picture))
            written += 1

        yield write
        container.mux(stream.encode())
