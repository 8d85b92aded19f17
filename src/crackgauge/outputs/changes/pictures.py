"""Draws both visits from the earlier photo's viewpoint: each pair of photos whole, and close-ups of its cracks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from crackgauge.change.alignment import Alignment
from crackgauge.change.comparing import ComparedPair
from crackgauge.change.results import CrackChange, PhotoPair
from crackgauge.outputs.scale_bar import ScaleBar, round_length, scale_bar
from crackgauge.photos.pixels import encode, reduced
from crackgauge.registration.transforms import shrinking, transformed, warped

OVERVIEW_PX, CLOSE_UP_SHAPE = 1400, (240, 320)
CLOSE_UPS, UNCHANGED_CLOSE_UPS = 12, 3  # for each pair; unchanged cracks fill a row where little has changed
PICTURED_PAIRS = 60
_BEYOND, _QUALITY = (232, 235, 239), 80


@dataclass(frozen=True)
class BeforeAndAfter:
    """The same rectangle of the surface at both visits, as two JPEGs, with its scale bar."""

    before: bytes
    after: bytes
    box: tuple[float, float, float, float]  # left, top, width, height
    bar: ScaleBar


@dataclass(frozen=True)
class PairPictures:
    """The pictures of one pair of photos."""

    whole: BeforeAndAfter
    close_ups: dict[tuple[tuple[int, ...], tuple[int, ...]], BeforeAndAfter]  # by a crack's ids at both visits


class PairGallery:
    """Keeps pictures of only the pairs of photos that changed most, which bounds the memory and the page's size."""

    def __init__(self) -> None:
        self.pictures: dict[PhotoPair, PairPictures] = {}
        self._urgency: dict[PhotoPair, tuple] = {}

    def add(self, compared: ComparedPair) -> None:
        """Draw and keep a pair's pictures, unless `PICTURED_PAIRS` other pairs have changed more."""
        self._urgency[compared.pair] = pair_urgency(compared.cracks)
        if len(self._urgency) > PICTURED_PAIRS:
            least = max(self._urgency, key=self._urgency.__getitem__)
            del self._urgency[least]
            self.pictures.pop(least, None)
        if compared.pair in self._urgency:
            self.pictures[compared.pair] = _draw(compared)


def pair_urgency(cracks: Sequence[CrackChange]) -> tuple:
    """Return a sort key that puts the pair with the largest growth first."""
    return min((crack.urgency for crack in cracks), default=(np.inf,))


def _draw(compared: ComparedPair) -> PairPictures:
    alignment, (rows, columns) = compared.alignment, compared.alignment.photos[0].grey.shape
    reduction = float(-(-max(rows, columns) // OVERVIEW_PX))  # a whole number, which OpenCV averages far sooner
    shape = max(int(rows / reduction), 1), max(int(columns / reduction), 1)
    whole = _views(alignment, np.zeros(2), shape, reduction, scale_bar(alignment.visits[0].result))
    listed = [crack for crack in compared.cracks if not crack.candidate or crack.is_to_check]
    changed = [crack for crack in listed if crack.change in ("grown", "new", "gone")][:CLOSE_UPS]
    unchanged = [crack for crack in listed if crack.change == "unchanged"]
    shown = changed + unchanged[: max(UNCHANGED_CLOSE_UPS - len(changed), 0)]
    return PairPictures(whole, {(crack.before_ids, crack.after_ids): _close_up(alignment, crack) for crack in shown})


def _close_up(alignment: Alignment, crack: CrackChange) -> BeforeAndAfter:
    """Draw the place where a crack changed most. A hairline is enlarged, since its growth may be one pixel."""
    width_px = max(crack.width_before_px or 0, crack.width_after_px or 0)
    reduction = max(0.5 * alignment.step_px, 7 * width_px / CLOSE_UP_SHAPE[0])
    size_px = reduction * np.array(CLOSE_UP_SHAPE[::-1])
    corner = np.rint(np.array(crack.at) - size_px / 2)
    x, y = corner + size_px * (0.05, 0.93)
    scale = alignment.visits[0].scale
    mm_per_px = float(np.linalg.norm(scale.to_mm([(x + 1, y)]) - scale.to_mm([(x, y)]))) if scale else np.nan
    per_px, unit = (mm_per_px, "mm") if np.isfinite(mm_per_px) else (1.0, "px")
    length, label = round_length(0.35 * size_px[0] * per_px, unit)
    return _views(alignment, corner, CLOSE_UP_SHAPE, reduction, ScaleBar(x, y, length / per_px, label))


def _views(
    alignment: Alignment, corner: np.ndarray, shape: tuple[int, int], reduction: float, bar: ScaleBar
) -> BeforeAndAfter:
    """Draw a box whose first pixel is `corner` in the earlier photo, reduced by `reduction` to `shape`."""
    to_before = _moving(corner) @ np.linalg.inv(shrinking(reduction))
    outline = transformed(np.dstack(np.meshgrid(*(np.linspace(0, side, 5) for side in shape[::-1]))), to_before)

    def redrawn(rgb: np.ndarray, to_photo: Callable, zoom: float) -> tuple[np.ndarray, np.ndarray]:
        part, to_part = _part(rgb, to_photo(outline), reduction * zoom)
        return warped(part, lambda points: transformed(to_photo(transformed(points, to_before)), to_part), shape)

    first, in_first = redrawn(alignment.photos[0].rgb, lambda points: points, 1)
    second, in_second = redrawn(alignment.photos[1].rgb, alignment.to_after, alignment.registration.zoom)
    second = _lit_like(second, first, in_first & in_second)
    first[~in_first], second[~in_second] = _BEYOND, _BEYOND
    left, top = (corner - 0.5).tolist()
    box = left, top, shape[1] * reduction, shape[0] * reduction
    return BeforeAndAfter(encode(first, ".jpg", _QUALITY), encode(second, ".jpg", _QUALITY), box, bar)


def _moving(offset: np.ndarray) -> np.ndarray:
    return np.array([[1, 0, offset[0]], [0, 1, offset[1]], [0, 0, 1]])


def _part(rgb: np.ndarray, outline: np.ndarray, reduction: float) -> tuple[np.ndarray, np.ndarray]:
    """Cut out and reduce what lies within an outline. Return it with the homography from the photo's pixels."""
    size, reduction = np.array(rgb.shape[1::-1]), max(int(reduction + 0.3), 1)
    start = np.clip(outline.min(axis=(0, 1)) - 8 * reduction, 0, np.maximum(size - 8 * reduction, 0)).astype(int)
    end = np.maximum(np.minimum(outline.max(axis=(0, 1)), size).astype(int), start) + 8 * reduction
    return reduced(rgb[start[1] : end[1], start[0] : end[0]], reduction), shrinking(reduction) @ _moving(-start)


def _lit_like(rgb: np.ndarray, model: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Return `rgb` with its mean colour matched to the picture `model`, so that changed light does not distract."""
    ours, theirs = (np.array(cv2.mean(picture, where.view(np.uint8))) + 1 for picture in (rgb, model))
    return cv2.transform(rgb, np.diag((theirs / ours)[:3].clip(0.5, 2)))
