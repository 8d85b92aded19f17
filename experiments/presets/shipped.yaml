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
deciding: {join_px: 7, min_span_px: 60, sure: 0.97, min_sure_px: 45}
