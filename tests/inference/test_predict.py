"""Prediction on files, with a network that marks whatever is red."""

import copy
import errno
import json
import os
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pandas as pd
import pytest
import torch
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from screens import BOX, screen, tissue

from polyplab import PolyplabError, Predictor, evaluate, predict
from polyplab.data.io import read_image, read_map, write_png
from polyplab.data.view import View
from polyplab.inference.findings import OUTLINE, drop_specks, regions
from polyplab.inference.outputs import read_record
from polyplab.inference.video import Video, video_writer
from polyplab.models import Output


def marking_red(bias=0.0):
    conv = torch.nn.Conv2d(3, 1, 1)
    conv.weight.data = torch.tensor([4.0, 0, 0]).view(1, 3, 1, 1)
    conv.bias.data.fill_(bias)
    return conv


@pytest.fixture(scope="module")
def red():
    return Predictor.of(marking_red(), 64)


def changed(predictor, **settings):
    other = copy.copy(predictor)
    vars(other).update(settings)
    return other


def frame(left=8, width=16):
    image = np.zeros((64, 64, 3), np.uint8)
    image[20:30, left : left + width, 0] = 255
    return image


def write_video(path, count=20):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, (64, 64))
    for number in range(count):
        writer.write(frame(number, 16 * (number != 3))[..., ::-1].copy())
    writer.release()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_image_gives_a_mask_a_map_an_overlay_and_a_row(red, tmp_path):
    write_png(tmp_path / "=é 1.png", frame())
    report = predict(tmp_path / "=é 1.png", tmp_path, red)
    assert (report.done, report.with_polyps, report.errors) == (1, 1, [])
    assert np.array_equal(np.array(Image.open(tmp_path / "masks/=é 1.png")), frame()[..., 0])
    assert np.array_equal(read_map(tmp_path / "maps/=é 1.png"), red(frame()))
    overlay = read_image(tmp_path / "overlays/=é 1.png")
    assert np.abs(overlay[20, 14].astype(int) - OUTLINE).max() < 64
    assert tuple(overlay[25, 14]) == (255, 0, 0)
    (row,) = pd.read_csv(tmp_path / "polyps.csv").dropna(axis=1).to_dict("records")
    box = {"left": 8, "top": 20, "width": 16, "height": 10}
    size = {"area": 160, "share": pytest.approx(160 / 4096, abs=1e-6)}
    assert (
        row
        == {"name": "'=é 1", "polyp": 1, "confidence": 1, "presence": pytest.approx(1, abs=1e-3)}
        | box
        | size
    )


def test_a_video_gives_a_video_and_a_row_for_every_frame(red, tmp_path):
    write_video(tmp_path / "clip.AVI")
    assert predict(tmp_path / "clip.AVI", tmp_path / "out", red).frames == 20
    table = pd.read_csv(tmp_path / "out/polyps.csv")
    assert list(table["frame"]) == list(range(20))
    assert list(table["seconds"]) == pytest.approx([n / 10 for n in range(20)])
    assert list(table["polyp"]) == [int(n != 3) for n in range(20)]
    assert (table["left"] - table["frame"]).abs().max() <= 1
    overlay = Video(tmp_path / "out/overlays/clip.mp4")
    assert (len(list(overlay)), overlay.fps) == (20, 10)
    assert len(list(tmp_path.glob("out/masks/clip.frames/*.png"))) == 20


def test_bad_files_are_reported_and_the_others_get_their_results(red, tmp_path):
    source = tmp_path / "in"
    write_png(source / "day 2/good.png", frame())
    write_video(source / "cut.avi")
    (source / "cut.avi").write_bytes((whole := (source / "cut.avi").read_bytes())[:-6000])
    for name in ("broken.jpg", "broken.mp4", "notes.txt", "._good.png"):
        (source / name).write_bytes(whole[100:200])
    before = contents(source)
    report = predict(source, tmp_path / "out", red)
    assert [e.partition(": ")[0] for e in report.errors] == [
        str(source / name) for name in ("broken.jpg", "broken.mp4", "cut.avi")
    ]
    assert [path.name for path in report.ignored] == ["notes.txt"]
    assert (tmp_path / "out/masks/day 2/good.png").exists()
    assert contents(source) == before


