"""Copies and overlapping views, and the leaks that they make."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from crackgauge.labels.duplicates import already_seen, leaked, overlapping_pairs, perceptual_hashes
from crackgauge.labels.reading import read_labelled
from crackgauge.labels.sample import Sample
from crackgauge.labels.settings import LabelSettings
from crackgauge.photos.pixels import write_image
from crackgauge.storage import read_json
from tests.labels.photo_sets import add, add_overlapping, augmented, numbered, save, wall


def test_a_hash_knows_a_changed_copy_and_no_other_photo(mine):
    add(mine, *numbered(20))
    hashes = perceptual_hashes(read_labelled(mine)[:10])
    changes = (
        lambda image: image.resize((200, 130)),
        lambda image: image.transpose(Image.Transpose.TRANSVERSE),
        lambda image: image.crop((3, 2, 96, 95)).point(lambda level: level * 0.7),
    )
    for change in changes:
        paths = [mine / f"{name}.jpg" for name in numbered(20)]
        for path in paths:
            change(Image.open(mine / "images" / path.name)).save(path, quality=60)
        assert already_seen([Sample(path.name, "", path, None) for path in paths], hashes) == [True] * 10 + [False] * 10


def test_plain_photos_are_not_copies_of_each_other(tmp_path):
    samples = [Sample(f"{level}.png", "", tmp_path / f"{level}.png", None) for level in (90, 150)]
    for sample, level in zip(samples, (90, 150), strict=True):
        write_image(sample.photo, np.full((70, 70, 3), level, np.uint8))
    assert already_seen(samples, perceptual_hashes(samples[:1])) == [True, False]


def test_overlapping_photos_are_drawn_into_one_split(split, mine):
    add_overlapping(mine, 6)
    for seed in range(3):
        found = split(seed=seed)
        assert len(found) == 18 and len({(name[:4], split) for name, split in found.items()}) == 6


def test_a_training_photo_that_overlaps_a_held_out_one_is_left_out(check, split, mine):
    rows = "DSC00,train\nDSC01,test\nDSC02,val\nDSC10,val\n"
    (add_overlapping(mine, 3) / "splits.csv").write_text(f"photo,split\n{rows}")
    status, printed = check()
    assert status == 1 and "images/DSC00.jpg (train) of images/DSC01.jpg (test)" in printed
    assert split() == {"DSC01": "test", "DSC10": "val", "DSC20": "train", "DSC21": "train", "DSC22": "train"}


@pytest.fixture
def leaky(mine):
    """Its training split holds an augmented copy of the test photo `a`, under an unrelated name."""
    for seed, (split, name) in enumerate([("test", "a"), ("test", "b"), ("val", "c"), ("train", "d")]):
        save(mine / split, name, *wall(seed))
    save(mine / "train", "e", *augmented(*wall(0)))
    return mine


def test_an_augmented_copy_of_a_test_photo_is_not_trained_on(split, leaky):
    assert split() == {"a": "test", "b": "test", "c": "val", "d": "train"}
    assert split(group_by="none")["e"] == "train"


def test_a_test_photo_is_not_scored_if_the_model_saw_a_copy_of_it(leaky):
    a, b, d, e, _ = samples = read_labelled(leaky)
    assert leaked([a, b], samples, perceptual_hashes([d, e]), None) == [True, False]
    assert leaked([a, b], samples, perceptual_hashes([d, b]), None) == [False, True]
    assert leaked([a, b], samples, [], None) == [True, False]


def test_roboflows_names_show_a_copy_however_it_was_changed(split, mine):
    add(mine, "w1_jpg.rf.aa", "w1_jpg.rf.bb", "w2_jpg.rf.cc", under="train")
    add(mine, "w3_jpg.rf.dd", under="valid")
    add(mine, "w1_jpg.rf.ee", under="test")
    assert split() == {"w2_jpg.rf.cc": "train", "w3_jpg.rf.dd": "val", "w1_jpg.rf.ee": "test"}


def test_a_shared_stamp_or_black_corners_make_no_overlap(mine):
    for seed in range(6):
        rgb, mask = augmented(*wall(seed))
        rgb[:40, :130] = 255
        save(mine, seed, cv2.putText(rgb, "Pier 7 N", (3, 30), cv2.FONT_HERSHEY_SIMPLEX, 1, (0, 0, 0), 2), mask)
    samples = read_labelled(mine, LabelSettings(allow_misfits=True))
    assert overlapping_pairs(samples, samples, None) == []


def test_the_hashes_in_released_bundles_still_match(mine):
    hashes = read_json(Path(__file__).parents[1] / "fixtures/released/splits/expected.json")["hashes"]
    assert already_seen(read_labelled(add(mine, *numbered(4))), hashes) == [True, True, False, False]
