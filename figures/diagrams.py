"""Draw the two networks and their five modules, and put the pictures into chapter 02.

python figures/diagrams.py

Every shape is read from a forward pass of the real network. Each PNG records the shapes that it
shows, so that a test can tell when a network has changed and its diagram has not.
"""

# ruff: noqa: RUF001  # the labels use the real signs for times and sigma

import base64
import io
import json
from itertools import pairwise
from pathlib import Path

import matplotlib as mpl
import nbformat
import torch
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse, FancyArrowPatch, FancyBboxPatch, Rectangle
from matplotlib.path import Path as Outline
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from polyplab import create_model
from polyplab.models.probe import Trace

HERE = Path(__file__).parent
CHAPTER = HERE.parent / "notebooks/02_networks.ipynb"
SIZES = {"efanet": 352, "eunet": 256}  # of the frames that the papers train on

# Pairs of a line colour and a fill. The line colours are Okabe and Ito's.
GREY = ("#4D4D4D", "#EFEFEF")
WHITE = ("#4D4D4D", "#FFFFFF")
BLUE = ("#0072B2", "#DCEDF8")
GREEN = ("#009E73", "#D9F2E9")
ORANGE = ("#D55E00", "#FCE6D4")
PURPLE = ("#B0568C", "#F6E2EE")

Point = tuple[float, float]
Colours = tuple[str, str]


def trace(network: str) -> Trace:
    """A forward pass that computes shapes alone."""
    with torch.device("meta"):
        size = SIZES[network]
        return Trace(create_model(network).eval(), torch.empty(1, 3, size, size))


def shape_at(traced: Trace, place: str) -> list[int]:
    """The shape at "module" (its output), "module:1" (its second output) or "module<0" (input)."""
    if "<" in place:
        module, index = place.split("<")
        return list(traced.inputs[module][int(index)].shape[1:])
    module, _, index = place.partition(":")
    output = traced.outputs[module]
    return list((output[int(index)] if index else output).shape[1:])


class Box:
    """The points at which arrows may touch a box."""

    def __init__(self, x: float, y: float, width: float, height: float) -> None:
        self.x, self.y = x, y
        self.left, self.right = (x - width / 2, y), (x + width / 2, y)
        self.top, self.bottom = (x, y + height / 2), (x, y - height / 2)


