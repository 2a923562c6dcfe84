"""The inspector, worked from code as a user works it by hand."""

import json
import shutil
import subprocess
import sys
import threading

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import polyplab
from polyplab.data.io import Maps, read_image, write_png
from polyplab.data.phantoms import phantom
from polyplab.errors import PolyplabError
from polyplab.inference.findings import overlay as outlined
from polyplab.inference.video import Video, video_writer
from polyplab.inspector import frames
from polyplab.results import evaluate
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
    return view.wait().names


def captions(view):
    return [panel.caption for panel in view.panels]


def test_filters_and_orders(view):
    assert view.names == ["f1", "f2", "f10", "f11"]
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


@pytest.mark.parametrize("source", ["data", "data/images"])
def test_the_filter_for_findings_leaves_out_specks(clinic, source):
    speck = np.zeros((200, 200), np.uint8)
    speck[5, 5:8] = 255
    write_png(clinic / "a/f2.png", speck)
    view = polyplab.inspect(clinic / source, methods=clinic / "a")
    assert chosen(view, finding="yes") == ["f1", "f10", "f11"]
    assert chosen(view, finding="no") == ["f2"]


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
        ([data, None, clinic / "other"], "is named like any of the 4 frames"),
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
        ("d/imagesTr/x_0000", "d/labelsTr/x", "p/x_0000", ["d"]),
        ("d/images_C1/x_", "d/masks_C1/x_mask", "p/x_", ["d"]),
        ("d/test/A/images/7", "d/test/A/masks/7", "p/net/A/7", ["test/A"]),
        ("d/Kvasir-SEG/images/7", "d/Kvasir-SEG/masks/7", "p/Kvasir/7", ["Kvasir-SEG"]),
        ("d/x/s/images/7", "d/x/s/masks/7", "p/net/s/7", ["x/s"]),
    ],
)
def test_it_opens_what_evaluate_scores_and_by_its_name(tmp_path, frame, mask, prediction, sets):
    for name, array in ((frame, GREY), (mask, box(30)), (prediction, box(30, 1))):
        write_png(tmp_path / f"{name}.png", array)
    view = polyplab.inspect(tmp_path / "d", methods=tmp_path / "p")
    assert (list(view.dataset.options), len(view.names)) == (sets, 1)
    assert captions(view)[1].startswith("Dice 1.000")
    assert "read as binary masks" in view.notes.value
    scores = evaluate(tmp_path / "p", tmp_path / "d" / sets[0].rpartition("/")[0]).scores
    assert list(view.method.options) == list(scores["method"])


def test_one_damaged_map_of_zeros_and_ones_hides_no_other(clinic):
    write_png(clinic / "labels/f1.png", box(30, 1))
    (clinic / "labels/f2.png").write_bytes(b"junk")
    view = polyplab.inspect(clinic / "data", methods=clinic / "labels")
    assert captions(view)[1].startswith("Dice 1.000")


def test_names_stay_text_and_saving_replaces_nothing(clinic):
    name = r"<img src=x> $\bad$"
    for folder in ("data/images", "a"):
        shutil.copy(clinic / folder / "f1.png", clinic / folder / f"{name}.png")
    (clinic / f"data/{name}.txt").touch()
    view = polyplab.inspect(clinic / "data", methods={name: clinic / "a"}, out=clinic / "out")
    chosen(view, text="bad")
    for shown in (view.heading, view.pictures.children[1].children[1]):
        assert "&lt;img src=x&gt;" in shown.value and "<img" not in shown.value
    assert "&lt;img src=x&gt;" in view.notes.value and "<img" not in view.notes.value
    assert view.save() != view.save()
    assert sorted(p.suffix for p in (clinic / "out").iterdir()) == [".pdf"] * 2 + [".png"] * 2


def test_opening_reads_two_frames_however_many_there_are(clinic, monkeypatch):
    for i in range(300):
        (clinic / f"data/images/g{i}.png").hardlink_to(clinic / "data/images/f1.png")
    read = []
    monkeypatch.setattr(frames, "read_image", lambda path: read.append(path) or GREY)
    view = polyplab.inspect(clinic / "data", methods=clinic / "a")
    chosen(view, threshold=0.3, view="errors")
    assert len(view.names) == 304
    assert {path.stem for path in read} in ({"f1"}, {"f1", "f2"})  # the next is read ahead


