"""The tables and exports, each read back by a library that did not write it."""

import csv
import json
import locale
import struct
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pyogrio import raw

from crackgauge.corrections import Drawn, ManualScale
from crackgauge.outputs import assemble, spreadsheet
from crackgauge.outputs.exports import _flattening, _pixels_by_crack, _shape
from crackgauge.outputs.pictures import draw_pictures
from crackgauge.outputs.spreadsheet import as_cell, write_csv
from crackgauge.photos.pixels import write_image
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.review.session import ReviewSession
from crackgauge.scale import Scale
from crackgauge.scale.model import Projection
from crackgauge.synthetic import Camera, Scene, concrete, render, wandering_crack

SHAPE = (300, 420)
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # inside pycocotools


@pytest.fixture(scope="module")
def two_cracks():
    """At 0.1 mm a pixel: a crack of 0.2 mm near the top, and one of 0.6 mm near the bottom."""
    rng = np.random.default_rng(3)
    cracks = [
        wandering_crack(rng, (-3, y_mm), 0, 60, width_mm, unevenness=0.05, wander=0.8)
        for y_mm, width_mm in ((7, 0.2), (22, 0.6))
    ]
    return render(Scene(concrete(np.random.default_rng(3), SHAPE), 0.1, tuple(cracks)), Camera.facing(SHAPE, 0.1))


@pytest.fixture
def photos(tmp_path, two_cracks):
    write_image(tmp_path / "photos/deck/a.png", two_cracks.rgb)
    return tmp_path / "photos"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def measure(command, photos, out):
    def run(*arguments, expected=0):
        status, printed = command("measure", photos, "--out", out, *arguments)
        assert status == expected, printed
        return " ".join(printed.split())

    return run


def photos_in(out):
    return json.loads((out / "results.json").read_bytes())["photos"]


def read_with_gdal(path, **options):
    """Each feature's fields, with its geometry as (N, 2) arrays under `lines`."""
    meta, _, geometries, columns = raw.read(
        path, force_2d=True, encoding="utf-8" if path.suffix == ".csv" else None, **options
    )
    rows = [dict(zip(meta["fields"], values, strict=True)) for values in zip(*columns, strict=True)]
    for row, geometry in zip(rows, [None] * len(rows) if geometries is None else geometries, strict=True):
        row["lines"] = geometry and lines_of(geometry)[0]
    return rows


def lines_of(wkb, at=0):
    (kind,) = struct.unpack_from("<I", wkb, at + 1)
    if kind == 1:
        return [np.frombuffer(wkb, "<f8", 2, at + 5)[None]], at + 21
    (count,), lines, at = struct.unpack_from("<I", wkb, at + 5), [], at + 9
    if kind == 2:
        return [np.frombuffer(wkb, "<f8", 2 * count, at).reshape(-1, 2)], at + 16 * count
    for _ in range(count):
        part, at = lines_of(wkb, at)
        lines += part
    return lines, at


def length(line):
    return np.linalg.norm(np.diff(line, axis=0), axis=1).sum()


def test_the_tables_hold_every_crack_and_every_photo(measure, photos, out, two_cracks):
    write_image(photos / "Brücke 橋/a,b;c.png", two_cracks.rgb)
    (photos / "empty.jpg").touch()
    measure("--mm-per-px", 0.1, expected=1)
    assert (out / "cracks.csv").read_bytes().startswith(b"\xef\xbb\xbffile,id,")
    expected = [(photo, crack) for photo in photos_in(out) for crack in photo["cracks"]]
    rows = read_with_gdal(out / "cracks.csv", AUTODETECT_TYPE="YES")
    assert len(rows) == 4
    for row, (photo, crack) in zip(rows, expected, strict=True):
        assert (row["file"], row["element"], row["grade"]) == (photo["file"], photo["element"], crack["grade"])
        figures = [row[name] for name in ("length_mm", "width_max_low_mm", "width_max_high_mm", "width_mean_mm")]
        assert figures == pytest.approx(
            [crack["length_mm"], *crack["width_max_interval_mm"], crack["width_mean_mm"]], abs=1e-4
        )
    summary = {row["file"]: row for row in read_with_gdal(out / "photo-summary.csv")}
    assert "not a photo" in summary["empty.jpg"]["error"] and not summary["empty.jpg"]["cracks"]
    assert (summary["deck/a.png"]["verdict"], summary["deck/a.png"]["cracks"]) == ("CS2", "2")
    assert float(summary["deck/a.png"]["width_max_mm"]) == pytest.approx(0.6, abs=0.12)


