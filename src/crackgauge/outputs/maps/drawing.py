"""Draws a face as SVG: its mosaic, its cracks by width class, their labels, a scale bar and a legend.

The drawing has no styles or scripts, so it looks the same in the report, on the review page and as a file.
"""

from base64 import b64encode
from collections.abc import Collection, Iterator, Sequence
from html import escape
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from crackgauge.maps.results import FaceMap, MapCrack, MapDefect
from crackgauge.outputs.maps.layout import (
    CANDIDATE_COLOUR,
    DEFECT_COLOUR,
    Classes,
    LabelPlacer,
    by_importance,
    label_text,
    width_label,
)
from crackgauge.outputs.scale_bar import round_length
from crackgauge.outputs.wording import DEFECT_WORDS, length_text
from crackgauge.photos.pixels import encode

_LETTER, _LETTER_WIDTH, _ROW = 11, 6.4, 17  # in the drawing's units
_INK, _DASHES = "#14181e", "4 3"
_THINNEST, _THICKEST = 1.5, 3.2
_TALLEST = 1.1  # times the drawing's width
_AREA_A_LABEL = 12_000  # more labels would hide the cracks
_CANDIDATES = 6  # only the greatest are labelled
_MOSAIC_PX_A_UNIT, _MOSAIC_QUALITY = 2.5, 70


def face_svg(
    face: FaceMap,
    folder: Path,
    mosaic_bytes: int = 250_000,
    mosaic_url: str | None = None,
    width: int = 720,
    shown: Collection[str] | None = None,
    height: int | None = None,
) -> str:
    """Return the drawing of a face, as one SVG element.

    Each crack is a group of the class `map-crack`, with its id in `data-crack`. On it, and on each of its stretches,
    `data-photo`, `data-photo-crack`, `data-x` and `data-y` lead to the photo that shows it best.

    Args:
        face: The face.
        folder: The results folder, which holds the face's mosaic.
        mosaic_bytes: The most that the embedded mosaic may weigh. With 0 it is left out.
        mosaic_url: The address of the mosaic, which is then linked instead of embedded.
        width: The drawing's width, in units of which a letter is 11 high. About 400 suits a print that is 9 cm wide.
        shown: The ids of the cracks and candidates to draw. The default is all.
        height: The greatest height of the picture above the legend, in the same units.
    """
    zoom = min(width / face.size_px[0], (height or _TALLEST * width) / face.size_px[1])
    picture_width, picture_height = (side * zoom for side in face.size_px)
    shift = np.array([(width - picture_width) / 2, 0])
    cracks = by_importance([crack for crack in face.all_cracks if shown is None or crack.id in shown])
    pen = _Pen(face, zoom, shift)

    parts = [_tag("title", escape(f"Crack map of {face.name}"))]
    url = mosaic_url or _embedded(folder, face, mosaic_bytes, max(picture_width, picture_height))
    if url and face.mosaic:
        box = {"x": shift[0], "width": picture_width, "height": picture_height}
        parts.append(_tag("image", href=url, preserveAspectRatio="none", opacity=0.6, class_="map-mosaic", **box))
    for photo, outline in zip(face.photos, face.outlines, strict=True):
        style = {"stroke": "#6b7280", "stroke_width": 0.5, "stroke_opacity": 0.45}
        parts.append(_tag("path", d=pen.path(outline) + "z", class_="map-photo", data_photo=photo, **style))
    parts += (pen.defect(number, defect) for number, defect in enumerate(face.defects, 1))

    placer = LabelPlacer((width, picture_height), _LETTER, [pen.at(line) for each in cracks for line in each.branches])
    most = min(
        int(width * picture_height / _AREA_A_LABEL) + 2, sum(not each.candidate for each in cracks) + _CANDIDATES
    )
    labels = [pen.label(crack, placer) for crack in cracks[:most]]
    halo = "".join(pen.path(line) for crack in cracks if not crack.candidate for line in crack.branches)
    parts.append(_tag("path", d=halo, stroke="#fff", stroke_width=4, stroke_opacity=0.55, class_="map-halo"))
    parts += (pen.crack(crack) for crack in reversed(cracks))
    parts += labels

    legend, bottom = _legend(face, pen, cracks, width, picture_height + _ROW)
    return _tag(
        "svg",
        "".join([*parts, legend]),
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {width} {bottom:.0f}",
        class_="face-map",
        role="img",
        data_face=face.name,
        fill="none",
        stroke_linecap="round",
        stroke_linejoin="round",
        font_family="Helvetica, Arial, sans-serif",
        font_size=_LETTER,
    )


