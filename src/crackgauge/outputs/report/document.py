"""Writes the report: the findings and a signature block, and then a section for each photo, within a size limit."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from importlib.metadata import version
from pathlib import Path

from crackgauge.outputs import pages
from crackgauge.outputs.report.cards import crack_card
from crackgauge.outputs.report.faces import face_sections, photos_on_map
from crackgauge.outputs.report.sections import LEAST_BYTES, PhotoSection, complete_bytes, photo_section
from crackgauge.outputs.report.summary import (
    CardChoice,
    CrackRow,
    FolderSummary,
    PhotoSummary,
    Surface,
    by_element,
    total,
)
from crackgauge.outputs.writing import AddPhoto, OutputJob
from crackgauge.width import MAXIMUM_NAME

MAX_LISTED = 5000  # rows of one table
_CARDS_A_ROW, _CARDS_OF_A_SMALL_JOB, _PHOTOS_A_CARD = 4, 12, 2
_CARD_BYTES, _SHARE_FOR_CARDS, _SHARE_FOR_MAPS = 14_000, 0.1, 0.6
_FEW_PHOTOS = 3  # unless they are mapped, so few lead the report at the page's whole width
_LINK_BYTES, _NOTICE_BYTES = 40, 4_000
_RECOVERY = 4  # excess bytes are won back this many times faster than evenly, so the last photos keep their sections
_SHARE_FOR_LEAST = 0.85  # the most of the bytes that go to giving every photo a small section
_SHARE_OF_SPARE = 0.12  # the least of the spare bytes that the next photo may take


def _chosen(choices: list[CardChoice], photo_count: int) -> list[CardChoice]:
    """Return the cracks that get a card, worst first: those that matter, and the next worst to fill the last row."""
    most = max(_CARDS_OF_A_SMALL_JOB, photo_count / _PHOTOS_A_CARD)
    wanted = min(sum(choice.matters for choice in choices), most, _SHARE_FOR_CARDS * pages.MAX_PAGE_BYTES / _CARD_BYTES)
    count = _CARDS_A_ROW * max(math.ceil(wanted / _CARDS_A_ROW), 1)
    if len(choices) > _CARDS_A_ROW:  # cracks of the best grade then fill no row
        choices = [choice for choice in choices if choice.severity or choice.leads]
    best = sorted(choices, key=lambda choice: (choice.matters, choice), reverse=True)[:count]
    return sorted(best, key=lambda choice: (-choice.severity, -choice.width, choice.file))


def _cards(job: OutputJob, choices: list[CardChoice], surface_of: dict[str, Surface]) -> list[dict[str, object]]:
    """Return the contents of each chosen crack's card."""
    cards, read = [], lru_cache(maxsize=8)(job.results.photo)
    for choice in choices:
        photo = read(choice.file)
        shown_in = surface_of[choice.file].face or photo
        # The review page may have rejected the crack since the photo was first read.
        if crack := next((crack for crack in shown_in.all_cracks if crack.id == choice.crack_id), None):
            cards.append(crack_card(job.results.folder, photo, CrackRow.of(shown_in, crack)))
    return cards


def _allotted(photos: list[PhotoSummary], budget_bytes: int) -> list[int]:
    """Return the bytes of a small section for each photo, for as many photos as the budget reaches."""
    allotted, left_bytes = [], _SHARE_FOR_LEAST * budget_bytes
    for photo in photos:
        if (left_bytes := left_bytes - (least_bytes := min(photo.complete_bytes, LEAST_BYTES))) < 0:
            break
        allotted.append(least_bytes)
    return allotted


