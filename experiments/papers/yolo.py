"""Trains and scores YOLO11x-seg, the model that paper 2 in `docs/reproducing.md` compares its segmenters with.

It needs ultralytics, which is AGPL and in the `yolo` extra.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from platformdirs import user_cache_path

from crackgauge import scoring
from crackgauge.datamodules.labelled_sets import LabelledSet
from crackgauge.errors import DataError, TrainingError
from crackgauge.experiments.settings import RunSettings
from crackgauge.experiments.tracking import TrackedRun, log_once
from crackgauge.experiments.training import hardware
from crackgauge.labels.decoding import CRACK
from crackgauge.labels.sample import Sample
from crackgauge.photos.pixels import write_image
from crackgauge.progress import console, track
from crackgauge.storage import write_bytes, write_json, write_text
from crackgauge.workspace import Workspace

ARCHITECTURE = "yolo11x-seg"
# Part of each stage's name. Raise it when the labels, the recipe or the scoring change, so that stored runs
# are trained again. tests/experiments/test_yolo.py holds this version's known outputs.
YOLO_VERSION = 2
_PAPER_BATCH_SIZE = 8
_SHORT_RUN_PX = 320  # half the paper's size; used where segmenters train on crops, since YOLO needs whole photos
# The `cpu` budget cannot afford the paper's model. It trains the smallest of the family, from random weights.
_CPU_RECIPE: dict[str, Any] = {"model": "yolo11n-seg", "epochs": 15, "patience": 15, "pretrained": False}
# The first is ultralytics' default. A briefly trained model outlines cracks well, but rates nearly all below that.
_CONFIDENCES = (0.25, 0.5, 0.1, 0.05, 0.02, 0.01, 0.005)
_BEST, _RESUME, _FITTED = "best.pt", "resume.pt", "fitted"
# The paper trains every model alike: no augmentation, and one learning rate from the first step to the last.
_AUGMENTATIONS = ("hsv_h", "hsv_s", "hsv_v", "translate", "scale", "fliplr", "mosaic", "close_mosaic")
_PLAIN_RECIPE = {"optimizer": "AdamW", "lrf": 1.0, "warmup_epochs": 0, "augmentations": []}
_PLAIN_RECIPE |= dict.fromkeys(_AUGMENTATIONS, 0)

LabelledPhotos = Iterable[tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class YoloSegmenter:
    """A trained YOLO model, used as a semantic segmenter."""

    model: Any
    image_size: int
    batch_size: int  # ultralytics halves the requested size if the GPU runs out of memory
    best_epoch: int  # counted from 1
    min_confidence: float = _CONFIDENCES[0]  # instances below it are left out

    def predict(self, rgb: np.ndarray) -> np.ndarray:
        """Return the union of all crack instances in a uint8 RGB photo, as a bool mask of its size."""
        bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
        with _ultralytics():
            (found,) = self.model.predict(
                bgr, imgsz=self.image_size, conf=self.min_confidence, retina_masks=True, verbose=False
            )
        if found.masks is None:
            return np.zeros(rgb.shape[:2], bool)
        return found.masks.data.any(dim=0).bool().cpu().numpy()

    def scores(self, samples: Iterable[Sample]) -> dict[str, float]:
        """Return the segmenters' scores for these labelled photos."""
        return scoring.scores(
            [scoring.photo_counts(self.predict(rgb), label) for rgb, label in map(Sample.read, samples)]
        )

    def tuned_on(self, samples: Sequence[Sample]) -> "YoloSegmenter":
        """Return this segmenter with the `min_confidence` that gives these photos the highest IoU."""
        choices = [replace(self, min_confidence=confidence) for confidence in _CONFIDENCES]
        return max(choices, key=lambda choice: choice.scores(samples)["iou"])


@dataclass(frozen=True)
class Recipe:
    """How YOLO is trained. Photos are resized so that their longer side has `image_size` pixels."""

    epochs: int
    image_size: int
    batch_size: int
    learning_rate: float
    patience: int
    pretrained: bool
    seed: int
    model: str = ARCHITECTURE


def is_available() -> bool:
    """Return whether the `yolo` extra is installed."""
    return find_spec("ultralytics") is not None


