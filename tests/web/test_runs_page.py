"""The list of runs and their charts, in a real browser."""

import math
import re
import shutil
from itertools import combinations
from pathlib import Path

import ailments
import numpy as np
import pytest
from browser import serving
from endings import QUICK, Breaking, Constant
from event_files import ELO, LOSS, Behavior, age
from playwright.sync_api import expect
from test_page import page  # noqa: F401
from written_runs import record, write_run

import brainyard
from brainyard import JsonLinesRecorder
from brainyard.web.board import run_index
from brainyard.web.board.app import board_app

pytestmark = pytest.mark.long
# What a chart has drawn.
PLOT = """(title) => {
  const { plot } = [...pages.get("runs").view.charts.values()].find((x) => x.element.dataset.chart === title);
  const strokes = plot.series.slice(1).map((each) => each._stroke);
  return { x: [plot.scales.x.min, plot.scales.x.max], labels: plot.axes.map((x) => x._values), strokes,
    ticks: plot.axes.map((x) => x._splits), data: plot.data };
}"""


@pytest.fixture
def show(page):  # noqa: F811
    def show(*names):
        page.goto(f"{url}/#runs?" + "&".join(f"run={name}" for name in names))
        return page

    Path("results").mkdir()
    with serving(board_app(Path("results"))) as url:
        yield show
        page.goto("about:blank")


def tiles(tab):
    return tab.locator(".tile:not(.action)")


def drawn(tab, title="Reward"):
    tab.evaluate("new Promise(requestAnimationFrame)")
    return tab.evaluate(PLOT, title)


def zoom(tab, start, end):
    """Drags over these shares of the reward chart's width."""
    box = tab.locator('[data-chart="Reward"] .u-over').bounding_box()
    tab.mouse.move(box["x"] + start * box["width"], box["y"] + 50)
    tab.mouse.down()
    tab.mouse.move(box["x"] + end * box["width"], box["y"] + 50, steps=3)
    tab.mouse.up()


def test_a_long_file_fills_in_after_the_list_and_ends_on_its_last_point(show, monkeypatch):
    Behavior("results/long").log(dict.fromkeys(range(1, 30_000), 0.995) | {1500: 7, 30_000: -0.996})
    monkeypatch.setattr(run_index, "_READING_SECONDS", -1)  # one record for each request
    tab = show("long")
    expect(tab.locator(".run-list li")).to_contain_text("30K steps")
    expect(tab.locator("#runs progress")).to_be_visible()
    expect(tiles(tab)).to_have_count(0)
    monkeypatch.undo()
    expect(tiles(tab).first).to_contain_text("Latest reward-0.996")
    assert max(drawn(tab)["data"][1]) == 7


@pytest.mark.parametrize(
    ("options", "best", "chart"),
    [({"rule": "nearest"}, "Best reward0.9282", "Reward"), ({}, "Best Elo1,300", "Elo")],
)
def test_the_best_model_has_the_unit_it_was_chosen_by(options, best, chart, show):
    behavior = Behavior("results/run").log({100: 0.9282, 300: 0.1}).log({100: 1200, 300: 1300}, ELO)
    behavior.save(100)
    brainyard.keep_best(behavior.end(300, 300).run, **options)
    tab = show("run")
    expect(tiles(tab).first).to_contain_text(best)
    expect(tab.locator(".card", has_text="new best model")).to_have_attribute("data-chart", chart)


def test_endings_and_a_lack_of_gain_are_shown(show):
    with pytest.raises(brainyard.BrainyardError):
        brainyard.train(Breaking(lambda: np.nan), max_steps=200, **QUICK)
    brainyard.train(Constant, max_steps=3000, **QUICK | {"run_id": "flat"})
    Path(write_run("results/silent"), "run_logs/ending.json").write_text('{"reason": "running"}')
    age("results/silent")
    for name, words in {
        "run": "Failed: .* NaN in its reward",
        "silent": "Killed",
        "flat": "Reached the step limit.*no better than its untrained model",
    }.items():
        expect((tab := show(name)).locator(".findings")).to_contain_text(re.compile(words))
        expect(tab.locator(".healthy")).to_have_count(0)
    expect(tab.locator(".run-list .badge")).to_have_text(["failed", "killed"])
    tab.goto(Path("results/run/report.html").absolute().as_uri())
    expect(tab.get_by_role("alert")).to_contain_text("NaN in its reward")


def test_a_self_play_run_shows_only_ratings_that_were_measured(show):
    metrics = JsonLinesRecorder("results/run/run_logs/metrics.jsonl")
    metrics.write(record(10, training_elo=1210.0, elo=0.0))
    tab = show("run")
    expect(tiles(tab).first).to_have_text("Latest Elo\N{EN DASH}not yet evaluated")

    settings = QUICK | {"eval_interval": 2, "force": True}
    (result,) = brainyard.train(ailments.Duel, self_play=True, max_opts=4, **settings).behaviors.values()
    expect(tab.locator(".ending")).to_contain_text("Reached the limit")
    expect(tiles(tab).first).to_contain_text(f"Best Elo{round(result.elo):,}")
    expect(tiles(tab).first).to_contain_text("against random")
    expect(tab.locator('[data-chart="Reward"]')).to_contain_text("evaluation against random")
    assert sum(value is not None for value in drawn(tab, "Elo")["data"][1]) == 2


