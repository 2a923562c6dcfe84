import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageOps

from polyplab.data.io import read_image, read_map, read_mask, write_png
from polyplab.data.phantoms import phantom
from polyplab.errors import PolyplabError

FRAME, MASK = phantom(3, (96, 80), polyps=1, share=0.12)
GREY = MASK.astype(np.uint8) * 255
LEFT = np.arange(96) < np.nonzero(MASK)[1].mean()


def paint(polyp, background=0, dtype=np.uint8):
    where = MASK[..., None] if np.ndim(polyp) else MASK
    return np.where(where, polyp, background).astype(dtype)


def halves(left, right):
    return np.where(LEFT[:, None] if np.ndim(left) else LEFT, paint(left), paint(right))


def outlined(pixels, colour):
    ring = cv2.dilate(GREY, np.ones((5, 5), np.uint8)) > GREY
    return np.where(ring[..., None], colour, pixels).astype(np.uint8)


def palette(*colours):
    image = Image.fromarray(paint(1))
    image.putpalette([value for colour in colours for value in colour])
    return image


def save(path, content, **options):
    if isinstance(content, Image.Image):
        content.save(path, **options)
    elif path.suffix == ".tif":
        tifffile.imwrite(path, content, **options)
    elif content.ndim == 3 and content.dtype == np.uint16:
        cv2.imwrite(str(path), content[..., [2, 1, 0, 3][: content.shape[2]]])
    else:
        Image.fromarray(content).save(path, **options)
    return path


LOSSLESS_MASKS = {
    "grey.png": GREY,
    "0-1.png": paint(1),
    "0-2.png": paint(2),
    "0-128.png": paint(128),
    "1-2.png": paint(2, 1),
    "1-bit.png": MASK,
    "1-bit.tif": MASK,
    "1-bit-pillow.tif": Image.fromarray(MASK),
    "16-bit-1.png": paint(1, dtype=np.uint16),
    "16-bit-255.png": paint(255, dtype=np.uint16),
    "16-bit-4095.tif": paint(4095, dtype=np.uint16),
    "16-bit-65535.png": paint(65535, dtype=np.uint16),
    "16-bit-rgb-1.png": paint((1, 1, 1), dtype=np.uint16),
    "16-bit-rgba.png": paint((65535, 0, 0, 65535), dtype=np.uint16),
    "int64.tif": paint(1, dtype=np.int64),
    "float-1.tif": paint(1, dtype=np.float32),
    "float-255.tif": paint(255, dtype=np.float64),
    "float-soft.tif": paint(0.9, 0.1, np.float32),
    "rgb.bmp": paint((255, 255, 255)),
    "rgb-1.png": paint((1, 1, 1)),
    "red-1.png": paint((1, 0, 0)),
    "red.png": paint((255, 0, 0)),
    "navy.png": paint((0, 0, 64)),
    "two-colours.png": halves((255, 0, 0), (0, 100, 0)),
    "red-on-white.png": paint((255, 0, 0), 255),
    "dark-green-on-white.png": paint((0, 80, 0), 255),
    "pink-on-white.png": paint((255, 200, 200), 255),
    "black-on-white.png": 255 - GREY,
    "black-outline.png": outlined(paint((255, 0, 0), 255), 0),
    "white-outline.png": outlined(paint((0, 255, 0)), 255),
    "voc-void.png": outlined(paint((128, 0, 0)), (224, 224, 192)),
    "blue-void.png": outlined(paint((255, 0, 0)), (0, 0, 255)),
    "yellow-void-on-white.png": outlined(paint((0, 128, 0), 255), (255, 255, 0)),
    "two-opacities.png": halves((255, 0, 0, 255), (0, 255, 0, 40)),
    "instances.png": np.where(LEFT, paint(1), paint(1001, dtype=np.uint16)),
    "instances-32-bit.tif": np.where(LEFT, paint(1), paint(70_000, dtype=np.int32)),
    "viridis.png": paint((253, 231, 36, 255), (68, 1, 84, 255)),
    "voc.png": palette((0, 0, 0), (128, 0, 0)),
    "black-palette.png": palette((0, 0, 0), (0, 0, 0)),
    "black-palette.tif": palette((0, 0, 0), (0, 0, 0)),
    "palette.bmp": palette((0, 0, 0), (0, 128, 0)),
    "1-bit.bmp": Image.fromarray(MASK),
    "grey.bmp": GREY,
    "float16.tif": paint(1, dtype=np.float16),
    "palette.gif": palette((0, 0, 0), (255, 255, 255)),
    "palette.tif": palette((0, 0, 0), (0, 128, 0)),
    "opaque-alpha.png": paint((255, 255, 255, 255), (0, 0, 0, 255)),
    "alpha-only-black.png": paint((0, 0, 0, 255)),
    "alpha-only-white.png": paint((255, 255, 255, 255), (255, 255, 255, 0)),
    "translucent-paint.png": paint((0, 90, 255, 80)),
    "translucent-background.png": paint((255, 0, 0, 255), (0, 0, 0, 200)),
    "zero-alpha.png": paint((255, 255, 255, 0)),
    "grey-alpha.png": paint((255, 255), (0, 255)),
    "cmyk.tif": Image.fromarray(GREY).convert("CMYK"),
    "ünï cödé 息肉.png": GREY,
}


