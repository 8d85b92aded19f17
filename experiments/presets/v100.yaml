# For a node of V100s, over any preset: --config experiments/presets/v100.yaml --devices 4
budget: paper
precision: 16-mixed  # a V100 only emulates bf16
workers: 4
