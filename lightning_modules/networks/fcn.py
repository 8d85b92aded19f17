"""FCN (Long et al., 2015) as torchvision lays it out: a ResNet dilated to stride 8, and a two-layer head."""

from torch import Tensor, nn
from typing_extensions import override

from crackgauge.lightning_modules.networks.layers import conv_norm_relu, enlarge, from_crack_prior, on_any_size
from crackgauge.lightning_modules.networks.pretrained import timm_encoder

STRIDE = 8


class FCN(nn.Module):
    """The FCN segmenter, for `channels` input channels, on the timm ResNet named by `backbone`."""

    def __init__(self, channels: int, pretrained: bool, *, backbone: str) -> None:
        super().__init__()
        self.encoder = timm_encoder(
            backbone, channels, pretrained, features_only=True, out_indices=(4,), output_stride=STRIDE
        )
        self.head = nn.Sequential(conv_norm_relu(2048, 512), nn.Dropout(0.1), from_crack_prior(nn.Conv2d(512, 1, 1)))

    @override
    @on_any_size
    def forward(self, image: Tensor) -> Tensor:
        return enlarge(self.head(self.encoder(image)[0]), STRIDE)
