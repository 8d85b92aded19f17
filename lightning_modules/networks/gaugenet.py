"""Our own network: MobileNetV2 cut at stride 16 under a thin decoder, made to be quick in int8 on a CPU."""

import torch
from torch import nn
from torch.nn import functional

from crackgauge.lightning_modules.networks.layers import conv_norm_relu, enlarge, from_crack_prior, on_any_size
from crackgauge.lightning_modules.networks.pretrained import timm_encoder

_DECODER_CHANNELS = (48, 32, 24, 16)  # at strides 16, 8, 4 and 2
_LEAST_TEXTURE = 0.02  # about one grey level, so that a blank surface's noise is not blown up


def _smoothed(plane: torch.Tensor, cell_px: int) -> torch.Tensor:
    return enlarge(functional.avg_pool2d(plane, cell_px), cell_px)


def _relief(image: torch.Tensor) -> torch.Tensor:
    """Return an extra input channel: each pixel's difference from the local brightness, over the local contrast.

    A faint hairline crack on smooth paint stands out in this channel, even after quantisation to int8.
    """
    grey = (image[:, :1] + image[:, 2:3]) * 0.25 + image[:, 1:2] * 0.5
    detail = grey - _smoothed(grey, 16)
    return (detail / (_smoothed(detail.abs(), 32) + _LEAST_TEXTURE) * 0.4).clamp(-2.5, 2.5)


class GaugeNet(nn.Module):
    """The network of the model that comes with crackgauge. `pretrained` starts its encoder from ImageNet weights."""

    def __init__(self, channels: int = 3, pretrained: bool = False) -> None:
        super().__init__()
        self.encoder = timm_encoder(
            "mobilenetv2_100.ra_in1k", channels + 1, pretrained, features_only=True, out_indices=(0, 1, 2, 3)
        )
        self.encoder.blocks = self.encoder.blocks[:5]  # type: ignore[index]  # timm keeps the stages that nothing uses
        stages = (96, 32, 24, 16)
        widths = _DECODER_CHANNELS
        self.laterals = nn.ModuleList(nn.Conv2d(stage, width, 1) for stage, width in zip(stages, widths, strict=True))
        self.mixers = nn.ModuleList(map(conv_norm_relu, widths, (*widths[1:], widths[-1])))
        self.head = from_crack_prior(nn.Conv2d(widths[-1], 4, 1))

    @on_any_size
    def forward(self, image: torch.Tensor) -> torch.Tensor:
        """Return logits of shape (N, 1, H, W) for normalised images of shape (N, channels, H, W)."""
        features, stages = None, self.encoder(torch.cat([image, _relief(image)], dim=1))
        for stage, lateral, mixer in zip(reversed(stages), self.laterals, self.mixers, strict=True):
            merged = lateral(stage)
            if features is not None:
                merged = merged + enlarge(features, 2)
            features = mixer(merged)
        return functional.pixel_shuffle(self.head(features), 2)
