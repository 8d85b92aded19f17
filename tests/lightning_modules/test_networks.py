import sys

import pytest
import timm
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from crackgauge.errors import SettingsError, TrainingError
from crackgauge.lightning_modules.networks import (
    CLASSIFIERS,
    HUBLESS_WEIGHTS,
    SEGMENTERS,
    build,
    build_classifier,
    fetch_pretrained_weights,
)
from crackgauge.lightning_modules.networks.fastfcn import ContextEncoding
from crackgauge.lightning_modules.networks.layers import pool, unpool
from crackgauge.lightning_modules.networks.pretrained import timm_encoder

PAPER_1_TABLE_6 = {
    "fcn-resnet101": 51_938_881,
    "deeplabv3plus-resnet101": 58_748_833,
    "unet-slim": 13_395_329,
    "attention-unet": 34_878_573,
    "attention-r2unet": 39_442_925,
}
HEAVY = {"fcn-resnet101", "deeplabv3plus-resnet101", "fastfcn", "deeplabv3plus", "hrnet", "alexnet"}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def slow_if_heavy(names):
    return [pytest.param(name, marks=[pytest.mark.slow] if name in HEAVY else []) for name in names]


def narrow(name, channels=3):
    return build(name, channels, **({"width": 4} if SEGMENTERS[name].narrowable else {}))


def assert_every_parameter_gets_a_gradient(network, logits):
    """DDP fails on a parameter that takes no part."""
    functional.binary_cross_entropy_with_logits(logits, torch.rand_like(logits)).backward()
    assert [name for name, p in network.named_parameters() if p.grad is None or not p.grad.isfinite().all()] == []


@pytest.mark.parametrize(("name", "count"), PAPER_1_TABLE_6.items())
def test_parameter_counts_match_paper_1(name, count):
    with torch.device("meta"):
        network = build(name)
    assert sum(parameter.numel() for parameter in network.parameters()) == count


@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize("name", slow_if_heavy(SEGMENTERS))
def test_every_segmenter_trains_on_one_image_and_takes_any_size(name, channels):
    network = narrow(name, channels)
    image = torch.randn(1, channels, 32, 32, requires_grad=True)
    logits = network(image)
    assert logits.shape == (1, 1, 32, 32)
    assert logits.median() < -2  # starts from cracks being rare
    assert_every_parameter_gets_a_gradient(network, logits)
    assert image.grad.abs().sum(dim=(0, 2, 3)).all()
    with torch.no_grad():
        assert network.eval()(torch.randn(2, channels, 45, 70)).shape == (2, 1, 45, 70)


@pytest.mark.parametrize("name", slow_if_heavy(SEGMENTERS))
def test_every_segmenter_trains_in_mixed_precision(name):
    network = narrow(name).to(memory_format=torch.channels_last)
    with torch.autocast("cpu", torch.bfloat16):
        logits = network(torch.randn(2, 3, 32, 64).contiguous(memory_format=torch.channels_last))
    assert_every_parameter_gets_a_gradient(network, logits.float())


@given(st.integers(1, 70), st.integers(1, 70))
def test_padding_keeps_logits_on_their_pixels(height, width):
    network = narrow("unet").eval()
    image = torch.randn(1, 3, height, width)
    padded = functional.pad(image, (0, -width % 32, 0, -height % 32), mode="replicate")
    assert torch.equal(network(image), network(padded)[..., :height, :width])


@pytest.mark.parametrize("name", ["r2unet", "attention-r2unet"])
def test_recurrent_networks_score_alike_in_train_and_eval_mode(name):
    def undo_bessel(norm, inputs, output):
        """Batch norm trains with the biased variance but stores the unbiased one."""
        if norm.training:
            norm.running_var *= 1 - norm.num_features / output.numel()

    network = narrow(name).double()
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
            module.register_forward_hook(undo_bessel)
    images = torch.randn(2, 3, 64, 64).double()
    with torch.no_grad():
        training = network(images)
        torch.testing.assert_close(network.eval()(images), training)


@given(st.integers(0, 2**32 - 1), st.integers(1, 6), st.integers(1, 6))
def test_unpooling_equals_torchs_with_ties(seed, rows, columns):
    features = torch.randint(-1, 2, (2, 3, 2 * rows, 2 * columns), generator=torch.manual_seed(seed)).float()
    pooled, places = pool(features)
    expected = functional.max_unpool2d(pooled + 5, functional.max_pool2d(features, 2, return_indices=True)[1], 2)
    assert torch.equal(unpool(pooled + 5, places), expected)


