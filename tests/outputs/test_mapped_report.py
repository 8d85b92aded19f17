"""The report of a mapped folder: each crack once, sums that follow the map, and a filter that sums what it shows."""

import re
import shutil

import numpy as np
import pypdfium2
import pytest

from crackgauge.corrections import Defect
from crackgauge.errors import PhotoError
from crackgauge.maps.results import read_map
from crackgauge.outputs import OUTPUTS, assemble, pages
from crackgauge.outputs.assembly import write_outputs
from crackgauge.outputs.pictures import draw_pictures
from crackgauge.photos.pixels import write_image
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.review.session import ReviewSession
from crackgauge.synthetic import Camera, Scene, concrete, render, wandering_crack
from tests.outputs.reading import part, report_of, words

LONG_NAME = "IMG_20260504_093000_jpg.rf.43ebaf353a3f523955002c27b0d51992.png"


def wall(seed, shape, width_mm):
    rng = np.random.default_rng(seed)
    crack = wandering_crack(rng, (-3, shape[0] / 20), 0, shape[1] / 7, width_mm, unevenness=0.05, wander=0.8)
    return render(Scene(concrete(rng, shape), 0.1, (crack,)), Camera.facing(shape, 0.1)).rgb


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """One crack of 0.7 mm in two photos of pier 1 that overlap by half, and one of 0.2 mm in a photo of pier 12."""
    folder, pier = tmp_path_factory.mktemp("photos"), wall(3, (400, 840), 0.7)
    write_image(folder / "pier 1/left.png", pier[:, :560])
    write_image(folder / "pier 1/right.png", pier[:, 280:])
    write_image(folder / "pier 12" / LONG_NAME, wall(4, (400, 560), 0.2))
    return folder


@pytest.fixture
def out(command, photos, tmp_path):
    assert command("measure", photos, "--out", tmp_path / "out", "--mm-per-px", 0.1)[0] == 0
    assert "must not be added" in words(report_of(tmp_path / "out")) and "Total length" not in report_of(
        tmp_path / "out"
    )
    status, printed = command("map", tmp_path / "out", "--client", "The county")
    assert status == 0, printed
    return tmp_path / "out"


def metres(faces):
    return f"{sum(face.length_mm for face in faces) / 1000:.2f}"


def test_the_report_leads_with_quantities_and_maps_and_follows_every_change(out, command, photos, tmp_path):
    page, faces = report_of(out), read_map(out).faces
    assert re.findall(r'<section id="(\w+)"', page)[:5] == ["quantities", "maps", "matter", "scope", "signature"]
    assert f"Cracks 2 each counted once Total length {metres(faces)} m" in words(page) and "The county" in page
    assert page.count('class="face-map"') == page.count("<article") == part(page, "schedule").count("<tbody") == 2
    assert f"CS2 {metres(faces[:1])} {metres(faces[:1])} 1" in words(part(page, "quantities"))
    assert "must not be added" not in page and "<tbody" not in part(page, "photos")

    results = ResultsFolder(out)
    session = ReviewSession(results, draw_pictures)
    for name, left in (("pier 1/left.png", 300), ("pier 1/right.png", 20)):  # one spall of 20 by 6 mm, outlined twice
        spall = (left, 10), (left + 200, 10), (left + 200, 70), (left, 70)
        session.open(name).correct(Defect(defect="spall", polygon=spall))
    session.open("pier 1/right.png").assess(1, grade="CS4", reason="It moves")
    session.open(f"pier 12/{LONG_NAME}").reject(1)
    session.save_all()
    write_outputs(results, [OUTPUTS["report"]], tmp_path, None)  # as the page's download does
    assemble(results)
    page = report_of(out)
    assert page == report_of(tmp_path) and f"Cracks 1 each counted once Total length {metres(faces[:1])} m" in words(
        page
    )
    assert words(part(page, "assessed")).count("Grade set to CS4 (measured: CS2). Reason: It moves") == 1
    assert f"set to CS4, which are counted above by their width: {metres(faces[:1])} m" in words(
        page
    ) and "CS4 set" in words(page)
    assert re.search(r"Spall, on all faces with a scale 0.000(119|120|121) m²", words(part(page, "defects")))
    assert [len(face.cracks) for face in read_map(out).faces] == [1, 0]

    write_image(tmp_path / "more/new.png", wall(5, (400, 560), 0.4))
    assert command("measure", tmp_path / "more", "--out", out, "--export", "none")[0] == 0
    assert len(read_map(out).faces) == len(list((out / "maps").glob("*.svg"))) == 3
    assert "because they have no scale or are not flat: 1." in words(report_of(out))


def test_a_map_that_cannot_be_made_or_does_not_fit_costs_no_other_output(out, monkeypatch):
    def fail(*_):
        raise PhotoError("A photo is gone.")

    with monkeypatch.context() as patch:
        patch.setattr("crackgauge.maps.mapping.update_map", fail)
        assert "A photo is gone." in assemble(ResultsFolder(out))[0]
    assert read_map(out) is None and "must not be added" in report_of(out)
    monkeypatch.setattr(pages, "MAX_PAGE_BYTES", 70_000)
    assemble(ResultsFolder(out))
    assert len(report_of(out).encode()) < 70_000 and "no map for" in words(report_of(out)) and read_map(out)


# Returns the words that the browser has broken over two lines, other than after punctuation.
BROKEN_WORDS = r"""() => {
  const broken = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = new Range();
  while (walker.nextNode()) for (const word of walker.currentNode.data.matchAll(/[\p{L}\d]+/gu)) {
    range.setStart(walker.currentNode, word.index);
    range.setEnd(walker.currentNode, word.index + word[0].length);
    if (new Set([...range.getClientRects()].map((box) => Math.round(box.top))).size > 1) broken.push(word[0]);
  }
  return broken;
}"""


@pytest.mark.slow
def test_a_filtered_print_sums_only_what_it_shows_and_says_so(out, tmp_path, open_page):
    page, (first, second) = open_page(shutil.copy(out / "report.html", tmp_path / "mailed.html")), read_map(out).faces

    def printed():
        sheets = pypdfium2.PdfDocument(page.pdf(format="Letter"))
        return [" ".join(sheet.get_textpage().get_text_range().split()) for sheet in sheets]

    whole = printed()
    page.fill("#filter", "pier 1")
    assert page.locator("[data-sum=length]").inner_text() == metres([first])
    page.fill("#filter", "")
    page.select_option("#element", label="pier 12")
    sheets = printed()
    assert all("Filtered: 1 of 2 faces" in sheet for sheet in sheets) and "Photos in this report: 1." in " ".join(
        sheets
    )
    assert f"{metres([second])} m" in sheets[0] and f"{second.cracks[0].width_max_mm:.2f} mm" in sheets[0]
    for hidden in ("left.png", f"{first.cracks[0].width_max_mm:.2f} mm", f"All {metres([first, second])}"):
        assert hidden in " ".join(whole) and hidden not in " ".join(sheets)
    page.select_option("#element", "0")
    assert printed() == whole

    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 900})  # A4 within its margins
    assert page.evaluate(BROKEN_WORDS) == [] and page.evaluate("document.documentElement.scrollWidth") == 688
