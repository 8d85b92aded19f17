"""Groups crack pixels into connected components (candidates), and gives each a confidence from its features."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from crackgauge.detection.spec import CandidateClassifier
from crackgauge.detection.tiles import logit, sigmoid

CELL_PX = 4  # pixels in neighbouring cells belong to one candidate
# Stored classifiers know each feature by its name, so these numbers are part of the bundle format. A feature that is
# defined otherwise needs a new name.
_CHAIN_CELLS = 11  # candidates this near one another may be one crack
_SURE_LOGIT, _TOP_LOGIT = logit(0.97), 8.0
_WHOLE_VIEW_PX = 700  # in a smaller photo, even a long crack can show only a short piece
_SURROUND_PX = 16
_FILLS_SURROUND_PX, _FAR_CELLS = 10, 13  # for a wider candidate, the surface colour is taken farther off
_FLARE = np.float32(8)  # grey levels; keeps ratios of near-black values finite
Features = dict[str, np.ndarray]


def _axes_px(group: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel group's length and breadth: the sides of the rectangle with the same second moments."""
    area = np.bincount(group)
    y, x = (values - (np.bincount(group, values) / area)[group] for values in (rows, columns))
    xx, yy, xy = (np.bincount(group, product) / area for product in (x * x, y * y, x * y))
    mean, spread = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    return np.sqrt(12 * (mean + spread) + 1), np.sqrt(12 * np.maximum(mean - spread, 0) + 1)


