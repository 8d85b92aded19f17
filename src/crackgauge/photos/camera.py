"""MOVED."""

from crackgauge.photos.exif import CameraInfo as Camera  # noqa: F401
from crackgauge.photos.exif import read_camera  # noqa: F401