def test_a_study_opens_with_its_scores_and_side_outputs(own_data, tmp_path):
    study = polyplab.Study("demo", own_data, tmp_path, "efanet", {"epochs": 1, "size": 64})
    view = polyplab.inspect(study)
    scores = study.evaluate(*study.finished()).scores.sort_values("dice", kind="stable")
    assert chosen(view, order="worst first") == list(scores["image"])
    assert captions(view)[1].startswith(f"Dice {scores['dice'].iloc[0]:.3f}")
    chosen(view, view="side outputs")
    titles = [panel.title.partition(" (")[0] for panel in view.panels[2:]]
    assert titles == ["side output 2", "side output 3", "side output 4", "edge map"]
    assert view.save().parent == tmp_path / "figures"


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
    assert (len(found), found.mask_paths) == (2, {})


def test_a_coloured_mask_stays_a_mask_and_hides_no_frame(tmp_path):
    image, mask = phantom(1, polyps=1)[:2]
    for stem in ("1", "p2"):
        write_png(tmp_path / f"{stem}.png", image)
    cv2.imwrite(str(tmp_path / "1_mask.jpg"), (mask[..., None] > 0) * np.uint8([0, 0, 255]))
    (found,) = polyplab.inspect(tmp_path).session.sets.values()
    assert (list(found), found.mask_paths) == (["1", "p2"], {"1": tmp_path / "1_mask.jpg"})


def test_masks_without_frames_open_as_they_do_in_evaluate(clinic):
    shutil.rmtree(clinic / "data/images")
    assert captions(polyplab.inspect(clinic / "data", methods=clinic / "a"))[1][:10] == "Dice 1.000"


def test_a_map_of_swapped_width_and_height_is_not_drawn(tmp_path):
    write_png(tmp_path / "frames/1.png", GREY[:60])
    write_png(tmp_path / "p/1.png", box(30)[:, :60])
    panel = polyplab.inspect(tmp_path / "frames", methods=tmp_path / "p").panels[1]
    assert panel.picture is None and "swapped" in panel.caption


@pytest.fixture
def benchmarks(tmp_path):
    """Two data sets with the same file names. Each one's maps are right for it alone."""
    for dataset, side in (("CVC-ClinicDB", 20), ("CVC-ColonDB", 50)):
        for name in (1, 150):
            write_png(tmp_path / f"data/{dataset}/images/{name}.png", GREY + side)
            write_png(tmp_path / f"data/{dataset}/masks/{name}.png", box(side))
            write_png(tmp_path / f"Su/{dataset}/{name}.png", box(side))
    return tmp_path


def test_maps_of_one_data_set_are_never_drawn_on_another(benchmarks):
    data, colon = benchmarks / "data", benchmarks / "Su/CVC-ColonDB"
    view = polyplab.inspect(data, methods=colon)
    assert (view.dataset.value, view.method.value) == ("CVC-ColonDB", "Su")
    assert captions(view)[1].startswith("Dice 1.000")
    assert chosen(view, dataset="CVC-ClinicDB") and captions(view)[1] == "no map of this frame"

    polyplab.predict(data / "CVC-ClinicDB/images", benchmarks / "found")
    clinic = data / "CVC-ClinicDB"
    for source in (clinic, clinic / "images", clinic / "images/1.png", benchmarks / "found"):
        with pytest.raises(PolyplabError, match="holds maps of CVC-ColonDB"):
            polyplab.inspect(source, methods={"Su": colon})
        view = polyplab.inspect(source, clinic / "masks", benchmarks / "Su")
        assert captions(view)[-1].startswith("Dice 1.000")
    view = polyplab.inspect(data, methods=benchmarks / "found")
    assert chosen(view, dataset="CVC-ColonDB") and view.panels[1].picture is None
    with pytest.raises(PolyplabError, match="named after their data set"):
        polyplab.inspect(data, methods=colon.rename(benchmarks / "unnamed"))


def test_one_methods_folders_for_two_data_sets_are_one_method(benchmarks):
    view = polyplab.inspect(benchmarks / "data", methods=(benchmarks / "Su").iterdir())
    assert view.method.options == ("Su",)
    for dataset in view.dataset.options:
        assert chosen(view, dataset=dataset) and captions(view)[1].startswith("Dice 1.000")