def test_outputs_never_replace_one_another(red, tmp_path):
    out = tmp_path / "out"
    for path, width in (("a/x.bmp", 4), ("a/X.png", 8), ("b/x.bmp", 12)):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        Image.fromarray(frame(width=width)).save(tmp_path / path)
    for source in ("a", "b/x.bmp", "a"):
        predict(tmp_path / source, out, red)
    table = pd.read_csv(out / "polyps.csv")
    assert dict(zip(table["name"], table["width"], strict=True)) == {
        "x": 4,
        "X.png": 8,
        "x.bmp": 12,
    }
    assert len(table) == len(list(out.glob("masks/*"))) == 3


@pytest.mark.parametrize(
    ("source", "out", "message"),
    [
        ("train/images", "train", "masks was not written by predict"),
        ("train/masks/1.png", "train", "the input lies in"),
        ("train", "train/out", "lies inside the input"),
        ("nothing", "out", "no such file"),
    ],
)
def test_outputs_never_replace_inputs_or_true_masks(source, out, message, red, own_data, tmp_path):
    data = shutil.copytree(own_data, tmp_path / "data")
    before = contents(data)
    with pytest.raises(PolyplabError, match=message):
        predict(data / source, data / out, red)
    assert contents(data) == before


@given(arrays(np.uint8, st.tuples(st.integers(1, 20), st.integers(1, 20))))
def test_the_rows_account_for_every_marked_pixel(probability):
    rows = regions(probability, probability >= 128, View.whole(probability))
    assert sum(row["area"] for row in rows) == (probability >= 128).sum()
    mass = sum(row["area"] * row["confidence"] * 255 for row in rows)
    assert mass == pytest.approx(probability[probability >= 128].sum())


@given(arrays(np.uint8, st.tuples(st.integers(1, 90), st.integers(1, 90), st.just(3))))
def test_mask_and_map_agree_at_any_size(red, image):
    assert np.array_equal(red.mask(image), red(image) >= 128)
    assert np.array_equal(red.mask(image), red.find(image).mask)
    assert red(image).shape == image.shape[:2]


def test_bad_requests(red, tmp_path):
    with pytest.raises(PolyplabError, match=r"uint8 RGB array \(H, W, 3\), not float64"):
        red(frame() / 255)
    with pytest.raises(PolyplabError, match="`polyplab train` makes a run folder"):
        Predictor("efanet")
    with pytest.raises(PolyplabError, match="between 0 and 1, not nan"):
        Predictor(threshold=float("nan"))
    for view in ("all", "1,2,3", "0,0,0,5", (-1, 0, 5, 5)):
        with pytest.raises(PolyplabError, match="a view is auto, whole, or"):
            Predictor(view=view)
    (tmp_path / "other.onnx").write_text("no")
    with pytest.raises(PolyplabError, match=r"other\.onnx: ONNX Runtime cannot load it.*protobuf"):
        Predictor(tmp_path / "other.onnx")


def test_the_command_needs_no_download_and_fails_for_a_bad_file(tmp_path):
    write_png(tmp_path / "in/good.png", frame())
    (tmp_path / "in/bad.png").touch()
    command = [sys.executable, "-m", "polyplab", "predict", "in", "--out", "out"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert "bad.png: cannot be read" in done.stderr
    assert "Traceback" not in done.stderr
    assert read_map(tmp_path / "out/masks/good.png").shape == (64, 64)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
def test_a_name_that_is_not_utf8(red, tmp_path):
    for name in ("caf\udce9.png", "z.png"):
        write_png(tmp_path / "in" / name, frame())
    assert predict(tmp_path / "in", tmp_path / "out", red).done == 2
    assert list(pd.read_csv(tmp_path / "out/polyps.csv")["area"]) == [160, 160]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
def test_names_in_a_legacy_encoding_get_through_the_command(tmp_path):
    source, out = tmp_path / "in\udce9", tmp_path / "out\udce9"
    write_png(source / "M\udcfcller.png", frame())
    write_video(tmp_path / "clip.avi", 3)
    (tmp_path / "clip.avi").rename(source / "J\udcf6rg.avi")
    (source / "\udce4结.txt").touch()
    command = [sys.executable, "-m", "polyplab", "predict", source, "--out", out]
    environment = os.environ | {"PYTHONIOENCODING": "ascii:strict"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    assert "of 4 frame(s)" in done.stdout and r"\u7ed3.txt" in done.stdout
    assert len(list(Video(out / "overlays/J\udcf6rg.mp4"))) == 3


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [("m2ts", "mp4v"), ("flv", "FLV1"), ("vob", "MPG2"), ("asf", "WMV2"), ("3gp", "mp4v")],
)
def test_the_containers_of_recorders_are_videos(red, tmp_path, suffix, codec):
    (tmp_path / "in").mkdir()
    path = tmp_path / "in" / f"clip.{suffix}"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 25, (64, 64))
    for number in range(20):
        writer.write(frame(number))
    writer.release()
    report = predict(tmp_path / "in", tmp_path / "out", red)
    assert (report.frames, report.errors, report.ignored) == (20, [], [])


