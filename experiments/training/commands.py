"""What `crackgauge train` and `run.py` do once the settings are known."""

from pathlib import Path

from crackgauge.datamodules.labelled_sets import LabelledSet
from crackgauge.detection.bundle import Bundle
from crackgauge.experiments.evaluation.scores import reported_iou
from crackgauge.experiments.settings import RunSettings
from crackgauge.experiments.training.data import load_data
from crackgauge.experiments.training.steps import TrainedSegmenter, check_settings, train_segmenter
from crackgauge.progress import console
from crackgauge.workspace import Workspace

_FEW_TEST_PHOTOS = 5


def _print_gain(parent: Bundle, trained: TrainedSegmenter, data: LabelledSet) -> None:
    tested = {photo.name for photo in trained.record.photos}
    samples = [sample for sample in data.splits.test if sample.name in tested]
    before, after = (reported_iou(bundle, samples) for bundle in (parent, Bundle(trained.bundle)))
    console.print(
        f"Centreline IoU of the cracks that measure reports, on {len(samples)} test photo(s): "
        f"{before:.3f} before fine-tuning, {after:.3f} after."
    )
    if len(samples) < _FEW_TEST_PHOTOS:
        console.print("So few photos prove little either way. crackgauge evaluate scores each bundle on more.")
    elif after <= before:
        console.print("That is no gain: keep the bundle that you started from, or label more photos.")


def train(settings: RunSettings, out: Path) -> TrainedSegmenter:
    """Train, test and export one segmenter, with everything stored under `out`.

    If the data is a load test of beams, this also tunes regressors that predict crack width from the mask, and adds the
    best one to the model bundle.
    """
    check_settings(settings)  # a mistake in a network or loss shows before the data is read
    workspace = Workspace(out)
    data = load_data(settings, workspace)
    trained = train_segmenter(settings, data, workspace)
    if trained.was_finished:
        console.print(f"This run was already finished, as {trained.key}.")
    if (parent := settings.parent()) and not trained.no_bundle_reason:
        _print_gain(parent, trained, data)
    if data.beams and settings.beams.regressors and not trained.no_bundle_reason:
        from crackgauge.experiments.papers.beam_widths import add_width_regressor  # XGBoost is slow to import

        add_width_regressor(settings, data, trained, workspace)
    return trained
