"""Photos as people have them."""

import io
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

import crackgauge
from crackgauge.errors import PhotoError
from crackgauge.photos.photo import read_photo
from crackgauge.photos.pixels import decode_rgb, write_image

pillow_heif.register_heif_opener()
TURNS = Image.Transpose
# How a camera stores the upright view, for each value of the tag.
STORED = {
    2: TURNS.FLIP_LEFT_RIGHT,
    3: TURNS.ROTATE_180,
    4: TURNS.FLIP_TOP_BOTTOM,
    5: TURNS.TRANSPOSE,
    6: TURNS.ROTATE_90,
    7: TURNS.TRANSVERSE,
    8: TURNS.ROTATE_270,
}
FINEST = {
    "jpg": {"quality": 100, "subsampling": 0},
    "webp": {"lossless": True},
    "heic": {"quality": 95},
    "avif": {"quality": 100, "subsampling": "4:4:4", "speed": 10},
}
SUFFIXES = ("jpg", "png", "tif", "webp", "heic", "avif", "bmp")


@pytest.fixture(scope="module")
def rgb(wall):
    return np.ascontiguousarray(wall.rgb[110:200, :130])


def saved(image, suffix, **options):
    file = io.BytesIO()
    image.save(file, Image.registered_extensions()[f".{suffix}"], **FINEST.get(suffix, {}) | options)
    return file.getvalue()


def differs(found, clean):
    assert found.shape == clean.shape
    return np.abs(found - clean.astype(int)).mean()


@pytest.mark.parametrize("suffix", SUFFIXES[:-1])
def test_every_orientation_is_turned_upright(tmp_path, rgb, suffix):
    for orientation, turn in STORED.items():
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        path = tmp_path / f"a.{suffix}"
        path.write_bytes(saved(Image.fromarray(rgb).transpose(turn), suffix, exif=exif.tobytes()))
        photo = read_photo(path, path.name)
        assert differs(photo.rgb, rgb) <= (suffix in ("jpg", "heic", "avif")) and photo.camera.size_px == (130, 90)


def test_every_colour_mode_gives_the_same_pixels(rgb):
    image, grey = Image.fromarray(rgb), cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    deep, clear = rgb.astype(np.uint16) * 256 + 99, grey // 40
    deep_tiff, inverted = io.BytesIO(), io.BytesIO()
    tifffile.imwrite(deep_tiff, deep, byteorder=">")
    tifffile.imwrite(inverted, 255 - grey, photometric="miniswhite")
    deep_grey = Image.fromarray(grey.astype(np.uint16) * 256 + 99)
    in_colour = {
        "cmyk.jpg": saved(image.convert("CMYK"), "jpg"),
        "cmyk.tif": saved(image.convert("CMYK"), "tif"),
        "progressive.jpg": saved(image, "jpg", progressive=True),
        "with a trailer.jpg": saved(image, "jpg") + b"ftyp" + bytes(500),
        "really a png.jpg": saved(image, "png"),
        "really a heic.jpg": saved(image, "heic"),
        "deep.png": cv2.imencode(".png", deep[..., ::-1])[1].tobytes(),
        "deep.tif": deep_tiff.getvalue(),
        "two pages.tif": saved(image, "tif", save_all=True, append_images=[image.reduce(4)], compression="tiff_lzw"),
        **{f"alpha.{end}": saved(Image.fromarray(np.dstack([rgb, clear])), end, exact=True) for end in SUFFIXES[1:4]},
    }
    in_grey = {
        **{f"grey.{end}": saved(Image.fromarray(grey), end) for end in SUFFIXES},
        **{f"deep.{end}": saved(deep_grey, end) for end in ("png", "tif", "heic")},
        **{f"palette.{end}": saved(Image.fromarray(grey).convert("P"), end) for end in ("png", "tif", "bmp")},
        "clear palette.png": saved(Image.fromarray(grey).convert("P"), "png", transparency=bytes(range(256))),
        "alpha.png": saved(Image.fromarray(np.dstack([grey, clear])), "png"),
        "inverted.tif": inverted.getvalue(),
    }
    for files, clean in ((in_colour, rgb), (in_grey, np.dstack([grey] * 3))):
        errors = {name: differs(decode_rgb(content, name), clean) for name, content in files.items()}
        assert {name: error for name, error in errors.items() if error > name.endswith(("jpg", "heic", "avif"))} == {}


