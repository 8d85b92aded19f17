"""Cracks of overlapping photos become one map, on which each is drawn and counted once."""

import json
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crackgauge.geometry import polyline_length
from crackgauge.grading import Limit, find_scheme
from crackgauge.maps.quantities import WidthClasses, by_element
from crackgauge.maps.results import FaceMap
from crackgauge.results import DefectResult, as_record
from tests.maps.sketches import Shot, mapped, part, wander

MAIN = wander((10, 80), (430, 70))
SHORT = wander((130, 20), (190, 30), seed=1)  # in the overlap of the first two photos of a row
LENGTH_MM = polyline_length(MAIN)


def row(misfit_mm=0.0):
    """Three photos, each 200 mm wide, that overlap by 80 mm."""
    return [Shot(name, (120 * i, 0), misfit=(0, misfit_mm * (i % 2))) for i, name in enumerate("abc")]


def stack(count):
    return [Shot(f"p{index}", (index % 3, index % 2)) for index in range(count)]


@settings(max_examples=8)
@given(st.floats(-3, 3), st.integers(0, 50))
def test_a_crack_through_three_photos_is_one_line_of_its_true_length(misfit_mm, seed):
    line = wander((10, 80), (430, 70), seed)
    face = mapped(*(shot.sees(line) for shot in row(misfit_mm)))
    (crack,) = face.cracks
    assert not face.candidates and len(crack.branches) == 1
    assert crack.length_mm == pytest.approx(polyline_length(line), rel=0.01)
    assert {source.photo for source in crack.sources} == set("abc")
    assert sum(row.length_mm for row in face.quantities) == pytest.approx(crack.length_mm)


@settings(max_examples=12)
@given(st.floats(-2, 2), st.floats(1.6, 4))
def test_two_close_cracks_stay_two_even_if_the_misfit_is_as_great_as_their_distance(misfit_mm, apart_mm):
    face = mapped(*(shot.sees(MAIN, width_mm=0.2).sees(MAIN + np.array([0, apart_mm])) for shot in row(misfit_mm)))
    assert [crack.length_mm for crack in face.cracks] == pytest.approx([LENGTH_MM] * 2, rel=0.02)
    assert sorted(crack.width_max_mm for crack in face.cracks) == pytest.approx([0.2, 0.5], abs=0.01)


def test_crossing_cracks_keep_their_lengths():
    other = wander((150, 5), (175, 150), seed=3)
    face = mapped(*(shot.sees(MAIN, other) for shot in row(1)))
    assert face.length_mm == pytest.approx(LENGTH_MM + polyline_length(other), rel=0.01)


def test_a_photo_alone_keeps_its_own_figures():
    shot = Shot("a").sees(MAIN, width_mm=lambda x: x / 200).sees(SHORT, candidate=True)
    photo, face = shot.result(), mapped(shot)
    for own, on_map in zip(photo.all_cracks, face.all_cracks, strict=True):
        for name in ("length_mm", "width_mean_mm", "width_max_mm", "width_max_interval_mm"):
            assert getattr(on_map, name) == pytest.approx(getattr(own, name), rel=1e-5)
        assert (on_map.grade, on_map.candidate) == (own.grade, own.candidate)
    assert face.area_mm2 == pytest.approx(200 * 160)
    assert face.density_m_per_m2 == pytest.approx(photo.cracks[0].length_mm / 32, rel=1e-4)


def test_one_view_closes_the_gap_that_another_leaves():
    a, b, c = row()
    face = mapped(a.sees(part(MAIN, right=140)).sees(part(MAIN, 180)), b.sees(MAIN), c.sees(MAIN))
    assert [crack.length_mm for crack in face.all_cracks] == pytest.approx([LENGTH_MM], rel=0.01)


@pytest.mark.parametrize(("views", "gap_mm"), [(1, 40), (2, 0)])
def test_a_candidate_closes_a_gap_only_if_several_views_show_it(views, gap_mm):
    shots = [shot.sees(part(MAIN, right=80)).sees(part(MAIN, 120)) for shot in stack(2)]
    for shot in shots[:views]:
        shot.sees(part(MAIN, 80.5, 119.5), candidate=True)
    face = mapped(*shots)
    assert len(face.candidates) == bool(gap_mm)
    assert face.length_mm == pytest.approx(polyline_length(part(MAIN, right=202)) - gap_mm, abs=3)


def test_pieces_that_continue_each_other_are_one_crack_without_the_gap_but_not_those_that_lie_apart():
    pieces = part(MAIN, right=150), part(MAIN, 180, 300), part(MAIN, 280) + np.array([0, 6])
    apart = wander((10, 20), (60, 20)), wander((130, 20), (190, 20)), wander((20, 130), (190, 130))
    shots = row()
    for shot, line in product(shots, (*pieces, *apart)):
        shot.sees(line)
    main, *others = mapped(*shots).cracks
    assert "interrupted" in main.flags and len(others) == len(apart)
    assert main.length_mm == pytest.approx(sum(map(polyline_length, pieces)), rel=0.01)


