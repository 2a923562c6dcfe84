"""Prediction on files, with a network that marks whatever is red."""

import os
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from polyplab import PolyplabError, Predictor, predict
from polyplab.data.io import read_image, read_map, write_png
from polyplab.inference import files
from polyplab.inference.findings import OUTLINE, polyps
from polyplab.inference.video import Video


@pytest.fixture(scope="module")
def red():
    conv = torch.nn.Conv2d(3, 1, 1, bias=False)
    conv.weight.data = torch.tensor([4.0, 0, 0]).view(1, 3, 1, 1)
    return Predictor.of(conv, 64)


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
    assert row == {"name": "'=é 1", "polyp": 1, "confidence": 1} | box | size


def test_a_video_gives_a_video_and_a_row_for_every_frame(red, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "ROWS", 7)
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
    rows = polyps(probability)
    assert sum(row["area"] for row in rows) == (probability >= 128).sum()
    mass = sum(row["area"] * row["confidence"] * 255 for row in rows)
    assert mass == pytest.approx(probability[probability >= 128].sum())


@given(arrays(np.uint8, st.tuples(st.integers(1, 90), st.integers(1, 90), st.just(3))))
def test_mask_and_map_agree_at_any_size(red, image):
    assert np.array_equal(red.mask(image), red(image) >= 128)
    assert red(image).shape == image.shape[:2]


def test_bad_requests(red, tmp_path):
    with pytest.raises(PolyplabError, match=r"uint8 RGB array \(H, W, 3\), not float64"):
        red(frame() / 255)
    with pytest.raises(PolyplabError, match="`polyplab train` makes a run folder"):
        Predictor("efanet")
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
