import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from polyplab.data.augment import Augment

geometry = st.builds(
    Augment,
    flip=st.booleans(),
    rotate=st.floats(0, 180),
    crop=st.floats(0, 0.6),
    zoom=st.floats(0, 0.5),
    shift=st.floats(0, 0.3),
    canvas=st.sampled_from([{}, {"a": (72, 96), "*": (80, 80)}]),
)


def frames(height=64, width=64):
    """An off-centre L, drawn in the red channel as in the mask, and x and y in the others."""
    batch = torch.zeros(4, 4, height, width)
    batch[:, (0, 3), 10:40, 12:24] = batch[:, (0, 3), 30:40, 12:50] = 1
    batch[:, 1] = (torch.arange(width) + 0.5) / width
    batch[:, 2] = (torch.arange(height)[:, None] + 0.5) / height
    return batch


@given(geometry, st.integers(0, 1000))
def test_image_and_mask_stay_aligned(augment, seed):
    torch.manual_seed(seed)
    images, masks = augment(frames(*augment.source_size(64)), 64, "aabb")
    assert images.shape == (4, 3, 64, 64)
    assert torch.equal(masks[:, 0], (images[:, 0] > 0.5).float())


@given(st.floats(0.1, 0.6), st.floats(0, 1), st.integers(0, 1000))
def test_colour_moves_no_pixel_and_leaves_the_mask_alone(colour, exchange, seed):
    torch.manual_seed(seed)
    batch = frames()[:, 3:].expand(-1, 4, -1, -1) * torch.tensor([0.5, 0.4, 0.3, 1])[:, None, None]
    images, masks = Augment(colour=colour, exchange=exchange)(batch, 64, "aaaa")
    assert torch.equal(masks, batch[:, 3:])
    assert not torch.allclose(images, batch[:, :3])
    assert 0 <= images.min() <= images.max() <= 1
    assert torch.equal(images[:, 0] > images[:, 0].mean((1, 2), keepdim=True), masks[:, 0] > 0)


def test_the_defaults_change_nothing():
    torch.testing.assert_close(torch.cat(Augment()(frames(), 64, "aaaa"), 1), frames())


@pytest.mark.parametrize("field", ["flip", "rotate", "crop", "zoom", "shift"])
def test_each_switch_does_something_of_its_own_to_each_image(field):
    torch.manual_seed(0)
    augment = Augment(**{field: {"flip": True, "rotate": 90}.get(field, 0.3)})
    _, masks = augment(frames().repeat(8, 1, 1, 1), 64, "a" * 32)
    assert len(masks.unique(dim=0)) >= 4


def test_a_canvas_crops_each_data_set_at_its_own_scale():
    augment = Augment(canvas={"Kvasir": (288, 384), "*": (320, 320)})
    images, _ = augment(frames(320, 384), 256, ["Kvasir", "Kvasir", "other", "other"])
    width = images[:, 1, 128, 200] - images[:, 1, 128, 72]  # of the frame, in half the view
    height = images[:, 2, 200, 128] - images[:, 2, 72, 128]
    assert width.tolist() == pytest.approx([128 / 384] * 2 + [128 / 320] * 2, abs=1e-4)
    assert height.tolist() == pytest.approx([128 / 288] * 2 + [128 / 320] * 2, abs=1e-4)


def test_close_ups_are_aligned_and_mostly_but_not_always_polyp_free():
    torch.manual_seed(0)
    batch = torch.zeros(200, 4, 64, 64)
    batch[:, (0, 3), 8:24, 20:36] = 1
    images, masks = Augment(close_up=1, rotate=180)(batch, 64, "a" * 200)
    assert torch.equal(masks[:, 0], (images[:, 0] > 0.5).float())
    assert 0.6 < (masks.amax((1, 2, 3)) == 0).float().mean() < 0.95


def test_blank_views_have_no_detail_and_no_polyp():
    torch.manual_seed(0)
    images, masks = Augment(blank=1)(frames().repeat(20, 1, 1, 1), 64, "a" * 80)
    assert not masks.any()
    assert images.diff().abs().max() < 0.25
    assert (images.amax((1, 2, 3)) == 0).any()
    assert (images.amin((1, 2, 3)) == 1).any()


def test_a_pasted_rectangle_brings_its_mask_along():
    torch.manual_seed(0)
    batch = torch.zeros(40, 4, 64, 64)
    batch[::2] = 1  # all polyp and none, in turn
    images, masks = Augment(mix=1)(batch, 64, "a" * 40)
    assert torch.equal(masks[:, 0], images[:, 0].round())
    assert 0.2 < masks[1::2].mean() < 0.6


def test_artefacts_change_the_frame_and_never_the_mask():
    torch.manual_seed(0)
    batch = frames().repeat(10, 1, 1, 1)
    images, masks = Augment(artefacts=0.2)(batch, 64, "a" * 40)
    assert torch.equal(masks, batch[:, 3:])
    spoiled = (images - batch[:, :3]).abs().amax((1, 2, 3)) > 1e-3
    assert 0.3 < spoiled.float().mean() < 0.8  # 1 - 0.8^4 is 0.59


def test_a_mosaic_holds_four_views_with_their_masks():
    batch = torch.zeros(4, 4, 64, 64)
    batch[0, :, 16:48, 16:48] = 1
    images, masks = Augment(mosaic=1)(batch, 64, "aaaa")
    assert torch.equal(masks[:, 0], images[:, 0].round())
    assert masks.sum((1, 2, 3)).tolist() == [16 * 16] * 4
    assert len(masks.unique(dim=0)) == 4


def test_quarter_turns_and_flips_give_all_eight_orientations():
    torch.manual_seed(0)
    batch = frames().repeat(16, 1, 1, 1)
    _, masks = Augment(flip=True, quarter_turns=True)(batch, 64, "a" * 64)
    assert len(masks.unique(dim=0)) == 8
    assert set(masks.sum((1, 2, 3)).tolist()) == {batch[0, 3].sum().item()}


def test_a_view_that_loses_its_polyp_falls_back_to_the_whole_frame():
    batch, shown = frames().repeat(16, 1, 1, 1), {}
    for least in (0, 0.5):
        torch.manual_seed(0)
        _, masks = Augment(shift=0.6, keep_polyp=least)(batch, 64, "a" * 64)
        shown[least] = masks.sum((1, 2, 3)).min() / batch[0, 3].sum()
    assert shown[0] < 0.1
    assert shown[0.5] > 0.45


def test_the_last_part_of_a_run_varies_fewer_views():
    augment = Augment(rotate=90, gamma=0.3, chance=1, final_chance=0)
    for progress, untouched in ((0.8, False), (0.9, True)):
        images, _ = augment.at(progress)(frames(), 64, "aaaa")
        assert torch.allclose(images, frames()[:, :3], atol=1e-5) == untouched


@pytest.mark.parametrize("chance", [1e-9, 1])
def test_only_polyp_free_views_get_a_patch_and_only_a_polyp_is_labelled(chance):
    torch.manual_seed(0)
    batch = torch.full((8, 4, 64, 64), 0.4)
    batch[:, 3] = 0
    batch[::2, :, 8:30, 8:30] = 1  # every other view has a bright polyp
    images, masks = Augment(paste=chance)(batch, 64, "a" * 8)
    torch.testing.assert_close(torch.cat([images, masks], 1)[::2], batch[::2])
    assert masks[1::2].flatten(1).any(1).tolist() == [chance == 1] * 4
    assert ((images[:, :1] > 0.7) != masks.bool()).float().mean() < 0.002
