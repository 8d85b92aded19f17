"""Draws precision-recall curves as SVG, which needs no plotting library."""

from collections.abc import Mapping, Sequence
from html import escape

import numpy as np

from crackgauge import scoring
from crackgauge.experiments.training.record import ScoreRecord

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES = ("none", "6 3", "2 2")
_SIDE, _LEFT, _TOP, _RIGHT, _BOTTOM, _LINE = 240, 46, 28, 16, 44, 18
_PANELS_A_ROW, _LETTER = 4, 6.6
Panels = Mapping[str, Mapping[str, Sequence[ScoreRecord]]]  # by set, then by model: one record for each run


def curve(records: Sequence[ScoreRecord], is_tolerant: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return precision and recall at each of `scoring.THRESHOLDS`, from the pixels of all the records pooled.

    Precision is NaN at a threshold above which nothing is predicted.
    """
    counts = np.sum([[record.curve[name] for name in scoring.THRESHOLD_COUNTS] for record in records], axis=0)
    return scoring.precision_and_recall(counts.T, is_tolerant)


def _text(x: float, y: float, text: str, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" {more}>{escape(" ".join(text.split()))}</text>'


def _line(xs: Sequence[float] | np.ndarray, ys: Sequence[float] | np.ndarray, style: str) -> str:
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True) if np.isfinite(x + y))
    return f'<polyline points="{points}" fill="none" {style}/>'


def _style(index: int) -> str:
    turn, colour = divmod(index, len(_COLOURS))
    return f'stroke="{_COLOURS[colour]}" stroke-width="1.8" stroke-dasharray="{_DASHES[turn % len(_DASHES)]}"'


def _panel(title: str, models: Mapping[str, Sequence[ScoreRecord]], order: Sequence[str]) -> list[str]:
    parts = [
        _text(_SIDE / 2, -10, title, more='font-weight="bold"'),
        _text(_SIDE / 2, _SIDE + 32, "Recall"),
        _text(-_SIDE / 2, -32, "Precision", more='transform="rotate(-90)"'),
    ]
    for share in np.linspace(0, 1, 6):
        at, ends, grey = share * _SIDE, (0, _SIDE), 'stroke="#e3e3e3"'
        parts += [_line((at, at), ends, grey), _line(ends, (at, at), grey)]
        parts += [_text(at, _SIDE + 15, f"{share:.1f}"), _text(-5, _SIDE - at + 4, f"{share:.1f}", "end")]
    parts.append(f'<rect width="{_SIDE}" height="{_SIDE}" fill="none" stroke="#777"/>')
    for label, records in models.items():
        index, (precision, recall) = order.index(label), curve(records)
        parts.append(_line(recall * _SIDE, (1 - precision) * _SIDE, _style(index)))
        used = scoring.pixel_scores(scoring.pool(photo.counts for record in records for photo in record.photos))
        x, y, colour = used["recall"] * _SIDE, (1 - used["precision"]) * _SIDE, _COLOURS[index % len(_COLOURS)]
        parts.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3.5" fill="{colour}" stroke="white"/>')
    return parts


def draw_curves(panels: Panels) -> str:
    """Return an SVG with a panel for each set, and in it a curve for each model with a dot at the threshold it used."""
    order = list(dict.fromkeys(label for models in panels.values() for label in models))
    across, step_x, step_y = min(len(panels), _PANELS_A_ROW), _LEFT + _SIDE + _RIGHT, _TOP + _SIDE + _BOTTOM
    parts = []
    for place, (title, models) in enumerate(panels.items()):
        row, column = divmod(place, across)
        corner = f"translate({column * step_x + _LEFT},{row * step_y + _TOP})"
        parts += [f'<g transform="{corner}">', *_panel(title, models, order), "</g>"]
    entry = round(max(map(len, order)) * _LETTER) + 50
    width, top = max(across * step_x, _LEFT + entry), -(-len(panels) // across) * step_y
    for index, label in enumerate(order):
        row, column = divmod(index, (width - _LEFT) // entry)
        x, y = _LEFT + column * entry, top + row * _LINE + 8
        parts += [_line((x, x + 22), (y, y), _style(index)), _text(x + 28, y + 4, label, "start")]
    size = f'width="{width}" height="{y + _LINE}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {width} {y + _LINE}"'
    background = f'<title>Precision-recall curves</title><rect {size} fill="white"/>'
    return "\n".join([f'{opening} font-family="sans-serif" font-size="12">', background, *parts, "</svg>\n"])
