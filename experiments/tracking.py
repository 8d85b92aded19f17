"""MLflow: where runs are kept, and how one is opened, filled and closed."""

import logging
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run
from PIL import Image

EXPERIMENT = "crackgauge"
logging.getLogger("mlflow").setLevel(logging.WARNING)
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")  # one bar for every small picture


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


@dataclass(frozen=True)
class Tracker:
    uri: str
    experiment_id: str

    @property
    def client(self) -> MlflowClient:
        return MlflowClient(self.uri)

    def search(self, **tags: str) -> list[Run]:
        """Runs with these tags, newest first."""
        query = " and ".join(f"tags.`{name}` = '{value}'" for name, value in tags.items())
        return self.client.search_runs([self.experiment_id], query, max_results=10_000)

    def is_finished(self, key: str) -> bool:
        return any(run.info.status == "FINISHED" for run in self.search(key=key))

    @contextmanager
    def run(self, name: str, key: str, kind: str, parameters: Mapping[str, Any], **tags: str) -> Iterator["TrackedRun"]:
        """The one run for `key`: a new one, or the earlier one opened again."""
        client = self.client
        if earlier := self.search(key=key):
            run_id = earlier[0].info.run_id
            client.update_run(run_id, "RUNNING")
        else:
            run_id = client.create_run(
                self.experiment_id, tags={"key": key, "kind": kind, **tags}, run_name=name
            ).info.run_id
        run = TrackedRun(self, run_id)
        try:
            run.log_parameters(parameters)
            yield run
        except BaseException as error:
            client.set_terminated(run_id, "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
            raise
        client.set_terminated(run_id)


@dataclass(frozen=True)
class TrackedRun:
    tracker: Tracker
    run_id: str

    def log_parameters(self, parameters: Mapping[str, Any]) -> None:
        """MLflow refuses to change a parameter, so a reopened run keeps those that it has."""
        client = self.tracker.client
        known = client.get_run(self.run_id).data.params
        client.log_batch(
            self.run_id, params=[Param(key, str(value)) for key, value in _flatten(parameters) if key not in known]
        )

    def log_scores(self, scores: Mapping[str, float], prefix: str = "") -> None:
        now_ms = int(time.time() * 1000)
        metrics = [Metric(f"{prefix}{name}", float(value), now_ms, 0) for name, value in scores.items()]
        self.tracker.client.log_batch(self.run_id, metrics)

    def log_data(self, content: Any, file: str) -> None:
        """As JSON or YAML, by the file's suffix."""
        self.tracker.client.log_dict(self.run_id, content, file)

    def log_image(self, pixels: np.ndarray, file: str) -> None:
        self.tracker.client.log_image(self.run_id, Image.fromarray(pixels), file)

    def log_folder(self, folder: Path, name: str) -> None:
        self.tracker.client.log_artifacts(self.run_id, str(folder), name)


@cache
def open_tracker(out: Path) -> Tracker:
    """The store in `out`, unless MLFLOW_TRACKING_URI names another."""
    own_uri = os.environ.get("MLFLOW_TRACKING_URI")
    uri = own_uri or f"sqlite:///{(out / 'mlflow.db').as_posix()}"
    out.mkdir(parents=True, exist_ok=True)
    with FileLock(out / ".mlflow.lock"):  # two first runs would both create the tables
        client = MlflowClient(uri)
        if experiment := client.get_experiment_by_name(EXPERIMENT):
            return Tracker(uri, experiment.experiment_id)
        artifacts = None if own_uri else (out / "artifacts").as_uri()
        tags = {"mlflow.experimentKind": "custom_model_development"}  # the UI then opens on runs, not on traces
        return Tracker(uri, client.create_experiment(EXPERIMENT, artifacts, tags))
