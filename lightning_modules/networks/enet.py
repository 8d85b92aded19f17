"""ENet (Paszke et al., 2016): a large encoder of bottlenecks, and a small decoder that unpools."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional
from typing_extensions import override

from crackgauge.lightning_modules.networks.layers import from_crack_prior, on_any_size, pool, unpool

STEM_CHANNELS, QUARTER_CHANNELS, EIGHTH_CHANNELS = 16, 64, 128
SQUEEZE = 4  # a bottleneck works on a quarter of its channels
EARLY_DROPOUT, DROPOUT = 0.01, 0.1

Middle = Callable[[int], nn.Module]


def _activated(convolution: nn.Module, channels: int) -> nn.Sequential:
    return nn.Sequential(convolution, nn.BatchNorm2d(channels), nn.PReLU(channels))


def _branch(inputs: int, outputs: int, middle: nn.Module, dropout: float, stride: int = 1) -> nn.Sequential:
    """Reduce the channels, apply `middle`, and expand them again."""
    inner = outputs // SQUEEZE
    return nn.Sequential(
        _activated(nn.Conv2d(inputs, inner, stride, stride=stride, bias=False), inner),
        _activated(middle, inner),
        nn.Conv2d(inner, outputs, 1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.Dropout2d(dropout),
    )


def _square(channels: int, dilation: int = 1) -> nn.Module:
    inner = channels // SQUEEZE
    return nn.Conv2d(inner, inner, 3, padding=dilation, dilation=dilation, bias=False)


def _asymmetric(channels: int) -> nn.Module:
    inner = channels // SQUEEZE
    return nn.Sequential(
        nn.Conv2d(inner, inner, (5, 1), padding=(2, 0), bias=False),
        nn.Conv2d(inner, inner, (1, 5), padding=(0, 2), bias=False),
    )


class Bottleneck(nn.Module):
    """ENet's residual block at a constant resolution."""

    def __init__(self, channels: int, middle: Middle = _square, dropout: float = DROPOUT) -> None:
        super().__init__()
        self.branch = _branch(channels, channels, middle(channels), dropout)
        self.activation = nn.PReLU(channels)

    @override
    def forward(self, features: Tensor) -> Tensor:
        return self.activation(features + self.branch(features))


class DownBottleneck(nn.Module):
    """ENet's block that halves the resolution. It also returns the positions of the pooled maxima, for unpooling."""

    def __init__(self, inputs: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.added_channels = outputs - inputs
        self.branch = _branch(inputs, outputs, _square(outputs), dropout, stride=2)
        self.activation = nn.PReLU(outputs)

    @override
    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        pooled, places = pool(features)
        shortcut = functional.pad(pooled, (0, 0, 0, 0, 0, self.added_channels))
        return self.activation(shortcut + self.branch(features)), places


class UpBottleneck(nn.Module):
    """ENet's block that doubles the resolution, unpooling to the positions that a `DownBottleneck` returned."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        inner = outputs // SQUEEZE
        doubling = nn.ConvTranspose2d(inner, inner, 3, stride=2, padding=1, output_padding=1, bias=False)
        self.shortcut = nn.Sequential(nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs))
        self.branch = _branch(inputs, outputs, doubling, DROPOUT)
        self.activation = nn.PReLU(outputs)

    @override
    def forward(self, features: Tensor, places: Tensor) -> Tensor:
        return self.activation(unpool(self.shortcut(features), places) + self.branch(features))


def _context_stage() -> list[nn.Module]:
    """Build ENet's stage 2 or 3: plain and asymmetric bottlenecks, alternating with ever more dilated ones."""
    return [
        Bottleneck(EIGHTH_CHANNELS, middle)
        for first, dilation in ((_square, 2), (_asymmetric, 4), (_square, 8), (_asymmetric, 16))
        for middle in (first, partial(_square, dilation=dilation))
    ]


class ENet(nn.Module):
    """The ENet segmenter, for images with `channels` input channels."""

    def __init__(self, channels: int = 3) -> None:
        super().__init__()
        self.stem = nn.Conv2d(channels, STEM_CHANNELS - channels, 3, stride=2, padding=1, bias=False)
        self.stem_activation = nn.Sequential(nn.BatchNorm2d(STEM_CHANNELS), nn.PReLU(STEM_CHANNELS))
        self.to_quarter = DownBottleneck(STEM_CHANNELS, QUARTER_CHANNELS, EARLY_DROPOUT)
        self.encode_quarter = nn.Sequential(*(Bottleneck(QUARTER_CHANNELS, dropout=EARLY_DROPOUT) for _ in range(4)))
        self.to_eighth = DownBottleneck(QUARTER_CHANNELS, EIGHTH_CHANNELS, DROPOUT)
        self.encode_eighth = nn.Sequential(*_context_stage(), *_context_stage())
        self.from_eighth = UpBottleneck(EIGHTH_CHANNELS, QUARTER_CHANNELS)
        self.decode_quarter = nn.Sequential(Bottleneck(QUARTER_CHANNELS), Bottleneck(QUARTER_CHANNELS))
        self.from_quarter = UpBottleneck(QUARTER_CHANNELS, STEM_CHANNELS)
        self.decode_half = Bottleneck(STEM_CHANNELS)
        self.head = from_crack_prior(nn.ConvTranspose2d(STEM_CHANNELS, 1, 2, stride=2))

    @override
    @on_any_size
    def forward(self, image: Tensor) -> Tensor:
        features = self.stem_activation(torch.cat([self.stem(image), functional.max_pool2d(image, 2)], dim=1))
        features, half_places = self.to_quarter(features)
        features, quarter_places = self.to_eighth(self.encode_quarter(features))
        features = self.from_eighth(self.encode_eighth(features), quarter_places)
        features = self.from_quarter(self.decode_quarter(features), half_places)
        return self.head(self.decode_half(features))
