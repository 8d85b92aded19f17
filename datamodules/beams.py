"""The DataModule for video frames of beams under load, as in Rao et al. (paper 1 of docs/reproducing.md)."""

from functools import cached_property
from pathlib import Path
from typing import Any

from crackgauge.datamodules.labelled_sets import PATCH_PX, LabelledSet, load_set, stand_in_beams
from crackgauge.datamodules.rendered import BeamSettings
from crackgauge.datamodules.segmentation import SegmentationDataModule
from crackgauge.datamodules.transforms import Strength
from crackgauge.errors import DataError
from crackgauge.labels.beams import WIDTHS_TABLE, is_beam_test
from crackgauge.lightning_modules.own_code import validated


class BeamDataModule(SegmentationDataModule):
    """Loads frames of beams under load: patches of 256 px to train and validate on, and whole frames to test on.

    It follows Rao et al. (paper 1 of docs/reproducing.md), whose own frames are not public. Without a folder, it builds
    a synthetic stand-in of the same size: 4253 patches, and 30 test frames of 1024 px from three rendered beams. That
    takes a few minutes, once for each `out` folder.

    Args:
        folder: A beam load test's folder with `frames/`, `masks/` and `widths.csv`, or None for the stand-in.
        batch_size: The size of a training batch over all devices together.
        beams: The stand-in's `frames_per_beam`, `frame_px` and `extra_patches`; and `held_out`, a beam to test on
            and never learn from.
        augment: The built-in augmentation. The paper has none.
        crack_share: The share of the crops that are placed on a crack. The paper places none.
        split: The `split` settings of docs/settings.md. As in the paper, a tenth of the patches is for validation.
        options: Any other argument of `SegmentationDataModule`.
    """

    def __init__(
        self,
        folder: str | Path | None = None,
        batch_size: int = 8,
        *,
        beams: dict[str, Any] | None = None,
        crop_px: int | None = PATCH_PX,
        augment: Strength = "none",
        crack_share: float = 0.0,
        split: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        split = {"val_share": 0.1} | dict(split or {})
        super().__init__(
            data=None,
            batch_size=batch_size,
            crop_px=crop_px,
            augment=augment,
            crack_share=crack_share,
            split=split,
            **options,
        )
        self.folder = None if folder is None else str(Path(folder).resolve())
        self.beams = validated(BeamSettings, beams or {}, "beams")
        if self.folder and not is_beam_test(self.folder):
            raise DataError(f"{folder} is no beam test, since it has no {WIDTHS_TABLE}. Use SegmentationDataModule.")

    @cached_property
    def labelled_set(self) -> LabelledSet:
        """The training and validation patches and the test frames. Its `beams` has each frame's measured widths."""
        if self.folder:
            return load_set(self.folder, self.labels, self.split, self.rendering, self.workspace, self.beams.held_out)
        return stand_in_beams(self.beams, self.split, self.rendering, self.workspace)