def test_earlier_results_among_the_frames_are_not_predicted_on(red, tmp_path):
    write_png(tmp_path / "all/day/a.png", frame())
    predict(tmp_path / "all/day", tmp_path / "all/found.png", red)
    report = predict(tmp_path / "all", tmp_path / "out", red)
    assert (report.frames, report.ignored) == (1, [tmp_path / "all/found.png"])


def names_in(out):
    """The inputs that have results, on which the table, the record and the files must agree."""
    names = set(pd.read_csv(out / "polyps.csv", dtype=str)["name"])
    assert names == set(read_record(out).inputs)
    for kind in ("masks", "maps", "overlays", "tables"):
        assert {path.stem for path in (out / kind).glob("*") if path.stem != "mine"} == names
    return names


def test_a_rerun_holds_results_for_the_inputs_as_they_are_now(red, tmp_path):
    source, out = tmp_path / "in", tmp_path / "out"
    for name in ("0a2f-01", "deleted", "broken", "replaced"):
        write_png(source / f"{name}.png", frame())
    write_video(source / "clip.avi")
    predict(source, out, red)
    write_png(out / "masks/mine.png", frame())
    for name in ("deleted.png", "clip.avi"):
        (source / name).unlink()
    (source / "broken.png").write_text("no")
    write_png(source / "replaced.png", frame(width=4))
    assert not read_record(out).inputs["replaced"].matches(source / "replaced.png")
    report = predict(source.rename(tmp_path / "renamed"), out, red)
    assert (report.removed, len(report.errors)) == (["clip", "deleted"], 1)
    assert names_in(out) == {"0a2f-01", "replaced"}
    table = pd.read_csv(out / "polyps.csv")
    assert dict(zip(table["name"], table["width"], strict=True)) == {"0a2f-01": 16, "replaced": 4}
    assert pd.read_csv(out / "events.csv").empty and not (out / "events").exists()
    assert (out / "masks/mine.png").exists()
    predict(shutil.copytree(tmp_path / "renamed", tmp_path / "copy"), out, red)
    assert names_in(out) == {"0a2f-01", "replaced"}


def test_a_users_file_in_the_output_folder_keeps_its_place(red, tmp_path):
    out = tmp_path / "out"
    (tmp_path / "in").mkdir()
    write_video(tmp_path / "in/clip.avi")
    predict(tmp_path / "in", out, red)
    mine = [out / "masks/new.png", out / "masks/clip.frames/notes.png", out / "overlays/clip.png"]
    for path in mine:
        path.write_text("mine")
    write_png(tmp_path / "in/new.png", frame())
    predict(tmp_path / "in", out, red)
    assert {path.read_text() for path in mine} == {"mine"}
    assert (out / "masks/new.png.png").exists()


def test_models_and_thresholds_are_never_mixed(red, tmp_path):
    out, blind = tmp_path / "out", Predictor.of(marking_red(-99), 64)
    for name in "ab":
        write_png(tmp_path / f"in/{name}.png", frame())
    predict(tmp_path / "in", out, red)
    before = contents(out)
    for other in (blind, changed(red, threshold=0.9)):
        with pytest.raises(PolyplabError, match=r"other inputs \(b\) from another model"):
            predict(tmp_path / "in/a.png", out, other)
    assert contents(out) == before
    predict(tmp_path / "in", out, blind)
    assert read_record(out).fingerprint == blind.fingerprint != red.fingerprint
    assert list(pd.read_csv(out / "polyps.csv")["polyp"]) == [0, 0]