class Diagram:
    """A slide that is 16 units wide, with its origin at the lower left."""

    def __init__(self, network: str, title: str, idea: str, height: float = 9) -> None:
        self.network, self.traced = network, trace(network)
        self.shapes: dict[str, list[int]] = {}
        self.figure = Figure(figsize=(12.8, 0.8 * height))
        self.ax = self.figure.add_axes((0, 0, 1, 1), xlim=(0, 16), ylim=(0, height))
        self.ax.set_axis_off()
        self.text((0.3, height - 0.45), title, size=21, weight="bold", ha="left")
        self.text((0.3, height - 0.95), idea, size=14, ha="left")

    def text(self, at: Point, text: str, color: str = "#222222", **style: object) -> None:
        self.ax.text(*at, text, color=color, **{"size": 12, "ha": "center", "va": "center"} | style)

    def footnote(self, text: str = "") -> None:
        size = SIZES[self.network]
        shapes = f"Shapes are channels × height × width, for a {size}×{size} frame."
        self.text((0.3, 0.25), f"{shapes} {text}", GREY[0], size=11, ha="left")

    def shape(self, place: str) -> str:
        self.shapes[place] = shape_at(self.traced, place)
        return "×".join(map(str, self.shapes[place]))

    def box(
        self, x: float, y: float, label: str, place: str, colours: Colours, width: float = 1.9
    ) -> Box:
        """An operation or a tensor, over the shape at `place`."""
        self._rounded(x, y, width, 0.8, edgecolor=colours[0], facecolor=colours[1], linewidth=1.6)
        self.text((x, y + 0.16), label, size=13.5)
        if place:
            self.text((x, y - 0.2), self.shape(place), GREY[0], size=11.5)
        return Box(x, y, width, 0.8)

    def circle(self, x: float, y: float, sign: str) -> Box:
        self.ax.add_patch(Ellipse((x, y), 0.5, 0.5, edgecolor=GREY[0], facecolor="white", lw=1.6))
        self.text((x, y - 0.01), sign, size=18)
        return Box(x, y, 0.5, 0.5)

    def band(self, x: float, low: float, high: float, width: float, colours: Colours) -> Box:
        """An outline around a column of boxes that all receive the same tensor."""
        style = {"edgecolor": colours[0], "facecolor": "none", "linestyle": "--", "linewidth": 1.4}
        self._rounded(x, (low + high) / 2, width, high - low, **style)
        return Box(x, (low + high) / 2, width, high - low)

    def _rounded(self, x: float, y: float, width: float, height: float, **style: object) -> None:
        corner, form = (x - width / 2, y - height / 2), "round,pad=0,rounding_size=0.12"
        self.ax.add_patch(FancyBboxPatch(corner, width, height, form, **style))

    def arrow(self, *points: Point, colours: Colours = GREY) -> None:
        style = {"arrowstyle": "-|>", "mutation_scale": 14, "linewidth": 1.5}
        line = FancyArrowPatch(path=Outline(points), edgecolor=colours[0], **style)
        line.set_facecolor(colours[0])
        self.ax.add_patch(line)

    def chain(self, *boxes: Box) -> None:
        """Arrows from left to right, with a bend halfway wherever the height changes."""
        for a, b in pairwise(boxes):
            middle = (a.right[0] + b.left[0]) / 2 - 0.08
            self.arrow(a.right, (middle, a.y), (middle, b.y), b.left)

    def dot(self, at: Point, colours: Colours = GREY) -> None:
        self.ax.plot(*at, "o", color=colours[0], markersize=7)

    def picture(self, x: float, y: float, kind: str) -> Box:
        """A cartoon of a "frame", its "mask" or its "edge" map."""
        ground, polyp, rim = {
            "frame": ("#E59A88", "#C9574B", "#A8433A"),
            "mask": ("black", "white", "white"),
            "edge": ("black", "black", "white"),
        }[kind]
        self._rounded(x, y, 0.8, 0.8, facecolor=ground, linewidth=0)
        if kind == "frame":
            self.ax.add_patch(Ellipse((x - 0.19, y + 0.2), 0.24, 0.2, color="#5A2622"))
        outline = Ellipse((x + 0.08, y - 0.1), 0.4, 0.32, angle=25, fc=polyp, ec=rim, lw=1.5)
        self.ax.add_patch(outline)
        return Box(x, y, 0.8, 0.8)

    def cells(self, x: float, y: float, count: int, filled: set[tuple[int, int]], c: str) -> None:
        """A small feature map of `count` cells a side, with some of them coloured."""
        side = 1.1 / count
        for row in range(count):
            for column in range(count):
                corner = (x - 0.55 + column * side, y + 0.55 - (row + 1) * side)
                colour = c if (row, column) in filled else "#E4E4E4"
                self.ax.add_patch(Rectangle(corner, side, side, fc=colour, ec="white", lw=0.4))

    def save(self, name: str) -> None:
        with mpl.rc_context({"pdf.fonttype": 42}):
            self.figure.savefig(HERE / f"{name}.pdf", metadata={"CreationDate": None})
        self.figure.savefig(pixels := io.BytesIO(), format="png", dpi=125)
        notes = PngInfo()
        notes.add_text("shapes", json.dumps(self.shapes))
        small = Image.open(pixels).convert("RGB").quantize(64)
        # Fewer colours keep the notebook small, but can leave the background faintly grey.
        small.putpalette([255 if value > 252 else value for value in small.getpalette()])
        small.save(HERE / f"{name}.png", optimize=True, pnginfo=notes)


CONV = "A convolution is followed by batch norm and ReLU."


