"""What is decided once for a folder: polarity, labels, scale and EXIF rotation."""

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from polyplab.data.decode import decode, turn
from polyplab.data.io import Maps, Masks, read_image, read_map, resize_map, write_png
from polyplab.data.phantoms import phantom
from polyplab.errors import PolyplabError
from polyplab.results import evaluate

FRAMES, POLYPS = zip(*(phantom(s, (160, 128), polyps=1, share=0.1) for s in range(4)), strict=True)
EMPTY = np.zeros_like(POLYPS[0])
HUGE = ~EMPTY
HUGE[:50, :60] = False  # a polyp that fills the frame but for one corner
TRUTH = [*POLYPS[:3], EMPTY, HUGE]
SOFT = np.tile(np.arange(160, dtype=np.uint8), (128, 1))


def save(folder, pictures, suffix=".png", orientation=1):
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{number}{suffix}" for number in range(len(pictures))]
    exif = Image.Exif()
    exif[274] = orientation
    for path, pixels in zip(paths, pictures, strict=True):
        if suffix == ".npy":
            np.save(path, pixels)
        else:
            Image.fromarray(pixels).save(path, exif=exif, quality=95)
    return paths


def paint(mask, polyp, background=0, dtype=np.uint8):
    return np.where(mask[..., None] if np.ndim(polyp) else mask, polyp, background).astype(dtype)


def read_all(reader):
    return np.array([reader.read(path) for path in reader.paths])


@settings(max_examples=25, deadline=None)
@given(
    levels=st.lists(st.integers(0, 255), min_size=2, max_size=2, unique=True),
    order=st.permutations(range(len(TRUTH))),
)
def test_any_two_greys_give_the_same_masks_in_any_order(tmp_path_factory, levels, order):
    truth = [TRUTH[index] for index in order]
    masks = Masks(save(tmp_path_factory.mktemp("masks"), [paint(m, *levels) for m in truth]))
    assert np.array_equal(read_all(masks), truth)
    assert bool(masks.notes) == (levels != [255, 0])


@pytest.mark.parametrize(
    ("suffix", "polyp", "note"),
    [(".jpg", 0, "inverted"), (".png", (255, 0, 0), "white background")],
)
def test_a_white_mask_is_empty_in_a_folder_on_white(tmp_path, suffix, polyp, note):
    masks = Masks(save(tmp_path, [paint(mask, polyp, 255) for mask in TRUTH], suffix))
    assert (read_all(masks) != TRUTH).mean(axis=(1, 2)).max() < 0.001
    assert note in masks.notes[0]


@pytest.mark.parametrize("inverted", [1, 2, 3])
def test_a_folder_of_both_polarities_is_refused(tmp_path, inverted):
    pictures = [~mask if number < inverted else mask for number, mask in enumerate(POLYPS)]
    with pytest.raises(PolyplabError, match=r"mixes black polyps on white \(0.png.*3.png"):
        read_all(Masks(save(tmp_path, pictures)))


def test_an_ordinary_folder_is_decoded_about_once(tmp_path, monkeypatch):
    paths, decoded = save(tmp_path, POLYPS * 10), []
    for module in ("polyplab.data.masks", "polyplab.data.maps"):
        monkeypatch.setattr(f"{module}.decode", lambda path: decoded.append(path) or decode(path))
    read_all(Masks(paths))
    read_all(Maps(paths))
    assert 2 * len(paths) <= len(decoded) <= 2 * len(paths) + 5


@pytest.mark.parametrize(
    ("suffix", "polyps", "background", "dtype"),
    [
        (".png", [1, 1, 1, 1], 0, np.uint8),
        (".png", [1, 2, 1, 5], 0, np.uint8),
        (".png", [1, 1, 1, 255], 0, np.uint8),
        (".png", [1, 2, 1, 1], 0, np.uint16),
        (".png", [254, 200, 254, 254], 0, np.uint16),
        (".png", [4095, 4000, 3000, 4095], 0, np.uint16),
        (".jpg", [1, 1, 1, 1], 0, np.uint8),
        (".jpg", [1, 1, 1, 255], 0, np.uint8),
        (".npy", [0.9, 0.8, 1, 0.6], 0.01, np.float16),
        (".npy", [1, 1, 2, 1], 0, np.int64),
        (".npy", [1, 1, 1, 1], 0, bool),
    ],
)
def test_maps_are_read_on_their_folder_s_scale(tmp_path, suffix, polyps, background, dtype):
    pictures = [paint(m, value, background, dtype) for m, value in zip(POLYPS, polyps, strict=True)]
    maps = Maps(save(tmp_path, pictures, suffix))
    assert ((read_all(maps) > 127) != POLYPS).mean(axis=(1, 2)).max() < 0.005
    assert maps.notes or dtype in (np.float16, bool)


@pytest.mark.parametrize("white", [1, 255])
def test_black_on_white_maps_are_inverted_only_beside_such_masks(tmp_path, white):
    paths = save(tmp_path / "maps", [paint(mask, 0, white) for mask in POLYPS])
    maps = Maps(paths, masks=Masks(save(tmp_path / "inverted", [~mask for mask in POLYPS])))
    assert np.array_equal(read_all(maps) > 0, POLYPS)
    maps = Maps(paths, masks=Masks(save(tmp_path / "ordinary", POLYPS)))
    assert np.array_equal(read_all(maps) == 0, POLYPS)
    assert "every map is black on white" in maps.notes[0]


