"""The report and its pictures."""

import base64
import html
import io
import json
import re
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pypdfium2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from crackgauge.corrections import Drawn, Exclusion, ManualScale, Reading, Rejection
from crackgauge.outputs import assemble, pages
from crackgauge.outputs.colours import WIDTH_COLOURS, as_rgb, lines_by_band, width_band
from crackgauge.outputs.overlay import tags_of
from crackgauge.outputs.pictures import OVERLAY, TILE_HEIGHT_PX, TILE_WIDTH_PX, draw_pictures
from crackgauge.outputs.ranking import worst_first
from crackgauge.outputs.report.cards import BOTTOM, width_chart
from crackgauge.outputs.scale_bar import scale_bar
from crackgauge.outputs.wording import width_text
from crackgauge.photos.pixels import write_image
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.results import PhotoResult
from crackgauge.review.session import ReviewSession
from crackgauge.scale import Scale
from crackgauge.scale.model import Projection
from crackgauge.synthetic import Camera, Scene, concrete, render, wandering_crack
from tests.outputs.reading import part, words

SHAPE = (300, 420)
ODD_NAME = f"deck/a {'' if sys.platform == 'win32' else '<b>'}thin &amp; 50%.png"  # Windows allows no <
Repeated = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/report_size.py"))["Repeated"]


def cracked(*widths_mm):
    rng = np.random.default_rng(3)
    cracks = tuple(
        wandering_crack(rng, (-3, 30 * (row + 0.5) / len(widths_mm)), 0, 60, width_mm, unevenness=0.05, wander=0.8)
        for row, width_mm in enumerate(widths_mm)
    )
    return render(Scene(concrete(np.random.default_rng(3), SHAPE), 0.1, cracks), Camera.facing(SHAPE, 0.1)).rgb


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def report(command, tmp_path, out):
    def run(*arguments, expected=0):
        status, printed = command("measure", tmp_path / "photos", "--out", out, *arguments)
        assert status == expected, printed
        return (out / "report.html").read_text("utf-8")

    return run


@pytest.fixture
def bridge(tmp_path, report):
    """The report on two elements with a scheme each, and on photos that say too little."""
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "A. Private"
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: "2026:05:04 09:30:00"}
    exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: (33.0, 30.0, 0.0), 3: "E", 4: (151.0, 15.0, 0.0)}
    photos = tmp_path / "photos"
    write_image(photos / ODD_NAME, cracked(0.2))
    Image.fromarray(cracked(0.2, 0.7)).save(photos / "deck/b.jpg", quality=95, exif=exif)
    write_image(photos / "deck/blurred.png", cv2.GaussianBlur(cracked(), (0, 0), 3))
    write_image(photos / "girder/c.png", cracked(0.4))
    (photos / "girder/empty.jpg").touch()
    arguments = ("--element-scheme", "girder=aashto-prestressed", "--title", "Bridge <i>12", "--at", "5,290")
    return report("--mm-per-px", 0.1, *arguments, expected=1)


def sections(page):
    found = re.findall(r'<section class="photo.*?<h3>(.*?)</h3>(.*?)</section>', page, re.S)
    return {html.unescape(name): body for name, body in found}


def pictures(page):
    return [Image.open(io.BytesIO(base64.b64decode(data))) for data in re.findall(r"base64,([^\"]+)", page)]


def test_the_worst_grade_comes_first_even_where_a_stricter_scheme_makes_it_the_thinner_crack(bridge):
    found = sections(bridge)
    assert list(found) == ["girder/c.png", "deck/b.jpg", ODD_NAME, "deck/blurred.png"]
    assert re.findall(r" \d (CS\d)", words(found["deck/b.jpg"])) == ["CS2", "CS1"]
    assert re.search(r"Worst crack 0\.[345]\d mm \S+ CS3", words(bridge))


def test_the_report_states_how_it_was_measured_and_what_failed(bridge, out):
    text, photo = words(bridge), ResultsFolder(out).photo("deck/b.jpg")
    assert "Bridge <i>12" in text and "no count in this report is a count of distinct cracks" in text
    assert f"{photo.model} (4 photos)" in text and "Typed in: 4 photos" in text
    assert re.search(r"girder AASHTO[^;]*? prestressed .*? deck AASHTO[^;]*? reinforced", text)
    assert "girder/empty.jpg failed girder/empty.jpg is not a photo" in text and "deck/blurred.png too blurred" in text
    section = words(sections(bridge)["deck/b.jpg"])
    assert "Element deck. Taken 2026-05-04 09:30. Position -33.500000, 151.250000" in section
    for crack in photo.cracks:
        widths = crack.width_max_mm, *crack.width_max_interval_mm
        assert "{} mm {}–{}".format(*(width_text(width, (0.3048, 1.27)) for width in widths)) in section


