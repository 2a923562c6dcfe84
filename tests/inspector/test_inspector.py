"""The inspector, worked from code as a user works it by hand."""

import shutil
import subprocess
import sys
import threading

import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import polyplab
from polyplab.data.io import read_map, write_png
from polyplab.data.names import natural
from polyplab.data.phantoms import phantom
from polyplab.errors import PolyplabError
from polyplab.inference.video import Video, video_writer
from polyplab.inspector import frames, methods
from polyplab.inspector.clip import Clip
from polyplab.inspector.listing import in_order
from polyplab.viz import overlay

GREY = np.full((100, 100, 3), 120, np.uint8)


def box(side, value=255):
    array = np.zeros((100, 100), np.uint8)
    array[10 : 10 + side, 10 : 10 + side] = value
    return array


@pytest.fixture
def clinic(tmp_path):
    """Four frames with square polyps, and two methods. The comments are those of `a`."""
    sides = {
        "f1": (30, 30, 30),  # medium, good
        "f2": (10, 0, 0),  # small, missed
        "f10": (60, 30, 60),  # large, partly found
        "f11": (0, 20, 0),  # no polyp, false alarm
    }
    for name, (truth, a, b) in sides.items():
        write_png(tmp_path / f"data/images/{name}.png", GREY)
        write_png(tmp_path / f"data/masks/{name}.png", box(truth))
        write_png(tmp_path / f"a/{name}.png", box(a, 200))
        write_png(tmp_path / f"b/{name}_pred.png", box(b)[::2, ::2])
    return tmp_path


@pytest.fixture
def view(clinic):
    return polyplab.inspect(
        clinic / "data", methods=[clinic / "a", clinic / "b"], out=clinic / "out"
    )


def chosen(view, /, **values):
    for control, value in values.items():
        getattr(view, control).value = value
    return view.wait().selection.names


def captions(view):
    return [panel.caption for panel in view.panels]


def test_filters_and_orders(view):
    assert view.selection.names == ["f1", "f2", "f10", "f11"]
    assert chosen(view, order="worst first") == ["f2", "f11", "f10", "f1"]
    assert chosen(view, order="largest finding first")[2:] == ["f11", "f2"]
    assert chosen(view, order="by disagreement") == ["f11", "f10", "f1", "f2"]
    assert chosen(view, size="large") == ["f10"]
    assert chosen(view, size="any", failure="missed") == ["f2"]
    assert chosen(view, failure="false alarm") == ["f11"]
    assert chosen(view, order="by name", method="b") == []
    assert "No frame fits" in view.heading.value and not view.pictures.children
    assert chosen(view, failure="good", text="F1") == ["f1", "f10", "f11"]
    assert chosen(view, order="by disagreement", beside=[]) == []
    assert "takes two methods" in view.message.value


def test_a_method_from_beside_changes_places_with_the_first(view):
    names = chosen(view, order="by disagreement")
    assert chosen(view, method="b") == names
    assert [panel.title for panel in view.panels] == ["frame", "b", "a"]
    chosen(view, order="by name", beside=[], method="a")
    assert [panel.title for panel in view.panels] == ["frame", "a"]


def test_scores_and_pictures_follow_the_controls(view):
    view.step(2)
    assert captions(view) == [
        "large: 36.0% of the frame",
        "Dice 0.400 · IoU 0.250\nprecision 1.000 · recall 0.250\nat 0.5: partly found",
        captions(view)[2],
    ]
    assert captions(view)[2].startswith("Dice 1.000")
    image, seen = view.pictures.children[1].children[0], set()
    for change in ({}, {"view": "probability"}, {"view": "errors"}, {"opacity": 1}):
        chosen(view, **change)
        seen.add(bytes(image.value))
    assert len(seen) == 4
    inside, missed = view.panels[1].picture[[150, 350], [150, 350]].tolist()
    assert (tuple(inside), tuple(missed)) == (overlay.BOTH, overlay.MASK)
    assert chosen(view, threshold=0.78) and captions(view)[1].startswith("Dice 0.400")
    assert chosen(view, threshold=0.79) and captions(view)[1].startswith("Dice 0.000")  # > 200/255
    chosen(view, beside=[])
    assert (view.name, len(view.panels)) == ("f10", 2)
    view.step(99)
    assert view.name == "f11"


