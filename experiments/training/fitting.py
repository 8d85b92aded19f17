"""One `Trainer.fit`: in this process, or in processes of its own, since DDP starts the whole program again."""

import logging
import os
import pickle
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import mlflow
import torch
from lightning import LightningDataModule, LightningModule, Trainer, seed_everything
from lightning.pytorch.callbacks import Callback, LearningRateMonitor, RichProgressBar, TQDMProgressBar
from lightning.pytorch.loggers import MLFlowLogger
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment
from lightning.pytorch.utilities.warnings import PossibleUserWarning

from crackgauge.errors import CrackgaugeError, SettingsError, TrainingError
from crackgauge.experiments.settings import RunSettings, Schedule
from crackgauge.experiments.tracking import TrackedRun, users_uri
from crackgauge.experiments.training import hardware
from crackgauge.lightning_modules.callbacks import (
    DataWait,
    MovableCheckpoint,
    SeedEachEpoch,
    StopWhenAllStall,
    SyncBatchNorm,
    WholeCheckpoints,
)
from crackgauge.storage import write_bytes

_RESUME = "resume"
_DONE = "fitted"

for _library in ("lightning.pytorch", "lightning.fabric"):
    logging.getLogger(_library).setLevel(logging.WARNING)


@dataclass(frozen=True)
class Fit:
    build_module: Callable[[], LightningModule]
    datamodule: LightningDataModule
    schedule: Schedule
    keep_by: tuple[str, ...]  # the validation scores that each keep a checkpoint
    stop_by: tuple[str, ...]  # those among them that `schedule.patience` watches
    settings: RunSettings
    folder: Path
    run: TrackedRun


def checkpoint_path(folder: Path, kept_by: str) -> Path:
    return folder / f"{kept_by}.ckpt"


def read_checkpoint(folder: Path, kept_by: str) -> dict[str, Any]:
    return torch.load(checkpoint_path(folder, kept_by), "cpu", weights_only=True, mmap=True)


def check_devices(settings: RunSettings) -> None:
    hardware.check_card()
    if not settings.can_share_among(settings.processes):
        raise SettingsError(
            f"batch_size and fourth_channel.batch_size must be multiples of the {settings.processes} devices."
        )
    if hardware.has_gpu() and settings.devices > (count := len(hardware.visible_gpus())):
        raise SettingsError(f"--devices is {settings.devices}, but torch sees {count} GPU(s) on this machine.")


def make_trainer(callbacks: list[Callback], devices: int = 1, nodes: int = 1, **options: Any) -> Trainer:
    warnings.filterwarnings("ignore", category=PossibleUserWarning)  # advice on workers and logging intervals
    warnings.filterwarnings("ignore", "Checkpoint directory .* exists")
    warnings.filterwarnings("ignore", ".*LeafSpec")  # between Lightning and torch
    warnings.filterwarnings("ignore", "Detected call of `lr_scheduler")  # fp16 skips steps until it has its scale
    progress = RichProgressBar() if sys.stdout.isatty() else TQDMProgressBar(refresh_rate=200)
    # Lightning would guess the cluster from SLURM's variables, and guesses wrong in a job of one task or a shell.
    cluster = SLURMEnvironment(auto_requeue=False) if nodes > 1 else LightningEnvironment()
    plugins: list[Any] = [WholeCheckpoints(), cluster]
    if devices * nodes > 1:
        options["strategy"] = "ddp_find_unused_parameters_true"  # an encoder can hold layers that no output uses
        if hardware.has_gpu():  # torch synchronises batch norm on GPUs only
            plugins.append(SyncBatchNorm())
    return Trainer(
        accelerator="cuda" if hardware.has_gpu() else "cpu",
        devices=devices,
        num_nodes=nodes,
        callbacks=[progress, *callbacks],
        use_distributed_sampler=False,
        num_sanity_val_steps=0,
        enable_model_summary=False,
        plugins=plugins,
        **options,
    )


