seed_everything: 0
model:
  class_path: crackgauge.lightning_modules.SegmentationModule
  init_args:
    model: enet
    loss:
      class_path: torch.nn.BCEWithLogitsLoss
    optimizer:
      class_path: torch.optim.RMSprop
      init_args: {lr: 0.001}
data:
  class_path: crackgauge.datamodules.SegmentationDataModule
  init_args:
    data: rendered
    crop_px: 96
    transform:
      class_path: albumentations.RandomGamma
trainer:
  max_epochs: 20
  gradient_clip_val: 1.0
  callbacks:
    - class_path: crackgauge.lightning_modules.PrintScores