def test_what_only_one_of_several_good_views_shows_is_a_candidate():
    a, b, c = (shot.sees(MAIN) for shot in row())
    face = mapped(a.sees(SHORT, width_mm=2), b, c)
    (candidate,) = face.candidates
    assert candidate.flags == ("unconfirmed",) and face.length_mm == pytest.approx(LENGTH_MM, rel=0.01)
    assert (face.grade, face.borderline) == ("CS2", True)
    assert [row.candidate_length_mm for row in face.quantities] == pytest.approx([0, 0, candidate.length_mm])


def test_a_false_branch_in_one_view_neither_lengthens_nor_grades_a_real_crack():
    a, b, c = row()
    branch = np.linspace(part(MAIN, 150)[0], (170, 15))
    face = mapped(a.sees(MAIN, branch), b.sees(MAIN), c.sees(MAIN))
    assert face.length_mm == pytest.approx(LENGTH_MM, rel=0.02)
    assert face.candidates[0].length_mm == pytest.approx(polyline_length(branch), rel=0.1)


@pytest.mark.parametrize("why", ["accepted", "drawn", "acceptance", "reviewed", "blurred", "excluded"])
def test_a_crack_stays_if_a_person_vouched_for_it_or_the_other_view_is_no_good(why):
    a, b = Shot("a", reviewed=why == "reviewed"), Shot("b", (120, 0))
    a.sees(SHORT, width_mm=0.2, flags=(why,) if why in ("accepted", "drawn") else ())
    if why == "acceptance":
        a.corrects("acceptance", SHORT)
    if why == "blurred":
        b.facts = {"blur_px": 4, "smallest_width_px": 1.7}
    if why == "excluded":
        b.corrects("exclusion", [(120, 0), (210, 0), (210, 50), (120, 50)])
    face = mapped(a, b)
    assert (len(face.cracks), len(face.candidates)) == (1, 0)


def test_a_close_up_gives_the_widths_and_keeps_a_hairline_that_its_overview_cannot_show():
    overview = Shot("overview", mm_per_px=1).sees(MAIN, width_mm=0.9)
    face = mapped(overview, Shot("close", (110, 0), 0.1).sees(MAIN, width_mm=0.6).sees(SHORT, width_mm=0.1))
    main, hairline = face.cracks
    assert not face.candidates and hairline.width_max_mm == pytest.approx(0.1)
    (along,) = main.along
    photos = np.array([source.photo for source in main.sources])[along.source]
    assert set(photos) == {"overview", "close"} and along.width_mm[photos == "close"] == pytest.approx(0.6)
    assert main.length_mm == pytest.approx(LENGTH_MM, rel=0.03)


def test_the_greatest_width_does_not_creep_up_and_its_interval_never_closes():
    rng = np.random.default_rng(0)
    shots = [shot.sees(MAIN, width_mm=lambda x: 0.8 + rng.normal(0, 0.02, len(x))) for shot in stack(12)]
    alone = np.mean([shot.cracks[0].width_max_mm for shot in shots])
    cracks = [mapped(*shots[:count]).cracks[0] for count in (1, 3, 12)]
    assert all(0.8 < crack.width_max_mm <= alone + 0.005 for crack in cracks[1:])
    one, three, twelve = (np.median(crack.along[0].high_mm - crack.along[0].low_mm) for crack in cracks)
    assert one > three > twelve > 0.7 * one


def test_views_that_disagree_widen_the_interval_and_one_wild_view_is_outvoted():
    def along(*widths):
        shots = (shot.sees(MAIN, width_mm=width) for shot, width in zip(stack(5), widths, strict=False))
        return mapped(*shots).cracks[0].along[0]

    assert np.median(along(0.4, 1.0).low_mm) < 0.4 and np.median(along(0.4, 1.0).high_mm) > 1.0
    assert np.median(along(0.5, 0.5, 3.0, 0.5).width_mm) == pytest.approx(0.5)


def test_a_crack_that_is_rejected_in_one_view_goes_from_the_map():
    a, b, c = (shot.sees(MAIN) for shot in row(1))
    face = mapped(a.corrects("rejection", SHORT), b.sees(SHORT), c)
    assert [crack.length_mm for crack in face.all_cracks] == pytest.approx([LENGTH_MM], rel=0.01)


def test_the_unseen_rest_of_a_rejected_crack_is_left_to_check():
    a, b, c = row()
    face = mapped(a.corrects("rejection", MAIN), b.sees(MAIN), c.sees(MAIN))
    (rest,) = face.all_cracks
    assert rest.candidate and "rejected_elsewhere" in rest.flags
    assert rest.length_mm == pytest.approx(polyline_length(part(MAIN, 200)), rel=0.02)


