import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackgauge.geometry import crack_spacing, nearest_point, orientation_deg, polyline_length, resample, unit_tangents

CORNER = np.array([(0.0, 0.0), (3.0, 0.0), (3.0, 4.0)])
angles = st.floats(0, 360)
scales = st.floats(0.01, 100)


def moved(points, degrees, scale=1.0):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return scale * (np.asarray(points, float) @ [[cos, -sin], [sin, cos]] + (17, -5))


def test_length_adds_the_steps():
    assert polyline_length(CORNER) == 7
    assert polyline_length(CORNER[:1]) == polyline_length(CORNER[:0]) == 0


def test_resampling_keeps_both_ends_and_spaces_evenly():
    assert resample(CORNER, 1.05).tolist() == [[0, 0], [1, 0], [2, 0], [3, 0], [3, 1], [3, 2], [3, 3], [3, 4]]
    assert resample(CORNER, 100).tolist() == [[0, 0], [3, 4]]
    assert resample(CORNER[:1], 1).tolist() == [[0, 0], [0, 0]]


def test_tangents_of_a_circle_are_square_to_its_radii():
    angle = np.linspace(0, 3, 200)
    tangents = unit_tangents(5 * np.column_stack([np.cos(angle), np.sin(angle)]))
    assert tangents == pytest.approx(np.column_stack([-np.sin(angle), np.cos(angle)]), abs=0.01)


@pytest.mark.parametrize("count", [1, 3])
def test_a_line_that_does_not_move_still_has_unit_tangents(count):
    assert unit_tangents(np.zeros((count, 2))).tolist() == [[1, 0]] * count


@pytest.mark.parametrize(("to", "degrees"), [((1, 0), 0), ((-1, 0), 0), ((1, -1), 45), ((0, 1), 90), ((1, 1), 135)])
def test_orientation_is_anticlockwise_as_seen_in_the_photo(to, degrees):
    assert orientation_deg([np.array([(0, 0), to])]) == pytest.approx(degrees)


def test_orientation_weighs_by_length_and_averages_across_the_horizontal():
    assert orientation_deg([CORNER]) == pytest.approx(90)
    assert orientation_deg([moved([(0, 0), (9, 0)], degrees) for degrees in (170, 20)]) == pytest.approx(5)


def test_nearest_point_names_the_line_the_point_and_the_distance():
    assert nearest_point([CORNER + 50, CORNER], 6, 8) == (1, 2, 5)


@given(angles, scales)
def test_parallel_cracks_are_their_distance_apart_in_any_direction_and_unit(degrees, scale):
    cracks = [[moved([(at, at), (500 + at, at)], degrees, scale)] for at in (0, 40, 80, 120, 300)]
    assert crack_spacing(cracks) == pytest.approx(40 * scale)


def test_fragments_between_two_cracks_do_not_set_their_spacing():
    cracks = [[np.array([(0, y), (1000, y)])] for y in (0, 300)]
    fragments = [[np.array([(x, 15), (x + 90, 15)])] for x in range(0, 1000, 120)]
    assert crack_spacing(cracks + fragments) == pytest.approx(300)


def test_wandering_does_not_inflate_the_spacing():
    x = np.arange(1000.0)
    cracks = [[np.column_stack([x, 100 * row + 4 * np.sin(x / 5 + row)])] for row in range(4)]
    assert crack_spacing(cracks) == pytest.approx(100, rel=0.02)


@given(angles)
def test_one_network_has_the_spacing_of_its_cells(degrees):
    walls = [np.array([(0, at), (120, at)]) for at in range(0, 121, 30)]
    network = [moved(line, degrees) for wall in walls for line in (wall, wall[:, ::-1])]
    assert crack_spacing([network]) == pytest.approx(30)


@pytest.mark.parametrize(
    "cracks",
    [
        [],
        [[CORNER]],
        [[np.array([(0, 0), (100, 0)]), np.array([(30, 0), (70, 30)]), np.array([(60, 0), (90, -20)])]],
        [[np.array([(0, 0), (10, 0)])], [np.array([(20, 0), (30, 0)])]],
        [[np.array([(0, 0), (300, 0)])], [np.array([(270, 8), (600, 8)])]],
        [[np.array([(0, 0), (900, 0)])], [np.array([(400, 20), (480, 20)])]],
        [[np.array([(0, 0), (100, 0)])], [np.array([(0, 700), (100, 700)])]],
        [[np.array([(0, 0), (300, 0)])], [np.array([(50, 10), (250, 300)])]],
    ],
    ids=[
        "none",
        "one line",
        "one crack with side branches",
        "end to end",
        "ends overlap",
        "a fragment",
        "far apart",
        "oblique",
    ],
)
def test_without_neighbours_there_is_no_spacing(cracks):
    assert crack_spacing(cracks) is None
