"""`brainyard serve`."""

import re
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from brainyard.cli.flags import Level
from brainyard.core.errors import InputError

_DEFAULT_PORT = 8770
_TOKEN = re.compile(r"[!-~]{16,}")
_ORIGIN = re.compile(r"https?://[^/\s]+")


def serve_command(
    model: Path,
    /,
    *,
    host: str = "127.0.0.1",
    port: int | None = None,
    token: Annotated[str | None, Parameter(env_var="BRAINYARD_TOKEN")] = None,
    allow_origin: list[str] | None = None,
    max_rate: float = 20_000,
    batch_size: int = 256,
    game: str | None = None,
    simulations: int | None = None,
    level: Level = None,
    sample: bool = False,
    device: str = "cpu",
) -> None:
    """Answer a game's requests for decisions over HTTP and WebSocket. A replaced model file is taken up.

    Args:
        model: An ONNX model, ours or ML-Agents'.
        host: The address to listen on. Any but loopback needs a token.
        port: By default 8770, or the next that is free.
        token: What clients must send as 'Authorization: Bearer TOKEN'. At least 16 characters.
        allow_origin: A site whose pages may ask, such as http://localhost:8000. May be repeated.
        max_rate: Requests a second from one address.
        batch_size: The most requests that share one call of the model.
        game: The board game of a search model. Clients then send the moves so far.
        simulations: For a search model, in place of its own number. 0 is its bare policy.
        sample: Sample actions, even from a model that was scored by its likeliest.
        device: Where the model runs: cpu, gpu or auto.
    """
    from brainyard.web.server.access import Access
    from brainyard.web.server.app import MAX_CONNECTIONS, ModelServer
    from brainyard.web.server.decider import Decider
    from brainyard.web.server.forms import MAX_REQUEST_BYTES
    from brainyard.web.serving import listen, server_for, url_of

    origins = [each.strip().rstrip("/").lower() for each in allow_origin or ()]
    _check_access(host, token, origins, max_rate)
    rules = None
    if game:
        from brainyard.games.checks import rules_of
        from brainyard.play.setup import open_game

        rules = rules_of(open_game(game))
    options = {"simulations": simulations, "deterministic": False if sample else None, "device": device}
    decider = Decider(model.expanduser(), rules, level=level, **options)
    app = ModelServer(decider, Access(token, origins, max_rate), batch_size).app
    with closing(listen(port, _DEFAULT_PORT, host)) as listener, suppress(KeyboardInterrupt):
        url = url_of(listener)
        print(f"Serving {model} at {url}/decide and /ws (Ctrl-C stops)", file=sys.stderr, flush=True)
        limits = {"limit_concurrency": MAX_CONNECTIONS + 1, "ws_max_size": MAX_REQUEST_BYTES}
        server_for(app, ws_per_message_deflate=False, timeout_keep_alive=60, **limits).run([listener])


def _check_access(host: str, token: str | None, origins: list[str], max_rate: float) -> None:
    if token is not None and not _TOKEN.fullmatch(token):
        raise InputError("The token needs at least 16 ASCII characters, without spaces.")
    if not token and host.lower() not in ("127.0.0.1", "localhost", "::1"):
        raise InputError(
            f"Other machines could reach {host!r}, so it needs a token. Set BRAINYARD_TOKEN or --token."
        )
    if wrong := [each for each in origins if not _ORIGIN.fullmatch(each)]:
        raise InputError(
            f"--allow-origin {wrong[0]}: write a site without a path, as in http://localhost:8000."
        )
    if not 0 < max_rate <= 1e9:
        raise InputError(f"--max-rate must be above 0 and at most 1e9, not {max_rate}.")
