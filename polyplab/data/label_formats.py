"""The files of COCO, LabelMe, CVAT and YOLO, each read into the same frames and shapes.

Shapes are drawn as each tool's own converter draws them: by Pillow for LabelMe, and by
pycocotools for the others.
"""

import base64
import io
import json
from collections.abc import Callable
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
    """`draw` gives a mask from the frame's height and width. A box, line or point has none."""

    label: str
    draw: Callable[[int, int], np.ndarray] | None = None


class Labelled(NamedTuple):
    """One frame as an annotation file describes it."""

    file: Path
    names: list[str]  # the paths that the frame may have, the most likely first
    size: tuple[int, int] | None  # (H, W)
    shapes: list[Shape]
    upright: bool = True  # whether the tool applies a frame's EXIF rotation before drawing


def read_labels(file: Path, yolo_classes: dict[str, str]) -> tuple[str, list[Labelled]]:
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
            return "YOLO", [_yolo(file, rows, yolo_classes)]
    return "", []


def yolo_names(labels: Path) -> dict[str, str]:
    """The names of YOLO's class numbers, from a file among the labels or in a folder above."""
    folders = [labels, *labels.parents[:2]]
    for file in (folder / name for folder in folders for name in YOLO_NAMES):
        if file.is_file():
            text = file.read_text("utf-8-sig")
            names = yaml.safe_load(text)["names"] if ".y" in file.name else text.splitlines()
            numbered = names.items() if isinstance(names, dict) else enumerate(names)
            return {str(number): str(name) for number, name in numbered}
    return {}


def _coco(file: Path, content: dict[str, Any]) -> list[Labelled]:
    classes = {str(each["id"]): str(each["name"]) for each in content.get("categories", [])}
    frames = {}
    for image in content["images"]:
        size = _size(image.get("height"), image.get("width"))
        frames[str(image["id"])] = Labelled(file, [image["file_name"]], size, [], upright=False)
    if len(frames) < len(content["images"]):
        raise ValueError("several images have the same id")
    for each in content["annotations"]:
        if str(each["image_id"]) not in frames:
            raise ValueError(f"an annotation is for image {each['image_id']}, which is not listed")
        number, outline = str(each.get("category_id", 1)), each.get("segmentation") or [[]]
        label = classes.get(number, number)
        if isinstance(outline, dict):
            shape = Shape(label, partial(_coco_runs, outline))
        else:
            shape = _polygon_shape(label, outline if isinstance(outline[0], list) else [outline])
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
    shapes = []
    for each in content["shapes"]:
        kind, points = each.get("shape_type") or "polygon", each["points"]
        has_area = kind in ("circle", "mask") or (kind == "polygon" and len(points) > 2)
        draw = partial(_labelme_shape, kind, each) if has_area else None
        shapes.append(Shape(str(each["label"]), draw))
    # The file is named after its frame, and the name inside it is stale after a renaming.
    names = [file.stem, content.get("imagePath") or file.stem]
    return Labelled(
        file, names, _size(content.get("imageHeight"), content.get("imageWidth")), shapes
    )


def _labelme_shape(kind: str, shape: dict[str, Any], height: int, width: int) -> np.ndarray:
    if kind == "mask":
        left, top = map(int, shape["points"][0])
        patch = Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"])
        return _placed(np.array(patch.convert("L")), left, top, height, width)
    canvas, points = Image.new("L", (width, height)), _points(shape["points"], height, width)
    if kind == "circle":
        radius = np.linalg.norm(points[1] - points[0])
        ImageDraw.Draw(canvas).ellipse([*(points[0] - radius), *(points[0] + radius)], 1, 1)
    else:
        ImageDraw.Draw(canvas).polygon(points.ravel().tolist(), 1, 1)
    return np.array(canvas)


def _cvat(file: Path, root: ElementTree.Element) -> list[Labelled]:
    if root.find("track") is not None:
        raise ValueError('it holds video tracks; export the task as "CVAT for images"')
    frames = []
    for image in root.iter("image"):
        shapes = [_cvat_shape(each) for each in image if each.tag != "tag"]
        size = _size(image.get("height"), image.get("width"))
        frames.append(Labelled(file, [image.attrib["name"]], size, shapes))
    return frames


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
    return Shape(label)


def _yolo(file: Path, rows: list[list[str]], classes: dict[str, str]) -> Labelled:
    shapes = []
    for first, *numbers in rows:
        number = str(int(float(first)))
        is_box = len(numbers) in (4, 5)  # its centre and size, and perhaps a confidence
        if not is_box and (len(numbers) < 6 or len(numbers) % 2):
            raise ValueError(f"a line has {len(numbers)} numbers, which are not pairs of x and y")
        draw = None if is_box else partial(_yolo_polygon, np.array(numbers, float).reshape(-1, 2))
        shapes.append(Shape(classes.get(number, number), draw))
    return Labelled(file, [file.stem], None, shapes)


def _yolo_polygon(fractions: np.ndarray, height: int, width: int) -> np.ndarray:
    if not (np.abs(fractions - 0.5) < 1).all():
        raise ValueError("YOLO's coordinates must be fractions of the frame, from 0 to 1")
    return _polygons([fractions * (width, height)], height, width)


def _size(height: Any, width: Any) -> tuple[int, int] | None:
    size = int(float(height or 0)), int(float(width or 0))
    return size if min(size) > 0 else None


def _points(coordinates: Any, height: int, width: int) -> np.ndarray:
    points = np.array(coordinates, float).reshape(-1, 2)
    if not (np.abs(points) < 4 * max(height, width)).all():  # NaN fails this too
        raise ValueError(f"a shape lies far outside its frame of {width}x{height}")
    if 0 < points.max() <= 1:
        raise ValueError("a shape is within one pixel; are its coordinates fractions of the frame?")
    return points


def _polygon_shape(label: str, parts: list[Any]) -> Shape:
    polygons = [part for part in parts if np.size(part) >= 6]
    return Shape(label, partial(_polygons, polygons) if polygons else None)


def _polygons(parts: list[Any], height: int, width: int) -> np.ndarray:
    flat = [_points(part, height, width).ravel().tolist() for part in parts]
    return coco.decode(coco.merge(coco.frPyObjects(flat, height, width)))


def _runs(counts: list[int], rows: int, columns: int) -> np.ndarray:
    """Run lengths that start with background and go along the rows."""
    if sum(counts) != rows * columns or rows * columns > MAX_PIXELS:
        raise ValueError("a mask's run lengths do not add up to its size")
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(rows, columns)


def _placed(patch: np.ndarray, left: int, top: int, height: int, width: int) -> np.ndarray:
    canvas = Image.new("1", (width, height))
    canvas.paste(Image.fromarray(patch > 0), (left, top))
    return np.array(canvas)
