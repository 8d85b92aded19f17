import os
from pathlib import Path

import pytest
from hypothesis import settings

import crackgauge  # noqa: F401  (turns telemetry off before a test imports a library)

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets; tests that need it skip without."""
    if not os.environ.get("CRACKGAUGE_DATA"):
        pytest.skip("CRACKGAUGE_DATA is not set")
    return Path(os.environ["CRACKGAUGE_DATA"])