def test_rejecting_a_twig_leaves_the_crack_that_another_view_hangs_it_on():
    a, b, c = row()
    twig = np.linspace(part(MAIN, 150)[0], (170, 15))
    face = mapped(a.sees(MAIN).corrects("rejection", twig), b.sees(MAIN, twig), c.sees(MAIN))
    assert [crack.length_mm for crack in face.all_cracks] == pytest.approx([LENGTH_MM], rel=0.02)


def test_a_crack_that_is_both_accepted_and_rejected_stays_with_a_note():
    a, b, _ = row()
    face = mapped(a.corrects("rejection", SHORT), b.sees(SHORT, flags=("accepted",)))
    assert "disputed" in face.cracks[0].flags and "wall-1 was rejected in one photo" in face.notes[0]


def test_a_split_and_a_join_in_one_photo_hold_on_the_map():
    a, b, c = row()
    a.sees(part(MAIN, right=150), flags=("split",)).sees(part(MAIN, 150), flags=("split",))
    lengths = [crack.length_mm for crack in mapped(a, b.sees(MAIN), c.sees(MAIN)).cracks]
    assert lengths == pytest.approx(
        [polyline_length(part(MAIN, 150)), polyline_length(part(MAIN, right=150))], rel=0.02
    )

    left, right = part(MAIN, right=140), part(MAIN, 170)
    a, b, c = row()
    others = b.sees(left).sees(right), c.sees(right)
    assert len(mapped(a.sees(left, right, flags=("joined",)), *others).cracks) == 1


def test_what_the_engineer_set_wins_over_the_other_views_with_the_measured_value_beside_it():
    a, b, c = row()
    said = {"set_width_mm": 2.0, "set_reason": "gauged", "note": "wet", "recommendation": "inject", "name": "C7"}
    face = mapped(a.sees(MAIN, **said), b.sees(MAIN), c.sees(MAIN))
    (crack,) = face.cracks
    assert {name: getattr(crack, name) for name in said} == said
    assert (crack.grade, crack.measured_grade, crack.width_max_mm) == ("CS3", "CS2", pytest.approx(0.5))
    assert [row.length_mm for row in face.quantities] == pytest.approx([0, 0, crack.length_mm])

    a, b, _ = row()
    face = mapped(a.sees(MAIN, set_grade="CS4", set_grade_scheme=find_scheme().title), b.sees(MAIN))
    assert (face.grade, face.cracks[0].grade) == ("CS4", "CS4")


@pytest.mark.parametrize(("beyond_mm", "grade"), [(0.2, "CS1"), (2.0, "CS3")])
def test_a_width_that_was_set_lower_hides_no_worse_stretch_beyond_that_photo(beyond_mm, grade):
    def width_mm(x):
        return np.where(x < 180, 0.5, np.where(x < 300, 0.2, beyond_mm))

    a, b, c = row()
    shots = a.sees(MAIN, width_mm=width_mm, set_width_mm=0.1), *(each.sees(MAIN, width_mm=width_mm) for each in (b, c))
    (crack,) = mapped(*shots).cracks
    assert (crack.grade, "partly_assessed" in crack.flags) == (grade, grade == "CS3")


def test_a_defect_that_is_outlined_in_two_photos_counts_once():
    def outlined(name, corner, left):
        polygon = Shot(name, corner).pixels([(left, 10), (left + 30, 10), (left + 30, 30), (left, 30)])
        return Shot(name, corner, defects=(DefectResult(id=name, kind="spall", polygon=polygon, area_px2=15_000),))

    (defect,) = mapped(outlined("a", (0, 0), 130), outlined("b", (120, 0), 140)).defects
    assert defect.area_mm2 == pytest.approx(40 * 20)


def test_quantities_count_by_stretch_and_by_whole_crack_in_the_users_classes():
    shots = (shot.sees(MAIN, width_mm=lambda x: np.where(x < 150, 0.15, 0.7)) for shot in row())
    face = mapped(*shots, classes=WidthClasses((Limit(0.1), Limit(0.5))))
    assert [(row.from_mm, row.to_mm) for row in face.quantities] == [(0, 0.1), (0.1, 0.5), (0.5, None)]
    parts = [0, polyline_length(part(MAIN, right=150)), polyline_length(part(MAIN, 150))]
    assert [row.length_mm for row in face.quantities] == pytest.approx(parts, rel=0.02)
    assert [row.whole_length_mm for row in face.quantities] == [0, 0, face.length_mm]
    (pier,) = by_element([face, face, mapped(Shot("a").sees(MAIN), scaled=False)])
    assert [row.length_mm for row in pier.quantities] == [2 * row.length_mm for row in face.quantities]