def efanet() -> Diagram:
    idea = "Each level is seen at several scales, levels are fused from deep to shallow, and "
    d = Diagram("efanet", "EFA-Net", idea + "an edge feature weights the result.")
    rows = [5.75, 4.6, 3.45, 2.3, 1.15]
    above = d.box(1.35, 7.1, "frame", "backbone<0", WHITE, 1.7)
    d.picture(2.7, 7.1, "frame")
    levels, scms = [], []
    for i, y in enumerate(rows):
        levels.append(d.box(1.35, y, f"backbone $F_{i + 1}$", f"scms.{i}<0", GREY))
        scms.append(d.box(4.6, y, "SCM", f"scms.{i}", BLUE, 1.7))
        d.arrow(above.bottom, levels[i].top)
        d.chain(levels[i], scms[i])
        above = levels[i]

    egm = d.box(4.6, 7.1, "EGM", "egm:0", ORANGE, 1.7)
    d.arrow((3.3, rows[4]), (3.3, 7.1), egm.left, colours=ORANGE)
    for i in (0, 1, 4):
        d.dot((3.3, rows[i]), ORANGE)
    band = d.band(9.65, rows[3] - 0.58, rows[0] + 0.58, 2.3, ORANGE)
    edge = d.box(12.3, 7.1, "1×1 conv", "egm:1", ORANGE, 1.7)
    d.arrow(egm.right, edge.left, colours=ORANGE)
    d.arrow((band.x, 7.1), band.top, colours=ORANGE)
    d.dot((band.x, 7.1), ORANGE)
    d.text((7.4, 7.32), "edge feature $F_e$", ORANGE[0], size=13)
    d.chain(edge, d.picture(14.05, 7.1, "edge"))
    d.text((14.6, 7.1), "$S_e$: edge\nmap", ha="left")

    cfms = [d.box(7.0, rows[i], "CFM", f"cfms.{i}", GREEN, 1.7) for i in range(4)]
    d.arrow(scms[4].right, (7.0, rows[4]), cfms[3].bottom)
    for i, y in enumerate(rows[:4]):
        weighted = d.box(9.65, y, r"$\times\,(\sigma(F_e) + 1)$", f"heads.{i}<0", ORANGE)
        head = d.box(12.3, y, "3 convs", f"heads.{i}", GREY, 1.7)
        d.chain(scms[i], cfms[i], weighted, head, d.picture(14.05, y, "mask"))
        label = f"$S_{i + 1}$: side\noutput" if i else "$S_1$: the\nprediction"
        d.text((14.6, y), label, ha="left", weight="normal" if i else "bold", size=12 - (i == 0))
        if i:
            d.arrow(cfms[i].top, cfms[i - 1].bottom)
    d.footnote("Maps are enlarged where sizes differ, and at the end to the frame's.")
    return d


def egm() -> Diagram:
    idea = "Shallow maps show every edge. The deepest map says which of them belong to the polyp."
    d = Diagram("efanet", "EGM: edge-aware guidance module", idea, 6.2)
    f1 = d.box(1.15, 4.2, "$F_1$: detail", "egm<0", WHITE, 1.7)
    f2 = d.box(1.15, 2.9, "$F_2$: detail", "egm<1", WHITE, 1.7)
    f5 = d.box(1.15, 1.3, "$F_5$: meaning", "egm<2", WHITE, 1.7)
    reduce2 = d.box(3.35, 2.9, "1×1 conv", "egm.reduce2", ORANGE, 1.6)
    reduce5 = d.box(3.35, 1.3, "1×1 conv", "egm.reduce5", ORANGE, 1.6)
    join12 = d.box(5.6, 3.55, "concat", "egm.fuse12<0", GREY, 1.6)
    f12 = d.box(7.7, 3.55, "3×3 conv", "egm.fuse12", ORANGE, 1.6)
    join = d.box(9.95, 2.4, "concat", "egm.fuse<0", GREY, 1.6)
    fe = d.box(12.05, 2.4, "3×3 conv", "egm.fuse", ORANGE, 1.6)
    head = d.box(14.7, 2.4, "plain 1×1 conv", "egm.head", ORANGE, 2)
    d.arrow(f1.right, (4.4, 4.2), (4.4, 3.55), join12.left)
    d.chain(f2, reduce2, join12, f12, join, fe, head)
    d.chain(f5, reduce5)
    d.arrow(reduce5.right, (9.95, 1.3), join.bottom)
    d.text((7, 1.52), "enlarge 8 times", size=13)
    d.text((7.7, 4.2), "$F_{12}$", size=15)
    d.arrow(fe.top, (fe.x, 3.7), colours=ORANGE)
    d.text((fe.x, 4.1), "$F_e$: edge feature,\nto the decoder", size=13)
    d.arrow(head.top, d.picture(head.x, 3.7, "edge").bottom)
    d.text((head.x, 4.35), "$S_e$: edge map", size=13)
    d.footnote(CONV)
    return d


