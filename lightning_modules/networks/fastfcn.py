"""FastFCN (Wu et al., 2019): an undilated ResNet, joint pyramid upsampling and context encoding."""

import torch
from torch import Tensor, nn
from typing_extensions import override

from crackgauge.lightning_modules.networks.layers import conv_norm_relu, enlarge, from_crack_prior, on_any_size
from crackgauge.lightning_modules.networks.pretrained import timm_encoder

STRIDE = 8
STAGE_CHANNELS = (512, 1024, 2048)
DILATIONS = (1, 2, 4, 8)
CHANNELS = 512
CODEWORDS = 32


class JointPyramidUpsampling(nn.Module):
    """Upsamples the encoder's last three stages to stride 8, and applies separable convolutions at four dilations."""

    def __init__(self) -> None:
        super().__init__()
        joined = len(STAGE_CHANNELS) * CHANNELS
        self.reducers = nn.ModuleList(conv_norm_relu(inputs, CHANNELS) for inputs in STAGE_CHANNELS)
        self.readers = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(joined, joined, 3, padding=dilation, dilation=dilation, groups=joined, bias=False),
                nn.BatchNorm2d(joined),
                conv_norm_relu(joined, CHANNELS, 1),
            )
            for dilation in DILATIONS
        )

    @override
    def forward(self, stages: list[Tensor]) -> Tensor:
        joined = torch.cat([enlarge(self.reducers[level](stage), 2**level) for level, stage in enumerate(stages)], 1)
        return torch.cat([read(joined) for read in self.readers], dim=1)


class ContextEncoding(nn.Module):
    """Scales each channel by how the whole input departs from learned codewords (Zhang et al., 2018)."""

    def __init__(self) -> None:
        super().__init__()
        bound = (CODEWORDS * CHANNELS) ** -0.5
        self.embed = conv_norm_relu(CHANNELS, CHANNELS, 1)
        self.codewords = nn.Parameter(torch.empty(CODEWORDS, CHANNELS).uniform_(-bound, bound))
        self.smoothing = nn.Parameter(torch.rand(CODEWORDS))
        self.norm = nn.BatchNorm1d(CODEWORDS)
        self.gain = nn.Linear(CHANNELS, CHANNELS)

    @override
    def forward(self, features: Tensor) -> Tensor:
        pixels = self.embed(features).flatten(2).transpose(1, 2)
        with torch.autocast(features.device.type, enabled=False):  # sums over all pixels overflow fp16
            residuals = self._mean_residuals(pixels.to(self.codewords.dtype))
        gain = self.gain(self.norm(residuals).relu().mean(dim=1)).sigmoid()
        return (features * (1 + gain[:, :, None, None])).relu()

    def _mean_residuals(self, pixels: Tensor) -> Tensor:
        """Map (N, pixels, C) to each codeword's mean residual, (N, codewords, C), without storing every residual."""
        lengths = pixels.square().sum(dim=2, keepdim=True) + self.codewords.square().sum(dim=1)
        distances = lengths - 2 * pixels @ self.codewords.T
        shares = (-self.smoothing * distances).softmax(dim=2).transpose(1, 2)
        # The original sums. The batch norm that follows makes a mean the same, and a mean holds on other tile sizes.
        return shares @ pixels / pixels.shape[1] - shares.mean(dim=2, keepdim=True) * self.codewords


class FastFCN(nn.Module):
    """The FastFCN segmenter, for `channels` input channels, on the timm ResNet named by `backbone`."""

    def __init__(self, channels: int, pretrained: bool, *, backbone: str) -> None:
        super().__init__()
        self.encoder = timm_encoder(backbone, channels, pretrained, features_only=True, out_indices=(2, 3, 4))
        self.pyramid = JointPyramidUpsampling()
        self.head = nn.Sequential(
            conv_norm_relu(len(DILATIONS) * CHANNELS, CHANNELS),
            ContextEncoding(),
            nn.Dropout(0.1),
            from_crack_prior(nn.Conv2d(CHANNELS, 1, 1)),
        )

    @override
    @on_any_size
    def forward(self, image: Tensor) -> Tensor:
        return enlarge(self.head(self.pyramid(self.encoder(image))), STRIDE)
