"""Two cures for slow training on a CPU. Neither changes what is computed beyond rounding."""

import ctypes
import platform

import torch
from torch import Tensor, nn

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


class _FullPrecisionConv2d(nn.Conv2d):
    def forward(self, features: Tensor) -> Tensor:
        if not torch.is_autocast_enabled("cpu"):
            return super().forward(features)
        with torch.autocast("cpu", enabled=False):
            return super().forward(features.float()).to(features.dtype)


def spare_slow_kernels(network: nn.Module) -> None:
    """oneDNN takes ten times as long for a strided depthwise convolution's gradient in bf16 as in fp32."""
    for layer in network.modules():
        if type(layer) is nn.Conv2d and layer.groups > 1 and layer.stride != (1, 1):
            layer.__class__ = _FullPrecisionConv2d


def keep_freed_memory() -> None:
    """glibc hands every large tensor back to the system, so that each step pays for its page faults again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)
