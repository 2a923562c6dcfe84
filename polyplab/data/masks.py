"""The masks of one data set, read by one convention. docs/files.md states the rules.

A mask that is plainly white on black is read on its own. Any other makes the reader look at the
whole folder, once, to learn which value is the background.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from polyplab.data.binarise import Binary, binarise, border_of, surrounds
from polyplab.data.decode import Header, decode, naming, read_image
from polyplab.data.names import abridged
from polyplab.data.orientation import FolderReader, folder_property
from polyplab.data.pairs import Sample
from polyplab.errors import PolyplabError
from polyplab.threads import in_threads


class _Backgrounds(NamedTuple):
    """The masks whose background is plain to see, each with that background's brightness."""

    bright: dict[Path, int]
    dark: dict[Path, int]
    polyp_levels: set[int]  # the brightness of the polyps on the dark ones

    @property
    def mostly_bright(self) -> bool:
        return len(self.bright) > len(self.dark)


class Masks(FolderReader):
    """Masks as bool (H, W), where True is polyp."""

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> Self:
        return cls([sample.mask for sample in samples], [sample.image for sample in samples])

    def read_pair(self, path: str | Path) -> tuple[np.ndarray, np.ndarray]:
        """A mask's frame and the mask, which must have one size."""
        frame, mask = read_image(self.frames[Path(path)] or ""), self.read(path)
        if frame.shape[:2] != mask.shape:
            raise PolyplabError(
                f"{path}: the mask is {mask.shape[1]}x{mask.shape[0]}, "
                f"but its frame is {frame.shape[1]}x{frame.shape[0]}"
            )
        return frame, mask

    def are_inverted(self) -> bool:
        """Whether these are dark polyps on a bright background."""
        return self._some_are_unusual and self._backgrounds.mostly_bright

    def _read_unturned(self, path: Path) -> tuple[np.ndarray, Header]:
        picture = decode(path)
        with naming(f"{path}: not a usable mask"):
            mask = binarise(picture)
        unusual = self._some_are_unusual or _is_unusual(mask)
        folder = self._backgrounds if unusual else _Backgrounds({}, {}, set())
        inverted = folder.mostly_bright
        if path in (folder.dark if inverted else folder.bright) or (inverted and mask.is_black):
            on_white, on_black = ([each.name for each in paths] for paths in folder[:2])
            raise PolyplabError(
                f"{path}: the folder mixes black polyps on white ({abridged(on_white, 3)}) with "
                f"masks on black ({abridged(on_black, 3) or path.name}); save all as white on black"
            )
        if mask.low == mask.high:  # one value all over: either no polyp, or nothing but polyp
            is_background = mask.low in [*folder.bright.values(), *folder.dark.values()]
            is_polyp = not is_background and (mask.marked.any() or mask.low in folder.polyp_levels)
            if is_polyp:
                self._notes.add(f"a mask that is {mask.low} all over is polyp all over")
            return np.full(mask.marked.shape, is_polyp), picture.header
        if inverted:
            self._notes.add("the masks show dark polyps on a bright background, and were inverted")
        elif mask.note:
            self._notes.add(mask.note)
        return (~mask.marked if inverted else mask.marked), picture.header

    @folder_property
    def _some_are_unusual(self) -> bool:
        """Five files are tried first, since a huge black polyp on white can look ordinary."""
        five = self.paths[:: len(self.paths) // 5 + 1]
        return any(_is_unusual(mask) for mask in map(_binarised, five) if mask)

    @folder_property
    def _backgrounds(self) -> _Backgrounds:
        found = _Backgrounds({}, {}, set())
        for path, mask in zip(self.paths, in_threads(_binarised, self.paths), strict=True):
            if not mask or not mask.marked.any() or mask.marked.all():
                continue
            if surrounds(mask.marked):
                found.bright[path] = mask.high
            elif surrounds(~mask.marked):
                found.dark[path] = mask.low
                found.polyp_levels.add(mask.high)
        return found


def _binarised(path: Path) -> Binary | None:
    """None for a faulty file, which is reported when it is read for itself."""
    try:
        return binarise(decode(path))
    except (PolyplabError, ValueError):
        return None


def _is_unusual(mask: Binary) -> bool:
    return mask.low == mask.high > 0 or border_of(mask.marked).mean() > 0.5
