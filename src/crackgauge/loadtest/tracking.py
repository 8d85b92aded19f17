"""The first pass over a load test: detects cracks in a few frames, and joins them into one path for each crack.

Each stretch of a path stays where it was first detected, when the crack was thinnest.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from crackgauge.errors import SettingsError
from crackgauge.geometry import polyline_length, trace_cracks
from crackgauge.geometry.polyline import runs
from crackgauge.loadtest.footage import Frame, FrameSelection, Moment
from crackgauge.loadtest.motion import SurfaceMotion
from crackgauge.loadtest.paths import (
    CONFIRMED,
    DETECTIONS,
    FIRST_DETECTION,
    GRADED,
    POINT_SPACING_PX,
    SURE_OPENING_PX,
    WIDEST,
    courses,
    evenly,
)
from crackgauge.pipeline.measurer import Measurer
from crackgauge.registration.displacement import across
from crackgauge.registration.transforms import apply, as_square, closest
from crackgauge.scale.model import Polygon

_FLANK_PX = 4
_SMOOTHING_POINTS, _FEWEST_POINTS = 15, 5
# A crack must be darker than its darker flank by a share that rises with the mask's width, between these values.
_WIDTHS_PX, _DEPTHS = (8, 20), (0.02, 0.25)

_SAME_CRACK_PX = 10  # a line this near a crack's edge is the same crack
_JOINING_GAP_PX, _JOINING_COSINE, _STRAY_END_PX = 40, 0.4, 40
_SHORTEST_PIECE_PX, _SHORTEST_CRACK_PX = 6, 40
_DETECTIONS_TO_CONFIRM = 2  # a line that is not seen again within this many detections, and has not parted, is dropped
_DRIFT_REACH_PX, _DRIFT_ROUNDS, _DRIFT_MISFIT_PX = 60, 7, 3

# The network runs on about this many frames, and on at least one in every `_LONGEST_PAUSE`.
_DETECTIONS, _LONGEST_PAUSE = 10, 24
# It also runs as soon as the specimen has deformed by this factor more, so that a sudden crack is seen while thin.
_DEFORMATION_STEP, _DEFORMATION_NOISE_PX = 2, 1.0


def _detect_centrelines(
    rgb: np.ndarray, grey: np.ndarray, measurer: Measurer, excluded: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Return the centrelines that the network finds outside `excluded`, as rows of (x, y, rough width, is graded)."""
    detected = measurer.bundle.detect(np.ascontiguousarray(rgb), measurer.sensitivity)
    confidence, lines = detected.confidence.copy(), []
    for polygon in excluded:
        cv2.fillPoly(confidence, [np.rint(polygon).astype(np.int32)], 0)
    for crack in trace_cracks(confidence):
        x, y = np.concatenate(crack.outlines).reshape(-1, 2).T
        is_graded = confidence[y, x].max() >= detected.graded_from
        for branch in crack.branches:
            columns = np.broadcast_arrays(*branch.points.T, branch.mask_width_px, is_graded)
            lines.append(evenly(np.column_stack(columns)))
    return [stretch for line in lines for stretch in _between_surfaces(line, grey)]


