"""The testing machine's log, and how its clock meets the camera's."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackgauge.errors import CrackgaugeError
from crackgauge.loadtest.footage import FrameInfo, parse_seconds
from crackgauge.loadtest.history import LoadTestHistory
from crackgauge.loadtest.load_log import ClockAlignment, read_load_log
from crackgauge.loadtest.paths import median_of_three
from crackgauge.outputs.loadtest.plots import PlotLine, plot

PLAIN = "Time (s),Load (kN)\n0,0\n1.5,3.25\n3,-0.5\n"
# Five frames, half a second apart, that crack in the third.
HISTORY = LoadTestHistory([FrameInfo(n, n / 2, f"IMG_{n}.jpg") for n in range(5)], [SimpleNamespace(first=2)], [], None)


@pytest.fixture
def log(tmp_path):
    def read(text, encoding="utf-8", **columns):
        (tmp_path / "log.csv").write_bytes(text.encode(encoding))
        return read_load_log(tmp_path / "log.csv", **columns)

    return read


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        'Results,Max load\n1,"3.25"\n\nTime,Extension,Load\n(s),(mm),(kN)\n"0","0","0"\n1.5,1,3.25\n3,2,-0.5\n',
        "Probe;B1\r\n\r\nPrüfzeit;Weg;Standardkraft\r\ns;mm;kN\r\n0,000;0;0,000\r\n1,500;1;3,250\r\n3,000;2;-0,500\r\n",
        "LOAD [KN]\tTIME [MS]\n0\t0\n\t700\n3.25\t1500\n\n-5E-1\t3000\n",
        "time_min,force_kN\n0.05,-0.5\n0.025,3.25\n0,0\nMaximum,3.25\n",
        "Date/Time,Load kN\n2026-03-01 00:00:00,0\n2026-03-01 00:00:01.5,3.25\n2026-03-01 00:00:03,-0.5\n",
    ],
)
def test_logs_as_machines_and_spreadsheets_save_them_read_alike(log, text):
    for read in (log(text), log(text, "utf-16"), log(text, "cp1252")):
        assert read.times_s == pytest.approx([0, 1.5, 3]) and read.load.tolist() == [0, 3.25, -0.5]
        assert read.unit == "kN" and not read.warnings


@pytest.mark.parametrize(
    ("heading", "first", "second"),
    [
        ("Time", "2026-02-28 14:00:00", "2026-03-01 15:30:00"),
        ("Time", "28.02.2026 14:00", "01.03.2026 15:30"),
        ("Time", "2/28/26 14:00", "3/1/26 15:30"),
        ("Time (h)", "14:00", "39:30"),
        ("Time (hours)", "14", "39.5"),
        ("Time (minutes)", "840", "2370"),
    ],
)
def test_a_long_test_keeps_its_days_and_hours(log, heading, first, second):
    read = log(f"{heading},Load\n{first},1\n{second},2\n")
    assert read.times_s / 3600 == pytest.approx([14, 39.5]) and not read.warnings


@pytest.mark.parametrize(("text", "unit"), [("Time,Load\ns,MN\n", "MN"), ("t (s),F (daN)\n", "daN")])
def test_a_load_keeps_its_unit(log, text, unit):
    assert log(f"{text}0,0\n1,1.3\n").unit == unit


def test_an_unknown_unit_of_load_is_not_dropped_silently(log):
    assert "'stone'" in log("Time,Load\ns,stone\n0,0\n1,1.3\n").warnings[0]


def test_no_time_is_silently_taken_for_seconds(log):
    assert "minutes:seconds" in log("time,load\n14:02,1\n14:03,2\n").warnings[0]
    with pytest.raises(CrackgaugeError, match="'weeks'"):
        log("Age (weeks),load\n0,1\n1,2\n", time_column="Age (weeks)")
    with pytest.raises(CrackgaugeError, match="2min, or 2s"):
        ClockAlignment.of(log("time (min),load\n0,1\n9,2\n"), "2", None, True)


def test_unusual_headings_are_named_and_a_missing_unit_is_said(log):
    read = log("Uhr,Load,Ch 2 (lbf)\n0,1,10\n4,2,20\n", load_column="ch 2", time_column="UHR")
    assert (read.load.tolist(), read.unit) == ([10, 20], "lbf") and "read as seconds" in read.warnings[0]
    assert log("t (s),Ch 2 (lbf)\n0,10\n4,20\n", load_column="Ch 2 (lbf)").unit == "lbf"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,ch1\n0,1\n1,2\n", "--load-column"),
        ("stamp,load\n0,1\n1,2\n", "--time-column"),
        ("T,load\n20,1\n21,2\n", "--time-column"),
        ("time,Load (kN),Force (N)\n0,1,5\n1,2,6\n", "2 columns that may be the load"),
        ("time,load\n0,1\n", "fewer than two"),
        ("time,load\n0,1\n2,2\n1,3\n3,4\n", "line 4: the time runs backwards"),
        ("time,load\n0,1\n1,over\n2,3\n", "line 3"),
        ("time;load\n0;1,250\n1;2,500\n", "may mean"),
        ("time,load\nweeks,kN\n0,1\n1,2\n", "'weeks'"),
        ("time,load\n01/03/2026 10:00,1\n02/03/2026 11:00,2\n", "day and month"),
        ("Date/Time,load\n46082.5,1\n46082.5007,2\n", "a spreadsheet saved as a number"),
    ],
)
def test_a_doubtful_log_names_its_fault(log, text, cause):
    with pytest.raises(CrackgaugeError, match=cause):
        log(text)


RISING = "time (s),load\n10,0\n11,4\n12,8\n13,0\n"


@pytest.mark.parametrize(
    ("text", "offset", "event", "loads"),
    [
        (RISING, "10s", None, [0, 2, 4, 6, 8]),
        (RISING, "0:09", None, [np.nan, np.nan, 0, 2, 4]),
        (RISING, None, "1=11,5", [4, 6, 8, 4, 0]),
        (RISING, None, "0.5s = 11.5s", [4, 6, 8, 4, 0]),
        (RISING, None, "Crack=peak", [4, 6, 8, 4, 0]),
        ("time,frame,load\n7,,9\n8,1,2\n8.1,1,3\n9,3,6\n", None, None, [np.nan, 2, 4, 6, np.nan]),
        ("image,load\nC:\\run\\img_0.JPG,5\nIMG_4,1\n", None, None, [5, 4, 3, 2, 1]),
    ],
)
def test_clocks_meet_by_an_offset_an_event_or_a_frame_column(log, text, offset, event, loads):
    assert ClockAlignment.of(log(text), offset, event, True).loading(HISTORY).load == pytest.approx(loads, nan_ok=True)


@pytest.mark.parametrize(
    ("offset", "event", "has_times", "cause"),
    [
        (None, None, True, "Nothing says how"),
        ("0s", "1=2", True, "Keep one"),
        ("0s", None, False, "carry no times"),
        ("0s", None, True, "runs from second 10 to 13"),
        (None, "7=11", True, "outside those measured"),
        (None, "11s", True, "WHEN=TIME"),
    ],
)
def test_clocks_are_never_assumed_to_agree(log, offset, event, has_times, cause):
    with pytest.raises(CrackgaugeError, match=cause):
        ClockAlignment.of(log(RISING), offset, event, has_times).loading(HISTORY)


@given(st.integers(0, 23), st.integers(0, 59), st.integers(0, 599))
def test_a_time_reads_the_same_however_it_is_written(hours, minutes, tenths):
    seconds = 3600 * hours + 60 * minutes + tenths / 10
    written = f"{hours}:{minutes:02}:{tenths / 10:04.1f}", f"{seconds:.1f} s", f"{seconds * 1000:.0f}ms"
    assert [parse_seconds(text) for text in written] == pytest.approx([seconds] * 3)


@given(st.integers(5, 30), st.floats(-3, 3), st.integers(0, 29))
def test_one_stray_station_never_sets_a_cracks_greatest_width(count, slope, stray):
    widths = 100 + slope * np.arange(count)
    assert median_of_three(widths) == pytest.approx(widths)
    assert median_of_three(widths + 1000 * (np.arange(count) == stray)).max() <= widths.max() + 3 * abs(slope) + 1e-9


@given(st.integers(1, 9000))
def test_a_long_plot_stays_small_and_keeps_its_peak_and_its_gap(peak):
    widths = np.zeros(10_000)
    widths[peak], widths[9500:9600] = 2, np.nan
    drawn = plot("", ("", ""), [PlotLine("", np.arange(10_000.0), widths)], np.arange(0), None)
    path = drawn.lines[0][2]
    assert f",{drawn.y.place(2):g} " in path and path.count("M") == 2 and len(path) < 20_000
