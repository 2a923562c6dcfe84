import math

import naive_scores as naive
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from polyplab.errors import PolyplabError
from polyplab.metrics import benchmark_scores, dice_scores, score_image, score_with_curves
from polyplab.metrics.overlap import CURVES

MASKS = ["empty", "full", "pixel", "corner", "border", "noise", "blobs"]
MAPS = ["constant", "noise", "narrow", "blurred", "exact"]


def make_mask(kind, shape, rng):
    mask = np.full(shape, kind == "full")
    y, x = rng.integers(shape)
    if kind == "pixel":
        mask[y, x] = True
    elif kind == "corner":
        mask[-1, -1] = True
    elif kind == "border":
        mask[y:, : x + 1] = True
    elif kind == "noise":
        mask = rng.random(shape) < rng.random()
    elif kind == "blobs":
        field = ndimage.gaussian_filter(rng.random(shape), max(shape) / 12)
        mask = field > np.quantile(field, 0.85)
    return mask


def make_map(kind, mask, rng):
    low = rng.integers(256)
    grey = {
        "constant": np.full(mask.shape, low),
        "noise": rng.integers(256, size=mask.shape),
        "narrow": rng.integers(low // 2, low + 1, size=mask.shape),
        "blurred": np.roll(ndimage.gaussian_filter(mask * 255.0, 2), 2, axis=1),
        "exact": mask * 255,
    }
    return grey[kind].astype(np.uint8)


@st.composite
def cases(draw, masks=MASKS, maps=MAPS):
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    shape = draw(st.tuples(st.integers(1, 40), st.integers(1, 40)))
    mask = make_mask(draw(st.sampled_from(masks)), shape, rng)
    return make_map(draw(st.sampled_from(maps)), mask, rng), mask


def boxes(*corners, shape=(200, 200)):
    image = np.zeros(shape, bool)
    for top, left, height, width in corners:
        image[top : top + height, left : left + width] = True
    return image


@pytest.mark.parametrize("kind", MASKS)
@given(data=st.data())
def test_benchmark_scores_agree_with_the_naive_protocol(kind, data):
    prediction, mask = data.draw(cases(masks=[kind]))
    expected = naive.benchmark(prediction, mask)
    assert benchmark_scores(prediction, mask) == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize("kind", ["noise", "blurred"])
def test_cropping_a_large_frame_changes_nothing(kind):
    mask = boxes((150, 140, 30, 20), (170, 150, 20, 40), shape=(330, 400))
    prediction = make_map(kind, mask, np.random.default_rng(0))
    prediction[:5, :9] = 255
    expected = naive.benchmark(prediction, mask) | naive.boundary(prediction >= 128, mask)
    scores = score_image(prediction, mask)
    assert {name: scores[name] for name in expected} == pytest.approx(expected, rel=2e-6, abs=2e-6)


@given(cases())
def test_scores_are_finite_consistent_and_leave_the_arrays_alone(case):
    prediction, mask = case
    prediction.flags.writeable = mask.flags.writeable = False
    scores, curves = score_with_curves(prediction, mask)
    assert all(math.isfinite(value) and value >= -1e-6 for value in scores.values())
    assert np.isfinite(curves).all()
    assert scores.items() >= (dice_scores(prediction, mask) | benchmark_scores(*case)).items()
    assert curves[:, CURVES.index("dice")].mean() == pytest.approx(scores["mdice"])
    assert (np.diff(curves[:, CURVES.index("recall")]) <= 0).all()
    assert scores["found"] <= scores["polyps"]


@given(cases(masks=["pixel", "border", "full"]))
def test_each_dice_follows_its_definition(case):
    prediction, mask = case
    raw, stretched = prediction / 255, np.divide(*naive.stretched(prediction))
    expected = {
        "dice": naive.dice(raw >= 0.5, mask),
        "dice_stretched": naive.dice(stretched >= 0.5, mask),
        "mdice_unstretched": np.mean([naive.dice(prediction >= t, mask) for t in range(256)]),
        "soft_dice": 2 * raw[mask].sum() / (raw.sum() + mask.sum()),
        "soft_dice_stretched": 2 * stretched[mask].sum() / (stretched.sum() + mask.sum()),
    }
    scores = score_image(prediction, mask)
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


@given(cases(masks=["full", "pixel", "border", "noise", "blobs"]))
def test_boundary_scores_agree_with_all_pairs_of_outline_pixels(case):
    prediction, mask = case
    assume(mask.any() and prediction.max() >= 128)
    scores, expected = score_image(prediction, mask), naive.boundary(prediction >= 128, mask)
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-4)


