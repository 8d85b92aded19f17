"""MOVED."""

from crackgauge.pipeline.batch import DrawPictures, Recorder  # noqa: F401
from crackgauge.pipeline.batch import PhotoJob as Job  # noqa: F401
from crackgauge.pipeline.measurer import METHOD_VERSION


def method_fingerprint() -> str:
    return str(METHOD_VERSION)
