"""Synthetic (rendered) data sets, which are written once as ordinary folders of photos and masks."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from pydantic import Field

from crackgauge import synthetic
from crackgauge.detection.spec import DataCredit, Strict
from crackgauge.errors import DataError
from crackgauge.labels.beams import COLUMNS, WIDTHS_TABLE
from crackgauge.labels.pairing import read_folder
from crackgauge.labels.public_sets import CRACK_FREE_SETS, PUBLIC_SETS
from crackgauge.labels.sample import Sample, content_fingerprint
from crackgauge.photos.folders import list_photos
from crackgauge.photos.pixels import write_image
from crackgauge.progress import track
from crackgauge.storage import fingerprint, fingerprint_bytes, write_text
from crackgauge.synthetic.beam import loading_times
from crackgauge.synthetic.laboratory import filmed_beam
from crackgauge.width.rows import vertical_extent_px
from crackgauge.workspace import Workspace

RENDERS = DataCredit(name="rendered", licence="Apache-2.0", credit="crackgauge's own renderer")
_FRAME_PX = 1024
_WALLS_TO_CHOOSE_FROM = 12  # those with the most patches, so that a beam repeats few
# For each of paper 1's beams, its pixels per millimetre and the greatest crack width in mm (its Table 3).
_BEAMS = {"C1": (10.78803, 8.95), "C2": (10.65113, 4.37), "C3": (10.60151, 3.80)}


class Rendering(Strict):
    """The number, size and backgrounds of the synthetic photos: the `rendered` settings of docs/settings.md."""

    photos: int = Field(ge=3)
    side_px: int = Field(ge=64)
    backgrounds: str | None = None  # a folder of crack-free photos; None takes the public ones if they are there


class BeamSettings(Strict):
    """The size of the synthetic beam load test, and any beam to keep out of training. See docs/settings.md."""

    frames_per_beam: int = Field(default=50, ge=10, multiple_of=5)
    frame_px: int = Field(default=1024, ge=128)
    extra_patches: int = Field(default=2333, ge=0)
    held_out: str | None = None


@cache
def _renderer_fingerprint() -> str:
    """Return a hash of a few small renders, so that cached sets are rendered again when the renderer changes."""
    views = [synthetic.random_photo((0, index), (64, 64)) for index in range(8)]
    views.append(filmed_beam(np.random.default_rng(0), 128, 1.0, 4.0, [views[0].rgb]).frame(1.0, 0)[0])
    return fingerprint([fingerprint_bytes(view.rgb.tobytes() + view.mask.tobytes()) for view in views])


def _write_pair(folder: Path, name: str, rgb: np.ndarray, mask: np.ndarray, photos: str = "images") -> None:
    write_image(folder / photos / f"{name}.png", rgb)
    write_image(folder / "masks" / f"{name}.png", mask.astype(np.uint8) * 255)


def _backgrounds(folder: str | None) -> tuple[list[Sample], list[str]]:
    if folder is None:
        names = [name for name in CRACK_FREE_SETS if PUBLIC_SETS[name].path.exists()]
        return [sample for name in names for sample in PUBLIC_SETS[name].read()], names
    if not (paths := list_photos(Path(folder))):
        raise DataError(f"rendered.backgrounds names {folder}, which holds no photos.")
    return [Sample(path.name, path.name, path, None) for path in paths], []


def rendered_photos(plan: Rendering, seed: int, workspace: Workspace) -> tuple[list[Sample], list[str]]:
    """Render a set of photos, or find it in the workspace.

    Every second photo is drawn on a real crack-free photo, if there are any.

    Returns:
        The samples, and the names of the public sets that gave their backgrounds.
    """
    available, names = _backgrounds(plan.backgrounds)
    rng = np.random.default_rng(seed)
    backgrounds = {
        index: available[rng.integers(len(available))] for index in range(0, plan.photos if available else 0, 2)
    }

    def render_all(folder: Path) -> None:
        for index in track(range(plan.photos), "Rendering photos"):
            background = backgrounds[index].read()[0] if index in backgrounds else None
            view = synthetic.random_photo((seed, index), (plan.side_px, plan.side_px), background)
            _write_pair(folder, f"{index:05}", view.rgb, view.mask)

    inputs = _renderer_fingerprint(), plan.photos, plan.side_px, seed, content_fingerprint(backgrounds.values())
    stage = workspace.stage("rendered", *inputs)
    stage.once(render_all)
    samples = read_folder(stage.folder)
    return [
        replace(sample, parent=f"on {backgrounds[index].parent}") if index in backgrounds else sample
        for index, sample in enumerate(samples)
    ], names


def _surfaces(rendering: Rendering, seed: int) -> tuple[list[list[Sample]], list[str]]:
    """Return crack-free patches of a different real wall for each beam, if there are any, and their sets' names."""
    available, names = _backgrounds(rendering.backgrounds)
    walls = defaultdict(list)
    for sample in available:
        walls[sample.parent].append(sample)
    largest = sorted(walls.values(), key=len, reverse=True)[:_WALLS_TO_CHOOSE_FROM] or [[]]
    order = np.random.default_rng(seed).permutation(len(largest))
    return [largest[index] for index in np.resize(order, len(_BEAMS))], names


def rendered_beams(plan: BeamSettings, rendering: Rendering, seed: int, workspace: Workspace) -> tuple[Path, list[str]]:
    """Render frames of three beams that crack under load in a laboratory, with masks and true widths.

    The beams imitate those of paper 1 in docs/reproducing.md. A smaller `plan.frame_px` shows them from farther away.

    Returns:
        Their folder, and the names of the public sets that gave them real concrete.
    """
    surfaces, names = _surfaces(rendering, seed)

    def render_all(folder: Path) -> None:
        rows = [",".join(COLUMNS)]
        for number, (name, (full_px_per_mm, final_width_mm)) in enumerate(_BEAMS.items()):
            rng, px_per_mm = np.random.default_rng((seed, number)), full_px_per_mm * plan.frame_px / _FRAME_PX
            surface = [sample.read()[0] for sample in surfaces[number]]
            filmed = filmed_beam(rng, plan.frame_px, px_per_mm, final_width_mm, surface)
            for index, time in enumerate(track(loading_times(plan.frames_per_beam).tolist(), f"Rendering beam {name}")):
                (view, gauges_px), frame = filmed.frame(time, int(rng.integers(2**32))), f"{name}/{index:04}"
                _write_pair(folder, frame, view.rgb, view.mask, "frames")
                length_mm = vertical_extent_px(view.mask) / px_per_mm
                for (x, y), width_mm in zip(gauges_px, filmed.beam.widths_mm(time), strict=True):
                    rows.append(f"{frame},{x:.0f},{y:.0f},{width_mm:.4f},{length_mm:.4f},{px_per_mm:.5f}")
        write_text(folder / WIDTHS_TABLE, "\n".join(rows) + "\n")

    concrete = [content_fingerprint(surface) for surface in surfaces]
    stage = workspace.stage("beams", _renderer_fingerprint(), plan.frames_per_beam, plan.frame_px, seed, concrete)
    stage.once(render_all)
    return stage.folder, names
