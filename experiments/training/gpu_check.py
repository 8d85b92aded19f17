"""`crackgauge check-gpu`: tries each thing that training and measuring ask of a GPU, for a few steps each.

The checks run in a process apart, which is replaced after a failure, since CUDA can be unusable after an error.
"""

import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
import onnxruntime
import torch
from lightning import LightningModule
from lightning.pytorch.callbacks import LambdaCallback
from torch import Tensor
from torch.utils.data import DataLoader

from crackgauge.detection.bundle import Bundle
from crackgauge.detection.runtime import has_cuda
from crackgauge.errors import SettingsError, TrainingError
from crackgauge.experiments.settings import RunSettings, resolve
from crackgauge.experiments.studies.processes import Job, JobFailure, run_jobs
from crackgauge.experiments.training import hardware
from crackgauge.experiments.training.building import build_module
from crackgauge.experiments.training.data import load_data
from crackgauge.experiments.training.fitting import make_trainer
from crackgauge.experiments.training.steps import fit_segmenter, train_segmenter
from crackgauge.lightning_modules.classification import ClassificationModule
from crackgauge.lightning_modules.networks import SEGMENTERS
from crackgauge.lightning_modules.networks.classifiers import CLASSIFIERS
from crackgauge.pipeline import measure
from crackgauge.synthetic import Camera, Scene, concrete, render, wandering_crack
from crackgauge.workspace import Workspace

_WARM_UP_STEPS, _TIMED_STEPS = 3, 5
_MOST_S = 600  # for one check; DDP hangs where the cards cannot reach each other
_MM_PER_PX, _WIDTH_MM, _LENGTH_TOLERANCE = 0.1, 0.4, 0.2


@dataclass(frozen=True)
class CheckResult:
    """How one check ended, with its figures or the reason in `detail`."""

    name: str
    status: Literal["ok", "skipped", "FAILED"]
    detail: str

    def line(self) -> str:
        """Return the check's line of the report."""
        return f"{self.status:8}{self.name:25}{self.detail}"


class _Skipped(Exception):
    pass


def _settings(model: str, budget: str, **others: Any) -> RunSettings:
    precision = "16-mixed" if hardware.has_gpu() else "bf16-mixed"  # Lightning has no fp16 on a CPU
    return resolve(model=model, budget=budget, precision=precision, pretrained=False, **others)


def _take_steps(module: LightningModule, images: Tensor, targets: Tensor, precision: str, small: bool) -> str:
    """Train on one batch for a few steps, and describe their speed and the most memory that they took."""
    on_gpu, ends = hardware.has_gpu(), list[float]()
    warm_up, timed = (1, 1) if small else (_WARM_UP_STEPS, _TIMED_STEPS)

    def note_end(*_: Any) -> None:
        if on_gpu:
            torch.cuda.synchronize()
        ends.append(time.perf_counter())

    if on_gpu:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    quiet: dict[str, Any] = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = make_trainer([LambdaCallback(on_train_batch_end=note_end)], max_epochs=1, precision=precision, **quiet)
    batches: Any = [(images, targets)] * (warm_up + timed)
    trainer.fit(module, DataLoader(batches, batch_size=None, pin_memory=on_gpu))
    rate = timed * len(images) / (ends[-1] - ends[warm_up - 1])
    memory = f", {torch.cuda.max_memory_reserved() / 2**30:.1f} GiB" if on_gpu else ""
    return f"{len(images)} × {images.shape[-1]} px in {precision}: {rate:.1f} images/s{memory}"


def _segmenter(name: str, small: bool, _: Path) -> str:
    settings = _settings(name, "smoke" if small else "paper")
    side_px = settings.crop_px or settings.tiling.resize_px or 0
    images = torch.randn(settings.batch_size, 3, side_px, side_px)
    return _take_steps(build_module(settings, pretrained=False), images, images[:, :1] > 2, settings.precision, small)


def _classifier(name: str, small: bool, _: Path) -> str:
    settings = _settings("enet", "smoke" if small else "paper")
    plan = settings.fourth_channel
    module = ClassificationModule(name, False, optimisation=plan.optimiser.model_dump(), channels_last=True)
    images = torch.randn(plan.batch_size, 3, plan.input_px, plan.input_px)
    return _take_steps(module, images, images[:, 0, 0, 0] > 0, settings.precision, small)


def _export(small: bool, folder: Path) -> str:
    settings, workspace = _settings("gaugenet", "smoke", int8=not small), Workspace(folder / "export")
    trained = train_segmenter(settings, load_data(settings, workspace), workspace)
    if trained.no_bundle_reason:
        raise TrainingError(trained.no_bundle_reason)
    return f"gaugenet trained, tested and exported in {' and '.join(Bundle(trained.bundle).spec.segmenters)}"