def run_yolo(settings: RunSettings, data: LabelledSet, workspace: Workspace) -> str:
    """Train YOLO with the segmenters' settings, score it by their metrics, and return its MLflow run's key."""
    recipe = Recipe(
        epochs=settings.epochs,
        image_size=settings.tiling.resize_px or _SHORT_RUN_PX,
        batch_size=_PAPER_BATCH_SIZE,
        learning_rate=settings.optimiser.learning_rate,
        patience=settings.patience or settings.epochs,
        pretrained=settings.pretrained,
        seed=settings.seed,
    )
    recipe = replace(recipe, **_CPU_RECIPE) if settings.budget == "cpu" else recipe
    parameters = asdict(recipe) | {"budget": settings.budget, "data_fingerprint": data.fingerprint}
    stage = workspace.stage(recipe.model, parameters, YOLO_VERSION)
    del parameters["batch_size"]  # MLflow cannot change a parameter, so this one is logged once it is known

    def with_masks(samples: Sequence[Sample]) -> LabelledPhotos:
        return ((rgb, label == CRACK) for rgb, label in map(Sample.read, samples))

    def train_and_test(run: TrackedRun) -> None:
        console.print(f"Training {recipe.model} on {data.description}")
        train, val = with_masks(data.splits.train), with_masks(data.splits.val)
        segmenter = train_yolo(train, val, stage.folder, recipe, settings.devices).tuned_on(data.splits.val)
        run.log_parameters({"batch_size": segmenter.batch_size, "min_confidence": segmenter.min_confidence})
        run.log_scores(segmenter.scores(track(data.splits.test, "Testing")), "test/")
        run.log_scores({"epoch": segmenter.best_epoch})

    name = f"{recipe.model} on {data.name}"
    return log_once(
        workspace,
        stage,
        train_and_test,
        name=name,
        kind="yolo",
        parameters=parameters,
        data=data.description,
        parent=None,
    )


def train_yolo(
    train: LabelledPhotos, val: LabelledPhotos, folder: Path, recipe: Recipe, devices: int = 1
) -> YoloSegmenter:
    """Train on (RGB, bool mask) pairs, and return the model of the epoch with the best validation mAP.

    Checkpoints go to `folder`. A stopped run resumes from its last finished epoch, and a finished one is only loaded.
    """
    folder = folder.resolve()
    hardware.check_card()
    with _ultralytics() as ultralytics:
        if not (folder / _FITTED).exists():
            _fit(ultralytics, _write_data_set(folder / "data", train, val), folder, recipe, devices)
        model = ultralytics.YOLO(folder / _BEST)
    for scratch in ("data", "run/weights"):
        shutil.rmtree(folder / scratch, ignore_errors=True)
    (folder / _RESUME).unlink(missing_ok=True)
    return YoloSegmenter(model, recipe.image_size, model.ckpt["train_args"]["batch"], model.ckpt["epoch"] + 1)


def _fit(ultralytics: Any, data_set: Path, folder: Path, recipe: Recipe, devices: int) -> None:
    shutil.rmtree(folder / "run" / "weights", ignore_errors=True)  # a kill may have truncated these files
    was_stopped = (folder / _RESUME).exists()
    if was_stopped:
        model = ultralytics.YOLO(folder / _RESUME)
    else:
        model = ultralytics.YOLO(fetch_yolo_weights(recipe.model) if recipe.pretrained else f"{recipe.model}.yaml")
    model.add_callback("on_model_save", _keep_checkpoints)
    model.train(
        data=str(data_set),
        resume=was_stopped,
        save_dir=str(folder / "run"),  # unlike `project`, it also holds for a run that goes on in a moved folder
        epochs=recipe.epochs,
        imgsz=recipe.image_size,
        batch=recipe.batch_size,
        nbs=recipe.batch_size,  # or it accumulates gradients up to a batch of 64
        lr0=recipe.learning_rate,
        patience=recipe.patience,
        pretrained=recipe.pretrained,
        seed=recipe.seed,
        device=list(range(devices)) if hardware.has_gpu() else "cpu",
        # Before training in fp16, ultralytics downloads another model to try it on.
        amp="bf16" if hardware.default_precision() == "bf16-mixed" else False,
        plots=False,
        **_PLAIN_RECIPE,
    )


def _keep_checkpoints(trainer: Any) -> None:
    """Save atomic copies of the best and the latest checkpoint, or mark the training as finished.

    ultralytics overwrites its own checkpoints in place, and cannot resume from the final one.
    """
    folder, checkpoint = trainer.save_dir.parent, trainer.last.read_bytes()
    if trainer.fitness == trainer.best_fitness:
        write_bytes(folder / _BEST, checkpoint)
    if trainer.stop:
        write_bytes(folder / _FITTED, b"")
    else:
        write_bytes(folder / _RESUME, checkpoint)


def fetch_yolo_weights(architecture: str = ARCHITECTURE) -> Path:
    """Return the file of COCO weights in the user's cache, downloading it if it is not there."""
    path = _cache_folder() / f"{architecture}.pt"
    with _ultralytics() as ultralytics, suppress(OSError):
        ultralytics.utils.downloads.attempt_download_asset(path)
    if not path.is_file():
        raise TrainingError(
            f"The pretrained weights {path.name} cannot be downloaded. Copy them to {path.parent}, "
            "or pass --no-pretrained to start from random weights."
        )
    return path


