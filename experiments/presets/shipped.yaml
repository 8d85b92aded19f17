# The shipped bundle: `make shipped-model`.
model: gaugenet
preset: gauge
budget: cpu
data: ship
split: {val_share: 0.15, test_share: 0.15, max_val: 300, max_test: 300}
epochs: 3
steps_per_epoch: 3000
keep_by: [centreline_iou]
threshold: 0.3
deciding: {coarse_reduction: 4, false_alarms: 0.012}
