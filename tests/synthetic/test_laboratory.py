"""The beams that stand in for paper 1's: cluttered like a laboratory's, with exact truth."""

import numpy as np
import pytest

from crackgauge.synthetic.concrete import quilted_albedo
from crackgauge.synthetic.laboratory import filmed_beam

PX_PER_MM = 4.0


@pytest.fixture(scope="module")
def filmed():
    return filmed_beam(np.random.default_rng(1), 384, PX_PER_MM, 4.0)


@pytest.mark.parametrize("time", [0.5, 1.0])
def test_the_mask_has_the_true_width_at_each_gauge_however_the_camera_shakes(filmed, time):
    view, gauges_px = filmed.frame(time, seed=3)
    for (x, y), width_mm in zip(gauges_px.round().astype(int), filmed.beam.widths_mm(time), strict=True):
        assert view.mask[y, x]
        assert view.mask[y - 4 : y + 5].sum() / 9 / PX_PER_MM == pytest.approx(width_mm, rel=0.25, abs=0.2)


def test_no_threshold_of_brightness_finds_the_crack(filmed):
    view, _ = filmed.frame(0.3, seed=0)
    grey = view.rgb.mean(axis=2)
    ious = [((grey < level) & view.mask).sum() / ((grey < level) | view.mask).sum() for level in range(0, 256, 4)]
    assert view.mask.any() and max(ious) < 0.4


def test_an_uncracked_frame_has_an_empty_mask_and_no_two_frames_are_alike(filmed):
    first, second = (filmed.frame(0.0, seed)[0] for seed in (0, 1))
    assert not first.mask.any() and np.abs(first.rgb.astype(int) - second.rgb).mean() > 3


def test_a_quilt_keeps_the_contrast_of_its_photos_and_shows_no_seams():
    rng = np.random.default_rng(0)
    photos = [rng.normal(level, level / 10, (64, 64, 3)).astype(np.uint8) for level in (90, 130, 170)]
    quilt = np.log(quilted_albedo(rng, photos, 200))
    assert max(np.ptp(quilt.mean(axis=axes)) for axes in ((0, 2), (1, 2))) < 0.1
    blended, alone = quilt[54:58], quilt[20:44]
    assert blended.std() == pytest.approx(alone.std(), rel=0.06)
