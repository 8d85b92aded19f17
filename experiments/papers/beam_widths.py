"""Estimates crack widths and lengths from a segmenter's masks, as in Rao et al. (2022), which is paper 1.

The data is a beam test: video frames of concrete beams under load, with crack widths measured at known locations. At
each location, a row of the mask is cut across the crack, and a regressor learns the width from that row. The same
regressors are also grid-searched (swept) on real brightness profiles, which the paper does not do.
"""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from crackgauge import sweeps
from crackgauge.datamodules.beams import PATCH_PX
from crackgauge.datamodules.labelled_sets import LabelledSet
from crackgauge.detection.bundle import Bundle
from crackgauge.detection.probability_map import with_probability_map
from crackgauge.detection.tiles import logit
from crackgauge.errors import DataError
from crackgauge.experiments.export.bundles import attach_regressor
from crackgauge.experiments.settings import RunSettings
from crackgauge.experiments.tracking import TrackedRun, log_once, open_tracker
from crackgauge.experiments.tracking.predictions import read_prediction
from crackgauge.experiments.training import hardware
from crackgauge.experiments.training.data import load_data
from crackgauge.experiments.training.steps import TrainedSegmenter, train_segmenter
from crackgauge.labels.beams import BeamFrame, Beams
from crackgauge.labels.decoding import CRACK
from crackgauge.labels.public_sets import data_root
from crackgauge.labels.sample import SPLITS, read_all
from crackgauge.labels.width_profiles import read_width_profiles
from crackgauge.lightning_modules.segmentation import SegmentationModule
from crackgauge.progress import console, track
from crackgauge.storage import fingerprint, write_bytes
from crackgauge.width.rows import ROW_PX, mask_row, row_columns, vertical_extent_px
from crackgauge.workspace import Workspace

# Part of each stage's name. Raise it when rows, lengths or the data's description come out differently, so that
# stored ones are computed again. tests/experiments/test_beam_widths.py holds this version's known outputs.
BEAMS_VERSION = 1
PROFILES = "width-profiles"
_TIMED_PATCHES = 3
_AUTOCAST_TYPES = {"16-mixed": torch.float16, "bf16-mixed": torch.bfloat16}


def require_beams(data: LabelledSet) -> Beams:
    """Return the data set's beam test (frames with measured crack widths), or raise a DataError if it has none."""
    if data.beams is None:
        raise DataError(
            f"{data.name} has no widths.csv, so no regressor can be fitted: docs/reproducing.md describes the folder."
        )
    return data.beams


def describe_beams(data: LabelledSet, workspace: Workspace) -> str:
    """Log a beam test's image counts, shares of crack pixels and measured widths to MLflow. Return the run's key.

    The report builds its versions of Tables 1 to 3 and Figure 4 of Rao et al. (2022) from them.
    """
    beams = require_beams(data)
    beam_of = {frame.sample.parent: frame.beam for frame in beams.frames}

    def count(split: str) -> dict[str, Any]:
        samples, crack_px, all_px = data.splits[split], 0, 0
        for _, label in track(read_all(samples), f"Counting crack pixels in {split}", len(samples)):
            crack_px += int(np.count_nonzero(label == CRACK))
            all_px += label.size
        counts = Counter(beam_of.get(sample.parent) for sample in samples)
        by_beam = {beam: counts[beam] for beam in beam_of.values()}
        return {"count": len(samples), "shape": label.shape, "by_beam": by_beam, "crack_share": crack_px / all_px}

    def describe(run: TrackedRun) -> None:
        widths = [
            {"beam": frame.beam, "is_test": frame.is_test, "width_mm": point.width_mm}
            for frame in beams.frames
            for point in frame.points
        ]
        run.log_data({"splits": {split: count(split) for split in SPLITS}, "widths": widths}, "data.json")

    parameters = {"data_fingerprint": data.fingerprint, "widths_fingerprint": beams.fingerprint()}
    stage = workspace.stage("data", parameters, BEAMS_VERSION)
    return log_once(
        workspace, stage, describe, name=data.name, kind="data", parameters=parameters, data=data.description
    )


