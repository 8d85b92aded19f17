"""What `crackgauge evaluate` does: it scores one model on each set, writes the results, and logs them to MLflow."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from crackgauge.experiments.evaluation.page import write_evaluation
from crackgauge.experiments.evaluation.probability_maps import FOLDER
from crackgauge.experiments.evaluation.saved_predictions import PredictionOptions, SavedPredictions, require_apart
from crackgauge.experiments.evaluation.scores import Evaluation, Identity, ScorableModel, score_set
from crackgauge.experiments.evaluation.sets import PhotosToScore, plain_name
from crackgauge.experiments.training.record import SCORES_FILE, ScoreRecord
from crackgauge.progress import console
from crackgauge.scoring import TOLERANCE_PX
from crackgauge.storage import fingerprint


class Pairing(NamedTuple):
    """A model, the photos of one set that it may be scored on, and a hash that tells it from other models."""

    model: ScorableModel
    photos: PhotosToScore
    key: str


def pair_model(model: ScorableModel, sets: Sequence[PhotosToScore], cache: Path) -> list[Pairing]:
    """Pair a model bundle or checkpoint with the photos of each set that it has not seen."""
    return [Pairing(model, photos.unseen(model.seen_hashes, cache), fingerprint(model.name)) for photos in sets]


def pair_predictions(folder: Path, options: PredictionOptions, sets: Sequence[PhotosToScore]) -> list[Pairing]:
    """Pair a folder of saved predictions with the photos of each set, and check every file."""
    saved = [SavedPredictions(folder, photos, options) for photos in sets]
    require_apart(saved)
    key = fingerprint(folder.resolve(), options.model_dump())
    return [Pairing(own.model(), own.photos, key) for own in saved]


@dataclass(frozen=True)
class Evaluator:
    """Scores models, each on one set at a time, into folders under `out`/evaluations.

    Attributes:
        out: The folder of runs.
        name: The model's row in tables. Evaluations with one name share a row. None takes the model's own name.
        seed: The seed that the model was trained with, which tells the runs of one row apart.
        tolerance_px: The tolerance of the `_tolerant` scores.
        metrics: The user's own torchmetrics metrics, by the names of their scores.
        worst_count: How many of the worst photos the page shows.
        saves_predictions: Whether to save the predicted probabilities, under `out`/predictions.
    """

    out: Path
    name: str | None = None
    seed: int | None = None
    tolerance_px: int = TOLERANCE_PX
    metrics: Mapping[str, Any] = field(default_factory=dict)
    worst_count: int = 0
    saves_predictions: bool = True

    def run(self, pairings: Sequence[Pairing]) -> Iterator[tuple[PhotosToScore, Evaluation, Path]]:
        """Score each pairing, and yield its photos, its result and its page."""
        for model, photos, key in pairings:
            identity = Identity(fingerprint(self.name) if self.name else key, self.name or model.name, self.seed)
            inputs = fingerprint(key, identity, photos.fingerprint, self.tolerance_px)
            title = f"{plain_name(self.name or model.name.partition(' ')[0])}-on-{plain_name(photos.name)}"
            folder = self.out / "evaluations" / f"{title}-{inputs[:8]}"
            maps_in = self.out / FOLDER / folder.name if self.saves_predictions else None
            found, record = score_set(
                model, photos, identity, self.tolerance_px, self.metrics, self.worst_count, maps_in
            )
            record.save(folder / SCORES_FILE)
            yield photos, found, write_evaluation(folder, found, record, photos.split)
            self._log(folder, record, photos.split)

    def _log(self, folder: Path, record: ScoreRecord, split: str) -> None:
        try:
            from crackgauge.experiments.tracking import open_tracker
            from crackgauge.experiments.tracking.scores import log_test
        except ImportError:
            console.print("Not logged to MLflow, which comes with the train extra.")
            return
        parameters = record.model_dump(include={"model", "seed", "tolerance_px"}, exclude_none=True)
        parameters |= {"split": split, "data_fingerprint": record.test_fingerprint}
        title, data = f"{record.model} on {record.data}", f"{record.data}: {len(record.photos)} to test"
        with open_tracker(self.out).run(title, folder.name, "segmenter evaluation", parameters, data) as run:
            log_test(run, record, self.metrics)
            run.log_text((folder / "evaluation.html").read_text("utf-8"), "evaluation.html")
