"""Turns the crack pixels that a model found in one photo into its result: trace, measure, correct and grade."""

import base64
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from crackgauge.corrections import Exclusion, Reading
from crackgauge.corrections.kinds import HandScale
from crackgauge.corrections.log import Corrections, Effect
from crackgauge.cracks import MeasuredCrack, describe_cracks, lines_on_surface, probe
from crackgauge.detection.bundle import Bundle
from crackgauge.detection.postprocess import CrackMap
from crackgauge.errors import ScaleError
from crackgauge.geometry import TracedCrack, crack_spacing, trace_cracks
from crackgauge.grading import Scheme, grade_photo
from crackgauge.photos.photo import Photo
from crackgauge.photos.quality import SHARPEST_PX, assess_quality, smallest_width_px
from crackgauge.results import CrackResult, PhotoResult, ReadingResult
from crackgauge.scale import Scale
from crackgauge.threads import one_blas_thread
from crackgauge.width import measure_cracks, summarise

if TYPE_CHECKING:
    from crackgauge.corrections.applying import Corrector

Point = tuple[float, float]
FOUND_AFTER_REVIEW, GRADED_BY_READING = "found_after_review", "graded_by_reading"
_AREA_SAMPLES_A_SIDE = 300


@dataclass(frozen=True, eq=False)
class Detection:
    """The crack pixels that a model found in one photo. It is stored, so that measuring again needs no model.

    Attributes:
        model: The name of the model bundle.
        min_length_px: Shorter cracks are dropped.
        reduction: How many times smaller than its real size the network saw the photo.
        pixels: The crack pixels, as ascending indices into the flattened photo.
        confidence: The confidence of each of those pixels, from 1 to 255.
        graded_from: The least confidence that is graded. Pixels below it belong to candidates (doubtful cracks).
        sensitivity: The sensitivity that it was detected with, if that is known.
        sure_from: The least confidence of a sure crack. A less confident crack becomes a candidate if it is clearly
            wider than every sure one.
    """

    model: str
    min_length_px: int
    reduction: float
    pixels: np.ndarray
    confidence: np.ndarray
    graded_from: int = 1
    sensitivity: float | None = None
    sure_from: int = 1

    @classmethod
    def by(cls, bundle: Bundle, photo: Photo, sensitivity: float) -> "Detection":
        """Run a model bundle on a photo, and return the crack pixels that it finds."""
        return cls.of(bundle.detect(photo.rgb, sensitivity), bundle, photo, sensitivity)

    @classmethod
    def of(cls, found: CrackMap, bundle: Bundle, photo: Photo, sensitivity: float) -> "Detection":
        """Build a detection from `found`, the map that a model bundle already made of the photo at `sensitivity`."""
        spec, pixels = bundle.spec, np.flatnonzero(found.confidence > 0)
        if photo.no_data is not None:
            pixels = pixels[~photo.no_data.ravel()[pixels]]
        reduction = max(photo.rgb.shape) / spec.tiling.resize_px if spec.tiling.resize_px else 1
        confidence, min_length_px = found.confidence.ravel()[pixels], spec.deciding.min_length_px
        return cls(
            bundle.name, min_length_px, reduction, pixels, confidence, found.graded_from, sensitivity, found.sure_from
        )

    def tier_map(self, shape: tuple[int, ...], candidates: bool) -> np.ndarray | None:
        """Return an image of the confidence of the candidates (doubtful cracks), or else of the graded cracks.

        `candidates` chooses which. Return None if the detection has no such pixels.
        """
        chosen = (self.confidence < self.graded_from) == candidates
        if not chosen.any():
            return None
        found = np.zeros(shape[:2], np.uint8)
        found.ravel()[self.pixels[chosen]] = self.confidence[chosen]
        return found

    def is_same_as(self, other: "Detection") -> bool:
        """Return whether two detections have the same pixels, confidences and confidence thresholds."""
        return (
            (self.graded_from, self.sure_from) == (other.graded_from, other.sure_from)
            and np.array_equal(self.pixels, other.pixels)
            and np.array_equal(self.confidence, other.confidence)
        )

    def record(self) -> dict[str, Any]:
        """Return the detection as it is stored in JSON, with its arrays compressed."""
        steps = np.diff(self.pixels, prepend=0).astype("<u4")
        return vars(self) | {"pixels": _packed(steps), "confidence": _packed(self.confidence)}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Detection":
        """Rebuild a detection from its stored JSON. In a record without `graded_from`, every crack is graded."""
        known = {part.name: record[part.name] for part in fields(cls) if part.name in record}
        known["pixels"] = _unpacked(record["pixels"], "<u4").cumsum(dtype=np.intp)
        known["confidence"] = _unpacked(record["confidence"], "u1")
        return cls(**known)


