import numpy as np
import pytest
import torch
from torch.nn import functional
from torchmetrics.classification import BinaryAccuracy

from crackgauge.labels.decoding import IGNORED
from crackgauge.lightning_modules.losses import segmentation_loss
from crackgauge.lightning_modules.metrics import CrackScores, OwnMetrics


def batch():
    generator = torch.Generator().manual_seed(0)
    return torch.randn(2, 1, 32, 32, generator=generator), (torch.rand(2, 1, 32, 32, generator=generator) < 0.1).byte()


def test_bce_is_torchs_with_the_class_weight():
    logits, label = batch()
    expected = functional.binary_cross_entropy_with_logits(logits, label.float(), pos_weight=torch.tensor(200.0))
    torch.testing.assert_close(segmentation_loss("bce", logits, label, 200), expected)


@pytest.mark.parametrize("name", ["bce", "bce-dice", "length-bce-dice"])
def test_losses_are_fp32_and_blind_to_ignored_pixels(name):
    logits, label = batch()
    logits, label[:, :, :8] = logits.bfloat16().requires_grad_(), IGNORED
    with torch.autocast("cpu"):
        loss = segmentation_loss(name, logits, label, 1)
    loss.backward()
    assert loss.dtype == torch.float32 and not logits.grad[:, :, :8].any() and logits.grad[:, :, 8:].all()


def test_length_weighting_brings_a_wide_crack_nearer_to_a_thin_one():
    def cost_of_missing(name, width_px):
        label = torch.zeros(1, 1, 64, 64, dtype=torch.uint8)
        label[..., 20 : 20 + width_px] = 1
        return segmentation_loss(name, torch.full(label.shape, -9.0), label, 1).item() - 1

    assert cost_of_missing("bce-dice", 12) / cost_of_missing("bce-dice", 3) == pytest.approx(4, rel=0.05)
    assert cost_of_missing("length-bce-dice", 12) / cost_of_missing("length-bce-dice", 3) < 1.8


def test_pooled_scores_differ_from_means_over_photos_and_the_best_threshold_separates():
    scores, large, small = CrackScores(), np.zeros((20, 20), np.uint8), np.zeros((20, 20), np.uint8)
    large[:9, :10], small[0, :10] = 1, 1
    scores.update(np.where(large, 3.0, -2.0), large, 0.5, loss=1.0)
    scores.update(np.where(small, -1.0, -2.0), small, 0.5, loss=3.0)
    result = scores.compute()["val"]
    assert (result["recall"], result["photo_recall"], result["loss"], result["best_f1"]) == (0.9, 0.5, 2, 1)
    assert 0.119 < result["best_threshold"] < 0.269


def test_many_crops_of_one_scene_do_not_choose_the_threshold_and_sound_scenes_count():
    label = np.zeros((10, 10), np.uint8)
    label[:2] = 1
    fat, faint = np.where(label, 4.0, -9), np.where(label, -1.0, -9)
    fat[2:4] = 1  # wants a threshold above 0.73, where the faint ones want one below 0.27
    scores = CrackScores()
    for logits, scene in [*[(fat, 0)] * 20, (faint, 1), (faint, 2)]:
        scores.update(logits, label, 0.5, 0.0, scene)
    assert scores.compute()["val"]["best_threshold"] < 0.27
    scores.update(np.zeros((30, 30)), np.zeros((30, 30), np.uint8), 0.5, 0.0, 3)
    assert scores.compute()["val"]["best_threshold"] > 0.73


def test_a_users_metric_counts_no_ignored_pixel_and_a_named_one_takes_our_threshold():
    label, probabilities = np.uint8([[1, 1, 0, 0, 255]]), torch.tensor([[0.9, 0.4, 0.1, 0.35, 0.9]])
    given = BinaryAccuracy(threshold=0.38)
    own = OwnMetrics({"named": "BinaryAccuracy", "given": given}, threshold=0.3)
    own.update(probabilities.logit(), label)
    assert own.compute() == {"named": 0.75, "given": 1.0} and not given.update_called
