"""Train, test and export a crack segmenter with a plain Lightning Trainer: python plain_lightning.py [DATA]"""

import sys

import albumentations as A
from lightning import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint

from crackgauge.datamodules import SegmentationDataModule
from crackgauge.lightning_modules import PrintScores, SegmentationModule

photos = sys.argv[1] if len(sys.argv) > 1 else None  # a folder or a public set's name; None renders photos
data = SegmentationDataModule(photos, batch_size=8, crop_px=96, transform=A.Compose([A.RandomBrightnessContrast()]))
model = SegmentationModule("enet", loss="bce-dice", learning_rate=3e-3, optimisation={"schedule": "cosine"})
best = ModelCheckpoint(monitor="val/f1", mode="max")

trainer = Trainer(max_epochs=20, devices=1, callbacks=[best, PrintScores()])
trainer.fit(model, data)

model = SegmentationModule.load_from_checkpoint(best.best_model_path)
print(f"Test F1: {trainer.test(model, data, verbose=False)[0]['test/f1']:.3f}")
model.export("bundle")  # for: crackgauge measure PHOTOS --model bundle --out results
