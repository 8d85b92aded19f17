"""HRNetV2-W18 (Wang et al., 2019): four parallel resolutions, joined at the finest."""

import torch
from torch import Tensor, nn
from typing_extensions import override

from crackgauge.lightning_modules.networks.layers import conv_norm_relu, enlarge, from_crack_prior, on_any_size
from crackgauge.lightning_modules.networks.pretrained import timm_encoder

STRIDE = 4
JOINED_CHANNELS = 18 + 36 + 72 + 144


class HRNet(nn.Module):
    """The HRNetV2 segmenter, for `channels` input channels, on the timm model named by `backbone`."""

    def __init__(self, channels: int, pretrained: bool, *, backbone: str) -> None:
        super().__init__()
        # An empty feature_location gives the branches themselves, without the ImageNet head's widening.
        self.encoder = timm_encoder(
            backbone, channels, pretrained, features_only=True, feature_location="", out_indices=(1, 2, 3, 4)
        )
        self.head = nn.Sequential(
            conv_norm_relu(JOINED_CHANNELS, JOINED_CHANNELS, 1), from_crack_prior(nn.Conv2d(JOINED_CHANNELS, 1, 1))
        )

    @override
    @on_any_size
    def forward(self, image: Tensor) -> Tensor:
        branches = [enlarge(branch, 2**level) for level, branch in enumerate(self.encoder(image))]
        return enlarge(self.head(torch.cat(branches, dim=1)), STRIDE)
