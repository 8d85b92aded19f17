"""One training run, from its settings to its bundle. The modules, in the order in which a run uses them:

commands.py     `train`, which is what `crackgauge train` calls
data.py         loads the data set that the settings name
steps.py        fits, tests and exports, skipping what identity.py shows to be done
building.py     builds the DataModule and the module; classifiers.py trains a fourth channel's classifiers
fitting.py      one `Trainer.fit`, with checkpoints.py and hardware.py
testing.py      scores the checkpoints on each test set, for the records that record.py defines
"""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    """Import `train` on first use, so that reading a run's record does not load torch."""
    if name == "train":
        return getattr(import_module(f"{__name__}.commands"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
