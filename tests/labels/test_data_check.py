"""`crackgauge data check`, and the splits of a user's folder."""

import csv
import io
import subprocess
import sys
from collections import Counter

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from crackgauge.errors import DataError
from crackgauge.labels.duplicates import already_seen, perceptual_hashes
from crackgauge.labels.reading import check_set, read_labelled
from crackgauge.labels.report import Findings, contact_sheet
from crackgauge.labels.sample import Sample, content_fingerprint
from crackgauge.labels.settings import LabelSettings, SplitSettings
from crackgauge.labels.splits.drawing import PhotoGroup, SplitStore, deal, fold_shares
from crackgauge.labels.splits.splitting import split_checked
from crackgauge.photos.pixels import write_image
from crackgauge.storage import fingerprint


def add(folder, *names, under="", like=None, cracked=True):
    """Photos that differ by name, or that are smaller copies of the one called `like`."""
    for name in names:
        rng = np.random.default_rng(int(fingerprint(like or name), 16))
        rgb = cv2.resize(rng.integers(90, 200, (24, 24, 3), np.uint8), (96, 96), interpolation=cv2.INTER_CUBIC)
        mask = cv2.line(np.zeros((96, 96), np.uint8), (0, int(rng.integers(96))), (95, 40), 255 * cracked, 2)
        rgb[mask > 0] = 30
        side = (80, 80) if like else (96, 96)
        write_image(folder / under / f"images/{name}.jpg", cv2.resize(rgb, side))
        write_image(folder / under / f"masks/{name}.png", cv2.resize(mask, side, interpolation=cv2.INTER_NEAREST))
    return folder


def numbered(stop, start=0, pattern="IMG_{}"):
    return [pattern.format(number) for number in range(start, stop)]


@pytest.fixture
def mine(tmp_path):
    return tmp_path / "mine"


@pytest.fixture
def split(mine, tmp_path):
    """Each photo's split by its name under images/, as training would have it."""

    def run(out="runs", **rule):
        findings, rule = Findings(), SplitSettings(**rule)
        checked = check_set(mine, LabelSettings(), rule, tmp_path / "runs/cache", findings)
        findings.settle()
        samples = split_checked(checked, rule, SplitStore(tmp_path / out / "splits"), findings)
        findings.settle()
        return {sample.name.split("images/")[1].removesuffix(".jpg"): sample.split for sample in samples}

    return run


@pytest.fixture
def check(command, mine, tmp_path):
    return lambda *options: command("data", "check", mine, "--out", tmp_path / "runs", *options)


def test_a_sound_folder_passes_and_is_left_as_it_was(check, split, mine, tmp_path):
    before = sorted(add(mine, *numbered(10), "=1+1").rglob("*"))
    status, printed = check()
    assert status == 0 and "Warning" not in printed and sorted(mine.rglob("*")) == before
    sheet = np.asarray(Image.open(tmp_path / "runs/checks/mine/contact-sheet.png")).astype(int)
    assert (sheet[..., 0] - sheet[..., 1] > 120).sum() > 11 * 500
    table = (tmp_path / "runs/checks/mine/splits.csv").read_text("utf-8-sig")
    shown = {row["photo"][9:-4]: row["split"] for row in csv.DictReader(io.StringIO(table))}
    assert shown == split()
    (mine / "splits.csv").write_text(table)
    assert shown == split(out="elsewhere", seed=5)


def test_the_checks_table_can_replace_the_users_own(check, split, mine, tmp_path):
    rows = "".join(f"IMG_{n}.jpg,{'skip' * (n == 0)},B{n % 4}\n" for n in range(12))
    (add(mine, *numbered(12)) / "splits.csv").write_text(f"photo,split,group\n{rows}")
    before = split()
    assert check()[0] == 0
    (mine / "splits.csv").write_bytes((tmp_path / "runs/checks/mine/splits.csv").read_bytes())
    assert split(out="elsewhere") == before and "IMG_0" not in before
    assert len(set(check_set(mine, LabelSettings(), SplitSettings(), None, Findings()).groups.values())) == 4


