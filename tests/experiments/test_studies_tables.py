"""`crackgauge table`, on records whose right answers are known."""

import csv
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

from crackgauge import scoring
from crackgauge.experiments.studies.intervals import PairedComparison
from crackgauge.experiments.studies.rows import PlannedRow, StudyManifest
from crackgauge.experiments.training.record import RECORD_FILE, SCORES_FILE, Cost, PhotoRecord, RunRecord, ScoreRecord
from crackgauge.storage import fingerprint, write_json

SETTINGS = {
    **{"preset": "gauge", "channels": 3, "epochs": 4, "steps_per_epoch": 10, "batch_size": 8, "patience": None},
    **{"model_options": {}, "optimiser": {"learning_rate": 0.001}, "fourth_channel": {"epochs": 1}, "workers": 0},
    "loss": "bce",
}


def record(model, seed, found, fold=None, groups=None, photos="a", source=None, budget="cpu", test=None, **settings):
    """A run that found this share of each photo's 10,000 crack pixels, and invented as many as it missed."""
    counts = [
        {"tp": tp, "tn": 10**6, "line_tp": tp}
        | dict.fromkeys(("fp", "fn", "fp_tolerant", "fn_tolerant", "line_fp", "line_fn"), 10_000 - tp)
        for tp in (round(10_000 * share) for share in found)
    ]
    split = {"max_test": None, "folds": None if fold is None else 3, "fold": fold or 0}
    settings = SETTINGS | {"model": model, "seed": seed, "budget": budget, "data": "decks", "split": split} | settings
    return RunRecord(
        key=fingerprint(settings, photos, source, counts),
        **{"model": model, "budget": budget, "seed": seed, "fold": fold, "settings": settings, "data": "decks"},
        **dict.fromkeys(("data_fingerprint", "split_fingerprint"), f"{photos}{'' if fold is None else fold}"),
        test_fingerprint=test or f"{photos}{fold}",
        code_fingerprint="c0de",
        source_fingerprint=source,
        **{"epoch": 1, "threshold": 0.5, "val_scores": {}, "left_out": 0},
        test_scores=scoring.scores(counts) | {"ods_test_tuned": 0.91, "ois_test_tuned": 0.92},
        cost=Cost(parameters=2_500_000, gflops=12.5, ms_per_tile=10 + seed, tile_px=512, device="CPU"),
        photos=[
            PhotoRecord(name=f"{test or fold}/{index}", group=str(group), counts=photo, best_f1=1, ods_counts={})
            for index, (photo, group) in enumerate(zip(counts, groups or range(len(counts)), strict=True))
        ],
    )


def seeds(model, shares, **options):
    return [record(model, seed, [share] * 4, **options) for seed, share in enumerate(shares)]


@pytest.fixture
def table(command, tmp_path):
    """Gives the status, what was printed, and the CSV's rows by model."""

    def run(records, *arguments):
        for each in records:
            write_json(tmp_path / "stages" / each.key / RECORD_FILE, each.model_dump())
        status, printed = command("table", "--out", tmp_path, *arguments)
        written = re.search(r"Wrote (.*)\.md", printed)
        lines = Path(f"{written[1]}.csv").read_text("utf-8-sig").splitlines() if written else []
        return status, printed, {row["Model"]: row for row in csv.DictReader(lines)}

    return run


def test_mean_deviation_and_the_interval_over_seeds_are_the_textbook_ones(table, tmp_path):
    ours, theirs = [0.83, 0.86, 0.80], [0.80, 0.82, 0.775]
    status, printed, rows = table(seeds("ours", ours) + seeds("unet", theirs), "--baseline", "UNet")
    row, expected = rows["ours"], stats.ttest_rel(ours, theirs).confidence_interval()
    assert status == 0 and row["n"] == "3" and rows["unet"]["F1 difference"] == ""
    figures = [float(row[name]) for name in ("F1 mean", "F1 deviation", "F1 low, seeds", "F1 high, seeds")]
    assert figures == pytest.approx([0.83, 0.03, *expected], abs=1e-6)
    assert [float(row[name]) for name in ("Parameters (M)", "GFLOPs", "Time (ms)")] == [2.5, 12.5, 11]
    assert float(row["ODS (tuned on the test set) mean"]) == 0.91
    assert "0.830 ± 0.030" in printed and "[+0.013, +0.051]: higher" in printed
    for suffix in ("md", "tex", "csv"):
        text = (tmp_path / f"tables/runs.{suffix}").read_text("utf-8")
        assert "Data: decks, 4 test photos. Budget: cpu." in text and "Tuned on the test set" in text
        assert str(tmp_path) not in text


