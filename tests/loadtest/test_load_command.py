"""A load test's options, its outputs and its folder."""

import json
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from crackgauge.loadtest import footage, runner
from crackgauge.loadtest.footage import FrameSelection
from crackgauge.loadtest.runner import SequenceFolder
from crackgauge.loadtest.sources import Video
from crackgauge.outputs.loadtest import video as annotated
from tests.loadtest import filmed_beams
from tests.loadtest.filmed_beams import at, folder_of, video_of

by_threshold, measured = filmed_beams.by_threshold, filmed_beams.measured
beam, frames = filmed_beams.beam, filmed_beams.frames


def test_a_long_test_has_a_shorter_video_and_a_locked_table_costs_nothing_else(command, frames, tmp_path, monkeypatch):
    def locked(path, target, replace=Path.replace):
        if target.suffix == ".csv" and target.exists():
            raise PermissionError
        return replace(path, target)

    arguments = "measure", folder_of(tmp_path / "a", frames), "--sequence", "--out", tmp_path
    assert command(*arguments)[0] == 0
    monkeypatch.setattr(Path, "replace", locked)
    monkeypatch.setattr(annotated, "MOST_VIDEO_FRAMES", 5)
    status, printed = command(*arguments, "--mm-per-px", 0.1)
    assert status == 0 and "sequence.csv is open in another program" in printed
    assert len(list(Video(tmp_path / "sequences/a/annotated.webm").frames(FrameSelection()))) == 5


def test_a_sound_specimen_without_a_scale_gives_an_empty_report(command, frames, tmp_path):
    status, printed = command("measure", folder_of(tmp_path / "a", frames[:3]), "--sequence", "--out", tmp_path / "a")
    assert status == 0 and "no cracks found in 3 frames" in printed and "in pixels" in printed
    assert json.loads((tmp_path / "a/sequences/a/sequence.json").read_bytes())["cracks"] == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--start 2", "add --sequence"),
        ("--sequence --start 2s", "carry no times"),
        ("--sequence --start 1.5", "write 1.5s"),
        ("--sequence --start 50", "reaches frame 2"),
        ("--sequence --start 2 --end 1", "Swap"),
        ("--sequence --step 0", "1 or more"),
        ("--sequence --fps 0", "frames a second"),
        ("--sequence --region 1,2,3", "two corners"),
        ("--sequence --region 300,0,900,200", "leaves 20 x 200"),
        ("--sequence --at 900,5", "outside the frames"),
        ("--sequence --at 9,5 --at-frame 7", "after the last"),
        ("--sequence --load-offset 0s", "add --load"),
    ],
)
def test_a_wrong_option_names_its_cause(command, frames, tmp_path, options, cause):
    status, printed = command("measure", folder_of(tmp_path / "a", frames[:3]), "--out", tmp_path, *options.split())
    assert status == 2 and cause in printed
    assert "_TrackThread" not in {type(thread).__name__ for thread in threading.enumerate()}  # the bar has stopped


def test_an_option_for_photos_is_refused_and_not_ignored(command, frames, tmp_path):
    video = video_of(tmp_path / "a.mp4", frames[:3])
    status, printed = command("measure", video, "--out", tmp_path / "out", "--export", "dxf")
    assert status == 2 and "--export is for photos" in printed


def test_too_many_frames_are_refused_before_any_is_measured(command, frames, tmp_path, monkeypatch):
    for module in (runner, footage):
        monkeypatch.setattr(module, "MAX_FRAMES", 2)
    status, printed = command("measure", video_of(tmp_path / "a.mp4", frames[:3]), "--out", tmp_path / "out")
    assert status == 2 and "--step" in printed and not (tmp_path / "out").exists()


def test_nobody_elses_files_are_overwritten(command, frames, tmp_path):
    out = tmp_path / "out"
    assert command("measure", folder_of(tmp_path / "photos", frames[-1:]), "--out", out)[0] == 0
    (out / "sequences/run").mkdir(parents=True)
    (out / "sequences/run/report.html").write_text("mine")
    before = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    for day, count in (("monday", 2), ("friday", 3), ("monday", 2)):
        folder = folder_of(tmp_path / day / "run", frames[:count])
        assert command("measure", folder, "--sequence", "--out", out)[0] == 0
    assert all(path.read_bytes() == content for path, content in before.items())
    counts = {path.parent.name: len(path.read_bytes().splitlines()) - 1 for path in out.rglob("sequence.csv")}
    assert counts == {"run-2": 2, "run-3": 3}
    with SequenceFolder(out, folder, []).claimed():
        status, printed = command("measure", folder, "--sequence", "--out", out)
    assert status == 2 and "Another `measure`" in printed


def test_a_rerun_keeps_an_edited_table_and_redoes_a_damaged_pass(measured, frames, tmp_path):
    first, out = measured(frames[:3]), tmp_path / "out/sequences/frames"
    (out / "sequence.csv").write_text("my notes")
    for path, size in zip(out.rglob("*.npz"), (0, 100), strict=True):
        path.write_bytes(path.read_bytes()[:size])
    assert measured(frames[:3]) == first
    assert (out / "sequence (edited).csv").read_text() == "my notes"
    assert (out / "sequence.csv").read_text("utf-8-sig").startswith("frame,")


def test_two_lists_of_frames_from_one_folder_are_two_tests(command, frames, tmp_path):
    paths = sorted(folder_of(tmp_path / "a", frames[:3] + frames[:1]).iterdir())
    for listed in (paths[1::-1], paths[2:]):
        assert command("measure", *listed, "--sequence", "--out", tmp_path)[0] == 0
    assert sorted(path.name for path in (tmp_path / "sequences").iterdir()) == ["frame0.png", "frame2.png"]


