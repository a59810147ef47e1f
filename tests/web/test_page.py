"""The board and the report, in a real browser."""

import re
import shutil
import threading
from pathlib import Path

import ailments
import pytest
from browser import serving
from deadlines import join
from playwright.sync_api import expect
from zoo import model_of, with_ladder

import brainyard
from brainyard.brains.levels import Handicap
from brainyard.engines.unity.demos import read_demo
from brainyard.web.board.app import board_app

HOSTILE = "<script>alert(1)<\\/script><img src=x onerror=alert(2)>"
SMALL = {"hyperparameters": {"buffer_size": 256}, "eval_interval": 2, "progress": False}
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    for seed in range(2):
        brainyard.train(
            ailments.Healthy, results_dir=folder, run_id=f"seeds/{seed}", seed=seed, max_opts=6, **SMALL
        )
    return folder


@pytest.fixture(scope="module")
def address(results):
    with serving(board_app(results)) as url:
        yield url


@pytest.fixture
def page(browser):
    page, complaints = browser.new_page(), []
    page.set_default_timeout(60_000)
    page.on(
        "console", lambda message: message.type in ("error", "warning") and complaints.append(message.text)
    )
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("dialog", lambda dialog: complaints.append(dialog.message))
    page.on(
        "request",
        lambda request: (
            re.match("file:|data:|http://127.0.0.1:", request.url) or complaints.append(request.url)
        ),
    )
    yield page
    page.close()
    assert not complaints


def test_a_live_curve_grows(page, address, results):
    reached, may_go_on = threading.Event(), threading.Event()

    class Gate:
        def write(self, record):
            if record["n_opts"] == 4:
                reached.set()
                may_go_on.wait(60)

    settings = {"results_dir": results, "run_id": "live", "max_opts": 10, "recorders": [Gate()], **SMALL}
    run = threading.Thread(target=brainyard.train, args=[ailments.Healthy], kwargs=settings, daemon=True)
    run.start()
    try:
        assert reached.wait(60)
        page.goto(f"{address}/#runs?run=live")
        chart = page.locator('[data-chart="Reward"]')
        expect(chart).to_have_attribute("data-points", "4")
        expect(page.locator(".head .badge")).to_have_text("live")
        before = chart.locator("canvas").screenshot()
    finally:
        may_go_on.set()
        join(run)
    expect(chart).to_have_attribute("data-points", "10")
    assert chart.locator("canvas").screenshot() != before
    expect(page.locator(".head .badge")).to_have_count(0)
    expect(page.locator(".time")).to_contain_text(re.compile("environment.*deciding.*learning.*evaluating"))


def test_two_runs_are_compared_and_a_model_is_downloaded(page, address, results):
    page.goto(f"{address}/#runs?run=seeds/0")
    with page.expect_download() as download:
        page.get_by_text("Download best model").click()
    assert download.value.suggested_filename == "Guess-best.onnx"
    assert download.value.path().read_bytes() == (results / "seeds/0/Guess-best.onnx").read_bytes()

    page.get_by_label("Overlay seeds/1").click()
    expect(page.locator('[data-chart="Evaluation"] .u-legend')).to_contain_text(
        re.compile("seeds/0.*seeds/1.*IQM")
    )
    assert page.locator(".config td").all_inner_texts() == ["seed", "0", "1"]
    expect(page.locator(".seeds")).to_contain_text("interquartile mean")


def test_names_stay_text_in_the_page_and_the_report(page, address, results, command):
    class Named(ailments.Frozen):
        def __init__(self):
            super().__init__()
            self.specs = {HOSTILE.replace("\\", ""): self.specs["Guess"]}

        def reset(self, seed):
            return dict.fromkeys(self.specs, super().reset(seed)["Guess"])

        def step(self, actions):
            return dict.fromkeys(self.specs, super().step({"Guess": next(iter(actions.values()))})["Guess"])

    run = brainyard.train(Named, max_steps=6000, **SMALL).run_dir
    name = "<script>alert(3)<script><img src=x onerror=alert(4)>"
    shutil.copytree(run, results / name)
    page.goto(address)
    page.get_by_text(name).first.click()
    for shown in (None, command("report", results / name, "--json").json["report"]):
        if shown:
            page.goto(Path(shown).as_uri())
        expect(page.locator(".head h2")).to_have_text(name)
        expect(page.locator(".finding b")).to_contain_text(HOSTILE.replace("\\", ""))
        expect(page.locator('[data-chart="Reward"] canvas')).to_be_visible()