def test_spacing_grades_map_cracking_but_not_parallel_cracks():
    level = [wander((5, y), (195, y), y) for y in (20, 60, 100, 140)]
    upright = [wander((x, 5), (x, 155), x) for x in (30, 70, 110, 150)]
    shot = Shot("a")
    for line in level:
        shot.sees(line, width_mm=0.1)
    face = mapped(shot)
    assert (face.grade, face.pattern_spacing_mm, face.spacing_mm) == ("CS1", None, pytest.approx(40, rel=0.05))
    face = mapped(Shot("a").sees(*level, *upright, width_mm=0.1))
    assert (face.grade, face.pattern_spacing_mm) == ("CS3", pytest.approx(40, rel=0.05))
    assert "By width alone it would be CS1" in face.grade_reason
    set_by_hand = {"set_grade": "CS1", "set_grade_scheme": find_scheme().title}
    assert mapped(Shot("a").sees(*level, *upright, width_mm=0.1, **set_by_hand)).grade == "CS1"


def millimetres(record):
    if isinstance(record, dict):
        return [found for key, value in record.items() for found in ([value] if "_mm" in key else millimetres(value))]
    return [found for each in record for found in millimetres(each)] if isinstance(record, list) else []


def test_without_a_scale_every_millimetre_is_null_and_a_face_that_is_not_flat_has_no_lengths():
    face = mapped(*(shot.sees(MAIN) for shot in row()), scaled=False)
    assert set(millimetres(as_record(face))) == {None}
    assert face.length_px == pytest.approx(LENGTH_MM / 0.2, rel=0.01)

    face = mapped(*(shot.sees(MAIN) for shot in row()), is_flat=False)
    assert (face.length_mm, face.cracks[0].length_mm, face.quantities[0].length_mm) == (None, None, None)
    assert (face.grade, face.cracks[0].width_max_mm) == ("CS2", pytest.approx(0.5))
    stored = json.dumps(as_record(face), allow_nan=False)
    assert json.dumps(as_record(FaceMap.from_record(json.loads(stored)))) == stored


def test_a_crack_keeps_its_id_when_another_is_rejected_and_when_that_is_undone():
    numbers = {}

    def ids(first_is_rejected):
        shot = Shot("a").corrects("rejection", MAIN) if first_is_rejected else Shot("a").sees(MAIN)
        return {crack.id: round(crack.length_mm) for crack in mapped(shot.sees(SHORT, id=2), numbers=numbers).cracks}

    before = ids(False)
    assert ids(True) == {"wall-2": before["wall-2"]} and ids(False) == before


@settings(max_examples=30)
@given(st.integers(0, 10_000))
def test_any_tangle_of_cracks_and_corrections_gives_a_map_whose_figures_add_up(seed):
    rng = np.random.default_rng(seed)
    starts = rng.uniform(20, 200, (rng.integers(0, 7), 2))
    lines = [wander(start, start + rng.normal(0, rng.choice([3, 40]), 2), seed) for start in starts]
    shots = [
        Shot(name, rng.uniform(0, 60, 2), rng.choice([0.1, 0.2, 0.6]), rng.normal(0, 0.7, 2))
        for name in "abc"[: rng.integers(1, 4)]
    ]
    for shot, line in product(shots, lines):
        if (fate := rng.integers(8)) == 0:
            shot.corrects("rejection", line)
        elif fate > 1:
            flags = {2: ("split",), 3: ("accepted",)}.get(fate, ())
            shot.sees(line, width_mm=rng.choice([0.01, 0.4, 3]), candidate=bool(fate == 4), flags=flags)
    face = mapped(*shots, scaled=seed % 4 > 0)
    json.dumps(as_record(face), allow_nan=False)
    assert len({crack.id for crack in face.all_cracks}) == len(face.all_cracks)
    assert face.length_px * (face.mm_per_px or 0.2) <= 1.15 * sum(map(polyline_length, lines))
    for crack in face.all_cracks:
        low, high = crack.figure("width_max_interval")
        assert low - 1e-6 <= crack.figure("width_max") <= high + 1e-6
    if face.mm_per_px:
        assert sum(row.length_mm for row in face.quantities) == pytest.approx(face.length_mm)
        assert sum(row.whole_length_mm for row in face.quantities) == pytest.approx(face.length_mm)


def test_a_long_crack_along_a_girder_leaves_the_spacing_of_those_across_it():
    shots = [Shot(f"p{index}", (120 * index, 0)).sees(wander((0, 140), (800, 140))) for index in range(6)]
    for shot, x in product(shots, range(50, 800, 100)):
        shot.sees(wander((x, 10), (x, 110), x))
    assert mapped(*shots).spacing_mm == pytest.approx(100, rel=0.05)
