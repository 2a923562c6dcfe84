"""From a file to its pixels as a viewer would show them, at the file's own bit depth."""

import logging
import struct
import warnings
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from polyplab.errors import PolyplabError

if TYPE_CHECKING:
    from tifffile import TiffPage

MAX_PIXELS = 64_000_000  # 4K has 8 million, 8K has 33 million
_TOO_LARGE = f"the image is past the limit of {MAX_PIXELS:,} pixels"
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_JPEG_END = b"\xff\xd9"
# EXIF orientation -> (mirror first, then this many quarter turns anticlockwise)
_ORIENTATIONS = {2: (1, 0), 3: (0, 2), 4: (1, 2), 5: (1, 1), 6: (0, 3), 7: (1, 3), 8: (0, 1)}

# Both would print beside the one-line error that the same file gets below.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class Picture(NamedTuple):
    colour: np.ndarray  # (H, W) grey or (H, W, 3) RGB
    alpha: np.ndarray | None  # (H, W)
    lossy: bool  # whether the format adds compression noise


def decode(path: Path) -> Picture:
    """Decode a file by its content, whatever its extension says, and turn it upright."""
    try:
        data = path.read_bytes()
        if not data:
            raise ValueError("the file is empty")
        pixels, orientation, lossy = (_tiff if data.startswith(_TIFF) else _common)(data)
    except UnidentifiedImageError:
        raise PolyplabError(f"{path}: not an image in a known format; save it as PNG") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise PolyplabError(f"{path}: {_TOO_LARGE}") from None
    except Exception as error:  # each codec has its own exceptions for a damaged file
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise PolyplabError(f"{path}: cannot be read: {reason}") from error
    if orientation in _ORIENTATIONS:
        mirror, turns = _ORIENTATIONS[orientation]
        pixels = np.rot90(pixels[:, ::-1] if mirror else pixels, turns)
    channels = pixels.shape[2] if pixels.ndim == 3 else 0
    alpha = np.ascontiguousarray(pixels[..., -1]) if channels in (2, 4) else None
    if channels:
        pixels = pixels[..., :3] if channels > 2 else pixels[..., 0]
    return Picture(np.ascontiguousarray(pixels), alpha, lossy)


def _check_header(width: int, height: int, frames: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"at {width}x{height}, {_TOO_LARGE}")
    if frames > 1:
        raise ValueError(f"it holds {frames} frames; save one file for each")


def _common(data: bytes) -> tuple[np.ndarray, int, bool]:
    """Everything but TIFF, through Pillow, which notices a cut-off file and says so quietly."""
    with Image.open(BytesIO(data)) as image:
        jpeg = image.format in ("JPEG", "MPO")  # an MPO's further frames are a camera's previews
        _check_header(*image.size, 1 if jpeg else getattr(image, "n_frames", 1))
        if jpeg and image.mode in ("L", "RGB") and data.endswith(_JPEG_END):
            pixels = _opencv(data)  # twice as fast
        elif image.format == "PNG" and data[24] == 16 and image.mode in ("RGB", "RGBA"):
            image.load()
            pixels = _opencv(data)  # Pillow keeps only the high byte of 16-bit colour
        elif image.format == "BMP" and (indices := _bmp_indices(data, image)) is not None:
            pixels = indices
        else:
            pixels = np.array(_plain(image))
        lossy = jpeg or image.format == "AVIF" or (image.format == "WEBP" and b"VP8L" not in data)
        return pixels, image.getexif().get(ExifTags.Base.Orientation, 1), lossy


def _opencv(data: bytes) -> np.ndarray:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("the file is damaged")
    if pixels.ndim == 2:
        return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)


def _bmp_indices(data: bytes, image: Image.Image) -> np.ndarray | None:
    """The pixels of a BMP whose palette is missing, or is short and grey; else None.

    Pillow writes both and misreads both, so it is given the file with a palette that it keeps.
    """
    start, header = struct.unpack_from("<II", data, 10)
    if header < 40:
        return None
    bits, compression, colours = struct.unpack_from("<HI12xI", data, 28)
    end, rows = 14 + header, image.height * 4 * -(-image.width * bits // 32)
    missing = bits <= 8 and not compression and start == end and len(data) == end + rows
    if not (missing or (image.mode, bits) in (("1", 4), ("1", 8), ("L", 4))):
        return None
    palette = b"\1\0\0\0" * 2**bits
    whole = bytearray(data[:end] + palette + data[start:])
    struct.pack_into("<I", whole, 10, end + len(palette))
    struct.pack_into("<I", whole, 46, 2**bits)
    indices = np.array(Image.open(BytesIO(whole)))
    return indices > 0 if colours == 2 and not missing else indices  # two are black and white


def _plain(image: Image.Image) -> Image.Image:
    """Resolve palettes, CMYK and the like into grey or RGB, with or without alpha."""
    if image.mode.startswith(("I", "F")) or image.mode in ("1", "L", "LA", "RGB", "RGBA"):
        return image
    if image.mode == "P" and not image.has_transparency_data and not any(image.getpalette() or []):
        return Image.fromarray(np.array(image))  # labels that were saved without their colours
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def _tiff(data: bytes) -> tuple[np.ndarray, int, bool]:
    import tifffile  # slow to import, and most folders hold no TIFF

    with tifffile.TiffFile(BytesIO(data)) as file:
        pages = [p for p in file.pages if isinstance(p, tifffile.TiffPage) and not p.is_reduced]
        if not pages:
            raise ValueError("the file is cut off or damaged")
        page = pages[0]
        _check_header(page.imagewidth, page.imagelength, len(pages) * page.imagedepth)
        if page.samplesperpixel > 4:
            raise ValueError(f"it has {page.samplesperpixel} channels")
        if np.add(page.dataoffsets, page.databytecounts).max() > len(data):
            raise ValueError("the file is cut off")
        lossy = "JPEG" in tifffile.COMPRESSION(page.compression).name
        kind = tifffile.PHOTOMETRIC(page.photometric).name
        pixels = _tiff_pixels(page, "RGB" if kind == "YCBCR" and lossy else kind)
        return pixels, int(page.tags.valueof("Orientation", 1)), lossy


def _tiff_pixels(page: "TiffPage", kind: str) -> np.ndarray:
    """Three samples a pixel are colour even if tagged as grey, as CVC-ClinicDB's frames are."""
    pixels = page.asarray()
    if page.axes.startswith("S"):
        pixels = np.moveaxis(pixels, 0, -1)
    if kind in ("MINISBLACK", "RGB"):
        return pixels
    if kind == "MINISWHITE" and pixels.dtype == bool:
        # tifffile tags the boolean arrays it saves this way, and there True is meant as white.
        return pixels if page.is_shaped else ~pixels
    if kind == "MINISWHITE" and pixels.dtype.kind == "u":
        return (2**page.bitspersample - 1) - pixels
    if kind == "PALETTE" and page.colormap is not None:
        palette = page.colormap >> 8 if page.colormap.max() > 255 else page.colormap
        return palette.T.astype(np.uint8)[pixels.astype(np.intp)] if palette.any() else pixels
    if kind == "SEPARATED" and pixels.dtype == np.uint8:
        return np.array(_plain(Image.frombytes("CMYK", pixels.shape[1::-1], pixels.tobytes())))
    raise ValueError(f"its colour space is {kind}; save it as RGB or grey")
