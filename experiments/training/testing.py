"""Scores a run's checkpoints on the test photos, measures its network's cost, and makes its record."""

import time
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch.callbacks import Callback, LambdaCallback
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from crackgauge.datamodules.labelled_sets import LabelledSet
from crackgauge.datamodules.segmentation import SegmentationDataModule
from crackgauge.experiments.evaluation.checkpoint_model import module_model
from crackgauge.experiments.evaluation.probability_maps import FOLDER
from crackgauge.experiments.evaluation.scores import Identity, score_set
from crackgauge.experiments.evaluation.sets import PhotosToScore, plain_name
from crackgauge.experiments.settings import RunSettings
from crackgauge.experiments.tracking import TrackedRun
from crackgauge.experiments.tracking.predictions import PredictionLog
from crackgauge.experiments.training import hardware
from crackgauge.experiments.training.checkpoints import checkpoint_path, read_checkpoint
from crackgauge.experiments.training.fitting import make_trainer
from crackgauge.experiments.training.identity import SCORING_ONLY, TESTING_VERSION, RunIdentity
from crackgauge.experiments.training.record import Cost, RunRecord, ScoreRecord
from crackgauge.labels.sample import Sample
from crackgauge.lightning_modules.batches import LabelledPhoto
from crackgauge.lightning_modules.bundle_export import without_paths
from crackgauge.lightning_modules.own_code import source_fingerprint
from crackgauge.lightning_modules.segmentation import SegmentationModule
from crackgauge.storage import fingerprint

_COST_TILE_PX, _SMOKE_COST_TILE_PX = 512, 64
_FEWEST_PASSES, _MOST_PASSES, _ENOUGH_S = 2, 20, 1.0


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint saved in training: its file, the epochs and steps trained until then, and its validation scores."""

    path: Path
    epoch: int
    step: int
    val_scores: dict[str, float]

    @classmethod
    def read(cls, folder: Path, metric: str, settings: RunSettings) -> "Checkpoint":
        """Return the details of the checkpoint with the best validation `metric` in a run's `folder`."""
        stored = read_checkpoint(folder, metric)
        epoch = min(stored["epoch"] + 1, settings.epochs)  # a checkpoint saved after the fit is one epoch too high
        return cls(checkpoint_path(folder, metric), epoch, stored["global_step"], stored["val_scores"])

    def load(self, settings: RunSettings) -> SegmentationModule:
        """Load the checkpoint on the CPU, with the `deciding` and scoring settings given in place of its own."""
        chosen = settings.model_dump(include={"deciding", *SCORING_ONLY})
        return SegmentationModule.load_from_checkpoint(self.path, "cpu", **chosen)


