import json
import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pypdfium2
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

from crackgauge.cli.marker import marker
from crackgauge.errors import ScaleError, SettingsError
from crackgauge.photos.exif import CameraInfo
from crackgauge.scale import Scale, ScaleRequest, find_scale, plan_scales
from crackgauge.scale.card import LARGE, SMALL, TAG_DICTIONARY

studio = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "marker_scale.py")))
Placement = studio.Placement
VIEW = studio.View(size_px=(1600, 1200), mm_per_px=0.25, tilt_axis_deg=30)
POINTS = np.random.default_rng(0).uniform(0, 1, (3000, 2)) * VIEW.size_px


def scale_of(rgb, camera=None, **asked):
    camera = camera or CameraInfo(*rgb.shape[1::-1])
    return find_scale(plan_scales(ScaleRequest(**asked), {"a": camera}).by_photo["a"], rgb, camera)


def errors_of(scale, view=VIEW):
    return np.abs(studio.width_errors(scale, view, POINTS, np.arange(len(POINTS))))


def write_marker(*arguments):
    app = typer.Typer()
    app.command()(marker)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def tilted():
    return studio.photograph(VIEW, [Placement((-40, 20), turn_deg=110)])


@pytest.mark.parametrize(("paper", "page_mm"), [("a4", (210, 297)), ("Letter", (215.9, 279.4))])
@pytest.mark.parametrize(("flags", "ruler_mm"), [((), 80), (("--large",), 160)])
def test_the_pdf_is_true_to_size_and_all_its_ink_is_excluded(tmp_path, paper, page_mm, flags, ruler_mm):
    write_marker("--out", tmp_path / "card.pdf", "--paper", paper, *flags)
    page = pypdfium2.PdfDocument(tmp_path / "card.pdf")[0]
    assert np.array(page.get_size()) * 25.4 / 72 == pytest.approx(page_mm, abs=0.01)
    assert f"must be {ruler_mm} mm long" in page.get_textpage().get_text_range()
    bounds_mm = (
        np.array([part.get_bounds() for part in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_PATH])]) * 25.4 / 72
    )
    ticks_mm = np.sort([(left + right) / 2 for left, _, right, _ in bounds_mm if right - left < 1])
    assert ticks_mm - ticks_mm[0] == pytest.approx(np.arange(ruler_mm + 1), abs=0.01)

    rgb = np.array(page.render(scale=5 * 25.4 / 72).to_pil().convert("RGB"))
    scale = scale_of(rgb)
    assert scale.mm_per_px == pytest.approx(0.2, rel=0.001)
    ink = (rgb[..., 0] < 250).astype(np.uint8)
    left, top, width, height = cv2.boundingRect(ink)
    assert min(left, top, ink.shape[1] - left - width, ink.shape[0] - top - height) > 5 * 10  # printers' margins
    assert not cv2.fillPoly(ink, [np.int32(polygon) for polygon in scale.excluded_polygons], 0).any()