def test_the_report_speaks_to_a_client_and_gives_each_crack_s_length(bridge, out):
    assert "typed 0.1 mm per pixel" in words(bridge) and "--mm-per-px" not in bridge
    for crack in ResultsFolder(out).photo("deck/b.jpg").cracks:
        assert f"{crack.length_mm:.1f} mm" in words(sections(bridge)["deck/b.jpg"])


def test_the_report_is_one_file_that_gives_nothing_away(bridge, out, tmp_path):
    section = sections(bridge)["deck/b.jpg"]
    assert [picture.size for picture in pictures(section)] == [(420, 300)]
    assert [picture.size for picture in pictures(part(bridge, "matter"))] == [(TILE_WIDTH_PX, TILE_HEIGHT_PX)] * 4
    assert bridge.count('class="chart"') == 4 and "left-out" not in bridge
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', bridge))
    assert set(re.findall(r'href="#([^"]+)', bridge)) <= set(re.findall(r' id="([^"]+)', bridge))
    assert all([name for name, _ in picture.applist] == ["APP0"] for picture in pictures(bridge))
    for path in (path for path in out.glob("[!.]*") if path.is_file()):
        assert str(tmp_path) not in path.read_text("utf-8") and "A. Private" not in path.read_text("utf-8")


def test_the_overlay_is_coloured_by_width_and_the_close_up_shows_the_widest_point(report, tmp_path, out):
    write_image(tmp_path / "photos/a.png", cracked(0.4, 0.8))
    page, photo = report("--mm-per-px", 0.1), ResultsFolder(out).photo("a.png")
    overlay = np.asarray(Image.open(out / photo.pictures[OVERLAY])).astype(int)
    for crack in photo.cracks:
        (along,), colour = crack.along, WIDTH_COLOURS[width_band(crack.width_mean_mm, "mm")]
        on_line = np.median(overlay[np.rint(along.y).astype(int), np.rint(along.x).astype(int).clip(0, 419)], 0)
        assert WIDTH_COLOURS[np.abs(on_line - list(map(as_rgb, WIDTH_COLOURS))).sum(axis=1).argmin()] == colour
        assert f'stroke="{colour}"' in page
    tips = re.findall(r'class="arrows" d="M(-?\d+) ?(-?\d+)[^M]*M(-?\d+) ?(-?\d+)', page)
    widths_px = sorted((crack.width_max_px for crack in photo.cracks), reverse=True)
    for close_up, arrows, width_px in zip(pictures(page)[1:], tips, widths_px, strict=True):
        first, second = np.array(arrows, int).reshape(2, 2) / 10
        x, y = ((first + second) / 2).astype(int).clip(0, (TILE_WIDTH_PX - 1, TILE_HEIGHT_PX - 1))
        grey = np.asarray(close_up.convert("L"))
        assert grey[y, x] < 0.7 * np.median(grey)
        assert np.linalg.norm(first - second) == pytest.approx(3 + width_px, abs=0.2)
    bars = re.findall(r'class="bar" style="[^"]*width:([\d.]+)%"><i>(\d+) mm', page)
    assert [int(mm) / float(share) * 100 for share, mm in bars] == pytest.approx([42, 20.8, 20.8], rel=0.001)


def test_without_a_scale_the_report_has_no_millimetres(report, tmp_path):
    write_image(tmp_path / "photos/a.png", cracked(0.4))
    page = report()
    assert "Photos with no scale: 1" in words(page) and not re.search(r"\bmm\b|CS\d", words(sections(page)["a.png"]))


def test_corrections_and_readings_are_listed_and_marked(report, tmp_path, out):
    write_image(tmp_path / "photos/a.png", cracked(0.2, 0.7))
    report()
    results = ResultsFolder(out)
    with results.claimed():
        photo = ReviewSession(results, draw_pictures).open("a.png")
        thin, wide = sorted(photo.result.cracks, key=lambda crack: crack.width_max_px)
        photo.reject(thin.id)
        for correction in (
            Drawn(points=thin.branches[0][::10].tolist()),
            ManualScale(points=((0, 50), (100, 50)), distance_mm=1),
            ManualScale(points=((0, 150), (100, 150)), distance_mm=10),
            Reading(x=wide.width_max_at[0], y=wide.width_max_at[1], width_mm=2.5, note="<b>by card"),
            Exclusion(polygon=((380, 0), (420, 0), (420, 300), (380, 300))),
            Rejection(branches=(((10, 150), (200, 150)),)),
        ):
            photo.correct(correction)
        photo.mark_reviewed(True)
        photo.save()
        assemble(results)
    page = (out / "report.html").read_text("utf-8")
    section, listed = words(sections(page)["a.png"]), words(page.partition('id="corrections"')[2])
    assert re.search(r"\d CS1 .{,40} Manual. Drawn", section) and "Scale manual" in section and "not rev" not in section
    assert re.search(r"R1 .* 0\.\d\d mm .* 2\.50 mm outside the interval <b>by card", words(part(page, "points")))
    assert "match no crack that was found: 1" in words(page) and listed.count("no match") == 1
    assert sections(page)["a.png"].count('<path class="scale"') == 1
    assert all(
        kind in listed for kind in ("Crack rejected", "Crack drawn", "Scale set", "Region excluded", ": 2.50 mm")
    )


