"""The routes of `brainyard board`. They serve its own page, and are not public."""

import mimetypes
import pkgutil
import threading
from collections import defaultdict
from functools import cache
from pathlib import Path
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from brainyard.core.errors import BrainyardError
from brainyard.core.settings import Settings
from brainyard.games import GAMES
from brainyard.runs.report.html import PAGE
from brainyard.tasks import TASKS
from brainyard.web.board import forms
from brainyard.web.board.run_index import RunIndex
from brainyard.web.guard import OwnPagesOnly
from brainyard.web.messages import EXPLAINED, as_json, read_form


def board_app(results: Path) -> Starlette:
    for kind, suffix in (("javascript", ".js"), ("css", ".css")):  # Windows' registry may say otherwise
        mimetypes.add_type(f"text/{kind}", suffix)
    index, locks = RunIndex(results), defaultdict[str, threading.Lock](threading.Lock)

    def runs(_: Request) -> Response:
        return as_json(
            {"folder": str(results), "runs": index.summaries(), "games": [*GAMES], "scenes": [*TASKS]}
        )

    def view(request: Request) -> Response:
        return as_json(index.view(request.query_params.getlist("run"), request.query_params.get("stamp")))

    def model(request: Request) -> Response:
        path = index.model(*(request.query_params.get(key, "") for key in ("run", "behavior", "which")))
        name = quote(path.name, errors="surrogateescape")
        headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{name}"}
        return Response(path.read_bytes(), media_type="application/octet-stream", headers=headers)

    @cache
    def service(name: str) -> object:
        """What answers one page. It is imported when first used, as it brings environments or the search."""
        return pkgutil.resolve_name(f"brainyard.web.board.{name}")(index)

    def action(path: str, owner: str, method: str, form: type[Settings]) -> Route:
        """A route to a method of a `service`, which gets one request at a time."""
        lock = locks[owner]

        def act(given: Settings) -> Response:
            try:
                with lock:
                    return as_json(getattr(service(owner), method)(given))
            except BrainyardError as error:  # for the page to show, such as a target that cannot draw
                return as_json({"error": str(error)})

        async def endpoint(request: Request) -> Response:
            return await run_in_threadpool(act, await read_form(request, form))

        return Route(f"/api/{path}", endpoint, methods=["POST"])

    routes = [
        Route("/api/runs", runs),
        Route("/api/view", view),
        Route("/api/model", model),
        action("replay", "replays:Replays", "draw", forms.Replay),
        action("evaluate", "replays:Replays", "evaluate", forms.Behavior),
        action("episode", "replays:Replays", "open_episode", forms.Episode),
        action("position", "games:Games", "position", forms.Position),
        action("think", "games:Games", "think", forms.Thinking),
        action("steer/start", "steering:Steering", "start", forms.SceneChoice),
        action("steer/step", "steering:Steering", "step", forms.Keystroke),
        action("steer/save", "steering:Steering", "save", forms.RecordingChoice),
        Mount("/page", StaticFiles(directory=PAGE)),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    return Starlette(routes=routes, middleware=[Middleware(OwnPagesOnly)], exception_handlers=EXPLAINED)
