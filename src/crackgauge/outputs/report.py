"""`report.html`."""

from collections.abc import Iterable
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from crackgauge.outputs.overlay import NUMBERED_CRACKS
from crackgauge.pipeline.results_folder import Record
from crackgauge.storage import write_text
from crackgauge.width import MAXIMUM_NAME

_FLAG_WORDS = {
    "too_thin": "thinner than the photo resolves",
    "too_blurred": "too blurred",
    "too_faint": "faint",
    "at_border": "at the photo's edge",
    "not_measurable": "no clean section",
    "scale_extrapolated": "far from the marker",
    "beyond_scale": "beyond the scale's reach",
}


def _summary(photo: Record) -> Record:
    """What the page shows of a photo: its widest cracks, without their geometry."""
    cracks = sorted(photo["cracks"], key=lambda crack: (-(crack["width_max_mm"] or 0), -crack["width_max_px"]))
    listed = [crack | {"branches": None} for crack in cracks[:NUMBERED_CRACKS]]
    return photo | {
        "cracks": listed,
        "crack_count": len(cracks),
        "widest_mm": (cracks and cracks[0]["width_max_mm"]) or 0,
    }


def write_report(path: Path, records: Iterable[Record]) -> None:
    photos = sorted(map(_summary, records), key=lambda photo: (not photo["error"], -photo["widest_mm"]))
    pages = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    write_text(
        path, pages.get_template("report.html").render(photos=photos, maximum_name=MAXIMUM_NAME, flag_words=_FLAG_WORDS)
    )
