"""From a file to its pixels as a viewer would show them, at the file's own bit depth."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from polyplab.errors import PolyplabError

if TYPE_CHECKING:
    from tifffile import TiffPage

MAX_PIXELS = 64_000_000  # 4K has 8 million, 8K has 33 million
APPLIED_ORIENTATION = "Applied orientation"  # the key of a PNG text that `write_png` adds
WHITES = (255, 1023, 4095, 16383, 65535)  # cameras put 10, 12 or 14 bits into 16-bit files
_TOO_LARGE = f"the image is past the limit of {MAX_PIXELS:,} pixels"
_PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "WEBP", "AVIF", "JPEG2000", "TGA")
# EXIF orientation -> (mirror first, then this many quarter turns anticlockwise)
_TURNS = {2: (1, 0), 3: (0, 2), 4: (1, 2), 5: (1, 1), 6: (0, 3), 7: (1, 3), 8: (0, 1)}

# Both would print beside the one-line error that the same file gets below.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class Header(NamedTuple):
    shape: tuple[int, ...]  # (H, W) as stored
    orientation: int = 1  # the EXIF tag, where 1 means that the stored pixels are upright
    lossy: bool = False  # whether the format adds compression noise
    applied: int = 1  # for our own maps and masks, the EXIF tag of the frame they were made from

    @property
    def turned_by(self) -> int:
        return max(self.orientation, self.applied)

    @property
    def upright(self) -> tuple[int, ...]:
        """(H, W) after the file's own rotation."""
        return self.shape[::-1] if self.orientation > 4 else self.shape


class Picture(NamedTuple):
    colour: np.ndarray  # (H, W) grey or (H, W, 3) RGB
    alpha: np.ndarray | None  # (H, W)
    header: Header


def read_image(path: str | Path) -> np.ndarray:
    """A frame as upright uint8 RGB of shape (H, W, 3). Alpha is dropped."""
    with naming(path):
        colour = eight_bit(decode(Path(path)).colour)
    return colour if colour.ndim == 3 else cv2.cvtColor(colour, cv2.COLOR_GRAY2RGB)


def decode(path: Path) -> Picture:
    """Decode a file and turn it upright."""
    with _open(path) as (header, load):
        pixels = turn(load(), header.orientation)
    channels = pixels.shape[2] if pixels.ndim == 3 else 0
    alpha = np.ascontiguousarray(pixels[..., -1]) if channels in (2, 4) else None
    if channels:
        pixels = pixels[..., :3] if channels > 2 else pixels[..., 0]
    return Picture(np.ascontiguousarray(pixels), alpha, header)


def read_header(path: Path) -> Header:
    with _open(path) as (header, _):
        return header


