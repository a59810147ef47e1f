import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import browser
import numpy as np
import pytest
from browser import serving
from deadlines import DEADLINE, until, wait_until
from hypothesis import given, strategies as st
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect
from worlds import vector_spec
from zoo import model_of

import brainyard
from brainyard import PPO, InputError, NetworkSettings, Steps
from brainyard.brains.model_info import ModelInfo
from brainyard.core.system.files import write_atomically
from brainyard.runs.best_file import stamped
from brainyard.web.server.access import Access
from brainyard.web.server.app import ModelServer
from brainyard.web.server.decider import Decider
from brainyard.web.server.forms import parse_question

SPEC = vector_spec(continuous_size=2, discrete_branches=(3,))
TOKEN = "0123456789abcdef"


def model(step, spec=SPEC, **network):
    learner = PPO(spec, network=NetworkSettings(**network), seed=step)
    return stamped(learner.export(), ModelInfo("Walker", spec, step))


@contextmanager
def served(data, token=None, origins=(), max_rate=1e6):
    write_atomically(Path("model.onnx"), data)
    access = Access(token, origins, max_rate)
    with serving(ModelServer(Decider(Path("model.onnx")), access, 64).app) as url:
        yield url.removeprefix("http://").rstrip("/")


def ask(address, path, body=None, **headers):
    connection = HTTPConnection(address, timeout=DEADLINE)
    body = json.dumps(body) if isinstance(body, dict) else body
    connection.request("GET" if body is None else "POST", path, body, headers)
    response = connection.getresponse()
    text = response.read().decode()
    connection.close()
    return response.status, json.loads(text) if text.startswith("{") else text


def question(observation=(0, 0, 0), **agent):
    return {"agents": [{"observations": [list(observation)], **agent}]}


def test_concurrent_clients_get_their_own_answers_through_swaps(monkeypatch):
    arrived, checked, decide = [], Decider.checked, Decider.decide

    def decide_once_others_wait(*arguments):
        wait_until(lambda: len(arrived) >= 4)
        return decide(*arguments)

    monkeypatch.setattr(Decider, "checked", lambda *arguments: arrived.append(1) or checked(*arguments))
    monkeypatch.setattr(Decider, "decide", decide_once_others_wait)
    models = {step: model(step) for step in range(3)}
    brains = {step: brainyard.OnnxBrain(data) for step, data in models.items()}

    def client(number):
        rng, step = np.random.default_rng(number), 0
        for _ in until(lambda: step >= 2):  # noqa: B023
            seen, mask = rng.normal(size=3), np.arange(3) != number % 3
            status, answer = ask(address, "/decide", question(seen, id=number, action_mask=mask.tolist()))
            assert status == 200
            step, (action,) = answer["step"], answer["actions"]
            expected = brains[step].decide(Steps([0], [[seen]], action_masks=[mask]))
            assert action["continuous"] == pytest.approx(expected.continuous[0], abs=1e-6)
            assert (action["id"], action["discrete"]) == (number, expected.discrete[0].tolist())

    def swap(data, health):
        write_atomically(Path("model.onnx"), data)
        wait_until(lambda: ask(address, "/health")[1] == health)

    with served(models[0]) as address, ThreadPoolExecutor(12) as pool:
        clients = [pool.submit(client, number) for number in range(12)]
        swap(b"half a file", {"status": "stale", "generation": 1})
        swap(models[1], {"status": "ok", "generation": 2})
        swap(model(9, vector_spec(4)), {"status": "stale", "generation": 2})
        swap(models[2], {"status": "ok", "generation": 3})
        for each in clients:
            each.result(DEADLINE)
        metrics = dict(line.rsplit(" ", 1) for line in ask(address, "/metrics")[1].splitlines())
    assert float(metrics["brainyard_batches"]) < float(metrics["brainyard_decisions_total"])


