"""The mask's connected regions, and distances to their edges."""

import cv2
import numpy as np

from crackgauge.geometry.strands import Strands, unit

PINHOLE_AREA_PX = 12  # enclosed by the outline's pixel centres: a hole of up to about 3 x 2 px


class Regions:
    """A mask with its pinholes filled, on a canvas that has one blank pixel all round."""

    def __init__(self, mask: np.ndarray) -> None:
        self.height, self.width = mask.shape
        self.canvas = np.pad(mask, 1).view(np.uint8)
        self.outlines: dict[int, list[np.ndarray]] = {}  # by region: the outer one, then its holes, in photo pixels
        self.rim = self._rim_region = np.empty(0, int)
        outlines, hierarchy = cv2.findContours(self.canvas, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE, offset=(-1, -1))
        if not outlines:
            return
        parent = hierarchy.reshape(-1, 4)[:, 3]
        region = np.where(parent < 0, np.arange(len(outlines)), parent)
        for number, outline in zip(region.tolist(), outlines, strict=True):
            self.outlines.setdefault(number, []).append(outline)
        self._fill_pinholes([outlines[hole] for hole in np.flatnonzero(parent >= 0)])

        x, y = np.concatenate(outlines).reshape(-1, 2).astype(int).T
        stride, flat = self.width + 2, self.canvas.ravel()
        rim = (y + 1) * stride + x + 1
        exposed = (flat[rim - 1] & flat[rim + 1] & flat[rim - stride] & flat[rim + stride]) == 0
        self.rim, chosen = np.unique(rim[exposed], return_index=True)  # flat canvas indices of the edge pixels
        self._rim_region = np.repeat(region, [len(outline) for outline in outlines])[exposed][chosen]

    def points(self, flat_indices: np.ndarray) -> np.ndarray:
        y, x = np.divmod(flat_indices, self.width + 2)
        return (x - 1) + 1j * (y - 1)

    def region_at(self, points: np.ndarray) -> np.ndarray:
        """The region of each crack pixel: that of the edge pixel which starts its run in the row."""
        return self._rim_region[np.searchsorted(self.rim, self._flat(points.real, points.imag), side="right") - 1]

    def to_border(self, points: np.ndarray) -> np.ndarray:
        """The distance to the photo's outermost row or column; negative beyond it."""
        x, y = points.real, points.imag
        return np.minimum(np.minimum(x, self.width - 1 - x), np.minimum(y, self.height - 1 - y))

    def at_border(self, points: np.ndarray) -> np.ndarray:
        return self.to_border(points) < 0

    def clip(self, points: np.ndarray) -> np.ndarray:
        return points.real.clip(0, self.width - 1) + 1j * points.imag.clip(0, self.height - 1)

    def reach(self, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """How far each ray runs before it leaves the crack or the photo; 0 from outside."""
        rays = np.array([origins.real, origins.imag, directions.real, directions.imag], np.float32)
        distance, spans = np.zeros((2, len(origins)), np.float32)
        running = np.flatnonzero(self._covers(rays[0], rays[1]))
        live, inside = rays.take(running, axis=1), 0.0
        while len(running):
            # Not quite 1, so that no sample lies exactly between two pixels; longer in a wide crack, for speed.
            step = max(0.99, inside / 8)
            distance[running], spans[running] = inside, step
            inside += step
            going = np.flatnonzero(self._covers(live[0] + inside * live[2], live[1] + inside * live[3]))
            running, live = running.take(going), live.take(going, axis=1)
        for _ in range(3 if inside < 32 else 5):
            spans /= 2
            trial = distance + spans
            distance += spans * self._covers(rays[0] + trial * rays[2], rays[1] + trial * rays[3])
        return (distance + spans / 2).astype(float)

    def radius(self, points: np.ndarray) -> np.ndarray:
        """The distance to the nearest edge."""
        compass = np.exp(2j * np.pi * np.arange(12) / 12)
        distances = self.reach(np.repeat(points, len(compass)), np.tile(compass, len(points)))
        return distances.reshape(-1, len(compass)).min(axis=1)

    def _flat(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        column = (x + 1.5).clip(0, self.width + 1).astype(np.intp)
        return (y + 1.5).clip(0, self.height + 1).astype(np.intp) * (self.width + 2) + column

    def _covers(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.canvas.ravel().take(self._flat(x, y)).view(bool)

    def _fill_pinholes(self, holes: list[np.ndarray]) -> None:
        """Fills holes thinner than the crack around them. The cells of map cracking are thicker, and stay."""
        if not holes:
            return
        strands = Strands([len(hole) for hole in holes])
        points = np.concatenate(holes).reshape(-1, 2).astype(float).view(complex).ravel()
        area = np.array([cv2.contourArea(hole) for hole in holes])
        thickness = 4 * area / np.array([cv2.arcLength(hole, True) for hole in holes])  # a disc's diameter
        # OpenCV walks round a hole with the crack on its left.
        first, count = strands.each_point(strands.first), strands.each_point(strands.counts)
        behind, ahead = (points[first + (strands.before + shift) % count] for shift in (-2, 2))
        outward = -1j * unit(ahead - behind)
        wall = strands.mean(self.reach(points, outward))
        for hole in np.flatnonzero((area <= PINHOLE_AREA_PX) | (wall > 0.75 * thickness)):
            cv2.fillPoly(self.canvas, [holes[hole]], 1, offset=(1, 1))
