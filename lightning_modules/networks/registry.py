"""Builds every segmenter and classifier from its name."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from torch import nn

from crackgauge.errors import SettingsError, TrainingError
from crackgauge.lightning_modules.networks.classifiers import CLASSIFIERS
from crackgauge.lightning_modules.networks.deeplab import DeepLabV3Plus
from crackgauge.lightning_modules.networks.enet import ENet
from crackgauge.lightning_modules.networks.fastfcn import FastFCN
from crackgauge.lightning_modules.networks.fcn import FCN
from crackgauge.lightning_modules.networks.gaugenet import GaugeNet
from crackgauge.lightning_modules.networks.hrnet import HRNet
from crackgauge.lightning_modules.networks.segnet import SegNet
from crackgauge.lightning_modules.networks.stock import Stock
from crackgauge.lightning_modules.networks.unet import UNet
from crackgauge.lightning_modules.own_code import call_checked, find_own

# torchvision's first ResNets. With the later a1 weights, a bright stone can swell the activations a thousandfold once
# batch norm uses its running statistics, which ruins the loss and overflows fp16.
RESNET50, RESNET101, HRNET_W18 = "resnet50.tv_in1k", "resnet101.tv_in1k", "hrnet_w18.ms_aug_in1k"
MIN_WIDTH = 2  # in channels; an attention gate halves their number

Paper = Literal["paper1", "paper2", "gauge"]


@dataclass(frozen=True)
class SegmenterSpec:
    """How to build one segmenter. Commands, presets and tests all find it through its entry in `SEGMENTERS`."""

    create: Callable[..., nn.Module]  # gets `channels`
    paper: Paper = "gauge"  # its default preset
    narrowable: bool = False  # `create` also takes `width`
    has_pretrained: bool = False  # `create` also takes `pretrained`


def _unet(paper: Paper, **layout: Any) -> SegmenterSpec:
    return SegmenterSpec(partial(UNet, **layout), paper, narrowable=True)


def _on_backbone(network: type[nn.Module], backbone: str, paper: Paper) -> SegmenterSpec:
    return SegmenterSpec(partial(network, backbone=backbone), paper, has_pretrained=True)


SEGMENTERS: dict[str, SegmenterSpec] = {
    "fcn-resnet101": _on_backbone(FCN, RESNET101, "paper1"),
    "deeplabv3plus-resnet101": _on_backbone(DeepLabV3Plus, RESNET101, "paper1"),
    "unet-slim": _unet("paper1", upsampling="bilinear"),
    "attention-unet": _unet("paper1", upsampling="resize-conv", attention=True),
    "attention-r2unet": _unet("paper1", upsampling="resize-conv", attention=True, recurrent=True),
    "r2unet": _unet("paper1", upsampling="resize-conv", recurrent=True),
    "unet": _unet("paper2", upsampling="transposed"),
    "segnet": SegmenterSpec(SegNet, "paper2", narrowable=True),
    "enet": SegmenterSpec(ENet, "paper2"),
    "hrnet": _on_backbone(HRNet, HRNET_W18, "paper2"),
    "fastfcn": _on_backbone(FastFCN, RESNET50, "paper2"),
    "deeplabv3plus": _on_backbone(DeepLabV3Plus, RESNET50, "paper2"),
    "gaugenet": SegmenterSpec(GaugeNet, "gauge", has_pretrained=True),
}

# The `cpu` budget starts these from random weights, since a mirror of the model hub may not have theirs.
HUBLESS_WEIGHTS = frozenset({"fcn-resnet101", "deeplabv3plus-resnet101", "alexnet", "shufflenetv2"})


def check_name(name: object) -> str:
    """Return `name` if it has the form of a segmenter's name, and otherwise raise an error that lists the choices."""
    if not isinstance(name, str) or not (name in SEGMENTERS or ":" in name or "/" in name):
        fault = "No --model is given" if name is None else f"There is no model {name!r}"
        raise SettingsError(
            f"{fault}. Choose {', '.join(SEGMENTERS)}, decoder/encoder such as fpn/resnet18, or module:callable."
        )
    return name


