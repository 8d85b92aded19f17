"""Each DataModule builds its data set with no other step, under a plain Trainer or none."""

import shutil
from pathlib import Path

import albumentations as A
import numpy as np
import pytest
import torch
from lightning import Trainer
from PIL import Image
from torch import nn

from crackgauge.datamodules import BeamDataModule, FourChannelDataModule, FragmentDataModule, SegmentationDataModule
from crackgauge.detection.bundle import Bundle
from crackgauge.errors import DataError, SettingsError
from crackgauge.lightning_modules import ClassificationModule, SegmentationModule

WALLS = Path(__file__).parents[1] / "fixtures/released/training/walls"
pytestmark = pytest.mark.filterwarnings(
    "ignore::lightning.pytorch.utilities.warnings.PossibleUserWarning", "ignore:.*LeafSpec"
)


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def trainer():
    return Trainer(accelerator="cpu", max_epochs=1, logger=False, enable_checkpointing=False, enable_progress_bar=False)


def darkest_pixel():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(4, 1))


def first_batch(kind=SegmentationDataModule, **options):
    return next(iter(kind(WALLS, **{"batch_size": 6, "crop_px": 64} | options).train_dataloader()))


def test_an_albumentations_compose_changes_the_crops_and_is_not_normalised_twice():
    images, masks = first_batch()
    flipped = first_batch(transform=A.Compose([A.HorizontalFlip(p=1), A.Normalize(), A.ToTensorV2()]))
    assert images.shape == (6, 3, 64, 64) and masks.shape == (6, 1, 64, 64) and masks.any()
    assert torch.equal(flipped.images, images.flip(3)) and torch.equal(flipped.masks, masks.flip(3))
    noisy = [first_batch(transform=A.GaussNoise(p=1)).images for _ in range(2)]
    assert torch.equal(*noisy) and not torch.equal(noisy[0], images)
    assert first_batch(crop_px=None, transform=A.RandomCrop(80, 80)).images.shape == (6, 3, 80, 80)


def test_a_transform_moves_the_fourth_channel_but_does_not_recolour_it():
    four = {"kind": FourChannelDataModule, "classifiers": (darkest_pixel(), 32)}
    images = first_batch(**four).images.flip(3)
    changed = first_batch(**four, transform=A.Compose([A.HorizontalFlip(p=1), A.InvertImg(p=1)])).images
    assert torch.equal(changed[:, 3], images[:, 3]) and (changed[:, :3] != images[:, :3]).float().mean() > 0.9


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"transform": A.Compose([A.Normalize(0.5, 0.5)])}, "Normalize differs"),
        ({"transform": A.ToFloat()}, "uint8"),
        ({"transform": nn.Identity()}, "takes `image=` and `mask=`"),
        ({"augment": A.Compose([])}, "as `transform`"),
        ({"split": {"val": 0.2}}, "split.val: there is no such setting"),
    ],
)
def test_an_option_that_cannot_work_is_refused(options, says):
    with pytest.raises(SettingsError, match=says):
        first_batch(**options)


def test_the_beams_give_patches_and_whole_frames_from_the_stand_in_or_a_folder():
    tiny = {"frames_per_beam": 10, "frame_px": 128, "extra_patches": 4}
    labels = {"allow_misfits": True}  # frames this small do not resolve the labelled crack
    data = BeamDataModule(beams=tiny, crop_px=128, batch_size=2, labels=labels)
    images, _ = next(iter(data.train_dataloader()))
    assert images.shape == (2, 3, 128, 128) and len(data.splits.train + data.splits.val) == 3 * 8 + 4
    assert [photo.pixels.shape for photo in data.test_dataloader()] == [(1, 128, 128, 3)] * 6
    folder = shutil.copytree(next(Path("runs/stages").glob("beams-*")), "beams")
    assert BeamDataModule(folder, beams={"held_out": "C2"}, labels=labels).splits.names()["test"] == [
        name for name in data.splits.names()["test"] if "C2" in name
    ]
    with pytest.raises(DataError, match="no beam test"):
        BeamDataModule(WALLS)


def test_a_classifier_learns_from_fragments_and_then_makes_the_fourth_channel_of_a_bundle():
    fragments = FragmentDataModule(WALLS, 16, sizes_px=[16, 32], steps_per_epoch=60)
    classifier, fitting = ClassificationModule(darkest_pixel(), learning_rate=0.03), trainer()
    fitting.fit(classifier, fragments)
    (scores,), found = fitting.test(classifier, fragments), torch.cat(fitting.predict(classifier, fragments)) > 0.5
    assert scores["test/accuracy"] == pytest.approx((found.numpy() == fragments.fragments("test").cracked).mean())
    assert classifier.val_scores["f1"] > 0.7

    data = FourChannelDataModule(WALLS, classifier, 2, windows_px=[16, 32], crop_px=64)
    model, fitting = SegmentationModule("unet-slim", 4, model_options={"width": 2}), trainer()
    fitting.fit(model, data)
    rgba, (rgb, label) = np.asarray(Image.open(data.samples("val")[0].photo)), data.splits.val[0].read()
    assert np.array_equal(rgba[..., :3], rgb) and rgba[label == 1, 3].mean() > rgba[label == 0, 3].mean()
    fitting.save_checkpoint("four.ckpt")
    shutil.rmtree("runs")  # the checkpoint carries its classifiers
    bundle = SegmentationModule.load_from_checkpoint("four.ckpt").export("bundle")
    np.testing.assert_allclose(Bundle(bundle).predict(rgb).logits, model.photo_logits(rgba), atol=2e-3)
    assert np.array_equal(next(iter(FourChannelDataModule(WALLS, bundle).val_dataloader())).pixels[0], rgba)
    with pytest.raises(DataError, match="FourChannelDataModule and channels=4"):
        trainer().test(model, SegmentationDataModule(WALLS))


@pytest.mark.slow
def test_the_fourth_channel_trains_its_own_classifier_or_reads_a_checkpoint():
    images, _ = first_batch(FourChannelDataModule, pretrained=False, classifier_steps=2, windows_px=[64])
    assert images.shape == (6, 4, 64, 64) and len(list(Path("runs").rglob("mobilenetv2.onnx"))) == 1
    (fitting := trainer()).fit(
        ClassificationModule("shufflenetv2", False), FragmentDataModule(WALLS, 4, steps_per_epoch=1)
    )
    fitting.save_checkpoint("classifier.ckpt")
    assert [member.window_px for member in FourChannelDataModule(WALLS, ["classifier.ckpt"]).ensemble] == [32, 64, 128]
    with pytest.raises(SettingsError, match="is no classifier"):
        FourChannelDataModule(WALLS, "absent.ckpt").prepare_data()
