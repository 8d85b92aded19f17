from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import cross_val_score

from crackgauge.errors import DataError, SettingsError
from crackgauge.labels.width_profiles import WidthProfile, read_width_profiles
from crackgauge.sweeps import (
    REGRESSORS,
    SWEEP_VERSION,
    fit_regressor,
    grid_for,
    profile_features,
    regression_scores,
    regressor_to_onnx,
    run_sweep,
    sweep_profiles,
)
from crackgauge.sweeps.grids import PAPER_FOREST, grid_points
from crackgauge.sweeps.regressors import build_regressor
from crackgauge.sweeps.search import grouped_folds

TRICKY_GRIDS = {
    "rf": {"n_estimators": [3, 8], "max_depth": [2, None], "criterion": ["absolute_error"], "max_features": [3]},
    "nn": {"hidden_layer_sizes": ["4", "4x3"]},
    "svr": {"C": [0.1, 10.0]},
    "gbr": {"n_estimators": [9, 2, 5], "subsample": [0.7], "max_features": ["sqrt"], "max_depth": [1, 3]},
    "xgbr": {"n_estimators": [9, 2, 5], "subsample": [0.7], "colsample_bytree": [0.3], "max_depth": [1, 3]},
}


def mask_rows(seed, count=60):
    random = np.random.default_rng(seed)
    widths = random.uniform(-0.3, 3, count).clip(0)
    distances = np.abs(np.arange(40) - random.normal(20, 1, (count, 1)))
    return (distances < widths[:, np.newaxis] * 5.35).astype(np.uint8), widths, np.arange(count) // 5


def drawn_profile(width_px, run=0, mm_per_px=0.1, offset_px=0.0):
    distances = np.abs(np.arange(31) - 15 - offset_px)
    covered = np.clip(width_px / 2 + 0.5 - distances, 0, min(width_px, 1))
    return WidthProfile("drawn", "Indoors", 150 - 130 * covered, width_px * mm_per_px, mm_per_px, run)


@pytest.mark.parametrize(
    ("regressor", "grid"),
    [
        *TRICKY_GRIDS.items(),
        ("rf", {"n_estimators": [2, 4], "max_samples": [0.5], "min_samples_leaf": [1, 3]}),
        ("rf", {"n_estimators": [2, 4], "bootstrap": [False], "max_features": ["log2"]}),
        ("gbr", {"n_estimators": [2, 40], "n_iter_no_change": [1], "learning_rate": [1.0]}),
        ("xgbr", {"max_depth": [1]}),
    ],
)
def test_shared_fits_score_every_point_as_a_fit_of_its_own_would(tmp_path, regressor, grid):
    rows, widths, groups = mask_rows(1)
    result = run_sweep("rows", regressor, rows, widths, groups, grid=grid, storage=tmp_path / "a.log", seed=3)
    folds = grouped_folds(groups, 3)
    expected = [
        -cross_val_score(
            build_regressor(regressor, point, 3), rows, widths, cv=folds, scoring="neg_mean_absolute_error"
        ).mean()
        for point in grid_points(grid)
    ]
    assert [point.cv_mae for point in result.points] == pytest.approx(expected, abs=1e-12)
    assert result.best_params == grid_points(grid)[np.argmin(expected)]


@given(st.lists(st.integers(0, 12), min_size=2).filter(lambda groups: len(set(groups)) > 1), st.integers(0, 99))
def test_folds_score_each_row_once_and_part_no_group(groups, seed):
    groups = np.array(groups)
    folds = grouped_folds(groups, seed)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(groups)))
    assert all(set(groups[train]).isdisjoint(groups[test]) for train, test in folds)


@pytest.mark.parametrize("budget", ["smoke", "cpu", "paper"])
def test_every_grid_is_valid_and_holds_the_papers_forest(budget):
    assert PAPER_FOREST in grid_points(grid_for("rf", budget))
    rows, widths, _ = mask_rows(0, 20)
    for regressor in REGRESSORS:
        params = grid_points(grid_for(regressor, budget))[0]
        assert np.isfinite(fit_regressor(regressor, params, rows, widths, 0).predict(rows)).all()


@pytest.mark.parametrize("regressor", REGRESSORS)
@pytest.mark.parametrize("kind", ["mask", "grey"])
def test_a_regressor_learns_widths_and_its_onnx_agrees(regressor, kind):
    (rows, widths, _), (unseen, truth, _) = mask_rows(0, 150), mask_rows(1)
    if kind == "grey":
        noise = np.random.default_rng(0).normal(0, 3, (210, 40))
        rows, unseen = 150 - 100.0 * rows + noise[:150], 150 - 100.0 * unseen + noise[150:]
    estimator = fit_regressor(regressor, grid_points(grid_for(regressor, "smoke"))[0], rows, widths, seed=0)
    predicted = estimator.predict(unseen)
    assert regression_scores(truth, predicted)["r2"] > 0.9
    assert predicted.min() >= 0
    session = onnxruntime.InferenceSession(regressor_to_onnx(estimator, 40))
    (exported,) = session.run(None, {"rows": unseen.astype(np.float32)})
    assert exported.reshape(-1) == pytest.approx(predicted, abs=1e-4)


