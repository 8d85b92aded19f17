"""The classifiers that make the fourth channel. Each maps squares of photos (N, 3, 64, 64) to N crack logits."""

from collections.abc import Callable
from functools import partial
from typing import cast

from torch import Tensor, nn
from typing_extensions import override

from crackgauge.lightning_modules.networks.pretrained import timm_encoder, torchvision_model


class Classifier(nn.Module):
    """An encoder with `features` outputs, followed by a linear head with one."""

    # The head is ours because timm starts a one-class MobileNet head in ±1, which gives logits in the tens.
    def __init__(self, encoder: nn.Module, features: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = nn.Linear(features, 1)

    @override
    def forward(self, image: Tensor) -> Tensor:
        return self.head(self.encoder(image)).flatten()


def _mobilenet(weights_name: str, pretrained: bool) -> Classifier:
    encoder = timm_encoder(weights_name, 3, pretrained, num_classes=0, drop_rate=0.2)
    return Classifier(encoder, cast(int, encoder.head_hidden_size))


def _alexnet(pretrained: bool) -> Classifier:
    encoder = torchvision_model("alexnet", pretrained)
    # A 64 px input shrinks to one pixel, which adaptive pooling would repeat. Upsampling does the same, and exports.
    encoder.avgpool = nn.Upsample(size=(6, 6))
    encoder.set_submodule("classifier.6", nn.Identity())
    return Classifier(encoder, 4096)


def _shufflenet(pretrained: bool) -> Classifier:
    encoder = torchvision_model("shufflenet_v2_x0_5", pretrained)
    encoder.fc = nn.Identity()
    return Classifier(encoder, 1024)


CLASSIFIERS: dict[str, Callable[[bool], nn.Module]] = {
    "mobilenetv2": partial(_mobilenet, "mobilenetv2_100.ra_in1k"),
    "mobilenetv3-small": partial(_mobilenet, "mobilenetv3_small_100.lamb_in1k"),
    "mobilenetv3-large": partial(_mobilenet, "mobilenetv3_large_100.ra_in1k"),
    "alexnet": _alexnet,
    "shufflenetv2": _shufflenet,
}
