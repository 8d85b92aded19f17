"""How often a spoilt photo gets a firm verdict that is milder than the good photo's, through `crackgauge.measure`.

CRACKGAUGE_DATA=... python benchmarks/photo_quality.py [--split train] [--photos 24]

Real cracked photos are shaken, defocused, overexposed or darkened in linear light, then given a camera's noise and
saved as JPEG. They have no known scale, so they take turns at three. The constants in `photos/quality.py` were chosen
on `--split train`. That is `deepcrack`'s training photos; the default is its test photos and `uav75`.
"""

import argparse
import os
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

import crackgauge
from crackgauge.synthetic.camera import Optics, to_linear

SCALES_MM_PER_PX = (0.1, 0.05, 0.2)
STRENGTHS = {
    "shake, px": (9, 15, 21, 31),
    "defocus, px": (2, 3, 4, 6),
    "overexposure, times": (2, 3, 4, 6),
    "darkness, times": (8, 16, 32, 100),
}


def spoil(rgb, kind, strength, rng):
    light, exposure, noise = to_linear(rgb), 1.0, 0.008
    if kind.startswith("shake"):  # a slightly bent path
        along, size = np.linspace(-0.5, 0.5, 200), strength | 1
        path = strength * (along + 1j * rng.uniform(-0.4, 0.4) * (along**2 - 1 / 12)) * np.exp(1j * rng.uniform(0, 7))
        kernel = np.histogram2d(path.imag, path.real, size, [[-size / 2, size / 2]] * 2)[0]
        light = cv2.filter2D(light, -1, kernel / kernel.sum())
    elif kind.startswith("defocus"):  # a lens's disc or a bell, of this standard deviation
        radius = np.hypot(*np.mgrid[-3 * strength : 3 * strength + 1, -3 * strength : 3 * strength + 1]) / strength
        kernel = (radius <= 2) * 1.0 if rng.random() < 0.5 else np.exp(-(radius**2) / 2)
        light = cv2.filter2D(light, -1, kernel / kernel.sum())
    elif kind.startswith("overexposure"):
        exposure = strength
    else:
        exposure, noise = 1 / strength, 0.02
    return Optics(blur_px=0, exposure=exposure, noise=noise, sharpening=0, jpeg_quality=90).develop(light, rng)


def photos(split, count):
    data = Path(os.environ["CRACKGAUGE_DATA"])
    folders = (
        {"deepcrack/train_img": count}
        if split == "train"
        else {"deepcrack/test_img": count, "uav75/train_img": count // 4}
    )
    for folder, wanted in folders.items():
        paths = sorted((data / folder).iterdir())
        for index in np.linspace(0, len(paths) - 1, wanted).astype(int):
            yield cv2.imread(str(paths[index]), cv2.IMREAD_COLOR_RGB)


def is_firm(result):
    return result.verdict_status in ("graded", "no_cracks") and not result.verdict_borderline


def severity(result):
    return -1 if result.verdict_rank is None else result.verdict_rank


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=("train", "test"), default="test")
    parser.add_argument("--photos", type=int, default=32)
    options = parser.parse_args()
    good, spoilt = [], defaultdict(list)
    for index, rgb in enumerate(photos(options.split, options.photos)):
        rng, mm_per_px = np.random.default_rng(index), SCALES_MM_PER_PX[index % 3]
        good.append(crackgauge.measure(rgb, mm_per_px))
        if good[-1].verdict_status != "graded":
            continue
        for kind, strengths in STRENGTHS.items():
            for strength in strengths[index % 2 :: 2]:
                result = crackgauge.measure(spoil(rgb, kind, strength, rng), mm_per_px)
                is_misleading = is_firm(result) and severity(result) < severity(good[-1])
                for row in (kind, "all"):
                    spoilt[row].append((is_misleading, is_firm(result) and not is_misleading))

    graded = [result for result in good if result.verdict_status == "graded"]
    borderline = sum(result.verdict_borderline for result in graded)
    print(f"Of {len(good)} good photos, {len(graded)} are graded, and {borderline} of those verdicts are borderline.\n")
    print("| Fault | Photos | Firm and too mild | Firm and no milder |\n|---|---|---|---|")
    for row in (*STRENGTHS, "all"):
        misleading, firm = np.mean(spoilt[row], axis=0)
        print(f"| {row} {STRENGTHS.get(row, '')} | {len(spoilt[row])} | {misleading:.1%} | {firm:.0%} |")


if __name__ == "__main__":
    main()