@dataclass(frozen=True)
class Candidates:
    """The connected groups of pixels that the network predicts as crack. Each group is one candidate crack.

    Attributes:
        rows: The row of each such pixel.
        columns: Its column.
        owner: The index of the candidate that it belongs to.
        labels: A grid of cells `CELL_PX` pixels a side, each holding its candidate's index plus one, or zero.
    """

    rows: np.ndarray
    columns: np.ndarray
    owner: np.ndarray
    labels: np.ndarray

    @classmethod
    def above(cls, logits: np.ndarray, threshold: float) -> "Candidates":
        """Group the pixels whose probability exceeds `threshold`."""
        rows, columns = np.divmod(np.flatnonzero(logits > logit(threshold)), logits.shape[1])
        cells = np.zeros([-(-side // CELL_PX) for side in logits.shape], np.uint8)
        cells[rows // CELL_PX, columns // CELL_PX] = 1
        labels = cv2.connectedComponents(cells)[1]
        return cls(rows, columns, labels[rows // CELL_PX, columns // CELL_PX] - 1, labels)

    @cached_property
    def area_px(self) -> np.ndarray:
        """The number of pixels in each candidate."""
        return np.bincount(self.owner)

    @cached_property
    def axes_px(self) -> tuple[np.ndarray, np.ndarray]:
        """The length and the breadth of each candidate's extent."""
        return _axes_px(self.owner, self.rows, self.columns)

    def __len__(self) -> int:
        return len(self.area_px)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Return the mean of `values`, which has one entry for each crack pixel, over each candidate."""
        return np.bincount(self.owner, values) / self.area_px

    def _at(self, grid: np.ndarray, cell_px: int) -> np.ndarray:
        """Return the value at each crack pixel of a coarser `grid`, whose cells are `cell_px` pixels a side."""
        return grid[self.rows // cell_px, self.columns // cell_px]

    def _shape(self, cells: np.ndarray) -> Features:
        """Return each candidate's shape features.

        They help because joints are straight, pen strokes are smooth, and stains and sprayed lines are too wide for
        their length.
        """
        length_px, breadth_px = self.axes_px
        is_edge = cells > cv2.erode(cells, np.ones((3, 3), np.uint8))
        outline_px = CELL_PX * np.bincount(self.labels[is_edge], minlength=len(self) + 1)[1:] + 1
        width_px = self.area_px / outline_px
        return {
            "length": np.log(length_px),
            "width": np.log(width_px),
            "winding": np.log(np.minimum(breadth_px / (width_px + 1), 8)),
            "crowding": np.log(outline_px / length_px),
        }

    def _support(self, cells: np.ndarray, logits: np.ndarray) -> Features:
        """Return features for the network's confidence in each candidate, and for whether it may be part of more.

        A short candidate may continue in a chain of nearby candidates, or beyond the photo's border.
        """
        rows, columns, (height, width) = self.rows, self.columns, logits.shape
        strength = np.minimum(logits[rows, columns], _TOP_LOGIT)
        chains = cv2.connectedComponents(cv2.dilate(cells, np.ones((_CHAIN_CELLS,) * 2, np.uint8)))[1]
        chain = self._at(chains, CELL_PX) - 1
        chain_length_px, chain_breadth_px = _axes_px(chain, rows, columns)
        at_border = (rows < 2) | (columns < 2) | (rows >= height - 2) | (columns >= width - 2)
        return {
            "strength": self.mean(strength),
            "sure": np.log1p(self.mean(strength > _SURE_LOGIT) * self.axes_px[0]),
            "at_border": self.mean(at_border) > 0,
            "span": np.log(self.axes_px[0] / min(height, width, _WHOLE_VIEW_PX)),
            "chain_length": np.log(self.mean(chain_length_px[chain])),
            "chain_breadth": np.log(np.minimum(self.mean(chain_breadth_px[chain]), 40)),
            "chain_strength": self.mean((np.bincount(chain, strength) / np.bincount(chain))[chain]),
        }

    def _appearance(self, rgb: np.ndarray, surface: np.ndarray, width_px: np.ndarray) -> Features:
        """Return each candidate's features of darkness, colour and edge sharpness.

        A crack darkens the surface unevenly and keeps its colour, unlike ink, and has sharp edges, unlike spray paint.
        """
        farther = cv2.morphologyEx(surface, cv2.MORPH_CLOSE, np.ones((_FAR_CELLS,) * 2, np.uint8))
        is_wide = (width_px > _FILLS_SURROUND_PX)[self.owner, None]
        surround = np.where(is_wide, self._at(farther, _SURROUND_PX), self._at(surface, _SURROUND_PX))
        red, green, blue = np.log((surround + _FLARE) / (rgb[self.rows, self.columns] + _FLARE)).T
        depth = self.mean(green)
        unevenness = np.sqrt(np.maximum(self.mean(green**2) - depth**2, 0))
        height, width = rgb.shape[:2]

        def grey(down: int, right: int) -> np.ndarray:
            rows, columns = (self.rows + down).clip(0, height - 1), (self.columns + right).clip(0, width - 1)
            return rgb[rows, columns, 1].astype(np.float32)

        step = np.hypot(grey(2, 0) - grey(-2, 0), grey(0, 2) - grey(0, -2))
        steepest = self.mean(step**3) / (self.mean(step**2) + 1)  # a mean that the edges dominate
        return {
            "sharpness": np.minimum(steepest / np.maximum(self.mean(surround[:, 1] - grey(0, 0)), 5), 2),
            "depth": np.log(np.maximum(depth, 0.02)),
            "mottling": np.minimum(unevenness / np.maximum(depth, 0.02), 2),
            "colour": np.hypot(self.mean(red - green), self.mean(blue - green)) / (np.abs(depth) + 0.1),
        }

    def _sides(self, surface: np.ndarray) -> Features:
        """Return a feature for how much the surface's tone differs between the two sides of each candidate.

        A crack has the same surface on both sides, unlike the edge of an object, a spall or a leaf.
        """
        tone = np.log(surface + _FLARE)
        slope = np.hypot(*(cv2.Sobel(tone, -1, *order) / 8 for order in ((1, 0), (0, 1)))).max(axis=2)
        return {"sides": np.log(self.mean(self._at(slope, _SURROUND_PX)) + 0.01)}

    def features(self, rgb: np.ndarray, logits: np.ndarray, reduced: Mapping[int, np.ndarray]) -> Features:
        """Return the candidate classifier's inputs by name, each with one value for each candidate crack.

        Args:
            rgb: The photo.
            logits: The network's logits, one for each of the photo's pixels.
            reduced: Its logits for the photo at half and at quarter size, under the keys 2 and 4, if it ran on those.
        """
        cells = (self.labels > 0).view(np.uint8)
        size = [-(-side // _SURROUND_PX) for side in rgb.shape[1::-1]]
        surface = cv2.medianBlur(cv2.resize(rgb[::4, ::4], size, interpolation=cv2.INTER_AREA), 5)
        features = self._shape(cells) | self._support(cells, logits) | self._sides(surface)
        # From farther off a crack is still a crack, but a joint shows as straight and a letter as smooth.
        for factor, smaller in reduced.items():
            name = {2: "half", 4: "quarter"}[factor]
            features[name] = self.mean(self._at(smaller, factor).clip(-_TOP_LOGIT, _TOP_LOGIT))
        return features | self._appearance(rgb, surface, np.exp(features["width"]))


def classify(classifier: CandidateClassifier, features: Features) -> np.ndarray:
    """Return the classifier's confidence, from 0 to 1, that each candidate is a real crack."""
    weights = classifier.hidden_weights
    inputs = np.stack([np.clip(features[name], *classifier.ranges[name]) for name in weights], axis=1)
    hidden = np.tanh(inputs @ np.array(list(weights.values())) + classifier.hidden_bias)
    return sigmoid(hidden @ classifier.output_weights + classifier.output_bias)
