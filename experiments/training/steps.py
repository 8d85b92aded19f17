"""Carries out a run's three steps, each only once: fit a segmenter, test its checkpoints, and export a bundle."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from crackgauge.datamodules.four_channel import MemberFile
from crackgauge.datamodules.labelled_sets import LabelledSet
from crackgauge.datamodules.segmentation import SegmentationDataModule
from crackgauge.experiments.evaluation.seen_photos import training_hashes
from crackgauge.experiments.evaluation.sets import PhotosToScore
from crackgauge.experiments.export.bundles import is_whole
from crackgauge.experiments.export.writing import write_run_bundle
from crackgauge.experiments.settings import RunSettings
from crackgauge.experiments.tracking import TrackedRun, open_tracker
from crackgauge.experiments.tracking.scores import log_test
from crackgauge.experiments.training.building import build_datamodule, build_module
from crackgauge.experiments.training.checkpoints import checkpoint_path, read_checkpoint
from crackgauge.experiments.training.fitting import FitJob, OnEpoch, check_devices, check_fitting, fit_once
from crackgauge.experiments.training.identity import EXPORT_ONLY, SCORING_ONLY, identify, register
from crackgauge.experiments.training.record import RECORD_FILE, SCORES_FILE, RunRecord, read_record
from crackgauge.experiments.training.testing import (
    Checkpoint,
    further_test_folder,
    make_record,
    score_checkpoints,
    score_further_set,
    scoring_inputs,
)
from crackgauge.lightning_modules.networks.outputs import try_out
from crackgauge.lightning_modules.onnx_export import ExportError
from crackgauge.progress import console
from crackgauge.storage import atomic_folder, fingerprint, write_text
from crackgauge.workspace import Workspace


@dataclass(frozen=True)
class FittedSegmenter:
    """A run that has been trained and validated.

    Attributes:
        key: The name of its checkpoint folder and of its model bundle, and its `key` tag in MLflow.
        folder: The folder that holds its checkpoints.
        checkpoint: The best checkpoint by the first validation score in the `keep_by` setting.
        val_scores: That checkpoint's validation scores.
    """

    key: str
    folder: Path
    checkpoint: Path
    val_scores: dict[str, float]


@dataclass(frozen=True)
class TrainedSegmenter(FittedSegmenter):
    """A run that has also been tested and, if possible, exported.

    Attributes:
        record: Its `run.json`.
        bundle: The folder of its exported model bundle.
        no_bundle_reason: Why that folder does not exist, or None if it does.
        was_finished: Whether the run was found complete, with nothing left to do.
    """

    record: RunRecord
    bundle: Path
    no_bundle_reason: str | None
    was_finished: bool = False

    @property
    def test_scores(self) -> dict[str, float]:
        """The checkpoint's test scores."""
        return self.record.test_scores


@dataclass(frozen=True)
class _Step:
    name: str
    inputs: Any  # the step is repeated when these change
    work: Callable[[TrackedRun], bool]  # returns whether it succeeded
    is_intact: Callable[[], bool]


