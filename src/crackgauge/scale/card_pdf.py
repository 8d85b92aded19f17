"""MOVED."""

from crackgauge.scale.card import card_pdf  # noqa: F401
