"""MOVED."""

from crackgauge.photos.exif import CaptureInfo as Capture  # noqa: F401
from crackgauge.photos.exif import read_capture  # noqa: F401
