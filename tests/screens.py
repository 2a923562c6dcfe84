"""A processor's screen: a view, the patient's name beside it, and a picture-in-picture."""

import cv2
import numpy as np

SIZE = (450, 800)
BOX = (380, 25, 400, 400)  # of the view: left, top, width, height


def tissue(seed, colour=(170, 90, 70)):
    noise = np.random.default_rng(seed).normal(0, 12, (40, 40, 1)) + colour
    return cv2.resize(noise.clip(0, 255).astype(np.uint8), BOX[2:])


def outline(shape):
    left, top, side, _ = BOX
    y, x = np.abs(np.mgrid[:side, :side] - (side - 1) / 2) / (side / 2)
    inside = {"octagon": x + y < 1.6, "round": x**2 + y**2 < 1, "rectangle": x < 1}[shape]
    whole = np.zeros(SIZE, np.uint8)
    whole[top : top + side, left : left + side] = inside
    return whole


def screen(picture, shape="octagon", border=(0, 0, 0), gap=30):
    """`gap` is the distance from the inset to the view, or None for no inset."""
    left, top, side, _ = BOX
    frame = np.full((*SIZE, 3), border, np.uint8)
    ink = (255, 255, 255) if sum(border) < 400 else (0, 0, 0)
    for line in range(5):
        cv2.putText(frame, "DOE, JANE 12.03.1961", (150, 40 + 28 * line), 0, 0.65, ink, 2)
    if gap is not None:
        frame[240:380, left - gap - 170 : left - gap] = tissue(9, (230, 150, 110))[:140, :170]
    window = slice(top, top + side), slice(left, left + side)
    inside = outline(shape)[window] > 0
    frame[window][inside] = cv2.resize(picture, (side, side))[inside]
    return frame
