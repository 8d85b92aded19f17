"""Measuring, mapping and comparing the real photos of `overlaps`, through the command, Python and the page.

    CRACKGAUGE_DATA=FOLDER python benchmarks/interfaces.py

The command starts cold. Python and the page are already running, as they are for a user. Every job starts from an
empty folder, and ends when its report is written or, for the page's map, when the drawing is shown.
"""

import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from measure_speed import COMMAND
from playwright.sync_api import sync_playwright

import crackgauge
from crackgauge.labels.public_sets import data_root


@contextmanager
def timed(seconds, job):
    start = time.perf_counter()
    yield
    seconds[job] = time.perf_counter() - start


def run(*arguments):
    subprocess.run([COMMAND, *arguments], check=True, capture_output=True)


def through(measure, map_results, compare, photos, visits, out):
    seconds = {}
    with timed(seconds, "Measure"):
        measure(photos, out / "all")
    with timed(seconds, "Map"):
        map_results(out / "all")
    for visit in visits:
        measure(visit, out / visit.name)
    with timed(seconds, "Compare"):
        compare(*(out / visit.name for visit in visits), out=out / "changes")
    return seconds


def by_command(photos, visits, out):
    return through(
        lambda folder, results: run("measure", folder, "--out", results),
        lambda results: run("map", results),
        lambda *folders, out: run("compare", *folders, "--out", out),
        *(photos, visits, out),
    )


def in_python(photos, visits, out):
    return through(crackgauge.measure_photos, crackgauge.map_results, crackgauge.compare, photos, visits, out)


def on_page(photos, visits, out):
    seconds, serving = {}, [COMMAND, "serve", out, "--port", "0", "--no-browser"]
    with subprocess.Popen(serving, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.set_default_timeout(300_000)
            page.goto(server.stdout.readline().split()[-1], wait_until="networkidle")
            with timed(seconds, "Measure"):
                page.set_input_files("#photo-picker", sorted(photos.iterdir()))
                page.click("#show-exports")
                with page.expect_download() as report:
                    page.click("#export-report")
                report.value.path()
            page.keyboard.press("Escape")
            with timed(seconds, "Map"), page.expect_response("**/api/mosaic*"):
                page.click("#show-map")
        finally:
            server.terminate()
    return seconds


def laid_out(surfaces, folder):
    """Put the photos into one folder, and also deal them out in turn to two visits."""
    photos, *visits = folders = [folder / name for name in ("photos", "before", "after")]
    for each in folders:
        each.mkdir(parents=True)
    for surface in surfaces:
        for index, path in enumerate(sorted(surface.iterdir())):
            shutil.copy(path, photos)
            shutil.copy(path, visits[index % 2])
    return photos, visits


def main():
    surfaces, rows = sorted((data_root() / "overlaps").iterdir()), []
    with tempfile.TemporaryDirectory() as scratch:
        in_python(*laid_out(surfaces[2:3], Path(scratch, "warm-up")), Path(scratch, "warm-up"))
        for chosen in (surfaces[1:2], surfaces):
            photos, visits = laid_out(chosen, folder := Path(scratch, str(len(chosen))))
            columns = [way(photos, visits, folder / way.__name__) for way in (by_command, in_python, on_page)]
            for job in columns[0]:
                cells = " | ".join(f"{column[job]:.1f}" if job in column else "" for column in columns)
                rows.append(f"| {job} | {len(list(photos.iterdir()))} | {cells} |")
    print("| Job | Photos | Command (s) | Python (s) | Page (s) |", "|---" * 5 + "|", *rows, sep="\n")


if __name__ == "__main__":
    main()
