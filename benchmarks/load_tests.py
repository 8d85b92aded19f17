"""The whole `crackgauge measure` command on rendered load tests: its gauges against the truth, its speed and memory.

python benchmarks/load_tests.py [--parts beams hard scaling] [--seed N] [--frames 10000]

Seeds up to 101 guided the design. Rendered videos are MPEG-4, kept in the temporary folder. Linux and macOS only.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from measure_speed import COMMAND

from crackgauge import synthetic
from crackgauge.loadtest.paths import COURSE_PX
from crackgauge.storage import fingerprint, fingerprint_file
from crackgauge.synthetic import Camera, Optics, render
from crackgauge.synthetic.beam import bending_beam, loading_times
from crackgauge.synthetic.loaded_beam import loaded_beam

CACHE = Path(tempfile.gettempdir(), "crackgauge-load-tests")
RENDERER = [fingerprint_file(Path(synthetic.__file__).with_name(name)) for name in ("loaded_beam.py", "beam.py")]
PX_PER_MM, FULL_SHAPE = 10.7, (1088, 1920)
COLUMNS = (
    *("Test", "Cracks found", "Mean error, mm", "Largest error, mm", "Interval holds", "By texture", "Lost"),
    *("Gauge strays, px", "Crack is late by, frames", "Length error, mm"),
)
# A child's peak memory starts from its parent's, so a small process in between runs the command and reports it.
TIMER = """
import resource, subprocess, sys, time
start = time.perf_counter()
done = subprocess.run(sys.argv[1:], capture_output=True, text=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss)
sys.exit(done.stderr if done.returncode else 0)
"""


@dataclass(frozen=True)
class Case:
    name: str
    mouths_mm: tuple[float, ...] = (2.0,)
    shape: tuple[int, int] = (544, 640)
    frames: int = 40
    first_time: float = 0.0
    texture: float = 1.0
    shake_px: float = 0.0
    dimming: float = 0.0
    cycles: int = 0


# Paper 1's beams end 8.95, 4.37 and 3.80 mm wide at a third of the crack's height; the mouth is half as wide again.
BEAMS = [Case(f"beam, {mm:.2f} mm", (1.5 * mm,), FULL_SHAPE, 50) for mm in (8.95, 4.37, 3.80)]
HARD = [
    Case("three cracks", (1.2, 2.0, 0.6), (544, 960)),
    Case("loaded and unloaded", (0.6,), cycles=2),
    Case("hand-held, light halving", shake_px=6, dimming=0.5),
    Case("already cracked", first_time=0.2),
    Case("no texture", texture=0),
]


def times_of(case):
    if case.cycles:
        return np.sin(np.linspace(0, np.pi * case.cycles, case.frames)) ** 4
    return case.first_time + (1 - case.first_time) * loading_times(case.frames)


def video_of(key, shape, frames):
    path = CACHE / f"{fingerprint(key, RENDERER)}.mp4"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        scratch = path.with_name("rendering.mp4")
        writer = cv2.VideoWriter(str(scratch), cv2.VideoWriter.fourcc(*"mp4v"), 24, shape[::-1])
        for rgb in frames:
            writer.write(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))
        writer.release()
        scratch.replace(path)
    return path


def measure(video, gauges_px):
    """The record, then the seconds on the clock and on the processor, and the peak memory in GB."""
    with tempfile.TemporaryDirectory() as out:
        gauges = [part for x, y in gauges_px for part in ("--at", f"{x:.1f},{y:.1f}")]
        arguments = [COMMAND, "measure", video, "--out", out, "--mm-per-px", f"{1 / PX_PER_MM:.7f}", *gauges]
        timer = subprocess.run([sys.executable, "-c", TIMER, *arguments], check=True, stdout=subprocess.PIPE)
        wall_s, cpu_s, peak = map(float, timer.stdout.split())
        record = json.loads(next(Path(out).glob("sequences/*/sequence.json")).read_bytes())
    return record, wall_s, cpu_s, peak / (1e9 if sys.platform == "darwin" else 1e6)


def filmed(case, seed):
    """The beam, a camera for each frame, and the video."""
    rng = np.random.default_rng([seed, *case.name.encode()])
    beam = loaded_beam(rng, case.shape, PX_PER_MM, case.mouths_mm, case.texture)
    still, cameras = Camera.facing(case.shape, 1 / PX_PER_MM, Optics.random(rng)), []
    for share in np.linspace(0, 1, case.frames):
        shaken = np.eye(3)
        shaken[:2] = cv2.getRotationMatrix2D(
            (320, 272), rng.normal(0, case.shake_px / 12), 1 + share * case.shake_px / 200
        )
        shaken[:2, 2] += rng.normal(0, case.shake_px, 2)
        optics = replace(still.optics, exposure=still.optics.exposure * (1 - case.dimming * share))
        cameras.append(Camera(case.shape, shaken @ still.homography, optics))
    frames = (beam.photo(*view, seed=index) for index, view in enumerate(zip(cameras, times_of(case), strict=True)))
    return beam, cameras, video_of((case, seed), case.shape, frames)


def gauge_figures(gauges, truths_mm):
    errors, uncertainties = (
        np.array([gauge[name] for gauge in gauges], float) for name in ("width_mm", "uncertainty_mm")
    )
    errors = np.abs(errors - truths_mm)
    is_read = np.isfinite(errors)
    held = (errors <= uncertainties)[is_read].mean()
    by_texture = np.mean([source == "texture" for gauge in gauges for source in gauge["source"]])
    return (
        f"{np.nanmean(errors):.3f} | {np.nanmax(errors):.3f} | {held:.0%} | {by_texture:.0%} | {1 - is_read.mean():.0%}"
    )


def score(case, seed):
    beam, cameras, video = filmed(case, seed)
    times = times_of(case).tolist()

    def seen_px(points_mm, index):
        return cameras[index].to_px(beam.moved_mm(points_mm, times[index]))

    def nearest_true(point_px):
        distances = [np.hypot(*(seen_px(crack.points_mm, 0) - point_px).T) for crack in beam.cracks]
        crack, distance = min(zip(beam.cracks, distances, strict=True), key=lambda pair: pair[1].min())
        return crack, crack.points_mm[distance.argmin()]

    own_mm = np.array([crack.points_mm[len(crack.points_mm) * third // 3] for crack in beam.cracks for third in (1, 2)])
    record, wall_s, cpu_s, _ = measure(video, seen_px(own_mm, 0))
    truths_mm, strays_px = [], []
    for gauge in record["gauges"]:
        places = np.array([gauge["x"], gauge["y"]], float).T
        crack, point_mm = nearest_true(gauge["at"] or places[0])
        truths_mm.append([beam.width_mm(crack, point_mm[1], time, COURSE_PX / PX_PER_MM) for time in times])
        strays_px += [np.hypot(*(seen_px(point_mm[None], index)[0] - place)) for index, place in enumerate(places)]
    lates, length_errors_mm = [], []
    for found in record["cracks"]:
        crack = nearest_true(found["path"][len(found["path"]) // 2])[0]
        lengths_mm = np.array([beam.length_mm(crack, time) for time in times])
        lates.append(f"{found['first_open']['frame'] - np.argmax(lengths_mm > 0):+}")
        length_errors_mm.append(np.abs(np.array(found["length_mm"], float) - lengths_mm))
    found = f"{len(record['cracks'])} of {len(beam.cracks)}"
    print(
        f"| {case.name} | {found} | {gauge_figures(record['gauges'], truths_mm)} | {np.nanmean(strays_px):.1f} | "
        f"{', '.join(lates)} | {np.nanmean(length_errors_mm):.1f} |",
        flush=True,
    )
    return case.frames / wall_s, cpu_s / case.frames


def score_darkening(seed, side_px=544, frames=40):
    """Paper 1's stand-in: its crack darkens a surface that stands still."""
    rng = np.random.default_rng([seed, 1])
    beam, times = bending_beam(rng, side_px, PX_PER_MM, 1.5), loading_times(frames)
    camera = Camera.facing((side_px, side_px), 1 / PX_PER_MM, Optics.random(rng))
    views = (render(beam.scene, camera, time, index).rgb for index, time in enumerate(times))
    record = measure(video_of(("darkening", seed), camera.shape, views), camera.to_px(beam.gauge_points_mm))[0]
    figures = gauge_figures(record["gauges"][:2], np.array([beam.widths_mm(time) for time in times]).T)
    print(f"| merely darkening | {len(record['cracks'])} of 1 | {figures} | | | |")


