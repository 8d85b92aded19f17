import io
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

import crackgauge
from crackgauge.errors import PhotoError, ScaleError
from crackgauge.photos.exif import CameraInfo, read_camera
from crackgauge.scale import Scale, ScaleRequest, find_scale, plan_scales
from crackgauge.scale.model import Projection
from crackgauge.storage import fingerprint

BARE = CameraInfo(4000, 3000)
PHONE = CameraInfo(4000, 3000, "Acme", "P1", focal_length_mm=4.3, focal_length_35mm=26, recorded_size_px=(4000, 3000))
SLR = CameraInfo(6000, 4000, "Acme", "R5", focal_length_mm=50, pixel_pitch_mm=0.006, recorded_size_px=(6000, 4000))
PHANTOM = CameraInfo(4864, 3648, "DJI", "FC6310", focal_length_mm=8.8, focal_length_35mm=24)  # in its 4:3 mode
CALIBRATED = replace(PHANTOM, calibrated_focal_length_px=3666.7, calibrated_centre_px=(2736, 1824))
# 26 mm on film's 43.27 mm diagonal, over 5000 pixels, from a metre away.
PHONE_MM_PER_PX = (1000 - 4.3) * 43.267 / 26 / 5000


def scale_of(camera, **asked):
    plan = plan_scales(ScaleRequest(search_marker=False, **asked), {"a.jpg": camera}).by_photo["a.jpg"]
    return find_scale(plan, np.broadcast_to(np.uint8(0), (camera.height_px, camera.width_px, 3)), camera)


def saved(file_format="JPEG", orientation=1, **tags):
    exif = Image.Exif()
    exif[ExifTags.Base.Make], exif[ExifTags.Base.Orientation] = "Acme \0", orientation
    exif.get_ifd(ExifTags.IFD.Exif).update({ExifTags.Base[name]: value for name, value in tags.items()})
    file = io.BytesIO()
    Image.new("RGB", (60, 40)).save(file, file_format, exif=exif.tobytes(), dpi=(300, 300))
    return Image.open(file)


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize(("orientation", "size_px"), [(3, (60, 40)), (6, (40, 60))])
def test_camera_from_exif(file_format, orientation, size_px):
    tags = {
        "FocalPlaneXResolution": 250.0,
        "FocalPlaneResolutionUnit": 3,
        "ExifImageWidth": 600,
        "ExifImageHeight": 400,
    }
    camera = read_camera(saved(file_format, orientation, FocalLength=35.0, DigitalZoomRatio=0.0, **tags))
    assert camera == CameraInfo(*size_px, "Acme", focal_length_mm=35, pixel_pitch_mm=0.04, recorded_size_px=(600, 400))


@pytest.mark.parametrize("layout", [' drone-dji:{}="{}"', "<drone-dji:{0}>{1}</drone-dji:{0}>"])
def test_a_drones_calibration_and_gimbal(layout):
    values = {"CalibratedFocalLength": 3666.5, "CalibratedOpticalCenterX": 2736, "CalibratedOpticalCenterY": 1824}
    xmp = "".join(layout.format(*item) for item in (values | {"GimbalPitchDegree": "-89.90"}).items())
    file = io.BytesIO()
    Image.new("RGB", (60, 40)).save(file, "JPEG", xmp=f'<rdf:Description crs:HasCrop="True" {xmp}'.encode())
    assert read_camera(Image.open(file)) == CameraInfo(
        60, 40, calibrated_focal_length_px=3666.5, calibrated_centre_px=(2736, 1824), pitch_deg=-89.9, is_cropped=True
    )


def test_reading_the_camera_decodes_nothing():
    file = io.BytesIO()
    Image.effect_noise((200, 100), 50).save(file, "PNG")
    assert read_camera(Image.open(io.BytesIO(file.getvalue()[:200]))) == CameraInfo(200, 100)


def test_damaged_exif_is_named():
    file = io.BytesIO()
    Image.new("RGB", (8, 8)).save(file, "PNG", exif=b"Exif\0\0not a TIFF header")
    with pytest.raises(PhotoError, match="EXIF is damaged"):
        read_camera(Image.open(file))


def test_a_real_camera(real_data):
    with Image.open(real_data / "photos" / "10_escala.JPG") as image:
        camera = read_camera(image)
    assert camera.size_px == (2848, 4272)
    scale = scale_of(camera, distance_mm=1000)
    by_data_sheet = (1000 - 21) / 21 * 22.2 / 4272
    assert scale.mm_per_px == pytest.approx(by_data_sheet, rel=1.645 * scale.base_error)


