"""Segmentation losses. They take logits and a label of SOUND, CRACK and IGNORED, and always compute in fp32."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, cast, get_args

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional
from typing_extensions import override

from crackgauge.errors import SettingsError, TrainingError
from crackgauge.labels.decoding import CRACK, IGNORED
from crackgauge.lightning_modules.own_code import call_checked, can_call, find_own

LossName = Literal["bce", "bce-dice", "length-bce-dice"]
LOSS_NAMES = get_args(LossName)
SURELY_SOUND_LOGIT = -20.0
_WIDTH_WINDOW_PX = 15
_FULL_WEIGHT_WIDTH_PX = 4


def _length_weights(truth: Tensor) -> Tensor:
    """Return a loss weight for each pixel that is lower on wide cracks, so a crack counts by length, not area."""
    side = _WIDTH_WINDOW_PX
    across = functional.avg_pool2d(truth, (1, side), 1, (0, side // 2))
    width_px = side * functional.avg_pool2d(across, (side, 1), 1, (side // 2, 0))
    return (_FULL_WEIGHT_WIDTH_PX / width_px.clamp(min=_FULL_WEIGHT_WIDTH_PX)).where(truth > 0, 1.0)


def _summed_across_devices(sums: Tensor) -> Tensor:
    """Return `sums` added up over all devices, with this device's gradient scaled up to undo DDP's averaging."""
    total = sums.detach().clone()
    distributed.all_reduce(total)
    return total + distributed.get_world_size() * (sums - sums.detach())


def segmentation_loss(
    name: LossName, logits: Tensor, label: Tensor, crack_weight: float, across_devices: bool = False
) -> Tensor:
    """Return a built-in segmentation loss over a batch, as a scalar tensor.

    Args:
        name: `bce`, `bce-dice` (which adds a soft Dice loss) or `length-bce-dice` (which weights wide cracks down).
        logits: The network's output, of shape (N, 1, H, W).
        label: SOUND, CRACK or IGNORED for each pixel, in the same shape.
        crack_weight: The weight of a crack pixel in the cross-entropy.
        across_devices: Whether to compute the loss over all DDP devices' batches together. Dice over the whole batch
            differs from the mean of each device's Dice.
    """
    with torch.autocast(logits.device.type, enabled=False):
        logits, truth, scored = logits.float(), (label == CRACK).float(), (label != IGNORED).float()
        weights = scored * _length_weights(truth) if name == "length-bce-dice" else scored
        entropy = functional.binary_cross_entropy_with_logits(
            logits, truth, weights, reduction="sum", pos_weight=logits.new_tensor(crack_weight)
        )
        found = logits.sigmoid() * weights
        sums = torch.stack([entropy, scored.sum(), (found * truth).sum(), found.sum() + (truth * weights).sum()])
        entropy, pixels, overlap, areas = _summed_across_devices(sums) if across_devices else sums
        loss = entropy / pixels.clamp(min=1)
        return loss if name == "bce" else loss + 1 - (2 * overlap + 1) / (areas + 1)


class Loss(nn.Module):
    """The loss of the main logits, plus `side_weight` times the mean loss of any side (deep supervision) outputs."""

    def __init__(self, side_weight: float) -> None:
        super().__init__()
        self.side_weight = side_weight

    def _of_one_output(self, logits: Tensor, label: Tensor, across_devices: bool) -> Tensor:
        raise NotImplementedError

    def forward(self, logits: Tensor, sides: Sequence[Any], label: Tensor, across_devices: bool = False) -> Tensor:
        """Return the loss of the main `logits` and the side outputs `sides`. See `segmentation_loss` for the rest."""
        loss = self._of_one_output(logits, label, across_devices)
        for side in sides if self.side_weight else ():
            if not isinstance(side, Tensor) or side.ndim != 4 or side.shape[:2] != label.shape[:2]:
                raise TrainingError(
                    "A side output must be logits of shape (N, 1, rows, columns). "
                    "For anything else, give a loss of your own that takes `sides`: see docs/extending.md."
                )
            enlarged = functional.interpolate(side.float(), label.shape[2:], mode="bilinear")
            loss = loss + self.side_weight / len(sides) * self._of_one_output(enlarged, label, across_devices)
        return loss


class _BuiltInLoss(Loss):
    def __init__(self, name: LossName, crack_weight: float, side_weight: float) -> None:
        super().__init__(side_weight)
        self.name, self.crack_weight = name, crack_weight

    def _of_one_output(self, logits: Tensor, label: Tensor, across_devices: bool) -> Tensor:
        return segmentation_loss(self.name, logits, label, self.crack_weight, across_devices)


class _OwnLoss(Loss):
    """Wraps a user's loss: a callable of (logits, binary target), or a class or function that builds one."""

    def __init__(self, loss: str | Callable[..., Any], options: dict[str, Any], side_weight: float) -> None:
        super().__init__(side_weight)
        found = find_own(loss) if isinstance(loss, str) else loss
        name = loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
        is_factory = inspect.isclass(found) or (
            isinstance(loss, str) and inspect.isfunction(found) and can_call(found, **options)
        )
        self.name, self.options = name, {} if is_factory else options
        self.function = call_checked(found, name, **options) if is_factory else found  # its parameters train too
        plain = self.function.forward if isinstance(self.function, nn.Module) else self.function
        self.extras = {"scored", "sides"} & set(inspect.signature(plain).parameters) if callable(plain) else set()
        if not callable(plain) or not can_call(plain, None, None, **dict.fromkeys(self.extras), **self.options):
            given = ", ".join(["logits", "target", *self.options])
            raise SettingsError(f"The loss {name} cannot be called with {given}. Check it and loss_options.")

    def _call(self, logits: Tensor, label: Tensor, sides: Sequence[Any]) -> Tensor:
        scored = label != IGNORED
        extras = {name: value for name, value in {"scored": scored, "sides": sides}.items() if name in self.extras}
        function = partial(self.function, **extras, **self.options)
        with torch.autocast(logits.device.type, enabled=False):
            # An ignored pixel looks like a right answer, so that any loss learns nothing from it.
            loss = function(logits.float().where(scored, SURELY_SOUND_LOGIT), (label == CRACK).float())
        if not isinstance(loss, Tensor) or loss.numel() != 1 or (logits.requires_grad and not loss.requires_grad):
            raise TrainingError(f"The loss {self.name} must return one number, as a tensor computed from the logits.")
        return loss.reshape(())

    def _of_one_output(self, logits: Tensor, label: Tensor, across_devices: bool) -> Tensor:
        return self._call(logits, label, ())

    @override
    def forward(self, logits: Tensor, sides: Sequence[Any], label: Tensor, across_devices: bool = False) -> Tensor:
        if "sides" in self.extras:
            return self._call(logits, label, [side.float() if isinstance(side, Tensor) else side for side in sides])
        return super().forward(logits, sides, label, across_devices)


def build_loss(
    loss: str | Callable[..., Any], options: dict[str, Any], crack_weight: float, side_weight: float
) -> Loss:
    """Build a built-in or user-defined loss.

    `SegmentationModule` documents the arguments, and calls `options` `loss_options`.
    """
    if loss in LOSS_NAMES:
        return _BuiltInLoss(cast(LossName, loss), crack_weight, side_weight)
    if not callable(loss) and ":" not in str(loss):
        raise SettingsError(f"loss takes {', '.join(LOSS_NAMES)}, module:callable or a callable, not {loss!r}.")
    return _OwnLoss(loss, options, side_weight)
