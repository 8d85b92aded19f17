"""Writes the report: a summary of the folder, and photo sections that share a fixed size limit, worst photo first."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from crackgauge.grading import Scheme, raising_candidates
from crackgauge.outputs import pages
from crackgauge.outputs.ranking import (
    GradedWidth,
    graded_width,
    retake_label,
    to_check,
    urgency,
    verdict_of,
    worst_crack,
)
from crackgauge.outputs.report.cards import crack_cards
from crackgauge.outputs.report.sections import LEAST_BYTES, PhotoSection, complete_bytes, photo_section
from crackgauge.outputs.writing import AddPhoto, OutputJob
from crackgauge.photos.folders import natural_key
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.results import PhotoResult
from crackgauge.width import MAXIMUM_NAME

MAX_CORRECTIONS = 2000  # the most that are listed; matched and unmatched corrections each have this limit
MAX_LISTED = 5000  # rows of one table
_HIGHLIGHTS = 4
_LINK_BYTES, _NOTICE_BYTES = 40, 4_000
_RECOVERY = 4  # excess bytes are won back this many times faster than evenly, so the last photos keep their sections
_SHARE_FOR_LEAST = 0.85  # the most of the bytes that go to giving every photo a small section
_SHARE_OF_SPARE = 0.12  # the least of the spare bytes that the next photo may take


@dataclass(frozen=True, slots=True)
class PhotoSummary:
    """The figures that the report's tables show for one photo, few enough to keep in memory for a whole folder."""

    file: str
    element: str | None
    scheme: str | None
    captured_at: str | None
    verdict: str
    tone: str
    urgency: tuple[float, float]
    borderline: bool
    cracks: int
    widest: GradedWidth | None
    candidates: int
    widest_candidate: GradedWidth | None
    raised_grade: str | None  # the worst grade that a candidate could give the photo, if that is worse than its own
    failed: bool
    retake_label: str | None
    retake_reason: str | None
    reviewed: bool
    manual: bool  # a correction changed its cracks or its scale
    complete_bytes: int

    @classmethod
    def of(cls, photo: PhotoResult, complete_bytes: int) -> "PhotoSummary":
        """Summarise a photo. `complete_bytes` is the size of its report section with nothing left out."""
        worst, doubted = worst_crack(photo), next(iter(to_check(photo)), None)
        is_corrected = any(made["matched"] and made["kind"] != "reading" for made in photo.corrections)
        return cls(
            photo.file,
            photo.element,
            photo.scheme,
            photo.captured_at,
            *verdict_of(photo),
            urgency=urgency(photo),
            borderline=photo.verdict_borderline,
            cracks=len(photo.cracks),
            widest=graded_width(photo, worst) if worst else None,
            candidates=len(photo.candidates),
            widest_candidate=graded_width(photo, doubted) if doubted else None,
            raised_grade=raising_candidates(photo, Scheme.from_record(photo.grading))[1] if photo.grading else None,
            failed=bool(photo.error),
            retake_label="failed" if photo.error else retake_label(photo),
            retake_reason=photo.error or photo.retake_reason,
            reviewed=photo.reviewed,
            manual=is_corrected or any(crack.manual for crack in photo.cracks),
            complete_bytes=complete_bytes,
        )


@dataclass(frozen=True)
class ElementSummary:
    """The photos of one structural element (pier, deck), worst first."""

    name: str | None
    entries: list[PhotoSummary]

    @property
    def schemes(self) -> list[str]:
        """The titles of the grading schemes that were used on these photos."""
        return list(dict.fromkeys(entry.scheme for entry in self.entries if entry.scheme))

    @property
    def verdicts(self) -> Counter[tuple[str, str]]:
        """The number of photos with each pair of verdict label and colour class."""
        return Counter((entry.verdict, entry.tone) for entry in self.entries)


@dataclass
class FolderSummary:
    """The photo summaries and totals that the report collects while it reads a folder's results."""

    entries: list[PhotoSummary] = field(default_factory=list)
    models: Counter[tuple[str | None, float | None]] = field(default_factory=Counter)  # with the sensitivity
    scale_sources: Counter[str | None] = field(default_factory=Counter)
    schemes: dict[str | None, dict[str, Any]] = field(default_factory=dict)
    # These two are keyed by whether the correction still matches.
    correction_counts: Counter[bool] = field(default_factory=Counter)
    corrections: dict[bool, list[dict[str, Any]]] = field(default_factory=lambda: {False: [], True: []})

    def add(self, photo: PhotoResult, complete_bytes: int) -> None:
        """Add a photo to the summary. `complete_bytes` is the size of its report section with nothing left out."""
        self.entries.append(PhotoSummary.of(photo, complete_bytes))
        if not photo.error:
            self.models[photo.model, photo.sensitivity] += 1
            self.scale_sources[photo.scale_source] += 1
        if photo.grading:
            self.schemes[photo.scheme] = photo.grading
        for made in photo.corrections:
            self.correction_counts[made["matched"]] += 1
            if len(listed := self.corrections[made["matched"]]) < MAX_CORRECTIONS:
                told = {name: made.get(name) for name in ("kind", "made_at", "note", "effect", "matched", "width_mm")}
                listed.append(told | {"file": photo.file})