@pytest.mark.skipif(cv2.getVersionMajor() < 5, reason="earlier ones draw ASCII alone")
def test_the_contact_sheet_shows_letters_beyond_ascii(tmp_path):
    sheets = [contact_sheet(read_labelled(add(tmp_path / name, name, like="a"))) for name in ("ü", "ß")]
    assert not np.array_equal(*sheets)


def test_one_check_finds_every_fault(check, mine):
    add(mine, *numbered(7), under="train")
    add(mine, "v", under="val")
    add(mine, "again", under="test", like="IMG_6")
    (mine / "train/masks/IMG_0.png").unlink()
    (mine / "train/images/IMG_1.jpg").unlink()
    write_image(mine / "train/masks/IMG_2.png", np.zeros((50, 96), np.uint8))
    write_image(mine / "train/masks/IMG_3.png", 255 - np.asarray(Image.open(mine / "train/masks/IMG_3.png")))
    (mine / "train/images/IMG_4.jpg").write_bytes((mine / "train/images/IMG_4.jpg").read_bytes()[:1500])
    status, printed = check()
    assert status == 2
    for fault in (
        "have no label: train/images/IMG_0.jpg",
        "have no photo: train/masks/IMG_1.png",
        "IMG_2.jpg is 96 x 96 px when upright, but its label is 96 x 50",
        "look inverted: train/images/IMG_3.jpg",
        "IMG_4.jpg is cut off",
        "train/images/IMG_6.jpg (train) of test/images/again.jpg (test)",
    ):
        assert fault in printed


def test_a_repeat_decodes_nothing_but_sees_every_change(mine, tmp_path, monkeypatch):
    def digest(**options):
        return content_fingerprint(read_labelled(mine, LabelSettings(**options), tmp_path / "cache"))

    add(mine, "a", "b")
    first = digest()
    with monkeypatch.context() as patch:
        patch.setattr(Image, "open", None)
        assert digest() == first
    (mine / "masks/a.png").write_bytes((mine / "masks/b.png").read_bytes())
    assert len({first, digest(), digest(ignore=0)}) == 3


def test_a_repeat_draws_the_same_sheet_without_the_photos_and_shows_a_changed_label(check, mine, tmp_path, monkeypatch):
    def sheet():
        assert check()[0] == 0
        return (tmp_path / "runs/checks/mine/contact-sheet.png").read_bytes()

    add(mine, *numbered(4))
    first = sheet()
    with monkeypatch.context() as patch:
        patch.setattr(Sample, "read_whole", None)
        assert sheet() == first
    write_image(mine / "masks/IMG_0.png", np.asarray(Image.open(mine / "masks/IMG_0.png"))[::-1])  # as much crack
    assert sheet() != first


def test_our_own_output_inside_the_folder_is_not_taken_for_photos(command, mine):
    for name in numbered(4):
        add(mine.parent / "scratch", name)
        mine.mkdir(exist_ok=True)
        (mine.parent / f"scratch/images/{name}.jpg").rename(mine / f"{name}.jpg")
        (mine.parent / f"scratch/masks/{name}.png").rename(mine / f"{name}_mask.png")
    assert [command("data", "check", mine, "--out", out)[0] for out in (mine / "runs", mine, mine)] == [0, 0, 0]


def test_the_check_needs_no_torch(mine, tmp_path):
    code = "import sys; sys.modules['torch'] = None; from crackgauge.cli import main; main()"
    arguments = ["data", "check", add(mine, *numbered(4)), "--out", tmp_path / "runs"]
    assert subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True).returncode == 0


def test_the_users_folders_stand_but_for_a_copy_of_a_test_photo(split, mine):
    add(mine, "wall-1", "a", "b", under="train")
    add(mine, "wall-2", under="valid")
    add(mine, "c", under="Test", like="b")
    assert split() == {"wall-1": "train", "a": "train", "wall-2": "val", "c": "test"}
    assert split(group_by="none")["b"] == "train"


def test_a_folder_of_load_tests_is_no_test_split(split, mine):
    add(
        mine,
        *(f"{folder}/{name}" for folder in ("load-test", "test1", "test2") for name in (f"{folder}a", f"{folder}b")),
    )
    assert Counter(split().values()) == {"train": 2, "val": 2, "test": 2}


