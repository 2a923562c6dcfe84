"""Synthetic colonoscopy frames: a folded, wet tube with polyps, lit from the camera.

A seed fixes a scene as a colour and a height at each point. Shading and highlights follow from
the height, and moving the camera a little turns one scene into a short video.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from filelock import FileLock

from polyplab.data.io import write_png
from polyplab.data.splits import SEEN, SYNTHETIC_MARKER, UNSEEN
from polyplab.errors import PolyplabError

# Small, medium and large polyps: their share of the frame, and how often each is drawn.
_SHARES = ((0.011, 0.023), (0.035, 0.17), (0.24, 0.36))
_SHARE_ODDS = (0.22, 0.62, 0.16)
_COUNT_ODDS = (0.04, 0.80, 0.12, 0.04)  # of none, one, two and three polyps
HARD = ("flat", "faint", "dark", "frame-filling")  # the kinds of polyp that networks fail on
_CAST = (0.93, 1.03, 1.14)  # the colours of the endoscope that took the "unseen" test set
_NOTICE = "Synthetic frames drawn by polyplab (phantoms, version 2). They show no patient.\n"


@dataclass
class _Scene:
    """What each pixel sees. Lengths are in units that give the frame an area of 1."""

    rng: np.random.Generator
    x: np.ndarray
    y: np.ndarray

    def noise(self, cells: float) -> np.ndarray:
        """Smooth noise of about unit spread that moves with the scene."""
        side = int(2 * cells) + 4
        grid = self.rng.standard_normal((side, side), np.float32)
        u, v = self.x * cells + side / 2, self.y * cells + side / 2
        return cv2.remap(grid, u, v, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)

    def between(self, low: float, high: float) -> float:
        return float(self.rng.uniform(low, high))


def phantom(
    seed: int,
    size: int | tuple[int, int] = (160, 128),
    *,
    polyps: int | None = None,
    share: float | None = None,
    hard: str | None = None,
    moment: float = 0.0,
    cast: tuple[float, float, float] = (1.0, 1.0, 1.0),
) -> tuple[np.ndarray, np.ndarray]:
    """A uint8 RGB frame and its boolean mask; `size` is (width, height), or one side.

    `polyps` is their number and `share` the first one's rough share of the frame; both are drawn
    from the seed by default. `hard` is one of HARD. Successive values of `moment` are successive
    frames of a video. `cast` multiplies red, green and blue, as another endoscope would.
    """
    width, height = (size, size) if isinstance(size, int) else size
    if min(width, height) < 16:
        raise PolyplabError(f"a phantom needs at least 16x16 pixels, not {width}x{height}")
    if hard not in (None, *HARD):
        raise PolyplabError(f"a hard polyp is one of {', '.join(HARD)}, not {hard!r}")
    unit = (width * height) ** 0.5
    x, y = np.meshgrid(
        *((np.arange(n, dtype=np.float32) - (n - 1) / 2) / unit for n in (width, height))
    )
    rng = np.random.default_rng(seed)
    right, down, roll, advance = (moment * rng.uniform(-0.012, 0.012, 4)).tolist()  # the camera
    zoom = 1 + advance
    scene = _Scene(rng, zoom * (x - roll * y) + right, zoom * (y + roll * x) + down)
    colour, relief, light, lumen = _wall(scene)
    mask = np.zeros((height, width), bool)
    count = scene.rng.choice(len(_COUNT_ODDS), p=_COUNT_ODDS)
    for index in range(count if polyps is None else polyps):
        low, high = _SHARES[scene.rng.choice(3, p=_SHARE_ODDS)] if index == 0 else (0.012, 0.05)
        area = scene.between(0.6, 0.8) if hard == "frame-filling" else scene.between(low, high)
        area = share if share and not index else area
        mask |= _polyp(scene, area, hard, lumen, (colour, relief, light))
    image = _shade(scene, colour, relief, light, unit)
    # The endoscope's field of view is an octagon: 1 inside it, and 0 in the black corners.
    view = ((0.87 * (x.max() + y.max()) - np.abs(x) - np.abs(y)) * unit).clip(0, 1)
    image *= view * (1 - 0.75 * (x * x + y * y)) * np.array(cast, np.float32)[:, None, None] * 255
    grain = np.random.default_rng([seed, round(abs(moment) * 100)])
    image += 1.5 * view * grain.standard_normal((height, width), np.float32)
    return cv2.merge(list(image.clip(0, 255).astype(np.uint8))), mask & (view > 0.5)


def _wall(scene: _Scene) -> tuple[np.ndarray, np.ndarray, np.ndarray, complex]:
    """The mucosa's colour (3, H, W), relief and light, and where the lumen lies."""
    lumen = complex(scene.between(0.12, 0.5) * np.exp(1j * scene.between(0, 2 * np.pi)))
    broad, medium = scene.noise(2.2), scene.noise(5)
    radius = np.hypot(scene.x - lumen.real, (scene.y - lumen.imag) * scene.between(0.8, 1.25))
    radius = radius * (1 + 0.11 * broad + 0.025 * medium)
    phase = scene.between(1.5, 2.6) * np.log(radius + 0.1) + scene.between(0, 1)
    phase -= np.floor(phase)
    # A fold rises steeply at its inner edge and hides the wall behind it.
    fold = np.minimum(phase / 0.12, 1) ** 0.7 * (1 - phase) ** 2
    strength = (0.7 + 0.4 * scene.noise(2)).clip(0, 1.2)
    relief = 0.075 * radius * fold * strength + 0.006 * medium
    light = 1 - scene.between(0.6, 0.92) * np.exp(-((radius / scene.between(0.16, 0.3)) ** 2))
    light *= (1 + strength * (0.2 * fold - 0.3 * phase**4)) * scene.between(0.88, 1.08)

    winding = scene.noise(6) + 0.3 * scene.noise(17)
    vessels = np.exp(-((winding / 0.11) ** 2)) * (0.35 + 0.5 * scene.noise(4)).clip(0, 1)
    vessels += 0.3 * np.exp(-((scene.noise(15) / 0.2) ** 2)) * (0.5 + 0.4 * broad).clip(0, 1)
    blood = scene.between(0.25, 0.5) * vessels + 0.035 * medium
    green = scene.between(0.5, 0.6)
    red, blue = scene.between(0.82, 0.92), green * scene.between(0.72, 0.92)
    colour = np.stack([red * (1 - 0.25 * blood), green * (1 - blood), blue * (1 - 0.75 * blood)])
    return colour, relief, light, lumen


