"""MOVED: use `grading.grade_photo`."""

from typing import Any

from crackgauge.grading import Scheme, grade_photo
from crackgauge.results import PhotoResult


def graded_fields(scheme: Scheme, photo: Any, cracks: Any) -> tuple[dict, list[dict]]:
    graded = grade_photo(PhotoResult.from_record(photo), scheme).record()
    return graded, graded["cracks"]
