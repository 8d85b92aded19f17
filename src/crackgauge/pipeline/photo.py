"""One photo: scale, detect, trace, measure, grade."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from crackgauge.corrections.log import Corrections
from crackgauge.detection.bundle import SHIPPED, SPEC_FILE, Bundle
from crackgauge.detection.spec import DEFAULT_SENSITIVITY
from crackgauge.errors import SettingsError
from crackgauge.grading import Scheme, find_scheme, scheme_of
from crackgauge.photos.photo import Photo, read_photo
from crackgauge.pipeline.finding import Finding
from crackgauge.pipeline.probes import with_regressor
from crackgauge.pipeline.survey import Point, Survey
from crackgauge.results import PhotoResult
from crackgauge.scale import Scale, ScalePlan, ScaleRequest, find_scale, plan_scales
from crackgauge.scale.ground import ground_scale
from crackgauge.threads import one_blas_thread


@dataclass(frozen=True)
class Gauge:
    """What stays the same from photo to photo."""

    bundle: Bundle
    scheme: Scheme
    at: tuple[Point, ...] = ()
    sensitivity: float = DEFAULT_SENSITIVITY
    element_schemes: Mapping[str, Scheme] = field(default_factory=dict)  # by `element_key`

    def __post_init__(self) -> None:
        if not 0 < self.sensitivity < 1:
            raise SettingsError(
                f"The sensitivity lies between 0 and 1, with 0.5 the default, not at {self.sensitivity}."
            )

    def scheme_of(self, element: str | None) -> Scheme:
        return scheme_of(element, self.element_schemes, self.scheme)

    def find(self, photo: Photo) -> Finding:
        return Finding.by(self.bundle, photo, self.sensitivity)

    def measure(self, photo: Photo | np.ndarray, scale: Scale | None) -> PhotoResult:
        photo = photo if isinstance(photo, Photo) else Photo.of_array(photo)
        return self.conclude(Survey(photo, self.find(photo), scale))

    def conclude(
        self, survey: Survey, element: str | None = None, corrections: Corrections | None = None
    ) -> PhotoResult:
        outcome = survey.outcome(self.scheme_of(element), self.at, corrections)
        result = outcome.completed()
        mask = np.asarray(result.mask)
        probes = tuple(with_regressor(probed, self.bundle, mask, outcome.scale) for probed in result.probes)
        return replace(result, element=element, probes=probes)


def photo_scale(plan: ScalePlan, photo: Photo) -> Scale | None:
    return find_scale(plan, photo.rgb, photo.camera, ground_scale(photo))


@lru_cache(maxsize=2)
def _bundle(folder: Path, written_ns: int | None) -> Bundle:
    return Bundle(folder)


@one_blas_thread()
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

    The scale is `mm_per_px`, any other source that `scale` names, a printed marker or a GeoTIFF's own; with none,
    the result is in pixels. `at` lists (x, y) points to probe, and `model` is a bundle's folder. `scheme` or `limits`
    (in millimetres) chooses the grading. A `sensitivity` towards 1 reports more doubtful cracks. Raises a
    `CrackgaugeError` that names the cause of any fault.
    """
    folder = Path(model or SHIPPED).resolve()
    spec = folder / SPEC_FILE
    bundle = _bundle(folder, spec.stat().st_mtime_ns if spec.exists() else None)
    request = scale or ScaleRequest()
    if mm_per_px is not None:
        request = replace(request, mm_per_px=mm_per_px)
    if isinstance(photo, np.ndarray):
        name, loaded = None, Photo.of_array(photo)
    else:
        name = Path(photo).name
        loaded = read_photo(Path(photo), name)
    plans = plan_scales(request, {name or "the photo": loaded.camera})
    (plan,), element = plans.by_photo.values(), next(iter(plans.elements.values()), None)
    gauge = Gauge(bundle, find_scheme(scheme, limits), tuple(at), sensitivity)
    return replace(gauge.measure(loaded, photo_scale(plan, loaded)), file=name, element=element)