def _polyp(
    scene: _Scene, area: float, hard: str | None, lumen: complex, wall: tuple[np.ndarray, ...]
) -> np.ndarray:
    """Raise a lobed, pitted dome on the wall, changing its three arrays, and return its mask."""
    colour, relief, light = wall
    radius = (area / np.pi) ** 0.5
    spots = (scene.rng.uniform(-1, 1, (2, 2)) @ [1, 1j]) * max(0.4 - 0.8 * radius, 0.1)
    centre = complex(max(spots, key=lambda spot: abs(spot - lumen)))
    dx, dy = scene.x - centre.real, scene.y - centre.imag
    angle = np.arctan2(dy, dx)
    outline = 1 + sum(
        scene.between(0, depth) * np.cos(lobes * angle + scene.between(0, 2 * np.pi))
        for lobes, depth in ((2, 0.18), (3, 0.07), (5, 0.035))
    )
    distance = np.hypot(dx, dy) / (radius * outline)
    low = scene.between(0, 1) < 0.3 or hard in ("flat", "faint")  # soft edge and little shadow
    cover = ((1 - distance) * radius / (0.04 if low else 0.01) + 0.5).clip(0, 1)
    dome = np.sqrt((1.02 - distance**2).clip(0, None))

    pits, lumps = scene.noise(42), scene.noise(11)
    tint = (scene.between(0.86, 0.96), scene.between(0.36, 0.45), scene.between(0.3, 0.38))
    skin = np.stack(
        [c * (1 + k * pits + k * lumps) for c, k in zip(tint, (0.015, 0.06, 0.06), strict=True)]
    )
    redness = {"flat": 0.45, "faint": 0.15, "frame-filling": 0.45}.get(hard or "", 1)
    colour += cover * redness * scene.between(0.75, 1) * (skin - colour)
    raised = cover * (0.15 if hard == "flat" else 1)  # a flat polyp keeps the wall's folds
    relief += raised * (radius * dome * (0.25 if low else 0.6) + 0.003 * lumps - 0.8 * relief)
    shadow = np.exp(-np.abs(distance - 1) * radius / 0.022)
    light *= 1 - (0.1 if low else 0.4) * shadow * (1 + 0.5 * np.cos(angle - scene.between(0, 6)))
    light += raised * 0.8 * (0.85 + 0.2 * dome - light)
    if hard == "dark":  # little of the lamp's light reaches the polyp and the wall around it
        light *= 1 - 0.78 * np.exp(-((np.hypot(dx, dy) / (radius + 0.25)) ** 4))
    return distance < 1


