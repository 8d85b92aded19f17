"""Digital image correlation: finds where a square patch of surface lies in another picture.

`best_shift` searches a neighbourhood for a pure shift. `PatchTracker` refines a shift, a rotation and a strain to a
small fraction of a pixel, by the inverse-compositional Gauss-Newton method.
"""

import cv2
import numpy as np

from crackgauge.registration.transforms import apply, as_square, closest

_LOG_OF_BYTE = np.log(np.arange(256, dtype=np.float32) + 12)  # the offset keeps noise in the shadows small
FAINTEST_CONTRAST = 0.004  # anything weaker is noise, and is not raised to the level of the rest

_BLUR_PX = 1.0
_PIXELS_PER_INDEPENDENT_NOISE = 4 * np.pi * _BLUR_PX**2
_MAX_STEPS, _SETTLED_PX, _SETTLED_SHIFT_PX = 12, 0.01, 0.04
_HOPEFUL_SHARE = 3 / 7  # the share of the least correlation that a patch needs during its first steps
_MOST_STRETCH = 0.25
_NUDGE_PX, _FULL_PULL_PX = (
    0.5,
    0.85,
)  # a perfect match that is moved this far each way is pulled back by this much in all
_FIRM_RESPONSE = 0.6  # a patch that is pulled back by this share of that has settled already
_STIFFNESS = 1e-4  # keeps a square with no texture solvable


def detail(grey: np.ndarray, finest_px: float, coarsest_px: float) -> np.ndarray:
    """Band-pass a grey picture's log brightness between two scales, which removes the lighting."""
    level = cv2.LUT(grey, _LOG_OF_BYTE)
    return cv2.GaussianBlur(level, (0, 0), finest_px) - _wide_mean(level, coarsest_px)


def contrast(details: np.ndarray, scale_px: float) -> np.ndarray:
    """Return the local root mean square, over about `scale_px`, of a picture that `detail` has band-passed."""
    return np.sqrt(_wide_mean(details * details, scale_px) + FAINTEST_CONTRAST**2)


def normalised(details: np.ndarray, scale_px: float) -> np.ndarray:
    """Scale a band-passed picture to -1..1 by its local contrast, so that a crack counts no more than the grain."""
    return np.tanh(0.7 * details / contrast(details, scale_px))


def _wide_mean(values: np.ndarray, scale_px: float) -> np.ndarray:
    box = (2 * round(1.2 * scale_px) + 1,) * 2
    return cv2.blur(cv2.blur(values, box), box)


def best_shift(patch: np.ndarray, surround: np.ndarray) -> tuple[float, float, float]:
    """Find where a square patch fits best in a larger square.

    Returns:
        The shift in x and y from the middle of `surround`, in pixels, and the correlation there. All three are zero if
            the best fit lies at the limit of the search.
    """
    scores = cv2.matchTemplate(surround, patch, cv2.TM_CCOEFF_NORMED)
    _, peak, _, (x, y) = cv2.minMaxLoc(scores)
    reach = len(scores) // 2
    if max(abs(x - reach), abs(y - reach)) == reach:
        return 0.0, 0.0, 0.0
    dx, dy = (
        (high - low) / max(2 * (2 * peak - low - high), 1e-6)
        for low, _, high in (scores[y, x - 1 : x + 2].tolist(), scores[y - 1 : y + 2, x].tolist())
    )
    return x + dx - reach, y + dy - reach, peak


def softened(grey: np.ndarray) -> np.ndarray:
    """Prepare a grey picture for `PatchTracker`. The slight blur removes the bias of interpolating it."""
    return cv2.GaussianBlur(grey.astype(np.float32), (7, 7), _BLUR_PX)


def _lattice(radius: int) -> np.ndarray:
    u, v = np.meshgrid(*[np.arange(-radius, radius + 1, dtype=np.float32)] * 2)
    return np.stack([u.ravel(), v.ravel(), np.ones(u.size, np.float32)])


def _sampled(image: np.ndarray, placings: np.ndarray, lattice: np.ndarray) -> np.ndarray:
    """Return each patch's grey values as one row, less their mean."""
    x, y = (placings[:, axis].astype(np.float32) @ lattice for axis in (0, 1))
    values = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return values - values.mean(axis=1, keepdims=True)


