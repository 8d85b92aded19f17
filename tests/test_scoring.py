import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import distance_transform_edt

from crackgauge import scoring
from crackgauge.labels.decoding import IGNORED


def line(row, stop=100):
    mask = np.zeros((40, 100), bool)
    mask[row, :stop] = True
    return mask


def scores(predicted, label):
    return scoring.pixel_scores(scoring.pixel_counts(predicted, label.astype(np.uint8)))


@given(st.integers(0, 1000))
def test_scores_agree_with_independent_ones(seed):
    metrics = pytest.importorskip("sklearn.metrics")
    predicted, truth = np.random.default_rng(seed).random((2, 40, 50)) < 0.04
    ours, flat = scores(predicted, truth), (truth.ravel(), predicted.ravel())
    assert ours["f1"] == pytest.approx(metrics.f1_score(*flat))
    assert ours["pa"] == pytest.approx(metrics.accuracy_score(*flat))
    assert ours["mpa"] == pytest.approx(metrics.balanced_accuracy_score(*flat))
    assert ours["miou"] == pytest.approx(metrics.jaccard_score(*flat, average="macro"))
    assert ours["fwiou"] == pytest.approx(metrics.jaccard_score(*flat, average="weighted"))
    assert ours["precision_tolerant"] == pytest.approx((distance_transform_edt(~truth)[predicted] <= 2).mean())
    assert ours["recall_tolerant"] == pytest.approx((distance_transform_edt(~predicted)[truth] <= 2).mean())


@pytest.mark.parametrize(("shift", "expected"), [(2, 1.0), (3, 0.0)])
def test_the_tolerance_is_two_pixels(shift, expected):
    shifted = scores(line(20 + shift), line(20))
    assert (shifted["f1"], shifted["f1_tolerant"], shifted["iou_tolerant"]) == (0, expected, expected)


@pytest.mark.parametrize(
    ("predicted", "expected"), [(line(24), 1.0), (line(25), 0.0), (line(20, 46), 0.5), (line(20) | line(5), 0.5)]
)
def test_centreline_iou(predicted, expected):
    assert scoring.centreline_iou(scoring.centreline_counts(predicted, line(20).astype(np.uint8))) == expected


def test_ignored_pixels_count_neither_way():
    label = line(20).astype(np.uint8)
    label[:10] = IGNORED
    assert scores(line(20) | line(5), label)["precision"] == 1


def test_finding_nothing_is_perfect_only_where_there_is_nothing():
    nothing = line(0, 0)
    assert (scores(nothing, nothing)["f1"], scores(nothing, line(3))["f1"], scores(line(3), nothing)["f1"]) == (1, 0, 0)


@given(st.integers(0, 2**32 - 1))
def test_ods_and_ois_are_the_best_of_scoring_at_every_threshold(seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice(np.array([0, 1, 255], np.uint8), (2, 12, 12), p=[0.6, 0.3, 0.1])
    labels[0] *= rng.random() < 0.7  # sometimes crack-free
    logits = (rng.normal(rng.normal(size=(2, 1, 1)), 2, labels.shape) + 2 * (labels == 1)).astype(np.float32)
    counts = [
        [scoring.pixel_counts(1 / (1 + np.exp(-photo.astype(float))) > bar, label) for bar in scoring.THRESHOLDS]
        for photo, label in zip(logits, labels, strict=True)
    ]
    assert scoring.tuned_scores(np.stack(list(map(scoring.threshold_counts, logits, labels)))) == pytest.approx(
        {
            "ods_test_tuned": max(scoring.pixel_scores(scoring.pool(pair))["f1"] for pair in zip(*counts, strict=True)),
            "ois_test_tuned": np.mean([max(scoring.pixel_scores(at)["f1"] for at in photo) for photo in counts]),
        }
    )


@pytest.mark.parametrize(("graded_at", "is_on_crack"), [((200, 60), 1), ((200, 61), 0), ((0, 0), 0), (None, 0)])
def test_the_grading_point_must_lie_within_ten_pixels_and_pieces_count_on_long_cracks_only(graded_at, is_on_crack):
    label = np.zeros((400, 500), np.uint8)
    label[50, 20:420] = label[200, 20:120] = label[350, 20:340] = 1

    def line(y, start, stop):
        return np.array([(x, y) for x in range(start, stop)])

    reported = [line(52, 20, 200), line(48, 230, 420), line(200, 20, 120), line(120, 20, 400)]
    counts = scoring.grading_counts(reported, graded_at, label)
    assert scoring.grading_scores(counts) == {"graded_on_crack": is_on_crack, "pieces": 2}
    assert (counts["long_cracks"], counts["long_cracks_graded"], counts["main_cracks_missed"]) == (2, 1, 0)
    assert scoring.grading_counts([line(350, 20, 340)], None, label)["main_cracks_missed"] == 1
