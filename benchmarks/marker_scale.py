"""The marker's scale against the truth, on rendered views of the real PDF.

    python benchmarks/marker_scale.py [--views 30] [--case NAME] [--photos FOLDER]

The PDF is rasterised by PDFium and seen through a camera that shares no code with the fit. With --photos, the search
runs instead on every image in a folder, to count false finds and time it.
"""

import argparse
import io
import time
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pypdfium2
from PIL import Image
from scipy.spatial.transform import Rotation

from crackgauge.photos.exif import CameraInfo
from crackgauge.scale import Scale
from crackgauge.scale.card import LARGE, SMALL, MarkerCard, card_pdf
from crackgauge.scale.marker import marker_scale

PRINT_PX_PER_SQUARE = 96
NINETY_PERCENT = 1.645


@dataclass(frozen=True)
class Placement:
    """A cut-out card on the wall. `lift`, `slope` and `curl` raise it by lift + slope . p + curl . p², in mm."""

    centre_mm: tuple[float, float] = (0, 0)
    turn_deg: float = 0
    card: MarkerCard = SMALL
    print_size: float = 1
    lift: float = 0
    slope: tuple[float, float] = (0, 0)
    curl: tuple[float, float] = (0, 0)


@dataclass(frozen=True)
class View:
    """A pinhole camera with Brown's radial distortion, aimed at the wall's origin."""

    size_px: tuple[int, int] = (4000, 3000)
    mm_per_px: float = 0.1
    tilt_deg: float = 35
    tilt_axis_deg: float = 0
    focal_35mm: float = 26
    distortion: tuple[float, float] = (-0.02, 0.005)  # as shares of the radius, at the photo's corner
    centre_shift_px: tuple[float, float] = (0, 0)
    blur_px: float = 1.2
    noise: float = 3
    jpeg_quality: int = 85

    def rays(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the eye's position, and for each pixel how far its ray moves along the wall per unit of height."""
        reach_px = np.hypot(*self.size_px) / 2
        seen = (points - (np.array(self.size_px) - 1) / 2 - self.centre_shift_px) / reach_px
        radius = np.linspace(0, 1.3, 2000)
        stretch = 1 + self.distortion[0] * radius**2 + self.distortion[1] * radius**4
        ideal = seen / np.interp(np.linalg.norm(seen, axis=-1), radius * stretch, stretch)[..., None]
        focal = self.focal_35mm / 21.63
        axis = np.radians(self.tilt_axis_deg)
        turn = Rotation.from_rotvec(np.radians(self.tilt_deg) * np.array([np.cos(axis), np.sin(axis), 0])).as_matrix()
        rays = ideal @ turn[:, :2].T + focal * turn[:, 2]
        eye = -turn[:, 2] * self.mm_per_px * focal * reach_px
        return eye, rays[..., :2] / np.where(rays[..., 2:] > 0, rays[..., 2:], np.nan)

    def to_mm(self, points: np.ndarray) -> np.ndarray:
        """Return the true position on the wall of each pixel."""
        eye, slopes = self.rays(points)
        return eye[:2] - eye[2] * slopes


@cache
def printed(card: MarkerCard, paper: str = "a4") -> np.ndarray:
    """Return the page as PDFium draws it, cut along its outermost ink."""
    page = pypdfium2.PdfDocument(card_pdf(card, paper))[0]
    scale = PRINT_PX_PER_SQUARE / card.square_mm * 25.4 / 72
    ink = np.array(page.render(scale=scale).to_pil().convert("L"))
    # PDFium stretches the page to whole pixels, by up to 0.03%; that stays in the error.
    left, top, width, height = cv2.boundingRect((ink < 250).astype(np.uint8))
    return ink[top : top + height, left : left + width].astype(np.float32) / 255


def photograph(view: View, placements: list[Placement], seed: int = 0) -> np.ndarray:
    """Render an RGB photo of a wall with the cards on it."""
    rng = np.random.default_rng(seed)
    texture = rng.normal(0.3, 0.04, (view.size_px[1] // 12, view.size_px[0] // 12)).astype(np.float32)
    light = cv2.resize(texture, view.size_px, interpolation=cv2.INTER_CUBIC)
    for placement in placements:
        _paint(light, view, placement)
    light *= np.linspace(*rng.uniform(0.6, 1.1, 2), view.size_px[0], dtype=np.float32)
    grey = 255 * cv2.pow(cv2.GaussianBlur(light, (0, 0), view.blur_px).clip(0, 1), 1 / 2.2)
    grey += view.noise * rng.standard_normal(grey.shape, dtype=np.float32)
    file = io.BytesIO()
    Image.fromarray(grey.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=view.jpeg_quality)
    return np.array(Image.open(file).convert("RGB"))


def _paint(light: np.ndarray, view: View, placement: Placement) -> None:
    ink = printed(placement.card)
    px_per_mm = PRINT_PX_PER_SQUARE / placement.card.square_mm / placement.print_size
    turn = Rotation.from_euler("z", placement.turn_deg, degrees=True).as_matrix()[:2, :2]

    def on_print(xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
        eye, slopes = view.rays(np.stack(np.meshgrid(xs, ys), axis=-1))
        flat = (eye[:2] - eye[2] * slopes - placement.centre_mm) @ turn
        height = placement.lift + flat @ placement.slope + flat**2 @ placement.curl
        return (flat - height[..., None] * (slopes @ turn)) * px_per_mm + (np.array(ink.shape[::-1]) - 1) / 2

    # Find the card on a coarse grid, then trace every fourth pixel around it and interpolate.
    coarse = on_print(np.arange(0, view.size_px[0], 16), np.arange(0, view.size_px[1], 16))
    hit = ((coarse > 0) & (coarse < ink.shape[::-1])).all(axis=-1).astype(np.uint8)
    left, top, width, height = 16 * np.array(cv2.boundingRect(cv2.dilate(hit, np.ones((5, 5)))))
    traced = on_print(np.arange(left + 1.5, left + width, 4), np.arange(top + 1.5, top + height, 4))
    patch = light[top : top + height, left : left + width]
    source = cv2.resize(traced.astype(np.float32), (int(width), int(height)))[: patch.shape[0], : patch.shape[1]]
    smooth = cv2.GaussianBlur(ink, (0, 0), 0.4 * px_per_mm * view.mm_per_px)
    cover = cv2.remap(np.ones_like(ink), source, None, cv2.INTER_LINEAR)
    patch[:] = patch * (1 - cover) + 0.04 * cover + 0.8 * cv2.remap(smooth, source, None, cv2.INTER_LINEAR)


def width_errors(scale: Scale, view: View, points: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Return the relative error in the width of a crack that passes each point at its angle."""
    along = np.column_stack([np.cos(angles), np.sin(angles)])
    across = along[:, ::-1] * [-1, 1]
    heading = view.to_mm(points + along / 2) - view.to_mm(points - along / 2)
    step = view.to_mm(points + across / 2) - view.to_mm(points - across / 2)
    true_mm = np.abs(heading[:, 0] * step[:, 1] - heading[:, 1] * step[:, 0]) / np.linalg.norm(heading, axis=1)
    return scale.mm_per_px_across(points, along) / true_mm - 1


@dataclass(frozen=True)
class Case:
    """One row of the table."""

    mm_per_px: float
    card: MarkerCard = SMALL
    cards: int = 1
    is_flat: bool = True
    tilt_deg: float = 35


CASES = {
    "close": Case(0.1),
    "middle": Case(0.25),
    "far": Case(0.4),
    "far-large-card": Case(0.8, LARGE),
    "two-cards": Case(0.15, cards=2),
    "square-on": Case(0.1, tilt_deg=0),
    "close-bent-card": Case(0.1, is_flat=False),
    "middle-bent-card": Case(0.25, is_flat=False),
    "two-bent-cards": Case(0.15, cards=2, is_flat=False),
}


def random_scene(case: Case, rng: np.random.Generator) -> tuple[View, list[Placement]]:
    """Draw a random camera and random places for the case's cards."""
    view = View(
        mm_per_px=case.mm_per_px,
        tilt_deg=case.tilt_deg,
        tilt_axis_deg=rng.uniform(0, 360),
        focal_35mm=rng.uniform(24, 50),
        distortion=(rng.uniform(-0.04, 0.02), rng.uniform(-0.005, 0.01)),
        centre_shift_px=tuple(rng.normal(0, 20, 2)),
        blur_px=rng.uniform(0.7, 2),
        noise=rng.uniform(1, 6),
        jpeg_quality=int(rng.integers(70, 95)),
    )
    spots = rng.uniform(0.25, 0.75, (case.cards, 2))
    if case.cards == 2:
        spots[:, 0] = 0.22, 0.78
    placements = [
        Placement(tuple(centre), rng.uniform(0, 360), case.card) for centre in view.to_mm(spots * view.size_px)
    ]
    if case.is_flat:
        return view, placements
    print_size = rng.uniform(0.996, 1.004)
    return view, [
        replace(
            placement,
            print_size=print_size,
            lift=rng.uniform(0.1, 1),
            slope=tuple(rng.uniform(-0.5, 0.5, 2) / 45),
            curl=tuple(rng.uniform(-0.25, 0.25, 2) / 45**2),
        )
        for placement in placements
    ]


def report_case(name: str, views: int, seed: int) -> None:
    """Print one row of the table."""
    rng = np.random.default_rng([seed, list(CASES).index(name)])
    samples = []
    for number in range(views):
        view, placements = random_scene(CASES[name], rng)
        # No EXIF: the fit knows nothing of the lens.
        scale = marker_scale(photograph(view, placements, number), CameraInfo(*view.size_px))
        if scale is None:
            continue
        points = rng.uniform(0, 1, (4000, 2)) * view.size_px
        points = points[scale.covers(points)]
        errors = np.abs(width_errors(scale, view, points, rng.uniform(0, np.pi, len(points))))
        samples.append([errors, NINETY_PERCENT * scale.relative_error(points), scale.is_extrapolated(points)])
    errors, intervals, is_far = np.concatenate(samples, axis=1)
    cells = [name, f"{len(samples)}/{views}"]
    for zone in (is_far == 0, is_far == 1):
        cells += [f"{np.median(errors[zone]):.2%}", f"{np.percentile(errors[zone], 95):.2%}"]
        cells += [f"{np.mean(errors[zone] <= 0.01):.1%}", f"{np.median(intervals[zone]):.1%}"]
        cells += [f"{np.mean(errors[zone] <= intervals[zone]):.1%}"]
    print("|", " | ".join(cells), "|", flush=True)


def report_search(folder: Path) -> None:
    """Print in how many of a folder's photos a marker is found, and how long the search takes."""
    finds, count, seconds = 0, 0, []
    for path in sorted(folder.rglob("*")):
        if path.suffix.lower() in (".jpg", ".jpeg"):
            rgb = np.array(Image.open(path).convert("RGB"))
            start = time.process_time()
            finds += marker_scale(rgb, CameraInfo(*rgb.shape[1::-1])) is not None
            count += 1
            if rgb.size >= 3 * 9e6:
                seconds.append(time.process_time() - start)
    print(f"A marker was found in {finds} of {count} photos.")
    if seconds:
        median_ms, worst_ms = 1000 * np.percentile(seconds, [50, 100])
        print(f"CPU on the {len(seconds)} of 9 MP or more: median {median_ms:.0f} ms, worst {worst_ms:.0f} ms.")


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--views", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--case", choices=CASES, action="append")
    parser.add_argument("--photos", type=Path)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    if arguments.photos:
        report_search(arguments.photos)
        return
    figures = ("median error", "95th percentile", "within 1%", "median interval", "inside the interval")
    print("| Case | Found |", " | ".join(f"{zone}: {figure}" for zone in ("Near", "Far") for figure in figures), "|")
    for name in arguments.case or CASES:
        report_case(name, arguments.views, arguments.seed)


if __name__ == "__main__":
    main()