class PatchTracker:
    """Follows square patches of a first picture through later ones, whatever their brightness and contrast.

    Every picture is matched against the first, so errors do not add up, and a patch that was hidden is found again.

    Args:
        first: The first picture, `softened`.
        placings: Shape (N, 2, 3). The columns are each patch's two axes and its centre.
        radius: Half a patch's side, in pixels.
        most_error_px: A patch whose position is less certain than this is lost.
        least_correlation: A patch that looks less like its first picture than this is lost.
        only_shifts: Keep each guess's rotation and strain. That is quicker, and steadier where the pictures differ.

    Attributes:
        homes: The patches' centres in the first picture.
        maps: For each patch, the affine map from the first picture's pixels to the present one's.
        is_held: Which patches have been found in the present picture. Only their `maps` are current.
        correlation: How like its first picture each patch looked when it was last sought, up to 1.
    """

    def __init__(
        self,
        first: np.ndarray,
        placings: np.ndarray,
        radius: int,
        most_error_px: float,
        least_correlation: float = 0.7,
        only_shifts: bool = False,
    ) -> None:
        self.radius, self.most_error_px, self._least_correlation = radius, most_error_px, least_correlation
        self._only_shifts = only_shifts
        self._free = slice(2 * only_shifts, 3)  # the columns of a map that are fitted
        self.homes = placings[..., 2]
        self.maps = np.tile(np.eye(2, 3), (len(placings), 1, 1))
        self.is_usable = self._is_inside(first, placings)
        self.is_held = self.is_usable.copy()
        self._placings, self._lattice = as_square(placings), _lattice(radius)
        self._response = np.ones((len(placings), 2))
        self._unplacings = np.linalg.inv(self._placings)
        self.correlation, self._noise = np.zeros((2, len(placings)))

        side = 2 * radius + 3
        bordered = _sampled(first, placings, _lattice(radius + 1)).reshape(-1, side, side)
        self.pictures = np.ascontiguousarray(bordered[:, 1:-1, 1:-1])
        self._planes = self._lattice / np.linalg.norm(self._lattice, axis=1, keepdims=True)
        template = self._levelled(self.pictures.reshape(len(placings), -1))
        contrast = np.linalg.norm(template, axis=1)[:, None, None] + 1e-3
        template = template[:, None] / contrast
        steps = bordered[:, 1:-1, 2:] - bordered[:, 1:-1, :-2], bordered[:, 2:, 1:-1] - bordered[:, :-2, 1:-1]
        slopes = np.stack(steps, axis=1).reshape(len(placings), 2, -1) * (0.5 / contrast)
        if not only_shifts:
            slopes = (slopes[:, :, None] * self._lattice).reshape(len(placings), 6, -1)
        effects = self._levelled(slopes.reshape(-1, slopes.shape[2])).reshape(slopes.shape)
        effects -= effects @ template.mT * template
        self._covariance = np.linalg.inv((effects @ effects.mT).astype(float) + _STIFFNESS * np.eye(effects.shape[1]))
        terms = effects.shape[1] // 2
        # The variance of each centre's position in its worst direction, for unit noise.
        self._unit_variance = np.linalg.eigvalsh(self._covariance[:, terms - 1 :: terms, terms - 1 :: terms])[:, 1]
        # One product with a picture then gives the step to take, and the correlation.
        self._solver = np.concatenate([self._covariance.astype(np.float32) @ effects, template], axis=1)

    def _levelled(self, values: np.ndarray) -> np.ndarray:
        """Subtract the best-fitting plane from each row of grey values, which removes a slope of light."""
        return values - values @ self._planes.T @ self._planes

    def _is_inside(self, image: np.ndarray, placings: np.ndarray) -> np.ndarray:
        reach = self.radius * np.abs(placings[..., :2]).sum(axis=2)
        return ((placings[..., 2] >= reach) & (placings[..., 2] + reach <= np.array(image.shape[::-1]) - 1)).all(axis=1)

    @property
    def centres(self) -> np.ndarray:
        """The patches' centres in the picture in which each was last found."""
        return apply(self.maps, self.homes)

    def error_px(self, points: np.ndarray) -> np.ndarray:
        """Return the standard deviation of each point's tracked position, along both axes of its patch.

        `points` holds one point of the first picture for each patch. The error grows away from the patch's centre.
        """
        lever = np.column_stack([apply(self._unplacings[:, :2], points), np.ones(len(points))])[:, self._free]
        covariance = self._covariance.reshape(len(points), 2, lever.shape[1], 2, lever.shape[1])
        return np.sqrt(self._noise[:, None] * np.einsum("ni,naiaj,nj->na", lever, covariance, lever)) / self._response

    def settle(self, image: np.ndarray) -> None:
        """Finish the match of the found patches in a picture that is not much like the first, and revise their errors.

        `match` judges from the first picture's gradients how firmly a patch is held. Those include its noise, so on a
        streaked or smooth surface it stops short, and trusts the result too much. Here each patch is nudged both ways,
        to measure how strongly it is really pulled back along each axis.
        """
        if not len(held := np.flatnonzero(self.is_held)):
            return
        placings, terms = self.maps[held] @ self._placings[held], len(self._lattice[self._free])
        nudge = np.zeros_like(placings)
        nudge[..., 2] = _NUDGE_PX * placings[..., :2].sum(axis=2)
        ahead, behind = (
            self._answers(image, placings + each, held)[:, terms - 1 : -1 : terms] for each in (nudge, -nudge)
        )
        self._response[held] = np.clip((ahead - behind) / _FULL_PULL_PX, 0.05, 1)
        off_px = np.clip(_NUDGE_PX * (ahead + behind) / (ahead - behind).clip(0.05), -2 * _NUDGE_PX, 2 * _NUDGE_PX)
        is_weak = self._response[held] < _FIRM_RESPONSE
        self.maps[held, :, 2] -= (placings[..., :2] @ (off_px * is_weak)[..., None])[..., 0]

    def _answers(self, image: np.ndarray, placings: np.ndarray, which: np.ndarray) -> np.ndarray:
        """Return, for the patches `which` at these placings, how far each is off its place and then its correlation."""
        values = _sampled(image, placings, self._lattice)
        energy = np.einsum("np,np->n", values, values) - ((values @ self._planes.T) ** 2).sum(axis=1)
        solver = self._solver if len(which) == len(self._solver) else self._solver[which]
        return (solver @ values[..., None])[..., 0] / np.sqrt(np.maximum(energy, 1e-3))[:, None]

    def release(self) -> None:
        """Mark every patch as not yet found. Call this before looking for the patches in the next picture."""
        self.is_held = np.zeros_like(self.is_held)

    def match(self, image: np.ndarray, which: np.ndarray, guesses: np.ndarray) -> np.ndarray:
        """Look for the patches at indices `which`, starting from guessed affine maps. Return the indices found."""
        is_wanted = self.is_usable[which] & ~self.is_held[which]
        which = which[is_wanted]
        if not len(which):
            return which
        placings = guesses[is_wanted] @ self._placings[which]
        correlation, moving = np.zeros(len(which)), np.arange(len(which))
        settled_px = _SETTLED_SHIFT_PX if self._only_shifts else max(_SETTLED_PX, self.most_error_px / 4)
        for step in range(_MAX_STEPS):
            if not len(moving):
                break
            answer = self._answers(image, placings[moving], which[moving])
            correlation[moving] = answer[:, -1]
            change = np.zeros((len(moving), 2, 3))
            change[..., self._free] = answer[:, :-1].reshape(len(moving), 2, -1)
            if self._only_shifts:  # only the likeness between the pictures pulls on a patch, so make up for the rest
                change /= answer[:, -1:, None].clip(0.4)
            change = np.clip(change, [-0.05, -0.05, -1.5], [0.05, 0.05, 1.5])
            placings[moving] = placings[moving] @ np.linalg.inv(as_square(np.eye(2, 3) + change))
            moved_px = (np.abs(change) @ (self.radius / 2, self.radius / 2, 1)).max(axis=1)
            hope = self._least_correlation * (_HOPEFUL_SHARE if step < 3 else 1)
            moving = moving[(moved_px > settled_px) & (answer[:, -1] > hope)]

        maps = placings @ self._unplacings[which]
        self.correlation[which] = correlation
        self._noise[which] = 2 * np.maximum(1 - correlation, 0) / self._lattice.shape[1] * _PIXELS_PER_INDEPENDENT_NOISE
        (a, b), (c, d) = np.moveaxis(maps[..., :2], 0, -1)
        even, uneven = np.hypot(a + d, c - b), np.hypot(a - d, c + b)  # the singular values' sum and difference
        is_found = (correlation > self._least_correlation) & (even + uneven < (1 + _MOST_STRETCH) * (even - uneven))
        is_found &= self._noise[which] * self._unit_variance[which] < self.most_error_px**2
        is_found &= self._is_inside(image, placings)
        self.maps[which[is_found]], self.is_held[which[is_found]] = maps[is_found], True
        return which[is_found]

    def spread(self, image: np.ndarray, found: np.ndarray, wanted: np.ndarray, reach_px: float) -> None:
        """Look for the `wanted` patches that are still lost, guessing that each moved like its nearest `found` patch.

        That patch must lie within `reach_px`. The search repeats from each new find, until no more are found.
        """
        while len(found) and len(lost := wanted[~self.is_held[wanted]]):
            distance, leader = closest(self.homes[lost], self.homes[found])
            found = self.match(image, lost[distance < reach_px], self.maps[found[leader[distance < reach_px]]])
