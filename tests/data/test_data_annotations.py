import base64
import io
import json
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from pycocotools import mask as coco_masks
from typer.testing import CliRunner

from polyplab.cli import app
from polyplab.data.annotations import import_annotations
from polyplab.data.io import Masks, write_png
from polyplab.data.pairs import find_pairs, survey
from polyplab.errors import PolyplabError

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # from pycocotools

HEIGHT, WIDTH = 60, 80
TRIANGLE = [[10, 10], [50, 10], [10, 50]]
TOOL = [[60, 30], [75, 30], [75, 55], [60, 55]]
Y, X = np.mgrid[:HEIGHT, :WIDTH] + 0.5
TRUTH = (X > 10) & (Y > 10) & (X + Y < 60)
DISC = np.hypot(X - 30, Y - 25) < 20


def iou(one, other):
    return (one & other).sum() / (one | other).sum()


def runs(pixels):
    counts = [len(list(run)) for _, run in groupby(pixels.ravel())]
    return [0, *counts] if pixels.flat[0] else counts


def coco(frames, size=(HEIGHT, WIDTH)):
    """`frames` gives each file name its (class, points or ready segmentation)."""
    ids = {"polyp": 7, "tool": 2}
    content = {
        "categories": [{"id": number, "name": name} for name, number in ids.items()],
        "images": [
            {"id": i, "file_name": name, "height": size[0], "width": size[1]}
            for i, name in enumerate(frames)
        ],
        "annotations": [
            {
                "image_id": i,
                "category_id": ids[label],
                "bbox": [10, 10, 40, 40],
                "segmentation": shape if isinstance(shape, dict) else [np.ravel(shape).tolist()],
            }
            for i, shapes in enumerate(frames.values())
            for label, shape in shapes
        ],
    }
    return {"instances.json": json.dumps(content)}


def labelme(frames, kind="polygon", **extra):
    return {
        name.replace(".png", ".json"): json.dumps(
            {
                "shapes": [
                    {"label": label, "points": points, "shape_type": kind, **extra}
                    for label, points in shapes
                ],
                "imagePath": f"..\\frames\\{name}",
                "imageHeight": HEIGHT,
                "imageWidth": WIDTH,
            }
        )
        for name, shapes in frames.items()
    }


def cvat_elements(frames):
    images = "".join(
        f'<image name="{name}" width="{WIDTH}" height="{HEIGHT}">{shapes}</image>'
        for name, shapes in frames.items()
    )
    return {"annotations.xml": f"<annotations><version>1.1</version>{images}</annotations>"}


def cvat(frames):
    def polygon(label, points):
        return f'<polygon label="{label}" points="{";".join(f"{x},{y}" for x, y in points)}"/>'

    return cvat_elements({n: "".join(polygon(*s) for s in shapes) for n, shapes in frames.items()})


def yolo(frames):
    def line(label, points):
        fractions = np.divide(points, (WIDTH, HEIGHT)).ravel()
        return " ".join(map(str, [["tool", "polyp"].index(label), *fractions])) + "\r\n"

    files = {n.replace(".png", ".txt"): "".join(line(*s) for s in v) for n, v in frames.items()}
    return files | {"data.yaml": "names: [tool, polyp]"}


