import numpy as np
import pytest

from crackgauge.detection.bundle import Bundle
from crackgauge.detection.postprocess import CrackMap


@pytest.fixture
def dark_pixels_are_cracks(monkeypatch):
    """Stands in for the model, so that a test is quick and does not depend on its weights."""

    def detect(_, rgb, sensitivity):
        return CrackMap((rgb[..., 1] < 0.6 * np.median(rgb[..., 1])) * np.uint8(200), 128)

    monkeypatch.setattr(Bundle, "detect", detect)