def test_the_list_of_photos_marks_one_whose_only_crack_was_rejected(report, tmp_path, out):
    for name in ("a.png", "b.png"):
        write_image(tmp_path / "photos" / name, cracked(0.7 if name == "a.png" else 0.2))
    report()
    ReviewSession(ResultsFolder(out), draw_pictures).open("a.png").reject(1)
    index = report().partition('id="index"')[2].partition("</table>")[0]
    assert [" manual" in words(row) for row in index.split("<tr")[2:]] == [False, True]


@pytest.mark.parametrize(("count", "all_have_a_section"), [(50, True), (150, False)])
def test_a_large_folder_stays_within_the_budget_and_spends_it_on_the_worst(
    report, tmp_path, out, monkeypatch, count, all_have_a_section
):
    write_image(tmp_path / "photos/a.png", np.tile(cracked(0.2, 0.4, 0.7), (3, 1, 1)))
    report("--mm-per-px", 0.1)
    monkeypatch.setattr(pages, "MAX_PAGE_BYTES", 1_800_000)
    (out / "report.html").unlink()
    assemble(Repeated(out, count))
    page = (out / "report.html").read_text("utf-8")
    sizes = list(map(len, sections(page).values()))
    assert 1_500_000 < len(page.encode()) <= 1_800_000 and (len(sizes) == count) == all_have_a_section
    assert sizes[0] > 1.1 * np.median(sizes)
    assert all('class="picture overlay"' in each for each in sections(page).values())
    assert page.count("<article") == 16 and "overlays shrunk" in words(page)
    assert (f"no section for the last {count - len(sizes)} photos" in words(page)) != all_have_a_section
    assert f"{count - 1}/a.png" in words(page)


def test_a_crack_without_a_stored_close_up_gets_one_from_the_reduced_photo(report, tmp_path, out, monkeypatch):
    write_image(tmp_path / "photos/a.png", cracked(0.4, 0.7))
    stored = pictures(report("--mm-per-px", 0.1))[2]
    monkeypatch.setattr("crackgauge.outputs.pictures.MAX_CLOSE_UPS", 0)
    cut = pictures(report("--title", "Again"))[2]
    assert 0 < np.abs(np.asarray(cut, int) - np.asarray(stored)).mean() < 4


def test_minor_cracks_are_rows_and_the_least_of_many_are_summed_up(report, tmp_path, out, monkeypatch):
    monkeypatch.setattr("crackgauge.outputs.report.sections.NUMBERED_CRACKS", 3)
    write_image(tmp_path / "photos/a.png", np.tile(cracked(0.2, 0.4, 0.7), (3, 1, 1)))
    page, cracks = report("--mm-per-px", 0.1), worst_first(ResultsFolder(out).photo("a.png"))
    minor = [crack for crack in cracks if crack.grade == "CS1"]
    assert page.count("<article") == min(len(cracks) - len(minor), 4) and minor and "To stay under" not in page
    assert re.findall(r"<tbody><tr><td>(\d+)", page) == [str(crack.id) for crack in cracks[:3]]
    assert f"Not listed: {len(cracks) - 3} more cracks, up to {cracks[3].width_max_mm:.2f} mm wide" in words(page)
    assert "Not listed" not in report("--limits", "0.1mm")  # no crack of the last grade is left out


def test_deleted_pictures_cost_only_themselves(report, tmp_path, out):
    write_image(tmp_path / "photos/a.png", cracked(0.4))
    report("--mm-per-px", 0.1)
    for path in ResultsFolder(out).photo("a.png").pictures.values():
        (out / path).unlink()
    assemble(ResultsFolder(out))
    assert re.search(r"picture was deleted .* Crack 1 CS2", words((out / "report.html").read_text("utf-8")))


@pytest.mark.parametrize("shape", [(100, 3000), (300, 160), (130, 200)])
def test_a_photo_smaller_than_a_close_up_still_has_one(report, tmp_path, shape):
    top = (SHAPE[0] - shape[0]) // 2
    rgb = np.pad(cracked(0.7), ((0, 0), (0, 3000), (0, 0)), "symmetric")[top:][: shape[0], : shape[1]]
    write_image(tmp_path / "photos/a.png", rgb)
    _, close_up, *_ = pictures(report())
    assert close_up.size == (TILE_WIDTH_PX, TILE_HEIGHT_PX) and np.ptp(np.asarray(close_up)) > 80