def _sections(job: OutputJob, photos: list[PhotoSummary], budget_bytes: int, is_large: bool) -> dict[str, PhotoSection]:
    """Return the photos' sections by file name, within `budget_bytes` in all. Spare bytes go to the first photos."""
    promised = _allotted(photos, budget_bytes)
    shown, promised_bytes = photos[: len(promised)], sum(promised)
    wished_bytes = sum(photo.complete_bytes for photo in shown) - promised_bytes
    on_map = photos_on_map(job.crack_map)
    sections = {}
    for rank, (photo, least_bytes) in enumerate(zip(shown, promised, strict=True)):
        wish_bytes = photo.complete_bytes - least_bytes
        spare_bytes = budget_bytes - promised_bytes
        if spare_bytes < 0:  # earlier sections took a little more than they were allowed
            allowed_bytes = least_bytes + _RECOVERY * spare_bytes // (len(shown) - rank)
        elif wished_bytes <= spare_bytes:
            allowed_bytes = least_bytes + wish_bytes + spare_bytes - wished_bytes
        else:
            allowed_bytes = least_bytes + round(spare_bytes * max(wish_bytes / wished_bytes, _SHARE_OF_SPARE))
        result = job.results.photo(photo.file)
        section = photo_section(job.results.folder, result, allowed_bytes, on_map.get(photo.file), is_large)
        budget_bytes -= section.size_bytes
        if budget_bytes < 0:
            break
        sections[photo.file] = section
        promised_bytes -= least_bytes
        wished_bytes -= wish_bytes
    return sections


def _write(path: Path, summary: FolderSummary, job: OutputJob) -> None:
    surfaces = summary.surfaces()
    surface_of = {photo.file: surface for surface in surfaces for photo in surface.photos}
    photos = [photo for surface in surfaces for photo in surface.photos]
    groups, photos_lead = by_element(surfaces), len(photos) <= _FEW_PHOTOS and not job.crack_map
    element_numbers = {id(surface): number for number, group in enumerate(groups) for surface in group}
    page = partial(
        pages.templates().get_template("report/templates/report.html").generate,
        title=job.title or job.details.structure,
        details=job.details,
        days=job.details.inspection_days(photo.captured_at for photo in photos),
        summary=summary,
        is_mapped=any(surface.face for surface in surfaces),
        surfaces=surfaces,
        photos=photos,
        photos_lead=photos_lead,
        ranks={photo.file: rank for rank, photo in enumerate(photos, 1)},
        surface_of=surface_of,
        number_of={photo.file: number for number, surface in enumerate(surfaces) for photo in surface.photos},
        # The first entry is for the whole folder, and the others for its structural elements.
        totals=[total(surfaces), *map(total, groups)],
        verdicts=list(Counter(surface.verdict for surface in surfaces)),
        elements=groups if any(surface.element for surface in surfaces) else [],
        filter_data=[(each.search_text, element_numbers[id(each)] + 1, each.figures) for each in surfaces[:MAX_LISTED]],
        cards=_cards(job, _chosen(summary.cards, len(photos)), surface_of),
        candidate_cards=_cards(job, sorted(summary.candidate_cards, reverse=True), surface_of),
        passed_over=job.results.passed_over(),
        max_listed=MAX_LISTED,
        max_megabytes=pages.MAX_PAGE_BYTES // 10**6,
        maximum_name=MAXIMUM_NAME,
        version=version("crackgauge"),
    )
    frame_bytes = sum(len(text.encode()) for text in page(sections={}, maps={}))
    # The name of a photo or face becomes a link in up to three tables, and in each listed entry.
    links = 3 * min(len(photos), MAX_LISTED) + sum(map(len, summary.listed.values())) + len(summary.cards)
    budget_bytes = pages.MAX_PAGE_BYTES - frame_bytes - _LINK_BYTES * links - _NOTICE_BYTES
    maps = face_sections(job.results.folder, surfaces, _SHARE_FOR_MAPS * budget_bytes)
    budget_bytes -= sum(section.size_bytes for section in maps.values())
    sections = _sections(job, [photo for photo in photos if not photo.failed], budget_bytes, photos_lead)
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(page(sections=sections, maps=maps))


@contextmanager
def report_file(path: Path, job: OutputJob) -> Iterator[AddPhoto]:
    """Write the report, once every photo has been added."""
    summary = FolderSummary(job.crack_map)
    yield lambda photo: summary.add(photo, complete_bytes(job.results.folder, photo))
    _write(path, summary, job)
