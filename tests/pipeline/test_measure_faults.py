"""`measure` when it is killed, runs out of room, is run again, or meets files that are not its own."""

import errno
import io
import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from filelock import FileLock
from PIL import Image

from crackgauge.detection.bundle import SHIPPED, Bundle
from crackgauge.photos import pixels
from crackgauge.photos.pixels import write_image
from crackgauge.pipeline.results_folder import ResultsFolder

# Dies without any cleaning up at the given step, counting every file that it opens, renames or deletes in the results.
KILLED = """
import itertools, os, sys
last, steps = int(sys.argv.pop(1)), itertools.count()
def watch(event, arguments):
    if event in ("open", "os.rename", "os.remove") and sys.argv[-1] in str(arguments[0]) and next(steps) == last:
        os._exit(9)
sys.addaudithook(watch)
from crackgauge.cli import main
main()
"""


@pytest.fixture
def photos(tmp_path, wall):
    for index in range(3):
        write_image(tmp_path / f"photos/deck/{index}.png", wall.rgb[90:220, 100 * index : 100 * index + 160])
    return tmp_path / "photos"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def measure(command, out):
    def run(*arguments, expected=0, out=out):
        status, run.printed = command("measure", *arguments, "--out", out)
        assert status == expected, run.printed
        if status == 2:
            return run.printed
        return {photo["file"]: photo for photo in json.loads((out / "results.json").read_bytes())["photos"]}

    return run


def written_ns(out):
    return {path.name: path.stat().st_mtime_ns for path in (out / "records").rglob("*.json")}


def pictures(out):
    return {
        path.relative_to(out): path.read_bytes() for part in ("masks", "pictures") for path in out.glob(f"{part}/*/*")
    }


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_killed_at_random_moments(measure, photos, out, tmp_path, seed):
    rng, arguments = random.Random(seed), (photos, "--mm-per-px", "0.1")
    clean = measure(*arguments, out=tmp_path / "clean")
    finished = {}
    for last in sorted(rng.sample(range(5, 45), 3)):
        run = subprocess.run([sys.executable, "-c", KILLED, str(last), "measure", *arguments, "--out", out])
        assert run.returncode == 9 or finished
        assert all(json.loads(json.dumps(photo.record())) == clean[photo.file] for photo in ResultsFolder(out).photos())
        assert finished.items() <= (finished := written_ns(out)).items()
    assert measure(*arguments) == clean and pictures(out) == pictures(tmp_path / "clean")
    assert finished.items() <= written_ns(out).items() and not list(out.rglob("*.partial"))


@pytest.mark.parametrize("files_that_fit", [1, 4, 9, 14])
def test_a_full_disk_costs_no_finished_work(measure, photos, out, monkeypatch, files_that_fit):
    before, real_open, room = measure(photos, "--mm-per-px", 0.1), Path.open, iter(range(files_that_fit))

    def open_while_there_is_room(path, mode="r", *arguments, **options):
        file = real_open(path, mode, *arguments, **options)
        if "w" in mode and next(room, None) is None:
            file.close()
            raise OSError(errno.ENOSPC, "No space left on device")
        return file

    with monkeypatch.context() as full:
        full.setattr(Path, "open", open_while_there_is_room)
        assert "no room left" in measure(photos, "--mm-per-px", 0.2, expected=2)
    results = ResultsFolder(out)
    assert [not photo.error and results.is_whole(origin) for photo, origin in results.load_all()] == [True] * 3
    assert not list(out.rglob("*.partial")) and measure(photos, "--mm-per-px", 0.1) == before


@pytest.mark.parametrize(
    "change",
    [
        ("--mm-per-px", 0.2),
        ("--scheme", "vicroads"),
        ("--element-scheme", "deck=1mm"),
        ("--at", "5,5"),
        ("--sensitivity", 0.6),
        ("--scale-error", "5%"),
    ],
    ids=str,
)
def test_changed_settings_give_a_fresh_runs_result(measure, photos, out, tmp_path, change):
    arguments = photos / "deck/0.png", photos, "--mm-per-px", 0.1
    measure(*arguments)
    first = written_ns(out)
    measure(*arguments)
    assert written_ns(out) == first
    assert measure(*arguments, *change) == measure(*arguments, *change, out=tmp_path / "fresh")
    assert not written_ns(out).items() & first.items()


