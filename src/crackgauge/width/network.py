"""A small network that estimates a crack's width from a brightness profile, by undoing blur and the tone curve.

The network corrects the gap: the width at half depth of the crack's dark trough (dip) in the profile. Each of the
dip's two edges is encoded alone and the two codes are added, so a mirrored profile gives the same width. Features of
nearby profiles are averaged into a context, because those profiles share a camera and a crack floor, which one profile
shows only faintly. `experiments/fit_width.py` fits the weights on profiles from the `simulation` module.
"""

from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from crackgauge.width.dips import Dips, Floats, extend

WEIGHTS_FILE = Path(__file__).with_name("network.npz")
# Bins of samples by their distance outwards from an edge: single pixels near it, coarser ones farther off.
BIN_BOUNDS_PX = (-15, -11, -8, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7, 9, 11, 14, 18)
BINS = len(BIN_BOUNDS_PX) - 1
FEATURES = BINS + 9
LARGEST_CONTEXT = 16
FAINTEST_DEPTH = 0.02

# The layers are written once, for numpy arrays here and for torch tensors in training.
Array = Any
Weights = Mapping[str, Array]


@cache
def shipped_weights() -> Weights:
    """Load the width network's weights, which come with the package."""
    with np.load(WEIGHTS_FILE) as stored:
        return {name: stored[name].astype(np.float32) for name in stored.files}


@cache
def _binning() -> Floats:
    offsets = np.arange(BIN_BOUNDS_PX[0], BIN_BOUNDS_PX[-1])
    bins = [((offsets >= low) & (offsets < high)) / (high - low) for low, high in pairwise(BIN_BOUNDS_PX)]
    return np.array(bins, np.float32).T


def edge_features(profiles: Floats, dips: Dips) -> Floats:
    """Return the width network's input: features of the crack's two edges in each of n brightness profiles.

    Each edge is read from inside the crack outwards, and normalised for exposure. The shape is (2, n, FEATURES).
    """
    count, length = profiles.shape
    span = len(_binning()) + 1
    extended = extend(profiles, span)
    edges_px = np.clip(np.stack([length - 1 - dips.edges_px[0], dips.edges_px[1]]), 0, length - 1)
    whole = edges_px.astype(np.intp)
    phase = (edges_px - whole).astype(np.float32)
    windows = sliding_window_view(extended, span, axis=1)
    first = whole + span + BIN_BOUNDS_PX[0]
    rows = np.arange(count)
    samples = np.stack([windows[rows, windows.shape[1] - 1 - first[0], ::-1], windows[rows, first[1]]])
    lower, upper = samples[..., :-1] @ _binning(), samples[..., 1:] @ _binning()
    bins = lower + phase[..., None] * (upper - lower)

    surface = np.maximum(dips.surface.mean(axis=0), 1e-3)
    depth = np.maximum(dips.depth, FAINTEST_DEPTH)
    contrast = depth * surface
    shape = np.clip((bins - surface[:, None]) * (2 / contrast[:, None]) + 1, -4, 5)
    gap_px = np.minimum(dips.gap_px, 30)
    scalars = (
        3 * depth - 1.5,
        np.log(depth) + 1,
        np.log(1.03 - depth) + 1,
        np.log(gap_px) - 1.5,
        np.minimum(gap_px, 6) - 3,
        np.minimum(gap_px, 20) / 6 - 1,
        8 * phase * (1 - phase) - 1,
        phase - 0.5,
        (2 * (dips.surface - surface) / contrast).clip(-3, 3),
    )
    features = np.empty((2, count, FEATURES), np.float32)
    features[..., :BINS] = shape
    for column, scalar in enumerate(scalars, BINS):
        features[..., column] = scalar
    return features


def unevenness(features: Floats) -> Floats:
    """Return the standard deviation of the surface beside the crack in each profile, from its `edge_features`.

    The result is a share of the difference in grey value between the surface and the crack's bottom.
    """
    # NumPy reduces a first axis much faster than a short last one.
    beside = features.T[BIN_BOUNDS_PX.index(3) : BINS].copy()
    return beside.std(axis=0).mean(axis=1) / 2


def _rectified(values: Array) -> Array:
    return np.maximum(values, 0, out=values) if isinstance(values, np.ndarray) else values.relu_()


def _layer(weights: Weights, name: str, inputs: Array) -> Array:
    outputs = inputs @ weights[name]
    outputs += weights[name + "_bias"]
    return _rectified(outputs)


def encode(weights: Weights, features: Array) -> tuple[Array, Array]:
    """Encode each profile's `edge_features`. Return its own feature vector, and one to average with its neighbours."""
    edges = _layer(weights, "edge2", _layer(weights, "edge1", features))
    code = edges[0] + edges[1]
    return code, _layer(weights, "share", code)


def decode(weights: Weights, code: Array, context: Array, pooled: Array) -> Array:
    """Return four numbers for each profile: corrections for the width's median, 5% and 95% quantiles, and log blur.

    `code` is the first result of `encode`. `context` is the mean of its second result over `pooled` neighbouring
    profiles. `log_stretch` applies the corrections.
    """
    scarcity = pooled.clip(max=LARGEST_CONTEXT)[..., None] ** -0.5
    inputs = (
        code @ weights["own"] + _layer(weights, "digest", context) @ weights["context"] + scarcity * weights["scarcity"]
    )
    hidden = _layer(weights, "head", _rectified(inputs + weights["own_bias"]))
    return hidden @ weights["out"] + weights["out_bias"]


def log_stretch(corrections: Array, gap_px: Array) -> Array:
    """Turn the network's corrections into log(width / gap), where the gap is the dark line's width at half depth.

    A correction acts as a factor on a hairline, and as a few pixels on a wide crack.
    """
    return corrections / (1 + gap_px[..., None] / 3)
