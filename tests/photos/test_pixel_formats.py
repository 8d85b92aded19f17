"""Bit depths, colour profiles, TIFF pages, and the files that are passed over."""

import io
import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

from crackgauge.errors import PhotoError
from crackgauge.photos.colour import gamma_profile
from crackgauge.photos.folders import list_photos, passed_over, passed_over_warning
from crackgauge.photos.photo import Photo, read_header, read_photo
from crackgauge.photos.pixels import (
    decode_channels,
    decode_rgb,
    encode,
    open_photo,
    page_names,
    shared_bit_depth,
    upright_rgb,
)
from crackgauge.scale import ScaleRequest, plan_scales
from crackgauge.synthetic.camera import to_linear

P3_PRIMARIES = (0.68, 0.32, 1, 0.265, 0.69, 1, 0.15, 0.06, 1)


@pytest.fixture(scope="module")
def rgb(wall):
    return np.ascontiguousarray(wall.rgb[110:200, :130])


@pytest.fixture(scope="module")
def grey(rgb):
    return rgb[..., 1]


def tiff(pixels, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, **options)
    return file.getvalue()


def by_pillow(image, file_format, **options):
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def error(content, clean):
    """Return the greatest difference between a decoded file and the clean pixels."""
    return np.abs(decode_rgb(content, "a") - np.atleast_3d(clean).astype(int)).max()


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_fewer_bits_in_a_16_bit_file_or_array(rgb, grey, bits):
    for clean in (rgb, grey):
        deep = clean.astype(np.uint16) << (bits - 8)
        assert error(tiff(deep), clean) == error(encode(deep, ".png"), clean) == 0
        assert (Photo.of_array(deep).rgb == np.atleast_3d(clean)).all()


def test_a_hot_pixel_does_not_set_the_range(grey):
    deep = grey.astype(np.uint16) << 4
    deep[0, 0] = 65535
    assert np.array_equal(decode_rgb(tiff(deep), "a")[1:, :, 0], grey[1:])


