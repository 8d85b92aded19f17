"""The parts of scoring that need torch: a training checkpoint, which need not export to ONNX, and own metrics."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from crackgauge.detection.probability_map import Member, with_probability_map
from crackgauge.detection.runtime import OnnxFunction
from crackgauge.errors import BundleError
from crackgauge.experiments.evaluation.scores import ScorableModel, origin_note
from crackgauge.experiments.training import hardware
from crackgauge.lightning_modules.metrics import OwnMetrics
from crackgauge.lightning_modules.own_code import source_fingerprint
from crackgauge.lightning_modules.segmentation import SegmentationModule
from crackgauge.storage import fingerprint_file

_HALF_TYPES = {"16-mixed": torch.float16, "bf16-mixed": torch.bfloat16}


def check_metrics(metrics: dict[str, str]) -> None:
    """Raise a SettingsError unless each of the user's named torchmetrics metrics can score a crack mask."""
    OwnMetrics(metrics, threshold=0.5).try_out()


def checkpoint_model(path: Path) -> ScorableModel:
    """Load a `SegmentationModule`'s checkpoint for scoring.

    A checkpoint has no classifier to filter out false cracks, so only its thresholded pixels are scored.
    """
    try:
        arguments = torch.load(path, "cpu", weights_only=True, mmap=True)["hyper_parameters"]
        source, network = arguments["provenance"]["source"], arguments["model"]
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, KeyError, IndexError, TypeError):
        raise BundleError(
            f"{path} is damaged, or is not the checkpoint of a segmenter that was built by name. Score its bundle."
        ) from None
    if ":" in network and source_fingerprint(network) != source:
        raise BundleError(
            f"The source of {network} has changed since {path.name} was trained, so its scores would be another "
            "network's. Restore the source, train again, or score the run's bundle."
        )
    try:  # scoring needs no loss, so a user's own is not imported
        module = SegmentationModule.load_from_checkpoint(path, "cpu", pretrained=False, loss="bce", loss_options=None)
    except RuntimeError as error:
        raise BundleError(f"The weights in {path} do not fit {network} as it is built now. {error}") from None
    model = module_model(module, path)
    return replace(model, note=origin_note(model.name, module.provenance.credits))


def module_model(module: SegmentationModule, path: Path, precision: str = "32-true") -> ScorableModel:
    """Wrap the module that was loaded from the checkpoint at `path` for scoring, in one of Lightning's precisions."""
    device, half = "cuda" if hardware.has_gpu() else "cpu", _HALF_TYPES.get(precision)
    if half and device == "cpu":
        half = torch.bfloat16  # as Lightning does, since a CPU has no fp16 autocast to speak of
    module.to(device)
    classifiers, files = module.provenance.classifiers, module.provenance.classifier_files
    if any(name not in files for name, *_ in classifiers):
        raise BundleError(
            f"{path} needs its classifiers, which lie in other stages of its --out folder. "
            "Score it where it was trained, or score its bundle."
        )
    members = [
        Member(OnnxFunction(path, files[name]), window_px, input_px) for name, window_px, input_px in classifiers
    ]

    def run(_: str, rgb: np.ndarray) -> tuple[np.ndarray, None]:
        pixels = with_probability_map(rgb, members, module.normalisation) if members else rgb
        with torch.autocast(device, half, enabled=half is not None):
            return module.photo_logits(pixels), None

    name = f"{module.hparams['model']} checkpoint {fingerprint_file(path)[:8]}"
    return ScorableModel(name, module.threshold, module.provenance.training_photos, run)
