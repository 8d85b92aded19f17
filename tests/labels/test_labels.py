import io
import zipfile

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from crackgauge.errors import DataError
from crackgauge.labels import tightening
from crackgauge.labels.beams import read_beams
from crackgauge.labels.decoding import CRACK, IGNORED, yolo_polygons
from crackgauge.labels.duplicates import without_duplicates
from crackgauge.labels.layout import parents
from crackgauge.labels.pairing import read_folder
from crackgauge.labels.public_sets import PUBLIC_SETS
from crackgauge.labels.reading import read_labelled
from crackgauge.synthetic import random_photo

TRUTH = np.zeros((40, 60), bool)
TRUTH[16:24, 6:54] = True


def save(path, pixels=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.full((40, 60, 3), 150, np.uint8) if pixels is None else pixels.astype(np.uint8)).save(path)


def only_label(samples):
    (sample,) = samples
    return sample.read()[1]


@pytest.mark.parametrize(
    ("photo", "mask", "pixels", "split"),
    [
        ("images/a.jpg", "masks/a.png", TRUTH * 255, None),
        ("Images/A.JPG", "Masks/a_mask.PNG", TRUTH, None),
        ("train_img/a.jpg", "train_lab/a.jpg", TRUTH * 255, "train"),
        ("valid/images/a.png", "valid/labels/a.png", TRUTH[..., None] * (128, 0, 0), "val"),
        ("images/test/a.png", "masks/test/a.bmp", TRUTH * 255, "test"),
    ],
)
def test_usual_layouts_and_mask_values_give_one_label(tmp_path, photo, mask, pixels, split):
    save(tmp_path / photo)
    save(tmp_path / mask, pixels)
    (tmp_path / photo).with_name("._a.jpg").write_bytes(b"a resource fork")
    samples = read_folder(tmp_path)
    assert np.array_equal(only_label(samples), TRUTH) and samples[0].split == split


def test_yolo_polygons(tmp_path):
    save(tmp_path / "images/7_jpg.rf.abc1.jpg")
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/7_jpg.rf.abc1.txt").write_text("0 0.11 0.41 0.89 0.41 0.89 0.59 0.11 0.59\r\n\r\n")
    samples = read_folder(tmp_path, yolo_polygons, ".txt")
    assert np.array_equal(only_label(samples), TRUTH) and samples[0].parent == "7"


def test_a_missing_mask_is_never_taken_as_crack_free(tmp_path):
    for path in ("images/a.jpg", "images/b.jpg", "masks/a.png"):
        save(tmp_path / path)
    with pytest.raises(DataError, match=r"no label.*b\.jpg"):
        read_folder(tmp_path)


def test_a_mask_of_another_size_is_refused(tmp_path):
    save(tmp_path / "images/a.jpg")
    save(tmp_path / "masks/a.png", TRUTH.T)
    with pytest.raises(DataError, match=r"60 x 40.*40 x 60"):
        only_label(read_folder(tmp_path))


def test_each_public_set_reads_its_own_kind_of_label(tmp_path, monkeypatch):
    monkeypatch.setenv("CRACKGAUGE_DATA", str(tmp_path))
    save(tmp_path / "uav75/train_img/DSC1b.jpg")
    save(tmp_path / "uav75/train_lab/DSC1b.png", np.where(TRUTH, 255, 204))
    (tmp_path / "cfd/groundTruth").mkdir(parents=True)
    for name in ("001", "042"):
        save(tmp_path / f"cfd/image/{name}.jpg")
        savemat(
            tmp_path / f"cfd/groundTruth/{name}.mat",
            {"groundTruth": {"Segmentation": TRUTH + 1 + 2 * (np.arange(60) > 30)}},
        )
    stack = io.BytesIO()
    np.save(stack, np.dstack([TRUTH * (np.arange(60) > 30), TRUTH * (np.arange(60) <= 30)]) * 255)
    with zipfile.ZipFile(tmp_path / "sdnet-decks.zip", "w") as archive:
        archive.write(tmp_path / "cfd/image/001.jpg", "a.jpeg")
        archive.writestr("a.npy", stack.getvalue())
    for name in ("uav75", "cfd", "sdnet-decks"):
        assert np.array_equal(only_label(PUBLIC_SETS[name].read()), TRUTH), name
    with pytest.raises(DataError, match="CRACKGAUGE_DATA"):
        PUBLIC_SETS["deepcrack"].read()


@pytest.mark.parametrize(
    ("name", "count"),
    {
        "sdnet-decks": 802,
        "crack-seg": 1338,
        "sdnet-walls": 2430,
        "ccic": 1254,
        "deepcrack": 537,
        "cfd": 117,
        "cracksight": 20,
        "uav75": 30,
    }.items(),
)
def test_the_real_sets(real_data, name, count):
    samples = PUBLIC_SETS[name].read()
    assert len(samples) == count
    assert (samples[-1].read()[1] == CRACK).any() == (name not in ("sdnet-walls", "ccic"))