def test_only_what_changed_or_is_damaged_is_measured_again(measure, photos, out, tmp_path):
    (tmp_path / "scales.csv").write_text("file,mm_per_px\n0.png,0.1\n1.png,0.1\n2.png,0.1\n")

    def measured_again():
        before = written_ns(out)
        measure(photos, "--scale-table", tmp_path / "scales.csv")
        return [name for name, _ in written_ns(out).items() - before.items()]

    assert len(measured_again()) == 3
    (tmp_path / "scales.csv").write_text("file,mm_per_px\n0.png,0.1\n1.png,0.3\n2.png,0.1\n")
    assert measured_again() == ["1.png.json"]
    write_image(photos / "deck/2.png", np.full((50, 50), 128, np.uint8))
    assert measured_again() == ["2.png.json"] and not (out / "pictures/deck/2.png.close-ups.jpg").exists()
    for damaged in ("masks/deck/0.png.png", "records/deck/0.png.json"):
        (out / damaged).write_bytes(b"")
        assert measured_again() == ["0.png.json"]
    assert list(measure(photos)) == ["deck/0.png", "deck/1.png", "deck/2.png"]


def test_a_second_folder_with_the_same_names_drops_nothing(measure, photos, tmp_path):
    write_image(tmp_path / "pier/deck/1.png", np.full((50, 50), 128, np.uint8))
    first = measure(photos)
    shutil.rmtree(photos)
    for _ in range(2):
        both = measure(tmp_path / "pier")
        assert both.pop("pier/deck/1.png")["cracks"] == [] and both == first
    assert "3 photo(s) from earlier runs" in measure.printed


def test_measuring_an_inner_folder_again_keeps_the_elements(measure, photos, tmp_path):
    (tmp_path / "bridge").mkdir()
    span = photos.rename(tmp_path / "bridge/span 1")
    whole = measure(tmp_path / "bridge")
    assert whole["span 1/deck/0.png"]["element"] == "span 1/deck"
    assert measure(span) == measure(span / "deck") == whole


def test_a_folder_that_cannot_be_read_is_not_passed_over(measure, photos, wall, monkeypatch):
    write_image(photos / "pier/0.png", wall.rgb)
    real_scandir = os.scandir

    def locked(path):
        if path == str(photos / "deck"):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return real_scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", locked)
        assert "deck cannot be read" in measure(photos, expected=2)


