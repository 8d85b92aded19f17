# "Integration of probability maps into machine learning models for enhanced crack segmentation in concrete bridges"
settings:
  loss: bce
  optimiser: {name: adam, learning_rate: 1.0e-4}
  batch_size: 4
  epochs: 1000  # ours: the paper gives only the patience
  patience: 50
  keep_by: [iou, loss]
  tiling: {resize_px: 640, tile_px: 640, overlap_px: 0}
  split: {val_share: 0.15, test_share: 0.15}  # its 30% is halved, so that we test on photos that chose nothing
models:
  deeplabv3plus: {batch_size: 8}
  enet: {batch_size: 16}
  segnet: {batch_size: 6}

budgets:
  cpu:
    narrow_to: 16
    settings:
      optimiser: {learning_rate: 3.0e-3, schedule: cosine}
      batch_size: 8
      crop_px: 96
      crack_share: 0.8
      augment: flips
      # One epoch, so that the last weights are kept. A few validation photos can prefer half-trained ones by chance.
      epochs: 1
      steps_per_epoch: 700
      tiling: {resize_px: null, tile_px: 576, overlap_px: 64}
      split: {max_val: 16, max_test: 64}
    models:
      hrnet:
        steps_per_epoch: 200
        optimiser: {learning_rate: 2.0e-3}
        # Its coarsest branch is 3 px wide in a crop, and that branch's values can blow up in any larger tile.
        tiling: {tile_px: 96, overlap_px: 32}
      # These two pool over all that they see, so their tiles must be about as small as their crops.
      deeplabv3plus: &pooling
        steps_per_epoch: 120
        optimiser: {learning_rate: 1.0e-3}
        tiling: {tile_px: 128, overlap_px: 32}
      fastfcn: *pooling
    data:
      rendered: {crack_share: 0.35}  # its clutter must be in more of the crops
  smoke:
    narrow_to: 4
    settings:
      batch_size: 2
      epochs: 1
      steps_per_epoch: 2
      tiling: {resize_px: 64, tile_px: 64}
