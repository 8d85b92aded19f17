"""Reading TIFF pages through tifffile, which knows the layouts and codecs of GDAL and of laboratory cameras.

Import this module only for a TIFF, because tifffile is slow to load.
"""

import logging
import re
import struct
from collections.abc import Iterator
from itertools import islice
from typing import IO

import imagecodecs
import numpy as np
import tifffile
from PIL import Image, ImageFile
from tifffile import COMPRESSION, PHOTOMETRIC

from crackgauge.errors import PhotoError

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # a fault that matters is raised, and then names the file

_MODES: dict[int, str] = {
    PHOTOMETRIC.MINISWHITE: "L",
    PHOTOMETRIC.MINISBLACK: "L",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.YCBCR: "RGB",
    PHOTOMETRIC.CIELAB: "RGB",
    PHOTOMETRIC.PALETTE: "P",
    PHOTOMETRIC.SEPARATED: "CMYK",
}


class TiffImage(ImageFile.ImageFile):
    """One page of a TIFF as a Pillow image. Overviews, thumbnails and masks do not count as pages.

    Attributes:
        page: The page as tifffile reads it.
        is_inverted: Whether zero stands for white.
    """

    format = "TIFF"

    def __init__(self, file: IO[bytes], name: str, page_number: int = 1) -> None:
        self._source, self._name, self._page_number = file, name, page_number
        super().__init__(file)

    def _open(self) -> None:
        self._file = tifffile.TiffFile(self._source)
        page = next(islice(self._pages(), self._page_number - 1, None), None)
        if page is None:
            raise PhotoError(f"{self._name} cannot be read: the file has no such page. It may be cut off.")
        self.page = page
        # Raw files are TIFFs whose first page is only a small preview.
        if page.is_dng or (page.is_reduced and page.subifds):
            raise PhotoError(f"{self._name} is a camera's raw file, which is not read. Export it as a JPEG or TIFF.")
        self._size, self._mode = (page.imagewidth, page.imagelength), _MODES.get(page.photometric, "RGB")
        if self._mode == "L" and page.samplesperpixel >= 3:  # GDAL calls 16-bit RGB grey with further bands
            self._mode = "RGB"
        self.is_inverted = page.photometric == PHOTOMETRIC.MINISWHITE
        self.info |= {"icc_profile": page.iccprofile, "xmp": page.tags.valueof("XMP")}
        exif = self.getexif()
        exif.bigtiff, exif.endian = page.parent.is_bigtiff, page.parent.byteorder
        exif.load_from_fp(self._source, page.offset)

    def _pages(self) -> Iterator[tifffile.TiffPage]:
        pages = (page.aspage() for page in self._file.pages)
        return (page for index, page in enumerate(pages) if not (index and (page.is_reduced or page.is_mask)))

    def count_pages(self) -> int:
        """Return the number of pages. A truncated file gets one extra, so that reading that page reports the damage."""
        count, file = 0, self._file
        try:
            for _ in self._pages():
                count += 1
            file.filehandle.seek(file.pages.next_page_offset or 0)
            return count + (file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize))
        except (ValueError, IndexError, TypeError, struct.error):
            return count + 1

    @property
    def declared_bits(self) -> int | None:
        """The bits per sample that the file says it uses, or None if it may use fewer than it stores."""
        page = self.page
        if page.photometric == PHOTOMETRIC.CIELAB:  # `read_samples` converts it
            return 8
        if page.bitspersample < 16:
            return page.bitspersample
        for tag in ("MaxSampleValue", "SMaxSampleValue"):
            greatest = int(np.max(page.tags.valueof(tag, 0)))
            if 255 < greatest < 65535 and (greatest + 1).bit_count() == 1:
                return greatest.bit_length()
        found = re.search(r'SignificantBits="(9|1[0-5])"', page.description)  # OME-TIFF, from microscopes
        return int(found[1]) if found else None

    @property
    def no_data_value(self) -> int | None:
        """The stored value that marks where a GeoTIFF shows nothing, if the file declares one."""
        text = str(self.page.tags.valueof("GDAL_NODATA", "")).strip("\0 ")
        return int(text) if re.fullmatch(r"-?\d+", text) else None

    def read_samples(self) -> np.ndarray:
        """Return the stored values with shape (rows, columns, bands), not turned upright."""
        page = self.page
        if page.photometric not in _MODES:
            space = getattr(page.photometric, "name", page.photometric)
            raise PhotoError(f"{self._name} is in the colour space {space}, which is not read. Save it as RGB.")
        if page.compression not in tifffile.TIFF.DECOMPRESSORS or page.imagedepth > 1:
            raise PhotoError(f"{self._name} is compressed in a way that is not read. Save it by Deflate or LZW.")
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > page.parent.filehandle.size:
            raise EOFError("it ends before its last pixels")
        if page.photometric == PHOTOMETRIC.YCBCR and page.compression != COMPRESSION.JPEG:
            self._file.filehandle.seek(0)  # tifffile converts YCbCr only within JPEG, so libtiff does it here
            return imagecodecs.tiff_decode(self._file.filehandle.read(), index=page.index, asrgb=True)[..., :3]
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        samples = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
        if page.photometric == PHOTOMETRIC.CIELAB:
            lab = (samples[..., :3] >> (page.bitspersample - 8)).astype(np.uint8)
            return np.asarray(Image.frombytes("LAB", self.size, lab.tobytes()).convert("RGB"))
        return samples

    def read_mask(self) -> np.ndarray | None:
        """Return GDAL's mask of the page, which is zero where there is no data, or None if the file has none."""
        pages = (page.aspage() for page in self._file.pages)
        return next((page.asarray() for page in pages if page.is_mask and page.shape == self.size[::-1]), None)

    def read_palette(self) -> np.ndarray:
        """Return a paletted page's colours as (N, 3) bytes."""
        colours = np.asarray(self.page.colormap).T
        return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)

    def load(self) -> "Image.core.PixelAccess | None":
        """Decode a paletted page for Pillow's own methods. Read other pages with `read_samples`."""
        if self._im is None:
            self.im = Image.frombytes(self.mode, self.size, self.read_samples().astype(np.uint8).tobytes()).im
            if self.mode == "P":
                self.putpalette(self.read_palette().tobytes())
        return Image.Image.load(self)
