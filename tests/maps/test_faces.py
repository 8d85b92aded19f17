"""Grouping photos into faces and placing them, on rendered walls whose geometry is known. No model runs."""

import math
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crackgauge.maps import features, overlaps
from crackgauge.maps.faces import Placement, find_faces
from crackgauge.maps.mosaic import mosaic_file
from crackgauge.photos.exif import CameraInfo
from crackgauge.photos.photo import read_photo
from crackgauge.photos.pixels import decode_rgb, reduced
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.results import CrackResult
from crackgauge.scale import Rectangle, Scale, TwoPoints
from crackgauge.scale.model import Projection
from crackgauge.synthetic.views import camera_view, wall_views

bench = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "faces.py")))
SHAPE, MM = (210, 280), bench.MM_PER_WALL_PX


def wall_of(seed, rows=1, columns=1):
    return bench.rendered_wall(np.random.default_rng(seed), rows, columns, SHAPE)


def views_of(wall, rows, columns, **options):
    return wall_views(wall, rows, columns, np.random.default_rng(1), **options)


def stored(folder, pictures, scales=None):
    results = ResultsFolder(folder)
    for index, rgb in enumerate(pictures):
        bench.store(results, f"{index}.jpg", rgb, (scales or {}).get(index))
    return results


@pytest.fixture(scope="module")
def matched(tmp_path_factory):
    wall = wall_of(0, 2, 4)
    views = views_of(wall, 2, 4, tilt_deg=20, distortion=0.03)
    results = stored(tmp_path_factory.mktemp("faces"), [view.rgb for view in views])
    return SimpleNamespace(wall=wall, views=views, folder=results.folder, faces=find_faces(results))


@pytest.fixture
def results(matched, tmp_path):
    return ResultsFolder(shutil.copytree(matched.folder, tmp_path / "results"))


def scaled(results, matched, scales):
    (face,) = find_faces(stored(results.folder, [view.rgb for view in matched.views], scales))
    return face


def known_length(view, factor=1.0):
    ends = [[30.0, 40.0], [200.0, 90.0]]
    length_mm = factor * MM * math.dist(*view.to_wall(ends))
    return TwoPoints(tuple(np.ravel(ends)), length_mm).scale(CameraInfo(*SHAPE[::-1]))


def known_rectangle(view):
    pixels = np.dstack(np.meshgrid(np.arange(60.0, 220, 0.25), np.arange(40.0, 170, 0.25))).reshape(-1, 2)
    on_wall = view.to_wall(pixels) - view.to_wall([140, 105])
    corners = [(-50, -35), (50, -35), (50, 35), (-50, 35)]
    seen = tuple(tuple(pixels[np.linalg.norm(on_wall - corner, axis=1).argmin()]) for corner in corners)
    return Rectangle(seen, 100 * MM, 70 * MM).scale(CameraInfo(*SHAPE[::-1]))


def test_views_of_one_wall_make_one_flat_face_in_pixels(matched):
    (face,) = matched.faces
    assert (face.name, len(face.photos), face.is_flat, face.unit, face.notes) == ("face-1", 8, True, "px", ())
    corners = np.concatenate([placement.footprint for placement in face.placements.values()])
    assert corners.min(axis=0) == pytest.approx([0, 0], abs=1e-6)


@pytest.mark.parametrize("source", [bench.typed_scale, known_length, known_rectangle])
def test_one_scale_in_a_tilted_view_gives_true_positions_and_an_error_that_grows(results, matched, source, monkeypatch):
    monkeypatch.setattr(overlaps, "link_photos", None)  # a new scale must not match photos again
    face = scaled(results, matched, {0: source(matched.views[0])})
    position, length, within = bench.errors(face, matched.views, matched.wall.shape)
    assert (position < 0.005, length < 0.02, within >= 0.9) == (True, True, True)
    near, far = (face.placements[name].scale.relative_error([140, 105])[0] for name in ("0.jpg", "7.jpg"))
    assert near < far < 0.05
    assert face.scale.photos == ("0.jpg",)
    assert not face.scale.warnings


def test_a_wrong_scale_among_right_ones_is_named_and_left_out(results, matched):
    face = scaled(results, matched, {i: known_length(matched.views[i], 1.3 if i == 2 else 1) for i in (0, 2, 7)})
    assert face.scale.disagreements == {"2.jpg": pytest.approx(1 / 1.3, rel=0.01)}
    assert "2.jpg (+30%)" in face.scale.warnings[0]
    assert bench.errors(face, matched.views, matched.wall.shape)[0] < 0.005


