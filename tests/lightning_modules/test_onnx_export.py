from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn
from torch.nn import functional

import crackgauge
from crackgauge.errors import TrainingError
from crackgauge.lightning_modules.networks import CLASSIFIERS, SEGMENTERS, build, build_classifier
from crackgauge.lightning_modules.networks.layers import pool, unpool
from crackgauge.lightning_modules.onnx_export import export_onnx

EXAMPLE = torch.zeros(1, 3, 64, 64)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, image):
        return self.function(image)


def run(path, images):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options).run(["logits"], {"image": images.numpy()})[0]


def calibrated(network, images):
    """A new network in eval mode forgets its input, and would agree with any graph that has the same last bias."""
    for module in network.modules():
        if hasattr(module, "running_mean"):
            module.momentum = 1.0
            if module.affine:
                nn.init.uniform_(module.weight, 0.3, 0.6)  # ResNets start each branch at zero
    with torch.no_grad():
        network(images)
    return network.eval()


def assert_same_logits(path, network, images):
    with torch.no_grad():
        expected = network(images).numpy()
    actual = run(path, images)
    assert actual.shape == expected.shape
    assert np.median(np.abs(actual - expected)) < 0.01 * expected.std()


def test_the_file_stands_alone_and_the_network_is_untouched(tmp_path, capfd, recwarn):
    torch.manual_seed(0)
    network = calibrated(build("enet"), torch.randn(2, 3, 64, 64)).train().double()
    path = tmp_path / "modèle" / "enet.onnx"
    with torch.autocast("cpu", torch.bfloat16):
        export_onnx(network, EXAMPLE, path, dynamic_size=True)
    assert network.training
    assert next(network.parameters()).dtype == torch.float64
    assert capfd.readouterr() == ("", "")
    assert not recwarn.list
    assert list(path.parent.iterdir()) == [path]
    for trace in (str(Path(crackgauge.__file__).parent), "site-packages", "enet.py"):
        assert trace.encode() not in path.read_bytes()
    (image,) = onnx.load(path).graph.input
    assert [axis.dim_param or axis.dim_value for axis in image.type.tensor_type.shape.dim] == [
        *("batch", 3, "height", "width")
    ]
    assert_same_logits(path, network.float().eval(), torch.randn(3, 3, 32, 160))


def test_exported_unpooling_breaks_ties_as_torch_does(tmp_path):
    def round_trip(image):
        pooled, places = pool(image)
        return unpool(pooled + 5, places)

    export_onnx(Function(round_trip), EXAMPLE, tmp_path / "unpool.onnx", dynamic_size=True)
    ties = torch.randint(-1, 2, (3, 3, 32, 96), generator=torch.Generator().manual_seed(0)).float()
    pooled, places = functional.max_pool2d(ties, 2, return_indices=True)
    assert np.array_equal(run(tmp_path / "unpool.onnx", ties), functional.max_unpool2d(pooled + 5, places, 2))


@pytest.mark.parametrize(
    ("forward", "says"),
    [
        (lambda image: image / int(image.shape[2]), "differ from torch's"),
        (lambda image: image * len(image), "differ from torch's"),
        (lambda image: image[..., : int(image.shape[3])], "logits in ONNX but"),
        (lambda image: image + torch.ones(int(image.shape[2]), int(image.shape[3])), "fails on a batch"),
        (lambda image: torch.fft.fft2(image).real, "cannot be exported"),
        (lambda image: image * torch.nan, "not finite"),
    ],
)
def test_a_faulty_export_is_refused_and_not_written(tmp_path, forward, says):
    with pytest.raises(TrainingError, match=says):
        export_onnx(Function(forward), EXAMPLE, tmp_path / "faulty.onnx", dynamic_size=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(("name", "channels"), [(name, 3 + index % 2) for index, name in enumerate(SEGMENTERS)])
def test_every_segmenter_exports_for_any_batch_and_size(tmp_path, name, channels):
    torch.manual_seed(0)
    images = torch.randn(3, channels, 96, 160)
    network = calibrated(build(name, channels, **({"width": 8} if SEGMENTERS[name].narrowable else {})), images)
    path = tmp_path / "segmenter.onnx"
    export_onnx(network, torch.zeros(1, channels, 64, 64), path, dynamic_size=True)
    assert_same_logits(path, network, images)
    assert run(path, torch.zeros(1, channels, 32, 32)).shape == (1, 1, 32, 32)
    path.unlink()  # up to 240 MB


@pytest.mark.slow
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_every_classifier_exports_for_any_batch(tmp_path, name):
    torch.manual_seed(0)
    images = torch.randn(9, 3, 64, 64)
    network = calibrated(build_classifier(name), images)
    path = tmp_path / "classifier.onnx"
    export_onnx(network, EXAMPLE, path, dynamic_size=False)
    assert_same_logits(path, network, images)
    path.unlink()