def mask_to_polygons(mask: np.ndarray) -> list[np.ndarray]:
    """Outline each crack of 3 px or more as a YOLO polygon: (x, y) points, as shares of the width and height."""
    contours, hierarchy = cv2.findContours((mask > 0).astype(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    if not contours:
        return []
    rings = [(ring[:, 0], parent) for ring, parent in zip(contours, hierarchy.reshape(-1, 4)[:, 3], strict=True)]
    outlines = {index: ring for index, (ring, parent) in enumerate(rings) if parent < 0}
    for ring, parent in sorted(rings, key=lambda entry: entry[0][:, 1].min()):
        if parent >= 0:
            outlines[parent] = _with_hole(outlines[parent], ring)
    return [(outline + 0.5) / mask.shape[::-1] for outline in outlines.values() if len(outline) >= 3]


def _with_hole(outline: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """Return a polygon's `outline` with a `hole` joined in, since a YOLO polygon has one ring and would cover it.

    The joining line runs straight up from the hole's top. It stays inside the crack if higher holes are joined first.
    """
    hole = np.roll(hole, -hole[:, 1].argmin(), axis=0)
    x, y = hole[0]
    joint = np.where((outline[:, 0] == x) & (outline[:, 1] <= y), outline[:, 1], -1).argmax()
    return np.concatenate([outline[: joint + 1], hole, hole[:1], outline[joint:]])


def _write_data_set(folder: Path, train: LabelledPhotos, val: LabelledPhotos) -> Path:
    shutil.rmtree(folder, ignore_errors=True)  # with any index of the labels that a kill cut short
    for split, photos in {"train": train, "val": val}.items():
        cracks = 0
        for index, (rgb, mask) in enumerate(photos):
            if mask.shape != rgb.shape[:2]:
                raise DataError(f"Photo {index} of {split} is {rgb.shape[:2]} but its mask is {mask.shape}.")
            rows = [" ".join(["0", *map("{:.6f}".format, polygon.flat)]) for polygon in mask_to_polygons(mask)]
            write_image(folder / "images" / split / f"{index}.png", rgb)
            write_text(folder / "labels" / split / f"{index}.txt", "\n".join(rows))
            cracks += len(rows)
        if not cracks:
            raise DataError(f"YOLO needs a labelled crack in the {split} split, which has none. Add cracked photos.")
    description = folder / "data.yaml"  # JSON is YAML
    write_json(description, {"path": str(folder), "train": "images/train", "val": "images/val", "names": ["crack"]})
    return description


def _cache_folder() -> Path:
    return user_cache_path("crackgauge") / "yolo"


@contextmanager
def _ultralytics() -> Iterator[Any]:
    """Yield the ultralytics module, set to work offline and to ignore the user's own ultralytics settings."""
    if not is_available():
        raise TrainingError('YOLO needs ultralytics, which is AGPL. To accept that: pip install "crackgauge[yolo]"')
    with _process_restored():
        os.environ.update(
            YOLO_CONFIG_DIR=str(_cache_folder()),
            YOLO_OFFLINE="true",  # no DNS probe, analytics, crash reports or version check
            YOLO_AUTOINSTALL="false",
            ULTRALYTICS_API_KEY="",  # with a key, it streams each run to its makers' platform
        )
        os.environ.setdefault("YOLO_VERBOSE", "false")
        import ultralytics

        _configure(ultralytics)
        yield ultralytics


def _configure(ultralytics: Any) -> None:
    settings, folder = ultralytics.settings, ultralytics.utils.USER_CONFIG_DIR
    if not folder.is_relative_to(_cache_folder()):
        raise TrainingError(
            f"ultralytics is using the settings in {folder}, which may send data out. "
            f"Do not import it before crackgauge does, and make sure that {_cache_folder()} can be written."
        )
    if switched_on := [name for name, value in settings.items() if value is True]:
        settings.update(dict.fromkeys(switched_on, False))  # analytics, MLflow and every other tracker
    font = folder / "Arial.ttf"
    if not font.exists():  # it downloads one if none is here, even offline and with no plots to draw
        import matplotlib

        write_bytes(font, Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf").read_bytes())


@contextmanager
def _process_restored() -> Iterator[None]:
    """On exit, restore the thread counts and environment variables, which ultralytics changes to slower values."""
    environment, torch_threads, opencv_threads = os.environ.copy(), torch.get_num_threads(), cv2.getNumThreads()
    try:
        yield
    finally:
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        torch.set_num_threads(torch_threads)
        cv2.setNumThreads(opencv_threads)
