"""Finds cracks in a photo by running a bundle: tiling, multi-scale inference, linking and post-processing."""