def test_any_test_score_can_be_a_column(table):
    ours, theirs = seeds("ours", [0.8, 0.9]), seeds("unet", [0.5, 0.6])
    for run in ours:
        run.test_scores["own"] = 7.0
    status, printed, rows = table(ours + theirs, "--score", "miou", "--score", "own", "--compare", "miou")
    miou = [np.mean([run.test_scores["miou"] for run in runs]) for runs in (ours, theirs)]
    assert status == 0 and "7.000 ± 0.000" in printed and rows["unet"]["own mean"] == ""
    assert float(rows["unet"]["miou difference"]) == pytest.approx(miou[1] - miou[0], abs=1e-6)
    assert "own is not recorded for each photo" in table([], "--compare", "own")[1]


def test_the_notes_give_each_recipe_and_say_when_one_structure_was_tested(table):
    runs = seeds("a", [0.5, 0.6]) + seeds("b", [0.5, 0.7], loss="my:loss")
    assert "another structure" not in table(runs)[1]
    printed = table([run.model_copy(update={"has_one_structure": True}) for run in runs])[1]
    assert "learning rate 0.001, loss my:loss" in printed and "another structure" in printed


def test_the_latex_is_in_bands_that_lose_no_cell_and_it_compiles(table, tmp_path):
    table(seeds("a", [0.5, 0.6]) + seeds("Ours_2 (\N{GREEK SMALL LETTER ALPHA}≥0.5, λ₁) & 5%", [0.5, 0.7]))
    latex = (tmp_path / "tables/runs.tex").read_text("utf-8")
    bands = [line.split(" & ")[1:] for line in latex.splitlines() if line.startswith("Model & ")]
    assert latex.isascii() and list(map(len, bands)) == [5, 4, 3, 3]
    assert sum(map(len, bands)) == (tmp_path / "tables/runs.md").read_text("utf-8").splitlines()[2].count("|") - 2
    if not (shutil.which("pdflatex") and subprocess.run(["kpsewhich", "adjustbox.sty"], capture_output=True).stdout):
        pytest.skip("needs pdflatex with adjustbox")
    paper = r"\documentclass{article}\usepackage{booktabs,adjustbox}\begin{document}\input{tables/runs}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    finished = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], cwd=tmp_path, capture_output=True)
    assert finished.returncode == 0, finished.stdout


def test_costs_from_another_device_or_tile_are_not_set_beside_the_rest(table):
    def costed(model, **cost):
        run = record(model, 0, [0.5] * 4)
        return run.model_copy(update={"cost": run.cost.model_copy(update=cost)})

    _, printed, rows = table([*seeds("a", [0.5, 0.6]), costed("b", device="V100"), costed("c", tile_px=224)])
    assert [[bool(row[name]) for row in rows.values()] for name in ("GFLOPs", "Time (ms)")] == [[1, 1, 0], [1, 0, 0]]
    assert "another device or size of tile" in printed


def test_only_shared_seeds_are_paired_and_one_pair_gives_no_interval(table):
    _, printed, rows = table([*seeds("a", [0.5, 0.9]), record("b", 1, [0.8] * 4), record("b", 7, [0.1] * 4)])
    assert float(rows["b"]["F1 difference"]) == pytest.approx(-0.1) and rows["b"]["F1 low, overall"] == ""
    assert "an interval needs two seeds" in printed and "rests on 1 pair(s)" in rows["b"]["Notes"]


def test_a_gain_that_rests_on_one_structure_is_not_called_a_gain(table):
    groups = [0] * 20 + [1] * 20 + [2] * 20
    base = [record("a", seed, [0.7] * 60, groups=groups) for seed in range(3)]
    ours = [record("b", seed, [0.9 + seed / 1000] * 20 + [0.7] * 40, groups=groups) for seed in range(3)]
    _, printed, rows = table(base + ours)
    assert float(rows["b"]["F1 low, overall"]) < 0 < float(rows["b"]["F1 low, seeds"])
    assert "no difference is shown" in printed


