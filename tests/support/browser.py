"""Chromium for the page's tests: the system's if there is one. Running this file installs one if not."""

import os
import shutil
import subprocess
import sys
import threading
from contextlib import closing, contextmanager

from playwright.sync_api import sync_playwright

from brainyard.web.serving import listen, server_for, url_of

NAMES = ("chromium", "chromium-browser", "google-chrome")


def system_chromium():
    return next(filter(None, map(shutil.which, NAMES)), None)


def ready_chromium():
    """Its path, or None for Playwright's own."""
    if not system_chromium() and shutil.which("apt-get") and os.geteuid() == 0:
        for words in (["update"], ["install", "-y", "--no-install-recommends", "chromium"]):
            quiet = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
            subprocess.run(["apt-get", "-qq", *words], env=quiet, stdout=subprocess.DEVNULL)
    if not system_chromium():
        subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)
    return system_chromium()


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
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield url_of(listener)
        finally:
            server.should_exit = True
            thread.join()


if __name__ == "__main__":
    ready_chromium()
