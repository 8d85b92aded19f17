"""Assesses how thin a crack a photo can show, given its focus, camera shake, clipped highlights and darkness.

The photo is sampled in a grid of tiles. Concrete has detail at every scale, and blur removes the fine scales, so the
frequency at which a tile's spectrum falls away gives its blur. Shake does the same in one direction only, and to the
whole photo. `benchmarks/photo_quality.py` measures the effect on verdicts.
"""

from dataclasses import dataclass
from functools import cache
from typing import Literal, TypeVar

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

Problem = Literal["shaken", "blurred", "overexposed", "dark"]
ADVICE: dict[Problem, str] = {
    "shaken": "The camera moved. Take the photo again with a faster shutter or a support.",
    "blurred": "The photo is out of focus, or shows no detail that proves its focus. Take it again, sharper.",
    "overexposed": "The surface is overexposed, which hides cracks and narrows them. Take the photo again, darker.",
    "dark": "The surface is too dark. Take the photo again with more light.",
}
SHARPEST_PX, BLURRIEST_PX = 0.6, 12.0
THINNEST_PX = 1 / 3
BLIND_PX = 100.0  # the smallest visible width where the photo shows nothing at all

_TILE_PX, _MOST_TILES_A_SIDE = 96, 6
_BANDS = 0.4 / 2 ** np.arange(4, -0.1, -0.5)  # cycles a pixel, rising by half octaves
_DIRECTIONS = np.arange(12) * np.pi / 12
# Detail has ended where it falls to this share of a coarser band's, or to this multiple of the noise.
_FALLEN_SHARE, _CLEAR_OF_NOISE = 0.1, 1.5
_FALL_OFF = 1.4  # the power of sharp concrete falls as this power of the frequency
_WEAKEST_NOISE, _STRONGEST_NOISE = 1.1, 4.0  # in grey levels; anything stronger is the surface's own grain
# A photo counts as shaken if the power in its strongest direction, and in its fourth strongest, are these multiples of
# the power along the shake. The second ratio rules out grooves and formwork lines, which raise only a few directions.
_SHAKE_RATIO, _OBLIQUE_SHAKE_RATIO = 8.0, 2.5
_ONE_LINE_SHARE = 0.003  # shake leaves more of the coarsest detail along it; a straight line on plain paint has less
_PLAIN_CONTRAST = 0.003  # a tile with less coarse detail, as a share of its brightness, says nothing about the focus
_EDGE_REACH_PX = 7
_HARMLESS_BLUR_PX = 1.5
_CLIPPED_GREY, _HARMLESS_CLIPPED_SHARE, _BLIND_CLIPPED_SHARE = 250, 0.15, 0.6
_HARMLESS_GREY, _BLIND_GREY = 40.0, 8.0
_JUDGED_SHARE = 2 / 3  # a photo's figures hold for this share of it, since the rest may be sky or background

Blur = TypeVar("Blur", float, NDArray)


@dataclass(frozen=True, eq=False)
class PhotoQuality:
    """A photo's blur and exposure, and the thinnest crack that they let it show. Make it with `assess_quality`.

    Attributes:
        blur_px: The standard deviation of the blur in its worst direction, good to a factor of about 1.5.
        smallest_width_px: The thinnest crack that can be relied on to show.
        problem: What limits the photo most, or None if it is sharp and well exposed. `ADVICE` has a text for each.
    """

    blur_px: float
    smallest_width_px: float
    problem: Problem | None
    _shake_px: NDArray  # an (x, y) vector, as long as the shake's standard deviation
    _defocus_px: NDArray  # this and the next have one value a tile
    _exposure_loss_px: NDArray
    _size_px: tuple[int, int]

    def blur_px_along(self, points: ArrayLike, directions: ArrayLike) -> NDArray:
        """Return the blur's standard deviation at N x 2 (x, y) pixel positions, along N x 2 unit vectors."""
        # A crack wanders, so even shake along it smears its edges.
        shake_px = np.maximum(np.abs(np.asarray(directions) @ self._shake_px), np.hypot(*self._shake_px) / 2)
        return np.hypot(self._at(self._defocus_px, points), shake_px)

    def hidden_width_px(self, points: ArrayLike, normals: ArrayLike) -> NDArray:
        """Return by how much blur and poor exposure may understate a crack's width at each point; 0 in a good photo.

        Args:
            points: N x 2 positions (x, y) in pixels.
            normals: N x 2 unit vectors across the crack. Shake does most harm in that direction.
        """
        return _blur_loss_px(self.blur_px_along(points, normals)) + self._at(self._exposure_loss_px, points)

    def _at(self, by_tile: NDArray, points: ArrayLike) -> NDArray:
        grid = np.array(by_tile.shape[::-1])
        column, row = (np.asarray(points) * grid / self._size_px).astype(int).clip(0, grid - 1).T
        return by_tile[row, column]


