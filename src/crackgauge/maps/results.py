"""The crack map of a results folder, and its conversion to and from `map.json`. `docs/formats.md` describes each field.

A face is one surface that overlapping photos show. Points on it are (x, y) in the face's own pixels, with y down and
the origin at its top left. On a flat face with a scale, each of those pixels measures `FaceMap.mm_per_px`. Without a
scale every `_mm` field is None, and on a face that is not flat every length in millimetres is.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from crackgauge.errors import SettingsError
from crackgauge.results import Along, CrackResult, DefectResult, Unit, _read, _read_crack
from crackgauge.storage import read_json

MAP_FORMAT = 1
MAP_JSON, MAPS, CACHE = "map.json", "maps", ".crackgauge-map"  # in the results folder
STORED_STEP = 3  # `along` has every third point of a branch, and its last


@dataclass(frozen=True, kw_only=True)
class Source:
    """A crack or candidate (doubtful crack) of one photo that shows a map's crack.

    Attributes:
        photo: The photo's name in the results.
        crack_id: The crack's id in that photo.
        at: An (x, y) pixel of that photo where it shows the map's crack.
        length_px: About how much of the photo's crack lies on the map's crack, in that photo's pixels.
    """

    photo: str
    crack_id: int
    at: tuple[float, float]
    length_px: float


@dataclass(frozen=True, kw_only=True, eq=False)
class MapAlong(Along):
    """The widths along one branch of a map's crack. The first and last measuring points lie at the branch's ends."""

    source: np.ndarray  # the index in the crack's `sources` of the view that shows each point best
    photo_x: np.ndarray  # the point's pixel in that view
    photo_y: np.ndarray
    views: np.ndarray  # the number of photos that show each point


@dataclass(frozen=True, kw_only=True)
class MapCrack(CrackResult):
    """One crack or candidate (doubtful crack) on a face, merged from all the photos that show it.

    It has the fields of a photo's crack, with points and `_px` figures in the face's pixels.

    Attributes:
        id: The face's name and a number, such as "pier-1". It stays the same while the crack stays in its place.
        sources: The photos' cracks that it was merged from. The first gives its greatest width, at its `at`, and
            the others follow from the best view to the worst.
        unassessed_width_mm: The greatest width beyond the photos' cracks whose width or grade the engineer set, if it
            is of a worse grade than the engineer's.
    """

    id: str  # type: ignore[assignment]
    sources: tuple[Source, ...] = field(repr=False)
    along: tuple[MapAlong, ...] = field(default=(), repr=False)
    unassessed_width_mm: float | None = None

    @property
    def graded_width_mm(self) -> float | None:
        """The width that counts, as for a photo's crack. A set width does not hide a worse stretch in another photo."""
        return max(super().graded_width_mm or 0, self.unassessed_width_mm or 0) or self.width_max_mm

    @property
    def number(self) -> int:
        """The number at the end of the id, which labels the crack in its face's drawing."""
        return int(self.id.rpartition("-")[2])


@dataclass(frozen=True, kw_only=True)
class Quantity:
    """The length of cracks in one width class, which runs from `from_mm` to `to_mm`. The widest has no `to_mm`.

    Attributes:
        label: The class in words, such as "0.3 to 1.27 mm".
        grade: The grade of the widths in this class, if the classes are the grading scheme's.
        length_mm: The length of the stretches of crack whose own width is in this class.
        whole_length_mm: The length of the whole cracks whose greatest width is in this class.
        cracks: The number of those whole cracks.
        candidate_length_mm: The length of the stretches of undecided candidates (doubtful cracks) in this class. It is
            not a part of the other lengths.
    """

    label: str
    grade: str | None = None
    from_mm: float | None = None
    to_mm: float | None = None
    length_mm: float | None = None
    whole_length_mm: float | None = None
    cracks: int = 0
    candidate_length_mm: float | None = None


@dataclass(frozen=True, kw_only=True)
class MapDefect(DefectResult):
    """A defect other than a crack, such as a spall, that the engineer outlined in `photo`.

    Its `polygon` is in the face's pixels. Outlines of one kind that overlap are one defect, so areas can be added.
    """

    photo: str


