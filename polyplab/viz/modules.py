"""What each module of the two networks computes on one frame, and what each loss sees."""

from collections.abc import Mapping

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from polyplab import losses
from polyplab.data.io import read_image, resize_frame
from polyplab.data.pairs import Sample
from polyplab.inference.torch_runtime import as_input
from polyplab.models.probe import Trace
from polyplab.training.runs import Run
from polyplab.viz.frames import draw, thumbnails
from polyplab.viz.style import new_figure


class Inside:
    """A trained network at work on one frame. Each method draws one module."""

    def __init__(self, run: Run, sample: Sample) -> None:
        frame = resize_frame(read_image(sample.image), run.recipe.input_size, run.recipe.input_size)
        self.trace = Trace(run.model(), as_input(torch.from_numpy(frame)))
        self.image, self.mask = thumbnails(sample.image, sample.mask)
        self.synthetic = run.record["data"]["synthetic"]
        inside = np.argwhere(self.mask) if self.mask.any() else np.array([self.mask.shape]) // 2
        self.query = np.median(inside, axis=0) / self.mask.shape  # (y, x), on the polyp

    def egm(self) -> Figure:
        energy = self.trace.energy
        return self._row(
            {
                "F12: detail": energy("egm.fuse12"),
                "F5': semantics": energy("egm.reduce5"),
                "Fe (Eq. 1)": energy("egm.fuse"),
                "edge map Se": self.trace.result.edge[0, 0].sigmoid(),
            }
        )

    def scm(self, level: int = 3) -> Figure:
        name, energy = f"scms.{level - 1}", self.trace.energy
        maps = {f"dilation {2 ** (i + 1)}": energy(f"{name}.dilated.{i}") for i in range(3)}
        return self._row(maps | {"output (Eq. 3)": energy(name)})

    def cfm(self, level: int = 2) -> Figure:
        name, energy = f"cfms.{level - 1}", self.trace.energy
        coarse, fine = self.trace.inputs[name][0][0].abs().chunk(2)
        return self._row(
            {
                "coarser input": coarse.mean(0),
                "finer input": fine.mean(0),
                "local weight (Eq. 4)": energy(f"{name}.local_gate"),
                "output (Eq. 6)": energy(name),
            }
        )

    def sfem(self) -> Figure:
        """Where the marked point looks in each branch. It cannot see outside its own patch."""
        maps = {}
        for branch, grid in ((1, 4), (0, 2), (2, 1)):
            (row, column), within = np.divmod(self.query * grid, 1)
            patches = self.trace.attention(f"sfem.branches.{branch}.block", *within)
            shown = torch.full((grid, grid, *patches.shape[1:]), torch.nan)
            shown[int(row), int(column)] = patches[int(row * grid + column)]
            title = f"one of {grid**2} patches" if grid > 1 else "whole map"
            maps[title] = shown.transpose(1, 2).reshape(8, 8)
        return self._row(maps | {"output": self.trace.energy("sfem.excite")}, marked=True)

    def agcm(self) -> Figure:
        """Where the marked point of each encoder level looks in the decoder's context."""
        maps = {f"level {4 - i}": self.trace.attention(f"agcms.{i}", *self.query) for i in range(4)}
        return self._row({title: weights[0] for title, weights in maps.items()}, marked=True)

    def outputs(self) -> Figure:
        """The supervised maps as probabilities, from the deepest to the final one."""
        result = self.trace.result
        maps = {f"side {i + 2}": side for i, side in reversed(list(enumerate(result.sides)))}
        maps["final"] = result.logits
        return self._row({title: (x[0, 0].sigmoid() * 255).byte() for title, x in maps.items()})

    def _row(self, maps: Mapping[str, Tensor], marked: bool = False) -> Figure:
        figure, (axes,) = new_figure(1, len(maps) + 1, (1.85, 2.05), self.synthetic)
        draw(axes[0], self.image, "frame", self.mask)
        for ax, (title, values) in zip(axes[1:], maps.items(), strict=True):
            draw(ax, values.numpy(), title, self.mask)
        for ax in axes if marked else ():
            ax.plot(*self.query[::-1], "X", color="white", markeredgecolor="black", markersize=8)
        return figure


def loss_targets(sample: Sample, synthetic: bool) -> Figure:
    """A mask, and the pixel weights and the edge target that are derived from it."""
    image, outline = thumbnails(sample.image, sample.mask)
    mask = torch.from_numpy(outline).float()[None, None]
    figure, (axes,) = new_figure(1, 4, (2.1, 2.3), synthetic)
    draw(axes[0], image, "frame")
    draw(axes[1], outline, "mask")
    draw(axes[2], losses.boundary_weight(mask)[0, 0].numpy(), "weight w")
    draw(axes[3], losses.edge_target(mask)[0, 0].numpy() > 0, "edge target")
    figure.colorbar(axes[2].images[0], shrink=0.7)
    return figure


def made_up(predictions: Mapping[str, np.ndarray], mask: np.ndarray) -> Figure:
    """Probabilities in grey, from black (0) to white (1), under a mask's outline."""
    figure, (axes,) = new_figure(1, len(predictions), (1.85, 2.05))
    for ax, (title, probability) in zip(axes, predictions.items(), strict=True):
        draw(ax, np.round(255 * probability).astype(np.uint8), title, mask)
    return figure


def focal_curves() -> Figure:
    """The loss of one polyp pixel against its predicted probability."""
    figure, ((ax,),) = new_figure(panel=(4.6, 3))
    p, polyp = torch.linspace(0.02, 0.99, 98), torch.ones(1, 1, 1, 1)
    for gamma in (0, 2, 4):
        values = [losses.focal(logit * polyp, polyp, gamma).item() for logit in p.logit()]
        ax.plot(p, values, label=f"gamma = {gamma}" if gamma else "BCE (gamma = 0)")
    ax.set(xlabel="predicted probability of a polyp pixel", ylabel="loss")
    ax.legend(frameon=False)
    return figure
