import re
from typing import get_args

import pytest
import typer
from typer.testing import CliRunner

from crackgauge.cli import scale_options as options
from crackgauge.errors import ScaleError
from crackgauge.grading import DEFAULT_SCHEME, SCHEMES
from crackgauge.photos.exif import CameraInfo
from crackgauge.scale import CameraDistance, ScaleRequest


def run(*arguments):
    app, requests = typer.Typer(rich_markup_mode=None), []

    @app.command()
    def measure(
        mm_per_px: options.MmPerPx = None,
        points: options.Points = None,
        known_distance: options.KnownDistance = None,
        distance: options.Distance = None,
        sensor_width: options.SensorWidth = None,
        scale_table: options.ScaleTable = None,
        same_for_all: options.SameForAll = False,
        search_marker: options.SearchMarker = True,
        marker_ruler: options.MarkerRuler = None,
        scale_error: options.ScaleErrorShare = None,
        corners: options.Corners = None,
        rectangle: options.RectangleSize = None,
    ):
        given = {name: value for name, value in locals().items() if name != "requests"}
        requests.append(options.scale_request(**given))

    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    return requests[0] if requests else result.output


def test_options_make_the_request():
    assert run() == ScaleRequest()
    typed = "--mm-per-px 0,1 --points (1,2);(300.5,4) --known-distance 4in --no-marker --scale-error 2% --same-for-all"
    assert run(*typed.split()) == ScaleRequest(
        0.1, (1, 2, 300.5, 4), 101.6, same_for_all=True, search_marker=False, relative_error=0.02
    )


@pytest.mark.parametrize(
    ("typed", "mm"),
    [
        *((text, 1200) for text in ("1.2m", "1,2 M", "120 cm", "1 200 mm", "1.2 metres")),
        *((text, 1676.4) for text in ("5.5ft", "5' 6\"", "5 ft 6 in", "66 inches")),
    ],
)
def test_lengths_as_typed(typed, mm):
    assert run("--distance", typed).distance_mm == pytest.approx(mm)


@pytest.mark.parametrize(
    ("flag", "typed", "cause"),
    [
        ("--distance", "1.2", "no unit"),
        ("--distance", "1,200mm", "may mean"),
        ("--distance", "-1m", "above zero"),
        ("--mm-per-px", "nan", "not a number"),
        ("--scale-error", "0.02", "like 2%"),
    ],
)
def test_unclear_values_are_refused(flag, typed, cause):
    assert cause in run(flag, typed)


@pytest.mark.parametrize(("typed", "size_mm"), [("297x210mm", (297, 210)), ("4 ft × 96 in", (1219.2, 2438.4))])
def test_a_rectangle(typed, size_mm):
    request = run("--corners", "0,0 300,0 300,200 0,200", "--rectangle", typed)
    assert request.corners == ((0, 0), (300, 0), (300, 200), (0, 200)) and request.rectangle_mm == size_mm


def test_the_terminal_adds_options_to_a_photos_error():
    with pytest.raises(ScaleError) as refusal:
        CameraDistance(900).scale(CameraInfo(4000, 3000, focal_length_mm=50))
    assert "--" not in str(refusal.value)
    named = re.findall(r"--[a-z-]+", options.with_option_names(str(refusal.value)))
    assert named == ["--sensor-width", "--points", "--corners", "--mm-per-px"]


def test_points_are_four_numbers():
    with pytest.raises(ScaleError, match="four numbers"):
        run("--points", "1,2,3", "--known-distance", "1m")


def test_the_help_names_real_schemes():
    help_text = get_args(options.SchemeName)[1].help
    assert f"{DEFAULT_SCHEME} (default)" in help_text
    assert set(re.findall(r"\w+-\w+", help_text)) <= set(SCHEMES)
