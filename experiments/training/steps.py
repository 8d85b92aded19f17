"""One run in three steps, each done once: fit a segmenter, test the checkpoints that it kept, and export the first."""

import shutil
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from crackgauge.datamodules.four_channel import Ensemble
from crackgauge.datamodules.segmentation import SegmentationDataModule
from crackgauge.experiments.code_fingerprint import code_fingerprint
from crackgauge.experiments.evaluation.seen_photos import bundle_marks, without_seen
from crackgauge.experiments.export.bundles import intact_file, is_whole
from crackgauge.experiments.export.writing import write_bundle
from crackgauge.experiments.settings import RunSettings
from crackgauge.experiments.tracking import TrackedRun, open_tracker
from crackgauge.experiments.training.building import build_datamodule, build_module, training_code
from crackgauge.experiments.training.data import LabelledSet
from crackgauge.experiments.training.fitting import Fit, check_devices, checkpoint_path, fit_once
from crackgauge.experiments.training.identity import EVERY_NETWORK, EXPORT_ONLY, identify, introduce
from crackgauge.experiments.training.record import RECORD_FILE, RunRecord, read_record
from crackgauge.experiments.training.testing import Kept, make_record, score_checkpoints
from crackgauge.labels.duplicates import perceptual_hashes
from crackgauge.labels.sample import Sample
from crackgauge.lightning_modules.base import OnEpoch
from crackgauge.lightning_modules.networks.outputs import try_out
from crackgauge.lightning_modules.onnx_export import ExportError
from crackgauge.lightning_modules.own_code import source_fingerprint
from crackgauge.progress import console
from crackgauge.storage import atomic_folder, fingerprint, write_json, write_text
from crackgauge.workspace import Workspace


@dataclass(frozen=True)
class FittedSegmenter:
    key: str  # names its stage, its bundle and its run in MLflow
    folder: Path
    checkpoint: Path
    val_scores: dict[str, float]


@dataclass(frozen=True)
class TrainedSegmenter(FittedSegmenter):
    record: RunRecord
    bundle: Path
    no_bundle_reason: str | None  # with one, there is nothing at `bundle`

    @property
    def test_scores(self) -> dict[str, float]:
        return self.record.test_scores


@dataclass(frozen=True)
class _Step:
    name: str
    inputs: Any
    work: Callable[[TrackedRun], bool]  # returns whether it succeeded
    is_intact: Callable[[], bool]


def _start_weights(settings: RunSettings) -> Path | None:
    return intact_file(parent, parent.spec.weights) if (parent := settings.parent()) else None


def check_settings(settings: RunSettings) -> None:
    """Raises what a run would before its first step. It needs no data and downloads nothing."""
    check_devices(settings)
    module = build_module(settings, pretrained=False, weights=_start_weights(settings))
    if ":" in settings.model and (side_px := settings.crop_px or settings.tiling.resize_px):
        try_out(module.network, settings.channels, side_px)


