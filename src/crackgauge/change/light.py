"""Measures how the light differs between two photos, in the two ways that change how wide a crack looks.

A flash, or the sun from another side, shines into cracks. It shines into the surface's pits as well, so their darkness
shows it. It also falls differently over the surface as a whole.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from crackgauge.change.alignment import PhotoMapping
from crackgauge.registration.transforms import spread_points, transformed
from crackgauge.synthetic.camera import to_linear

PIT_SHARE, FEWEST_PIT_SAMPLES = 0.01, 30  # the pits are this darkest share of the surface
PIT_STEPS = 21  # a pit is darker than the mean over this length
# These are logs of ratios between the two photos. `Lighting` explains them.
MOST_DIFFERENCE, OTHER_SOURCE_UNEVENNESS, FLASH_DARKENING, FLASH_FALLOFF = 0.6, 0.17, 0.2, 0.1
LEVEL_PX = 41  # of a thumbnail: the square over which the light's level is averaged


@dataclass(frozen=True, eq=False)
class Lighting:
    """How differently the light falls over the surface in two photos. Both figures are logs of ratios of light.

    Attributes:
        unevenness: The standard deviation of the ratio between the photos, over their overlap.
        falloffs: For each photo, how much more its light falls from its middle to its corners than the other's.
    """

    unevenness: float
    falloffs: np.ndarray

    @property
    def casts_other_shadows(self) -> bool:
        """Whether the light comes from so different a source that it shades other parts of a crack's ragged edges."""
        return self.unevenness > OTHER_SOURCE_UNEVENNESS

    def may_hide_cracks(self, darkening: np.ndarray) -> np.ndarray:
        """Tell where the light of the photo with the paler pits may hide a fine crack. `darkening` is as below."""
        return self.differs(darkening) | (np.abs(darkening) > FLASH_DARKENING) & self.casts_other_shadows

    def differs(self, darkening: np.ndarray) -> np.ndarray:
        """Tell where the light differs so much that a change in a crack's dark line proves nothing.

        Another camera's tone curve also changes the pits' darkness. So a moderate change counts only if the photo with
        the paler pits is lit as by a flash: unevenly, and most in the middle.

        Args:
            darkening: The log of how much darker the pits are in the later photo, at each place.
        """
        size, falloff = np.abs(darkening), np.where(darkening > 0, *self.falloffs).clip(0)
        is_flash = (size > FLASH_DARKENING) & (falloff > FLASH_FALLOFF) & self.casts_other_shadows
        return is_flash | (size + falloff / 2 > MOST_DIFFERENCE)


def compare_lighting(mapping: PhotoMapping) -> Lighting:
    """Compare the level of light in two photos, at a grid of points over their overlap."""
    points = spread_points(mapping.photos[0].grey.shape, 16)
    if not len(points := points[mapping.both_show(points)]):
        return Lighting(0.0, np.zeros(2))
    levels, squares = [], []
    for photo, places in zip(mapping.photos, (points, mapping.to_after(points)), strict=True):
        level = cv2.blur(to_linear(photo.thumbnail), (LEVEL_PX, LEVEL_PX))
        size, places = np.array(level.shape[::-1]), transformed(places, photo.to_thumbnail)
        x, y = places.astype(int).clip(0, size - 1).T
        levels.append(np.log(level[y, x] + 0.004))
        squares.append(((2 * places - size) ** 2).sum(axis=1) / (size**2).sum())
    ratio, spreads = levels[1] - levels[0], np.array(squares) - np.mean(squares, axis=1, keepdims=True)
    # The constant keeps a small overlap, which shows little of the fall, from suggesting a large one.
    falloffs = (spreads @ ratio) * (1, -1) / len(points) / (spreads.var(axis=1) + 0.003)
    # A mean distance is less swayed than a root mean square by an object in view.
    return Lighting(float(1.25 * np.abs(ratio - np.median(ratio)).mean()), falloffs)


def pit_darkening(tone: np.ndarray, is_surface: np.ndarray) -> float:
    """Return the log of how much darker the surface's pits are in the later photo than in the earlier.

    Args:
        tone: Shape (2 visits, N, samples): brightness profiles of the same places, matched in blur and contrast.
        is_surface: Shape (N, samples): the samples that are clear of cracks.
    """
    if np.count_nonzero(is_surface) * PIT_SHARE < FEWEST_PIT_SAMPLES:
        return 0.0
    depths = np.stack([(cv2.blur(level, (PIT_STEPS, 1)) - level)[is_surface] for level in np.log(tone)])
    in_both = depths.min(axis=0)
    before, after = np.median(depths[:, in_both >= np.quantile(in_both, 1 - PIT_SHARE)], axis=1).clip(0) + 0.01
    return float(np.log(after / before))
