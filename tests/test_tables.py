import csv
from datetime import datetime, timedelta

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackgauge import tables
from crackgauge.errors import DataError
from crackgauge.tables import decode_text, parse_number, read_table


def widths(folder, content):
    path = folder / "widths.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    rows = read_table(path, ["frame", "width_mm"], aliases={"image": "frame"})
    return [(row.text("frame"), row.number("width_mm")) for row in rows]


@pytest.mark.parametrize(
    "content",
    [
        "frame,width_mm\né,0.25\nb,1.125\n",
        "\ufeffFrame;Width (mm)\r\né;0,25\r\nb;1,125\r\n",
        "IMAGE\twidthMm\né\t0.25\nb\t1.125".encode("utf-16"),
        'Beam C1, widths\n,,\n,note,width mm,frame\n,,"0,25",e\u0301\n\n,,,\n,"x, y","1,125",b\n',
        "frame,width_mm\né,0.25 mm\nb,1.125mm\nTotal:,1.375\nAverage,0.69\n",
        "sep=;\nframe ; width_mm\n é ; 2.5E-1\nframe ; width_mm\n# checked\n b ; 1.125 \n",
    ],
)
def test_any_spreadsheet_gives_the_same_rows(tmp_path, content):
    assert widths(tmp_path, content) == [("é", 0.25), ("b", 1.125)]


ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_excels_plain_csv_keeps_its_accents(tmp_path, encoding):
    content = "Brücke Süd\nframe;T (°C);width_mm;Prüfer\nfaçade;20;0,25;José\n# geprüft\naño;21;0,5;Zoë\n"
    assert widths(tmp_path, content.encode(encoding)) == [("façade", 0.25), ("año", 0.5)]


@given(
    st.lists(
        st.sampled_from(
            ["Brücke", "façade", "año", "µm", "°C", "Größe", "été", "Øresund", "±", "m²", "€", "–", ",", ";", "a", "1"]
        )
    )
)
def test_western_text_comes_back_from_every_encoding(words):
    text = " ".join(words)
    assert {decode_text(text.encode(encoding), "a.txt") for encoding in ENCODINGS} == {text}


@given(st.lists(st.sampled_from(["Δt", "ε", "→", "≥", "橋", "Мост", "Łódź", "€", "load,1", "0.5"])))
def test_utf8_is_never_taken_for_windows_1252(words):
    assert decode_text(" ".join(words).encode(), "a.txt") == " ".join(words)


def test_a_unit_keeps_its_prefix(tmp_path):
    (tmp_path / "a.csv").write_text("file,Distance (µm)\na,900", "cp1252")
    assert read_table(tmp_path / "a.csv", ["file"], ["distance_m"])[0].cells == {"file": "a"}


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_is_read_from_the_sheet_that_has_the_columns(tmp_path):
    data = [["Beam C1"], [], ["Frame", "Width (mm)"], ["Süd", 1.125, "a note"], [7, "0,5"], [None, None], ["c", 1250]]
    rows = read_table(workbook(tmp_path / "a.XLSX", notes=[["frame"]], data=data), ["frame", "width_mm"])
    assert [(row.line, row.text("frame"), row.number("width_mm")) for row in rows] == [
        (4, "Süd", 1.125),
        (5, "7", 0.5),
        (7, "c", 1250),
    ]


def test_a_workbooks_dates_and_durations_read_as_they_would_in_csv(tmp_path):
    data = [["time"], [datetime(2024, 5, 1, 9, 30, 5)], [timedelta(hours=25, seconds=1.5)]]
    rows = read_table(workbook(tmp_path / "a.xlsx", data=data), ["time"])
    assert [row.text("time") for row in rows] == ["2024-05-01 09:30:05", "25:00:01.500000"]


def test_workbooks_that_cannot_be_used_name_the_way_out(tmp_path, monkeypatch):
    path = workbook(tmp_path / "a.xlsx", first=[["frame"], ["a"]], second=[["frame"], ["b"]])
    with pytest.raises(DataError, match="sheets first and second"):
        read_table(path, ["frame"])
    for name, content in (("b.xlsx", path.read_bytes()[:900]), ("b.ods", path.read_bytes())):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(DataError, match="CSV UTF-8"):
            read_table(tmp_path / name, ["frame"])
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", path.stat().st_size)  # it is larger once unpacked
    with pytest.raises(DataError, match="limit"):
        read_table(path, ["frame"])


def test_a_no_break_space_is_a_space(tmp_path):
    assert widths(tmp_path, "frame,width_mm\nIMG\u00a02,1") == [("IMG 2", 1)]


def test_other_numbers_settle_a_thousands_mark(tmp_path):
    assert widths(tmp_path, "frame;width_mm\na;1.250\nb;0,5") == [("a", 1250), ("b", 0.5)]
    assert widths(tmp_path, "frame,width_mm\na,1.250") == [("a", 1.25)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("frame;width_mm\na;1,250", "line 2.*may mean 1250 or 1.2500"),
        ("frame,width_mm\na,0,25", "line 2 has more cells"),
        ("frame,width_mm\n\na,#DIV/0!", "line 3, column width_mm.*not a number"),
        ("frame,width_mm\na,n/a", "width_mm is empty"),
        ("frame,width_mm\na,2 cm", "not a number"),
        ("frame,width\na,1", "no column named width_mm"),
        ("frame,image,width_mm\na,b,1", "two columns"),
        ("\n", "is empty"),
    ],
)
def test_refusals_name_the_cause(tmp_path, content, cause):
    with pytest.raises(DataError, match=cause):
        widths(tmp_path, content)


def test_missing_and_oversized_tables(tmp_path, monkeypatch):
    with pytest.raises(DataError, match="Cannot read"):
        read_table(tmp_path / "absent.csv", ["frame"])
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", 10)
    with pytest.raises(DataError, match="limit"):
        widths(tmp_path, "frame,width_mm\na,1")


@pytest.mark.parametrize("text", ["1234.5", "1,234.5", "1.234,5", "1\u00a0234,5", "1'234.5", "1.2345e3", "\uff11234.5"])
def test_numbers_in_any_locale(text):
    assert parse_number(text) == 1234.5


@pytest.mark.parametrize("text", ["inf", "nan", "1_0", "1.2.3", "1 2", ""])
def test_what_is_not_a_number(text):
    with pytest.raises(ValueError, match="not a number"):
        parse_number(text)


@given(
    st.lists(st.floats(-1e5, 1e5).map(lambda value: round(value, 3))), st.sampled_from(",;\t"), st.sampled_from(".,")
)
def test_written_numbers_come_back(tmp_path_factory, values, separator, mark):
    path = tmp_path_factory.mktemp("table") / "load.csv"
    values = [0.5, *values]
    with path.open("w", newline="") as file:
        rows = [("a", str(value).replace(".", mark)) for value in values]
        csv.writer(file, delimiter=separator).writerows([("frame", "load"), *rows])
    assert [row.number("load") for row in read_table(path, ["frame", "load"])] == values