class _Run:
    def __init__(self, settings: RunSettings, data: LabelledSet, workspace: Workspace) -> None:
        self.settings, self.data, self.workspace = settings, data, workspace
        self.identity = identify(settings, data, [fit_once, *training_code(settings)])
        self.stage = self.identity.stage(workspace)
        self.folder, self.key = self.stage.folder, self.stage.folder.name
        self.bundle = workspace.bundles / self.key
        self.no_bundle_reason = None if settings.export else "export is off."

    @cached_property
    def feeding(self) -> tuple[SegmentationDataModule, Ensemble]:
        return build_datamodule(self.settings, self.data, self.workspace)

    @cached_property
    def inherited_marks(self) -> list[str]:
        return bundle_marks(parent) if (parent := self.settings.parent()) else []

    def first_kept(self) -> Kept:
        return Kept.read(self.folder, self.settings.keep_by[0], self.settings)

    def _provenance(self) -> dict[str, Any]:
        """What a checkpoint must know to be scored by itself."""
        splits, model = self.data.splits, self.settings.model
        photos = list({sample.photo: sample for sample in (*splits.train, *splits.val)}.values())
        marking = self.workspace.stage("marks", self.data.fingerprint, code_fingerprint([perceptual_hashes]))
        return {
            "training_photos": " ".join([*self.inherited_marks, *marking.once(lambda _: perceptual_hashes(photos))]),
            "threshold": self.settings.threshold,
            "source": source_fingerprint(model) if ":" in model else None,
            "classifiers": [
                [f"{member.path.parent.name}/{member.path.name}", member.window_px, member.input_px]
                for member in self.feeding[1]
            ],
        }

    def fit(self, on_epoch: OnEpoch | None) -> _Step:
        settings, keep_by = self.settings, self.settings.keep_by

        def work(run: TrackedRun) -> bool:
            run.log_data(settings.model_dump(mode="json"), "settings.yaml")
            run.log_data(self.data.splits.names(), "splits.json")
            hook = on_epoch if settings.processes == 1 else None  # DDP's processes cannot call back
            pretrained, weights = settings.starts_pretrained(settings.model), _start_weights(settings)
            module = partial(build_module, settings, pretrained, self._provenance(), weights, hook)
            plan = f"preset {settings.preset}, budget {settings.budget}"
            console.print(f"Training {self.identity.name} on {self.data.description} ({plan})")
            fit_once(Fit(module, self.feeding[0], settings, keep_by, keep_by, settings, self.folder, run))
            for kept_by in keep_by:
                kept = Kept.read(self.folder, kept_by, settings)
                run.log_scores(kept.val_scores | {"epoch": kept.epoch}, f"val_by_{kept_by}/")
            return True

        return _Step("fit", None, work, lambda: True)

    def test(self, photos: tuple[Sample, ...]) -> _Step:
        def work(run: TrackedRun) -> bool:
            datamodule = copy(self.feeding[0])
            datamodule.splits = replace(datamodule.splits, test=photos)
            module = score_checkpoints(self.folder, self.settings, datamodule, run)
            record = make_record(self.folder, module, self.settings, self.identity, self.data, photos)
            run.log_scores(record.test_scores | {"threshold": record.threshold, "left_out": record.left_out}, "test/")
            run.log_scores(record.cost.model_dump(include={"parameters", "gflops", "ms_per_tile"}))
            write_json(self.folder / RECORD_FILE, record.model_dump())
            return True

        code = code_fingerprint([score_checkpoints, make_record], EVERY_NETWORK)
        inputs = code, [(sample.name, self.data.structures.get(sample.name)) for sample in photos]
        return _Step("test", inputs, work, (self.folder / RECORD_FILE).exists)

    def export(self, test: _Step) -> _Step:
        def work(run: TrackedRun) -> bool:
            (datamodule, ensemble), scores = self.feeding, read_record(self.folder).test_scores
            module, written = self.first_kept().load(), self.folder / "bundle"
            for stale in (self.bundle, written):
                shutil.rmtree(stale, ignore_errors=True)
            try:
                with atomic_folder(written) as scratch:  # in the stage, which clears what a kill leaves behind
                    write_bundle(scratch, module, self.settings, datamodule.crops(), ensemble, self.data, scores)
            except ExportError as error:
                self.no_bundle_reason = str(error)
                return False
            self.bundle.parent.mkdir(exist_ok=True)
            shutil.move(written, self.bundle)
            run.log_folder(self.bundle, "bundle")
            return True

        parent, code = self.settings.parent(), code_fingerprint([write_bundle], EVERY_NETWORK)
        chosen = self.settings.model_dump(include=EXPORT_ONLY)
        inputs = chosen, parent and parent.spec.model_dump(), code, test.inputs  # a bundle states its test scores
        return _Step("export", inputs, work, partial(is_whole, self.bundle))

    def _is_done(self, step: _Step, run_id: str) -> bool:
        """For that run in MLflow: if the store is lost, a new one gets everything again."""
        note = self.folder / f"{step.name}.done"
        return note.exists() and note.read_text() == fingerprint(step.inputs, run_id) and step.is_intact()

    def is_done(self, steps: list[_Step]) -> bool:
        runs = open_tracker(self.workspace.folder).search(key=self.key)
        finished = [run.info.run_id for run in runs if run.info.status == "FINISHED"]
        return bool(finished) and all(self._is_done(step, finished[0]) for step in steps)

    def every_step(self) -> list[_Step]:
        test = self.test(without_seen(self.data.splits.test, self.inherited_marks))
        return [self.fit(None), test, self.export(test)] if self.settings.export else [self.fit(None), test]

    def do(self, steps: list[_Step]) -> None:
        settings, data, tracker = self.settings, self.data, open_tracker(self.workspace.folder)
        check_devices(settings)
        with self.stage.locked():
            if self.is_done(steps):
                return
            introduce(self.identity, settings, self.workspace)
            parameters = settings.model_dump(mode="json", exclude=EXPORT_ONLY) | {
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


def run_key(settings: RunSettings, data: LabelledSet, workspace: Workspace) -> str:
    return _Run(settings, data, workspace).key


def is_trained(settings: RunSettings, data: LabelledSet, workspace: Workspace) -> bool:
    """Whether `train_segmenter` has nothing left to do."""
    run = _Run(settings, data, workspace)
    return run.is_done(run.every_step())


def fit_segmenter(
    settings: RunSettings, data: LabelledSet, workspace: Workspace, on_epoch: OnEpoch | None = None
) -> FittedSegmenter:
    """Trains and validates, and never scores a test photo. `on_epoch` may raise to stop; DDP does not call it."""
    run = _Run(settings, data, workspace)
    run.do([run.fit(on_epoch)])
    kept = run.first_kept()
    return FittedSegmenter(run.key, run.folder, kept.path, kept.val_scores)


def train_segmenter(settings: RunSettings, data: LabelledSet, workspace: Workspace) -> TrainedSegmenter:
    run = _Run(settings, data, workspace)
    run.do(run.every_step())
    record, checkpoint = read_record(run.folder), checkpoint_path(run.folder, settings.keep_by[0])
    return TrainedSegmenter(
        run.key, run.folder, checkpoint, record.val_scores, record, run.bundle, run.no_bundle_reason
    )
