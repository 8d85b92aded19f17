"""Losses from logits and a label of SOUND, CRACK and IGNORED. They compute in fp32 under any precision."""

from typing import Literal

import torch
from torch import Tensor
from torch.distributed.nn.functional import all_reduce
from torch.nn import functional

from crackgauge.labels.decoding import CRACK, IGNORED

LossName = Literal["bce", "bce-dice", "length-bce-dice"]
_WIDTH_WINDOW_PX = 15
_FULL_WEIGHT_WIDTH_PX = 4


def _length_weights(truth: Tensor) -> Tensor:
    """Below one where a crack is wide, so that its length counts and not its area."""
    side = _WIDTH_WINDOW_PX
    across = functional.avg_pool2d(truth, (1, side), 1, (0, side // 2))
    width_px = side * functional.avg_pool2d(across, (side, 1), 1, (side // 2, 0))
    return (_FULL_WEIGHT_WIDTH_PX / width_px.clamp(min=_FULL_WEIGHT_WIDTH_PX)).where(truth > 0, 1.0)


def segmentation_loss(
    name: LossName, logits: Tensor, label: Tensor, crack_weight: float, across_devices: bool = False
) -> Tensor:
    """With `across_devices`, sums run over the whole batch of a DDP run: Dice does not average over its parts."""
    with torch.autocast(logits.device.type, enabled=False):
        logits, truth, scored = logits.float(), (label == CRACK).float(), (label != IGNORED).float()
        weights = scored * _length_weights(truth) if name == "length-bce-dice" else scored
        entropy = functional.binary_cross_entropy_with_logits(
            logits, truth, weights, reduction="sum", pos_weight=logits.new_tensor(crack_weight)
        )
        found = logits.sigmoid() * weights
        sums = torch.stack([entropy, scored.sum(), (found * truth).sum(), found.sum() + (truth * weights).sum()])
        entropy, pixels, overlap, areas = all_reduce(sums) if across_devices else sums
        loss = entropy / pixels.clamp(min=1)
        return loss if name == "bce" else loss + 1 - (2 * overlap + 1) / (areas + 1)
