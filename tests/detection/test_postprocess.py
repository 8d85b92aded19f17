"""From logits to linked cracks in two tiers."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackgauge.detection.bundle import Bundle
from crackgauge.detection.candidates import Candidates, classify
from crackgauge.detection.inference import Prediction
from crackgauge.detection.linking import link_pieces
from crackgauge.detection.postprocess import postprocess
from crackgauge.detection.spec import CandidateClassifier, Linking, Postprocessing

# Its confidence is about 0.06, 0.3 and 0.9 for candidates that are 30, 70 and 280 px long.
BY_LENGTH = CandidateClassifier(
    ranges={"length": (0, 9)},
    hidden_weights={"length": (0.1,)},
    hidden_bias=(-0.463,),
    output_weights=(22.0,),
    output_bias=0,
    threshold=0.5,
    listed_from=0.2,
    sure_from=0.8,
)


def blank(rows=300, columns=400):
    return np.full((rows, columns), -9, np.float32)


def found_in(logits, sensitivity=0.5, judge=None, **steps):
    spec = Bundle().spec.model_copy(update={"judge": judge, "threshold": 0.5, "deciding": Postprocessing(**steps)})
    return postprocess(np.full((*logits.shape, 3), 128, np.uint8), Prediction(logits), spec, sensitivity)


def rows_of(mask):
    return np.flatnonzero(mask.any(axis=1)).tolist()


def pieces_after_linking(logits):
    link_pieces(logits, 0.5, Linking())
    return cv2.connectedComponents((logits > 0).view(np.uint8))[0] - 1


def test_without_a_classifier_all_long_groups_are_graded_and_the_sensitivity_moves_the_threshold():
    logits = blank()
    logits[10, 10:25] = logits[10, 28:40] = logits[70, 10:25] = 3  # a broken line, and a short one
    logits[40, 10:120] = -0.5
    usual, eager = found_in(logits), found_in(logits, 0.8)
    assert (rows_of(usual.graded), rows_of(eager.graded)) == ([10], [10, 40]) and not eager.candidates.any()
    assert np.count_nonzero(usual.graded) == 27 and usual.graded.max() / 255 == pytest.approx(0.95, abs=0.01)


@pytest.mark.parametrize(
    ("sensitivity", "graded", "candidates"), [(0.5, [90], [50]), (0.85, [50, 90], [10]), (0.05, [], [90])]
)
def test_the_sensitivity_moves_both_tiers(sensitivity, graded, candidates):
    logits = blank()
    logits[10, 10:40] = logits[50, 10:80] = logits[90, 10:290] = 3
    found = found_in(logits, sensitivity, BY_LENGTH)
    assert (rows_of(found.graded), rows_of(found.candidates)) == (graded, candidates)
    assert found.sure_from > found.graded_from


def test_the_shipped_classifier_trusts_a_winding_line_more_than_a_straight_one(wall):
    straight = np.zeros_like(wall.mask)
    straight[148:152] = True
    confidences = []
    for mask in (wall.mask, straight):
        logits, grey = np.where(mask, 3, -9).astype(np.float32), np.where(mask, 60, 150).astype(np.uint8)
        reduced = {factor: logits[::factor, ::factor] for factor in (2, 4)}
        features = Candidates.above(logits, 0.3).features(np.dstack([grey] * 3), logits, reduced)
        confidences.append(classify(Bundle().spec.judge, features).item())
    assert confidences[0] > confidences[1] + 0.1


def test_smoothing_takes_off_spurs_and_fills_pinholes_and_keeps_a_hairline():
    logits = blank()
    logits[:, 50:70] = logits[:, 120:122] = logits[128, 70:80] = 3
    logits[127:129, 60] = -9
    found = found_in(logits, smoothing_px=1.5).graded > 0
    assert found[:, 50:70].all() and found[:, 120:122].all() and not found[:, 72:119].any()


@pytest.mark.parametrize(
    ("gap_px", "logit_in_gap", "pieces"), [(25, -np.inf, 1), (110, -1.5, 1), (110, -9, 2), (190, -0.2, 2)]
)
@given(st.floats(0, np.pi))
def test_a_short_occlusion_and_a_long_faint_stretch_are_crossed_but_no_long_blank(gap_px, logit_in_gap, pieces, angle):
    y, x = np.mgrid[-250:250, -250:250]
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    logits = np.where(np.abs(across) < 2, np.where(np.abs(along) < gap_px / 2, logit_in_gap, 4), -9)
    assert pieces_after_linking(logits.astype(np.float32)) == pieces


def test_a_link_follows_the_faint_stretch_and_not_the_straight_line():
    logits = blank()
    x = np.arange(150, 250)
    bend = np.column_stack([x, 150 + 14 * np.sin((x - 150) / 100 * np.pi)]).round().astype(np.int32)
    cv2.polylines(logits, [bend], False, -1, 3)
    logits[149:152, :150] = logits[149:152, 250:] = 4
    assert pieces_after_linking(logits) == 1 and rows_of(logits[:, 200:201] > 0) == pytest.approx(
        [163, 164, 165], abs=2
    )


def test_cracks_that_run_side_by_side_stay_apart():
    logits = blank()
    logits[100:103, 20:380] = logits[118:121, 60:340] = 4
    assert pieces_after_linking(logits) == 2
