"""The LightningModule that trains, scores and exports any crack segmenter."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from lightning.pytorch.utilities import rank_zero_only
from torch import Tensor, nn
from typing_extensions import override

from crackgauge.detection.inference import predict
from crackgauge.detection.spec import InferenceSettings, Normalisation, Postprocessing, Tiling
from crackgauge.detection.tiles import logit, segment
from crackgauge.errors import DataError, SettingsError
from crackgauge.lightning_modules.base import (
    BaseModule,
    LRSchedulerCallable,
    OptimizerCallable,
    by_loader,
    resolve_network,
)
from crackgauge.lightning_modules.batches import CropBatch, LabelledPhoto, as_labels, unpack
from crackgauge.lightning_modules.losses import SURELY_SOUND_LOGIT, build_loss
from crackgauge.lightning_modules.metrics import CrackScores, OwnMetrics
from crackgauge.lightning_modules.networks import build
from crackgauge.lightning_modules.networks.outputs import checked_outputs
from crackgauge.lightning_modules.own_code import source_fingerprint, validated
from crackgauge.lightning_modules.provenance import Provenance
from crackgauge.scoring import TOLERANCE_PX

_DEFAULT_THRESHOLD = 0.5
_NO_RANGE = (math.inf, -math.inf)


class SegmentationModule(BaseModule):
    """Trains, scores and exports a crack segmenter under any Lightning `Trainer`.

    It takes a DataModule from `crackgauge.datamodules`, or any loader of (images, masks). It logs `train/loss`, and
    `loss`, `f1`, `iou`, `centreline_iou` and more under `val/` and `test/`. `Trainer.predict` gives crack
    probabilities of shape (N, 1, H, W). Whole photos are scored by the same inference as `crackgauge measure`.

    Args:
        model: A built-in network's name, `decoder/encoder`, `module:callable`, or an `nn.Module` that maps images of
            shape (N, channels, H, W) to logits of shape (N, 1, H, W).
        channels: 3 for RGB, or 4 for RGB and a probability map.
        loss: `bce`, `bce-dice`, `length-bce-dice`, `module:callable`, or any callable of (logits, target).
        pretrained: Whether a named network's encoder starts from ImageNet weights.
        model_options: Keywords for a named network, such as `{"width": 16}` for a U-Net.
        loss_options: Keywords for a loss of your own.
        crack_weight: The weight of a crack pixel in a built-in loss, where a background pixel has 1.
        side_weight: The weight of the network's side (deep supervision) outputs in the loss.
        learning_rate: The optimiser's learning rate. The default is 0.001.
        optimisation: The `optimiser` settings of docs/settings.md, such as `{"schedule": "cosine"}`. The default is
            AdamW at a constant rate.
        optimizer: A function from parameters to an optimiser, in place of the one in `optimisation`.
        lr_scheduler: A function from the optimiser to a scheduler, in place of the one in `optimisation`.
        threshold: The probability above which a pixel is crack. With None, validation is scored at 0.5, and tests
            and bundles use the threshold that was best on validation.
        tolerance_px: How far a crack pixel may lie from the other mask's nearest one, in the `_tolerant` scores.
        metrics: Further scores to log: for each name, a torchmetrics `Metric` of (probabilities, target), or an entry
            of the `metrics` setting of docs/settings.md. Checkpoints do not store them.
        tiling: The `tiling` settings of docs/settings.md: how a whole photo is cut up for the network.
        deciding: The `deciding` settings of docs/settings.md: multi-scale inference and post-processing.
        normalisation: The `mean` and `std` of each channel, on a scale of 0 to 1. The default is ImageNet's, unless
            your own loader gives unnormalised images of 0 to 1 or 0 to 255.
        ignore_index: The value in your own loader's masks of pixels that are neither learnt nor scored.
        channels_last: Whether to use torch's channels-last memory format, which speeds up mixed precision.
        provenance: The record of the data that the weights were trained on. Loading a checkpoint fills it in.
    """

    def __init__(
        self,
        model: str | nn.Module | None = None,
        channels: int = 3,
        loss: str | nn.Module | Callable[..., Tensor] = "bce-dice",
        *,
        pretrained: bool = True,
        model_options: dict[str, Any] | None = None,
        loss_options: dict[str, Any] | None = None,
        crack_weight: float = 1.0,
        side_weight: float = 1.0,
        learning_rate: float | None = None,
        optimisation: dict[str, Any] | None = None,
        optimizer: OptimizerCallable | None = None,
        lr_scheduler: LRSchedulerCallable | None = None,
        threshold: float | None = _DEFAULT_THRESHOLD,
        tolerance_px: int = TOLERANCE_PX,
        metrics: dict[str, Any] | None = None,
        tiling: dict[str, Any] | None = None,
        deciding: dict[str, Any] | None = None,
        normalisation: dict[str, Any] | None = None,
        ignore_index: int | None = None,
        channels_last: bool = False,
        provenance: dict[str, Any] | None = None,
    ) -> None:
        network = resolve_network(model, lambda name: build(name, channels, pretrained, **model_options or {}))
        super().__init__(network, learning_rate, optimisation, optimizer, lr_scheduler, channels_last)
        objects = [name for name, value in (("model", model), ("loss", loss)) if callable(value)]
        self.save_hyperparameters(ignore=[*objects, "optimizer", "lr_scheduler", "metrics", "provenance"])
        self.channels, self.ignore_index = channels, ignore_index
        self.loss = build_loss(loss, loss_options or {}, crack_weight, side_weight)
        self.tiling = validated(Tiling, tiling or {}, "tiling")
        self.deciding = validated(Postprocessing, deciding or {}, "deciding")
        self.provenance = Provenance.from_stored(provenance or {})
        self.scores: dict[int, CrackScores] = {}  # by loader; each photo's counts stay here after a test
        self.own_metrics: dict[int, OwnMetrics] = {}  # by loader
        self.tolerance_px, self._metrics = tolerance_px, dict(metrics or {})
        if not isinstance(tolerance_px, int) or tolerance_px < 0:
            raise SettingsError(f"tolerance_px must be a whole number of pixels, 0 or more, not {tolerance_px!r}.")
        OwnMetrics(self._metrics, _DEFAULT_THRESHOLD).try_out()
        self._source = source_fingerprint(model, required=False) if isinstance(model, str) and ":" in model else None
        self._fixed_threshold = threshold
        self._normalisation = normalisation and validated(Normalisation, normalisation, "normalisation")
        if self._normalisation and min(len(self._normalisation.mean), len(self._normalisation.std)) < channels:
            raise SettingsError(f"normalisation needs a mean and a std for each of the {channels} channels.")
        self._input_range = _NO_RANGE  # the least and greatest value in the training images of a user's own loader
        self._has_lost_loss = False
        self.inference_settings()  # refuses a threshold that is no probability

    @property
    def threshold(self) -> float:
        """The probability above which a pixel counts as crack, in testing and in an exported model bundle."""
        best = self.val_scores.get("best_threshold", _DEFAULT_THRESHOLD)
        return best if self._fixed_threshold is None else self._fixed_threshold

    @property
    def normalisation(self) -> Normalisation:
        """The mean and standard deviation that normalise a photo, so that inference scales it as training did."""
        lowest, highest = self._input_range
        if self._normalisation or not 0 <= lowest <= highest:
            return self._normalisation or Normalisation()
        return Normalisation(mean=(0.0,) * 4, std=(1.0 if highest < 4 else 1 / 255,) * 4)

    def inference_settings(self, threshold: float | None = None) -> InferenceSettings:
        """Return the settings for inference on whole photos. `threshold`, if given, replaces the module's own."""
        chosen = {"normalisation": self.normalisation, "tiling": self.tiling, "deciding": self.deciding}
        return validated(InferenceSettings, chosen | {"threshold": threshold or self.threshold}, "")

    @torch.no_grad()
    def photo_logits(
        self, pixels: np.ndarray, wanted: np.ndarray | None = None, threshold: float | None = None
    ) -> np.ndarray:
        """Run the network over a whole photo of any size, and return logits of shape (H, W).

        Args:
            pixels: Bytes of shape (H, W, channels).
            wanted: A boolean mask. If it is given, only the tiles that it touches are run, and only at full size.
            threshold: Replaces the module's threshold, by which multi-scale inference picks the tiles to skip or rerun.
        """
        if pixels.shape[2:] != (self.channels,):
            raise DataError(
                f"The module takes {self.channels} channels, but a photo has the shape {pixels.shape}. "
                "Four channels need both FourChannelDataModule and channels=4."
            )

        def network(tile: np.ndarray) -> np.ndarray:
            logits = self._logits(torch.from_numpy(tile).to(self.device, self.dtype))  # type: ignore[arg-type]
            return logits.cpu().numpy()

        training = [layer for layer in self.network.modules() if layer.training]
        self.network.eval()
        try:
            if wanted is not None:
                return segment(network, pixels, self.tiling, self.normalisation, wanted)
            return predict(network, pixels, self.inference_settings(threshold)).logits
        finally:
            for layer in training:
                layer.training = True

    def export(self, folder: str | Path, calibration: Iterable[Any] | None = None) -> Path:
        """Write the current weights as a model bundle for `crackgauge measure --model`, and return its folder.

        Under DDP, only the first process writes.

        Args:
            folder: A new or empty folder, or an earlier bundle, which is replaced.
            calibration: Two or more training batches, such as a training loader. With them the bundle also gets an
                int8 network, which is faster on a CPU.
        """
        from crackgauge.lightning_modules.bundle_export import replacing_bundle, write_bundle  # ONNX is slow to import

        if getattr(rank_zero_only, "rank", 0) == 0:
            with replacing_bundle(Path(folder)) as scratch:
                write_bundle(scratch, self, calibration)
        return Path(folder)

    def _logits(self, images: Tensor) -> Tensor:
        return checked_outputs(self(images), images)[0].float()

    def _images_and_labels(self, batch: Any) -> tuple[Tensor, Tensor]:
        images, masks = unpack(batch, self.channels, "mask")
        return images, masks if isinstance(batch, CropBatch) else as_labels(masks, images, self.ignore_index)

    @override
    def on_fit_start(self) -> None:
        if describe := getattr(self.trainer.datamodule, "provenance", None):  # type: ignore[attr-defined]
            self.provenance = self.provenance.followed_by(describe())

    @override
    def setup(self, stage: str) -> None:
        super().setup(stage)
        if self._has_lost_loss and stage != "predict":
            warnings.warn(
                f"The checkpoint was trained with a loss object, so {self.hparams['loss']} takes its place. "
                "Give it again to keep it: load_from_checkpoint(path, loss=...).",
                stacklevel=1,
            )

    @override
    def training_step(self, batch: Any, batch_idx: int = 0) -> Tensor:
        images, labels = self._images_and_labels(batch)
        if not isinstance(batch, CropBatch):
            lowest, highest = self._input_range if self.global_step or batch_idx else _NO_RANGE
            self._input_range = min(lowest, images.min().item()), max(highest, images.max().item())
        logits, sides = checked_outputs(self(images), images)
        return self.log_training(self.loss(logits, sides, labels, across_devices=self.trainer.world_size > 1))

    @override
    def start_scoring(self) -> None:
        super().start_scoring()
        self.scores.clear()
        self.own_metrics.clear()

    def _score(self, batch: Any, dataloader_idx: int, threshold: float) -> dict[str, Tensor]:
        """Add a batch to its loader's scores, and return its logits and masks of shape (N, 1, H, W) for callbacks."""
        if isinstance(batch, LabelledPhoto):
            whole = self.photo_logits(batch.pixels[0].cpu().numpy(), threshold=threshold)
            logits, labels = torch.from_numpy(whole)[None, None].to(self.device), batch.label[:, None]
            logits = logits.masked_fill(logits.isneginf(), SURELY_SOUND_LOGIT)  # tiles that inference has skipped
        else:
            images, labels = self._images_and_labels(batch)
            logits = self._logits(images)
        if dataloader_idx not in self.scores:
            self.scores[dataloader_idx] = CrackScores(self.tolerance_px).to(self.device)
            self.own_metrics[dataloader_idx] = OwnMetrics(self._metrics, threshold).to(self.device)
        counted = self.count_unpadded(len(logits), dataloader_idx)
        for index, (own, label) in enumerate(zip(logits, labels, strict=True)):
            loss = self.loss(own[None], (), label[None]).item()
            scene = int(batch.scene) if isinstance(batch, LabelledPhoto) else None
            arrays = own[0].cpu().numpy(), label[0].cpu().numpy()
            self.scores[dataloader_idx].update(*arrays, threshold, loss, scene, is_counted=index < counted)
            if index < counted:
                self.own_metrics[dataloader_idx].update(own[0], label[0])
        return {"logits": logits, "masks": logits > logit(threshold)}

    def _computed(self, split: str) -> dict[str, float]:
        return by_loader(own.compute()[split] | self.own_metrics[at].compute() for at, own in self.scores.items())

    @override
    def validation_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> dict[str, Tensor]:
        return self._score(batch, dataloader_idx, self._fixed_threshold or _DEFAULT_THRESHOLD)

    @override
    def on_validation_epoch_end(self) -> None:
        self.log_validation(self._computed("val"))

    @override
    def test_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> dict[str, Tensor]:
        return self._score(batch, dataloader_idx, self.threshold)

    @override
    def on_test_epoch_end(self) -> None:
        self.log_test(self._computed("test"))

    @override
    def predict_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> Tensor:
        if isinstance(batch, LabelledPhoto):
            return torch.from_numpy(self.photo_logits(batch.pixels[0].cpu().numpy()))[None, None].sigmoid()
        return self._logits(unpack(batch, self.channels, "mask")[0]).sigmoid()

    @override
    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["hyper_parameters"]["threshold"] = self._fixed_threshold
        checkpoint["hyper_parameters"]["provenance"] = self.provenance.to_stored() | {
            "threshold": self._fixed_threshold,
            "source": self._source,
            "input_range": None if self._input_range == _NO_RANGE else self._input_range,
        }
        checkpoint["classifier_files"] = {
            name: torch.frombuffer(bytearray(content), dtype=torch.uint8)
            for name, content in self.provenance.classifier_files.items()
        }

    @override
    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        stored: Mapping[str, Any] = checkpoint.get("hyper_parameters", {})
        self.provenance = Provenance.from_checkpoint(checkpoint)
        self._input_range = (stored.get("provenance") or {}).get("input_range") or _NO_RANGE
        self._has_lost_loss = "loss" not in stored and "loss" in self.hparams
        if not self.loss.state_dict():
            for name in [name for name in checkpoint["state_dict"] if name.startswith("loss.")]:
                del checkpoint["state_dict"][name]

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, *args: Any, **kwargs: Any) -> Self:
        """Load a module from a checkpoint of any `Trainer`, or of `crackgauge train`.

        Keywords replace the stored arguments. A network or loss that was given as an object must be given again.
        """
        module = super().load_from_checkpoint(checkpoint_path, *args, **kwargs)
        # Version 0.1 kept the threshold's setting in the provenance alone, and the classifiers in other stages.
        if "threshold" not in kwargs and module.provenance.chooses_threshold:
            module._fixed_threshold = None
        if isinstance(checkpoint_path, str | Path):
            module.provenance = module.provenance.with_files_beside(Path(checkpoint_path))
        return module
