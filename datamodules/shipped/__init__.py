"""The data that the shipped model learns from: its sets, the rendered layers, and how they are mixed."""
