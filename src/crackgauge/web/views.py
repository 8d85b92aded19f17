"""Converts results to the JSON that the review page reads: in millimetres if there is a scale, and else in pixels."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import Any

from crackgauge.cracks import Section
from crackgauge.grading import Scheme
from crackgauge.outputs.colours import banded_stations, width_band
from crackgauge.outputs.ranking import (
    graded_width,
    limits_of,
    retake_label,
    to_check,
    tone,
    urgency,
    verdict_of,
    worst_crack,
    worst_first,
)
from crackgauge.outputs.scale_bar import scale_bar
from crackgauge.outputs.wording import FLAG_WORDS, width_text
from crackgauge.results import CrackResult, PhotoResult, ReadingResult, as_record
from crackgauge.review.scale_copies import can_share_scale, scale_copied_from
from crackgauge.web.messages import without_options

View = dict[str, Any]
# These flags change what a width means, so the list shows them beside it.
_FLAG_LABELS = {"filled": "filled", "overexposed": "overexposed"}


def _attributes(source: object, names: str) -> View:
    return {name: as_record(getattr(source, name)) for name in names.split()}


def _notes(flags: Iterable[str]) -> list[str]:
    return [FLAG_WORDS.get(flag, flag) for flag in flags]


def scheme_view(scheme: Scheme) -> View:
    """Return a grading scheme's names and limits."""
    return _attributes(scheme, "name title note") | {"limits_mm": [as_record(each.width_mm) for each in scheme.limits]}


def summary_view(photo: PhotoResult) -> View:
    """Return the summary of one photo, such as its verdict and worst width, for the page's list of photos."""
    worst, (verdict, verdict_tone) = worst_crack(photo), verdict_of(photo)
    return _attributes(photo, "file content element reviewed size_px mm_per_px unit verdict_borderline") | {
        "error": photo.error and without_options(photo.error),
        "verdict": verdict,
        "tone": verdict_tone,
        "worst": worst and graded_width(photo, worst).text,
        "urgency": as_record(urgency(photo)),
        "candidate_count": len(photo.candidates),
        "retake": retake_label(photo),
        "shares_scale": can_share_scale(photo),
        "scale_from": scale_copied_from(photo),
    }


def photo_view(photo: PhotoResult, scheme: Scheme, can_undo: bool) -> View:
    """Return all that the page shows of one photo. A photo that failed has the same keys, with empty values."""
    summary, scale = summary_view(photo), photo.scale or {}
    names = "file content size_px mm_per_px captured_at reviewed changed_since_review corrections"
    # The reason for a doubtful verdict may include the reason to take the photo again, which has its own place.
    doubt = (photo.verdict_reason or "").replace(photo.retake_reason or "", "").strip()
    return _attributes(photo, f"{names} retake_reason") | {
        "summary": summary,
        "error": summary["error"],
        "doubt": doubt if photo.verdict_borderline or photo.verdict_status == "not_assessable" else None,
        "scale": scale.get("description"),
        "scale_assumption": scale.get("assumption"),
        "scale_id": (photo.hand_scale or {}).get("id"),
        "scale_varies": bool(scale) and scale_bar(photo).varies,
        "scheme": scheme_view(scheme),
        "smallest_width": as_record(getattr(photo, f"smallest_width_{photo.unit}")),
        "cracks": _crack_views(photo, worst_first(photo)),
        "candidates": _crack_views(photo, to_check(photo)),
        "readings": list(map(_reading_view, photo.readings)),
        "can_undo": can_undo,
    }


def _reading_view(reading: ReadingResult) -> View:
    return _attributes(reading, "id width_mm outside_interval") | {
        "crack_id": reading.measured.crack_id,
        "measured_mm": as_record(reading.measured.width_mm),
        "measured_interval_mm": as_record(reading.measured.interval_mm),
    }


def _branch_views(cracks: Sequence[CrackResult], unit: str) -> Iterator[View]:
    """Yield the measuring points (x, y) of each branch, with the width class (band) that sets each point's colour.

    The widths themselves are left to `probe_view`, which keeps this response small.
    """
    points, bands, starts = banded_stations(cracks, unit)
    (x, y), band = points.round(2).T.tolist(), bands.tolist()
    for start, end in pairwise(starts.tolist()):
        yield {"x": x[start:end], "y": y[start:end], "band": band[start:end]}


def _crack_views(photo: PhotoResult, cracks: Sequence[CrackResult]) -> list[View]:
    branches = _branch_views(cracks, photo.unit)
    bands = width_band([getattr(crack, f"width_max_{photo.unit}") for crack in cracks], photo.unit).tolist()
    return [
        _attributes(crack, "id unit width_max_at width_max_px grade borderline manual")
        | {
            "is_candidate": crack.candidate,
            "length": as_record(crack.figure("length")),
            "width_mean": as_record(crack.figure("width_mean")),
            # These two have the digits that they have in the report, which depend on the scheme's limits.
            "widest": f"{width_text(crack.figure('width_max'), limits_of(photo, crack.unit))} {crack.unit}",
            "reading": crack.reading_mm and f"{width_text(crack.reading_mm, photo.limits_mm)} mm",
            "band": band,
            "tone": tone(photo, crack.grade_rank),
            "labels": [label for flag, label in _FLAG_LABELS.items() if flag in crack.flags],
            "notes": _notes(crack.flags),
            "widenings": [_attributes(widening, "at width_px") for widening in crack.widenings],
            "along": list(islice(branches, len(crack.along))),
        }
        for crack, band in zip(cracks, bands, strict=True)
    ]


def probe_view(section: Section, crack: CrackResult) -> View:
    """Return the width and brightness profile at one point of a crack, and the widths along each of its branches."""
    probe, unit = section.result, "px" if section.result.width_mm is None else "mm"
    arrays = {"x": "x", "y": "y"} | {name: f"{name}_{crack.unit}" for name in ("distance", "width", "low", "high")}
    return _attributes(probe, "crack_id measured_at width_px") | {
        "unit": unit,
        "width": as_record(getattr(probe, f"width_{unit}")),
        "interval": as_record(getattr(probe, f"interval_{unit}")),
        "notes": _notes(probe.flags),
        "normal": section.normal,
        "offsets_px": section.offsets_px,
        "grey": section.grey,
        "along": [{key: as_record(getattr(branch, name), 4) for key, name in arrays.items()} for branch in crack.along],
    }
