"""How a user's folder and a fixed set are split."""

import shutil
from collections import Counter
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackgauge.errors import DataError
from crackgauge.labels.sample import Sample
from crackgauge.labels.settings import SplitSettings
from crackgauge.labels.splits import split_samples
from crackgauge.labels.splits.drawing import PhotoGroup, assign_parts, fold_shares
from crackgauge.storage import read_json
from tests.labels.photo_sets import add, add_overlapping, numbered

RELEASED = Path(__file__).parents[1] / "fixtures/released/splits"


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
        numbered(20, 13, "west/{}"),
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
        parts = assign_parts(groups, shares, seed)
        assert set(parts.values()) == set(shares) and parts == assign_parts(groups[::-1], shares, seed)
        old = [PhotoGroup(group.name, group.photos, part=parts[group.name]) for group in groups]
        new = [PhotoGroup(f"new {place}", size) for place, size in enumerate(added)]
        assert parts.items() <= assign_parts(old + new, shares, seed).items()


def test_a_split_table_may_be_a_workbook(split, mine):
    add(mine, "a", "b", "c")
    book = openpyxl.Workbook()
    for row in (("Photo", "Split"), ("a", "test"), ("b", "val"), ("c", "train")):
        book.active.append(row)
    book.save(mine / "splits.xlsx")
    assert split() == {"a": "test", "b": "val", "c": "train"}


@pytest.mark.parametrize("case", read_json(RELEASED / "expected.json")["fixed"], ids=lambda case: str(case["settings"]))
def test_a_fixed_set_is_split_as_the_released_version_split_it(case):
    samples = [Sample(f"{n // 3}-{n}", str(n // 3), Path(), None) for n in range(40)]
    assert split_samples(samples, SplitSettings(**case["settings"])).names() == case["names"]


@pytest.mark.parametrize("case", read_json(RELEASED / "expected.json")["drawn"], ids=lambda case: str(case["settings"]))
def test_a_folder_is_split_as_the_released_version_split_it(split, mine, case):
    add(mine, *numbered(14))
    assert split(**case["settings"]) == case["splits"]


def test_remembered_splits_of_the_released_version_stand_but_for_their_leaks(split, mine, tmp_path):
    add_overlapping(mine, 6)
    shutil.copytree(RELEASED / "remembered", tmp_path / "runs/splits")
    before, now = read_json(RELEASED / "expected.json")["remembered"], split()
    furthest = {name[:4]: split for split in ("train", "val", "test") for name in before if before[name] == split}
    assert now == {name: split for name, split in before.items() if split == furthest[name[:4]]} != before