def test_faint_probabilities_are_not_taken_for_labels(tmp_path):
    faint = paint(POLYPS[0], 1)
    assert (
        Maps(save(tmp_path / "beside-soft", [faint, SOFT]))
        .read(tmp_path / "beside-soft/0.png")
        .max()
        == 1
    )
    assert read_all(Maps(save(tmp_path / "slopes", [SOFT // 40]))).max() == 3
    assert read_all(Maps(save(tmp_path / "own", [faint]), probabilities=True)).max() == 1
    no_polyps = Masks(save(tmp_path / "masks", [EMPTY]))
    assert read_all(Maps(save(tmp_path / "clear", [faint]), masks=no_polyps)).max() == 1
    wide = save(tmp_path / "wide", [paint(POLYPS[0], 200, 0, np.uint16), SOFT * np.uint16(257)])
    assert Maps(wide).read(wide[0]).max() == 1


@pytest.mark.parametrize("levels", [(2, 1), (100, 0)])
def test_a_folder_of_maps_that_all_stay_below_the_threshold_says_so(tmp_path, levels):
    maps = Maps(save(tmp_path, [paint(mask, *levels) for mask in POLYPS]))
    assert read_all(maps).max() == levels[0]
    assert "no map reaches 128" in maps.notes[0]


def test_labels_beside_a_few_probabilities_are_refused(tmp_path):
    with pytest.raises(PolyplabError, match=r"mixes labels.*probabilities.*4.png"):
        read_all(Maps(save(tmp_path, [*(paint(mask, 1) for mask in POLYPS), SOFT])))


@pytest.mark.parametrize("shape", [(1, 128, 160), (128, 160, 1), (1, 1, 128, 160)])
def test_an_array_may_keep_its_batch_and_channel_axes(tmp_path, shape):
    (path,) = save(tmp_path, [(SOFT / 255).reshape(shape)], ".npy")
    assert np.array_equal(read_map(path), SOFT)


@pytest.mark.parametrize(
    ("array", "reason"),
    [
        (np.array([{"a": 1}]), "Python objects"),
        (np.zeros((2, 8, 8)), r"\(2, 8, 8\)"),
        (np.full((8, 8), -3.5), "-3.5"),
    ],
)
def test_pickles_stacks_and_logits_are_refused(tmp_path, array, reason):
    with pytest.raises(PolyplabError, match=reason):
        read_map(*save(tmp_path, [array], ".npy"))


def test_huge_tiffs_and_arrays_are_refused_without_reading_their_pixels(tmp_path):
    """Both files are holes on disk, and gigabytes in memory."""
    tifffile.imwrite(tmp_path / "huge.tif", shape=(9000, 9000, 3), dtype="f8", photometric="rgb")
    np.lib.format.open_memmap(tmp_path / "huge.npy", "w+", np.float64, (16000, 16000))
    for path in tmp_path.iterdir():
        with pytest.raises(PolyplabError, match="limit of 64,000,000 pixels"):
            read_map(path)
        path.unlink()


@pytest.mark.parametrize("shape", [(160, 128), (80, 64), (320, 256)])
def test_a_map_of_swapped_width_and_height_is_refused(shape):
    with pytest.raises(PolyplabError, match=r"m\.png.*swapped"):
        resize_map(np.zeros(shape, np.uint8), (128, 160), "m.png")
    assert resize_map(np.zeros((352, 352), np.uint8), (128, 160), "m.png").shape == (128, 160)


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("drawn_upright", [False, True])
def test_masks_follow_their_frames_exif_rotation(tmp_path, orientation, drawn_upright):
    frames = save(tmp_path / "images", FRAMES, ".jpg", orientation)
    upright = [turn(mask, orientation) for mask in POLYPS]
    paths = save(tmp_path / "masks", upright if drawn_upright else POLYPS)
    masks = Masks(paths, frames)
    assert np.array_equal(read_all(masks), upright)
    assert ("already follow" if drawn_upright else "was applied") in masks.notes[0]

    predicted = [tmp_path / f"maps/{path.name}" for path in paths]  # these record the rotation
    for path, mask, frame in zip(predicted, upright, frames, strict=True):
        write_png(path, mask, frame)
    assert np.array_equal(read_all(Masks(paths, predicted)), upright)
    assert np.array_equal(read_all(Maps(predicted, frames)) > 0, upright)


@pytest.mark.parametrize("masks", [".", "masks"])
def test_scoring_turns_masks_by_the_frames_beside_them(tmp_path, masks):
    save(tmp_path / "images", FRAMES, ".jpg", 3)
    save(tmp_path / "masks", POLYPS)
    save(tmp_path / "net", [turn(mask, 3) for mask in POLYPS])
    assert list(evaluate(tmp_path / "net", tmp_path / masks).scores["dice"]) == [1] * 4


def test_a_rotation_that_the_outlines_cannot_settle_is_refused(tmp_path):
    blank = save(tmp_path / "blank", [np.full_like(FRAMES[0], 150)] * 4, ".jpg", 3)
    with pytest.raises(PolyplabError, match="EXIF rotation"):
        read_all(Masks(save(tmp_path / "masks", POLYPS), blank))
    frames = save(tmp_path / "images", FRAMES, ".jpg", 3)
    with pytest.raises(PolyplabError, match="EXIF rotation"):
        read_all(Masks(save(tmp_path / "mixed", [*POLYPS[:3], turn(POLYPS[3], 3)]), frames))


def test_a_mask_with_its_own_tag_is_turned_once(tmp_path):
    frames = save(tmp_path / "images", FRAMES[:1], ".jpg", 3)
    masks = Masks(save(tmp_path / "masks", POLYPS[:1], orientation=3), frames)
    frame, mask = masks.read_pair(masks.paths[0])
    assert np.array_equal(mask, POLYPS[0][::-1, ::-1])
    assert np.array_equal(frame, read_image(frames[0]))
