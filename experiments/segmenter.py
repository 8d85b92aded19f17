"""One run: train a segmenter, test each checkpoint that it kept, and export the first."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from crackgauge.datamodules.field_mix import FieldMixDataModule
from crackgauge.datamodules.four_channel import Ensemble, FourChannelDataModule
from crackgauge.datamodules.segmentation import Cropping, SegmentationDataModule
from crackgauge.detection.bundle import Bundle
from crackgauge.errors import SettingsError
from crackgauge.experiments import hardware
from crackgauge.experiments.ensemble import train_ensemble, train_out_of_fold
from crackgauge.experiments.examples import Examples
from crackgauge.experiments.export import write_bundle
from crackgauge.experiments.fitting import Fit, checkpoint_path, fit_once, make_trainer, read_checkpoint
from crackgauge.experiments.labelled_sets import SHIP, LabelledSet
from crackgauge.experiments.settings import RunSettings
from crackgauge.experiments.tracking import TrackedRun, open_tracker
from crackgauge.experiments.workspace import Workspace
from crackgauge.lightning_modules.networks.custom import source_fingerprint
from crackgauge.lightning_modules.segmentation import SegmentationModule
from crackgauge.progress import console

# These change where or how fast a run goes, or act only through the data's fingerprint.
_NOT_IDENTITY = {"devices", "nodes", "workers", "data", "rendered", "beams"}
# A change to these writes the bundle again from the same checkpoint.
_EXPORT_ONLY = {"deciding", "int8"}


@dataclass(frozen=True)
class TrainedSegmenter:
    key: str  # names its stage, its bundle and its run in MLflow
    folder: Path
    bundle: Path
    checkpoint: Path
    test_scores: dict[str, float]


def build_datamodule(
    settings: RunSettings, data: LabelledSet, workspace: Workspace
) -> tuple[SegmentationDataModule, Ensemble]:
    options: dict[str, Any] = {
        "splits": data.splits,
        "cropping": Cropping(settings.crop_px, settings.tiling.resize_px, settings.crack_share, settings.augment),
        **settings.model_dump(include={"batch_size", "steps_per_epoch", "workers", "seed"}),
    }
    if settings.channels == 3:
        return (FieldMixDataModule if settings.data == SHIP else SegmentationDataModule)(**options), ()
    if settings.data == SHIP:
        raise SettingsError(
            "The ship mix is composited anew for every crop, so it has no probability maps. Use --channels 3."
        )
    ensemble, out_of_fold = train_ensemble(settings, data, workspace), train_out_of_fold(settings, data, workspace)
    members = [(member.path.parent.name, member.window_px) for member in ensemble]
    maps = workspace.stage("maps", data.fingerprint, members, settings.fourth_channel.folds)
    datamodule = FourChannelDataModule(maps.folder, ensemble, out_of_fold, **options)
    with maps.locked():
        datamodule.prepare_data()  # before DDP starts, whose other processes would wait for it against a timeout
    return datamodule, ensemble


def _test(
    folder: Path, settings: RunSettings, datamodule: SegmentationDataModule, run: TrackedRun
) -> tuple[SegmentationModule, dict[str, float]]:
    """Logs every kept checkpoint's scores, and returns the first one's module and scores."""
    tested: dict[int, SegmentationModule] = {}  # by epoch: two criteria often keep the same one
    for kept_by in settings.keep_by:
        checkpoint = read_checkpoint(folder, kept_by)
        epoch, val_scores = checkpoint["epoch"] + 1, checkpoint["val_scores"]
        if epoch not in tested:
            threshold = settings.threshold or round(val_scores["best_threshold"], 2)
            module = SegmentationModule.load_from_checkpoint(
                checkpoint_path(folder, kept_by), "cpu", pretrained=False, threshold=threshold
            )
            examples = [] if tested else [Examples(run, datamodule.splits.test, folder)]
            trainer = make_trainer([*examples], logger=False, enable_checkpointing=False, precision=settings.precision)
            trainer.test(module, datamodule=datamodule, verbose=False)
            tested[epoch] = module
        # A threshold chosen on the test set is no result.
        scores = {name: value for name, value in tested[epoch].test_scores.items() if not name.startswith("best_")}
        run.log_scores(val_scores | {"epoch": epoch}, f"val_by_{kept_by}/")
        run.log_scores(scores, f"test_by_{kept_by}/")
        if kept_by == settings.keep_by[0]:
            run.log_scores(scores | {"threshold": tested[epoch].threshold}, "test/")
            first = tested[epoch], scores
    return first


def _is_exported(bundle: Path, settings: RunSettings) -> bool:
    spec = Bundle(bundle).spec if bundle.exists() else None
    return spec is not None and spec.deciding == settings.deciding and ("int8" in spec.segmenters) == settings.int8


def train_segmenter(settings: RunSettings, data: LabelledSet, workspace: Workspace) -> TrainedSegmenter:
    hardware.check_card()
    if not settings.can_share_among(processes := settings.devices * settings.nodes):
        raise SettingsError(f"batch_size and fourth_channel.batch_size must be multiples of the {processes} devices.")
    name = f"{settings.model.rpartition(':')[2]}-{settings.channels}ch"
    identity = settings.model_dump(
        exclude=_NOT_IDENTITY | _EXPORT_ONLY | ({"fourth_channel"} if settings.channels == 3 else set())
    )
    source = source_fingerprint(settings.model) if ":" in settings.model else None
    stage = workspace.stage(name, identity, data.fingerprint, source)
    key = stage.folder.name
    bundle, tracker = workspace.bundles / key, open_tracker(workspace.folder)

    def train(folder: Path) -> dict[str, float]:
        datamodule, ensemble = build_datamodule(settings, data, workspace)
        console.print(f"Training {name} on {data.description} (preset {settings.preset}, budget {settings.budget})")
        pretrained, resolved = settings.starts_pretrained(settings.model), settings.model_dump(mode="json")
        parameters = settings.model_dump(mode="json", exclude=_EXPORT_ONLY) | {
            "data_fingerprint": data.fingerprint,
            "started_pretrained": pretrained,
        }
        with tracker.run(f"{name} on {data.name}", key, "segmenter", parameters, data=data.description) as run:
            run.log_data(resolved, "settings.yaml")
            run.log_data(data.splits.names(), "splits.json")
            build_module = partial(
                SegmentationModule,
                **settings.model_dump(include={"model", "channels", "model_options", "loss", "crack_weight", "tiling"}),
                pretrained=pretrained,
                optimisation=settings.optimiser.model_dump(),
                threshold=settings.threshold or 0.5,
                channels_last=settings.precision != "32-true",  # it pays only together with half precision
            )
            fit_once(Fit(build_module, datamodule, settings, settings.keep_by, settings.keep_by, settings, folder, run))
            module, scores = _test(folder, settings, datamodule, run)
            run.log_scores({"parameters": sum(weights.numel() for weights in module.parameters())})
            write_bundle(bundle, module, settings, datamodule.crops(), ensemble, data, scores)
            run.log_folder(bundle, "bundle")
        return scores

    scores = stage.once(train, is_intact=lambda: _is_exported(bundle, settings) and tracker.is_finished(key))
    return TrainedSegmenter(key, stage.folder, bundle, checkpoint_path(stage.folder, settings.keep_by[0]), scores)
