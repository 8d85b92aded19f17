"""Fit the width network on simulated profiles, and write the weights that the package ships.

python experiments/fit_width.py [--cracks N] [--steps N] [--seed N] [--out FILE]
"""

import argparse
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from crackgauge.storage import write_bytes
from crackgauge.width import network
from crackgauge.width.dips import BoxContrasts, DipSearch, opening_size, profile_length_px
from crackgauge.width.openings import THINNEST_CLASS_PX
from crackgauge.width.simulation import simulate_cracks

STATIONS = network.LARGEST_CONTEXT
QUANTILES = (0.5, 0.05, 0.95)
# The narrowest and widest crack of each class in pixels, and its share of the cracks.
WIDTH_CLASSES = ((0.2, 4, 0.4), (1.5, 4, 0.15), (4, 8, 0.17), (8, 16, 0.14), (16, 32, 0.1), (32, 64, 0.04))
CHUNK_CRACKS = 100
BATCH_CRACKS = 32
LEARNING_RATE = 4e-3
LAYERS = {
    "edge1": (network.FEATURES, 96),
    "edge2": (96, 96),
    "share": (96, 32),
    "own": (96, 96),
    "digest": (32, 48),
    "context": (48, 96),
    "scarcity": (1, 96),
    "head": (96, 64),
    "out": (64, 4),
}
UNBIASED = ("context", "scarcity")


@dataclass(frozen=True)
class SimulatedDips:
    """Training examples for the width network: features of simulated brightness profiles, with true widths and blurs.

    `features` has the shape (2, cracks, stations, FEATURES), and the rest (cracks, stations). A station is a measuring
    point along a crack. `gap_px` is the width at half depth of the crack's dark trough (dip) in each profile.
    """

    features: torch.Tensor
    gap_px: torch.Tensor
    width_px: torch.Tensor
    blur_px: torch.Tensor

    def take(self, cracks: torch.Tensor) -> "SimulatedDips":
        """Return the examples of the chosen cracks."""
        return SimulatedDips(self.features[:, cracks], self.gap_px[cracks], self.width_px[cracks], self.blur_px[cracks])


def make_examples(cracks: int, rng: np.random.Generator) -> SimulatedDips:
    """Simulate about this many cracks, and extract the network's inputs from them as when measuring a photo."""
    features, truths = [], []
    for narrowest_px, widest_px, share in WIDTH_CLASSES:
        for _ in range(int(np.ceil(share * cracks / CHUNK_CRACKS))):
            rough_px = max(widest_px * rng.uniform(0.7, 1.1), THINNEST_CLASS_PX)
            length_px = profile_length_px(rough_px) - rng.choice([0, 0, 10])
            widths_px = np.exp(rng.uniform(np.log(narrowest_px), np.log(widest_px), CHUNK_CRACKS))
            made = simulate_cracks(rng, widths_px, STATIONS, length_px, off_centre_px=1.5)
            profiles = made.profiles.reshape(-1, length_px)
            if rng.random() < 0.7:  # as along a line, whose stations choose the dip's size together
                boxes = BoxContrasts(profiles, DipSearch.within(rough_px))
                contrast = np.median(boxes.dark.reshape(-1, CHUNK_CRACKS, STATIONS), axis=2).repeat(STATIONS, axis=1)
            else:
                boxes = BoxContrasts(profiles, DipSearch.anywhere(length_px))
                contrast = boxes.dark
            dips = boxes.dips(opening_size(contrast))
            features.append(network.edge_features(profiles, dips).reshape(2, CHUNK_CRACKS, STATIONS, -1))
            truths.append(np.stack([dips.gap_px.reshape(-1, STATIONS), made.width_px, made.blur_px]))
    return SimulatedDips(
        torch.from_numpy(np.concatenate(features, axis=1)),
        *torch.from_numpy(np.concatenate(truths, axis=1, dtype=np.float32)),
    )


def loss(weights: network.Weights, batch: SimulatedDips) -> torch.Tensor:
    """Return the pinball loss of the predicted width quantiles, plus a small loss on the predicted blur.

    Each crack's profiles are pooled in groups of a random size (1, 4 or all), so that the network learns to work both
    on a lone profile and with its neighbours.
    """
    code, shared = network.encode(weights, batch.features)
    size = torch.tensor([1, 1, 4, STATIONS, STATIONS, STATIONS])[torch.randint(6, (len(code), 1, 1))]
    stations = torch.arange(STATIONS)
    together = (stations[:, None] // size == stations // size).float()
    pooled = together.sum(dim=-1)
    outputs = network.decode(weights, code, together @ shared / pooled[..., None], pooled)
    widths_px = batch.gap_px[..., None] * network.log_stretch(outputs[..., :3], batch.gap_px).clamp(max=3).exp()
    # Errors are scaled by the predicted width. Scaling by the true width would shift the quantiles.
    usual_error_px = 0.3 + 0.7 * (widths_px[..., :1].detach() / 3).clamp(max=1)
    error = ((batch.width_px[..., None] - widths_px) / usual_error_px).asinh()
    quantiles = torch.tensor(QUANTILES)
    pinball = torch.maximum(quantiles * error, (quantiles - 1) * error)
    return pinball.sum(dim=-1).mean() + 0.1 * (outputs[..., 3] - batch.blur_px.log()).abs().mean()


def fit(examples: SimulatedDips, held_out: SimulatedDips, steps: int) -> dict[str, np.ndarray]:
    """Train the width network on simulated profiles, print its error on `held_out`, and return float16 weights."""
    weights = {name: torch.randn(shape) / max(shape[0], 32) ** 0.5 for name, shape in LAYERS.items()}
    weights["out"] *= 0.1
    weights |= {f"{name}_bias": torch.zeros(shape[1]) for name, shape in LAYERS.items() if name not in UNBIASED}
    parameters = [weight.requires_grad_() for weight in weights.values()]
    optimiser = torch.optim.AdamW(parameters, weight_decay=0.03, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, total_steps=steps, pct_start=0.05)
    for step in range(1, steps + 1):
        optimiser.zero_grad()
        loss(weights, examples.take(torch.randint(len(examples.gap_px), (BATCH_CRACKS,)))).backward()
        optimiser.step()
        schedule.step()
        if step % max(steps // 5, 1) == 0:
            with torch.no_grad():
                print(f"step {step}: loss {loss(weights, held_out):.4f} on held-out simulated cracks", flush=True)
    return {name: weight.detach().numpy().astype(np.float16) for name, weight in weights.items()}


def main(arguments: list[str] | None = None) -> None:
    """Parse the command line, train the width network on simulated cracks, and write its weights."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cracks", type=int, default=60_000)
    parser.add_argument("--steps", type=int, default=18_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=network.WEIGHTS_FILE)
    options = parser.parse_args(arguments)
    torch.manual_seed(options.seed)
    rng = np.random.default_rng(options.seed)
    held_out = make_examples(min(options.cracks, 3000), rng)
    weights = fit(make_examples(options.cracks, rng), held_out, options.steps)
    content = io.BytesIO()
    np.savez_compressed(content, allow_pickle=False, **weights)
    write_bytes(options.out, content.getvalue())


if __name__ == "__main__":
    torch.set_flush_denormal(True)  # much faster, but it changes the whole process, so `main` does not set it
    main()
