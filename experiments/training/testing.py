"""Tests the checkpoints that a fit kept, and records the first."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from crackgauge import scoring
from crackgauge.datamodules.segmentation import SegmentationDataModule
from crackgauge.experiments.examples import Examples
from crackgauge.experiments.settings import RunSettings
from crackgauge.experiments.tracking import TrackedRun
from crackgauge.experiments.training.cost import measure_cost
from crackgauge.experiments.training.data import LabelledSet
from crackgauge.experiments.training.fitting import checkpoint_path, make_trainer, read_checkpoint
from crackgauge.experiments.training.identity import Identity
from crackgauge.experiments.training.record import Cost, PhotoRecord, RunRecord, without_paths
from crackgauge.labels.sample import Sample, content_fingerprint
from crackgauge.lightning_modules.segmentation import SegmentationModule
from crackgauge.storage import fingerprint

_COST_TILE_PX, _SMOKE_COST_TILE_PX = 512, 64


@dataclass(frozen=True)
class Kept:
    """A checkpoint, and what validation said of it."""

    path: Path
    epoch: int
    val_scores: dict[str, float]
    threshold: float

    @classmethod
    def read(cls, folder: Path, kept_by: str, settings: RunSettings) -> "Kept":
        checkpoint = read_checkpoint(folder, kept_by)
        scores = checkpoint["val_scores"]
        threshold = settings.threshold or scores["best_threshold"]
        return cls(checkpoint_path(folder, kept_by), checkpoint["epoch"] + 1, scores, threshold)

    def load(self) -> SegmentationModule:
        return SegmentationModule.load_from_checkpoint(self.path, "cpu", pretrained=False, threshold=self.threshold)


def _test_scores(module: SegmentationModule) -> dict[str, float]:
    losses, counts, by_threshold = module.scores.photos()
    return {"loss": float(losses.mean())} | scoring.scores(counts) | scoring.tuned_scores(by_threshold)


def _photo_records(module: SegmentationModule, samples: Sequence[Sample], data: LabelledSet) -> tuple[PhotoRecord, ...]:
    _, counts, by_threshold = module.scores.photos()
    best = scoring.best_threshold_index(by_threshold)
    return tuple(
        PhotoRecord(
            name=sample.name,
            group=group,
            counts=photo,
            best_f1=scoring.f1_by_threshold(rows).max(),
            ods_counts=dict(zip(("tp", "fp", "fn"), rows[best].tolist(), strict=True)),
        )
        for sample, group, photo, rows in zip(samples, data.groups(samples), counts, by_threshold, strict=True)
    )


def _cost(module: SegmentationModule, settings: RunSettings) -> Cost:
    cost_at = partial(measure_cost, module.network, settings.channels)
    try:
        return cost_at(_SMOKE_COST_TILE_PX if settings.budget == "smoke" else _COST_TILE_PX)
    except (RuntimeError, ValueError, AssertionError):  # a user's network may take one size alone
        return cost_at(min(settings.tiling.tile_px, settings.tiling.resize_px or settings.tiling.tile_px))


def score_checkpoints(
    folder: Path, settings: RunSettings, datamodule: SegmentationDataModule, run: TrackedRun
) -> SegmentationModule:
    """Logs every kept checkpoint's test scores, and returns the first, which still holds its counts."""
    tested: dict[int, SegmentationModule] = {}  # by epoch: two criteria often keep the same one
    for kept_by in settings.keep_by:
        kept = Kept.read(folder, kept_by, settings)
        if kept.epoch not in tested:
            examples = [] if tested else [Examples(run, datamodule.splits.test, folder)]
            trainer = make_trainer([*examples], logger=False, enable_checkpointing=False, precision=settings.precision)
            tested[kept.epoch] = kept.load()
            trainer.test(tested[kept.epoch], datamodule=datamodule, verbose=False)
        run.log_scores(_test_scores(tested[kept.epoch]), f"test_by_{kept_by}/")
    return next(iter(tested.values()))


def make_record(
    folder: Path,
    module: SegmentationModule,
    settings: RunSettings,
    identity: Identity,
    data: LabelledSet,
    tested: Sequence[Sample],
) -> RunRecord:
    kept = Kept.read(folder, settings.keep_by[0], settings)
    return RunRecord(
        key=folder.name,
        model=settings.model,
        budget=settings.budget,
        seed=settings.seed,
        fold=settings.split.fold if settings.split.folds else None,
        settings=without_paths(settings.model_dump(mode="json")),
        data=data.name,
        data_fingerprint=data.fingerprint,
        split_fingerprint=fingerprint(data.splits.names()),
        test_fingerprint=content_fingerprint(tested),
        code_fingerprint=identity.code,
        source_fingerprint=identity.source,
        epoch=kept.epoch,
        threshold=kept.threshold,
        val_scores=kept.val_scores,
        test_scores=_test_scores(module),
        photos=_photo_records(module, tested, data),
        cost=_cost(module, settings),
        left_out=len(data.splits.test) - len(tested),
        has_one_structure=data.are_one_structure(tested),
    )
