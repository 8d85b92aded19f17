from pathlib import Path
from typing import get_args

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from crackgauge.datamodules.base import DrawSampler
from crackgauge.datamodules.crops import Cropping, Crops, TiledCrops
from crackgauge.datamodules.fragments import cut_fragments
from crackgauge.datamodules.labelled_sets import LabelledSet, beam_splits
from crackgauge.datamodules.segmentation import SegmentationDataModule
from crackgauge.datamodules.tiles import tiled_photos
from crackgauge.datamodules.transforms import Augmentation, Strength
from crackgauge.errors import DataError
from crackgauge.labels.beams import BeamFrame, Beams
from crackgauge.labels.decoding import CRACK, IGNORED
from crackgauge.labels.reading import read_labelled
from crackgauge.labels.sample import SPLITS, Sample
from crackgauge.labels.settings import SplitSettings
from crackgauge.labels.splits import Splits, split_samples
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
    splits, reversed_splits = (split_samples(order, SplitSettings(seed=seed)) for order in (samples, samples[::-1]))
    parents = [{sample.parent for sample in splits[split]} for split in SPLITS]
    assert all(parents) and sum(map(len, parents)) == len(sizes)
    assert sum(len(splits[split]) for split in SPLITS) == len(samples)
    assert set(splits.test) == set(reversed_splits.test)


def test_the_split_seed_changes_the_split():
    samples = [named(str(index), str(index)) for index in range(40)]
    assert split_samples(samples, SplitSettings(seed=0)).test != split_samples(samples, SplitSettings(seed=1)).test


def test_a_sets_own_test_split_stands_and_its_parents_leave_training():
    samples = [named("a-1", "a", "test"), named("a-2", "a", "train"), *(named(name, name, "train") for name in "bcd")]
    names = split_samples(samples, SplitSettings()).names()
    assert names["test"] == ["a-1"] and sorted(names["train"] + names["val"]) == ["b", "c", "d"]


def test_too_few_parents_are_refused():
    with pytest.raises(DataError, match="1 parent"):
        split_samples([named(f"a-{crop}", "a") for crop in range(9)], SplitSettings())