def test_each_agent_of_each_client_has_its_own_memory():
    data = model(0, memory={"memory_size": 8})
    seen, brain = np.random.default_rng(0).normal(size=(3, 3)), brainyard.OnnxBrain(data)
    expected = [pytest.approx(brain.decide(Steps([0], [[row]])).continuous[0], abs=1e-7) for row in seen]
    with served(data) as address, connect(f"ws://{address}/ws") as one, connect(f"ws://{address}/ws") as two:

        def over(socket, step, **agent):
            socket.send(json.dumps(question(seen[step], **agent)))
            return json.loads(socket.recv(DEADLINE))

        for step in range(3):
            answers = [over(one, step, id=1), over(one, step, id="1"), over(two, step, id=1)]
            answers += [ask(address, "/decide", {**question(seen[step], id=1), "client": x})[1] for x in "ab"]
            assert [each["actions"][0]["continuous"] for each in answers] == [expected[step]] * 5
        assert over(one, 0, id=1, reset=True)["actions"][0]["continuous"] == expected[0]
        assert over(two, 0, id=1)["actions"][0]["continuous"] != expected[0]
        assert over(one, 0) == {"error": "This model has memory. Give each agent its own id.", "status": 400}


def test_bad_requests_get_a_4xx_and_the_description_is_right():
    bad = [
        "{", "[]", "[" * 100_000, b"\xff", {"agents": []}, {"agent": 1}, question((0, 0)), question("abc"),
        question((0, 0, None)), question((0, 0, [0])), question((0, 0, 1e39)), question((0, 0, float("nan"))),
        question((0, 0, 10**40)), question(action_mask=[False] * 3), question(action_mask=[True]),
        question(moves=[1]), {"agents": question()["agents"] * 1025},
    ]  # fmt: skip
    with served(model(0)) as address:
        assert [ask(address, "/decide", body)[0] for body in bad] == [400] * len(bad)
        assert ask(address, "/decide", "", **{"Content-Length": str(2**30)})[0] == 413
        api = ask(address, "/openapi.json")[1]
        example = api["paths"]["/decide"]["post"]["requestBody"]["content"]["application/json"]["example"]
        assert list(ask(address, "/decide", example)[1]) == api["components"]["schemas"]["Answer"]["required"]
        assert all(ask(address, path)[0] == 200 for path in api["paths"] if path != "/decide")


@pytest.fixture(scope="module")
def decider(tmp_path_factory):
    (path := tmp_path_factory.mktemp("served") / "model.onnx").write_bytes(model(0))
    return Decider(path)


VALUES = st.recursive(st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=2), st.lists)
FIELDS = st.sampled_from(["id", "observations", "action_mask", "reset", "moves"])


@given(st.dictionaries(FIELDS, VALUES | st.lists(st.lists(st.floats(), min_size=3, max_size=3), max_size=1)))
def test_a_request_that_passes_its_check_cannot_fail_its_batch(decider, fields):
    try:
        asked = decider.checked(parse_question(json.dumps(question(**fields))))
    except InputError:
        return
    good = decider.checked(parse_question(json.dumps(question())))
    assert len(decider.decide([asked, good])[1]["actions"]) == 1


def test_who_may_ask():
    data, page = model(0), {"Origin": "http://localhost:8000", "Sec-Fetch-Site": "same-site"}
    with served(data, origins=["http://localhost:8000"]) as address:
        foreign = (
            {"Origin": "http://example.test"},
            {"Host": "example.test"},
            {**page, "Host": "example.test"},
        )
        assert [ask(address, "/decide", question(), **each)[0] for each in (*foreign, page)] == [403] * 3 + [
            200
        ]
        with pytest.raises(InvalidStatus), connect(f"ws://{address}/ws", origin="http://example.test"):
            pass
    with served(data, token=TOKEN) as address:
        for path, body in (("/decide", question()), ("/model", None), ("/metrics", None)):
            tried = [ask(address, path, body, Authorization=f"Bearer {each}")[0] for each in ("", "é", TOKEN)]
            assert tried == [401, 401, 200]
        with pytest.raises(InvalidStatus), connect(f"ws://{address}/ws"):
            pass
        with connect(f"ws://{address}/ws?token={TOKEN}") as socket:
            socket.send(json.dumps(question()))
            assert "actions" in socket.recv(DEADLINE)
    with served(data, max_rate=0.01) as address:
        assert [ask(address, "/decide", question())[0] for _ in range(2)] == [200, 429]


