import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import distance_transform_edt, gaussian_filter
from scipy.spatial.distance import cdist
from scipy.special import expit
from skimage.morphology import skeletonize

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


def random_photos(seed, count=3, side=12):
    rng = np.random.default_rng(seed)
    labels = rng.choice(np.array([0, 1, 255], np.uint8), (count, side, side), p=[0.84, 0.06, 0.1])
    labels[0] *= rng.random() < 0.7  # sometimes crack-free
    logits = rng.normal(rng.normal(-3, 2, (count, 1, 1)), 2, labels.shape) + 2 * (labels == 1)
    return logits.astype(np.float32), labels


def naive_f1(predicted, label, tolerance_px):
    """F1 from the distance between every predicted and every labelled pixel."""
    found, scored, true = (np.argwhere(mask) for mask in (predicted, predicted & (label != IGNORED), label == 1))
    if not len(scored) or not len(true):
        return float(len(scored) == len(true))
    precision = (cdist(scored, true).min(axis=1) <= tolerance_px).mean()
    recall = (cdist(true, found).min(axis=1) <= tolerance_px).mean()
    return 2 * precision * recall / (precision + recall) if precision + recall else 0


@given(st.integers(0, 2**32 - 1), st.integers(0, 4))
def test_ods_and_ois_are_the_best_of_scoring_at_every_threshold(seed, tolerance_px):
    logits, labels = random_photos(seed)
    stack = np.stack([scoring.threshold_counts(*photo, tolerance_px) for photo in zip(logits, labels, strict=True)])
    ours, masks = scoring.tuned_scores(stack), expit(logits.astype(float)) > scoring.THRESHOLDS[:, None, None, None]
    for suffix, reach_px in (("", 0), ("_tolerant", tolerance_px)):
        f1 = np.array([[naive_f1(*photo, reach_px) for photo in zip(at, labels, strict=True)] for at in masks])
        assert ours[f"ods{suffix}_test_tuned"] == pytest.approx(f1.mean(axis=1).max())
        assert ours[f"ois{suffix}_test_tuned"] == pytest.approx(f1.max(axis=0).mean())
    pooled = [naive_f1(np.hstack(at), np.hstack(labels), 0) for at in masks]
    assert ours["best_f1_test_tuned"] == pytest.approx(max(pooled))
    counts = scoring.pixel_counts(masks[29, 1], labels[1], tolerance_px)
    assert [counts[name] for name in scoring.THRESHOLD_COUNTS] == stack[1, 29].tolist()


@given(st.integers(0, 2**32 - 1), st.integers(1, 40), st.booleans())
def test_ois_is_never_below_ods_nor_ods_below_the_mean_f1_at_one_half(seed, count, are_masks):
    logits, labels = random_photos(seed, count)
    photos = list(zip(np.sign(logits) * 20 if are_masks else logits, labels, strict=True))
    tuned = scoring.tuned_scores(np.stack([scoring.threshold_counts(*photo) for photo in photos]))
    at_half = scoring.scores([scoring.photo_counts(own > 0, label) for own, label in photos])
    assert tuned["ois_test_tuned"] >= tuned["ods_test_tuned"] >= at_half["photo_f1"] - 1e-12
    assert tuned["ois_tolerant_test_tuned"] >= tuned["ods_tolerant_test_tuned"] >= tuned["ods_test_tuned"] - 1e-12


@given(st.integers(0, 1000))
def test_the_precision_recall_curve_is_scikit_learns(seed):
    metrics = pytest.importorskip("sklearn.metrics")
    logits, label = (stack[1] for stack in random_photos(seed, side=40))
    precision, recall = scoring.precision_and_recall(scoring.threshold_counts(logits, label))
    scored = label != IGNORED
    theirs = metrics.precision_recall_curve(label[scored], expit(logits[scored].astype(float)))
    at, is_defined = np.searchsorted(theirs[2], scoring.THRESHOLDS, "right"), ~np.isnan(precision)
    assert precision[is_defined] == pytest.approx(theirs[0][at][is_defined]) and recall == pytest.approx(theirs[1][at])


@given(st.integers(0, 1000), st.sampled_from([0.5, 2, 3]))
def test_cldice_is_that_of_its_paper_on_skeletons_of_the_whole_masks(seed, level):
    rng = np.random.default_rng(seed)
    fields = gaussian_filter(rng.normal(size=(2, *rng.integers(90, 200, 2))), (0, 3, 3), mode="wrap")
    truth, predicted = (
        field > min(level * field.std(), field.max() * 0.8) for field in (fields[0], fields.sum(axis=0))
    )
    assert (scoring.skeleton(predicted) == skeletonize(predicted)).all()
    precision, sensitivity = truth[skeletonize(predicted)].mean(), predicted[skeletonize(truth)].mean()
    expected = 2 * precision * sensitivity / (precision + sensitivity or 1)
    assert scoring.scores([scoring.photo_counts(predicted, truth.astype(np.uint8))])["cldice"] == pytest.approx(
        expected
    )


def test_cldice_forgives_thickness_but_not_a_gap():
    def cldice(predicted, label=None):
        return scoring.cldice(
            scoring.centreline_counts(predicted, (line(20) if label is None else label).view(np.uint8))
        )

    assert cldice(line(19) | line(20) | line(21)) > 0.98 and cldice(line(20, 50)) == pytest.approx(2 / 3)
    assert (cldice(line(0, 0)), cldice(line(0, 0), line(0, 0)), cldice(line(5), line(0, 0))) == (0, 1, 0)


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
