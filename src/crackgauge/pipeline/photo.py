"""One photo: scale, detect, trace, measure, grade."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from crackgauge.detection.bundle import SHIPPED, SPEC_FILE, Bundle
from crackgauge.detection.deciding import DEFAULT_SENSITIVITY
from crackgauge.errors import SettingsError
from crackgauge.geometry import TracedCrack, crack_spacing, polyline_length, trace_cracks
from crackgauge.grading import Scheme, assess, find_scheme
from crackgauge.photos.camera import Camera, read_camera
from crackgauge.photos.pixels import as_rgb, open_photo, upright_rgb
from crackgauge.pipeline.cracks import MeasuredCrack, describe_crack, probe
from crackgauge.results import PhotoResult, ProbeResult
from crackgauge.scale import Scale, ScaleRequest, find_scale, plan_scales
from crackgauge.width import measure_lines, photo_blur_px, smallest_width_px
from crackgauge.width.blur import SHARPEST_PX
from crackgauge.width.rows import mask_row

Point = tuple[float, float]


@dataclass(frozen=True)
class Gauge:
    """What stays the same from photo to photo."""

    bundle: Bundle
    scheme: Scheme
    at: tuple[Point, ...] = ()
    sensitivity: float = DEFAULT_SENSITIVITY

    def __post_init__(self) -> None:
        if not 0 < self.sensitivity < 1:
            raise SettingsError(
                f"The sensitivity lies between 0 and 1, with 0.5 the default, not at {self.sensitivity}."
            )

    def measure(self, rgb: np.ndarray, scale: Scale | None) -> PhotoResult:
        found = self.bundle.find_cracks(rgb, self.sensitivity)
        for polygon in scale.excluded_polygons if scale else ():
            cv2.fillPoly(found, [np.rint(polygon).astype(np.int32)], 0)
        result = self._measure_found(rgb, found, scale)
        probes = tuple(self._with_regressor(probed, found, scale) for probed in result.probes)
        return replace(result, probes=probes)

    def _measure_found(self, rgb: np.ndarray, found: np.ndarray, scale: Scale | None) -> PhotoResult:
        spec = self.bundle.spec
        traced = [crack for crack in trace_cracks(found) if _length_px(crack) >= spec.deciding.min_length_px]
        series = iter(measure_lines(rgb, [branch for crack in traced for branch in crack.branches]))
        cracks = [
            MeasuredCrack(crack, list(islice(series, len(crack.branches))), _confidence(crack, found))
            for crack in traced
        ]
        described = [describe_crack(number, crack, scale, self.scheme) for number, crack in enumerate(cracks, 1)]
        results = tuple(result for result, _ in described)
        reported = np.zeros(found.shape, np.uint8)
        cv2.fillPoly(reported, [outline for crack in traced for outline in crack.outlines], 1)

        blur_px = photo_blur_px(rgb)
        reduction = max(found.shape) / spec.tiling.resize_px if spec.tiling.resize_px else 1  # that the network saw
        smallest_px = float(smallest_width_px(max(blur_px, SHARPEST_PX * reduction)))
        smallest_mm = smallest_px * scale.coarsest_mm_per_px if scale else None
        verdict = assess(self.scheme, [grade for _, grade in described if grade], smallest_mm)
        return PhotoResult(
            size_px=(found.shape[1], found.shape[0]),
            mm_per_px=scale.mm_per_px if scale else None,
            scale=scale.record() if scale else None,
            model=self.bundle.name,
            scheme=self.scheme.title if scale else None,
            verdict=verdict.label,
            verdict_reason=verdict.reason,
            verdict_borderline=verdict.borderline,
            blur_px=blur_px,
            smallest_width_px=smallest_px,
            smallest_width_mm=smallest_mm,
            spacing_px=crack_spacing([crack.lines_px for crack in cracks]),
            spacing_mm=crack_spacing([lines for crack in cracks if (lines := crack.lines_mm(scale))]),
            length_per_area_per_px=sum(crack.length_px for crack in results) / found.size,
            length_per_area_per_mm=sum(crack.length_mm or 0 for crack in results) / scale.covered_area_mm2
            if scale
            else None,
            mask=reported.view(bool),
            cracks=results,
            probes=tuple(probe(x, y, cracks, scale) for x, y in self.at),
        )

    def _with_regressor(self, probed: ProbeResult, mask: np.ndarray, scale: Scale | None) -> ProbeResult:
        spec, point = self.bundle.spec.regressor, [(probed.x, probed.y)]
        is_inside = 0 <= round(probed.y) < mask.shape[0] and 0 <= round(probed.x) < mask.shape[1]
        if spec is None or scale is None or not is_inside or not scale.covers(point)[0]:
            return probed
        stretch = 1 / (scale.mm_per_px_across(point, [(0, 1)])[0] * spec.px_per_mm)
        row = mask_row(mask, probed.x, probed.y, spec.row_px, stretch)
        return replace(probed, regressor_width_mm=max(self.bundle.regressor(row[None]).item(), 0.0))


def _length_px(crack: TracedCrack) -> float:
    return sum(polyline_length(branch.points) for branch in crack.branches)


def _confidence(crack: TracedCrack, found: np.ndarray) -> float:
    """That of its surest piece."""
    x, y = np.concatenate(crack.outlines).reshape(-1, 2).T
    return round(float(found[y, x].max()) / 255, 2)


@lru_cache(maxsize=2)
def _bundle(folder: Path, written_ns: int | None) -> Bundle:
    return Bundle(folder)


def measure(
    photo: str | os.PathLike | np.ndarray,
    mm_per_px: float | None = None,
    *,
    at: Sequence[Point] = (),
    model: str | os.PathLike | None = None,
    scale: ScaleRequest | None = None,
    scheme: str | None = None,
    limits: str | Sequence[float] | None = None,
    sensitivity: float = DEFAULT_SENSITIVITY,
) -> PhotoResult:
    """Finds and measures the cracks in a photo, given as a path or as an RGB or grey array.

    The scale is `mm_per_px`, any other source that `scale` names, or a printed marker in the photo; with none, the
    result is in pixels. `at` lists (x, y) points to probe, and `model` is a bundle's folder. `scheme` or `limits` (in
    millimetres) chooses the grading. A `sensitivity` towards 1 reports more doubtful cracks. Raises a
    `CrackgaugeError` that names the cause of any fault.
    """
    folder = Path(model or SHIPPED).resolve()
    spec = folder / SPEC_FILE
    bundle = _bundle(folder, spec.stat().st_mtime_ns if spec.exists() else None)
    request = scale or ScaleRequest()
    if mm_per_px is not None:
        request = replace(request, mm_per_px=mm_per_px)
    if isinstance(photo, np.ndarray):
        name, rgb = None, as_rgb(photo)
        camera = Camera(rgb.shape[1], rgb.shape[0])
    else:
        name = Path(photo).name
        with open_photo(Path(photo), name) as image:
            camera, rgb = read_camera(image), upright_rgb(image, name)
    (plan,) = plan_scales(request, {name or "the photo": camera}).by_photo.values()
    gauge = Gauge(bundle, find_scheme(scheme, limits), tuple(at), sensitivity)
    return replace(gauge.measure(rgb, find_scale(plan, rgb, camera)), file=name)