def measure_cost(network: nn.Module, channels: int, tile_px: int) -> Cost:
    """Count a network's parameters and operations, and time one eager fp32 pass over a square tile.

    The time is a median after one warm-up pass, on the device that trains.
    """
    on_gpu = hardware.has_gpu()
    seconds: list[float] = []
    device = "cuda" if on_gpu else "cpu"
    network = network.to(device, memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    tile = torch.randn(1, channels, tile_px, tile_px, generator=torch.Generator().manual_seed(0)).to(device)
    with torch.no_grad():
        # The counter knows no formula for the CPU's fused attention, and would skip it.
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as flops:
            network(tile)
        while len(seconds) < _FEWEST_PASSES or (len(seconds) < _MOST_PASSES and sum(seconds) < _ENOUGH_S):
            start = time.perf_counter()
            network(tile)
            if on_gpu:
                torch.cuda.synchronize()
            seconds.append(time.perf_counter() - start)
    network.cpu()
    torch.cuda.empty_cache()  # the next fit may need the card, in another process
    return Cost(
        parameters=sum(weights.numel() for weights in network.parameters()),
        gflops=flops.get_total_flops() / 1e9,
        ms_per_tile=1000 * float(np.median(seconds[1:])),
        tile_px=tile_px,
        device=torch.cuda.get_device_name() if on_gpu else f"CPU, {torch.get_num_threads()} thread(s)",
    )


def _cost(module: SegmentationModule, settings: RunSettings) -> Cost:
    cost_at = partial(measure_cost, module.network, settings.channels)
    try:
        return cost_at(_SMOKE_COST_TILE_PX if settings.budget == "smoke" else _COST_TILE_PX)
    except (RuntimeError, ValueError, AssertionError):  # a user's network may take one size alone
        return cost_at(min(settings.tiling.tile_px, settings.tiling.resize_px or settings.tiling.tile_px))


def _saving_predictions(log: PredictionLog) -> Callback:
    def save(_: Any, __: Any, outputs: dict[str, torch.Tensor], photo: LabelledPhoto, index: int) -> None:
        log.add(index, *(part[0].cpu().numpy() for part in (photo.pixels, photo.label, outputs["logits"][0])))

    return LambdaCallback(on_test_batch_end=save)


def score_checkpoints(
    folder: Path, settings: RunSettings, datamodule: SegmentationDataModule, photos: Sequence[Sample], run: TrackedRun
) -> SegmentationModule:
    """Test the best checkpoint by each score in `settings.keep_by` on `photos`, and log the results to `run`.

    Returns:
        The module loaded from the first of those checkpoints. Its `scores` hold each test photo's pixel counts.
    """
    datamodule = copy(datamodule)
    datamodule.labelled_set = replace(datamodule.labelled_set, splits=replace(datamodule.splits, test=tuple(photos)))
    tested: dict[int, SegmentationModule] = {}  # by step, since two metrics often keep the same weights
    for metric in settings.keep_by:
        best = Checkpoint.read(folder, metric, settings)
        if best.step not in tested:
            module = best.load(settings)
            callbacks = [] if tested else [_saving_predictions(PredictionLog(run, photos, folder, module.threshold))]
            trainer = make_trainer(callbacks, logger=False, enable_checkpointing=False, precision=settings.precision)
            tested[best.step] = module
            trainer.test(module, datamodule=datamodule, verbose=False)
        run.log_scores(tested[best.step].test_scores, f"test_by_{metric}/", main=())
    return next(iter(tested.values()))


def make_record(
    folder: Path,
    module: SegmentationModule,
    settings: RunSettings,
    identity: RunIdentity,
    data: LabelledSet,
    tested: PhotosToScore,
) -> RunRecord:
    """Return the content of `run.json` for the run in `folder`.

    `module` must just have been tested on the photos `tested`, since their pixel counts are read from it.
    """
    best = Checkpoint.read(folder, settings.keep_by[0], settings)
    return RunRecord(
        **tested.record_fields(*module.scores[0].photos()[2:]),
        key=folder.name,
        model=settings.model,
        budget=settings.budget,
        seed=settings.seed,
        fold=settings.split.fold if settings.split.folds else None,
        settings=without_paths(settings.model_dump(mode="json")),
        data_fingerprint=data.fingerprint,
        split_fingerprint=fingerprint(data.splits.names()),
        code_fingerprint=identity.code,
        source_fingerprint=identity.source,
        started_pretrained=settings.starts_pretrained(settings.model),
        epoch=best.epoch,
        threshold=module.threshold,
        val_scores=best.val_scores,
        test_scores=module.test_scores,
        tolerance_px=settings.tolerance_px,
        lower_is_better=module.own_metrics[0].lower_is_better,
        cost=_cost(module, settings),
    )


def scoring_inputs(settings: RunSettings, photos: PhotosToScore) -> Any:
    """Return all that decides a test's record, besides the model and the content of the photos."""
    names = [(sample.name, photos.structures.get(sample.name)) for sample in photos.samples]
    sources = [source_fingerprint(metric.name) for metric in settings.metrics.values() if ":" in metric.name]
    chosen = settings.model_dump(include={"deciding", *SCORING_ONLY})
    return TESTING_VERSION, chosen, sources, names, photos.left_out, photos.subset_of


def further_test_folder(stage: Path, photos: PhotosToScore) -> Path:
    """Return the folder, within a run's own, for its scores and predictions on a set that it did not train on."""
    return stage / "tests" / f"{plain_name(photos.name)}-{photos.fingerprint}"


def score_further_set(folder: Path, settings: RunSettings, photos: PhotosToScore, saved_in: Path) -> ScoreRecord:
    """Score the exported checkpoint of the run in `folder` on another set, at the threshold of its own test.

    The predictions are written under `saved_in`.
    """
    best = Checkpoint.read(folder, settings.keep_by[0], settings)
    model, fold = module_model(best.load(settings), best.path, settings.precision), settings.split.fold
    identity = Identity(folder.name, settings.model, settings.seed, fold if settings.split.folds else None)
    metrics = settings.model_dump()["metrics"]
    return score_set(model, photos, identity, settings.tolerance_px, metrics, maps_in=saved_in / FOLDER)[1]