def test_two_scales_that_disagree_leave_the_face_in_doubt(results, matched):
    face = scaled(results, matched, {0: known_length(matched.views[0]), 7: known_length(matched.views[7], 1.2)})
    assert set(face.scale.disagreements) == {"0.jpg", "7.jpg"}
    assert "disagree by up to 20%" in face.scale.warnings[0]
    assert face.scale.relative_error > 0.1


def test_a_measured_length_outranks_a_figure_that_was_typed_for_all(results, matched):
    typed = dict.fromkeys(range(8), Scale.uniform(2 * MM, SHAPE[::-1]))
    face = scaled(results, matched, typed | {5: known_length(matched.views[5])})
    assert (face.scale.photos, len(face.scale.disagreements)) == (("5.jpg",), 7)
    assert bench.errors(face, matched.views, matched.wall.shape)[0] < 0.005


def test_added_photos_reuse_the_keypoints_and_leave_the_name(results, matched, monkeypatch):
    searched, find = [], features.find_keypoints
    monkeypatch.setattr(features, "find_keypoints", lambda *given: searched.append(1) or find(*given))
    rng = np.random.default_rng(5)
    bench.store(results, "!first by name.jpg", wall_of(9))
    bench.store(results, "copy.jpg", matched.views[3].rgb)
    bench.store(results, "turned.jpg", np.ascontiguousarray(np.rot90(matched.views[1].rgb)))
    bench.store(results, "other element.jpg", camera_view(matched.wall, (300, 150), SHAPE, rng).rgb, element="Pier 2/N")
    faces = {face.name: face for face in find_faces(results)}
    assert {name: len(face.photos) for name, face in faces.items()} == {"face-1": 10, "face-2": 1, "pier-2-n-1": 1}
    assert len(searched) == 4  # two sizes of two photos
    assert "No part of this photo was recognised" in faces["face-2"].notes[0]
    places = faces["face-1"].placements
    assert places["turned.jpg"].to_plane([50, 279 - 100]) == pytest.approx(places["1.jpg"].to_plane([100, 50]), abs=1)
    assert places["copy.jpg"].projection == places["3.jpg"].projection
    assert faces["face-1"].size[0] > 1.5 * faces["face-1"].size[1]  # as upright as most of its photos


def test_a_damaged_cache_and_a_lost_picture_cost_only_that_photo(results):
    (results.folder / "pictures/3.jpg.plain.jpg").unlink()
    for path in (results.folder / features.CACHE).rglob("*.*"):
        path.write_bytes(path.read_bytes()[:40])
    wall, lost = find_faces(results)
    assert (len(wall.photos), lost.photos) == (7, ("3.jpg",))
    assert "can be read" in lost.notes[0]
    assert mosaic_file(results, lost) is None


def test_a_folder_of_one_photo_or_of_blank_ones(tmp_path):
    results = stored(tmp_path, [np.full((40, 60, 3), 90, np.uint8)], {0: Scale.uniform(0.5, (60, 40))})
    (face,) = find_faces(results)
    assert (face.size, face.notes) == (pytest.approx((30, 20)), ())
    bench.store(results, "tiny.jpg", np.zeros((2, 3, 3), np.uint8))
    bench.store(results, "blank.jpg", np.full((200, 200, 3), 255, np.uint8))
    assert [mosaic_file(results, face).is_file() for face in find_faces(results)] == [True] * 3


def test_the_mosaic_shows_the_wall_square_on(results, matched):
    (face,) = find_faces(results)
    path = mosaic_file(results, face)
    mosaic = decode_rgb(path.read_bytes(), path.name)[..., 1]
    for name, view in ("0.jpg", matched.views[0]), ("6.jpg", matched.views[6]):
        x, y = np.rint(view.to_wall([140, 105])[0]).astype(int)
        wall_px = np.linalg.norm(np.diff(view.to_wall([[130, 105], [150, 105]]), axis=0))
        start, middle, end = face.placements[name].to_plane([[130, 105], [140, 105], [150, 105]])
        per_unit = np.array(mosaic.shape[::-1]) / face.size
        zoom = np.linalg.norm((end - start) * per_unit) / wall_px
        patch = cv2.resize(matched.wall[y - 20 : y + 21, x - 20 : x + 21, 1], None, fx=zoom, fy=zoom)
        _, likeness, _, corner = cv2.minMaxLoc(cv2.matchTemplate(mosaic, patch, cv2.TM_CCOEFF_NORMED))
        assert likeness > 0.7
        assert np.add(corner, len(patch) / 2) == pytest.approx(middle * per_unit, abs=2)


@pytest.mark.parametrize("dress", [bench.with_formwork, bench.with_card])
def test_different_walls_with_the_same_formwork_or_card_stay_apart(tmp_path, dress):
    pictures = [views_of(dress(wall_of(seed)), 1, 1)[0].rgb for seed in (2, 3)]
    faces = find_faces(stored(tmp_path, pictures))
    assert [face.photos for face in faces] == [("0.jpg",), ("1.jpg",)]
    assert "looks like 1.jpg" in faces[0].notes[0]