def scm() -> Diagram:
    idea = "Three convolutions read nine cells each, 2, 4 and 8 cells apart: near, further and far."
    d = Diagram("efanet", "SCM: scale-aware convolution module", idea, 7.6)
    level = d.box(1.1, 2.8, "level $F_3$", "scms.2<0", WHITE, 1.6)
    first = d.box(3.3, 4.1, "1×1 conv", "scms.2.reduce1", BLUE, 1.6)
    second = d.box(3.3, 1.2, "1×1 conv", "scms.2.reduce2", BLUE, 1.6)
    join = d.box(9.35, 4.1, "concat", "scms.2.aggregate<0", GREY, 1.6)
    for i, (rate, y) in enumerate([(2, 5.5), (4, 4.1), (8, 2.7)]):
        branch = d.box(6.0, y, f"3×3, dilation {rate}", f"scms.2.dilated.{i}", BLUE, 2.1)
        taps = {(8 + rate * row, 8 + rate * column) for row in (-1, 0, 1) for column in (-1, 0, 1)}
        d.cells(7.65, y, 17, taps, BLUE[0])
        d.chain(first, branch)
        if i == 1:
            d.arrow((8.2, y), join.left)
        else:
            d.arrow((8.2, y), (join.x, y), join.bottom if i else join.top)
    aggregate = d.box(11.45, 4.1, "3×3 conv", "scms.2.aggregate", BLUE, 1.6)
    shortcut = d.box(11.45, 1.2, "3×3 conv", "scms.2.shortcut", BLUE, 1.6)
    add = d.circle(13.1, 2.8, "+")
    out = d.box(14.8, 2.8, "3×3 conv", "scms.2.fuse", BLUE, 1.6)
    d.chain(level, first)
    d.chain(level, second, shortcut)
    d.chain(join, aggregate)
    d.arrow(aggregate.right, (add.x, aggregate.y), add.top)
    d.arrow(shortcut.right, (add.x, shortcut.y), add.bottom)
    d.chain(add, out)
    for box, name in ((first, "$F^1$"), (second, "$F^2$"), (out, r"$F^{\rm SCM}$")):
        d.text((box.x, box.y + 0.65), name, size=15)
    d.footnote(CONV)
    return d


def cfm() -> Diagram:
    idea = "Two levels make three features: one is weighted cell by cell, one channel by channel, "
    d = Diagram("efanet", "CFM: cross-level fusion module", idea + "and one not at all.", 8)
    finer = d.box(1.25, 5.2, "SCM of $F_3$", "scms.2", WHITE)
    coarser = d.box(1.25, 1.4, "CFM below", "cfms.3", WHITE)
    both = d.box(1.25, 3.3, "concat", "cfms.2<0", GREY, 1.6)
    d.arrow(finer.bottom, both.top)
    d.arrow(coarser.top, both.bottom)
    d.text((1.35, 2.3), "enlarge", ha="left")
    join = d.box(12.7, 3.3, "concat", "cfms.2.fuse<0", GREY, 1.6)
    copies = []
    for i, y in enumerate((5.2, 3.3, 1.4)):
        copies.append(d.box(3.75, y, "3×3 conv", f"cfms.2.branches.{i}", GREEN, 1.6))
        d.text((3.75, y + 0.65), f"$F^{i + 1}$", size=15)
        d.chain(both, copies[i])
    local = d.box(8.6, 6.05, "1×1, ReLU, 1×1, σ", "cfms.2.local_gate", GREEN, 2.6)
    mean = d.box(6.1, 4.15, "average", "cfms.2.global_gate<0", GREY, 1.4)
    overall = d.box(8.6, 4.15, "1×1, ReLU, 1×1, σ", "cfms.2.global_gate", GREEN, 2.6)
    d.chain(mean, overall)
    products = []
    branches = [(copies[0], local, local, "local"), (copies[1], mean, overall, "global")]
    for copy, start, gate, name in branches:
        products.append(product := d.circle(11.1, copy.y, "×"))
        d.dot((4.95, copy.y))
        d.arrow((4.95, copy.y), (4.95, start.y), start.left)
        d.arrow(gate.right, (product.x, gate.y), product.top, colours=GREEN)
        d.text((10.05, gate.y + 0.27), rf"$W_{{\rm {name}}} + 1$", GREEN[0], size=14, ha="left")
        d.chain(copy, product)
    d.arrow(products[0].right, (join.x, products[0].y), join.top)
    d.arrow(copies[2].right, (join.x, copies[2].y), join.bottom)
    d.chain(products[1], join, out := d.box(14.85, 3.3, "3×3 conv", "cfms.2.fuse", GREEN, 1.6))
    d.text((out.x, out.y + 0.65), r"$F^{\rm CFM}$", size=15)
    d.footnote("A 3×3 convolution is followed by batch norm and ReLU. σ is the sigmoid.")
    return d