@pytest.mark.parametrize("name", LOSSLESS_MASKS)
def test_a_mask_reads_the_same_however_it_was_saved(tmp_path, name):
    mask = read_mask(save(tmp_path / name, LOSSLESS_MASKS[name]))
    assert mask.dtype == bool
    assert np.array_equal(mask, MASK)


def test_a_tiny_polyp_in_a_second_colour_is_no_outline(tmp_path):
    pixels = paint((255, 0, 0))
    pixels[2:5, 2:5] = 0, 255, 0
    assert np.array_equal(read_mask(save(tmp_path / "m.png", pixels)), pixels.any(axis=2))


def test_a_bmp_with_a_black_and_white_palette_is_right_or_refused(tmp_path):
    """Which of the two depends on the version of Pillow."""
    try:
        mask = read_mask(save(tmp_path / "m.bmp", palette((0, 0, 0), (255, 255, 255))))
    except PolyplabError as error:
        assert "save it as PNG" in str(error)
    else:
        assert np.array_equal(mask, MASK)


@pytest.mark.parametrize("suffix", [".jpg", ".webp"])
@pytest.mark.parametrize("quality", [60, 95])
@pytest.mark.parametrize(
    "pixels",
    [GREY, paint(76), paint((255, 0, 0)), paint((128, 0, 0)), halves((255, 0, 0), (0, 255, 0))],
)
def test_lossy_masks_differ_only_at_the_edge(tmp_path, pixels, quality, suffix):
    mask = read_mask(save(tmp_path / f"m{suffix}", pixels, quality=quality))
    assert (mask & MASK).sum() / (mask | MASK).sum() > 0.93


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (255 - GREY, {"photometric": "miniswhite"}),
        (~MASK, {"photometric": "miniswhite", "metadata": None}),
        (GREY, {"compression": "lzw"}),
        (GREY, {"compression": "packbits", "byteorder": ">"}),
    ],
)
def test_tiff_masks_read_as_a_viewer_shows_them(tmp_path, pixels, options):
    assert np.array_equal(read_mask(save(tmp_path / "m.tif", pixels, **options)), MASK)


