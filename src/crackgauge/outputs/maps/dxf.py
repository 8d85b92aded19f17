"""Draws a face for CAD: its cracks in millimetres on a layer for each width class, over its mosaic."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from crackgauge.maps.results import FaceMap
from crackgauge.outputs.colours import as_rgb
from crackgauge.outputs.exports import APPLICATION, CANDIDATES, LABELS, NOTES, engineer_lines, layer_name, literal
from crackgauge.outputs.maps.layout import (
    CANDIDATE_COLOUR,
    DEFECT_COLOUR,
    Classes,
    LabelPlacer,
    by_importance,
    label_text,
)
from crackgauge.outputs.scale_bar import round_length
from crackgauge.outputs.wording import DEFECT_WORDS, area_text

if TYPE_CHECKING:
    from ezdxf.document import Drawing

MOSAIC, PHOTOS, CAPTION, CANDIDATE_LABELS = "Mosaic", "Photos", "Caption", "To check labels"
_TEXT, _REAL = 1000, 1040  # DXF's group codes for data attached to an entity
_LETTERS_ACROSS, _TALLEST_LETTER_PX = 130, 50
_LETTER_WIDTH = 0.85  # of CAD's standard font, as a share of its height
_LINE_WEIGHTS = (25, 30, 35, 40, 50, 53, 60, 70)  # in hundredths of a millimetre, from those that DXF allows
_FADE_PERCENT, _GREY = 35, "#808080"


def face_dxf(face: FaceMap, mosaic: Path | None) -> "Drawing":
    """Return the drawing of a face that has a scale, with y up and the origin at its lower left.

    Args:
        face: The face.
        mosaic: Its mosaic, if it has one. The drawing refers to it by its name, so it must lie in the same folder.
    """
    import ezdxf

    mm_per_px, (width_px, height_px) = face.mm_per_px or 1, face.size_px
    size_mm = (width_px * mm_per_px, height_px * mm_per_px)
    letter_px = min(max(face.size_px) / _LETTERS_ACROSS, _TALLEST_LETTER_PX)
    letter_mm = letter_px * mm_per_px
    drawing = ezdxf.new("R2010", units=ezdxf.units.MM)
    drawing.appids.add(APPLICATION)
    drawing.linetypes.add("CANDIDATE", [letter_mm, 0.6 * letter_mm, -0.4 * letter_mm], description="To check _ _ _")
    drawing.header["$LWDISPLAY"] = 1
    drawing.set_modelspace_vport(1.2 * max(size_mm), np.divide(size_mm, 2).tolist())
    space = drawing.modelspace()

    def layer(name: str, colour: str | None = None, **style: object) -> str:
        if (name := layer_name(name)) not in drawing.layers:
            added = drawing.layers.add(name, dxfattribs=style)
            if colour:
                added.rgb = as_rgb(colour)  # type: ignore[assignment]
        return name

    def in_mm(points: np.ndarray) -> np.ndarray:
        return (np.reshape(points, (-1, 2)) * (1, -1) + (0, height_px)) * mm_per_px

    def draw(points: np.ndarray, on: str, close: bool = False) -> ezdxf.entities.LWPolyline:
        polyline = space.add_lwpolyline([], dxfattribs={"layer": on, "flags": ezdxf.const.LWPOLYLINE_PLINEGEN})
        # Adding points the usual way copies all earlier ones for each.
        polyline.lwpoints.set(np.pad(in_mm(points).round(4), ((0, 0), (0, 3))))
        polyline.closed = close
        return polyline

    def rule(ends: np.ndarray, on: str) -> None:
        start, end = in_mm(ends).tolist()
        space.add_line(start, end, dxfattribs={"layer": on})

    def write(text: str, baseline: np.ndarray, on: str) -> None:
        space.add_text(literal(text), height=letter_mm, dxfattribs={"layer": on, "insert": in_mm(baseline)[0].tolist()})

    if mosaic:
        with Image.open(mosaic) as picture:
            definition = drawing.add_image_def(mosaic.name, picture.size)
        drawing.set_raster_variables(frame=0, quality=1, units="mm")
        space.add_image(definition, (0, 0), size_mm, dxfattribs={"layer": layer(MOSAIC), "fade": _FADE_PERCENT})
    for outline in face.outlines:
        draw(outline[:-1], layer(PHOTOS, _GREY), close=True)
    for number, defect in enumerate(face.defects, 1):
        on = layer(DEFECT_WORDS[defect.kind], DEFECT_COLOUR)
        draw(defect.polygon, on, close=True)
        write(f"D{number}: {on}, {area_text(defect.area_mm2 or 0, 'mm')}", defect.polygon.mean(axis=0), on)

    classes = Classes(face)
    weights = np.take(_LINE_WEIGHTS, np.linspace(0, len(_LINE_WEIGHTS) - 1, len(classes.rows)).astype(int)).tolist()
    layers = [
        layer(f"Width {row.label}", colour, lineweight=weight)
        for row, colour, weight in zip(classes.rows, classes.colours, weights, strict=True)
    ]
    placer = LabelPlacer(face.size_px, letter_px, [line for crack in face.all_cracks for line in crack.branches])
    for crack in by_importance(face.all_cracks):
        if crack.candidate:
            lines = [(line, layer(CANDIDATES, CANDIDATE_COLOUR, linetype="CANDIDATE")) for line in crack.branches]
        else:
            lines = [(stretch.points, layers[stretch.width_class]) for stretch in classes.stretches(crack)]
        figures = crack.graded_width_mm, *(crack.width_max_interval_mm or ()), crack.width_mean_mm, crack.length_mm
        for points, on in lines:
            draw(points, on).set_xdata(APPLICATION, [(_TEXT, crack.id), *((_REAL, each or 0) for each in figures)])
        text, at = "".join(label_text(face, crack)), np.array(crack.width_max_at)
        size = np.array([len(text) * _LETTER_WIDTH, 1.3]) * letter_px
        corner, foot = placer.place(crack.width_max_at, size.tolist()) or (at, at)
        on = layer(CANDIDATE_LABELS, CANDIDATE_COLOUR) if crack.candidate else layer(LABELS)
        write(text, corner + np.array([0, 1.1 * letter_px]), on)
        rule(np.array([at, foot]), on)

    bar_mm, words = round_length(size_mm[0] / 5, "mm")
    bar = np.array([[0, -1], [0, 0], [1, 0], [1, -1]]) * (bar_mm / mm_per_px, letter_px)
    bar += (0, height_px + 2 * letter_px)
    for ends in bar[1:3], bar[:2], bar[2:]:
        rule(ends, layer(CAPTION))
    write(words, bar[2] + (letter_px, 0), CAPTION)
    captions = face.name, face.element, face.grading and face.grading["title"], *face.notes
    below = [(line, CAPTION) for text in filter(None, captions) for line in textwrap.wrap(str(text), _LETTERS_ACROSS)]
    below += [(line, layer(NOTES)) for crack in face.all_cracks for line in engineer_lines(crack, face.limits_mm)]
    for row, (text, on) in enumerate(below, 1):
        write(text, bar[1] + (0, 2 * row * letter_px), on)
    return drawing
