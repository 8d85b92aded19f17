"""Finds out which devices this machine can train on, and at which precision."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib.metadata import version
from typing import Literal, NamedTuple

import torch

from crackgauge.errors import TrainingError

NATIVE_BF16 = (8, 0)  # Ampere; a V100 only emulates it
OLDEST_CARD = (5, 0)
OLDEST_CARD_OF_CUDA_13 = (7, 5)
_LAST_FOR_CUDA_12_6 = {"torch": "2.14.1", "torchvision": "0.29.1"}  # later releases have no kernels for a V100
_OLDEST_DRIVER, _OLDEST_DRIVER_OF_CUDA_13 = 525, 580
_NVIDIA_SMI_TIMEOUT_S = 60

Capability = tuple[int, int]


class Machine(NamedTuple):
    """What decides a run's default settings: whether it trains on a GPU, and Lightning's fastest precision there."""

    has_gpu: bool
    precision: str


_elsewhere: ContextVar[Machine | None] = ContextVar("elsewhere", default=None)


def training_machine() -> Machine:
    """Describe the machine that will train. It is this one, except inside `training_on`."""
    if machine := _elsewhere.get():
        return machine
    if has_gpu():
        return Machine(True, default_precision())
    return Machine(False, "bf16-mixed" if cpu_has_bf16() else "32-true")


def checked_machine() -> Machine:
    """Return `training_machine()`, unless `check_card` raises."""
    check_card()
    return training_machine()


@contextmanager
def training_on(machine: Machine | None) -> Iterator[None]:
    """Inside this context, take default settings from `machine`, as a login node must for its cluster's workers."""
    token = _elsewhere.set(machine)
    try:
        yield
    finally:
        _elsewhere.reset(token)


def has_gpu() -> bool:
    """Return whether torch sees a CUDA GPU. `check_card` checks that this build of torch can run on it."""
    return torch.cuda.is_available()


def visible_gpus() -> list[str]:
    """Return each GPU's identifier for CUDA_VISIBLE_DEVICES, so that a subprocess can be restricted to one GPU."""
    count, named = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return [name.strip() for name in named.split(",")][:count] if named else [str(index) for index in range(count)]


def check_card() -> None:
    """Raise `TrainingError` if the machine has a GPU that the installed torch cannot use.

    Training would otherwise fail in its first step, or silently run on the CPU.
    """
    if _elsewhere.get():
        return
    if not has_gpu():
        _refuse_unseen_cards()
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


def srun_cpu_options(tasks_per_node: int) -> list[str]:
    """Return the option that gives each task of `srun` its cores, which Slurm 22.05 and 23.02 do not inherit."""
    if not (asked := os.environ.get("SLURM_CPUS_PER_TASK")):
        return []
    # A job that asked for fewer tasks than it starts must share its cores among them.
    on_node = int(os.environ.get("SLURM_CPUS_ON_NODE", int(asked) * tasks_per_node))
    return [f"--cpus-per-task={max(min(int(asked), on_node // tasks_per_node), 1)}"]


@cache
def _ask_driver(nvidia_smi: str) -> str:
    with suppress(OSError, subprocess.TimeoutExpired):
        query = [nvidia_smi, "--query-gpu=name,driver_version", "--format=csv,noheader"]
        return subprocess.run(query, capture_output=True, text=True, timeout=_NVIDIA_SMI_TIMEOUT_S).stdout
    return ""


def _refuse_unseen_cards() -> None:
    """Raise `TrainingError` if NVIDIA's driver knows of a card that the user has not hidden. torch sees none."""
    if os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1", "NoDevFiles"):  # the last is Slurm's
        return
    answer = _ask_driver(program) if (program := shutil.which("nvidia-smi")) else ""
    if "version mismatch" in answer:
        card, remedy = "an NVIDIA card", "Its driver was updated while it was loaded: restart the machine."
    elif found := re.search(r"^(.+), *(\d+)\.", answer, re.MULTILINE):
        card, remedy = f"a GPU ({found[1]}, driver {found[2]})", _driver_remedy(int(found[2]))
    elif torch.cuda.device_count():  # it asks the driver's own library, which answers even where CUDA cannot start
        card, remedy = "an NVIDIA card", "Update its driver, or run `make install` on this machine."
    else:
        return
    raise TrainingError(
        f"This machine has {card}, but torch {torch.__version__} cannot use it. "
        f"To train on the CPU all the same, set CUDA_VISIBLE_DEVICES=-1. {remedy}"
    )


def _driver_remedy(driver: int) -> str:
    if driver < _OLDEST_DRIVER:
        return f"To use the card, update its driver to version {_OLDEST_DRIVER} or later."
    if driver < _OLDEST_DRIVER_OF_CUDA_13 and not (torch.version.cuda or "").startswith("12."):
        return _install("cu126")
    if torch.version.cuda is None:
        return _install("cu130")
    return "The driver suits this torch, so check that CUDA_VISIBLE_DEVICES names the card, or restart the machine."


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
    return _install("cu126" if card < OLDEST_CARD_OF_CUDA_13 else "cu130")


def _install(build: str) -> str:
    installed = {name: version(name).partition("+")[0] for name in _LAST_FOR_CUDA_12_6}
    versions = _LAST_FOR_CUDA_12_6 if build == "cu126" else installed
    packages = " ".join(f"{name}=={number}+{build}" for name, number in versions.items())
    return (
        "Run `make install` on this machine, or: "
        f"python -m pip install {packages} --index-url https://download.pytorch.org/whl/{build}"
    )
