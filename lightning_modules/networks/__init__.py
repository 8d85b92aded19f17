"""Plain `nn.Module`s, by name: segmenters give one logit a pixel, classifiers one a fragment."""

from crackgauge.lightning_modules.networks.classifiers import CLASSIFIERS
from crackgauge.lightning_modules.networks.registry import (
    HUBLESS_WEIGHTS,
    SEGMENTERS,
    SegmenterSpec,
    build,
    build_classifier,
    fetch_pretrained_weights,
)

__all__ = [
    "CLASSIFIERS",
    "HUBLESS_WEIGHTS",
    "SEGMENTERS",
    "SegmenterSpec",
    "build",
    "build_classifier",
    "fetch_pretrained_weights",
]
