"""The model server's OpenAPI description."""

from typing import Any

from pydantic.json_schema import models_json_schema

from brainyard import __version__
from brainyard.core.specs import BehaviorSpec
from brainyard.web.server.forms import MAX_REQUEST_BYTES, Answer, Question

_REFUSALS = {
    "400": "The request is malformed, or does not fit the model.",
    "401": "The token is missing or wrong.",
    "403": "The request comes from a web page that is not allowed.",
    "408": "The body took too long to arrive.",
    "413": f"The body is larger than {MAX_REQUEST_BYTES:,} bytes.",
    "429": "This address sends too many requests.",
}


def _json(name: str) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": {"$ref": f"#/components/schemas/{name}"}}}}


def _page(summary: str) -> dict[str, Any]:
    return {"get": {"summary": summary, "responses": {"200": {"description": summary}}}}


def describe_api(spec: BehaviorSpec, *, is_game: bool, has_token: bool) -> dict[str, Any]:
    _, schemas = models_json_schema(
        [(Question, "validation"), (Answer, "validation")], ref_template="#/components/schemas/{model}"
    )
    error = {"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]}
    decide = {
        "operationId": "decide",
        "summary": "An action for each agent, in order.",
        "description": "The WebSocket /ws takes the same requests, one a message, and answers them in order.",
        "requestBody": {"required": True, **_json("Question")},
        "responses": {
            "200": {"description": "The actions.", **_json("Answer")},
            **{status: {"description": text, **_json("Error")} for status, text in _REFUSALS.items()},
        },
    }
    if not is_game and sum(each.size for each in spec.observations) <= 256:
        example = {"agents": [{"id": 0, "observations": [[0] * each.size for each in spec.observations]}]}
        decide["requestBody"]["content"]["application/json"]["example"] = example  # type: ignore[index]
    return {
        "openapi": "3.1.0",
        "info": {"title": "Brainyard model server", "version": __version__},
        "paths": {
            "/decide": {"post": decide},
            "/model": _page("The model's behaviour, observations and actions."),
            "/health": {"get": {**_page("Whether it serves the file's model.")["get"], "security": []}},
            "/metrics": _page("Counters and latency, in Prometheus' text format."),
        },
        "components": {
            "schemas": {**schemas["$defs"], "Error": error},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] * has_token,
    }
