"""Logs examples of paper 2's maps of crack probability, and how much of the labelled cracks those maps miss."""

import cv2
import numpy as np

from crackgauge.datamodules.four_channel import load_ensemble
from crackgauge.datamodules.labelled_sets import LabelledSet
from crackgauge.detection.probability_map import member_map
from crackgauge.detection.spec import Normalisation
from crackgauge.experiments.settings import RunSettings
from crackgauge.experiments.tracking import TrackedRun, log_once
from crackgauge.experiments.tracking.predictions import example_indices
from crackgauge.experiments.training.building import build_datamodule
from crackgauge.experiments.training.classifiers import train_ensemble
from crackgauge.labels.decoding import CRACK
from crackgauge.labels.sample import read_all
from crackgauge.workspace import Workspace

_HALF = 128  # a probability of 0.5, as the fourth channel stores it


def log_example_maps(settings: RunSettings, data: LabelledSet, workspace: Workspace) -> str:
    """Log each classifier's crack probability map of two test photos, for the report. Return the MLflow run's key."""
    ensemble = train_ensemble(settings, data, workspace)
    names = [
        f"{member.classifier} by {member.kept_by}, {member.window_px} px" for member in settings.fourth_channel.ensemble
    ]

    def draw(run: TrackedRun) -> None:
        members = load_ensemble(ensemble)
        for number, index in enumerate(example_indices(len(data.splits.test))[::3]):
            rgb = data.splits.test[index].read()[0]
            maps = [member_map(rgb, member, Normalisation()) for member in members]
            run.log_image(rgb, f"maps/{number}/photo.jpg")
            for place, values in enumerate([*maps, np.mean(maps, axis=0)]):
                run.log_image(cv2.convertScaleAbs(values, alpha=255), f"maps/{number}/{place}.png")
        run.log_data({"photos": number + 1, "maps": [*names, "ensemble"]}, "maps/names.json")

    parameters = {
        "members": [f"{member.path.parent.name} {member.window_px}" for member in ensemble],
        "budget": settings.budget,
    }
    stage = workspace.stage("ensemble", parameters)
    return log_once(
        workspace, stage, draw, name="ensemble", kind="ensemble", parameters=parameters, data=data.description
    )


def log_missed_cracks(settings: RunSettings, data: LabelledSet, workspace: Workspace) -> str:
    """Log the share of crack pixels at which the map is below 0.5, in training and in test photos.

    If it is far lower in training, a segmenter learns to trust the map more than it should.

    Returns:
        The MLflow run's key.
    """
    datamodule = build_datamodule(settings, data, workspace, ())

    def count(run: TrackedRun) -> None:
        for split in ("train", "test"):
            on_cracks = [pixels[..., 3][label == CRACK] for pixels, label in read_all(datamodule.samples(split))]
            run.log_scores({split: 100 * float(np.mean(np.concatenate(on_cracks) < _HALF))}, "missed_percent/")

    parameters = {"maps": datamodule.folder.name, "folds": settings.fourth_channel.folds, "seed": settings.seed}  # type: ignore[attr-defined]
    stage = workspace.stage("missed", parameters)
    return log_once(workspace, stage, count, name="maps", kind="ensemble", parameters=parameters, data=data.description)
