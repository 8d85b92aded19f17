"""How often the checks of a scale fire on real photos, as they are and after a fault is added.

    CRACKGAUGE_DATA=FOLDER python benchmarks/scale_checks.py

A slant is added by squeezing a photo along one axis. A marker is painted onto the middle of a photo, and the marker
and the surface are then blurred alike or differently. These photos are not the ones that chose the thresholds, except
for the inspection photos.
"""

import math
import os
from pathlib import Path

import cv2
import numpy as np

from crackgauge.photos.photo import read_photo
from crackgauge.scale.card import SMALL, dark_squares
from crackgauge.scale.checks import MAX_TEXTURE_STRETCH, marker_differs_in_focus, texture_stretch

SLANTS_DEG = (0, 30, 45, 60)
# The blur added to the marker and to the surface, in pixels. The surface already has about 0.7 px of its own.
BLURS_PX = {"both sharp": (0.7, 0.3), "both soft": (3, 3), "marker soft": (3, 0.3), "surface soft": (0.7, 3)}
SIDE_PX, SQUARE_PX = 1000, 20
OUTLINE = ((335, 305), (665, 305), (665, 695), (335, 695))


def photo_sets(data: Path) -> dict[str, list[Path]]:
    """Return the photos to try, by the name of their set."""

    def files(pattern: str) -> list[Path]:
        return sorted(data.glob(pattern))

    return {
        "inspection": files("cracksight/images/*")[::2] + files("bridges/images/*")[::2] + files("overlaps/*/*"),
        "sdnet-walls": files("sdnet-walls/*/*")[3::12],
        "cfd": files("cfd/image/*")[1::2],
        "deepcrack": files("deepcrack/test_img/*")[::2],
    }


def is_flagged_as_slanted(rgb: np.ndarray, slant_deg: float, axis: int) -> bool:
    """Return whether the texture check fires once the photo is squeezed as a slant would squeeze it."""
    size_px = list(rgb.shape[1::-1])
    size_px[axis] = round(size_px[axis] * math.cos(math.radians(slant_deg)))
    return texture_stretch(cv2.resize(rgb, size_px, interpolation=cv2.INTER_AREA)) > MAX_TEXTURE_STRETCH


def with_marker(rgb: np.ndarray, marker_blur_px: float, surface_blur_px: float) -> np.ndarray:
    """Return the middle of a photo with a marker painted on it, mixing and blurring light as a lens does."""
    top, left = (np.array(rgb.shape[:2]) - SIDE_PX) // 2
    surface = (rgb[top : top + SIDE_PX, left : left + SIDE_PX, 1] / np.float32(255)) ** 2.2
    cover = np.zeros_like(surface)
    cover[320:680, 350:650] = 1
    card = 0.8 * cover
    for x, y in dark_squares(SMALL) * SQUARE_PX + (500, 470):
        card[y : y + SQUARE_PX, x : x + SQUARE_PX] = 0.04
    cover, card = (cv2.GaussianBlur(layer, None, marker_blur_px) for layer in (cover, card))
    light = cv2.GaussianBlur(surface, None, surface_blur_px) * (1 - cover) + card
    grey = 255 * light.clip(0, 1) ** (1 / 2.2) + np.random.default_rng(0).normal(0, 1.5, light.shape)
    return np.dstack([grey.clip(0, 255).astype(np.uint8)] * 3)


def main() -> None:
    """Print a table for each check."""
    print("| Set | Photos |", " | ".join(f"{slant}° added" for slant in SLANTS_DEG), "|")
    by_blur = []
    for name, paths in photo_sets(Path(os.environ["CRACKGAUGE_DATA"])).items():
        by_slant = []
        for number, path in enumerate(paths):
            rgb = read_photo(path, path.name).rgb
            by_slant.append([is_flagged_as_slanted(rgb, slant, number % 2) for slant in SLANTS_DEG])
            if min(rgb.shape[:2]) >= SIDE_PX:
                by_blur.append([marker_differs_in_focus(with_marker(rgb, *px), OUTLINE) for px in BLURS_PX.values()])
        print(f"| {name} | {len(paths)} |", " | ".join(f"{share:.0%}" for share in np.mean(by_slant, axis=0)), "|")
    for case, count in zip(BLURS_PX, np.sum(by_blur, axis=0), strict=True):
        print(f"Marker's focus, {case}: flagged in {count} of {len(by_blur)} photos.")


if __name__ == "__main__":
    main()