FLAWLESS = PhotoQuality(SHARPEST_PX, THINNEST_PX, None, np.zeros(2), np.zeros((1, 1)), np.zeros((1, 1)), (1, 1))


def assess_quality(image: NDArray[np.uint8], ignored: NDArray[np.bool_] | None = None) -> PhotoQuality:
    """Assess a photo's sharpness and exposure. This takes a few milliseconds, whatever the photo's size.

    Args:
        image: An 8-bit RGB or grey photo.
        ignored: True on pixels that do not count, such as an orthophoto's blank corners.
    """
    tiles = _tiles(image)
    counted = tiles.any(axis=(2, 3))  # pure black beside a picture is padding
    if ignored is not None:
        counted &= _tiles(ignored).mean(axis=(2, 3)) < 0.25
    counted |= ~counted.any()
    grey = tiles.mean(axis=(2, 3))
    clipped_loss_px = _loss_px(
        (tiles >= _CLIPPED_GREY).mean(axis=(2, 3)), _HARMLESS_CLIPPED_SHARE, _BLIND_CLIPPED_SHARE
    )
    dark_loss_px = _loss_px(grey, _HARMLESS_GREY, _BLIND_GREY)
    exposure_loss_px = clipped_loss_px + dark_loss_px

    spectra = _spectra(tiles)
    exposed = counted & (exposure_loss_px <= max(np.median(exposure_loss_px[counted]), 1))
    noise = np.clip(
        1.5 * np.quantile(spectra[exposed][:, :, -2].mean(axis=1), 0.25), _WEAKEST_NOISE**2, _STRONGEST_NOISE**2
    )
    defocus_px = _defocus_px(image, tiles, spectra, noise, exposed)
    shake_px = _shake_px(tiles[exposed], spectra[exposed], noise)
    blur_px = np.hypot(defocus_px, np.hypot(*shake_px))

    def judged(by_tile: NDArray) -> float:
        return float(np.quantile(by_tile[counted], _JUDGED_SHARE))

    blur_problem: Problem = "shaken" if np.hypot(*shake_px) > judged(defocus_px) else "blurred"
    losses_px: dict[Problem, float] = {
        "overexposed": judged(clipped_loss_px),
        "dark": judged(dark_loss_px),
        blur_problem: judged(_blur_loss_px(blur_px)),
    }
    # Poor exposure also wipes out the detail, so it is named before the blur.
    problem = next((name for name, loss_px in losses_px.items() if loss_px > 0.75), None)
    # A heavily blurred crack looks like a stain, and detection then misses even wide ones: hence the square.
    missed_px = _blur_loss_px(blur_px) + _blur_loss_px(blur_px) ** 2 / 2
    smallest_px = judged(smallest_width_px(blur_px) + missed_px + exposure_loss_px)
    size_px = image.shape[1], image.shape[0]
    return PhotoQuality(
        min(judged(blur_px), BLURRIEST_PX),
        min(smallest_px, BLIND_PX),
        problem,
        shake_px,
        defocus_px,
        exposure_loss_px,
        size_px,
    )


def smallest_width_px(blur_px: Blur) -> Blur:
    """Return the width of the thinnest black crack that darkens the surface by a tenth, but at least 1/3 px.

    Blur spreads a thin crack's missing light into a bell whose peak is width / (sqrt(2 pi) blur), and a camera's tone
    curve turns 1% less light into about 0.6% less grey.
    """
    return np.maximum(THINNEST_PX, 0.1 / 0.6 * (2 * np.pi) ** 0.5 * blur_px)


def _blur_loss_px(blur_px: NDArray) -> NDArray:
    """Return by how much blur can make a crack read too narrow, beyond what the width's own interval allows for."""
    return 1.5 * np.maximum(blur_px - _HARMLESS_BLUR_PX, 0)


def _loss_px(value: NDArray, harmless: float, blind: float) -> NDArray:
    """Return the crack width that poor exposure can hide: 0 at `harmless`, 4 px midway, and `BLIND_PX` at `blind`."""
    share = np.clip((value - harmless) / (blind - harmless), 0, 1)
    return np.minimum(4 * share / (1 - share + 1e-6), BLIND_PX)


