"""The scale and grading options that several commands share. Lengths reach the commands in millimetres."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crackgauge.errors import ScaleError

if TYPE_CHECKING:
    from crackgauge.scale import ScaleRequest

_SCALE, _GRADING = "Scale", "Grading"
# Messages about one photo also appear in reports and on the review page, so they use these words instead of options.
_OPTIONS_BY_PHRASE = {
    "the sensor width": "--sensor-width",
    "the marker's ruler": "--marker-ruler",
    "ignore the marker": "--no-marker",
    "two points": "--points",
    "a known rectangle": "--corners",
    "the size of a pixel": "--mm-per-px",
}


def with_option_names(message: str) -> str:
    """Return an error or warning with the matching command-line option added after each phrase that names one.

    For example, "the sensor width" becomes "the sensor width (--sensor-width)".
    """
    phrases = re.compile("|".join(_OPTIONS_BY_PHRASE), re.IGNORECASE)
    return phrases.sub(lambda found: f"{found[0]} ({_OPTIONS_BY_PHRASE[found[0].lower()]})", message)


@contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def _length_mm(text: str) -> float:
    from crackgauge.scale.units import parse_length_mm

    with _as_usage_error():
        return parse_length_mm(text)


def _mm_per_px(text: str) -> float:
    from crackgauge.scale.units import parse_length_mm

    with _as_usage_error():
        return parse_length_mm(text.casefold().removesuffix("/px"), default_unit="mm")


def _share(text: str) -> float:
    from crackgauge.scale.units import parse_typed_number

    with _as_usage_error():
        percent = parse_typed_number(text.strip().removesuffix("%"))
        if percent and "%" not in text:
            raise ValueError(f"{text!r} may be a share or a percentage: write it like 2%")
        return percent / 100


def _length_option(flag: str, help_text: str) -> typer.models.OptionInfo:
    return typer.Option(flag, parser=_length_mm, metavar="LENGTH", help=help_text, rich_help_panel=_SCALE)


MmPerPx = Annotated[
    float | None,
    typer.Option(
        "--mm-per-px",
        parser=_mm_per_px,
        metavar="X",
        help="Millimetres on the surface per pixel.",
        rich_help_panel=_SCALE,
    ),
]
Points = Annotated[
    str | None,
    typer.Option("--points", metavar="X1,Y1,X2,Y2", help="Two pixels, --known-distance apart.", rich_help_panel=_SCALE),
]
KnownDistance = Annotated[float | None, _length_option("--known-distance", "Between the --points, like 100mm or 4in.")]
Corners = Annotated[
    str | None,
    typer.Option(
        "--corners",
        metavar="X1,Y1,...,X4,Y4",
        help="Four pixels in order around a --rectangle on the surface. Corrects for slant.",
        rich_help_panel=_SCALE,
    ),
]
RectangleSize = Annotated[
    str | None,
    typer.Option(
        "--rectangle", metavar="SIZE", help="The sides between the --corners, like 297x210mm.", rich_help_panel=_SCALE
    ),
]
Distance = Annotated[
    float | None, _length_option("--distance", "From the lens to the surface, like 1.2m. Uses the EXIF focal length.")
]
SensorWidth = Annotated[
    float | None, _length_option("--sensor-width", "The sensor's long side, like 23.5mm, if EXIF does not tell it.")
]
ScaleTable = Annotated[
    Path | None,
    typer.Option(
        "--scale-table",
        "--photo-table",
        metavar="CSV",
        help="A table with a row for each photo: its file, and its scale or structural element.",
        rich_help_panel=_SCALE,
    ),
]
SameForAll = Annotated[
    bool,
    typer.Option(
        "--same-for-all", help="Use one scale even for photos of different sizes or cameras.", rich_help_panel=_SCALE
    ),
]
SearchMarker = Annotated[
    bool, typer.Option("--marker/--no-marker", help="Look for the card of `crackgauge marker`.", rich_help_panel=_SCALE)
]
MarkerRuler = Annotated[
    float | None, _length_option("--marker-ruler", "The printed ruler's real length, if the print is off size.")
]
ScaleErrorShare = Annotated[
    float | None,
    typer.Option(
        "--scale-error",
        parser=_share,
        metavar="PERCENT",
        help="The scale's standard deviation, like 2%. A typed scale's default is 1%.",
        rich_help_panel=_SCALE,
    ),
]
SchemeName = Annotated[
    str | None,
    typer.Option(
        "--scheme",
        metavar="NAME",
        help="aashto-reinforced (default), aashto-prestressed, vicroads, or a code with its exposure, "
        "like eurocode2-xc3 or aci224-humid.",
        rich_help_panel=_GRADING,
    ),
]
Limits = Annotated[
    str | None,
    typer.Option(
        "--limits", metavar="WIDTHS", help="Your own limits, like 0.1,0.3mm or 0.012in.", rich_help_panel=_GRADING
    ),
]
ElementSchemes = Annotated[
    list[str] | None,
    typer.Option(
        "--element-scheme",
        metavar="ELEMENT=SCHEME",
        help="For one subfolder or element of the table, like girders=aashto-prestressed or deck=0.2mm.",
        rich_help_panel=_GRADING,
    ),
]


def scale_request(
    *,
    mm_per_px: float | None = None,
    points: str | None = None,
    known_distance: float | None = None,
    distance: float | None = None,
    sensor_width: float | None = None,
    scale_table: Path | None = None,
    same_for_all: bool = False,
    search_marker: bool = True,
    marker_ruler: float | None = None,
    scale_error: float | None = None,
    corners: str | None = None,
    rectangle: str | None = None,
) -> "ScaleRequest":
    """Parse the command line's scale options into a `ScaleRequest`, which says how to convert pixels to millimetres."""
    from crackgauge.scale import ScaleRequest
    from crackgauge.scale.units import parse_size_mm

    try:
        rectangle_mm = None if rectangle is None else parse_size_mm(rectangle)
    except ValueError as error:
        raise ScaleError(f"--rectangle: {error}.") from None
    ends = None if points is None else _pixels(points, "--points takes four numbers, like 120,80,1620,95", 2)
    return ScaleRequest(
        mm_per_px=mm_per_px,
        points=None if ends is None else (*ends[0], *ends[1]),
        known_distance_mm=known_distance,
        distance_mm=distance,
        sensor_width_mm=sensor_width,
        table=scale_table,
        same_for_all=same_for_all,
        search_marker=search_marker,
        marker_ruler_mm=marker_ruler,
        relative_error=scale_error,
        corners=None if corners is None else _pixels(corners, "--corners takes eight numbers, x and y in turn", 4),
        rectangle_mm=rectangle_mm,
    )


def _pixels(text: str, usage: str, count: int) -> tuple[tuple[float, float], ...]:
    with suppress(ValueError):
        numbers = list(map(float, re.findall(r"[^\s,;:()\[\]]+", text)))
        if len(numbers) == 2 * count:
            return tuple(zip(numbers[::2], numbers[1::2], strict=True))
    raise ScaleError(f"{usage}, not {text!r}.")