def test_a_computer_with_a_decimal_comma_also_gets_tables_for_its_spreadsheet(measure, out, monkeypatch):
    region = {"decimal_point": "."}
    monkeypatch.setattr(locale, "localeconv", lambda: region)
    monkeypatch.setattr(locale, "setlocale", lambda *_: "de_DE")
    spreadsheet.wants_decimal_comma.cache_clear()
    try:
        assert "Warning" not in measure("--export", "decimal-comma")
        measure("--export", "none")
        region["decimal_point"] = ","
        spreadsheet.wants_decimal_comma.cache_clear()
        assert "decimal-comma" in measure("--mm-per-px", 0.1)
    finally:
        spreadsheet.wants_decimal_comma.cache_clear()
    import pandas

    for name in ("cracks.csv", "photo-summary.csv"):
        local = pandas.read_csv(out / "decimal-comma" / name, sep=";", decimal=",")
        assert local.equals(pandas.read_csv(out / name)) and local["width_max_mm"].dtype == float


@pytest.mark.parametrize("decimal_comma", [False, True])
@given(text=st.text('=+-@ \t\r\n";,a1', max_size=8))
def test_no_cell_starts_a_formula_whichever_separator_the_spreadsheet_expects(tmp_path_factory, decimal_comma, text):
    path = tmp_path_factory.getbasetemp() / "formula.csv"
    write_csv(path, ["a", "b"], [[text, text]], decimal_comma)
    for separator in ",;":
        with path.open(encoding="utf-8-sig", newline="") as file:
            cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
        assert not any(cell.strip().startswith(tuple("=+-@")) for cell in cells)


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        *(("=1+1", "'=1+1"), ("a;=1", "a;'=1"), ("1-2", "'1-2"), ("007", "'007"), ("1.10", "'1.10"), ("2E3", "'2E3")),
        *(("12", "12"), ("Pier 3, -2", "Pier 3, -2"), ("2026-05-01T10:00:00", "2026-05-01T10:00:00")),
        *((-0.125, "-0.1250"), (1e-7, "0.0000"), (float("nan"), ""), (None, ""), (True, "yes"), (0, "0")),
    ],
)
def test_cells(value, cell):
    assert as_cell(value) == cell


def test_dxf_is_in_millimetres_the_right_way_up_with_a_layer_a_grade(measure, out, two_cracks):
    measure("--mm-per-px", 0.1, "--export", "DXF")
    features = read_with_gdal(out / "dxf/deck/a.png.dxf")
    assert "$INSUNITS\n 70\n4\n" in (out / "dxf/deck/a.png.dxf").read_text()
    for grade, truth in zip(("CS1", "CS2"), two_cracks.cracks, strict=True):
        (line,) = (line for feature in features if feature["Layer"] == grade for line in feature["lines"])
        assert length(line) == pytest.approx(truth.length_mm, rel=0.04)
        assert line.mean(axis=0) == pytest.approx(truth.points_px.mean(axis=0) * (0.1, -0.1) + (0, 30), abs=0.7)
    (outline,) = (each["lines"][0] for each in features if each["Layer"] == "Photo" and not each["Text"])
    assert [*outline.min(axis=0), *outline.max(axis=0)] == pytest.approx([0, 0, 42, 30], abs=0.001)


def test_dxf_never_guesses_a_scale_and_drops_a_drawing_that_lost_its_own(measure, out):
    measure("--mm-per-px", 0.1, "--export", "dxf")
    assert "leaves out 2 cracks without a scale" in measure("--forget")
    assert not (out / "dxf").exists()


@given(turn=st.floats(-3.2, 3.2), mirror=st.sampled_from([1, -1]), tilt=st.floats(-0.3, 0.3))
def test_a_drawing_keeps_distances_and_lies_like_the_photo_however_the_marker_was_turned(turn, mirror, tilt):
    cos, sin = 100 * np.cos(turn), 100 * np.sin(turn)
    projection = Projection((400, 300), (cos, -sin, 7, mirror * sin, mirror * cos, 9, 0, tilt, 1))
    scale = replace(Scale.uniform(0.4, (400, 300)), projection=projection)
    pixels = np.array([[200, 150], [260, 150], [200, 90]])
    centre, right, up = drawn = _flattening(scale)[0](pixels)
    assert right[0] > centre[0] and up[1] > centre[1] and right[1] == pytest.approx(centre[1])
    assert length(drawn) == pytest.approx(length(scale.to_mm(pixels)))


def test_names_stay_text_in_a_drawing(measure, photos, out):
    name = "50%%d ^J 橋.png"
    (photos / "deck/a.png").rename(photos / name)
    measure("--mm-per-px", 0.1, "--limits", "0.3mm", "--export", "dxf")
    features = read_with_gdal(out / f"dxf/{name}.dxf", ENCODING="UTF-8")
    assert name in [(feature["Text"] or "").replace("\u200b", "") for feature in features]
    assert {"up to 0.3 mm", "above 0.3 mm"} < {feature["Layer"] for feature in features}


