"""Rendered load tests, and fixtures that measure them. A threshold finds the cracks, so no weights matter."""

import json

import cv2
import numpy as np
import pytest

from crackgauge.detection.bundle import Bundle
from crackgauge.detection.postprocess import CrackMap
from crackgauge.loadtest.paths import COURSE_PX
from crackgauge.photos.pixels import write_image
from crackgauge.synthetic import Camera, Optics
from crackgauge.synthetic.loaded_beam import loaded_beam

SHAPE = (256, 320)
CAMERA = Camera.facing(SHAPE, 0.1, Optics(noise=0.003, jpeg_quality=None))
TIMES = np.array([0, 0, 0, 0.05, 0.12, 0.2, 0.3, 0.42, 0.55, 0.7, 0.85, 1])


def dark_lines(bundle, rgb, sensitivity, graded_from=1):
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    is_dark = grey < 0.68 * cv2.morphologyEx(grey, cv2.MORPH_CLOSE, np.ones((25, 25), np.uint8))
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(is_dark.view(np.uint8))
    return CrackMap((is_dark & (boxes[:, cv2.CC_STAT_HEIGHT] > 40)[labels]) * np.uint8(100), graded_from)


@pytest.fixture(autouse=True)
def by_threshold(monkeypatch):
    monkeypatch.setattr(Bundle, "detect", dark_lines)


def beam_of(mouths_mm=(1.2,), texture=3.0, shape=SHAPE):
    return loaded_beam(np.random.default_rng(4), shape, 10, mouths_mm, texture)


def frames_of(beam, times=TIMES, camera=CAMERA):
    return [beam.photo(camera, moment, index) for index, moment in enumerate(times)]


@pytest.fixture(scope="module")
def beam():
    return beam_of()


@pytest.fixture(scope="module")
def frames(beam):
    return frames_of(beam)


def gauge_mm(crack):
    return crack.points_mm[[len(crack.points_mm) * 3 // 5]]


def at(beam, moment=0.0, crack=0):
    x, y = 10 * beam.moved_mm(gauge_mm(beam.cracks[crack]), moment)[0]
    return "--at", f"{x:.1f},{y:.1f}"


def true_mm(beam, times=TIMES, crack=0):
    crack = beam.cracks[crack]
    return np.array([beam.width_mm(crack, gauge_mm(crack)[0, 1], moment, COURSE_PX / 10) for moment in times])


def folder_of(path, frames):
    for number, rgb in enumerate(frames):
        write_image(path / f"frame{number}.png", rgb)
    return path


def video_of(path, frames, codec="mp4v", rate=10):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), rate, frames[0].shape[1::-1])
    for rgb in frames:
        writer.write(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))
    writer.release()
    return path


@pytest.fixture
def measured(command, tmp_path):
    """The record of a video, or of frames, that is measured without fault."""

    def run(source, *options, status=0):
        source = folder_of(tmp_path / "frames", source) if isinstance(source, list) else source
        code, printed = command(
            "measure", source, "--sequence", "--out", tmp_path / "out", "--mm-per-px", 0.1, *options
        )
        assert code == status, printed
        return json.loads((tmp_path / "out/sequences" / source.name / "sequence.json").read_bytes())

    return run


def series(part, name="width_mm"):
    return np.array(part[name], float)
