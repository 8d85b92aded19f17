"""The DataModule for four-channel photos: RGB, and a map of crack probability from sliding-window classifiers.

The method is that of paper 2 in docs/reproducing.md.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader
from typing_extensions import override

from crackgauge.datamodules.base import DATA_VERSION
from crackgauge.datamodules.fragments import FragmentDataModule, Fragments
from crackgauge.datamodules.labelled_sets import LabelledSet
from crackgauge.datamodules.segmentation import SegmentationDataModule
from crackgauge.detection.bundle import Bundle
from crackgauge.detection.probability_map import Member, with_probability_map
from crackgauge.detection.runtime import OnnxFunction
from crackgauge.detection.spec import Normalisation
from crackgauge.errors import SettingsError
from crackgauge.labels.decoding import stored_label
from crackgauge.labels.sample import SPLITS, Sample
from crackgauge.lightning_modules.classification import ClassificationModule
from crackgauge.lightning_modules.networks import CLASSIFIERS
from crackgauge.lightning_modules.provenance import Provenance
from crackgauge.photos.pixels import write_image
from crackgauge.progress import track
from crackgauge.storage import fingerprint, fingerprint_bytes, fingerprint_file, write_bytes
from crackgauge.workspace import Stage

_CALIBRATION_BATCHES = (8, 32)
_TRAINING = {"name": "adamw", "learning_rate": 1.5e-3, "weight_decay": 0.01, "schedule": "cosine"}


@dataclass(frozen=True)
class MemberFile:
    """One classifier, at one window size, of the ensemble that makes the map of crack probability.

    Attributes:
        path: The classifier's ONNX file, in a cache folder whose name is a hash of what it was made from.
        window_px: The side of the window that slides over the photo.
        input_px: The side to which each window is resized for the classifier.
    """

    path: Path
    window_px: int
    input_px: int

    @property
    def name(self) -> str:
        """The ONNX file's path as `FOLDER/FILE`, which identifies the classifier even if the runs folder is moved."""
        return f"{self.path.parent.name}/{self.path.name}"


Ensemble = tuple[MemberFile, ...]


def load_ensemble(ensemble: Ensemble) -> list[Member]:
    """Load each classifier of an ensemble from its ONNX file, ready for `with_probability_map`."""
    return [Member(OnnxFunction(member.path), member.window_px, member.input_px) for member in ensemble]


def export_classifier(network: nn.Module, path: Path, input_px: int, calibration: Fragments | None = None) -> None:
    """Write a classifier of `input_px` squares as ONNX: int8 if `calibration` gives example squares, else fp32."""
    from crackgauge.lightning_modules.onnx_export import export_onnx, quantise  # ONNX is slow to import

    export_onnx(network, torch.zeros(1, 3, input_px, input_px), path, dynamic_size=False)
    if calibration:
        chosen = np.random.default_rng(0).integers(len(calibration), size=_CALIBRATION_BATCHES)
        quantise(path, path, (np.stack([calibration[index][0] for index in batch]) for batch in chosen))