def _callbacks(fit: Fit) -> list[Callback]:
    def mode(score: str) -> str:
        return "min" if score == "loss" else "max"

    checkpoint = partial(MovableCheckpoint, fit.folder, enable_version_counter=False)
    callbacks: list[Callback] = [
        checkpoint(score, f"val/{score}", mode=mode(score), save_weights_only=True) for score in fit.keep_by
    ]
    if fit.schedule.epochs > 1:
        callbacks.append(checkpoint(_RESUME, save_on_train_epoch_end=True))
    stopping = StopWhenAllStall({f"val/{score}": mode(score) for score in fit.stop_by}, fit.schedule.patience)
    return [*callbacks, stopping, DataWait(), LearningRateMonitor("epoch"), SeedEachEpoch(fit.settings.seed)]


def _fit_here(fit: Fit) -> None:
    settings, earlier_uri = fit.settings, users_uri()
    seed_everything(settings.seed, verbose=False)
    trainer = make_trainer(
        _callbacks(fit),
        settings.devices,
        settings.nodes,
        logger=MLFlowLogger(tracking_uri=fit.run.tracker.uri, run_id=fit.run.run_id),
        max_epochs=fit.schedule.epochs,
        precision=settings.precision,
        log_every_n_steps=min(20, fit.schedule.steps_per_epoch or 20),
    )
    resume = checkpoint_path(fit.folder, _RESUME)
    try:
        trainer.fit(fit.build_module(), fit.datamodule, ckpt_path=resume if resume.exists() else None)
    except SystemExit:  # Lightning turns Ctrl-C and SIGTERM into an exit, which must not pass for success
        raise KeyboardInterrupt from None
    except torch.OutOfMemoryError:
        raise TrainingError(
            "The GPU ran out of memory. Lower batch_size, crop_px or tiling.tile_px, or share the batch with --devices."
        ) from None
    finally:
        mlflow.set_tracking_uri(earlier_uri)  # type: ignore[arg-type]  # the logger leaves its own in the environment


def _launcher(settings: RunSettings) -> list[str]:
    """On one node, Lightning starts the other processes itself."""
    if settings.nodes == 1:
        return []
    if "SLURM_JOB_ID" not in os.environ:
        raise SettingsError("More than one node needs a SLURM job: docs/training.md has a script.")
    return [
        "srun",
        f"--nodes={settings.nodes}",
        f"--ntasks-per-node={settings.devices}",
        f"--ntasks={settings.processes}",  # or it takes the job's count, even for a fit on fewer devices
        "--kill-on-bad-exit=1",  # or the others wait for a task that has failed
    ]


def _fit_apart(fit: Fit) -> None:
    job = fit.folder / "job.pickle"
    command = [*_launcher(fit.settings), sys.executable, "-m", __name__, str(job)]
    environment = os.environ | {"PYTHONSAFEPATH": "1"}  # files in the working folder must hide no library
    write_bytes(job, pickle.dumps(fit))
    try:
        if status := subprocess.run(command, env=environment, check=False).returncode:
            raise TrainingError(f"Training ended with status {status}; its own message is above.")
    finally:
        job.unlink()


def fit_once(fit: Fit) -> None:
    """Leaves one checkpoint for each of `keep_by`. A fit that was stopped goes on from its last epoch."""
    if not (fit.folder / _DONE).exists():
        if fit.settings.processes > 1:
            _fit_apart(fit)
        else:
            _fit_here(fit)
        fit.run.tracker.client.update_run(fit.run.run_id, "RUNNING")  # Lightning's logger has closed it
        write_bytes(fit.folder / _DONE, b"")
    checkpoint_path(fit.folder, _RESUME).unlink(missing_ok=True)


def _end_with_parent(parent_id: int) -> None:
    """The parent holds the stage's lock. Without it, this process would write beside the run that continues."""
    while os.getppid() == parent_id:
        time.sleep(0.5)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, args=[os.getppid()], daemon=True).start()
    try:
        _fit_here(pickle.loads(Path(sys.argv[1]).read_bytes()))
    except CrackgaugeError as error:
        sys.exit(f"Error: {error}")
