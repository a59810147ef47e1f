"""Play and Steer, in a real browser."""

import re
import shutil
from pathlib import Path

import pytest
from browser import serving
from deadlines import until
from paths import FORMATS
from playwright.sync_api import expect

import brainyard
from brainyard.engines.unity.demos import read_demo
from brainyard.web.board.app import board_app

pytestmark = pytest.mark.long
PATIENCE = 180_000  # milliseconds, since the first search is compiled
PHONE = {"viewport": {"width": 360, "height": 660}, "has_touch": True, "is_mobile": True}


class Server:
    """A board that can start anew at the same address."""

    def __init__(self):
        self.results = Path("results").absolute()
        self.results.mkdir()
        self.restart()

    def restart(self):
        self._app = board_app(self.results)

    async def __call__(self, scope, receive, send):
        await self._app(scope, receive, send)


@pytest.fixture
def server():
    with serving(server := Server()) as server.address:
        yield server


@pytest.fixture
def visit(browser, server):
    pages, errors = [], []
    expect.set_options(timeout=PATIENCE)

    def visit(part, **device):
        pages.append(page := browser.new_page(**device))
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"{server.address}/#{part}")
        return page

    yield visit
    for page in pages:
        page.close()
    assert not errors


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def status(page):
    return expect(page.get_by_role("status"))


def counts(page):
    return expect(page.locator("#steer p.soft"))


def steering(visit, scene, **device):
    page = visit("steer", **device)
    status(page).to_have_text("Paused")
    page.locator("#steer select").select_option(scene)
    status(page).to_have_text("Paused")
    return page


def walked(visit, steps):
    """A page that is paused some steps down the hallway."""
    page = steering(visit, "hallway")
    button(page, "Start").click()
    for step in range(steps):
        page.keyboard.press("ArrowRight")
        counts(page).to_contain_text(f"{step + 1} step")
    button(page, "Pause").click()
    return page


def saved(page, server):
    button(page, "Save demonstrations").click()
    expect(page.locator("#steer code")).to_contain_text(".demo")
    (path,) = server.results.glob("demos/*")
    return read_demo(path).decisions()[1]


def next_keys(page):
    """Of the second request from now, since the first may carry a tap."""
    for _ in range(2):
        with page.expect_request("**/steer/step") as sent:
            pass
    return sent.value.post_data_json["keys"]


def test_a_key_is_stored_with_the_picture_that_it_answered(visit, server):
    page = steering(visit, "balance")
    page.evaluate("""() => {
        const counts = document.querySelector("#steer p.soft");
        const tap = () => ["keydown", "keyup"].map((type) => dispatchEvent(new KeyboardEvent(type, { key: "ArrowUp" })));
        new MutationObserver(() => counts.textContent.startsWith("3 ") && tap()).observe(counts, { childList: true });
    }""")  # noqa: E501
    button(page, "Start").click()
    counts(page).to_contain_text(re.compile(r"\d\d steps"))
    assert saved(page, server).continuous[:6].tolist() == [[0, 0]] * 3 + [[0, 1]] + [[0, 0]] * 2


def test_keys_pressed_while_paused_are_not_played(visit, server):
    page = walked(visit, 1)
    page.locator('[data-key="right"]').click()
    page.keyboard.press("ArrowRight")
    with page.expect_request("**/steer/step") as sent:
        button(page, "Start").click()
    assert sent.value.post_data_json["keys"] == []
    page.keyboard.press("Space")  # which must not press the button that has the focus
    counts(page).to_contain_text("2 steps")
    status(page).to_have_text("Recording")
    assert saved(page, server).discrete[:, 0].tolist() == [1, 0]


def test_on_a_phone_the_pad_is_steady_and_follows_each_finger(visit, monkeypatch):
    monkeypatch.setattr("brainyard.tasks.forager.Forager.frames_per_second", 100.0)
    page = steering(visit, "forager", **PHONE)
    expect(page.locator(".goal")).to_contain_text(re.compile("Eat green berries.*You are the amber"))

    def places():
        return {key: page.locator(f'[data-key="{key}"]').bounding_box() for key in keys}

    def touch(kind, *names):
        middles = [before.get(name, {"x": 0, "y": 0}) for name in names]
        points = [{"id": n, "x": box["x"] + 25, "y": box["y"] + 25} for n, box in enumerate(middles)]
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        expect(page.locator(".held")).to_have_count(len(before.keys() & names))
        for name in before.keys() & names:
            expect(page.locator(f'.held[data-key="{name}"]')).to_be_visible()
        return sorted(next_keys(page))

    keys, screen = ("up", "left", "down", "right", "space"), page.context.new_cdp_session(page)
    up, left, down, right, _ = (before := places()).values()
    assert left["x"] < up["x"] == down["x"] < right["x"] and up["y"] < down["y"] == left["y"] == right["y"]
    assert all(box["y"] + box["height"] <= 660 and box["width"] >= 48 for box in before.values())
    button(page, "Start").tap()
    assert touch("touchStart", "left") == ["left"]
    assert touch("touchMove", "right") == ["right"]
    assert touch("touchMove", "nowhere") == []
    assert touch("touchMove", "up") == ["up"]
    assert touch("touchStart", "up", "space") == ["space", "up"]
    assert touch("touchCancel") == []
    counts(page).to_contain_text("The last one paid")
    assert places() == before


