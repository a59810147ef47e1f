"""The episode inspector in the report and on the board, in a real browser."""

from pathlib import Path

import pytest
from browser import serving
from flawed import FLAWED_FILE, Farm
from playwright.sync_api import expect
from test_page import HOSTILE, page  # noqa: F401

import brainyard
from brainyard.web.board.app import board_app

pytestmark = pytest.mark.long
BRIEF = {"max_steps": 3000, "eval_interval": 0, "progress": False, "run_id": "run"}
WIDTHS = (1280, 360)


def fits(tab):
    return tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


def fact(tab, label):
    return tab.locator(f'[data-fact="{label}"] b')


def test_a_long_episode_is_scrubbed_in_the_report(page, command):  # noqa: F811
    brainyard.train(f"{FLAWED_FILE}:Walk", **BRIEF)
    found = command("eval", "run", "--episodes=1", "--set=env_args.length=10000", "--json").json
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(Path(found["report"]).absolute().as_uri())
        page.get_by_label("Decision", exact=True).fill("7500")
        expect(fact(page, "Decision")).to_have_text("7,500")
        expect(page.locator(".numbers span").nth(1)).to_have_text("10.75")  # number 1 is the time
        expect(page.locator(".choices .taken")).to_have_count(1)
        assert (
            page.locator(".picture img").evaluate("image => image.decode().then(() => image.naturalWidth)")
            == 64
        )

        (fall := page.locator(".falls button").first).click()
        expect(fact(page, "Decision")).to_have_text(fall.inner_text())
        box = page.locator(".timeline").bounding_box()
        page.locator(".timeline").click(position={"x": box["width"] / 4, "y": 30})
        assert int(fact(page, "Decision").inner_text().replace(",", "")) == pytest.approx(2500, abs=50)
        # Scrubbing stays quick because the page does not grow with the episode.
        assert page.locator(".inspector *").count() < 200 and fits(page)


def test_the_board_plays_episodes_and_opens_any_of_them(page, monkeypatch):  # noqa: F811
    monkeypatch.setattr(
        "brainyard.web.board.jobs._give_way", lambda _: None
    )  # or other tests would starve it
    brainyard.train(Farm, **BRIEF)
    with serving(board_app(Path("results").absolute())) as address:
        page.goto(f"{address}/#runs?run=run")
        expect(page.locator('[data-chart^="What the reward pays for"] .u-legend')).to_contain_text("coin")
        page.get_by_text("Play 100 episodes").click()
        expect(page.locator("[data-episode]")).to_have_count(100, timeout=120_000)
        returns = [float(each) for each in page.locator(".list td:nth-child(2)").all_inner_texts()]
        assert returns == sorted(returns)
        page.locator("[data-episode]").last.click()
        expect(page.locator(".inspector")).to_contain_text(
            f"Played again, it returned {returns[-1]:g}.", timeout=120_000
        )
        expect(page.locator(".mattered")).to_contain_text("state[0]")
        page.get_by_role("button", name="Play", exact=True).click()
        expect(fact(page, "Decision")).not_to_have_text("0")
        for width in WIDTHS:
            page.set_viewport_size({"width": width, "height": 800})
            page.wait_for_function("document.documentElement.scrollWidth <= innerWidth")
        page.goto("about:blank")


def test_a_sweep_is_plotted_and_a_games_names_stay_text(page, command):  # noqa: F811
    Path("named.py").write_text(
        "from flawed import Throw\nclass Named(Throw):\n"
        f"    def update(self): self.throwers.add_reward(1, name={HOSTILE!r})\n"
    )
    assert (
        command(
            "eval", "random", "named.py:Named", "--sweep=gravity=3:15", "--episodes=4", "--output=a.html"
        ).status
        == 0
    )
    page.goto(Path("a.html").absolute().as_uri())
    expect(page.locator('[data-chart^="Mean reward by gravity"]')).to_have_attribute("data-points", "7")
    expect(page.locator(".list th").nth(5)).to_have_text(f"Reward/{HOSTILE}")
    expect(page.locator(".controls-taken")).to_contain_text("Continuous 0")
