"""Which pictures of a folder are its photos, and which label each one gets."""

import os
import shutil

import numpy as np
import pytest

from crackgauge.errors import DataError
from crackgauge.labels.reading import read_labelled
from crackgauge.labels.settings import LabelSettings
from tests.labels.label_files import (
    BRANCH,
    CRACKS,
    SET,
    SHAPE_WRITERS,
    TRUTH,
    filled,
    labelme,
    labels,
    photo,
    put,
    write_coco,
    write_masks,
    write_yolo,
    written,
)


@pytest.mark.parametrize("write", [write_masks, *SHAPE_WRITERS])
def test_a_photo_without_a_label_is_never_crack_free(tmp_path, write):
    put(written(tmp_path, write) / "images/pier/new.png", photo())
    with pytest.raises(DataError, match=r"no label: images/pier/new\.png"):
        labels(tmp_path, crack=1) if write is write_masks else labels(tmp_path)
    assert len(labels(tmp_path, crack=1 if write is write_masks else None, skip_unlabelled=True)) == len(SET)


@pytest.mark.parametrize("write", SHAPE_WRITERS)
def test_a_missing_photos_label_does_not_go_to_its_namesake(tmp_path, write, capsys):
    (written(tmp_path, write) / "images/deck/a 1.png").unlink()
    assert np.array_equal(labels(tmp_path)[0], filled([*CRACKS, BRANCH]))
    assert "1 label(s) have no photo" in capsys.readouterr().err


def names_in(folder, **options):
    return [sample.name for sample in read_labelled(folder, LabelSettings(**options))]


def beside(folder, label_format, *names):
    """Photos wherever `names` say, each with its label beside it or in one COCO file."""
    for name in names:
        put(path := folder / name, photo())
        if label_format == "masks":
            put(path.with_name(f"{path.stem}_mask.PNG"), TRUTH * 255)
        elif label_format == "yolo":
            put(path.with_suffix(".txt"), "0 0.1 0.1 0.9 0.1 0.9 0.3")
        elif label_format == "labelme":
            put(path.with_suffix(".json"), {"imagePath": path.name, "shapes": [{"label": "a", "points": CRACKS[0]}]})
    if label_format == "coco":
        write_coco(folder, {name: {"crack": CRACKS} for name in names})
    return folder


@pytest.mark.parametrize("label_format", ["masks", "yolo", "labelme", "coco"])
@pytest.mark.parametrize(
    "names",
    [
        ("drone photos/1.JPG", "pier/1.JPG"),
        ("2.jpg", "deck/images/1.jpg"),
        ("lab/2.jpg", "photos/1.jpg"),
        ("Ann Arbor/1.jpg", "pier/1.jpg"),
        ("@night/1.jpg", "day/1.jpg"),
        ("images and masks/1.jpg", "images and masks/2.jpg"),
    ],
)
def test_no_folders_name_hides_a_labelled_photo(tmp_path, names, label_format):
    assert names_in(beside(tmp_path, label_format, *names)) == list(names)
    put((tmp_path / names[0]).with_name("new.jpg"), photo())
    with pytest.raises(DataError, match=r"no label: .*new\.jpg"):
        names_in(tmp_path)


def test_overlays_are_no_photos_even_where_a_photo_is_missing(tmp_path, capsys):
    written(tmp_path, write_coco, {name: {"crack": CRACKS} for name in ("a.png", "b.png")})
    for folder in ("overlays", "masks"):
        shutil.copytree(tmp_path / "images", tmp_path / folder)
    assert names_in(tmp_path, format="coco") == ["images/a.png", "images/b.png"]
    assert "2 picture(s) outside the photos' folders are left out" in capsys.readouterr().err
    (tmp_path / "images/b.png").unlink()
    assert names_in(tmp_path, format="coco") == ["images/a.png"]
    assert "1 label(s) have no photo" in capsys.readouterr().err


def test_only_our_results_and_the_systems_files_are_passed_over(tmp_path, capsys):
    beside(tmp_path, "masks", "deck/a.jpg", "out/b.jpg", "__MACOSX/c.jpg", "System Volume Information/d.jpg")
    for name in ("deck/cracks.csv", "out/cracks.csv", "out/results.json", "deck/Thumbs.db", "deck/._a.jpg"):
        put(tmp_path / name, "{}")
    assert names_in(tmp_path) == ["deck/a.jpg"]
    assert "earlier results are passed over: out." in capsys.readouterr().err


def test_a_locked_subfolder_is_refused(tmp_path, monkeypatch):
    def scandir(path, unlocked=os.scandir):
        if os.fspath(path).endswith("pier"):
            raise PermissionError(13, "Permission denied", path)
        return unlocked(path)

    beside(tmp_path, "masks", "deck/a.jpg", "pier/b.jpg")
    with monkeypatch.context() as patch, pytest.raises(DataError, match="pier cannot be read"):
        patch.setattr(os, "scandir", scandir)
        names_in(tmp_path)


def test_labelme_files_that_were_renamed_with_their_photos_stay_with_them(tmp_path):
    for name, earlier, outline in (("1.png", "2.png", CRACKS[0]), ("2.png", "1.png", BRANCH)):
        put(tmp_path / "images" / name, photo())
        labelme(tmp_path, name, [{"label": "crack", "points": outline}], imagePath=f"..\\old\\{earlier}")
    assert np.array_equal(labels(tmp_path), [TRUTH, filled([BRANCH])])


def splits_in(folder):
    return {sample.name.rpartition("/")[0]: sample.split for sample in read_labelled(folder)}


