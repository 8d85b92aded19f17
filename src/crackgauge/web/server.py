"""Opens the listening socket and runs the web server."""

import gc
import ipaddress
import secrets
import socket
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module

import uvicorn

from crackgauge.errors import SettingsError
from crackgauge.threads import one_blas_thread
from crackgauge.web.app import create_app
from crackgauge.web.guard import is_loopback
from crackgauge.web.workspace import PageBackend

DEFAULT_PORT = 8737
_SHUTDOWN_S = 10  # how long requests under way may take to finish after Ctrl+C


@dataclass(frozen=True)
class ServerAddress:
    """The host and port of the page, and the secret that a visitor needs if other computers can reach it."""

    host: str
    port: int
    secret: str | None

    @classmethod
    def at(cls, host: str, port: int) -> "ServerAddress":
        """Return the address, with a new secret unless the host is a loopback address."""
        return cls(host, port, None if is_loopback(host) else secrets.token_urlsafe(16))

    @property
    def url(self) -> str:
        """The link that opens the page."""
        host = socket.gethostname() if ipaddress.ip_address(self.host).is_unspecified else self.host
        query = f"?secret={self.secret}" if self.secret else ""
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}/{query}"


def listen(host: str, port: int | None) -> socket.socket:
    """Return a listening socket. Without a port it uses the default one or, if that is taken, any free one."""
    try:
        listener = socket.create_server(
            (host, DEFAULT_PORT if port is None else port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        if port is None:
            return listen(host, 0)
        raise SettingsError(f"Cannot listen on {host}: {error.strerror}. Choose another --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # otherwise every answer waits 40 ms
    return listener


def _tune_for_latency() -> None:
    import_module("crackgauge.corrections.applying")  # loads SciPy, which should be frozen too
    gc.freeze()  # otherwise the garbage collector scans every library's objects after every few corrections
    sys.setswitchinterval(0.001)  # the default makes a click wait 5 ms for each array operation of a background save


def run(workspace: PageBackend, listener: socket.socket, secret: str | None) -> None:
    """Serve the page until Ctrl+C. Requests are not logged, since their addresses may hold the secret."""
    settings = uvicorn.Config(
        create_app(workspace, secret),
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=_SHUTDOWN_S,
    )
    _tune_for_latency()
    with suppress(KeyboardInterrupt), one_blas_thread():
        uvicorn.Server(settings).run([listener])