def _tiles(image: NDArray) -> NDArray[np.float32]:
    """Cut an even grid of grey tiles, of shape (rows, columns, side, side)."""
    counts = np.clip(np.array(image.shape[:2]) // _TILE_PX, 1, _MOST_TILES_A_SIDE)
    centres = (np.argwhere(np.ones(counts)) + 0.5) * image.shape[:2] / counts
    return _cut(image, centres).reshape(*counts, _TILE_PX, _TILE_PX)


def _tiles_on_marks(image: NDArray) -> NDArray[np.float32]:
    """Cut a few grey tiles around the strongest changes in brightness."""
    sampled = np.ascontiguousarray(np.atleast_3d(image)[::4, ::4, image.ndim - 2])
    change, centres = cv2.morphologyEx(sampled, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)), []
    for _ in range(8):
        x, y = cv2.minMaxLoc(change)[3]
        cv2.circle(change, (x, y), _TILE_PX // 4, 0, cv2.FILLED)
        centres.append((4 * y, 4 * x))
    return _cut(image, np.array(centres))


def _cut(image: NDArray, centres: NDArray) -> NDArray[np.float32]:
    """Cut grey tiles as near to these (row, column) centres as they fit. A tiny photo is mirrored to fill one."""
    if min(image.shape[:2]) < _TILE_PX:
        short = [(0, max(_TILE_PX - size, 0)) for size in image.shape[:2]]
        image = np.pad(image, short + [(0, 0)] * (image.ndim - 2), "symmetric")
    corners = np.clip(centres - _TILE_PX / 2, 0, np.array(image.shape[:2]) - _TILE_PX).astype(int)
    strip = np.concatenate([image[y : y + _TILE_PX, x : x + _TILE_PX] for y, x in corners])
    grey = strip if strip.ndim == 2 else cv2.cvtColor(strip, cv2.COLOR_RGB2GRAY)
    return grey.astype(np.float32).reshape(-1, _TILE_PX, _TILE_PX)


@cache
def _window_and_bins() -> tuple[NDArray, NDArray]:
    """Return a window of unit energy, and the matrix that averages a spectrum by direction and frequency band."""
    window = np.outer(*[np.hanning(_TILE_PX + 2)[1:-1]] * 2)
    fx, fy = np.meshgrid(np.fft.rfftfreq(_TILE_PX), np.fft.fftfreq(_TILE_PX))
    octaves = np.log2(np.maximum(np.hypot(fx, fy), 1e-9).reshape(-1, 1) / _BANDS)
    turn = np.abs(np.sin(np.arctan2(fy, fx).reshape(-1, 1) - _DIRECTIONS))
    bins = np.maximum(1 - turn / 0.4, 0)[:, :, None] * np.maximum(1 - 2 * np.abs(octaves), 0)[:, None]
    bins = (bins / bins.sum(axis=0)).reshape(fx.size, -1)
    return (window / np.linalg.norm(window)).astype(np.float32), bins.astype(np.float32)


def _spectra(tiles: NDArray) -> NDArray:
    """Return each tile's power by direction and frequency band. White noise gives its variance in every one."""
    window, bins = _window_and_bins()
    transform = np.fft.rfft2((tiles - tiles.mean(axis=(2, 3), keepdims=True)) * window)
    power = (transform.real**2 + transform.imag**2).reshape(-1, len(bins))
    return (power @ bins).reshape(*tiles.shape[:2], len(_DIRECTIONS), len(_BANDS)) + 1e-3


def _blur_px(power: NDArray, noise: float) -> NDArray:
    """Estimate the Gaussian blur's standard deviation from the frequency at which each power spectrum falls away.

    The last axis of `power` holds the frequency bands.
    """
    strongest = np.maximum.accumulate(np.maximum(power - noise, 0) * _BANDS**_FALL_OFF, axis=-1)
    margin = np.log(power / (noise * _CLEAR_OF_NOISE + _FALLEN_SHARE * strongest / _BANDS**_FALL_OFF))
    margin = np.concatenate([margin, np.full_like(margin[..., :1], -1)], axis=-1)
    ended = (margin[..., 1:] < 0).argmax(axis=-1)[..., None]
    before, after = (np.take_along_axis(margin, ended + step, -1)[..., 0] for step in (0, 1))
    frequency = _BANDS[0] * 2 ** ((ended[..., 0] + np.maximum(before, 0) / (np.abs(before) - after)) / 2)
    return np.clip(
        np.sqrt(-np.log(_FALLEN_SHARE) / (frequency**2 - _BANDS[0] ** 2 + 1e-6)) / (2 * np.pi),
        SHARPEST_PX,
        BLURRIEST_PX,
    )


def _edge_blur_px(tiles: NDArray, noise: float, angle: float | None = None) -> NDArray:
    """Return the blur of the steepest edge in each of N tiles, across it or along `angle`. Without an edge it is inf.

    A plain wall with a joint has little but coarse detail, like a blurred photo. The joint's edge tells them apart.
    """
    strip = tiles.reshape(-1, _TILE_PX)
    dx, dy = (cv2.Sobel(strip, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    slopes = (
        cv2.magnitude(dx, dy) if angle is None else np.abs(cv2.addWeighted(dx, np.cos(angle), dy, np.sin(angle), 0))
    )
    slopes = slopes.reshape(tiles.shape)[:, _EDGE_REACH_PX:-_EDGE_REACH_PX, _EDGE_REACH_PX:-_EDGE_REACH_PX]
    blur_px = np.full(len(tiles), np.inf)
    for index, (tile, slope) in enumerate(zip(tiles, slopes, strict=True)):
        _, steepest, _, (x, y) = cv2.minMaxLoc(slope)
        if steepest > 3 * noise**0.5:
            step = np.ptp(tile[y : y + 2 * _EDGE_REACH_PX + 1, x : x + 2 * _EDGE_REACH_PX + 1])
            blur_px[index] = max(step / steepest / (2 * np.pi) ** 0.5, SHARPEST_PX)
    return blur_px


def _shake_px(tiles: NDArray, spectra: NDArray, noise: float) -> NDArray:
    """Return the shake that N tiles share, as an (x, y) vector as long as its standard deviation."""
    logs = np.log(spectra)
    levels = logs.mean(axis=1, keepdims=True)
    typical = levels.mean(axis=0) + np.median(logs - levels, axis=0)  # a crack or a joint in a few tiles does not count
    weakest = int(typical[:, 2:-2].sum(axis=1).argmin())
    ranked, angle = np.exp(np.sort(typical, axis=0)), _DIRECTIONS[weakest]
    along, oblique, across = np.exp(typical[weakest]), ranked[-4], ranked[-1]
    along_px, across_px = _blur_px(np.array([along, across]), noise)
    if (
        (across / along)[2:].max() < _SHAKE_RATIO
        or (oblique / along)[2:].max() < _OBLIQUE_SHAKE_RATIO
        or (ranked[0] / across)[:2].max() < _ONE_LINE_SHARE
        or along_px < max(1.5 * across_px, _HARMLESS_BLUR_PX)
        or np.mean(_edge_blur_px(tiles, noise, angle) < _HARMLESS_BLUR_PX) > 0.25
    ):
        return np.zeros(2)
    along[0] = oblique[0]  # a long shake has weakened even the coarsest band
    along_px = max(_blur_px(along, noise), along_px)
    return np.sqrt(along_px**2 - across_px**2) * np.array([np.cos(angle), np.sin(angle)])


def _defocus_px(image: NDArray, tiles: NDArray, spectra: NDArray, noise: float, used: NDArray) -> NDArray:
    """Return the defocus blur in each tile of the grid. Featureless or unused tiles get the sharpest tiles' blur."""
    power = spectra.mean(axis=2)
    blur_px = _blur_px(power, noise)
    if (doubtful := blur_px > _HARMLESS_BLUR_PX).any():
        edge_px = _edge_blur_px(tiles[doubtful], noise)
        blur_px[doubtful] = np.where(edge_px < _HARMLESS_BLUR_PX, edge_px, blur_px[doubtful])
    is_plain = np.sqrt((power * _BANDS**2)[..., :3].max(axis=-1)) < _PLAIN_CONTRAST * tiles.mean(axis=(2, 3))
    sharpest_px = np.quantile(blur_px[used], 0.05, method="lower")
    if sharpest_px > _HARMLESS_BLUR_PX and is_plain[used].mean() > _JUDGED_SHARE:
        # The grid may have missed the few spots and edges on a smooth wall.
        sharpest_px = min(sharpest_px, _edge_blur_px(_tiles_on_marks(image), noise).min())
    # A stain or a soft shadow looks blurred in a sharp photo, so blur counts only where it covers 3 x 3 tiles.
    return np.where(is_plain | ~used, sharpest_px, cv2.morphologyEx(blur_px, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)))
