"""Finding the endoscopic view, on screens that are composed here."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from screens import BOX, outline, screen, tissue

from polyplab.data.phantoms import phantom
from polyplab.data.view import View, find_view


def shown(view, frame):
    return view.hide_outside(np.full_like(frame, 255))[..., 0] > 0


@pytest.mark.parametrize("shape", ["octagon", "round", "rectangle"])
@pytest.mark.parametrize("border", [(0, 0, 0), (20, 30, 90), (90, 20, 20), (255, 255, 255)])
@pytest.mark.parametrize("gap", [0, 30])
def test_the_view_is_found_among_text_and_insets(shape, border, gap):
    frame = screen(tissue(1), shape, border, gap)
    view = find_view(frame)
    assert np.abs(np.subtract(view.box, BOX)).max() <= 10
    true = outline(shape)
    assert not shown(view, frame)[cv2.dilate(true, np.ones((21, 21))) == 0].any()
    assert shown(view, frame)[true > 0].mean() > 0.97


@pytest.mark.parametrize("turns", range(4))
def test_an_inset_that_overlaps_the_view_is_no_part_of_it(turns):
    frame = screen(tissue(1), "rectangle", gap=None)
    inset, seen = np.zeros(frame.shape[:2], bool), outline("rectangle") > 0
    inset[285:425, 260:430] = True
    frame[inset] = 230, 150, 110
    frame[inset] += tissue(9)[:140, :170].reshape(-1, 3) // 16
    frame = np.ascontiguousarray(np.rot90(frame, turns))
    found = np.rot90(shown(find_view(frame), frame), -turns)
    assert not found[290:425, 260:425].any() and found[seen & ~inset].mean() > 0.97


def test_what_lies_around_the_outline_is_black_for_the_network():
    frame = screen(tissue(1), "octagon", (20, 30, 90))
    assert not find_view(frame).crop(frame)[:20, :20].any()


@pytest.mark.parametrize("seed", range(4))
def test_a_frame_that_is_all_view_stays_as_it_is(seed):
    frame, _ = phantom(seed, (320, 256))
    bordered = np.pad(tissue(seed), ((20, 20), (50, 30), (0, 0)), constant_values=10)
    boxed = tissue(seed)
    boxed[220:, :150] = 0  # as where Kvasir-SEG has blacked out an inset
    for image in (frame, bordered, boxed):
        view = find_view(image)
        assert np.array_equal(view.crop(image), image)
        assert np.array_equal(view.hide_outside(image), image)
    assert np.abs(np.subtract(find_view(bordered, tight=True).box, (50, 20, 400, 400))).max() <= 3


@pytest.mark.parametrize("seed", range(3))
def test_grey_dyed_and_featureless_tissue_is_no_border(seed):
    frame, _ = phantom(seed, (320, 256))
    for image in (frame[..., [1, 1, 1]], frame[..., ::-1], np.full_like(frame, (220, 110, 50))):
        assert np.array_equal(find_view(image).hide_outside(image), image)


@pytest.mark.parametrize(("strip", "ink"), [(16, 255), (40, 90)])
def test_a_name_in_a_narrow_strip_or_in_dim_letters_is_hidden(strip, ink):
    frame = np.pad(cv2.resize(tissue(0), (720, 576 - strip)), ((strip, 0), (0, 0), (0, 0)))
    cv2.putText(frame, "DOE, JANE 12.03.1961", (30, strip - 4), 0, strip / 40, (ink,) * 3, 1)
    view = find_view(frame)
    assert frame[: strip - 3].any() and not view.hide_outside(frame)[: strip - 3].any()
    assert np.array_equal(view.crop(frame), frame)


def test_dark_frames_do_not_move_the_view_of_a_video():
    dark = screen(0 * tissue(0))
    view = find_view(*[dark] * 12, screen(tissue(0)), screen(tissue(1)))
    assert np.abs(np.subtract(view.box, BOX)).max() <= 10


def test_a_screen_without_a_picture_shows_no_text():
    dark = screen(0 * tissue(0), gap=None)
    assert dark.any()
    assert not find_view(dark).hide_outside(dark).any()


@given(arrays(np.uint8, st.tuples(st.integers(1, 300), st.integers(1, 300), st.just(3))))
def test_any_frame_has_a_view_within_it(frame):
    view = find_view(frame)
    assert view.crop(frame).shape == (view.box[3], view.box[2], 3)
    assert view.hide_outside(frame).shape == frame.shape
    assert View.whole(frame).crop(frame).shape == frame.shape
