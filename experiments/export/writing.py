"""Writes bundles."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save
from torch import nn

from crackgauge.datamodules.field_mix import cracked_walls
from crackgauge.datamodules.four_channel import Ensemble
from crackgauge.datamodules.segmentation import Crops
from crackgauge.detection.bundle import SPEC_FILE, Bundle
from crackgauge.detection.runtime import OnnxFunction
from crackgauge.detection.spec import BundleSpec, Precision, WindowClassifier
from crackgauge.detection.tiles import sigmoid
from crackgauge.experiments.evaluation.seen_photos import MARKS_FILE, pack_marks
from crackgauge.experiments.fine_tuning import inherited_judge
from crackgauge.experiments.settings import RunSettings
from crackgauge.experiments.training.data import LabelledSet, ship_splits
from crackgauge.experiments.training.record import without_paths
from crackgauge.labels.duplicates import perceptual_hashes
from crackgauge.lightning_modules.onnx_export import ExportError, export_onnx, quantise
from crackgauge.lightning_modules.segmentation import SegmentationModule
from crackgauge.storage import fingerprint_file, write_bytes, write_json

_CALIBRATION_BATCHES, _CALIBRATION_BATCH = 16, 8
_MAX_INT8_GAP = 0.02
_WEIGHTS = "weights.safetensors"


def _require_agreement(networks: Sequence[Path], batch: np.ndarray) -> None:
    full, small = (sigmoid(OnnxFunction(path)(batch)) for path in networks)
    if (gap := np.abs(full - small).mean()) > _MAX_INT8_GAP:
        raise ExportError(f"In int8 this network's probabilities are {gap:.2f} off on average. Add --set int8=false.")


def _write_networks(folder: Path, network: nn.Module, settings: RunSettings, crops: Crops) -> dict[Precision, str]:
    segmenters: dict[Precision, str] = {"fp32": "segmenter.onnx"}
    export_onnx(network, torch.zeros(1, settings.channels, 64, 64), folder / segmenters["fp32"], dynamic_size=True)
    if settings.int8:
        segmenters["int8"] = "segmenter-int8.onnx"
        draws = np.arange(_CALIBRATION_BATCHES * _CALIBRATION_BATCH).reshape(_CALIBRATION_BATCHES, -1)
        unseen, *batches = (np.stack([crops[draw][0] for draw in batch]) for batch in draws.tolist())
        quantise(folder / segmenters["fp32"], folder / segmenters["int8"], batches)
        _require_agreement([folder / file for file in segmenters.values()], unseen)
    weights = {name: value.clone(memory_format=torch.contiguous_format) for name, value in network.state_dict().items()}
    write_bytes(folder / _WEIGHTS, save(weights))
    return segmenters


def write_bundle(
    folder: Path,
    module: SegmentationModule,
    settings: RunSettings,
    crops: Crops,
    ensemble: Ensemble,
    data: LabelledSet,
    scores: Mapping[str, float],
) -> None:
    """Fills an empty folder."""
    parent, network = settings.parent(), module.network.cpu().to(memory_format=torch.contiguous_format)
    segmenters = _write_networks(folder, network, settings, crops)
    for path in {member.path for member in ensemble}:
        shutil.copyfile(path, folder / path.name)
    marks = module.hparams["provenance"]["training_photos"].split()
    if settings.deciding.false_alarms:
        judged_on = ship_splits(settings.split.model_copy(update={"max_val": None}))
        marks += perceptual_hashes([*judged_on.val, *cracked_walls(judged_on.train)])
    write_bytes(folder / MARKS_FILE, pack_marks(marks))
    spec = BundleSpec(
        network=settings.model,
        network_options=without_paths(settings.model_options),
        channels=settings.channels,
        tiling=settings.tiling,
        threshold=module.threshold,
        deciding=settings.deciding,
        segmenters=segmenters,
        weights=_WEIGHTS,
        classifiers=tuple(
            WindowClassifier(file=member.path.name, window_px=member.window_px, input_px=member.input_px)
            for member in ensemble
        ),
        budget=settings.budget,
        training_data=tuple(dict.fromkeys([*(parent.spec.training_data if parent else ()), *data.credits])),
        training_photos=MARKS_FILE,
        started_from=parent.name if parent else None,
        scores={name: round(value, 4) for name, value in scores.items()},
        checksums={path.name: fingerprint_file(path) for path in sorted(folder.iterdir())},
    )
    write_json(folder / SPEC_FILE, spec.model_dump())
    judge = None
    if settings.deciding.false_alarms:
        from crackgauge.experiments.judging import fit_judge  # scikit-learn is slow to import

        judge = fit_judge(Bundle(folder), judged_on, settings.deciding.false_alarms, settings.seed)
    elif parent and parent.spec.judge:
        judge = inherited_judge(Bundle(folder), parent.spec.judge, data.splits)
    write_json(folder / SPEC_FILE, spec.model_copy(update={"judge": judge}).model_dump())
