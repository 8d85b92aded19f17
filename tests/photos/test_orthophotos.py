"""GeoTIFFs as GDAL writes them."""

import cv2
import numpy as np
import pyproj
import pytest
import rasterio
import tifffile
from rasterio import Affine

import crackgauge
from crackgauge.errors import PhotoError, ScaleError
from crackgauge.photos.photo import read_photo
from crackgauge.scale import Scale
from crackgauge.scale.sources import georeference_scale

OSLO, NEW_YORK = (10.75, 59.91), (-73.99, 40.73)
SITE_GRID = 'LOCAL_CS["site",UNIT["foot",0.3048],AXIS["Easting",EAST],AXIS["Northing",NORTH]]'
UTM = Affine(1e-4, 0, 500_000, 0, -1e-4, 6_640_000)


def write(path, rgb, crs=32632, transform=UTM, mask=None, tags=None, driver="GTiff", **options):
    height, width, count = rgb.shape
    with rasterio.open(path, "w", driver, width, height, count, crs, transform, rgb.dtype, **options) as file:
        file.write(rgb.transpose(2, 0, 1))
        file.update_tags(**tags or {})
        if mask is not None:
            file.write_mask(mask)
    return path


def laid_out(crs, place, across_mm, down_mm, heading_deg=90):
    """The transform of a photo whose pixels cover so much ground."""
    to_crs, globe = pyproj.Transformer.from_crs(4326, crs, always_xy=True), pyproj.Geod(ellps="WGS84")
    origin = np.array(to_crs.transform(*place))
    across, down = (
        (to_crs.transform(*globe.fwd(*place, heading, size_mm)[:2]) - origin) / 1000
        for heading, size_mm in ((heading_deg, across_mm), (heading_deg + 90, down_mm))
    )
    return Affine(across[0], down[0], origin[0], across[1], down[1], origin[1])


@pytest.mark.parametrize(("across_mm", "down_mm", "heading_deg"), [(0.5, 0.5, 90), (0.4, 0.9, 90), (0.4, 0.9, 35)])
@pytest.mark.parametrize(
    ("crs", "place"), [(32632, OSLO), (2263, NEW_YORK), (4326, OSLO), (3857, OSLO), (31467, (9.2, 48.8))]
)
def test_the_scale_is_in_ground_millimetres(tmp_path, wall, crs, place, across_mm, down_mm, heading_deg):
    path = write(tmp_path / "a.tif", wall.rgb[:40, :60], crs, laid_out(crs, place, across_mm, down_mm, heading_deg))
    photo = read_photo(path, "a.tif")
    origin, right, below = georeference_scale(photo).to_mm([(0, 0), (50, 0), (0, 30)])
    assert (*(right - origin), *(below - origin)) == pytest.approx((50 * across_mm, 0, 0, 30 * down_mm), abs=0.01)
    assert (photo.capture.position["longitude"], photo.capture.position["latitude"]) == pytest.approx(place, abs=1e-5)
    georeference = photo.ground.georeference
    with rasterio.open(path) as file:
        assert np.reshape(georeference["transform"], (2, 3)) @ (7, 3, 1) == pytest.approx(file.xy(3, 7), rel=1e-14)
    assert pyproj.CRS(georeference["crs"]).to_epsg() == crs


def test_pixels_that_are_points_lie_where_gdal_puts_them(tmp_path, wall):
    path = write(tmp_path / "a.tif", wall.rgb[:40, :60], tags={"AREA_OR_POINT": "Point"})
    with rasterio.open(path) as file:
        assert read_photo(path, "a").ground.georeference["transform"][2::3] == pytest.approx(file.xy(0, 0), abs=1e-7)


@pytest.mark.parametrize(
    ("crs", "mm_per_px"),
    [
        (SITE_GRID, 0.3048),
        ("+proj=tmerc +lon_0=9.3 +ellps=GRS80 +units=m", 1),
        ("+proj=utm +zone=32 +datum=WGS84 +units=us-ft", 0.3048),
        ("+proj=merc +lon_0=3 +ellps=GRS80", None),
        (None, None),
    ],
)
def test_other_systems_give_a_scale_only_where_it_is_certain(tmp_path, wall, crs, mm_per_px):
    path = write(
        tmp_path / "a.tif", wall.rgb[:40, :60], crs, Affine(1e-3, 0, 1.6e6 * ("utm" in str(crs)), 0, -1e-3, 6e6)
    )
    scale = georeference_scale(read_photo(path, "a.tif"))
    assert scale.mm_per_px == pytest.approx(mm_per_px, rel=0.001) if mm_per_px else scale is None


@pytest.mark.parametrize(("code", "mm_per_px"), [(26918, 1 / 0.9996 * 0.3048), (1234, None)])
def test_a_unit_beside_the_systems_code(tmp_path, wall, code, mm_per_px):
    """As some survey programs write it: UTM in feet. A code that nobody knows may be any projection."""
    keys = (1, 1, 0, 3, 1024, 0, 1, 1, 3072, 0, 1, code, 3076, 0, 1, 9002)
    tags = [(34735, "H", 16, keys), (33550, "d", 3, (1e-3, 1e-3, 0)), (33922, "d", 6, (0, 0, 0, 1.64e6, 1.5e7, 0))]
    tifffile.imwrite(tmp_path / "a.tif", wall.rgb[:40, :60], extratags=tags)
    scale = georeference_scale(read_photo(tmp_path / "a.tif", "a.tif"))
    assert scale.mm_per_px == pytest.approx(mm_per_px, rel=1e-4) if mm_per_px else scale is None


