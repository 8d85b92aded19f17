"""The outputs in a results folder stay up to date, and never cost the user a file."""

import numpy as np
import pytest

from crackgauge.photos.pixels import write_image
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.storage import read_json


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def measure(command, wall, tmp_path, out):
    write_image(tmp_path / "photos/deck/a.png", wall.rgb)

    def run(*arguments, expected=0):
        status, printed = command("measure", tmp_path / "photos", "--out", out, *arguments)
        assert status == expected, printed
        return " ".join(printed.split())

    return run


def photos_in(out):
    return read_json(out / "results.json")["photos"]


def has_a_crack(out):
    return b"deck/a.png,1," in (out / "cracks.csv").read_bytes()


def test_an_export_stays_up_to_date_until_it_is_dropped(measure, out):
    def lengths_mm():
        return np.array([each["properties"]["length_mm"] for each in read_json(out / "cracks.geojson")["features"]])

    measure("--mm-per-px", 0.1, "--export", "geojson, coco")
    before = lengths_mm()
    measure("--mm-per-px", 0.2)
    assert lengths_mm() == pytest.approx(2 * before, rel=1e-4)
    measure("--mm-per-px", 0.2, "--export", "none", "--export", "coco")
    assert (out / "coco.json").exists() and not (out / "cracks.geojson").exists()
    assert "no export 'shp'" in measure("--export", "shp", expected=2)


def test_a_run_that_changes_nothing_writes_nothing_and_still_tells_what_is_left_out(measure, out, monkeypatch):
    measure("--export", "dxf")
    with monkeypatch.context() as patch:
        patch.delattr("crackgauge.outputs.assembly._write")
        assert "DXF is in millimetres" in measure()
    measure("--title", "Pier 4")
    assert "Pier 4" in (out / "report.html").read_text("utf-8")
    (out / "cracks.csv").unlink()
    measure()
    assert has_a_crack(out)


def test_somebody_elses_file_is_refused_before_measuring(measure, out):
    out.mkdir()
    (out / "coco.json").write_text("my labels")
    assert "did not write" in measure("--export", "coco", expected=2)
    assert not list(ResultsFolder(out).photos())
    measure()
    assert (out / "coco.json").read_text() == "my labels"


def test_an_output_that_the_user_edited_is_kept(measure, out):
    measure("--mm-per-px", 0.1, "--export", "dxf")
    for notes, kept in (("my notes", "cracks (edited).csv"), ("more notes", "cracks (edited 2).csv")):
        (out / "cracks.csv").write_text(notes)
        assert kept in measure("--mm-per-px", 0.1)
        assert (out / kept).read_text() == notes and has_a_crack(out)
    (out / "dxf/deck/a.png.dxf").write_text("my drawing")
    measure("--export", "none")
    assert [path.read_text() for path in (out / "dxf").rglob("*.dxf")] == ["my drawing"]


def test_a_damaged_ledger_is_named_and_nothing_is_overwritten(measure, out):
    measure()
    before = (out / "cracks.csv").read_bytes()
    (out / ".crackgauge-outputs.json").write_text("")
    assert "is damaged" in measure("--mm-per-px", 0.1, expected=2) and (out / "cracks.csv").read_bytes() == before


def test_a_table_left_open_costs_no_other_output(measure, out, unwritable):
    measure()
    before = (out / "cracks.csv").read_bytes()
    with unwritable(out / "cracks.csv", PermissionError(13, "in use")):
        assert "Warning" not in measure()  # it has not changed
        assert "cracks.csv is open in another program" in measure("--mm-per-px", 0.1)
    assert photos_in(out)[0]["mm_per_px"] == 0.1 and (out / "cracks.csv").read_bytes() == before
    assert "edited" not in measure("--mm-per-px", 0.1) and (out / "cracks.csv").read_bytes() != before


def test_a_stop_while_publishing_leaves_whole_files_and_no_false_edits(measure, out, unwritable):
    measure()
    with unwritable(out / "report.html", OSError(28, "No space left on device")):
        measure("--mm-per-px", 0.1, expected=2)
    assert len(photos_in(out)) == 1
    assert "edited" not in measure("--mm-per-px", 0.2) and photos_in(out)[0]["mm_per_px"] == 0.2
