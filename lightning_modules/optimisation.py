"""The settings of the optimiser and its learning-rate schedule, and the code that builds both from them."""

import inspect
import math
from typing import Any, Literal

from pydantic import Field
from torch import nn, optim
from torch.optim import lr_scheduler

from crackgauge.detection.spec import Strict
from crackgauge.errors import SettingsError
from crackgauge.lightning_modules.own_code import call_checked, find_in

_WARM_UP_SHARE = 0.04  # of all steps
_ENCODER_NAMES = {"encoder", "backbone"}


class Optimisation(Strict):
    """The optimiser and its learning-rate schedule: the `optimiser` settings of docs/settings.md."""

    name: str = "adam"  # a class of torch.optim in any case, or module:callable
    learning_rate: float = Field(default=1e-4, gt=0)
    weight_decay: float = Field(default=0.0, ge=0)
    momentum: float = Field(default=0.9, ge=0, lt=1)  # SGD only
    options: dict[str, Any] = Field(default_factory=dict)
    encoder_rate_factor: float = Field(default=1.0, ge=0)
    schedule: str = "constant"  # or step, cosine, a class of torch.optim.lr_scheduler, or module:callable
    step_epochs: int = Field(default=25, ge=1)
    step_factor: float = Field(default=0.1, gt=0)
    schedule_options: dict[str, Any] = Field(default_factory=dict)
    schedule_interval: Literal["step", "epoch"] | None = None

    def parameter_groups(self, module: nn.Module) -> list[Any]:
        """Return the module's parameters, in two groups (encoder, rest) if the encoder has its own learning rate."""
        if self.encoder_rate_factor == 1:
            return list(module.parameters())
        encoder: list[nn.Parameter] = []
        rest: list[nn.Parameter] = []
        for name, parameter in module.named_parameters():
            (encoder if _ENCODER_NAMES & set(name.split(".")) else rest).append(parameter)
        if not encoder:
            raise SettingsError("encoder_rate_factor needs a network with a part named `encoder` or `backbone`.")
        return [{"params": encoder}, {"params": rest}]

    def optimiser(self, parameters: list[Any], learning_rate: float, fused: bool = True) -> optim.Optimizer:
        """Build the optimiser. `fused` allows Adam's faster kernel."""
        create = find_in(optim, self.name)
        keywords: dict[str, Any] = {"lr": learning_rate}
        if self.weight_decay or "weight_decay" in inspect.signature(create).parameters:
            keywords["weight_decay"] = self.weight_decay
        if create is optim.SGD:  # never fused, or its momentum stays unset when fp16 skips the first step
            keywords["momentum"] = self.momentum
        elif create in (optim.Adam, optim.AdamW) and fused and "foreach" not in self.options:
            keywords["fused"] = True
        return call_checked(create, self.name, parameters, **keywords | self.options)

    def scheduler(self, optimiser: optim.Optimizer, steps_per_epoch: float, total_steps: float) -> Any:
        """Build the scheduler for a training of this length, counted in steps of the optimiser."""
        if self.schedule == "step":
            steps = steps_per_epoch * self.step_epochs
            return lr_scheduler.LambdaLR(optimiser, lambda step: self.step_factor ** (step // steps))
        if self.schedule == "cosine":
            if not 0 < total_steps < math.inf:
                raise SettingsError("A cosine schedule needs a training of known length. Set max_epochs or max_steps.")
            return lr_scheduler.LambdaLR(optimiser, lambda step: _warm_cosine(step, total_steps))
        create = find_in(lr_scheduler, self.schedule)
        length = {"total_steps": total_steps} if "total_steps" in inspect.signature(create).parameters else {}
        return call_checked(create, self.schedule, optimiser, **length | self.schedule_options)


def _warm_cosine(step: int, total_steps: float) -> float:
    return min((step + 1) / (_WARM_UP_SHARE * total_steps), (1 + math.cos(math.pi * step / total_steps)) / 2)


def scheduler_config(scheduler: Any, interval: str | None) -> dict[str, Any]:
    """Return Lightning's `lr_scheduler` dict for a scheduler.

    The scheduler advances each `interval` (`step` or `epoch`). With None, cyclic schedulers advance each step and all
    others each epoch.
    """
    usual = "step" if isinstance(scheduler, lr_scheduler.OneCycleLR | lr_scheduler.CyclicLR) else "epoch"
    monitor = {"monitor": "val/loss"} if isinstance(scheduler, lr_scheduler.ReduceLROnPlateau) else {}
    return {"scheduler": scheduler, "interval": interval or usual, **monitor}