@pytest.mark.parametrize("regressor", REGRESSORS)
@pytest.mark.parametrize("width", [0.0, None])
def test_empty_masks_from_an_untrained_segmenter_still_fit_and_export(regressor, width):
    rows = np.zeros((20, 10), np.float32)
    widths = np.linspace(1, 2, 20) if width is None else np.full(20, width)
    estimator = fit_regressor(regressor, grid_points(grid_for(regressor, "smoke"))[0], rows, widths, seed=0)
    (exported,) = onnxruntime.InferenceSession(regressor_to_onnx(estimator, 10)).run(None, {"rows": rows})
    assert exported.reshape(-1) == pytest.approx(np.full(20, widths.mean()), abs=0.05)


def test_scores_have_known_values():
    expected = {"rmse": np.sqrt(5 / 3), "mae": 1, "r2": 1 - 5 / 8, "max_error": 2}
    assert regression_scores([0, 2, 4], [1, 2, 2]) == pytest.approx(expected)
    assert regression_scores([1], [3]) == {"rmse": 2, "mae": 2, "max_error": 2}


def test_unknown_names_are_refused_with_the_choices():
    with pytest.raises(SettingsError, match="rf, nn, svr, gbr, xgbr"):
        grid_for("forest", "cpu")
    with pytest.raises(SettingsError, match="smoke, cpu, paper"):
        grid_for("rf", "huge")
    with pytest.raises(SettingsError, match="no setting trees"):
        build_regressor("xgbr", {"trees": 3}, 0)
    with pytest.raises(SettingsError, match="32x16"):
        build_regressor("nn", {"hidden_layer_sizes": "wide"}, 0)


@given(st.floats(0.3, 9), st.floats(-2, 2), st.floats(0.2, 1.6))
def test_profile_rows_ignore_exposure_and_direction_and_sum_to_the_dark_area(width_px, offset_px, exposure):
    profile = drawn_profile(width_px, offset_px=offset_px)
    row, other = profile_features([profile, replace(profile, grey_values=profile.grey_values[::-1] * exposure)])
    assert other == pytest.approx(row, abs=1e-5)
    assert 2 * row[-1] - row[0] == pytest.approx(width_px * 130 / 150, abs=1e-3)


@pytest.mark.parametrize("grey_values", [np.zeros(31), np.full(5, 99.0)])
def test_a_black_or_short_profile_is_refused(grey_values):
    with pytest.raises(DataError, match="drawn"):
        profile_features([replace(drawn_profile(1), grey_values=grey_values)])


def test_a_held_out_width_is_in_millimetres_and_blind_to_its_own_runs_labels(tmp_path):
    profiles = [
        drawn_profile(0.3 + run * 0.02 + shot, run, mm_per_px=0.05 * (1 + shot))
        for run in range(10)
        for shot in range(4)
    ]
    mislabelled = [replace(profile, width_mm=5.0) if profile.run == 4 else profile for profile in profiles]
    options = {"grid": {"C": [0.1, 100.0], "epsilon": [0.01]}, "storage": tmp_path / "a.log", "seed": 0}
    clean, spoilt = sweep_profiles(profiles, "svr", **options), sweep_profiles(mislabelled, "svr", **options)
    assert clean.scores["mae"] < 0.01
    assert clean.sweep.cv_mae < 0.01
    assert spoilt.predicted_mm[16:20].tolist() == clean.predicted_mm[16:20].tolist()
    assert spoilt.predicted_mm.tolist() != clean.predicted_mm.tolist()


def test_this_version_gives_its_known_outputs(tmp_path):
    """If these change, stored trials are stale: raise SWEEP_VERSION along with the figures."""
    profiles = [drawn_profile(0.5 + number / 4, number // 2, offset_px=number / 30) for number in range(20)]
    result = sweep_profiles(profiles, "svr", grid={"C": [1.0, 10.0]}, storage=tmp_path / "a.log", seed=0)
    found = [*(point.cv_mae for point in result.sweep.points), result.scores["mae"]]
    assert (SWEEP_VERSION, found) == (1, pytest.approx([0.02641, 0.02366, 0.02366], rel=1e-3))


def test_real_profiles_are_measured_better_than_by_the_rectangle_transform(real_data, tmp_path):
    profiles = read_width_profiles(real_data / "width-profiles")
    result = sweep_profiles(profiles, "svr", grid=grid_for("svr", "smoke"), storage=tmp_path / "a.log", seed=0)
    assert result.scores["mae"] < 0.031
