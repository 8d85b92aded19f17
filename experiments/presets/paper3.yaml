# U-Net on CrackSeg9k and CFD (Yeganehfallah et al., Procedia Structural Integrity 62, 2024, 201-208)
settings:
  loss: bce  # ours, like the optimiser and the batch size
  optimiser: {name: adam, learning_rate: 1.0e-4}
  batch_size: 16
  epochs: 25
  steps_per_epoch: 512
  keep_by: [loss]
  tiling: {resize_px: 256, tile_px: 256, overlap_px: 0}
  split: {val_share: 0.1, test_share: 0.1, max_photos: 8192}  # its 20% is halved, so that we test on photos that chose nothing
models:
  unet: {model_options: {batch_norm: false}}  # its text names none

budgets:
  cpu:
    narrow_to: 16
    settings:
      optimiser: {learning_rate: 1.0e-3, schedule: cosine}
      batch_size: 8
      crop_px: 96
      crack_share: 0.8
      augment: flips
      epochs: 8
      steps_per_epoch: 75
      split: {max_val: 24, max_test: 100}
    data:
      rendered: {epochs: 20, crack_share: 0.35}  # as for paper 2
  smoke:
    narrow_to: 4
    settings:
      batch_size: 2
      epochs: 2
      steps_per_epoch: 2
      tiling: {resize_px: 64, tile_px: 64}
      split: {max_photos: 24}
