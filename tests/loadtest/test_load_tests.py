"""What `measure` reads from a load test: gauges, cracks, and when they open."""

import csv
import json
from dataclasses import replace
from functools import partialmethod

import cv2
import numpy as np
import pytest

from crackgauge.detection.bundle import Bundle
from crackgauge.loadtest.footage import FrameSelection
from crackgauge.loadtest.history import choose_widths
from crackgauge.loadtest.paths import StationLine, evenly
from crackgauge.loadtest.readings import READING, smoothed_openings_px
from crackgauge.loadtest.sources import Video
from crackgauge.registration.displacement import across
from crackgauge.scale.card import SMALL, dark_squares
from crackgauge.synthetic import Camera, render
from crackgauge.synthetic.beam import bending_beam
from tests.loadtest import filmed_beams
from tests.loadtest.filmed_beams import (
    CAMERA,
    SHAPE,
    TIMES,
    at,
    beam_of,
    folder_of,
    frames_of,
    gauge_mm,
    series,
    true_mm,
    video_of,
)

by_threshold, measured = filmed_beams.by_threshold, filmed_beams.measured
beam, frames = filmed_beams.beam, filmed_beams.frames
NETWORK = Bundle.detect


def test_the_rendered_surface_goes_where_the_truth_says(beam):
    albedo = np.full_like(beam.albedo, 0.1)
    albedo[179:182, 259:262] = 0.9
    light = replace(beam, albedo=albedo, backdrop=0 * albedo).photo(CAMERA, 1.0)[..., 1]
    assert np.argwhere(light > 160).mean(axis=0)[::-1] == pytest.approx(10 * beam.moved_mm([[26, 18]], 1)[0], abs=0.4)
    x, y = np.rint(10 * beam.moved_mm(gauge_mm(beam.cracks[0]), 1)[0]).astype(int)
    gap_px = 10 * beam.cracks[0].gap_mm(gauge_mm(beam.cracks[0])[0, 1], 1)
    assert (light[y, x - 20 : x + 20] < 62).sum() == pytest.approx(gap_px, abs=1.2)


def test_gauges_stay_on_their_points_and_read_the_opening_from_the_texture(measured, beam, frames):
    record = measured(frames, *at(beam), "--at", "60,120")
    gauge, alone, *automatic = record["gauges"]
    assert record["frames"]["file"] == [f"frame{number}.png" for number in range(12)]  # 2 before 10
    assert record["frames"]["time_s"] == [None] * 12
    assert series(gauge) == pytest.approx(true_mm(beam), abs=0.015)
    assert set(gauge["source"]) == {"texture"} and gauge["crack_id"] == 1
    places = np.array([10 * beam.moved_mm(gauge_mm(beam.cracks[0]), moment)[0] for moment in TIMES])
    assert np.ptp(places[:, 1]) > 5 and np.column_stack([gauge["x"], gauge["y"]]) == pytest.approx(places, abs=2)
    assert alone["crack_id"] is None and (series(alone) < 2 * series(alone, "uncertainty_mm")).all()
    assert series(alone).max() < 0.03
    assert automatic and all(each["width_mm"][0] == 0 and each["width_mm"][-1] > 0.1 for each in automatic)
    (crack,) = record["cracks"]
    assert record["first_cracking"]["frame"] == 3 and not crack["already_cracked"]
    assert series(crack, "length_mm") == pytest.approx([beam.length_mm(beam.cracks[0], t) for t in TIMES], abs=3.5)
    assert crack["width_max_mm"][-1] == pytest.approx(1.15, abs=0.15)


def test_a_video_with_the_network_gives_width_against_load(measured, beam, frames, tmp_path, monkeypatch):
    monkeypatch.setattr(Bundle, "detect", NETWORK)
    log = tmp_path / "log.csv"
    log.write_text("Time (s),Load (kN)\n0,0\n100,200\n")
    record = measured(video_of(tmp_path / "Träger 1.MP4", frames), *at(beam), "--load", log, "--load-offset", "3s")
    assert series(record["gauges"][0]) == pytest.approx(true_mm(beam), abs=0.05)
    out = tmp_path / "out/sequences/Träger 1.MP4"
    rows = list(csv.DictReader((out / "sequence.csv").read_text("utf-8-sig").splitlines()))
    assert [float(row["load_kN"]) for row in rows] == pytest.approx(6 + 0.2 * np.arange(12))
    assert [float(row["gauge_P1_width_mm"]) for row in rows] == record["gauges"][0]["width_mm"]
    assert len(list(Video(out / "annotated.webm").frames(FrameSelection()))) == 12
    assert not any(tmp_path.name.encode() in path.read_bytes() for path in out.rglob("*.*") if path.is_file())


