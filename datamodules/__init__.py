"""Splits, crops, augmentation and the LightningDataModules."""