def test_a_thick_polygon_is_cut_down_to_its_dark_core():
    rgb = np.full((40, 60, 3), 150, np.uint8)
    rgb[19:21] = 40
    label = tightening.polygon_cores(b"0 0 0.25 1 0.25 1 0.75 0 0.75", rgb)[:, 30]
    assert (label[19:21] == CRACK).all() and (label[11:16] == IGNORED).all() and not label[:6].any()


def test_a_resized_copy_is_a_duplicate_and_other_concrete_is_not(tmp_path):
    photos = [random_photo(seed, (160, 160)).rgb for seed in range(3)]
    for index, rgb in enumerate([*photos, np.asarray(Image.fromarray(photos[1]).resize((110, 110)))]):
        save(tmp_path / f"images/{index}.jpg", rgb)
        save(tmp_path / f"masks/{index}.png")
    assert [sample.parent for sample in without_duplicates(read_folder(tmp_path))] == ["0", "1", "2"]


def test_photos_that_were_turned_alike_are_no_duplicates(tmp_path):
    for seed in range(4):  # Roboflow's exports have such black corners
        plain = Image.fromarray(random_photo(seed, (160, 160)).rgb // 4 + 180)
        save(tmp_path / f"images/{seed}.jpg", np.asarray(plain.rotate(10)))
        save(tmp_path / f"masks/{seed}.png")
    assert len(without_duplicates(read_folder(tmp_path))) == 4


def beam_folder(folder, table):
    for index in range(1, 11):
        save(folder / f"frames/A/f{index}.jpg")
        save(folder / f"masks/A/f{index}.png", TRUTH * 255)
    (folder / "widths.csv").write_text(table, encoding="utf-8-sig")
    return folder


def test_a_beam_table_as_a_spreadsheet_saves_it(tmp_path):
    rows = "".join(f"a\\F{index}.JPG;30;20;0,{index}5;12,5;10,75\n;;;;;\n" for index in range(1, 11))
    frames = read_beams(beam_folder(tmp_path, f"Beam test\nFrame;X;Y;Width (mm);Length (mm);px/mm\n{rows}")).frames
    assert [frame.points[0].width_mm for frame in frames[:2]] == [0.15, 0.25]
    assert [index for index, frame in enumerate(frames) if frame.is_test] == [2, 7]
    assert [frame.group for frame in frames] == ["A/0"] * 5 + ["A/1"] * 5


def test_a_users_beam_folder_is_checked_and_keeps_its_frames(command, tmp_path):
    table = "frame,x,y,width_mm,length_mm,px_per_mm\n" + "".join(f"A/f{index},1,1,1,1,1\n" for index in range(1, 11))
    folder = beam_folder(tmp_path / "beams", table)
    assert command("data", "check", folder, "--out", tmp_path / "runs")[0] == 0
    frames = read_beams(folder, read_labelled(folder)).frames
    assert len(frames) == 10 and np.array_equal(frames[0].sample.read()[1], TRUTH)


@pytest.mark.parametrize(
    ("frames", "message"), [(range(1, 10), "no row for frames/A/f10"), (range(1, 12), "line 12 names A/f11")]
)
def test_frames_and_rows_must_pair_up(tmp_path, frames, message):
    table = "frame,x,y,width_mm,length_mm,px_per_mm\n" + "".join(f"A/f{index},1,1,1,1,1\n" for index in frames)
    with pytest.raises(DataError, match=message):
        read_beams(beam_folder(tmp_path, table))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("A/f1,1,1,1,1,1,Testing", "split is test, but train in an earlier row"),
        ("A/f1,1,39.6,1,1,1,", "outside the frame"),
    ],
)
def test_the_check_reads_a_beams_table_too(command, tmp_path, row, message):
    rows = "".join(f"A/f{index},1,1,1,1,1,{'train' if index < 9 else 'test'}\n" for index in range(1, 11))
    folder = beam_folder(tmp_path / "beams", f"frame,x,y,width_mm,length_mm,px_per_mm,split\n{rows}{row}\n")
    status, printed = command("data", "check", folder, "--out", tmp_path / "runs")
    assert status == 2 and "widths.csv, line 12" in printed and message in printed


@pytest.mark.parametrize(("names", "count"), [(["a-1", "a-2", "b-1", "b"], 2), (["photo-1", "photo-2", "photo-3"], 3)])
def test_numbered_crops_share_a_parent_but_a_numbered_set_does_not(tmp_path, names, count):
    for name in names:
        save(tmp_path / f"images/{name}.jpg")
        save(tmp_path / f"masks/{name}.png")
    assert len({sample.parent for sample in read_folder(tmp_path)}) == count


def test_a_roboflow_name_keeps_its_number():
    assert parents(["image_01_jpg.rf.ab.jpg", "image_01_jpg.rf.cd.jpg", "image_02_jpg.rf.ef.jpg"]) == [
        "image_01",
        "image_01",
        "image_02",
    ]
