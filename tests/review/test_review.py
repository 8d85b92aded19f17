"""A results folder under review, through `measure` and `ReviewSession`."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from crackgauge.corrections import Drawn, Exclusion, ManualScale, Reading
from crackgauge.detection.bundle import SHIPPED, Bundle, CrackMap
from crackgauge.errors import CrackgaugeError, PhotoError
from crackgauge.grading import find_scheme
from crackgauge.labels.reading import read_labelled
from crackgauge.outputs.pictures import draw_pictures
from crackgauge.photos.pixels import encode, write_image
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.review.label_export import export_labels
from crackgauge.review.session import ReviewSession

NAME = "deck/wall.png"


@pytest.fixture
def measure(command, tmp_path, wall):
    write_image(tmp_path / "photos" / NAME, wall.rgb)

    def run(*arguments, expected=0):
        status, printed = command(
            "measure", tmp_path / "photos", "--out", tmp_path / "out", "--mm-per-px", 0.1, *arguments
        )
        assert status == expected, printed
        return {photo["file"]: photo for photo in json.loads((tmp_path / "out/results.json").read_bytes())["photos"]}

    return run


@pytest.fixture
def restart(measure, tmp_path):
    measure()
    return lambda *folders: ReviewSession(ResultsFolder(tmp_path / "out"), draw_pictures, folders)


@pytest.fixture
def another_model(monkeypatch, tmp_path):
    """Makes a copy of the shipped bundle that finds "nothing" or "much the same", and returns its folder."""
    detect = Bundle.detect

    def altered(bundle, rgb, sensitivity):
        found = detect(bundle, rgb, sensitivity)
        if bundle.folder.name == "nothing":
            return CrackMap(np.zeros_like(found.confidence), 1)
        shift_px = int(bundle.folder.name == "much the same")
        return CrackMap(np.roll(found.confidence, shift_px, axis=0), found.graded_from)

    def make(finds):
        folder = shutil.copytree(SHIPPED, tmp_path / finds)
        spec = json.loads((folder / "bundle.json").read_bytes())
        (folder / "bundle.json").write_text(
            json.dumps(spec | {"threshold": spec["threshold"] + len(finds) / 1e6})
        )  # a new hash
        return folder

    monkeypatch.setattr(Bundle, "detect", altered)
    return make


def drop(review, name, content):
    arriving = review.results.folder / "arriving"
    arriving.write_bytes(content)
    return review.added.receive(name, arriving)


def stroke(wall):
    return Drawn(points=np.add(wall.cracks[0].points_px[::60], (0, 7)).tolist())


def test_opening_gives_what_measure_gave_without_the_network(restart, measure, monkeypatch):
    measured = measure("--at", "200,150")[NAME]
    monkeypatch.delattr(Bundle, "detect")
    photo = restart().open(NAME)
    assert json.loads(json.dumps(photo.save().record())) == measured
    x, y = measured["cracks"][0]["width_max_at"]
    section = photo.probe(x, y + 2)
    assert section.result.width_mm == pytest.approx(measured["cracks"][0]["width_max_mm"], rel=0.1)
    assert abs(section.offsets_px[np.argmin(section.grey)]) <= 2 and photo.probe(5, 295).grey == []
    assert measure("--limits", "1mm")[NAME]["verdict"] == "up to 1 mm"


def test_corrections_outlast_a_crash_and_another_model(restart, measure, tmp_path, another_model):
    photo = restart().open(NAME)
    photo.reject(1)
    photo.correct(ManualScale(points=((0, 0), (300, 0)), distance_mm=60))
    assert restart().open(NAME).result.cracks == ()
    for arguments, matched in [
        ((), [True, True]),
        (("--model", another_model("much the same")), [True, True]),
        (("--model", another_model("nothing")), [False, True]),
        (("--model", SHIPPED), [True, True]),
    ]:
        record = measure(*arguments)[NAME]
        assert (record["cracks"], record["mm_per_px"], record["scale"]["source"]) == ([], 0.2, "manual")
        assert [entry["matched"] for entry in record["corrections"]] == matched
        assert not np.any(Image.open(tmp_path / "out" / record["mask"]))


def test_a_drawn_crack_is_counted_once_when_a_later_model_finds_it(measure, restart, tmp_path, wall, another_model):
    measure("--model", another_model("nothing"))
    (drawn,) = restart().open(NAME).correct(stroke(wall)).cracks
    restart().open(NAME).mark_reviewed(True)
    record = measure("--model", SHIPPED)[NAME]
    (found,) = record["cracks"]
    assert record["reviewed"] and "found_after_review" not in found["flags"]
    assert drawn.manual and found["length_mm"] == pytest.approx(wall.cracks[0].length_mm, rel=0.05)


def test_undo_covers_every_step_and_a_restart(restart):
    photo = restart().open(NAME)
    (rejection,) = photo.reject(1).corrections
    photo.mark_reviewed(True)
    assert photo.remove(rejection["id"]).cracks
    photo = restart().open(NAME)
    assert [(len(result.cracks), result.reviewed) for result in (photo.undo() for _ in range(4))] == [
        (0, True),
        (0, False),
        (1, False),
        (1, False),
    ]
    assert not photo.can_undo


@pytest.mark.parametrize(
    "impossible",
    [
        ManualScale(points=((5, 5), (7, 5)), distance_mm=10),
        ManualScale(points=((5, 5), (9000, 5)), distance_mm=10),
        Drawn(points=((-90, 5), (-20, 5))),
    ],
)
def test_an_impossible_correction_is_not_stored(restart, impossible):
    with pytest.raises(CrackgaugeError):
        restart().open(NAME).correct(impossible)
    assert restart().open(NAME).result.corrections == ()


def test_records_catch_up_with_corrections_after_a_crash(restart):
    restart().open(NAME).reject(1)
    review = restart()
    assert review.results.photo(NAME).cracks
    assert review.save_all() == [] and review.results.photo(NAME).cracks == ()


def test_corrections_follow_the_pixels(restart, measure, tmp_path, wall):
    restart().open(NAME).reject(1)
    path = (tmp_path / "photos" / NAME).rename(tmp_path / "photos/renamed.png")
    assert {name: photo["cracks"] for name, photo in measure().items()} == {"renamed.png": []}
    assert (
        "disagree" in measure("--points", "0,0,300,0", "--known-distance", "90mm", expected=1)["renamed.png"]["error"]
    )
    tags = Image.Exif()
    tags[0x010E] = "a caption"
    Image.fromarray(wall.rgb).save(path, exif=tags)
    assert measure()["renamed.png"]["cracks"] == []
    write_image(path, wall.rgb // 10 * 9)
    record = measure()["renamed.png"]
    (listed,) = record["corrections"]
    assert record["cracks"] and not listed["matched"] and "earlier version" in listed["effect"]
    assert restart().open("renamed.png").remove(listed["id"]).corrections == ()


def test_damaged_corrections_are_an_error_and_are_kept(restart, measure, tmp_path):
    restart().open(NAME).correct(Reading(x=1, y=1, width_mm=0.3))
    (path,) = (tmp_path / "out/corrections").iterdir()
    path.write_bytes(cut := path.read_bytes()[:-9])
    assert path.name in measure(expected=1)[NAME]["error"] and path.read_bytes() == cut


def test_a_photo_that_moved_is_found_by_its_content(restart, tmp_path):
    (tmp_path / "archive").mkdir()
    moved = (tmp_path / "photos" / NAME).rename(tmp_path / "archive/other name.png")
    write_image(tmp_path / "archive/wall.png", np.zeros((9, 9), np.uint8))
    with pytest.raises(PhotoError, match="--photos"):
        restart().open(NAME)
    assert restart(tmp_path / "archive").photo_path(NAME) == moved
    with pytest.raises(PhotoError, match="no photo named"):
        restart().open("../results")


def test_an_added_photo_gets_a_safe_name_and_no_earlier_scale(restart, tmp_path, wall):
    review, turned = restart(), encode(wall.rgb[::-1], ".png")
    assert drop(review, "again.png", (tmp_path / "photos" / NAME).read_bytes()) == NAME
    name = drop(review, "..\\..\\Deck/WALL.png", turned)
    assert name == "Deck/WALL (2).png" and restart().added.unmeasured() == [name]
    (added,) = review.measure(name)
    assert added.cracks and (added.scale, added.element) == (None, "Deck") and not restart().added.unmeasured()
    assert drop(review, "C:/con.png", encode(wall.rgb[:9], ".png")) == "C_/_con.png"
    with pytest.raises(PhotoError):
        drop(review, "notes.png", b"no photo")
    assert restart().added.unmeasured() == ["C_/_con.png"]


def test_dropping_a_photo_that_went_missing_brings_it_back(restart, tmp_path):
    content = (tmp_path / "photos" / NAME).read_bytes()
    (tmp_path / "photos" / NAME).unlink()
    assert drop(restart(), "copy.png", content) == NAME and restart().open(NAME).result.cracks


@pytest.mark.parametrize("is_open", [False, True])
def test_a_new_scheme_grades_as_measure_would(restart, measure, is_open):
    review = restart()
    if is_open:
        review.open(NAME)
    review.set_scheme(find_scheme("aashto-prestressed"), "DECK")
    review.set_scheme(find_scheme("vicroads"))
    regraded = json.loads(json.dumps(review.results.photo(NAME).record()))
    assert restart().open(NAME).result.verdict == regraded["verdict"] == "CS3"
    assert measure("--element-scheme", "deck=aashto-prestressed")[NAME] == regraded


@pytest.mark.parametrize(
    ("element", "named"), [(None, ("--limits", "1mm")), ("Deck", ("--element-scheme", "deck=1mm"))]
)
def test_a_scheme_chosen_in_review_holds_until_a_command_names_another(restart, measure, element, named):
    restart().set_scheme(find_scheme("aashto-prestressed"), element)
    assert measure()[NAME]["verdict"] == "CS3"
    assert measure(*named)[NAME]["verdict"] == measure()[NAME]["verdict"] == "up to 1 mm"


def test_labels_are_what_was_reviewed(restart, measure, tmp_path, wall, another_model):
    measure("--model", another_model("nothing"))
    review, labels = restart(), tmp_path / "photos/labels"
    assert export_labels(review.results, labels) == 0
    photo = review.open(NAME)
    photo.correct(stroke(wall))
    photo.correct(Exclusion(polygon=[(300, 0), (420, 0), (420, 300), (300, 300)]))
    photo.mark_reviewed(True)
    assert export_labels(review.results, labels) == 1 and len(read_labelled(labels)) == 1
    (image,), (mask,) = (
        [np.asarray(Image.open(path)) for path in (labels / part).iterdir()] for part in ("images", "masks")
    )
    assert np.array_equal(image[:, :300], wall.rgb[:, :300]) and np.ptp(image[:, 300:, 0]) == 0
    assert (mask > 0)[:, 30:290][wall.mask[:, 30:290]].mean() > 0.8 and not mask[:, 300:].any()
    assert list(measure()) == [NAME]
    restart().open(NAME).mark_reviewed(False)
    assert export_labels(restart().results, labels) == 0 and not list(labels.rglob("*.png"))


def test_a_crack_that_nobody_reviewed_is_flagged_and_is_no_label(restart, measure, tmp_path, monkeypatch):
    with monkeypatch.context() as blind:
        blind.setattr(Bundle, "detect", lambda _, rgb, sensitivity: CrackMap(np.zeros(rgb.shape[:2], np.uint8), 1))
        measure("--sensitivity", 0.1)
    restart().open(NAME).mark_reviewed(True)
    record = measure("--sensitivity", 0.5)[NAME]
    assert "found_after_review" in record["cracks"][0]["flags"]
    assert (record["reviewed"], record["changed_since_review"]) == (False, True)
    export_labels(restart().results, tmp_path / "labels")
    assert not np.any(Image.open(next((tmp_path / "labels/masks").iterdir())))
    again = restart().open(NAME).mark_reviewed(True)
    assert again.reviewed and "found_after_review" not in again.cracks[0].flags


def test_a_review_holds_for_the_same_cracks_and_keeps_one_that_a_later_model_loses(
    restart, measure, tmp_path, another_model
):
    restart().open(NAME).mark_reviewed(True)
    assert measure("--model", another_model("much the same"))[NAME]["reviewed"]
    record = measure("--model", another_model("nothing"))[NAME]
    assert record["reviewed"] and "kept_from_review" in record["cracks"][0]["flags"]


def test_a_discarded_photo_stays_out_until_it_is_added_again(restart, tmp_path, wall):
    review, content = restart(), encode(wall.rgb[::-1], ".png")
    review.measure(drop(review, "added.png", content))
    photo = review.open("added.png")
    photo.reject(1, branch=0)
    for name in ("added.png", NAME):
        review.discard(name)
    photo.save()
    assert list(review.results.photos()) == review.added.unmeasured() == [] and (tmp_path / "photos" / NAME).exists()
    assert len(review.measure(drop(review, "added.png", content))[0].corrections) == 1