def test_dpi_is_never_a_scale():
    camera = read_camera(saved())
    assert scale_of(camera) is None
    with pytest.raises(ScaleError, match="no focal length"):
        scale_of(camera, distance_mm=1000)


@given(st.floats(0.001, 20), st.floats(0, 6.3))
def test_a_typed_scale_is_uniform(mm_per_px, angle):
    scale, points = scale_of(BARE, mm_per_px=mm_per_px), np.array([[0, 0], [3999, 17.5]])
    assert scale.to_mm(points) == pytest.approx(points * mm_per_px, abs=1e-9)
    assert scale.mm_per_px_across(points, [[3 * np.cos(angle), 3 * np.sin(angle)]] * 2) == pytest.approx(mm_per_px)
    assert scale.coarsest_mm_per_px == pytest.approx(mm_per_px)
    assert scale.covered_area_mm2 == pytest.approx(12e6 * mm_per_px**2)
    assert scale.relative_error(points) == pytest.approx(0.01)
    assert not scale.is_extrapolated(points).any()


def test_the_error_can_be_overridden():
    assert scale_of(BARE, mm_per_px=0.1, relative_error=0.05).relative_error([[5, 5]]) == pytest.approx(0.05)


def test_width_is_square_to_the_crack_on_the_surface():
    sheared = replace(Scale.uniform(1, (6, 8)), projection=Projection((6, 8), (5, 5, 0, 0, 5, 0, 0, 0, 1)))
    assert sheared.mm_per_px_across([[1, 1]] * 2, [[1, 0], [0, 1]]) == pytest.approx([1, 0.5**0.5])


def test_no_points_give_no_figures():
    scale, none = scale_of(PHONE, distance_mm=1000), np.empty((0, 2))
    figures = scale.mm_per_px_across(none, none), scale.relative_error(none), scale.is_extrapolated(none)
    assert [figure.shape for figure in figures] == [(0,)] * 3


def test_two_points_are_surest_between_them():
    scale = scale_of(BARE, points=(1700, 1100, 2300, 1900), known_distance_mm=250)
    between, far = scale.relative_error([[2000, 1500], [3900, 2900]])
    assert scale.mm_per_px == 0.25
    assert between < 0.02 and far > 0.1


@pytest.mark.parametrize(
    ("camera", "asked", "mm_per_px"),
    [
        (PHONE, {}, PHONE_MM_PER_PX),
        (replace(PHONE, width_px=750, height_px=1000, recorded_size_px=(1000, 750)), {}, 4 * PHONE_MM_PER_PX),
        (replace(PHONE, make="Apple", focal_length_35mm=52, digital_zoom=2), {}, PHONE_MM_PER_PX / 2),
        (replace(PHONE, digital_zoom=2), {"sensor_width_mm": 5.72}, PHONE_MM_PER_PX / 2),
        (SLR, {}, 0.114),
        (replace(SLR, width_px=5333, recorded_size_px=None, focal_length_35mm=50), {}, 0.114),
        (PHANTOM, {}, 991.2 / 8.8 * 13.2 / 5472),
        (PHANTOM, {"sensor_width_mm": 13.2}, 991.2 / 8.8 * 13.2 / 5472),
        (replace(PHANTOM, width_px=5472, height_px=3078), {}, 991.2 / 8.8 * 13.2 / 5472),
        (CALIBRATED, {}, 991.2 / 3666.7),
        (replace(CALIBRATED, width_px=5472, height_px=3078), {}, 991.2 / 3666.7),
        (replace(SLR, focal_length_35mm=50, software="GIMP 2.10"), {}, 0.114),
        (replace(SLR, pixel_pitch_mm=None), {"sensor_width_mm": 36}, 0.114),
    ],
)
def test_distance_with_the_focal_length(camera, asked, mm_per_px):
    assert scale_of(camera, distance_mm=1000, **asked).mm_per_px == pytest.approx(mm_per_px, rel=0.002)


def test_the_error_of_a_distance_matches_a_hand_held_camera():
    scale, x = scale_of(PHONE, distance_mm=1000, relative_error=0), 1800
    tilts = np.radians(np.random.default_rng(0).normal(0, 5, 20000))
    true_over_stated = np.cos(tilts) / (np.cos(tilts) - np.sin(tilts) * x / 3005) ** 2
    assert scale.relative_error([[2000 + x, 1500]])[0] == pytest.approx(true_over_stated.std(), rel=0.15)


