"""The networks, as plain `nn.Module`s. A segmenter gives a logit for each pixel, a classifier one for each image."""

from crackgauge.lightning_modules.networks.classifiers import CLASSIFIERS
from crackgauge.lightning_modules.networks.registry import (
    HUBLESS_WEIGHTS,
    SEGMENTERS,
    SegmenterSpec,
    build,
    build_classifier,
    check_name,
    fetch_pretrained_weights,
    has_pretrained,
)

__all__ = [
    "CLASSIFIERS",
    "HUBLESS_WEIGHTS",
    "SEGMENTERS",
    "SegmenterSpec",
    "build",
    "build_classifier",
    "check_name",
    "fetch_pretrained_weights",
    "has_pretrained",
]