def test_without_masks_sizes_go_by_the_finding(clinic):
    view = polyplab.inspect(clinic / "data/images", methods=clinic / "a")
    assert captions(view) == ["no mask", "9.00% marked · peak probability 0.78"]
    assert view.failure.disabled and view.view.options == ("contours", "probability")
    assert chosen(view, size="no polyp") == ["f2"]


def test_what_is_missing_or_damaged_is_said_and_stops_nothing(clinic):
    (clinic / "a/f1.png").unlink()
    (clinic / "data/images/f2.png").write_bytes(b"junk")
    (clinic / "data/masks/f10.png").write_bytes(b"junk")
    view = polyplab.inspect(clinic / "data", methods=clinic / "a")
    for expected in ("no map of this frame", "not an image", "not an image", "false alarm"):
        assert expected in " ".join(captions(view))
        view.step(1)
    assert chosen(view, order="worst first") == ["f2", "f11", "f1", "f10"]
    assert "2 frame(s) lack a readable map or mask, and come last" in view.message.value


def test_bad_calls_are_refused(clinic):
    (clinic / "empty").mkdir()
    write_png(clinic / "other/zebra.png", box(5))
    data, a = clinic / "data", clinic / "a"
    for arguments, message in [
        ([clinic / "nothing"], "no such file"),
        ([clinic / "empty"], "no frames or videos"),
        ([GREY], "not ndarray"),
        ([data, clinic / "other", a], "no mask is named like any frame"),
        ([data, None, clinic / "other"], "no map is named like any frame"),
        ([data, None, "efanet"], "shipped weights"),
        ([data, None, [a, a]], "two methods are called a"),
    ]:
        with pytest.raises(PolyplabError, match=message):
            polyplab.inspect(*arguments)


@pytest.mark.parametrize(
    ("frame", "mask", "prediction", "sets"),
    [
        ("d/7", "d/7_mask", "p/7", ["d"]),
        ("d/7", "d/p7", "p/007", ["d"]),
        ("d/Original/v/7", "d/Ground Truth/v/7", "p/v__7", ["d"]),
        ("d/7", "d/masks/7", "p/7", ["d"]),
        ("d/Kvasir-SEG/images/7", "d/Kvasir-SEG/masks/7", "p/Kvasir/7", ["Kvasir-SEG"]),
        ("d/x/s/images/7", "d/x/s/masks/7", "p/net/s/7", ["x/s"]),
    ],
)
def test_layouts_and_maps_of_zeros_and_ones(tmp_path, frame, mask, prediction, sets):
    for name, array in ((frame, GREY), (mask, box(30)), (prediction, box(30, 1))):
        write_png(tmp_path / f"{name}.png", array)
    view = polyplab.inspect(tmp_path / "d", methods=tmp_path / "p")
    assert (list(view.dataset.options), len(view.selection.names)) == (sets, 1)
    assert captions(view)[1].startswith("Dice 1.000")


def test_faint_maps_of_predict_are_not_taken_for_masks(tmp_path):
    write_png(tmp_path / "frames/7.png", GREY)
    polyplab.predict(tmp_path / "frames", tmp_path / "found")
    write_png(tmp_path / "found/maps/7.png", box(30, 1))
    for method in ("found", "found/maps"):
        view = polyplab.inspect(tmp_path / "frames", methods=tmp_path / method)
        assert (view.method.value, captions(view)[1][:12]) == ("found", "0.00% marked")


