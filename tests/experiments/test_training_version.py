"""Known outputs of all that decides a cached result.

If one of them changes on purpose, users' stored runs are stale: raise the version that its test names, and then
update the numbers here. test_released_runs.py does the same for a whole training.
"""

from pathlib import Path

import numpy as np
import pytest
import torch

from crackgauge.datamodules.base import DATA_VERSION
from crackgauge.datamodules.crops import Cropping, Crops
from crackgauge.datamodules.fragments import cut_fragments
from crackgauge.detection.probability_map import Member, with_probability_map
from crackgauge.detection.spec import Normalisation
from crackgauge.experiments.settings import RunSettings
from crackgauge.experiments.training.identity import TESTING_VERSION, TRAINING_VERSION
from crackgauge.labels.duplicates import perceptual_hashes
from crackgauge.labels.reading import read_labelled
from crackgauge.lightning_modules import SegmentationModule
from crackgauge.lightning_modules.losses import LOSS_NAMES, segmentation_loss
from crackgauge.lightning_modules.metrics import CrackScores
from crackgauge.lightning_modules.networks import CLASSIFIERS, SEGMENTERS, build, build_classifier
from crackgauge.lightning_modules.optimisation import Optimisation

# The mean of part of twelve crops, and their crack pixels in that part.
CROPS = {
    "none": (0.5405, 1025),
    "flips": (0.4487, 1612),
    "mild": (0.4, 1042),
    "strong": (0.6122, 1068),
    "close": (0.5813, 1048),
}
# The spread of each seeded network's output for seeded noise.
NETWORKS = {
    "fcn-resnet101": 0.2336,
    "deeplabv3plus-resnet101": 0.2991,
    "unet-slim": 0.2835,
    "attention-unet": 0.3485,
    "attention-r2unet": 0.3254,
    "r2unet": 0.3663,
    "unet": 0.3121,
    "segnet": 0.4113,
    "enet": 1.244,
    "hrnet": 0.3097,
    "fastfcn": 0.4137,
    "deeplabv3plus": 0.3046,
    "gaugenet": 0.4029,
    "mobilenetv2": 0.1436,
    "mobilenetv3-small": 0.1006,
    "mobilenetv3-large": 0.09938,
    "alexnet": 0.003037,
    "shufflenetv2": 0.1781,
}
DEFAULTS = {"crack_share": 0, "augment": "none", "loss": "bce", "crack_weight": 1, "side_weight": 1, "threshold": 0.5}
DEFAULTS |= {"pretrained": True, "start_share": 0, "seed": 0, "patience": None, "crop_px": None, "channels": 3}


@pytest.fixture(scope="module")
def samples():
    return read_labelled(Path(__file__).parents[1] / "fixtures/released/training/walls")


def known(*values):
    return pytest.approx(values, rel=2e-3)


def darkness(rgb):
    return (100 - rgb[..., 1].astype(np.float32)) / 20


def test_the_versions_are_those_of_the_numbers_below():
    assert (TRAINING_VERSION, TESTING_VERSION, DATA_VERSION) == ("v2", "v4", 2)


@pytest.mark.parametrize("augment", CROPS)
def test_crops_for_the_training_version(samples, augment):
    crops = Crops(samples, Cropping(64, None, 0.5, augment), 0)
    images, labels = (np.stack(part)[:, :, :20] for part in zip(*(crops[draw] for draw in range(12)), strict=True))
    assert (images.mean(), labels.sum()) == known(*CROPS[augment])


def test_losses_schedules_and_defaults_for_the_training_version(samples):
    rgb, label = samples[0].read()
    logits, label = (torch.tensor(array[None, None]) for array in (darkness(rgb), label))
    assert tuple(segmentation_loss(name, logits, label, 2).item() for name in LOSS_NAMES) == known(
        0.21158, 0.60012, 0.61036
    )
    plan = Optimisation(schedule="cosine")
    optimiser = plan.optimiser([torch.zeros(1, requires_grad=True)], plan.learning_rate)
    assert tuple(map(plan.scheduler(optimiser, 10, 100).lr_lambdas[0], (0, 3, 50))) == known(0.25, 0.9978, 0.5)
    assert (type(optimiser), plan.learning_rate, plan.weight_decay, plan.momentum) == (torch.optim.Adam, 1e-4, 0, 0.9)
    assert RunSettings.model_construct().model_dump(include=set(DEFAULTS)) == DEFAULTS


def spread(name):
    torch.manual_seed(0)
    narrow = {"width": 4} if name in SEGMENTERS and SEGMENTERS[name].narrowable else {}
    network = build_classifier(name) if name in CLASSIFIERS else build(name, **narrow)
    with torch.no_grad():
        return network(torch.randn(3, 3, 64, 64)).std().item()


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name in CLASSIFIERS or SEGMENTERS[name].has_pretrained))
        for name in NETWORKS
    ],
)
def test_networks_for_the_training_version(name):
    assert (spread(name),) == known(NETWORKS[name])


def inference_and_scores(samples):
    torch.manual_seed(0)
    (rgb, label), scores = samples[0].read(), CrackScores()
    module = SegmentationModule(torch.nn.Conv2d(3, 1, 9, padding=4), tiling={"tile_px": 64, "overlap_px": 32})
    scores.update(darkness(rgb), label, 0.5, 0.0)
    names = "f1", "f1_tolerant", "centreline_iou", "ods_test_tuned"
    return module.photo_logits(rgb).std(), *(scores.compute()["test"][name] for name in names)


def test_inference_and_scores_for_the_testing_version(samples):
    assert inference_and_scores(samples) == known(0.35361, 0.68676, 0.90824, 0.65574, 0.7413)


def cached_data(samples):
    fragments = cut_fragments(samples, (16, 32), 0.05, 24, seed=0)
    member = Member(lambda batch: -batch.mean(axis=(1, 2, 3)), 32, 16)
    rgba = with_probability_map(samples[0].read()[0], [member], Normalisation())
    bits = int(perceptual_hashes(samples[:1])[0].partition(":")[2], 16).bit_count()
    return len(fragments), fragments.pixels.mean(), rgba[..., 3].std(), bits


def test_fragments_maps_and_hashes_for_the_data_version(samples):
    assert cached_data(samples) == known(132, 144.58, 9.5358, 130)