@dataclass(frozen=True, kw_only=True)
class FaceMap:
    """The cracks and repair quantities of one face.

    Attributes:
        name: The face's name, which is unique in the map and safe as a file's name.
        element: The structural element (pier, deck) that it belongs to.
        photos: The names of its photos in the results.
        outlines: For each photo, its border on the face as (N, 2) points.
        size_px: The width and height of the box around all its photos.
        mm_per_px: The size of one of the face's pixels, or None if it has no scale or is not flat.
        notes: Sentences for the user, such as why a photo stands alone or that two scales disagree.
        grading: The grading scheme, as `Scheme.from_record` reads it, or None if nothing is graded.
        classes: The width classes, as `WidthClasses.of_face` reads them, or None if no width is in millimetres.
        grade: The worst crack's grade, or that of map cracking if it is worse. `borderline` says whether another grade
            is possible, and `grade_reason` why, or why there is none.
        area_mm2: The area that the photos show, without what a reviewer excluded.
        length_mm: The length of all cracks, without the candidates (doubtful cracks).
        density_m_per_m2: The metres of crack on a square metre.
        spacing_mm: The median distance between cracks that run side by side, or None if none do.
        pattern_spacing_mm: The typical size of the cells of map cracking, or None if the cracks form no such network.
        quantities: A row for each width class, narrowest first. A face without a scale has one row with no figures.
        mosaic: The path in the results folder of a picture that covers exactly `size_px`, at any resolution.
        made_from: A hash of all that the face's map was made from.
    """

    name: str
    element: str | None = None
    photos: tuple[str, ...]
    outlines: tuple[np.ndarray, ...] = field(default=(), repr=False)
    size_px: tuple[float, float]
    mm_per_px: float | None = None
    is_flat: bool = True
    notes: tuple[str, ...] = ()
    grading: dict[str, Any] | None = field(default=None, repr=False)
    classes: dict[str, Any] | None = field(default=None, repr=False)
    grade: str | None = None
    grade_rank: int | None = None
    borderline: bool = False
    grade_reason: str = ""
    area_mm2: float | None = None
    length_px: float = 0.0
    length_mm: float | None = None
    density_m_per_m2: float | None = None
    spacing_px: float | None = None
    spacing_mm: float | None = None
    pattern_spacing_mm: float | None = None
    cracks: tuple[MapCrack, ...] = field(default=(), repr=False)
    candidates: tuple[MapCrack, ...] = field(default=(), repr=False)
    defects: tuple[MapDefect, ...] = field(default=(), repr=False)
    quantities: tuple[Quantity, ...] = ()
    mosaic: str | None = None
    made_from: str = field(default="", repr=False)

    @property
    def all_cracks(self) -> tuple[MapCrack, ...]:
        """The graded cracks, followed by the candidates (doubtful cracks)."""
        return self.cracks + self.candidates

    @property
    def unit(self) -> Unit:
        """The unit of the face's lengths: millimetres if it is flat and has a scale, and otherwise its pixels."""
        return "px" if self.mm_per_px is None else "mm"

    @property
    def limits_mm(self) -> list[float]:
        """The width limits of the scheme that graded the face, or an empty list if no scheme did."""
        return [limit["width_mm"] for limit in self.grading["limits"]] if self.grading else []

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "FaceMap":
        """Read a face of `map.json`."""
        return _read(
            cls,
            record,
            outlines=tuple(map(np.array, record["outlines"])),
            cracks=tuple(map(_read_map_crack, record["cracks"])),
            candidates=tuple(map(_read_map_crack, record["candidates"])),
            defects=tuple(_read(MapDefect, each, polygon=np.array(each["polygon"])) for each in record["defects"]),
            quantities=tuple(_read(Quantity, each) for each in record["quantities"]),
        )


@dataclass(frozen=True, kw_only=True)
class ElementQuantities:
    """The sums of the quantities of those `faces` of one structural element that have lengths in millimetres."""

    element: str | None
    faces: tuple[str, ...]
    quantities: tuple[Quantity, ...]


@dataclass(frozen=True, kw_only=True)
class CrackMap:
    """The map of every face in a results folder, and the quantities of each structural element."""

    faces: tuple[FaceMap, ...]
    elements: tuple[ElementQuantities, ...] = ()
    warnings: tuple[str, ...] = ()  # on photos that could not be given their face's scale; they are not stored

    def face_of(self, photo: str) -> FaceMap | None:
        """Return the face that holds the photo of this name, or None if none does."""
        return next((face for face in self.faces if photo in face.photos), None)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "CrackMap":
        """Read the content of `map.json`."""
        elements = (
            _read(ElementQuantities, each, quantities=tuple(_read(Quantity, row) for row in each["quantities"]))
            for each in record["elements"]
        )
        return cls(faces=tuple(map(FaceMap.from_record, record["faces"])), elements=tuple(elements))


def _read_map_crack(record: Mapping[str, Any]) -> MapCrack:
    own: dict[str, Any] = {
        "sources": tuple(_read(Source, source) for source in record["sources"]),
        "along": tuple(_read(MapAlong, branch, np.array) for branch in record["along"]),
    }
    return MapCrack(**vars(_read_crack({**record, "along": ()})) | own)


def read_map(folder: Path | str) -> CrackMap | None:
    """Return the map that is stored in a results folder, or None if the folder has none.

    Raises:
        SettingsError: `map.json` is damaged, or was written by a later version.
    """
    path = Path(folder) / MAP_JSON
    try:
        record = read_json(path)
        if record["format"] > MAP_FORMAT:
            raise SettingsError(f"{path} was written by a newer crackgauge. Upgrade to read it.")
        return CrackMap.from_record(record)
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        raise SettingsError(f"{path} is damaged. Run `crackgauge map` on its folder to write it again.") from None
