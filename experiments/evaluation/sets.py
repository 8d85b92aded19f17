"""Chooses the photos of a labelled set on which models are scored."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from crackgauge import scoring
from crackgauge.datamodules.labelled_sets import LabelledSet
from crackgauge.errors import DataError
from crackgauge.experiments.evaluation.seen_photos import without_seen
from crackgauge.experiments.training.record import PhotoRecord
from crackgauge.labels.public_sets import PUBLIC_SETS
from crackgauge.labels.reading import check_set
from crackgauge.labels.report import Findings
from crackgauge.labels.sample import SPLITS, Sample, content_fingerprint, subset
from crackgauge.labels.settings import LabelSettings, SplitSettings
from crackgauge.labels.splits import Splits, find_structures

ALL = "all"
_LONGEST_NAME = 40


def plain_name(name: str) -> str:
    """Return the name of a set or model in a form that is safe as part of a folder's or an MLflow metric's name."""
    return re.sub(r"[^\w-]", "_", name[:_LONGEST_NAME])


@dataclass(frozen=True)
class PhotosToScore:
    """The labelled photos of one set on which models are scored.

    Attributes:
        name: What tables and messages call the set.
        split: The split that the photos come from, or `all`.
        samples: The photos.
        whole_set: Every photo of the set, in any split.
        structures: The structure (such as a bridge) in each photo, by photo name, if subfolders or a table give it.
        left_out: The number of further photos that are not scored, because the model has seen them in training.
        subset_of: The number of photos in the split, if only some of them were asked for.
    """

    name: str
    split: str
    samples: tuple[Sample, ...]
    whole_set: tuple[Sample, ...] = ()
    structures: Mapping[str, str] = field(default_factory=dict)
    left_out: int = 0
    subset_of: int | None = None

    @classmethod
    def test_split(cls, data: LabelledSet) -> "PhotosToScore":
        """Return the test photos of a set that has been split for training."""
        return cls(data.name, "test", data.splits.test, structures=data.structures)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the photos and their labels."""
        return content_fingerprint(self.samples)

    def only(self, samples: Sequence[Sample]) -> "PhotosToScore":
        """Return the set cut down to some of its photos, which a table will call a subset."""
        if len(samples) == len(self.samples):
            return self
        return replace(self, samples=tuple(samples), subset_of=self.subset_of or len(self.samples))

    def unseen(
        self, hashes: Sequence[str], cache: Path | None = None, trained_on: Sequence[Sample] = ()
    ) -> "PhotosToScore":
        """Return the set without the photos that a model has seen, and print how many those are.

        Args:
            hashes: The perceptual hashes of the photos that the model learnt from.
            cache: A folder in which to keep the search for overlapping views.
            trained_on: Those photos themselves, if they are at hand, so that crops of them are recognised too.
        """
        kept = without_seen(self.samples, hashes, (*self.whole_set, *trained_on), cache, self.name)
        return replace(self, samples=kept, left_out=self.left_out + len(self.samples) - len(kept))

    def record_fields(self, counts: Sequence[Mapping[str, int]], by_threshold: np.ndarray) -> dict[str, Any]:
        """Return the fields of a `ScoreRecord` that describe these photos and a model's errors on each.

        Args:
            counts: Each photo's `scoring.photo_counts`.
            by_threshold: A stack of each photo's `scoring.threshold_counts`.
        """
        data = LabelledSet(self.name, Splits((), (), self.samples), structures=self.structures)
        best = scoring.best_threshold_index(by_threshold)
        photos = tuple(
            PhotoRecord(
                name=sample.name,
                group=group,
                counts=dict(photo),
                best_f1=scoring.f1_by_threshold(rows).max(),
                ods_counts=dict(zip(scoring.THRESHOLD_COUNTS, rows[best].tolist(), strict=True)),
            )
            for sample, group, photo, rows in zip(
                self.samples, data.groups(self.samples), counts, by_threshold, strict=True
            )
        )
        return {
            "data": self.name,
            "test_fingerprint": self.fingerprint,
            "photos": photos,
            "left_out": self.left_out,
            "subset_of": self.subset_of,
            "has_one_structure": data.are_one_structure(self.samples),
            "curve": dict(zip(scoring.THRESHOLD_COUNTS, by_threshold.sum(axis=0).T.tolist(), strict=True)),
        }


def read_photos(
    data: str, labels: LabelSettings, cache: Path | None, split: str | None = None, max_photos: int | None = None
) -> PhotosToScore:
    """Read a set for scoring alone, so that it needs no training split.

    Args:
        data: A public set's name, or a folder, which is checked first.
        labels: How to read a folder's labels.
        cache: A folder in which to keep the check's results.
        split: `train`, `val`, `test` or `all`. The default is the set's own test split, or else every photo.
        max_photos: Limits the photos to a seeded subset.
    """
    name, structures = data, None
    if data in PUBLIC_SETS:
        samples = PUBLIC_SETS[data].read()
    else:
        checked = check_set(data, labels, SplitSettings(), cache, findings := Findings())
        findings.settle()
        name, samples = checked.name, checked.samples
        structures = find_structures(samples, checked.groups, "auto")
    present = [known for known in SPLITS if any(sample.split == known for sample in samples)]
    split = split.lower() if split else "test" if "test" in present else ALL
    if split not in (*present, ALL):
        raise DataError(f"{name} has no split {split!r}. --split takes {', '.join([*present, ALL])}.")
    chosen = tuple(sample for sample in samples if split in (ALL, sample.split))
    photos = PhotosToScore(name, split, chosen, tuple(samples), structures.names if structures else {})
    return photos.only(subset(chosen, max_photos, seed=0))