def test_threshold_family_on_counts_worked_out_by_hand():
    prediction = np.array([[255, 128, 127, 200, 200], [0, 0, 0, 0, 0]], np.uint8)
    scores = score_image(prediction, boxes((0, 0, 1, 3), shape=(2, 5)))
    expected = {"tp": 2, "fp": 2, "fn": 1, "dice": 4 / 7, "iou": 2 / 5, "recall": 2 / 3}
    expected |= {"precision": 1 / 2, "specificity": 5 / 7, "accuracy": 0.7, "area": 0.3}
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_empty_mask_conventions():
    nothing, something = boxes(shape=(30, 40)), boxes((5, 5, 9, 9), shape=(30, 40))
    names = "mdice", "weighted_f", "dice", "hd95", "boundary_f", "false_alarms"
    assert [score_image(nothing, nothing)[name] for name in names] == [0, 0, 1, 0, 1, 0]
    assert [score_image(something, nothing)[name] for name in names] == [0, 0, 0, 50, 0, 1]
    assert [score_image(nothing, something)[name] for name in names[2:]] == [0, 50, 0, 0]


@pytest.mark.parametrize(
    ("regions", "found", "false_alarms"),
    [
        ([(10, 10, 20, 20), (10, 40, 20, 20)], 2, 0),
        ([(10, 10, 20, 50)], 2, 0),  # one region over both polyps
        ([(10, 10, 20, 20), (100, 100, 9, 9)], 1, 1),
        ([(10, 10, 20, 20), (100, 100, 1, 3)], 1, 0),  # a speck is no alarm
        ([(10, 10, 10, 10)], 1, 0),  # an IoU of exactly 0.25
        ([(10, 10, 9, 10)], 0, 0),  # too little to find it, but not false either
        ([(0, 0, 200, 200)], 0, 1),  # painting the whole frame finds nothing
    ],
)
def test_polyps_found_and_false_alarms(regions, found, false_alarms):
    mask = boxes((10, 10, 20, 20), (10, 40, 20, 20), (150, 150, 1, 1))
    scores = score_image(boxes(*regions), mask)
    assert (scores["polyps"], scores["found"], scores["false_alarms"]) == (2, found, false_alarms)


def test_probabilities_views_and_pillow_masks_score_like_plain_arrays():
    rng = np.random.default_rng(1)
    mask = make_mask("blobs", (31, 37), rng)
    prediction = make_map("blurred", mask, rng)
    expected = score_image(prediction, mask)
    assert score_image((prediction / 255).astype(np.float32), mask) == expected
    assert score_image(np.asfortranarray(prediction), np.asfortranarray(mask)) == expected
    assert score_image(prediction, np.asarray(Image.fromarray(mask))) == expected


@pytest.mark.parametrize(
    ("prediction", "mask", "message"),
    [
        (np.zeros((2, 3)), np.zeros((3, 2), bool), r"\(2, 3\) and \(3, 2\)"),
        (np.zeros((1, 2, 2)), np.zeros((1, 2, 2), bool), "shape"),
        (np.zeros((2, 2)), np.zeros((2, 2), np.uint8), "boolean"),
        (np.full((2, 2), -3.0), np.zeros((2, 2), bool), "probabilities"),
        (np.full((2, 2), np.nan), np.zeros((2, 2), bool), "nan"),
    ],
)
def test_bad_arrays_are_refused(prediction, mask, message):
    with pytest.raises(PolyplabError, match=message):
        score_image(prediction, mask)