def test_a_board_games_model_searches_from_the_moves():
    path = brainyard.train("tic-tac-toe", max_steps=1, num_envs=2, eval_interval=0, progress=False).best_model
    with pytest.raises(InputError, match="--game"):
        Decider(path)
    decider = Decider(path, brainyard.new_board("tic-tac-toe").rules, simulations=100)

    def asked(*lines):
        return decider.checked(parse_question(json.dumps({"agents": [{"moves": each} for each in lines]})))

    answers = decider.decide([asked([0, 3, 1, 4]), asked([0, 3, 1, 4, 8], [0, 4, 3])])
    assert [[each["discrete"] for each in answer["actions"]] for answer in answers] == [[[2]], [[5], [6]]]
    for line, words in (([0, 0], "agents.0.moves"), ([0, 3, 1, 4, 2], "over")):
        with pytest.raises(InputError, match=words):
            asked(line)


def test_a_card_games_deal_is_among_its_moves():
    Path("cards.onnx").write_bytes(model_of("mmd").data)
    decider = Decider(Path("cards.onnx"), (board := brainyard.new_board("leduc-poker")).rules)

    def asked(moves):
        return decider.checked(parse_question(json.dumps({"agents": [{"moves": moves}] * 50})))

    (answer,) = decider.decide([asked([0, 3])])
    assert {each["discrete"][0] for each in answer["actions"]} == {*board.after([0, 3]).legal_moves}
    with pytest.raises(InputError, match="chance is to move"):
        asked([0])


@pytest.mark.parametrize(
    ("flag", "words"),
    [("--host=0.0.0.0", "needs a token"), ("--token=short", "16"), ("--allow-origin=*", "without a path")],
)
def test_unsafe_flags_are_refused(flag, words, command):
    outcome = command("serve", "model.onnx", flag)
    assert outcome.status == 2 and words in outcome.err


def test_brains_without_a_seed_sample_apart():
    data, steps = model(0), Steps([0], [[[0, 0, 0]]])
    brains = [
        brainyard.OnnxBrain(data, deterministic=False, seed=seed) for seed in (2**63, 2**63, None, None)
    ]
    assert len({brain.decide(steps).continuous.tobytes() for brain in brains}) == 3


@pytest.mark.long
def test_a_silent_client_is_dropped_and_a_quiet_socket_is_not(monkeypatch):
    # The first requests must fit into this, on a busy machine too.
    monkeypatch.setattr("brainyard.web.connections.SECONDS_TO_ASK", 3)
    monkeypatch.setattr(browser, "server_for", partial(browser.server_for, timeout_keep_alive=3))
    half_a_request = b"POST /decide HTTP/1.1\r\nHo"
    with served(model(0)) as address, connect(f"ws://{address}/ws") as quiet:
        (returning := HTTPConnection(address, timeout=DEADLINE)).request("GET", "/health")
        assert json.load(returning.getresponse())["status"] == "ok"
        returning.sock.sendall(half_a_request)  # which stops uvicorn's own clock
        for said in (b"", half_a_request):
            with socket.create_connection(address.split(":"), timeout=DEADLINE) as client:
                client.sendall(said)
                assert client.recv(1) == b""
        with returning.sock:
            assert returning.sock.recv(1) == b""
        quiet.send(json.dumps(question()))
        assert "actions" in json.loads(quiet.recv(DEADLINE))