def test_paper_1s_counts(tmp_path):
    write_image(tmp_path / "frame.png", np.zeros((1024, 1024, 3), np.uint8))
    frames = tuple(
        BeamFrame(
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
    splits = beam_splits(beams, SplitSettings(val_share=0.1))
    assert [len(splits[split]) for split in SPLITS] == [3828, 425, 30]
    assert next(sample for sample in splits.train if sample.box).read()[0].shape == (256, 256, 3)
    blind = beam_splits(beams, SplitSettings(), held_out="C2")
    assert not any("C2" in sample.name for sample in blind.train + blind.val) and len(blind.test) == 10


def epoch(sample, seed=0, number=0, workers=0):
    module = SegmentationDataModule(
        LabelledSet("one", Splits((sample,), (), ())), 2, 64, workers, augment="strong", steps_per_epoch=4, seed=seed
    )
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
    ((pixels, label, _),) = SegmentationDataModule(LabelledSet("one", Splits((), (sample,), ()))).val_dataloader()
    assert np.array_equal(pixels[0], wall.rgb) and np.array_equal(label[0], wall.mask)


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


@pytest.mark.parametrize("own_test", [0, 3])
def test_folds_of_a_public_set_hold_each_parent_out_once(own_test):
    samples = [named(f"{n}-{crop}", str(n), "test" if n < own_test else "train") for n in range(20) for crop in "ab"]
    folds = [split_samples(samples, SplitSettings(folds=4, fold=fold)) for fold in range(4)]
    held = [fold.val if own_test else fold.test for fold in folds]
    assert sorted(sample.name for part in held for sample in part) == sorted(s.name for s in samples[2 * own_test :])
    assert min(map(len, held)) >= 6 and all(len(fold.train + fold.val + fold.test) == 40 for fold in folds)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Two checked photos of 2.2 MP, a JPEG and a PNG, whose crack is dark and whose sides are no multiple of a tile."""
    folder, label = tmp_path_factory.mktemp("large"), np.zeros((1300, 1700), np.uint8)
    cv2.line(label, (0, 100), (1699, 420), CRACK, 5)
    grain = np.random.default_rng(0).integers(150, 190, (130, 170, 1)) + np.array([30, 0, -30])
    rgb = cv2.resize(grain.astype(np.uint8), label.shape[::-1])
    rgb[label == CRACK] = 30
    label[-50:] = IGNORED
    for name in ("a.jpg", "b.png"):
        write_image(folder / "images" / name, rgb)
        write_image(folder / "masks" / f"{name[0]}.png", label)
    return read_labelled(folder), folder / "cache"


@pytest.mark.parametrize(("top", "left", "side"), [(0, 0, 64), (120, 250, 300), (1200, 1600, 100), (0, 0, 2000)])
def test_a_window_of_tiles_is_that_part_of_the_photo(large, top, left, side):
    for sample, tiled, slack in zip(large[0], tiled_photos(*large), (0.7, 0), strict=True):
        pixels, label = tiled.window(top, left, side)
        whole_pixels, whole_label = (array[top : top + side, left : left + side] for array in sample.read())
        assert np.array_equal(label, whole_label) and np.abs(pixels.astype(int) - whole_pixels).mean() <= slack


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("augment", ["flips", "strong"])
def test_large_photos_train_from_tiles_with_the_asked_share_of_cracks(large, augment, monkeypatch):
    samples, cache = large
    tiled_photos(samples, cache)
    monkeypatch.setattr(Sample, "read", None)
    data = LabelledSet("large", Splits(tuple(samples), (), ()), tile_cache=cache)
    module = SegmentationDataModule(data, 4, 64, augment=augment, crack_share=0.6, steps_per_epoch=1)
    crops = module.crops()
    picked = [crops.pick(draw, np.random.default_rng(draw)) for draw in range(150)]
    cracked = [(rgb, label) for rgb, label in picked if (label == CRACK).sum() > 20]
    assert 0.5 < len(cracked) / 150 < 0.75 and all(rgb[label == CRACK].mean() < 70 for rgb, label in cracked)
    ((images, _),) = module.train_dataloader()
    assert np.array_equal(images[1], crops[1][0])


def test_a_large_validation_set_is_scored_on_squares_as_cracked_as_the_whole(large):
    samples = tuple(large[0])
    module = SegmentationDataModule(LabelledSet("large", Splits((), samples, samples), val_megapixels=2.2))
    labels = np.concatenate([label.ravel() for _, label, *_ in module.val_dataloader()])
    assert 1.6e6 < len(labels) < 2.8e6
    assert (labels == CRACK).mean() == pytest.approx(samples[0].checked.crack_share, rel=0.3)
    assert [label.shape for _, label, *_ in module.test_dataloader()] == [(1, 1300, 1700)] * 2


@pytest.mark.parametrize("strength", get_args(Strength))
def test_a_crop_from_tiles_is_as_seldom_mirrored_as_one_from_the_whole_photo(tmp_path, strength):
    write_image(tmp_path / "set/images/a.png", np.indices((256, 256, 3), np.uint8)[1])  # a ramp, which a mirror folds
    write_image(tmp_path / "set/masks/a.png", np.eye(256, dtype=np.uint8) * 255)
    samples, cropping = read_labelled(tmp_path / "set"), Cropping(32, augment=strength)

    def folded_share(crops):
        rows = [crops.pick(draw, np.random.default_rng(draw))[0][16, :, 0].astype(int) for draw in range(100)]
        return np.mean([np.ptp(row) > abs(row[0] - row[-1]) + 2 for row in rows])

    assert folded_share(TiledCrops(samples, cropping, 0, tmp_path)) <= folded_share(Crops(samples, cropping, 0)) + 0.1
