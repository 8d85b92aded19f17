"""Find a mask's connected regions, and thin them to a skeleton one pixel wide.

The thinning visits only the pixels at the retreating edge, so its time grows with the crack's area and not the photo's.
That is why scikit-image's thinning is not used: `docs/widths.md` compares the two.
"""

from functools import cache

import cv2
import numpy as np

from crackgauge.geometry.packed import PackedLines, as_complex, unit

PINHOLE_AREA_PX = 12  # a hole of up to about 3 x 2 px is always filled
# The distances at which a ray is sampled. A step is not quite 1, so that no sample lies exactly between two pixels,
# and grows to an eighth of the distance, for speed in a wide crack. The last lies beyond any photo.
_LADDER_PX = np.concatenate([0.99 * np.arange(8), 0.99 * 8 * 1.125 ** np.arange(128)]).astype(np.float32)
_HALVINGS = 4  # bisections of the step in which a ray leaves the crack
_SAMPLES_A_CALL = 4096  # with fewer samples, NumPy's overhead exceeds its work
_COMPASS = np.exp(2j * np.pi * np.arange(12) / 12)
_QUEUED = 3  # marks a crack pixel that waits in the thinning queue; other crack pixels are 1
_BITS = (1 << np.arange(8, dtype=np.uint8))[:, None]


