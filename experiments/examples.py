"""MOVED."""

from lightning.pytorch.callbacks import Callback

from crackgauge.experiments.tracking.predictions import PredictionLog


class Examples(Callback):
    def __init__(self, *arguments):  # type: ignore
        self.predictions = PredictionLog(*arguments)

    def on_test_batch_end(self, trainer, pl_module, outputs, batch, batch_idx, dataloader_idx=0):  # type: ignore
        self.predictions.add(batch_idx, batch[0], batch[1], outputs["mask"])
