"""Keeps other web pages away from a server on this machine, and bounds what a request may send."""

import json
import re
from typing import Any, TypeVar

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from brainyard.core.errors import BrainyardError, InputError
from brainyard.core.settings import Settings

Form = TypeVar("Form", bound=Settings)
_MAX_FORM_BYTES = 2**16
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
    """A foreign Host is a site that points its name at this machine. Others may only link to the page."""
    headers = Headers(scope=scope)
    host, is_link = headers.get("host", ""), scope["path"] == "/" and scope.get("method") == "GET"
    return not (
        names_loopback(host)
        and headers.get("origin", f"http://{host}") == f"http://{host}"
        and (headers.get("sec-fetch-site", "none") in ("none", "same-origin") or is_link)
    )


class OwnPagesOnly:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        is_refused = scope["type"] != "lifespan" and is_foreign(scope)
        app = (
            refusal(403, "This server answers only its own page, at localhost.") if is_refused else self._app
        )
        await app(scope, receive, with_headers)


def refusal(status: int, message: str) -> Response:
    return as_json({"error": message}, status)


def as_json(data: Any, status: int = 200) -> Response:
    """In ASCII, since a file's name may not be valid Unicode."""
    return Response(json.dumps(data, separators=(",", ":")), status, media_type=JSONResponse.media_type)


def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail)
    return refusal(400 if isinstance(error, InputError) else 500, str(error))


EXPLAINED = dict.fromkeys((HTTPException, BrainyardError, OSError), _explain)


async def read_body(request: Request, max_bytes: int) -> bytes:
    too_large = HTTPException(413, f"A request may hold at most {max_bytes:,} bytes.")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > max_bytes:
            raise too_large
    return bytes(body)


def parse_object(text: bytes | str) -> dict[str, Any]:
    try:
        data = json.loads(text)
    except (RecursionError, ValueError) as error:
        raise InputError(f"The request is not valid JSON: {error}.") from None
    if not isinstance(data, dict):
        raise InputError("The request must be one JSON object.")
    return data


async def read_form(request: Request, form: type[Form]) -> Form:
    # A page of another origin cannot send this type without asking first.
    if not request.headers.get("content-type", "").startswith("application/json"):
        raise HTTPException(415, "Send JSON, with the content type application/json.")
    return form(**parse_object(await read_body(request, _MAX_FORM_BYTES)))