@pytest.mark.parametrize(
    ("crs", "corner", "step"),
    [("EPSG:32632", (512_000, 5_400_000), 1e-4), ("EPSG:2263", (985_000, 200_000), 3e-4), ("EPSG:4326", (8, 47), 1e-9)],
)
def test_geojson_puts_an_orthophotos_cracks_on_the_map(measure, photos, out, two_cracks, crs, corner, step):
    import rasterio
    from rasterio.warp import transform

    (photos / "deck/a.png").unlink()
    affine = rasterio.Affine(step, 0, corner[0], 0, -step, corner[1])
    with rasterio.open(photos / "deck.tif", "w", "GTiff", 420, 300, 3, crs, affine, "uint8") as file:
        file.write(two_cracks.rgb.transpose(2, 0, 1))
    measure("--export", "geojson")
    assert "crs" not in json.loads((out / "cracks.geojson").read_bytes())
    (photo,) = photos_in(out)
    for feature, crack in zip(read_with_gdal(out / "cracks.geojson"), photo["cracks"], strict=True):
        pixels = (np.transpose(transform("EPSG:4326", crs, *feature["lines"][0].T)) - corner) / (step, -step) - 0.5
        assert pixels == pytest.approx(np.array(crack["branches"][0]), abs=0.1)
        assert (feature["located_by"], feature["width_max_mm"]) == ("georeference", crack["width_max_mm"])


def test_geojson_gives_other_photos_the_cameras_place_or_none(measure, photos, out, two_cracks):
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: (33.0, 30.0, 0.0), 3: "E", 4: (151.0, 15.0, 0.0)}
    Image.fromarray(two_cracks.rgb).save(photos / "gps.jpg", quality=95, exif=exif)
    printed = measure("--export", "geojson")
    assert "2 cracks as a point where the camera stood" in printed and "2 cracks without a geometry" in printed
    features = read_with_gdal(out / "cracks.geojson")
    assert [feature["lines"] for feature in features[:2]] == [None, None]
    assert [(each["located_by"], *each["lines"][0][0]) for each in features[2:]] == [("camera", 151.25, -33.5)] * 2


def test_coco_splits_the_mask_by_crack(measure, photos, out):
    write_image(photos / "sound.png", np.full((40, 50), 128, np.uint8))
    measure("--mm-per-px", 0.1, "--same-for-all", "--export", "coco")
    coco, (photo, _) = COCO(out / "coco.json"), photos_in(out)
    assert [(image["file_name"], image["width"]) for image in coco.imgs.values()] == [
        ("deck/a.png", 420),
        ("sound.png", 50),
    ]
    masks = [coco.annToMask(annotation) for annotation in coco.imgToAnns[1]]
    assert np.array_equal(sum(masks), np.asarray(Image.open(out / photo["mask"])) // 255)
    for annotation, mask, crack in zip(coco.imgToAnns[1], masks, photo["cracks"], strict=True):
        x, y = np.rint(crack["branches"][0]).astype(int).clip(0, (419, 299)).T
        assert mask[y, x].mean() > 0.9 and annotation["area"] == mask.sum()
        assert annotation["attributes"]["width_max_mm"] == crack["width_max_mm"]


@given(seed=st.integers(0, 999), share=st.sampled_from([0.1, 0.5, 1]))
def test_any_mask_is_split_without_loss(seed, share):
    rng = np.random.default_rng(seed)
    mask = (rng.random((9, 13)) < share).view(np.uint8)
    cracks = [SimpleNamespace(branches=[rng.uniform(-1, 13, (4, 2))]) for _ in range(3)]
    shapes = [_shape(pixels, 9, 13) for pixels in _pixels_by_crack(mask, cracks) if len(pixels)]
    assert np.array_equal(sum((rle.decode(shape["segmentation"]) for shape in shapes), 0 * mask), mask)


def test_manual_cracks_and_scales_are_marked_in_every_export(measure, out):
    measure("--export", "all")
    results = ResultsFolder(out)
    with results.claimed():
        photo = ReviewSession(results, draw_pictures).open("deck/a.png")
        crack = photo.result.cracks[0]
        photo.reject(crack.id)
        photo.correct(Drawn(points=crack.branches[0][::10].tolist()))
        photo.correct(ManualScale(points=((0, 0), (100, 0)), distance_mm=10))
        photo.save()
        assemble(results)
    for name, truth in (("cracks.csv", "yes"), ("decimal-comma/cracks.csv", "yes"), ("cracks.geojson", True)):
        rows = read_with_gdal(out / name)
        assert sorted((row["manual"] == truth, row["scale_source"]) for row in rows) == [
            (False, "manual"),
            (True, "manual"),
        ]
    attributes = [annotation["attributes"] for annotation in COCO(out / "coco.json").anns.values()]
    assert sorted((each["manual"], each["scale_source"]) for each in attributes) == [(0, "manual"), (1, "manual")]
    drawing = read_with_gdal(out / "dxf/deck/a.png.dxf")
    assert {each["Linetype"] for each in drawing if each["Layer"].startswith("CS")} == {"MANUAL", None}
    texts = [each["Text"] for each in drawing if each["Text"]]
    assert sum(text.endswith(", manual") for text in texts) == sum("Scale (manual)" in text for text in texts) == 1
