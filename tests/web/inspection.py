"""A rendered inspection with known cracks and candidates, measured without the model."""

from functools import cache
from unittest.mock import patch

import numpy as np

from crackgauge.detection.bundle import Bundle, CrackMap
from crackgauge.outputs.pictures import draw_pictures
from crackgauge.photos.pixels import write_image
from crackgauge.pipeline.batch import Batch
from crackgauge.pipeline.naming import find_inputs
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.pipeline.settings import MeasureOptions
from crackgauge.scale import ScaleRequest
from crackgauge.synthetic import Camera, Scene, concrete, render, wandering_crack

FULL_SIZE, DECK_A, DECK_B, PIER = "abutment/full size.jpg", "deck/a.jpg", "deck/b &amp; 'é' #1 100%.jpg", "pier/c.jpg"
# Each line crosses the photo near this row. At the opening zoom, one click reaches both the first and the second.
MAIN, NEIGHBOUR, LONE, WIDE_CANDIDATE, THIN_CANDIDATE = 600, 690, 1300, 1900, 2500
WIDTHS_MM = {MAIN: 0.8, NEIGHBOUR: 0.5, LONE: 0.25, WIDE_CANDIDATE: 1.8, THIN_CANDIDATE: 0.4}
_STRIP_PX, _GRADED_FROM = 100, 128


@cache
def _wall():
    """Return a 12 MP photo at 0.1 mm a pixel and its cracks' confidence. Mirroring a narrow strip keeps it quick."""
    rng, shape = np.random.default_rng(4), (3000, _STRIP_PX)
    cracks = [
        wandering_crack(rng, (-5, row / 10), 0, 22, mm, wander=0.3, unevenness=0.05) for row, mm in WIDTHS_MM.items()
    ]
    strip = render(Scene(concrete(rng, shape), 0.1, tuple(cracks)), Camera.facing(shape, 0.1))
    confidence = (strip.mask > 0) * np.where(np.arange(3000) < 1600, 250, 100)[:, None].astype(np.uint8)
    padding = ((0, 0), (0, 4000 - _STRIP_PX))
    return np.pad(strip.rgb, (*padding, (0, 0)), "symmetric"), np.pad(confidence, padding, "symmetric")


def on_crack(row, x=2050):
    """Return the point of the full-size photo at which the crack near this row crosses the column x."""
    return [x, row - 45 + float(np.flatnonzero(_wall()[1][row - 45 : row + 45, x]).mean())]


def measure_inspection(folder, rows_by_name, columns=600):
    """Cut photos from the wall, and measure them into `folder/results` with their true cracks as the detection.

    Each photo is 400 rows around the given one, or the whole wall for None.
    """
    rgb, confidence = _wall()
    results, truths = ResultsFolder(folder / "results"), []
    for name, row in rows_by_name.items():
        part = np.s_[:] if row is None else np.s_[row - 200 : row + 200, :columns]
        write_image(folder / "photos" / name, rgb[part])
        truths.append((rgb[part][::9, ::9].astype(int), confidence[part]))

    def detect(_, photo, sensitivity):
        alike = [truth for truth in truths if truth[1].shape == photo.shape[:2]]
        return CrackMap(min(alike, key=lambda truth: np.abs(truth[0] - photo[::9, ::9]).sum())[1].copy(), _GRADED_FROM)

    request = ScaleRequest(mm_per_px=0.1, same_for_all=True)
    with results.claimed(), patch.object(Bundle, "detect", detect):
        batch = Batch(find_inputs([folder / "photos"]), results, MeasureOptions(), request)
        assert [photo.error for photo in batch.run(draw_pictures)] == [None] * len(rows_by_name)
    return results.folder
