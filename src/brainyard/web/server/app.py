"""The routes of `brainyard serve`."""

import asyncio
import json
from collections.abc import AsyncIterator, Hashable
from contextlib import ExitStack, asynccontextmanager, suppress
from time import perf_counter
from typing import Any

import prometheus_client as prometheus
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from brainyard.brains.batcher import Batcher
from brainyard.brains.watcher import SECONDS_BETWEEN_LOOKS
from brainyard.core.errors import BrainyardError, InputError
from brainyard.web.messages import EXPLAINED, as_json, explanation, read_body
from brainyard.web.server.access import Access
from brainyard.web.server.decider import Decider
from brainyard.web.server.forms import MAX_REQUEST_BYTES, parse_question
from brainyard.web.server.openapi import describe_api

MAX_CONNECTIONS, MAX_SOCKETS = 1024, 1000
_SECONDS_FOR_A_BODY = 10.0
_FLUSH_SECONDS = 0.001
_LATENCY_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_POLICY_VIOLATION = 1008


class ModelServer:
    """Answers requests for decisions, as `app`. Those that arrive together share a call of the model."""

    def __init__(self, decider: Decider, access: Access, batch_size: int) -> None:
        self._decider, self._access = decider, access
        self._sockets: set[object] = set()
        self._batcher = batcher = Batcher(
            "served", batch_size=batch_size, flush_seconds=_FLUSH_SECONDS, max_queued=MAX_CONNECTIONS
        )
        self._registry = prometheus.CollectorRegistry()
        own: dict[str, Any] = {"namespace": "brainyard", "registry": self._registry}
        self._requests = prometheus.Counter("requests", "Requests for decisions", ["status"], **own)
        self._decisions = prometheus.Counter("decisions", "Agents decided for", **own)
        self._latency = prometheus.Histogram("seconds", "Time to decide", buckets=_LATENCY_BUCKETS, **own)
        for name, text, read in (
            ("batches", "Calls of the model so far", lambda: batcher.batches),
            ("generation", "Models loaded so far", lambda: decider.current[0]),
            ("remembered_agents", "Agents whose memory is held", lambda: len(decider.memories)),
        ):
            prometheus.Gauge(name, text, **own).set_function(read)
        cors = Middleware(
            CORSMiddleware, allow_origins=access.origins, allow_methods=["POST"], allow_headers=["*"]
        )
        pages = {"/model": self._model, "/health": self._health, "/metrics": self._metrics}
        self._api = describe_api(pages, None if decider.rules else decider.spec, has_token=access.has_token)
        self.app = Starlette(
            routes=[
                Route("/decide", self._decide, methods=["POST"]),
                WebSocketRoute("/ws", self._converse),
                Route("/openapi.json", self._openapi),
                *(Route(path, page) for path, page in pages.items()),
            ],
            middleware=[cors] if access.origins else [],
            exception_handlers=EXPLAINED,
            lifespan=self._following_the_file,
        )

    @asynccontextmanager
    async def _following_the_file(self, _: Starlette) -> AsyncIterator[None]:
        async def follow() -> None:
            while True:
                await asyncio.sleep(SECONDS_BETWEEN_LOOKS)
                await asyncio.to_thread(self._decider.reload_if_changed)

        task = asyncio.create_task(follow())
        try:
            yield
        finally:
            task.cancel()
            self._batcher.close()

    async def _decide(self, request: Request) -> Response:
        status, answer = await self._outcome(request, None, None)
        return as_json(answer, status)

    async def _converse(self, socket: WebSocket) -> None:
        try:
            self._access.admit(socket)
            if len(self._sockets) >= MAX_SOCKETS:  # uvicorn's own limit lets WebSockets pass
                raise HTTPException(503)
        except HTTPException as refusal:
            self._requests.labels(refusal.status_code).inc()
            await socket.close(_POLICY_VIOLATION)
            return
        self._sockets.add(client := object())
        with ExitStack() as stack, suppress(WebSocketDisconnect):
            stack.callback(self._sockets.remove, client)
            await socket.accept()
            while (message := await socket.receive())["type"] == "websocket.receive":
                text = message.get("text") or message.get("bytes") or ""
                status, answer = await self._outcome(socket, text, client)
                await socket.send_text(json.dumps(answer if status == 200 else {**answer, "status": status}))

    async def _outcome(
        self, connection: HTTPConnection, text: str | bytes | None, client: Hashable
    ) -> tuple[int, dict[str, object]]:
        try:
            self._access.count(connection)
            if isinstance(connection, Request):
                self._access.admit(connection)
                async with asyncio.timeout(_SECONDS_FOR_A_BODY):
                    text = await read_body(connection, MAX_REQUEST_BYTES)
            status, answer = 200, await self._answer(text or "", client)
        except (BrainyardError, HTTPException) as error:
            status, answer = explanation(error)
        except (ClientDisconnect, TimeoutError):
            status, answer = 408, {"error": f"Send the whole body within {_SECONDS_FOR_A_BODY:g} seconds."}
        self._requests.labels(status).inc()
        return status, answer

    async def _answer(self, text: str | bytes, client: Hashable) -> dict[str, object]:
        started, decider, question = perf_counter(), self._decider, parse_question(text)
        if decider.rules:  # playing out the moves may be slow
            asked = await asyncio.to_thread(decider.checked, question, client)
        else:
            asked = decider.checked(question, client)
        answer: dict[str, object] | InputError = await self._batcher.ask(decider.decide, asked)
        if isinstance(answer, InputError):
            raise answer
        self._decisions.inc(len(question.agents))
        self._latency.observe(perf_counter() - started)
        return answer

    async def _health(self, _: Request) -> Response:
        """Whether it serves the file's model."""
        status = "stale" if self._decider.watcher.is_stale else "ok"
        return as_json({"status": status, "generation": self._decider.current[0]})

    async def _model(self, request: Request) -> Response:
        """The model's behaviour, observations and actions."""
        self._access.admit(request)
        generation, brain = self._decider.current
        about = {"behavior": brain.info.behavior, "step": brain.info.step, "generation": generation}
        spec = self._decider.spec.to_dict()
        shapes = {key: spec[key] for key in ("observations", "actions")}
        return as_json(
            {
                **about,
                **shapes,
                "memory_size": brain.model.memory_size,
                "has_levels": bool(brain.model.levels),
            }
        )

    async def _metrics(self, request: Request) -> Response:
        """Counters and latency, in Prometheus' text format."""
        self._access.admit(request)
        text = prometheus.generate_latest(self._registry)
        return Response(text, media_type="text/plain; version=0.0.4")

    async def _openapi(self, request: Request) -> Response:
        self._access.admit(request)
        return as_json(self._api)