@pytest.mark.parametrize(("seed_noise", "photo_noise"), [(0.02, 0.002), (0.002, 0.04), (0.01, 0.025)])
def test_the_overall_interval_covers_the_truth_whichever_noise_leads(seed_noise, photo_noise):
    rng, gain, overall, over_seeds = np.random.default_rng(0), 0.02, [], []
    base = [record("a", seed, [0.6] * 6) for seed in range(3)]
    for _ in range(150):
        by_photo = rng.normal(0.6 + gain, photo_noise, 6)
        ours = [record("b", seed, by_photo + rng.normal(0, seed_noise)) for seed in range(3)]
        found = PairedComparison().difference(ours, base, "f1")
        overall.append(abs(found.mean - gain) <= found.overall)
        over_seeds.append(abs(found.mean - gain) <= found.over_seeds)
    assert 0.92 <= np.mean(overall) < 1
    assert photo_noise < seed_noise or np.mean(over_seeds) < 0.9


def test_folds_get_the_corrected_interval_and_a_row_without_every_fold_gets_no_mean(table):
    gains = [0.01, 0.02, 0.06]
    records = [record("a", 0, [0.5] * 4, fold) for fold in range(3)] + [record("c", 0, [0.99] * 4, 0)]
    _, printed, rows = table(records + [record("b", 0, [0.5 + gains[fold]] * 4, fold) for fold in range(3)])
    half_width = stats.t.ppf(0.975, 2) * np.sqrt((1 / 3 + 1 / 2) * np.var(gains, ddof=1))
    assert float(rows["b"]["F1 high, overall"]) == pytest.approx(0.03 + half_width, abs=1e-6)
    assert rows["c"]["F1 mean"] == "" and "c has no figures" in printed and "12 test photos, 3 of 3 folds" in printed
    assert "With one seed, its 95% interval covers only the folds" in printed


def test_with_folds_and_seeds_each_is_averaged_over_the_other(table):
    gains = np.array([[0.01, 0.03], [0.02, 0.05], [0.06, 0.07]])
    base = [record("a", seed, [0.5] * 4, fold) for fold, seed in np.ndindex(gains.shape)]
    ours = [record("b", seed, [0.5 + gains[fold, seed]] * 4, fold) for fold, seed in np.ndindex(gains.shape)]
    row = table(base + ours)[2]["b"]
    over_seeds = stats.t.ppf(0.975, 1) * stats.sem(gains.mean(axis=0))
    over_folds = stats.t.ppf(0.975, 2) * np.sqrt((1 / 3 + 1 / 2) * gains.mean(axis=1).var(ddof=1))
    figures = [float(row[f"F1 {name}"]) for name in ("deviation", "difference", "high, seeds", "high, overall")]
    expected = [gains.std(ddof=1), 0.04, 0.04 + over_seeds, 0.04 + np.hypot(over_seeds, over_folds)]
    assert figures == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("score", ["f1", "photo_iou", "centreline_iou"])
def test_the_jackknife_is_that_of_scoring_again_without_each_group(score):
    groups, rng = [0, 0, 0, 1, 2, 2, 3], np.random.default_rng(0)
    base, ours = (
        [record(model, seed, found, groups=groups) for seed in range(2)]
        for model, found in (("a", rng.uniform(0, 1, 7)), ("b", rng.uniform(0, 1, 7)))
    )

    def without(run, group):
        return scoring.scores([photo.counts for photo in run.photos if photo.group != str(group)])[score]

    gaps = np.array([without(ours[0], group) - without(base[0], group) for group in range(4)])
    error = np.sqrt(3 / 4 * ((gaps - gaps.mean()) ** 2).sum())
    assert PairedComparison().difference(ours, base, score).overall == pytest.approx(stats.t.ppf(0.975, 3) * error)


def test_folds_that_share_a_test_set_do_not_hide_the_chance_in_its_photos():
    base, ours = (
        [record("a", 0, found, fold, test="own") for fold in range(3)] for found in ([0.7] * 3, [0.9, 0.7, 0.7])
    )
    found = PairedComparison().difference(ours, base, "f1")
    assert found.overall > found.mean > 0


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"budget": "paper"}, "different budgets"),
        ({"photos": "b"}, "different photos, labels or splits"),
        ({"fold": 1}, "different photos, labels or splits"),
    ],
)
def test_other_splits_or_budgets_are_refused_with_the_options_that_choose_among_them(table, other, message):
    status, printed, _ = table([*seeds("a", [0.5, 0.6]), record("a", 2, [0.9] * 4, **other)])
    assert status == 2 and message in printed
    choices = [line.split() for line in re.findall(r"--where budget.*", printed)]
    assert [table([], *choice)[2]["a"]["n"] for choice in choices] == ["2", "1"]