def _measure(small: bool, _: Path) -> str:
    if hardware.has_gpu() and not has_cuda():
        raise _Skipped("measure uses the CPU. For the GPU, replace the package onnxruntime by onnxruntime-gpu.")
    if has_cuda():
        bundle = Bundle()
        network = bundle.folder / bundle.spec.segmenters[bundle.precision]
        session = onnxruntime.InferenceSession(network, providers=["CUDAExecutionProvider"])
        if "CUDAExecutionProvider" not in session.get_providers():  # it falls back to the CPU with a warning
            raise TrainingError("ONNX Runtime cannot start CUDA. It may be built for another CUDA or other cards.")
    rng, shape = np.random.default_rng(3), (300, 420) if small else (1500, 2000)
    crack = wandering_crack(rng, (-3, shape[0] * _MM_PER_PX / 2), 0.05, shape[1] * _MM_PER_PX, _WIDTH_MM)
    view = render(Scene(concrete(rng, shape), _MM_PER_PX, (crack,)), Camera.facing(shape, _MM_PER_PX))
    measure(view.rgb, _MM_PER_PX)  # loads the model
    start = time.perf_counter()
    found_mm = sum(each.length_mm or 0 for each in measure(view.rgb, _MM_PER_PX).cracks)
    rate = shape[0] * shape[1] / 1e6 / (time.perf_counter() - start)
    true_mm = sum(each.length_mm for each in view.cracks)
    found = f"{found_mm:.0f} mm of a rendered crack of {true_mm:.0f} mm found on the {'GPU' if has_cuda() else 'CPU'}"
    if abs(found_mm / true_mm - 1) > _LENGTH_TOLERANCE:
        raise TrainingError(found)
    return f"{found}: {rate:.1f} megapixels/s"


def _ddp(_: bool, folder: Path) -> str:
    devices = len(hardware.visible_gpus()) if hardware.has_gpu() else 2
    trainer = {"strategy": "ddp_find_unused_parameters_true"}  # which one card would not use by itself
    settings = _settings("enet", "smoke", devices=devices, batch_size=2 * devices, trainer=trainer)
    workspace = Workspace(folder / "ddp")
    fit_segmenter(settings, load_data(settings, workspace), workspace)
    return f"enet trained and validated on {devices} {'GPU(s)' if hardware.has_gpu() else 'CPU processes'}"


# Each takes `small` and a scratch folder. DDP comes last, since it leaves its process group behind.
CHECKS: dict[str, Callable[[bool, Path], str]] = {
    **{name: partial(_segmenter, name) for name in SEGMENTERS},
    **{name: partial(_classifier, name) for name in CLASSIFIERS},
    "export": _export,
    "measure": _measure,
    "ddp": _ddp,
}


def _run_checks(
    checks: Sequence[tuple[str, Callable[[bool, Path], str]]], small: bool, folder: Path, report: Callable[..., None]
) -> None:
    os.environ.pop("MLFLOW_TRACKING_URI", None)  # these runs do not belong on the user's server
    for name, check in checks:
        print(f"== {name}")
        try:
            report(CheckResult(name, "ok", check(small, folder)))
        except _Skipped as reason:
            report(CheckResult(name, "skipped", str(reason)))


def describe_machine() -> str:
    """Return a line for the build of torch, and one for each GPU with its memory."""
    cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count() if hardware.has_gpu() else 0))
    lines = [f"GPU {index}: {card.name}, {card.total_memory / 2**30:.0f} GiB" for index, card in enumerate(cards)]
    return "\n".join([f"torch {torch.__version__}", *(lines or ["No GPU: this checks the CPU."])])


def check_gpu(
    log: Path, only: Sequence[str] = (), small: bool = False, on_result: Callable[[CheckResult], None] = print
) -> list[CheckResult]:
    """Run the checks, going on past any that fails, and return their results.

    Args:
        log: The file that gets their output and tracebacks.
        only: The keys of `CHECKS` to run. The default is all.
        small: Use the sizes of the `smoke` budget in place of the papers', and accept a machine without a GPU.
        on_result: Gets each result as soon as it is known.

    Raises:
        CrackgaugeError: A check is unknown, or there is no GPU that torch can use.
    """
    if unknown := [name for name in only if name not in CHECKS]:
        raise SettingsError(f"There is no check {unknown[0]!r}. Choose from {', '.join(CHECKS)}.")
    hardware.check_card()
    if not (small or hardware.has_gpu()):
        raise TrainingError("torch sees no GPU on this machine. Add --small to try the checks on the CPU.")
    waiting = deque((name, check) for name, check in CHECKS.items() if name in only or not only)
    results: list[CheckResult] = []
    deadline = 0.0

    def record(result: CheckResult) -> None:
        nonlocal deadline
        deadline = time.monotonic() + _MOST_S
        waiting.popleft()
        results.append(result)
        on_result(result)

    def end(outcome: JobFailure | None) -> None:
        if outcome and waiting:
            record(CheckResult(waiting[0][0], "FAILED", outcome.message.strip().partition("\n")[0]))

    def require_progress() -> None:
        if time.monotonic() > deadline:
            raise TimeoutError

    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_text("")
    with TemporaryDirectory() as folder:
        while waiting:
            job = Job(partial(_run_checks, list(waiting), small, Path(folder)), log, record, end)
            deadline = time.monotonic() + _MOST_S
            try:
                run_jobs(partial(next, iter([job]), None), [{}], require_progress)
            except TimeoutError:
                end(JobFailure(f"It had not ended after {_MOST_S} s.", is_repeatable=False))
    return results
