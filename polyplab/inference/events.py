"""Events: the regions of a video, linked from frame to frame into sightings of a polyp."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

from polyplab.data.view import View
from polyplab.inference.findings import Row

DROPOUT = 0.5  # seconds for which a polyp may go unmarked within one event
FLICKER = 0.2  # seconds; what is marked for less than this in all is no event
REACH = 0.15  # how far a polyp may jump beyond its own box, as a share of the view's diagonal
COLUMNS = ["name", "event", "start", "end", "first_frame", "last_frame", "frames", "confidence"]
COLUMNS += ["best_frame", "picture"]
PICTURE = "events/{name}.events/{event}.png"  # the best frame, within the output folder


@dataclass(eq=False)
class _Track:
    """Linked regions. They become an event once they have been seen in enough frames."""

    sightings: list[list[Row]]  # its regions in each frame that it was seen in
    picture: np.ndarray  # of the frame with the highest confidence
    confidence: float = 0
    seconds: float = 0  # when it was last seen
    event: int = 0


class Linker:
    """Give it every frame in order, and then close it. When an event ends, it sets `event` in the
    rows of its regions, and calls `ended` with the event's number and its best picture."""

    def __init__(self, fps: float, view: View, ended: Callable[[int, np.ndarray], None]) -> None:
        self.ended, self.events = ended, 0
        self._tracks: list[_Track] = []
        self._reach = REACH * math.hypot(*view.box[2:])
        # Even at a low frame rate, two frames are a dropout or a flicker.
        self._patience = max(DROPOUT, 2 / fps) + 1.5 / fps
        self._least_frames = max(3, round(FLICKER * fps))

    def add(self, regions: list[Row], seconds: float, picture: np.ndarray) -> None:
        self.close(seconds - self._patience)
        for track, rows in self._assign(regions, picture).items():
            track.sightings.append(rows)
            track.seconds = seconds
            if (confidence := max(row["confidence"] for row in rows)) > track.confidence:
                track.confidence, track.picture = confidence, picture
            if len(track.sightings) == self._least_frames:
                track.event = self.events = self.events + 1

    def close(self, before: float = math.inf) -> None:
        """End the tracks that were last seen before this time."""
        for track in [track for track in self._tracks if track.seconds < before]:
            self._tracks.remove(track)
            if track.event:
                for row in chain.from_iterable(track.sightings):
                    row["event"] = track.event
                self.ended(track.event, track.picture)

    def _assign(self, regions: list[Row], picture: np.ndarray) -> dict[_Track, list[Row]]:
        """Each track takes the nearest region within reach, and any other that overlaps it, since
        a polyp's mask may fall into pieces. The remaining regions start new tracks."""
        latest = [(track, last) for track in self._tracks for last in track.sightings[-1]]
        pairs = [(row, last, track) for row in regions for track, last in latest]
        # Events choose before the tracks that may yet turn out to be flickers.
        pairs.sort(key=lambda pair: (not pair[2].event, math.dist(*map(_centre, pair[:2]))))
        taken: dict[_Track, list[Row]] = {}
        free = {row["polyp"]: row for row in regions}
        for row, last, track in pairs:
            if row["polyp"] in free and _gap(row, last) <= (0 if track in taken else self._reach):
                taken.setdefault(track, []).append(free.pop(row["polyp"]))
        new = {_Track([], picture): [row] for row in free.values()}
        self._tracks += new
        return taken | new


def _centre(box: Row) -> tuple[float, float]:
    return box["left"] + box["width"] / 2, box["top"] + box["height"] / 2


def _gap(a: Row, b: Row) -> float:
    """The distance between the edges of two boxes, which is 0 if they overlap."""
    across = max(a["left"] - b["left"] - b["width"], b["left"] - a["left"] - a["width"], 0)
    down = max(a["top"] - b["top"] - b["height"], b["top"] - a["top"] - a["height"], 0)
    return math.hypot(across, down)


def summarise(name: str, polyps: pd.DataFrame) -> list[Row]:
    """The rows of `events.csv`, from one video's rows of `polyps.csv`."""
    return [
        {
            "name": name,
            "event": event,
            "start": rows["seconds"].min(),
            "end": rows["seconds"].max(),
            "first_frame": rows["frame"].min(),
            "last_frame": rows["frame"].max(),
            "frames": rows["frame"].nunique(),
            "confidence": rows["confidence"].max(),
            "best_frame": rows["frame"].iloc[rows["confidence"].argmax()],
            "picture": PICTURE.format(name=name, event=event),
        }
        for event, rows in polyps.groupby("event")
    ]
