"""Two visits compared, as two photos or as two results folders."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from crackgauge.change.folders import Track, compare_folders
from crackgauge.change.outcomes import Comparison
from crackgauge.change.pairs import OnPair, compare_visits, warnings_about
from crackgauge.change.visits import Visit, require_size
from crackgauge.detection.bundle import SHIPPED, Bundle
from crackgauge.detection.spec import DEFAULT_SENSITIVITY
from crackgauge.errors import SettingsError
from crackgauge.grading import find_scheme
from crackgauge.photos.photo import Photo, read_photo
from crackgauge.pipeline.photo import Gauge, photo_scale
from crackgauge.results import as_record
from crackgauge.scale import ScaleRequest, plan_scales
from crackgauge.threads import one_blas_thread

Source = str | os.PathLike | np.ndarray


def compare(
    before: Source,
    after: Source,
    mm_per_px: float | None = None,
    *,
    scale: ScaleRequest | None = None,
    model: str | os.PathLike | None = None,
    sensitivity: float | None = None,
    photo_folders: Sequence[str | os.PathLike] = (),
    on_pair: OnPair = lambda compared: None,
    track: Track = lambda steps, description: steps,
) -> Comparison:
    """Says which cracks are new, grown, unchanged, gone or not covered.

    `before` and `after` are two photos (paths, or RGB or grey arrays), or two folders that `crackgauge measure` wrote.
    The scale is BEFORE's: `mm_per_px`, any other source that `scale` names, or the photo's own; with none, the result
    is in pixels. `model` and `sensitivity` find the cracks in two photos. `photo_folders` are searched for photos
    that have moved since they were measured. `on_pair` sees each pair while its pixels are in memory, and `track`
    wraps the long loops. Raises `NoOverlap`, or another `CrackgaugeError` that names the cause.
    """
    request = scale or ScaleRequest()
    if mm_per_px is not None:
        request = replace(request, mm_per_px=mm_per_px)
    paths = [Path(source) for source in (before, after) if not isinstance(source, np.ndarray)]
    searched = list(map(Path, photo_folders))
    if missing := [path for path in paths + searched if not path.exists()]:
        raise SettingsError(f"{missing[0]} does not exist.")
    folders = [path for path in paths if path.is_dir()]
    if len(folders) == 1:
        raise SettingsError(f"Only {folders[0]} is a folder. Compare two photos, or two results folders.")
    if folders and (model is not None or sensitivity is not None):
        raise SettingsError("Results folders hold their cracks already. Give --model and --sensitivity to `measure`.")
    with one_blas_thread():
        if folders:
            return compare_folders(folders[0], folders[1], request, searched, on_pair, track)
        sensitivity = DEFAULT_SENSITIVITY if sensitivity is None else sensitivity
        gauge = Gauge(Bundle(Path(model or SHIPPED)), find_scheme(None, None), sensitivity=sensitivity)
        # AFTER's marker gives no scale, but it hides the surface.
        requests = request, ScaleRequest(search_marker=request.search_marker)
        with ThreadPoolExecutor(2) as pool:
            visits = list(pool.map(_measured, (before, after), _names(before, after), requests, (gauge, gauge)))
        compared = compare_visits(*visits)
    on_pair(compared)
    return Comparison(cracks=compared.cracks, pairs=(compared.pair,), warnings=warnings_about([compared.pair]))


def _names(before: Source, after: Source) -> list[str]:
    """Namesakes are told apart by their folders."""
    paths = [
        Path(role) if isinstance(source, np.ndarray) else Path(source)
        for source, role in ((before, "BEFORE"), (after, "AFTER"))
    ]
    are_namesakes = paths[0].name == paths[1].name
    names = [Path(path.parent.name * are_namesakes, path.name).as_posix() for path in paths]
    return [os.fsencode(name).decode(errors="replace") for name in names]


def _measured(source: Source, name: str, request: ScaleRequest, gauge: Gauge) -> Visit:
    photo = Photo.of_array(source) if isinstance(source, np.ndarray) else read_photo(Path(source), name)
    require_size(photo.rgb, name)
    (plan,) = plan_scales(request, {name: photo.camera}).by_photo.values()
    result = gauge.measure(photo, photo_scale(plan, photo))
    return Visit(photo.rgb, as_record(replace(result, file=name, mask=None)))
