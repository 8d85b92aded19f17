import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackgauge.photos.quality import BLIND_PX, BLURRIEST_PX, assess_quality, smallest_width_px
from crackgauge.synthetic import Optics, concrete

LIGHT = concrete(np.random.default_rng(0), (400, 600))
LEFT, RIGHT, ACROSS_X, ACROSS_Y = [(50, 200)], [(550, 200)], [(1, 0)], [(0, 1)]


def photo(light=LIGHT, **optics):
    return Optics(**{"sharpening": 0} | optics).develop(light.astype(np.float32), np.random.default_rng(1))


def shaken(length_px, angle_deg):
    kernel = np.zeros((41, 41), np.float32)
    kernel[20, 20 - length_px // 2 : 21 + length_px // 2] = 1
    kernel = cv2.warpAffine(kernel, cv2.getRotationMatrix2D((20, 20), angle_deg, 1), (41, 41))
    return photo(cv2.filter2D(LIGHT, -1, kernel / kernel.sum()))


def test_a_good_photo_has_no_problem_and_hides_no_width():
    quality = assess_quality(photo())
    assert quality.problem is None and quality.smallest_width_px < 0.6
    assert quality.hidden_width_px(LEFT + RIGHT, ACROSS_X + ACROSS_Y).tolist() == [0, 0]


@pytest.mark.parametrize("blur_px", [3, 4, 6])
def test_defocus_is_found_despite_noise(blur_px):
    quality = assess_quality(photo(blur_px=blur_px, noise=0.01))
    assert quality.problem == "blurred" and blur_px / 1.5 < quality.blur_px < 1.5 * blur_px
    assert quality.smallest_width_px > smallest_width_px(blur_px)


@pytest.mark.parametrize("angle_deg", [0, 35, 90, 140])
def test_shake_is_found_in_any_direction_and_harms_cracks_across_it_most(angle_deg):
    quality, turn = assess_quality(shaken(15, angle_deg)), -np.radians(angle_deg)
    assert quality.problem == "shaken" and 1 / 1.6 < quality.blur_px / (15 / 12**0.5) < 1.6
    across, along = quality.hidden_width_px(LEFT * 2, [(np.cos(turn), np.sin(turn)), (-np.sin(turn), np.cos(turn))])
    assert across > 1.5 * along


def test_grooves_are_not_shake():
    grooves = 1 - 0.5 * (np.random.default_rng(2).random(400) < 0.1)
    assert assess_quality(photo(LIGHT * grooves[:, None, None])).problem is None


@pytest.mark.parametrize(("exposure", "problem"), [(6, "overexposed"), (0.004, "dark"), (0, "dark")])
def test_a_blown_out_or_black_photo_shows_nothing(exposure, problem):
    quality = assess_quality(photo(exposure=exposure))
    assert quality.problem == problem and quality.smallest_width_px == BLIND_PX


@pytest.mark.parametrize("spoilt", [{"blur_px": 4}, {"exposure": 6}, {"exposure": 0.01}])
def test_each_part_is_judged_by_itself_and_a_small_poor_part_does_not_condemn_the_photo(spoilt):
    half, strip = (np.hstack([photo()[:, :x], photo(**spoilt)[:, x:]]) for x in (300, 500))
    good_px, poor_px = assess_quality(half).hidden_width_px(LEFT + RIGHT, ACROSS_X * 2)
    assert good_px == 0 and poor_px > 2 and assess_quality(half).problem
    assert assess_quality(strip).problem is None


def test_a_few_sharp_specks_prove_the_focus_of_a_smooth_wall():
    paint = np.full_like(LIGHT, 0.5)
    for x, y in np.random.default_rng(0).integers(0, 400, (12, 2)).tolist():
        cv2.circle(paint, (x, y), 2, (0.2,) * 3, -1)
    assert assess_quality(photo(paint)).problem is None
    assert assess_quality(photo(paint, blur_px=5)).problem == "blurred"


def test_sharp_edges_prove_the_focus_of_a_painted_wall():
    paint = np.full_like(LIGHT, 0.5)
    paint[150:] *= 0.7
    paint[:, 340:] *= 0.7
    assert assess_quality(photo(paint)).problem is None
    assert assess_quality(photo(paint, blur_px=4)).problem


@pytest.mark.parametrize("slope", [0, 0.3, 1])
@pytest.mark.parametrize("shape", [(100, 300), (900, 1400)])
def test_one_straight_crack_on_paint_is_sharp_wherever_it_runs(shape, slope):
    paint = np.full((*shape, 3), 128, np.uint8)
    cv2.line(
        paint,
        (0, 40),
        (150, round(40 + 150 * slope)) if shape[0] > 100 else (300, round(40 + 30 * slope)),
        0,
        6,
        cv2.LINE_AA,
    )
    assert assess_quality(photo(paint / 255, noise=0.004)).problem is None
    assert assess_quality(photo(paint / 255, noise=0.004, blur_px=4)).problem


@pytest.mark.parametrize("noise", [0, 3])
def test_a_photo_without_detail_is_not_called_sharp(noise):
    quality = assess_quality(np.random.default_rng(0).normal(150, noise, (300, 300)).astype(np.uint8))
    assert quality.problem == "blurred" and quality.blur_px > BLURRIEST_PX / 2


def test_padding_and_ignored_pixels_do_not_count():
    padded, blank = photo(), np.arange(600) >= np.full((400, 1), 200)
    padded[blank] = 0
    assert assess_quality(padded).problem is None
    padded[blank] = 255
    assert assess_quality(padded, blank).problem is None and assess_quality(padded).problem == "overexposed"


@given(st.integers(1, 250), st.integers(1, 250), st.integers(0, 255), st.integers(0, 255))
def test_any_picture_gets_finite_figures(height, width, one, other):
    image = np.random.default_rng(0).choice([one, other], (height, width)).astype(np.uint8)
    quality = assess_quality(image)
    assert 0 < quality.smallest_width_px <= BLIND_PX and 0 < quality.blur_px <= BLURRIEST_PX
    assert np.isfinite(quality.hidden_width_px([(-5, -5), (width + 5, height)], ACROSS_X * 2)).all()
