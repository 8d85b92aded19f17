"""Reads and checks what a segmenter returns: logits alone, or logits and side outputs for deep supervision."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from crackgauge.errors import TrainingError

_RESHAPINGS = ("Upsample", "View", "Unsqueeze", "Slice", "Select")  # as autograd names them


def split_outputs(outputs: Any) -> tuple[Any, list[Any]]:
    """Return a network's main logits and a list of its side (deep supervision) outputs.

    The main logits are the first item of a tuple or list, or the value under "out" in a dict.
    """
    if isinstance(outputs, Mapping):
        outputs = [outputs[key] for key in sorted(outputs, key=lambda key: key != "out")]
    if not isinstance(outputs, tuple | list) or not outputs:
        return outputs, []
    main, *rest = outputs
    groups = (item if isinstance(item, tuple | list) else [item] for item in rest)
    return main, [side for group in groups for side in group if side is not None]


def checked_outputs(outputs: Any, images: Tensor) -> tuple[Tensor, list[Any]]:
    """Return a network's main logits and side outputs. Raise unless there is one logit for each pixel of `images`."""
    logits, sides = split_outputs(outputs)
    expected = len(images), 1, *images.shape[2:]
    if not isinstance(logits, Tensor) or logits.shape != expected:
        given = f"logits of shape {tuple(logits.shape)}" if isinstance(logits, Tensor) else type(logits).__name__
        raise TrainingError(f"The network gave {given}; one logit a pixel is {expected}. Side outputs come after it.")
    return logits, sides


def try_out(network: nn.Module, channels: int, side_px: int) -> None:
    """Run a blank square through a network, and refuse a wrong shape or a final sigmoid before any training."""
    images = torch.zeros(1, channels, side_px, side_px)
    try:
        outputs = network.eval()(images)
    except (RuntimeError, AssertionError):  # it may run on a GPU alone; any other fault shows at the first step
        return
    step = checked_outputs(outputs, images)[0].grad_fn
    while step and step.name().startswith(_RESHAPINGS):
        step = step.next_functions[0][0]
    if step and step.name().startswith(("Sigmoid", "Softmax")):
        raise TrainingError("The network ends in a sigmoid or softmax. Remove it: losses and scores take logits.")
