"""What all the DataModules share: a labelled set, and loaders that give the same data on any number of devices."""

import os
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset, DistributedSampler, Sampler
from typing_extensions import override

from crackgauge.datamodules.labelled_sets import RENDERED, LabelledSet, load_set
from crackgauge.datamodules.rendered import Rendering
from crackgauge.errors import SettingsError
from crackgauge.labels.settings import LabelSettings, SplitSettings
from crackgauge.labels.splits import Splits
from crackgauge.lightning_modules.own_code import validated
from crackgauge.workspace import Workspace

# Part of the name of every cached fragment, probability map and hash. Raise it when any of them would come out
# differently; tests/experiments/test_training_version.py notices.
DATA_VERSION = 2
_DEFAULT_RENDERING = {"photos": 200, "side_px": 384}


class DrawSampler(Sampler[int]):
    """A sampler that yields a serial number (the draw) for each training item, counting on across epochs.

    A dataset seeds each item from that number, so the item does not depend on the worker or device that loads it.
    """

    def __init__(self, draws_per_epoch: int, rank: int = 0, world_size: int = 1, epoch: int = 0) -> None:
        self.draws_per_epoch, self.rank, self.world_size, self.epoch = draws_per_epoch, rank, world_size, epoch

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch, counted from 0, whose item numbers are yielded next. Lightning calls this."""
        self.epoch = epoch

    def __len__(self) -> int:
        return self.draws_per_epoch // self.world_size

    def __iter__(self) -> Iterator[int]:
        first = self.epoch * self.draws_per_epoch
        return iter(range(first + self.rank, first + self.draws_per_epoch, self.world_size))


class _DistributedDrawSampler(DrawSampler, DistributedSampler):
    """A `DrawSampler` for DDP. Being a `DistributedSampler` stops Lightning from dividing its items again."""


class Shuffle:
    """Maps a training item's serial number (its draw) to an index below `count`, reshuffling after each full pass."""

    def __init__(self, count: int, seed: int) -> None:
        self.count, self.seed = count, seed
        self._lap, self._order = -1, np.empty(0, int)

    def __call__(self, draw: int) -> int:
        """Return the dataset index for the training item with the serial number `draw`."""
        lap, place = divmod(draw, self.count)
        if lap != self._lap:
            self._lap, self._order = lap, np.random.default_rng((self.seed, lap, 1)).permutation(self.count)
        return int(self._order[place])


def _start_worker(_: int) -> None:
    cv2.setNumThreads(0)


class BaseDataModule(LightningDataModule):
    """The base of crackgauge's DataModules. It reads and splits its data on first use.

    Args:
        data: A folder of labelled photos, a public set's name such as `deepcrack`, or None for rendered photos.
        batch_size: The size of a training batch over all devices together.
        workers: The number of loader processes for each device.
        steps_per_epoch: The training batches in an epoch. None makes an epoch one pass over the training set.
        seed: Seeds the training order and the augmentation. The splits have their own seed, in `split`.
        labels: The `labels` settings of docs/settings.md, such as `{"crack": "fissure"}`.
        split: The `split` settings of docs/settings.md, such as `{"val_share": 0.2}`.
        rendered: The `rendered` settings of docs/settings.md. The default is 200 photos of 384 px.
        out: The folder for caches and remembered splits, which `crackgauge train --out` can share.
    """

    def __init__(
        self,
        data: str | Path | LabelledSet | None = None,
        batch_size: int = 8,
        workers: int = 0,
        *,
        steps_per_epoch: int | None = None,
        seed: int = 0,
        labels: dict[str, Any] | None = None,
        split: dict[str, Any] | None = None,
        rendered: dict[str, Any] | None = None,
        out: str | Path = "runs",
    ) -> None:
        super().__init__()
        if batch_size < 1 or workers < 0 or (steps_per_epoch is not None and steps_per_epoch < 1):
            raise SettingsError("batch_size and steps_per_epoch must be at least 1, and workers at least 0.")
        self.data = os.path.abspath(data) if isinstance(data, Path) else RENDERED if data is None else data  # noqa: PTH100
        self.batch_size, self.workers, self.steps_per_epoch, self.seed = batch_size, workers, steps_per_epoch, seed
        self.labels = validated(LabelSettings, labels or {}, "labels")
        self.split = validated(SplitSettings, split or {}, "split")
        self.rendering = validated(Rendering, _DEFAULT_RENDERING | dict(rendered or {}), "rendered")
        self.workspace = Workspace(Path(out))
        self._first_epoch = 0

    @cached_property
    def labelled_set(self) -> LabelledSet:
        """The labelled photos, checked and split into training, validation and test samples on first use."""
        if isinstance(self.data, LabelledSet):
            return self.data
        return load_set(self.data, self.labels, self.split, self.rendering, self.workspace)

    @property
    def splits(self) -> Splits:
        """The `train`, `val` and `test` samples. Validation and test samples are loaded in the order given here."""
        return self.labelled_set.splits

    @override
    def prepare_data(self) -> None:
        _ = self.labelled_set  # fills the caches on disk, so that the other DDP processes only read them

    @override
    def state_dict(self) -> dict[str, Any]:
        # On resuming, loader workers start to fetch items before Lightning tells the sampler its epoch.
        trainer = self.trainer
        return {"next_epoch": trainer.current_epoch + (not trainer.state.finished) if trainer else 0}

    @override
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._first_epoch = state_dict["next_epoch"]

    def _rank_and_world_size(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def training_loader(self, draws: Dataset, item_count: int, collate: Callable | None = None) -> DataLoader:
        """Return the training loader for this process's share of each batch.

        Args:
            draws: A dataset that is indexed by the serial numbers from `DrawSampler`.
            item_count: The size of the training set, which sets an epoch's length unless `steps_per_epoch` does.
            collate: The loader's `collate_fn`.
        """
        rank, world_size = self._rank_and_world_size()
        if self.batch_size % world_size:
            raise SettingsError(
                f"batch_size is shared among the {world_size} devices, so it must be a multiple of that."
            )
        steps = self.steps_per_epoch or -(-item_count // self.batch_size)
        epoch = max(self._first_epoch, self.trainer.current_epoch if self.trainer else 0)
        sampler = _DistributedDrawSampler if world_size > 1 else DrawSampler
        return DataLoader(
            draws,
            batch_size=self.batch_size // world_size,
            sampler=sampler(steps * self.batch_size, rank, world_size, epoch),
            collate_fn=collate,
            num_workers=self.workers,
            persistent_workers=self.workers > 0,
            prefetch_factor=8 if self.workers else None,
            worker_init_fn=_start_worker,
            pin_memory=self.trainer is not None and self.trainer.strategy.root_device.type == "cuda",
        )

    def scoring_loader(self, items: Any, batch_size: int) -> DataLoader:
        """Return a validation or test loader for this process's share of `items`, in order.

        Under DDP the sampler repeats items to even out the shares, and the LightningModules do not score the repeats.
        """
        rank, world_size = self._rank_and_world_size()
        sampler = DistributedSampler[int](items, world_size, rank, shuffle=False) if world_size > 1 else None
        return DataLoader(items, batch_size=batch_size, sampler=sampler)
