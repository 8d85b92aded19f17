"""The record of a segmenter's training data, which DataModules report and checkpoints and model bundles store."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from crackgauge.detection.spec import DataCredit


@dataclass(frozen=True)
class Provenance:
    """A record of the photos, data sets and classifiers that a segmenter was trained with.

    Attributes:
        training_photos: A perceptual hash of each photo that it trained or validated on, so that `evaluate` can
            leave those out.
        credits: The name, licence and authors of each data set.
        classifiers: For a four-channel segmenter, the classifiers that make its fourth channel. Each is given by its
            `FOLDER/FILE` name, and the sides of its sliding window and of its input in pixels.
        classifier_files: The ONNX file of each classifier, by that name.
        chooses_threshold: Whether the checkpoint that this was read from takes its threshold from validation.
    """

    training_photos: tuple[str, ...] = ()
    credits: tuple[DataCredit, ...] = ()
    classifiers: tuple[tuple[str, int, int], ...] = ()
    classifier_files: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    chooses_threshold: bool = False

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Provenance":
        """Build a `Provenance` from the plain values that `to_stored` wrote into a checkpoint."""
        return cls(
            tuple(stored.get("training_photos", "").split()),
            tuple(DataCredit(**credit) for credit in stored.get("credits", ())),
            tuple(map(tuple, stored.get("classifiers", ()))),
            chooses_threshold=stored.get("threshold", 0.5) is None,
        )

    @classmethod
    def from_checkpoint(cls, checkpoint: Mapping[str, Any]) -> "Provenance":
        """Read the provenance in a loaded checkpoint, with the classifiers' files."""
        files = {name: file.cpu().numpy().tobytes() for name, file in checkpoint.get("classifier_files", {}).items()}
        stored = checkpoint.get("hyper_parameters", {}).get("provenance") or {}
        return replace(cls.from_stored(stored), classifier_files=files)

    def to_stored(self) -> dict[str, Any]:
        """Return the plain values that a checkpoint holds, without the classifiers' files."""
        return {
            "training_photos": " ".join(self.training_photos),
            "credits": [credit.model_dump() for credit in self.credits],
            "classifiers": list(map(list, self.classifiers)),
        }

    def followed_by(self, later: "Provenance") -> "Provenance":
        """Return the record after further training on the data that `later` describes.

        The photos and data sets of both records are joined. The fourth channel's classifiers are those of `later`.
        """
        return replace(
            later,
            training_photos=tuple(dict.fromkeys(self.training_photos + later.training_photos)),
            credits=tuple(dict.fromkeys(self.credits + later.credits)),
        )

    def with_files_beside(self, checkpoint: Path) -> "Provenance":
        """Return a copy with any classifier ONNX files that the checkpoint lacks, if they are in its runs folder."""
        missing = [name for name, _, _ in self.classifiers if name not in self.classifier_files]
        paths = {name: checkpoint.resolve().parent.parent / name for name in missing}
        found = {name: path.read_bytes() for name, path in paths.items() if path.suffix == ".onnx" and path.is_file()}
        return replace(self, classifier_files={**self.classifier_files, **found})
