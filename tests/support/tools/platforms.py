"""Marks for tests that cannot run on every system."""

import sys

import pytest

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals, permissions or links")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