def test_a_forced_ml_agents_run_opens_on_its_own_behaviour(show):
    Behavior("results/run", "Goalie").log({100: 5}).end(100, 100)
    Behavior("results/run", "Walker", 1_700_009_000, force=True).log({100: 1, 200: 2})
    tab = show("run")
    expect(tab.locator(".head")).to_contain_text("Walker")
    expect(tab.locator("#runs")).not_to_contain_text(re.compile("Goalie|Download"))


def test_a_zoom_lasts_while_a_run_grows_and_ends_with_it(show):
    long = Behavior("results/long").log({step: step for step in range(0, 1001, 10)})
    (long.run / "run_logs").mkdir()
    Behavior("results/short").log({1: 1, 50: 2})
    chart = (tab := show("long")).locator('[data-chart="Reward"]')
    expect(chart).to_have_attribute("data-points", "101")
    zoom(tab, 0.5, 0.8)
    long.log({1010: 3})
    expect(chart).to_have_attribute("data-points", "102")
    assert drawn(tab)["x"] == pytest.approx([500, 800], abs=3)

    Behavior("results/long", clock=1_700_009_000, force=True).log({1: 1, 20: 2, 90: 3})
    expect(chart).to_have_attribute("data-points", "3")
    assert drawn(tab)["x"] == [1, 90]
    zoom(tab, 0.7, 0.9)
    show("short")
    expect(chart).to_have_attribute("data-points", "2")
    assert drawn(tab)["x"] == [1, 50]


def test_replays_do_not_outlive_their_run(show):
    brainyard.train("gridworld", max_steps=64, **QUICK)
    tab = show("run")
    tab.locator(".replays .card").evaluate("card => card.append('the old replays')")
    brainyard.train("gridworld", max_steps=128, force=True, **QUICK)
    expect(tab.locator(".replays")).not_to_contain_text("the old replays")


@pytest.mark.parametrize("scale", [1, 1e-6, 1e6])
def test_a_deep_zoom_has_exact_labels(scale, show):
    Behavior("results/run").log({5_000_000 + 10 * x: scale * (1 + x / 1e5) for x in range(900)})
    expect((tab := show("run")).locator('[data-chart="Reward"] canvas')).to_be_visible()
    for _ in range(3):
        plot = drawn(tab)
        for labels, ticks in zip(plot["labels"], plot["ticks"], strict=True):
            read = [float(x.replace(",", "").replace("K", "e3").replace("M", "e6")) for x in labels]
            assert len(set(labels)) == len(labels) > 1
            assert read == pytest.approx(ticks, rel=1e-9)
        zoom(tab, 0.4, 0.5)


@pytest.mark.parametrize("count", [1, 20])
def test_every_run_has_its_own_colour_and_its_value_on_a_small_chart(count, show):
    names = [f"a-run-with-a-long-name-{number}" for number in range(count)]
    for name in names:
        Behavior(f"results/{name}").log({1: 1, 2: 2}).log({123_456_789: -0.01234, 987_654_321: 0.04321}, LOSS)
    chart = (tab := show(*names)).locator('[data-chart="Policy loss"]')
    chart.locator(".u-over").hover()
    expect(chart.locator(".u-value")).to_have_text([re.compile(r"\d")] * (count + 1))
    # Nothing may cut a value off, or cover it.
    expect(legend := chart.locator(".u-legend")).to_be_visible()
    legend.evaluate("x => Object.assign(x.style, {display: 'block', pointerEvents: 'auto'})")
    assert chart.locator(".u-value").evaluate_all("""cells => cells.every((cell) => {
      cell.scrollIntoView({ block: "nearest" });
      const { left, right, top, bottom } = cell.getBoundingClientRect();
      const corners = [[left + 1, top + 1], [right - 1, bottom - 1]];
      return corners.every((corner) => document.elementFromPoint(...corner) === cell);
    })""")
    for scheme in ("light", "dark"):
        tab.emulate_media(color_scheme=scheme)
        colours = [bytes.fromhex(each[1:]) for each in drawn(tab, "Policy loss")["strokes"]]
        assert len(colours) == count
        assert all(math.dist(*pair) > 35 for pair in combinations(colours, 2))


def test_an_address_that_names_a_deleted_run_shows_no_other(show):
    for name in "abc":
        write_run(f"results/{name}")
    expect((tab := show("gone")).get_by_role("heading", name="no run 'gone'")).to_be_visible()
    expect(tab.get_by_text("Download")).to_be_hidden()
    expect(show("a", "gone").locator("#runs .problem")).to_contain_text("no run 'gone'")
    expect(tab.get_by_text("Download")).to_be_visible()

    shutil.rmtree("results/a")
    expect(tab.get_by_role("heading", name="no run 'a' or 'gone'")).to_be_visible()
    expect(tab.get_by_text("Download")).to_be_hidden()
