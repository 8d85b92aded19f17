"""Works out one crack's opening and slip from its extensometers' readings, allowing for a step between its sides.

If one side of a crack stands proud of the other, a change of viewpoint shifts it, just as an opening would. This
parallax has a known direction at each point, but the step's height is unknown, and wanders along the crack. So the
readings are fitted, by generalised least squares, as one opening and one slip, plus parallax, plus noise. Stretches
where the parallax runs along the crack then count most, and the interval widens where it runs across.

How high the steps are, and how much noise and slip there is, differs from crack to crack. So does the movement's
shape: a crack may open at right angles to each of its bends, or one side may move as a rigid block. The fit is
repeated for a range of each, and the results are averaged by how well they explain the readings.

All lengths here are in pixels of the coarser photo.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from crackgauge.change.texture import FEWEST_READINGS, PITCH, TextureReadings
from crackgauge.registration.displacement import across
from crackgauge.width.stations import MAD_TO_DEVIATION

# Each table lists standard deviations, and then how likely each is beforehand.
NOISE_FACTORS = np.array([[0.8, 1.2, 2, 4], [0.4, 0.4, 0.15, 0.05]])  # on the extensometers' own errors
WANDERING_HEIGHTS = np.array([[0.2, 0.35, 0.6, 1.2, 2.5, 5, 10], [0.1, 0.3, 0.3, 0.15, 0.08, 0.05, 0.02]])
STEADY_HEIGHTS = np.array([[1, 4, 16, 64], [0.97, 0.025, 0.004, 0.001]])  # as multiples of `_usual_height`
SLIPS = np.array([[0.1, 0.6, 4], [0.9, 0.097, 0.003]])
SHAPES = np.array([[0, 1], [0.5, 0.5]])  # not deviations, but the two that `_shapes` returns
_TABLES = NOISE_FACTORS, WANDERING_HEIGHTS, STEADY_HEIGHTS, SLIPS, SHAPES
# A rigid movement looks exactly like a steady step. Above this parallax, its likelihood is multiplied by the doubt.
SLIGHT_PARALLAX, RIGID_DOUBT = 0.1, 0.001
HEIGHT_REACH = 250  # the length of crack over which a step keeps its height
PARALLAX_ERROR = 0.1  # the share of the parallax that may lie in another direction than the assumed focal length says
# What no length of crack averages away: a constant, and a share of a typical reading's error, since on faint texture
# the stains along a crack sway every reading alike.
LEAST_ERROR, SHARED_ERROR = 0.03, 0.2
STRAY_DEVIATIONS = 3
BLOCK = 48  # only the readings of one block are treated as correlated, which bounds the cost
WINDOW = 2.1 * PITCH  # a local figure is the mean of the readings within this distance


@dataclass(frozen=True, eq=False)
class Opening:
    """One crack's movement by its texture. The last axis of each array holds the opening, and then the slip."""

    whole: np.ndarray
    whole_error: np.ndarray  # one standard deviation
    local: np.ndarray  # around each extensometer; NaN where too few others are near
    local_error: np.ndarray


def fit_opening(readings: TextureReadings, width: float) -> Opening | None:
    """Return the opening and slip of a crack of this width, or None if too few of its extensometers could be read."""
    if len(readings.points) < FEWEST_READINGS:
        return None
    normals = across(readings.tangents)
    per_height = np.column_stack([(readings.parallax * each).sum(axis=1) for each in (normals, -readings.tangents)])
    errors = _without_strays(readings.parting, readings.error)
    blocks = np.array_split(np.arange(len(normals)), -(-len(normals) // BLOCK))
    shapes = _shapes(normals)
    parts = [
        _decorrelated(readings.take(block), shapes[:, block], per_height[block], errors[block]) for block in blocks
    ]
    spectrum, table = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))

    # The axes of what follows are the noise factor, the wandering height, the steady height, the slip and the shape.
    noise, wandering, steady, slip, _ = np.ix_(*(each[0] for each in _TABLES))
    variances = noise[..., None] ** 2 + wandering[..., None] ** 2 * spectrum
    products = (table / variances[..., None, :]) @ table.swapaxes(1, 2)
    steady = steady * _usual_height(wandering, width)
    priors = np.stack(np.broadcast_arrays(1e3, slip, steady, steady), axis=-1)
    precision = products[..., :4, :4] + np.eye(4) / priors[..., None] ** 2
    covariance = np.linalg.inv(precision)
    fitted = (covariance @ products[..., :4, 4:])[..., 0]
    misfit = products[..., 4, 4] - (fitted * products[..., :4, 4]).sum(axis=-1)
    cost = misfit + np.log(variances).sum(axis=-1) + np.linalg.slogdet(precision)[1] + 2 * np.log(priors).sum(axis=-1)
    weights = np.exp((cost.min() - cost) / 2) * np.einsum("i,j,k,l,m", *(each[1] for each in _TABLES))
    parallax = np.linalg.norm(readings.parallax, axis=1).mean()
    weights[..., 1] *= RIGID_DOUBT if parallax > SLIGHT_PARALLAX else 1
    weights /= weights.sum()

    def expected(values: np.ndarray) -> np.ndarray:
        return np.asarray((weights[..., None] * values).sum(axis=tuple(range(len(_TABLES)))))

    whole, height = expected(fitted[..., :2]), float(np.linalg.norm(expected(fitted[..., 2:])))
    deviations = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1)[..., :2] + (fitted[..., :2] - whole) ** 2)
    floor = np.hypot(LEAST_ERROR, PARALLAX_ERROR * height * parallax)
    floor = np.hypot(floor, SHARED_ERROR * np.quantile(readings.error, 0.25, axis=0))
    factor, local_height = expected(noise[..., None]), np.hypot(height, 1.2 * expected(wandering[..., None]))
    local, local_error = _local(readings, readings.error * np.maximum(factor, 1))
    local_error = np.sqrt(local_error**2 + (local_height * per_height) ** 2 + floor**2)
    whole_error = np.hypot(expected(deviations), floor)
    return Opening(whole, whole_error, local, local_error)


