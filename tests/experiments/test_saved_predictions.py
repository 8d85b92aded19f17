"""`crackgauge evaluate --predictions`, on files as other methods save them."""

import csv
import json
import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.special import expit, logit
from sklearn.metrics import f1_score

from crackgauge import scoring
from crackgauge.errors import DataError
from crackgauge.experiments.evaluation.probability_maps import grey_levels
from crackgauge.experiments.evaluation.saved_predictions import PredictionOptions, SavedPredictions, pair_files
from crackgauge.experiments.evaluation.sets import read_photos
from crackgauge.experiments.tracking import open_tracker
from crackgauge.labels.settings import LabelSettings
from crackgauge.photos.pixels import write_image
from crackgauge.synthetic import Camera, Scene, concrete, render, wandering_crack

NAMES = ("Wall", "Wall-1", "IMG_3")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("predictions")
    for seed, name in enumerate([*(f"walls/{{}}/{name}" for name in NAMES), "decks/{}/Wall", "decks/{}/deck"]):
        rng, shape = np.random.default_rng(seed), (96, 128)
        crack = wandering_crack(rng, (-3, 5), 0.05, 25, 0.7, unevenness=0.1)
        view = render(Scene(concrete(rng, shape), 0.1, (crack,)), Camera.facing(shape, 0.1))
        write_image(folder / f"{name.format('images')}.jpg", view.rgb)
        write_image(folder / f"{name.format('masks')}.png", view.mask * np.uint8(255))
    return folder


@pytest.fixture(scope="module")
def walls(home):
    return read_photos(str(home / "walls"), LabelSettings(), None)


def probabilities(sample):
    """A blurred and shifted copy of the label. `IMG_3` shows almost nothing, as a map of sound concrete does."""
    blurred = cv2.GaussianBlur(np.roll(sample.read()[1], 2, axis=0).astype(float), (0, 0), 1.5)
    return blurred.clip(1e-4, 0.999) * (0.004 if "IMG" in sample.name else 1)


def picture(values, path):
    Image.fromarray(values).save(path, quality=95)


def with_palette(mask, path):
    (image := Image.fromarray(mask.astype(np.uint8))).putpalette([0, 0, 0, 128, 0, 0])
    image.save(path)


def array(values, path):
    np.save(path, values)


def save_all(photos, folder, name="{}.png", convert=lambda p: np.uint8(p * 255 + 0.5), save=picture):
    folder.mkdir(parents=True, exist_ok=True)
    for sample in photos.samples:
        stem = Path(sample.name).stem
        save(convert(probabilities(sample)), folder / name.format(stem, lower=stem.lower()))
    return folder


def masks_read(folder, photos, **options):
    saved = SavedPredictions(folder, photos, PredictionOptions(**options))
    model = saved.model()
    return [model.run(sample.name, sample.read()[0])[0] > logit(model.threshold) for sample in saved.photos.samples]


WAYS = {
    "0 and 1": ("{}.png", lambda p: np.uint8(p > 0.5), picture),
    "0 and 255": ("{lower}_pred.PNG", lambda p: np.uint8(p > 0.5) * 255, picture),
    "one bit": ("pred_{}.tif", lambda p: p > 0.5, picture),
    "8 bits": ("{}.jpg.png", lambda p: np.uint8(p * 255 + 0.5), picture),
    "16 bits": ("{}-epoch50.png", lambda p: np.uint16(p * 65535 + 0.5), picture),
    "float TIFF": ("{}.tiff", np.float32, picture),
    "palette": ("{}.png", lambda p: p > 0.5, with_palette),
    "grey as RGB": ("{}.bmp", lambda p: np.dstack([np.uint8(p * 255 + 0.5)] * 3), picture),
    "viridis": ("{}.png", lambda p: np.uint8([[68, 1, 84, 255], [253, 231, 36, 255]])[np.uint8(p > 0.5)], picture),
    "transparent": ("{}.png", lambda p: np.uint8(np.dstack([p * 0 + 255, p * 0, p * 0, p * 255 + 0.5])), picture),
    "probabilities": ("{}.npy", lambda p: np.float16(p)[None, None], array),
    "floats to 255": ("{}.npy", lambda p: p * 255, array),
    "logits": ("{}.npy", logit, array),
    "softmax": ("{}.npy", lambda p: np.stack([1 - p, p]), array),
    "two logits": ("{}.npy", lambda p: np.dstack([p * 0 + 3, logit(p) + 3]), array),
    "class numbers": ("{}.npy", lambda p: np.int64(p > 0.5), array),
}
LOSSY = {
    "JPEG": ("{}.jpg", lambda p: np.dstack([np.uint8(p > 0.5) * 255] * 3), picture),
    "half size": ("{}.npy", lambda p: cv2.resize(p, (64, 48), interpolation=cv2.INTER_AREA), array),
    "square": ("{}.npy", lambda p: cv2.resize(p, (160, 160), interpolation=cv2.INTER_CUBIC), array),
}


