"""A network with a side output, and a loss, to copy and change. From the folder that holds this file:

crackgauge train --model my_experiment:SmallNet --set loss=my_experiment:focal_tversky
"""

import torch
from torch import Tensor, nn
from torch.nn import functional


def block(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    """Build a convolution with batch norm and ReLU."""
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())


class SmallNet(nn.Module):
    """Gets `channels`, and whatever `model_options` holds: `--set model_options.width=32`."""

    def __init__(self, channels: int, width: int = 16) -> None:
        super().__init__()
        self.fine = block(channels, width)
        self.coarse = nn.Sequential(block(width, 2 * width, 2), block(2 * width, 2 * width, 2), block(2 * width, width))
        self.side_head = nn.Conv2d(width, 1, 1)
        self.head = nn.Sequential(block(2 * width, width), nn.Conv2d(width, 1, 1))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """The main logits come first, one a pixel. A side output may be smaller; it only adds to the loss."""
        fine = self.fine(image)
        coarse = self.coarse(fine)
        context = functional.interpolate(coarse, scale_factor=4, mode="bilinear")
        return self.head(torch.cat([fine, context], dim=1)), self.side_head(coarse)


def focal_tversky(logits: Tensor, target: Tensor, miss_weight: float = 0.7) -> Tensor:
    """Both are (N, 1, H, W), and the target is 0 or 1. Options come from `--set loss_options.miss_weight=0.8`."""
    found = logits.sigmoid()
    hits, missed, invented = (found * target).sum(), ((1 - found) * target).sum(), (found * (1 - target)).sum()
    tversky = (hits + 1) / (hits + miss_weight * missed + (1 - miss_weight) * invented + 1)
    return functional.binary_cross_entropy_with_logits(logits, target) + (1 - tversky).clamp(min=1e-6) ** 0.75
