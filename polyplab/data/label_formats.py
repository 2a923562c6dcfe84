"""The files of COCO, LabelMe, CVAT and YOLO, each read into the same frames and shapes.

Shapes are drawn as each tool's own converter draws them: by Pillow for LabelMe, and by
pycocotools for the others.
"""

import base64
import io
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import cv2
import numpy as np
import yaml
from PIL import Image, ImageDraw
from pycocotools import mask as coco

from polyplab.data.decode import MAX_PIXELS

YOLO_NAMES = ("classes.txt", "obj.names", "data.yaml", "data.yml", "dataset.yaml")


class Shape(NamedTuple):
    label: str
    draw: Callable[[int, int], np.ndarray]  # from the frame's height and width to a mask
    is_outline: bool = True  # false for a box, a line or a point, which `draw` gives as a box


@dataclass
class Labelled:
    """One frame as an annotation file describes it."""

    file: Path
    name: str  # the frame's path as the file gives it; empty if it is named after the file
    size: tuple[int, int] | None  # (H, W)
    shapes: list[Shape] = field(default_factory=list)
    upright: bool = True  # whether the tool applies a frame's EXIF rotation before drawing


def read_labels(file: Path) -> tuple[str, list[Labelled]]:
    """A file's format and its frames. The format is empty for a file of some other kind."""
    if file.suffix.lower() == ".json":
        content = json.loads(file.read_bytes())
        if isinstance(content, dict) and "shapes" in content:
            return "LabelMe", [_labelme(file, content)]
        if isinstance(content, dict) and "images" in content and "annotations" in content:
            return "COCO", _coco(file, content)
    if file.suffix.lower() == ".xml":
        root = ElementTree.parse(file).getroot()
        if root.tag == "annotations":
            return "CVAT", _cvat(file, root)
    if file.suffix.lower() == ".txt" and file.name not in YOLO_NAMES:
        rows = [line.split() for line in file.read_text("utf-8-sig", "replace").splitlines()]
        rows = [row for row in rows if row]
        if not rows or (rows[0][0][0].isdecimal() and len(rows[0]) > 2):
            return "YOLO", [_yolo(file, rows)]
    return "", []


def yolo_names(folders: Sequence[Path]) -> dict[str, str]:
    """The names of YOLO's class numbers, from the first of the folders that lists them."""
    for file in (folder / name for folder in folders for name in YOLO_NAMES):
        if file.is_file():
            text = file.read_text("utf-8-sig")
            names = yaml.safe_load(text)["names"] if ".y" in file.name else text.splitlines()
            numbered = names.items() if isinstance(names, dict) else enumerate(names)
            return {str(number): str(name) for number, name in numbered}
    return {}


def _coco(file: Path, content: dict[str, Any]) -> list[Labelled]:
    classes = {str(each["id"]): str(each["name"]) for each in content.get("categories", [])}
    frames = {
        str(image["id"]): Labelled(
            file, image["file_name"], _size(image.get("height"), image.get("width")), upright=False
        )
        for image in content["images"]
    }
    if len(frames) < len(content["images"]):
        raise ValueError("several images have the same id")
    for each in content["annotations"]:
        if str(each["image_id"]) not in frames:
            raise ValueError(f"an annotation is for image {each['image_id']}, which is not listed")
        label, outline = str(each.get("category_id", 1)), each.get("segmentation")
        label = classes.get(label, label)
        if isinstance(outline, dict):
            shape = Shape(label, partial(_coco_runs, outline))
        elif outline and any(outline):
            parts = outline if isinstance(outline[0], list) else [outline]
            shape = _polygon_shape(label, parts)
        else:
            left, top, width, height = each["bbox"]
            shape = Shape(label, partial(_box, [left, top, left + width, top + height]), False)
        frames[str(each["image_id"])].shapes.append(shape)
    return list(frames.values())


def _coco_runs(outline: dict[str, Any], height: int, width: int) -> np.ndarray:
    if list(outline["size"]) != [height, width]:
        raise ValueError(f"a mask's size is {outline['size']}, not [{height}, {width}]")
    if isinstance(outline["counts"], list):
        return _runs(outline["counts"], width, height).T  # COCO counts down the columns
    mask = coco.decode(outline)
    if coco.encode(mask)["counts"].decode() != outline["counts"]:  # `decode` accepts too few runs
        raise ValueError("a mask's run lengths do not add up to its size")
    return mask


def _labelme(file: Path, content: dict[str, Any]) -> Labelled:
    size = _size(content.get("imageHeight"), content.get("imageWidth"))
    frame = Labelled(file, content.get("imagePath") or "", size)
    for each in content["shapes"]:
        kind, points = each.get("shape_type") or "polygon", each["points"]
        if kind in ("circle", "mask") or (kind == "polygon" and len(points) > 2):
            frame.shapes.append(Shape(str(each["label"]), partial(_labelme_shape, kind, each)))
        else:
            frame.shapes.append(Shape(str(each["label"]), partial(_box, points), False))
    return frame