class MaskRegions:
    """A crack mask with its small holes filled, which measures distances to its edges. A point is complex: x + iy.

    Attributes:
        canvas: The mask, with one blank pixel added on every side.
        outlines: For each connected region, its outer contour and then those of its holes, in the photo's pixels.
        rim: The edge pixels, as rising indices into the flattened canvas.
    """

    def __init__(self, mask: np.ndarray) -> None:
        self.height, self.width = mask.shape
        self.canvas = np.zeros((self.height + 2, self.width + 2), np.uint8)
        self.canvas.view(bool)[1:-1, 1:-1] = mask
        self.outlines: dict[int, list[np.ndarray]] = {}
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
        self.rim, chosen = np.unique(rim[exposed], return_index=True)
        self._rim_region = np.repeat(region, [len(outline) for outline in outlines])[exposed][chosen]

    def points(self, flat_indices: np.ndarray) -> np.ndarray:
        """Turn indices into the flattened canvas into points of the photo."""
        y, x = np.divmod(flat_indices, self.width + 2)
        return (x - 1) + 1j * (y - 1)

    def region_at(self, points: np.ndarray) -> np.ndarray:
        """Return the number of the connected region that holds each crack pixel, from the nearest edge to its left."""
        pixels = self._flat(np.array([points.real, points.imag]))
        return self._rim_region[np.searchsorted(self.rim, pixels, side="right") - 1]

    def to_border(self, points: np.ndarray) -> np.ndarray:
        """Return each point's distance to the photo's outermost row or column. It is negative outside."""
        x, y = points.real, points.imag
        return np.minimum(np.minimum(x, self.width - 1 - x), np.minimum(y, self.height - 1 - y))

    def at_border(self, points: np.ndarray) -> np.ndarray:
        """Return whether each point lies beyond the photo's outermost row or column."""
        return self.to_border(points) < 0

    def clip(self, points: np.ndarray) -> np.ndarray:
        """Move the points that lie outside the photo onto its border."""
        return points.real.clip(0, self.width - 1) + 1j * points.imag.clip(0, self.height - 1)

    def reach(self, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Return how far each ray runs before it leaves the crack or the photo, or 0 if it starts outside."""
        start, heading = (np.array([each.real, each.imag], np.float32) for each in (origins, directions))
        rungs = self._rungs_inside(start, heading)
        inside_px = _LADDER_PX.take(rungs - 1, mode="clip")
        span_px = _LADDER_PX.take(rungs) - inside_px
        for _ in range(_HALVINGS):
            span_px /= 2
            inside_px += span_px * self._covers(start + (inside_px + span_px) * heading)
        return (inside_px + span_px / 2).astype(float)

    def radius(self, points: np.ndarray) -> np.ndarray:
        """Return each point's distance to the mask's nearest edge."""
        distances = self.reach(np.tile(points, len(_COMPASS)), _COMPASS.repeat(len(points)))
        return distances.reshape(len(_COMPASS), -1).min(axis=0)

    def _rungs_inside(self, start: np.ndarray, heading: np.ndarray) -> np.ndarray:
        """Return, for each ray, how many of the distances in `_LADDER_PX` it passes before first leaving the crack."""
        rungs = np.zeros(start.shape[1], np.intp)
        running, done = np.arange(len(rungs)), 0
        while len(running):
            ahead_px = _LADDER_PX[done : done + 2 + _SAMPLES_A_CALL // len(running), None]
            covered = self._covers(start[:, None] + ahead_px * heading[:, None])
            going = np.flatnonzero(covered.all(axis=0))
            rungs[running] = done + covered.argmin(axis=0)
            running, start, heading = running.take(going), start.take(going, axis=1), heading.take(going, axis=1)
            done += len(ahead_px)
        return rungs

    def _flat(self, xy: np.ndarray) -> np.ndarray:
        """Return the flat index of the canvas pixel under each point. Points outside the photo get a blank one."""
        column, row = np.maximum(xy + 1.5, 0).astype(np.intp)
        return np.minimum(row, self.height + 1) * (self.width + 2) + np.minimum(column, self.width + 1)

    def _covers(self, xy: np.ndarray) -> np.ndarray:
        return self.canvas.take(self._flat(xy)).view(bool)

    def _fill_pinholes(self, holes: list[np.ndarray]) -> None:
        """Fill the mask's holes that are thinner than the crack around them, but not the cells of a crack network."""
        if not holes:
            return
        packed = PackedLines([len(hole) for hole in holes])
        points = as_complex(np.concatenate(holes))
        area = np.array([cv2.contourArea(hole) for hole in holes])
        thickness = 4 * area / np.array([cv2.arcLength(hole, True) for hole in holes])  # a disc's diameter
        # OpenCV walks round a hole with the crack on its left.
        first, count = packed.each_point(packed.first), packed.each_point(packed.counts)
        behind, ahead = (points[first + (packed.before + shift) % count] for shift in (-2, 2))
        outward = -1j * unit(ahead - behind)
        wall = packed.mean(self.reach(points, outward))
        for hole in np.flatnonzero((area <= PINHOLE_AREA_PX) | (wall > 0.75 * thickness)):
            cv2.fillPoly(self.canvas, [holes[hole]], 1, offset=(1, 1))


@cache
def _deletion_tables() -> np.ndarray:
    """Tabulate, for both half-steps and all 256 neighbourhoods, whether a pixel is deleted (Guo and Hall, 1989)."""
    e, ne, n, nw, w, sw, s, se = (np.arange(256) >> np.arange(8)[:, None] & 1).astype(bool)
    pieces = np.sum([~e & (ne | n), ~n & (nw | w), ~w & (sw | s), ~s & (se | e)], axis=0)
    neighbours = np.minimum(
        np.sum([e | ne, n | nw, w | sw, s | se], axis=0), np.sum([ne | n, nw | w, sw | s, se | e], axis=0)
    )
    removable = (pieces == 1) & (neighbours >= 2) & (neighbours <= 3)
    return np.array([removable & ~((ne | n | ~se) & e), removable & ~((sw | s | ~nw) & w)])


def _ring(regions: MaskRegions) -> np.ndarray:
    """Return the flat offsets of a pixel's eight neighbours, anticlockwise from the east.

    Thinning favours one side. So east and south are defined by the mask's own shape, which gives a flipped or
    quarter-turned mask exactly the same skeleton.
    """
    stride, axes = regions.width + 2, []
    for step, coordinate in zip((stride, 1), np.divmod(regions.rim, stride), strict=True):
        offsets = coordinate - coordinate.mean()
        squares = offsets * offsets
        axes.append((squares.sum(), step if squares @ offsets > 0 else -step))
    (_, south), (_, east) = sorted(axes)
    return np.array([east, east - south, -south, -east - south, -east, south - east, south, south + east])


def _neighbourhoods(flat: np.ndarray, pixels: np.ndarray, ring: np.ndarray) -> np.ndarray:
    """Return a byte for each pixel, with one bit set for each neighbour that is crack."""
    return ((flat.take(pixels + ring[:, None]) & 1) * _BITS).sum(axis=0, dtype=np.uint8)


def _distinct(pixels: np.ndarray) -> np.ndarray:
    """Return the sorted distinct values, several times as fast as `np.unique`."""
    pixels = np.sort(pixels)
    return np.concatenate([pixels[:1], pixels[1:].compress(pixels[1:] != pixels[:-1])])


def _thin(flat: np.ndarray, rim: np.ndarray, ring: np.ndarray) -> np.ndarray:
    """Thin the flattened mask in place, and return the indices of its skeleton pixels.

    A pixel is examined again only when one of its neighbours is deleted.
    """
    tables = _deletion_tables()
    flat[rim] = _QUEUED
    fresh, spared_once, half_step = rim, rim[:0], 0
    while len(fresh) or len(spared_once):
        queue = np.concatenate([fresh, spared_once])
        goes = tables[half_step].take(_neighbourhoods(flat, queue, ring))
        flat[queue] = ~goes
        gone, spared_once = queue[goes], fresh[~goes[: len(fresh)]]
        beside = (gone + ring[:, None]).ravel()
        fresh = _distinct(beside.compress(flat.take(beside) == 1))
        flat[fresh] = _QUEUED
        spared_once = spared_once[flat.take(spared_once) == 1]
        flat[spared_once] = _QUEUED
        half_step ^= 1
    return np.flatnonzero(flat.view(bool))


def skeleton_lines(regions: MaskRegions) -> tuple[list[np.ndarray], list[int], np.ndarray]:
    """Return the skeleton's unbranched lines, the number of the node at each of their ends, and each node's point."""
    flat, ring = regions.canvas.flatten(), _ring(regions)
    by_row = _thin(flat, regions.rim, ring)
    # Numbering the pixels along `_ring`'s own east and south makes later ties fall the same way in a flipped mask.
    rows, columns = np.divmod(by_row, regions.width + 2)
    order = np.lexsort([np.sign(step) * (columns if abs(step) == 1 else rows) for step in ring[[0, 6]]])
    pixels = by_row[order]
    linked = np.unpackbits(_neighbourhoods(flat, pixels, ring)[:, None], axis=1, bitorder="little").view(bool)
    # A diagonal link beside a straight one would make a triangle of every corner.
    linked[:, 1::2] &= ~(linked[:, ::2] | linked[:, [2, 4, 6, 0]])
    source, direction = np.nonzero(linked)
    target = np.argsort(order)[np.searchsorted(by_row, pixels[source] + ring[direction])]
    paths = _walk(source, target, len(pixels))
    points = regions.points(pixels)
    nodes, node_at = np.unique([end for path in paths for end in (path[0], path[-1])], return_inverse=True)
    return [points.take(path) for path in paths], node_at.tolist(), points[nodes.astype(int)]


def _walk(source: np.ndarray, target: np.ndarray, count: int) -> list[list[int]]:
    """Return the skeleton's unbranched paths as lists of pixel numbers, given the links from `source` to `target`.

    Each path runs from a tip or junction to the next. Closed rings, which have neither, come last.
    """
    plain = np.bincount(source, minlength=count) == 2
    # After a pixel with two neighbours, the next pixel's number is the sum of both less the one we came from.
    neighbour_sum = np.bincount(source, target, count).astype(int).tolist()
    unvisited = bytearray(plain.tobytes())

    def follow(previous: int, pixel: int) -> list[int]:
        path = [previous, pixel]
        while unvisited[pixel]:
            unvisited[pixel] = False
            previous, pixel = pixel, neighbour_sum[pixel] - previous
            path.append(pixel)
        return path

    starts = ~plain[source] & (plain[target] | (source < target))
    paths = [
        follow(node, pixel)
        for node, pixel in zip(source[starts].tolist(), target[starts].tolist(), strict=True)
        if unvisited[pixel] or not plain[pixel]
    ]
    pixel = 0
    while (pixel := unvisited.find(1, pixel)) >= 0:
        unvisited[pixel] = False
        paths.append(follow(pixel, int(target[np.searchsorted(source, pixel)])))
    return paths
