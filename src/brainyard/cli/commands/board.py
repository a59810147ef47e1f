"""`brainyard board`."""

import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from brainyard.core.errors import InputError

_DEFAULT_PORT = 8765


def board_command(
    results_dir: Path = Path("results"),
    /,
    *,
    port: int | None = None,
    open_browser: Annotated[bool, Parameter(name="--open")] = False,
) -> None:
    """Serve a page on this machine: live curves, diagnosis, replays, and games against your models.

    Args:
        results_dir: A folder of runs, ours or ML-Agents', or one run.
        port: By default 8765, or the next that is free.
        open_browser: Open the page in a browser.
    """
    from brainyard.runs.folder import similar_folder
    from brainyard.web.board.app import board_app
    from brainyard.web.serving import listen, server_for, url_of

    results = results_dir.expanduser()
    if not results.is_dir() and (results.exists() or results != Path("results")):
        hint = similar_folder(results)
        raise InputError(f"There is no folder {results}.{hint or ' Name the folder that holds your runs.'}")
    with closing(listen(port, _DEFAULT_PORT)) as listener, suppress(KeyboardInterrupt):
        print(f"Showing {results} at {url_of(listener)} (Ctrl-C stops)", file=sys.stderr, flush=True)
        if open_browser:
            import webbrowser

            webbrowser.open(url_of(listener))
        server_for(board_app(results), ws="none").run([listener])