def test_maps_that_fit_training_and_test_frames_are_the_test_sets(benchmarks):
    data, maps = benchmarks / "data", (benchmarks / "Su/CVC-ColonDB").rename(benchmarks / "p")
    (data / "CVC-ClinicDB").rename(data / "train")
    (data / "CVC-ColonDB").rename(data / "test")
    assert evaluate(maps, data).scores["dice"].tolist() == [1, 1]
    view = polyplab.inspect(data, methods=maps)
    assert view.dataset.value == "test" and captions(view)[1].startswith("Dice 1.000")
    assert chosen(view, dataset="train") and captions(view)[1] == "no map of this frame"


def test_cvc_300_is_taken_from_colondb(benchmarks):
    write_png(benchmarks / "Other/CVC-300/150.png", box(50))
    view = polyplab.inspect(benchmarks / "data", methods=benchmarks / "Other/CVC-300")
    assert (view.dataset.value, view.names) == ("CVC-300", ["150"])
    assert captions(view)[1].startswith("Dice 1.000")


def test_paths_work_from_the_notebooks_folder(clinic, monkeypatch):
    (clinic / "notebooks").mkdir()
    monkeypatch.chdir(clinic / "notebooks")
    view = polyplab.inspect("data/images", "data/masks", "a")
    assert captions(view)[1].startswith("Dice 1.000")
    assert view.out == clinic / "outputs/inspector"


@pytest.fixture
def finish_sort(view, monkeypatch):
    """Starts a sort that stalls at the third frame. Call it to let the sort end."""
    release, read = threading.Event(), Maps.read

    def slow(self, path):
        assert not path.name.startswith("f10") or release.wait(60)
        return read(self, path)

    monkeypatch.setattr(Maps, "read", slow)
    view.order.value = "worst first"
    yield release.set
    release.set()


def test_a_slow_sort_leaves_the_controls_alive_and_yields_to_a_newer_choice(view, finish_sort):
    view.threshold.value = 0.9
    assert view.name == "f1" and captions(view)[1].startswith("Dice 0.000")
    view.order.value = "by name"
    finish_sort()
    assert view.wait().names == ["f1", "f2", "f10", "f11"]


def test_saving_during_a_sort_saves_the_frame_on_show(view, finish_sort):
    assert view.save().name == "inspector_f1.png"
    finish_sort()
    assert view.figure().axes[0].get_title().startswith("data: f2")


@settings(max_examples=6)
@given(st.lists(st.tuples(st.integers(0, 90), st.integers(0, 90)), min_size=1, max_size=4))
def test_worst_first_is_the_order_of_dice(tmp_path_factory, sides):
    folder = tmp_path_factory.mktemp("order")
    for i, (truth, marked) in enumerate(sides):
        for name, array in (("d/images", GREY), ("d/masks", box(truth)), ("p", box(marked))):
            write_png(folder / f"{name}/{i}.png", array)
    view = polyplab.inspect(folder / "d", methods=folder / "p")
    order = [sides[int(name)] for name in chosen(view, order="worst first")]
    dice = [2 * min(a, b) ** 2 / (a * a + b * b) if a or b else 1 for a, b in order]
    assert dice == sorted(dice) and len(order) == len(sides)
    view.close()


def write_video(path, pictures, fps=25):
    with video_writer(path, fps) as write:
        for picture in pictures:
            write(picture)


def on_screen(picture):
    """A processor's screen, with a pure blue "name" left of the view."""
    screen = np.zeros((240, 400, 3), np.uint8)
    screen[20:220, 160:380] = cv2.resize(picture, (220, 200))
    screen[30:36, 10:120:2] = screen[30:36, 11:120:4] = (0, 0, 255)
    return screen


@pytest.fixture(scope="module")
def predicted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("predicted")
    write_png(folder / "case/x.png", on_screen(phantom(1, polyps=1)[0]))
    write_png(folder / "case/day2/x.png", phantom(2, polyps=1)[0])
    cv2.imwrite(str(folder / "case/x.jpg"), phantom(3, polyps=1)[0][..., ::-1])
    polyp, dark = on_screen(phantom(1, polyps=1)[0]), on_screen(GREY * 0)
    write_video(folder / "case/clip.mp4", [dark, *[polyp] * 3, *[dark] * 6, *[polyp] * 3], fps=4)
    polyplab.predict(folder / "case", folder / "found")
    return folder


