import json
import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import crackgauge
from crackgauge.detection.bundle import SHIPPED, Bundle
from crackgauge.detection.candidates import Candidates
from crackgauge.detection.deciding import decide, judged
from crackgauge.detection.passes import Passes, at_three_sizes
from crackgauge.detection.probability_map import Member, window_starts, with_probability_map
from crackgauge.detection.runtime import OnnxFunction
from crackgauge.detection.second_look import look_again
from crackgauge.detection.spec import Normalisation, Postprocessing, Tiling
from crackgauge.detection.tiles import resize, segment
from crackgauge.detection.wide_cracks import add_wide_cracks, complete_wide_cracks
from crackgauge.errors import BundleError
from crackgauge.synthetic import Camera, Scene, concrete, render, wandering_crack

PLAIN = Normalisation(mean=(0, 0, 0), std=(1, 1, 1))
SIDES = st.integers(1, 330)


def noise(rows, columns):
    return np.random.default_rng(0).integers(0, 256, (rows, columns, 3), np.uint8)


def first_channel(batch):
    assert batch.shape[2] % 32 == batch.shape[3] % 32 == 0
    return batch[:, :1].copy()


@given(SIDES, SIDES, st.sampled_from([0, 32, 64]))
def test_tiles_cover_every_pixel_once(rows, columns, overlap_px):
    rgb = noise(rows, columns)
    logits = segment(first_channel, rgb, Tiling(tile_px=128, overlap_px=overlap_px), PLAIN)
    np.testing.assert_allclose(logits, rgb[..., 0] / 255, atol=1e-6)


def test_a_network_that_pads_with_zeros_leaves_no_seams():
    def blur(batch):
        return cv2.blur(batch[0, 0], (25, 25), borderType=cv2.BORDER_CONSTANT)[None, None]

    rgb = noise(320, 416)
    tiled, whole, butted = (
        segment(blur, rgb, Tiling(tile_px=tile, overlap_px=overlap), PLAIN)
        for tile, overlap in ((128, 64), (512, 0), (128, 0))
    )
    np.testing.assert_allclose(tiled, whole, atol=1e-5)
    assert np.abs(butted - whole).max() > 0.1


def test_a_resized_photo_gets_logits_of_its_own_size():
    seen = []
    logits = segment(
        lambda batch: seen.append(batch.shape) or first_channel(batch), noise(90, 200), Tiling(resize_px=64), PLAIN
    )
    assert seen == [(1, 3, 64, 64)] and logits.shape == (90, 200)


def test_only_wanted_tiles_are_run():
    wanted = np.zeros((128, 128), bool)
    wanted[70, 3] = True
    logits = segment(first_channel, noise(128, 128), Tiling(tile_px=64, overlap_px=0), PLAIN, wanted)
    assert np.isfinite(logits).sum() == np.isfinite(logits[64:, :64]).sum() == 64 * 64


@given(st.integers(8, 90), st.integers(8, 90))
def test_the_map_is_the_mean_of_the_windows_over_each_pixel(rows, columns):
    rgb, side = noise(rows, columns), 8
    total, count = np.zeros((2, rows, columns))
    for top in window_starts(rows, side):
        for left in window_starts(columns, side):
            window = np.s_[top : top + side, left : left + side]
            total[window] += 1 / (1 + np.exp(-4 * (rgb[top, left, 0] / 255 - 0.5)))
            count[window] += 1
    rgba = with_probability_map(rgb, [Member(lambda batch: 4 * (batch[:, 0, 0, 0] - 0.5), side, side)], PLAIN)
    assert np.array_equal(rgba[..., :3], rgb)
    np.testing.assert_allclose(rgba[..., 3], 255 * total / count, atol=0.51)


def test_windows_step_by_half_and_end_flush():
    assert window_starts(75, 32) == [0, 16, 32, 43] and window_starts(20, 32) == [0]