@pytest.mark.parametrize(
    ("camera", "asked", "cause"),
    [
        (replace(PHONE, height_px=2250), {"distance_mm": 900}, "cropped"),
        (replace(PHONE, width_px=2000, height_px=1500), {"distance_mm": 900}, "cropped or resized from 4000"),
        (replace(PHONE, width_px=2000, height_px=1500), {"distance_mm": 900, "sensor_width_mm": 5.7}, "cropped"),
        (replace(PHONE, is_cropped=True), {"distance_mm": 900}, "cropped"),
        (replace(PHONE, software="GIMP 2.10"), {"distance_mm": 900}, "may have cropped"),
        (replace(CALIBRATED, width_px=4000, height_px=3000), {"distance_mm": 900}, "calibration.*cropped"),
        (replace(PHONE, height_px=4000, recorded_size_px=None), {"distance_mm": 900}, "unknown part"),
        (replace(PHONE, digital_zoom=2), {"distance_mm": 900}, "digital zoom.*sensor width"),
        (replace(SLR, software="Adobe Photoshop"), {"distance_mm": 900}, "no sensor size"),
        (replace(SLR, pixel_pitch_mm=0.0005), {"distance_mm": 900}, "no sensor size"),
        (PHONE, {"distance_mm": 900, "sensor_width_mm": 36}, "36 mm sensor.*26 mm equivalent"),
        (PHONE, {"distance_mm": 1.2}, "too close"),
        (PHONE, {"distance_mm": 1000, "mm_per_px": 0.1}, "disagree.*from the surface.*typed"),
        (BARE, {"points": (0, 0, 500, 0), "known_distance_mm": 60, "mm_per_px": 0.1}, "two points.*typed"),
        (BARE, {"points": (0, 0, 0, 3500), "known_distance_mm": 50}, "outside the photo"),
        (BARE, {"points": (5, 5, 5, 5), "known_distance_mm": 50}, "pixels apart"),
        (BARE, {"points": (0, 0, 500, 0)}, "go together"),
        (BARE, {"sensor_width_mm": 36}, "only with --distance"),
        (BARE, {"mm_per_px": 0}, "must be from"),
        (BARE, {"mm_per_px": float("nan")}, "must be from"),
    ],
)
def test_refusals_name_the_cause(camera, asked, cause):
    with pytest.raises(ScaleError, match=cause):
        scale_of(camera, **asked)


def test_sources_that_agree_are_all_recorded():
    scale = scale_of(PHONE, distance_mm=1000, mm_per_px=0.32)
    assert (scale.source, scale.mm_per_px) == ("typed", 0.32)
    assert "1000 mm from the surface" in scale.description and "--" not in scale.description
    assert scale.options == ("--mm-per-px", "--distance")


@pytest.mark.parametrize("asked", [{"mm_per_px": 0.1}, {"distance_mm": 800}])
@pytest.mark.parametrize(
    "change", [{"model": "P2"}, {"focal_length_mm": 9}, {"digital_zoom": 2}, {"width_px": 2000, "height_px": 1500}]
)
def test_one_scale_over_differing_cameras_needs_the_users_word(asked, change):
    cameras = {"a.jpg": PHONE, "b.jpg": replace(PHONE, **change)}
    with pytest.raises(ScaleError, match=r"a\.jpg.*b\.jpg.*--same-for-all"):
        plan_scales(ScaleRequest(**asked), cameras)
    assert plan_scales(ScaleRequest(same_for_all=True, **asked), cameras).by_photo["b.jpg"].statements


@pytest.mark.parametrize("original", [PHONE, BARE])
def test_a_messengers_smaller_copy_cannot_share_the_scale(original):
    with pytest.raises(ScaleError, match=r"4000 x 3000.*1600 x 1200.*--same-for-all"):
        plan_scales(ScaleRequest(mm_per_px=0.1), {"a.jpg": original, "b.jpg": CameraInfo(1600, 1200)})


def test_photos_of_one_size_share_a_scale_whether_upright_or_without_exif():
    cameras = {
        "a": PHONE,
        "b": replace(PHONE, width_px=3000, height_px=4000),
        "c": BARE,
        "unreadable": CameraInfo(0, 0),
    }
    assert len(set(plan_scales(ScaleRequest(mm_per_px=0.1), cameras).by_photo.values())) == 1


def planned(folder, text, names):
    (folder / "scales.csv").write_text(text, encoding="utf-8")
    return plan_scales(ScaleRequest(table=folder / "scales.csv", search_marker=False), dict.fromkeys(names, PHONE))


