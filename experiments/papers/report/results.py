"""Reads from MLflow the scores, curves and artifacts of each experiment (step) of `crackgauge reproduce`."""

import json
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from mlflow.entities import Run

from crackgauge.errors import DataError
from crackgauge.experiments.tracking import has_store, open_tracker
from crackgauge.photos.pixels import decode_rgb

STEP_TAG = "step/"
NOT_RUN, FAILED = "not run", "failed"


class Results:
    """The results of the latest `crackgauge reproduce` in `out`, by experiment (step), such as "paper3/unet".

    Attributes:
        budget: The size of its runs: "smoke", "cpu" or "paper".
        unfinished: For each step that failed or was not run, the reason.
        run: Returns a step's MLflow run, or None if it has no result.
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
        self.run = cache(self._run)

    def _run(self, step: str) -> Run | None:
        if step not in self.outcomes or step in self.unfinished:
            return None
        return next(iter(self.tracker.search(key=self.outcomes[step])), None)

    def runs(self, prefix: str) -> list[Run]:
        """Return the runs of all finished steps whose names start with `prefix/`, such as one for each seed."""
        return [run for step in sorted(self.outcomes) if step.startswith(f"{prefix}/") and (run := self.run(step))]

    def score(self, step: str, metric: str) -> float | str:
        """Return the metric that a step logged, or else "n/a", "not run" or "failed" to show in its table cell."""
        return run.data.metrics.get(metric, "n/a") if (run := self.run(step)) else self.why_missing(step)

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
        with tempfile.TemporaryDirectory() as scratch:
            return Path(self.tracker.client.download_artifacts(run.info.run_id, file, scratch)).read_bytes()

    def data(self, run: Run, file: str) -> Any:
        """Read a JSON artifact."""
        return json.loads(self._artifact(run, file))

    def picture(self, run: Run, file: str) -> np.ndarray:
        """Read an image artifact as uint8 RGB."""
        return decode_rgb(self._artifact(run, file), file)

    def provenance(self, runs: Iterable[Run | None]) -> str:
        """Return the table footnote that names the data and the training budget of these runs."""
        data = dict.fromkeys(run.data.tags["data"] for run in runs if run)
        subsets = (
            "" if self.budget == "paper" else " Validation and test sets may be seeded subsets, of the sizes given."
        )
        return f"Data: {'; '.join(data) or 'none yet'}. Budget: {self.budget}.{subsets}"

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