def test_a_whole_game_of_connect_four_against_a_model(page, address, results):
    tiny = {"hyperparameters": {"simulations": 4}, "network_settings": {"hidden_units": 16, "num_layers": 1}}
    brainyard.train(
        "connect-four", results_dir=results, max_steps=1, eval_interval=0, num_envs=2, progress=False, **tiny
    )
    page.goto(f"{address}/#play")
    expect(page.locator(".thought")).to_contain_text("The best model, from step")
    assert page.locator(".candidate").count() == 7
    expect(page.locator(".ply").first).to_have_text("1")
    page.get_by_label("Follow the run").check()
    expect(page.locator(".thought")).to_contain_text("The latest model")
    page.get_by_label("Show the search").uncheck()

    board = brainyard.new_board("connect-four")
    while board.outcome is None:
        page.wait_for_selector('.board[data-state="ours"]')
        board = board.play(column := board.legal_moves[0])
        with page.expect_response("**/api/think" if board.outcome is None else "**/api/position") as answer:
            page.locator(f'[data-cell="{column}"]').click()
        if board.outcome is None:
            board = board.play(answer.value.json()["action"])
    expect(page.get_by_role("status")).to_have_text(
        {1: "You win", 0: "A draw", -1: "You lose"}[board.outcome[0]]
    )
    owners = page.locator(".cell").evaluate_all("cells => cells.map((cell) => Number(cell.dataset.owner))")
    assert owners == board.state[:42].tolist()


def test_the_opponent_plays_at_the_chosen_level(page, address, results):
    options = {"max_steps": 1, "eval_interval": 0, "num_envs": 2, "progress": False}
    best = brainyard.train("tic-tac-toe", results_dir=results, **options).best_model
    page.goto(f"{address}/#play")
    page.get_by_label("Level").select_option("easy")
    expect(page.get_by_role("status")).to_contain_text("brainyard levels")

    best.write_bytes(with_ladder(model_of("alphazero"), Handicap(simulations=5)).data)
    with page.expect_response("**/api/think") as answer:
        page.get_by_role("button", name="New game").click()
    assert sum(move["visits"] for move in answer.value.json()["search"]["moves"]) == 16
    expect(page.get_by_label("Simulations", exact=False).last).to_be_disabled()


def test_replays_show_three_models(page, address, results, monkeypatch):
    monkeypatch.setattr(
        "brainyard.web.board.jobs._give_way", lambda _: None
    )  # or other tests would starve it
    brainyard.train("gridworld", results_dir=results, max_steps=64, eval_interval=0, progress=False)
    page.goto(f"{address}/#runs?run=gridworld")
    page.get_by_text("Draw replays").click()
    expect(page.locator("figcaption b")).to_have_text(["First", "Best", "Latest"])
    page.wait_for_function(
        "() => [...document.querySelectorAll('.frame img')].every((image) => image.naturalWidth > 99)"
    )


def test_steering_is_saved_as_demonstrations(page, address, results):
    page.goto(f"{address}/#steer")
    page.get_by_role("button", name="Start").click()
    page.keyboard.down("ArrowLeft")
    expect(page.locator("#steer p.soft")).to_contain_text(re.compile(r"\d\d steps"))
    page.get_by_text("Save demonstrations").click()
    expect(page.locator("#steer code")).to_contain_text("Balance.demo")
    taken = read_demo(results / "demos/Balance.demo").actions.continuous
    assert (taken[:, 0].min(), taken[:, 0].max(), abs(taken[:, 1]).max()) == (-1, 0, 0)