def _tag(name: str, content: str = "", /, **attributes: Any) -> str:
    """Return an element around `content`, which is markup. The attributes' values are escaped, and None is left out."""
    texts = {key: f"{value:.6g}" if isinstance(value, float) else value for key, value in attributes.items()}
    written = (
        f' {key.strip("_").replace("_", "-")}="{escape(str(text))}"' for key, text in texts.items() if text is not None
    )
    return f"<{name}{''.join(written)}>{content}</{name}>"


def _text(text: str, x: float, y: float, **attributes: Any) -> str:
    return _tag("text", escape(text), x=round(x, 1), y=round(y, 1), **{"fill": _INK} | attributes)


def _embedded(folder: Path, face: FaceMap, most_bytes: int, longest: float) -> str | None:
    """Return the face's mosaic as a data URL, shrunk until its JPEG fits into `most_bytes`."""
    if not most_bytes or not face.mosaic or not (path := folder / face.mosaic).is_file():
        return None
    if (bgr := cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)) is None:
        return None
    factor = min(_MOSAIC_PX_A_UNIT * longest / max(bgr.shape), 1)
    while min(bgr.shape[:2]) * factor >= 8:
        small = cv2.resize(bgr, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
        if len(jpeg := encode(small[..., ::-1], ".jpg", _MOSAIC_QUALITY)) <= most_bytes:
            return f"data:image/jpeg;base64,{b64encode(jpeg).decode()}"
        factor *= 0.95 * (most_bytes / len(jpeg)) ** 0.5
    return None


class _Pen:
    """Draws the things of one face, at `zoom` units of the drawing for each of the face's pixels."""

    def __init__(self, face: FaceMap, zoom: float, shift: np.ndarray) -> None:
        self.face, self.zoom, self._shift, self.classes = face, zoom, shift, Classes(face)
        thicknesses = np.linspace(_THINNEST, _THICKEST, len(self.classes.rows)).round(2).tolist()
        self.styles = [
            {"stroke": colour, "stroke_width": thickness}
            for colour, thickness in zip(self.classes.colours, thicknesses, strict=True)
        ]

    def at(self, points: Any) -> np.ndarray:
        return np.asarray(points) * self.zoom + self._shift

    def path(self, points: np.ndarray) -> str:
        # The page zooms in, so the line keeps all that shows at ten times the size.
        kept = cv2.approxPolyDP(self.at(points).astype(np.float32), max(0.05, 0.4 * self.zoom), False)[:, 0]
        return "M" + " ".join(f"{x:.2f} {y:.2f}" for x, y in (kept if len(kept) > 1 else self.at(points)).tolist())

    def crack(self, crack: MapCrack) -> str:
        stretches = [
            _tag(
                "path",
                d=self.path(each.points),
                **_leading_to(each.source.photo, each.source.crack_id, each.at),
                **({} if crack.candidate else self.styles[each.width_class]),
            )
            for each in self.classes.stretches(crack, by_photo=True)
        ]
        unit, first = self.face.unit, crack.sources[0]
        length = getattr(crack, f"length_{unit}")
        words = [
            width_label(self.face, crack),
            length_text(length, unit) if self.face.is_flat else None,
            "candidate" if crack.candidate else crack.grade,
        ]
        dashed = {
            "stroke": CANDIDATE_COLOUR,
            "stroke_width": 1.1,
            "stroke_dasharray": _DASHES,
            "stroke_linecap": "butt",
        }
        return _tag(
            "g",
            _tag("title", escape(f"{crack.label}: {', '.join(filter(None, words))}")) + "".join(stretches),
            class_="map-crack" + " candidate" * crack.candidate,
            data_crack=crack.id,
            data_width=crack.graded_width_mm or crack.width_max_px,
            data_length=length,
            **_leading_to(first.photo, first.crack_id, first.at),
            **(dashed if crack.candidate else {}),
        )

    def label(self, crack: MapCrack, placer: LabelPlacer) -> str:
        """Return a crack's label, with a leader to its widest point, or nothing if there is no room for it."""
        name, figure = label_text(self.face, crack, has_unit=crack.unit != self.classes.unit)
        figure *= not crack.candidate
        size, (x, y) = (len(name + figure) * _LETTER_WIDTH + 3, _LETTER + 2.0), self.at(crack.width_max_at).tolist()
        if not (place := placer.place((x, y), size)):
            return ""
        (left, top), (foot_x, foot_y) = (point.round(1).tolist() for point in place)
        text = _tag("tspan", escape(name), font_weight="bold") + escape(figure)
        parts = (
            _tag("path", d=f"M{x:.1f} {y:.1f} {foot_x} {foot_y}", stroke=_INK, stroke_width=0.6),
            _tag("circle", cx=round(x, 2), cy=round(y, 2), r=1.3, fill=_INK),
            _tag("rect", x=left, y=top, width=size[0], height=size[1], rx=2, fill="#fff", fill_opacity=0.88),
            _tag("text", text, x=left + size[0] / 2, y=top + _LETTER - 0.6, fill=_INK, text_anchor="middle"),
        )
        first = crack.sources[0]
        links = _leading_to(first.photo, first.crack_id, first.at)
        return _tag("g", "".join(parts), class_="map-label", data_crack=crack.id, **links)

    def defect(self, number: int, defect: MapDefect) -> str:
        style = {"fill": DEFECT_COLOUR, "fill_opacity": 0.25, "stroke": DEFECT_COLOUR, "stroke_width": 1}
        x, y = self.at(defect.polygon.mean(axis=0)).tolist()
        parts = (
            _tag("title", f"D{number}: {DEFECT_WORDS[defect.kind]}"),
            _tag("path", d=self.path(defect.polygon) + "z", **style),
            _text(f"D{number}", x, y + _LETTER / 3, text_anchor="middle", font_weight="bold"),
        )
        return _tag("g", "".join(parts), class_="map-defect", data_photo=defect.photo)


def _leading_to(photo: str, crack_id: int, at: Sequence[float]) -> dict[str, Any]:
    return {"data_photo": photo, "data_photo_crack": crack_id, "data_x": round(at[0]), "data_y": round(at[1])}


def _keys(face: FaceMap, pen: _Pen, cracks: Sequence[MapCrack]) -> Iterator[tuple[str, dict[str, Any] | None]]:
    """Yield the words of each entry of the legend, with the style of its line if it has one."""
    for row, style in zip(pen.classes.rows, pen.styles, strict=True):
        yield f"{row.label} ({row.grade})" if row.grade and len(row.grade) < 9 else row.label, style
    if any(crack.candidate for crack in cracks):
        yield "candidate", {"stroke": CANDIDATE_COLOUR, "stroke_dasharray": _DASHES, "stroke_linecap": "butt"}
    if face.defects:
        yield (
            "other defect",
            {"stroke": DEFECT_COLOUR, "stroke_width": 8, "stroke_opacity": 0.4, "stroke_linecap": "butt"},
        )
    if cracks:
        yield f"Labels: crack, greatest width in {pen.classes.unit}", None


def _legend(face: FaceMap, pen: _Pen, cracks: Sequence[MapCrack], width: int, y: float) -> tuple[str, float]:
    """Return the scale bar and the legend, which start at `y` and wrap at `width`, and the drawing's height."""
    if face.mm_per_px:
        length_mm, words = round_length(width / 5 / pen.zoom * face.mm_per_px, "mm")
        bar = length_mm / face.mm_per_px * pen.zoom
        line = _tag("path", d=f"M1 {y - 9:.1f}v6h{bar:.2f}v-6", stroke=_INK, stroke_width=1.4, class_="map-scale-bar")
        parts, x = [line, _text(words, bar + 7, y)], bar + 7 + len(words) * _LETTER_WIDTH + 14
    else:
        words = "No scale" if face.is_flat else "Not flat: not to scale"
        parts, x = [_text(words, 0, y, font_weight="bold")], len(words) * _LETTER_WIDTH + 14
    for words, style in _keys(face, pen, cracks):
        swatch = 22 if style else 0
        extent = swatch + len(words) * _LETTER_WIDTH * 0.88
        x, y = (x, y) if x + extent <= width else (0, y + _ROW)
        parts += [_tag("path", d=f"M{x + 2:.1f} {y - 4:.1f}h15", **style) if style else "", _text(words, x + swatch, y)]
        x += extent + 10
    return _tag("g", "".join(parts), class_="map-legend"), y + 5
