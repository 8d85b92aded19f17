"""Candidates in exported labels, copied scales, elements and damaged photos, on rendered photos with known cracks."""

import io

import numpy as np
import pytest
from PIL import Image

from crackgauge.corrections import TypedScale
from crackgauge.grading import find_scheme
from crackgauge.labels.decoding import CRACK, IGNORED, SOUND
from crackgauge.labels.reading import read_labelled
from crackgauge.outputs.pictures import draw_pictures
from crackgauge.photos.pixels import encode, write_image
from crackgauge.pipeline.results_folder import ResultsFolder
from crackgauge.review.label_export import export_labels
from crackgauge.review.session import ReviewSession
from tests.web.inspection import LONE, MAIN, WIDE_CANDIDATE, measure_inspection, on_crack


def start(folder):
    return ReviewSession(ResultsFolder(folder), draw_pictures)


def drop(session, name, content):
    (arriving := session.results.folder / "arriving").write_bytes(content)
    return session.measure(session.added.receive(name, arriving))


@pytest.fixture
def out(tmp_path):
    return measure_inspection(tmp_path, {"deck/a.png": MAIN, "deck/north/b.png": LONE, "pier/c.png": WIDE_CANDIDATE})


@pytest.mark.parametrize(("decision", "expected"), [(None, IGNORED), ("accept", CRACK), ("reject", SOUND)])
def test_an_undecided_candidate_is_neither_crack_nor_sound_in_the_labels(out, tmp_path, decision, expected):
    photo = start(out).open("pier/c.png")
    (candidate,) = photo.result.candidates
    if decision:
        getattr(photo, decision)(candidate.id)
    photo.mark_reviewed()
    assert export_labels(ResultsFolder(out), tmp_path / "labels") == 1
    (sample,) = read_labelled(tmp_path / "labels")
    _, label = sample.read()
    row = round(on_crack(WIDE_CANDIDATE, 300)[1]) - WIDE_CANDIDATE + 200
    assert (label[row, 300], label[20, 300]) == (expected, SOUND)
    assert set(np.unique(label)) == {SOUND, expected}


def test_a_copied_scale_follows_its_source_and_undo_never_brings_back_a_wrong_one(out):
    session = start(out)
    session.open("deck/a.png").correct(TypedScale(mm_per_px=0.2))
    session.copy_scale("deck/a.png", "pier/c.png")
    session.open("pier/c.png").mark_reviewed()
    session.open("deck/a.png").correct(TypedScale(mm_per_px=0.3))
    assert start(out).save_all() == []  # as after a crash, with neither record saved
    assert ResultsFolder(out).photo("pier/c.png").mm_per_px == 0.3
    assert [start(out).open("pier/c.png").undo().mm_per_px for _ in range(2)] == [0.3, 0.1]


def test_a_copy_follows_a_rerun_and_goes_when_its_source_has_no_scale(out, command, tmp_path, wall):
    start(out).copy_scale("deck/a.png", "pier/c.png")
    command("measure", tmp_path / "photos", "--out", out, "--mm-per-px", 0.4)
    copy = ResultsFolder(out).photo("pier/c.png")
    assert (copy.mm_per_px, copy.hand_scale["source"]) == (0.4, "deck/a.png")

    session = start(out)
    for name, rgb in {"d.png": wall.rgb, "e.png": wall.rgb[::-1]}.items():
        drop(session, name, encode(rgb, ".png"))
    session.open("d.png").correct(TypedScale(mm_per_px=0.2))
    session.copy_scale("d.png", "e.png")
    session.open("d.png").undo()
    session.save_all()
    assert session.open("e.png").result.mm_per_px is None and not session.open("e.png").can_undo


def test_a_copy_that_cannot_be_updated_is_reported(out, tmp_path):
    session = start(out)
    session.copy_scale("deck/a.png", "pier/c.png")
    session.save_all()
    session.open("deck/a.png").correct(TypedScale(mm_per_px=0.3))
    (tmp_path / "photos/pier/c.png").unlink()
    (fault,) = start(out).save_all()
    assert "pier/c.png may lack its latest corrections or scale" in fault


def test_schemes_and_elements_change_only_their_own_photos_and_outlast_a_rerun(out, command, tmp_path):
    def schemes():
        return [photo.grading["name"] for photo in ResultsFolder(out).photos()]

    session, usual = start(out), find_scheme().name
    session.set_scheme(find_scheme("vicroads"), "Deck")
    session.set_scheme(find_scheme("aci224-dry"), "deck/north")
    assert schemes() == ["vicroads", "aci224-dry", usual]
    session.set_scheme(None, "deck/north")
    assert schemes() == ["vicroads", "vicroads", usual]
    session.open("deck/a.png")
    session.set_element("deck/a.png", None)
    session.set_element("pier/c.png", "deck/south")
    assert command("measure", tmp_path / "photos", "--out", out)[0] == 0
    assert schemes() == [usual, "vicroads", "vicroads"]
    assert [photo.element for photo in ResultsFolder(out).photos()] == [None, "deck/north", "deck/south"]


def test_a_good_copy_replaces_a_damaged_photo_and_no_other(command, wall, tmp_path):
    good, other = encode(wall.rgb, ".jpg"), encode(wall.rgb[::-1], ".jpg")
    write_image(tmp_path / "photos/sound.jpg", wall.rgb[:200])
    (tmp_path / "photos/pier").mkdir()
    (damaged := tmp_path / "photos/pier/wall.jpg").write_bytes(good[:5000])
    command("measure", tmp_path / "photos", "--out", tmp_path / "out")
    session = start(tmp_path / "out")
    assert drop(session, "wall.jpg", other)[0].file == "wall.jpg"
    (mended,) = drop(session, "wall.jpg", good)
    assert (mended.file, mended.element, mended.error) == ("pier/wall.jpg", "pier", None)
    assert damaged.read_bytes() == good[:5000] and len(list(session.results.photos())) == 3


def test_every_page_of_a_dropped_tiff_is_measured_and_can_be_taken_out_alone(wall, tmp_path):
    file, pages = io.BytesIO(), [Image.fromarray(wall.rgb[:rows]) for rows in (300, 250)]
    pages[0].save(file, "TIFF", save_all=True, append_images=pages[1:])
    (tmp_path / "out").mkdir()
    session = start(tmp_path / "out")
    first, second = drop(session, "scan.tif", file.getvalue())
    assert (first.size_px, second.size_px) == ((420, 300), (420, 250))
    session.open(first.file).reject(1)
    session.discard(first.file)
    assert session.added.unmeasured() == []
    assert session.open(second.file).result.corrections == ()