def all_panels(view):
    """The first method's panel of every frame."""
    panels = {}
    for place in range(1, view.position.max + 1):
        view.position.value = place
        panels[view.name] = view.panels[-1]
    return panels


def test_results_of_predict_equal_predicting_on_demand(predicted):
    stored, live = (all_panels(polyplab.inspect(predicted / name)) for name in ("found", "case"))
    names = [*(f"clip__{i:06}" for i in range(13)), "day2__x", "x", "x.png"]
    assert list(stored) == list(live) == names
    for name in names:
        assert np.array_equal(stored[name].picture, live[name].picture)
        assert stored[name].caption.startswith(live[name].caption)
        assert "\npresence " in live[name].caption


def test_a_video_has_times_findings_and_events(predicted):
    view = polyplab.inspect(predicted / "found")
    view.step_event(1)
    assert view.name[-2:] in ("01", "02", "03") and captions(view)[1].endswith("event 1")
    view.step_event(1)
    assert view.name[-2:] in ("10", "11", "12") and captions(view)[1].endswith("event 2")
    view.step_event(1)
    assert "No further event" in view.message.value and captions(view)[1].endswith("event 2")
    view.step_event(-1)
    assert captions(view)[1].endswith("event 1")
    view.position.value = 6
    assert "clip__000005 at 0:01.250" in view.heading.value
    assert captions(view)[1].endswith("no finding")
    names = chosen(view, text="clip", finding="yes")
    assert [int(name[-2:]) for name in names] == [1, 2, 3, 10, 11, 12]


@pytest.mark.parametrize("source", ["found", "case"])
@pytest.mark.parametrize("name", ["x.png", "clip__000002", "clip__000005"])
def test_a_saved_view_holds_nothing_from_outside_the_view(predicted, source, name):
    def has_name(picture):
        return (picture[..., 2].astype(int) - picture[..., :2].max(axis=2) > 80).any()

    view = polyplab.inspect(predicted / source)
    assert chosen(view, text=name) and has_name(view.panels[0].picture)
    frame, result = (np.asarray(ax.images[0].get_array()) for ax in view.figure().axes)
    assert not has_name(frame) and not has_name(result)
    assert np.array_equal(frame[100:300, 350:550], view.panels[0].picture[100:300, 350:550])


def test_a_saved_view_keeps_to_the_view_that_predict_was_given(predicted, tmp_path):
    predictor = polyplab.Predictor(view=(200, 50, 100, 100))
    polyplab.predict(predicted / "case/x.png", tmp_path, predictor)
    picture = polyplab.inspect(tmp_path).figure().axes[0].images[0].get_array()
    assert np.count_nonzero(picture.any(axis=2)) == pytest.approx(160 * 160, rel=0.03)


def test_results_follow_a_files_content_and_not_its_name(predicted, tmp_path):
    before = all_panels(polyplab.inspect(predicted / "found"))
    moved = shutil.copytree(predicted / "case", tmp_path / "moved")
    (moved / "clip.mp4").rename(moved / "renamed.mp4")
    (moved / "day2/x.png").replace(moved / "x.png")
    write_png(moved / "day2/x.png", phantom(9, polyps=1)[0])
    for results in ("found", "found/maps"):
        after = all_panels(polyplab.inspect(moved, methods=predicted / results))
        assert after["x.png"].caption == before["day2__x"].caption
        assert after["renamed__000002"].caption == before["clip__000002"].caption
        assert after["day2__x"].picture is None and "has not seen" in after["day2__x"].caption


def test_results_on_training_frames_carry_the_mark_that_evaluate_gives(own_data, tmp_path):
    study = polyplab.Study("demo", own_data, tmp_path, "unet", {"epochs": 1, "size": 64})
    predictor, names = polyplab.Predictor(study.train("unet").folder), []
    for part in ("train", "test"):
        found, masks = tmp_path / f"on-{part}", own_data / part / "masks"
        polyplab.predict(own_data / part / "images", found, predictor)
        names.append(polyplab.inspect(found, masks).method.value)
        assert set(evaluate(found, masks).scores["method"]) == {names[-1]}
    assert names == ["on-train [trained on test frames]", "on-test"]