def has_pretrained(name: str) -> bool:
    """Return whether this segmenter or classifier can start from pretrained weights."""
    if name in SEGMENTERS:
        return SEGMENTERS[name].has_pretrained
    return ":" not in name or "pretrained" in inspect.signature(find_own(name)).parameters


def build(name: str, channels: int = 3, pretrained: bool = False, **options: Any) -> nn.Module:
    """Build a segmenter, which maps normalised images (N, channels, H, W) to logits (N, 1, H, W).

    Args:
        name: A key of `SEGMENTERS`, `decoder/encoder` from smp and timm, or `module:callable`.
        channels: 3 or 4.
        pretrained: Whether the encoder, if there is one, starts from ImageNet weights.
        options: Keywords for the network. The U-Nets and SegNet take `width`, the channels of their first level (64),
            and `unet` also takes `batch_norm`.
    """
    if channels not in (3, 4):
        raise SettingsError(f"A network takes 3 channels (RGB) or 4 (RGB and a probability map), not {channels!r}.")
    if ":" in name:
        return _build_own(name, channels, pretrained, options)
    if "/" in name:
        return Stock(name, channels, pretrained, options)
    check_name(name)
    spec = SEGMENTERS[name]
    _check_options(name, options)
    if spec.has_pretrained:
        options["pretrained"] = pretrained
    return spec.create(channels=channels, **options)


def _build_own(name: str, channels: int, pretrained: bool, options: dict[str, Any]) -> nn.Module:
    """Call a user's `module:callable` with `channels`, its options and, if it takes that, `pretrained`."""
    ours = {"channels": channels} | ({"pretrained": pretrained} if has_pretrained(name) else {})
    if clashes := sorted(ours.keys() & options.keys()):
        raise SettingsError(f"Set {clashes[0]} itself, not model_options.{clashes[0]}.")
    network = call_checked(find_own(name), name, **ours, **options)
    if not isinstance(network, nn.Module):
        raise SettingsError(f"{name} must return a torch.nn.Module, not {type(network).__name__}.")
    return network


def _check_options(name: str, options: dict[str, Any]) -> None:
    narrowable = [other for other, spec in SEGMENTERS.items() if spec.narrowable]
    for option, value in options.items():
        if (name, option) == ("unet", "batch_norm"):
            if not isinstance(value, bool):
                raise SettingsError(f"batch_norm must be true or false, not {value!r}.")
        elif option != "width" or name not in narrowable:
            raise SettingsError(
                f"{name} has no option {option!r}. The only options are width, for {', '.join(narrowable)}, "
                "and batch_norm, for unet."
            )
        elif not isinstance(value, int) or value < MIN_WIDTH:
            raise SettingsError(f"width must be a whole number of channels, {MIN_WIDTH} or more, not {value!r}.")


def build_classifier(name: str, pretrained: bool = False) -> nn.Module:
    """Build one of `CLASSIFIERS`, which maps normalised squares of photos (N, 3, 64, 64) to logits (N,)."""
    if name not in CLASSIFIERS:
        raise SettingsError(f"Unknown classifier {name!r}. Choose {', '.join(CLASSIFIERS)}.")
    return CLASSIFIERS[name](pretrained)


def fetch_pretrained_weights() -> dict[str, str]:
    """Download all pretrained weights to HF_HOME and TORCH_HOME, and return the reason for each that failed."""
    builders = {name: partial(build, name) for name, spec in SEGMENTERS.items() if spec.has_pretrained}
    builders |= {name: partial(build_classifier, name) for name in CLASSIFIERS}
    failures = {}
    for name, create in builders.items():
        try:
            create(pretrained=True)  # building, not just downloading, proves that the weights load
        except TrainingError as error:
            failures[name] = str(error)
    return failures
