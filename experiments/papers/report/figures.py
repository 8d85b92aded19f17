"""Plots and grids of pictures, encoded so that the report is a single file."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure as Plot

_PANEL_IN = 3.1
_PICTURE_IN, _HEADING_IN = 1.8, 0.25
_DPI = 110


@dataclass(frozen=True)
class Figure:
    """A picture in the report. `name` is its anchor in the page, and the stem of its file."""

    name: str
    title: str
    content: bytes
    kind: str  # the image format: "png" or "jpeg"
    notes: Sequence[str]

    @property
    def source(self) -> str:
        """The picture as a data URI."""
        return f"data:image/{self.kind};base64,{base64.b64encode(self.content).decode()}"


def panels(
    rows: int, columns: int, width_in: float = _PANEL_IN, height_in: float = _PANEL_IN
) -> tuple[Plot, np.ndarray]:
    """Return a matplotlib figure and its 2-D array of axes, each panel of the given size in inches."""
    plot = Plot(figsize=(width_in * columns, height_in * rows), layout="constrained")
    axes = plot.subplots(rows, columns, squeeze=False)
    for panel in axes.flat:
        panel.spines[["top", "right"]].set_visible(False)
    return plot, axes


def escape_maths(text: str) -> str:
    """Escape the dollar signs in a user's text, which matplotlib would read as mathematics."""
    return text.replace("$", r"\$")


def embedded(name: str, title: str, plot: Plot, notes: Sequence[str], kind: str = "png") -> Figure:
    """Return a matplotlib plot as a report Figure, encoded in the image format `kind`."""
    file = io.BytesIO()
    plot.savefig(file, format=kind, dpi=_DPI)
    return Figure(name, title, file.getvalue(), kind, notes)


def picture_grid(
    name: str, title: str, headings: Sequence[str], rows: Sequence[Sequence[np.ndarray]], notes: Sequence[str]
) -> Figure:
    """Lay rows of pictures out as one figure, with a heading over each column."""
    # Pictures have no labels to make room for, and a layout engine would take longer than drawing them.
    plot = Plot(figsize=(_PICTURE_IN * len(headings), _PICTURE_IN * len(rows) + _HEADING_IN))
    top = 1 - _HEADING_IN / plot.get_figheight()
    spacing = {"left": 0, "right": 1, "bottom": 0, "top": top, "wspace": 0.04, "hspace": 0.04}
    axes = plot.subplots(len(rows), len(headings), squeeze=False, gridspec_kw=spacing)
    for row_axes, pictures in zip(axes, rows, strict=True):
        for panel, picture in zip(row_axes, pictures, strict=True):
            panel.imshow(picture)
            panel.set_axis_off()
    for panel, heading in zip(axes[0], headings, strict=True):
        panel.set_title(escape_maths(heading), fontsize=8)
    return embedded(name, title, plot, notes, "jpeg")
