"""Windows that follow the hints of a crack, in place of a grid of tiles."""

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from crackgauge.detection.inference import predict
from crackgauge.detection.spec import InferenceSettings, Normalisation, Postprocessing, Tiling
from crackgauge.detection.tta import blend_mirrored_windows
from crackgauge.detection.windows import segment_windows, windows_over

PLAIN = Normalisation(mean=(0, 0, 0), std=(1, 1, 1))
SIDES = st.integers(1, 700)


def settings(tile_px=256, overlap_px=32, **steps):
    tiling = Tiling(tile_px=tile_px, overlap_px=overlap_px)
    return InferenceSettings(normalisation=PLAIN, tiling=tiling, threshold=0.5, deciding=steps)


def speckled(rows, columns, share, seed):
    rng = np.random.default_rng(seed)
    return rng.integers(256, size=(rows, columns, 3), dtype=np.uint8), rng.random(
        (-(-rows // 2), -(-columns // 2))
    ) < share


@given(SIDES, SIDES, st.sampled_from([1e-4, 1e-3, 1]), st.sampled_from([32, 96, 480]), st.integers(0, 99))
def test_windows_cover_the_surroundings_of_every_hint_and_no_pixel_twice(rows, columns, share, largest_px, seed):
    hints = speckled(rows, columns, share, seed)[1]
    covers = np.zeros((2 * len(hints), 2 * hints.shape[1]), int)
    for window in windows_over(hints, 2, Tiling(tile_px=largest_px, overlap_px=0)):
        covers[window] += 1
        assert max(span.stop - span.start for span in window) <= largest_px
    near = cv2.dilate(hints.repeat(2, 0).repeat(2, 1).view(np.uint8), np.ones((33, 33), np.uint8)) > 0
    assert covers.max() <= 1 and covers[near].all()


@given(SIDES, SIDES, st.sampled_from([1e-4, 1]), st.sampled_from([0, 32, 64]), st.integers(0, 99))
def test_each_logit_lands_on_its_own_pixel(rows, columns, share, overlap_px, seed):
    rgb, hints = speckled(rows, columns, share, seed)
    logits = segment_windows(lambda batch: batch[:, :1], rgb, hints, settings(overlap_px=overlap_px))
    is_seen = np.isfinite(logits)
    assert is_seen[::2, ::2][hints].all()
    np.testing.assert_allclose(logits[is_seen], rgb[..., 0][is_seen] / 255, atol=1e-6)


def test_a_network_that_pads_with_zeros_leaves_no_seams():
    def blur(batch):
        return cv2.blur(batch[0, 0], (25, 25), borderType=cv2.BORDER_CONSTANT)[None, None]

    rgb, hints = speckled(640, 704, 1, 0)
    whole = blur(rgb[None, None, ..., 0].astype(np.float32) / 255)[0, 0]
    np.testing.assert_allclose(segment_windows(blur, rgb, hints, settings()), whole, atol=1e-5)


def test_a_large_photo_is_seen_at_full_size_only_beside_its_crack():
    rgb = cv2.line(np.zeros((2000, 3000, 3), np.uint8), (0, 300), (3000, 1700), (255, 255, 255), 5)
    logits = predict(lambda batch: 20 * batch[:, :1] - 10, rgb, settings(512, reduced_passes=True)).logits
    assert np.array_equal(logits > 0, rgb[..., 0] > 0) and np.isfinite(logits).mean() < 0.12


@given(SIDES, SIDES, st.sampled_from([0, 32]))
def test_a_mirrored_window_that_agrees_changes_nothing(rows, columns, overlap_px):
    rgb = speckled(rows, columns, 0, 0)[0]
    logits = rgb[..., 0].astype(np.float32) / 255
    blend_mirrored_windows(logits, lambda batch: batch[:, :1], rgb, settings(overlap_px=overlap_px, tta_share=1))
    np.testing.assert_allclose(logits, rgb[..., 0] / 255, atol=1e-6)


def test_of_a_densely_cracked_photo_only_the_most_uncertain_share_is_mirrored():
    logits = np.full((896, 896), 9, np.float32)
    logits[:, :224] = 1
    blend_mirrored_windows(
        logits, lambda batch: 0 * batch[:, :1] + 5, speckled(896, 896, 0, 0)[0], settings(tta_share=0.25)
    )
    assert (logits[:, :224] == 3).all() and (logits[:, 224:] == 9).all()


def test_settings_that_were_stored_with_a_grid_of_fine_tiles_still_open():
    stored = {"reduced_passes": True, "fine_tile_px": 256, "tta_share": 0}
    assert Postprocessing.model_validate(stored) == Postprocessing(reduced_passes=True, tta_share=0)
