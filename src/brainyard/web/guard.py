"""Keeps other web pages away from a server on this machine."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from brainyard.web.messages import as_json

_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def names_loopback(host: str) -> bool:
    return bool(_LOOPBACK.fullmatch(host))


def is_foreign(scope: Scope) -> bool:
    """Whether a request comes from another site's page, which may only link to ours.

    A Host that is not loopback is a site that points its own name at this machine.
    """
    headers = Headers(scope=scope)
    host, is_link = headers.get("host", ""), scope["path"] == "/" and scope.get("method") == "GET"
    return not (
        names_loopback(host)
        and headers.get("origin", f"http://{host}") == f"http://{host}"
        and (headers.get("sec-fetch-site", "none") in ("none", "same-origin") or is_link)
    )


class OwnPagesOnly:
    """Middleware that refuses foreign requests, and forbids other pages to embed the answers."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self._app
        if scope["type"] != "lifespan" and is_foreign(scope):
            app = as_json({"error": "This server answers only its own page, at localhost."}, 403)
        await app(scope, receive, with_headers)
