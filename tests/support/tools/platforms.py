"""Marks for tests that cannot run on every system."""

import ctypes
import sys

import pytest

IS_WINE = sys.platform == "win32" and hasattr(ctypes.windll.ntdll, "wine_get_version")

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals, permissions or links")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
windows_only = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows, or Wine")
needs_ctrl_break = pytest.mark.skipif(
    IS_WINE, reason="Ray ends its processes by Ctrl-Break, which Wine 8 cannot send"
)
needs_long_names = pytest.mark.skipif(
    IS_WINE, reason="Wine has Linux' 255 bytes for a name, not 255 characters"
)