def test_rows_are_named_by_what_sets_them_apart_and_edited_source_is_never_pooled(table):
    records = [
        *(record("enet", 0, [0.5], channels=channels) for channels in (3, 4)),
        record("enet", 1, [0.5], workers=4, fourth_channel={"epochs": 9}),
        *(record("my:net", seed, [0.5], source=source) for seed, source in enumerate(["old", "new"])),
        *(record("unet", 0, [0.5], optimiser={"learning_rate": rate}) for rate in (0.001, 1e-5)),
    ]
    assert {label: row["n"] for label, row in table(records)[2].items()} == {
        "enet, channels=3": "2",
        "enet, channels=4": "1",
        "my:net, source=new": "1",
        "my:net, source=old": "1",
        "unet, optimiser.learning_rate=0.001": "1",
        "unet, optimiser.learning_rate=1e-05": "1",
    }
    assert list(table([], "--where", "optimiser.learning_rate=1e-5")[2]) == ["unet"]
    assert len(table([], "--where", "model=enet", "--where", "model=unet", "--where", "channels!=4")[2]) == 3


def test_runs_of_two_versions_are_told_apart_by_their_code_and_not_by_a_new_setting(table):
    later = record("enet", 1, [0.5], new_setting=1).model_copy(update={"code_fingerprint": "v2"})
    assert list(table([record("enet", 0, [0.5]), later])[2]) == ["enet, code=c0de", "enet, code=v2"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--baseline", "c"], "The rows are:\n  a\n  b"),
        (["--where", "colour=red"], "no run has a setting 'colour'"),
        (["--where", "model=c"], "No finished run meets"),
        (["--score", "dice"], "no score 'dice'"),
        (["--compare", "ods"], "tuned on the test set"),
        (["absent"], "no study named absent"),
    ],
)
def test_bad_options_are_named(table, arguments, message):
    status, printed, _ = table(seeds("a", [0.5]) + seeds("b", [0.5]), *arguments)
    assert status == 2 and message in printed


def save_study(folder, *rows):
    planned = [PlannedRow(label=runs[0].model, table="", keys=[run.key for run in runs], tuned=[]) for runs in rows]
    StudyManifest(title="Ours", rows=planned, runs_a_row=2, tuning="", scores=(), compare=()).save(folder)


@pytest.mark.parametrize("study", [["ours"], []])
def test_a_table_of_some_runs_says_so_and_leaves_the_table_of_all(table, tmp_path, study):
    a, b = seeds("a", [0.5, 0.6]), seeds("b/c", [0.5, 0.7])
    save_study(tmp_path / "studies/ours", a, b)
    table(a + b, *study)
    before = {path: path.read_bytes() for path in tmp_path.glob("tables/[!.]*")}
    rows = table([], *study, "--where", "seed!=0", "--where", "model=b/c")[2]
    assert len(before) == 3 and before == {path: path.read_bytes() for path in before}
    assert rows["b/c"]["n"] == "1" and "Only runs with seed!=0, model=b/c." in rows["b/c"]["Notes"]
    assert len(list(tmp_path.glob("tables/*-where-model-b_c-seed-not-0.*"))) == 3


def test_a_study_is_found_under_its_budget_but_never_taken_for_another(table, tmp_path):
    runs = seeds("a", [0.5, 0.6])
    save_study(tmp_path / "studies/ours-v2", runs)
    assert "no study named ours. It holds ours-v2" in table(runs, "ours")[1]
    save_study(tmp_path / "studies/ours-smoke", runs)
    assert "ours-smoke.md" in table([], "ours.yaml")[1]


def test_letters_that_pdflatex_lacks_are_pointed_out(table):
    assert "pdfLaTeX" not in table(seeds("Müller", [0.5]))[1]
    assert "pdfLaTeX" in table(seeds("橋", [0.5]))[1]


def test_a_folder_without_runs_or_with_a_damaged_one_is_named(table, tmp_path):
    assert "holds no tested run" in table([])[1]
    write_json(tmp_path / "stages/a" / RECORD_FILE, {"format": 2})
    assert "is damaged, or from a newer" in table([])[1]


