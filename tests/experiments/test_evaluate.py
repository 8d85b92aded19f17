"""`crackgauge evaluate` and fine-tuning, through the command."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import crackgauge
from crackgauge import scoring
from crackgauge.detection.bundle import SHIPPED, Bundle
from crackgauge.experiments.evaluation.pictures import COLOURS, error_masks, overlay, worst_spot
from crackgauge.experiments.evaluation.seen_photos import training_hashes
from crackgauge.labels.decoding import IGNORED
from crackgauge.photos.pixels import write_image
from crackgauge.synthetic import Camera, Scene, concrete, render, wandering_crack

ODD_NAME = "=1+1 &amp; '{{7}}'"


@pytest.fixture(scope="module")
def views():
    def view(seed):
        rng, shape = np.random.default_rng(seed), (160, 224)
        crack = wandering_crack(rng, (-3, 8), 0.05, 40, 0.4, unevenness=0.1)
        return render(Scene(concrete(rng, shape), 0.1, (crack,)), Camera.facing(shape, 0.1))

    return [view(seed) for seed in range(7)]


def labelled(folder, views, names):
    for view, name in zip(views, names, strict=False):
        split, _, name = name.rpartition("/")
        write_image(folder / split / f"images/{name}.png", view.rgb)
        write_image(folder / split / f"masks/{name}.png", view.mask * np.uint8(255))
    return folder


@pytest.fixture
def evaluate(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status, printed = command("evaluate", *arguments)
        assert status == 0, printed
        page = Path(printed.partition("Page: ")[2].splitlines()[0]).resolve()
        return page, json.loads(page.with_suffix(".json").read_bytes())

    return run


@pytest.fixture
def one_mislabelled(tmp_path, views):
    folder = labelled(tmp_path / "mine", views, ["a", ODD_NAME, "c"])
    write_image(folder / f"masks/{ODD_NAME}.png", np.roll(views[1].mask, 50, axis=0) * np.uint8(255))
    return folder


def test_it_scores_what_measure_reports_and_puts_the_worst_photo_first(evaluate, one_mislabelled, views, tmp_path):
    page, result = evaluate("--data", one_mislabelled, "--worst", 1, "--allow-misfits")
    (photo,) = (photo for photo in result["photos"] if photo["name"].endswith("a.png"))
    measured = scoring.centreline_counts(crackgauge.measure(views[0].rgb).mask, views[0].mask.view(np.uint8))
    assert photo["counts"]["reported"]["line_tp"] == measured["line_tp"] > 150
    reported, pixels = result["scores"]["reported"], result["scores"]["pixels"]
    assert reported["graded_on_crack"] == pytest.approx(2 / 3) and reported["candidates"] == 0
    assert 'alt="The grading point of each photo"' in page.read_text()
    assert 0.3 < pixels["f1"] <= pixels["ods_test_tuned"] < 0.75
    html, rows = page.read_text(), page.with_name("photos.csv").read_text("utf-8-sig").splitlines()
    assert html.count("<h3>") == 1 and "=1+1 &amp;amp; &#39;{{7}}" in html
    assert len(rows) == 4 and "1+1" in rows[1] and not rows[1].startswith("=")
    assert not any(str(tmp_path) in file.read_text() for file in page.parent.iterdir())


@pytest.mark.slow
def test_the_page_opens_and_a_bundle_needs_no_torch(one_mislabelled, tmp_path, open_page):
    script = "import sys; sys.modules.update(torch=None, yaml=None); from crackgauge.cli import main; main()"
    arguments = "evaluate", "--data", one_mislabelled, "--allow-misfits"
    subprocess.run([sys.executable, "-c", script, *arguments], cwd=tmp_path, check=True)
    (page,) = tmp_path.glob("runs/evaluations/*/evaluation.html")
    assert ODD_NAME in open_page(page).locator("h3").first.inner_text()


def test_a_sets_own_test_split_is_the_default(evaluate, command, tmp_path, views):
    folder = labelled(tmp_path / "mine", views, ["train/a", "train/b", "test/c"])
    (test_page, test), (all_page, every) = evaluate("--data", folder), evaluate("--data", folder, "--split", "ALL")
    assert (len(test["photos"]), len(every["photos"])) == (1, 3) and test_page != all_page
    assert "--split takes train, test, all" in command("evaluate", "--data", folder, "--split", "val")[1]


def test_what_is_no_model_is_a_clear_error(command, one_mislabelled, tmp_path):
    (tmp_path / "cut.ckpt").write_bytes(b"PK\x03\x04 cut off")
    for model, says in ((tmp_path / "cut.ckpt", "is damaged"), (tmp_path, "not a model bundle")):
        status, printed = command("evaluate", model, "--data", one_mislabelled, "--out", tmp_path)
        assert status == 2 and says in printed


def test_a_hairlines_errors_show_in_a_shrunk_photo_and_ignored_pixels_have_none():
    label, mask = np.zeros((1500, 2000), np.uint8), np.zeros((1500, 2000), bool)
    label[1300, 1500:1900], label[:50], mask[20], mask[700, :60] = 1, IGNORED, True, True
    errors = error_masks(mask, label)
    picture = overlay(np.zeros((1500, 2000, 3), np.uint8), errors, 200)
    assert (tuple(picture[130, 170]), tuple(picture[70, 3])) == (COLOURS["missed"], COLOURS["invented"])
    assert not picture[:10].any() and errors["missed"][worst_spot(errors, (400, 600))].sum() == 400


@pytest.fixture
def fine_tune(command, tmp_path):
    def run(parent, data, *settings):
        assignments = [part for setting in ("int8=false", *settings) for part in ("--set", setting)]
        arguments = "--from", parent, "--data", data, "--budget", "smoke", "--out", tmp_path / "runs"
        status, printed = command("train", *arguments, *assignments)
        assert status == 0, printed
        return Bundle(Path(printed.partition("Bundle: ")[2].splitlines()[0])), printed

    return run


def test_a_fine_tuned_bundle_inherits_and_never_scores_a_photo_that_it_or_its_parent_saw(
    fine_tune, evaluate, command, tmp_path, views
):
    first = labelled(tmp_path / "first", views, ["train/a", "val/b", "test/c"])
    child, printed = fine_tune("shipped", first)
    shipped = Bundle()
    assert "before fine-tuning" in printed and child.spec.started_from == shipped.name
    assert child.spec.judge == shipped.spec.judge and child.spec.tiling == shipped.spec.tiling
    assert child.spec.threshold == shipped.spec.threshold
    assert child.spec.scores["centreline_iou"] > 0.8  # three steps from random weights would find nothing
    assert [credit.name for credit in child.spec.training_data] == [
        *(credit.name for credit in shipped.spec.training_data),
        "first",
    ]
    assert len(training_hashes(child)) == len(training_hashes(shipped)) + 2

    second = labelled(tmp_path / "second", [views[0], *views[3:]], ["test/renamed", "test/d", "train/e", "val/f"])
    grandchild, printed = fine_tune(child.folder, second)
    assert "Left out 1 of 2" in printed and "on 1 photo(s)" in printed

    everything = labelled(tmp_path / "everything", views, "pqrstuv")
    write_image(everything / "images/p.jpg", views[0].rgb)  # saved anew, it is the same photo
    (everything / "images/p.png").unlink()
    _, result = evaluate(grandchild.folder, "--data", everything)
    assert result["left_out"] == 4 and [Path(photo["name"]).stem for photo in result["photos"]] == list("rsv")
    status, printed = command("evaluate", child.folder, "--data", first, "--split", "train")
    assert status == 2 and "would flatter it" in printed


@pytest.mark.slow
def test_the_kept_weights_are_a_blend_and_a_classifier_that_rejects_the_users_cracks_goes(fine_tune, tmp_path, views):
    from safetensors.numpy import load_file

    parent = Path(shutil.copytree(SHIPPED, tmp_path / "strict"))
    spec = json.loads((parent / "bundle.json").read_bytes())
    spec["judge"]["output_bias"] -= 100
    (parent / "bundle.json").write_text(json.dumps(spec))
    data = labelled(tmp_path / "mine", views, ["train/a", "val/b", "test/c"])
    (trained, _), (blended, _) = (fine_tune(parent, data, f"start_share={share}") for share in (0, 0.25))
    assert not crackgauge.measure(views[2].rgb, model=parent).cracks
    assert blended.spec.judge is None and crackgauge.measure(views[2].rgb, model=blended.folder).cracks
    start, end, blend = (load_file(folder / spec["weights"]) for folder in (parent, trained.folder, blended.folder))
    assert not np.allclose(start["head.weight"], end["head.weight"], atol=1e-4)
    np.testing.assert_allclose(blend["head.weight"], 0.25 * start["head.weight"] + 0.75 * end["head.weight"], atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--from", "shipped"], "add --data"),
        (["--from", "shipped", "--data", ".", "--model", "enet"], "cannot change it"),
        (["--from", "absent", "--data", "."], "not a model bundle"),
        (["--model", "gaugenet", "--preset", "finetune"], "needs a bundle"),
        (["--from", "foreign", "--data", "."], "add --model theirs:make"),
    ],
)
def test_fine_tuning_that_cannot_work_is_refused(command, tmp_path, monkeypatch, arguments, says):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "foreign").mkdir()
    foreign = Bundle().spec.model_copy(update={"network": "theirs:make"})
    (tmp_path / "foreign/bundle.json").write_text(foreign.model_dump_json())
    status, printed = command("train", *arguments)
    assert status == 2 and says in printed
