"""Converts results to the JSON that the review page reads: in millimetres if there is a scale, and else in pixels."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, pairwise
from typing import Any

import numpy as np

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
from crackgauge.results import PARTLY_ASSESSED, CrackResult, PhotoResult, PointResult, ReadingResult, as_record
from crackgauge.review.scale_copies import can_share_scale, scale_copied_from
from crackgauge.web.messages import without_options

View = dict[str, Any]
# These flags change what a width means, so the list shows them beside it.
_FLAG_LABELS = {"filled": "filled", "overexposed": "overexposed"}
_CRACK_IDS = re.compile(r"(?i)\b(?:cracks?|candidate) \d+(?:, \d+)*")


def attributes(source: object, names: str) -> View:
    """Return the attributes of `source` that `names` lists with spaces between them, ready for JSON."""
    return {name: as_record(getattr(source, name)) for name in names.split()}


def _notes(flags: Iterable[str]) -> list[str]:
    return [FLAG_WORDS.get(flag, flag) for flag in flags]


def _widest(photo: PhotoResult, crack: CrackResult) -> str:
    return f"{width_text(crack.figure('width_max'), limits_of(photo, crack.unit))} {crack.unit}"


def _with_names(text: str, names: Mapping[str, str]) -> str:
    """Put each crack's lifelong name beside its id, in a sentence such as "Joins cracks 3, 5 as crack 3."."""

    def named(number: re.Match) -> str:
        return f"{number[0]} ({names[number[0]]})" if number[0] in names else number[0]

    return _CRACK_IDS.sub(lambda ids: re.sub(r"\d+", named, ids[0]), text) if names else text


def scheme_view(scheme: Scheme) -> View:
    """Return a grading scheme's names, grades and limits."""
    limits_mm = [as_record(each.width_mm) for each in scheme.limits]
    return attributes(scheme, "name title note grades") | {"limits_mm": limits_mm}


def summary_view(photo: PhotoResult) -> View:
    """Return the summary of one photo, such as its verdict and worst width, for the page's list of photos."""
    worst, (verdict, verdict_tone) = worst_crack(photo), verdict_of(photo)
    return attributes(photo, "file content element reviewed size_px mm_per_px unit verdict_borderline") | {
        "error": photo.error and without_options(photo.error),
        "verdict": verdict,
        "tone": verdict_tone,
        "worst": worst and graded_width(photo, worst).text,
        "worst_measured": worst and worst.set_width_mm and _widest(photo, worst),
        "measured_verdict": photo.measured_verdict if photo.measured_verdict != photo.verdict else None,
        "urgency": as_record(urgency(photo)),
        "candidate_count": len(photo.candidates),
        "retake": retake_label(photo),
        "shares_scale": can_share_scale(photo),
        "has_face_scale": photo.scale_source == "face",
        "scale_from": scale_copied_from(photo),
        "point_names": [point.name for point in photo.measuring_points],
    }


def photo_view(photo: PhotoResult, scheme: Scheme, can_undo: bool) -> View:
    """Return all that the page shows of one photo. A photo that failed has the same keys, with empty values."""
    summary, scale = summary_view(photo), photo.scale or {}
    fields = "file content size_px mm_per_px captured_at reviewed changed_since_review retake_reason"
    names = {str(crack.id): crack.name for crack in photo.all_cracks if crack.name}
    # The reason for a doubtful verdict may include the reason to take the photo again, which has its own place.
    doubt = (photo.verdict_reason or "").replace(photo.retake_reason or "", "").strip()
    is_in_doubt = photo.verdict_borderline or photo.verdict_status == "not_assessable"
    return attributes(photo, fields) | {
        "summary": summary,
        "error": summary["error"],
        "doubt": _with_names(doubt, names) if is_in_doubt else None,
        "corrections": [made | {"effect": _with_names(made["effect"], names)} for made in photo.corrections],
        "scale": scale.get("description"),
        "scale_assumption": scale.get("assumption"),
        "scale_id": (photo.hand_scale or {}).get("id"),
        "scale_varies": bool(scale) and scale_bar(photo).varies,
        "scheme": scheme_view(scheme),
        "smallest_width": as_record(getattr(photo, f"smallest_width_{photo.unit}")),
        "cracks": _crack_views(photo, worst_first(photo)),
        "candidates": _crack_views(photo, to_check(photo)),
        "readings": list(map(_reading_view, photo.readings)),
        "points": list(map(_point_view, photo.measuring_points)),
        "defects": [attributes(defect, "id kind area_px2 area_mm2") for defect in photo.defects],
        "can_undo": can_undo,
    }


