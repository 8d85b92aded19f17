"""Keeps other web sites and other computers from reaching the server, and refuses oversized requests."""

import ipaddress
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

UPLOAD_PATH = "/api/photos"
UPLOAD_LIMIT_BYTES = 2_000_000_000
REQUEST_LIMIT_BYTES = 4_000_000  # for all other requests; the longest drawn line needs a fifth of this
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",  # otherwise another site could show the photos
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def is_loopback(host: str) -> bool:
    """Return whether a host name or address can be reached only from this computer."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _is_for_localhost(request: Request) -> bool:
    """Tell whether the Host header names this computer. A site that uses DNS rebinding still sends its own name."""
    try:
        return is_loopback(urlsplit(f"//{request.headers.get('host', '')}").hostname or "")
    except ValueError:
        return False


def _is_cross_site(request: Request) -> bool:
    """Tell, by headers that a page's scripts cannot set, whether another site or another port sent the request."""
    headers = request.headers
    if "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host"):
        return True
    follows_link = (request.method, request.scope["path"], headers.get("sec-fetch-dest")) == ("GET", "/", "document")
    return headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not follows_link


def _refuse(request: Request, status: int, reason: str) -> Response:
    if request.scope["path"].startswith("/api/"):
        return JSONResponse({"detail": reason}, status)
    return PlainTextResponse(reason, status)


def _refuse_if_too_large(request: Request) -> Response | None:
    """Return a refusal if the headers state too large a body, or a chunked one; otherwise None. No body is read."""
    if "transfer-encoding" in request.headers:
        return _refuse(request, 411, "A request must state its length.")
    size_bytes = int(request.headers.get("content-length", 0))
    if request.scope["path"] != UPLOAD_PATH:
        return _refuse(request, 413, "The request is too large.") if size_bytes > REQUEST_LIMIT_BYTES else None
    if size_bytes > UPLOAD_LIMIT_BYTES:
        reason = f"The file is over the limit of {UPLOAD_LIMIT_BYTES / 1e9:g} GB."
        return _refuse(request, 413, reason)
    return None


class Guard:
    """ASGI middleware that refuses other sites' requests, and adds security headers to every response.

    Args:
        app: The application to protect.
        secret: If given, a request must carry it. If None, a request must be addressed to localhost.
    """

    def __init__(self, app: ASGIApp, secret: str | None) -> None:
        self.app, self.secret = app, secret

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer a request that is refused or that signs in, and pass any other on."""
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        return await (self._intercept(Request(scope)) or self.app)(scope, receive, send_with_headers)

    def _intercept(self, request: Request) -> Response | None:
        if _is_cross_site(request):
            return _refuse(request, 403, "Only crackgauge's own page may ask for this.")
        if self.secret is not None:
            return self._sign_in(request, self.secret) or _refuse_if_too_large(request)
        if not _is_for_localhost(request):
            return _refuse(request, 403, "Open the address that `crackgauge serve` printed.")
        return _refuse_if_too_large(request)

    @staticmethod
    def _sign_in(request: Request, secret: str) -> Response | None:
        """Move the secret from the printed address into an HttpOnly cookie, and refuse requests with neither."""
        cookie = f"crackgauge-{request.scope['server'][1]}"  # browsers share cookies between ports
        if secrets.compare_digest(request.query_params.get("secret", "").encode(), secret.encode()):
            response = RedirectResponse("/", 303)
            response.set_cookie(cookie, secret, httponly=True, samesite="lax")
            return response
        if secrets.compare_digest(request.cookies.get(cookie, "").encode(), secret.encode()):
            return None
        return _refuse(request, 403, "Open the whole address that `crackgauge serve` printed, with its secret.")
