"""Writes a trained `SegmentationModule` as a bundle: the folder that `crackgauge measure --model` runs."""

import gzip
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from pydantic_core import to_jsonable_python
from safetensors.torch import save

from crackgauge.detection.bundle import SPEC_FILE, Bundle
from crackgauge.detection.runtime import OnnxFunction
from crackgauge.detection.spec import BundleSpec, Precision, WindowClassifier
from crackgauge.detection.tiles import sigmoid
from crackgauge.errors import BundleError
from crackgauge.lightning_modules.batches import unpack
from crackgauge.lightning_modules.onnx_export import ExportError, export_onnx, quantise
from crackgauge.storage import atomic_folder, fingerprint_file, write_bytes, write_json

if TYPE_CHECKING:
    from crackgauge.lightning_modules.segmentation import SegmentationModule

CALIBRATION_BATCHES = 16
_MAX_INT8_GAP = 0.02  # in mean probability
_WEIGHTS, _TRAINING_PHOTOS = "weights.safetensors", "training-photos.txt.gz"


@contextmanager
def replacing_bundle(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder that replaces `folder` if the block succeeds.

    Raises `BundleError` if `folder` holds anything but a model bundle's own files, so that nothing else is deleted.
    """
    folder, known = folder.resolve(), set[str]()
    with suppress(BundleError):
        known = {SPEC_FILE, *Bundle(folder).spec.checksums}
    if folder.is_file() or any(path.name not in known for path in folder.glob("*")):
        raise BundleError(f"{folder} holds something other than a bundle. Export to a new or empty folder.")
    with atomic_folder(folder) as scratch:
        yield scratch
        shutil.rmtree(folder, ignore_errors=True)


def _write_networks(
    folder: Path, module: "SegmentationModule", calibration: Iterable[Any] | None
) -> dict[Precision, str]:
    files: dict[Precision, str] = {"fp32": "segmenter.onnx"}
    export_onnx(module.network, torch.zeros(1, module.channels, 64, 64), folder / files["fp32"], dynamic_size=True)
    if calibration is None:
        return files
    images = [unpack(batch, module.channels, "mask")[0] for batch in islice(calibration, CALIBRATION_BATCHES)]
    if len(images) < 2:
        raise ExportError("int8 needs at least two batches: one to calibrate on, and one to check the result.")
    held_out, *batches = (batch.float().cpu().numpy() for batch in images)
    files["int8"] = "segmenter-int8.onnx"
    quantise(folder / files["fp32"], folder / files["int8"], batches)
    full, small = (sigmoid(OnnxFunction(folder / file)(held_out)) for file in files.values())
    if (gap := np.abs(full - small).mean()) > _MAX_INT8_GAP:
        raise ExportError(
            f"In int8 this network's probabilities are {gap:.2f} off on average. Export it without int8: "
            "add --set int8=false, or leave out `calibration`."
        )
    return files


def _write_classifiers(folder: Path, module: "SegmentationModule") -> tuple[WindowClassifier, ...]:
    members, contents = module.provenance.classifiers, module.provenance.classifier_files
    if module.channels == 3:
        return ()
    if not members or any(name not in contents for name, _, _ in members):
        raise ExportError(
            "A four-channel bundle needs the classifiers that make its fourth channel. Give the Trainer a "
            "FourChannelDataModule, or load the checkpoint from the runs folder in which it was trained."
        )
    files: dict[str, str] = {}
    for name, content in contents.items():
        file = PurePosixPath(name).name
        files[name] = f"{len(files)}-{file}" if file in files.values() else file
        write_bytes(folder / files[name], content)
    return tuple(WindowClassifier(file=files[name], window_px=window, input_px=side) for name, window, side in members)


def write_bundle(
    folder: Path,
    module: "SegmentationModule",
    calibration: Iterable[Any] | None = None,
    more_training_photos: Sequence[str] = (),
    **fields: Any,
) -> None:
    """Write a trained module into an empty folder as a model bundle, which `crackgauge measure --model` loads.

    Args:
        folder: The folder, which must exist.
        module: The trained module.
        calibration: Training batches on which to calibrate an extra int8 network. None writes only the fp32 network.
        more_training_photos: Perceptual hashes of photos that other parts of the bundle were trained on.
        fields: Values of `BundleSpec` that the module does not know, such as `budget`.
    """
    classifiers = _write_classifiers(folder, module)
    segmenters = _write_networks(folder, module, calibration)
    weights = module.network.state_dict().items()
    plain = {name: value.cpu().clone(memory_format=torch.contiguous_format) for name, value in weights}
    write_bytes(folder / _WEIGHTS, save(plain))
    if hashes := sorted({*module.provenance.training_photos, *more_training_photos}):
        write_bytes(folder / _TRAINING_PHOTOS, gzip.compress("\n".join(hashes).encode(), mtime=0))
    kind = type(module.network)
    known = dict(module.inference_settings()) | {
        "network": module.hparams.get("model", f"{kind.__module__}:{kind.__qualname__}"),
        "network_options": without_paths(to_jsonable_python(module.hparams.get("model_options") or {}, fallback=str)),
        "channels": module.channels,
        "segmenters": segmenters,
        "weights": _WEIGHTS,
        "classifiers": classifiers,
        "budget": "custom",
        "training_data": module.provenance.credits,
        "training_photos": _TRAINING_PHOTOS if hashes else None,
        "scores": {name: round(value, 4) for name, value in module.test_scores.items()},
        "checksums": {path.name: fingerprint_file(path) for path in sorted(folder.iterdir())},
    }
    write_json(folder / SPEC_FILE, BundleSpec.model_validate(known | fields).model_dump())


def without_paths(value: Any) -> Any:
    """Return nested settings with each absolute path cut to its file name, so that sharing them reveals no folders."""
    if isinstance(value, dict):
        return {key: without_paths(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [without_paths(inner) for inner in value]
    if isinstance(value, str) and (PurePosixPath(value).is_absolute() or PureWindowsPath(value).is_absolute()):
        return PureWindowsPath(value).name
    return value
