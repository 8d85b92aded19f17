from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from crackgauge.datamodules.augmentation import Augmentation
from crackgauge.datamodules.beams import beam_splits
from crackgauge.datamodules.field_mix import FieldCrops
from crackgauge.datamodules.fragments import cut_fragments
from crackgauge.datamodules.loading import DrawSampler
from crackgauge.datamodules.segmentation import Cropping, SegmentationDataModule
from crackgauge.datamodules.splits import Splits, Splitting, split_samples
from crackgauge.errors import DataError
from crackgauge.labels.beams import Beams, Frame
from crackgauge.labels.decoding import CRACK
from crackgauge.labels.sample import SPLITS, Sample
from crackgauge.photos.pixels import write_image


def named(name, parent, split=None):
    return Sample(name, parent, Path(name), None, split=split)


def written(folder, name, rgb, mask):
    write_image(folder / f"{name}.png", rgb)
    write_image(folder / f"{name}-mask.png", mask * np.uint8(255))
    return Sample(name, name, folder / f"{name}.png", folder / f"{name}-mask.png")


@pytest.fixture
def sample(tmp_path, wall):
    return written(tmp_path, "wall", wall.rgb, wall.mask)


@given(st.lists(st.integers(1, 6), min_size=8, max_size=40), st.integers(0, 99))
def test_splits_keep_each_parents_crops_together_in_any_order(sizes, seed):
    samples = [named(f"{parent}-{crop}", str(parent)) for parent, size in enumerate(sizes) for crop in range(size)]
    splits, reversed_splits = (split_samples(order, Splitting(seed=seed)) for order in (samples, samples[::-1]))
    parents = [{sample.parent for sample in splits[split]} for split in SPLITS]
    assert all(parents) and sum(map(len, parents)) == len(sizes)
    assert sum(len(splits[split]) for split in SPLITS) == len(samples)
    assert set(splits.test) == set(reversed_splits.test)


def test_the_split_seed_changes_the_split():
    samples = [named(str(index), str(index)) for index in range(40)]
    assert split_samples(samples, Splitting(seed=0)).test != split_samples(samples, Splitting(seed=1)).test


def test_a_sets_own_test_split_stands_and_its_parents_leave_training():
    samples = [named("a-1", "a", "test"), named("a-2", "a", "train"), *(named(name, name, "train") for name in "bcd")]
    names = split_samples(samples, Splitting()).names()
    assert names["test"] == ["a-1"] and sorted(names["train"] + names["val"]) == ["b", "c", "d"]


def test_too_few_parents_are_refused():
    with pytest.raises(DataError, match="1 parent"):
        split_samples([named(f"a-{crop}", "a") for crop in range(9)], Splitting())


def test_paper_1s_counts(tmp_path):
    write_image(tmp_path / "frame.png", np.zeros((1024, 1024, 3), np.uint8))
    frames = tuple(
        Frame(
            Sample(
                f"{beam}/{index}",
                f"{beam}/{index}",
                tmp_path / "frame.png",
                None,
                split="test" if index % 5 == 2 else "train",
            ),
            beam,
            "",
            10,
            0,
            (),
        )
        for beam in ("C1", "C2", "C3")
        for index in range(50)
    )
    beams = Beams(frames, tuple(named(str(index), str(index)) for index in range(2333)))
    splits = beam_splits(beams, Splitting(val_share=0.1))
    assert [len(splits[split]) for split in SPLITS] == [3828, 425, 30]
    assert next(sample for sample in splits.train if sample.box).read()[0].shape == (256, 256, 3)
    blind = beam_splits(beams, Splitting(), held_out="C2")
    assert not any("C2" in sample.name for sample in blind.train + blind.val) and len(blind.test) == 10


def epoch(sample, seed=0, number=0, workers=0):
    module = SegmentationDataModule(Splits((sample,), (), ()), Cropping(64, None, 0.5, "strong"), 2, 4, workers, seed)
    loader = module.train_dataloader()
    loader.sampler.set_epoch(number)
    return torch.cat([images for images, _ in loader])


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_workers_and_epochs_differ_and_one_seed_repeats(sample):
    first = epoch(sample, workers=2)
    assert torch.equal(first, epoch(sample))
    crops = torch.cat([first, epoch(sample, number=1, workers=2), epoch(sample, seed=1)])
    assert len(crops.flatten(1).unique(dim=0)) == 24


def test_several_processes_share_out_the_batches_of_one():
    alone, first, second = (list(DrawSampler(12, rank, world)) for rank, world in ((0, 1), (0, 2), (1, 2)))
    assert all(sorted(first[step * 2 :][:2] + second[step * 2 :][:2]) == alone[step * 4 :][:4] for step in range(3))


def test_crops_are_at_native_resolution_and_scoring_sees_whole_photos(sample, wall):
    crop, _ = Augmentation("none", 64).place(wall.rgb, wall.mask.view(np.uint8), np.random.default_rng(0))
    windows = np.lib.stride_tricks.sliding_window_view(wall.rgb, (64, 64, 3))[:, :, 0]
    assert any(
        np.array_equal(windows[row, column], crop)
        for row, column in np.argwhere((windows[:, :, 0, :8] == crop[0, :8]).all(axis=(2, 3)))
    )
    ((pixels, label, counts),) = SegmentationDataModule(Splits((), (sample,), ()), Cropping(64), 2).val_dataloader()
    assert np.array_equal(pixels, wall.rgb) and np.array_equal(label, wall.mask) and counts


@given(st.integers(0, 1000))
def test_the_fourth_channel_moves_with_the_label_and_keeps_its_values(seed):
    label = np.zeros((120, 150), np.uint8)
    label[40:75, 30:110] = CRACK
    rgba, augmentation, rng = (
        np.dstack([label * 90 + 80] * 3 + [label * 200]),
        Augmentation("strong", 64, 1.0),
        np.random.default_rng(seed),
    )
    placed, moved = augmentation.place(rgba, label, rng)
    assert ((placed[..., 3] > 100) == (moved == CRACK)).mean() > 0.98 and moved.any()
    assert np.array_equal(augmentation.expose(placed, rng)[..., 3], placed[..., 3])


def test_fragments_are_balanced_and_borrow_sound_squares_from_other_photos(tmp_path):
    dark, bright = np.zeros((64, 64, 3), np.uint8), np.full((64, 64, 3), 200, np.uint8)
    samples = [
        written(tmp_path, "cracked", dark, np.ones((64, 64), bool)),
        written(tmp_path, "sound", bright, np.zeros((64, 64), bool)),
    ]
    fragments = cut_fragments(samples, (32, 64, 128), 0.1, 16, seed=0)
    assert sorted(fragments.size_px) == [32] * 8 + [64] * 2
    assert np.array_equal(fragments.pixels.max(axis=(1, 2, 3)) == 0, fragments.cracked) and fragments.cracked.sum() == 5


def test_the_field_mix_renders_cracks_where_its_label_says(tmp_path):
    write_image(tmp_path / "plain.png", np.full((100, 100, 3), 160, np.uint8))
    names = ("sdnet-decks", "crack-seg", "ccic-cracked", "sdnet-walls", "ccic")
    crops = FieldCrops([Sample(f"{name}/a", name, tmp_path / "plain.png", None) for name in names], Cropping(96), 0)
    picked = [crops.pick(draw, np.random.default_rng(draw)) for draw in range(30)]
    darker = [
        rgb[label == CRACK].mean() < rgb[label == 0].mean() for rgb, label in picked if (label == CRACK).sum() > 50
    ]
    assert 10 < len(darker) < 25 and np.mean(darker) > 0.75
