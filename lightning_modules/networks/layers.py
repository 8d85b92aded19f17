"""Layers and helpers that several networks share."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from crackgauge.detection.spec import SIZE_STEP_PX

CRACK_PRIOR_LOGIT = -4.0  # about 2% of pixels

Network = TypeVar("Network", bound=nn.Module)


def on_any_size(forward: Callable[[Network, Tensor], Tensor]) -> Callable[[Network, Tensor], Tensor]:
    """Let a `forward` that needs multiples of 32 px take any size, by padding its input and cropping its logits.

    An exported graph leaves this out, and takes multiples of 32 px only.
    """

    @wraps(forward)
    def padded_forward(network: Network, image: Tensor) -> Tensor:
        if torch.onnx.is_in_onnx_export():
            return forward(network, image)
        height, width = image.shape[-2:]
        below, right = -height % SIZE_STEP_PX, -width % SIZE_STEP_PX
        if network.training and len(image) == 1 and max(height, width) <= SIZE_STEP_PX:
            right += SIZE_STEP_PX  # batch norm needs two values a channel, at the deepest level too
        if not below and not right:
            return forward(network, image)
        return forward(network, functional.pad(image, (0, right, 0, below), mode="replicate"))[..., :height, :width]

    return padded_forward


def conv_norm_relu(inputs: int, outputs: int, kernel: int = 3, dilation: int = 1, bias: bool = False) -> nn.Sequential:
    """Build a convolution that keeps the size, followed by batch norm and ReLU."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, padding=dilation * (kernel // 2), dilation=dilation, bias=bias),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def from_crack_prior(head: nn.Module) -> nn.Module:
    """Return the last layer `head` with its bias set to a crack pixel's log odds, so it starts out finding few."""
    nn.init.constant_(head.get_parameter("bias"), CRACK_PRIOR_LOGIT)
    return head


def enlarge(features: Tensor, factor: int) -> Tensor:
    """Upsample bilinearly by a whole factor, in a way that exports for any size."""
    return features if factor == 1 else functional.interpolate(features, scale_factor=factor, mode="bilinear")


def pool(features: Tensor) -> tuple[Tensor, Tensor]:
    """Max-pool over 2 x 2 windows, and return the maxima and their positions for `unpool`.

    The first in reading order wins a tie. In torch the positions are indices. During ONNX export they are a mask, which
    ONNX Runtime handles faster.
    """
    if not torch.onnx.is_in_onnx_export():
        return functional.max_pool2d(features, 2, return_indices=True)
    pooled = functional.max_pool2d(features, 2)
    precedence = torch.tensor([[4.0, 3.0], [2.0, 1.0]]).repeat(pooled.shape[2], pooled.shape[3])
    claims = (features == _doubled(pooled)).float() * precedence
    return pooled, (claims == _doubled(functional.max_pool2d(claims, 2))).float()


def unpool(features: Tensor, places: Tensor) -> Tensor:
    """Double the resolution, putting each value at the position that `pool` returned and zeros elsewhere."""
    if torch.onnx.is_in_onnx_export():
        return _doubled(features) * places
    # max_unpool2d does the same, but refuses strict determinism.
    batch, channels, height, width = features.shape
    canvas = features.new_zeros(batch, channels, 4 * height * width)
    return canvas.scatter_(2, places.flatten(2), features.flatten(2)).view(batch, channels, 2 * height, 2 * width)


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2, mode="nearest")
