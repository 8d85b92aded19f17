"""What the data check reports: its errors, warnings and notes, and a contact sheet of the labels on their photos."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from crackgauge.errors import DataError
from crackgauge.labels.cache import cached, in_threads
from crackgauge.labels.decoding import CRACK, IGNORED
from crackgauge.labels.sample import Sample
from crackgauge.photos.pixels import decode_rgb, encode
from crackgauge.progress import console

_NAMED, _ERRORS_SHOWN = 3, 10


@dataclass
class Findings:
    """Gathers the messages of a data check, so that one run shows every fault.

    Attributes:
        errors: Faults that stop training and scoring.
        warnings: Faults that do not.
        notes: Choices that were made for the user.
        lists_all: Whether messages name every affected file, instead of the first few.
    """

    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    lists_all: bool = False

    def listed(self, names: Sequence[str]) -> str:
        """Join names for a message, shortening a long list unless `lists_all` is set."""
        if len(names) <= _NAMED:
            return ", ".join(names)
        if self.lists_all:
            return "".join(f"\n  {name}" for name in names)
        return f"{', '.join(names[:_NAMED])} and {len(names) - _NAMED} more"

    def settle(self) -> None:
        """Print and clear the notes and warnings, then raise the errors, if any, as one DataError."""
        for line in (*self.notes, *(f"Warning: {warning}" for warning in self.warnings)):
            console.print(line)
        self.notes, self.warnings = [], []
        if self.errors:
            hidden = len(self.errors) - _ERRORS_SHOWN
            more = [f"... and {hidden} more: `crackgauge data check` lists them."] if hidden > 0 else []
            raise DataError("\n".join([*self.errors[:_ERRORS_SHOWN], *more]))


MAX_SHOWN = 40
_COLUMNS, _SIDE_PX, _CAPTION_PX, _GAP_PX = 4, 220, 22, 8
_CLOSE_UP_PX = 110
_COLOURS = {IGNORED: (40, 130, 255), CRACK: (255, 30, 30)}
_CAPTION_LETTERS = 52


def _chosen(samples: Sequence[Sample]) -> list[Sample]:
    """Choose the samples for the contact sheet: those likeliest to be mislabelled, then an even spread of others."""
    by_share = sorted(samples, key=lambda sample: sample.checked.crack_share)
    turned = [sample for sample in samples if sample.checked.was_turned]
    scores = {sample.name: found.score for sample in samples if (found := sample.checked.alignment)}
    by_fit = sorted(samples, key=lambda sample: scores.get(sample.name, 1))
    spread = [samples[place] for place in np.linspace(0, len(samples) - 1, MAX_SHOWN).astype(int)]
    doubtful = [*by_fit[:6], *by_share[-4:], *by_share[:2], *turned[:4]]
    names = set([*dict.fromkeys(sample.name for sample in (*doubtful, *spread, *samples))][:MAX_SHOWN])
    return [sample for sample in samples if sample.name in names]


def _overview(rgb: np.ndarray, label: np.ndarray) -> np.ndarray:
    scale = _SIDE_PX / max(label.shape)
    size = max(round(label.shape[1] * scale), 1), max(round(label.shape[0] * scale), 1)
    small = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)
    for value, colour in _COLOURS.items():
        if (marked := label == value).any():
            # Any cover at all counts, so that a hairline survives shrinking.
            covered = cv2.resize(marked * np.uint8(255), size, interpolation=cv2.INTER_AREA) > 0
            small[covered] = 0.35 * small[covered] + 0.65 * np.array(colour)
    return small


def _close_up(rgb: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Return a part of the crack at 2x zoom, with the label only outlined so that the crack shows inside it."""
    cracked = np.flatnonzero(label == CRACK)
    middle = np.unravel_index(cracked[len(cracked) // 2], label.shape) if len(cracked) else np.array(label.shape) // 2
    top, left = np.clip(np.array(middle) - _CLOSE_UP_PX // 2, 0, np.maximum(np.array(label.shape) - _CLOSE_UP_PX, 0))
    rgb, label = (
        array[top : top + _CLOSE_UP_PX, left : left + _CLOSE_UP_PX].repeat(2, 0).repeat(2, 1) for array in (rgb, label)
    )
    for value, colour in _COLOURS.items():
        inside = (label == value).astype(np.uint8)
        rgb[cv2.dilate(inside, np.ones((3, 3), np.uint8)) > inside] = colour
    return rgb


def _pictures(sample: Sample) -> str:
    """Draw a sample's contact-sheet cell (overview and close-up) without its caption, as a PNG in base64."""
    rgb, label = sample.read()
    cell = np.full((_SIDE_PX + _CAPTION_PX + _GAP_PX, 2 * _SIDE_PX + 2 + _GAP_PX, 3), 255, np.uint8)
    for right, picture in ((_SIDE_PX, _overview(rgb, label)), (2 * _SIDE_PX + 2, _close_up(rgb, label))):
        cell[_SIDE_PX - picture.shape[0] : _SIDE_PX, right - picture.shape[1] : right] = picture
    return base64.b64encode(encode(cell, ".png")).decode()


def _cell(sample: Sample, cache: Path | None) -> np.ndarray:
    key = "contact sheet", sample.checked.photo_digest, sample.checked.label_digest
    cell = decode_rgb(base64.b64decode(cached(cache, key, lambda: _pictures(sample))), sample.name)
    name = sample.name if len(sample.name) <= _CAPTION_LETTERS else f"...{sample.name[3 - _CAPTION_LETTERS :]}"
    caption = f"{name}   {sample.split or ''}   {sample.checked.crack_share:.2%}"
    # Pillow's own font has no letters beyond ASCII. OpenCV's has, from version 5.
    legible = caption.encode(errors="replace").decode()
    return cv2.putText(cell, legible, (2, _SIDE_PX + 16), cv2.FONT_HERSHEY_SIMPLEX, 0.42, (0, 0, 0), 1, cv2.LINE_AA)


def contact_sheet(samples: Sequence[Sample], cache: Path | None = None) -> np.ndarray:
    """Draw up to 40 checked samples whole and close up, as one RGB picture. Cracks are red, ignored pixels blue."""
    cells = list(in_threads(partial(_cell, cache=cache), _chosen(samples), "Drawing the contact sheet"))
    columns = min(len(cells), _COLUMNS)
    cells += [np.full_like(cells[0], 255)] * (-len(cells) % columns)
    sheet = np.vstack([np.hstack(cells[start : start + columns]) for start in range(0, len(cells), columns)])
    return np.pad(sheet, ((_GAP_PX, 0), (_GAP_PX, 0), (0, 0)), constant_values=255)
