"""Paper 1's second half: rows of a segmenter's masks, a sweep for each regressor, lengths, and the time a patch."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from crackgauge import sweeps
from crackgauge.datamodules.beams import PATCH_PX
from crackgauge.detection.bundle import Bundle
from crackgauge.detection.probability_map import with_probability_map
from crackgauge.detection.tiles import logit
from crackgauge.errors import DataError
from crackgauge.experiments import hardware
from crackgauge.experiments.examples import read_prediction
from crackgauge.experiments.export import attach_regressor
from crackgauge.experiments.labelled_sets import LabelledSet, load_data
from crackgauge.experiments.segmenter import TrainedSegmenter, train_segmenter
from crackgauge.experiments.settings import RunSettings
from crackgauge.experiments.tracking import TrackedRun, open_tracker
from crackgauge.experiments.workspace import Workspace
from crackgauge.labels.beams import Frame
from crackgauge.lightning_modules.segmentation import SegmentationModule
from crackgauge.progress import console, track
from crackgauge.storage import fingerprint, write_bytes
from crackgauge.width.rows import ROW_PX, SPECK_PX, mask_row, row_columns, vertical_extent_px

_TIMED_PATCHES = 3
_HALF = {"16-mixed": torch.float16, "bf16-mixed": torch.bfloat16}


@dataclass(frozen=True)
class FittedRegressor:
    key: str
    name: str
    cv_mae: float
    test_scores: dict[str, float]
    graph: Path


def sweep_parent(run: TrackedRun) -> sweeps.MlflowParent:
    return sweeps.MlflowParent(run.tracker.uri, run.tracker.experiment_id, run.run_id)


def _load(trained: TrainedSegmenter) -> SegmentationModule:
    return SegmentationModule.load_from_checkpoint(trained.checkpoint, "cpu", pretrained=False).eval()


def _seconds_per_patch(trained: TrainedSegmenter, channels: int) -> float:
    """Eager fp32 on the CPU, as the paper timed it."""
    module, patch, seconds = _load(trained), np.zeros((PATCH_PX, PATCH_PX, channels), np.uint8), []
    for _ in range(1 + _TIMED_PATCHES):
        start = time.perf_counter()
        module.photo_logits(patch)
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds[1:]))


class BeamWidths:
    """Every array has one entry for each location in each frame."""

    def __init__(
        self, settings: RunSettings, data: LabelledSet, trained: TrainedSegmenter, workspace: Workspace
    ) -> None:
        if data.beams is None:
            raise DataError(
                f"{data.name} has no widths.csv, so no regressor can be fitted: "
                "docs/reproducing.md describes the folder."
            )
        self.settings, self.data, self.trained, self.workspace = settings, data, trained, workspace
        self.frames, self.tracker = data.beams.frames, open_tracker(workspace.folder)
        located = [(frame, point) for frame in self.frames for point in frame.points]
        self.widths_mm = np.array([point.width_mm for _, point in located])
        self.beam, self.group, self.is_test = (
            np.array([getattr(frame, name) for frame, _ in located]) for name in ("beam", "group", "is_test")
        )
        self.location = [number for frame in self.frames for number in range(1, len(frame.points) + 1)]
        self.px_per_mm = float(np.mean([frame.px_per_mm for frame in self.frames]))
        self.identity = trained.key, data.beams.fingerprint()

    def _frame_rows(self, frame: Frame, module: SegmentationModule, bundle: Bundle) -> list[np.ndarray]:
        pixels, stretch = frame.sample.read()[0], frame.px_per_mm / self.px_per_mm
        if bundle.spec.channels == 4:
            pixels = with_probability_map(pixels, bundle.members, bundle.spec.normalisation)
        height, width = pixels.shape[:2]
        crossed = np.zeros((height, width), bool)  # the other tiles cannot change a row
        for point in frame.points:
            if not (0 <= round(point.x) < width and 0 <= round(point.y) < height):
                raise DataError(f"widths.csv puts a location at {point.x:g}, {point.y:g}, outside {frame.sample.name}.")
            crossed[round(point.y), np.rint(row_columns(point.x, ROW_PX, stretch)).astype(int).clip(0, width - 1)] = (
                True
            )
        mask = module.photo_logits(pixels, crossed) > logit(bundle.spec.threshold)
        return [mask_row(mask, point.x, point.y, ROW_PX, stretch) for point in frame.points]

    def _rows_of(self, trained: TrainedSegmenter) -> np.ndarray:
        def cut(_: Path) -> list[list[int]]:
            device, half = "cuda" if hardware.has_gpu() else "cpu", _HALF.get(self.settings.precision)
            module, bundle = _load(trained).to(device), Bundle(trained.bundle)
            with torch.autocast(device, half, enabled=half is not None):
                rows = [
                    row
                    for frame in track(self.frames, "Cutting rows")
                    for row in self._frame_rows(frame, module, bundle)
                ]
            return np.array(rows, int).tolist()

        return np.array(self.workspace.stage("rows", trained.key, self.identity).once(cut), np.float32)

    @cached_property
    def rows(self) -> np.ndarray:
        return self._rows_of(self.trained)

    def _sweep(
        self, name: str, regressor: str, rows: np.ndarray, chosen: np.ndarray, run: TrackedRun | None = None
    ) -> sweeps.SweepResult:
        return sweeps.run_sweep(
            name,
            regressor,
            rows[chosen],
            self.widths_mm[chosen],
            self.group[chosen],
            grid=sweeps.grid_for(regressor, self.settings.budget),
            storage=self.settings.beams.storage or self.workspace.optuna_url,
            seed=self.settings.seed,
            workers=self.settings.beams.sweep_workers,
            mlflow_parent=sweep_parent(run) if run else None,
        )

    def _fit(
        self, regressor: str, params: sweeps.Params, rows: np.ndarray, chosen: np.ndarray
    ) -> sweeps.WidthRegressor:
        return sweeps.fit_regressor(regressor, params, rows[chosen], self.widths_mm[chosen], self.settings.seed)

    def _leave_each_beam_out(self, regressor: str, params: sweeps.Params) -> np.ndarray:
        """Each beam's widths from the others'. Under `paper` the segmenter and the sweep are done again without it."""
        predicted_mm, rows = np.empty(len(self.widths_mm)), self.rows
        for beam in np.unique(self.beam).tolist():
            others = self.beam != beam
            if self.settings.beams.retrain_without_each:
                blind = self.settings.model_copy(
                    update={"beams": self.settings.beams.model_copy(update={"held_out": beam})}
                )
                rows = self._rows_of(train_segmenter(blind, load_data(blind, self.workspace), self.workspace))
                params = self._sweep(f"{self.settings.model}-without-{beam}", regressor, rows, others).best_params
            predicted_mm[~others] = self._fit(regressor, params, rows, others).predict(rows[~others])
        return predicted_mm

    def regressor(self, name: str) -> FittedRegressor:
        """Chosen by cross-validation on the training frames, and tested once."""
        settings, grid = self.settings, sweeps.grid_for(name, self.settings.budget)
        stage = self.workspace.stage(
            name, self.identity, dict(grid), settings.beams.retrain_without_each, settings.beams.storage
        )
        key, parameters = stage.folder.name, {"model": settings.model, "regressor": name, "budget": settings.budget}
        parameters |= settings.beams.model_dump(include={"retrain_without_each"})
        if not self.tracker.is_finished(key):
            rows = self.rows
            console.print(f"Sweeping {name} on the rows of {settings.model}")
            self._sweep(
                settings.model, name, rows, ~self.is_test
            )  # before the stage is locked, so that others can join

        def fit(folder: Path) -> tuple[float, dict[str, float]]:
            rows = self.rows
            with self.tracker.run(
                f"{settings.model} + {name}", key, "sweep", parameters, data=self.data.description
            ) as run:
                sweep = self._sweep(settings.model, name, rows, ~self.is_test, run)
                fitted = self._fit(name, sweep.best_params, rows, ~self.is_test)
                predicted_mm = fitted.predict(rows)
                scores = sweeps.regression_scores(self.widths_mm[self.is_test], predicted_mm[self.is_test])
                run.log_parameters({"best": sweep.best_params, "grid_points": len(sweep.points)})
                run.log_scores({"cv_mae": sweep.cv_mae})
                run.log_scores(scores, "test/")
                if len(set(self.beam)) > 1:
                    unseen_mm = self._leave_each_beam_out(name, sweep.best_params)
                    run.log_scores(sweeps.regression_scores(self.widths_mm, unseen_mm), "unseen_beam/")
                columns = {
                    "beam": self.beam,
                    "location": self.location,
                    "is_test": self.is_test,
                    "width_mm": self.widths_mm,
                    "predicted_mm": predicted_mm,
                }
                run.log_data({column: np.asarray(values).tolist() for column, values in columns.items()}, "widths.json")
                write_bytes(folder / "regressor.onnx", sweeps.regressor_to_onnx(fitted, ROW_PX))
            return sweep.cv_mae, scores

        cv_mae, scores = stage.once(fit, lambda: self.tracker.is_finished(key))
        return FittedRegressor(key, name, cv_mae, scores, stage.folder / "regressor.onnx")

    def bundle_best(self, regressors: Sequence[FittedRegressor]) -> FittedRegressor:
        """Puts the regressor with the lowest cross-validated error in the segmenter's bundle."""
        best = min(regressors, key=lambda fitted: fitted.cv_mae)
        attach_regressor(self.trained.bundle, best.graph.read_bytes(), best.name, ROW_PX, self.px_per_mm)
        (run,) = self.tracker.search(key=self.trained.key)
        TrackedRun(self.tracker, run.info.run_id).log_folder(self.trained.bundle, "bundle")
        return best

    def lengths(self) -> str:
        """Logs the errors of length on the tested frames, by beam, and the time a patch. Returns the run's key."""
        key = f"lengths-{fingerprint(self.identity, SPECK_PX)}"
        if self.tracker.is_finished(key):
            return key
        frames = {frame.sample.name: frame for frame in self.frames}
        tested = [frames[sample.name] for sample in self.data.splits.test]
        found_mm = [
            vertical_extent_px(read_prediction(self.trained.folder, index)) / frame.px_per_mm
            for index, frame in enumerate(tested)
        ]
        parameters = self.settings.model_dump(include={"model", "budget"})
        with self.tracker.run(
            f"{self.settings.model} lengths", key, "lengths", parameters, data=self.data.description
        ) as run:
            pairs = [
                {"beam": frame.beam, "length_mm": frame.length_mm, "found_mm": found}
                for frame, found in zip(tested, found_mm, strict=True)
            ]
            run.log_data(pairs, "lengths.json")
            errors = sweeps.regression_scores([frame.length_mm for frame in tested], found_mm)
            run.log_scores({name: errors[name] for name in ("rmse", "mae", "max_error")}, "length/")
            run.log_scores({"seconds_per_patch": _seconds_per_patch(self.trained, self.settings.channels)})
        return key
