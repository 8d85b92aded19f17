"""How well photos are grouped into faces and placed on them, on walls that are cut into views with known places.

CRACKGAUGE_DATA=... python benchmarks/faces.py [walls] [real] [shapes] [traps] [close-ups] [--seed 0]
python benchmarks/faces.py speed [--photos 100]

The walls are rendered, and also photos of `cracksight` if it is there. No model runs, since only geometry is scored.
The constants in `maps/` were chosen on rendered walls, `overlaps`, and every second photo of `cracksight` from the
first, which are the ones used here. `speed` times finding the faces of photos of 12 MP, from their stored pictures.
"""

import argparse
import math
import os
import resource
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from crackgauge.maps.faces import find_faces
from crackgauge.maps.mosaic import mosaic_file
from crackgauge.photos.photo import read_photo
from crackgauge.photos.pixels import encode, reduced
from crackgauge.pipeline.results_folder import Origin, ResultsFolder
from crackgauge.registration.transforms import spread_points
from crackgauge.results import PhotoResult
from crackgauge.scale import Scale
from crackgauge.storage import fingerprint_bytes
from crackgauge.synthetic import Optics, concrete
from crackgauge.synthetic.views import camera_view, wall_views

MM_PER_WALL_PX = 0.5
VIEW_SHAPE = (360, 480)


def rendered_wall(rng, rows, columns, view_shape=VIEW_SHAPE):
    """Return concrete that is large enough for a grid of views which overlap by 40%."""
    shape = [round(side * (1 + 0.6 * (count - 1))) for side, count in zip(view_shape, (rows, columns), strict=True)]
    return Optics(jpeg_quality=None).develop(concrete(rng, tuple(shape)), rng)


def real_walls():
    folder = Path(os.environ.get("CRACKGAUGE_DATA", "data")) / "cracksight/images"
    for path in sorted(folder.glob("*"))[::2]:
        rgb = read_photo(path, path.name).rgb
        yield reduced(rgb, max(max(rgb.shape) / 2400, 1))


def store(results, name, rgb, scale=None, element=None, enlargement=1):
    """Store a photo as `measure` would if it found no crack. The photo is `enlargement` times the size of `rgb`."""
    picture, record = encode(rgb, ".jpg", 78), scale and scale.record()
    size_px = (enlargement * rgb.shape[1], enlargement * rgb.shape[0])
    result = PhotoResult(file=name, size_px=size_px, scale=record, element=element)
    results.store(result, {"plain.jpg": picture}, Origin(content=fingerprint_bytes(picture), scale=record))


def typed_scale(view):
    return Scale.uniform(MM_PER_WALL_PX * view.wall_px_per_px, view.rgb.shape[1::-1])


@contextmanager
def stored(pictures, scales=None):
    with tempfile.TemporaryDirectory() as folder:
        results = ResultsFolder(Path(folder))
        for index, rgb in enumerate(pictures):
            store(results, f"{index}.jpg", rgb, (scales or {}).get(index))
        yield results


def faces_of(views, scaled=0):
    with stored([view.rgb for view in views], {scaled: typed_scale(views[scaled])}) as results:
        return find_faces(results)


def errors(face, views, wall_shape):
    """Score a face in millimetres against the truth, after the best shift and turn.

    Returns the worst position's error over the wall's longer side, the worst relative error of a short length, and the
    share of such lengths whose error lies within their 90% interval.
    """
    found, true, stretches, deviations = [], [], [], []
    for name, placement in face.placements.items():
        view = views[int(Path(name).stem)]
        points = spread_points(view.rgb.shape, 6)
        points = points[((view.to_wall(points) > 0) & (view.to_wall(points) < wall_shape[1::-1])).all(axis=1)]
        found.append(placement.to_plane(points) @ [1, 1j])
        true.append(MM_PER_WALL_PX * view.to_wall(points) @ [1, 1j])
        for step in np.eye(2):
            ours = abs(placement.to_plane(points + step) @ [1, 1j] - found[-1])
            stretches.append(ours / abs(MM_PER_WALL_PX * view.to_wall(points + step) @ [1, 1j] - true[-1]) - 1)
            deviations.append(placement.scale.relative_error(points))
    found, true = (np.concatenate(each) - np.concatenate(each).mean() for each in (found, true))
    apart_mm = abs(found * np.exp(1j * np.angle(np.vdot(found, true))) - true)
    stretches = abs(np.concatenate(stretches))
    within = (stretches < 1.645 * np.concatenate(deviations)).mean()
    return apart_mm.max() / (MM_PER_WALL_PX * max(wall_shape)), stretches.max(), within


def report(label, views, wall_shape, scaled=0):
    faces = faces_of(views, scaled)
    face = next(face for face in faces if f"{scaled}.jpg" in face.photos)
    line = f"{label:44} {len(face.photos):2} of {len(views):2} views"
    if face.scale is None:
        print(f"{line}, not flat")
    else:
        position, length, within = errors(face, views, wall_shape)
        print(f"{line}, worst position {position:.2%}, worst length {length:.1%}, {within:.0%} within the interval")


def walls(rng):
    kinds = {
        "cameras": {"distortion": 0.03},
        "cameras, up to 30°": {"tilt_deg": 30},
        "warps": {"is_warped": True, "square_on": 0},
    }
    for rows, columns in (3, 3), (1, 12), (5, 10):
        wall = rendered_wall(rng, rows, columns)
        for kind, options in kinds.items():
            report(f"rendered, {rows} x {columns}, {kind}", wall_views(wall, rows, columns, rng, **options), wall.shape)


