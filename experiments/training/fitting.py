"""Runs one `Trainer.fit`, in this process or, under DDP, in subprocesses, since DDP reruns the whole program."""

import inspect
import logging
import os
import pickle
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import mlflow
import torch
from lightning import Trainer, seed_everything
from lightning.pytorch import callbacks as stock
from lightning.pytorch.callbacks import Callback
from lightning.pytorch.loggers import MLFlowLogger
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from lightning.pytorch.utilities.warnings import PossibleUserWarning
from typing_extensions import override

from crackgauge.datamodules.base import BaseDataModule
from crackgauge.datamodules.transforms import UserTransform, compose
from crackgauge.errors import CrackgaugeError, SettingsError, TrainingError
from crackgauge.experiments.settings import RunSettings, Schedule
from crackgauge.experiments.tracking import TrackedRun, users_uri
from crackgauge.experiments.tracking.scores import VALIDATION_CURVES
from crackgauge.experiments.training import hardware
from crackgauge.experiments.training.checkpoints import (
    AtomicCheckpointIO,
    MovableCheckpoint,
    ValidatedWeights,
    checkpoint_path,
    start_weights,
)
from crackgauge.lightning_modules.base import BaseModule
from crackgauge.lightning_modules.callbacks import (
    CpuSpeedups,
    DataWait,
    PrintScores,
    SeedEachEpoch,
    StopWhenAllStall,
    SyncBatchNorm,
)
from crackgauge.lightning_modules.own_code import call_checked, find_in
from crackgauge.lightning_modules.segmentation import SegmentationModule
from crackgauge.progress import console
from crackgauge.scoring import score_names
from crackgauge.storage import write_bytes

OnEpoch = Callable[[int, dict[str, float]], None]  # gets the number of finished epochs, and the validation scores
# The Trainer arguments that the runner sets itself, with the setting to use instead, if there is one.
_RESERVED = {"devices": "devices", "num_nodes": "nodes", "max_epochs": "epochs", "precision": "precision"}
_RESERVED |= {"callbacks": "callbacks", "limit_train_batches": "steps_per_epoch", "limit_val_batches": "split.max_val"}
_RESERVED |= dict.fromkeys(["accelerator", "logger", "plugins", "enable_checkpointing", "enable_autolog_hparams"], "")
_RESERVED |= dict.fromkeys(["fast_dev_run", "barebones", "overfit_batches", "sync_batchnorm"], "")
_RESUME = "resume"
_DONE = "fitted"

for _library in ("lightning.pytorch", "lightning.fabric"):
    logging.getLogger(_library).setLevel(logging.WARNING)


@dataclass(frozen=True)
class FitJob:
    """Everything that one `Trainer.fit` needs. It is pickled for DDP's processes.

    Attributes:
        build_module: Builds the module, once the random generators are seeded.
        datamodule: The data.
        schedule: The epochs and patience: `settings` itself for the segmenter, or its `fourth_channel`.
        keep_by: The validation scores for each of which the best checkpoint is kept.
        stop_by: The scores in `keep_by` that early stopping watches.
        settings: The run's settings.
        folder: The folder for the checkpoints.
        run: The MLflow run to which losses and scores are logged.
        on_epoch: A function to call after each validation.
    """

    build_module: Callable[[], BaseModule]
    datamodule: BaseDataModule
    schedule: Schedule
    keep_by: tuple[str, ...]
    stop_by: tuple[str, ...]
    settings: RunSettings
    folder: Path
    run: TrackedRun
    on_epoch: OnEpoch | None = None


def check_devices(settings: RunSettings) -> None:
    """Raise an error if torch cannot use the GPU, there are too few GPUs, or a batch does not divide among them."""
    hardware.check_card()
    if not settings.can_share_among(settings.processes):
        raise SettingsError(
            f"batch_size and fourth_channel.batch_size must be multiples of the {settings.processes} devices."
        )
    if hardware.has_gpu() and settings.devices > (count := len(hardware.visible_gpus())):
        raise SettingsError(f"--devices is {settings.devices}, but torch sees {count} GPU(s) on this machine.")