def frame_rows(
    frame: BeamFrame, segment: Callable[[np.ndarray, np.ndarray], np.ndarray], row_px_per_mm: float
) -> list[np.ndarray]:
    """Segment a frame, and return a horizontal row of its mask at each location where the width was measured.

    Args:
        frame: A video frame of a concrete beam under load.
        segment: Returns a bool mask, given the frame's RGB pixels and a bool map of the pixels that the rows need. It
            may skip the tiles that hold no needed pixel.
        row_px_per_mm: The scale to which the rows are stretched, since a regressor works at only one scale.
    """
    rgb, stretch = frame.sample.read()[0], frame.px_per_mm / row_px_per_mm
    needed = np.zeros(rgb.shape[:2], bool)
    for point in frame.points:
        columns = np.rint(row_columns(point.x, ROW_PX, stretch)).astype(int)
        needed[round(point.y), columns.clip(0, rgb.shape[1] - 1)] = True
    mask = segment(rgb, needed)
    return [mask_row(mask, point.x, point.y, ROW_PX, stretch) for point in frame.points]


def _load_module(trained: TrainedSegmenter) -> SegmentationModule:
    return SegmentationModule.load_from_checkpoint(trained.checkpoint, "cpu", pretrained=False).eval()


def _seconds_per_patch(trained: TrainedSegmenter) -> float:
    """Return the median seconds to segment one 256 px patch after a warm-up, in eager fp32 on the CPU as published."""
    module, seconds = _load_module(trained), []
    patch = np.zeros((PATCH_PX, PATCH_PX, trained.record.settings["channels"]), np.uint8)
    for _ in range(1 + _TIMED_PATCHES):
        start = time.perf_counter()
        module.photo_logits(patch)
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds[1:]))


def _sweep_options(regressor: str, settings: RunSettings, workspace: Workspace) -> dict[str, Any]:
    return {
        "grid": sweeps.grid_for(regressor, settings.budget),
        "storage": settings.beams.storage or workspace.folder / sweeps.DATABASE,
        "seed": settings.seed,
        "workers": settings.beams.sweep_workers,
    }


def _mlflow_parent(run: TrackedRun) -> sweeps.MlflowParent:
    return sweeps.MlflowParent(run.tracker.uri, run.tracker.experiment_id, run.run_id)


def _log_sweep(run: TrackedRun, sweep: sweeps.SweepResult, test_scores: dict[str, float]) -> None:
    run.log_parameters({"best": sweep.best_params, "grid_points": len(sweep.points)})
    run.log_scores({"cv_mae": sweep.cv_mae})
    run.log_scores(test_scores, "test/")


@dataclass(frozen=True)
class FittedRegressor:
    """A width regressor tuned by grid search, with its MLflow run's key, its errors in mm and its ONNX file."""

    key: str
    name: str
    cv_mae: float
    test_scores: dict[str, float]
    onnx_file: Path


