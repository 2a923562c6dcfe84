"""The data sets in a folder: their frames, and their masks if they have any."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

from polyplab.data.catalog import canonical
from polyplab.data.finder import FRAME_FOLDER, MASK_FOLDER
from polyplab.data.io import read_image, read_mask, resize_frame
from polyplab.data.masks import is_photograph
from polyplab.data.names import VIDEO_MARK, letters_and_digits, pairing_key, unmasked
from polyplab.errors import PolyplabError
from polyplab.inference.video import is_video
from polyplab.inspector.clip import Clip
from polyplab.inspector.listing import Files, Lookup, Place, Tree, flat, in_order, shapes
from polyplab.results.methods import by_affix


class Frames:
    """One data set. Each frame of a video counts, under the name `video__000012`.

    `table` gives the file in which `predict` listed a video's frames.
    """

    def __init__(
        self, files: Files, masks: Files, table: Callable[[str], Path | None] = lambda _: None
    ) -> None:
        self.files = dict(files)
        self.clips: dict[str, tuple[Clip, int]] = {}
        for name in [name for name, path in files.items() if is_video(path)]:
            clip = Clip(path := self.files.pop(name), table(path))
            try:
                count = max(len(clip.times), 1)
            except PolyplabError:  # it gets one frame, which shows the reason
                count = 1
            numbered = {f"{name}{VIDEO_MARK}{n:06}": (clip, n) for n in range(count)}
            for taken in numbered.keys() & self.files.keys():  # frames that were also extracted
                self.files[taken + Path(self.files[taken]).suffix] = self.files[taken]
            self.clips |= numbered
            self.files |= dict.fromkeys(numbered, path)
        self.names = in_order(self.files)
        self.masks = Lookup(self.names, masks)

    def image(self, name: str) -> np.ndarray:
        if not Path(self.files[name]).exists():
            raise PolyplabError(
                f"{self.files[name]} is gone. If the frames have moved, open their new folder: "
                "polyplab.inspect(frames, methods=results)"
            )
        if name in self.clips:
            clip, number = self.clips[name]
            return clip.read(number)
        return read_image(self.files[name])

    def mask(self, name: str) -> np.ndarray | None:
        path = self.masks.get(name)
        return read_mask(path) if path else None


def split_tree(tree: Tree) -> dict[Place, tuple[Files, Files]]:
    """The frames and the masks of each data set. A folder that has a mask folder is one."""
    named = {part: files for place, files in tree.items() for part in place if _is_masks(part)}
    for_masks = {part for part, files in named.items() if not _photographs(files)}
    roots = {place[:i] for place in tree for i, part in enumerate(place) if part in for_masks}
    sets: dict[Place, tuple[Tree, Tree]] = defaultdict(lambda: ({}, {}))
    for place, files in sorted(tree.items()):
        root = max((r for r in roots if place[: len(r)] == r), key=len, default=())
        first, *rest = place[len(root) :] or ("",)
        role = first in for_masks or (root in roots and _is_frames(first))
        part, inner = sets[root][first in for_masks], tuple(rest) if role else place[len(root) :]
        part[place[len(root) :] if inner in part else inner] = files
    pairs = {root: (flat(frames), flat(masks)) for root, (frames, masks) in sorted(sets.items())}
    return {root: (f, m) if m else _by_affix(f) for root, (f, m) in pairs.items() if f}


def _is_masks(folder: str) -> bool:
    return bool(MASK_FOLDER.fullmatch(letters_and_digits(folder)))


def _photographs(files: Files) -> bool:
    """Whether the first of some files that are named like masks is a frame after all."""
    try:
        return is_photograph(resize_frame(read_image(min(files.values())), 256, 256))
    except PolyplabError:
        return False


def _is_frames(folder: str) -> bool:
    return bool(
        FRAME_FOLDER.fullmatch(letters_and_digits(folder)) or canonical(folder) or folder == "train"
    )


def _by_affix(files: Files) -> tuple[Files, Files]:
    """Tell apart the masks that lie among the frames, such as `7_mask` beside `7`."""
    if all(unmasked(shape) == shape for shape in shapes(files)):
        return files, {}
    frames, masks = by_affix(files)
    if not frames or _photographs(masks):
        return files, {}
    taken = set(map(pairing_key, frames))
    alone = {name: masks.pop(name) for name in list(masks) if pairing_key(name) not in taken}
    return frames | alone, masks
