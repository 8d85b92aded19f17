"""The two tiers, against detections that are given here, so that nothing depends on a model's weights."""

import cv2
import numpy as np
import pytest

from crackgauge.corrections import Acceptance, Drawn, Exclusion, Reading, Rejection
from crackgauge.corrections.log import Corrections
from crackgauge.grading import find_scheme
from crackgauge.photos.photo import Photo
from crackgauge.pipeline.analysis import Detection, PhotoAnalysis
from crackgauge.scale import Scale
from crackgauge.synthetic import Camera, Scene, concrete, render

SHAPE = (200, 300)
THIN, WIDE = np.array([[20, 50], [280, 50]]), np.array([[20, 140], [280, 140]])  # 0.1 mm (CS1) and 0.7 mm (CS2)
RIGHT_HALF = Exclusion(polygon=[(150, 0), (300, 0), (300, 200), (150, 200)])
EVERYTHING = Exclusion(polygon=[(1, 1), (298, 1), (298, 198), (1, 198)])


@pytest.fixture(scope="module")
def analyse():
    """Analyses one wall as if a model had graded some lines and doubted others."""
    rgb = render(Scene(concrete(np.random.default_rng(3), SHAPE), 0.1), Camera.facing(SHAPE, 0.1)).rgb.copy()
    for line, thickness in ((THIN, 1), (WIDE, 6)):
        cv2.polylines(rgb, [line], False, (50,) * 3, thickness)
    photo = Photo.of_array(cv2.GaussianBlur(rgb, None, 0.6))

    def run(graded=(), doubted=(), middling=()):
        found = np.zeros(SHAPE, np.uint8)
        for lines, confidence in ((doubted, 90), (middling, 150), (graded, 220)):
            cv2.polylines(found, list(lines), False, confidence, 5)
        pixels = np.flatnonzero(found)
        detection = Detection("given", 20, 1, pixels, found.ravel()[pixels], graded_from=128, sure_from=200)
        return PhotoAnalysis(photo, detection, Scale.uniform(0.1, SHAPE[::-1]))

    return run


def result_of(analysis, *corrections, reviewed=(), at=()):
    log = Corrections()
    for correction in corrections:
        log = log.then("add", correction)
    for seen in reviewed:
        log = log.then("review", seen and seen.detection.record())
    return analysis.draft(find_scheme(), at, log).completed()


def ids(photo):
    return [crack.id for crack in photo.cracks], [crack.id for crack in photo.candidates]


def test_a_candidate_is_measured_and_probed_but_not_graded(analyse):
    photo = result_of(analyse([THIN], [WIDE]), at=[(150, 142)])
    assert ids(photo) == ([1], [2]) and (photo.verdict, photo.verdict_borderline) == ("CS1", True)
    assert "Candidate 2 could raise the grade to CS2" in photo.verdict_reason
    assert photo.mask[50, 150] and not photo.mask[100:].any() and photo.spacing_mm is None
    assert photo.probes[0].crack_id == 2 and photo.probes[0].width_mm == pytest.approx(0.7, abs=0.12)


def test_a_candidate_that_touches_a_crack_is_not_its_branch(analyse):
    photo = result_of(analyse([THIN], [np.array([[150, 50], [150, 130]])]))
    assert [len(crack.branches) for crack in photo.all_cracks] == [1, 1] and ids(photo) == ([1], [2])


def test_a_less_confident_crack_is_graded_only_if_it_is_not_the_widest(analyse):
    photo = result_of(analyse([THIN], middling=[WIDE]))
    assert ids(photo) == ([1], [2]) and (photo.verdict, photo.verdict_borderline) == ("CS1", True)
    assert photo.candidates[0].confidence == 0.59 and not photo.mask[100:].any()
    for kept in (analyse([WIDE], middling=[THIN]), analyse(middling=[THIN, WIDE])):
        assert ids(result_of(kept)) == ([1, 2], [])
    assert ids(result_of(analyse([THIN], middling=[WIDE]), reviewed=[analyse([THIN, WIDE])])) == ([1, 2], [])


def test_a_stored_detection_without_tiers_has_no_candidates(analyse):
    analysis = analyse([THIN], [WIDE])
    record = {key: value for key, value in analysis.detection.record().items() if not key.endswith("_from")}
    assert ids(result_of(PhotoAnalysis(analysis.photo, Detection.from_record(record), analysis.scale))) == ([1, 2], [])