@pytest.mark.parametrize("prefix", ["", "crack_"])
def test_a_drawn_split_takes_whole_structures_of_the_users_train_folder(split, mine, prefix):
    add(mine, *(f"{bridge}/{bridge}{photo}" for bridge in "abc" for photo in "wxyz"), under=f"{prefix}train")
    add(mine, "d/photo", under=f"{prefix}val")
    splits = split()
    assert splits.pop("d/photo") == "val"
    by_bridge = [{own for name, own in splits.items() if name[0] == bridge} for bridge in "abc"]
    assert sorted(map(sorted, by_bridge)) == [["test"], ["train"], ["train"]]


def test_a_split_table_as_a_spreadsheet_saves_it(split, mine):
    add(mine, "a", "b", "c", "d", "deck/e", "pier/e")
    rows = "Our split\nFile name;Split\nA.JPG;Training\nb;validation\n;\nc.jpg;skip\nimages\\pier\\e.jpg;TEST\n"
    (mine / "Splits.csv").write_text(rows, "utf-16")
    assert split() == {"a": "train", "b": "val", "d": "train", "deck/e": "train", "pier/e": "test"}
    for row, message in (
        ("e.jpg;test", "may be"),
        ("f.jpg;test", "not there"),
        ("d;tset", "tset"),
        ("a;test", "before"),
    ):
        (mine / "Splits.csv").write_text(f"{rows}{row}\n")
        with pytest.raises(DataError, match=message):
            split()


def test_lists_of_photos_are_a_split_table(split, mine):
    add(mine, "a", "b", "c")
    for name, photo in (("train", "a"), ("val", "b"), ("test", "c")):
        (mine / f"{name}.txt").write_text(f"data/images/{photo}.jpg\n")
    assert split() == {"a": "train", "b": "val", "c": "test"}


def splits_by(key, found):
    return {group: {split for name, split in found.items() if key(name) == group} for group in set(map(key, found))}


@pytest.mark.parametrize("structures", [3, 4, 7])
def test_each_structure_lies_in_one_split(split, mine, structures):
    add(mine, *(f"bridge {n}/pier {k % 2}/{n}{k}" for n in range(structures) for k in range(2 + n % 3)))
    found = split()
    assert all(len(own) == 1 for own in splits_by(lambda name: name[:8], found).values())
    assert set(found.values()) == {"train", "val", "test"}
    assert Counter(found.values()).most_common(1)[0][0] == "train"


def test_of_two_structures_one_is_tested(split, mine):
    add(mine, *numbered(9, pattern="large/{}"), *numbered(14, 10, "small/{}"))
    assert splits_by(lambda name: name[:5], split()) == {"large": {"train", "val"}, "small": {"test"}}


def test_folders_of_cracked_and_sound_photos_are_no_structures(split, mine):
    add(mine, *numbered(8, pattern="cracked/{}"))
    add(mine, *numbered(20, 10, "sound/{}"), cracked=False)
    assert splits_by(lambda name: name[:5], split())["crack"] == {"train", "val", "test"}


def test_a_column_groups_photos(split, mine):
    add(mine, *numbered(12))
    (mine / "sites.csv").write_text("image,Bridge name\n" + "".join(f"IMG_{n}.jpg,B{n % 4}\n" for n in range(12)))
    found = split(table="sites.csv", group_by="bridge name")
    assert sorted(map(len, splits_by(lambda name: int(name[4:]) % 4, found).values())) == [1] * 4
    with pytest.raises(DataError, match="no column named site"):
        split(table="sites.csv", group_by="site")


def test_copies_and_crops_stay_with_their_photo(split, mine):
    for name in numbered(10):
        add(mine, name, f"{name}-1")
        add(mine, f"copy of {name}", like=name)
    found = split()
    assert len(found) == 30 and all(
        len(own) == 1 for own in splits_by(lambda name: name.split("_")[1][0], found).values()
    )


def test_ten_photos_mostly_train(split, mine):
    add(mine, *numbered(10))
    for seed in range(12):
        counts = Counter(split(seed=seed).values())
        assert counts["train"] >= 6 and counts["val"] and counts["test"]


