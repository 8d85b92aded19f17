"""MOVED."""

from crackgauge.experiments.training.hardware import (
    NATIVE_BF16,  # noqa: F401
    OLDEST_CARD,  # noqa: F401
    OLDEST_CARD_OF_CUDA_13,  # noqa: F401
    Capability,  # noqa: F401
    check_card,  # noqa: F401
    cpu_has_bf16,  # noqa: F401
    default_precision,  # noqa: F401
    has_gpu,  # noqa: F401
    visible_gpus,  # noqa: F401
)