def eunet() -> Diagram:
    idea = "A U-Net in which attention refines the deepest map (SFEM) and each skip connection "
    d = Diagram("eunet", "Enhanced U-Net", idea + "(AGCM).", 9.6)
    rows = [6.65, 5.35, 4.05, 2.75, 1.45]
    above = d.box(1.35, 7.8, "frame", "backbone<0", WHITE, 1.7)
    d.picture(2.7, 7.8, "frame")
    levels, blocks = [], []
    for i, y in enumerate(rows):
        level = 3 - i  # the decoder counts its levels from the deepest skip connection
        levels.append(d.box(1.35, y, f"backbone $E_{i + 1}$", f"backbone:{i}", GREY))
        d.arrow(above.bottom, levels[i].top)
        above = levels[i]
        place = f"blocks.{level}" if i < 4 else "first"
        blocks.append(d.box(9.75, y, "2 convs, enlarge", place, GREY, 2.2))
        head = d.box(12.3, y, "2 convs", f"side_heads.{level + 1}" if i else "head", GREY, 1.7)
        d.chain(blocks[i], head, d.picture(14.05, y, "mask"))
        label = "side\noutput" if i else "the\nprediction"
        d.text((14.6, y), label, ha="left", weight="normal" if i else "bold", size=12 - (i == 0))

    band = d.band(6.9, rows[3] - 0.52, rows[0] + 0.58, 2.25, BLUE)
    for i, y in enumerate(rows[:4]):
        agcm = d.box(4.1, y, "AGCM", f"agcms.{3 - i}", PURPLE, 1.8)
        join = d.box(6.9, y, "concat", f"blocks.{3 - i}<0", GREY, 1.8)
        d.chain(levels[i], agcm, join, blocks[i])
        gap = y - 0.72
        d.arrow(blocks[i + 1].top, (9.75, gap), (7.35, gap), (7.35, y - 0.4))
        source = [(6.45, rows[i + 1] + 0.4), (6.45, gap)] if i < 3 else [(7.35, gap)]
        d.arrow(*source, (agcm.x, gap), agcm.bottom, colours=PURPLE)
        d.text((5.05, gap + 0.15), "context", PURPLE[0], size=11)
    d.dot((7.35, rows[3] - 0.72))

    sfem = d.box(4.1, rows[4], "SFEM", "sfem.excite", BLUE, 1.8)
    d.chain(levels[4], sfem)
    d.arrow(sfem.right, (band.x, sfem.y), band.bottom, colours=BLUE)
    d.text((6.1, sfem.y - 0.2), "to every concat", BLUE[0])
    d.arrow(levels[4].bottom, (1.35, 0.7), (9.75, 0.7), blocks[4].bottom)
    d.footnote("The loss is applied to all five outputs.")
    return d


