"""MOVED."""

from crackgauge.workspace import (
    Stage,  # noqa: F401
    Workspace,  # noqa: F401
)
