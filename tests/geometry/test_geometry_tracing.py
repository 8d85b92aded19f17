import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.spatial import KDTree

from crackgauge.geometry import nearest_point, orientation_deg, polyline_length, resample, trace_cracks, unit_tangents
from crackgauge.synthetic import Camera, Scene, random_photo, render, wandering_crack

seeds = st.integers(0, 2**31)
angles = st.floats(0, 360)


def paint(lines, width_px, size=300, round_ends=False):
    """Every pixel whose centre lies within half the width of a line."""
    mask = np.zeros((size, size), bool)
    for line in lines:
        line = resample(np.asarray(line, float), 0.2)
        nearby = cv2.polylines(
            np.zeros(mask.shape, np.uint8), [resample(line, 3).astype(np.int32)], False, 1, int(width_px) + 6
        )
        pixels = np.argwhere(nearby)[:, ::-1]
        distance, nearest = KDTree(line).query(pixels, distance_upper_bound=width_px / 2)
        inside = np.isfinite(distance)
        if not round_ends:
            for end, outward in zip((0, len(line) - 1), unit_tangents(line)[[0, -1]] * [[-1], [1]], strict=True):
                inside &= (nearest != end) | ((pixels - line[end]) @ outward <= 0)
        mask[pixels[inside, 1], pixels[inside, 0]] = True
    return mask


