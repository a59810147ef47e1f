"""Chromium for the page's tests: the system's if there is one. Running this file installs one if not."""

import os
import shutil
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from functools import cache, partial

from deadlines import join
from filelock import FileLock
from platformdirs import user_cache_path
from playwright.sync_api import sync_playwright

from brainyard.web.serving import listen, server_for, url_of

NAMES = ("chromium", "chromium-browser", "google-chrome")
INSTALL_SECONDS = 240


def system_chromium():
    return next(filter(None, map(shutil.which, NAMES)), None)


@cache
def ready_chromium():
    """The path of Chromium, or None for Playwright's own."""
    if not system_chromium():
        lock = user_cache_path("brainyard", ensure_exists=True) / "chromium.lock"
        with FileLock(lock, timeout=2 * INSTALL_SECONDS):  # other test processes want it too
            _install()
    return system_chromium()


def _install():
    run = partial(subprocess.run, stdout=subprocess.DEVNULL, timeout=INSTALL_SECONDS)
    if not system_chromium() and shutil.which("apt-get") and os.geteuid() == 0:
        for words in (["update"], ["install", "-y", "--no-install-recommends", "chromium"]):
            run(["apt-get", "-qq", *words], env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"})
    if not system_chromium():
        run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        options = {"executable_path": ready_chromium(), "args": ["--disable-gpu", "--disable-quic"]}
        with closing(playwright.chromium.launch(**options)) as browser:
            yield browser


@contextmanager
def serving(app):
    """The address of `app`, which a thread serves on a free port."""
    server = server_for(app)
    with closing(listen(0, 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield url_of(listener)
        finally:
            server.should_exit = True
            join(thread)


if __name__ == "__main__":
    ready_chromium()
