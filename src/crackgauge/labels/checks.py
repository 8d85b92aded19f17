"""Decodes every photo and label once, and finds what would spoil a run. A repeat only hashes the files."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from crackgauge.errors import CrackgaugeError
from crackgauge.labels.cache import in_threads, remembered
from crackgauge.labels.decoding import CRACK, IGNORED
from crackgauge.labels.duplicates import thumbnail
from crackgauge.labels.report import Findings
from crackgauge.labels.sample import SQUARE_PX, Sample, SampleFacts
from crackgauge.storage import fingerprint, fingerprint_bytes

_INVERTED_SET_SHARE, _INVERTED_MASK_SHARE = 0.5, 0.8


@dataclass(frozen=True)
class CheckedSet:
    name: str
    samples: list[Sample]  # each with its facts, and with the split that the user gave it
    groups: dict[str, str]  # from the split table, by the sample's name
    skipped: list[str]  # as that table asks


def _look_at(sample: Sample, photo_digest: str) -> SampleFacts:
    rgb, label, was_turned = sample.read_whole()
    is_crack, (height_px, width_px) = label == CRACK, label.shape
    crack_px = [
        [int(np.count_nonzero(row[:, left : left + SQUARE_PX])) for left in range(0, width_px, SQUARE_PX)]
        for row in np.split(is_crack, range(SQUARE_PX, height_px, SQUARE_PX))
    ]
    return SampleFacts(
        photo_digest,
        fingerprint(label.shape, fingerprint_bytes(label.tobytes())),
        height_px,
        width_px,
        crack_px,
        int(np.count_nonzero(label == IGNORED)),
        was_turned,
        thumbnail(rgb).tobytes().hex(),
    )


def with_facts(samples: Sequence[Sample], cache: Path | None, findings: Findings) -> list[Sample]:
    """Those that can be read. The others become errors."""

    def check(sample: Sample) -> Sample | str:
        try:
            photo, label = (file and fingerprint_bytes(file.read_bytes()) for file in (sample.photo, sample.label))
            decoder = getattr(sample.decode_label, "__name__", None) or repr(sample.decode_label)
            known = remembered(cache, (photo, label, decoder), lambda: asdict(_look_at(sample, str(photo))))
        except CrackgaugeError as error:
            return str(error)
        except OSError as error:
            return f"{sample.name} or its label cannot be read: {error.strerror}."
        return replace(sample, facts=SampleFacts(**known))

    results = list(in_threads(check, samples, "Checking photos"))
    findings.errors += [result for result in results if isinstance(result, str)]
    return [result for result in results if isinstance(result, Sample)]


def judge_labels(samples: Sequence[Sample], findings: Findings) -> None:
    if turned := [sample.name for sample in samples if sample.checked.was_turned]:
        findings.notes.append(
            f"{len(turned)} label(s) were drawn on a photo before its EXIF turn, and are turned with it: "
            f"{findings.listed(turned)}."
        )
    shares = {sample.name: sample.checked.crack_share for sample in samples}
    if shares and (usual := np.median(list(shares.values()))) > _INVERTED_SET_SHARE:
        findings.errors.append(
            f"The labels call {usual:.0%} of a photo crack, so they look inverted. If cracks are black, "
            "add --crack-class 0 (for training --set labels.crack=0)."
        )
    elif inverted := [name for name, share in shares.items() if share > _INVERTED_MASK_SHARE]:
        findings.errors.append(
            f"{len(inverted)} label(s) call nearly all of their photo crack, so they look inverted: "
            f"{findings.listed(inverted)}. Invert them, or take them out."
        )