def test_the_command_writes_both_papers_and_spares_other_files(tmp_path):
    for _ in range(2):
        write_marker("--out", tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["marker-small-a4.pdf", "marker-small-letter.pdf"]
    (tmp_path / "mine.pdf").write_bytes(b"a drawing")
    with pytest.raises(SettingsError, match="not a marker"):
        write_marker("--out", tmp_path / "mine.pdf")
    assert (tmp_path / "mine.pdf").read_bytes() == b"a drawing"


def test_at_35_degrees_the_scale_is_within_1_percent_near_and_covered_far(tilted):
    scale = scale_of(tilted)
    errors, far, stated = errors_of(scale), scale.is_extrapolated(POINTS), scale.relative_error(POINTS)
    assert 0.2 < far.mean() < 0.9
    assert errors[~far].max() < 0.01
    assert np.mean(errors[far] < 1.645 * stated[far]) > 0.9
    assert np.median(stated[~far]) < 0.01 and np.median(stated[~far]) < np.median(stated[far]) < 0.03
    assert scale.coarsest_mm_per_px > 2 * scale.mm_per_px
    assert Scale.from_record(json.loads(json.dumps(scale.record(), allow_nan=False))) == scale


def test_a_close_up_of_12_megapixels():
    view = replace(VIEW, size_px=(4000, 3000), mm_per_px=0.1)
    scale, ends = scale_of(studio.photograph(view, [Placement((50, 0), 200)])), np.array([[1200, 900], [3000, 2200]])
    length_mm, true_mm = (np.linalg.norm(np.diff(mapping.to_mm(ends), axis=0)) for mapping in (scale, view))
    assert length_mm == pytest.approx(true_mm, rel=0.003)


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda rgb: rgb // 6, id="dim"),
        pytest.param(lambda rgb: rgb // 3 + 160, id="glare"),
        pytest.param(lambda rgb: np.hstack([rgb[:, :660], rgb[:, 660:] // 2]), id="shadow"),
        pytest.param(lambda rgb: cv2.circle(rgb.copy(), (820, 580), 60, (200, 150, 130), -1), id="thumb"),
    ],
)
def test_site_conditions(tilted, spoil):
    scale = scale_of(spoil(tilted))
    assert errors_of(scale)[~scale.is_extrapolated(POINTS)].max() < 0.01


def test_two_cards_tighten_the_scale(tilted):
    scale = scale_of(studio.photograph(VIEW, [Placement((-110, 0), 15), Placement((110, 20), 250)]))
    assert len(scale.excluded_polygons) == 2
    assert np.percentile(errors_of(scale), 95) < 0.01
    assert scale.relative_error(POINTS).mean() < 0.7 * scale_of(tilted).relative_error(POINTS).mean()


@pytest.mark.parametrize("second", [{"slope": (0.3, 0)}, {"lift": 20}, {"print_size": 0.94}])
def test_cards_that_disagree_are_an_error(second):
    with pytest.raises(ScaleError, match=r"markers at .* and at .* disagree"):
        scale_of(studio.photograph(VIEW, [Placement((-100, 0)), Placement((100, 0), **second)]))


def test_an_off_size_print_is_corrected_by_its_ruler():
    rgb = studio.photograph(VIEW, [Placement(print_size=0.94)])
    assert np.median(errors_of(scale_of(rgb))) > 0.05
    assert np.median(errors_of(scale_of(rgb, marker_ruler_mm=75.2))) < 0.005
    with pytest.raises(ScaleError, match="small marker"):
        scale_of(rgb, marker_ruler_mm=158)


def test_other_sources_are_checked_where_they_hold(tilted):
    ends = np.array([[100, 100], [500, 150]])
    apart_mm = float(np.linalg.norm(np.diff(VIEW.to_mm(ends), axis=0)))
    camera, distance_mm = CameraInfo(*VIEW.size_px, focal_length_35mm=26), 0.25 * 1000 * 26 / 21.63
    for right, wrong in [
        ({"mm_per_px": 0.3}, {"mm_per_px": 0.1}),
        ({"distance_mm": distance_mm}, {"distance_mm": 1.2 * distance_mm}),
        ({"points": tuple(ends.flat), "known_distance_mm": apart_mm}, {"known_distance_mm": 1.15 * apart_mm}),
    ]:
        assert scale_of(tilted, camera, **right).source == "marker"
        with pytest.raises(ScaleError, match=r"disagree.*printed marker"):
            scale_of(tilted, camera, **right | wrong)
    assert scale_of(tilted, mm_per_px=0.1, search_marker=False).source == "typed"


def test_nothing_is_measured_at_the_horizon():
    scale = scale_of(studio.photograph(replace(VIEW, tilt_deg=66, tilt_axis_deg=0), [Placement()]))
    sky, ground = [800, 10], [800, 700]
    assert scale.covers([sky, ground]).tolist() == [False, True]
    assert np.isnan(scale.to_mm([sky])).all() and scale.is_extrapolated([sky]).all()
    assert np.isfinite([scale.coarsest_mm_per_px, scale.covered_area_mm2, *scale.relative_error([ground])]).all()


@pytest.mark.parametrize("tag", [0, SMALL.tag, LARGE.tag])
def test_other_peoples_markers_are_no_scale(tag):
    alone = np.pad(TAG_DICTIONARY.generateImageMarker(tag, 180), 300, constant_values=255)
    board = cv2.aruco.CharucoBoard((7, 7), 1, 0.7, TAG_DICTIONARY, np.arange(24) + max(tag - 12, 0))
    for grey in (alone, board.generateImage((900, 900), marginSize=30)):
        assert scale_of(np.dstack([grey] * 3)) is None


@pytest.mark.parametrize("shape", [(1, 1), (60, 60), (56, 9000)])
def test_odd_sizes_have_no_marker(shape):
    assert scale_of(np.random.default_rng(0).integers(0, 256, (*shape, 3), dtype=np.uint8)) is None


@pytest.mark.slow
def test_real_photos_have_no_marker(real_data):
    paths = [*(real_data / "photos").glob("*.[jJ][pP][gG]"), *(real_data / "cracksight" / "images").iterdir()]
    assert paths
    assert [path.name for path in paths if scale_of(np.array(Image.open(path).convert("RGB")))] == []


def test_measuring_uses_a_tilted_marker_and_never_reports_its_lines(tilted):
    import crackgauge

    # A band 1.5 mm wide on the surface, beside the card, drawn through the scale that the tests above check.
    scale, rgb = scale_of(tilted), tilted.copy()
    pixels = np.indices(rgb.shape[1::-1]).T.reshape(-1, 2)
    x_mm, y_mm = scale.to_mm(pixels).T
    wander_mm = 1.5 * np.sin(x_mm / 3) + 3 * np.sin(x_mm / 11)
    across_mm = (y_mm - 70 - wander_mm) / np.hypot(1, 0.5 * np.cos(x_mm / 3) + 3 / 11 * np.cos(x_mm / 11))
    covered = np.clip((0.75 - np.abs(across_mm)) / 0.25 + 0.5, 0, 1).reshape(rgb.shape[:2])
    rgb = (rgb * (1 - 0.97 * cv2.GaussianBlur(covered, (0, 0), 0.6))[..., None] ** (1 / 2.2)).astype(np.uint8)

    result = crackgauge.measure(rgb)
    (crack,) = result.cracks
    assert result.scale["source"] == "marker" and "scale_extrapolated" in crack.flags
    assert crack.width_mean_mm == pytest.approx(1.5, rel=0.07)
    with pytest.raises(ScaleError, match="disagree"):
        crackgauge.measure(rgb, mm_per_px=2)
