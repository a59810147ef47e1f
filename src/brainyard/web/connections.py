"""Closing connections whose client does not ask, since silent clients could take every one.

uvicorn has no limit on the wait for a request's headers, and an ASGI app learns of a connection only once
they are there. So `TimedConnection` notes each new one, and `timing_requests` says when it is in use.
"""

import asyncio
import math
from time import monotonic
from typing import Any
from weakref import WeakValueDictionary

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

SECONDS_TO_ASK = 10.0

# By the client's address and the server's. Each is kept alive by its own timer.
_connections: WeakValueDictionary[object, "TimedConnection"] = WeakValueDictionary()


class TimedConnection(asyncio.Protocol):
    """For uvicorn's `http` option: passes a new connection to uvicorn, and closes it at its `deadline`."""

    def __init__(self, config: uvicorn.Config, **arguments: Any) -> None:
        self._http = H11Protocol(config, **arguments)
        self.keep_alive_seconds = config.timeout_keep_alive
        self.deadline = monotonic() + SECONDS_TO_ASK

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        transport.set_protocol(self._http)
        self._http.connection_made(transport)
        if client := transport.get_extra_info("peername"):  # or it has gone already
            _connections[client[:2], transport.get_extra_info("sockname")[:2]] = self
        self._close_if_late(transport)

    def _close_if_late(self, transport: asyncio.BaseTransport) -> None:
        if (left := self.deadline - monotonic()) <= 0:
            transport.close()
        elif not transport.is_closing():
            asyncio.get_running_loop().call_later(min(left, SECONDS_TO_ASK), self._close_if_late, transport)


def timing_requests(app: ASGIApp) -> ASGIApp:
    """`app`, lifting a connection's deadline for as long as a request or a WebSocket lasts."""

    async def timed(scope: Scope, receive: Receive, send: Send) -> None:
        if not (connection := _connections.get((scope.get("client"), scope.get("server")))):
            return await app(scope, receive, send)
        connection.deadline = math.inf
        try:
            return await app(scope, receive, send)
        finally:
            connection.deadline = monotonic() + connection.keep_alive_seconds + SECONDS_TO_ASK

    return timed