@pytest.mark.parametrize("way", WAYS | LOSSY)
def test_every_way_of_saving_gives_the_same_masks(walls, tmp_path, way):
    save_all(walls, tmp_path, *(WAYS | LOSSY)[way])
    (tmp_path / "._Wall.png").write_bytes(b"left by macOS")
    expected = [probabilities(sample) > 0.5 for sample in walls.samples]
    assert f1_score(np.ravel(expected), np.ravel(masks_read(tmp_path, walls))) > (0.95 if way in LOSSY else 0.999)


@pytest.mark.parametrize(
    ("way", "says"),
    [
        (("{}.png", lambda p: np.uint8(p < 0.5) * 255), "add --cracks dark"),
        (("{}.jpg", lambda p: np.uint8(p > 0.5)), "which JPEG destroys"),
        (("{}.png", lambda p: cv2.applyColorMap(np.uint8(p * 255), cv2.COLORMAP_JET)), "is a colour picture"),
        (("{}.png", lambda p: np.uint8(p.T > 0.5)), "seems turned"),
        (("{}.png", lambda p: np.uint8(p > 0.5)[: 60 + int(p.max() * 9)]), "seems cropped or padded"),
        (("{}.png", lambda p: np.uint8(p * 100)), "class numbers or percentages"),
        (("{}.npy", lambda p: p * np.nan, array), "holds NaN"),
        (("{}.npy", lambda p: np.stack([p] * 5), array), "not one number for each pixel"),
        (("{}.npy", lambda p: np.array([{}]), array), "not a NumPy array of numbers"),
    ],
)
def test_files_that_would_be_misread_are_refused(walls, tmp_path, way, says):
    with pytest.raises(DataError, match=says):
        masks_read(save_all(walls, tmp_path, *way), walls)


def test_dark_cracks_are_read_when_that_is_said(walls, tmp_path):
    save_all(walls, tmp_path, convert=lambda p: np.uint8(p <= 0.5) * 255)
    assert np.array_equal(
        masks_read(tmp_path, walls, cracks="dark"), [probabilities(own) > 0.5 for own in walls.samples]
    )


def test_a_file_goes_to_its_own_photo_or_to_none():
    assert pair_files(["a.jpg", "a-1.jpg", "b.jpg"], ["b_x.jpg"], ["A-1_pred.png", "a-2.png", "b_x.png"]) == {
        "a-1.jpg": "A-1_pred.png"
    }
    photos, files = ["images/p/1.jpg", "images/q/1.jpg"], ["out/p/1.png", "out/q/1.png"]
    assert pair_files(photos, [], files) == dict(zip(photos, files, strict=True))
    assert pair_files(["test/images/1.jpg"], ["train/images/1.jpg"], ["train/1.png"]) == {}
    with pytest.raises(DataError, match="could be the prediction of"):
        pair_files(photos, [], ["1.png"])
    with pytest.raises(DataError, match=re.escape("--files '*_fused.png'")):
        pair_files(["7.jpg"], [], ["7_image.png", "7_fused.png"])


@given(st.integers(0, 1000), st.sampled_from([0.5, 0.2, 0.355, 0.07]))
def test_saved_probabilities_are_within_a_level_and_cross_no_threshold(seed, threshold):
    bars = np.array([*scoring.THRESHOLDS, threshold])
    logits = np.float32([*np.random.default_rng(seed).normal(0, 3, 2000), *logit(bars), -np.inf, np.inf])
    saved = grey_levels(logits, threshold) / 255
    assert np.abs(saved - expit(logits)).max() <= 1 / 255 + 1e-6
    assert np.array_equal(saved > bars[:, None], logits > np.float32(np.log(bars / (1 - bars)))[:, None])


@pytest.fixture
def evaluate(command, home, monkeypatch):
    """Gives each set's evaluation.json, or what was printed if the command is refused."""
    monkeypatch.chdir(home)

    def run(*arguments, expected=0):
        status, run.printed = command("evaluate", *arguments)
        assert status == expected, run.printed
        run.folders = [Path(page).parent for page in re.findall("Page: (.*)", run.printed)]
        results = [json.loads((folder / "evaluation.json").read_bytes()) for folder in run.folders]
        return " ".join(run.printed.split()) if status else results

    return run