def _shade(
    scene: _Scene, colour: np.ndarray, relief: np.ndarray, light: np.ndarray, unit: float
) -> np.ndarray:
    """Matte shading, plus highlights where the wet surface faces the lamp."""
    down, across = np.gradient(cv2.GaussianBlur(relief, (0, 0), 0.005 * unit) * unit)
    across, down = across + scene.between(-0.3, 0.3), down + scene.between(-0.3, 0.3)
    matte = light * (0.45 + 0.6 / np.sqrt(1 + across**2 + down**2))
    tilt = (across + 0.13 * scene.noise(30)) ** 2 + (down + 0.13 * scene.noise(30)) ** 2
    wet = (scene.noise(5) - 0.5).clip(0, 1)
    shine = (2.2 * np.exp(-tilt / 0.006) * wet * light).clip(0, 1)
    # Light that scatters through tissue keeps its red, so shadows are not grey.
    image = colour * np.stack([matte**0.9, matte**1.2, matte**1.3])
    return image + shine * (1.15 - image)


def write_phantoms(folder: str | Path) -> Path:
    """Write the synthetic benchmark into `folder`, or bring it up to date, and return the folder.

    It has 256 training frames and two test sets of 40. Like the real benchmark it leaks: 16 of
    the "seen" test frames come from videos in training. Hard polyps are rare in training.
    """
    folder = Path(folder).absolute()
    marker = folder / SYNTHETIC_MARKER
    if marker.is_file() and marker.read_text(encoding="utf-8") == _NOTICE:
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        if folder.is_file() or (any(folder.glob("*")) and not marker.is_file()):
            raise PolyplabError(f"{folder}: holds something else; phantoms need an empty folder")
        folder.mkdir(exist_ok=True)
        marker.touch()  # it gets its text last, so an interrupted folder is written again
        if marker.read_text(encoding="utf-8") != _NOTICE:
            for part, name, pair in _benchmark():
                for kind, array in zip(("images", "masks"), pair, strict=True):
                    write_png(folder / part / kind / f"{name}.png", array)
            marker.write_text(_NOTICE, encoding="utf-8")
    return folder


def _benchmark() -> Iterator[tuple[str, str, tuple[np.ndarray, np.ndarray]]]:
    """The subfolder, the name, and the frame and mask of every phantom in the benchmark."""
    for still in range(200):
        part, period = ("train", 88) if still < 176 else (SEEN, 12)
        hard = dict(enumerate(HARD)).get(still % period)  # the first four of every period
        yield part, f"still{still:03}", phantom(still, hard=hard, polyps=1 if hard else None)
    for clip, frame in product(range(16), range(6)):
        pair = phantom(1000 + clip, moment=frame - 2.5, polyps=1)
        yield SEEN if frame == clip % 6 else "train", f"clip{clip:02}__{frame}", pair
    for still in range(40):
        hard = dict(enumerate(HARD)).get(still % 14)
        pair = phantom(2000 + still, (176, 152), hard=hard, polyps=1 if hard else None, cast=_CAST)
        yield UNSEEN, f"other{still:03}", pair
