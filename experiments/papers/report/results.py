"""Reads from MLflow the scores, curves and artifacts of each experiment (step) of `crackgauge reproduce`."""

import json
import tempfile
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from mlflow.entities import Run

from crackgauge.errors import DataError
from crackgauge.experiments.papers.report.claims import Scores
from crackgauge.experiments.studies.intervals import scores_without_each_block
from crackgauge.experiments.tracking import has_store, open_tracker
from crackgauge.experiments.training.record import RECORD_FILE, RunRecord
from crackgauge.photos.pixels import decode_rgb

STEP_TAG = "step/"
NOT_RUN, FAILED = "not run", "failed"


class Results:
    """The results of the latest `crackgauge reproduce` in `out`, by experiment (step), such as "paper3/unet/0".

    A step's name ends in its seed, if it has one. Without that ending, the name stands for all of its seeds.

    Attributes:
        budget: The size of its runs: "smoke", "cpu" or "paper".
        unfinished: For each step that failed or was not run, the reason.
        has_failures: Whether any step failed.
    """

    def __init__(self, out: Path) -> None:
        reproductions = open_tracker(out).search(kind="reproduction") if has_store(out) else []
        if not reproductions:
            raise DataError(f"{out} holds no reproduction. `crackgauge reproduce --out {out}` runs one.")
        self.tracker = open_tracker(out)
        latest = max(reproductions, key=lambda run: run.info.end_time or run.info.start_time)
        self.budget = latest.data.params["budget"]
        self.outcomes = {
            tag.removeprefix(STEP_TAG): value for tag, value in latest.data.tags.items() if tag.startswith(STEP_TAG)
        }
        self.unfinished = {
            step: outcome for step, outcome in sorted(self.outcomes.items()) if outcome.startswith((NOT_RUN, FAILED))
        }
        self.has_failures = any(outcome.startswith(FAILED) for outcome in self.unfinished.values())
        self._runs = {run.data.tags.get("key"): run for run in reversed(self.tracker.search())}
        self._downloaded: dict[tuple[str, str], bytes] = {}
        self._scores: dict[str, dict[str, float]] = {}
        self._jackknifed: dict[str, dict[str, np.ndarray]] = {}

    def _finished(self, step: str) -> dict[str, Run]:
        """Return the runs of the finished steps named `step` or `step/...`, by the rest of their names."""
        return {
            name.removeprefix(step): self._runs[key]
            for name, key in sorted(self.outcomes.items())
            if f"{name}/".startswith(f"{step}/") and key in self._runs
        }

    def runs(self, step: str) -> list[Run]:
        """Return the runs of all finished steps named `step` or `step/...`, such as one for each seed."""
        return list(self._finished(step).values())

    def run(self, step: str) -> Run | None:
        """Return the run of a step's first seed, or None if it has no result."""
        return next(iter(self.runs(step)), None)

    def by_seed(self, step: str) -> dict[Hashable, Run]:
        """Return a step's runs under keys that pair them with another step's: by seed, and on the same data."""
        return {(seed, run.data.params.get("data_fingerprint")): run for seed, run in self._finished(step).items()}

    def _all_scores(self, run: Run) -> dict[str, float]:
        if run.info.run_id not in self._scores:
            self._scores[run.info.run_id] = self.tracker.all_scores(run)
        return self._scores[run.info.run_id]

    def metric(self, step: str, metric: str) -> Scores:
        """Return a metric under each seed of a step that logged it."""
        logged = {seed: self._all_scores(run).get(metric) for seed, run in self.by_seed(step).items()}
        return {seed: np.array([value]) for seed, value in logged.items() if value is not None}

    def score(self, step: str, metric: str) -> float | str:
        """Return a metric's mean over a step's seeds, or else "n/a", "not run" or "failed" for its table cell."""
        if values := self.metric(step, metric):
            return float(np.mean(list(values.values())))
        return "n/a" if self.runs(step) else self.why_missing(step)

    def test_scores(self, step: str, score: str) -> Scores:
        """Return a segmenter's test score under each seed, with jackknife values if the run logged its record."""
        scores, runs = self.metric(step, f"test/{score}"), self.by_seed(step)
        return {seed: np.append(scores[seed], self._without_each_block(runs[seed]).get(score, [])) for seed in scores}

    def _without_each_block(self, run: Run) -> dict[str, np.ndarray]:
        run_id = run.info.run_id
        if run_id not in self._jackknifed:
            has_record = any(file.path == RECORD_FILE for file in self.tracker.client.list_artifacts(run_id))
            record = has_record and RunRecord.model_validate(self.data(run, RECORD_FILE))
            self._jackknifed[run_id] = scores_without_each_block(record) if record else {}
        return self._jackknifed[run_id]

    def why_missing(self, step: str) -> str:
        """Return "failed" if this step, or one named `step/...`, has failed, and otherwise "not run"."""
        outcomes = (outcome for name, outcome in self.outcomes.items() if f"{name}/".startswith(f"{step}/"))
        return FAILED if any(outcome.startswith(FAILED) for outcome in outcomes) else NOT_RUN

    def curve(self, run: Run, metric: str) -> np.ndarray:
        """Return a metric's history as rows of (step, value), with the last value of a step that was repeated."""
        history = sorted(
            self.tracker.client.get_metric_history(run.info.run_id, metric), key=lambda point: point.timestamp
        )
        return np.array(sorted({point.step: point.value for point in history}.items())).reshape(-1, 2)

    def _artifact(self, run: Run, file: str) -> bytes:
        key = run.info.run_id, file
        if key not in self._downloaded:
            with tempfile.TemporaryDirectory() as scratch:
                self._downloaded[key] = Path(self.tracker.client.download_artifacts(*key, scratch)).read_bytes()
        return self._downloaded[key]

    def data(self, run: Run, file: str) -> Any:
        """Read a JSON artifact."""
        return json.loads(self._artifact(run, file))

    def picture(self, run: Run, file: str) -> np.ndarray:
        """Read an image artifact as uint8 RGB."""
        return decode_rgb(self._artifact(run, file), file)

    def provenance(self, runs: Iterable[Run | None]) -> str:
        """Return the table footnote that names the data and the training budget of these runs."""
        finished = [run for run in runs if run]
        data = dict.fromkeys(run.data.tags["data"] for run in finished)
        count = len({run.data.params["seed"] for run in finished if "seed" in run.data.params})
        seeds = f" Seeds: {count}." if count else ""
        subsets = (
            "" if self.budget == "paper" else " Validation and test sets may be seeded subsets, of the sizes given."
        )
        return f"Data: {'; '.join(data) or 'none yet'}. Budget: {self.budget}.{seeds}{subsets}"

    def recipes(self, runs: Iterable[Run | None]) -> str:
        """Return the table footnote that says how each network was trained, from the settings that its run logged."""
        models: dict[str, dict[str, None]] = {}
        for run in filter(None, runs):
            models.setdefault(_recipe(run.data.params), {})[run.data.params["model"]] = None
        warning = [] if self.budget == "paper" else ["Not the paper's schedule."]
        return " ".join([*warning, *(f"{', '.join(names)}: {recipe}." for recipe, names in models.items())])


def _recipe(params: dict[str, str]) -> str:
    def given(key: str) -> str | None:
        return None if params.get(key) in (None, "None") else params[key]

    parts = [
        given("model_options.width") and f"narrowed from 64 channels to {params['model_options.width']}",
        "from ImageNet weights" if params["started_pretrained"] == "True" else "from random weights",
        f"{params['epochs']} x {given('steps_per_epoch') or 'all'} steps of {params['batch_size']}",
        given("tiling.resize_px") and f"photos resized to {params['tiling.resize_px']} px",
        given("crop_px") and f"{params['crop_px']} px crops",
        given("loss") and f"{params['loss']} with crack weight {float(params['crack_weight']):g}",
        f"{params['optimiser.name']} at {params['optimiser.learning_rate']}",
        given("augment") not in (None, "none") and f"augmentation: {params['augment']}",
    ]
    return ", ".join(part for part in parts if part)