def scaling(seed, most_frames):
    case = Case("small", (1.0,), (240, 320), 25)
    beam = loaded_beam(np.random.default_rng(seed), case.shape, PX_PER_MM, case.mouths_mm)
    camera = Camera.facing(case.shape, 1 / PX_PER_MM)
    loading = [beam.photo(camera, time, index) for index, time in enumerate(times_of(case))]
    cycle = loading + loading[::-1]
    print("\n| Frames of 320 x 240 | Seconds | CPU ms a frame | Peak memory (GB) |\n|---|---|---|---|")
    for count in (most_frames // 4, most_frames):
        video = video_of((case, seed, count), case.shape, (cycle[index % len(cycle)] for index in range(count)))
        _, wall_s, cpu_s, peak_gb = measure(video, [])
        print(f"| {count:,} | {wall_s:.1f} | {1000 * cpu_s / count:.1f} | {peak_gb:.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=["beams", "hard", "scaling"])
    parser.add_argument("--seed", type=int, default=102)
    parser.add_argument("--frames", type=int, default=1000, help="the longest sequence of the scaling part")
    asked = parser.parse_args()
    print("| " + " | ".join(COLUMNS) + " |\n" + "|---" * len(COLUMNS) + "|")
    speeds = [score(case, asked.seed) for case in BEAMS if "beams" in asked.parts]
    if "hard" in asked.parts:
        for case in HARD:
            score(case, asked.seed)
        score_darkening(asked.seed)
    if speeds:
        rates, cpu_s = zip(*speeds, strict=True)
        print(
            f"\n1920 x 1088: {min(rates):.1f} to {max(rates):.1f} frames a second; {np.mean(cpu_s):.3f} CPU s a frame."
        )
    if "scaling" in asked.parts:
        scaling(asked.seed, asked.frames)


if __name__ == "__main__":
    main()
