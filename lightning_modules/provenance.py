"""What a segmenter has learnt from. DataModules report it, checkpoints carry it, and bundles publish it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from crackgauge.detection.spec import DataCredit


@dataclass(frozen=True)
class Provenance:
    """The data behind a segmenter's weights.

    Attributes:
        training_photos: A perceptual hash of each photo that it trained or validated on, so that `evaluate` can
            leave those out.
        credits: The name, licence and authors of each data set.
        classifiers: With four channels, each classifier's `STAGE/FILE` name, and its window and input in pixels.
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
        """Read the plain values that `to_stored` gives."""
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
        """Return the provenance after further training on `later`, whose classifiers replace the present ones."""
        return replace(
            later,
            training_photos=tuple(dict.fromkeys(self.training_photos + later.training_photos)),
            credits=tuple(dict.fromkeys(self.credits + later.credits)),
        )

    def with_files_beside(self, checkpoint: Path) -> "Provenance":
        """Add the classifiers' files that a checkpoint lacks, if they lie in other stages of its runs folder."""
        missing = [name for name, _, _ in self.classifiers if name not in self.classifier_files]
        paths = {name: checkpoint.resolve().parent.parent / name for name in missing}
        found = {name: path.read_bytes() for name, path in paths.items() if path.suffix == ".onnx" and path.is_file()}
        return replace(self, classifier_files={**self.classifier_files, **found})