def _usual_height(wandering: np.ndarray, width: float) -> np.ndarray:
    """Return the standard deviation of a step that runs along a whole crack. Wide and ragged cracks have high ones."""
    return np.hypot(wandering * np.minimum(0.5 + wandering, 3), min(0.2 * width, 0.8))


def _without_strays(values: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Return errors that are raised for readings far from the rest, as on a plant, a gauge or a spall."""
    misses = np.abs(values - np.median(values, axis=0))
    usual = np.hypot(errors, MAD_TO_DEVIATION * np.median(misses, axis=0))
    return np.where(misses > STRAY_DEVIATIONS * usual, misses, errors)


def _shapes(normals: np.ndarray) -> np.ndarray:
    """Return what N extensometers would read for a mean opening of 1, and for a mean slip of 1. Shape (2, N, 2, 2).

    In the first shape the movement follows each bend. In the second it has one direction for the whole crack.
    """
    directions = normals @ (1, 1j)
    turns = directions * np.exp(-0.5j * np.angle((directions**2).sum()))  # squaring makes opposites agree
    turns *= np.sign(turns.real) / np.abs(turns.real).mean()
    rigid = np.array([[turns.real, turns.imag], [-turns.imag, turns.real]]).transpose(2, 0, 1)
    return np.stack([np.broadcast_to(np.eye(2), rigid.shape), rigid])


def _decorrelated(
    readings: TextureReadings, shapes: np.ndarray, per_height: np.ndarray, errors: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Turn N extensometers' readings into 2N equations whose errors are independent, whatever the steps' height.

    Returns:
        Each equation's variance for a wandering height of 1, when that of its noise is 1. And for each shape, a table
            with a column for each equation. Its rows are the effects of the opening, the slip and two parts of a
            steady step, and then the reading.
    """
    # A step's height changes sign with the normal, whose sense is arbitrary, so the two are kept together.
    normals = across(readings.tangents)
    likeness = np.exp(-cdist(readings.points, readings.points) / HEIGHT_REACH) * (normals @ normals.T)
    effects = (per_height / errors).ravel()
    spectrum, basis = np.linalg.eigh(np.outer(effects, effects) * np.kron(likeness, np.ones((2, 2))))
    steps = per_height[..., None] * normals[:, None]
    tables = np.stack([np.dstack([shape, steps, readings.parting]) / errors[..., None] for shape in shapes])
    return spectrum.clip(0), tables.reshape(len(shapes), -1, 5).swapaxes(1, 2) @ basis


def _local(readings: TextureReadings, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted mean of the readings around each extensometer, and its error from noise and disagreement."""
    is_near = (cdist(readings.points, readings.points) < WINDOW).astype(float)
    weights, counts = errors**-2, is_near.sum(axis=1, keepdims=True)
    total = is_near @ weights
    means = is_near @ (weights * readings.parting) / total
    misfit = (is_near @ (weights * readings.parting**2) - total * means**2) / np.maximum(counts - 1, 1)
    return np.where(counts >= FEWEST_READINGS, means, np.nan), np.sqrt(np.maximum(misfit, 1) / total)
