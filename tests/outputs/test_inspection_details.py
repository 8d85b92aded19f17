"""The details of an inspection: read as people type them, kept for good, and shown in the report."""

import json
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from crackgauge.errors import SettingsError
from crackgauge.outputs.pages import breakable
from crackgauge.pipeline.inspection import DETAILS_JSON, InspectionDetails, parse_date, parse_temperature, read_details
from crackgauge.storage import read_json
from tests.outputs.reading import part, report_of, words


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def measure(command, wall, tmp_path, out):
    (tmp_path / "photos").mkdir()
    for day in (4, 6):
        exif = Image.Exif()
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"2026:05:0{day} 09:30:00"}
        Image.fromarray(wall.rgb[day:]).save(tmp_path / f"photos/{day}.jpg", exif=exif)
    return lambda *arguments: command("measure", tmp_path / "photos", "--out", out, *arguments)


@pytest.mark.parametrize(
    ("typed", "celsius"),
    [("12", 12), ("12,5", 12.5), (" -3 °C", -3), ("\u22123.5℃", -3.5), ("54 F", 12.22), ("54ºf", 12.22), ("+0 deg", 0)],
)
def test_a_temperature_is_read_as_people_type_it(typed, celsius):
    assert parse_temperature(typed)[0] == celsius


@pytest.mark.parametrize(("typed", "cause"), [("85", "write 85 F"), ("10-12", "one number"), ("nan", "one number")])
def test_a_temperature_that_cannot_be_meant_is_refused(typed, cause):
    with pytest.raises(SettingsError, match=cause):
        parse_temperature(typed)


@given(st.integers(-600, 750), st.sampled_from("CF"))
def test_a_temperature_is_shown_as_it_was_typed(tenths, scale):
    typed = f"{tenths / 10:g} °{scale}"
    assert InspectionDetails().changed({"temperature": typed}).temperature == typed


@given(st.dates(date(1950, 1, 1), date(2100, 1, 1)))
def test_a_date_is_read_rightly_or_refused_as_ambiguous(day):
    for typed in (day.isoformat(), f"{day.day} {day:%B %Y}", f"{day:%b %d, %Y}", f"{day.day}.{day.month}.{day.year}"):
        assert parse_date(typed) == day.isoformat()
    for typed in (f"{day:%d/%m/%Y}", f"{day:%m/%d/%Y}"):
        if day.day > 12 or day.day == day.month:
            assert parse_date(typed) == day.isoformat()
        else:
            with pytest.raises(SettingsError, match="could be"):
                parse_date(typed)


@given(st.text("ab_./<& ", max_size=120))
def test_a_long_name_may_break_and_is_still_the_same_text(text):
    marked = str(breakable(text))
    assert "<" not in marked.replace("<wbr>", "") and words(marked) == " ".join(text.split())
    assert all(len(piece) <= 42 for piece in words(marked.replace("<wbr>", " ")).split())
    assert "<wbr>" not in marked or max(map(len, text.split())) > 36


def test_details_are_set_by_any_command_and_kept_by_the_next(measure, command, out, tmp_path):
    structure = 'Pont <b>"Neuf"</style>'
    assert measure("--structure", structure, "--client", "Comté", "--temperature", "54 F")[0] == 0
    text = words(report_of(out))
    assert f"Structure {structure} Client Comté Inspected 4 May 2026 to 6 May 2026 (from the photos)" in text
    assert "Temperature 54 °F (12.2 °C)" in text and report_of(out).count("</style>") == 1
    assert measure("--forget", "--inspected-on", "7 May 2026")[0] == 0

    (tmp_path / "photos").rename(tmp_path / "gone")
    signer = "--signatory", "The Signer", "--signatory-role", "CEng", "--reported-on", "2026-06-01"
    status, printed = command("details", out, *signer, "--client", "", "--conclusion", "Seal them.\r\n\r\nThen look.")
    assert status == 0 and "Temperature: 54 °F" in printed
    page, stored = report_of(out), read_json(out / "results.json")["inspection"]
    assert f"Structure {structure} Inspected 7 May 2026 Temperature" in words(page) and "report 1 June 2026" in words(
        page
    )
    assert "Name The Signer Position or qualification CEng Signature Date" in words(part(page, "signature"))
    assert "Seal them.\n\nThen look." in part(page, "conclusion")
    assert (stored["client"], stored["temperature_c"], stored["inspection_days"]) == (None, 12.22, ["2026-05-07"] * 2)


def test_details_are_never_lost_to_a_mistake_or_a_damaged_file(measure, command, out, tmp_path):
    status, printed = measure("--temperature", "warm")
    assert status == 2 and "'warm' cannot be read" in printed and not out.exists()
    assert command("details", tmp_path / "photos", "--client", "A")[0] == 2
    assert len(list((tmp_path / "photos").iterdir())) == 2
    measure("--client", "A")
    assert command("details", out, "--client", "B", "--reported-on", "03/05/2026")[0] == 2
    assert read_details(out).client == "A"

    (out / DETAILS_JSON).write_text(json.dumps(read_json(out / DETAILS_JSON) | {"weather": "from a later version"}))
    assert command("details", out, "--client", "B")[0] == 0 and read_json(out / DETAILS_JSON)["weather"]
    for damaged in ('{"format": 1, "client": "B', '{"format": 1, "inspected_on": "last week"}'):
        (out / DETAILS_JSON).write_text(damaged)
        status, printed = command("details", out, "--client", "C")
        assert status == 2 and "is damaged" in printed and (out / DETAILS_JSON).read_text() == damaged