def test_a_folder_without_its_tables_is_refused_untouched_or_filled_again(red, tmp_path):
    out = tmp_path / "out"
    for name in "ab":
        write_png(tmp_path / f"in/{name}.png", frame())
    predict(tmp_path / "in", out, red)
    shutil.rmtree(out / "tables")
    before = contents(out)
    with pytest.raises(PolyplabError, match="has lost the rows of b"):
        predict(tmp_path / "in/a.png", out, red)
    assert contents(out) == before
    predict(tmp_path / "in", out, red)
    assert names_in(out) == {"a", "b"}


def test_a_second_writer_is_refused(red, tmp_path):
    write_png(tmp_path / "a.png", frame())
    with FileLock(tmp_path / "out/.lock"), pytest.raises(PolyplabError, match="another predict"):
        predict(tmp_path / "a.png", tmp_path / "out", red)


def test_a_full_disk_leaves_only_whole_results(red, tmp_path, monkeypatch):
    write_png(tmp_path / "in/a.png", frame())
    write_video(tmp_path / "in/clip.avi")

    def write_until_full(path, *arguments, **options):
        if path.name == "000012.png":
            raise OSError(errno.ENOSPC, "No space left on device")
        write_png(path, *arguments, **options)

    monkeypatch.setattr("polyplab.inference.files.write_png", write_until_full)
    with pytest.raises(PolyplabError, match=r"cannot write the results.*No space"):
        predict(tmp_path / "in", tmp_path / "out", red)
    assert names_in(tmp_path / "out") == {"a"}


def test_a_folder_of_format_1_opens_and_is_brought_up_to_date(red, tmp_path):
    source, out = tmp_path / "in/001.png", tmp_path / "out"
    write_png(source, frame())
    for name in ("maps/001", "masks/001", "maps/clip.frames/000000"):
        write_png(out / f"{name}.png", frame()[..., 0])
    names = {str(source): "001", str(tmp_path / "clip.avi"): "clip", str(tmp_path / "x.png"): "x"}
    (out / "inputs.json").write_text(json.dumps({"format": 1, "names": names}))
    (out / "polyps.csv").write_text('"name","frame","polyp"\n"\'001","",1\n"clip",0,0\n')
    record = read_record(out)
    assert {name: x.frames for name, x in record.inputs.items()} == {"001": None, "clip": 1}
    predict(source.parent, out, red)
    assert names_in(out) == {"001"}


def polyp_on_a_screen(left=100):
    picture = tissue(0, (80, 40, 30))
    picture[150:250, left : left + 100] = 255, 60, 60
    return screen(picture, border=(20, 30, 90))


def test_a_screen_is_predicted_inside_its_view_alone(red, tmp_path):
    write_png(tmp_path / "a.png", polyp_on_a_screen())
    assert len(red.find(polyp_on_a_screen()).regions) > 1  # the inset and the text, too
    for view in ("auto", ",".join(map(str, BOX))):
        predict(tmp_path / "a.png", tmp_path / "out", changed(red, view=view))
        (row,) = pd.read_csv(tmp_path / "out/polyps.csv").itertuples()
        assert (row.left, row.top, row.share * 1600) == pytest.approx((480, 175, 100), abs=12)
        assert read_map(tmp_path / "out/masks/a.png").shape == (450, 800)
        assert not read_image(tmp_path / "out/overlays/a.png")[:, :370].any()
    (error,) = predict(tmp_path / "a.png", tmp_path / "out", changed(red, view="0,0,801,9")).errors
    assert "a.png: the view 0,0,801,9 does not fit a frame of 800x450" in error


