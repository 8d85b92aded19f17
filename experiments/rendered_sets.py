"""Rendered data, written once as an ordinary folder of photos and masks."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from crackgauge import synthetic
from crackgauge.detection.spec import DataCredit
from crackgauge.errors import DataError
from crackgauge.experiments.settings import BeamTest, Rendering
from crackgauge.labels.beams import COLUMNS, WIDTHS_TABLE
from crackgauge.labels.pairing import read_folder
from crackgauge.labels.public_sets import CRACK_FREE_SETS, PUBLIC_SETS
from crackgauge.labels.sample import Sample, content_fingerprint
from crackgauge.photos.folders import list_photos
from crackgauge.photos.pixels import write_image
from crackgauge.progress import track
from crackgauge.storage import fingerprint, fingerprint_file, write_text
from crackgauge.synthetic.beam import bending_beam, loading_times
from crackgauge.width.rows import vertical_extent_px
from crackgauge.workspace import Workspace

RENDERS = DataCredit(name="rendered", licence="Apache-2.0", credit="crackgauge's own renderer")
_FRAME_PX = 1024
# Paper 1's pixels a millimetre, and the widest width of its Table 3.
_BEAMS = {"C1": (10.78803, 8.95), "C2": (10.65113, 4.37), "C3": (10.60151, 3.80)}


def renderer_fingerprint() -> str:
    """Of its source, so that a changed renderer draws its sets again."""
    return fingerprint([fingerprint_file(path) for path in sorted(Path(synthetic.__file__).parent.glob("*.py"))])


def write_pair(folder: Path, name: str, rgb: np.ndarray, mask: np.ndarray, photos: str = "images") -> None:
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
    """The samples, every second one on a crack-free photo where there are any, and the public sets that gave those."""
    available, names = _backgrounds(plan.backgrounds)
    rng = np.random.default_rng(seed)
    backgrounds = {
        index: available[rng.integers(len(available))] for index in range(0, plan.photos if available else 0, 2)
    }

    def render_all(folder: Path) -> None:
        for index in track(range(plan.photos), "Rendering photos"):
            background = backgrounds[index].read()[0] if index in backgrounds else None
            view = synthetic.random_photo((seed, index), (plan.side_px, plan.side_px), background)
            write_pair(folder, f"{index:05}", view.rgb, view.mask)

    inputs = renderer_fingerprint(), plan.photos, plan.side_px, seed, content_fingerprint(backgrounds.values())
    stage = workspace.stage("rendered", *inputs)
    stage.once(render_all)
    samples = read_folder(stage.folder)
    return [
        replace(sample, parent=f"on {backgrounds[index].parent}") if index in backgrounds else sample
        for index, sample in enumerate(samples)
    ], names


def rendered_beams(plan: BeamTest, seed: int, workspace: Workspace) -> Path:
    """The stand-in for paper 1's three beams. Smaller frames show the same beams from farther away."""

    def render_all(folder: Path) -> None:
        rows = [",".join(COLUMNS)]
        for number, (name, (full_px_per_mm, final_width_mm)) in enumerate(_BEAMS.items()):
            rng, px_per_mm = np.random.default_rng((seed, number)), full_px_per_mm * plan.frame_px / _FRAME_PX
            beam = bending_beam(rng, plan.frame_px, px_per_mm, final_width_mm)
            camera = synthetic.Camera.facing((plan.frame_px,) * 2, 1 / px_per_mm, synthetic.Optics.random(rng))
            for index, time in enumerate(track(loading_times(plan.frames_per_beam).tolist(), f"Rendering beam {name}")):
                view, frame = synthetic.render(beam.scene, camera, time, seed=index), f"{name}/{index:04}"
                write_pair(folder, frame, view.rgb, view.mask, "frames")
                length_mm = vertical_extent_px(view.mask) / px_per_mm
                for (x, y), width_mm in zip(camera.to_px(beam.gauge_points_mm), beam.widths_mm(time), strict=True):
                    rows.append(f"{frame},{x:.0f},{y:.0f},{width_mm:.4f},{length_mm:.4f},{px_per_mm:.5f}")
        write_text(folder / WIDTHS_TABLE, "\n".join(rows) + "\n")

    stage = workspace.stage("beams", renderer_fingerprint(), plan.frames_per_beam, plan.frame_px, seed)
    stage.once(render_all)
    return stage.folder
