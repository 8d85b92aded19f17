"""Which of a segmenter's scores MLflow shows as metrics. The others are in each run's artifact `scores.json`."""

from collections.abc import Iterable

from crackgauge.experiments.evaluation.curves import draw_curves
from crackgauge.experiments.evaluation.sets import plain_name
from crackgauge.experiments.tracking.runs import TrackedRun
from crackgauge.experiments.training.record import ScoreRecord
from crackgauge.scoring import TUNED

VALIDATION_CURVES = ("loss", "f1", "iou", "f1_tolerant", "centreline_iou")
_ON_ANY_SET = ("f1", "iou", "cldice")
_TUNED = (f"ods{TUNED}", f"ois{TUNED}")
_ON_THE_MAIN_SET = (*_ON_ANY_SET, *VALIDATION_CURVES, *_TUNED, "precision", "recall", "miou", "threshold")


def log_test(run: TrackedRun, record: ScoreRecord, own: Iterable[str], is_further: bool = False) -> None:
    """Log a test's scores and its precision-recall curve.

    Args:
        run: The MLflow run.
        record: The result of the test.
        own: The names of the user's own metrics, which are always shown.
        is_further: Whether the run has another, main test set. If so, the scores go under `test_on_SET/`, not `test/`.
    """
    prefix, main = (f"test_on_{plain_name(record.data)}/", _ON_ANY_SET) if is_further else ("test/", _ON_THE_MAIN_SET)
    facts = record.model_dump(include={"threshold", "tolerance_px", "left_out"})
    run.log_scores(record.test_scores | facts, prefix, (*main, *own))
    run.log_text(draw_curves({record.data: {record.model: [record]}}), f"{prefix}precision-recall.svg")