def test_context_encoding_does_not_depend_on_the_number_of_pixels():
    encode, features = ContextEncoding().eval(), torch.rand(1, 512, 4, 4)
    torch.testing.assert_close(encode(features.repeat(1, 1, 3, 3))[..., :4, :4], encode(features))


@pytest.mark.parametrize("name", slow_if_heavy(CLASSIFIERS))
def test_every_classifier_starts_undecided_and_trains_on_one_fragment(name):
    network = build_classifier(name)
    logits = network(torch.randn(5, 3, 64, 64))
    assert logits.shape == (5,)
    assert logits.abs().max() < 3
    assert_every_parameter_gets_a_gradient(network, network(torch.randn(1, 3, 64, 64)))


@pytest.mark.parametrize("channels", [3, 4])
def test_a_pretrained_stem_keeps_rgb_and_starts_a_fourth_channel_from_their_mean(channels):
    weights = timm.create_model("mobilenetv3_small_050").state_dict()
    source = {"state_dict": weights}
    encoder = timm_encoder("mobilenetv3_small_050", channels, True, features_only=True, pretrained_cfg_overlay=source)
    rgb = weights["conv_stem.weight"]
    assert torch.equal(encoder.conv_stem.weight, torch.cat([rgb, rgb.mean(1, keepdim=True)], 1)[:, :channels])
    assert encoder.conv_stem.weight.requires_grad
    assert len(encoder(torch.randn(2, channels, 32, 32))) == 5


@pytest.fixture
def offline(monkeypatch):
    def unreachable(*args, **kwargs):
        raise OSError("no route to host")

    monkeypatch.setattr(timm, "create_model", unreachable)
    monkeypatch.setattr(torchvision.models, "get_model", unreachable)


def test_missing_weights_name_the_way_out(offline):
    with pytest.raises(TrainingError, match=r"resnet50.*no route to host.*--no-pretrained"):
        build("deeplabv3plus", pretrained=True)
    assert isinstance(build("enet", pretrained=True), nn.Module)


def test_fetching_goes_on_past_a_failure_and_reports_each(offline):
    failures = fetch_pretrained_weights()
    assert set(failures) == {*CLASSIFIERS, *(name for name, spec in SEGMENTERS.items() if spec.has_pretrained)}
    assert set(failures) > HUBLESS_WEIGHTS


@pytest.mark.parametrize(
    ("name", "arguments", "says"),
    [
        ("u-net", {}, "unet-slim.*gaugenet.*module:callable"),
        ("unet", {"channels": 1}, "3 channels"),
        ("unet", {"depth": 3}, "no option 'depth'.*width"),
        ("enet", {"width": 16}, "no option 'width'.*segnet"),
        ("unet", {"width": 0}, "2 or more"),
        ("unet", {"width": "16"}, "whole number"),
    ],
)
def test_unknown_names_and_options_list_the_choices(name, arguments, says):
    with pytest.raises(SettingsError, match=says):
        build(name, **arguments)


def test_an_unknown_classifier_lists_the_choices():
    with pytest.raises(SettingsError, match=r"mobilenetv2.*shufflenetv2"):
        build_classifier("resnet")


@pytest.fixture
def users_module(tmp_path, monkeypatch):
    (tmp_path / "my_nets.py").write_text(
        "from torch import nn\n"
        "def tiny(channels, kernel=1): return nn.Conv2d(channels, 1, kernel)\n"
        "def rgb_only(): return nn.Conv2d(3, 1, 1)\n"
        "def forgetful(channels): nn.Conv2d(channels, 1, 1)\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    yield
    sys.modules.pop("my_nets", None)


def test_a_users_callable_is_found_in_the_working_folder(users_module):
    assert build("my_nets:tiny", 4, kernel=3).weight.shape == (1, 4, 3, 3)


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("absent:tiny", "working folder"),
        ("my_nets:absent", "no function or class named absent"),
        ("my_nets:rgb_only", "cannot be called with channels"),
        ("my_nets:forgetful", "not NoneType"),
        ("my_nets.py:tiny", "write nets.mine:make"),
        ("nets/my_nets:tiny", "write nets.mine:make"),
        (":tiny", "not module:callable"),
    ],
)
def test_a_users_mistake_is_named(users_module, name, says):
    with pytest.raises(SettingsError, match=says):
        build(name)