def test_walls_from_one_mould_are_told_apart_by_their_cracks(tmp_path):
    results, along = ResultsFolder(tmp_path), np.arange(10.0, 270)
    for name, height in ("a.jpg", 60), ("b.jpg", 150):
        line = np.column_stack([along, height + 12 * np.sin(along / 15)])
        bench.store(results, name, cv2.polylines(wall_of(4), [np.rint(line).astype(np.int32)], False, (20,) * 3, 2))
        result, origin = results.load(name)
        figures = {"confidence": 1, "length_px": 300, "width_mean_px": 2, "width_max_px": 2, "orientation_deg": 0}
        pairs = dict.fromkeys(["width_mean_interval_px", "width_max_interval_px", "width_max_at"], (1, 3))
        crack = CrackResult(id=1, flags=(), branches=(line,), **figures, **pairs)
        results.update(type(result)(**vars(result) | {"cracks": (crack,)}), origin)
    assert ["the cracks differ" in face.notes[0] for face in find_faces(results)] == [True, True]


def test_a_pattern_that_repeats_exactly_is_not_forced(tmp_path):
    wall = np.tile(wall_of(6)[:, :70], (1, 7, 1))
    faces = find_faces(stored(tmp_path, [view.rgb for view in views_of(wall, 1, 2, tilt_deg=3)]))
    assert ["pattern repeats" in face.notes[0] for face in faces] == [True, True]


@pytest.mark.parametrize("bend", [lambda x: x / 500, lambda x: (x > 40) * 0.35], ids=["column", "corner"])
def test_a_face_that_is_not_flat_gets_no_millimetres(tmp_path, bend):
    views = views_of(wall_of(7, 1, 5), 1, 5, bend=bend, overlap=0.5, tilt_deg=8)
    (face,) = find_faces(stored(tmp_path, [view.rgb for view in views], {0: bench.typed_scale(views[0])}))
    assert (face.is_flat, face.scale, face.placements["1.jpg"].scale) == (False, None, None)
    assert "not flat" in face.notes[0]


def test_warped_crops_are_flat_and_keep_the_plane_of_the_scaled_one(tmp_path):
    wall = wall_of(8, 2, 3)
    views = views_of(wall, 2, 3, is_warped=True, square_on=0)
    (face,) = find_faces(stored(tmp_path, [view.rgb for view in views], {0: bench.typed_scale(views[0])}))
    assert bench.errors(face, views, wall.shape)[0] < 0.005


@pytest.mark.slow
def test_close_ups_sit_inside_an_overview(tmp_path):
    rng, shape = np.random.default_rng(0), (600, 800)
    wall = bench.rendered_wall(rng, 1, 1, (1500, 2000))
    views = [camera_view(wall, (1000, 750), shape, rng, wall_px_per_px=2.5)] + [
        camera_view(wall, aim, shape, rng, wall_px_per_px=2.5 / zoom, turn_deg=(10, -8, 20))
        for zoom, aim in [(3, (600, 500)), (6, (1500, 1000))]
    ]
    (face,) = find_faces(stored(tmp_path, [view.rgb for view in views], {0: bench.typed_scale(views[0])}))
    assert face.placements["2.jpg"].scale.mm_per_px == pytest.approx(MM * views[2].wall_px_per_px, rel=0.02)


@pytest.mark.slow
def test_the_real_overlaps_give_five_flat_faces(real_data, tmp_path):
    results = ResultsFolder(tmp_path)
    for path in (real_data / "overlaps").glob("*/*.jpg"):
        rgb = read_photo(path, path.name).rgb
        bench.store(results, f"{path.parent.name}/{path.name}", reduced(rgb, -(-max(rgb.shape) // 1800)))
    faces = find_faces(results)
    assert [(len({Path(name).parent for name in face.photos}), face.is_flat) for face in faces] == [(1, True)] * 5


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.floats(-0.25, 0.25), min_size=8, max_size=8), st.floats(-0.1, 0.15))
def test_a_placement_maps_there_and_back(changes, distortion):
    homography = np.eye(3) + np.append(changes, 0).reshape(3, 3)
    placement = Placement("a", Projection((400, 300), tuple(homography.ravel()), (distortion, 0.0)))
    pixels = np.random.default_rng(0).uniform(1, (398, 298), (50, 2))
    assert placement.to_photo(placement.to_plane(pixels)) == pytest.approx(pixels, abs=1e-3)
    assert placement.shows(placement.to_plane(pixels)).all()
    assert not placement.shows(placement.footprint * 1.5 - 0.5 * placement.to_plane([200, 150])).any()
