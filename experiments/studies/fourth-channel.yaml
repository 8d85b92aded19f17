# crackgauge study experiments/studies/fourth-channel.yaml
title: Does paper 2's fourth channel help ENet?
models: [enet]
settings:
  data: deepcrack
  budget: cpu
  split.max_test: null  # all 237 test photos, where the preset takes 64
vary:
  channels: [3, 4]
seeds: 3
baseline: channels=3
compare: [f1, centreline_iou]