def test_one_damaged_map_of_zeros_and_ones_hides_no_other(clinic):
    write_png(clinic / "labels/f1.png", box(30, 1))
    (clinic / "labels/f2.png").write_bytes(b"junk")
    view = polyplab.inspect(clinic / "data", methods=clinic / "labels")
    assert captions(view)[1].startswith("Dice 1.000")


def test_a_map_of_one_set_is_never_shown_on_another(tmp_path):
    for name in ("d/one/images", "d/one/masks", "d/two/images", "d/two/masks", "p/one"):
        write_png(tmp_path / name / "7.png", box(30))
    view = polyplab.inspect(tmp_path / "d", methods=tmp_path / "p")
    assert captions(view)[1].startswith("Dice 1.000")
    assert chosen(view, dataset="two") and captions(view)[1] == "no map of this frame"


def test_names_stay_text_and_saving_replaces_nothing(clinic):
    name = r"<img src=x> $\bad$"
    for folder in ("data/images", "a"):
        shutil.copy(clinic / folder / "f1.png", clinic / folder / f"{name}.png")
    view = polyplab.inspect(clinic / "data", methods={name: clinic / "a"}, out=clinic / "out")
    chosen(view, text="bad")
    for shown in (view.heading, view.pictures.children[1].children[1]):
        assert "&lt;img src=x&gt;" in shown.value and "<img" not in shown.value
    assert view.save() != view.save()
    assert sorted(p.suffix for p in (clinic / "out").iterdir()) == [".pdf"] * 2 + [".png"] * 2


def test_opening_reads_two_frames_however_many_there_are(clinic, monkeypatch):
    for i in range(300):
        (clinic / f"data/images/g{i}.png").hardlink_to(clinic / "data/images/f1.png")
    read = []
    monkeypatch.setattr(frames, "read_image", lambda path: read.append(path) or GREY)
    view = polyplab.inspect(clinic / "data", methods=clinic / "a")
    chosen(view, threshold=0.3, view="errors")
    view.session._pool.shutdown()
    assert (len(view.selection.names), len(read)) == (304, 3)  # one mask, and two frames


def test_a_slow_sort_leaves_the_controls_alive_and_yields_to_a_newer_choice(view, monkeypatch):
    release = threading.Event()

    def slow(path):
        assert not path.name.startswith("f10") or release.wait(60)
        return read_map(path)

    monkeypatch.setattr(methods, "read_map", slow)
    view.order.value, view.threshold.value = "worst first", 0.9
    assert view.name == "f1" and captions(view)[1].startswith("Dice 0.000")
    view.order.value = "by name"
    release.set()
    assert view.wait().selection.names == ["f1", "f2", "f10", "f11"]


def test_results_of_predict_open_with_one_call_and_match_predicting_on_demand(tmp_path):
    source, out = tmp_path / "case", tmp_path / "found"
    write_png(source / "x.png", phantom(1, polyps=1)[0])
    write_png(source / "day2/y.png", phantom(2, polyps=1)[0])
    cv2.imwrite(str(source / "x.jpg"), phantom(3, polyps=1)[0][..., ::-1])
    (source / "broken.mp4").write_bytes(b"junk")
    with video_writer(source / "clip.mp4", 25) as write:
        for seed in range(3):
            write(phantom(seed, polyps=1)[0])
    polyplab.predict(source, out)
    stored, live = polyplab.inspect(out), polyplab.inspect(source)
    names = ["broken__000000", *(f"clip__00000{i}" for i in range(3)), "day2__y", "x", "x.png"]
    assert stored.selection.names == live.selection.names == names
    assert "cannot be read as a video" in captions(stored)[0]
    for _ in names[1:]:
        stored.step(1), live.step(1)
        assert np.array_equal(stored.panels[1].picture, live.panels[1].picture)
    last = captions(stored)
    source.rename(tmp_path / "moved")
    assert "If the frames have moved" in captions(polyplab.inspect(out))[0]
    moved = polyplab.inspect(tmp_path / "moved", methods=out)
    moved.step(1)
    assert "marked" in captions(moved)[1]
    moved.step(9)
    assert captions(moved) == last


