"""Guards `METHOD_VERSION`: a change to what a photo gives must raise it, or reruns would reuse stale results.

The photos and their detections are stored, so this does not depend on the model. After an intended change, run

    python tests/pipeline/test_known_outputs.py

which stores the new figures and raises the version.
"""

import json
import re
from pathlib import Path

import pytest

from crackgauge.grading import Scheme
from crackgauge.photos.photo import read_photo
from crackgauge.pipeline import measurer
from crackgauge.pipeline.analysis import Detection, PhotoAnalysis
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.scale import Scale

KNOWN = Path(__file__).with_name("known_outputs.json")
RESULTS = ResultsFolder(Path(__file__).parents[1] / "fixtures/released/results/out")


def figures():
    found = {}
    for name in ("deck/blurred.jpg", "deck/corrected.jpg", "girder/plain.jpg"):
        origin, photo = RESULTS.load(name).origin, read_photo(RESULTS.photo_path(name), name)
        analysis = PhotoAnalysis(photo, Detection.from_record(origin.finding), Scale.from_record(origin.scale))
        result = analysis.draft(Scheme.from_record(origin.scheme), (), RESULTS.corrections(origin.content)).completed()
        found |= {
            f"{name} {key}": getattr(result, key) or 0 for key in ("verdict_rank", "smallest_width_mm", "spacing_mm")
        }
        for crack in result.cracks:
            low_mm, high_mm = crack.width_max_interval_mm
            widths = {"mean": crack.width_mean_mm, "max": crack.width_max_mm, "low": low_mm, "high": high_mm}
            found |= {f"{name} {crack.id} {key}": mm for key, mm in (widths | {"length": crack.length_mm}).items()}
    return found


def is_unchanged(known, found):
    return found == pytest.approx(known["figures"], rel=0.003)


def test_the_method_gives_the_figures_that_are_known_for_its_version():
    known = json.loads(KNOWN.read_bytes())
    assert known["method_version"] == measurer.METHOD_VERSION
    assert is_unchanged(known, figures()), f"The method has changed. If that is intended, run: python {__file__}"


if __name__ == "__main__":
    found, source = figures(), Path(measurer.__file__)
    version = measurer.METHOD_VERSION + (not is_unchanged(json.loads(KNOWN.read_bytes()), found))
    source.write_bytes(re.sub(rb"(?m)^METHOD_VERSION = \d+", b"METHOD_VERSION = %d" % version, source.read_bytes()))
    rounded = {key: round(value, 5) for key, value in found.items()}
    KNOWN.write_text(json.dumps({"method_version": version, "figures": rounded}, indent=1) + "\n", newline="\n")
    print(f"Stored the figures of METHOD_VERSION {version}.")
