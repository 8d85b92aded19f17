"""DeepLabV3+ (Chen et al., 2018) on a ResNet at stride 16, with dense convolutions in its pyramid."""

import torch
from torch import Tensor, nn
from typing_extensions import override

from crackgauge.lightning_modules.networks.layers import conv_norm_relu, enlarge, from_crack_prior, on_any_size
from crackgauge.lightning_modules.networks.pretrained import timm_encoder

STRIDE, SKIP_STRIDE = 16, 4
DILATIONS = (6, 12, 18)
CHANNELS, SKIP_CHANNELS = 256, 48


class AtrousPyramid(nn.Module):
    """Atrous spatial pyramid pooling. One branch averages the whole input, so the output depends on the tile's size."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        dilated = [conv_norm_relu(inputs, CHANNELS, dilation=dilation) for dilation in DILATIONS]
        self.branches = nn.ModuleList([conv_norm_relu(inputs, CHANNELS, 1), *dilated])
        # Layer norm has the parameters of the original's batch norm, which cannot train on one pooled image.
        self.whole = nn.Sequential(nn.Linear(inputs, CHANNELS, bias=False), nn.LayerNorm(CHANNELS), nn.ReLU())
        self.merge = nn.Sequential(conv_norm_relu((len(self.branches) + 1) * CHANNELS, CHANNELS, 1), nn.Dropout(0.1))

    @override
    def forward(self, features: Tensor) -> Tensor:
        views = [branch(features) for branch in self.branches]
        whole = self.whole(features.mean(dim=(2, 3)))[:, :, None, None]
        return self.merge(torch.cat([*views, whole.expand_as(views[0])], dim=1))


class DeepLabV3Plus(nn.Module):
    """The DeepLabV3+ segmenter, for `channels` input channels, on the timm ResNet named by `backbone`."""

    def __init__(self, channels: int, pretrained: bool, *, backbone: str) -> None:
        super().__init__()
        self.encoder = timm_encoder(
            backbone, channels, pretrained, features_only=True, out_indices=(1, 4), output_stride=STRIDE
        )
        self.pyramid = AtrousPyramid(2048)
        self.skip = conv_norm_relu(256, SKIP_CHANNELS, 1)
        self.head = nn.Sequential(
            conv_norm_relu(CHANNELS + SKIP_CHANNELS, CHANNELS), from_crack_prior(nn.Conv2d(CHANNELS, 1, 1))
        )

    @override
    @on_any_size
    def forward(self, image: Tensor) -> Tensor:
        fine, coarse = self.encoder(image)
        context = enlarge(self.pyramid(coarse), STRIDE // SKIP_STRIDE)
        return enlarge(self.head(torch.cat([self.skip(fine), context], dim=1)), SKIP_STRIDE)
