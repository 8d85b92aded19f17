"""Registration and verdicts. The cracks come from the renderer's masks, so no test hangs on the model's weights."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackgauge.change.alignment import Visit, align
from crackgauge.change.classification import compare_cracks
from crackgauge.change.stations import mean_along, runs
from crackgauge.detection.bundle import Bundle
from crackgauge.detection.postprocess import CrackMap
from crackgauge.grading import find_scheme
from crackgauge.pipeline.measurer import Measurer
from crackgauge.registration.photo_pair import NoOverlap, SurfacePhoto, register
from crackgauge.registration.transforms import spread_points, transformed
from crackgauge.scale import Scale
from crackgauge.synthetic import Optics, concrete
from crackgauge.synthetic.camera import to_linear
from crackgauge.synthetic.revisits import SHAPE, Viewpoint, render_revisit

ASIDE = Viewpoint(tilt_deg=18, tilt_towards_deg=40, roll_deg=10, distance=1.25)
ALIKE = Viewpoint(roll_deg=2)
DULL = Optics(blur_px=1.1, exposure=0.65, contrast=0.3, sharpening=0, jpeg_quality=80)


class Told(Bundle):
    """Finds what a mask holds. A mask of bytes has candidates below 200."""

    def __init__(self, mask):
        super().__init__()
        self.confidence = mask * np.uint8(255) if mask.dtype == bool else mask

    def detect(self, rgb, *_):
        return CrackMap(self.confidence.copy(), 200)


def visit(rgb, mask, mm_per_px=None):
    scale = mm_per_px and Scale.uniform(mm_per_px, rgb.shape[1::-1])
    return Visit(rgb, replace(Measurer(Told(mask), find_scheme(None, None)).measure(rgb, scale), file="wall.jpg"))


@cache
def scene(*cracks, viewpoint=ASIDE, optics=DULL, seed=5, texels=(1240, 1420), widening_mm=0.1):
    rng = np.random.default_rng(seed)
    return render_revisit(rng, concrete(rng, texels), cracks, viewpoint, (Optics(), optics), widening_mm)


def changes(revisit, mm_per_px=0.1, **replaced):
    """From the top of the photo down."""
    revisit = replace(revisit, **replaced)
    visits = visit(revisit.before, revisit.masks[0], mm_per_px), visit(revisit.after, revisit.masks[1])
    return sorted(compare_cracks(align(*visits)), key=lambda crack: crack.at[1])


def classes(cracks):
    return [(crack.change, *crack.notes) for crack in cracks]


def steady():
    return scene(("unchanged", 0.15), ("unchanged", 0.5), ("unchanged", 1.5))


def coming_and_going():
    return scene(("new", 0.2), ("unchanged", 0.3), ("gone", 0.2), viewpoint=ALIKE)


def test_edges_worn_by_a_tenth_of_a_millimetre_are_found_at_every_width():
    cracks = changes(scene(("widened", 0.15), ("widened", 0.5), ("widened", 1.5)))
    assert [each[:2] for each in classes(cracks)] == [("grown", "wider")] * 3
    # Wear is named only where the texture surely rules out a movement, and this surface has little texture.
    assert "worn_edges" in cracks[0].notes
    assert {crack.evidence for crack in cracks} == {"dark_line"}
    assert [crack.width_change_mm for crack in cracks] == pytest.approx([0.1] * 3, abs=0.04)
    assert all(crack.width_after_mm - crack.width_before_mm == pytest.approx(crack.width_change_mm) for crack in cracks)


def test_another_viewpoint_light_and_camera_change_nothing():
    cracks = changes(steady())
    assert classes(cracks) == [("unchanged",)] * 3
    assert all(abs(crack.width_change_mm) < crack.width_change_uncertainty_mm < 0.1 for crack in cracks)
    assert all(crack.length_change_mm == 0 for crack in cracks)


def test_growth_of_a_stretch_and_of_a_tip_is_found_where_it_is():
    revisit = scene(("widened_locally", 0.4), ("lengthened", 0.4), ("widened", 0.2), widening_mm=0.15)
    local, longer, _ = changes(revisit)
    assert classes([local, longer]) == [("grown", "wider_locally"), ("grown", "longer")]
    assert local.local_width_change_mm == pytest.approx(0.15, abs=0.05)
    assert np.linalg.norm(local.at - revisit.lines_px[0][520]) < 90
    assert longer.length_change_mm == pytest.approx(10, abs=longer.length_change_uncertainty_mm)
    assert np.linalg.norm(longer.at - revisit.lines_px[1][-1]) < 110


def test_a_hairline_that_opened_wide_is_grown_even_if_it_was_missed():
    revisit = scene(("widened", 0.15), widening_mm=1.5)
    for masks in revisit.masks, (np.zeros(SHAPE, bool), revisit.masks[1]):
        (crack,) = changes(revisit, masks=masks)
        assert crack.change == "grown"
        assert (crack.width_before_mm, crack.width_change_mm) == pytest.approx((0.15, 1.5), abs=0.15)


def test_a_crack_that_closed_is_not_grown():
    revisit = scene(("widened", 0.5), viewpoint=ALIKE, widening_mm=-0.2)
    (crack,) = changes(revisit)
    assert classes([crack]) == [("unchanged", "narrower")]
    assert crack.width_change_mm == pytest.approx(-0.2, abs=0.06)


def test_new_and_gone_cracks_have_one_width_and_no_change():
    new, kept, gone = changes(coming_and_going())
    assert classes([new, kept, gone]) == [("new",), ("unchanged",), ("gone",)]
    assert (new.before_ids, new.width_before_mm, new.width_change_mm) == ((), None, None)
    assert (gone.after_ids, gone.width_after_mm, gone.length_change_mm) == ((), None, None)
    assert (new.length_mm, gone.length_mm) == pytest.approx((52, 52), rel=0.1)


@pytest.mark.parametrize("towards_deg", [0, 90])
def test_a_new_crack_seen_aslant_has_its_true_width(towards_deg):
    cracks = ("new", 1.0), ("unchanged", 0.4), ("new", 1.0)
    square_on, aslant = (changes(scene(*cracks, viewpoint=view)) for view in (ALIKE, Viewpoint(33, towards_deg)))
    assert classes(aslant) == [("new",), ("unchanged",), ("new",)]
    for index in 0, 2:
        assert aslant[index].width_after_mm == pytest.approx(square_on[index].width_after_mm, rel=0.04)


def test_a_crack_that_seems_longer_from_far_to_one_side_is_only_to_be_checked():
    (square_on,), (aslant,) = (
        changes(scene(("lengthened", 0.4), viewpoint=view)) for view in (ALIKE, Viewpoint(33, 0))
    )
    assert (square_on.change, square_on.notes) == ("grown", ("longer",))
    assert aslant.change != "grown" and aslant.suspected == "grown"


def test_without_a_scale_the_figures_are_in_pixels():
    crack = changes(scene(("widened", 0.15), ("widened", 0.5), ("widened", 1.5)), mm_per_px=None)[1]
    assert (crack.change, crack.width_change_mm, crack.length_mm) == ("grown", None, None)
    assert crack.width_change_px == pytest.approx(1, abs=0.4)


@pytest.mark.parametrize("forgetful", [0, 1])
def test_what_the_model_missed_or_split_is_no_change(forgetful):
    masks = list(steady().masks)
    masks[forgetful] = masks[forgetful] & (np.arange(SHAPE[1]) // 70 % 2 == 0)
    cracks = changes(steady(), masks=masks)
    assert classes(cracks) == [("unchanged",)] * 3
    assert all(len((crack.before_ids, crack.after_ids)[forgetful]) > 1 for crack in cracks)
    masks[forgetful] = np.zeros(SHAPE, bool)
    assert classes(changes(steady(), masks=masks)) == [("unchanged",)] * 3


@pytest.mark.parametrize("doubtful", [0, 1])
def test_a_change_of_tier_is_no_change(doubtful):
    masks = list(steady().masks)
    masks[doubtful] = masks[doubtful] * np.uint8(100)
    cracks = changes(steady(), masks=masks)
    assert classes(cracks) == [("unchanged",)] * 3
    assert all(crack.before_ids and crack.after_ids and not crack.candidate for crack in cracks)


def test_a_candidate_alone_is_only_to_be_checked():
    masks = [mask * np.uint8(100) for mask in coming_and_going().masks]
    new, kept, gone = changes(coming_and_going(), masks=masks)
    assert [(crack.candidate, crack.is_to_check) for crack in (new, kept, gone)] == [(1, 1), (1, 0), (1, 0)]


@pytest.mark.parametrize(("blur_px", "still_seen"), [(2.5, True), (4, False)])
def test_a_crack_too_fine_for_the_other_photo_is_neither_gone_nor_new(blur_px, still_seen):
    revisit = scene(("unchanged", 0.06), ("unchanged", 1.2), optics=Optics(blur_px=blur_px, noise=0.03))
    masks = revisit.masks[0], np.zeros(SHAPE, bool)
    forwards = changes(revisit, masks=masks)
    backwards = changes(revisit, before=revisit.after, after=revisit.before, masks=masks[::-1])
    for fine, wide in forwards, backwards:
        too_soft = [("not_covered", "too_fine"), ("not_covered", "sharpness_differs")]
        assert classes([fine, wide]) == ([("unchanged",)] * 2 if still_seen else too_soft)


def test_a_crack_outside_the_other_photo_is_not_covered():
    revisit = coming_and_going()
    cut = slice(200, None)
    first, _, last = changes(revisit, before=revisit.before[cut], masks=(revisit.masks[0][cut], revisit.masks[1]))
    assert classes([first, last]) == [("not_covered", "out_of_view"), ("gone",)]


def test_a_crack_behind_something_is_not_gone():
    revisit = scene(("unchanged", 0.4), viewpoint=ALIKE)
    after = revisit.after.copy()
    after[170:360, 60:650] = scene(seed=6).before[170:360, 60:650]
    cracks = changes(revisit, after=after, masks=(revisit.masks[0], np.zeros(SHAPE, bool)))
    assert classes(cracks) == [("not_covered", "surface_differs")]


def test_a_ruler_across_the_crack_and_a_hard_shadow_make_no_growth():
    revisit = steady()
    light, mask = to_linear(revisit.before), revisit.masks[0].copy()
    light[np.add.outer(np.arange(SHAPE[0]) * 4, np.arange(SHAPE[1])) > 1400] *= 0.3
    light[:, 200:270], mask[:, 200:270] = 0.7, False
    before = Optics(blur_px=0.3, sharpening=0).develop(light, np.random.default_rng(0))
    assert [crack.change for crack in changes(revisit, before=before, masks=(mask, revisit.masks[1]))] == [
        "unchanged"
    ] * 3


def test_a_curved_surface_is_followed():
    revisit = steady()
    y, x = np.mgrid[: SHAPE[0], : SHAPE[1]].astype(np.float32)
    bent = x + 9 * np.sin(y / 130), y + 14 * np.cos(x / 150)
    after = cv2.remap(revisit.after, *bent, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    cracks = changes(revisit, after=after, masks=(revisit.masks[0], np.zeros(SHAPE, bool)))
    assert classes(cracks) == [("unchanged",)] * 3
    assert min(crack.compared_share for crack in cracks) > 0.85


@pytest.mark.parametrize(
    ("viewpoint", "texels"),
    [
        (Viewpoint(35, 100, 170, 1.0), (1240, 1420)),
        (Viewpoint(5, 0, 90, 0.4), (1240, 1420)),
        (Viewpoint(10, 0, 0, 2.5), (1240, 1420)),
        (Viewpoint(20, 200, -12, 0.75, (0.2, 0.1)), (128, 128)),
    ],
    ids=["oblique and upside down", "close", "far", "repeating texture"],
)
def test_registration_is_true_to_a_pixel(viewpoint, texels):
    revisit = scene(("unchanged", 0.4), viewpoint=viewpoint, texels=texels)
    before, after = visit(revisit.before, revisit.masks[0]).photo, visit(revisit.after, revisit.masks[1]).photo
    registration, points = register(before, after), spread_points(SHAPE)
    points = points[after.shows(transformed(points, revisit.homography))]
    errors_px = np.linalg.norm(registration.to_after(points) - transformed(points, revisit.homography), axis=1)
    assert np.quantile(errors_px, 0.9) < max(1, registration.zoom / 2)
    assert registration.to_before(registration.to_after(points)) == pytest.approx(points, abs=0.05)


def test_photos_that_share_only_a_label_or_nothing_are_refused():
    first, second = steady().before.copy(), scene(seed=6).before.copy()
    for photo in first, second:
        cv2.rectangle(photo, (20, 430), (330, 510), (240, 240, 240), cv2.FILLED)
        cv2.putText(photo, "Pier 3 west 0457", (30, 485), cv2.FONT_HERSHEY_SIMPLEX, 1.1, (0, 0, 0), 2)
    for other in second, np.full_like(first, 128), first[:, ::-1].copy(), first[:12, :9].copy():
        with pytest.raises(NoOverlap, match="do not overlap"):
            register(SurfacePhoto("first", first), SurfacePhoto("other", other))


def test_a_copy_of_a_photo_without_landmarks_is_not_refused():
    blank = np.full((*SHAPE, 3), 150, np.uint8)
    blank[260:264] = 40
    only = visit(blank, blank[..., 0] < 100)
    assert classes(compare_cracks(align(only, only))) == [("unchanged",)]


def test_a_repeating_pattern_with_no_crack_in_common_is_refused():
    revisit = scene(("new", 0.3), ("gone", 0.3), viewpoint=ALIKE, texels=(100, 100))
    with pytest.raises(NoOverlap, match="pattern repeats"):
        changes(revisit)


def test_the_other_face_of_a_corner_is_neither_refused_nor_changed():
    revisit = scene(("unchanged", 0.3), ("unchanged", 0.3), viewpoint=ALIKE)
    y, x = np.mgrid[: SHAPE[0], : SHAPE[1]].astype(np.float32)
    folded = x + 0.9 * np.maximum(y - 264, 0), y
    after, mask = (cv2.remap(each, *folded, cv2.INTER_LINEAR) for each in (revisit.after, revisit.masks[1].view("u1")))
    called = {crack.change for crack in changes(revisit, after=after, masks=(revisit.masks[0], mask > 0))}
    assert "unchanged" in called and called <= {"unchanged", "not_covered"}


def test_walls_without_cracks_give_no_cracks():
    assert changes(scene(seed=6)) == []


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=40), st.integers(1, 9))
def test_runs_and_windows_stay_on_their_lines(stations, count):
    is_in, starts_line = np.array(stations).T
    line, covered = np.cumsum(starts_line), np.zeros(len(stations), int)
    for run in runs(is_in, line):
        assert len(set(line[run])) == 1
        covered[run] += 1
    assert (covered == is_in).all()
    assert mean_along(line, line, count) == pytest.approx(line)
