"""Replays are drawn in a process of their own, which gets only the processor time that training leaves."""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

import psutil

from brainyard.core.errors import BrainyardError, InputError
from brainyard.runs.stored import MODELS
from brainyard.web.board import forms
from brainyard.web.board.run_index import RunIndex

_MAX_SECONDS = 180


class Replays:
    def __init__(self, shelf: RunIndex) -> None:
        self._shelf, self._one_at_a_time = shelf, threading.Lock()

    def draw(self, form: forms.Replay) -> Any:
        run = self._shelf.run(form.run)
        if not run.config().get("target"):
            raise InputError("This run's configuration names no target, so there is nothing to draw.")
        casts = {
            which: {name: str(path) for name in [*run.behaviors] if (path := run.model(name, which))}
            for which in MODELS
            if run.model(form.behavior, which)
        }
        order = {
            "config": str(run.folder.configuration),
            "lead": form.behavior,
            "seed": form.episode,
            "casts": casts,
        }
        command = [sys.executable, "-P", "-m", "brainyard.web.board.drawing"]
        with (
            self._one_at_a_time,
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as artist,
        ):
            _give_way(artist.pid)
            try:
                return json.loads(artist.communicate(json.dumps(order).encode(), _MAX_SECONDS)[0])
            except subprocess.TimeoutExpired:
                raise BrainyardError(
                    f"Drawing took over {_MAX_SECONDS} s. Try when the machine is less busy."
                ) from None
            except ValueError:
                raise BrainyardError("Drawing failed. The board's terminal says why.") from None
            finally:
                artist.kill()


def _give_way(pid: int) -> None:
    with suppress(OSError, psutil.Error):
        psutil.Process(pid).nice(getattr(psutil, "IDLE_PRIORITY_CLASS", 19))
        if sys.platform == "linux":
            os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))