@pytest.mark.parametrize("label_format", ["masks", "coco"])
@pytest.mark.parametrize(
    "splits",
    [
        {"training data/train": "train", "training data/test": "test"},
        {"training data/deck": "train", "training data/test": "test"},
        {"test data/train": "train", "test data/val": "val", "test data/test": "test"},
        {"train/train": "train", "train/val": "val", "test": "test"},
        {"crack_train": "train", "crack_valid": "val", "crack_test": "test"},
        {"training data/crack_train": "train", "training data/crack_test": "test"},
        {"ValleyTrain": "train", "ValleyTest": "test", "more": None},
        {"train": "train", "crack_test": "test"},
        {"deck_train": "train", "test1": "test", "test2": "test"},
        {"train/train bridge": "train", "train/load test": "train", "test/train bridge": "test"},
        {"load-test": None, "Val Verde": None, "strain": None, "latest": None},
    ],
)
def test_a_users_splits_stand_wherever_their_names_are_plain(tmp_path, splits, label_format):
    assert splits_in(beside(tmp_path, label_format, *(f"{folder}/a.jpg" for folder in splits))) == splits


def test_a_label_file_holds_out_photos_of_a_train_folder(tmp_path):
    for split, name in (("train", "train2017/a/1.jpg"), ("test", "train2017/b/1.jpg")):
        beside(tmp_path, "coco", name)
        (tmp_path / "annotations/instances_default.json").rename(tmp_path / f"annotations/instances_{split}.json")
    assert splits_in(tmp_path) == {"train2017/a": "train", "train2017/b": "test"}


@pytest.mark.parametrize(
    "splits",
    [{"train": "train", "test": "test"}, {"train": "train", "test_hard": "test"}, {"load-test": "train"}],
)
def test_one_label_file_for_all_leaves_the_splits_to_the_folders(tmp_path, splits):
    beside(tmp_path, "coco", *(f"{folder}/1.jpg" for folder in splits))
    (tmp_path / "annotations/instances_default.json").rename(tmp_path / "train.json")
    assert splits_in(tmp_path) == splits


def test_a_label_file_finds_namesakes_in_the_folder_of_its_name(tmp_path, capsys):
    for name in ("crack_train", "crack_test"):
        write_coco(tmp_path, {"1.jpg": {"crack": CRACKS}})
        put(tmp_path / name / "1.jpg", photo())
        (tmp_path / "annotations/instances_default.json").rename(tmp_path / f"{name}.json")
    assert splits_in(tmp_path) == {"crack_train": "train", "crack_test": "test"}
    assert "crack_test as test" in capsys.readouterr().err


def test_what_lies_in_a_test_folder_is_not_trained_on_until_a_table_says_so(tmp_path):
    beside(tmp_path, "masks", "train/a.jpg", "test/train/b.jpg")
    with pytest.raises(DataError, match=r"b\.jpg \(test and train\)"):
        read_labelled(tmp_path)
    put(tmp_path / "splits.csv", "photo,split\nb.jpg,test\n")
    assert splits_in(tmp_path) == {"train": "train", "test/train": "test"}


@pytest.mark.parametrize("prefix", ["0a1b2c3d__", "0a1b2c3d-"])
@pytest.mark.parametrize("write", [write_coco, write_yolo])
def test_label_studios_prefix_on_a_name_is_dropped(tmp_path, write, prefix):
    for name in ("a.png", "b 2.png"):
        put(tmp_path / "images" / name, photo())
    write(tmp_path, {f"{prefix}a.png": {"crack": CRACKS}, f"{prefix}b%202.png": {}})
    assert np.array_equal(labels(tmp_path), [TRUTH, 0 * TRUTH])


def test_a_date_in_a_name_is_no_prefix_where_its_photo_is_there(tmp_path):
    drawn = {"20240501-a.png": {"crack": CRACKS}, "a.png": {}}
    assert np.array_equal(labels(written(tmp_path, write_yolo, drawn)), [TRUTH, 0 * TRUTH])


def nnunet(folder, mask=TRUTH):
    for part in ("Tr", "Ts"):
        put(folder / f"images{part}/wall_0000_0000.png", photo())
        put(folder / f"labels{part}/wall_0000.png", mask)
    return folder


def test_nnunets_layout_gives_labels_and_splits(tmp_path):
    assert splits_in(nnunet(tmp_path)) == {"imagesTr": "train", "imagesTs": "test"}
    assert np.array_equal(labels(tmp_path), [TRUTH, TRUTH])
    shutil.rmtree(tmp_path / "labelsTs")
    assert splits_in(tmp_path) == {"imagesTr": "train"}
    put(tmp_path / "imagesTr/wall_0000_0001.png", photo())
    with pytest.raises(DataError, match="one channel"):
        labels(tmp_path)


@pytest.mark.parametrize("is_first_version", [False, True])
def test_nnunets_dataset_json_names_the_classes(tmp_path, is_first_version):
    mask, names = 2 * TRUTH, ["background", "spalling", "crack", "ignore"]
    mask[-1], mask[-2] = 1, 3
    classes = dict(enumerate(names)) if is_first_version else {name: value for value, name in enumerate(names)}
    put(nnunet(tmp_path, mask) / "dataset.json", {"labels": classes})
    assert np.array_equal(labels(tmp_path)[0], np.array([0, 0, 1, 255])[mask])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("write", SHAPE_WRITERS)
def test_label_files_that_notepad_saved_again(tmp_path, write, encoding):
    written(tmp_path, write, {"Süd.png": {"crack": CRACKS}})
    for path in (path for path in tmp_path.rglob("*.*") if path.suffix != ".png"):
        path.write_text(path.read_text("utf-8").replace("\\u00fc", "ü").replace("crack", "fissuré"), encoding)
    assert np.array_equal(labels(tmp_path, crack="fissuré"), [TRUTH])
