"""The model server's OpenAPI description, from its forms and routes."""

from collections.abc import Mapping

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from brainyard import __version__
from brainyard.core.specs import BehaviorSpec
from brainyard.web.server.forms import MAX_REQUEST_BYTES, Answer, Error, Question

_REF = "#/components/schemas/{model}"
_BEARER = {"type": "http", "scheme": "bearer"}
_REFUSALS = {
    "400": "The request is malformed, or does not fit the model.",
    "401": "The token is missing or wrong.",
    "403": "The request comes from a web page that is not allowed.",
    "408": "The body took too long to arrive.",
    "413": f"The body is larger than {MAX_REQUEST_BYTES:,} bytes.",
    "429": "This address sends too many requests.",
}


def _json(form: type[BaseModel], **more: object) -> dict[str, object]:
    return {"content": {"application/json": {"schema": {"$ref": _REF.format(model=form.__name__)}, **more}}}


def describe_api(
    pages: Mapping[str, object], spec: BehaviorSpec | None, has_token: bool
) -> dict[str, object]:
    """The document. The docstrings of `pages` describe the GET routes. A small `spec` gets an example."""
    _, schemas = models_json_schema([(x, "validation") for x in (Question, Answer, Error)], ref_template=_REF)
    example = {}
    if spec and sum(each.size for each in spec.observations) <= 256:
        observations = [[0] * each.size for each in spec.observations]
        example["example"] = {"agents": [{"id": 0, "observations": observations}]}
    decide: dict[str, object] = {
        "operationId": "decide",
        "summary": "An action for each agent, in order.",
        "description": "The WebSocket /ws takes the same requests, one a message, and answers them in order.",
        "requestBody": {"required": True, **_json(Question, **example)},
        "responses": {
            "200": {"description": "The actions.", **_json(Answer)},
            **{status: {"description": text, **_json(Error)} for status, text in _REFUSALS.items()},
        },
    }
    paths: dict[str, dict[str, dict[str, object]]] = {"/decide": {"post": decide}}
    for path, page in pages.items():
        paths[path] = {"get": {"summary": page.__doc__, "responses": {"200": {"description": page.__doc__}}}}
    paths["/health"]["get"]["security"] = []
    return {
        "openapi": "3.1.0",
        "info": {"title": "Brainyard model server", "version": __version__},
        "paths": paths,
        "components": {"schemas": schemas["$defs"], "securitySchemes": {"token": _BEARER}},
        "security": [{"token": []}] * has_token,
    }
