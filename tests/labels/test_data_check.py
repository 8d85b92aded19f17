"""`crackgauge data check`: the faults that it finds, and the files that it writes."""

import csv
import io
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

from crackgauge.errors import DataError
from crackgauge.labels.alignment import measure_alignment
from crackgauge.labels.decoding import CRACK
from crackgauge.labels.public_sets import PUBLIC_SETS
from crackgauge.labels.reading import check_set, read_labelled
from crackgauge.labels.report import Findings, contact_sheet
from crackgauge.labels.sample import Sample, content_fingerprint, subset
from crackgauge.labels.settings import LabelSettings, SplitSettings
from crackgauge.photos.pixels import write_image
from tests.labels.photo_sets import add, numbered, save, wall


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
        return content_fingerprint(
            read_labelled(mine, LabelSettings(allow_misfits=True, **options), tmp_path / "cache")
        )

    add(mine, "a", "b")
    first = digest()
    with monkeypatch.context() as patch:
        patch.setattr(Image, "open", None)
        assert digest() == first
    (mine / "masks/a.png").write_bytes((mine / "masks/b.png").read_bytes())
    assert len({first, digest(), digest(ignore=0)}) == 3


def test_a_repeat_draws_the_same_sheet_without_the_photos_and_shows_a_changed_label(check, mine, tmp_path, monkeypatch):
    def sheet():
        assert check("--allow-misfits")[0] == 0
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


def walls(folder, count=4, width_mm=0.3, change=lambda seed, rgb, mask: (rgb, mask)):
    for seed in range(count):
        save(folder, f"w{seed}", *change(seed, *wall(seed, width_mm)))
    return folder


@pytest.mark.parametrize(
    "mask_for",
    [lambda seed: wall(seed + 2)[1], lambda seed: wall(seed)[1][::-1], lambda seed: np.roll(wall(seed)[1], 15, 0)],
    ids=["shuffled", "flipped", "shifted"],
)
def test_masks_that_do_not_fit_their_photos_stop_the_check_and_training(check, mine, mask_for):
    walls(mine, change=lambda seed, rgb, mask: (rgb, mask_for(seed)))
    status, printed = check()
    assert status == 2 and "do not fit their photos" in printed
    with pytest.raises(DataError, match="do not fit"):
        read_labelled(mine)
    assert check("--allow-misfits")[0] == 0


def test_one_misfit_among_good_labels_is_named(check, mine):
    save(walls(mine), "w1", wall(1)[0], wall(3)[1])
    status, printed = check()
    assert status == 2 and "1 label(s) do not fit" in printed and "images/w1.jpg" in printed


@pytest.mark.parametrize(
    ("width_mm", "change"),
    [
        (0.04, lambda seed, rgb, mask: (rgb, mask)),
        (2.0, lambda seed, rgb, mask: (rgb, mask)),
        (0.3, lambda seed, rgb, mask: (255 - rgb, mask)),
        (0.3, lambda seed, rgb, mask: (rgb, np.roll(mask, 2, 0))),
    ],
    ids=["hairline", "wide", "light", "drawn by hand"],
)
def test_good_labels_pass_without_a_word(check, mine, width_mm, change):
    walls(mine, 4, width_mm, change)
    status, printed = check()
    assert status == 0 and "faint" not in printed


def test_a_hairline_that_cannot_be_seen_is_only_noted(check, mine):
    save(walls(mine), "unseen", wall(5, 0.001)[0], wall(5, 0.04)[1])
    status, printed = check()
    assert status == 0 and "too faint to confirm: images/unseen.jpg" in printed


@pytest.mark.parametrize("width_mm", [0.06, 0.3])
def test_far_too_thick_masks_get_a_warning(check, mine, width_mm):
    walls(mine, 4, width_mm, lambda seed, rgb, mask: (rgb, cv2.dilate(mask, np.ones((15, 15), np.uint8))))
    status, printed = check()
    assert status == 1 and "far thicker" in printed


@pytest.mark.parametrize("name", ["deepcrack", "cfd", "crack-seg", "uav75", "sdnet-decks"])
def test_real_labels_fit_their_own_photos_and_no_others(real_data, name):
    pairs = [sample.read() for sample in subset(PUBLIC_SETS[name].read(), 16, 0)]
    swapped = [
        (rgb, label) for (rgb, _), (_, label) in zip(pairs, pairs[7:], strict=False) if rgb.shape[:2] == label.shape
    ]
    own, other = (
        [found.score for rgb, label in side if (found := measure_alignment(rgb, label == CRACK))]
        for side in (pairs, swapped)
    )
    assert min(own) > 0.7 and np.median(other) < 0.6
