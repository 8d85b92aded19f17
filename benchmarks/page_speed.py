"""Measures how soon the page of `crackgauge serve` answers in Chromium, and how smoothly it zooms and pans.

python benchmarks/page_speed.py

A time runs from the click, key or end of the stroke to the frame that shows the answer. Photos are rendered; the
real 12 MP one in CRACKGAUGE_DATA/photos is timed too, if it is there.
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
from measure_speed import COMMAND
from playwright.sync_api import sync_playwright

from crackgauge.labels.public_sets import data_root
from crackgauge.photos.pixels import write_image
from crackgauge.synthetic import random_photo

WIDTHS, ROUNDS = ((1.0, 1.5, 8.0),), 5
LARGE = "rendered, 50 MP.jpg"

# Arms `window.answered`: the milliseconds from the last input until a frame has shown a change in the element.
WATCH = """(id) => {
  let asked;
  for (const type of ["pointerup", "keydown"]) addEventListener(type, (event) => (asked = event.timeStamp), true);
  window.answered = new Promise((resolve, reject) => {
    setTimeout(() => reject(new Error(`#${id} did not change`)), 30000);
    const afterFrame = () => requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - asked)));
    new MutationObserver(afterFrame).observe(document.getElementById(id), { childList: true });
  });
}"""
# The longest branch of the longest crack, on the screen.
BRANCH = """async () => {
  const [{ state }, { camera, canvas }] = await Promise.all([import("./state.js"), import("./stage.js")]);
  const crack = state.photo.cracks.reduce((a, b) => (a.length > b.length ? a : b));
  const { x, y } = crack.along.reduce((a, b) => (a.x.length > b.x.length ? a : b));
  const { left, top } = canvas.getBoundingClientRect();
  return x.map((_, at) => camera.toScreen([x[at], y[at]])).map(([across, down]) => [across + left, down + top]);
}"""
# The milliseconds between frames, while zooming from the whole photo to over 100% and then panning.
FLIGHT = """async () => {
  const { camera } = await import("./stage.js");
  const times = [];
  for (let frame = 0; frame < 300; frame++) {
    if (frame < 120) camera.zoomAt(camera.screen.map((side) => side / 2), 1.025);
    else camera.pan(12, 7);
    times.push(await new Promise(requestAnimationFrame));
  }
  return times.slice(1).map((time, at) => time - times[at]);
}"""


def write_photos(folder):
    wall = random_photo(5, (3000, 4000), widths=WIDTHS).rgb
    write_image(folder / "rendered, 12 MP.jpg", wall)
    network = np.minimum.reduce([random_photo(seed, (500, 500), widths=WIDTHS).rgb for seed in (5, 6)])
    write_image(folder / "rendered, 12 MP, dense cracks.jpg", np.pad(network, ((0, 2500), (0, 3500), (0, 0)), "wrap"))
    write_image(folder / LARGE, np.pad(wall, ((0, 3144), (0, 4192), (0, 0)), "symmetric"))
    if (real := data_root() / "photos/10_escala.JPG").exists():
        shutil.copyfile(real, folder / "real, 12 MP.jpg")


def open_photo(page, url, name):
    page.goto("about:blank")
    with page.expect_response(re.compile("/api/open")):
        page.goto(f"{url}#{urlencode({'photo': name})}")
    page.wait_for_selector("#canvas[aria-busy=false]")


def time_actions(page):
    """Time each action. Each round works on another stretch of the crack, and then undoes all that it did."""
    times_ms = defaultdict(list)

    def timed(action, element, act, *arguments):
        page.wait_for_timeout(550)  # any sooner, a click in the same place would be half of a double click
        page.evaluate(WATCH, element)
        act(*arguments)
        times_ms[action].append(page.evaluate("window.answered"))

    def stroke(key, points):
        page.keyboard.press(key)
        page.mouse.move(*points[0])
        page.mouse.down()
        for point in points[1:]:
            page.mouse.move(*point)
        page.mouse.up()

    def with_length(key, points, text):
        page.keyboard.press(key)
        for point in points:
            page.mouse.click(*point)
        page.fill("#length", text)
        page.keyboard.press("Enter")

    for turn in range(ROUNDS):
        branch = np.array(page.evaluate(BRANCH))
        here = branch[len(branch) * (turn + 2) // (ROUNDS + 3)]
        around = here + 25 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
        outside = branch[np.abs(branch - here).max(axis=1).argmax()]  # of the region that is excluded
        rough = branch[np.linspace(len(branch) // 5, len(branch) * 4 // 5, 25).astype(int)] + 2 + turn / 4
        page.keyboard.press("m")
        timed("Width and profile", "probe", page.mouse.click, *here)
        timed("Gauge reading", "corrections", with_length, "g", [here], "0.3")
        timed("Exclude a region", "corrections", stroke, "e", around)
        page.keyboard.press("x")
        timed("Reject a crack", "corrections", page.mouse.click, *outside)
        timed("Draw a crack", "corrections", stroke, "d", rough)
        timed("Set the scale", "corrections", with_length, "s", around[:2], "25")
        for _ in range(5):
            timed("Undo", "corrections", page.keyboard.press, "Control+z")
    return times_ms


def report(url, names):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        print(
            f"{os.cpu_count()} cores, Chromium {browser.version}. Milliseconds: median (longest) of {ROUNDS} rounds\n"
        )
        columns = {}
        for name in names:
            if name != LARGE:
                open_photo(page, url, name)
                heading = f"{Path(name).stem}: {page.text_content('#cracks h3')}"
                columns[heading] = time_actions(page)
        print(f"| | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
        for action in next(iter(columns.values())):
            cells = (f"{np.median(times[action]):.0f} ({max(times[action]):.0f})" for times in columns.values())
            print(f"| {action} | {' | '.join(cells)} |")

        open_photo(page, url, LARGE)
        frames_ms = page.evaluate(FLIGHT)
        rate, slow_ms = 1000 / np.mean(frames_ms), np.percentile(frames_ms, 95)
        print(f"\nZooming and panning at 50 MP: {rate:.0f} frames a second, 95% of them within {slow_ms:.0f} ms.")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        photos, results = Path(scratch, "photos"), Path(scratch, "results")
        write_photos(photos)
        measuring = [COMMAND, "measure", photos, "--out", results, "--mm-per-px", "0.1", "--same-for-all"]
        subprocess.run(measuring, check=True, capture_output=True)
        serving = [COMMAND, "serve", results, "--port", "0", "--no-browser"]
        with subprocess.Popen(serving, stdout=subprocess.PIPE, text=True) as server:
            try:
                report(server.stdout.readline().split()[-1], sorted(path.name for path in photos.iterdir()))
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