def test_a_replaced_or_missing_input_gets_no_result(tmp_path):
    for name in ("001", "002"):
        write_png(tmp_path / f"ward/{name}.png", phantom(1, polyps=1, moment=int(name))[0])
    polyplab.predict(tmp_path / "ward", tmp_path / "Shipped/ward")
    write_png(tmp_path / "ward/001.png", phantom(2, polyps=0)[0])
    as_leaf = polyplab.inspect(tmp_path / "ward", methods=tmp_path / "Shipped")
    for view in (as_leaf, polyplab.inspect(tmp_path / "Shipped/ward")):
        assert view.panels[1].picture is None
        assert chosen(view, finding="yes") == ["002"]
    shutil.rmtree(tmp_path / "ward")
    assert "If the frames have moved" in captions(polyplab.inspect(tmp_path / "Shipped/ward"))[0]


def test_format_1_opens_whole_and_notices_a_replaced_input(tmp_path):
    case, found = tmp_path / "case", tmp_path / "found"
    pictures = [phantom(seed, (100, 100), polyps=1)[0] for seed in range(4)]
    write_png(case / "a/1.png", pictures[0])
    write_png(case / "b/1.png", pictures[1])
    write_video(case / "clip.mp4", pictures[:2])
    write_video(
        found / "overlays/clip.mp4", [outlined(x, box(30)) for x in Video(case / "clip.mp4")]
    )
    for name in ("a/1", "b/1"):
        write_png(
            found / f"overlays/{name}.png", outlined(read_image(case / f"{name}.png"), box(30))
        )
    for stem in ("a/1", "b/1", "clip.frames/000000", "clip.frames/000001"):
        write_png(found / f"maps/{stem}.png", box(30, 200))
        write_png(found / f"masks/{stem}.png", box(30))
    header = "name,frame,seconds,polyp,area,share,left,top,width,height,confidence\n"
    for name, times in (("a/1", [","]), ("b/1", [","]), ("clip", ["0,0.0", "1,0.04"])):
        (table := found / f"tables/{name}.csv").parent.mkdir(parents=True, exist_ok=True)
        table.write_text(
            header + "".join(f"{name},{t},1,900,0.09,10,10,30,30,0.78\n" for t in times)
        )
    names = {str(path): path.relative_to(case).as_posix()[:-4] for path in case.rglob("*.*")}
    (found / "inputs.json").write_text(json.dumps({"format": 1, "names": names}))

    def drawn(view):
        right = "9.00% marked · peak probability 0.78"
        return [name for name, panel in all_panels(view).items() if panel.caption == right]

    everything = ["a__1", "b__1", "clip__000000", "clip__000001"]
    assert drawn(polyplab.inspect(found)) == everything
    assert (
        drawn(polyplab.inspect(shutil.copytree(case, tmp_path / "new"), None, found)) == everything
    )
    write_png(case / "a/1.png", pictures[2])
    write_video(case / "clip.mp4", pictures[2:])
    assert drawn(polyplab.inspect(found)) == ["b__1"]


def test_a_video_is_never_a_mask_and_a_broken_one_says_so(tmp_path):
    cv2.imwrite(str(tmp_path / "IMG_0001.jpg"), GREY)
    write_video(tmp_path / "P01.mp4", [GREY] * 2)
    (tmp_path / "broken.mp4").write_bytes(b"junk")
    view = polyplab.inspect(tmp_path)
    assert view.names == ["broken__000000", "IMG_0001", "P01__000000", "P01__000001"]
    assert "cannot be read as a video" in captions(view)[0]


def test_masks_pair_with_a_videos_frames_unless_those_were_extracted(tmp_path):
    write_video(tmp_path / "d/images/clip.mp4", [GREY] * 2)
    write_png(tmp_path / "flat/1.png", box(30))
    write_png(tmp_path / "d/masks/clip/000001.png", box(30))
    for arguments in (["d"], ["d/images/clip.mp4", "flat"]):
        (found,) = polyplab.inspect(*(tmp_path / x for x in arguments)).session.sets.values()
        assert list(found.mask_paths) == ["clip__000001"]
    write_png(tmp_path / "d/images/clip/000001.png", GREY)
    (found,) = polyplab.inspect(tmp_path / "d").session.sets.values()
    assert len(found) == 3 and found.image_file(*found.mask_paths).suffix == ".png"