def test_a_table_needs_nothing_from_the_train_extra(table, tmp_path):
    table(seeds("a", [0.5, 0.6]) + seeds("b", [0.5, 0.7]))
    absent = "import sys; sys.modules.update(dict.fromkeys(['torch', 'mlflow', 'optuna', 'sqlalchemy']))"
    script = f"{absent}; from crackgauge.cli import main; main()"
    finished = subprocess.run([sys.executable, "-c", script, "table", "--out", tmp_path], capture_output=True)
    assert b"b against a" in finished.stdout, finished.stderr


def scored_on(folder, run, data, found, **changes):
    """Store a model's scores on another set, with the share `found` of each photo's crack pixels."""
    fields = record(run.model, 0, found, test=data).model_dump(include=set(ScoreRecord.model_fields))
    ScoreRecord(**fields | {"key": run.key, "seed": run.seed, "data": data} | changes).save(folder / SCORES_FILE)


def test_several_sets_make_one_table_with_the_best_of_each_column_in_bold(table, tmp_path):
    a, b = seeds("a", [0.8, 0.9]), seeds("b_", [0.5, 0.6])
    for run, share in zip(a + b, [0.2, 0.3, 0.4, 0.6], strict=True):
        run.test_scores["loss"] = share
        scored_on(tmp_path / "stages" / run.key / "tests/roads", run, "roads", [share] * 3)
    scored_on(tmp_path / "evaluations/c", a[0], "roads", [0.5002] * 3, key="c", model="c", seed=None)
    status, printed, rows = table(a + b, "--score", "f1", "--score", "loss")
    cells = [[cell.strip() for cell in line.split("|")[1:6]] for line in printed.splitlines() if line.startswith("| ")]
    assert status == 0 and [cells[0], *cells[2:]] == [
        ["Model", "n", "decks F1", "decks Loss", "roads F1"],
        ["a", "2", "**0.850 ± 0.071**", "**0.250 ± 0.071**", "0.250 ± 0.071"],
        ["b\\_", "2", "0.550 ± 0.071", "0.500 ± 0.141", "**0.500 ± 0.141**"],
        ["c", "1", "", "", "**0.500**"],
    ]
    assert "Trained on decks. Tested on decks (4 test photos), roads (3 test photos)." in printed
    assert [row["roads F1 is best"] for row in rows.values()] == ["0", "1", "1"]
    fixed = stats.ttest_1samp(0.5002 - np.array([0.2, 0.3]), 0).confidence_interval()
    assert [float(rows["c"][f"roads F1 {end}, seeds"]) for end in ("low", "high")] == pytest.approx(fixed, abs=1e-6)
    latex = (tmp_path / "tables/runs.tex").read_text("utf-8")
    assert r" & \multicolumn{1}{c}{} & \multicolumn{2}{c}{decks} & \multicolumn{2}{c}{roads}" in latex
    assert r"\cmidrule(lr){3-4}\cmidrule(lr){5-6}" in latex and latex.count(r"\textbf{") == 4
    assert list(table([], "--where", "test_data=decks")[2]) == ["a", "b_"]
    assert "The test sets are: decks; roads" in table([], "--where", "test_data=walls")[1]


def test_scores_of_other_photos_tolerances_or_definitions_never_share_a_column(table, tmp_path):
    old = seeds("a", [0.5, 0.6])
    changes = {"tolerance_px": 5, "curve": {name: [1] * 99 for name in scoring.THRESHOLD_COUNTS}}
    scored_on(tmp_path / "evaluations/c", old[0], "decks", [0.5] * 9, key="c", model="c", seed=None)
    _, printed, rows = table([*old, record("<b>", 0, [0.7] * 4).model_copy(update=changes)])
    assert [bool(row["decks F1 mean"]) for row in rows.values()] == [1, 1, 0] and rows["c"]["decks, 9 photos F1 mean"]
    assert [bool(row["decks F1 within 2 px mean"]) for row in rows.values()] == [0, 1, 0]
    assert [bool(row["decks ODS (tuned on the test set) mean"]) for row in rows.values()] == [1, 0, 0]
    assert "another tolerance than 2 px" in printed
    assert "<b>" in ElementTree.parse(tmp_path / "tables/runs.curves.svg").getroot().itertext()
