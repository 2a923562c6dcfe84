"""From a file to its pixels as a viewer would show them, at the file's own bit depth."""

from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from polyplab.errors import PolyplabError

MAX_PIXELS = 64_000_000  # 4K has 8 million, 8K has 33 million
_TOO_LARGE = f"the image is past the limit of {MAX_PIXELS:,} pixels"
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PNG_END = b"IEND\xaeB`\x82"
# EXIF orientation -> (mirror first, then this many quarter turns anticlockwise)
_ORIENTATIONS = {2: (1, 0), 3: (0, 2), 4: (1, 2), 5: (1, 1), 6: (0, 3), 7: (1, 3), 8: (0, 1)}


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
    """Everything but TIFF. Pillow reports cut-off files, which OpenCV fills in with grey."""
    with Image.open(BytesIO(data)) as image:
        jpeg = image.format in ("JPEG", "MPO")  # an MPO's further frames are a camera's previews
        _check_header(*image.size, 1 if jpeg else getattr(image, "n_frames", 1))
        image.load()
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        lossy = jpeg or image.format == "AVIF" or (image.format == "WEBP" and b"VP8L" not in data)
        if image.format == "PNG" and data[24] == 16 and image.mode in ("RGB", "RGBA"):
            deep = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
            if deep is None:  # Pillow alone would keep only the high byte
                raise ValueError("the file is damaged")
            return deep[..., [2, 1, 0, 3][: deep.shape[2]]], orientation, lossy
        return np.array(_plain(image)), orientation, lossy


def _plain(image: Image.Image) -> Image.Image:
    """Resolve palettes, CMYK and the like into grey or RGB, with or without alpha."""
    if image.mode.startswith(("I", "F")) or image.mode in ("1", "L", "LA", "RGB", "RGBA"):
        return image
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def _tiff(data: bytes) -> tuple[np.ndarray, int, bool]:
    """Trust the samples over the tags: CVC-ClinicDB's colour frames are tagged as grey."""
    import tifffile  # slow to import, and most folders hold no TIFF

    with tifffile.TiffFile(BytesIO(data)) as file:
        pages = [page for page in file.pages if not page.keyframe.is_reduced]
        if not pages:
            raise ValueError("the file is cut off or damaged")
        page = pages[0].keyframe
        _check_header(page.imagewidth, page.imagelength, len(pages) * page.imagedepth)
        if page.samplesperpixel > 5:
            raise ValueError(f"it has {page.samplesperpixel} channels")
        ends = np.add(page.dataoffsets, page.databytecounts)
        if ends.max() > len(data):
            raise ValueError("the file is cut off")
        pixels = page.asarray()
        if page.axes.startswith("S"):
            pixels = np.moveaxis(pixels, 0, -1)
        kind = tifffile.PHOTOMETRIC(page.photometric).name
        lossy = page.compression in (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG)
        if kind == "PALETTE" and page.colormap is not None:
            pixels = page.colormap.T[pixels.astype(np.intp)]
            pixels = (pixels >> 8 if page.colormap.max() > 255 else pixels).astype(np.uint8)
        elif kind == "MINISWHITE" and pixels.dtype.kind in "ub":
            # tifffile tags every boolean array this way, and its users mean True as white
            pixels = pixels if page.is_shaped and pixels.dtype == bool else _invert(pixels, page)
        elif kind == "SEPARATED" and pixels.dtype == np.uint8:
            ink = pixels[..., :4]
            pixels = np.array(
                Image.frombytes("CMYK", ink.shape[1::-1], ink.tobytes()).convert("RGB")
            )
        elif kind not in ("MINISBLACK", "RGB") and not (kind == "YCBCR" and lossy):
            raise ValueError(f"its colour space is {kind}; save it as RGB or grey")
        return pixels, int(page.tags.valueof("Orientation", 1)), lossy


def _invert(pixels: np.ndarray, page) -> np.ndarray:
    return ~pixels if pixels.dtype == bool else (2**page.bitspersample - 1) - pixels
