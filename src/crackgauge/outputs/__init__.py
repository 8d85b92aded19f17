"""Writes what people and programs read: reports, pictures, tables and exports."""

from crackgauge.outputs.assembly import EXPORTS, OUTPUTS, ask_for, assemble

__all__ = ["EXPORTS", "OUTPUTS", "ask_for", "assemble"]