def _packed(values: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(values.tobytes(), 3)).decode()


def _unpacked(text: str, dtype: str) -> np.ndarray:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype)


@dataclass(frozen=True)
class DraftResult:
    """A photo's result without its mask and crack spacing, which are too slow to compute after every correction.

    Attributes:
        result: The graded result.
        cracks: The cracks and candidates that it describes.
        scale: The scale after corrections.
    """

    result: PhotoResult
    cracks: Sequence[MeasuredCrack]
    scale: Scale | None

    def completed(self) -> PhotoResult:
        """Return the result with its mask and crack spacing added. Both leave out the candidates (doubtful cracks)."""
        graded = [crack for crack in self.cracks if not crack.is_candidate]
        mask = np.zeros(self.result.size_px[::-1], np.uint8)
        for crack in graded:  # drawn in one call, two that overlap would cancel out
            cv2.fillPoly(mask, crack.traced.outlines, 1)
        spacing_px = spacing_mm = crack_spacing([crack.lines_px for crack in graded])
        if self.scale is None or self.scale.is_uniform:
            spacing_mm = spacing_px * self.scale.mm_per_px if self.scale and spacing_px else None
        else:
            spacing_mm = crack_spacing(list(filter(None, lines_on_surface(graded, self.scale))))
        return replace(self.result, mask=mask.view(bool), spacing_px=spacing_px, spacing_mm=spacing_mm)