def test_any_name_gives_the_clean_result(measure, tmp_path, wall):
    names = ["clean.png", "a/IMG.PNG", "b/IMG.PNG", "Brücke 橋/Ωé ü.TIF", "[1] 50%.Bmp", "é" * 124 + ".webp", "x.HEIC"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(saved(Image.fromarray(wall.rgb), name.rpartition(".")[2].lower()))
    for stray in ("Thumbs.db", "._clean.png", ".DS_Store", "notes.txt", "__MACOSX/a.png", "@eaDir/a.jpg"):
        (tmp_path / stray).parent.mkdir(exist_ok=True)
        (tmp_path / stray).write_bytes(b"x")
    measure(tmp_path)
    results = measure(tmp_path)  # now with our own masks and pictures inside the input
    assert set(results) == set(names)
    (clean,), (lossy,) = results["clean.png"]["cracks"], results.pop("x.HEIC")["cracks"]
    assert [name for name, photo in results.items() if photo["cracks"] != [clean]] == []
    assert lossy["width_mean_px"] == pytest.approx(clean["width_mean_px"], rel=0.03)


@pytest.mark.parametrize("suffix", SUFFIXES)
@given(share=st.floats(0, 0.95))
def test_a_cut_off_file_is_an_error(rgb, suffix, share):
    content = saved(Image.fromarray(rgb), suffix, **{"quality": 60} if suffix == "heic" else {})
    with pytest.raises(PhotoError):
        decode_rgb(content[: int(share * len(content))], f"a.{suffix}")


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_an_interrupted_copy_that_ends_in_zeros_is_an_error(rgb, suffix):
    content = saved(Image.fromarray(rgb), suffix)
    with pytest.raises(PhotoError, match="cut off"):
        decode_rgb(content[: len(content) // 2].ljust(len(content), b"\0"), "a")


def test_a_photo_that_cannot_be_read_fails_alone_and_leaves_with_its_file(measure, tmp_path, rgb):
    write_image(tmp_path / "good.png", rgb)
    (tmp_path / "cut.jpg").write_bytes(saved(Image.fromarray(rgb), "jpg")[:3000])
    (tmp_path / "empty.png").touch()
    results = measure(tmp_path, expected=1)
    assert "cut off" in results["cut.jpg"]["error"] and "not a photo" in results["empty.png"]["error"]
    assert results["good.png"]["cracks"] and not results["cut.jpg"]["cracks"]
    (tmp_path / "cut.jpg").unlink()
    assert set(measure(tmp_path, expected=1)) == {"good.png", "empty.png"}


def png_header(width, height):
    chunks = (b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0), b"IDAT" + zlib.compress(bytes(10**6)))
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


@pytest.mark.skipif(sys.platform != "linux", reason="caps the process with rlimits")
def test_photos_past_the_limits_are_refused_under_a_cap_on_memory_and_time(tmp_path, rgb):
    (tmp_path / "long.png").write_bytes(png_header(300_000_000, 1))
    with (tmp_path / "huge.png").open("wb") as file:
        file.write(png_header(21_000, 20_000))
        file.truncate(30 * 10**9)  # a hole in the file: reading it through would pass the cap on time
    for suffix, size, at in (("bmp", struct.pack("<ii", 60_000, 60_000), 18), ("jpg", b"\xea\x60" * 2, None)):
        content = saved(Image.fromarray(rgb), suffix)
        at = at or content.index(b"\xff\xc0") + 5
        (tmp_path / f"huge.{suffix}").write_bytes(content[:at] + size + content[at + len(size) :])
    capped = (
        "import resource; resource.setrlimit(resource.RLIMIT_DATA, (10**9,) * 2); "
        "resource.setrlimit(resource.RLIMIT_CPU, (8, 8)); import os; os.environ['OPENBLAS_NUM_THREADS'] = '1'; "
        "from crackgauge.cli import main; main()"
    )
    run = subprocess.run(
        [sys.executable, "-c", capped, "measure", tmp_path, "--out", tmp_path / "out"], capture_output=True, text=True
    )
    (tmp_path / "huge.png").unlink()
    assert run.returncode == 1 and run.stderr.count("over 400 megapixels") == 3 and "side of over" in run.stderr


def tagged(tmp_path, rgb, suffix="jpg", exif=(), gps=()):
    tags = Image.Exif()
    tags[ExifTags.Base.DateTime] = "2031:01:01 00:00:00"
    tags[ExifTags.IFD.Exif] = {ExifTags.Base[name]: value for name, value in dict(exif).items()}
    tags[ExifTags.IFD.GPSInfo] = {ExifTags.GPS[f"GPS{name}"]: value for name, value in dict(gps).items()}
    (tmp_path / f"a.{suffix}").write_bytes(saved(Image.fromarray(rgb), suffix, exif=tags.tobytes()))
    return crackgauge.measure(tmp_path / f"a.{suffix}")


SANTIAGO = {"LatitudeRef": "S", "Latitude": (33.0, 27.0, 36.0), "LongitudeRef": "W", "Longitude": (70.0, 39.6, 0.0)}


@pytest.mark.parametrize("suffix", SUFFIXES[:-1])
def test_time_and_position(tmp_path, rgb, suffix):
    exif = {"DateTimeOriginal": "2026:05:04 13:02:01", "OffsetTimeOriginal": "-04:00", "SubsecTimeOriginal": "25"}
    result = tagged(tmp_path, rgb, suffix, exif, SANTIAGO | {"Altitude": 12.5, "AltitudeRef": b"\x01"})
    assert result.captured_at == "2026-05-04T13:02:01-04:00"
    assert result.position == {"latitude": -33.46, "longitude": -70.66, "altitude_m": -12.5}


@pytest.mark.parametrize(
    ("exif", "gps"),
    [
        ({}, {}),
        ({"DateTimeOriginal": "0000:00:00 00:00:00"}, SANTIAGO | {"Latitude": (0.0,) * 3, "Longitude": (0.0,) * 3}),
        ({"DateTimeOriginal": "    :  :     :  :  "}, SANTIAGO | {"Status": "V"}),
        ({"DateTimeOriginal": "soon"}, SANTIAGO | {"LatitudeRef": ""}),
    ],
)
def test_an_unset_clock_or_no_fix_is_unknown(tmp_path, rgb, exif, gps):
    result = tagged(tmp_path, rgb, "jpg", exif, gps)
    assert result.captured_at is result.position is None


def test_too_blurred_depends_on_what_must_be_seen(wall):
    blurred = cv2.GaussianBlur(wall.rgb, None, 3.5)
    assert not crackgauge.measure(wall.rgb, 0.1).too_blurred and not crackgauge.measure(blurred, 0.01).too_blurred
    assert crackgauge.measure(blurred, 0.1).too_blurred and crackgauge.measure(blurred).too_blurred


def test_elements_and_their_schemes(measure, tmp_path, rgb):
    for name in ("Girders/G1/a.png", "deck/b.png", "deck/c.png", "d 1.png"):
        write_image(tmp_path / "photos" / name, rgb)
    (tmp_path / "list.csv").write_text("Photo;Structural element\nc.png;Pier 1\nD\xa01;pier  1\n", "utf-8")
    arguments = tmp_path / "photos", "--mm-per-px", 0.1, "--photo-table", tmp_path / "list.csv"
    schemes = "--element-scheme", "girders=aashto-prestressed", "--element-scheme", "PIER 1 = 0.1, 2 mm"
    assert {name: (photo["element"], photo["verdict"]) for name, photo in measure(*arguments, *schemes).items()} == {
        "Girders/G1/a.png": ("Girders/G1", "CS3"),
        "deck/b.png": ("deck", "CS2"),
        "deck/c.png": ("Pier 1", "above 0.1 mm"),
        "d 1.png": ("Pier 1", "above 0.1 mm"),
    }
    assert measure(tmp_path / "photos/deck/b.png")["deck/b.png"]["element"] == "deck"
    assert "Girders/G1, Pier 1, deck" in measure(*arguments, "--element-scheme", "girder=vicroads", expected=2)
    assert "is written like" in measure(*arguments, "--element-scheme", "vicroads", expected=2)
