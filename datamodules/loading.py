"""Loaders under which several processes see just what one would."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset, Sampler


class DrawSampler(Sampler[int]):
    """Numbers every draw of a run, across epochs. A dataset seeds itself by that number, whichever worker runs it."""

    def __init__(self, draws_per_epoch: int, rank: int = 0, world_size: int = 1, epoch: int = 0) -> None:
        self.draws_per_epoch, self.rank, self.world_size = draws_per_epoch, rank, world_size
        self.epoch = epoch

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.draws_per_epoch // self.world_size

    def __iter__(self) -> Iterator[int]:
        first = self.epoch * self.draws_per_epoch
        return iter(range(first + self.rank, first + self.draws_per_epoch, self.world_size))


class Shuffle:
    """Maps draws to items, so that every item comes once before any comes again."""

    def __init__(self, count: int, seed: int) -> None:
        self.count, self.seed = count, seed
        self._lap, self._order = -1, np.empty(0, int)

    def __call__(self, draw: int) -> int:
        lap, place = divmod(draw, self.count)
        if lap != self._lap:
            self._lap, self._order = lap, np.random.default_rng((self.seed, lap, 1)).permutation(self.count)
        return int(self._order[place])


class _Padded(Dataset):
    """DDP needs as many steps in every process. Items past the end are repeats, marked so that they do not count."""

    def __init__(self, items: Any) -> None:
        self.items = items

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return *self.items[index % len(self.items)], index < len(self.items)


def _start_worker(_: int) -> None:
    cv2.setNumThreads(0)


class SharedDataModule(LightningDataModule):
    """`batch_size` is global: it is divided among the processes."""

    def __init__(self, batch_size: int, steps_per_epoch: int | None, workers: int) -> None:
        super().__init__()
        self.batch_size, self.steps_per_epoch, self.workers = batch_size, steps_per_epoch, workers
        self.first_epoch = 0

    def state_dict(self) -> dict[str, Any]:
        """On resuming, workers start to draw before Lightning tells the sampler its epoch."""
        return {"next_epoch": self.trainer.current_epoch + 1 if self.trainer else 0}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.first_epoch = state_dict["next_epoch"]

    def _place(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def training_loader(self, draws: Dataset, item_count: int) -> DataLoader:
        rank, world_size = self._place()
        steps = self.steps_per_epoch or -(-item_count // self.batch_size)
        return DataLoader(
            draws,
            self.batch_size // world_size,
            sampler=DrawSampler(steps * self.batch_size, rank, world_size, self.first_epoch),
            num_workers=self.workers,
            persistent_workers=self.workers > 0,
            prefetch_factor=8 if self.workers else None,
            worker_init_fn=_start_worker,
            pin_memory=bool(self.trainer) and self.trainer.strategy.root_device.type == "cuda",  # type: ignore[union-attr]
        )

    def scoring_loader(self, items: Any, batch_size: int | None) -> DataLoader:
        """Each item once, followed by whether it counts. With no batch size, arrays come as they are."""
        rank, world_size = self._place()
        share = range(rank, -(-len(items) // world_size) * world_size, world_size)
        return DataLoader(_Padded(items), batch_size, sampler=share, collate_fn=None if batch_size else tuple)
