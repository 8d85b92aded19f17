import json
import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackgauge.detection.bundle import SHIPPED, Bundle
from crackgauge.detection.inference import predict
from crackgauge.detection.probability_map import Member, window_starts, with_probability_map
from crackgauge.detection.spec import InferenceSettings, Normalisation, Tiling
from crackgauge.detection.tiles import segment
from crackgauge.detection.tta import blend_mirrored
from crackgauge.errors import BundleError

PLAIN = Normalisation(mean=(0, 0, 0), std=(1, 1, 1))
SIDES = st.integers(1, 330)


def noise(rows, columns):
    return np.random.default_rng(0).integers(0, 256, (rows, columns, 3), np.uint8)


def settings(tiling=None, threshold=0.5, **steps):
    return InferenceSettings(normalisation=PLAIN, tiling=tiling or Tiling(), threshold=threshold, deciding=steps)


def first_channel(batch):
    assert batch.shape[2] % 32 == batch.shape[3] % 32 == 0
    return batch[:, :1].copy()


@given(SIDES, SIDES, st.sampled_from([0, 32, 64]))
def test_tiles_cover_every_pixel_once(rows, columns, overlap_px):
    rgb = noise(rows, columns)
    logits = segment(first_channel, rgb, Tiling(tile_px=128, overlap_px=overlap_px), PLAIN)
    np.testing.assert_allclose(logits, rgb[..., 0] / 255, atol=1e-6)


def test_small_tiles_share_a_call_and_skipped_ones_take_no_place_in_it():
    sizes, wanted = [], np.ones((512, 512), bool)
    wanted[:128] = False

    def counting(batch):
        sizes.append(len(batch))
        return first_channel(batch)

    logits = segment(counting, rgb := noise(512, 512), Tiling(tile_px=128, overlap_px=0), PLAIN, wanted)
    assert sizes == [9, 3] and np.isneginf(logits[:128]).all()
    np.testing.assert_allclose(logits[128:], rgb[128:, :, 0] / 255, atol=1e-6)


def test_a_network_that_pads_with_zeros_leaves_no_seams():
    def blur(batch):
        return np.array([[cv2.blur(tile[0], (25, 25), borderType=cv2.BORDER_CONSTANT)] for tile in batch])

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


@pytest.mark.parametrize("shape", [(300, 200), (301, 203)])
def test_the_half_size_pass_fills_a_faint_gap_and_never_takes_a_hairline_away(shape):
    def network(batch):
        logits = np.full(batch.shape[2:], -9, np.float32)
        if len(logits) >= shape[0]:
            logits[:, 100:104], logits[120:140, 100:104], logits[:, 20] = 4, -2, 1
        elif len(logits) >= shape[0] // 2:
            logits[:, 49:53] = 4
        return logits[None, None]

    found = predict(network, noise(*shape), settings(reduced_passes=True, tta_share=0)).logits > 0
    assert found[:, 100:104].all() and found[:, 20].all() and found.sum() == 5 * shape[0]


def test_the_quarter_size_pass_adds_wide_cracks_but_no_thin_ones():
    def network(batch):
        logits = np.full(batch.shape[2:], -9, np.float32)
        if len(logits) == 64:
            logits[10:13] = logits[30:40] = 5
        return logits[None, None]

    logits = predict(network, noise(256, 256), settings(reduced_passes=True)).logits
    assert (logits[122:158] > 0).all() and (logits[:118] < 0).all()


@given(SIDES, SIDES)
def test_a_mirrored_prediction_that_agrees_changes_nothing(rows, columns):
    rgb, tiling = noise(rows, columns), Tiling(tile_px=128, overlap_px=32)
    logits = segment(first_channel, rgb, tiling, PLAIN)
    blend_mirrored(logits, first_channel, rgb, settings(tiling, 0.4))
    np.testing.assert_allclose(logits, rgb[..., 0] / 255, atol=1e-5)


@pytest.mark.parametrize(("suspect_rows", "looks"), [(0, 0), (1, 10), (1000, 100)])
def test_only_suspect_cells_get_a_mirrored_prediction(suspect_rows, looks):
    logits, seen = np.full((1000, 1000), -9, np.float32), []
    logits[:suspect_rows] = 1

    def network(tile):
        seen.append(tile)
        return first_channel(tile)

    blend_mirrored(logits, network, noise(1000, 1000), settings(Tiling(tile_px=128, overlap_px=32)))
    assert len(seen) == looks


def test_on_a_seam_the_mirrored_prediction_decides_and_elsewhere_both_count_alike():
    logits = np.full((100, 450), 1, np.float32)
    blend_mirrored(
        logits, lambda tile: 5 + 0 * tile[:, :1], noise(100, 450), settings(Tiling(tile_px=256, overlap_px=32))
    )
    assert logits[50, [100, 240, 400]] == pytest.approx([3, 5, 3], abs=0.05)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 3}, "Upgrade"),
        ({"threshold": 7}, "damaged"),
        ({"segmenters": {"fp32": "../x.onnx"}}, "damaged"),
        ({"checksums": {}}, "missing or damaged"),
    ],
)
def test_a_newer_or_damaged_bundle_is_refused(tmp_path, change, message):
    folder = shutil.copytree(SHIPPED, tmp_path / "bundle")
    (folder / "bundle.json").write_text(json.dumps(json.loads((SHIPPED / "bundle.json").read_bytes()) | change))
    with pytest.raises(BundleError, match=message):
        Bundle(folder).detect(noise(32, 32))
