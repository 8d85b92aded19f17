"""Decoding photo files to upright 8-bit sRGB arrays, and encoding the pictures that crackgauge writes."""

import io
import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TypeGuard, TypeVar

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, JpegImagePlugin, UnidentifiedImageError

from crackgauge.errors import PhotoError
from crackgauge.photos.colour import bits_in_use, gamma_profile, to_srgb
from crackgauge.photos.folders import FORMATS_READ, HEIC_SUFFIXES, RAW_SUFFIXES, page_name, page_number
from crackgauge.storage import write_bytes

if TYPE_CHECKING:
    from crackgauge.photos.tiff import TiffImage

Item = TypeVar("Item")

MAX_MEGAPIXELS, MAX_SIDE_PX = 400, 200_000
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "AVIF")  # Pillow knows many more, and runs other programs for some
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_JPEG_END, _JPEG_SCAN = b"\xff\xd9", b"\xff\xda"
# Between them, the decoders raise all of these on a damaged file.
_DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, ArithmeticError, struct.error)
_STRIP_PX = 500_000
_FRAMES_SAMPLED = 5
Image.MAX_IMAGE_PIXELS = None  # Pillow's own limit is below an orthophoto, so `open_photo` applies ours


@dataclass(frozen=True, eq=False)
class StoredPixels:
    """A photo's upright pixels with the values that its file stores, and what is needed to interpret them.

    Attributes:
        colours: Integers of shape (rows, columns, bands), with one band for grey, three for RGB or four for CMYK.
        profile: The ICC profile.
        declared_bits: The bit depth, if the file declares it.
        is_inverted: Whether zero stands for white.
        alpha: A TIFF's last band, if it has more than its colours. GDAL does not always label it as alpha.
        no_data_value: The value that marks where a GeoTIFF shows nothing.
    """

    colours: np.ndarray
    profile: bytes | None = None
    declared_bits: int | None = None
    is_inverted: bool = False
    alpha: np.ndarray | None = None
    no_data_value: int | None = None

    def bit_depth(self) -> int:
        """Return the declared bit depth, or else the one that the range of values shows."""
        return self.declared_bits or bits_in_use(self.colours, self.no_data_value)

    def to_rgb(self, bits: int | None = None) -> np.ndarray:
        """Return 8-bit sRGB. `bits` replaces the bit depth of a 16-bit file that does not declare one."""
        is_open = self.colours.dtype.itemsize > 1 and not self.declared_bits
        return to_srgb(self.colours, bits if bits and is_open else self.bit_depth(), self.profile, self.is_inverted)


