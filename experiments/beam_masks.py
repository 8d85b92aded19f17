"""MOVED."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from crackgauge.datamodules.beams import PATCH_PX
from crackgauge.detection.bundle import Bundle
from crackgauge.detection.probability_map import with_probability_map
from crackgauge.detection.tiles import logit
from crackgauge.experiments import hardware
from crackgauge.experiments.code_fingerprint import code_fingerprint, dotted_name
from crackgauge.experiments.segmenter import TrainedSegmenter
from crackgauge.experiments.segmenter.identity import EVERY_NETWORK
from crackgauge.experiments.tracking import TrackedRun
from crackgauge.experiments.tracking.predictions import read_prediction
from crackgauge.experiments.workspace import Stage, Workspace
from crackgauge.labels.beams import Beams, Frame
from crackgauge.lightning_modules.segmentation import SegmentationModule
from crackgauge.progress import track
from crackgauge.sweeps import regression_scores
from crackgauge.width.rows import ROW_PX, mask_row, row_columns, vertical_extent_px

# The segmenter's key stands for its network, and of a bundle the rows take only the classifiers.
BEHIND_THE_ROWS = (*EVERY_NETWORK, dotted_name(Bundle))
_TIMED_PATCHES = 3
_HALF = {"16-mixed": torch.float16, "bf16-mixed": torch.bfloat16}


def _load(trained: TrainedSegmenter) -> SegmentationModule:
    return SegmentationModule.load_from_checkpoint(trained.checkpoint, "cpu", pretrained=False).eval()


def row_px_per_mm(beams: Beams) -> float:
    """The one scale to which every frame's rows are stretched."""
    return float(np.mean([frame.px_per_mm for frame in beams.frames]))


def _frame_rows(
    frame: Frame, pixels: np.ndarray, module: SegmentationModule, threshold: float, px_per_mm: float
) -> list[np.ndarray]:
    (height, width), stretch = pixels.shape[:2], frame.px_per_mm / px_per_mm
    crossed = np.zeros((height, width), bool)  # the other tiles cannot change a row
    for point in frame.points:
        columns = np.rint(row_columns(point.x, ROW_PX, stretch)).astype(int)
        crossed[round(point.y), columns.clip(0, width - 1)] = True
    mask = module.photo_logits(pixels, crossed) > logit(threshold)
    return [mask_row(mask, point.x, point.y, ROW_PX, stretch) for point in frame.points]


def mask_rows(trained: TrainedSegmenter, beams: Beams, workspace: Workspace) -> np.ndarray:
    """A row of the segmenter's mask for each location in each frame."""

    def cut(_: Path) -> list[list[int]]:
        settings, px_per_mm, rows = trained.record.settings, row_px_per_mm(beams), []
        device, half = "cuda" if hardware.has_gpu() else "cpu", _HALF.get(settings["precision"])
        module = _load(trained).to(device)
        bundle = Bundle(trained.bundle) if settings["channels"] == 4 else None  # it holds the classifiers
        for frame in track(beams.frames, "Cutting rows"):
            pixels = frame.sample.read()[0]
            if bundle:
                pixels = with_probability_map(pixels, bundle.members, bundle.spec.normalisation)
            with torch.autocast(device, half, enabled=half is not None):
                rows += _frame_rows(frame, pixels, module, trained.record.threshold, px_per_mm)
        return np.array(rows, int).tolist()

    return np.array(rows_stage(trained, beams, workspace).once(cut), np.float32)


def rows_stage(trained: TrainedSegmenter, beams: Beams, workspace: Workspace) -> Stage:
    return workspace.stage("rows", trained.key, beams.fingerprint(), code_fingerprint([mask_rows], BEHIND_THE_ROWS))


def _length_errors(frames: Sequence[Frame], found_mm: dict[str, float]) -> dict[str, float]:
    truth, found = [frame.length_mm for frame in frames], [found_mm[frame.sample.name] for frame in frames]
    return {"frames": len(frames)} | regression_scores(truth, found)


def _seconds_per_patch(trained: TrainedSegmenter) -> float:
    """Eager fp32 on the CPU, as the paper timed it. The first pass only warms up."""
    module, seconds = _load(trained), []
    patch = np.zeros((PATCH_PX, PATCH_PX, trained.record.settings["channels"]), np.uint8)
    for _ in range(1 + _TIMED_PATCHES):
        start = time.perf_counter()
        module.photo_logits(patch)
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds[1:]))


def log_lengths(trained: TrainedSegmenter, beams: Beams, run: TrackedRun) -> None:
    """The errors of length on the tested frames, over all and for each beam, and the time a patch."""
    by_name = {frame.sample.name: frame for frame in beams.frames}
    tested = [by_name[photo.name] for photo in trained.record.photos]
    found_mm = {
        frame.sample.name: vertical_extent_px(read_prediction(trained.folder, index)) / frame.px_per_mm
        for index, frame in enumerate(tested)
    }
    by_beam = {
        beam: _length_errors([frame for frame in tested if frame.beam == beam], found_mm)
        for beam in dict.fromkeys(frame.beam for frame in tested)
    }
    frames = [
        {"beam": frame.beam, "length_mm": frame.length_mm, "found_mm": found_mm[frame.sample.name]} for frame in tested
    ]
    run.log_data({"by_beam": by_beam, "frames": frames}, "lengths.json")
    run.log_scores(_length_errors(tested, found_mm), "length/")
    run.log_scores({"seconds_per_patch": _seconds_per_patch(trained)})