@pytest.mark.parametrize(
    "correction",
    [Acceptance(branches=[WIDE.tolist()]), Reading(x=100, y=143, width_mm=0.5), Drawn(points=(WIDE + 3).tolist())],
    ids=lambda correction: correction.kind,
)
def test_accepting_grades_the_candidate_under_its_own_id(analyse, correction):
    photo = result_of(analyse([THIN], [WIDE]), correction)
    assert ids(photo) == ([1, 2], []) and "accepted" in photo.cracks[1].flags and photo.mask[140, 150]
    assert (photo.verdict, photo.verdict_borderline, photo.corrections[0]["matched"]) == ("CS2", False, True)


def test_rejecting_the_only_candidate_clears_the_photo(analyse):
    analysis = analyse([], [WIDE])
    assert result_of(analysis).verdict_status == "not_assessable"
    assert result_of(analysis, Rejection(branches=[WIDE.tolist()])).verdict_status == "no_cracks"


@pytest.mark.parametrize("graded", [[], [WIDE]], ids=["missed", "graded"])
def test_an_acceptance_holds_under_another_model(analyse, graded):
    photo = result_of(analyse(graded), Acceptance(branches=[WIDE.tolist()]))
    assert ids(photo) == ([1], []) and photo.verdict == "CS2" and photo.corrections[0]["matched"]


@pytest.mark.parametrize(
    ("graded", "doubted"),
    [([], [THIN, WIDE]), ([THIN], []), ([THIN, np.array([[20, 140], [120, 140]])], [])],
    ids=["doubted", "missed", "partly missed"],
)
def test_a_crack_left_standing_in_review_stays_graded_under_another_model(analyse, graded, doubted):
    photo = result_of(analyse(graded, doubted), reviewed=[analyse([THIN, WIDE])])
    assert photo.candidates == () and (photo.verdict, photo.reviewed, photo.changed_since_review) == (
        "CS2",
        True,
        False,
    )
    assert sum(crack.length_px for crack in photo.cracks) == pytest.approx(520, abs=25)
    assert len({crack.id for crack in photo.cracks}) == len(photo.cracks)
    assert any("kept_from_review" in crack.flags and not crack.manual for crack in photo.cracks)


def test_a_kept_crack_outlasts_a_second_review_and_can_be_rejected(analyse):
    first, second = analyse([WIDE]), analyse([THIN])
    assert result_of(second, reviewed=[first]).changed_since_review
    again = result_of(second, reviewed=[first, second])
    assert (again.reviewed, again.verdict) == (True, "CS2")
    assert result_of(second, Rejection(branches=[WIDE.tolist()]), reviewed=[first, second]).verdict == "CS1"
    assert result_of(second, reviewed=[first, None]).verdict == "CS1"


def test_an_undecided_candidate_is_not_accepted_by_a_review(analyse):
    seen = analyse([THIN], [WIDE])
    assert ids(result_of(seen, reviewed=[seen])) == ids(result_of(analyse([THIN], [WIDE + 1]), reviewed=[seen]))
    assert result_of(analyse([THIN, WIDE]), reviewed=[seen]).changed_since_review


@pytest.mark.parametrize("order", [1, -1])
def test_a_crack_drawn_in_an_excluded_region_is_not_graded(analyse, order):
    inside, across = Drawn(points=[(170, 140), (280, 140)]), Drawn(points=WIDE.tolist())
    assert result_of(analyse(), *[RIGHT_HALF, inside][::order]).cracks == ()
    (rest,) = result_of(analyse(), *[RIGHT_HALF, across][::order]).cracks
    assert rest.branches[0][:, 0].max() < 151 and rest.length_px == pytest.approx(130, abs=6)


def test_a_stroke_in_an_excluded_region_says_why_it_does_nothing(analyse):
    _, drawn = result_of(analyse([THIN]), RIGHT_HALF, Drawn(points=[(170, 140), (280, 140)])).corrections
    assert not drawn["matched"] and "excluded" in drawn["effect"]


def test_a_wholly_excluded_photo_is_not_assessable(analyse):
    assert result_of(analyse([THIN], [WIDE]), EVERYTHING).verdict_status == "not_assessable"
    assert result_of(analyse(), RIGHT_HALF).verdict_status == "no_cracks"
