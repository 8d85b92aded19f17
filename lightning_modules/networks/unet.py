"""The U-Nets: plain, slim, with attention gates, with recurrent residual blocks, and with both."""

from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional
from typing_extensions import override

from crackgauge.lightning_modules.networks.layers import conv_norm_relu, from_crack_prior, on_any_size

RECURRENCES = 2  # paper 1's t: one plain pass, then two that add the last result to the input

Upsampling = Literal["transposed", "resize-conv", "bilinear"]


class RecurrentConv(nn.Module):
    """One convolution, applied repeatedly to the sum of its input and its previous result.

    The passes share every parameter, but each has its own running statistics. Their activations differ, so a single
    batch norm would behave differently in evaluation than in training.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(channels, channels, 3, padding=1)
        self.norms = nn.ModuleList(nn.BatchNorm2d(channels, affine=False) for _ in range(1 + RECURRENCES))
        self.scale = nn.Parameter(torch.ones(channels, 1, 1))
        self.shift = nn.Parameter(torch.zeros(channels, 1, 1))

    @override
    def forward(self, features: Tensor) -> Tensor:
        first, *later = self.norms
        state = self._step(features, first)
        for norm in later:
            state = self._step(features + state, norm)
        return state

    def _step(self, features: Tensor, norm: nn.Module) -> Tensor:
        normalised = norm(self.convolution(features))
        # The casts keep mixed precision from widening every activation to fp32.
        return (normalised * self.scale.to(normalised.dtype) + self.shift.to(normalised.dtype)).relu_()


class RecurrentResidualBlock(nn.Module):
    """R2U-Net's block: a 1 x 1 projection, to which two recurrent convolutions are added."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(inputs, outputs, 1)
        self.recur = nn.Sequential(RecurrentConv(outputs), RecurrentConv(outputs))

    @override
    def forward(self, features: Tensor) -> Tensor:
        features = self.project(features)
        return features + self.recur(features)


def _plain_block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(conv_norm_relu(inputs, outputs, bias=True), conv_norm_relu(outputs, outputs, bias=True))


def _unnormalised_block(inputs: int, outputs: int) -> nn.Module:
    """Build the original U-Net's block. Without batch norm, only He's initialisation keeps the signal from fading."""
    first, second = (nn.Conv2d(channels, outputs, 3, padding=1) for channels in (inputs, outputs))
    for convolution in (first, second):
        nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
    return nn.Sequential(first, nn.ReLU(inplace=True), second, nn.ReLU(inplace=True))


def _projection(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 1), nn.BatchNorm2d(outputs))


class AttentionGate(nn.Module):
    """Weighs each pixel of a skip connection by how well it agrees with the decoder (Oktay et al., 2018)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.from_skip = _projection(channels, channels // 2)
        self.from_decoder = _projection(channels, channels // 2)
        self.score = _projection(channels // 2, 1)

    @override
    def forward(self, skip: Tensor, decoded: Tensor) -> Tensor:
        return skip * self.score((self.from_skip(skip) + self.from_decoder(decoded)).relu_()).sigmoid()


def _upsampler(kind: Upsampling, inputs: int, outputs: int) -> nn.Module:
    if kind == "transposed":
        return nn.ConvTranspose2d(inputs, outputs, 2, stride=2)
    if kind == "resize-conv":
        return nn.Sequential(nn.Upsample(scale_factor=2), conv_norm_relu(inputs, outputs, bias=True))
    return nn.Upsample(scale_factor=2, mode="bilinear")


class UNet(nn.Module):
    """A U-Net of five levels.

    Args:
        channels: The channels of the input image.
        width: The channels of the first level.
        upsampling: How the decoder doubles the resolution. Bilinear upsampling cannot halve the channels, so with it
            the bottom and each decoder block end half as wide.
        attention: Whether the skip connections pass through attention gates.
        recurrent: Whether the blocks are recurrent and residual.
        batch_norm: Whether batch norm follows each convolution of a plain block. Recurrent blocks always have it.
    """

    def __init__(
        self,
        channels: int = 3,
        width: int = 64,
        *,
        upsampling: Upsampling = "transposed",
        attention: bool = False,
        recurrent: bool = False,
        batch_norm: bool = True,
    ) -> None:
        super().__init__()
        block = RecurrentResidualBlock if recurrent else _plain_block if batch_norm else _unnormalised_block
        skips = [8 * width, 4 * width, 2 * width, width]
        bottom, *decoded = [*skips, width] if upsampling == "bilinear" else [16 * width, *skips]
        self.encoder = nn.ModuleList(block(*ends) for ends in pairwise([channels, *reversed(skips), bottom]))
        self.upsamplers = nn.ModuleList(
            _upsampler(upsampling, below, skip) for below, skip in zip([bottom, *decoded[:-1]], skips, strict=True)
        )
        self.gates = nn.ModuleList(AttentionGate(skip) for skip in skips) if attention else None
        self.decoder = nn.ModuleList(block(2 * skip, outputs) for skip, outputs in zip(skips, decoded, strict=True))
        self.head = from_crack_prior(nn.Conv2d(width, 1, 1))

    @override
    @on_any_size
    def forward(self, image: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for encode in self.encoder:
            skips.append(encode(functional.max_pool2d(skips[-1], 2) if skips else image))
        features = skips.pop()
        for level, (upsample, decode) in enumerate(zip(self.upsamplers, self.decoder, strict=True)):
            features, skip = upsample(features), skips.pop()
            if self.gates is not None:
                skip = self.gates[level](skip, features)
            features = decode(torch.cat([skip, features], dim=1))
        return self.head(features)