@pytest.mark.parametrize(
    "declared", [{"extratags": [(281, "H", 1, 4095)]}, {"description": '<Pixels SignificantBits="12"/>'}]
)
def test_a_dim_photo_stays_dim_where_its_depth_is_declared(grey, declared):
    assert error(tiff((grey // 8).astype(np.uint16) << 4, metadata=None, **declared), grey // 8) == 0


def test_a_sequence_has_one_brightness_scale(tmp_path, grey):
    paths = [tmp_path / f"{number}.tif" for number in range(3)]
    for path, dimming in zip(paths, (8, 1, 8), strict=True):
        path.write_bytes(tiff((grey // dimming).astype(np.uint16) << 4))
    with open_photo(paths[0], "a") as image:
        assert np.array_equal(upright_rgb(image, "a", bits=shared_bit_depth(paths))[..., 0], grey // 8)
    tifffile.imwrite(paths[0], np.stack([tifffile.imread(path) for path in paths]), photometric="minisblack")
    assert shared_bit_depth(paths[:1]) == 12
    paths[0].write_bytes(tiff(grey))
    assert shared_bit_depth(paths[:1]) is None


def test_linear_light_is_turned_into_srgb(rgb, grey):
    linear_grey = imagecodecs.cms_profile("gray", gamma=1.0)
    for clean, profile in ((rgb, gamma_profile(1.0)), (grey, gamma_profile(1.0)), (grey, linear_grey)):
        light = np.rint(to_linear(clean) * 65535).astype(np.uint16)
        assert error(tiff(light, iccprofile=profile), clean) <= 1
        png, chunk = encode(light, ".png"), b"gAMA" + struct.pack(">I", 100_000)
        assert (
            error(png[:33] + struct.pack(">I", 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) + png[33:], clean) <= 1
        )


def test_an_8_bit_profile_is_applied(rgb):
    stored = Image.fromarray(np.rint(to_linear(rgb) ** (1 / 1.8) * 255).astype(np.uint8))
    assert error(by_pillow(stored, "PNG"), rgb) > 10
    assert error(by_pillow(stored, "PNG", icc_profile=gamma_profile(1.8)), rgb) <= 2


@pytest.mark.parametrize("file_format", ["JPEG", "PNG"])
def test_plain_files_decode_exactly_as_pillow_decodes_them(rgb, file_format):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    curve = np.rint(to_linear(np.arange(256, dtype=np.uint8)).ravel() * 65535).astype(np.uint16)
    p3 = imagecodecs.cms_profile("rgb", whitepoint=(0.3127, 0.329, 1), primaries=P3_PRIMARIES, transferfunction=curve)
    for mode in ("RGB", "L"):
        for profile in (None, srgb, p3, srgb[:100], b"nonsense"):
            content = by_pillow(Image.fromarray(rgb).convert(mode), file_format, icc_profile=profile)
            assert error(content, np.asarray(Image.open(io.BytesIO(content)).convert("RGB"))) == 0


@pytest.mark.parametrize("bits", [8, 12, 16])
def test_white_is_zero(grey, bits):
    stored = 255 - grey if bits == 8 else 2**bits - 1 - (grey.astype(np.uint16) << (bits - 8))
    assert error(tiff(stored, photometric="miniswhite"), grey) == 0


@pytest.mark.parametrize(("mode", "tolerance"), [("1", 0), ("YCbCr", 4), ("LAB", 0), ("LA", 0)])
def test_rare_tiff_colour_spaces(rgb, mode, tolerance):
    image = Image.fromarray(rgb).convert(mode)
    assert error(by_pillow(image, "TIFF"), np.asarray(image.convert("RGB"))) <= tolerance


def test_tiff_masks_keep_their_values_and_palette(grey):
    mask = (grey < 100).astype(np.uint8)
    assert np.array_equal(decode_channels(tiff(mask.astype(np.uint16) * 300), "a"), mask.astype(int) * 300)
    assert np.array_equal(
        decode_channels(by_pillow(Image.fromarray(mask > 0), "TIFF", compression="group4"), "a"), mask
    )
    paletted = Image.fromarray(mask)
    paletted.putpalette([0, 0, 0, 255, 0, 0])
    with open_photo(by_pillow(paletted, "TIFF"), "a") as image:
        upright = ImageOps.exif_transpose(image)
        assert np.array_equal(np.asarray(upright), mask) and upright.getpalette()[:6] == [0, 0, 0, 255, 0, 0]


@given(st.integers(1, 8))
def test_a_deep_png_is_turned_upright(grey, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    shallow, deep = (by_pillow(Image.fromarray(a), "PNG", exif=exif) for a in (grey, grey.astype(np.uint16) * 257))
    assert error(deep, decode_rgb(shallow, "a")) == 0


def test_every_page_of_a_tiff_but_no_overview(tmp_path, rgb):
    pages = [rgb, rgb[::-1], rgb[:50]]
    with tifffile.TiffWriter(path := tmp_path / "scan.tif") as file:
        for page in pages:
            file.write(page)
            file.write(cv2.pyrDown(page), subfiletype=1)
    names = page_names(path, "deck/scan.tif")
    assert names == ["deck/scan.tif", "deck/scan.tif (page 2)", "deck/scan.tif (page 3)"]
    assert all(np.array_equal(read_photo(path, name).rgb, page) for name, page in zip(names, pages, strict=True))
    with pytest.raises(PhotoError, match="no such page"):
        read_photo(path, "scan.tif (page 4)")
    (tmp_path / "scales.csv").write_text("file,mm_per_px\nscan.tif,0.1")
    plans = plan_scales(ScaleRequest(table=tmp_path / "scales.csv"), {name: read_header(path, name) for name in names})
    assert [len(plan.statements) for plan in plans.by_photo.values()] == [1, 1, 0]  # the last has another size


@given(share=st.floats(0, 0.95))
def test_a_cut_off_tiff_loses_no_page_silently(tmp_path_factory, grey, share):
    content = by_pillow(Image.fromarray(grey), "TIFF", save_all=True, append_images=[Image.fromarray(grey)] * 2)
    (path := tmp_path_factory.mktemp("cut") / "a.tif").write_bytes(content[: int(share * len(content))])
    with pytest.raises(PhotoError):
        read_photo(path, page_names(path, "a.tif")[-1])


def test_pictures_that_are_not_read_are_named(tmp_path, rgb):
    jpeg = encode(rgb, ".jpg")
    files = {"a.jpg": jpeg, "a.DNG": tiff(rgb), "b.gif": b"", "export": jpeg, "a.tif.ovr": tiff(rgb), "a.txt": b"notes"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    names = [path.name for path in passed_over(tmp_path)]
    assert names == ["a.DNG", "b.gif", "export"] and list_photos(tmp_path) == [tmp_path / "a.jpg"]
    assert "a.DNG, b.gif, export" in passed_over_warning(names)


def test_a_valid_file_that_is_not_read_is_never_called_damaged(rgb, grey):
    files = {
        "raw file": tiff(rgb, extratags=[(50706, "B", 4, (1, 4, 0, 0))]),
        "32-bit": tiff(grey.astype(np.float32)),
        "colour space CFA": tiff(grey, photometric="cfa"),
        "are read": by_pillow(Image.fromarray(rgb), "GIF"),
    }
    for cause, content in files.items():
        with pytest.raises(PhotoError, match=cause) as refusal:
            decode_rgb(content, "a.tif")
        assert "damaged" not in str(refusal.value)