def test_without_a_judge_long_groups_are_kept_and_the_sensitivity_moves_the_threshold():
    logits = np.full((100, 200), -9, np.float32)
    logits[10, 10:25] = logits[10, 28:40] = logits[70, 10:25] = 3  # a broken line, and a short one
    logits[40, 10:120] = -0.5
    spec = Bundle().spec.model_copy(update={"judge": None, "threshold": 0.5, "deciding": Postprocessing()})
    usual, eager = (decide(noise(100, 200), Passes(logits), spec, sensitivity) for sensitivity in (0.5, 0.8))
    assert [np.flatnonzero(found.any(axis=1)).tolist() for found in (usual, eager)] == [[10], [10, 40]]
    assert np.count_nonzero(usual) == 27 and usual.max() / 255 == pytest.approx(0.95, abs=0.01)


def test_the_judge_trusts_a_winding_line_more_than_a_straight_one(wall):
    straight = np.zeros_like(wall.mask)
    straight[148:152] = True
    confidences = []
    for mask in (wall.mask, straight):
        logits, rgb = (
            np.where(mask, 3, -9).astype(np.float32),
            np.dstack([np.where(mask, 60, 150).astype(np.uint8)] * 3),
        )
        passes = Passes(logits, {"half": logits[::2, ::2], "quarter": logits[::4, ::4]})
        confidences += [judged(Bundle().spec.judge, Candidates.above(logits, 0.3).features(rgb, passes)).item()]
    assert confidences[0] > confidences[1] + 0.2


@pytest.mark.parametrize("shape", [(300, 200), (301, 203)])
def test_the_half_size_pass_fills_a_faint_gap_and_never_takes_a_hairline_away(shape):
    def logits_of(rgb, wanted=None):
        logits = np.full(rgb.shape[:2], -9, np.float32)
        if len(rgb) == shape[0]:
            logits[:, 100:104], logits[120:140, 100:104], logits[:, 20] = 4, -2, 1
        elif len(rgb) >= shape[0] // 2:
            logits[:, 49:53] = 4
        return logits

    found = at_three_sizes(logits_of, logits_of, np.full((*shape, 3), 128, np.uint8), 0.5).logits > 0
    assert found[:, 100:104].all() and found[:, 20].all() and found.sum() == 5 * shape[0]


@given(SIDES, SIDES)
def test_a_second_look_that_agrees_changes_nothing(rows, columns):
    rgb, tiling = noise(rows, columns), Tiling(tile_px=128, overlap_px=32)
    logits = segment(first_channel, rgb, tiling, PLAIN)
    look_again(logits, first_channel, rgb, tiling, PLAIN, 0.4)
    np.testing.assert_allclose(logits, rgb[..., 0] / 255, atol=1e-5)


@pytest.mark.parametrize(("suspect_rows", "looks"), [(0, 0), (1, 10), (1000, 35)])
def test_only_suspect_cells_get_a_second_look_and_never_most_of_a_photo(suspect_rows, looks):
    logits, seen = np.full((1000, 1000), -9, np.float32), []
    logits[:suspect_rows] = 1

    def network(tile):
        seen.append(tile)
        return first_channel(tile)

    look_again(logits, network, noise(1000, 1000), Tiling(tile_px=128, overlap_px=32), PLAIN, 0.5)
    assert len(seen) == looks


def test_on_a_seam_the_second_look_decides_and_elsewhere_both_count_alike():
    logits = np.full((100, 450), 1, np.float32)
    look_again(
        logits, lambda tile: 5 + 0 * tile[:, :1], noise(100, 450), Tiling(tile_px=256, overlap_px=32), PLAIN, 0.5
    )
    assert logits[50, [100, 240, 400]] == pytest.approx([3, 5, 3], abs=0.05)