def test_metres_that_claim_to_be_degrees_are_refused(tmp_path, wall):
    with pytest.raises(PhotoError, match="outside WGS 84"):
        crackgauge.measure(write(tmp_path / "a.tif", wall.rgb, 4326))


def test_a_crack_in_oblong_pixels(tmp_path, wall):
    (square,) = crackgauge.measure(wall.rgb, 0.1).cracks
    stretched = cv2.resize(wall.rgb, None, fx=1, fy=1.5, interpolation=cv2.INTER_CUBIC)
    path = write(tmp_path / "a.tif", stretched, 3857, laid_out(3857, OSLO, 0.1, 0.1 / 1.5))
    result = crackgauge.measure(path)
    (crack,) = result.cracks
    assert Scale.from_record(result.scale).source == "georeference" and result.georeference["crs"] == "EPSG:3857"
    assert crack.length_mm == pytest.approx(square.length_mm, rel=0.02)
    assert crack.width_mean_mm == pytest.approx(square.width_mean_mm, rel=0.1)
    with pytest.raises(ScaleError, match="disagree"):
        crackgauge.measure(path, 0.2)


@pytest.mark.parametrize(
    "options",
    [
        {"compress": "lzw", "tiled": True, "predictor": 2},
        {"compress": "deflate", "interleave": "band"},
        {"compress": "deflate", "bigtiff": "yes"},
        {"interleave": "band"},
        {"compress": "deflate", "photometric": "rgb", "bits": 16},
        {"interleave": "band", "photometric": "rgb", "bits": 16},
        {"compress": "lzw", "interleave": "band", "photometric": "rgb", "bits": 16},
        {"bits": 16},
        {"interleave": "band", "bits": 16},
        {"compress": "zstd"},
        {"compress": "lerc"},
        {"compress": "webp", "webp_lossless": True, "tiled": True},
        {"driver": "COG"},
        {"compress": "lzw", "tiled": True, "bits": 16},
        {"compress": "jpeg", "photometric": "ycbcr", "tiled": True, "jpeg_quality": 98},
    ],
    ids=str,
)
def test_layouts_give_the_same_pixels(tmp_path, wall, options):
    options = dict(options)
    pixels = wall.rgb.astype(np.uint16) * 256 + 99 if options.pop("bits", None) else wall.rgb
    rgb = read_photo(write(tmp_path / "a.tif", pixels, **options), "a.tif").rgb
    assert np.abs(rgb - wall.rgb.astype(int)).mean() <= (options.get("compress") == "jpeg") * 1.5


def test_twelve_bits_and_an_unlabelled_alpha_band(tmp_path, wall):
    deep = wall.rgb.astype(np.uint16)
    assert np.array_equal(read_photo(write(tmp_path / "a.tif", deep << 4, nbits=12), "a.tif").rgb, wall.rgb)
    alpha = np.full(wall.rgb.shape[:2], 65535, np.uint16)
    alpha[:, :50] = 0
    photo = read_photo(write(tmp_path / "a.tif", np.dstack([deep << 8, alpha])), "a.tif")
    assert np.array_equal(photo.rgb[:, 60:], wall.rgb[:, 60:])
    assert photo.no_data[:, :50].all() and not photo.no_data[:, 60:].any()
    infrared = read_photo(write(tmp_path / "a.tif", np.dstack([deep, deep[..., 0]]) << 8), "a.tif")
    assert infrared.no_data is None


def test_a_no_data_value_does_not_set_the_bit_depth(tmp_path, wall):
    deep = wall.rgb.astype(np.uint16) << 4
    deep[:, :50] = 65535
    photo = read_photo(write(tmp_path / "a.tif", deep, nodata=65535), "a.tif")
    assert np.array_equal(photo.rgb[:, 60:], wall.rgb[:, 60:]) and photo.no_data[:, :50].all()


@pytest.mark.parametrize("marking", ["black", "white", "undeclared", "alpha", "mask"])
def test_no_data_is_no_crack(tmp_path, wall, marking):
    blank = np.zeros(wall.rgb.shape[:2], np.uint8)
    cv2.fillPoly(blank, [np.array([[0, 0], [420, 0], [0, 22]]), np.array([[0, 299], [420, 270], [420, 299]])], 1)
    cv2.polylines(blank, [np.array([[20, 250], [90, 240], [150, 256], [260, 245]])], False, 1, 3)  # between two tiles
    rgb = np.where(blank[..., None], np.uint8(255 * (marking == "white")), wall.rgb)
    options = {
        "black": {"nodata": 0},
        "white": {"nodata": 255},
        "alpha": {"photometric": "rgb", "alpha": "yes"},
        "mask": {"mask": blank == 0},
    }.get(marking, {})
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True):
        path = write(tmp_path / "a.tif", np.dstack([rgb, 255 * (1 - blank)]) if marking == "alpha" else rgb, **options)
    result, clean = crackgauge.measure(path), crackgauge.measure(wall.rgb, 0.1)
    assert [crack.length_mm for crack in result.cracks] == pytest.approx([clean.cracks[0].length_mm], rel=0.02)
    assert not result.mask[blank > 0].any() and result.length_per_area_per_mm > 1.08 * clean.length_per_area_per_mm


def test_a_pure_black_crack_is_not_taken_for_no_data(tmp_path, wall):
    rgb = np.clip(wall.rgb.astype(int) * 2 - 170, 0, 255).astype(np.uint8)
    assert (rgb == 0).all(axis=2).sum() > 300
    assert np.array_equal(read_photo(write(tmp_path / "a.tif", rgb, nodata=0), "a.tif").rgb, rgb)
