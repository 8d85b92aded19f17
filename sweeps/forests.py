"""A random forest's own trees, grown without the forest.

On a few hundred rows, scikit-learn spends longer cloning, seeding and sampling for a tree than growing it. Seeds and
samples are the same for every point of a grid, so they are drawn once.
"""

from functools import lru_cache

import numpy as np
import sklearn
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor


def predict_by_tree(
    forest: RandomForestRegressor,
    depth_limits: set[int | None],
    rows: np.ndarray,
    widths: np.ndarray,
    unseen: np.ndarray,
) -> dict[int | None, np.ndarray]:
    """For each depth limit, what each tree of the unfitted `forest` would predict: (trees, unseen rows)."""
    clone(forest).set_params(n_estimators=1).fit(rows, widths)  # lets the library check the settings, once
    draws = _draws(len(rows), forest.n_estimators, forest.random_state, forest.bootstrap, forest.max_samples)
    random = np.random.RandomState()  # seeding one again is far quicker than making a new one
    tree = DecisionTreeRegressor(**{name: getattr(forest, name) for name in forest.estimator_params})
    tree.random_state = random
    deepest_first = sorted(depth_limits, key=lambda limit: limit or np.inf, reverse=True)
    predicted = {limit: np.empty((len(draws), len(unseen))) for limit in deepest_first}
    with sklearn.config_context(skip_parameter_validation=True, assume_finite=True):
        for index, (seed, weights) in enumerate(draws):
            reached = np.inf
            for limit in deepest_first:
                # A tree that only touches its limit may still differ: it skips a random draw there.
                if limit is None or reached >= limit:
                    random.seed(seed)
                    tree.max_depth = limit
                    grown = tree.fit(rows, widths, sample_weight=weights, check_input=False).tree_
                    reached, outputs = grown.max_depth, grown.predict(unseen).ravel()
                predicted[limit][index] = outputs
    return predicted


@lru_cache(maxsize=8)  # a sweep has up to five sizes of training set
def _draws(
    row_count: int, tree_count: int, seed: int, bootstrap: bool, max_samples: float | None
) -> list[tuple[int, np.ndarray]]:
    """Each tree's seed and how often it sees each row, read from a forest that has nothing to learn."""
    blank = RandomForestRegressor(tree_count, random_state=seed, bootstrap=bootstrap, max_samples=max_samples)
    blank.fit(np.zeros((row_count, 1)), np.zeros(row_count))
    return [
        (tree.random_state, np.bincount(sample, minlength=row_count).astype(float))
        for tree, sample in zip(blank.estimators_, blank.estimators_samples_, strict=True)
    ]
