"""Every output lists candidates, marks them as such, and never leads with one."""

import json
import re

import cv2
import ezdxf
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from crackgauge.detection.bundle import Bundle
from crackgauge.detection.postprocess import CrackMap
from crackgauge.photos.pixels import write_image
from crackgauge.synthetic import Camera, Scene, concrete, render
from tests.outputs.reading import report_of, rows, words

SHAPE = (200, 300)


def doubts_the_lower_half(_, rgb, sensitivity):
    confidence = (rgb[..., 1] < 70) * np.uint8(220)
    confidence[100:] //= 3
    return CrackMap(confidence, 128)


@pytest.fixture
def out(command, tmp_path, monkeypatch):
    """Both photos have a candidate of 1.7 mm, and `both.png` also has a crack of 0.5 mm."""
    monkeypatch.setattr(Bundle, "detect", doubts_the_lower_half)
    rgb = render(Scene(concrete(np.random.default_rng(3), SHAPE), 0.1), Camera.facing(SHAPE, 0.1)).rgb.clip(90)
    for name, row, thickness in (("alone.png", 150, 16), ("both.png", 50, 4)):
        cv2.line(rgb, (-20, row), (320, row), (30,) * 3, thickness)
        write_image(tmp_path / "photos" / name, rgb)
    arguments = "--out", tmp_path / "out", "--mm-per-px", 0.1, "--export", "all"
    status, printed = command("measure", tmp_path / "photos", *arguments)
    assert status == 0 and "alone.png: not assessable (borderline); 1 candidate to check" in printed
    return tmp_path / "out"


def test_the_report_lists_them_to_check_below_what_is_graded(out):
    page = report_of(out)
    text = words(page)
    assert re.search(r"Worst crack 0\.[456]\d mm \S+ CS2 borderline", text) and "grade may rise 2" in text
    assert re.findall(r"<h3>(\S*?)</h3>", page) == ["both.png", "alone.png"] and "every photo is usable" in text
    assert "Candidate" not in text[text.index("The cracks that matter") : text.index("What was")]
    assert text.count("may rise to CS3") == text.count("Would be CS3") == page.count('class="dashes"') == 2


def test_the_tables_keep_them_apart(out):
    assert [(row["file"], row["id"], row["grade"]) for row in rows(out / "cracks.csv")] == [("both.png", "1", "CS2")]
    listed = [(row["id"], row["candidate"], row["grade_if_accepted"]) for row in rows(out / "candidates.csv")]
    assert listed == [("1", "yes", "CS3"), ("2", "yes", "CS3")] and (out / "decimal-comma/candidates.csv").exists()
    alone, both = rows(out / "photo-summary.csv")
    assert (alone["width_max_mm"], alone["cracks"], alone["candidates"]) == ("", "0", "1")
    assert float(both["width_max_mm"]) < 0.7 and "could raise the grade to CS3" in both["verdict_reason"]


def test_the_exports_mark_them(out):
    features = [each["properties"] for each in json.loads((out / "cracks.geojson").read_bytes())["features"]]
    assert [(each["candidate"], each["grade"]) for each in features] == [(True, None), (False, "CS2"), (True, None)]
    lines = ezdxf.readfile(out / "dxf/both.png.dxf").modelspace().query("LWPOLYLINE")
    assert [line.dxf.layer for line in lines] == ["Photo", "CS2", "To check"]
    coco = COCO(out / "coco.json")
    crack, candidate = coco.imgToAnns[2]
    assert [coco.cats[each["category_id"]]["name"] for each in (crack, candidate)] == ["crack", "candidate"]
    assert np.array_equal(coco.annToMask(crack) > 0, np.asarray(Image.open(out / "masks/both.png.png")) > 0)
    assert coco.annToMask(candidate)[143:158, 20:280].all() and not coco.annToMask(candidate)[:135].any()