def _by_element(entries: list[PhotoSummary]) -> list[ElementSummary]:
    """Group photos by structural element, in order of first appearance. The list is empty if no photo has one."""
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.element].append(entry)
    return [ElementSummary(name, group) for name, group in groups.items()] if any(groups) else []


def _anchor(rank: int) -> str:
    return f"photo-{rank}"


def _sections(results: ResultsFolder, entries: list[PhotoSummary], budget_bytes: int) -> dict[str, PhotoSection]:
    """Return the photos' report sections by file name, within `budget_bytes` in all.

    Each photo is allotted a small section while the bytes last, and spare bytes go to the worst photos first.
    """
    promised: list[int] = []
    promised_bytes = 0
    for entry in entries:
        least_bytes = min(entry.complete_bytes, LEAST_BYTES)
        if promised_bytes + least_bytes > _SHARE_FOR_LEAST * budget_bytes:
            break
        promised.append(least_bytes)
        promised_bytes += least_bytes
    shown = entries[: len(promised)]
    wished_bytes = sum(entry.complete_bytes for entry in shown) - promised_bytes
    sections = {}
    for rank, (entry, least_bytes) in enumerate(zip(shown, promised, strict=True), 1):
        wish_bytes = entry.complete_bytes - least_bytes
        spare_bytes = budget_bytes - promised_bytes
        if spare_bytes < 0:  # earlier sections took a little more than they were allowed
            allowed_bytes = least_bytes + _RECOVERY * spare_bytes // (len(shown) - rank + 1)
        elif wished_bytes <= spare_bytes:
            allowed_bytes = least_bytes + wish_bytes + spare_bytes - wished_bytes
        else:
            allowed_bytes = least_bytes + round(spare_bytes * max(wish_bytes / wished_bytes, _SHARE_OF_SPARE))
        section = photo_section(results.folder, results.photo(entry.file), _anchor(rank), allowed_bytes)
        budget_bytes -= len(section.html.encode())
        if budget_bytes < 0:
            break
        sections[entry.file] = section
        promised_bytes -= least_bytes
        wished_bytes -= wish_bytes
    return sections


def _highlights(results: ResultsFolder, entries: list[PhotoSummary]) -> list[str]:
    """Return the HTML card of the worst graded crack in each of the worst photos."""
    return [
        card
        for rank, entry in enumerate(entries[:_HIGHLIGHTS], 1)
        if (card := next(crack_cards(results.folder, results.photo(entry.file), _anchor(rank), away=True), None))
    ]


def _write(path: Path, overview: FolderSummary, job: OutputJob) -> None:
    by_name = sorted(overview.entries, key=lambda entry: natural_key(entry.file))
    entries = sorted(by_name, key=lambda entry: entry.urgency, reverse=True)
    measured = [entry for entry in entries if not entry.failed]
    page = partial(
        pages.templates().get_template("report/templates/report.html").generate,
        title=job.title,
        overview=overview,
        entries=entries,
        measured=measured,
        doubted=sorted((entry for entry in entries if entry.candidates), key=lambda entry: not entry.raised_grade),
        passed_over=job.results.passed_over(),
        whole=ElementSummary(None, entries),
        elements=_by_element(entries),
        highlights=_highlights(job.results, measured) if len(measured) > 1 else [],
        max_listed=MAX_LISTED,
        max_megabytes=pages.MAX_PAGE_BYTES // 10**6,
        maximum_name=MAXIMUM_NAME,
        version=version("crackgauge"),
    )
    frame_bytes = sum(len(text.encode()) for text in page(sections={}, anchors={}))
    # A photo's name becomes a link in up to four tables, and beside each of its corrections.
    links = 4 * min(len(entries), MAX_LISTED) + sum(map(len, overview.corrections.values()))
    links_bytes = _LINK_BYTES * links + _NOTICE_BYTES
    sections = _sections(job.results, measured, pages.MAX_PAGE_BYTES - frame_bytes - links_bytes)
    anchors = {file: _anchor(rank) for rank, file in enumerate(sections, 1)}
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(page(sections=sections, anchors=anchors))


@contextmanager
def report_file(path: Path, job: OutputJob) -> Iterator[AddPhoto]:
    """Write the report, once every photo has been added."""
    overview = FolderSummary()
    yield lambda photo: overview.add(photo, complete_bytes(job.results.folder, photo))
    _write(path, overview, job)