class PhotoAnalysis:
    """Traces and measures one photo's detected cracks once, and then grades them under any corrections and scheme.

    Args:
        photo: The photo, whose grey values give the widths.
        detection: What a model found in it.
        scale: The photo's scale before any correction.
    """

    @one_blas_thread()
    def __init__(self, photo: Photo, detection: Detection, scale: Scale | None) -> None:
        self.photo, self.detection, self.scale = photo, detection, scale
        self.quality = assess_quality(photo.rgb, photo.no_data)
        # Graded cracks and candidates are traced apart, so that a candidate never becomes a graded crack's branch.
        graded, candidates = self._measure_tier(is_candidate=False), self._measure_tier(is_candidate=True)
        if doubted := _too_wide_for_their_confidence(graded, detection.sure_from):
            candidates = sorted([*doubted, *candidates], key=lambda crack: -crack.traced.length_px)
            graded = [crack for crack in graded if crack not in doubted]
        self.cracks = [
            replace(crack, number=number, confidence=round(crack.confidence, 2), is_candidate=number > len(graded))
            for number, crack in enumerate(graded + candidates, 1)
        ]
        self._described: dict[MeasuredCrack, CrackResult] = {}
        self._described_at: Scale | None = None
        self._earlier: list[PhotoAnalysis] = []  # of other models' detections that were reviewed

    def _measure_tier(self, is_candidate: bool) -> list[MeasuredCrack]:
        if (found := self.detection.tier_map(self.photo.rgb.shape, is_candidate)) is None:
            return []
        for polygon in self.scale.excluded_polygons if self.scale else ():
            cv2.fillPoly(found, [np.rint(polygon).astype(np.int32)], 0)
        traced = [crack for crack in trace_cracks(found) if crack.length_px >= self.detection.min_length_px]
        measured = measure_cracks(self.photo.rgb, traced, self.quality)
        return [MeasuredCrack(0, crack, widths, _confidence(crack, found)) for crack, widths in measured]

    @cached_property
    def _corrector(self) -> "Corrector":
        from crackgauge.corrections.applying import Corrector  # SciPy is slow to import

        return Corrector(self.photo, self.quality, self.cracks, self.scale)

    @one_blas_thread()
    def draft(self, scheme: Scheme, at: Sequence[Point] = (), corrections: Corrections | None = None) -> DraftResult:
        """Apply a reviewer's corrections, grade the cracks, and measure the crack width at each point of `at`.

        Raises:
            CrackgaugeError: The correction that was just added cannot be applied, and should not be stored.
        """
        corrections = corrections or Corrections()
        cracks, scale, effects, unreviewed = self._corrected(corrections)
        if isinstance(added := corrections.just_added, HandScale) and not effects[added.id].matched:
            raise ScaleError(effects[added.id].effect)
        readings = tuple(_compared(each, cracks, scale) for each in corrections.applied if isinstance(each, Reading))
        described = [
            _with_readings(_flagged(result, FOUND_AFTER_REVIEW) if crack in unreviewed else result, readings)
            for crack, result in zip(cracks, self._describe(cracks, scale), strict=True)
        ]
        result = replace(
            self._photo_figures(tuple(crack for crack in described if not crack.candidate), scale, corrections),
            candidates=tuple(crack for crack in described if crack.candidate),
            probes=tuple(probe(x, y, cracks, scale) for x, y in at),
            reviewed=corrections.reviewed is not None and not unreviewed,
            changed_since_review=bool(unreviewed),
            corrections=corrections.listed(effects),
            readings=readings,
        )
        if corrections.applied:
            from crackgauge.corrections.annotating import annotated  # SciPy and Shapely are slow to import

            result = annotated(result, cracks, scale, corrections.applied)
        return DraftResult(grade_photo(result, scheme), cracks, scale)

    def _corrected(
        self, corrections: Corrections
    ) -> tuple[Sequence[MeasuredCrack], Scale | None, dict[str, Effect], set[MeasuredCrack]]:
        """Return the corrected cracks, the scale, each correction's effect by id, and the cracks new since review."""
        reviews = [self._analysis_of(Detection.from_record(record)) for record in corrections.reviews]
        if not corrections.applied and all(analysis is self for analysis in reviews):
            return self.cracks, self.scale, {}, set()
        from crackgauge.corrections.applying import graded, missing_from  # SciPy is slow to import

        is_current = bool(reviews) and reviews[-1] is self
        standing: tuple[MeasuredCrack, ...] = ()
        for analysis in reviews[:-1] if is_current else reviews:
            standing = graded(analysis._corrector.apply(corrections.applied, standing)[0])
        cracks, scale, effects = self._corrector.apply(corrections.applied, standing)
        is_outdated = corrections.reviewed is not None and not is_current
        return cracks, scale, effects, missing_from(standing, graded(cracks)) if is_outdated else set()

    def _analysis_of(self, detection: Detection) -> "PhotoAnalysis":
        known = next((each for each in (self, *self._earlier) if each.detection.is_same_as(detection)), None)
        if known is None:
            self._earlier.append(known := PhotoAnalysis(self.photo, detection, self.scale))
        return known

    def _describe(self, cracks: Sequence[MeasuredCrack], scale: Scale | None) -> list[CrackResult]:
        """Return each crack's figures, computing only those that the last correction changed."""
        known = self._described if scale == self._described_at else {}
        changed = [crack for crack in cracks if crack not in known]
        known |= zip(changed, describe_cracks(changed, scale), strict=True)
        self._described, self._described_at = {crack: known[crack] for crack in cracks}, scale
        return list(self._described.values())

    def _photo_figures(
        self, cracks: tuple[CrackResult, ...], scale: Scale | None, corrections: Corrections
    ) -> PhotoResult:
        photo, (with_data, excluded) = self.photo, self._area_shares(corrections)
        (width_px, height_px), share = photo.camera.size_px, with_data * (1 - excluded)
        smallest_px = max(
            self.quality.smallest_width_px, float(smallest_width_px(SHARPEST_PX * self.detection.reduction))
        )
        length_px, length_mm = sum(crack.length_px for crack in cracks), sum(crack.length_mm or 0 for crack in cracks)
        return PhotoResult(
            size_px=(width_px, height_px),
            captured_at=photo.capture.time.isoformat(timespec="seconds") if photo.capture.time else None,
            position=photo.capture.position,
            georeference=photo.ground.georeference if photo.ground else None,
            mm_per_px=scale.mm_per_px if scale else None,
            scale=scale.record() if scale else None,
            model=self.detection.model,
            sensitivity=self.detection.sensitivity,
            blur_px=self.quality.blur_px,
            photo_problem=self.quality.problem,
            smallest_width_px=smallest_px,
            smallest_width_mm=smallest_px * scale.coarsest_mm_per_px if scale else None,
            excluded_share=excluded,
            length_per_area_per_px=length_px / (share * width_px * height_px) if share else None,
            length_per_area_per_mm=length_mm / (share * scale.covered_area_mm2) if share and scale else None,
            cracks=cracks,
        )

    def _area_shares(self, corrections: Corrections) -> tuple[float, float]:
        """Return the share of the photo's pixels that hold data, and the share of those that a reviewer excluded."""
        step = max(min(self.photo.camera.size_px) // _AREA_SAMPLES_A_SIDE, 1)
        excluded = np.zeros(self.photo.rgb[::step, ::step].shape[:2], np.uint8)
        has_data = excluded == 0 if self.photo.no_data is None else self.photo.no_data[::step, ::step] == 0
        for correction in corrections.applied:
            if isinstance(correction, Exclusion):
                cv2.fillPoly(excluded, [np.rint(np.divide(correction.polygon, step)).astype(np.int32)], 1)
        return float(has_data.mean()), float(excluded[has_data].mean()) if has_data.any() else 1.0


def _confidence(crack: TracedCrack, found: np.ndarray) -> float:
    """Return the highest confidence among the crack's segments, from 0 to 1."""
    x, y = np.concatenate(crack.outlines).reshape(-1, 2).T
    return float(found[y, x].max()) / 255


def _too_wide_for_their_confidence(cracks: Sequence[MeasuredCrack], sure_from: int) -> list[MeasuredCrack]:
    """Return the cracks below confidence `sure_from` that are wider than the upper width bound of every sure crack.

    The most confident crack always counts as sure: on real scenes it is nearly always real, while a wider and less
    confident one is often a joint or a stain. Such a false crack would set the photo's grade, so a person should check
    it first.
    """
    least = min(sure_from / 255, max((crack.confidence for crack in cracks), default=0))
    if not (unsure := [crack for crack in cracks if crack.confidence < least]):
        return []
    widest_px = max(summarise(crack.widths).maximum.high for crack in cracks if crack.confidence >= least)
    return [crack for crack in unsure if summarise(crack.widths).maximum.value > widest_px]


def _flagged(crack: CrackResult, flag: str) -> CrackResult:
    return replace(crack, flags=(*crack.flags, flag))


def _compared(reading: Reading, cracks: Sequence[MeasuredCrack], scale: Scale | None) -> ReadingResult:
    """Return a hand-gauge reading together with the width that the photo shows at the same point."""
    measured = probe(reading.x, reading.y, cracks, scale)
    interval = measured.interval_mm
    is_outside = interval is not None and not interval[0] <= reading.width_mm <= interval[1]
    stated = reading.model_dump(exclude={"kind", "made_at"})
    return ReadingResult(**stated, measured=measured, outside_interval=is_outside)


def _with_readings(crack: CrackResult, readings: Sequence[ReadingResult]) -> CrackResult:
    """Return the crack with the greatest hand-gauge reading taken on it, flagged if that reading decides its grade."""
    if not (widths_mm := [each.width_mm for each in readings if each.measured.crack_id == crack.id]):
        return crack
    crack = replace(crack, reading_mm=max(widths_mm))
    return replace(_flagged(crack, GRADED_BY_READING), manual=True) if crack.is_graded_by_reading else crack