def test_two_cracks_keep_their_identity_and_their_own_first_frames(measured):
    beam = beam_of((1.4, 1.2), shape=(256, 512))
    record = measured(frames_of(beam, camera=replace(CAMERA, shape=(256, 512))), *at(beam), *at(beam, crack=1))
    assert [crack["first_open"]["frame"] for crack in record["cracks"]] == pytest.approx([3, 6], abs=1)
    for index, gauge in enumerate(record["gauges"][:2]):
        assert gauge["crack_id"] == index + 1
        assert series(gauge) == pytest.approx(true_mm(beam, crack=index), abs=0.02)


def test_a_hidden_gauge_is_null_and_is_found_again_after_the_specimen_moved(measured, beam, frames):
    hidden = [rgb.copy() for rgb in frames]
    hidden[6][70:, 60:260] = 200, 150, 120
    hidden[7][:] = 0
    hidden[8:] = [np.roll(rgb, 45, axis=1) for rgb in hidden[8:]]
    record = measured(hidden, *at(beam))
    gauge, (crack,) = record["gauges"][0], record["cracks"]
    assert gauge["width_mm"][6:8] == gauge["x"][6:8] == gauge["source"][6:8] == crack["length_mm"][6:8] == [None] * 2
    assert series(gauge)[8:] == pytest.approx(true_mm(beam)[8:], abs=0.015)


def test_a_first_frame_that_is_cracked_takes_the_cracks_own_width(measured, beam, frames):
    record = measured(frames, "--start", 7, *at(beam, TIMES[7]))
    assert record["cracks"][0]["already_cracked"] and record["first_cracking"] is None
    widths = series(record["gauges"][0])
    assert widths == pytest.approx(true_mm(beam)[7:], abs=0.08)
    assert np.diff(widths) == pytest.approx(np.diff(true_mm(beam)[7:]), abs=0.015)


def test_a_surface_without_texture_is_read_by_darkness(measured):
    beam = beam_of(texture=0)
    record = measured(frames_of(beam), *at(beam))
    assert len(record["cracks"]) == 1 and set(record["gauges"][0]["source"]) == {"darkness"}
    assert series(record["gauges"][0]) == pytest.approx(true_mm(beam), abs=0.1)


def test_a_candidate_is_a_crack_once_the_texture_parts_and_else_only_to_be_checked(
    measured, beam, frames, tmp_path, monkeypatch
):
    monkeypatch.setattr(Bundle, "detect", partialmethod(filmed_beams.dark_lines, graded_from=200))
    record = measured(frames)
    assert (len(record["cracks"]), record["candidates"], record["first_cracking"]["frame"]) == (1, [], 3)
    record = measured(frames_of(beam_of(texture=0)))
    assert (record["cracks"], record["gauges"], record["first_cracking"]) == ([], [], None)
    assert record["candidates"][0]["width_max_mm"][-1] == pytest.approx(1.15, abs=0.15)
    assert "to check" in (tmp_path / "out/sequences/frames/report.html").read_text("utf-8")


def test_a_crack_that_darkens_a_still_texture_is_not_read_as_shut(measured):
    beam, camera = bending_beam(np.random.default_rng(4), 256, 10, 0.9), replace(CAMERA, shape=(256, 256))
    x, y = camera.to_px(beam.gauge_points_mm)[1]
    record = measured([render(beam.scene, camera, t, seed).rgb for seed, t in enumerate(TIMES)], "--at", f"{x},{y}")
    assert series(record["gauges"][0]) == pytest.approx([beam.widths_mm(moment)[1] for moment in TIMES], abs=0.12)


def test_fading_light_and_a_camera_that_turns_and_nears_open_no_crack(measured, beam):
    def camera(share):
        moved = np.vstack([cv2.getRotationMatrix2D((160, 128), 8 * share, 1 + 0.1 * share), (0, 0, 1)])
        return Camera(SHAPE, moved @ CAMERA.homography, replace(CAMERA.optics, exposure=1 - 0.6 * share))

    views = [beam.photo(camera(share), 0.7, seed) for seed, share in enumerate(np.linspace(0, 1, 6))]
    gauge = measured(views, *at(beam, 0.7))["gauges"][0]
    assert set(gauge["source"]) == {"texture"} and np.ptp(series(gauge)) < 0.015


def test_slip_along_a_crack_is_no_width(measured, beam):
    sound = beam.photo(CAMERA, 0)[20:230]

    def parted(gap_px, slip_px):
        right = np.roll(sound, slip_px, axis=0)[:, 160 : 320 - gap_px]
        return np.hstack([sound[:, :160], np.full((len(sound), gap_px, 3), 20, np.uint8), right])

    gauge = measured([parted(0, 0), parted(2, 0), parted(4, 3), parted(4, 9)], "--at", "160,100")["gauges"][0]
    assert series(gauge) == pytest.approx([0, 0.2, 0.4, 0.4], abs=0.02)
    assert series(gauge, "slip_mm") == pytest.approx([0, 0, 0.3, 0.9], abs=0.02)


