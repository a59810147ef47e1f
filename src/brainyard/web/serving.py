"""Running a server until Ctrl-C."""

import socket
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from brainyard.core.errors import InputError
from brainyard.web.connections import TimedConnection, timing_requests

LOOPBACK = "127.0.0.1"
_PORTS_TO_TRY = 20


def listen(port: int | None, default: int, host: str = LOOPBACK) -> socket.socket:
    """A socket that listens on `port`: for None the first free one from `default` on, and for 0 any."""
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
    """A quiet server that drops silent clients. `options` are uvicorn's."""
    config = uvicorn.Config(
        timing_requests(app),
        http=TimedConnection,
        log_level="warning",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=2,
        **options,
    )
    return uvicorn.Server(config)