def test_too_few_photos_are_refused(split, mine):
    add(mine, "a", "b")
    with pytest.raises(DataError, match="too few"):
        split()


@pytest.mark.parametrize("rule", [{}, {"seed": 1}, {"folds": 3, "fold": 1}])
def test_added_photos_never_move_old_ones(split, mine, rule):
    add(mine, *numbered(5, pattern="north/{}"))
    before = split(**rule)
    for more in (
        numbered(9, 5, "north/{}"),
        numbered(13, 9, "south/{}"),
        ["east/a", "west/b"],
        numbered(30, 13, "west/{}"),
    ):
        add(mine, *more)
        add(mine, f"north/{len(before)}c", like="north/1")
        after = split(**rule)
        assert before.items() <= after.items() and len(after) == len(before) + len(more) + 1
        before = after
    (mine / "images/north/2.jpg").rename(mine / "images/north/two.jpg")
    (mine / "masks/north/2.png").rename(mine / "masks/north/two.png")
    assert split(**rule)["north/two"] == before["north/2"]


def test_a_larger_set_keeps_its_splits_under_another_out_folder_too(split, mine):
    before = add(mine, *numbered(60)) and split(out="first")
    assert before.items() <= (add(mine, *numbered(90, 60)) and split(out="second")).items()


@pytest.mark.parametrize("has_test", [False, True])
def test_each_photo_is_held_out_in_one_fold(split, mine, has_test):
    add(mine, *(f"{bridge}/{bridge}{n}" for bridge in "abcde" for n in range(2)), under="train")
    add(mine, *["t"] * has_test, under="test")
    folds = [split(folds=4, fold=fold) for fold in range(4)]
    held = [{name for name, split in fold.items() if split == ("val" if has_test else "test")} for fold in folds]
    assert sorted(map(len, held)) == [2, 2, 2, 4] and len(set().union(*held)) == 10
    assert all(fold.get("t", "test") == "test" and len(set(fold.values())) == 3 for fold in folds)
    with pytest.raises(DataError, match="5 groups, too few for 6 folds"):
        split(folds=6)


@given(st.lists(st.integers(1, 200), min_size=5, max_size=40), st.lists(st.integers(1, 200)), st.integers(0, 99))
def test_dealing_fills_every_part_in_any_order_and_keeps_what_was_dealt(sizes, added, seed):
    groups = [PhotoGroup(str(place), size) for place, size in enumerate(sizes)]
    for shares in ({"rest": 0.85, "test": 0.15}, fold_shares(5)):
        parts = deal(groups, shares, seed)
        assert set(parts.values()) == set(shares) and parts == deal(groups[::-1], shares, seed)
        old = [PhotoGroup(group.name, group.photos, part=parts[group.name]) for group in groups]
        new = [PhotoGroup(f"new {place}", size) for place, size in enumerate(added)]
        assert parts.items() <= deal(old + new, shares, seed).items()


def test_a_mark_knows_a_changed_copy_and_no_other_photo(mine):
    add(mine, *numbered(20))
    marks = perceptual_hashes(read_labelled(mine)[:10])
    changes = (
        lambda image: image.resize((200, 130)),
        lambda image: image.transpose(Image.Transpose.TRANSVERSE),
        lambda image: image.crop((3, 2, 96, 95)).point(lambda level: level * 0.7),
    )
    for change in changes:
        paths = [mine / f"{name}.jpg" for name in numbered(20)]
        for path in paths:
            change(Image.open(mine / "images" / path.name)).save(path, quality=60)
        assert already_seen([Sample(path.name, "", path, None) for path in paths], marks) == [True] * 10 + [False] * 10


def test_plain_photos_are_not_copies_of_each_other(tmp_path):
    samples = [Sample(f"{level}.png", "", tmp_path / f"{level}.png", None) for level in (90, 150)]
    for sample, level in zip(samples, (90, 150), strict=True):
        write_image(sample.photo, np.full((70, 70, 3), level, np.uint8))
    assert already_seen(samples, perceptual_hashes(samples[:1])) == [True, False]