def test_a_drive_unplugged_during_a_run_costs_no_finished_work(measure, photos, monkeypatch):
    first, real_open = measure(photos), Path.open

    def unplugged(path, *arguments, **options):
        if photos in path.parents:
            raise OSError(errno.EIO, "Input/output error")
        return real_open(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", unplugged)
    assert measure(photos, expected=1) == first and "3 of 3 photos could not be measured" in measure.printed


def test_a_renamed_photo_appears_once_and_a_copy_twice(measure, photos, out):
    measure(photos)
    (photos / "deck/2.png").rename(photos / "deck/3.png")
    (photos / "deck/1.png").rename(photos / "deck/2.png")
    shutil.copy(photos / "deck/0.png", photos / "copy.png")
    assert list(measure(photos)) == ["copy.png", "deck/0.png", "deck/2.png", "deck/3.png"]
    assert not list(out.rglob("1.png*"))


def test_moved_photos_are_not_measured_again(measure, photos, out, tmp_path, monkeypatch):
    first = measure(photos)
    monkeypatch.delattr(Bundle, "detect")
    assert measure(photos.rename(tmp_path / "moved")) == first
    assert ResultsFolder(out).photo_path("deck/1.png") == (tmp_path / "moved/deck/1.png").resolve()
    assert not any(str(tmp_path).encode() in path.read_bytes() for path in out.rglob("*") if path.is_file())


@pytest.mark.parametrize("own", ["cracks.csv", "report.html", "masks/deck/0.png.png", "pictures/holiday.jpg"])
def test_somebody_elses_files_are_never_overwritten(measure, photos, out, own):
    (out / own).parent.mkdir(parents=True)
    (out / own).write_text("mine")
    assert "did not write" in measure(photos, expected=2)
    assert [path.read_text() for path in out.rglob("*") if path.is_file()] == ["mine"]


@pytest.mark.parametrize("ours", ["pictures/deck/0.png.overlay.jpg", "masks/deck/0.png.png"])
@pytest.mark.parametrize("is_renamed", [False, True])
def test_a_picture_that_the_user_drew_on_is_kept(measure, photos, out, ours, is_renamed):
    measure(photos)
    write_image(out / ours, np.zeros((9, 9), np.uint8))
    drawing = (out / ours).read_bytes()
    if is_renamed:
        (photos / "deck/0.png").rename(photos / "deck/9.png")
    measure(photos, "--mm-per-px", 0.1)
    (kept,) = out.rglob("*edited*")
    assert kept.read_bytes() == drawing and kept.name in measure.printed
    measure(photos, "--mm-per-px", 0.2)
    assert list(out.rglob("*edited*")) == [kept] and "edited" not in measure.printed


def test_a_change_of_case_keeps_the_pictures_where_case_is_ignored(measure, photos, out):
    (photos / "deck/0.png").rename(photos / "deck/A.png")
    measure(photos)
    (photos / "deck/A.png").rename(photos / "deck/a.png")
    if not (out / "records/deck/a.png.json").exists():  # a link gives a file both spellings, as Windows does
        for path in list(out.rglob("A.png*")):
            path.symlink_to(path.rename(path.with_name(path.name.lower())))
    (photo,) = (photo for name, photo in measure(photos).items() if name.lower() == "deck/a.png")
    assert all((out / path.replace("a.png", "A.png")).exists() for path in (photo["mask"], *photo["pictures"].values()))


def test_stray_files_among_the_records_are_no_photos(measure, photos, out):
    (photos / "deck").rename(photos / "survey.json")
    first = measure(photos)
    (out / "records/survey.json/._0.png.json").write_bytes(b"\0\5\26\7")
    assert measure(photos) == first


def test_finished_heic_photos_are_kept_where_the_extra_is_missing(measure, photos, monkeypatch):
    pillow_heif.from_pillow(Image.open(photos / "deck/0.png")).save(photos / "phone.heic")
    first = measure(photos)
    monkeypatch.setattr(pixels, "_formats", lambda: pixels._FORMATS)
    assert measure(photos) == first
    shutil.copy(photos / "phone.heic", photos / "new.heic")
    assert 'pip install "crackgauge[heic]"' in measure(photos, expected=1)["new.heic"]["error"]


def test_a_path_can_be_printed_into_a_pipe_that_lacks_its_letters(measure, photos, tmp_path, monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    with monkeypatch.context() as windows:
        windows.setattr(sys, "stdout", pipe)
        measure(photos, out=tmp_path / "橋")
    assert b"report.html" in pipe.buffer.getvalue()


def test_the_photos_own_folder_can_take_the_results(measure, photos):
    assert len(measure(photos, out=photos)) == len(measure(photos, out=photos)) == 3
    assert "is a file" in measure(photos, out=photos / "deck/0.png", expected=2)


def test_a_busy_or_newer_folder_is_refused(measure, photos, out):
    measure(photos)
    with FileLock(out / ".crackgauge.lock"):
        assert "Another `measure`" in measure(photos, expected=2)
    (out / ".crackgauge").write_text('{"format": 99}')
    assert "newer crackgauge" in measure(photos, expected=2)


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        ("*.onnx", lambda content: content[:-100], "missing or damaged"),
        ("bundle.json", lambda content: content[:-100], "is damaged"),
        ("bundle.json", lambda content: json.dumps(json.loads(content) | {"format": 99}).encode(), "Upgrade"),
    ],
)
def test_a_damaged_or_newer_bundle_costs_no_results(measure, photos, out, tmp_path, pattern, damage, message):
    measure(photos, "--sensitivity", 0.4)
    before = written_ns(out), ResultsFolder(out).settings()
    for path in shutil.copytree(SHIPPED, tmp_path / "model").glob(pattern):
        path.write_bytes(damage(path.read_bytes()))
    assert message in measure(photos, "--model", tmp_path / "model", expected=2)
    assert (written_ns(out), ResultsFolder(out).settings()) == before


def test_a_csv_left_open_in_excel_costs_no_results(measure, photos, out, monkeypatch):
    measure(photos)
    old, real_replace = (out / "cracks.csv").read_bytes(), Path.replace

    def as_on_windows(path, target):
        if out / "cracks.csv" in (path, target):
            raise PermissionError(errno.EACCES, "The file is being used by another process")
        return real_replace(path, target)

    with monkeypatch.context() as excel:
        excel.setattr(Path, "replace", as_on_windows)
        excel.setattr("time.sleep", lambda _: None)
        assert measure(photos, "--mm-per-px", 0.1)["deck/0.png"]["mm_per_px"] == 0.1
    assert "cracks.csv" in measure.printed and (out / "cracks.csv").read_bytes() == old
    finished = written_ns(out)
    measure(photos, "--mm-per-px", 0.1)
    assert (out / "cracks.csv").read_bytes() != old and written_ns(out) == finished
