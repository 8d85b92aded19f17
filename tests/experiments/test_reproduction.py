"""`crackgauge reproduce` at the smoke budget, with no data."""

import csv
import shutil
from types import SimpleNamespace

import numpy as np
import optuna
import pytest

import crackgauge
from crackgauge.detection.bundle import Bundle
from crackgauge.errors import TrainingError
from crackgauge.experiments.papers import reproduction, yolo
from crackgauge.experiments.papers.report.published import PAPER1_MODELS, PAPER2_MODELS
from crackgauge.experiments.tracking import open_tracker
from crackgauge.lightning_modules.networks import SEGMENTERS

TABLES = [
    *(f"paper1-table{number}" for number in range(1, 8)),
    *(f"paper2-table{number}" for number in (1, 3, 4, 5, 6, 7, 8)),
]
FIGURES = [*(f"paper1-figure{number}" for number in range(4, 11)), "paper2-figure2", "paper2-figure3", "paper3-curves"]


def rows_of(out, table):
    return list(csv.DictReader((out / "tables" / f"{table}.csv").read_text("utf-8-sig").splitlines()))


@pytest.fixture
def out(tmp_path):
    yield tmp_path / "runs"
    shutil.rmtree(tmp_path / "runs", ignore_errors=True)  # several gigabytes


def test_a_failed_step_fails_the_command_but_loses_no_other_and_is_tried_again(command, out, monkeypatch):
    arguments = "reproduce", "--budget", "smoke", "--out", out, "--only", "segnet/3ch", "--only", "paper3"
    with monkeypatch.context() as broken:
        broken.setattr("crackgauge.lightning_modules.networks.segnet.SegNet.forward", lambda *_: 1 / 0)
        status, printed = command(*arguments)
    assert status == 2 and "1 step(s) failed" in printed, printed
    assert {row["3 channels"] for row in rows_of(out, "paper2-table5") if row["Segmenter"] == "segnet"} == {"failed"}
    assert 0 <= float(rows_of(out, "paper3-scores")[0]["F1"]) <= 1

    status, printed = command(*arguments)
    assert status == 0 and "Training segnet" in printed and "Training unet" not in printed
    assert "failed" not in (out / "tables/paper2-table5.csv").read_text()


@pytest.fixture
def pretend(command, out, monkeypatch):
    """Reproduces with segmenters whose F1 is a tenth of their channels, and whose IoU also falls with the seed."""
    asked = []

    def train(settings, data, workspace):
        asked.append(settings)
        if settings.preset == "paper1":
            raise TrainingError("The loss became nan.")
        key = f"{settings.model}-{settings.channels}-{settings.seed}"
        parameters = settings.model_dump() | {"started_pretrained": False, "data_fingerprint": data.fingerprint}
        with open_tracker(out).run(key, key, "segmenter", parameters, data=data.description) as run:
            run.log_scores(
                {"test_by_iou/f1": settings.channels / 10, "test/iou": settings.channels / (10 + settings.seed)}
            )
        return SimpleNamespace(key=key)

    monkeypatch.setattr(reproduction, "train_segmenter", train)
    monkeypatch.setattr("crackgauge.experiments.papers.report.paper2._masks", lambda _: ())

    def run(*arguments):
        small = "--set", "rendered={photos: 6, side_px: 64}"
        return *command("reproduce", "--budget", "smoke", "--out", out, *small, *arguments), asked

    return run


def f1_rows(out):
    return {(row["Segmenter"], row["Saved by"]): row for row in rows_of(out, "paper2-table5")}


def test_more_seeds_for_one_model_add_to_the_report_and_start_from_the_users_seed(pretend, out):
    pretend("--set", "seed=5", "--only", "segnet/3ch", "--only", "segnet/4ch")
    status, printed, asked = pretend("--set", "seed=5", "--only", "ENet/3ch", "--only", "enet/4ch", "--seeds", 2)
    assert status == 0 and [settings.seed for settings in asked[2:]] == [5, 5, 6, 6], printed
    rows = f1_rows(out)
    assert [rows[model, "iou"]["Seeds"] for model in ("segnet", "enet", "unet")] == ["1", "2", ""]
    enet = rows["enet", "iou"]
    figures = [float(enet[name]) for name in ("Change", "Change (%)", "4 channels, paper", "Change (%), paper")]
    assert figures == pytest.approx([0.1, 100 / 3, 0.8277, 11.93])
    assert [rows[model, "loss"]["3 channels"] for model in ("enet", "unet")] == ["n/a", "not run"]


def test_a_claim_sets_the_mean_change_of_the_six_segmenters_beside_the_papers(pretend, out):
    pretend("--only", "3ch", "--only", "4ch", "--seeds", 2)
    claim = rows_of(out, "paper2-claims")[0]
    # The changes are 1/10 and 1/11, and Student's t for two seeds is 12.706. The paper's Table 6 gives the last figure.
    assert (claim["Claim"], claim["Verdict"]) == ("The map raises IoU.", "undecided: a smoke run")
    assert (claim["Ours"].lstrip("'"), claim["Paper"].lstrip("'")) == ("+0.095 (+0.038 to +0.153) †", "+0.056")
    assert {row["Verdict"] for row in rows_of(out, "paper1-claims")[:5]} == {"undecided: not run"}


