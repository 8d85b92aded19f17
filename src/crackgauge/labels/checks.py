"""Decodes every photo and label once, and finds the labels that would spoil a run."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from crackgauge.errors import CrackgaugeError
from crackgauge.labels.alignment import LabelFit, measure_alignment
from crackgauge.labels.cache import cached, in_threads
from crackgauge.labels.decoding import CRACK, IGNORED
from crackgauge.labels.duplicates import thumbnail
from crackgauge.labels.report import Findings
from crackgauge.labels.sample import SQUARE_PX, Sample, SampleFacts
from crackgauge.labels.settings import LabelSettings
from crackgauge.photos.folders import natural_key
from crackgauge.storage import fingerprint, fingerprint_bytes

_INVERTED_SET_SHARE, _INVERTED_MASK_SHARE = 0.5, 0.8
_MIN_FIT_SCORE = 0.65  # between the scores of real labels on their own photos and on other photos
_HAIRLINE_PX = 2  # a crack under a narrower label may be too faint to see
_MANY_MISFITS = 10
_THICK_FACTOR, _THICK_MARGIN_PX, _THICK_SET_SHARE = 3, 3, 0.25


@dataclass(frozen=True)
class CheckedSet:
    """A labelled set after the data check.

    Attributes:
        name: The folder's or the public set's name.
        samples: The usable samples, each with its `SampleFacts` and with any split that the user gave it.
        groups: Maps each sample's name to its group in the user's split table, such as splits.csv.
        skipped: The names that the split table says to leave out.
        cache: The folder for stored results, if there is one.
    """

    name: str
    samples: list[Sample]
    groups: dict[str, str]
    skipped: list[str]
    cache: Path | None = None


def _inspect(sample: Sample, photo_digest: str) -> SampleFacts:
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
        measure_alignment(rgb, is_crack),
    )


def inspect_samples(samples: Sequence[Sample], cache: Path | None, findings: Findings) -> list[Sample]:
    """Decode and measure each sample, and return the readable ones with their `facts` filled in.

    Each unreadable sample adds an error to `findings`. With a cache folder, a repeat only hashes the files.
    """

    def check(sample: Sample) -> Sample | str:
        try:
            photo, label = (file and fingerprint_bytes(file.read_bytes()) for file in (sample.photo, sample.label))
            decoder = getattr(sample.decode_label, "__name__", None) or repr(sample.decode_label)
            known = cached(cache, (photo, label, decoder), lambda: asdict(_inspect(sample, str(photo))))
        except CrackgaugeError as error:
            return str(error)
        except OSError as error:
            return f"{sample.name} or its label cannot be read: {error.strerror}."
        alignment = known.pop("alignment")
        return replace(sample, facts=SampleFacts(**known, alignment=alignment and LabelFit(**alignment)))

    results = list(in_threads(check, samples, "Checking photos"))
    findings.errors += [result for result in results if isinstance(result, str)]
    return [result for result in results if isinstance(result, Sample)]


def check_labels(samples: Sequence[Sample], settings: LabelSettings, findings: Findings) -> None:
    """Add messages to `findings` about labels that are rotated, inverted, far too thick, or off their cracks."""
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
    else:
        measured = {sample.name: found for sample in samples if (found := sample.checked.alignment)}
        if not settings.allow_misfits:
            _check_fit(measured, findings)
        _check_thickness({name: found for name, found in measured.items() if found.score >= _MIN_FIT_SCORE}, findings)


def _check_fit(measured: Mapping[str, LabelFit], findings: Findings) -> None:
    """Report labels that lie on no visible crack.

    Such a label may mark a very faint crack, so it is an error only with more evidence: most other labels fit, the
    photo shows a clear crack elsewhere, or the whole set fits badly. Otherwise it gets a note.
    """
    unfit = {name: found for name, found in measured.items() if found.score < _MIN_FIT_SCORE}
    most_fit = len(unfit) <= len(measured) / 2
    is_whole_set = not most_fit and (
        len(unfit) >= _MANY_MISFITS or sum(found.misses_clear_line for found in unfit.values()) > len(measured) / 2
    )
    wrong = [
        name
        for name, found in unfit.items()
        if is_whole_set or (found.label_width_px >= _HAIRLINE_PX and (most_fit or found.misses_clear_line))
    ]
    if wrong:
        findings.errors.append(
            f"{len(wrong)} label(s) do not fit their photos: they lie on no visible crack, as if they were shifted, "
            f"flipped or made for other photos: {findings.listed(wrong)}. Correct them or take them out. If they are "
            "right, add --allow-misfits (for training --set labels.allow_misfits=true)."
        )
    if faint := sorted(unfit.keys() - set(wrong), key=natural_key):
        findings.notes.append(
            f"Under {len(faint)} label(s) the crack is too faint to confirm: {findings.listed(faint)}. "
            "Look at them on the contact sheet."
        )


def _check_thickness(measured: Mapping[str, LabelFit], findings: Findings) -> None:
    thick = {
        name: (found.label_width_px, found.crack_width_px)
        for name, found in measured.items()
        if found.label_width_px > _THICK_FACTOR * found.crack_width_px + _THICK_MARGIN_PX
    }
    if len(thick) > _THICK_SET_SHARE * len(measured):
        label_px, crack_px = np.median(list(thick.values()), axis=0)
        findings.warnings.append(
            f"{len(thick)} label(s) are far thicker than their cracks, typically {label_px:.0f} px on a crack of "
            f"{crack_px:.0f} px: {findings.listed(list(thick))}. A model would learn to draw as thickly, and pixel "
            "scores would mean little. Draw them narrower, or lower --line-px for polylines."
        )
