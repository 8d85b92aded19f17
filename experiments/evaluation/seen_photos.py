"""The photos that a model trained or validated on, which no score of it may count."""

import gzip
from collections.abc import Sequence
from pathlib import Path

from crackgauge.detection.bundle import Bundle
from crackgauge.errors import DataError
from crackgauge.experiments.export.bundles import intact_file
from crackgauge.labels.duplicates import leaked
from crackgauge.labels.sample import Sample
from crackgauge.progress import console


def training_hashes(bundle: Bundle) -> list[str]:
    """Return the perceptual hashes of the photos that a bundle, or any that it started from, has learnt from."""
    if bundle.spec.training_photos is None:
        return []
    return gzip.decompress(intact_file(bundle, bundle.spec.training_photos).read_bytes()).decode().split()


def without_seen(
    samples: Sequence[Sample],
    hashes: Sequence[str],
    whole_set: Sequence[Sample] = (),
    cache: Path | None = None,
    name: str = "",
) -> tuple[Sample, ...]:
    """Return the samples that a model has not seen, and print how many were left out.

    Args:
        samples: The photos that are to be scored.
        hashes: The perceptual hashes of the photos that the model learnt from.
        whole_set: All photos of the samples' set. A sample that overlaps a seen one among these is left out too.
        cache: A folder in which to keep the search for such overlaps.
        name: The name of the set, for messages.
    """
    seen = leaked(samples, whole_set, hashes, cache)
    unseen = tuple(sample for sample, is_seen in zip(samples, seen, strict=True) if not is_seen)
    of_set = f" of {name}" if name else ""
    if not unseen:
        raise DataError(
            f"The model trained or validated on all {len(samples)} photo(s){of_set} that were to be scored, or on "
            "copies of them, so any score would flatter it. Label photos that it has not seen."
        )
    if left_out := len(samples) - len(unseen):
        console.print(f"Left out {left_out} of {len(samples)} photos{of_set}: the model trained or validated on them.")
    return unseen
