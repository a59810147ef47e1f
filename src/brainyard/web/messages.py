"""Reading a request within limits, and answering in JSON."""

import json
from typing import TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from brainyard.core.errors import BrainyardError, InputError
from brainyard.core.settings import Settings

Form = TypeVar("Form", bound=Settings)
_MAX_FORM_BYTES = 2**16


def as_json(data: object, status: int = 200) -> Response:
    """A JSON response. It is in ASCII, since a file's name may not be valid Unicode."""
    return Response(json.dumps(data, separators=(",", ":")), status, media_type=JSONResponse.media_type)


def explanation(error: Exception) -> tuple[int, dict[str, object]]:
    """The status and the body that answer an error."""
    if isinstance(error, HTTPException):
        return error.status_code, {"error": error.detail}
    return 400 if isinstance(error, InputError) else 500, {"error": str(error)}


def _explain(_: Request, error: Exception) -> Response:
    status, body = explanation(error)
    return as_json(body, status)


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


async def read_form(request: Request, form: type[Form]) -> Form:
    # A page of another origin cannot send this type without asking first.
    if not request.headers.get("content-type", "").startswith("application/json"):
        raise HTTPException(415, "Send JSON, with the content type application/json.")
    body = await read_body(request, _MAX_FORM_BYTES)
    try:
        data = json.loads(body)
    except (RecursionError, ValueError) as error:
        raise InputError(f"The request is not valid JSON: {error}.") from None
    if not isinstance(data, dict):
        raise InputError("The request must be one JSON object.")
    return form(**data)