def test_a_table_gives_each_photo_its_own_scale(tmp_path):
    text = (
        "Photo;mm/px;px/mm;Distance (m);x1;y1;x2;y2;Known distance\n"
        "C:\\visit\\Deck\\A.JPG;0,125\nb;;4\nc.jpg;;;1\nd.jpg;;;;0;0;1000;0;4 in\ntypo.jpg;0,2\n"
    )
    plans = planned(tmp_path, text, ["deck/a.jpg", "pier/b.png", "c.jpg", "d.jpg", "e.jpg"])
    blank = np.zeros((3000, 4000, 3), np.uint8)
    *scales, unlisted = (find_scale(plan, blank, PHONE) for plan in plans.by_photo.values())
    assert [scale.mm_per_px for scale in scales] == pytest.approx([0.125, 0.25, PHONE_MM_PER_PX, 0.1016], rel=1e-4)
    assert unlisted is None
    assert "scales.csv, line 2" in scales[0].description
    assert "typo.jpg (line 6)" in plans.warnings[0] and "e.jpg" in plans.warnings[1]
    assert len({fingerprint(plan) for plan in plans.by_photo.values()}) == 5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,mm_per_px\na.jpg,0.1", "may be deck/a.jpg or pier/a.jpg"),
        ("file,mm_per_px\nspan/a.jpg,0.1", "No row"),
        ("file,distance\ndeck/a.jpg,2", "line 2.*no unit"),
        ("file,px_per_mm\ndeck/a.jpg,0", "line 2.*above zero"),
        ("file,x1,y1,x2,y2\ndeck/a.jpg,0,0,90,0", "need known_distance_mm"),
        ("file,altitude_m\ndeck/a.jpg,2", "states no scale"),
    ],
)
def test_table_refusals(tmp_path, text, cause):
    with pytest.raises(ScaleError, match=cause):
        planned(tmp_path, text, ["deck/a.jpg", "pier/a.jpg"])


@given(st.lists(st.floats(-0.3, 0.3), min_size=8, max_size=8), st.floats(-0.05, 0.05), st.floats(-0.02, 0.02))
def test_jacobians_are_the_millimetres_that_a_pixel_covers(changes, first, second):
    projection = Projection((4000, 3000), tuple(np.eye(3).ravel() + np.append(changes, 0)), (first, second))
    points = np.array([[0.0, 0], [2000, 1500], [3900, 200], [700, 2900]])
    steps = [projection.to_mm(points + half) - projection.to_mm(points - half) for half in np.eye(2) / 2]
    assert projection.jacobians(points) == pytest.approx(np.stack(steps, axis=-1), rel=1e-5, abs=1e-9)


def test_a_uniform_scale_gives_what_the_general_way_gives(wall, monkeypatch):
    rgb, names = np.vstack([wall.rgb] * 2), ("spacing_mm", "smallest_width_mm", "length_per_area_per_mm")
    quick = crackgauge.measure(rgb, 0.1)
    monkeypatch.setattr(Scale, "is_uniform", False)
    general = crackgauge.measure(rgb, 0.1)
    assert quick.spacing_mm == pytest.approx(30, rel=0.1)
    assert [getattr(quick, name) for name in names] == pytest.approx([getattr(general, name) for name in names], 1e-3)


def test_a_record_rebuilds_the_scale():
    scale = scale_of(PHONE, distance_mm=1000)
    assert Scale.from_record(json.loads(json.dumps(scale.record(), allow_nan=False))) == scale


def test_scales_stored_by_the_first_release_open_whole():
    stored = json.loads((Path(__file__).parents[1] / "fixtures/released/scales/scales.json").read_text())
    scales = [Scale.from_record(entry["record"]) for entry in stored]
    for scale, entry in zip(scales, stored, strict=True):
        assert scale.to_mm(entry["at"])[0] == pytest.approx(entry["to_mm"])
        assert scale.relative_error(entry["at"])[0] == pytest.approx(entry["relative_error"])
    assert [scale.options for scale in scales] == [(), ("--mm-per-px", "--distance"), ("--points",)]
    assert scales[2].description == "two points 125 mm apart" and "marker" in scales[0].assumption


def test_imports_are_light():
    check = (
        "import sys, crackgauge.cli.scale_options, crackgauge.cli.marker, crackgauge.scale;"
        "sys.exit(bool({'cv2', 'scipy', 'skimage'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
