"""Finding cracks: the model bundle, the tiler, the probability map and the rule that decides."""