def _between_surfaces(line: np.ndarray, grey: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a line's stretches that are darker than both flanks. A mask may spill onto a dark backdrop."""
    reach_px = line[:, 2:3] / 2 + _FLANK_PX
    offsets_px = np.hstack([-reach_px, reach_px, np.broadcast_to([-1, 0, 1], (len(line), 3))])
    samples = line[:, None, :2] + offsets_px[..., None] * across(courses(line[:, :2], np.arange(len(line))))[:, None]
    values = cv2.remap(grey, samples.astype(np.float32), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    values = cv2.blur(values.astype(np.float32), (1, _SMOOTHING_POINTS))
    depth = 1 - values[:, 2:].min(axis=1) / (values[:, :2].min(axis=1) + 1e-3)
    is_crack = depth > np.interp(line[:, 2], _WIDTHS_PX, _DEPTHS)
    return (line[run] for run in runs(is_crack) if run.stop - run.start >= _FEWEST_POINTS)


class CrackPaths:
    """Joins the centrelines that are detected in many frames into one unbranched path for each crack."""

    def __init__(self) -> None:
        self._paths: list[np.ndarray] = []
        self._detection = -1

    def add(self, lines: Sequence[np.ndarray], motion: SurfaceMotion) -> None:
        """Merge one frame's detected centrelines into the paths. `motion` must have followed that frame already."""
        self._detection += 1
        self._drop_unconfirmed(_DETECTIONS_TO_CONFIRM)
        if not lines:
            return
        seen = np.vstack(lines)
        self._follow_textureless_cracks(seen[:, :2], motion)
        known = [motion.carry_line(path[:, :2]) for path in self._paths]
        for path, now in zip(self._paths, known, strict=True):
            distance, index = closest(now, seen[:, :2])
            is_seen = distance < _SAME_CRACK_PX + seen[index, 2] / 2
            path[:, DETECTIONS] += is_seen
            path[is_seen, CONFIRMED] = 1
            path[is_seen & (seen[index, 3] > 0), GRADED] = 1
            path[:, WIDEST] = np.maximum(path[:, WIDEST], seen[index, 2] * is_seen)
        for line in lines:
            if stretches := _new_stretches(line, known):
                material = motion.carry_line(line[:, :2], float(line[:, 2].max()), now=True)
                # Sides that move apart confirm a line only far from known cracks, whose opening would look the same.
                has_parted = len(line[stretches[0]]) == len(line) and motion.parting_px(material) > SURE_OPENING_PX
                columns = np.broadcast_arrays(
                    *material.T, self._detection, line[:, 2], 1, line[:, 2], has_parted, line[:, 3]
                )
                rows = np.column_stack(columns)
                self._paths += [rows[stretch] for stretch in stretches]
                known += [line[stretch, :2] for stretch in stretches]
        self._paths = _joined(self._paths)

    def material_points(self, points: np.ndarray, motion: SurfaceMotion) -> np.ndarray:
        """Map pixels of the present frame back to the first. A point in or beside a crack snaps to the crack's path."""
        material = apply(motion.maps_near(points, points, now=True), points) if len(points) else points
        best_px = np.full(len(points), float(_SAME_CRACK_PX))
        for path in self._paths if len(points) else ():
            distance, index = closest(points, motion.carry_line(path[:, :2]))
            beyond_lip_px = distance - path[index, WIDEST] / 2
            material[beyond_lip_px < best_px] = path[index, :2][beyond_lip_px < best_px]
            best_px = np.minimum(best_px, beyond_lip_px)
        return material

    def finished(self) -> list[np.ndarray]:
        """Return the confirmed paths, with the `DETECTIONS` column turned into a share of all the network's runs."""
        self._drop_unconfirmed(0)
        for path in self._paths:
            path[:, DETECTIONS] /= self._detection + 1
        return [path for path in self._paths if polyline_length(path[:, :2]) >= _SHORTEST_CRACK_PX]

    def _drop_unconfirmed(self, patience: int) -> None:
        """Trim off each path's ends that are still unconfirmed `patience` runs of the network after they appeared."""
        sure = [
            np.flatnonzero((path[:, CONFIRMED] > 0) | (path[:, FIRST_DETECTION] >= self._detection - patience))
            for path in self._paths
        ]
        self._paths = [
            path[kept[0] : kept[-1] + 1] for path, kept in zip(self._paths, sure, strict=True) if len(kept) > 1
        ]

    def _follow_textureless_cracks(self, seen: np.ndarray, motion: SurfaceMotion) -> None:
        """Shift and turn the paths on a surface without texture until they lie on the detected lines."""
        bare = [path[:, :2] for path in self._paths if motion.is_textureless(path[:, :2])]
        before = motion.drift
        for round_ in range(_DRIFT_ROUNDS * bool(bare)):
            lines = [motion.carry_line(path) for path in bare]
            points = np.vstack(lines)
            normals = np.vstack([across(courses(line, np.arange(len(line)))) for line in lines])
            distance, index = closest(points, seen)
            is_paired = distance < min(_DRIFT_REACH_PX, 2.5 * np.median(distance) + 2)
            if is_paired.mean() < 0.5 or (round_ == _DRIFT_ROUNDS - 1 and np.median(distance) > _DRIFT_MISFIT_PX):
                motion.drift = before  # these are other cracks
                return
            centre, normals = points[is_paired].mean(axis=0), normals[is_paired]
            turning = (across(points[is_paired] - centre) * normals).sum(axis=1) / _DRIFT_REACH_PX
            effects = np.column_stack([normals, turning])
            misses = ((seen[index] - points)[is_paired] * normals).sum(axis=1)
            # Damped, because a straight or short crack cannot show that it slid along itself.
            *shift, turn = np.linalg.solve(effects.T @ effects + np.eye(3), effects.T @ misses)
            cosine, sine = np.cos(turn / _DRIFT_REACH_PX), np.sin(turn / _DRIFT_REACH_PX)
            linear = np.array([[cosine, -sine], [sine, cosine]])
            motion.drift = np.column_stack([linear, centre - linear @ centre + shift]) @ as_square(motion.drift)


def _new_stretches(line: np.ndarray, known: list[np.ndarray]) -> list[slice]:
    """Return the parts of a detected line that lie on no known crack, each continued until it meets one."""
    if not known:
        return [slice(None)]
    distance, index = closest(line[:, :2], np.vstack(known))
    owner = np.repeat(np.arange(len(known)), [len(path) for path in known])[index]
    stretches = []
    for run in runs(distance >= _SAME_CRACK_PX + line[:, 2] / 2):
        start, stop = run.start, run.stop
        is_detour = start > 0 and stop < len(line) and owner[start - 1] == owner[stop]
        if is_detour or (stop - start) * POINT_SPACING_PX < _SHORTEST_PIECE_PX:
            continue
        while start > 0 and POINT_SPACING_PX < distance[start - 1] < distance[start] - 0.5:
            start -= 1
        while stop < len(line) and POINT_SPACING_PX < distance[stop] < distance[stop - 1] - 0.5:
            stop += 1
        stretches.append(slice(start, stop))
    return stretches


def _joined(paths: list[np.ndarray]) -> list[np.ndarray]:
    """Join the paths whose ends face each other, nearest first."""
    while len(paths) > 1:
        ends = np.array([path[[0, -1], :2] for path in paths]).reshape(-1, 2)
        near = np.argwhere(np.linalg.norm(ends[:, None] - ends, axis=2) < _JOINING_GAP_PX + _STRAY_END_PX).tolist()
        joints = [
            (*joint, a // 2, b // 2)
            for a, b in near
            if a // 2 < b // 2
            and (joint := _joint(paths[a // 2][:: 1 if a % 2 else -1], paths[b // 2][:: -1 if b % 2 else 1]))
        ]
        if not joints:
            break
        _, whole, kept, gone = min(joints, key=lambda joint: joint[0])
        paths = [evenly(whole) if index == kept else path for index, path in enumerate(paths) if index != gone]
    return paths


def _joint(before: np.ndarray, after: np.ndarray) -> tuple[float, np.ndarray] | None:
    """Return the gap and the joined path if one path continues the other. A tip that strays is cut off."""
    stray = _STRAY_END_PX // POINT_SPACING_PX
    first = max(len(before) - stray, len(before) // 2)
    gaps_px = np.linalg.norm(before[first:, None, :2] - after[: min(stray, len(after) // 2), :2], axis=2)
    last, begin = np.unravel_index(gaps_px.argmin(), gaps_px.shape)
    before, after, gap_px = before[: first + last + 1], after[begin:], float(gaps_px.min())
    leaving, entering = courses(before[:, :2], np.array([len(before) - 1]))[0], courses(after[:, :2], np.array([0]))[0]
    is_ahead = gap_px < _SAME_CRACK_PX or leaving @ (after[0, :2] - before[-1, :2]) > _JOINING_COSINE * gap_px
    is_joint = gap_px < _JOINING_GAP_PX and is_ahead and leaving @ entering > _JOINING_COSINE
    return (gap_px, np.vstack([before, after])) if is_joint else None


@dataclass(frozen=True)
class TrackedCracks:
    """The cracks' paths and the user's gauges, as pixels of the measured region in a load test's first frame."""

    paths: list[np.ndarray]
    gauges: np.ndarray  # the user's gauges
    detected_in: np.ndarray  # the indices of the frames that the network saw
    drifts: np.ndarray  # `SurfaceMotion.drift` at each of them
    frame_count: int

    def as_arrays(self) -> dict[str, Any]:
        """Return the fields as named arrays, for `np.savez`."""
        return (
            vars(self) | {"paths": np.array(len(self.paths))} | {f"path{n}": path for n, path in enumerate(self.paths)}
        )

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> "TrackedCracks":
        """Read what `as_arrays` gave."""
        paths = [arrays[f"path{n}"] for n in range(arrays["paths"])]
        return cls(paths, arrays["gauges"], arrays["detected_in"], arrays["drifts"], int(arrays["frame_count"]))


def track_cracks(
    frames: Iterable[Frame],
    expected: int,
    selection: FrameSelection,
    measurer: Measurer,
    at_frame: Moment | None = None,
    excluded: Sequence[Polygon] = (),
) -> TrackedCracks:
    """Follow the surface through every frame, and find the cracks' paths with the network in a few of them.

    Args:
        frames: The selected frames, not yet cropped to the region.
        expected: About how many there are, or 0 if that is unknown.
        selection: Gives the region to measure.
        measurer: Gives the model, its sensitivity, and the user's gauges (`at`).
        at_frame: The frame in which the gauges were picked. The default is the first.
        excluded: Polygons of the first frame, such as a marker, in which no crack is reported.
    """
    paths, motion, gauges = CrackPaths(), None, None
    detected_in: list[int] = []
    drifts = []
    pause = int(np.clip(expected // _DETECTIONS, 1, _LONGEST_PAUSE)) if expected else _LONGEST_PAUSE // 4
    most_deformation_px, next_detection = 0.0, 0

    def detect(index: int, rgb: np.ndarray, grey: np.ndarray, motion: SurfaceMotion) -> None:
        cards = [np.array(polygon) - selection.corner for polygon in excluded]
        paths.add(
            _detect_centrelines(rgb, grey, measurer, [apply(motion.maps_near(card, card), card) for card in cards]),
            motion,
        )
        detected_in.append(index)
        drifts.append(motion.drift)

    for index, (info, whole) in enumerate(frames):
        if whole is None:
            continue
        rgb, latest = selection.cropped(whole), index
        grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
        if motion is None:
            motion, picked = SurfaceMotion(grey), _in_region(measurer.at, selection, grey.shape)
        else:
            motion.follow(grey)
        order = 0 if at_frame is None else at_frame.compare(info.number, info.time_s)
        if not index and order > 0:
            raise SettingsError(f"--at-frame ({at_frame}) lies before the first frame measured, frame {info.number}.")
        is_gauged = gauges is None and order >= 0
        deformation_px = motion.deformation_px
        is_deformed = deformation_px > _DEFORMATION_STEP * most_deformation_px + _DEFORMATION_NOISE_PX
        if index >= next_detection or is_deformed or is_gauged:
            detect(index, rgb, grey, motion)
            most_deformation_px = deformation_px if is_deformed else most_deformation_px
            next_detection = index + pause
        if is_gauged:
            gauges = paths.material_points(picked, motion) if index else picked
    if motion is None or gauges is None:
        raise SettingsError(f"--at-frame ({at_frame}) lies after the last frame measured.")
    if detected_in[-1] != latest:
        detect(latest, rgb, grey, motion)
    return TrackedCracks(paths.finished(), gauges, np.array(detected_in), np.array(drifts), index + 1)


def _in_region(points: Sequence[tuple[float, float]], selection: FrameSelection, shape: tuple[int, ...]) -> np.ndarray:
    """Convert the user's gauges to the region's pixels, and refuse any that lie outside it."""
    inside = np.reshape(points, (-1, 2)) - selection.corner
    for (x, y), point in zip(points, inside, strict=True):
        if (point < 0).any() or (point >= shape[::-1]).any():
            where = "--region" if selection.region else f"the frames, which are {shape[1]} x {shape[0]} px when upright"
            raise SettingsError(f"--at {x:g},{y:g} lies outside {where}.")
    return inside.astype(float)
