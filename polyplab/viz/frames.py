"""Pictures of frames, masks and maps."""

import textwrap
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from polyplab.data.audit import Audit
from polyplab.data.cache import Cache
from polyplab.data.io import read_image, read_map, read_mask, resize_frame
from polyplab.data.pairs import Sample
from polyplab.data.predictions import find_maps
from polyplab.data.splits import Split, evenly
from polyplab.errors import PolyplabError
from polyplab.inference.findings import OUTLINE
from polyplab.training.recipe import Recipe
from polyplab.viz.style import new_figure, plain

SIDE = 224  # pixels at which a thumbnail is drawn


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


def thumbnails(image: Path, mask: Path) -> tuple[np.ndarray, np.ndarray]:
    small = resize_frame(read_mask(mask).astype(np.uint8) * 255, SIDE, SIDE) > 127
    return resize_frame(read_image(image), SIDE, SIDE), small


def spread(samples: Sequence[Sample], count: int) -> list[Sample]:
    """`evenly`, but half a step in from either end: a video's ends are not typical."""
    margin = len(samples) // (2 * count)
    return evenly(samples[margin : len(samples) - margin + 1], count)


def gallery(split: Split, count: int = 6) -> Figure:
    """A row of frames from the training set and from each test set, with the masks outlined."""
    rows = {"training": split.train} | split.test
    figure, axes = new_figure(len(rows), count, (1.5, 1.5), split.synthetic)
    for row, (name, samples) in zip(axes, rows.items(), strict=True):
        chosen = spread(samples, count)
        for ax, sample in zip(row, chosen, strict=False):
            image, mask = thumbnails(sample.image, sample.mask)
            draw(ax, image, outline=mask)
        for ax in row[len(chosen) :]:
            ax.set_axis_off()
        row[0].set_ylabel(plain(name), size=9)
    return figure


def look_alikes(audit: Audit, count: int = 5) -> Figure | None:
    """Frames above their closest match in another set, from most to least alike; if any."""
    pairs = audit.duplicates.query("across_sets and not identical").drop_duplicates("name")
    if pairs.empty:
        return None
    pairs = pairs.iloc[evenly(range(len(pairs)), count)]
    files = audit.frames.set_index(["part", "dataset", "name"])
    figure, axes = new_figure(2, len(pairs), (1.8, 2.05), audit.synthetic)
    for column, pair in zip(axes.T, pairs.to_dict("records"), strict=True):
        for ax, side in zip(column, ("", "other_"), strict=True):
            key = tuple(pair[side + field] for field in ("part", "dataset", "name"))
            image, mask = thumbnails(*files.loc[key, ["image", "mask"]])
            draw(ax, image, f"{key[0]}: {key[1]}\n{key[2][:18]}", mask)
    return figure


def augmented(recipes: Mapping[str, Recipe], split: Split, count: int = 6) -> Figure:
    """Training frames, and below them what each recipe's augmentation makes of them."""
    samples = spread(split.train, count)
    figure, axes = new_figure(len(recipes) + 1, len(samples), (1.5, 1.5), split.synthetic)
    for ax, sample in zip(axes[0], samples, strict=True):
        image, mask = thumbnails(sample.image, sample.mask)
        draw(ax, image, outline=mask)
    for index, (row, recipe) in enumerate(zip(axes[1:], recipes.values(), strict=True)):
        cache = Cache(samples, recipe.augment.source_size(recipe.size), torch.device("cpu"))
        with torch.random.fork_rng([]):
            torch.manual_seed(recipe.seed + index)  # or like recipes would show the same views
            batch = cache[torch.arange(len(samples))]
            images, masks = recipe.augment(batch, recipe.size, [s.dataset for s in samples])
        for ax, view, target in zip(row, images, masks, strict=True):
            draw(ax, view.permute(1, 2, 0).numpy(), outline=target[0].numpy())
    for ax, name in zip(axes[:, 0], ["original", *recipes], strict=True):
        ax.set_ylabel(plain(name), size=9)
    return figure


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
    maps = [
        {name: find_maps(m, part) for name, part in split.test.items()} for m in methods.values()
    ]
    figure, axes = new_figure(len(samples), len(methods) + 2, (1.5, 1.4), split.synthetic)
    for row, sample in zip(axes, samples, strict=True):
        image, mask = thumbnails(sample.image, sample.mask)
        draw(row[0], image)
        draw(row[1], mask)
        row[0].set_ylabel(plain(sample.dataset), size=8)
        for ax, method in zip(row[2:], maps, strict=True):
            if path := method[sample.dataset].get(sample.name):
                draw(ax, resize_frame(read_map(path), SIDE, SIDE), outline=mask)
            else:
                ax.text(0.5, 0.5, "no map", ha="center", transform=ax.transAxes)
                ax.set_axis_off()
    for ax, name in zip(axes[0], ["frame", "mask", *methods], strict=True):
        ax.set_title(plain(textwrap.fill(name, 20)), size=8)
    return figure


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
