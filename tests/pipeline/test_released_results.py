"""A results folder that version 0.1.0 wrote from rendered walls, with every kind of correction that it had."""

import json
import shutil
from pathlib import Path

import pytest

from crackgauge.outputs import ask_for, assemble
from crackgauge.outputs.pictures import draw_pictures
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.review.session import ReviewSession

RELEASED = Path(__file__).parents[1] / "fixtures/released/results"
CORRECTED = "deck/corrected.jpg"


def photos_in(folder):
    return {photo["file"]: photo for photo in json.loads((folder / "out/results.json").read_bytes())["photos"]}


def holds(new, old):
    """Whether `new` has all that `old` has, and perhaps more keys."""
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old


@pytest.fixture
def results(tmp_path):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    return ResultsFolder(tmp_path / "out")


def test_every_output_is_made_from_its_records_with_nothing_lost(results, tmp_path):
    with results.claimed():
        ask_for(results, ["all"])
        assert not [note for note in assemble(results) if "edited" in note or "leaves out" in note]
    old, new = photos_in(RELEASED), photos_in(tmp_path)
    for photo in old.values():
        if photo["scale"]:  # the option's name has moved from the description to `options`
            photo["scale"]["description"] = photo["scale"]["description"].removesuffix(" (--mm-per-px)")
    assert holds(new, old) and all(photo["candidates"] == [] for photo in new.values())
    for table in ("out/cracks.csv", "out/photo-summary.csv"):  # new columns come last
        new_rows, old_rows = ((folder / table).read_bytes().splitlines() for folder in (tmp_path, RELEASED))
        assert all(row.startswith(old_row + b",") for row, old_row in zip(new_rows, old_rows, strict=True))
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert all(words in page for words in ("Rendered walls", "by card", "too blurred", "Region excluded"))
    assert (
        page.count('<article class="card" id')
        == 4
        == len(json.loads((tmp_path / "out/coco.json").read_bytes())["annotations"])
    )
    assert len(list((tmp_path / "out/dxf").rglob("*.dxf"))) == 3


def test_its_photos_open_for_review_with_their_corrections(results):
    session, stored = ReviewSession(results, draw_pictures), results.photo(CORRECTED)
    assert session.save_all() == [] and results.photo(CORRECTED).record() == stored.record()
    opened = session.open(CORRECTED).result
    assert (opened.reviewed, opened.verdict, opened.mm_per_px, opened.candidates) == (True, "CS3", 0.1, ())
    assert [(made["id"], made["matched"]) for made in opened.corrections] == [
        (made["id"], True) for made in stored.corrections
    ]
    assert [crack.id for crack in opened.cracks] == [crack.id for crack in stored.cracks]
    assert [crack.length_mm for crack in opened.cracks] == pytest.approx(
        [each.length_mm for each in stored.cracks], rel=0.05
    )


def test_a_rerun_with_no_options_keeps_its_scale_schemes_probes_and_corrections(results, measure, tmp_path):
    old, new = photos_in(RELEASED), measure(tmp_path / "photos", expected=1)
    for name in (CORRECTED, "girder/plain.jpg"):
        assert holds(new[name], {key: old[name][key] for key in ("mm_per_px", "scheme", "verdict", "reviewed")})
        assert [(probe["x"], probe["y"]) for probe in new[name]["probes"]] == [(140, 100)]
    assert [made["id"] for made in new[CORRECTED]["corrections"]] == [
        made["id"] for made in old[CORRECTED]["corrections"]
    ]
    assert new[CORRECTED]["readings"][0]["width_mm"] == 1.5 and (tmp_path / "out/cracks.geojson").exists()
    (impossible,) = new["deck/miscaled.jpg"]["corrections"]  # 100 mm a pixel
    assert not impossible["matched"] and new["deck/miscaled.jpg"]["mm_per_px"] == 0.1
    assert not any("photos/" in path.read_text() for path in (tmp_path / "out/records").rglob("*.json"))
