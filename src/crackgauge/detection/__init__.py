"""Finds cracks in a photo by running a model bundle: tiling, multi-scale inference, linking and post-processing."""