def _labelme_shape(kind: str, shape: dict[str, Any], height: int, width: int) -> np.ndarray:
    canvas, points = Image.new("L", (width, height)), _points(shape["points"], height, width)
    if kind == "mask":
        left, top = points[0].astype(int)
        patch = Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"])
        return _placed(np.array(patch.convert("L")), left, top, height, width)
    if kind == "circle":
        radius = np.linalg.norm(points[1] - points[0])
        ImageDraw.Draw(canvas).ellipse([*(points[0] - radius), *(points[0] + radius)], 1, 1)
    else:
        ImageDraw.Draw(canvas).polygon(points.ravel().tolist(), 1, 1)
    return np.array(canvas)


def _cvat(file: Path, root: ElementTree.Element) -> list[Labelled]:
    if root.find("track") is not None:
        raise ValueError('it holds video tracks; export the task as "CVAT for images"')
    return [
        Labelled(
            file,
            image.attrib["name"],
            _size(image.get("height"), image.get("width")),
            [_cvat_shape(each) for each in image if each.tag not in ("tag", "skeleton", "cuboid")],
        )
        for image in root.iter("image")
    ]


def _cvat_shape(element: ElementTree.Element) -> Shape:
    def numbers(*names: str) -> list[float]:
        text = ",".join(element.attrib[name] for name in names)
        return [float(number) for number in text.replace(";", ",").split(",")]

    label = element.attrib["label"]
    if element.tag == "polygon":
        return _polygon_shape(label, [numbers("points")])
    if element.tag == "ellipse":
        x, y, *radii = (round(16 * value) for value in numbers("cx", "cy", "rx", "ry"))
        angle = round(float(element.get("rotation", 0)))
        sixteenths = cv2.ellipse2Poly((x, y), radii, angle, 0, 360, 3)  # it takes whole numbers
        return _polygon_shape(label, [np.divide(sixteenths, 16)])
    if element.tag == "mask":
        left, top, columns, rows, *runs = map(int, numbers("left", "top", "width", "height", "rle"))
        return Shape(label, lambda *size: _placed(_runs(runs, rows, columns), left, top, *size))
    corners = numbers("xtl", "ytl", "xbr", "ybr") if element.tag == "box" else numbers("points")
    return Shape(label, partial(_box, corners), False)


def _yolo(file: Path, rows: list[list[str]]) -> Labelled:
    frame = Labelled(file, "", None)
    for label, *numbers in rows:
        if len(numbers) in (4, 5):  # a box's centre and size, and perhaps a confidence
            centre, size = np.array(numbers[:4], float).reshape(2, 2)
            points = np.array([centre - size / 2, centre + size / 2])
        elif len(numbers) < 6 or len(numbers) % 2:
            raise ValueError(f"a line has {len(numbers)} numbers, which are not pairs of x and y")
        else:
            points = np.array(numbers, float).reshape(-1, 2)
        if not (np.abs(points - 0.5) < 1).all():
            raise ValueError("YOLO's coordinates must be fractions of the frame, from 0 to 1")
        label = str(int(float(label)))
        frame.shapes.append(Shape(label, partial(_yolo_shape, points), len(points) > 2))
    return frame


def _yolo_shape(fractions: np.ndarray, height: int, width: int) -> np.ndarray:
    points = fractions * (width, height)
    return _polygons([points], height, width) if len(points) > 2 else _box(points, height, width)


def _size(height: Any, width: Any) -> tuple[int, int] | None:
    size = int(float(height or 0)), int(float(width or 0))
    return size if min(size) > 0 else None


def _points(coordinates: Any, height: int, width: int) -> np.ndarray:
    points = np.array(coordinates, float).reshape(-1, 2)
    if not (np.abs(points) < 4 * max(height, width)).all():  # NaN fails this too
        raise ValueError(f"a shape lies far outside its frame of {width}x{height}")
    return points


def _polygon_shape(label: str, parts: list[Any]) -> Shape:
    if polygons := [part for part in parts if np.size(part) >= 6]:
        return Shape(label, partial(_polygons, polygons))
    return Shape(label, partial(_box, parts[0]), False)


def _polygons(parts: list[Any], height: int, width: int) -> np.ndarray:
    flat = [_points(part, height, width).ravel().tolist() for part in parts]
    return coco.decode(coco.merge(coco.frPyObjects(flat, height, width)))


def _box(corners: Any, height: int, width: int) -> np.ndarray:
    points = _points(corners, height, width).clip(0).astype(int)
    (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
    mask = np.zeros((height, width), np.uint8)
    mask[top : bottom + 1, left : right + 1] = 1
    return mask


def _runs(counts: list[int], rows: int, columns: int) -> np.ndarray:
    """Run lengths that start with background and go along the rows."""
    if sum(counts) != rows * columns or rows * columns > MAX_PIXELS:
        raise ValueError("a mask's run lengths do not add up to its size")
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(rows, columns)


def _placed(patch: np.ndarray, left: int, top: int, height: int, width: int) -> np.ndarray:
    canvas = Image.new("1", (width, height))
    canvas.paste(Image.fromarray(patch > 0), (left, top))
    return np.array(canvas)
