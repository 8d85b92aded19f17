"""The scale from the four corners of a known rectangle."""

import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import crackgauge
from crackgauge.errors import ScaleError
from crackgauge.photos.exif import CameraInfo
from crackgauge.photos.photo import read_photo
from crackgauge.scale import Rectangle, Scale, ScaleRequest, find_scale, plan_scales
from crackgauge.synthetic import Camera, Scene, concrete, render, wandering_crack

PHONE = CameraInfo(4000, 3000, focal_length_35mm=26)
A4 = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * (297 / 2, 210 / 2)


def view(slant_deg, axis_rad=0.0, distance_mm=700, focal_px=3005, centre_px=(1999.5, 1499.5)):
    """Return the homography from millimetres to pixels of a camera that is aimed at the origin."""
    turn = cv2.Rodrigues(np.radians(slant_deg) * np.array([np.cos(axis_rad), np.sin(axis_rad), 0]))[0]
    lens = np.array([[focal_px, 0, centre_px[0]], [0, focal_px, centre_px[1]], [0, 0, 1]])
    return lens @ np.column_stack([turn[:, :2], [0, 0, distance_mm]])


def seen(points_mm, homography):
    return cv2.perspectiveTransform(np.array([points_mm], float), homography)[0]


def length_mm(scale, ends_px):
    return np.linalg.norm(np.diff(scale.to_mm(ends_px), axis=0))


@given(st.floats(0, 55), st.floats(0, 6.3), st.integers(0, 3), st.sampled_from([1, -1]))
def test_slant_is_undone_from_any_corner_in_either_direction(slant_deg, axis_rad, start, direction):
    homography = view(slant_deg, axis_rad)
    scale = Rectangle(np.roll(seen(A4, homography), start, axis=0)[::direction], 297, 210).scale(PHONE)
    assert length_mm(scale, seen([(100, 150), (130, 190)], homography)) == pytest.approx(50, rel=1e-4)
    assert scale.warnings == ()
    assert np.linalg.det(scale.projection.jacobians([2000, 1500])[0]) > 0, "drawings would be mirrored"
    assert Scale.from_record(json.loads(json.dumps(scale.record(), allow_nan=False))) == scale


def test_the_interval_holds_for_careless_clicks_and_grows_with_distance():
    rng, homography, held = np.random.default_rng(0), view(35, 1, distance_mm=1500), []
    ends = seen([(400, 0), (401, 0)], homography)
    for _ in range(40):
        scale = Rectangle(seen(A4, homography) + rng.normal(0, 1.5, (4, 2)), 297, 210).scale(PHONE)
        held.append(abs(length_mm(scale, ends) - 1) < 1.645 * scale.relative_error(ends)[0])
    inside, outside = scale.relative_error([(2000, 1500), ends[0]])
    assert np.mean(held) >= 0.85 and inside < 0.01 < outside < 0.05
    assert scale.is_extrapolated([(2000, 1500), ends[0]]).tolist() == [False, True]


def test_a_cropped_photo_is_not_queried():
    corners = seen(A4, view(45, 1, centre_px=(1100, 2300)))
    assert Rectangle(corners, 297, 210).scale(CameraInfo(4000, 3000)).warnings == ()


def test_an_unclear_order_of_sides_or_a_wrong_shape_is_queried():
    far = Rectangle(seen(A4, view(0, distance_mm=6000)), 210, 297).scale(PHONE)
    assert "looks more like the 297 mm side" in far.warnings[0]
    assert "do not fit" in Rectangle(seen(A4, view(0)), 297, 270).scale(PHONE).warnings[0]


@pytest.mark.parametrize(
    ("corners", "size_mm", "cause"),
    [
        ([(0, 0), (300, 200), (300, 0), (0, 200)], (30, 20), "in order"),
        ([(0, 0), (100, 0), (200, 0), (0, 200)], (30, 20), "in order"),
        ([(0, 0), (9, 0), (9, 9), (0, 9)], (30, 20), "at least 20 pixels"),
        ([(0, 0), (300, 0), (300, 200)], (30, 20), "four corners"),
        ([(0, 0), (5000, 0), (5000, 200), (0, 200)], (30, 20), "outside the photo"),
        ([(0, 0), (300, 0), (300, 200), (0, 200)], (30, 0), "above zero"),
        ([(0, 0), (300, 0), (300, 200), (0, 200)], (30000, 20000), "not plausible"),
        ([(0, 0), (300, 0), (300, 200), (0, 200)], None, "go together"),
    ],
)
def test_refusals(corners, size_mm, cause):
    with pytest.raises(ScaleError, match=cause):
        crackgauge.measure(np.zeros((300, 400), np.uint8), scale=ScaleRequest(corners=corners, rectangle_mm=size_mm))


def test_a_table_gives_corners(tmp_path):
    corners = seen(A4, view(40))
    header = "file,x1,y1,x2,y2,x3,y3,x4,y4,rectangle_width_mm,rectangle_height\n"
    (tmp_path / "a.csv").write_text(f"{header}a.jpg,{','.join(map(str, corners.ravel()))},297,21 cm")
    (plan,) = plan_scales(ScaleRequest(table=tmp_path / "a.csv"), {"a.jpg": PHONE}).by_photo.values()
    scale = find_scale(plan, np.zeros((3000, 4000, 3), np.uint8), PHONE)
    assert length_mm(scale, corners[::2]) == pytest.approx(np.hypot(297, 210))
    assert scale.source == "rectangle" and "lie flat on the cracked surface" in scale.assumption
    (tmp_path / "a.csv").write_text(f"{header}a.jpg,{','.join(map(str, corners.ravel()))},297")
    with pytest.raises(ScaleError, match=r"line 2.*rectangle_height_mm"):
        plan_scales(ScaleRequest(table=tmp_path / "a.csv"), {"a.jpg": PHONE})


def test_a_crack_seen_at_45_degrees_gets_its_true_width():
    rng, shape = np.random.default_rng(1), (300, 420)
    crack = wandering_crack(rng, (8, 30), 0.0, 44, 1.0, unevenness=0.0)
    scene = Scene(concrete(rng, (600, 600)), 0.1, (crack,))
    homography = view(45, 0, 100, 1000, (209.5, 149.5)) @ np.array([[1, 0, -30], [0, 1, -30], [0, 0, 1]])
    corners = seen([(15, 20), (45, 20), (45, 40), (15, 40)], homography)
    result = crackgauge.measure(
        render(scene, Camera(shape, homography)).rgb, scale=ScaleRequest(corners=corners, rectangle_mm=(30, 20))
    )
    assert result.cracks[0].width_mean_mm == pytest.approx(1.0, rel=0.08)


def test_a_real_crack_card_gives_the_length_of_its_own_ruler(real_data):
    photo = read_photo(real_data / "photos" / "crack_0109.jpg", "card")
    scale = Rectangle(((665, 189), (1195, 220), (1187, 558), (654, 523)), 91, 55).scale(photo.camera)
    assert length_mm(scale, [(1168, 231), (699, 202)]) == pytest.approx(80, rel=0.015) and not scale.warnings