def test_a_change_of_scene_asks_before_it_discards(visit, server):
    page, questions = walked(visit, 2), []
    page.once("dialog", lambda dialog: (questions.append(dialog.message), dialog.dismiss()))
    page.locator("#steer select").select_option("push")
    expect(page.locator("#steer select")).to_have_value("hallway")
    assert questions == ["Discard the unsaved recording of hallway, with its 2 steps?"]
    assert len(saved(page, server)) == 2

    page = walked(visit, 1)
    page.once("dialog", lambda dialog: dialog.accept())
    page.locator("#steer select").select_option("push")
    expect(page.locator(".goal")).to_contain_text("crate")
    counts(page).to_contain_text("0 steps")


def test_a_recording_outlasts_a_reload_and_other_tabs(visit, server, monkeypatch):
    monkeypatch.setattr("brainyard.web.board.steering._MAX_UNPLAYED", 1)
    page, questions = walked(visit, 2), []
    other = visit("steer")
    for scene in ("push", "soccer", "gridworld", "forager", "hallway"):
        status(other).to_have_text("Paused")
        other.locator("#steer select").select_option(scene)
    page.on("dialog", lambda dialog: (questions.append(dialog.type), dialog.accept()))
    page.reload()
    counts(page).to_contain_text("2 steps")
    assert len(saved(page, server)) == 2 and questions == ["beforeunload"]


def test_saving_twice_at_once_saves_once_and_shows_where(visit, server):
    page = walked(visit, 1)
    with page.expect_request("**/steer/save") as sent:
        button(page, "Save demonstrations").dblclick()
    counts(page).to_contain_text("0 steps")
    path = server.results / "demos/Hallway.demo"
    expect(page.locator("#steer code")).to_contain_text(str(path))
    expect(page.locator("#steer .problem")).to_have_count(0)
    assert page.request.post(sent.value.url, data=sent.value.post_data_json).json()["path"] == str(path)
    assert [*path.parent.iterdir()] == [path]


def test_a_save_that_fails_keeps_the_recording(visit, server):
    page = walked(visit, 2)
    (server.results / "demos").touch()
    button(page, "Save demonstrations").click()
    expect(page.locator("#steer .problem")).to_contain_text("demos")
    (server.results / "demos").unlink()
    assert len(saved(page, server)) == 2


def test_after_a_restart_a_button_starts_another_recording(visit, server):
    page = walked(visit, 2)
    server.restart()
    button(page, "Start").click()
    expect(page.locator("#steer .problem")).to_contain_text("Start another")
    button(page, "Start another").click()
    button(page, "Start").click()
    page.keyboard.press("ArrowRight")
    counts(page).to_contain_text("1 step,")
    button(page, "Pause").click()
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto("about:blank")
    server.restart()
    page.goto(f"{server.address}/#steer")
    expect(page.locator("#steer .problem")).to_contain_text("no longer has")


def our_turn(page, stones):
    expect(page.locator('.board[data-state="ours"] .cell:not([data-owner="0"])')).to_have_count(stones)
    status(page).to_have_text("Your move")
    page.wait_for_selector('.board[data-state="ours"]')


def owners(page):
    return page.locator(".cell").evaluate_all("cells => cells.map((cell) => Number(cell.dataset.owner))")


def playing(visit, game):
    page = visit("play")
    page.get_by_label("Simulations").select_option("20")
    page.get_by_label("Game").select_option(game)
    page.wait_for_selector('.board[data-state="ours"]')
    return page


def test_a_game_outlasts_a_reload_and_the_server(visit, server):
    page = playing(visit, "tic-tac-toe")
    page.get_by_label("You move").select_option("second")
    our_turn(page, 1)
    before = owners(page)
    page.reload()
    our_turn(page, 1)
    assert owners(page) == before
    expect(page.get_by_label("Simulations")).to_have_value("20")

    expect(page.locator(".thought")).to_contain_text("for you")
    page.context.set_offline(True)
    page.locator('.cell[data-owner="0"]').first.click()
    status(page).to_contain_text("does not answer")
    server.restart()
    page.context.set_offline(False)
    our_turn(page, 3)
    assert owners(page)[before.index(0)] == 2


def test_a_change_of_game_shows_that_it_is_loading(visit):
    page, held = playing(visit, "tic-tac-toe"), []
    page.route("**/api/position", lambda route: held.append(route))
    with page.expect_request("**/api/position"):
        page.get_by_label("Game").select_option("connect-four")
    status(page).to_have_text("Setting up…")
    status(page).to_have_attribute("aria-busy", "true")
    assert not owners(page)
    for _ in until(lambda: held):
        page.wait_for_timeout(20)
    held[0].continue_()
    status(page).to_have_attribute("aria-busy", "false")
    assert page.locator(".coordinate").all_text_contents() == [*"0123456"]