@pytest.mark.parametrize("times", ["none", "true", "useless"])
def test_any_frame_of_a_video_is_the_frame_that_predict_saw(tmp_path, times):
    with video_writer(path := tmp_path / "clip.mp4", 29.97) as write:
        for i in range(120):
            write(np.roll(GREY + box(20)[..., None] // 2, 3 * i, 1) // 2 + i)
    video = Video(path)
    truth, seconds = zip(*((frame, video.seconds) for frame in video), strict=True)
    if times != "none":
        table = {"frame": range(120), "seconds": seconds if times == "true" else 0}
        pd.DataFrame(table).round(6).to_csv(tmp_path / "clip.csv")
    clip = Clip(str(path), tmp_path / "clip.csv")
    for number in (119, 0, 1, 1, 77, 76, 30, 100, 5):
        assert np.array_equal(clip.read(number), truth[number])


def test_a_study_opens_with_its_scores_and_side_outputs(own_data, tmp_path):
    study = polyplab.Study("demo", own_data, tmp_path, "efanet", {"epochs": 1, "size": 64})
    view = polyplab.inspect(study)
    scores = study.evaluate(*study.finished()).scores.sort_values("dice", kind="stable")
    assert chosen(view, order="worst first") == list(scores["image"])
    assert captions(view)[1].startswith(f"Dice {scores['dice'].iloc[0]:.3f}")
    chosen(view, view="side outputs")
    titles = [panel.title for panel in view.panels[2:]]
    assert titles == ["side output 2", "side output 3", "side output 4", "edge map"]
    assert view.save().parent == tmp_path / "figures"


@given(st.lists(st.text("ab_019", min_size=1, max_size=6), unique=True))
def test_the_quick_sort_puts_numbers_in_natural_order(names):
    numbered = [f"f{name}" for name in names if name.isdecimal()]
    assert in_order(numbered) == sorted(numbered, key=natural)
    assert sorted(in_order(names)) == sorted(names)


def test_stored_maps_open_without_torch(clinic):
    code = "import sys, polyplab; polyplab.inspect('data', methods='a'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=clinic, text=True).split()
    assert "ipywidgets" in loaded and "torch" not in loaded


@pytest.mark.parametrize("border", [0, 100])
@pytest.mark.parametrize("name", ["P1", "1 label", "seg_1", "GT/1", "Annotations/day/1"])
def test_a_frame_that_is_named_like_a_mask_stays_a_frame(tmp_path, name, border):
    for seed, stem in enumerate(["1", name]):
        wide = np.pad(phantom(seed, polyps=1)[0], [(0, 0), (border, border), (0, 0)])
        write_png(tmp_path / f"{stem}.png", wide)
    (found,) = polyplab.inspect(tmp_path).session.sets.values()
    assert (len(found.names), found.masks.files) == (2, {})


def test_a_coloured_mask_stays_a_mask_and_hides_no_frame(tmp_path):
    image, mask = phantom(1, polyps=1)[:2]
    for stem in ("1", "p2"):
        write_png(tmp_path / f"{stem}.png", image)
    cv2.imwrite(str(tmp_path / "1_mask.jpg"), (mask[..., None] > 0) * np.uint8([0, 0, 255]))
    (found,) = polyplab.inspect(tmp_path).session.sets.values()
    assert (found.names, list(found.masks.files)) == (["1", "p2"], ["1_mask"])


@pytest.mark.filterwarnings("error:Glyph")
@pytest.mark.parametrize(("name", "shown"), [("Jörg", "Jörg"), ("息肉", r"\u606f\u8089")])
def test_a_saved_view_shows_any_name(tmp_path, name, shown):
    write_png(tmp_path / f"in/{name}.png", GREY)
    view = polyplab.inspect(tmp_path / "in", out=tmp_path / "out")
    assert view.save().exists()
    assert shown in view.figure().axes[0].get_title()