@given(st.lists(st.tuples(st.integers(0, 999), st.integers(0, 599)), min_size=1, max_size=40))
def test_the_worst_and_the_manual_cracks_are_always_named_inside_the_photo(points):
    cracks = [
        SimpleNamespace(id=id, manual=id == 9, candidate=False, width_max_at=at) for id, at in enumerate(points, 1)
    ]
    tags = tags_of(PhotoResult(size_px=(1000, 600)), cracks, 5, 10)
    assert [tag.crack_id for tag in tags] == [id for id in (1, 2, 3, 4, 5, 9) if id <= len(points)]
    assert tags[0].corner and all(tag.corner and "manual" in tag.text for tag in tags if tag.manual)
    named = [(tag.x + 20 * tag.corner[0], tag.y + 20 * tag.corner[1]) for tag in tags if tag.corner]
    assert all(0 < x < 1000 and 0 < y < 600 for x, y in named)


@given(st.lists(st.lists(st.floats(0.01, 9), min_size=1, max_size=90), min_size=1, max_size=4))
def test_lines_and_charts_lose_no_station(branches):
    along = [
        SimpleNamespace(x=x, y=0 * x + row, distance_mm=x, width_mm=widths, low_mm=0.5 * widths, high_mm=1.5 * widths)
        for row, widths in enumerate(map(np.array, branches))
        for x in [np.arange(len(widths))]
    ]
    lines = lines_by_band([SimpleNamespace(along=along)], "mm")
    steps = [(*line[index], band) for band in lines for line in lines[band] for index in range(len(line) - 1)]
    assert sorted(steps) == sorted(
        (x, y, width_band(width, "mm")) for y, widths in enumerate(branches) for x, width in enumerate(widths[:-1])
    )
    widest = max(map(max, branches))
    figures = {"width_max": widest, "width_max_interval": (0, widest)}
    chart = width_chart(SimpleNamespace(along=along, unit="mm", figure=figures.get, width_max_at=(0, 0)), [widest / 2])
    band_y = np.array(re.findall(r"-?\d+", chart.band), int).reshape(-1, 2).cumsum(axis=0)[:, 1]
    assert (BOTTOM - band_y.min()) / (BOTTOM - chart.greatest[1]) == pytest.approx(1.5, rel=0.03)
    assert (BOTTOM - chart.limits[0]) / (BOTTOM - chart.greatest[1]) == pytest.approx(0.5, rel=0.04)


@given(tilts=st.tuples(st.floats(-1.5, 1.5), st.floats(-1.5, 1.5)))
def test_the_scale_bar_is_true_where_it_lies_and_inside_the_photo(tilts):
    projection = Projection((400, 300), (100, 0, 0, 0, 100, 0, *tilts, 1))
    scale = replace(Scale.uniform(0.4, (400, 300)), projection=projection)
    bar = scale_bar(PhotoResult(size_px=(400, 300), scale=json.loads(json.dumps(scale.record()))))
    start, end = projection.to_mm([(bar.x, bar.y), (bar.x + bar.length_px, bar.y)])
    number, unit = bar.label.split()
    assert np.linalg.norm(end - start) == pytest.approx(float(number) * (1000 if unit == "m" else 1), rel=0.01)
    assert bar.x + bar.length_px < 400 and 0 < bar.y < 299 and (bar.varies or np.hypot(*tilts) < 0.1)


def test_the_exports_libraries_load_only_when_asked_for():
    code = "import sys, crackgauge.outputs; sys.exit(bool({'ezdxf', 'pyproj', 'pycocotools'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.slow
def test_the_report_alone_in_a_browser_and_on_paper(bridge, tmp_path, open_page):
    (tmp_path / "mailed.html").write_text(bridge, "utf-8")
    page = open_page(tmp_path / "mailed.html")
    assert page.locator("h1").inner_text() == "Bridge <i>12" and page.locator(".photo").count() == 4
    paper = pypdfium2.PdfDocument(page.pdf(format="A4"))
    texts = [sheet.get_textpage().get_text_range() for sheet in paper]
    assert "The cracks that matter" in texts[0] and "how this was measured" in texts[-1] and len(texts) <= 7
    printed = sum(len(list(sheet.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))) for sheet in paper)
    assert printed == len(pictures(bridge)) and "Show marks" not in "".join(texts)

    page.fill("#filter", "GIRDER cs3")
    assert page.locator(".photo:visible h3").all_text_contents() == ["girder/c.png"]
    page.uncheck("#marks")
    assert page.locator(".tag:visible").count() == 0
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