class _Run:
    def __init__(self, settings: RunSettings, data: LabelledSet, workspace: Workspace) -> None:
        self.settings, self.data, self.workspace = settings, data, workspace
        self.identity = identify(settings, data)
        self.stage = self.identity.stage(workspace)
        self.folder, self.key = self.stage.folder, self.stage.folder.name
        self.bundle = workspace.bundles / self.key
        self.no_bundle_reason = None if settings.export else "export is off."

    @cached_property
    def datamodule(self) -> SegmentationDataModule:
        metric, listed = self.settings.keep_by[0], []
        if self.settings.trained_by and checkpoint_path(self.folder, metric).exists():
            # The segmenter must keep the classifiers that it learnt with, though newer code would train others.
            listed = read_checkpoint(self.folder, metric)["hyper_parameters"]["provenance"]["classifiers"]
        ensemble = tuple(MemberFile(self.workspace.stages / name, *sizes) for name, *sizes in listed)
        return build_datamodule(self.settings, self.data, self.workspace, ensemble)

    def checkpoint(self, metric: str | None = None) -> Checkpoint:
        return Checkpoint.read(self.folder, metric or self.settings.keep_by[0], self.settings)

    def fit(self, on_epoch: OnEpoch | None = None) -> _Step:
        settings, keep_by = self.settings, self.settings.keep_by

        def work(run: TrackedRun) -> bool:
            run.log_data(settings.model_dump(mode="json"), "settings.yaml")
            run.log_data(self.data.splits.names(), "splits.json")
            self.datamodule.provenance()  # fills its cache before DDP starts
            hook = on_epoch if settings.processes == 1 else None  # DDP's processes cannot call back
            module = partial(build_module, settings, settings.starts_pretrained(settings.model))
            plan = f"preset {settings.preset}, budget {settings.budget}"
            console.print(f"Training {self.identity.name} on {self.data.description} ({plan})")
            fit_once(FitJob(module, self.datamodule, settings, keep_by, keep_by, settings, self.folder, run, hook))
            for metric in keep_by:
                best = self.checkpoint(metric)
                run.log_scores(
                    best.val_scores | {"epoch": best.epoch}, f"val_by_{metric}/", (metric, "epoch", "best_threshold")
                )
            return True

        return _Step("fit", None, work, lambda: True)

    def _unseen(self, photos: PhotosToScore) -> PhotosToScore:
        """Return the photos without any that the model bundle being fine-tuned has trained on."""
        hashes = training_hashes(parent) if (parent := self.settings.parent()) else []
        return photos.unseen(hashes, self.workspace.folder / "cache") if hashes else photos

    def test(self) -> _Step:
        photos = self._unseen(PhotosToScore.test_split(self.data))

        def work(run: TrackedRun) -> bool:
            module = score_checkpoints(self.folder, self.settings, self.datamodule, photos.samples, run)
            record = make_record(self.folder, module, self.settings, self.identity, self.data, photos)
            log_test(run, record, self.settings.metrics)
            run.log_scores(record.cost.model_dump(include={"parameters", "gflops", "ms_per_tile"}))
            run.log_data(record.model_dump(), RECORD_FILE)
            record.save(self.folder / RECORD_FILE)
            return True

        return _Step("test", scoring_inputs(self.settings, photos), work, (self.folder / RECORD_FILE).exists)

    def further_test(self, asked: PhotosToScore) -> _Step:
        folder, photos = further_test_folder(self.folder, asked), self._unseen(asked)

        def work(run: TrackedRun) -> bool:
            console.print(f"Testing on {len(photos.samples)} photo(s) of {photos.name}")
            record = score_further_set(self.folder, self.settings, photos, folder)
            log_test(run, record, self.settings.metrics, is_further=True)
            record.save(folder / SCORES_FILE)
            return True

        inputs = scoring_inputs(self.settings, photos)
        return _Step(f"test-{folder.name}", inputs, work, (folder / SCORES_FILE).exists)

    def export(self, test: _Step) -> _Step:
        def work(run: TrackedRun) -> bool:
            module, written = self.checkpoint().load(self.settings), self.folder / "bundle"
            module.test_scores = read_record(self.folder).test_scores
            for stale in (self.bundle, written):
                shutil.rmtree(stale, ignore_errors=True)
            try:
                with atomic_folder(written) as scratch:  # in the stage, which clears what a kill leaves behind
                    write_run_bundle(scratch, module, self.settings, self.datamodule)
            except ExportError as error:
                self.no_bundle_reason = str(error)
                return False
            self.bundle.parent.mkdir(exist_ok=True)
            shutil.move(written, self.bundle)
            run.log_folder(self.bundle, "bundle")
            return True

        parent = self.settings.parent()
        inputs = self.settings.int8, parent and parent.spec.model_dump(), test.inputs  # a bundle states its test scores
        return _Step("export", inputs, work, partial(is_whole, self.bundle))

    def every_step(self, further: Sequence[PhotosToScore] = ()) -> list[_Step]:
        test = self.test()
        export = [self.export(test)] if self.settings.export else []
        return [self.fit(), test, *export, *map(self.further_test, further)]

    def _is_done(self, step: _Step, run_id: str) -> bool:
        """Return whether the step finished with the same inputs for the MLflow run `run_id`, and its output is intact.

        Including `run_id` makes the steps log their results again if MLflow's database was lost.
        """
        note = self.folder / f"{step.name}.done"
        return note.exists() and note.read_text() == fingerprint(step.inputs, run_id) and step.is_intact()

    def is_done(self, steps: list[_Step]) -> bool:
        runs = open_tracker(self.workspace.folder).search(key=self.key)
        finished = [run.info.run_id for run in runs if run.info.status == "FINISHED"]
        return bool(finished) and all(self._is_done(step, finished[0]) for step in steps)

    def do(self, steps: list[_Step]) -> bool:
        """Run the steps that have not finished yet, and return whether there were any."""
        settings, data, tracker = self.settings, self.data, open_tracker(self.workspace.folder)
        check_devices(settings)
        with self.stage.locked():
            if self.is_done(steps):
                return False
            register(self.identity, settings, self.workspace)
            parameters = settings.model_dump(mode="json", exclude=EXPORT_ONLY | SCORING_ONLY | {"deciding"}) | {
                "data_fingerprint": data.fingerprint,
                "code_fingerprint": self.identity.code,
                "started_pretrained": settings.starts_pretrained(settings.model),
            }
            title = f"{self.identity.name} on {data.name}"
            with tracker.run(title, self.key, "segmenter", parameters, data=data.description) as run:
                for step in steps:
                    if not self._is_done(step, run.run_id):
                        (note := self.folder / f"{step.name}.done").unlink(missing_ok=True)
                        if step.work(run):
                            write_text(note, fingerprint(step.inputs, run.run_id))
        return True