def test_a_rerun_keeps_finished_passes_but_never_stale_ones(measured, beam, frames, tmp_path, monkeypatch):
    def fails(*_):
        raise OSError("No space left on device")

    first = measured(frames[:7], *at(beam))
    with monkeypatch.context() as patched:
        patched.setattr(runner, "read_stations", fails)
        assert measured(frames[:7], *at(beam)) == first
        assert measured(frames[:8], *at(beam), status=2) == first
    monkeypatch.setattr(runner, "track_cracks", fails)
    assert len(measured(frames[:8], *at(beam))["frames"]["frame"]) == 8


def test_a_rerun_remembers_its_options_and_names_no_folder(command, beam, frames, tmp_path):
    folder, log = folder_of(tmp_path / "secret client/run", frames[:6]), tmp_path / "secret client/log.csv"
    log.write_text("time (s),load (MN)\n0,0\n10,20\n")

    def run(*options):
        status, printed = command("measure", folder, "--sequence", "--out", tmp_path / "out", *options)
        assert status == 0, printed
        return json.loads((tmp_path / "out/sequences/run/sequence.json").read_bytes()), "Kept from" in printed

    options = "--mm-per-px", 0.1, "--fps", 2, "--start", 1, "--sensitivity", 0.7, "--load", log, "--load-offset", "1s"
    first, _ = run(*options, *at(beam))
    assert run() == (first, True) and first["load"]["unit"] == "MN" and first["sensitivity"] == 0.7
    moved, _ = run("--load-event", "1=5s")
    assert moved["frames"]["load"][0] == 10 and moved["gauges"] == first["gauges"]
    written = b"".join(path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert b"secret client" not in written and tmp_path.name.encode() not in written
    plain, remembers = run("--forget")
    assert (plain["scale"], plain["load"], plain["frames"]["frame"][0], remembers) == (None, None, 0, False)


RELEASED = Path(__file__).parents[1] / "fixtures/released/sequence"


def test_a_load_test_of_the_last_release_is_recognised_and_keeps_all_its_fields(measured, tmp_path):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    out = tmp_path / "out/sequences/beam.mp4"
    old, header = json.loads((out / "sequence.json").read_bytes()), (out / "sequence.csv").read_bytes().split()[0]
    new = measured(tmp_path / "beam.mp4", "--at", "112,120", "--load", tmp_path / "load.csv")
    assert [path.name for path in out.parent.iterdir()] == ["beam.mp4"] and not list(out.glob("*edited*"))
    assert new.keys() > old.keys() and all(new[key] == old[key] for key in ("frames", "load", "first_cracking"))
    assert all(new[key][0].keys() >= old[key][0].keys() for key in ("cracks", "gauges"))
    assert new["gauges"][0]["width_mm"] == pytest.approx(old["gauges"][0]["width_mm"], abs=0.05)
    assert (out / "sequence.csv").read_bytes().split(b",")[:6] == header.split(b",")[:6]


def test_the_version_rises_with_any_change_to_the_stored_passes(measured, tmp_path):
    """If this fails after a change to the method, raise `LOAD_TEST_VERSION` and note the new figures here."""
    measured(RELEASED / "beam.mp4")
    tracked, read = (dict(np.load(path)) for path in sorted(tmp_path.rglob("*.npz"), reverse=True))
    last = read["readings"][-1]
    figures = [*tracked["path0"].shape, *(np.nanmedian(last[name]) for name in ("opening_px", "slip_px", "error_px"))]
    assert figures == pytest.approx({1: [72, 8, 6.364, 0.049, 0.074]}[runner.LOAD_TEST_VERSION], abs=0.02)


@pytest.mark.slow
def test_a_run_killed_while_it_writes_the_video_leaves_nothing_half_done(command, frames, tmp_path):
    arguments = "measure", str(video_of(tmp_path / "a.mp4", frames + frames[::-1] * 3)), "--out", str(tmp_path)
    out = tmp_path / "sequences/a.mp4"
    with subprocess.Popen([sys.executable, "-c", "from crackgauge.cli import main; main()", *arguments]) as run:
        while run.poll() is None and not any(out.glob(".*/scratch/*.webm")):
            time.sleep(0.005)
        run.kill()
    assert run.returncode and [path.name for path in out.iterdir()] == [".crackgauge-sequence"]
    status, printed = command(*arguments)
    assert status == 0 and "Reading gauges" not in printed and len(list(out.glob("[!.]*"))) == 4


@pytest.mark.slow
def test_the_page_plays_the_video_and_its_plots_seek_in_it(measured, frames, tmp_path, open_page):
    name = "<b>&amp; #1" if sys.platform != "win32" else "&amp; #1"
    (tmp_path / "log.csv").write_text("frame,load\n0,0\n11,22\n")
    measured(folder_of(tmp_path / name, frames), "--load", tmp_path / "log.csv")
    page = open_page(tmp_path / "out/sequences" / name / "report.html")
    assert page.inner_text("h1") == name and "Load against width" in page.locator(".plot h3").all_inner_texts()
    play = "video => new Promise((done, fail) => { video.onended = done; video.play().catch(fail) })"
    page.locator("video").evaluate(play)
    assert page.locator("video").evaluate("video => video.getVideoPlaybackQuality().totalVideoFrames") >= 12
    page.locator(".plot svg").first.click(position={"x": 20, "y": 50})
    assert page.locator("video").evaluate("video => video.currentTime") < 0.25
