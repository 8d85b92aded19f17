"""Builds ImageNet encoders, and widens their first convolution for a fourth channel."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn

from crackgauge.errors import TrainingError

RGB_CHANNELS = 3

# An encoder leaves out the ImageNet head on purpose, and timm would list every weight of it in a warning.
logging.getLogger("timm.models._builder").addFilter(lambda record: "Unexpected keys" not in record.getMessage())


def timm_encoder(weights_name: str, channels: int, pretrained: bool, **kwargs: Any) -> nn.Module:
    """Build a timm model, such as "resnet50.tv_in1k", for `channels` input channels. `kwargs` go to timm."""
    import timm  # takes seconds, which the networks without a backbone are spared

    return from_imagenet(weights_name, partial(timm.create_model, weights_name, **kwargs), channels, pretrained)


def from_imagenet(weights_name: str, create: Callable[..., nn.Module], channels: int, pretrained: bool) -> nn.Module:
    """Build a network for `channels` input channels, with ImageNet weights if `pretrained`.

    `create` builds it, and takes timm's keywords `pretrained` and `in_chans`. `weights_name` is for error messages.
    """
    if not pretrained:
        return create(pretrained=False, in_chans=channels)
    network = _with_weights(weights_name, partial(create, pretrained=True, in_chans=RGB_CHANNELS))
    _widen_stem(network, channels)
    return network


def torchvision_model(name: str, pretrained: bool) -> nn.Module:
    """Build a torchvision model, such as "alexnet", that timm lacks."""
    from torchvision.models import get_model

    if not pretrained:
        return get_model(name, weights=None)
    return _with_weights(name, partial(get_model, name, weights="IMAGENET1K_V1"))


def _with_weights(weights_name: str, create: Callable[[], nn.Module]) -> nn.Module:
    try:
        return create()
    except (TypeError, AssertionError):
        raise  # a wrong argument, not a missing file
    except Exception as error:  # the hub, urllib and safetensors share no base class
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise TrainingError(
            f"The pretrained weights {weights_name} cannot be loaded ({reason}). Fetch them on a machine with "
            "a network and share its cache, or start from random weights with --no-pretrained (pretrained=False)."
        ) from error


def _widen_stem(encoder: nn.Module, channels: int) -> None:
    """Widen the first convolution to `channels` inputs. New channels get the mean of the unchanged RGB weights."""
    stem = next(module for module in encoder.modules() if isinstance(module, nn.Conv2d))
    rgb = stem.weight.detach()
    further = rgb.mean(dim=1, keepdim=True).expand(-1, channels - RGB_CHANNELS, -1, -1)
    stem.weight = nn.Parameter(torch.cat([rgb, further], dim=1))
    stem.in_channels = channels