def _reading_view(reading: ReadingResult) -> View:
    return attributes(reading, "id width_mm outside_interval") | {
        "crack_id": reading.measured.crack_id,
        "measured_mm": as_record(reading.measured.width_mm),
        "measured_interval_mm": as_record(reading.measured.interval_mm),
    }


def _point_view(point: PointResult) -> View:
    unit = "px" if point.measured.width_mm is None else "mm"
    width = as_record(getattr(point.measured, f"width_{unit}"))
    return {"id": point.id, "crack_id": point.measured.crack_id, "width": width, "unit": unit}


def _assessment_view(photo: PhotoResult, crack: CrackResult) -> View | None:
    """Return what the engineer said of a crack and is in force, and why anything else that they set is not."""
    is_partial = PARTLY_ASSESSED in crack.flags
    if not (crack.note or crack.recommendation or crack.set_reason or is_partial):
        return None
    warnings = ["This crack now reaches beyond the stretch that you assessed. Assess it again."] * is_partial
    if crack.set_grade and not crack.has_set_grade:
        under = "" if crack.set_grade_scheme == photo.scheme else f" under {crack.set_grade_scheme}"
        warnings.append(f"The grade that you set{under}, {crack.set_grade}, no longer holds.")
    return attributes(crack, "note recommendation measured_grade") | {
        "width_mm": as_record(crack.set_width_mm),
        "width": crack.set_width_mm and f"{width_text(crack.set_width_mm, photo.limits_mm)} mm",
        "grade": crack.set_grade if crack.has_set_grade else None,
        "reason": crack.set_reason,
        "warning": " ".join(warnings),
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
    widths = [crack.set_width_mm or crack.width_max_mm if photo.scale else crack.width_max_px for crack in cracks]
    bands = width_band(np.array(widths, float), photo.unit).tolist()
    return [
        attributes(crack, "id name unit width_max_at width_max_px grade borderline manual")
        | {
            "is_candidate": crack.candidate,
            "length": as_record(crack.figure("length")),
            "width_max": as_record(crack.figure("width_max")),
            "width_mean": as_record(crack.figure("width_mean")),
            # These two have the digits that they have in the report, which depend on the scheme's limits.
            "widest": _widest(photo, crack),
            "reading": crack.reading_mm and f"{width_text(crack.reading_mm, photo.limits_mm)} mm",
            "assessment": _assessment_view(photo, crack),
            "band": band,
            "tone": tone(photo, crack.grade_rank),
            "labels": [label for flag, label in _FLAG_LABELS.items() if flag in crack.flags],
            "notes": _notes(crack.flags),
            "widenings": [attributes(widening, "at width_px") for widening in crack.widenings],
            "along": list(islice(branches, len(crack.along))),
        }
        for crack, band in zip(cracks, bands, strict=True)
    ]


def probe_view(section: Section, crack: CrackResult) -> View:
    """Return the width and brightness profile at one point of a crack, and the widths along each of its branches."""
    probe, unit = section.result, "px" if section.result.width_mm is None else "mm"
    arrays = {"x": "x", "y": "y"} | {name: f"{name}_{crack.unit}" for name in ("distance", "width", "low", "high")}
    return attributes(probe, "crack_id measured_at width_px") | {
        "unit": unit,
        "width": as_record(getattr(probe, f"width_{unit}")),
        "interval": as_record(getattr(probe, f"interval_{unit}")),
        "notes": _notes(probe.flags),
        "normal": section.normal,
        "offsets_px": section.offsets_px,
        "grey": section.grey,
        "along": [{key: as_record(getattr(branch, name), 4) for key, name in arrays.items()} for branch in crack.along],
    }
