"""Sparse, robust least squares for problems with many small terms, each of which depends on a few unknowns.

SciPy's `least_squares` solves sparse steps iteratively, which converges slowly on a long chain of photos. Here each
Levenberg-Marquardt step is solved exactly.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array, diags_array
from scipy.sparse.linalg import spsolve

_NUDGE = 1e-7
_LEAST_DAMPING, _MOST_DAMPING = 1e-11, 1e3
_SETTLED_SHARE = 1e-3  # of the cost


@dataclass(frozen=True, eq=False)
class Terms:
    """Many terms of one kind.

    Attributes:
        residuals: Takes each term's own unknowns as a (terms, unknowns) array. It gives (terms, parts, components)
            residuals, in standard deviations.
        unknowns: The (terms, unknowns) indices of those unknowns.
        outlier: The size of a part's residual from which it counts for less and less (the Cauchy loss).
    """

    residuals: Callable[[np.ndarray], np.ndarray]
    unknowns: np.ndarray
    outlier: float = 1e4

    @classmethod
    def near(cls, unknowns: np.ndarray, expected: np.ndarray | float, deviation: np.ndarray | float) -> "Terms":
        """Return terms that hold each of some unknowns near an expected value."""
        return cls(lambda own: ((own[:, 0] - expected) / deviation)[:, None, None], unknowns.reshape(-1, 1))

    def cost(self, values: np.ndarray) -> float:
        """Return the robust sum of squares at these values of all unknowns."""
        squares = (self.residuals(values[self.unknowns]) ** 2).sum(axis=-1)
        return float(self.outlier**2 * np.log1p(squares / self.outlier**2).sum())

    def linearised(self, values: np.ndarray) -> tuple[coo_array, np.ndarray]:
        """Return the normal matrix and half the cost's gradient."""
        own, (terms, count) = values[self.unknowns], self.unknowns.shape
        here = self.residuals(own)
        weights = (1 + (here**2).sum(axis=-1, keepdims=True) / self.outlier**2) ** -0.5
        slopes = np.stack(
            [((self.residuals(own + nudge) - here) * weights).reshape(terms, -1) for nudge in _NUDGE * np.eye(count)],
            axis=1,
        )
        slopes /= _NUDGE
        rows, columns = np.repeat(self.unknowns, count, axis=1).ravel(), np.tile(self.unknowns, count).ravel()
        normal = coo_array(((slopes @ slopes.transpose(0, 2, 1)).ravel(), (rows, columns)), (len(values),) * 2)
        gradient = slopes @ (here * weights).reshape(terms, -1, 1)
        return normal, np.bincount(self.unknowns.ravel(), gradient.ravel(), len(values))


def solve(terms: Sequence[Terms], start: np.ndarray, most_steps: int) -> np.ndarray:
    """Return the values of the unknowns at which the terms cost least, searching from `start`."""
    values, cost, damping = start, sum(each.cost(start) for each in terms), 100 * _LEAST_DAMPING
    for _ in range(most_steps):
        normals, gradients = zip(*(each.linearised(values) for each in terms), strict=True)
        normal = sum((each.tocsc() for each in normals[1:]), normals[0].tocsc())
        while True:
            damped = (normal + diags_array(damping * normal.diagonal())).tocsc()
            tried = values - spsolve(damped, sum(gradients), permc_spec="MMD_AT_PLUS_A")
            with np.errstate(all="ignore"):
                gain = cost - sum(each.cost(tried) for each in terms)
            if gain > 0:
                break
            if (damping := 30 * damping) > _MOST_DAMPING:
                return values
        values, cost, damping = tried, cost - gain, max(damping / 10, _LEAST_DAMPING)
        if gain < min(_SETTLED_SHARE * cost, 1):
            break
    return values
