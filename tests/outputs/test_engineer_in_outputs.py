"""What the engineer set, noted and outlined is in the report and in every export, beside what was measured."""

import re
from dataclasses import replace

import ezdxf
import numpy as np
import pytest
from pycocotools.coco import COCO

from crackgauge.corrections import Defect, MeasuringPoint
from crackgauge.outputs import OUTPUTS, assemble
from crackgauge.outputs.assembly import write_outputs
from crackgauge.outputs.exports import _place
from crackgauge.outputs.pictures import draw_pictures
from crackgauge.photos.pixels import write_image
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.results import PhotoResult
from crackgauge.review.session import ReviewSession
from crackgauge.storage import read_json
from tests.outputs.reading import part, report_of, rows, words
from tests.outputs.test_report import cracked, pictures

NOTE = "=1+1 <b>wet\nafter rain"
SPALL = ((300, 120), (400, 120), (400, 170), (300, 170))  # 10 by 5 mm


@pytest.fixture
def assessed(command, tmp_path):
    """The results, in which the thin crack is set to CS4 and the wide one to 0.25 mm, and the two as measured."""
    write_image(tmp_path / "photos/a.png", cracked(0.2, 0.7))
    results = ResultsFolder(tmp_path / "out")
    assert (
        command("measure", tmp_path / "photos", "--out", results.folder, "--mm-per-px", 0.1, "--export", "all")[0] == 0
    )
    photo = ReviewSession(results, draw_pictures).open("a.png")
    thin, wide = sorted(photo.result.cracks, key=lambda crack: crack.width_max_px)
    photo.assess(thin.id, grade="CS4", reason="A shear crack", note=NOTE, recommendation="Prop the beam")
    photo.assess(wide.id, width_mm=0.25, reason="Chipped edges")
    photo.correct(Defect(defect="spall", polygon=SPALL, note="20 mm deep"))
    photo.correct(MeasuringPoint(name="Stud A", x=wide.width_max_at[0], y=wide.width_max_at[1]))
    photo.save()
    assemble(results)
    return results, thin, wide


def test_the_report_leads_with_the_set_grade_and_keeps_the_measured_values(assessed):
    results, thin, wide = assessed
    page = report_of(results.folder)
    assert re.search(rf"Worst crack {thin.width_max_mm:.2f} mm \S+ CS4", words(page))
    assert re.findall(r"Crack (\d) (CS\d)", words(part(page, "matter"))) == [
        (f"{thin.id}", "CS4"),
        (f"{wide.id}", "CS1"),
    ]
    thin_close_up, wide_close_up = (np.asarray(each.convert("L")) for each in pictures(part(page, "matter")))
    assert (thin_close_up < 90).sum() < (wide_close_up < 90).sum() / 2
    told = words(part(page, "assessed"))
    assert "Grade set to CS4 (measured: CS1). Reason: A shear crack Note: =1+1 <b>wet after rain" in told
    assert "Recommendation: Prop the beam" in told
    assert f"Width set to 0.25 mm (measured: {wide.width_max_mm:.2f} mm). Reason: Chipped edges" in told
    assert "D1 Spall a.png 50.0 mm² 20 mm deep" in words(part(page, "defects"))
    assert "M1 Stud A" in words(part(page, "points")) and "Result as measured CS2" in words(page)


def test_every_export_has_the_engineer_s_word_and_the_cracks_names(assessed, tmp_path):
    results, thin, wide = assessed

    class Named(ResultsFolder):
        def photos(self):
            for photo in super().photos():
                cracks = (replace(crack, name=f"C{crack.id}0", other_names=("C99",)) for crack in photo.cracks)
                yield replace(photo, cracks=tuple(cracks))

    out = tmp_path / "named"
    out.mkdir()
    write_outputs(Named(results.folder), list(OUTPUTS.values()), out, None)
    coco, features = (
        COCO(out / "coco.json"),
        [each["properties"] for each in read_json(out / "cracks.geojson")["features"]],
    )
    for listed in (rows(out / "cracks.csv"), features, [each["attributes"] for each in coco.anns.values()]):
        first, second = (next(row for row in listed if row.get("name") == f"C{crack.id}0") for crack in (thin, wide))
        assert (first["grade"], first["set_grade"], first["measured_grade"]) == ("CS4", "CS4", "CS1")
        assert (first["note"].lstrip("'"), first["recommendation"], first["other_names"]) == (
            NOTE,
            "Prop the beam",
            "C99",
        )
        assert (float(second["set_width_mm"]), second["set_reason"]) == (0.25, "Chipped edges")
        assert float(second["width_max_mm"]) == pytest.approx(wide.width_max_mm, abs=1e-4)
    assert any(row["note"].startswith("'=") for row in rows(out / "cracks.csv"))
    assert f"C{thin.id}0 (also C99)" in words(part(report_of(out), "assessed"))

    (in_table,), outline = rows(out / "other-defects.csv"), coco.anns[3]
    for spall in (in_table, features[-1], outline["attributes"]):
        assert (spall["kind"], float(spall["area_mm2"]), spall["note"]) == ("spall", pytest.approx(50), "20 mm deep")
    assert coco.cats[outline["category_id"]]["name"] == "spall" and outline["bbox"] == [300, 120, 101, 51]

    space = ezdxf.readfile(out / "dxf/a.png.dxf").modelspace()
    texts = " ".join(text.dxf.text for text in space.query("TEXT"))
    assert f"C{wide.id}0 (also C99): {wide.width_max_mm:.2f} mm, set to 0.25 mm" in texts
    assert all(told in texts for told in ("CS4 (measured: CS1)", "Prop the beam", "D1: 20 mm deep"))
    assert {line.dxf.layer for line in space.query("LWPOLYLINE")} == {"Photo", "CS1", "CS4", "Spall"}
    assert np.ptp(space.query("LWPOLYLINE[layer=='Spall']")[0].get_points("xy"), axis=0) == pytest.approx([10, 5])


@pytest.mark.parametrize("corners", [SPALL, SPALL[::-1]])
def test_a_defect_on_an_orthophoto_is_a_closed_anticlockwise_ring(corners):
    from shapely.geometry import shape

    photo = PhotoResult(georeference={"crs": "EPSG:32633", "transform": [1e-3, 0, 500_000, 0, -1e-3, 5_000_000]})
    _, geometry = _place(photo, "Polygon", [np.array(corners)])
    assert shape(geometry).exterior.is_ccw and len(geometry["coordinates"][0]) == 5
