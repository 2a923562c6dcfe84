"""Pictures of frames, masks and maps."""

import textwrap
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from polyplab.data.io import Maps, Masks, resize_frame
from polyplab.data.pairs import Sample
from polyplab.data.predictions import find_maps
from polyplab.data.splits import Split, evenly
from polyplab.errors import PolyplabError
from polyplab.inference.findings import OUTLINE
from polyplab.viz.style import new_figure, plain

SIZE = 224  # a thumbnail's width and height in pixels


def draw(ax: Axes, picture: np.ndarray, title: str = "", outline: np.ndarray | None = None) -> None:
    """A frame, an 8-bit map or mask in grey, or a float map in colour, with a mask's outline."""
    if picture.ndim == 2 and picture.dtype.kind == "f":
        style: dict[str, Any] = {"cmap": "viridis", "interpolation": "nearest"}
    else:
        style = {"cmap": "gray", "vmin": 0, "vmax": 1 if picture.dtype == bool else 255}
    ax.imshow(picture, extent=(0, 1, 1, 0), **style)
    if outline is not None and 0 < outline.sum() < outline.size:
        y, x = ((np.arange(n) + 0.5) / n for n in outline.shape)
        ax.contour(x, y, outline, [0.5], colors=[np.divide(OUTLINE, 255)], linewidths=0.9)
    ax.set(xticks=[], yticks=[], frame_on=False)
    ax.set_title(plain(title), size=9)


def thumbnails(image: Path, mask: Path, masks: Masks | None = None) -> tuple[np.ndarray, ...]:
    """A frame and its boolean mask, both small and square. `masks` is their data set's reader."""
    frame, truth = (masks or Masks([mask], [image])).read_pair(mask)
    return resize_frame(frame, SIZE, SIZE), resize_frame(truth * np.uint8(255), SIZE, SIZE) > 127


def spread(samples: Sequence[Sample], count: int) -> list[Sample]:
    """Evenly spaced samples that avoid the first and the last, which are seldom typical."""
    margin = len(samples) // (2 * count)
    return evenly(samples[margin : len(samples) - margin + 1], count)


def qualitative(
    methods: Mapping[str, Path], split: Split, rows: int = 8, frames: Sequence[str] | str = ()
) -> Figure:
    """EFA-Net's Figure 5: test frames beside each method's map, under the true outline.

    `frames` chooses the rows, each as "name" or "data set/name", in a list or separated by commas.
    By default about `rows` frames are taken, evenly spaced in every test set.
    """
    if frames:
        names = frames.split(",") if isinstance(frames, str) else np.atleast_1d(frames)
        samples = [_find_frame(split, str(name).strip()) for name in names]
    else:
        each = max(1, rows // len(split.test))
        samples = [sample for part in split.test.values() for sample in spread(part, each)]
    masks = {name: Masks.of(part) for name, part in split.test.items()}
    figure, axes = new_figure(len(samples), len(methods) + 2, (1.5, 1.4), split.synthetic)
    columns = [_read_maps(folder, split, samples) for folder in methods.values()]
    for row, sample, *maps in zip(axes, samples, *columns, strict=True):
        image, mask = thumbnails(sample.image, sample.mask, masks[sample.dataset])
        draw(row[0], image)
        draw(row[1], mask)
        row[0].set_ylabel(plain(sample.dataset), size=8)
        for ax, probability in zip(row[2:], maps, strict=True):
            if probability is None:
                ax.text(0.5, 0.5, "no map", ha="center", transform=ax.transAxes)
                ax.set_axis_off()
            else:
                draw(ax, probability, outline=mask)
    for ax, name in zip(axes[0], ["frame", "mask", *methods], strict=True):
        ax.set_title(plain(textwrap.fill(name, 20)), size=8)
    return figure


def _read_maps(folder: Path, split: Split, samples: list[Sample]) -> list[np.ndarray | None]:
    """A thumbnail of one method's map of each sample, read as it is for scoring, or None."""
    pictures = {}
    for part in split.test.values():
        files = find_maps(folder, part)
        scored = [sample for sample in part if sample.name in files]
        maps = Maps([files[s.name] for s in scored], [s.image for s in scored], Masks.of(scored))
        for sample in set(scored) & set(samples):
            pictures[sample] = resize_frame(maps.read(files[sample.name]), SIZE, SIZE)
    return [pictures.get(sample) for sample in samples]


def _find_frame(split: Split, name: str) -> Sample:
    """The test frame of this name, which may start with its data set and end with its suffix."""
    samples = {f"{s.dataset}/{s.name}": s for part in split.test.values() for s in part}
    found = [
        key
        for key, s in samples.items()
        if name.removeprefix(f"{s.dataset}/") in (s.name, s.image.name)
    ]
    if len(found) > 1:
        raise PolyplabError(f"several test frames are called {name}; choose {' or '.join(found)}")
    if not found:
        (similar,) = get_close_matches(name, samples, n=1, cutoff=0)
        raise PolyplabError(f"no test frame is called {name!r}; the most similar is {similar}")
    return samples[found[0]]
