"""What `run.py` and `crackgauge train` do."""

from pathlib import Path

from crackgauge.experiments.datasets import load_data
from crackgauge.experiments.segmenter import TrainedSegmenter, train_segmenter
from crackgauge.experiments.settings import RunSettings
from crackgauge.experiments.workspace import Workspace


def train(settings: RunSettings, out: Path) -> TrainedSegmenter:
    workspace = Workspace(out)
    return train_segmenter(settings, load_data(settings, workspace), workspace)
