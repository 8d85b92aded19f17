"""Draws both visits from the earlier photo's viewpoint: each pair of photos whole, and close-ups of its cracks."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import cv2
import numpy as np

from crackgauge.change.alignment import Alignment
from crackgauge.change.cache import Cache
from crackgauge.change.pairs import ComparedPair
from crackgauge.change.results import CrackChange, PhotoPair
from crackgauge.outputs.pages import data_uri
from crackgauge.outputs.scale_bar import ScaleBar, round_length, scale_bar
from crackgauge.photos.pixels import encode, reduced
from crackgauge.registration.transforms import shrinking, transformed, warped

OVERVIEW_PX, CLOSE_UP_SHAPE = 1400, (240, 320)
CHANGED_CLOSE_UPS, DOUBTFUL_CLOSE_UPS, UNCHANGED_CLOSE_UPS = 12, 8, 3  # for each pair
_BEYOND, _QUALITY = (232, 235, 239), 80


@dataclass(frozen=True)
class BeforeAndAfter:
    """The same rectangle of the surface at both visits, as two `<img>` sources, with its scale bar."""

    before: str
    after: str
    box: tuple[float, float, float, float]  # left, top, width, height
    bar: ScaleBar

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "BeforeAndAfter":
        """Read the pictures as the cache holds them."""
        return cls(record["before"], record["after"], tuple(record["box"]), ScaleBar(**record["bar"]))


@dataclass(frozen=True)
class CloseUp:
    """The place where one crack changed most, with that crack's class and its ids in the two photos."""

    views: BeforeAndAfter
    change: str
    before_ids: tuple[int, ...]
    after_ids: tuple[int, ...]


class PairGallery:
    """Draws each pair of photos while its pixels are in memory, and keeps the pictures in the cache beside it."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    def add(self, compared: ComparedPair) -> None:
        """Draw and store a pair whole, and close-ups of its changed, its doubtful and its longest cracks."""
        alignment, (rows, columns) = compared.alignment, compared.alignment.photos[0].grey.shape
        reduction = float(-(-max(rows, columns) // OVERVIEW_PX))  # a whole number, which OpenCV averages far sooner
        shape = max(int(rows / reduction), 1), max(int(columns / reduction), 1)
        whole = _views(alignment, np.zeros(2), shape, reduction, scale_bar(alignment.visits[0].result))
        sure = [crack for crack in compared.cracks if not crack.candidate and not crack.is_to_check]
        shown = [crack for crack in sure if crack.change in ("grown", "new", "gone")][:CHANGED_CLOSE_UPS]
        shown += [crack for crack in compared.cracks if crack.is_to_check][:DOUBTFUL_CLOSE_UPS]
        shown += [crack for crack in sure if crack.change == "unchanged"][:UNCHANGED_CLOSE_UPS]
        close_ups = [
            CloseUp(_close_up(alignment, each), each.change, each.before_ids, each.after_ids) for each in shown
        ]
        self._cache.write(compared.pair.key, "whole", asdict(whole))
        self._cache.write(compared.pair.key, "close-ups", list(map(asdict, close_ups)))

    def whole(self, pair: PhotoPair) -> BeforeAndAfter | None:
        """Return the picture of a whole pair, or None if it has been deleted."""
        record = self._cache.read(pair.key, "whole")
        return BeforeAndAfter.from_record(record) if record else None

    def close_ups(self, pair: PhotoPair) -> list[CloseUp]:
        """Return a pair's close-ups, the largest growth first."""
        return [
            CloseUp(
                BeforeAndAfter.from_record(each["views"]),
                each["change"],
                tuple(each["before_ids"]),
                tuple(each["after_ids"]),
            )
            for each in self._cache.read(pair.key, "close-ups") or ()
        ]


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
    before, after = (data_uri(encode(picture, ".jpg", _QUALITY)) for picture in (first, second))
    return BeforeAndAfter(before, after, box, bar)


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
