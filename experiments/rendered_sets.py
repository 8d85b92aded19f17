"""Rendered data, written once as an ordinary folder of photos and masks."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from crackgauge import synthetic
from crackgauge.detection.spec import DataCredit
from crackgauge.errors import DataError
from crackgauge.experiments.settings import Rendering
from crackgauge.experiments.workspace import Workspace
from crackgauge.labels.folder import read_folder
from crackgauge.labels.public_sets import CRACK_FREE_SETS, PUBLIC_SETS
from crackgauge.labels.sample import Sample, content_fingerprint
from crackgauge.photos.folders import list_photos
from crackgauge.photos.pixels import write_image
from crackgauge.progress import track
from crackgauge.storage import fingerprint, fingerprint_file

RENDERS = DataCredit(name="rendered", licence="Apache-2.0", credit="crackgauge's own renderer")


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