def test_runs_on_other_data_are_never_set_against_each_other(pretend, out, tmp_path, monkeypatch):
    pretend("--only", "enet/3ch")
    (tmp_path / "data/cfd").mkdir(parents=True)
    monkeypatch.setenv("CRACKGAUGE_DATA", str(tmp_path / "data"))
    pretend("--only", "enet/4ch")
    row = f1_rows(out)["enet", "iou"]
    assert (row["3 channels"], row["Change"]) == ("not run", "")


def test_a_segmenter_that_fails_is_not_trained_again_for_each_of_its_steps(pretend):
    status, printed, asked = pretend("--only", "paper1/unet-slim")
    assert status == 2 and "8 step(s) failed" in printed and len(asked) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--only", "enet", "--only", "hrent"], "No step's name contains hrent"),
        (["--set", "channels=4"], "own channels"),
    ],
)
def test_options_that_would_be_lost_or_mislabel_a_row_are_refused(pretend, arguments, message):
    status, printed, asked = pretend(*arguments)
    assert status == 2 and message in printed and not asked


@pytest.mark.slow
def test_widths_and_lengths_need_no_bundle(command, out):
    status, printed = command(
        "reproduce", "--budget", "smoke", "--out", out, "--only", "paper1/unet-slim", "--set", "export=false"
    )
    assert status == 0, printed
    errors = {row["Regressor"]: row for row in rows_of(out, "paper1-table5") if row["Segmenter"] == "unet-slim"}
    best = min(errors, key=lambda name: float(errors[name]["Cross-validated MAE (mm)"]))
    assert rows_of(out, "paper1-table6")[2]["Regressor"] == best
    assert sum(int(row["Frames"]) for row in rows_of(out, "paper1-table7") if row["Segmenter"] == "unet-slim") == 3
    assert "bundle/0: not run: export is off" in (out / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_every_stage(command, out, open_page, wall):
    status, printed = command("reproduce", "--budget", "smoke", "--out", out)
    assert status == 0, printed[-3000:]
    tracker = open_tracker(out)

    page = open_page(out / "report.html")
    assert [
        name
        for name in TABLES
        if not page.locator(f"#{name} table").count() or not (out / "tables" / f"{name}.tex").exists()
    ] == []
    assert [name for name in FIGURES if not page.locator(f"#{name} img").count()] == []
    claims = [row for paper in (1, 2, 3) for row in rows_of(out, f"paper{paper}-claims")]
    assert all(row["Verdict"].startswith("undecided") for row in claims)
    assert len([row for row in claims if not row["Ours"]]) == 2 - yolo.is_available()  # and the length of training
    assert "(not run)" not in page.locator("#contents + div").inner_text()
    assert all("Budget: smoke" in note for note in page.locator(".notes").all_inner_texts())
    widths = rows_of(out, "paper1-table5")
    assert len(widths) == 25 and "stand-in" in widths[0]["Notes"] and float(widths[20]["MAE (mm), paper"]) == 0.31
    (sweep,) = (run for run in tracker.search(kind="sweep") if run.info.run_name == "attention-r2unet + rf")
    assert float(widths[20]["MAE (mm)"]) == pytest.approx(sweep.data.metrics["test/mae"], abs=1e-6)
    assert len(tracker.search(**{"mlflow.parentRunId": sweep.info.run_id})) == int(sweep.data.params["grid_points"])
    assert len(optuna.get_all_study_names(f"sqlite:///{out / 'optuna.db'}")) == 25
    assert float(rows_of(out, "paper1-table6")[0]["Parameters"]) == 51_938_881
    assert (rows_of(out, "paper2-table5")[-1]["3 channels"] == "not run") != yolo.is_available()

    count = len(tracker.search())
    status, printed = command("reproduce", "--budget", "smoke", "--out", out)
    assert status == 0 and "Training" not in printed and len(tracker.search()) == count

    for model in sorted(SEGMENTERS.keys() - {*PAPER1_MODELS, *PAPER2_MODELS}):
        options = "--budget", "smoke", "--out", out, "--set", "beams.regressors=[]"
        assert command("train", "--model", model, *options)[0] == 0
    bundles = sorted((out / "bundles").iterdir())
    assert {Bundle(folder).spec.network for folder in bundles} == set(SEGMENTERS)
    for folder in bundles:
        assert np.shape(crackgauge.measure(wall.rgb[:70, :90], 0.1, model=folder).mask) == (70, 90), folder.name

    before = (out / "report.html").read_bytes()
    for folder in ("stages", "bundles"):
        shutil.rmtree(out / folder)
    assert command("report", "--out", out)[0] == 0 and (out / "report.html").read_bytes() == before