def prepare(folder, files, frames=("a.png",)):
    for name in frames:
        write_png(folder / "frames" / name, np.zeros((HEIGHT, WIDTH, 3), np.uint8))
    for name, text in files.items():
        (path := folder / "labels" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8-sig" if text else "utf-8")
    return folder / "labels", folder / "frames", folder / "out"


def imported(folder):
    samples = find_pairs(folder / "out")
    masks = Masks.of(samples)
    return {sample.name: masks.read_pair(sample.mask)[1] for sample in samples}


FORMATS = pytest.mark.parametrize("tool", [coco, labelme, cvat, yolo])


@FORMATS
def test_each_format_gives_masks_of_the_chosen_class_and_names_the_rest(tmp_path, tool):
    shapes = {"é 1.png": [("polyp", TRIANGLE), ("tool", TOOL)], "clear.png": [], "gone.png": []}
    labels, frames, out = prepare(tmp_path, tool(shapes), ["é 1.png", "clear.png", "new.png"])
    command = ["data", "import", str(labels), "--images", str(frames), "--out", str(out)]
    assert "2 classes (polyp, tool)" in str(CliRunner().invoke(app, command).exception)
    run = CliRunner().invoke(app, [*command, "--class", "Polyp"])
    assert run.exit_code == 0
    assert "new.png" in run.stdout
    assert "gone" in run.stdout
    masks = imported(tmp_path)
    assert masks.keys() == {"é 1", "clear"}
    assert iou(masks["é 1"], TRUTH) > 0.9
    assert not masks["clear"].any()
    assert (out / "images/é 1.png").read_bytes() == (frames / "é 1.png").read_bytes()


@FORMATS
def test_frames_of_one_name_keep_their_own_labels_and_their_split(tmp_path, tool):
    shapes = {"train/a.png": [("polyp", TRIANGLE)], "test/a.png": []}
    import_annotations(*prepare(tmp_path, tool(shapes), ["train/images/a.png", "test/a.png"]))
    parts = survey(tmp_path / "out").parts
    marked = {part: Masks.of(one).read(one[0].mask).any() for part, one in parts.items()}
    assert marked == {"train": True, "test": False}


def test_labels_of_one_part_never_go_to_a_frame_of_another(tmp_path):
    files = yolo({"train/a.png": [("polyp", TRIANGLE)], "test/b.png": []})
    report = import_annotations(*prepare(tmp_path, files, ["test/a.png", "test/b.png"]))
    assert "do not list: test/a.png" in report and "not found: a" in report


@settings(max_examples=15, deadline=None)
@given(mask=arrays(bool, (6, 8)), left=st.integers(0, 72), top=st.integers(0, 54))
def test_run_lengths_give_back_exactly_their_mask(tmp_path_factory, mask, left, top):
    whole = np.zeros((HEIGHT, WIDTH), bool)
    whole[top : top + 6, left : left + 8] = mask
    packed = coco_masks.encode(np.asfortranarray(whole, np.uint8))["counts"].decode()
    Image.fromarray(mask).save(png := io.BytesIO(), "PNG")
    place = f'left="{left}" top="{top}" width="8" height="6"'
    corners = [[left, top], [left + 7, top + 5]]
    for files in (
        coco({"a.png": [("polyp", {"size": [HEIGHT, WIDTH], "counts": packed})]}),
        coco({"a.png": [("polyp", {"size": [HEIGHT, WIDTH], "counts": runs(whole.T)})]}),
        cvat_elements({"a.png": f'<mask label="p" rle="{str(runs(mask))[1:-1]}" {place}/>'}),
        labelme(
            {"a.png": [("p", corners)]}, "mask", mask=base64.b64encode(png.getvalue()).decode()
        ),
    ):
        import_annotations(*prepare(folder := tmp_path_factory.mktemp("runs"), files))
        assert np.array_equal(np.array(Image.open(folder / "out/masks/a.png")) > 0, whole)


@pytest.mark.parametrize(
    "files",
    [
        labelme({"a.png": [("polyp", [[30, 25], [42, 41]])]}, "circle"),
        cvat_elements({"a.png": '<ellipse label="polyp" cx="30" cy="25" rx="20" ry="20"/>'}),
    ],
)
def test_round_shapes_are_filled(tmp_path, files):
    import_annotations(*prepare(tmp_path, files))
    assert iou(imported(tmp_path)["a"], DISC) > 0.9


BOX = '<box label="polyp" xtl="10" ytl="10" xbr="50" ybr="50"/>'
POLYGON = '<polygon label="polyp" points="10,10;50,10;10,50"/>'
ONE = [("polyp", TRIANGLE)]


def test_a_batch_without_any_polyp_is_imported(tmp_path):
    assert "1 mask(s) are empty" in import_annotations(*prepare(tmp_path, coco({"a.png": []})))


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        (coco({"a.png": [("polyp", [])]}), "only boxes"),
        (labelme({"a.png": [("polyp", [[1, 1], [9, 9]])]}, "rectangle"), "only boxes"),
        (cvat_elements({"a.png": BOX}), "only boxes"),
        ({"a.txt": "0 0.5 0.5 0.2 0.2"}, "only boxes"),
        ({"a.xml": "<annotation><object><bndbox/></object></annotation>"}, "Boxes alone"),
        (cvat_elements({"a.png": POLYGON, "b.png": BOX}), "b.png.*no outline"),
        (cvat_elements({"a.png": POLYGON + BOX}), "a.png.*no outline"),
        (coco({"a.png": [("polyp", np.divide(TRIANGLE, 80))]}), "fractions of the frame"),
        ({"a.xml": "<annotations><track/></annotations>"}, "CVAT for images"),
        ({"a.txt": "0 10 10 50 10 10 50"}, "fractions"),
        ({"a.json": '{"shapes": [{"label": "polyp"}]}'}, "'points' is missing"),
        ({"a.json": '{"shapes": ['}, "a.json: cannot be imported"),
        (coco({"a.png": ONE}, size=(30, 40)), "drawn at 40x30"),
        (coco({"a.png": [("polyp", [[0, 0], [1e9, 0], [0, 9]])]}), "far outside"),
        (coco({"a.png": [("polyp", {"size": [60, 80], "counts": [3, 4]})]}), "do not add up"),
        (coco({"a.png": [("polyp", {"size": [60, 80], "counts": "34"})]}), "do not add up"),
        (coco({"one/a.png": ONE, "two/a.png": []}), "annotated twice"),
        (coco({"z.png": ONE}), "none of the annotated frames: z.png"),
        (coco({"a.png": ONE}) | cvat({"a.png": ONE}), "name one of them"),
    ],
)
def test_what_cannot_give_a_true_mask_is_refused_and_nothing_is_written(tmp_path, files, reason):
    with pytest.raises(PolyplabError, match=reason):
        import_annotations(*prepare(tmp_path, files, ["a.png", "b.png"]))
    assert not list(tmp_path.glob("out/*"))


