from math import log

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pytest import approx
from scipy import ndimage

from polyplab import losses
from polyplab.losses import Loss
from polyplab.models import Output


def image(*rows):
    return torch.tensor(rows, dtype=torch.float32)[None, None]


LOGITS = image([0.8, 0.5], [0.25, 0.1]).logit()
MASK = image([1, 1], [0, 0])
WEIGHT = image([1, 2], [3, 4])
masks = arrays(bool, st.tuples(st.integers(1, 40), st.integers(1, 40)))


def test_bce():
    assert losses.bce(LOGITS, MASK) == approx(-log(0.8 * 0.5 * 0.75 * 0.9) / 4)


def test_weighted_bce():
    expected = -(log(0.8) + 2 * log(0.5) + 3 * log(0.75) + 4 * log(0.9)) / 10
    assert losses.weighted_bce(LOGITS, MASK, WEIGHT) == approx(expected)


def test_weighted_iou():
    # I = 0.8 + 1 = 1.8; U = (0.8 + 1 + 0.75 + 0.4) + 3 = 5.95
    assert losses.weighted_iou(LOGITS, MASK, WEIGHT) == approx(1 - 2.8 / 5.15)


def test_focal_weighs_each_pixel_by_its_own_error():
    terms = 0.2**4 * log(0.8) + 0.5**4 * log(0.5) + 0.25**4 * log(0.75) + 0.1**4 * log(0.9)
    assert losses.focal(LOGITS, MASK) == approx(-terms / 4)


def test_dice_is_per_image():
    assert losses.dice(LOGITS, MASK) == approx(1 - 3.6 / 4.65)
    both = losses.dice(torch.cat([LOGITS, LOGITS]), torch.cat([MASK, 0 * MASK]))
    assert both == approx((1 - 3.6 / 4.65 + 1 - 1 / 2.65) / 2)


def test_boundary_weight_counts_the_zero_padding():
    on, off = 1 + 5 * (1 - 2 / 961), 1 + 5 * 2 / 961
    assert losses.boundary_weight(MASK).flatten().tolist() == approx([on, on, off, off])


@given(masks)
def test_boundary_weight_is_the_31x31_mean(mask):
    y = torch.tensor(mask)[None, None].float()
    expected = 1 + 5 * (F.avg_pool2d(y, 31, 1, 15) - y).abs()
    torch.testing.assert_close(losses.boundary_weight(y), expected)


@given(masks)
def test_edge_target_is_the_sobel_magnitude_above_zero(mask):
    gy, gx = (ndimage.sobel(mask.astype(float), axis, mode="nearest") for axis in (0, 1))
    edges = losses.edge_target(torch.tensor(mask)[None, None].float())
    assert np.array_equal(edges[0, 0].numpy(), np.hypot(gx, gy) > 0)


def test_efanet_enlarges_four_outputs_and_adds_five_times_the_edge_loss():
    mask = image([1, 0, 0, 0])  # its edge target is 1 1 0 0
    even, edge = torch.zeros(1, 1, 1, 1), image([0.8]).logit()
    w_on, w_off = 1 + 5 * 960 / 961, 1 + 5 / 961
    iou = 1 - (w_on / 2 + 1) / (w_on + 3 * w_off / 2 + 1)
    expected = 4 * (log(2) + iou) - 5 * (log(0.8) + log(0.2)) / 2
    assert Loss()(Output(0 * mask, (even,) * 3, edge), mask) == approx(expected)


def test_eunet_shrinks_the_mask_to_each_side_output():
    output = Output(LOGITS, (image([0.8]).logit(),))  # against a mask of 0.5
    final, side = 1 - 3.6 / 4.65, 1 - 1.8 / 2.3
    assert Loss(terms=("dice",), sides="shrink")(output, MASK) == approx(final + side)
    assert Loss(terms=("dice",), sides="ignore")(output, MASK) == approx(final)


@given(masks, st.floats(-200, 200))
def test_losses_and_gradients_are_finite_and_least_for_the_truth(mask, logit):
    y = torch.tensor(mask)[None, None].float()
    loss = Loss(terms=("bce", "weighted_bce", "weighted_iou", "focal", "dice"))
    logits = torch.full_like(y, logit, requires_grad=True)
    value = loss(Output(logits), y)
    value.backward()
    assert value.isfinite()
    assert logits.grad.isfinite().all()
    assert loss(Output(400 * y - 200), y) == approx(0, abs=1e-5)
    assert value >= -1e-5


def test_a_wrong_shape_shows_both():
    with pytest.raises(ValueError, match=r"\(1, 1, 2, 2\) and \(1, 2, 2\)"):
        Loss()(Output(LOGITS), MASK[0])


def test_with_alarm_a_polyp_free_view_costs_only_its_highest_logit():
    logits = torch.cat([LOGITS, LOGITS]).requires_grad_()
    loss = Loss(alarm=0.5)(Output(logits), torch.cat([MASK, 0 * MASK]))
    assert loss.item() == approx((Loss()(Output(LOGITS), MASK).item() - 0.5 * log(0.2)) / 2)
    loss.backward()
    assert logits.grad[1].flatten().tolist() == approx([0.5 * 0.8 / 2, 0, 0, 0])
