"""MOVED."""

from crackgauge.labels.duplicates import already_seen, without_duplicates  # noqa: F401
from crackgauge.labels.duplicates import perceptual_hashes as photo_marks  # noqa: F401