class BeamWidths:
    """Fits width regressors on one trained segmenter's masks, and measures crack lengths in them.

    Every result is stored, so a call that has finished before only reads it.

    Args:
        settings: The segmenter's training settings. `settings.beams` also controls the grid searches.
        data: A data set that holds a beam test: frames of loaded beams, with measured crack widths.
        trained: The segmenter.
        workspace: The `--out` folder.
    """

    def __init__(
        self, settings: RunSettings, data: LabelledSet, trained: TrainedSegmenter, workspace: Workspace
    ) -> None:
        self.trained, self._settings, self._workspace = trained, settings, workspace
        self._beams, self._tracker = require_beams(data), open_tracker(workspace.folder)
        self._log_once = partial(log_once, workspace, data=data.description, parent=trained.key)
        self._inputs = self._beams.fingerprint(), BEAMS_VERSION
        frames = self._beams.frames
        self._row_px_per_mm = float(np.mean([frame.px_per_mm for frame in frames]))
        # Each of these arrays has one entry for each location in each frame.
        located = [(frame, point) for frame in frames for point in frame.points]
        self._widths_mm = np.array([point.width_mm for _, point in located])
        self._beam = np.array([frame.beam for frame, _ in located])
        self._group = np.array([frame.group for frame, _ in located])
        self._is_test = np.array([frame.is_test for frame, _ in located])
        self._location = np.concatenate([np.arange(len(frame.points)) + 1 for frame in frames])

    def _cut_rows(self, trained: TrainedSegmenter) -> np.ndarray:
        def cut(_: Path) -> list[list[int]]:
            device, dtype = "cuda" if hardware.has_gpu() else "cpu", _AUTOCAST_TYPES.get(self._settings.precision)
            module, rows = _load_module(trained).to(device), []
            bundle = Bundle(trained.bundle) if self._settings.channels == 4 else None  # it holds the classifiers

            def segment(pixels: np.ndarray, needed: np.ndarray) -> np.ndarray:
                if bundle:
                    pixels = with_probability_map(pixels, bundle.members, bundle.spec.normalisation)
                with torch.autocast(device, dtype, enabled=dtype is not None):
                    return module.photo_logits(pixels, needed) > logit(trained.record.threshold)

            for frame in track(self._beams.frames, "Cutting rows"):
                rows += frame_rows(frame, segment, self._row_px_per_mm)
            return np.array(rows, int).tolist()

        return np.array(self._workspace.stage("rows", trained.key, self._inputs).once(cut), np.float32)

    @cached_property
    def _rows(self) -> np.ndarray:
        return self._cut_rows(self.trained)

    def _sweep(
        self, name: str, regressor: str, rows: np.ndarray, chosen: np.ndarray, **more: Any
    ) -> sweeps.SweepResult:
        options = _sweep_options(regressor, self._settings, self._workspace) | more
        return sweeps.run_sweep(name, regressor, rows[chosen], self._widths_mm[chosen], self._group[chosen], **options)

    def _leave_each_beam_out(self, regressor: str, params: sweeps.Params) -> np.ndarray:
        """Return every location's width in mm, as predicted by a regressor that was fitted only on the other beams."""
        settings, predicted_mm, rows = self._settings, np.empty(len(self._widths_mm)), self._rows
        for beam in self._beams.names:
            others = self._beam != beam
            if settings.beams.retrain_without_each:  # then neither the segmenter nor the sweep sees the beam either
                without = settings.model_copy(update={"beams": settings.beams.model_copy(update={"held_out": beam})})
                rows = self._cut_rows(train_segmenter(without, load_data(without, self._workspace), self._workspace))
                params = self._sweep(f"{settings.model}-without-{beam}", regressor, rows, others).best_params
            fitted = sweeps.fit_regressor(regressor, params, rows[others], self._widths_mm[others], settings.seed)
            predicted_mm[~others] = fitted.predict(rows[~others])
        return predicted_mm

    def _fit_and_test(self, regressor: str, onnx_file: Path, run: TrackedRun) -> None:
        rows, widths_mm, is_test = self._rows, self._widths_mm, self._is_test
        sweep = self._sweep(self._settings.model, regressor, rows, ~is_test, mlflow_parent=_mlflow_parent(run))
        fitted = sweeps.fit_regressor(
            regressor, sweep.best_params, rows[~is_test], widths_mm[~is_test], self._settings.seed
        )
        predicted_mm = fitted.predict(rows)
        _log_sweep(run, sweep, sweeps.regression_scores(widths_mm[is_test], predicted_mm[is_test]))
        if len(self._beams.names) > 1:
            unseen_mm = self._leave_each_beam_out(regressor, sweep.best_params)
            run.log_scores(sweeps.regression_scores(widths_mm, unseen_mm), "unseen_beam/")
        columns = {
            "beam": self._beam,
            "location": self._location,
            "is_test": is_test,
            "width_mm": widths_mm,
            "predicted_mm": predicted_mm,
        }
        run.log_data({column: values.tolist() for column, values in columns.items()}, "widths.json")
        write_bytes(onnx_file, sweeps.regressor_to_onnx(fitted, ROW_PX))

    def regressor(self, name: str) -> FittedRegressor:
        """Return width regressor `name`, tuned by cross-validation on the training frames and then tested once."""
        model, plan = self._settings.model, self._settings.beams
        method = sweeps.grid_for(name, self._settings.budget), sweeps.SWEEP_VERSION, plan.retrain_without_each
        stage = self._workspace.stage(name, self.trained.key, self._inputs, method, plan.storage)
        parameters = {"model": model, "regressor": name, "budget": self._settings.budget}
        onnx_file = stage.folder / "regressor.onnx"

        def search() -> None:
            console.print(f"Sweeping {name} on the rows of {model}")
            self._sweep(model, name, self._rows, ~self._is_test)

        key = self._log_once(
            stage,
            partial(self._fit_and_test, name, onnx_file),
            name=f"{model} + {name}",
            kind="sweep",
            parameters=parameters | {"retrain_without_each": plan.retrain_without_each},
            shared_work=search,
        )
        metrics = self._tracker.search(key=key)[0].data.metrics
        tested = {score.removeprefix("test/"): value for score, value in metrics.items() if score.startswith("test/")}
        return FittedRegressor(key, name, metrics["cv_mae"], tested, onnx_file)

    def bundle_best(self, regressors: Sequence[FittedRegressor]) -> FittedRegressor:
        """Add the regressor with the lowest cross-validated error to the model bundle, and return that regressor."""
        best = min(regressors, key=lambda fitted: fitted.cv_mae)
        attach_regressor(self.trained.bundle, best.onnx_file.read_bytes(), best.name, ROW_PX, self._row_px_per_mm)
        run = self._tracker.search(key=self.trained.key)[0]
        TrackedRun(self._tracker, run.info.run_id).log_folder(self.trained.bundle, "bundle")
        return best

    def _log_lengths(self, run: TrackedRun) -> None:
        by_name = {frame.sample.name: frame for frame in self._beams.frames}
        tested: list[dict[str, Any]] = []
        for index, photo in enumerate(self.trained.record.photos):
            frame, found_px = by_name[photo.name], vertical_extent_px(read_prediction(self.trained.folder, index))
            tested.append({"beam": frame.beam, "length_mm": frame.length_mm, "found_mm": found_px / frame.px_per_mm})

        def errors(rows: list[dict[str, Any]]) -> dict[str, float]:
            truth_mm, found_mm = ([row[column] for row in rows] for column in ("length_mm", "found_mm"))
            return {"frames": len(rows)} | sweeps.regression_scores(truth_mm, found_mm)

        beams = dict.fromkeys(row["beam"] for row in tested)
        by_beam = {beam: errors([row for row in tested if row["beam"] == beam]) for beam in beams}
        run.log_data({"by_beam": by_beam, "frames": tested}, "lengths.json")
        run.log_scores(errors(tested), "length/")
        run.log_scores({"seconds_per_patch": _seconds_per_patch(self.trained)})

    def lengths(self) -> str:
        """Log the test frames' crack length errors and the time to segment a patch. Return the MLflow run's key."""
        return self._log_once(
            self._workspace.stage("lengths", self.trained.key, self._inputs, self.trained.test_scores),
            self._log_lengths,
            name=f"{self._settings.model} lengths",
            kind="lengths",
            parameters=self._settings.model_dump(include={"model", "budget"}),
        )