def turned(points, degrees, size=300):
    """Points given about the origin, turned anticlockwise and put near the middle of the photo."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.asarray(points, float) @ [[cos, -sin], [sin, cos]] + (size / 2 + 0.13, size / 2 - 0.21)


def polylines(*cracks):
    return [branch.points for crack in cracks for branch in crack.branches]


def lengths(*cracks):
    return [polyline_length(points) for points in polylines(*cracks)]


def rendered(seed, width_px, degrees, length_share, taper=(0, 0)):
    size = int(300 + 7 * width_px)
    crack = wandering_crack(
        np.random.default_rng(seed), (0, 0), np.radians(degrees), length_share * size, width_px, grain_mm=1, taper=taper
    )
    points = crack.gap.points_mm
    points += size / 2 - points[len(points) // 2]
    view = render(Scene(np.ones((8, 8, 3), np.float32), 1.0, (crack,)), Camera.facing((size, size), 1.0))
    return view.mask, view.cracks[0]


@pytest.mark.parametrize("width_px", [1.1, 2, 3, 8, 40])
@pytest.mark.parametrize("degrees", [0, 7, 22.5, 45, 63, 90, 151])
def test_a_straight_line_has_its_length_direction_and_width(width_px, degrees):
    (crack,) = trace_cracks(paint([turned([(-120, 0), (120, 0)], degrees)], width_px))
    (branch,) = crack.branches
    assert polyline_length(branch.points) == pytest.approx(240, rel=0.015)
    assert (orientation_deg([branch.points]) - degrees + 90) % 180 == pytest.approx(90, abs=0.5)
    assert np.median(branch.mask_width_px) == pytest.approx(width_px, abs=0.8)
    assert np.hypot(*np.diff(branch.points, axis=0).T) == pytest.approx(1, abs=0.05)
    assert branch.measurable.all()


@given(angles, st.sampled_from([10, 24, 50]))
def test_a_round_end_stops_at_the_centre_of_the_rounding(degrees, width_px):
    (crack,) = trace_cracks(paint([turned([(-110, 0), (110, 0)], degrees)], width_px, round_ends=True))
    assert lengths(crack) == pytest.approx([220], rel=0.015)


@pytest.mark.parametrize(("period_px", "amplitude_px", "width_px"), [(12, 1.2, 2), (20, 3, 2), (60, 10, 6)])
@pytest.mark.parametrize("degrees", [0, 20, 45, 110])
def test_a_sine_keeps_its_bends(period_px, amplitude_px, width_px, degrees):
    x = np.linspace(-120, 120, 2000)
    line = turned(np.column_stack([x, amplitude_px * np.sin(2 * np.pi * x / period_px)]), degrees)
    assert polyline_length(line) > 1.08 * 240
    (crack,) = trace_cracks(paint([line], width_px))
    assert lengths(crack) == pytest.approx([polyline_length(line)], rel=0.03)


@pytest.mark.parametrize("width_px", [1.5, 6, 30])
@pytest.mark.parametrize("turns", [0.6, 1])
def test_arcs_and_rings(width_px, turns):
    angle = np.linspace(0, 2 * np.pi * turns, 500)
    line = turned(100 * np.column_stack([np.cos(angle), np.sin(angle)]), 10)
    (crack,) = trace_cracks(paint([line], width_px, round_ends=turns == 1))
    (points,) = polylines(crack)
    assert polyline_length(points) == pytest.approx(200 * np.pi * turns, rel=0.015)
    assert np.allclose(points[0], points[-1]) == (turns == 1)


@given(angles, st.sampled_from([2, 5, 12]), st.sampled_from([35, 60, 90]))
def test_side_branches_leave_the_main_path_whole(degrees, width_px, fork_deg):
    cos, sin = np.cos(np.radians(fork_deg)), np.sin(np.radians(fork_deg))
    arms = [(-135, 0), (135, 0)], [(-50, 0), (-50 + 100 * cos, 100 * sin)], [(30, 0), (30 + 70 * cos, -70 * sin)]
    (crack,) = trace_cracks(paint([turned(arm, degrees) for arm in arms], width_px))
    assert lengths(crack) == pytest.approx([270, 100, 70], abs=4)
    main, *sides = crack.branches
    for side in sides:
        distance, index = min(nearest_point([main.points], *end)[:0:-1] for end in side.points[[0, -1]])
        assert distance < 1.5
        assert not main.measurable[index]
    assert main.measurable.mean() > 0.6


@given(angles, st.sampled_from([2, 5, 16]), st.sampled_from([30, 40, 65, 90]))
def test_a_crossing_is_two_straight_branches(degrees, width_px, between_deg):
    lines = turned([(-130, 0), (130, 0)], degrees), turned([(-110, 0), (110, 0)], degrees + between_deg)
    (crack,) = trace_cracks(paint(lines, width_px))
    assert lengths(crack) == pytest.approx([260, 220], rel=0.02)


def test_the_main_path_takes_a_bend_rather_than_a_short_straight_twig():
    (crack,) = trace_cracks(paint([[(20, 100), (150, 100), (250, 200)], [(150, 100), (175, 100)]], 3))
    assert lengths(crack) == pytest.approx([130 + 141, 25], abs=4)


@given(angles)
def test_map_cracking_is_one_crack_with_every_cell_wall(degrees):
    walls = [[(-100, at), (100, at)] for at in range(-80, 81, 40)]
    (crack,) = trace_cracks(paint([turned(wall, degrees + quarter) for wall in walls for quarter in (0, 90)], 4))
    assert lengths(crack) == pytest.approx([200] * 10, rel=0.02)


@pytest.mark.parametrize("width_px", [2, 12, 50])
@pytest.mark.parametrize("degrees", [0, 25, 60, 80])
def test_a_crack_runs_straight_out_of_the_photo(width_px, degrees):
    line = resample(turned([(-400, 0), (400, 0)], degrees), 0.1)
    (crack,) = trace_cracks(paint([line], width_px))
    (branch,) = crack.branches
    assert KDTree(line).query(branch.points)[0].max() < 1.2
    for end in branch.points[[0, -1]]:
        assert min(*end, *(299 - end)) < 1
    if degrees and width_px > 2:
        assert not branch.measurable[[0, -1]].any()
    assert branch.measurable.mean() > 0.8


def test_a_crack_along_the_border_is_kept_but_not_measurable():
    (crack,) = trace_cracks(paint([[(30, 2), (270, 2)]], 12))
    assert lengths(crack) == pytest.approx([240], rel=0.03)
    assert not crack.branches[0].measurable.any()


@given(seeds, angles)
def test_chips_and_pinholes_make_no_branches(seed, degrees):
    rng = np.random.default_rng(seed)
    mask = paint([turned([(-130, 0), (130, 0)], degrees)], 30).view(np.uint8)
    for value, offsets, radius in ((1, rng.choice([-15, 15], 10), 6), (0, rng.uniform(-8, 8, 10), 2)):
        for centre in turned(np.column_stack([np.linspace(-100, 100, 10), offsets]), degrees):
            cv2.circle(mask, centre.astype(int), int(rng.integers(1, radius + 1)), value, -1)
    (crack,) = trace_cracks(mask)
    assert lengths(crack) == pytest.approx([260], rel=0.02)
    assert np.array_equal(crack.mask, mask[crack.box])


def test_a_hairline_that_leaves_a_wide_crack_is_a_branch():
    mask = paint([[(10, 100), (290, 100)]], 60) | paint([[(150, 100), (150, 200)]], 2)
    (crack,) = trace_cracks(mask)
    assert lengths(crack) == pytest.approx([280, 100], rel=0.03)


@given(angles, st.sampled_from([1.5, 4, 12]))
def test_small_gaps_are_bridged_but_not_measured(degrees, width_px):
    pieces = [turned([(start, 0), (start + 80, 0)], degrees) for start in (-130, -40, 50)]
    mask = paint(pieces, width_px)
    (crack,) = trace_cracks(mask)
    (branch,) = crack.branches
    assert polyline_length(branch.points) == pytest.approx(260, rel=0.02)
    assert not branch.measurable[nearest_point([branch.points], *turned([(45, 0)], degrees)[0])[1]]
    assert branch.measurable.mean() > 0.85
    assert crack.mask.sum() == mask.sum()


@pytest.mark.parametrize(
    "second",
    [[(-100, 6), (0, 6)], [(-10, 6), (90, 6)], [(3, 12), (100, 12)], [(40, 0), (130, 0)], [(8, 8), (8, 100)]],
    ids=["side by side", "overlapping", "stepped", "far ahead", "at right angles"],
)
@pytest.mark.parametrize("degrees", [0, 33])
def test_neighbours_are_not_bridged_into_one_branch(second, degrees):
    cracks = trace_cracks(paint([turned([(-100, 0), (0, 0)], degrees), turned(second, degrees)], 2))
    assert len(polylines(*cracks)) == 2


@given(angles)
def test_pieces_that_nearly_touch_are_one_crack_and_others_are_two(degrees):
    for gap_px, count in (7, 1), (26, 2):
        lines = turned([(-100, 0), (100, 0)], degrees), turned([(0, gap_px), (0, 100)], degrees)
        assert len(trace_cracks(paint(lines, 2))) == count


def test_cracks_come_longest_first_each_with_its_own_pixels():
    short, long = paint([[(100, 60), (160, 120)]], 9), paint([[(20, 20), (280, 280)]], 3)
    for crack, own in zip(trace_cracks(short | long), (long, short), strict=True):
        assert np.array_equal(crack.mask, own[crack.box])
        assert crack.mask.sum() == own.sum()


@pytest.mark.parametrize("width_px", [1, 3, 10, 30, 90])
@pytest.mark.parametrize("length_share", [0.8, 2.4], ids=["blunt", "out of the photo"])
@pytest.mark.parametrize("degrees", [10, 130, 265])
def test_rendered_cracks_have_their_true_length(width_px, length_share, degrees):
    mask, truth = rendered(degrees + width_px, width_px, degrees, length_share)
    (crack,) = trace_cracks(mask)
    assert lengths(crack) == pytest.approx([truth.length_mm], rel=0.03)
    assert np.median(KDTree(truth.points_px).query(polylines(crack)[0])[0]) < 0.4 + 0.08 * width_px


@given(seeds, angles, st.floats(6, 40))
def test_a_tapered_crack_is_followed_to_its_tips_at_any_angle(seed, degrees, width_px):
    mask, truth = rendered(seed, width_px, degrees, 0.8, taper=(0.3, 0.3))
    assert sum(lengths(*trace_cracks(mask))) == pytest.approx(truth.length_mm, rel=0.02)


@given(seeds, angles)
def test_turning_by_any_angle_keeps_the_length_and_turns_the_orientation(seed, degrees):
    upright, turned_over = (trace_cracks(rendered(seed, 4, angle, 0.8)[0]) for angle in (0, degrees))
    assert lengths(*turned_over) == pytest.approx(lengths(*upright), rel=0.015)
    change = orientation_deg(polylines(*upright)) - orientation_deg(polylines(*turned_over))
    assert (change - degrees + 90) % 180 == pytest.approx(90, abs=1.5)


@given(seeds, st.sampled_from([np.flipud, np.fliplr, np.rot90, np.transpose]))
def test_flips_and_quarter_turns_change_nothing(seed, move):
    mask = random_photo(seed, (200, 260)).mask
    before, after = trace_cracks(mask), trace_cracks(move(mask))
    assert len(polylines(*after)) == len(polylines(*before))
    assert sum(lengths(*after)) == pytest.approx(sum(lengths(*before)), rel=0.005)


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, min_side=1, max_side=24), fill=st.nothing()))
def test_any_mask_gives_lines_inside_the_photo_and_claims_no_pixel_twice(mask):
    original, claimed = mask.copy(), np.zeros(mask.shape, int)
    for crack in trace_cracks(mask):
        claimed[crack.box] += crack.mask
        for branch in crack.branches:
            assert len(branch.points) == len(branch.mask_width_px) == len(branch.measurable) >= 2
            assert ((branch.points > -1e-6) & (branch.points < np.array(mask.shape[::-1]) - 1 + 1e-6)).all()
            assert (branch.mask_width_px > 0).all()
    assert (claimed <= mask).all()
    assert np.array_equal(mask, original)


def test_noise_with_knots_that_thinning_cannot_undo_is_traced():
    mask = np.random.default_rng(0).random((400, 400)) < 0.5
    assert trace_cracks(mask)[0].mask.sum() > 0.9 * mask.sum()


def test_an_empty_mask_and_a_speck_hold_no_crack():
    mask = np.zeros((20, 20), bool)
    assert trace_cracks(mask) == []
    mask[5:7, 5:7] = True
    assert trace_cracks(mask) == []


def test_a_colour_image_is_refused():
    with pytest.raises(ValueError, match=r"\(4, 4, 3\)"):
        trace_cracks(np.ones((4, 4, 3), bool))


def test_centrelines_of_real_labels_lie_on_them(real_data):
    on_label = []
    for path in sorted((real_data / "deepcrack" / "test_lab").glob("*.png"))[::8]:
        mask = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE) > 127
        cracks = trace_cracks(mask)
        assert sum(crack.mask.sum() for crack in cracks) > 0.97 * mask.sum()
        x, y = np.rint(np.concatenate([b.points[b.measurable] for c in cracks for b in c.branches])).astype(int).T
        on_label.extend(mask[y, x])
    assert np.mean(on_label) > 0.98