def test_the_threshold_is_one_half_unless_it_is_given_and_missing_files_are_never_passed_over(
    evaluate, walls, tmp_path
):
    arguments = "--predictions", save_all(walls, tmp_path, "{}.npy", np.float32, array), "--data", "walls"
    labels, maps = (
        np.ravel(own) for own in zip(*((own.read()[1], probabilities(own)) for own in walls.samples), strict=True)
    )
    for options, threshold, origin in (((), 0.5, "the default"), (("--threshold", 0.3), 0.3, "as given")):
        (result,) = evaluate(*arguments, *options)
        assert result["scores"]["pixels"]["f1"] == pytest.approx(f1_score(labels, maps > threshold))
        assert f"above {threshold} ({origin})" in evaluate.printed
    (tmp_path / "IMG_3.npy").unlink()
    assert "1 of 3 photo(s) of walls have no prediction" in evaluate(*arguments, expected=2)
    (skipped,), (empty,) = (evaluate(*arguments, "--missing", way) for way in ("skip", "empty"))
    assert (len(skipped["photos"]), skipped["subset_of"], len(empty["photos"])) == (2, 3, 3)
    assert empty["scores"]["pixels"]["f1"] == pytest.approx(f1_score(labels, maps > 0.5))


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["shipped", "--predictions", "walls/masks"], "either a model or"),
        (["--threshold", "0.3"], "--threshold is for --predictions"),
        (["--predictions", "walls/masks", "--threshold", "128"], "--threshold: Input should be less than 1"),
        (["--predictions", "nowhere"], "not a folder of predictions"),
        (["--predictions", "walls/masks", "--data", "decks", "--missing", "skip"], "could belong to decks or to walls"),
        (["--seed", "1"], "give the row a --name"),
        (["--metric", "BinaryAUROC"], "NAME=CLASS"),
    ],
)
def test_options_that_cannot_work_are_refused(evaluate, arguments, says):
    assert says in evaluate(*arguments, "--data", "walls", expected=2)


@pytest.mark.slow
def test_our_own_predictions_give_our_own_figures_and_evaluations_make_a_table(
    evaluate, command, home, walls, tmp_path
):
    options = "--data", "walls", "--data", "decks", "--out", tmp_path / "runs", "--tolerance-px", 3
    ours = evaluate(*options, "--name", "Ours", "--metric", "mcc=BinaryMatthewsCorrCoef")
    assert [result["data"] for result in ours] == ["walls", "decks"] and ours[0]["scores"]["pixels"]["f1"] > 0.5
    folder = tmp_path / "runs/predictions" / evaluate.folders[0].name
    assert {path.name for path in folder.glob("*.png")} == {f"{name}.png" for name in NAMES}
    (again,) = evaluate("--predictions", folder, "--data", "walls", "--tolerance-px", 3)
    assert again["scores"]["pixels"] | {"mcc": 0} == ours[0]["scores"]["pixels"] | {"mcc": 0}
    assert again["threshold"] == ours[0]["threshold"] and "the model's own" in evaluate.printed

    save_all(walls, tmp_path / "theirs/Walls")
    save_all(read_photos("decks", LabelSettings(), None), tmp_path / "theirs/decks")
    theirs = [
        evaluate(*options, "--predictions", tmp_path / "theirs", "--name", "Theirs", "--seed", seed, "--threshold", bar)
        for seed, bar in enumerate([0.3, 0.6])
    ]
    status, printed = command("table", "--out", tmp_path / "runs", "--score", "f1_tolerant", "--score", "mcc")
    rows = list(csv.DictReader((tmp_path / "runs/tables/runs.csv").read_text("utf-8-sig").splitlines()))
    assert status == 0 and "decks F1 within 3 px" in printed and [row["n"] for row in rows] == ["1", "2"]
    their_f1 = np.mean([decks["scores"]["pixels"]["f1"] for _, decks in theirs])
    gain = their_f1 - ours[1]["scores"]["pixels"]["f1"]
    assert [float(rows[1][f"decks F1 {part}"]) for part in ("mean", "difference")] == pytest.approx(
        [their_f1, gain], abs=1e-6
    )

    logged = {run.info.run_name: run.data.metrics for run in open_tracker(tmp_path / "runs").search()}
    assert len(logged) == 6 and logged["Theirs on decks, seed 1"]["test/f1"] == theirs[1][1]["scores"]["pixels"]["f1"]
    assert logged["Ours on walls"]["test/mcc"] == ours[0]["scores"]["pixels"]["mcc"]
