"""Writes a run's bundle: the module's own export, to which the runner adds a candidate classifier."""

from pathlib import Path

import numpy as np
import torch

from crackgauge.datamodules.segmentation import SegmentationDataModule
from crackgauge.datamodules.shipped.sets import cracked_walls
from crackgauge.detection.bundle import SPEC_FILE, Bundle
from crackgauge.experiments.export.candidate_classifier import fit_classifier, inherited_classifier
from crackgauge.experiments.settings import RunSettings
from crackgauge.experiments.training.data import ship_splits
from crackgauge.labels.duplicates import perceptual_hashes
from crackgauge.lightning_modules.bundle_export import CALIBRATION_BATCHES, write_bundle
from crackgauge.lightning_modules.segmentation import SegmentationModule
from crackgauge.storage import write_json

_CALIBRATION_BATCH_SIZE = 8


def write_run_bundle(
    folder: Path, module: SegmentationModule, settings: RunSettings, datamodule: SegmentationDataModule
) -> None:
    """Fill an empty folder with the bundle of a run's trained `module`."""
    parent, data, crops = settings.parent(), datamodule.labelled_set, datamodule.crops()
    draws = np.arange(CALIBRATION_BATCHES * _CALIBRATION_BATCH_SIZE).reshape(CALIBRATION_BATCHES, -1).tolist()
    calibration = (torch.from_numpy(np.stack([crops[draw][0] for draw in batch])) for batch in draws)
    # The candidate classifier learns from more photos than the network, and no score may count those either.
    splits = (
        ship_splits(settings.split.model_copy(update={"max_val": None})) if settings.deciding.false_alarms else None
    )
    write_bundle(
        folder,
        module,
        calibration if settings.int8 else None,
        perceptual_hashes([*splits.val, *cracked_walls(splits.train)]) if splits else (),
        budget=settings.budget,
        training_data=tuple(dict.fromkeys([*(parent.spec.training_data if parent else ()), *data.credits])),
        started_from=parent.name if parent else None,
    )
    bundle, classifier = Bundle(folder), None
    if splits and settings.deciding.false_alarms:
        classifier = fit_classifier(bundle, splits, settings.deciding.false_alarms, settings.seed)
    elif parent and parent.spec.judge:
        classifier = inherited_classifier(bundle, parent.spec.judge, data.splits)
    write_json(folder / SPEC_FILE, bundle.spec.model_copy(update={"judge": classifier}).model_dump())
