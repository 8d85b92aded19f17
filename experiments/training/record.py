"""Defines the records from which results tables are built: a run's `run.json`, and `test.json`. It needs no torch."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError

from crackgauge.detection.spec import Strict
from crackgauge.errors import DataError
from crackgauge.scoring import TOLERANCE_PX
from crackgauge.storage import write_json

RECORD_FILE, SCORES_FILE = "run.json", "test.json"


class PhotoRecord(Strict):
    """The test result of one photo."""

    name: str
    group: str  # photos of one group are not independent, so confidence intervals resample whole groups
    counts: dict[str, int]  # what `scoring.scores` takes
    best_f1: float  # at this photo's own best threshold; the mean is OIS
    ods_counts: dict[str, int]  # tp, fp and fn at the threshold that gives ODS


class Cost(Strict):
    """What one fp32 pass over one square tile costs. A multiply-add counts as two operations."""

    parameters: int
    gflops: float
    ms_per_tile: float
    tile_px: int
    device: str


class ScoreRecord(Strict):
    """One model's scores on one set of photos. It holds no absolute path, so it can be shared."""

    format: Literal[1] = 1
    key: str  # identifies the model; a run's key names its stage folder, its bundle and its run in MLflow
    model: str
    seed: int | None  # None for a model that was not trained here, and has no seed to be paired by
    fold: int | None

    data: str
    test_fingerprint: str  # of the scored photos and their labels
    threshold: float
    test_scores: dict[str, float]
    photos: tuple[PhotoRecord, ...]
    left_out: int  # the number of test photos skipped because the model had seen them in training
    has_one_structure: bool = False  # whether all test photos show the same structure, such as one bridge
    tolerance_px: int = TOLERANCE_PX
    # Each of `scoring.THRESHOLD_COUNTS` at each of `scoring.THRESHOLDS`, over all photos: the precision-recall curve.
    curve: dict[str, list[int]] = Field(default_factory=dict)
    lower_is_better: tuple[str, ...] = ()  # among the user's own metrics
    subset_of: int | None = None  # the number of photos that could have been scored, if only some were asked for
    note: str | None = None  # what a table must say about the model

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the record from its JSON file."""
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise DataError(
                f"{path} is damaged, or from a newer crackgauge. Delete it and run again. {error}"
            ) from None

    def save(self, path: Path) -> None:
        """Write the record as JSON."""
        write_json(path, self.model_dump())


class RunRecord(ScoreRecord):
    """The settings, data hashes and cost of one run, with its scores on its own set's test split."""

    seed: int
    budget: str
    settings: dict[str, Any]
    data_fingerprint: str  # of every photo and label, and the split that each is in
    split_fingerprint: str  # of the names in each split
    code_fingerprint: str  # the version of crackgauge's training code
    source_fingerprint: str | None  # of the user's own code, files that options name, and any bundle
    started_pretrained: bool | None = None  # version 0.1 did not record it
    epoch: int
    val_scores: dict[str, float]
    cost: Cost


def read_record(stage_folder: Path) -> RunRecord:
    """Read the `run.json` (settings and test scores) in the folder that holds a run's checkpoints."""
    return RunRecord.read(stage_folder / RECORD_FILE)
