"""Corruptions, denoising and post-processing, on frames and maps whose answer is known."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage

from polyplab.data.corruptions import CORRUPTIONS, compression, corrupt
from polyplab.data.phantoms import phantom
from polyplab.errors import PolyplabError
from polyplab.inference import remedies

FRAME, _ = phantom(3, (112, 96), polyps=1)
SIDES = st.integers(1, 20)
MAPS = arrays(np.uint8, st.tuples(SIDES, SIDES), elements=st.sampled_from([0, 127, 128, 255]))


def distance(a, b):
    return np.abs(a.astype(int) - b).mean()


@given(arrays(np.uint8, st.tuples(SIDES, SIDES, st.just(3))), st.sampled_from(list(CORRUPTIONS)))
def test_severity_0_changes_nothing_and_the_input_is_never_changed(frame, kind):
    before = frame.copy()
    assert np.array_equal(corrupt(frame, kind, 0), before)
    assert corrupt(frame, kind, 1).shape == before.shape
    assert np.array_equal(frame, before)


@pytest.mark.parametrize("kind", CORRUPTIONS)
def test_damage_grows_with_severity(kind):
    damage = [distance(corrupt(FRAME, kind, s, "a"), FRAME) for s in (0, 0.25, 0.5, 0.75, 1)]
    assert np.all(np.diff(damage) > 0)


@pytest.mark.parametrize("kind", ["noise", "highlights", "illumination", "colour shift"])
def test_the_name_alone_decides_the_pattern(kind):
    state = torch.get_rng_state()
    first = corrupt(FRAME, kind, 1, "a")
    assert torch.equal(torch.get_rng_state(), state)
    torch.rand(5)
    assert np.array_equal(corrupt(FRAME, kind, 1, "a"), first)
    assert not np.array_equal(corrupt(FRAME, kind, 1, "b"), first)


def test_compression_is_jpeg_at_each_images_own_quality():
    batch = torch.from_numpy(FRAME).permute(2, 0, 1).repeat(3, 1, 1, 1) / 255
    spoiled = compression(batch, torch.tensor([0, 0.25, 1]).view(3, 1, 1, 1))
    assert torch.equal(spoiled[0], batch[0])
    for image, quality in zip(spoiled[1:], (48, 6), strict=True):
        _, jpeg = cv2.imencode(".jpg", FRAME[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])
        expected = cv2.imdecode(jpeg, cv2.IMREAD_COLOR)[..., ::-1]
        assert np.array_equal((255 * image).round().permute(1, 2, 0), expected)


@pytest.mark.parametrize(
    ("frame", "kind", "severity", "message"),
    [
        (FRAME, "fog", 1, "choose from noise, blur"),
        (FRAME, "noise", 5, "between 0 and 1"),
        (FRAME, "noise", float("nan"), "between 0 and 1"),
        (FRAME / 255, "noise", 1, "uint8 RGB"),
        (FRAME[..., 0], "noise", 1, "uint8 RGB"),
    ],
)
def test_a_bad_request_is_explained(frame, kind, severity, message):
    with pytest.raises(PolyplabError, match=message):
        corrupt(frame, kind, severity)


def test_the_noise_level_is_the_deviation_that_was_added():
    noisy = corrupt(np.full((96, 96, 3), 128, np.uint8), "noise", 0.5)
    assert remedies.noise_level(noisy) == pytest.approx(0.06 * 255, rel=0.05)


def test_denoising_halves_the_noise_and_spares_a_clean_frame():
    noisy = corrupt(FRAME, "noise", 0.5)
    assert distance(remedies.denoise(noisy), FRAME) < distance(noisy, FRAME) / 2
    assert distance(remedies.denoise(FRAME), FRAME) < 1.5
    assert not remedies.denoise(np.zeros_like(FRAME)).any()


@given(MAPS)
def test_filling_holes_agrees_with_scipy(probability):
    filled = remedies.fill_holes(probability)
    assert filled.dtype == np.uint8
    assert np.array_equal(filled >= 128, ndimage.binary_fill_holes(probability >= 128))
    assert np.all(filled >= probability)


@given(MAPS, st.floats(0, 1))
def test_only_regions_below_the_share_are_removed(probability, share):
    labels, count = ndimage.label(probability >= 128, np.ones((3, 3)))
    specks = [i for i in range(1, count + 1) if (labels == i).sum() < share * labels.size]
    expected = probability * ~np.isin(labels, specks)
    assert np.array_equal(remedies.remove_specks(probability, share), expected)


@pytest.mark.parametrize("scale", [1, 4])
def test_post_processing_restores_a_disc_at_any_size(scale):
    y, x = (np.mgrid[: 200 * scale, : 200 * scale] + 0.5) / scale
    disc = np.hypot(y - 90, x - 90) < 50
    hole, speck = np.hypot(y - 90, x - 90) < 10, np.hypot(y - 170, x - 170) < 4.5
    whisker = (abs(y - 90.5) < 0.5) & (x < 90)
    damaged = ((disc | speck | whisker) & ~hole) * np.uint8(255)
    assert ((remedies.post_process(damaged) >= 128) != disc).sum() < 15 * scale**2