def check_fitting(settings: RunSettings, module: SegmentationModule) -> None:
    """Build the optimiser, scheduler, transform, callbacks and Trainer once, so that a wrong setting shows at once."""
    plan = settings.optimiser
    optimiser = plan.optimiser(plan.parameter_groups(module), plan.learning_rate, fused=False)
    if plan.schedule != "constant":
        plan.scheduler(optimiser, steps_per_epoch=100, total_steps=100 * settings.epochs)
    if settings.transform:
        UserTransform(_users_transform(settings), module.normalisation)
    for key in settings.trainer:
        if key in _RESERVED:
            advice = f"Set {_RESERVED[key]} instead." if _RESERVED[key] else "For that, see docs/lightning.md."
            raise SettingsError(f"trainer.{key} is decided by the runner. {advice}")
        if key not in inspect.signature(Trainer).parameters:
            raise SettingsError(f"trainer.{key}: Lightning's Trainer has no such argument.")
    try:
        if settings.trainer or settings.callbacks:
            make_trainer(_users_callbacks(settings), logger=False, max_epochs=settings.epochs, **settings.trainer)
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise SettingsError(f"Lightning refuses the settings under trainer or callbacks: {error}") from None


def _users_transform(settings: RunSettings) -> Any:
    return compose([(step.name, step.options) for step in settings.transform])


def _users_callbacks(settings: RunSettings) -> list[Callback]:
    built = [call_checked(find_in(stock, item.name), item.name, **item.options) for item in settings.callbacks]
    for item, callback in zip(settings.callbacks, built, strict=True):
        if not isinstance(callback, Callback):
            raise SettingsError(f"{item.name} must give a lightning.Callback, not a {type(callback).__name__}.")
    return built


def make_trainer(callbacks: list[Callback], devices: int = 1, nodes: int = 1, **options: Any) -> Trainer:
    """Build a quiet Trainer for this machine's GPUs or CPU. `options` are further Trainer arguments."""
    warnings.filterwarnings("ignore", category=PossibleUserWarning)  # advice on workers and logging intervals
    warnings.filterwarnings("ignore", "Checkpoint directory .* exists")
    warnings.filterwarnings("ignore", ".*LeafSpec")  # between Lightning and torch
    warnings.filterwarnings("ignore", "Detected call of `lr_scheduler")  # fp16 skips steps until it has its scale
    if options.get("enable_progress_bar", True) and not any(isinstance(item, stock.ProgressBar) for item in callbacks):
        bar = stock.RichProgressBar() if sys.stdout.isatty() else stock.TQDMProgressBar(refresh_rate=200)
        callbacks = [bar, *callbacks]
    # Lightning would guess the cluster from SLURM's variables, and guesses wrong in a job of one task or a shell.
    plugins: list[Any] = [SLURMEnvironment(auto_requeue=False) if nodes > 1 else LightningEnvironment()]
    plugins += [AtomicCheckpointIO(item) for item in callbacks if isinstance(item, ValidatedWeights)]
    defaults: dict[str, Any] = {"num_sanity_val_steps": 0, "enable_model_summary": False}
    if devices * nodes > 1:
        defaults["strategy"] = "ddp_find_unused_parameters_true"  # an encoder can hold layers that no output uses
        if hardware.has_gpu():  # torch synchronises batch norm on GPUs only
            plugins.append(SyncBatchNorm())
    return Trainer(
        accelerator="cuda" if hardware.has_gpu() else "cpu",
        devices=devices,
        num_nodes=nodes,
        callbacks=callbacks,
        plugins=plugins,
        enable_autolog_hparams=False,  # the run already has its settings in MLflow
        **defaults | options,
    )


def _callbacks(job: FitJob) -> list[Callback]:
    def mode(score: str) -> str:
        return "min" if score == "loss" else "max"

    def report(trainer: Trainer, module: BaseModule) -> None:
        if job.on_epoch and trainer.state.fn == "fit" and not trainer.sanity_checking:
            job.on_epoch(trainer.current_epoch + 1, module.val_scores)

    checkpoint = partial(MovableCheckpoint, job.folder, enable_version_counter=False)
    parent = job.settings.parent()
    return [
        ValidatedWeights(start_weights(parent) if parent else None, job.settings.start_share),
        PrintScores(),
        StopWhenAllStall({f"val/{score}": mode(score) for score in job.stop_by}, job.schedule.patience),
        stock.LambdaCallback(on_validation_end=report),
        stock.LearningRateMonitor("epoch"),
        DataWait(),
        SeedEachEpoch(job.settings.seed),
        CpuSpeedups(),
        *(checkpoint(score, f"val/{score}", mode=mode(score), save_weights_only=True) for score in job.keep_by),
        *([checkpoint(_RESUME, save_on_train_epoch_end=True)] if job.schedule.epochs > 1 else []),
    ]