@contextmanager
def open_photo(source: Path | bytes, name: str) -> Iterator[Image.Image]:
    """Open a photo and read its header, without decoding its pixels. The format is told by content, not by name.

    Args:
        source: The file, or its bytes.
        name: The photo's name, for messages. A name such as `scan.tif (page 2)` selects that page of a TIFF.

    Raises:
        PhotoError: If the file is not a photo that can be read, or is too large.
    """
    suffix = Path(name).suffix.lower()
    if suffix in RAW_SUFFIXES:
        raise PhotoError(f"{name} is a camera's raw file, which is not read. Export it as a JPEG or TIFF.")
    with ExitStack() as opened:
        try:
            file: BinaryIO = opened.enter_context(source.open("rb")) if isinstance(source, Path) else io.BytesIO(source)
            image = opened.enter_context(closing(_open_image(file, name)))
        except UnidentifiedImageError:
            if suffix in HEIC_SUFFIXES and "HEIF" not in _formats():
                raise PhotoError('HEIC photos need the heic extra. Run: pip install "crackgauge[heic]"') from None
            raise PhotoError(f"{name} is not a photo that can be read. {FORMATS_READ} Copy or save it again.") from None
        except _DECODING_ERRORS as error:
            raise PhotoError(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
        if image.width * image.height > MAX_MEGAPIXELS * 1e6:
            raise PhotoError(f"{name} has over {MAX_MEGAPIXELS} megapixels. Cut it into parts.")
        if max(image.size) > MAX_SIDE_PX:
            raise PhotoError(f"{name} has a side of over {MAX_SIDE_PX:,} pixels. Cut it into parts.")
        yield image


def is_tiff(image: Image.Image) -> TypeGuard["TiffImage"]:
    """Return whether `open_photo` opened this image as a `TiffImage`."""
    return hasattr(image, "read_samples")


def page_names(path: Path, name: str) -> list[str]:
    """Return a name for each page of a TIFF, to be given to `open_photo`. Any other file gives only `name`."""
    with suppress(PhotoError), open_photo(path, name) as image:
        if is_tiff(image):
            return [page_name(name, number) for number in range(1, image.count_pages() + 1)]
    return [name]


def upright_rgb(image: Image.Image, name: str, bits: int | None = None) -> np.ndarray:
    """Decode an opened photo to an 8-bit sRGB array of shape (rows, columns, 3), turned upright and without alpha.

    Args:
        image: The photo from `open_photo`.
        name: Its name, for messages.
        bits: The bit depth from `shared_bit_depth`, if the photo is a frame of a sequence.
    """
    return read_stored(image, name).to_rgb(bits)


def read_stored(image: Image.Image, name: str) -> StoredPixels:
    """Decode an opened photo to its stored values, without colour conversion. Raises `PhotoError` if it is cut off."""
    profile = image.info.get("icc_profile")
    with _decoding(name):
        if is_tiff(image):
            return _read_tiff(image, name)
        if _is_deep_png(image):
            return _read_deep_png(image)
        _load_upright(image)
    if image.mode.startswith("I;16"):  # a deep grey HEIC, which `convert` would clip to white
        return StoredPixels(np.asarray(image).astype(np.uint16)[..., None], profile, 16)
    mode = "L" if image.mode in ("1", "L", "LA") else "CMYK" if image.mode == "CMYK" and profile else "RGB"
    colours = np.empty((image.height, image.width, len(mode)), np.uint8)
    step = max(_STRIP_PX // image.width, 1)  # in strips, since Pillow would copy a whole photo twice more
    for top in range(0, image.height, step):
        strip = image.crop((0, top, image.width, min(top + step, image.height)))
        strip.info.pop("transparency", None)
        colours[top : top + step] = np.atleast_3d(np.asarray(strip if strip.mode == mode else strip.convert(mode)))
    return StoredPixels(colours, profile)


def shared_bit_depth(paths: Sequence[Path]) -> int | None:
    """Return one bit depth for a sequence of 16-bit frames, so that a dim frame is not brightened more than the rest.

    The result is the greatest depth among a few evenly spaced files and pages, or None if the frames have 8 bits.
    """
    depths = []
    for path in _evenly_spaced(paths):
        for name in _evenly_spaced(page_names(path, path.name)):
            with suppress(PhotoError), open_photo(path, name) as image:
                if image.page.bitspersample > 8 if is_tiff(image) else _is_deep_png(image):
                    depths.append(read_stored(image, name).bit_depth())
    return max(depths, default=None)


def decode_rgb(content: bytes, name: str) -> np.ndarray:
    """Decode a photo file's bytes to an upright 8-bit sRGB array of shape (rows, columns, 3)."""
    with open_photo(content, name) as image:
        return upright_rgb(image, name)


def decode_channels(content: bytes, name: str) -> np.ndarray:
    """Decode a mask or a four-channel PNG, turned upright but with every channel's values as they are stored."""
    with open_photo(content, name) as image, _decoding(name):
        if not is_tiff(image):
            _load_upright(image)
            return np.asarray(image)
        samples = _turn_upright(image.read_samples(), image)
        if image.is_inverted and image.page.bitspersample in (1, 8):
            samples = ~samples
        return np.ascontiguousarray(samples[..., 0] if samples.shape[2] == 1 else samples)


def reduced(pixels: np.ndarray, reduction: float) -> np.ndarray:
    """Return a copy of an image with sides `reduction` times shorter. An integer factor is much the fastest."""
    reduction = min(reduction, *pixels.shape[:2])
    return cv2.resize(pixels, None, fx=1 / reduction, fy=1 / reduction, interpolation=cv2.INTER_AREA)


def encode(pixels: np.ndarray, suffix: str, jpeg_quality: int = 85) -> bytes:
    """Encode an 8-bit grey, RGB or RGBA array as a `.png` or `.jpg` file with no metadata."""
    if pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
    options = [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality] if suffix == ".jpg" else []
    return cv2.imencode(suffix, pixels, options)[1].tobytes()


def write_image(path: Path, pixels: np.ndarray) -> None:
    """Write an array atomically, in the format that the path's suffix names."""
    write_bytes(path, encode(pixels, path.suffix))


def _evenly_spaced(items: Sequence[Item]) -> list[Item]:
    return [items[index] for index in np.linspace(0, len(items) - 1, min(_FRAMES_SAMPLED, len(items)), dtype=int)]


@cache
def _formats() -> tuple[str, ...]:
    """Return the formats that Pillow may open, which include HEIC if its plugin is installed."""
    if not find_spec("pillow_heif"):
        return _FORMATS
    import pillow_heif

    pillow_heif.register_heif_opener()
    return (*_FORMATS, "HEIF")


def _open_image(file: BinaryIO, name: str) -> Image.Image:
    signature = file.read(4)
    file.seek(0)
    if signature not in _TIFF_SIGNATURES:
        return Image.open(file, formats=_formats())
    from crackgauge.photos.tiff import TiffImage

    return TiffImage(file, name, page_number(name))


@contextmanager
def _decoding(name: str) -> Iterator[None]:
    try:
        yield
    except _DECODING_ERRORS as error:
        raise PhotoError(f"{name} is cut off or damaged ({error}). Copy it again.") from None


def _load_upright(image: Image.Image) -> None:
    # An interrupted copy leaves a JPEG that ends in zeros, and those decode without complaint.
    if isinstance(image, JpegImagePlugin.JpegImageFile) and image.fp:
        image.fp.seek(-16, io.SEEK_END)
        if not any(image.fp.read()):
            content = _file_content(image)
            if content.rfind(_JPEG_END) < content.rfind(_JPEG_SCAN):
                raise EOFError("it ends in zeros")
    ImageOps.exif_transpose(image, in_place=True)


def _file_content(image: Image.Image) -> bytes:
    file = image.fp  # type: ignore[attr-defined]
    file.seek(0)
    return file.read()


def _turn_upright(samples: np.ndarray, image: Image.Image) -> np.ndarray:
    """Apply the image's EXIF orientation to an array that Pillow did not decode."""
    orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    turned = samples.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else samples
    return turned[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _is_deep_png(image: Image.Image) -> bool:
    return image.format == "PNG" and any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))


def _read_deep_png(image: Image.Image) -> StoredPixels:
    """Decode a 16-bit PNG, of whose colours Pillow would keep only the upper 8 bits."""
    import imagecodecs

    samples = _turn_upright(np.atleast_3d(imagecodecs.png_decode(_file_content(image))), image)
    profile, gamma = image.info.get("icc_profile"), image.info.get("gamma")
    if not profile and gamma and "srgb" not in image.info and abs(gamma * 2.2 - 1) > 0.02:
        profile = gamma_profile(1 / gamma)
    return StoredPixels(samples[..., : 3 if samples.shape[2] >= 3 else 1], profile)


def _read_tiff(image: "TiffImage", name: str) -> StoredPixels:
    if image.page.dtype is None or image.page.dtype.kind not in "bui" or image.page.dtype.itemsize > 2:
        raise PhotoError(f"{name} holds floating-point or 32-bit values of unknown range. Save it with 8 or 16 bits.")
    samples, bands = _turn_upright(image.read_samples(), image), len(image.mode)
    if image.mode == "P":
        indices = samples[..., 0].astype(np.uint16)
        return StoredPixels(
            image.read_palette()[indices], image.info["icc_profile"], alpha=indices != image.no_data_value
        )
    return StoredPixels(
        samples[..., :bands],
        image.info["icc_profile"],
        image.declared_bits,
        image.is_inverted,
        samples[..., -1] if samples.shape[2] > bands else None,
        image.no_data_value,
    )
