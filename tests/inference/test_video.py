"""Reading and writing video."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from polyplab.inference.video import Video, video_writer

SCENE = cv2.resize(np.random.default_rng(0).integers(0, 255, (30, 60, 3), np.uint8), (300, 96))
FORMATS = [("mkv", "libx264"), ("avi", "libx264"), ("ts", "mpeg2video"), ("wmv", "wmv2")]
FORMATS += [
    ("webm", "libvpx"),
    ("avi", "mjpeg"),
    ("ts", "mpeg4"),
    ("mxf", "mpeg2video"),
    ("flv", "flv"),
]


def pan(number):
    return np.ascontiguousarray(SCENE[:, 2 * number :][:, :128])


def encode(path, codec, sound=False):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, {"g": "12"})
        stream.codec_context.width, stream.codec_context.height = 128, 96
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if sound:  # which outlasts the pictures
            track = container.add_stream("aac", 44100)
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 4 * 44100), np.int16), "s16", "mono")
            silence.sample_rate, silence.pts = 44100, 0
            container.mux(track.encode(silence) + track.encode())
        for number in range(80):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pan(number), "rgb24")))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(("suffix", "codec"), FORMATS)
def test_any_frame_can_be_read_by_its_number(tmp_path, suffix, codec):
    video = Video(encode(tmp_path / f"clip.{suffix}", codec))
    frames, times = zip(*((frame, video.seconds) for frame in video), strict=True)
    assert not video.damage()
    assert times == pytest.approx(np.arange(80) / 25) == video.times
    for number in (70, 3, 40, 41, 79, 0):
        assert np.array_equal(video.read(number), frames[number])


@pytest.mark.parametrize(("suffix", "codec"), FORMATS)
def test_a_cut_or_a_hole_is_reported(tmp_path, suffix, codec):
    path = encode(tmp_path / f"clip.{suffix}", codec)
    whole = path.read_bytes()
    third = len(whole) // 3
    for content in (whole[: 2 * third], whole[:third] + bytes(third) + whole[2 * third :]):
        path.write_bytes(content)
        video = Video(path)
        assert 0 < len(list(video)) < 80
        assert "cut off or damaged" in video.damage()


def test_an_flv_with_sound_that_is_cut_between_two_packets_is_reported(tmp_path):
    video = Video(path := encode(tmp_path / "clip.flv", "flv", sound=True))
    assert len(list(video)) == 80 and not video.damage()
    with av.open(str(path)) as container:
        starts = [packet.pos for packet in container.demux(video=0)]
    path.write_bytes(path.read_bytes()[: starts[50]])
    video = Video(path)
    assert len(list(video)) == 50 and video.damage()


@pytest.mark.parametrize("seconds", [8, 40, 4000])
def test_samples_come_from_all_through_a_video_with_one_key_frame(tmp_path, seconds):
    with video_writer(tmp_path / "clip.mp4", 25) as write:
        for number in range(100):
            write(np.full((64, 64, 3), 2 * number, np.uint8), number * seconds / 100)
    levels = [frame.mean() for frame in Video(tmp_path / "clip.mp4").samples()]
    assert 12 <= len(levels) <= 16 and np.diff([0, *levels, 200]).max() < 25


def test_what_is_written_is_h264_with_its_times_colours_and_pixel_aspect(tmp_path):
    times, colour = [0, 0.04, 0.08, 1.5, 1.52, 30], (200, 90, 60)
    with video_writer(tmp_path / "clip.mp4", 25, Fraction(16, 11)) as write:
        for seconds in times:
            write(np.full((63, 65, 3), colour, np.uint8), seconds)
    with av.open(str(tmp_path / "clip.mp4")) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
    video = Video(tmp_path / "clip.mp4")
    assert [video.seconds for _ in video] == pytest.approx(times)
    assert (video.aspect, video.damage()) == (Fraction(16, 11), "")
    assert np.abs(np.array(video.samples()).astype(int) - colour).max() <= 4


def test_a_rotated_video_is_read_upright(tmp_path):
    with video_writer(path := tmp_path / "clip.mp4", 25) as write:
        write(pan(0))
    (stored,) = Video(path)
    content = bytearray(path.read_bytes())
    matrix = content.index(b"tkhd") + 44  # of the track: this one turns it clockwise
    turn = np.array([0, 1 << 16, 0, -(1 << 16), 0, 0, 0, 0, 1 << 30], ">i4")
    content[matrix : matrix + 36] = turn.tobytes()
    path.write_bytes(content)
    assert np.array_equal(next(iter(Video(path))), np.rot90(stored, -1))
