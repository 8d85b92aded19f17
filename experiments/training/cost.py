"""What a network costs to run: parameters, operations and time."""

import time

import numpy as np
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from crackgauge.experiments.training import hardware
from crackgauge.experiments.training.record import Cost

_FEWEST_PASSES, _MOST_PASSES, _ENOUGH_S = 2, 20, 1.0


def measure_cost(network: nn.Module, channels: int, tile_px: int) -> Cost:
    """Eager fp32 at a batch of one, on the device that trains. The first pass is a warm-up; the time is a median."""
    on_gpu = hardware.has_gpu()
    seconds: list[float] = []
    device = "cuda" if on_gpu else "cpu"
    network = network.to(device, memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    tile = torch.randn(1, channels, tile_px, tile_px, generator=torch.Generator().manual_seed(0)).to(device)
    with torch.no_grad():
        # The counter knows no formula for the CPU's fused attention, and would skip it.
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as flops:
            network(tile)
        while len(seconds) < _FEWEST_PASSES or (len(seconds) < _MOST_PASSES and sum(seconds) < _ENOUGH_S):
            start = time.perf_counter()
            network(tile)
            if on_gpu:
                torch.cuda.synchronize()
            seconds.append(time.perf_counter() - start)
    network.cpu()
    torch.cuda.empty_cache()  # the next fit may need the card, in another process
    return Cost(
        parameters=sum(weights.numel() for weights in network.parameters()),
        gflops=flops.get_total_flops() / 1e9,
        ms_per_tile=1000 * float(np.median(seconds[1:])),
        tile_px=tile_px,
        device=torch.cuda.get_device_name() if on_gpu else f"CPU, {torch.get_num_threads()} thread(s)",
    )
