"""Finding, decoding and encoding photos."""