def sfem() -> Diagram:
    idea = "Attention at three ranges: a cell sees only its own patch, and the map keeps its size."
    d = Diagram("eunet", "SFEM: semantic feature enhancement module", idea, 7.2)
    deepest = d.box(1.15, 5.0, "deepest $E_5$", "sfem<0", WHITE, 1.7)
    reduced = d.box(1.15, 3.3, "1×1 conv", "sfem.branches.0<0", BLUE, 1.7)
    d.arrow(deepest.bottom, reduced.top)
    d.text((1.15, 2.65), "resized to 8×8", size=11)
    join = d.box(7.9, 3.3, "concat", "sfem.excite<0", GREY, 1.4)
    ranges = [(1, 2, "in 16 patches", 5.0), (0, 4, "in 4 patches", 3.3), (2, 8, "in the map", 1.6)]
    for index, side, name, y in ranges:
        branch = d.box(4.15, y, f"attend {name}", f"sfem.branches.{index}", BLUE, 2.8)
        start = 2 // side * side
        patch = range(start, start + side)
        d.cells(6.15, y, 8, {(row, column) for row in patch for column in patch}, BLUE[0])
        d.text((6.15 - 0.55 + 2.5 * 1.1 / 8, y + 0.55 - 2.5 * 1.1 / 8), "●", "white", size=7)
        d.chain(reduced, branch)
        corner = [] if y == join.y else [(join.x, y)]
        end = {5.0: join.top, 3.3: join.left, 1.6: join.bottom}[y]
        d.arrow((6.7, y), *corner, end)
    excite = d.box(10.4, 3.3, "squeeze and excite", "sfem.excite", BLUE, 2.6)
    d.text((excite.x, 2.65), "weights each channel", size=11)
    d.chain(join, excite)
    for i, y in enumerate((1.5, 2.7, 3.9, 5.1)):
        d.chain(excite, d.box(13.3, y, "1×1 conv", f"sfem.levels.{i}", BLUE, 1.6))
        d.text((14.25, y), f"enlarged to\nthe size of $E_{4 - i}$", ha="left")
    d.footnote("The blue cells are those that the marked cell can see.")
    return d


def agcm() -> Diagram:
    idea = "Each cell of the skip connection looks up what the deeper decoder knows about "
    d = Diagram("eunet", "AGCM: adaptive global context module", idea + "cells like it.", 7)
    encoder = d.box(1.25, 4.1, "backbone $E_3$", "agcms.1<0", WHITE)
    context = d.box(1.25, 2.0, "context $c$", "agcms.1<1", WHITE)
    d.text((1.25, 1.25), "the concat of the\nnext deeper level", size=11)
    query = d.box(4.2, 4.1, "1×1: queries", "agcms.1.query", PURPLE)
    key = d.box(4.2, 2.7, "1×1: keys", "agcms.1.key", PURPLE)
    value = d.box(4.2, 1.3, "1×1: values", "agcms.1.value", PURPLE)
    d.chain(encoder, query)
    d.chain(context, key)
    d.chain(context, value)

    (_, *asking), (_, *answering) = d.shapes["agcms.1.query"], d.shapes["agcms.1.key"]
    pairs = f"{asking[0] * asking[1]} queries × {answering[0] * answering[1]} keys"
    weights = d.box(7.35, 3.4, r"softmax$_j(q_i \cdot k_j)$", "", PURPLE, 2.9)
    d.text((weights.x, weights.y - 0.2), pairs, GREY[0], size=11.5)
    mixed = d.box(10.25, 3.4, "weighted sum", "agcms.1.project<0", PURPLE, 2)
    project = d.box(12.8, 3.4, "1×1, batch norm", "agcms.1.project", PURPLE, 2.3)
    d.text((project.x, 2.75), "its scale starts at 0", size=11)
    add = d.circle(14.85, 3.4, "+")
    d.chain(query, weights, mixed, project, add)
    d.chain(key, weights)
    d.arrow(value.right, (mixed.x, value.y), mixed.bottom)
    d.arrow(encoder.top, (encoder.x, 5.1), (add.x, 5.1), add.top)
    d.text((8, 5.32), "the plain skip connection", size=13)
    d.arrow(add.bottom, d.box(14.85, 1.3, "output", "agcms.1", WHITE, 1.7).top)
    d.footnote("Each query's weights add up to 1.")
    return d


def attach_to_chapter() -> None:
    """Store the pictures inside the notebook, so that it shows them wherever it is copied."""
    notebook = nbformat.read(CHAPTER, 4)
    for cell in notebook.cells:
        for picture in HERE.glob("02_diagram_*.png"):
            if f"(attachment:{picture.name})" in cell.source:
                encoded = base64.b64encode(picture.read_bytes()).decode()
                cell.setdefault("attachments", {})[picture.name] = {"image/png": encoded}
    nbformat.write(notebook, CHAPTER)


if __name__ == "__main__":
    for draw in (efanet, egm, scm, cfm, eunet, sfem, agcm):
        draw().save(f"02_diagram_{draw.__name__}")
    attach_to_chapter()
