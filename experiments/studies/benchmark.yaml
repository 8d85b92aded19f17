# Four networks under one short, untuned recipe: trained on deepcrack, and tested on it and on three other real sets.
title: Four networks trained briefly on deepcrack
settings:
  data: deepcrack
  preset: gauge
  budget: cpu
  # Shorter than the preset's, so that all twelve runs take about half an hour.
  epochs: 1
  steps_per_epoch: 500
  batch_size: 6
  crop_px: 128
  workers: 0
models:
  gaugenet: gaugenet
  U-Net, ResNet-18: unet/resnet18
  SegFormer-B0: {model: segformer/mit_b0, pretrained: false}  # a mirror of the model hub may lack its weights
  ENet: enet
seeds: 3
test_data: [deepcrack, cfd, uav75, {data: cracksight, max_photos: 8}]  # its photos have 8 MP each
scores: [centreline_iou, f1]
compare: [centreline_iou]