@pytest.mark.parametrize("sigma", [0.5, 2, 6])
def test_soft_edges_are_cut_at_128(tmp_path, sigma):
    soft = cv2.GaussianBlur(GREY, (0, 0), sigma)
    assert np.array_equal(read_mask(save(tmp_path / "m.png", soft)), soft > 128)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("black.png", GREY * 0),
        ("noise.jpg", np.random.default_rng(0).integers(0, 8, MASK.shape, np.uint8)),
        ("colour-noise.jpg", np.random.default_rng(0).integers(0, 8, FRAME.shape, np.uint8)),
        ("clear.png", paint((255, 255, 255, 0), (255, 255, 255, 0))),
        ("viridis.png", paint((68, 1, 84), (68, 1, 84))),
    ],
)
def test_empty_masks_stay_empty(tmp_path, name, pixels):
    assert not read_mask(save(tmp_path / name, pixels)).any()


@pytest.mark.parametrize(
    ("name", "pixels", "reason"),
    [
        ("m.png", halves(1, 2), "several classes.*1, 2"),
        ("m.png", halves(128, 255), "several classes.*128, 255"),
        ("m.png", halves(170, 255), "several classes"),
        ("m.png", halves(1, 255), "several classes"),
        ("m.png", np.where(LEFT, paint(1), paint(65535, dtype=np.uint16)), "several classes"),
        ("m.png", halves((0, 0, 0, 255), (255, 0, 0, 255)), "paint or background"),
        ("m.jpg", halves(100, 255), "several classes"),
        ("m.jpg", paint(1), "JPEG noise"),
        ("m.png", FRAME, "photograph"),
        ("jet.png", paint((127, 0, 0), (0, 0, 127)), "no dark or white background"),
        ("m.tif", paint(np.nan, dtype=np.float32), "nan"),
        ("m.tif", paint(1, -1, np.int8), "-1"),
    ],
)
def test_ambiguous_masks_are_refused_with_the_reason(tmp_path, name, pixels, reason):
    with pytest.raises(PolyplabError, match=f"{name}.*{reason}"):
        read_mask(save(tmp_path / name, pixels))


@pytest.mark.parametrize(
    ("name", "pixels", "options"),
    [
        ("f.png", np.dstack([FRAME, GREY]), {}),
        ("f.png", FRAME.astype(np.uint16) * 257, {}),
        ("f.png", (FRAME * (4095 / 255)).round().astype(np.uint16), {}),
        ("f.webp", FRAME, {"lossless": True}),
        ("f.tif", FRAME / np.float32(255), {"photometric": "rgb"}),
        ("f.tif", FRAME, {"photometric": "minisblack", "planarconfig": "contig"}),
        ("f.tif", FRAME.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}),
        ("f.tif", Image.fromarray(FRAME).convert("CMYK"), {}),
        ("named-wrongly.jpg", Image.fromarray(FRAME), {"format": "PNG"}),
    ],
)
def test_a_frame_reads_the_same_however_it_was_saved(tmp_path, name, pixels, options):
    image = read_image(save(tmp_path / name, pixels, **options))
    assert image.dtype == np.uint8
    assert np.array_equal(image, FRAME)


@pytest.mark.parametrize("mode", ["RGB", "CMYK", "L"])
def test_jpeg_frames_keep_their_colours(tmp_path, mode):
    picture = Image.fromarray(FRAME).convert(mode)
    image = read_image(save(tmp_path / "f.jpg", picture, quality=95))
    assert np.abs(image - np.array(picture.convert("RGB"), float)).mean() < 4


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    path = save(tmp_path / f"f{suffix}", Image.fromarray(FRAME), exif=exif)
    with Image.open(path) as saved:
        upright = np.array(ImageOps.exif_transpose(saved), float)
    assert np.abs(read_image(path) - upright).mean() < 1