def test_a_videos_view_is_steady_and_its_pictures_show_nothing_else(red, tmp_path):
    dark, out = screen(0 * tissue(0), border=(20, 30, 90)), tmp_path / "out"
    with video_writer(tmp_path / "clip.mp4", 10) as write:
        for picture in [dark] * 4 + [polyp_on_a_screen(100 + 9 * n) for n in range(4)]:
            write(picture)
    report = predict(tmp_path / "clip.mp4", out, changed(red, view="auto"))
    assert (report.with_polyps, report.events) == (4, 1)
    assert np.abs(np.subtract(read_record(out).inputs["clip"].view, BOX)).max() <= 10
    (picture,) = pd.read_csv(out / "events.csv")["picture"]
    for shown in (*Video(out / "overlays/clip.mp4"), read_image(out / picture)):
        assert shown[:, :360].max() < 8


def test_events_bridge_dropouts_and_leave_out_flickers(red, tmp_path):
    seen = "..####.#####...............#...............##..............#######"
    with video_writer(tmp_path / "clip.mp4", 25) as write:
        for number, mark in enumerate(seen):
            write(frame(number // 2, 16 * (mark == "#")))
    predict(tmp_path / "clip.mp4", tmp_path / "out", red)
    events, table = (pd.read_csv(tmp_path / f"out/{name}.csv") for name in ("events", "polyps"))
    assert events[["event", "start", "end", "frames"]].values.tolist() == [
        [1, 0.08, 0.44, 9],
        [2, 2.36, 2.6, 7],
    ]
    assert table["event"].notna().sum() == 16 and (table["polyp"] > 0).sum() == 19
    for event in events.itertuples():
        best = table.loc[event.best_frame]
        assert (
            best.confidence
            == event.confidence
            == table.query("event == @event.event").confidence.max()
        )
        outline = read_image(tmp_path / "out" / event.picture)[..., 2] > 128
        assert np.flatnonzero(outline.any(axis=0))[0] == pytest.approx(best.left, abs=1)


def test_two_polyps_at_once_are_two_events_and_one_in_pieces_is_one(red, tmp_path):
    with video_writer(tmp_path / "clip.mp4", 25) as write:
        for number in range(12):
            image = frame(8, 30)
            image[:, 20:26] *= number < 3
            image[52:62, 50:60, 0] = 255
            write(image)
    predict(tmp_path / "clip.mp4", tmp_path / "out", red)
    table = pd.read_csv(tmp_path / "out/polyps.csv")
    assert table.groupby(table["top"] > 40)["event"].unique().map(list).tolist() == [[1], [2]]


def test_evaluate_scores_a_videos_results(red, tmp_path):
    write_video(tmp_path / "clip.avi", 3)
    for number in range(3):
        write_png(tmp_path / f"truth/clip/{number}.png", frame(number)[..., 0])
    predict(tmp_path / "clip.avi", tmp_path / "out", red)
    scores = evaluate(tmp_path / "out", tmp_path / "truth").scores
    assert len(scores) == 3 and scores["dice"].min() > 0.9


class WithPresence(torch.nn.Module):
    """Outlines what is red, but gives any frame a presence score of 0.3."""

    def forward(self, images):
        return Output(4 * images[:, :1], presence=torch.tensor([0.3]).logit())


def test_the_threshold_cuts_on_presence_and_leaves_outlines_alone(red):
    predictor = Predictor.of(WithPresence(), 64)
    finding = predictor.find(frame())
    assert finding.presence == pytest.approx(0.3) and finding.probability.max() in (76, 77)
    assert not finding.regions and not finding.mask.any() and not predictor.mask(frame()).any()
    predictor.threshold = 0.2
    assert np.array_equal(predictor.mask(frame()), red.mask(frame()))


def test_without_a_presence_head_the_maps_peak_is_the_score():
    predictor = Predictor.of(marking_red(-9.5), 64)
    finding = predictor.find(frame())
    assert 0.3 < finding.presence < 0.5 and not finding.regions
    assert finding.presence == pytest.approx(finding.probability.max() / 255, abs=0.01)
    predictor.threshold = 0.3
    assert predictor.mask(frame()).sum() == 160


def test_specks_are_no_polyps():
    mask = np.zeros((200, 200), bool)
    mask[5, 5:8] = mask[50:52, 50:52] = True  # 3 and 4 pixels, where 0.01% is 4
    assert np.argwhere(drop_specks(mask)).min() == 50 and mask.sum() == 4
