"""Finds, measures and grades the cracks in one photo, without writing any file."""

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
from crackgauge.pipeline.analysis import Detection, PhotoAnalysis, Point
from crackgauge.results import PhotoResult, ProbeResult
from crackgauge.scale import Scale, ScaleRequest, photo_scale, plan_scales
from crackgauge.threads import one_blas_thread
from crackgauge.width.rows import mask_row

# Stored results are reused only by the same version of the method. It must rise with any change to a photo's result;
# tests/pipeline/test_known_outputs.py checks that, and raises it when it is run as a script.
METHOD_VERSION = 4


@dataclass(frozen=True)
class Measurer:
    """Measures photos with one model and one set of options.

    Attributes:
        bundle: The model bundle, which holds the trained network and its settings.
        scheme: The grading scheme for photos whose structural element (pier, deck) has none of its own.
        at: Pixels (x, y) at which to measure the width in every photo.
        sensitivity: From 0 to 1. A higher one lowers the confidence that a crack needs to be graded or listed.
        element_schemes: The grading schemes of structural elements, by `element_key`.
    """

    bundle: Bundle
    scheme: Scheme
    at: tuple[Point, ...] = ()
    sensitivity: float = DEFAULT_SENSITIVITY
    element_schemes: Mapping[str, Scheme] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not 0 < self.sensitivity < 1:
            raise SettingsError(
                f"The sensitivity lies between 0 and 1, with 0.5 the default, not at {self.sensitivity}."
            )

    def scheme_of(self, element: str | None) -> Scheme:
        """Return the grading scheme for this structural element (pier, deck), or else the default scheme."""
        return scheme_of(element, self.element_schemes, self.scheme)

    def detect(self, photo: Photo) -> Detection:
        """Run the segmentation model on a photo, and return the crack pixels that it finds."""
        return Detection.by(self.bundle, photo, self.sensitivity)

    def measure(self, photo: Photo | np.ndarray, scale: Scale | None) -> PhotoResult:
        """Detect, measure and grade the cracks in a photo. Without a scale the result is in pixels."""
        photo = photo if isinstance(photo, Photo) else Photo.of_array(photo)
        return self.conclude(PhotoAnalysis(photo, self.detect(photo), scale))

    def conclude(
        self, analysis: PhotoAnalysis, element: str | None = None, corrections: Corrections | None = None
    ) -> PhotoResult:
        """Apply a reviewer's corrections to an analysed photo, grade its cracks, and return its complete result.

        `element` is the structural element (pier, deck) that the photo shows, which selects the grading scheme.
        """
        draft = analysis.draft(self.scheme_of(element), self.at, corrections)
        result = draft.completed()
        probes = tuple(self._with_regressor(probed, np.asarray(result.mask), draft.scale) for probed in result.probes)
        return replace(result, element=element, probes=probes)

    def _with_regressor(self, probed: ProbeResult, mask: np.ndarray, scale: Scale | None) -> ProbeResult:
        """Return `probed` with the width that the model bundle's regressor predicts from a row of the crack mask.

        This is the method of Rao et al. (2022). Without a regressor or a scale there, `probed` is returned unchanged.
        """
        spec, point = self.bundle.spec.regressor, [(probed.x, probed.y)]
        is_inside = 0 <= round(probed.y) < mask.shape[0] and 0 <= round(probed.x) < mask.shape[1]
        if spec is None or scale is None or not is_inside or not scale.covers(point)[0]:
            return probed
        stretch = 1 / (scale.mm_per_px_across(point, [(0, 1)])[0] * spec.px_per_mm)
        row = mask_row(mask.view(np.uint8), probed.x, probed.y, spec.row_px, stretch)
        return replace(probed, regressor_width_mm=max(self.bundle.regressor(row[None]).item(), 0.0))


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
    """Find, measure and grade the cracks in a photo.

    Args:
        photo: A path, or an RGB or grey array.
        mm_per_px: The millimetres that one pixel spans. Without it the scale comes from `scale`, a printed marker or a
            GeoTIFF's georeference. With none of these, the result is in pixels.
        at: Pixels (x, y) at which to probe the width.
        model: The folder of a model bundle, as training exports it. The default is the shipped model.
        scale: Any other source of scale.
        scheme: The name of a grading scheme. The default is "aashto-reinforced".
        limits: Your own width limits in place of a scheme, in millimetres or as text with a unit.
        sensitivity: From 0 to 1. A higher one lowers the confidence that a crack needs to be graded or listed.

    Returns:
        The graded `cracks`, the doubtful detections (`candidates`) for a person to check, and the photo's verdict.

    Raises:
        CrackgaugeError: The photo, the scale, the model or an option cannot be used. The message names the cause.
    """
    folder = Path(model or SHIPPED).resolve()
    spec = folder / SPEC_FILE
    bundle = _bundle(folder, spec.stat().st_mtime_ns if spec.exists() else None)
    request = scale or ScaleRequest()
    if mm_per_px is not None:
        request = replace(request, mm_per_px=mm_per_px)
    if isinstance(photo, np.ndarray):
        name, loaded = "", Photo.of_array(photo)
    else:
        name = Path(photo).name
        loaded = read_photo(Path(photo), name)
    plans = plan_scales(request, {name or "the photo": loaded.camera})
    (plan,), element = plans.by_photo.values(), next(iter(plans.elements.values()), None)
    measurer = Measurer(bundle, find_scheme(scheme, limits), tuple(at), sensitivity)
    return replace(measurer.measure(loaded, photo_scale(plan, loaded)), file=name, element=element)