def test_names_in_the_labels_never_choose_where_files_go(tmp_path):
    write_png(tmp_path / "private.png", TRUTH)
    names = ["../../a.png", str(tmp_path / "b.png"), "../private.png"]
    paths = prepare(tmp_path, coco(dict.fromkeys(names, ONE)), ["a.png", "b.png"])
    before = set(tmp_path.rglob("*.png"))
    assert import_annotations(*paths).endswith("not found: ../private.png")
    written = {
        path.relative_to(tmp_path).as_posix() for path in {*tmp_path.rglob("*.png")} - before
    }
    assert written == {f"out/{kind}/{name}.png" for kind in ("images", "masks") for name in "ab"}


def test_nothing_is_overwritten(tmp_path):
    labels, frames, out = prepare(tmp_path, coco({"a.png": ONE}))
    write_png(out / "masks/a.png", DISC)
    before = (out / "masks/a.png").read_bytes()
    with pytest.raises(PolyplabError, match="already there"):
        import_annotations(labels, frames, out)
    with pytest.raises(PolyplabError, match="inside the input"):
        import_annotations(labels, frames, frames)
    assert (out / "masks/a.png").read_bytes() == before


@pytest.mark.parametrize(
    ("tool", "orientation", "turns"), [(labelme, 3, 0), (coco, 6, -1), (coco, 8, 1)]
)
def test_masks_follow_a_frame_with_an_exif_rotation(tmp_path, tool, orientation, turns):
    paths = prepare(tmp_path, tool({"a.png": ONE}))
    exif = Image.Exif()
    exif[274] = orientation
    Image.new("RGB", (WIDTH, HEIGHT)).save(tmp_path / "frames/a.png", exif=exif)
    import_annotations(*paths)
    assert iou(imported(tmp_path)["a"], np.rot90(TRUTH, turns)) > 0.9