def turn(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF orientation."""
    if orientation not in _TURNS:
        return pixels
    mirror, quarter_turns = _TURNS[orientation]
    return np.ascontiguousarray(np.rot90(pixels[:, ::-1] if mirror else pixels, quarter_turns))


def eight_bit(pixels: np.ndarray, white: int | None = None) -> np.ndarray:
    """Scale `white` to 255. By default it is 1 for fractions, else the smallest depth that fits."""
    if pixels.dtype == np.uint8:
        return pixels
    low, high = float(pixels.min()), float(pixels.max())
    if not (low >= -0.001 and high <= 65535):  # NaN fails this too
        raise ValueError(f"values run from {low:g} to {high:g}; expected 0 to 1, 255 or 65535")
    if pixels.dtype.kind in "fb" and high <= 1.001:
        white = 1
    white = white or white_for(high)
    return np.rint(pixels.astype(np.float32) * (255 / white)).astype(np.uint8)


def white_for(peak: float) -> int:
    """White in the smallest bit depth that holds `peak`."""
    return next((white for white in WHITES if peak <= white), WHITES[-1])


@contextmanager
def naming(path: str | Path) -> Iterator[None]:
    """Turn a ValueError about some pixels into an error that names their file."""
    try:
        yield
    except ValueError as error:
        raise PolyplabError(f"{path}: {error}") from None


Opened = tuple[Header, Callable[[], np.ndarray]]  # the function decodes the pixels


@contextmanager
def _open(path: Path) -> Iterator[Opened]:
    try:
        with ExitStack() as files:
            yield _open_array(path) if path.suffix.lower() == ".npy" else _open_image(path, files)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise PolyplabError(f"{path}: {_TOO_LARGE}") from None
    except Exception as error:  # each codec has its own exceptions for a damaged file
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise PolyplabError(f"{path}: cannot be read: {reason}") from error


def _check_size(height: int, width: int, frames: int = 1) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"at {width}x{height}, {_TOO_LARGE}")
    if frames > 1:
        raise ValueError(f"it holds {frames} frames; save one file for each")


def _open_array(path: Path) -> Opened:
    array: np.ndarray = np.lib.format.open_memmap(path, "r")  # reads no pixels, and no pickles
    while array.ndim > 2 and 1 in array.shape:
        array = array.squeeze(array.shape.index(1))
    is_picture = array.ndim == 2 or array.shape[2:] == (3,)
    if not is_picture or not array.size or array.dtype.kind not in "buif":
        raise ValueError(f"it holds {array.dtype} {array.shape}; save numbers of shape (H, W)")
    _check_size(array.shape[0], array.shape[1])
    return Header(array.shape[:2]), lambda: np.array(array, array.dtype.newbyteorder("="))


def _open_image(path: Path, files: ExitStack) -> Opened:
    try:
        image = files.enter_context(Image.open(path, formats=_PILLOW_FORMATS))
    except UnidentifiedImageError:
        return _open_tiff(path, files)
    jpeg = image.format in ("JPEG", "MPO")  # an MPO's further frames are a camera's previews
    _check_size(image.height, image.width, 1 if jpeg else getattr(image, "n_frames", 1))
    layout: Any = image.tile[0].args if image.tile else None  # how Pillow will unpack the rows
    # Before 13.1, Pillow takes an 8-bit BMP with a black and white palette for a 1-bit one.
    if image.format == "BMP" and layout[0] == "1" and layout[1] > image.width / 8 + 4:
        raise ValueError("this version of Pillow would misread its palette; save it as PNG")
    exif = Image.Image.getexif(image)  # a PNG's own `getexif` would decode all its pixels
    orientation = exif.get(ExifTags.Base.Orientation)
    header = Header(
        (image.height, image.width),
        orientation if orientation in _TURNS else 1,
        lossy=jpeg or image.format == "AVIF",
        applied=int(image.info.get(APPLIED_ORIENTATION, 1)),
    )
    if image.format == "PNG" and layout in ("RGB;16B", "RGBA;16B", "LA;16B"):
        from imagecodecs import png_decode  # Pillow keeps only the high byte of 16-bit colour

        return header, lambda: png_decode(path.read_bytes())
    return header, lambda: np.array(_grey_or_rgb(image))


def _grey_or_rgb(image: Image.Image) -> Image.Image:
    """Resolve palettes, CMYK and the like, and keep any alpha."""
    if image.mode.startswith(("I", "F")) or image.mode in ("1", "L", "LA", "RGB", "RGBA"):
        return image
    if image.mode == "P" and not image.has_transparency_data and not any(image.getpalette() or []):
        return Image.fromarray(np.array(image))  # labels that were saved without their colours
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def _open_tiff(path: Path, files: ExitStack) -> Opened:
    import tifffile  # slow to import, and most folders hold no TIFF

    try:
        file = files.enter_context(tifffile.TiffFile(path))
        pages = [p for p in file.pages if isinstance(p, tifffile.TiffPage) and not p.is_reduced]
        page = pages[0]
    except (tifffile.TiffFileError, IndexError):
        raise ValueError("it is damaged, or not an image in a known format such as PNG") from None
    _check_size(page.imagelength, page.imagewidth, len(pages) * page.imagedepth)
    _check_size(page.tilelength, page.tilewidth, page.tiledepth)
    if page.samplesperpixel > 4:
        raise ValueError(f"it has {page.samplesperpixel} channels")
    if np.add(page.dataoffsets, page.databytecounts).max() > file.filehandle.size:
        raise ValueError("the file is cut off")
    lossy = "JPEG" in tifffile.COMPRESSION(page.compression).name
    space = tifffile.PHOTOMETRIC(page.photometric).name
    orientation = int(page.tags.valueof("Orientation", 1))
    shape = (page.imagelength, page.imagewidth)
    header = Header(shape, orientation if orientation in _TURNS else 1, lossy)
    return header, lambda: _tiff_pixels(page, "RGB" if space == "YCBCR" and lossy else space)


def _tiff_pixels(page: "TiffPage", space: str) -> np.ndarray:
    """Three samples a pixel are colour even if tagged as grey, as CVC-ClinicDB's frames are."""
    pixels = page.asarray()
    if page.axes.startswith("S"):
        pixels = np.moveaxis(pixels, 0, -1)
    if space in ("MINISBLACK", "RGB"):
        return pixels
    if space == "MINISWHITE" and pixels.dtype == bool:
        # tifffile tags the boolean arrays it saves this way, and there True is meant as white.
        return pixels if page.is_shaped else ~pixels
    if space == "MINISWHITE" and pixels.dtype.kind == "u":
        return (2**page.bitspersample - 1) - pixels
    if space == "PALETTE" and page.colormap is not None:
        palette = page.colormap >> 8 if page.colormap.max() > 255 else page.colormap
        return palette.T.astype(np.uint8)[pixels.astype(np.intp)] if palette.any() else pixels
    if space == "SEPARATED" and pixels.dtype == np.uint8:
        return np.array(
            Image.frombytes("CMYK", pixels.shape[1::-1], pixels.tobytes()).convert("RGB")
        )
    raise ValueError(f"its colour space is {space}; save it as RGB or grey")
