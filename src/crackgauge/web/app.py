"""The web application, which serves the page's files and its API, and turns errors into messages for the page."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from starlette.requests import ClientDisconnect

from crackgauge.errors import CrackgaugeError
from crackgauge.review.open_photo import DoubtfulScale
from crackgauge.web import api, correcting, mapping, report_details
from crackgauge.web.guard import Guard
from crackgauge.web.messages import invalid_request, without_options
from crackgauge.web.workspace import PageBackend

STATIC = Path(__file__).parent / "static"
# On Windows, `mimetypes` often calls a script plain text, and a browser then refuses to run it.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def _error_response(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return JSONResponse({"detail": invalid_request(error.errors()[0])}, 422)
    if isinstance(error, OSError) and not isinstance(error, CrackgaugeError):  # its own text would hold a path
        return JSONResponse({"detail": f"The results folder cannot be read or written: {error.strerror}."}, 500)
    return JSONResponse({"detail": without_options(str(error)), "can_confirm": isinstance(error, DoubtfulScale)}, 400)


def create_app(workspace: PageBackend, secret: str | None = None) -> FastAPI:
    """Return the application, which closes the workspace when it stops. Requests must carry `secret`, if given."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        await run_in_threadpool(workspace.close)

    app = FastAPI(openapi_url=None, lifespan=lifespan)  # its documentation pages would load scripts from the internet
    app.state.workspace = workspace
    app.add_middleware(Guard, secret=secret)
    for part in (api, correcting, mapping, report_details):
        app.include_router(part.router)
    for kind in (CrackgaugeError, RequestValidationError, OSError, ClientDisconnect):
        app.add_exception_handler(kind, _error_response)
    files = {path.name: path for path in STATIC.iterdir() if path.suffix in _MEDIA_TYPES}

    @app.get("/")
    @app.get("/{name}")
    def page_file(name: str = "index.html") -> Response:
        if name not in files:
            raise HTTPException(404)
        return Response(files[name].read_bytes(), media_type=_MEDIA_TYPES[files[name].suffix])

    return app
