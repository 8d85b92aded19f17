"""Finds out which devices this machine can train on, and at which precision."""

import os
import re
from importlib.metadata import version
from typing import Literal

import torch

from crackgauge.errors import TrainingError

NATIVE_BF16 = (8, 0)  # Ampere; a V100 only emulates it
OLDEST_CARD = (5, 0)
OLDEST_CARD_OF_CUDA_13 = (7, 5)
_LAST_FOR_CUDA_12_6 = {"torch": "2.14.1", "torchvision": "0.29.1"}  # later releases have no kernels for a V100

Capability = tuple[int, int]


def has_gpu() -> bool:
    """Return whether torch sees a CUDA GPU. `check_card` checks that this build of torch can run on it."""
    return torch.cuda.is_available()


def visible_gpus() -> list[str]:
    """Return each GPU's identifier for CUDA_VISIBLE_DEVICES, so that a subprocess can be restricted to one GPU."""
    count, named = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return [name.strip() for name in named.split(",")][:count] if named else [str(index) for index in range(count)]


def check_card() -> None:
    """Raise `TrainingError` if the installed torch has no kernels for a GPU, which would fail in the first step."""
    if not has_gpu() or torch.version.cuda is None:  # ROCm builds name their targets otherwise
        return
    targets = torch.cuda.get_arch_list()
    for index, capability in enumerate(_capabilities()):
        if not any(_runs_on(target, capability) for target in targets):
            raise TrainingError(
                f"torch {torch.__version__} has no kernels for GPU {index}, {torch.cuda.get_device_name(index)} "
                f"(compute capability {capability[0]}.{capability[1]}); it was built for {', '.join(targets)}. "
                f"{_remedy(capability)}"
            )


def default_precision() -> Literal["bf16-mixed", "16-mixed"]:
    """Return Lightning's precision for these GPUs: bf16 if every card has it natively, and otherwise fp16."""
    return "bf16-mixed" if has_gpu() and min(_capabilities()) >= NATIVE_BF16 else "16-mixed"


def cpu_has_bf16() -> bool:
    """Return whether this CPU has native bf16. Emulated bf16 is far slower than fp32."""
    return torch.cpu._is_avx512_bf16_supported()


def _capabilities() -> list[Capability]:
    return [torch.cuda.get_device_capability(index) for index in range(torch.cuda.device_count())]


def _runs_on(target: str, card: Capability) -> bool:
    """Return whether kernels that torch built for `target` run on a GPU of compute capability `card`.

    Machine code (sm_70) also runs on later GPUs of its own generation, and PTX (compute_70) on every later GPU.
    """
    built = divmod(int(re.sub(r"\D", "", target)), 10)
    return built <= card and (target.startswith("compute_") or built[0] == card[0])


def _remedy(card: Capability) -> str:
    if card < OLDEST_CARD:
        return "No current build supports it: set CUDA_VISIBLE_DEVICES to another card, or to -1 to use the CPU."
    build = "cu126" if card < OLDEST_CARD_OF_CUDA_13 else "cu130"
    installed = {name: version(name).partition("+")[0] for name in _LAST_FOR_CUDA_12_6}
    versions = _LAST_FOR_CUDA_12_6 if build == "cu126" else installed
    packages = " ".join(f"{name}=={number}+{build}" for name, number in versions.items())
    return (
        "Run `make install` on this machine, or: "
        f"python -m pip install {packages} --index-url https://download.pytorch.org/whl/{build}"
    )
