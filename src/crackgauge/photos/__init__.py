"""Finding, decoding and encoding photos, and reading their metadata."""
