"""What the report and the tables say of a grade: hand-gauge readings, limits and doubts."""

import re

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackgauge.corrections import Reading
from crackgauge.detection.bundle import Bundle
from crackgauge.detection.postprocess import CrackMap
from crackgauge.grading import find_scheme
from crackgauge.outputs import assemble
from crackgauge.outputs.pictures import draw_pictures
from crackgauge.outputs.wording import FLAG_WORDS, width_text
from crackgauge.photos.pixels import write_image
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.review.session import ReviewSession
from tests.outputs.reading import report_of, rows, words


@pytest.fixture
def measure(command, wall, tmp_path):
    """Two photos, each of the same crack twice."""

    def run(*arguments):
        for name in ("a.png", "b.png"):
            write_image(
                tmp_path / "photos" / name, np.vstack([wall.rgb, wall.rgb[::-1]])[:, :: 1 if name < "b" else -1]
            )
        status, printed = command("measure", tmp_path / "photos", "--out", tmp_path / "out", *arguments)
        assert status == 0, printed
        return ResultsFolder(tmp_path / "out")

    return run


def report_words(results):
    return words(report_of(results.folder))


@pytest.mark.parametrize("scale", [("--mm-per-px", 0.1), ()])
def test_a_reading_that_decides_a_grade_leads_the_report_and_is_in_the_tables(measure, scale):
    results = measure(*scale, "--export", "all")
    photo = ReviewSession(results, draw_pictures).open("b.png")
    thinnest, *_, widest = sorted(photo.result.cracks, key=lambda crack: crack.width_max_px)
    photo.correct(Reading(x=thinnest.width_max_at[0], y=thinnest.width_max_at[1], width_mm=1.2739))
    photo.save()
    assemble(results)
    text = report_words(results)
    assert "Worst crack 1.274 mm hand gauge CS3" in text
    assert re.search(
        rf"lists the rest. .{{,9}}b.png Crack {thinnest.id} CS3 manual 1.274 mm hand gauge Photo: \d", text
    )
    (row,) = (row for row in rows(results.folder / "cracks.csv") if row["reading_mm"])
    assert (row["file"], int(row["id"]), row["reading_mm"], row["grade"]) == ("b.png", thinnest.id, "1.2739", "CS3")
    assert float(row["width_max_px"]) == pytest.approx(thinnest.width_max_px, abs=0.01)
    _, summary = rows(results.folder / "photo-summary.csv")
    assert (summary["verdict"], summary["reading_max_mm"], summary["manual_cracks"]) == ("CS3", "1.2739", "1")
    assert float(summary["width_max_px"]) == pytest.approx(widest.width_max_px, abs=0.01)

    del photo  # a photo that is not open is graded again from its record
    ReviewSession(results, draw_pictures).set_scheme(find_scheme(limits="1mm"))
    assert results.photo("b.png").verdict == "above 1 mm"


def test_a_borderline_photo_says_only_why_and_no_flag_contradicts_the_first_page(measure):
    widest_mm = max(crack.width_max_mm for crack in measure("--mm-per-px", 0.1).photo("a.png").cracks)
    text = report_words(measure("--mm-per-px", 0.1, "--limits", f"{widest_mm:.2f}mm"))
    assert "The interval of a crack's width spans a limit" in text and "The grade of the worst" not in text
    assert "every photo is usable" in text and "too blurred" not in text + " ".join(FLAG_WORDS.values())


@pytest.mark.parametrize(
    ("width", "text"), [(1.2739, "1.274"), (1.27, "1.27"), (1.2699, "1.2699"), (0.3049, "0.305"), (0.3041, "0.30")]
)
def test_a_width_has_more_digits_only_where_rounding_would_hide_its_side_of_a_limit(width, text):
    assert width_text(width, (0.3048, 1.27)) == text


@given(st.integers(29_000, 32_000), st.sampled_from(["aashto-reinforced", "vicroads"]))
def test_a_width_as_printed_has_its_own_grade(hundredths_of_um, name):
    scheme, width = find_scheme(name), hundredths_of_um / 100_000
    printed = float(width_text(width, [limit.width_mm for limit in scheme.limits]))
    assert scheme.grade(printed, printed, printed) == scheme.grade(width, width, width)


def test_a_pop_out_is_shown_as_a_local_widening_and_sets_no_grade(command, wall, tmp_path, monkeypatch):
    rgb, (x, y) = wall.rgb.copy(), np.rint(wall.cracks[0].points_px[len(wall.cracks[0].points_px) // 2]).astype(int)
    found = cv2.circle(wall.mask.astype(np.uint8) * 200, (x, y), 11, 200, cv2.FILLED)
    monkeypatch.setattr(Bundle, "detect", lambda *_: CrackMap(found, 128))
    write_image(tmp_path / "a.png", cv2.circle(rgb, (x, y), 11, (50,) * 3, cv2.FILLED, cv2.LINE_AA))
    assert command("measure", tmp_path / "a.png", "--out", tmp_path / "out", "--mm-per-px", 0.1)[0] == 0
    results = ResultsFolder(tmp_path / "out")
    ((widening,),), (row,) = (
        (crack.widenings for crack in results.photo("a.png").cracks),
        rows(results.folder / "cracks.csv"),
    )
    assert widening.at == pytest.approx((x, y), abs=8) and widening.width_mm == pytest.approx(2.2, abs=0.5)
    assert (row["grade"], float(row["widening_max_mm"])) == ("CS2", pytest.approx(widening.width_mm, abs=1e-3))
    assert f"1 local widening, up to {widening.width_mm:.2f} mm: not graded" in report_words(results)
