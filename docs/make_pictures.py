"""Redraws the manual's pictures of measuring, from rendered walls. It needs `make install`, and chromium on PATH.

python docs/make_pictures.py [good-photos] [marker] [report] [review] [map] [compare]
"""

import io
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pypdfium2
from matplotlib.figure import Figure
from PIL import Image
from playwright.sync_api import Page, sync_playwright

import crackgauge
from crackgauge.outputs.pictures import OVERLAY, draw_pictures
from crackgauge.results import PhotoResult
from crackgauge.scale.card import SMALL, card_pdf
from crackgauge.synthetic import Camera, Optics, Scene, concrete, random_photo, render, wandering_crack
from crackgauge.synthetic.cracks import side_branch
from crackgauge.synthetic.revisits import Viewpoint, render_revisit
from crackgauge.synthetic.views import wall_views

PICTURES = Path(__file__).parent / "pictures"
MM_PER_TEXEL = 0.1
NO_SWITCH = "nav:has(#marks) { display: none }"  # it floats over the page


def save(picture: Image.Image, name: str) -> None:
    picture.convert("RGB").save(PICTURES / f"{name}.jpg", quality=80, optimize=True)


def aimed_at(
    centre_mm: np.ndarray, shape: tuple[int, int], mm_per_px: float, slant_deg: float, blur_px: float
) -> Camera:
    """A camera that is swung sideways about a point of the wall, where a pixel is `mm_per_px` high."""
    slant, focal_px = np.radians(slant_deg), 1.5 * shape[1]
    to_eye = np.array([[np.cos(slant), 0, 0], [0, 1, 0], [np.sin(slant), 0, focal_px * mm_per_px]])
    lens = np.array([[focal_px, 0, shape[1] / 2], [0, focal_px, shape[0] / 2], [0, 0, 1]])
    centred = np.array([[1, 0, -centre_mm[0]], [0, 1, -centre_mm[1]], [0, 0, 1]])
    return Camera(shape, lens @ to_eye @ centred, Optics(blur_px=blur_px))


def in_words(result: PhotoResult) -> str:
    if not result.cracks:
        return f"No crack found\nVerdict: {result.verdict}"
    crack = result.cracks[0]
    low, high = crack.width_mean_interval_mm
    notes = [flag.replace("_", " ") for flag in crack.flags]
    return f"{crack.width_mean_mm:.2f} mm ({low:.2f} to {high:.2f})\n{', '.join(notes)}"


