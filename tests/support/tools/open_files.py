"""Holding a file open as a game does on Windows, where it can then be neither replaced nor deleted."""

import errno
import os
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest


@contextmanager
def held_open(path):
    """On Windows the system refuses. Elsewhere its refusals are imitated, in this process."""

    def guarded(function):
        def call(*names, **options):
            if any(Path(name).absolute() == Path(path).absolute() for name in names):
                raise PermissionError(errno.EACCES, "Access is denied", str(path))
            return function(*names, **options)

        return call

    with Path(path).open("rb"), pytest.MonkeyPatch.context() as patch:
        for name in () if sys.platform == "win32" else ("replace", "rename", "unlink"):
            patch.setattr(os, name, guarded(getattr(os, name)))
        yield
