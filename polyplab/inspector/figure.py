"""The inspector's view as a figure."""

import re
from itertools import count
from pathlib import Path
from textwrap import fill

from matplotlib.figure import Figure

from polyplab.inspector.session import Panel
from polyplab.viz.style import colour_key, new_figure, plain, save


def as_figure(panels: list[Panel], heading: str, key: dict[str, str], synthetic: bool) -> Figure:
    columns = min(len(panels), 3 if len(panels) in (5, 6, 9) else 4)
    height, width = (3, 4) if panels[0].picture is None else panels[0].picture.shape[:2]
    size = (3.4, 3.4 * min(height / width, 1.5) + 1.4)
    figure, axes = new_figure(-(-len(panels) // columns), columns, size, synthetic)
    for ax in axes.flat:
        ax.set(xticks=[], yticks=[], frame_on=False)
    for i, (ax, panel) in enumerate(zip(axes.flat, panels, strict=False)):
        if panel.picture is not None:
            ax.imshow(panel.picture)
        ax.set_title(_wrapped(panel.title if i else heading), size=9)
        ax.set_xlabel(_wrapped(panel.caption), size=9)
    return colour_key(figure, key)


def save_new(figure: Figure, folder: Path, name: str) -> Path:
    """Write a PNG and a PDF under a name that is free, and return the PNG's path."""
    stem = "inspector_" + re.sub(r"[^\w-]+", "_", name)[:60]
    paths = (folder / (f"{stem}-{n}" if n > 1 else stem) for n in count(1))
    free = next(p for p in paths if not any(p.with_suffix(s).exists() for s in (".png", ".pdf")))
    save(figure, free)
    return free.with_suffix(".png")


def _wrapped(text: str) -> str:
    return plain("\n".join(fill(line, 44) for line in text.splitlines()))