def add_width_regressor(
    settings: RunSettings, data: LabelledSet, trained: TrainedSegmenter, workspace: Workspace
) -> None:
    """Add the best width regressor to a trained segmenter's model bundle, and log the errors in crack length.

    Each of `settings.beams.regressors` is tuned by grid search on rows cut from the segmenter's masks.
    """
    widths = BeamWidths(settings, data, trained, workspace)
    widths.lengths()
    best = widths.bundle_best([widths.regressor(name) for name in settings.beams.regressors])
    console.print(
        f"Cross-validation chose {best.name}; its mean error on the test frames is {best.test_scores['mae']:.3f} mm"
    )


def sweep_real_profiles(regressor: str, settings: RunSettings, workspace: Workspace) -> str:
    """Score a width regressor on real brightness profiles by nested cross-validation. Return the MLflow run's key."""
    profiles, options = read_width_profiles(data_root() / PROFILES), _sweep_options(regressor, settings, workspace)
    search = partial(sweeps.sweep_profiles, profiles, regressor, **options)

    def sweep(run: TrackedRun) -> None:
        result = search(mlflow_parent=_mlflow_parent(run))
        _log_sweep(run, result.sweep, result.scores)

    content = fingerprint([asdict(profile) | {"grey_values": profile.grey_values.tolist()} for profile in profiles])
    parameters = {"regressor": regressor, "budget": settings.budget, "seed": settings.seed, "data_fingerprint": content}
    return log_once(
        workspace,
        workspace.stage("sweep", parameters, settings.beams.storage, options["grid"], sweeps.SWEEP_VERSION),
        sweep,
        name=f"{PROFILES} + {regressor}",
        kind="sweep",
        parameters=parameters,
        data=f"{PROFILES}: {len(profiles)} real profiles",
        shared_work=search,
    )


def sweep_regressor(regressor: str, settings: RunSettings, out: Path) -> dict[str, float]:
    """Run one width regressor's grid search, as `crackgauge sweep` does, and return the errors that it logged.

    It uses real brightness profiles if `settings.data` is "width-profiles". Otherwise it uses rows cut from the masks
    of the segmenter that `settings` describes, which is trained first if need be.
    """
    sweeps.grid_for(regressor, settings.budget)  # refuses a wrong name before anything is trained
    workspace = Workspace(out)
    if settings.data == PROFILES:
        key = sweep_real_profiles(regressor, settings, workspace)
    else:
        data = load_data(settings, workspace)
        require_beams(data)
        key = BeamWidths(settings, data, train_segmenter(settings, data, workspace), workspace).regressor(regressor).key
    (run,) = open_tracker(workspace.folder).search(key=key)
    return dict(sorted(run.data.metrics.items()))