def test_the_keyboard_plays_a_named_cell_and_the_winning_line_is_marked(visit):
    page = playing(visit, "tic-tac-toe")
    assert page.locator(".coordinate").all_text_contents() == [*"abc321"]
    page.get_by_label("Show the search").uncheck()
    replies = iter([1, 2])
    page.route("**/api/think", lambda route: route.fulfill(json={"action": next(replies), "pinned": None}))
    page.get_by_label("Game").press("Shift+Tab")
    moves = [([], "b2"), (["Up", "Up", "Left"], "a3"), (["Down", "Right"] * 2, "c1")]
    for number, (arrows, name) in enumerate(moves):
        our_turn(page, 2 * number)
        for arrow in arrows:
            page.keyboard.press(f"Arrow{arrow}")
        expect(page.locator(".board:focus-visible .cursor")).to_have_attribute("aria-label", f"{name}, empty")
        page.keyboard.press("Enter")
    status(page).to_have_text("You win")
    marked = page.locator(".cell:has(.winning)").evaluate_all("cells => cells.map((x) => x.dataset.cell)")
    assert marked == [*"048"]


def test_the_opponent_is_the_model_that_the_page_names(visit, server):
    tiny = {"hyperparameters": {"simulations": 4}, "network_settings": {"hidden_units": 16, "num_layers": 1}}
    settings = {"eval_interval": 0, "num_envs": 2, "progress": False, "results_dir": "elsewhere", **tiny}
    early = brainyard.train("tic-tac-toe", max_steps=1, run_id="early", **settings).run_dir
    late = brainyard.train("tic-tac-toe", max_steps=10, run_id="late", **settings).run_dir
    first, second = (brainyard.load(run / "tic-tac-toe.onnx").info.step for run in (early, late))
    assert first < second
    shutil.copytree(late, server.results / "spare")
    run = shutil.copytree(late, server.results / "rival")
    shutil.copy(early / "tic-tac-toe.onnx", run / "tic-tac-toe-best.onnx")

    page = playing(visit, "tic-tac-toe")
    page.get_by_label("Opponent").select_option("rival")
    page.get_by_label("Follow the run").check()
    thought = expect(page.locator(".thought h3"))
    thought.to_have_text(f"The latest model, from step {second}")
    page.get_by_label("Follow the run").uncheck()
    thought.to_have_text(f"The best model, from step {first}")

    shutil.copy(late / "tic-tac-toe.onnx", run / "tic-tac-toe-best.onnx")
    page.reload()
    thought.to_have_text(f"The best model, from step {first}")
    server.restart()
    page.locator('[data-cell="4"]').click()
    expect(page.locator("#play p.problem")).to_contain_text(f"against the run's best, from step {second}")
    our_turn(page, 2)

    shutil.rmtree(run)
    status(page).to_contain_text("The run rival is gone")
    expect(page.get_by_label("Opponent")).to_have_value("rival")
    page.get_by_label("Opponent").select_option("spare")
    our_turn(page, 0)


def test_a_move_that_failed_is_tried_again_when_the_run_changes(visit, server):
    run = shutil.copytree(FORMATS / "version-1/muzero", server.results / "rival")
    model = (run / "tic-tac-toe-best.onnx").rename("later.onnx")
    page = visit("play")
    status(page).to_contain_text("rival has no best model")
    model.rename(run / "tic-tac-toe-best.onnx")
    (run / "run_logs/metrics.jsonl").touch()  # as the record that announces it would
    our_turn(page, 0)

    away = run.rename("away")
    status(page).to_contain_text("The run rival is gone")
    away.rename(run)
    our_turn(page, 0)


def test_in_a_card_game_the_page_is_sent_only_its_own_card(visit):
    page, answers = visit("play", **PHONE), []
    page.on("response", lambda answer: answer.url.endswith("/position") and answers.append(answer))
    page.get_by_label("Game", exact=False).first.select_option("leduc-poker")
    table = expect(page.locator(".board pre"))
    table.to_contain_text(
        re.compile("Player 0 has a (jack|queen|king).*Player 1 has a hidden card", re.DOTALL)
    )
    for _ in range(4):
        expect(page.locator(".board")).not_to_have_attribute("data-state", "waiting")
        if button(page, "call").count():
            button(page, "call").click()
    status(page).to_have_text(re.compile(r"You (win|lose) \d+|A draw"))
    positions = [
        each for each in (answer.json() for answer in answers) if "text" in each and not each["outcome"]
    ]
    assert len(positions) > 2 and all("Player 1 has a hidden card" in each["text"] for each in positions)


def test_2048_is_played_by_the_arrows_and_a_move_can_be_undone(visit):
    page = visit("play")
    page.get_by_label("Game", exact=False).first.select_option("2048")
    expect(page.locator(".board pre")).to_contain_text("Score 0")
    before, way = page.locator(".board pre").inner_text(), page.locator(".board .move").first.inner_text()
    page.locator(".board").press(f"Arrow{way.title()}")
    expect(page.locator(".board pre")).not_to_have_text(before)
    button(page, "Undo").click()
    expect(page.locator(".board pre")).to_have_text(before)
