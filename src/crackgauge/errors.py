"""Errors that the user can act on. The commands print their message alone, with no traceback."""


class CrackgaugeError(Exception):
    """The base of all our errors. Its message says what is wrong and what to do about it."""


class PhotoError(CrackgaugeError):
    """A photo cannot be read."""


class ScaleError(CrackgaugeError):
    """A scale is impossible, ambiguous or contradicted by another."""


class DataError(CrackgaugeError):
    """Labels, a data set or a table cannot be used."""


class BundleError(CrackgaugeError):
    """A model bundle is missing, damaged or too new."""


class SettingsError(CrackgaugeError):
    """An option or a setting is unknown or out of range."""


class TrainingError(CrackgaugeError):
    """A run cannot start or cannot go on."""


class FileInUse(CrackgaugeError, PermissionError):
    """A file cannot be replaced, as on Windows while a spreadsheet has it open."""


class ClusterError(CrackgaugeError):
    """A Dask scheduler cannot be reached, or one of its workers cannot do the work as this machine would."""
