"""From a run's settings to the DataModule and the LightningModule that are fitted."""

from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from crackgauge.datamodules.field_mix import FieldMixDataModule
from crackgauge.datamodules.four_channel import Ensemble, FourChannelDataModule, MemberFile
from crackgauge.datamodules.segmentation import Cropping, SegmentationDataModule
from crackgauge.detection.bundle import Bundle
from crackgauge.errors import SettingsError
from crackgauge.experiments.code_fingerprint import code_fingerprint
from crackgauge.experiments.export.bundles import intact_file
from crackgauge.experiments.settings import RunSettings
from crackgauge.experiments.training.classifiers import train_ensemble, train_out_of_fold
from crackgauge.experiments.training.data import SHIP, LabelledSet
from crackgauge.lightning_modules.base import OnEpoch
from crackgauge.lightning_modules.fine_tuning import FineTuningModule
from crackgauge.lightning_modules.segmentation import SegmentationModule
from crackgauge.photos.pixels import decode_rgb
from crackgauge.storage import fingerprint_file, write_bytes
from crackgauge.workspace import Workspace

_MODULE_SETTINGS = {"model", "channels", "model_options", "tiling"}
_LOSS_SETTINGS = {"loss", "loss_options", "crack_weight", "side_weight"}


def _datamodule_options(settings: RunSettings, data: LabelledSet) -> dict[str, Any]:
    return {
        "splits": data.splits,
        "cropping": Cropping(settings.crop_px, settings.tiling.resize_px, settings.crack_share, settings.augment),
        "large": data.large,
        **settings.model_dump(include={"batch_size", "steps_per_epoch", "workers", "seed"}),
    }


def _inherited_ensemble(parent: Bundle, workspace: Workspace) -> Ensemble:
    """Copied among the stages, where a checkpoint looks for its classifiers."""
    members = []
    for entry in parent.spec.classifiers:
        source = intact_file(parent, entry.file)
        copy = workspace.stage("member", fingerprint_file(source)).folder / entry.file
        write_bytes(copy, source.read_bytes())
        members.append(MemberFile(copy, entry.window_px, entry.input_px))
    return tuple(members)


def _four_channels(
    settings: RunSettings, data: LabelledSet, workspace: Workspace
) -> tuple[SegmentationDataModule, Ensemble]:
    parent = settings.parent()
    ensemble = _inherited_ensemble(parent, workspace) if parent else train_ensemble(settings, data, workspace)
    out_of_fold = {} if parent else train_out_of_fold(settings, data, workspace)
    members = [(member.path.parent.name, member.window_px) for member in ensemble]
    code = code_fingerprint([FourChannelDataModule])
    maps = workspace.stage("maps", data.fingerprint, members, settings.fourth_channel.folds, code)
    datamodule = FourChannelDataModule(maps.folder, ensemble, out_of_fold, **_datamodule_options(settings, data))
    with maps.locked():
        datamodule.prepare_data()  # before DDP starts, whose other processes would wait for it against a timeout
    return datamodule, ensemble


def _three_channels(settings: RunSettings) -> type[SegmentationDataModule]:
    return FieldMixDataModule if settings.data == SHIP else SegmentationDataModule


def build_datamodule(
    settings: RunSettings, data: LabelledSet, workspace: Workspace
) -> tuple[SegmentationDataModule, Ensemble]:
    if settings.channels == 4:
        return _four_channels(settings, data, workspace)
    return _three_channels(settings)(**_datamodule_options(settings, data)), ()


def build_module(
    settings: RunSettings,
    pretrained: bool,
    provenance: dict[str, Any] | None = None,
    weights: Path | None = None,
    on_epoch: OnEpoch | None = None,
) -> SegmentationModule:
    module = (FineTuningModule if weights else SegmentationModule)(
        **settings.model_dump(include=_MODULE_SETTINGS | _LOSS_SETTINGS),
        pretrained=pretrained,
        optimisation=settings.optimiser.model_dump(),
        threshold=settings.threshold or 0.5,
        # It pays only together with half precision, and would break a `view` in a user's forward.
        channels_last=settings.precision != "32-true" and ":" not in settings.model,
        provenance=provenance,
    )
    module.on_epoch = on_epoch
    if weights and isinstance(module, FineTuningModule):
        try:
            module.start_from(load_file(weights), settings.start_share)
        except RuntimeError as error:
            raise SettingsError(
                f"The weights in {weights.parent} do not fit {settings.model} as it is built now. {error}"
            ) from None
    return module


def training_code(settings: RunSettings) -> list[Any]:
    """The pieces that this run is put together from, and no others."""
    feeding = _four_channels if settings.channels == 4 else _three_channels(settings)
    return [decode_rgb, _datamodule_options, feeding, build_module]
