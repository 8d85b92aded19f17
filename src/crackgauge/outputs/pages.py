"""Helpers for every HTML page: the Jinja templates, and pictures embedded in the file."""

import base64
import io
import math
import re
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from markupsafe import Markup, escape
from PIL import Image

from crackgauge.outputs import colours, ranking, wording
from crackgauge.outputs.pictures import JPEG_QUALITY
from crackgauge.photos.pixels import encode
from crackgauge.storage import write_text

if TYPE_CHECKING:
    from jinja2 import Environment

MAX_PAGE_BYTES = 18_000_000  # mail adds a third, and most servers take 25 MB
_THRIFTY_QUALITY = 58
_LONGEST_WORD = 36  # letters; a table's column has room for this many


def breakable(text: str) -> Markup:
    """Escape text for a page. A name too long for a column, such as a path, may then break after its punctuation."""

    def with_breaks(word: str) -> str:
        pieces = re.findall(rf"[^/_.]{{1,{_LONGEST_WORD}}}[/_.]?|[/_.]", word) if len(word) > _LONGEST_WORD else [word]
        return re.sub(r"\.<wbr>(\w{1,4}\W?)$", r".\1", "<wbr>".join(map(escape, pieces)))  # not before a suffix

    return Markup(re.sub(r"\S+", lambda word: with_breaks(word[0]), text))


def css_string(text: str) -> Markup:
    """Quote text for a style sheet, in which it can then neither end the string nor the sheet."""
    return Markup('"' + re.sub(r"[^\w ,.]", lambda sign: f"\\{ord(sign[0]):06x} ", text) + '"')


@cache
def templates() -> "Environment":
    """Return the Jinja environment of all pages.

    A page extends `base.html`, and may import `parts.html`. A subpackage's own templates are named by their path,
    such as `report/templates/report.html`.
    """
    from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined  # slow, and not always needed

    from crackgauge.outputs.template_cache import TemplateCache

    pages = Environment(
        loader=ChoiceLoader([PackageLoader(__package__), PackageLoader(__package__, ".")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,  # it costs a small job more than it saves
        bytecode_cache=TemplateCache(),
    )
    pages.filters |= {
        "width": wording.width_text,
        "length_in": wording.length_text,
        "significant": wording.significant,
        "counted": wording.counted,
        "time": wording.time_text,
        "flag_words": wording.flag_words,
        "day": wording.day_text,
        "area_in": wording.area_text,
        "crack_name": wording.name_text,
        "breakable": breakable,
        "css_string": css_string,
    }
    pages.globals |= {
        "WIDTH_COLOURS": colours.WIDTH_COLOURS,
        "BAND_EDGES": colours.BAND_EDGES,
        "CORRECTION_WORDS": wording.CORRECTION_WORDS,
        "DEFECT_WORDS": wording.DEFECT_WORDS,
        "SCALE_WORDS": wording.SCALE_WORDS,
        "retake_label": ranking.retake_label,
    }
    return pages


@cache
def macros(template: str) -> Any:
    """Return a template's macros, as functions that give HTML."""
    return templates().get_template(template).module


def write_page(path: Path, template: str, **context: Any) -> None:
    """Render a template into a file."""
    write_text(path, templates().get_template(template).render(context))


def data_uri(jpeg: bytes) -> str:
    """Return a JPEG file as an `<img>` source."""
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def embed(rgb: np.ndarray, max_bytes: float = math.inf, thrifty: bool = False) -> str:
    """Return pixels as an `<img>` source, shrunk to fit in `max_bytes`. `thrifty` lowers the JPEG quality."""
    source, picture = data_uri(encode(rgb, ".jpg", _THRIFTY_QUALITY if thrifty else JPEG_QUALITY)), rgb
    while len(source) > max_bytes and max(picture.shape[:2]) > 32:
        picture = resized(rgb, max(picture.shape[:2]) * min(math.sqrt(max_bytes / len(source)), 0.92))
        source = data_uri(encode(picture, ".jpg", _THRIFTY_QUALITY))
    return source


def resized(rgb: np.ndarray, longest_side_px: float) -> np.ndarray:
    """Shrink a picture to this longest side. A smaller one is returned as it is."""
    if (factor := longest_side_px / max(rgb.shape[:2])) >= 1:
        return rgb
    return cv2.resize(rgb, [max(round(side * factor), 1) for side in rgb.shape[1::-1]], interpolation=cv2.INTER_AREA)


def decode_reduced(jpeg: bytes, longest_side_px: float = math.inf) -> np.ndarray:
    """Decode a stored picture at no more than this longest side, which is much faster than decoding it whole."""
    image = Image.open(io.BytesIO(jpeg))
    factor = min(longest_side_px / max(image.size), 1)
    image.draft("RGB", (math.ceil(image.width * factor), math.ceil(image.height * factor)))
    return resized(np.asarray(image), longest_side_px)