def check_settings(settings: RunSettings) -> None:
    """Raise any error that a run would raise before its first step. This reads no data and downloads nothing."""
    check_devices(settings)
    module = build_module(settings, pretrained=False)
    check_fitting(settings, module)
    if ":" in settings.model and (side_px := settings.crop_px or settings.tiling.resize_px):
        try_out(module.network, settings.channels, side_px)


def run_key(settings: RunSettings, data: LabelledSet, workspace: Workspace) -> str:
    """Return the name of this run's checkpoint folder and model bundle, whether or not it has been trained yet."""
    return _Run(settings, data, workspace).key


def is_trained(
    settings: RunSettings, data: LabelledSet, workspace: Workspace, further: Sequence[PhotosToScore] = ()
) -> bool:
    """Return whether this run is already trained, tested (on the `further` sets too) and, if asked for, exported."""
    run = _Run(settings, data, workspace)
    return run.is_done(run.every_step(further))


def fit_segmenter(
    settings: RunSettings, data: LabelledSet, workspace: Workspace, on_epoch: OnEpoch | None = None
) -> FittedSegmenter:
    """Train and validate a segmenter without looking at any test photo, unless that has been done.

    `on_epoch` gets the number of finished epochs and the validation scores, and may raise to stop the run. It is not
    called under DDP.
    """
    run = _Run(settings, data, workspace)
    run.do([run.fit(on_epoch)])
    best = run.checkpoint()
    return FittedSegmenter(run.key, run.folder, best.path, best.val_scores)


def train_segmenter(
    settings: RunSettings, data: LabelledSet, workspace: Workspace, further: Sequence[PhotosToScore] = ()
) -> TrainedSegmenter:
    """Train, test and export a segmenter, skipping each step that has been done.

    It is also tested on each of the `further` sets, which must hold none of the photos that `data` trains on.
    """
    run = _Run(settings, data, workspace)
    has_worked = run.do(run.every_step(further))
    record, checkpoint = read_record(run.folder), checkpoint_path(run.folder, settings.keep_by[0])
    return TrainedSegmenter(
        run.key, run.folder, checkpoint, record.val_scores, record, run.bundle, run.no_bundle_reason, not has_worked
    )
