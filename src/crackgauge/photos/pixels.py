"""Decodes photos to upright 8-bit RGB, and encodes what we write."""

import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import Image, ImageOps, JpegImagePlugin, TiffImagePlugin, UnidentifiedImageError

from crackgauge.errors import PhotoError
from crackgauge.photos.folders import HEIC_SUFFIXES
from crackgauge.storage import write_bytes

MAX_MEGAPIXELS, MAX_SIDE_PX = 400, 200_000
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "AVIF")  # Pillow knows many more, and runs other programs for some
_STRIP_PX = 500_000
_JPEG_END = b"\xff\xd9"
Image.MAX_IMAGE_PIXELS = None  # Pillow's own limit is below an orthophoto; `open_photo` applies ours
TiffImagePlugin.READ_LIBTIFF = True  # Pillow's own reader scrambles 16-bit bands that are stored one after another
# GDAL calls three 16-bit bands grey with two more beside it, unless it is told that they are RGB.
TiffImagePlugin.OPEN_INFO[b"II", 1, (1,), 1, (16, 16, 16), (0, 0)] = ("RGB", "RGB;16L")


@cache
def _formats() -> tuple[str, ...]:
    """Those that are read, whatever a file is called: a phone's HEIC often arrives as a .jpg."""
    if not find_spec("pillow_heif"):
        return _FORMATS
    import pillow_heif

    pillow_heif.register_heif_opener()
    return (*_FORMATS, "HEIF")


@contextmanager
def open_photo(source: Path | bytes, name: str) -> Iterator[Image.Image]:
    """The photo with its header read and its pixels not yet decoded. Leaving the block frees Pillow's copy of them."""
    with ExitStack() as opened:
        try:
            # Never the path itself: Pillow would map the file into memory, which scrambles a turned TIFF.
            file: BinaryIO = opened.enter_context(source.open("rb")) if isinstance(source, Path) else io.BytesIO(source)
            image = opened.enter_context(closing(Image.open(file, formats=_formats())))
        except UnidentifiedImageError:
            if Path(name).suffix.lower() in HEIC_SUFFIXES and "HEIF" not in _formats():
                raise PhotoError('HEIC photos need the heic extra. Run: pip install "crackgauge[heic]"') from None
            raise PhotoError(f"{name} is not a photo in a known format, or is damaged.") from None
        except (OSError, ValueError) as error:
            raise PhotoError(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
        if image.width * image.height > MAX_MEGAPIXELS * 1e6:
            raise PhotoError(f"{name} has over {MAX_MEGAPIXELS} megapixels. Cut it into parts.")
        if max(image.size) > MAX_SIDE_PX:
            raise PhotoError(f"{name} has a side of over {MAX_SIDE_PX:,} pixels. Cut it into parts.")
        if sys.platform == "win32" and image.info.get("compression") == "zstd":  # Pillow's wheel there lacks it
            raise PhotoError(f"{name} is compressed by ZSTD, which is not read on Windows. Save it by Deflate or LZW.")
        yield image


def _lacks_its_end(image: Image.Image) -> bool:
    """An interrupted copy leaves a JPEG that ends in zeros, and those decode without complaint."""
    if not isinstance(image, JpegImagePlugin.JpegImageFile) or image.fp is None:
        return False
    image.fp.seek(-16, io.SEEK_END)
    if any(image.fp.read()):
        return False
    image.fp.seek(0)
    content = image.fp.read()
    return content.rfind(_JPEG_END) < content.rfind(b"\xff\xda")  # its last scan


def _load_upright(image: Image.Image, name: str) -> None:
    try:
        if _lacks_its_end(image):
            raise EOFError("it ends in zeros")
        ImageOps.exif_transpose(image, in_place=True)
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise PhotoError(f"{name} is cut off or damaged ({error}). Copy it again.") from None


def upright_rgb(image: Image.Image, name: str) -> np.ndarray:
    """(rows, columns, 3) bytes. Alpha is dropped, so a photo's own is never taken for a probability map."""
    _load_upright(image, name)
    if image.mode in ("I", "F"):
        raise PhotoError(f"{name} holds 32-bit values of unknown range. Save it with 8 or 16 bits.")
    rgb = np.empty((image.height, image.width, 3), np.uint8)
    step = max(_STRIP_PX // image.width, 1)  # taken whole, Pillow would make two more copies
    for top in range(0, image.height, step):
        strip = image.crop((0, top, image.width, min(top + step, image.height)))
        if strip.mode.startswith("I;16"):  # `convert` would clip these to white
            rgb[top : top + step] = as_rgb(np.asarray(strip).astype(np.uint16))
        else:
            strip.info.pop("transparency", None)
            rgb[top : top + step] = np.asarray(strip if strip.mode == "RGB" else strip.convert("RGB"))
    return rgb


def as_rgb(pixels: np.ndarray) -> np.ndarray:
    """A grey, RGB or RGBA array of 8 or 16 bits as 8-bit RGB."""
    is_image = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (1, 3, 4))
    if not is_image or not pixels.size or pixels.dtype not in (np.uint8, np.uint16):
        raise PhotoError(
            "A photo must be a uint8 or uint16 array of shape (rows, columns) or (rows, columns, 3), "
            f"not {pixels.dtype} of shape {pixels.shape}."
        )
    if pixels.dtype == np.uint16:
        pixels = (pixels >> 8).astype(np.uint8)
    pixels = np.atleast_3d(pixels)
    return pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else np.ascontiguousarray(pixels[..., :3])


def reduced(pixels: np.ndarray, reduction: float) -> np.ndarray:
    """A copy that is `reduction` times smaller. OpenCV averages by a whole number far sooner than by any other."""
    reduction = min(reduction, *pixels.shape[:2])
    return cv2.resize(pixels, None, fx=1 / reduction, fy=1 / reduction, interpolation=cv2.INTER_AREA)


def decode_rgb(content: bytes, name: str) -> np.ndarray:
    with open_photo(content, name) as image:
        return upright_rgb(image, name)


def decode_channels(content: bytes, name: str) -> np.ndarray:
    """A mask or a four-channel PNG, upright, with its values as stored."""
    with open_photo(content, name) as image:
        _load_upright(image, name)
        return np.asarray(image)


def encode(pixels: np.ndarray, suffix: str, jpeg_quality: int = 85) -> bytes:
    """Grey, RGB or RGBA bytes as a `.png` or `.jpg`, with no metadata."""
    if pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
    options = [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality] if suffix == ".jpg" else []
    return cv2.imencode(suffix, pixels, options)[1].tobytes()


def write_image(path: Path, pixels: np.ndarray) -> None:
    write_bytes(path, encode(pixels, path.suffix))
