"""Find concrete cracks in photos and measure them in millimetres."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# These libraries call home unless told not to before their first import. A user's own setting wins.
for _name, _value in {
    "ORT_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}.items():
    os.environ.setdefault(_name, _value)

if TYPE_CHECKING:
    from crackgauge.measuring import measure_photos
    from crackgauge.outputs.changes.writing import compare
    from crackgauge.outputs.maps.running import map_results
    from crackgauge.pipeline import measure
    from crackgauge.width import profile_width

__all__ = ["compare", "map_results", "measure", "measure_photos", "profile_width"]
_HOMES = {
    "compare": "crackgauge.outputs.changes.writing",
    "map_results": "crackgauge.outputs.maps.running",
    "measure": "crackgauge.pipeline",
    "measure_photos": "crackgauge.measuring",
    "profile_width": "crackgauge.width",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `crackgauge --help` starts at once."""
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'crackgauge' has no attribute {name!r}")
