"""Builds the DataModule and the LightningModule that a run's settings describe."""

from dataclasses import replace
from typing import Any

from crackgauge.datamodules.four_channel import Ensemble, FourChannelDataModule
from crackgauge.datamodules.labelled_sets import LabelledSet
from crackgauge.datamodules.segmentation import SegmentationDataModule
from crackgauge.datamodules.shipped.mix import ShippedMixDataModule
from crackgauge.errors import SettingsError
from crackgauge.experiments.evaluation.seen_photos import training_hashes
from crackgauge.experiments.settings import RunSettings
from crackgauge.experiments.training.checkpoints import start_weights
from crackgauge.experiments.training.classifiers import train_ensemble, train_out_of_fold
from crackgauge.experiments.training.data import SHIP
from crackgauge.lightning_modules.segmentation import SegmentationModule
from crackgauge.workspace import Workspace

_LOADER_SETTINGS = {"batch_size", "crop_px", "workers", "augment", "crack_share", "steps_per_epoch", "seed"}
_MODULE_SETTINGS = {"model", "channels", "model_options", "threshold", "metrics", "tiling", "deciding"}
_LOSS_SETTINGS = {"loss", "loss_options", "crack_weight", "side_weight"}


def build_datamodule(
    settings: RunSettings, data: LabelledSet, workspace: Workspace, ensemble: Ensemble = ()
) -> SegmentationDataModule:
    """Build a run's DataModule. For four channels this trains the classifiers, unless `ensemble` gives them."""
    options: dict[str, Any] = settings.model_dump(include=_LOADER_SETTINGS)
    options |= {"resize_px": settings.tiling.resize_px, "out": workspace.folder}
    if settings.channels == 3:
        return (ShippedMixDataModule if settings.data == SHIP else SegmentationDataModule)(data, **options)
    if parent := settings.parent():
        datamodule = FourChannelDataModule(data, parent.folder, **options)
    else:
        datamodule = FourChannelDataModule(data, ensemble or train_ensemble(settings, data, workspace), **options)
        datamodule.out_of_fold = {} if ensemble else train_out_of_fold(settings, data, workspace)
    datamodule.prepare_data()  # done before DDP starts, or its other processes could time out while waiting
    return datamodule


def build_module(settings: RunSettings, pretrained: bool) -> SegmentationModule:
    """Build a run's LightningModule.

    When fine-tuning, it gets the weights and the record of training data from the model bundle that it starts from.
    """
    parent = settings.parent()
    module = SegmentationModule(
        **settings.model_dump(include=_MODULE_SETTINGS | _LOSS_SETTINGS),
        pretrained=pretrained,
        optimisation=settings.optimiser.model_dump(),
        normalisation=parent.spec.normalisation.model_dump() if parent else None,
        # Channels-last is faster only in half precision, and would break a `view` in a user's forward.
        channels_last=settings.precision != "32-true" and ":" not in settings.model,
    )
    if parent:
        try:
            module.network.load_state_dict(start_weights(parent))
        except RuntimeError as error:
            raise SettingsError(
                f"The weights in {parent.folder} do not fit {settings.model} as it is built now. {error}"
            ) from None
        inherited = {"training_photos": tuple(training_hashes(parent)), "credits": parent.spec.training_data}
        module.provenance = replace(module.provenance, **inherited)  # type: ignore[arg-type]
    return module