def test_skipping_blank_tiles_costs_no_hairline():
    rng, shape = np.random.default_rng(1), (1000, 1200)
    cracks = tuple(wandering_crack(rng, (-9, y), 0, 1500, 0.6, grain_mm=1, wander=0.8) for y in (250, 750))
    view, bundle = render(Scene(concrete(rng, (400, 400)), 1.0, cracks), Camera.facing(shape, 1.0)), Bundle()
    on_crack = cv2.dilate(view.mask.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    focused, everywhere = bundle.passes(view.rgb).logits, bundle.logits(view.rgb)
    assert np.isinf(focused).any()
    assert (focused[on_crack] > 0).sum() > 0.95 * (everywhere[on_crack] > 0).sum() > 500


@pytest.mark.parametrize("is_sprayed", [False, True])
def test_the_quarter_size_pass_adds_wide_cracks_but_neither_thin_ones_nor_spray(is_sprayed):
    logits, quarter = np.full((200, 200), -9, np.float32), np.full((50, 50), -9, np.float32)
    quarter[10:13] = quarter[30:40] = 5
    grey = cv2.GaussianBlur(np.where(quarter > 0, 20, 160).astype(np.uint8), (0, 0), 2.5 if is_sprayed else 0.3)
    add_wide_cracks(logits, quarter, grey, 0.5)
    assert (logits[122:158] > 0).mean() == (not is_sprayed) and (logits[:118] < 0).all()


@pytest.mark.parametrize("meets", ["nothing", "shadow", "cable"])
def test_a_wide_crack_is_carried_on_along_its_darkness_but_not_into_a_shadow_or_a_cable(meets):
    rgb, logits = np.full((300, 400, 3), 160, np.uint8), np.full((300, 400), -9, np.float32)
    rgb[100:130, :330], logits[100:130, :200], logits[100:130, 200:330] = 20, 4, -3
    if meets == "shadow":
        rgb[:, 330:] = 20
    if meets == "cable":
        rgb[:, 60:80] = 20
    complete_wide_cracks(logits, rgb, resize(rgb, (75, 100))[..., 1].copy(), 0.5)
    assert np.count_nonzero(logits[100:130] > 0) == 30 * (200 if meets == "shadow" else 330)
    assert (logits[:90] < 0).all() and (logits[140:] < 0).all()


def test_smoothing_takes_off_spurs_and_fills_pinholes_and_keeps_a_hairline():
    logits = np.full((300, 200), -9, np.float32)
    logits[:, 50:70] = logits[:, 120:122] = logits[128, 70:80] = 3
    logits[127:129, 60] = -9
    found = decide(noise(300, 200), Passes(logits), Bundle().spec.model_copy(update={"judge": None})) > 0
    assert found[:, 50:70].all() and found[:, 120:122].all() and not found[:, 72:119].any()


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
    found = Bundle().find_cracks(np.pad(view.rgb, ((0, 1600), (0, 1600), (0, 0)), "symmetric"))
    assert (found > 0)[np.pad(view.mask, (0, 1600), "symmetric")].mean() > 0.9


def test_the_shipped_bundle_is_small_and_credits_only_what_may_be_shipped():
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 10e6
    names = {credit.name for credit in Bundle().spec.training_data}
    assert names == {"sdnet-decks", "crack-seg", "sdnet-walls", "ccic", "rendered"}


def test_the_shipped_int8_network_agrees_with_fp32(wall):
    spec = Bundle().spec
    full, small = (
        segment(OnnxFunction(SHIPPED / spec.segmenters[kind]), wall.rgb, spec.tiling, spec.normalisation) > 0
        for kind in ("fp32", "int8")
    )
    assert (full & small).sum() / (full | small).sum() > 0.85


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "Upgrade"),
        ({"threshold": 7}, "damaged"),
        ({"segmenters": {"fp32": "../x.onnx"}}, "damaged"),
        ({"checksums": {}}, "missing or damaged"),
    ],
)
def test_a_newer_or_damaged_bundle_is_refused(tmp_path, change, message):
    folder = shutil.copytree(SHIPPED, tmp_path / "bundle")
    (folder / "bundle.json").write_text(json.dumps(json.loads((SHIPPED / "bundle.json").read_bytes()) | change))
    with pytest.raises(BundleError, match=message):
        Bundle(folder).find_cracks(noise(32, 32))
