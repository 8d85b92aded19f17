"""What `run.py`, `crackgauge train` and `crackgauge sweep` do."""

from pathlib import Path

from crackgauge.detection.bundle import Bundle
from crackgauge.experiments.fine_tuning import reported_iou
from crackgauge.experiments.settings import RunSettings
from crackgauge.experiments.tracking import open_tracker
from crackgauge.experiments.training.data import LabelledSet, load_data
from crackgauge.experiments.training.steps import TrainedSegmenter, check_settings, train_segmenter
from crackgauge.progress import console
from crackgauge.workspace import Workspace

_FEW_TEST_PHOTOS = 5


def _tell_gain(parent: Bundle, trained: TrainedSegmenter, data: LabelledSet) -> None:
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
    """On a beam test, the regressors are swept too, and the best joins the bundle."""
    check_settings(settings)  # a mistake in a network or loss shows before the data is read
    workspace = Workspace(out)
    data = load_data(settings, workspace)
    trained = train_segmenter(settings, data, workspace)
    if (parent := settings.parent()) and not trained.no_bundle_reason:
        _tell_gain(parent, trained, data)
    if data.beams and settings.beams.regressors and not trained.no_bundle_reason:
        from crackgauge.experiments.beam_widths import BeamWidths  # scikit-learn and XGBoost are slow to import

        widths = BeamWidths(settings, data, trained, workspace)
        widths.lengths()
        best = widths.bundle_best([widths.regressor(name) for name in settings.beams.regressors])
        console.print(
            f"Cross-validation chose {best.name}; its mean error on the test frames is {best.test_scores['mae']:.3f} mm"
        )
    return trained


def sweep(regressor: str, settings: RunSettings, out: Path, on_profiles: bool) -> dict[str, float]:
    """One sweep's held-out errors: on the real profiles, or on the rows of the segmenter that `settings` trains."""
    from crackgauge.experiments.beam_widths import BeamWidths
    from crackgauge.experiments.side_runs import sweep_real_profiles
    from crackgauge.sweeps import grid_for

    grid_for(regressor, settings.budget)  # refuses a wrong name before anything is trained
    workspace = Workspace(out)
    if on_profiles:
        key = sweep_real_profiles(regressor, settings, workspace)
    else:
        data = load_data(settings, workspace)
        key = BeamWidths(settings, data, train_segmenter(settings, data, workspace), workspace).regressor(regressor).key
    (run,) = open_tracker(workspace.folder).search(key=key)
    return dict(sorted(run.data.metrics.items()))
