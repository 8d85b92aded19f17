# Under every preset. The fourth channel is paper 2's; values that it does not give are marked as ours.
settings:
  rendered: {photos: 470, side_px: 1280}  # as many and as large as paper 2's photos
  fourth_channel:
    fragment_sizes_px: [32, 64, 128, 256]
    min_crack_share: 0.1
    input_px: 64
    optimiser: {name: adamw, learning_rate: 1.0e-4, weight_decay: 0.01}
    batch_size: 64
    epochs: 200  # ours
    patience: 20  # ours
    ensemble:  # int8 is ours; ShuffleNet runs no faster in it
      - {classifier: mobilenetv2, kept_by: loss, window_px: 32, int8: true}
      - {classifier: shufflenetv2, kept_by: loss, window_px: 32}
      - {classifier: mobilenetv2, kept_by: f1, window_px: 64, int8: true}
      - {classifier: mobilenetv2, kept_by: f1, window_px: 128, int8: true}

budgets:
  cpu:
    settings:
      rendered: {photos: 200, side_px: 384}
      fourth_channel:
        min_crack_share: 0.03  # few fragments of a thin crack reach 10%
        optimiser: {learning_rate: 1.5e-3, schedule: cosine}
        epochs: 3
        steps_per_epoch: 70
  smoke:
    settings:
      pretrained: false
      precision: 32-true
      rendered: {photos: 12, side_px: 160}
      fourth_channel:
        fragment_sizes_px: [16, 32, 64]
        min_crack_share: 0.01
        batch_size: 8
        epochs: 1
        steps_per_epoch: 3
        ensemble:
          - {classifier: mobilenetv2, kept_by: loss, window_px: 32, int8: true}
          - {classifier: shufflenetv2, kept_by: loss, window_px: 32}
          - {classifier: mobilenetv2, kept_by: f1, window_px: 64}
