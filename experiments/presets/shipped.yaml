# What every round of `make shipped-model` shares. scripts/ship_model.py adds each round's schedule.
model: gaugenet
preset: gauge
budget: cpu
data: ship
start_from: shipped
split: {val_share: 0.15, test_share: 0.15, max_val: 60, max_test: 30}
loss: length-bce-dice
augment: strong
epochs: 1
workers: 0
keep_by: [centreline_iou]
threshold: 0.3
tiling: {overlap_px: 32}
deciding:
  reduced_passes: true
  doubt_margin: 2
  tta_share: 0.15
  quarter_weight: 0.8
  linking: {}
  smoothing_px: 1.5
  false_alarms: 0.015
