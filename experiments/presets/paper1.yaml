# "Attention recurrent residual U-Net for predicting pixel-level crack widths in concrete surfaces" (Rao et al., 2022)
settings:
  loss: bce
  crack_weight: 200
  optimiser:
    name: sgd
    learning_rate: 1.0e-3  # ours, like the momentum: the paper gives neither
    momentum: 0.9
    schedule: step
    step_epochs: 25
    step_factor: 0.1
  batch_size: 8  # ours, among the paper's 4, 8, 16 and 32
  epochs: 50
  crop_px: 256
  keep_by: [f1_tolerant]  # ours: the paper keeps the best on validation, within 2 px, and names no score
  tiling: {tile_px: 256, overlap_px: 0}
  split: {val_share: 0.1}
models:
  attention-r2unet: {batch_size: 4}
  r2unet: {batch_size: 4}

budgets:
  paper:
    settings:
      beams: {retrain_without_each: true}
  cpu:
    narrow_to: 16
    settings:
      # The paper's weight and SGD need its 50 epochs. Crops placed on cracks balance the classes instead.
      crack_weight: 1
      optimiser: {name: adam, learning_rate: 3.0e-3, schedule: cosine}
      batch_size: 8
      crop_px: 96
      crack_share: 0.6
      augment: flips
      epochs: 1  # so that the last weights are kept, as for paper 2
      steps_per_epoch: 500
      split: {max_val: 64, max_test: 12}
      beams: {extra_patches: 240}  # with all 2333, a short run meets too few of the beams' pen lines and wires
    models:
      fcn-resnet101: &large
        crop_px: 64
        steps_per_epoch: 100
        optimiser: {learning_rate: 5.0e-4}
        tiling: {tile_px: 128}
      deeplabv3plus-resnet101: *large
  smoke:
    narrow_to: 4
    settings:
      batch_size: 2
      crop_px: 64
      epochs: 1
      steps_per_epoch: 2
      tiling: {tile_px: 64}
      split: {max_val: 1, max_test: 3}
      beams: {frames_per_beam: 10, frame_px: 128, extra_patches: 4}
