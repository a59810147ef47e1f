"""Replays on the board, in a real browser."""

from pathlib import Path

import hand_games
import pytest
from browser import serving
from playwright.sync_api import expect

import brainyard
from brainyard.web.board.app import board_app


@pytest.mark.long
def test_replays_go_with_the_run_that_was_overwritten(monkeypatch, browser):
    expect.set_options(timeout=180_000)
    monkeypatch.setattr(
        "brainyard.web.board.jobs._give_way", lambda _: None
    )  # or other tests would starve it

    def train(game, **more):
        settings = {"run_id": "a", "max_steps": 64, "eval_interval": 0, "progress": False}
        brainyard.train(f"{hand_games.__file__}:{game}", **settings, **more)

    train("Errand")
    with serving(board_app(Path("results").absolute())) as address:
        page = browser.new_page()
        page.goto(f"{address}/#runs?run=a")
        page.get_by_text("Draw replays").click()
        expect(page.locator("figcaption")).to_have_count(3)
        page.evaluate("() => Object.defineProperty(document, 'hidden', { value: true, configurable: true })")
        train("Errand", force=True, seed=1)  # while the page does not look
        page.evaluate("() => delete document.hidden")
        expect(page.get_by_text("Draw replays")).to_be_visible()
        expect(page.locator("figcaption")).to_have_count(0)

        train("Blind", force=True)
        expect(page.locator(".replays")).to_contain_text("Blind")
        page.get_by_text("Draw replays").click()
        expect(page.locator(".replays .problem")).to_contain_text("Give it a render()")
