"""The review page of `crackgauge serve`: a FastAPI application, and plain ES modules in `static/`."""