def good_photos() -> None:
    rng = np.random.default_rng(3)
    crack = wandering_crack(rng, (60, 60), np.pi / 2, 180, 0.3)
    scene = Scene(concrete(rng, (1000, 1000)), MM_PER_TEXEL, (crack,))
    centre_mm = crack.gap.points_mm[len(crack.gap.points_mm) // 2]
    cases = {
        "Close: 0.06 mm a pixel": (0.06, 0, 0.7),
        "Far: 0.4 mm a pixel": (0.4, 0, 0.7),
        "Out of focus": (0.06, 0, 5),
        "Slanted by 50°, no marker": (0.06, 50, 0.7),
    }
    figure = Figure(figsize=(11, 3.9), layout="constrained")
    for axes, (title, (mm_per_px, slant_deg, blur_px)) in zip(figure.subplots(1, 4), cases.items(), strict=True):
        rgb = render(scene, aimed_at(centre_mm, (640, 640), mm_per_px, slant_deg, blur_px)).rgb
        reach_px = round(9 / mm_per_px)
        axes.imshow(rgb[320 - reach_px : 320 + reach_px, 320 - reach_px : 320 + reach_px], interpolation="nearest")
        axes.set(title=title, xticks=[], yticks=[])
        axes.set_xlabel(in_words(crackgauge.measure(rgb, mm_per_px)), fontsize=12)
    figure.suptitle(f"One rendered crack, {crack.width_mm.mean():.2f} mm wide: its mean width as measured", fontsize=13)
    figure.savefig(drawn := io.BytesIO(), dpi=100)
    save(Image.open(drawn), "good-photos")


def marker() -> None:
    page = pypdfium2.PdfDocument(card_pdf(SMALL, "a4"))[0]
    sheet = np.array(page.render(scale=25.4 / 72 / MM_PER_TEXEL).to_pil().convert("L"))
    left, top, width, height = cv2.boundingRect((sheet < 250).astype(np.uint8))
    card = 0.03 + 0.75 * sheet[top : top + height, left : left + width, None] / 255

    rng = np.random.default_rng(8)
    wall = np.pad(concrete(rng, (1300, 1500)), ((0, 1300), (0, 1500), (0, 0)), "reflect")
    wall[760 : 760 + height, 600 : 600 + width] = card
    crack = wandering_crack(rng, (178, 20), np.pi / 2, 290, 0.7)
    camera = aimed_at(np.array([145, 130]), (1200, 1700), 0.125, 35, 0.7)
    rgb = render(Scene(wall, MM_PER_TEXEL, (crack,)), camera).rgb
    overlay = Image.open(io.BytesIO(draw_pictures(rgb, crackgauge.measure(rgb))[OVERLAY]))
    overlay.thumbnail((760, 760), Image.Resampling.LANCZOS)
    save(overlay, "marker")


@contextmanager
def folder_and_browser() -> Iterator[tuple[Path, Page]]:
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield Path(scratch), browser.new_page(viewport={"width": 1280, "height": 860})


@contextmanager
def measured_bridge() -> Iterator[tuple[Path, Page]]:
    """A results folder, and a browser to look at it."""
    seeds = {"abutment": (8, 21), "deck": (2, 5), "pier 2": (11, 17)}
    with folder_and_browser() as (scratch, page):
        photos, results = Path(scratch, "bridge"), Path(scratch, "results")
        for element, own_seeds in seeds.items():
            (photos / element).mkdir(parents=True)
            for seed in own_seeds:
                view = random_photo(seed, (750, 1000), widths=((0.7, 2.0, 6.0), (0.3, 6.0, 14.0)))
                Image.fromarray(view.rgb).save(photos / element / f"IMG_{400 + seed:04}.jpg", quality=95)
        options = ["--out", results, "--mm-per-px", "0.1", "--title", "Rendered bridge"]
        subprocess.run(["crackgauge", "measure", photos, *options], check=True)
        yield results, page


def report() -> None:
    with measured_bridge() as (results, page):
        page.goto((results / "report.html").as_uri())
        save(
            Image.open(io.BytesIO(page.screenshot(full_page=True, style=NO_SWITCH))).crop((100, 10, 1180, 940)),
            "report",
        )


def review() -> None:
    with measured_bridge() as (results, page):
        command = ["crackgauge", "serve", results, "--no-browser"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                page.goto(next(found[0] for line in server.stdout if (found := re.search(r"http://\S+", line))))
                page.wait_for_load_state("networkidle")
                for key in ("r", "r", "r", "ArrowDown"):  # three photos reviewed, then the fourth's widest crack
                    page.keyboard.press(key)
                    page.wait_for_timeout(3000)
                save(Image.open(io.BytesIO(page.screenshot())), "review")
            finally:
                server.terminate()


def face_map() -> None:
    rng, shape, mm_per_px = np.random.default_rng(5), (1300, 2700), 0.2
    courses = ((15, 60), 0.25, 600, 1.5), ((400, 15), 1.9, 100, 0.5), ((90, 245), -0.6, 150, 0.25)
    cracks = [wandering_crack(rng, *course, grain_mm=mm_per_px, taper=(0.1, 0.4)) for course in courses]
    cracks.append(side_branch(rng, cracks[0], 110, mm_per_px))
    wall = render(Scene(concrete(rng, shape), mm_per_px, tuple(cracks)), Camera.facing(shape, mm_per_px)).rgb
    with folder_and_browser() as (scratch, page):
        (photos := scratch / "photos").mkdir()
        for index, view in enumerate(wall_views(wall, 2, 4, rng, square_on=0)):
            Image.fromarray(view.rgb).save(photos / f"IMG_{index}.jpg", quality=95)
        (table := scratch / "scale.csv").write_text(f"file,mm_per_px\nIMG_0.jpg,{mm_per_px}\n")
        subprocess.run(["crackgauge", "measure", photos, "--out", scratch / "out", "--scale-table", table], check=True)
        subprocess.run(["crackgauge", "map", scratch / "out"], check=True)
        page.goto((scratch / "out/report.html").as_uri())
        save(Image.open(io.BytesIO(page.locator(".face").first.screenshot(style=NO_SWITCH))), "map")


def compare() -> None:
    rng, fates = np.random.default_rng(2), (("opened", 0.3), ("unchanged", 0.2), ("new", 0.2))
    revisit = render_revisit(rng, concrete(rng, (1240, 1420)), fates, Viewpoint(10, 90, 5, 0.9), (Optics(), Optics()))
    with folder_and_browser() as (scratch, page):
        photos = scratch / "2026.jpg", scratch / "2027.jpg"
        for photo, rgb in zip(photos, (revisit.before, revisit.after), strict=True):
            Image.fromarray(rgb).save(photo, quality=95)
        options = ["--mm-per-px", "0.1", "--date", "1=2026-05-04", "--date", "2=2027-05-03"]
        subprocess.run(["crackgauge", "compare", *photos, "--out", scratch / "out", *options], check=True)
        page.goto((scratch / "out/changes.html").as_uri())
        save(Image.open(io.BytesIO(page.screenshot(full_page=True))).crop((100, 10, 1180, 900)), "compare")


if __name__ == "__main__":
    drawings = {"good-photos": good_photos, "marker": marker, "report": report, "review": review}
    drawings |= {"map": face_map, "compare": compare}
    for name in sys.argv[1:] or drawings:
        drawings[name]()
