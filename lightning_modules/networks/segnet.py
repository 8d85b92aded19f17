"""SegNet (Badrinarayanan et al., 2015): VGG-16's 13 convolutions, mirrored by a decoder that unpools."""

from itertools import pairwise

from torch import Tensor, nn
from typing_extensions import override

from crackgauge.lightning_modules.networks.layers import conv_norm_relu, from_crack_prior, on_any_size, pool, unpool

LEVELS = ((1, 2), (2, 2), (4, 3), (8, 3), (8, 3))  # channels as a multiple of the width, and convolutions


def _chain(channels: list[int]) -> nn.Sequential:
    return nn.Sequential(*(conv_norm_relu(inputs, outputs, bias=True) for inputs, outputs in pairwise(channels)))


class SegNet(nn.Module):
    """The SegNet segmenter, for `channels` input channels, with `width` feature channels at its first level."""

    def __init__(self, channels: int = 3, width: int = 64) -> None:
        super().__init__()
        self.encoder, self.decoder = nn.ModuleList(), nn.ModuleList()
        above = channels
        for level, (multiple, depth) in enumerate(LEVELS):
            here = [multiple * width] * depth
            self.encoder.append(_chain([above, *here]))
            self.decoder.insert(0, _chain([*here, above] if level else here))
            above = multiple * width
        self.head = from_crack_prior(nn.Conv2d(width, 1, 3, padding=1))

    @override
    @on_any_size
    def forward(self, image: Tensor) -> Tensor:
        features, trail = image, []
        for encode in self.encoder:
            features, places = pool(encode(features))
            trail.append(places)
        for decode in self.decoder:
            features = decode(unpool(features, trail.pop()))
        return self.head(features)