class _MainCurvesLogger(MLFlowLogger):
    """Logs a fit to its MLflow run, without the minor validation scores, whose curves would bury the main ones."""

    def __init__(self, job: FitJob) -> None:
        super().__init__(tracking_uri=job.run.tracker.uri, run_id=job.run.run_id)
        minor = {*score_names(), "best_threshold"} - {*VALIDATION_CURVES, *job.keep_by}
        self._left_out = {f"val/{score}" for score in minor} if job.schedule is job.settings else set()

    @override
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        super().log_metrics({name: value for name, value in metrics.items() if name not in self._left_out}, step)


def _fit_here(job: FitJob) -> None:
    settings, datamodule, earlier_uri = job.settings, copy(job.datamodule), users_uri()
    callbacks, options = _callbacks(job), {"log_every_n_steps": min(20, job.schedule.steps_per_epoch or 20)}
    if job.schedule is settings:  # these settings are for the segmenter, not for the fourth channel's classifiers
        callbacks, options = callbacks + _users_callbacks(settings), options | settings.trainer
        datamodule.transform = _users_transform(settings) if settings.transform else None  # type: ignore[attr-defined]
    seed_everything(settings.seed, verbose=False)
    trainer = make_trainer(
        callbacks,
        settings.devices,
        settings.nodes,
        logger=_MainCurvesLogger(job),
        max_epochs=job.schedule.epochs,
        precision=settings.precision,
        **options,
    )
    resume = checkpoint_path(job.folder, _RESUME)
    try:
        trainer.fit(module := job.build_module(), datamodule, ckpt_path=resume if resume.exists() else None)
        if any(isinstance(callback, stock.StochasticWeightAveraging) for callback in callbacks):
            # Its average replaces the weights only after the last validation.
            trainer.validate(module, datamodule=datamodule, verbose=False)
            for score in job.keep_by:
                trainer.save_checkpoint(checkpoint_path(job.folder, score), weights_only=True)
    except SystemExit:  # Lightning turns Ctrl-C and SIGTERM into an exit, which must not pass for success
        if trainer.is_global_zero:
            console.print("The same command continues from the last finished epoch.")
        raise KeyboardInterrupt from None
    except torch.OutOfMemoryError:
        raise TrainingError(
            "The GPU ran out of memory. Lower batch_size, crop_px or tiling.tile_px, or share the batch with --devices."
        ) from None
    finally:
        mlflow.set_tracking_uri(earlier_uri)  # type: ignore[arg-type]  # the logger leaves its own in the environment


def _launcher(settings: RunSettings) -> list[str]:
    """Return the command that starts one process for each device. On one node, Lightning does that itself."""
    if settings.nodes == 1:
        return []
    if "SLURM_JOB_ID" not in os.environ:
        raise SettingsError("More than one node needs a SLURM job: docs/cluster.md has a script.")
    return [
        "srun",
        f"--nodes={settings.nodes}",
        f"--ntasks-per-node={settings.devices}",
        f"--ntasks={settings.processes}",  # or it takes the job's count, even for a fit on fewer devices
        *hardware.srun_cpu_options(settings.devices),
        "--kill-on-bad-exit=1",  # or the others wait for a task that has failed
    ]


def _fit_apart(job: FitJob) -> None:
    path = job.folder / "job.pickle"
    command = [*_launcher(job.settings), sys.executable, "-m", __name__, str(path)]
    environment = os.environ | {"PYTHONSAFEPATH": "1"}  # files in the working folder must hide no library
    write_bytes(path, pickle.dumps(job))
    try:
        if status := subprocess.run(command, env=environment, check=False).returncode:
            raise TrainingError(f"Training ended with status {status}; its own message is above.")
    finally:
        path.unlink()


def fit_once(job: FitJob) -> None:
    """Train, saving the best checkpoint by each score in `job.keep_by`.

    An interrupted fit resumes, and a finished one is skipped.
    """
    if not (job.folder / _DONE).exists():
        (_fit_apart if job.settings.processes > 1 else _fit_here)(job)
        job.run.tracker.client.update_run(job.run.run_id, "RUNNING")  # Lightning's logger has closed it
        if not all(checkpoint_path(job.folder, score).exists() for score in job.keep_by):
            raise TrainingError("Training ended before its first validation. Check the settings under trainer.")
        write_bytes(job.folder / _DONE, b"")
    checkpoint_path(job.folder, _RESUME).unlink(missing_ok=True)


def _end_with_parent(parent_id: int) -> None:
    """Exit this process once its parent has ended.

    The parent holds the lock on the run's folder. Once that is released, a rerun could write there at the same time.
    """
    while os.getppid() == parent_id:
        time.sleep(0.5)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, args=[os.getppid()], daemon=True).start()
    try:
        _fit_here(pickle.loads(Path(sys.argv[1]).read_bytes()))
    except CrackgaugeError as error:
        sys.exit(f"Error: {error}")