def test_start_end_step_region_and_a_gauge_picked_in_a_late_frame(measured, beam, frames):
    options = "--fps", 2, "--start", "0.5s", "--end", 9, "--step", 2, "--region", "290,250,30,20", "--at-frame", 9
    record = measured(frames, *options, *at(beam, TIMES[9]))
    assert record["frames"]["frame"] == [1, 3, 5, 7, 9] and record["frames"]["time_s"] == [0.5, 1.5, 2.5, 3.5, 4.5]
    gauge = record["gauges"][0]
    assert series(gauge) == pytest.approx(true_mm(beam)[1:10:2], abs=0.015)
    assert (gauge["x"][-1], gauge["y"][-1]) == pytest.approx(gauge["at"], abs=2)


def test_a_marker_gives_the_scale_and_is_no_crack(command, beam, frames, tmp_path):
    card = np.full((SHAPE[0], 200, 3), 230, np.uint8)
    for x, y in (10 * dark_squares(SMALL) + (100, 110)).tolist():
        card[y : y + 10, x : x + 10] = 20
    folder = folder_of(tmp_path / "a", [np.hstack([rgb, cv2.GaussianBlur(card, (0, 0), 0.7)]) for rgb in frames])
    assert command("measure", folder, "--sequence", "--out", tmp_path, *at(beam))[0] == 0
    record = json.loads((tmp_path / "sequences/a/sequence.json").read_bytes())
    assert len(record["cracks"]) == 1 and record["scale"]["source"] == "marker"
    assert series(record["gauges"][0]) == pytest.approx(SMALL.square_mm * true_mm(beam), abs=0.12)


@pytest.mark.parametrize("times", [(0, 0, 0, 0, 0.4), (0, 0.4, 0, 0, 0), (0, 0.3, 0.5, 0, 0.7)], ids=str)
def test_five_stills_show_a_crack_however_briefly_it_is_open(measured, beam, times):
    record = measured(frames_of(beam, times), *at(beam))
    (crack,), is_open = record["cracks"], np.array(times) > 0
    assert record["first_cracking"]["frame"] == is_open.argmax()
    assert ((series(crack, "length_mm") > 0) == is_open).all()
    assert series(record["gauges"][0]) == pytest.approx(true_mm(beam, times), abs=0.02)


def test_a_cable_that_hangs_before_one_still_is_no_crack(measured, beam):
    stills = frames_of(beam, [0] * 5)
    cv2.line(stills[2], (150, 20), (170, 230), (20, 20, 20), 3, cv2.LINE_AA)
    assert measured(stills)["cracks"] == []


def test_neighbours_steady_a_noisy_opening_on_a_winding_crack_but_keep_a_true_step():
    y = np.arange(0, 1200, 2.0)
    path = evenly(np.column_stack([20 * np.sin(y / 50), y]))
    line = StationLine(path, np.arange(6, len(path), 12), 0.0, True, True, 1.0, np.zeros(0), ())
    parting = 0.1 * line.points[:, ::-1] * (-1, 1)  # one side turns about the crack's end
    opening_px, slip_px = (parting * across(line.tangents)).sum(axis=1), -(parting * line.tangents).sum(axis=1)
    error_px = np.full(len(line.at), 0.3)
    assert smoothed_openings_px(line, opening_px, slip_px, error_px) == pytest.approx(opening_px, abs=0.03)
    noise_px = np.random.default_rng(0).normal(0, error_px)
    assert (
        np.std(smoothed_openings_px(line, opening_px + noise_px, slip_px, error_px) - opening_px) < 0.6 * noise_px.std()
    )
    stepped_px = opening_px + 5 * (line.at > 300)
    assert smoothed_openings_px(line, stepped_px, slip_px, error_px / 10) == pytest.approx(stepped_px, abs=0.1)


def test_only_a_doubtful_texture_leans_on_the_dark_line():
    readings = np.zeros((2, 2), READING)
    readings["dark_px"][0], readings["is_clear"] = np.nan, True
    for name, value in {"opening_px": 14, "error_px": (0.05, 0.55), "dark_px": 15, "dark_uncertainty_px": 0.4}.items():
        readings[name][1] = value
    sure, doubtful = choose_widths(readings, np.zeros(2, bool)).width_px[1]
    assert sure == 14 and 14.2 < doubtful < 14.6
