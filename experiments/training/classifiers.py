"""Paper 2's first half: fragments, classifiers, and the ensemble that they form."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from crackgauge.datamodules.four_channel import Ensemble, MemberFile
from crackgauge.datamodules.fragments import FragmentDataModule, cut_fragments
from crackgauge.errors import DataError
from crackgauge.experiments.code_fingerprint import code_fingerprint
from crackgauge.experiments.settings import EnsembleMember, RunSettings
from crackgauge.experiments.tracking import TrackedRun, log_once
from crackgauge.experiments.training.data import LabelledSet
from crackgauge.experiments.training.fitting import Fit, checkpoint_path, fit_once, read_checkpoint
from crackgauge.labels.sample import Sample
from crackgauge.lightning_modules.classification import ClassificationModule
from crackgauge.lightning_modules.onnx_export import export_onnx, quantise
from crackgauge.progress import console
from crackgauge.storage import fingerprint
from crackgauge.workspace import Workspace

KEPT_BY = ("loss", "f1")
_CALIBRATION_FRAGMENTS = 256


def _fragment_folder(settings: RunSettings, data: LabelledSet, workspace: Workspace) -> Path:
    plan = settings.fourth_channel
    cutting = plan.fragment_sizes_px, plan.min_crack_share, plan.input_px, settings.split.seed

    def cut(folder: Path) -> dict[str, list[int]]:
        sizes = {}
        for split in ("train", "val"):
            fragments = cut_fragments(data.splits[split], *cutting)
            fragments.save(folder / f"{split}.npz")
            sizes[split] = np.unique(fragments.size_px).tolist()
        return sizes

    stage = workspace.stage("fragments", data.fingerprint, cutting, code_fingerprint([cut_fragments]))
    sizes = stage.once(cut)
    missing = sorted({member.window_px for member in plan.ensemble} - set(sizes["train"]))
    if missing or not sizes["val"]:
        lack = (
            f"training photos give no pair of fragments of {missing} px"
            if missing
            else "validation photos give no fragments"
        )
        raise DataError(
            f"The {lack}: "
            f"one needs {plan.min_crack_share:.0%} crack pixels, the other none. "
            "Lower fourth_channel.min_crack_share, or change fourth_channel.ensemble."
        )
    return stage.folder


def train_classifier(name: str, settings: RunSettings, data: LabelledSet, workspace: Workspace) -> Path:
    """The folder with its checkpoints, one for each of `KEPT_BY`. Its name is the run's key in MLflow."""
    plan, pretrained = settings.fourth_channel, settings.starts_pretrained(name)
    fragments = _fragment_folder(settings, data, workspace)
    parameters = plan.model_dump(mode="json", exclude={"ensemble", "folds"}) | {
        "model": name,
        "started_pretrained": pretrained,
        "data": data.name,
        "data_fingerprint": data.fingerprint,
        **settings.model_dump(include={"seed", "budget", "precision"}),
    }
    code = code_fingerprint([ClassificationModule, FragmentDataModule, fit_once])
    stage = workspace.stage(name, fragments.name, parameters, code)

    def train(run: TrackedRun) -> None:
        console.print(f"Training the classifier {name}")
        channels_last = settings.precision != "32-true"
        module = partial(ClassificationModule, name, pretrained, plan.optimiser.model_dump(), channels_last)
        datamodule = FragmentDataModule(fragments, plan.batch_size, plan.steps_per_epoch, settings.seed)
        fit_once(Fit(module, datamodule, plan, KEPT_BY, ("loss",), settings, stage.folder, run))
        for kept_by in KEPT_BY:
            checkpoint = read_checkpoint(stage.folder, kept_by)
            run.log_scores(checkpoint["val_scores"] | {"epoch": checkpoint["epoch"] + 1}, f"val_by_{kept_by}/")

    log_once(workspace, stage, train, name=name, kind="classifier", parameters=parameters, data=data.description)
    return stage.folder


def load_classifier(folder: Path, kept_by: str) -> torch.nn.Module:
    path = checkpoint_path(folder, kept_by)
    return ClassificationModule.load_from_checkpoint(path, "cpu", pretrained=False, channels_last=False).network.eval()


def _export_member(member: EnsembleMember, settings: RunSettings, data: LabelledSet, workspace: Workspace) -> Path:
    plan, kept_by = settings.fourth_channel, member.kept_by
    trained = train_classifier(member.classifier, settings, data, workspace)
    file = f"{member.classifier}-by-{kept_by}{'-int8' * member.int8}.onnx"

    def export(folder: Path) -> None:
        example = torch.zeros(1, 3, plan.input_px, plan.input_px)
        export_onnx(load_classifier(trained, kept_by), example, folder / file, dynamic_size=False)
        if member.int8:
            fragments = FragmentDataModule(_fragment_folder(settings, data, workspace), 1).fragments("train")
            chosen = np.random.default_rng(0).integers(len(fragments), size=(_CALIBRATION_FRAGMENTS // 32, 32))
            quantise(
                folder / file, folder / file, (np.stack([fragments[index][0] for index in batch]) for batch in chosen)
            )

    stage = workspace.stage("member", trained.name, file, code_fingerprint([export_onnx, quantise]))
    stage.once(export)
    return stage.folder / file


def train_ensemble(settings: RunSettings, data: LabelledSet, workspace: Workspace) -> Ensemble:
    plan = settings.fourth_channel
    return tuple(
        MemberFile(_export_member(member, settings, data, workspace), member.window_px, plan.input_px)
        for member in plan.ensemble
    )


def _folds(samples: Sequence[Sample], count: int, seed: int) -> list[set[str]]:
    parents = sorted({sample.parent for sample in samples}, key=lambda parent: fingerprint(seed, "fold", parent))
    return [set(parents[fold::count]) for fold in range(count)]


def train_out_of_fold(settings: RunSettings, data: LabelledSet, workspace: Workspace) -> dict[str, Ensemble]:
    """For each training photo, an ensemble that never saw its parent; nothing where there is one fold."""
    count, train = settings.fourth_channel.folds, data.splits.train
    ensembles: dict[str, Ensemble] = {}
    for fold, parents in enumerate(_folds(train, count, settings.split.seed) if count > 1 else []):
        rest = replace(data.splits, train=tuple(sample for sample in train if sample.parent not in parents))
        without = replace(data, name=f"{data.name} without fold {fold + 1} of {count}", splits=rest)
        ensemble = train_ensemble(settings, without, workspace)
        ensembles |= {sample.name: ensemble for sample in train if sample.parent in parents}
    return ensembles
