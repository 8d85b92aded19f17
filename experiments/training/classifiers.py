"""Trains and exports the classifiers whose map of crack probability is a segmenter's fourth input channel."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from crackgauge.datamodules.base import DATA_VERSION
from crackgauge.datamodules.four_channel import Ensemble, MemberFile, export_classifier
from crackgauge.datamodules.fragments import FragmentDataModule
from crackgauge.datamodules.labelled_sets import LabelledSet
from crackgauge.errors import DataError
from crackgauge.experiments.settings import EnsembleMember, RunSettings
from crackgauge.experiments.tracking import TrackedRun, log_once
from crackgauge.experiments.training.checkpoints import checkpoint_path, read_checkpoint
from crackgauge.experiments.training.fitting import FitJob, fit_once
from crackgauge.experiments.training.identity import TRAINING_VERSION
from crackgauge.labels.sample import Sample
from crackgauge.lightning_modules.classification import ClassificationModule
from crackgauge.progress import console
from crackgauge.storage import fingerprint
from crackgauge.workspace import Workspace

_METRICS = ("loss", "f1")


def _fragments(settings: RunSettings, data: LabelledSet, workspace: Workspace) -> FragmentDataModule:
    plan = settings.fourth_channel
    return FragmentDataModule(
        data,
        sizes_px=plan.fragment_sizes_px,
        **plan.model_dump(include={"batch_size", "min_crack_share", "input_px", "steps_per_epoch"}),
        seed=settings.seed,
        split={"seed": settings.split.seed},
        out=workspace.folder,
    )


def train_classifier(name: str, settings: RunSettings, data: LabelledSet, workspace: Workspace) -> Path:
    """Train the classifier `name` on small squares of the photos, unless the same training has already finished.

    Returns:
        The folder with its best checkpoints by loss and by F1. The folder's name is the run's `key` tag in MLflow.
    """
    plan, pretrained = settings.fourth_channel, settings.starts_pretrained(name)
    parameters = plan.model_dump(mode="json", exclude={"ensemble", "folds"}) | {
        "model": name,
        "started_pretrained": pretrained,
        "data": data.name,
        "data_fingerprint": data.fingerprint,
        **settings.model_dump(include={"seed", "budget", "precision"}),
    }
    stage = workspace.stage(name, parameters, settings.split.seed, DATA_VERSION, TRAINING_VERSION)

    def train(run: TrackedRun) -> None:
        datamodule = _fragments(settings, data, workspace)
        sizes_px = [set(datamodule.fragments(split).size_px.tolist()) for split in ("train", "val")]
        if missing := sorted({member.window_px for member in plan.ensemble} - sizes_px[0]):
            raise DataError(
                f"The training photos give no pair of fragments of {missing} px, one with {plan.min_crack_share:.0%} "
                "crack pixels and one with none. Lower fourth_channel.min_crack_share, or change the ensemble."
            )
        console.print(f"Training the classifier {name}")
        optimisation, is_half = plan.optimiser.model_dump(), settings.precision != "32-true"
        module = partial(ClassificationModule, name, pretrained, optimisation=optimisation, channels_last=is_half)
        fit_once(FitJob(module, datamodule, plan, _METRICS, ("loss",), settings, stage.folder, run))
        for metric in _METRICS:
            checkpoint = read_checkpoint(stage.folder, metric)
            run.log_scores(checkpoint["val_scores"] | {"epoch": checkpoint["epoch"] + 1}, f"val_by_{metric}/")

    log_once(workspace, stage, train, name=name, kind="classifier", parameters=parameters, data=data.description)
    return stage.folder


def load_classifier(folder: Path, metric: str) -> torch.nn.Module:
    """Load the network with the best validation `metric` from the folder that `train_classifier` returned."""
    path = checkpoint_path(folder, metric)
    return ClassificationModule.load_from_checkpoint(path, "cpu", channels_last=False).network.eval()


def _export_member(member: EnsembleMember, settings: RunSettings, data: LabelledSet, workspace: Workspace) -> Path:
    trained = train_classifier(member.classifier, settings, data, workspace)
    file = f"{member.classifier}-by-{member.kept_by}{'-int8' * member.int8}.onnx"

    def export(folder: Path) -> None:
        calibration = _fragments(settings, data, workspace).fragments("train") if member.int8 else None
        network = load_classifier(trained, member.kept_by)
        export_classifier(network, folder / file, settings.fourth_channel.input_px, calibration)

    stage = workspace.stage("member", trained.name, file)
    stage.once(export)
    return stage.folder / file


def train_ensemble(settings: RunSettings, data: LabelledSet, workspace: Workspace) -> Ensemble:
    """Train and export each classifier in `fourth_channel.ensemble`, unless cached, and return their ONNX files."""
    plan = settings.fourth_channel
    return tuple(
        MemberFile(_export_member(member, settings, data, workspace), member.window_px, plan.input_px)
        for member in plan.ensemble
    )


def _folds(samples: Sequence[Sample], count: int, seed: int) -> list[set[str]]:
    parents = sorted({sample.parent for sample in samples}, key=lambda parent: fingerprint(seed, "fold", parent))
    return [set(parents[fold::count]) for fold in range(count)]


def train_out_of_fold(settings: RunSettings, data: LabelledSet, workspace: Workspace) -> dict[str, Ensemble]:
    """Train an ensemble of classifiers without each fold of the training photos, for out-of-fold probability maps.

    Returns:
        For each training photo's name, the ensemble that saw neither it nor any other crop of the same original. The
        dict is empty if `fourth_channel.folds` is 1.
    """
    count, train = settings.fourth_channel.folds, data.splits.train
    ensembles: dict[str, Ensemble] = {}
    for fold, parents in enumerate(_folds(train, count, settings.split.seed) if count > 1 else []):
        rest = replace(data.splits, train=tuple(sample for sample in train if sample.parent not in parents))
        without = replace(data, name=f"{data.name} without fold {fold + 1} of {count}", splits=rest)
        ensemble = train_ensemble(settings, without, workspace)
        ensembles |= {sample.name: ensemble for sample in train if sample.parent in parents}
    return ensembles
