"""The shipped bundle on rendered cracks, whose truth is exact."""

import cv2
import numpy as np
import pytest

import crackgauge
from crackgauge.detection.bundle import SHIPPED, Bundle
from crackgauge.detection.runtime import OnnxFunction
from crackgauge.detection.tiles import segment
from crackgauge.synthetic import Camera, Scene, concrete, render, wandering_crack
from crackgauge.synthetic.weathering import damp, lime_filled


def test_skipping_blank_tiles_costs_no_hairline():
    rng, shape = np.random.default_rng(1), (1000, 1200)
    cracks = tuple(wandering_crack(rng, (-9, y), 0, 1500, 0.6, grain_mm=1, wander=0.8) for y in (250, 750))
    view, bundle = render(Scene(concrete(rng, (400, 400)), 1.0, cracks), Camera.facing(shape, 1.0)), Bundle()
    on_crack = cv2.dilate(view.mask.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    focused, everywhere = (
        bundle.predict(view.rgb).logits,
        segment(bundle.segmenter, view.rgb, bundle.spec.tiling, bundle.spec.normalisation),
    )
    assert np.isinf(focused).any()
    assert (focused[on_crack] > 0).sum() > 0.95 * (everywhere[on_crack] > 0).sum() > 500


@pytest.mark.parametrize("width_px", [1, 3, 10, 30, 70, 150])
def test_a_rendered_crack_of_any_width_is_found_as_one(width_px):
    rng, shape = np.random.default_rng(width_px), (max(300, 9 * width_px), max(400, 12 * width_px))
    crack = wandering_crack(rng, (-20, shape[0] / 2), 0, 1.6 * shape[1], width_px, grain_mm=1)
    view = render(Scene(concrete(rng, (256, 256)), 1.0, (crack,)), Camera.facing(shape, 1.0))
    (found,) = crackgauge.measure(view.rgb).cracks
    assert found.length_px == pytest.approx(view.cracks[0].length_mm, rel=0.1)


def test_map_cracking_is_found_however_far_it_spreads():
    rng, shape = np.random.default_rng(0), (400, 400)
    cracks = tuple(wandering_crack(rng, rng.uniform(0, 400, 2), turn, 500, 3, grain_mm=1) for turn in range(8))
    view = render(Scene(concrete(rng, shape), 1.0, cracks), Camera.facing(shape, 1.0))
    found = Bundle().detect(np.pad(view.rgb, ((0, 1600), (0, 1600), (0, 0)), "symmetric")).graded
    assert (found > 0)[np.pad(view.mask, (0, 1600), "symmetric")].mean() > 0.9


def test_the_shipped_bundle_is_small_and_credits_only_what_may_be_shipped():
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 10e6
    names = {credit.name for credit in Bundle().spec.training_data}
    assert names == {"sdnet-decks", "crack-seg", "sdnet-walls", "ccic", "streets", "spalls", "rendered"}


def test_the_shipped_int8_network_agrees_with_fp32(wall):
    spec = Bundle().spec
    full, small = (
        segment(OnnxFunction(SHIPPED / spec.segmenters[kind]), wall.rgb, spec.tiling, spec.normalisation) > 0
        for kind in ("fp32", "int8")
    )
    assert (full & small).sum() / (full | small).sum() > 0.85


def wall_with(crack, rng):
    return render(Scene(concrete(rng, (400, 400)), 0.1, (crack,)), Camera.facing((500, 700), 0.1)).rgb


@pytest.mark.parametrize("seed", range(3))
def test_a_hairline_in_a_damp_band_is_one_crack_of_its_own_width(seed):
    rng = np.random.default_rng(seed)
    crack = damp(rng, wandering_crack(rng, (-3, 25), 0, 100, 0.25, unevenness=0.1), 0.1)
    (found,) = crackgauge.measure(wall_with(crack, rng), 0.1).cracks
    assert found.width_max_mm == pytest.approx(crack.width_mm.max(), abs=0.125)


@pytest.mark.parametrize("seed", range(3))
def test_a_lime_filled_crack_is_found_and_gets_no_firm_low_grade(seed):
    rng = np.random.default_rng(seed)
    result = crackgauge.measure(wall_with(lime_filled(rng, wandering_crack(rng, (-3, 25), 0, 100, 1.6), 0.1), rng), 0.1)
    assert "filled" in result.cracks[0].flags and result.cracks[0].width_max_interval_mm[1] > 1.6


@pytest.mark.parametrize("seed", range(3))
def test_a_nearly_straight_wide_crack_is_graded_as_severe(seed):
    rng = np.random.default_rng(seed)
    crack = wandering_crack(rng, (-3, 25), 0, 100, 1.5, wander=0.2)
    assert crackgauge.measure(wall_with(crack, rng), 0.1).verdict == "CS3"