class FourChannelDataModule(SegmentationDataModule):
    """Loads photos with a map of crack probability as a fourth channel, for `SegmentationModule(channels=4)`.

    Classifiers make the map by sliding a window over the photo, as in paper 2 of docs/reproducing.md. Each photo is
    written once, as an RGBA PNG under `folder`. The classifiers are stored in the module's checkpoints and exported
    model bundles, so those take ordinary RGB photos.

    Args:
        data: A folder of labelled photos, a public set's name such as `deepcrack`, or None for rendered photos.
        classifiers: One classifier or a list of them. Each is a `ClassificationModule` or its checkpoint, an
            `nn.Module`, an ONNX file, a four-channel bundle's folder, or a name such as `mobilenetv2`, which is then
            trained on the training photos. `(classifier, window_px)` uses one at that window size alone. None
            trains a MobileNetV2.
        batch_size: The size of a training batch over all devices together.
        windows_px: The sides of the sliding windows with which each classifier is run, in pixels.
        input_px: The side to which a window is resized. It must equal the input size that the classifiers trained on.
        classifier_steps: The number of batches on which a named classifier is trained.
        pretrained: Whether a named classifier starts from ImageNet weights.
        options: Any other argument of `SegmentationDataModule`.

    Attributes:
        out_of_fold: Maps a training photo's name to an ensemble that was not trained on that photo, and makes its map
            in place of `classifiers`.
    """

    def __init__(
        self,
        data: str | Path | LabelledSet | None = None,
        classifiers: Any = None,
        batch_size: int = 8,
        *,
        windows_px: Sequence[int] = (32, 64, 128),
        input_px: int = 64,
        classifier_steps: int = 200,
        pretrained: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(data, batch_size, **options)
        is_list = isinstance(classifiers, list | tuple) and not _has_window(classifiers)
        self.classifiers = list(classifiers) if is_list else ["mobilenetv2" if classifiers is None else classifiers]
        self.windows_px, self.input_px = tuple(windows_px), input_px
        self.classifier_steps, self.pretrained = classifier_steps, pretrained
        self.out_of_fold: Mapping[str, Ensemble] = {}

    @cached_property
    def ensemble(self) -> Ensemble:
        """The classifiers as ONNX files, one entry for each window size. They are trained or exported on first use."""
        members = tuple(member for classifier in self.classifiers for member in self._members(classifier))
        if not members or any(member.window_px < 2 or member.window_px % 2 for member in members):
            raise SettingsError("The fourth channel needs at least one classifier, and windows of an even size.")
        return members

    def _members(self, given: Any) -> list[MemberFile]:
        classifier, windows_px = (given[0], given[1:]) if _has_window(given) else (given, self.windows_px)
        path = Path(classifier) if isinstance(classifier, str | Path) else None
        if isinstance(classifier, MemberFile):
            return [classifier]
        if isinstance(classifier, nn.Module):
            file = self._exported(classifier)
        elif isinstance(classifier, str) and classifier in CLASSIFIERS:
            file = self._trained(classifier)
        elif path and path.is_dir():
            return self._bundled(Bundle(path))
        elif path and path.is_file() and path.suffix == ".onnx":
            file = self._copied(path, "classifier.onnx")
        elif path and path.is_file():
            file = self._exported(ClassificationModule.load_from_checkpoint(path, "cpu"))
        else:
            raise SettingsError(
                f"{classifier!r} is no classifier. Give a ClassificationModule or its checkpoint, an nn.Module, an "
                f"ONNX file, a four-channel bundle's folder, or one of {', '.join(CLASSIFIERS)}."
            )
        return [MemberFile(file, window_px, self.input_px) for window_px in windows_px]

    def _copied(self, source: Path, name: str) -> Path:
        copy = self.workspace.stage("member", fingerprint_file(source)).folder / name
        if not copy.exists():
            write_bytes(copy, source.read_bytes())
        return copy

    def _bundled(self, bundle: Bundle) -> list[MemberFile]:
        if not bundle.members:  # opening them verifies their checksums
            raise SettingsError(f"{bundle.folder} is a three-channel bundle, and holds no classifiers.")
        return [
            MemberFile(self._copied(bundle.folder / entry.file, entry.file), entry.window_px, entry.input_px)
            for entry in bundle.spec.classifiers
        ]

    def _exported(self, classifier: nn.Module) -> Path:
        network = classifier.network if isinstance(classifier, ClassificationModule) else classifier
        weights = [fingerprint_bytes(value.cpu().float().numpy().tobytes()) for value in network.state_dict().values()]
        stage = self.workspace.stage("member", repr(network), weights, self.input_px, DATA_VERSION)
        stage.once(lambda folder: export_classifier(network, folder / "classifier.onnx", self.input_px))
        return stage.folder / "classifier.onnx"

    def _trained(self, name: str) -> Path:
        recipe = self.classifier_steps, self.pretrained, self.input_px, self.seed
        stage = self.workspace.stage("member", name, self.labelled_set.fingerprint, recipe, DATA_VERSION)

        def train(folder: Path) -> None:
            fragments = FragmentDataModule(
                self.labelled_set,
                input_px=self.input_px,
                steps_per_epoch=self.classifier_steps,
                seed=self.seed,
                out=self.workspace.folder,
            )
            with torch.random.fork_rng([]), torch.inference_mode(False), torch.enable_grad():
                torch.default_generator.manual_seed(self.seed)
                module = ClassificationModule(name, self.pretrained, optimisation=_TRAINING)
                _fit(module, fragments, self.trainer.strategy.root_device if self.trainer else torch.device("cpu"))
            calibration = fragments.fragments("train") if name == "mobilenetv2" else None  # int8 suits this one
            export_classifier(module.network, folder / f"{name}.onnx", self.input_px, calibration)

        stage.once(train)
        return stage.folder / f"{name}.onnx"

    @cached_property
    def _maps(self) -> Stage:
        def names(ensemble: Ensemble) -> list[tuple[str, int, int]]:
            return [(member.name, member.window_px, member.input_px) for member in ensemble]

        others = {photo: names(ensemble) for photo, ensemble in self.out_of_fold.items()}
        return self.workspace.stage("maps", self.labelled_set.fingerprint, names(self.ensemble), others, DATA_VERSION)

    @property
    def folder(self) -> Path:
        """The folder with the RGBA PNGs under `images/`, and their labels under `labels/`."""
        return self._maps.folder

    def _path(self, sample: Sample, kind: str) -> Path:
        return self.folder / kind / f"{Path(sample.name).stem[:60]}-{fingerprint(sample.name)[:8]}.png"

    @override
    def prepare_data(self) -> None:
        members, samples = cache(load_ensemble), [sample for split in SPLITS for sample in self.splits[split]]
        with self._maps.locked():
            missing = [sample for sample in samples if not self._path(sample, "images").exists()]
            for sample in track(missing, "Writing RGB + probability PNGs") if missing else ():
                rgb, label = sample.read()
                ensemble = members(self.out_of_fold.get(sample.name, self.ensemble))
                write_image(self._path(sample, "labels"), np.asarray(label))
                write_image(self._path(sample, "images"), with_probability_map(rgb, ensemble, Normalisation()))

    @override
    def samples(self, split: str) -> Sequence[Sample]:
        if not all(self._path(sample, "images").exists() for sample in self.splits[split]):
            self.prepare_data()  # a loader was asked for without a Trainer
        return [
            replace(
                sample,
                photo=self._path(sample, "images"),
                label=self._path(sample, "labels"),
                decode_label=stored_label,
                has_map=True,
                box=None,
                facts=sample.facts and replace(sample.facts, photo_digest=fingerprint(self.folder.name, sample.name)),
            )
            for sample in self.splits[split]
        ]

    @override
    def train_dataloader(self) -> DataLoader:
        module = self.trainer and self.trainer.lightning_module
        if getattr(module, "normalisation", Normalisation()) != Normalisation():
            raise SettingsError(
                "A four-channel model must keep the default normalisation, which its classifiers share."
            )
        return super().train_dataloader()

    @override
    def provenance(self) -> Provenance:
        return replace(
            super().provenance(),
            classifiers=tuple((member.name, member.window_px, member.input_px) for member in self.ensemble),
            classifier_files={member.name: member.path.read_bytes() for member in self.ensemble},
        )


def _has_window(given: Any) -> bool:
    return isinstance(given, list | tuple) and len(given) == 2 and isinstance(given[1], int)


def _fit(module: ClassificationModule, fragments: FragmentDataModule, device: torch.device) -> None:
    """Train a classifier for one epoch in a plain loop. A nested Trainer would join the user's DDP group and hang."""
    plan, loader = module.to(device).optimisation, fragments.train_dataloader()
    optimiser = plan.optimiser(list(module.parameters()), plan.learning_rate, fused=False)
    scheduler = plan.scheduler(optimiser, len(loader), len(loader))
    for batch in track(loader, "Training a classifier", len(loader)):
        optimiser.zero_grad()
        module.losses([part.to(device) for part in batch])[0].mean().backward()
        optimiser.step()
        scheduler.step()
