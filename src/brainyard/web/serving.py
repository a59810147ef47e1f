"""Running a server until Ctrl-C."""

import asyncio
import socket
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from brainyard.core.errors import InputError

LOOPBACK = "127.0.0.1"
_PORTS_TO_TRY = 20
SECONDS_TO_ASK = 10.0


class _ImpatientProtocol(H11Protocol):
    """uvicorn waits for ever for a request's headers, so silent clients could take every connection."""

    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._expect_request(SECONDS_TO_ASK)

    def on_response_complete(self) -> None:
        self._expect_request(self.timeout_keep_alive + SECONDS_TO_ASK)
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._deadline:
            self._deadline.cancel()
        super().connection_lost(exc)

    def _expect_request(self, seconds: float) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = self.loop.call_later(seconds, self._close_if_still_at, self.cycle)

    def _close_if_still_at(self, cycle: object) -> None:
        if self.cycle is cycle and self.transport.get_protocol() is self:  # or it has become a WebSocket
            self.transport.close()


def listen(port: int | None, default: int, host: str = LOOPBACK) -> socket.socket:
    """Without a port, the first free one from `default` on. With 0, any."""
    if port is not None and not 0 <= port < 2**16:
        raise InputError(f"--port must be from 0 to 65535, not {port}.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for number in range(default, default + _PORTS_TO_TRY) if port is None else [port]:
        try:
            listener = socket.create_server((host, number), family=family, backlog=1024)
        except OSError as error:
            reason = error.strerror.partition(" (")[0] if error.strerror else error
        else:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms
            return listener
    raise InputError(f"Cannot listen on {host}, port {port or default}: {reason}. Choose another --port.")


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def server_for(app: ASGIApp, **options: Any) -> uvicorn.Server:
    quiet: dict[str, Any] = {
        "log_level": "warning",
        "access_log": False,
        "server_header": False,
        "proxy_headers": False,
    }
    return uvicorn.Server(
        uvicorn.Config(app, http=_ImpatientProtocol, timeout_graceful_shutdown=2, **quiet | options)
    )