@pytest.mark.parametrize(
    ("name", "pixels", "expected"),
    [
        ("faint.png", paint(1), paint(1)),
        ("dim.png", paint(40, 3), paint(40, 3)),
        ("rgb.png", paint((200, 200, 200)), paint(200)),
        ("16-bit.png", paint(51400, dtype=np.uint16), paint(200)),
        ("16-bit-255.png", paint(255, dtype=np.uint16), GREY),
        ("float.tif", paint(0.4, dtype=np.float32), paint(102)),
        ("1-bit.png", MASK, GREY),
        ("alpha.png", paint((0, 0, 0, 200)), paint(200)),
        ("opaque.png", paint((9, 9, 9, 255), (0, 0, 0, 255)), paint(9)),
    ],
)
def test_maps_are_scaled_by_their_type_and_never_stretched(tmp_path, name, pixels, expected):
    assert np.array_equal(read_map(save(tmp_path / name, pixels)), expected)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("heat.png", paint((255, 0, 0), (0, 0, 255))),
        ("logits.tif", paint(4, -4, np.float32)),
        ("scores.tif", paint(4.5, dtype=np.float32)),
    ],
)
def test_maps_that_are_not_probabilities_are_refused(tmp_path, name, pixels):
    with pytest.raises(PolyplabError, match=name):
        read_map(save(tmp_path / name, pixels))


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".webp", ".bmp", ".gif"])
@pytest.mark.parametrize("kept", [0, 0.002, 0.5, 0.95])
def test_a_cut_off_file_gives_one_line_and_no_other_output(tmp_path, capfd, suffix, kept):
    path = save(tmp_path / f"cut{suffix}", FRAME)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(PolyplabError, match=f"cut{suffix}") as raised:
        read_image(path)
    assert "\n" not in str(raised.value)
    assert capfd.readouterr().err == ""


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9_000, 12_000, 60_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    data = save(tmp_path / "huge.png", GREY).read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    checksum = struct.pack(">I", zlib.crc32(header))
    (tmp_path / "huge.png").write_bytes(data[:12] + header + checksum + data[33:])
    with pytest.raises(PolyplabError, match="limit of 64,000,000 pixels"):
        read_map(tmp_path / "huge.png")


def test_a_stack_of_frames_is_refused(tmp_path):
    with pytest.raises(PolyplabError, match="5 frames"):
        read_mask(save(tmp_path / "stack.tif", np.stack([GREY] * 5)))


SHAPES = st.tuples(st.integers(1, 12), st.integers(1, 12))


@given(grey=arrays(np.uint8, SHAPES), mask=arrays(bool, SHAPES), value=st.integers(1, 255))
def test_what_is_written_is_read_back(tmp_path_factory, grey, mask, value):
    path = tmp_path_factory.getbasetemp() / "written.png"
    write_png(path, grey)
    assert np.array_equal(read_map(path), grey)
    write_png(path, colour := np.dstack([grey, ~grey, grey // 2]))
    assert np.array_equal(read_image(path), colour)
    mask[0, 0] = False  # an area that holds all four corners would be the background
    write_png(path, mask * np.uint8(value))
    assert np.array_equal(read_mask(path), mask)


def test_the_originals_read_like_their_lossless_copies(real_data):
    raw = real_data / "as-distributed"
    if not raw.is_dir():
        pytest.skip("needs the files in their distributed form")
    for dataset, number, image, mask in [
        ("CVC-ClinicDB", 14, "Original/14.tif", "Ground Truth/14.tif"),
        ("CVC-ColonDB", 80, "80.tif", "p80.tiff"),
    ]:
        copy = cv2.imread(str(real_data / dataset / f"images/{number}.webp"))[..., ::-1]
        assert np.array_equal(read_image(raw / dataset / image), copy)
        copy = cv2.imread(str(real_data / dataset / f"masks/{number}.png"), cv2.IMREAD_GRAYSCALE)
        assert np.array_equal(read_mask(raw / dataset / mask), copy > 128)
    for path in (raw / "NeoPolyp/train_gt").iterdir():
        binary = read_mask(real_data / "NeoPolyp-val/masks" / f"{path.stem}.png")
        assert read_mask(path).mean() == pytest.approx(binary.mean(), rel=0.01)
