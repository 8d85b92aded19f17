"""Maps a results folder as the `map` command does, and sums the map up for the terminal."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from crackgauge.errors import SettingsError
from crackgauge.maps.mapping import remember_classes, update_map
from crackgauge.maps.quantities import summed
from crackgauge.maps.results import CrackMap, FaceMap, Quantity, read_map
from crackgauge.outputs.assembly import ask_for, assemble
from crackgauge.outputs.maps.layout import width_label
from crackgauge.outputs.pictures import draw_pictures
from crackgauge.outputs.wording import counted, length_text
from crackgauge.pipeline.results_folder import STAMP, ResultsFolder
from crackgauge.progress import console

_MOST_FACES = 20


def map_results(
    folder: Path | str,
    classes: str | Sequence[float] | None = None,
    *,
    photo_folders: Sequence[Path | str] = (),
    exports: Sequence[str] = (),
    title: str | None = None,
    details: Mapping[str, str | None] | None = None,
    shows_progress: bool = False,
) -> CrackMap:
    """Map the cracks of a results folder, and write `map.json`, the `maps` folder and the report.

    From then on, the map is brought up to date whenever the folder's results change.

    Args:
        folder: The `--out` folder of `crackgauge measure`.
        classes: The limits between the width classes of the quantities, as text such as '0.1, 0.3 mm' or as numbers in
            millimetres. 'scheme' takes the grading scheme's limits, and None keeps the folder's last choice.
        photo_folders: Where to look for photos that have moved since they were measured.
        exports: Further exports to write, as for `--export`.
        title: The report's heading.
        details: The details of the inspection for the report, such as {"client": "..."}.
        shows_progress: Whether to show progress bars.

    Raises:
        SettingsError: The folder holds no measured photo or is in use, or an option cannot be read.
    """
    results = ResultsFolder(Path(folder))
    if not (results.folder / STAMP).is_file() or all(photo.error for photo in results.photos()):
        raise SettingsError(f"{folder} holds no measured photos. Give the --out folder of `crackgauge measure`.")
    for photos in map(Path, photo_folders):
        if not photos.is_dir():
            raise SettingsError(f"--photos takes a folder, and {photos} is not one.")
    with results.claimed():
        if classes is not None:
            remember_classes(results, classes)
        ask_for(results, [*exports, "map"], title, details)
        crack_map = update_map(results, draw_pictures, list(map(Path, photo_folders)), shows_progress)
        for note in (*assemble(results), *results.take_notes()):
            console.print(f"Warning: {note}")
        return read_map(results.folder) or crack_map


def summary_lines(crack_map: CrackMap) -> Iterator[str]:
    """Yield what a user reads first: a line for each face, the worst first, and then the metres by width class."""
    faces = sorted(
        crack_map.faces, key=lambda face: (-(face.grade_rank or 0), -(face.length_mm or 0), -len(face.photos))
    )
    photos = sum(len(face.photos) for face in faces)
    yield f"{counted(len(faces), 'face')} from {counted(photos, 'photo')}:"
    for face in faces[:_MOST_FACES]:
        yield f"  {_headline(face)}"
    if len(faces) > _MOST_FACES:
        yield f"  and {len(faces) - _MOST_FACES} more, which maps/faces.csv lists."
    by_note = defaultdict(list)
    for face in crack_map.faces:
        for note in face.notes:
            by_note[note].append(face.name)
    for note, names in list(by_note.items())[:_MOST_FACES]:
        yield f"{', '.join(names) if len(names) < 5 else counted(len(names), 'face')}: {note}"
    if rows := summed(faces):
        yield ""
        yield from _table(rows)
    if any(face.is_flat and face.unit == "px" for face in faces):
        yield "A scale in any one photo of a face gives the whole face millimetres: see `crackgauge measure --help`."


def _headline(face: FaceMap) -> str:
    parts = [counted(len(face.cracks), "crack") if face.cracks else "no cracks"]
    if face.cracks:
        widest = max(face.cracks, key=lambda crack: (crack.graded_width_mm or 0, crack.width_max_px))
        if face.is_flat:
            parts.append(f"{length_text(getattr(face, f'length_{face.unit}'), face.unit)} in all")
        parts.append(f"up to {width_label(face, widest)} wide")
    if face.candidates:
        parts.append(counted(len(face.candidates), "candidate"))
    verdict = "" if face.grade is None else f" {face.grade}{', borderline' * face.borderline}."
    if face.unit == "px":
        verdict += " No scale." if face.is_flat else " Not flat, so it has no lengths."
    elif face.grade is None or face.pattern_spacing_mm:
        verdict += f" {face.grade_reason}"
    photos = face.photos[0] if len(face.photos) == 1 else counted(len(face.photos), "photo")
    return f"{face.name} ({photos}): {', '.join(parts)}.{verdict}".replace("\u00a0", " ")


def _table(rows: Sequence[Quantity]) -> Iterator[str]:
    labels = [f"{row.label} ({row.grade})" if row.grade else row.label for row in rows]
    lengths = [[row.length_mm or 0, row.whole_length_mm or 0, row.candidate_length_mm or 0] for row in rows]
    lines = [["Metres by width", "by stretch", "by whole crack", "candidates"]]
    totals = [sum(column) for column in zip(*lengths, strict=True)]
    for label, figures in zip([*labels, "all"], [*lengths, totals], strict=True):
        lines.append([f"  {label}", *(f"{length_mm / 1000:.2f}" for length_mm in figures)])
    width = max(len(line[0]) for line in lines)
    return (f"{label:<{width}}{stretch:>12}{whole:>16}{doubtful:>12}" for label, stretch, whole, doubtful in lines)
