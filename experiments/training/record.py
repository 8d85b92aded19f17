"""Defines `run.json`, the record of one tested run, from which results tables are built. It needs no torch."""

from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from crackgauge.detection.spec import Strict
from crackgauge.errors import DataError

RECORD_FILE = "run.json"


class PhotoRecord(Strict):
    """The test result of one photo."""

    name: str
    group: str  # photos of one group are not independent, so confidence intervals resample whole groups
    counts: dict[str, int]  # what `scoring.scores` takes
    best_f1: float  # at this photo's own best threshold; the mean is OIS
    ods_counts: dict[str, int]  # tp, fp and fn at the threshold that is best for the whole test set


class Cost(Strict):
    """What one fp32 pass over one square tile costs. A multiply-add counts as two operations."""

    parameters: int
    gflops: float
    ms_per_tile: float
    tile_px: int
    device: str


class RunRecord(Strict):
    """The settings, data hashes and scores of one tested run. It holds no absolute path, so it can be shared."""

    format: Literal[1] = 1
    key: str  # names its stage folder, its bundle and its run in MLflow
    model: str
    budget: str
    seed: int
    fold: int | None
    settings: dict[str, Any]

    data: str
    data_fingerprint: str  # of every photo and label, and the split that each is in
    split_fingerprint: str  # of the names in each split
    test_fingerprint: str  # of the scored photos and their labels
    code_fingerprint: str  # the version of crackgauge's training code
    source_fingerprint: str | None  # of the user's own code, files that options name, and any bundle

    epoch: int
    threshold: float
    val_scores: dict[str, float]
    test_scores: dict[str, float]
    cost: Cost
    photos: tuple[PhotoRecord, ...]
    left_out: int  # the number of test photos skipped because the model being fine-tuned had trained on them
    has_one_structure: bool = False  # whether all test photos show the same structure, such as one bridge


def read_record(stage_folder: Path) -> RunRecord:
    """Read the `run.json` (settings and test scores) in the folder that holds a run's checkpoints."""
    path = stage_folder / RECORD_FILE
    try:
        return RunRecord.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise DataError(f"{path} is damaged, or from a newer crackgauge. Delete it and run again. {error}") from None