def real(rng):
    for index, wall in enumerate(real_walls()):
        side, is_warped = 3 + index % 3, index % 2 == 1
        views = wall_views(
            wall, side, side, rng, is_warped=is_warped, distortion=0.02 * (not is_warped), square_on=side + 1
        )
        report(
            f"cracksight {index}, {side} x {side}, {'warps' if is_warped else 'cameras'}", views, wall.shape, side + 1
        )


def shapes(rng):
    wall = rendered_wall(rng, 1, 6)
    for arc_deg in 10, 20, 40, 80:
        views = wall_views(wall, 1, 6, rng, bend=lambda x, arc_deg=arc_deg: x * math.radians(arc_deg) / VIEW_SHAPE[1])
        report(f"a column, {arc_deg}° in each view", views, wall.shape)
    for angle_deg in 20, 45, 90, -90:
        for offset_px in 60, 140:
            bend = lambda x, a=angle_deg, at=offset_px: (x > at) * math.radians(a)  # noqa: E731
            report(
                f"a corner of {angle_deg}°, {offset_px} px from the middle",
                wall_views(wall, 1, 6, rng, bend=bend),
                wall.shape,
            )


def with_formwork(wall, period_px=120):
    """Return a wall with a regular grid of joints and tie holes."""
    wall = wall.copy()
    wall[::period_px], wall[:, ::period_px], wall[1::period_px], wall[:, 1::period_px] = 60, 60, 90, 90
    for y, x in np.ndindex(wall.shape[0] // (period_px // 2), wall.shape[1] // (period_px // 2)):
        cv2.circle(
            wall, (period_px // 4 + x * period_px // 2, period_px // 4 + y * period_px // 2), 7, (40,) * 3, -1, 16
        )
    return wall


def with_card(wall, share=0.3):
    """Return a wall with a printed card in its middle, which is always the same and covers this share of it."""
    wall, (rows, columns) = wall.copy(), (round(side * share**0.5) for side in wall.shape[:2])
    card = cv2.resize(np.random.default_rng(0).choice(np.uint8([20, 235]), (20, 30)), (columns, rows), interpolation=0)
    wall[(wall.shape[0] - rows) // 2 :, (wall.shape[1] - columns) // 2 :][:rows, :columns] = card[..., None]
    return wall


def traps(rng):
    def smooth(wall):
        return cv2.addWeighted(wall, 0.1, np.full_like(wall, 150), 0.9, 0)

    cases = {
        "formwork": with_formwork,
        "formwork on smooth walls": lambda wall: with_formwork(smooth(wall)),
        "one card": with_card,
        "one card on smooth walls": lambda wall: with_card(smooth(wall)),
    }
    for label, dress in cases.items():
        pictures = [wall_views(dress(rendered_wall(rng, 1, 1)), 1, 1, rng, tilt_deg=8)[0].rgb for _ in range(6)]
        with stored(pictures) as results:
            print(f"six different walls with {label}: {len(find_faces(results))} faces")
    wall = with_formwork(rendered_wall(rng, 3, 3))
    report("one wall with formwork", wall_views(wall, 3, 3, rng), wall.shape)


def close_ups(rng):
    folder = Path(os.environ.get("CRACKGAUGE_DATA", "data")) / "cracksight/images"
    photos = [read_photo(path, path.name).rgb for path in sorted(folder.glob("*"))[::2][:4]]
    for label, wall in [("rendered", rendered_wall(rng, 1, 1, (2400, 3200))), *(("cracksight", rgb) for rgb in photos)]:
        size, shape = np.array(wall.shape[1::-1]), (900, 1200)
        whole = size[0] / shape[1]
        views = [camera_view(wall, size / 2, shape, rng, wall_px_per_px=whole, turn_deg=rng.uniform(-10, 10, 3))]
        for zoom, place in (3, (0.25, 0.3)), (5, (0.7, 0.3)), (8, (0.3, 0.75)), (8, (0.7, 0.7)):
            turn_deg = rng.uniform(-15, 15, 3)
            views.append(camera_view(wall, size * place, shape, rng, wall_px_per_px=whole / zoom, turn_deg=turn_deg))
        report(f"{label}, 3, 5, 8 and 8 times closer", views, wall.shape)


def speed(rng, count):
    columns, shape = max(count // 5, 1), (1000, 1333)
    with tempfile.TemporaryDirectory() as folder:
        results = ResultsFolder(Path(folder))
        for part in range(0, columns, 20):  # a picture of the whole wall would take more memory than mapping it
            wall = rendered_wall(rng, 5, min(columns - part, 20), (500, 667))
            for index, view in enumerate(wall_views(wall, 5, min(columns - part, 20), rng)):
                store(results, f"{part}-{index}.jpg", cv2.resize(view.rgb, shape[::-1]), enlargement=3)
        for label, work in [
            ("finding faces", lambda: find_faces(results)),
            ("again", lambda: find_faces(results)),
            ("mosaics", lambda: [mosaic_file(results, face) for face in find_faces(results)]),
        ]:
            started, used = time.perf_counter(), time.process_time()
            made = work()
            seconds, used = time.perf_counter() - started, time.process_time() - used
            print(
                f"{label}: {len(made)} faces of {count} photos in {seconds:.1f} s, and {used:.1f} s of processor time"
            )
    print(f"peak memory, with rendering: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    parts = {"walls": walls, "real": real, "shapes": shapes, "traps": traps, "close-ups": close_ups}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--photos", type=int, default=100)
    arguments = parser.parse_args()
    for part in arguments.parts:
        random = np.random.default_rng(arguments.seed)
        speed(random, arguments.photos) if part == "speed" else parts[part](random)
