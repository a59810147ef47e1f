import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from board_games import untrained_model, write_model
from deadlines import DEADLINE, until, wait_until

from brainyard import Board, BrainyardError, Evaluators, InputError, PlayerFactory, new_board
from brainyard.brains.batcher import Batcher
from brainyard.brains.searching.networks import SearchNetworks
from brainyard.core.system.files import write_atomically
from brainyard.search.worlds import RealGame


class Gate:
    """Work that waits to be let through."""

    def __init__(self):
        self.is_open, self.batches = threading.Event(), []

    def __call__(self, requests):
        self.batches.append(list(requests))
        assert self.is_open.wait(20)
        return [100 // request for request in requests]


@pytest.fixture
def held():
    """A batcher whose thread is stuck on its first request."""
    batcher, gate = Batcher("test", batch_size=4, flush_seconds=0.001, max_queued=6), Gate()
    first = batcher.submit(gate, 1)
    wait_until(lambda: gate.batches)
    yield batcher, gate, first
    gate.is_open.set()
    batcher.close()


def test_requests_are_answered_in_order_in_batches_of_up_to_batch_size(held):
    batcher, gate, _ = held
    futures = [batcher.submit(gate, request) for request in range(2, 8)]
    gate.is_open.set()
    assert [future.result(20) for future in futures] == [50, 33, 25, 20, 16, 14]
    assert gate.batches == [[1], [2, 3, 4, 5], [6, 7]]


def test_a_lone_caller_never_waits_for_the_flush():
    batcher = Batcher("test", batch_size=64, flush_seconds=60, max_queued=64)
    assert [batcher.submit(list, request).result(20) for request in range(5)] == [0, 1, 2, 3, 4]
    batcher.close()


def test_a_full_queue_holds_threads_back_but_not_the_event_loop(held):
    batcher, gate, _ = held

    async def ask_many():
        asked = asyncio.gather(*(batcher.ask(gate, request) for request in range(1, 11)))
        await asyncio.sleep(0.05)
        assert len(batcher._queue) == 6
        gate.is_open.set()
        return await asked

    assert asyncio.run(ask_many()) == [100 // request for request in range(1, 11)]


def test_a_failure_reaches_every_caller_of_its_batch_and_no_other(held):
    batcher, gate, _ = held
    futures = [batcher.submit(gate, request) for request in (2, 0, 4, 5, 10)]
    gate.is_open.set()
    assert [type(future.exception(20)) for future in futures[:4]] == [ZeroDivisionError] * 4
    assert futures[4].result(20) == 10


def test_a_cancelled_request_is_skipped(held):
    batcher, gate, _ = held
    cancelled, kept = batcher.submit(gate, 0), batcher.submit(gate, 2)
    assert cancelled.cancel()
    gate.is_open.set()
    assert kept.result(20) == 50


def test_closing_leaves_no_thread_and_no_caller_hanging(held):
    batcher, gate, first = held
    queued = [batcher.submit(gate, 2) for _ in range(6)]
    with ThreadPoolExecutor(2) as pool:
        blocked = pool.submit(batcher.submit, gate, 2)
        closing = pool.submit(batcher.close)
        assert all(isinstance(each.exception(20), BrainyardError) for each in (*queued, blocked))
        gate.is_open.set()
        closing.result(20)
    assert first.result(0) == 100
    assert "brainyard test" not in [thread.name for thread in threading.enumerate()]


def test_the_three_queues_answer_as_the_networks_do_also_in_a_clone_of_an_unstarted_set():
    threads = threading.active_count()
    original = Evaluators(write_model(algo="muzero"))
    clone = original.clone()
    assert threading.active_count() <= threads
    original.close()
    direct, features = original.generations.current().networks, np.random.default_rng(0).random((9, 27), "f4")
    with clone:
        networks = clone.networks()
        hidden = [each.result(DEADLINE) for each in [*map(networks.representation, features)]]
        moved = [each.result(DEADLINE) for each in [*map(networks.dynamics, hidden, range(9))]]
        judged = [each.result(DEADLINE) for each in [*map(networks.prediction, hidden)]]
        with pytest.raises(InputError, match="should have 32 numbers"):
            networks.prediction([1, 2])
    assert clone.generations.current().networks is direct
    wanted = [
        *direct.imagine(direct.represent(features), np.arange(9))[:3],
        *direct.predict(np.array(hidden)),
    ]
    for ours, theirs in zip([*zip(*moved, strict=True), *zip(*judged, strict=True)], wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_players_on_threads_and_in_asyncio_share_batches_and_find_the_win():
    board = new_board("tic-tac-toe").after([4, 1, 0, 2])
    with Evaluators(write_model()) as evaluators:
        factory = PlayerFactory(evaluators, 40)

        async def crowd():
            return await asyncio.gather(*(factory.player(0).play(board) for _ in range(64)))

        assert asyncio.run(crowd()) == [8] * 64
        assert evaluators.queues["search"].batches < 10
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(lambda _: factory.player().choose(board), range(16))) == [8] * 16
        player = factory.player(0)
        player.choose(board)
        assert (player.stats.value, player.stats.visits.sum(), player.stats.principal_line) == (1, 40, (8,))
        for wrong, text in ((board.play(3), "seat 1's turn"), (board.play(8), "over")):
            with pytest.raises(InputError, match=text):
                player.choose(wrong)
        with pytest.raises(InputError, match="does not fit"):
            player.choose(new_board("connect-four"))
        assert "simulations         40" in str(factory)
        with pytest.raises(InputError, match="Did you mean 'c_puct'"):
            PlayerFactory(evaluators, cpuct=2)


def test_a_player_goes_on_from_its_last_tree(monkeypatch):
    start, played = new_board("connect-four"), []
    advance = RealGame.advance
    monkeypatch.setattr(RealGame, "advance", lambda *given: played.append(len(given[1])) or advance(*given))
    with Evaluators(write_model("model.onnx", "connect-four")) as evaluators:
        player = PlayerFactory(evaluators, 300, leaves_per_call=1).player()
        move = player.choose(start)
        kept, before = player.stats.visits[move], sum(played)
        player.choose(start.play(move))
    assert kept > 20
    assert sum(played) - before <= 301 - kept
    assert player.stats.visits.sum() == 300


@pytest.mark.long
def test_rewriting_the_model_during_a_match_drops_no_request_and_never_mixes_generations(monkeypatch):
    monkeypatch.setattr("brainyard.brains.watcher.SECONDS_BETWEEN_LOOKS", 0)
    models = [untrained_model("connect-four", "muzero", seed) for seed in range(3)]
    start, path, answers = new_board("connect-four"), write_model("model.onnx", "connect-four", "muzero"), []
    is_over = threading.Event()

    def rewrite():
        for number in range(10**6):
            with suppress(OSError):  # Windows refuses while the file is being read
                if number % 4 == 3:
                    path.write_bytes(models[0][:999])
                else:
                    write_atomically(path, models[number % 4], is_patient=False)
            if is_over.wait(0.003):
                return

    def play_game(seed):
        board, player = start.after([seed % 7, seed // 7 % 7]), factory.player()
        while board.outcome is None:
            move = player.choose(board)
            answers.append((board, player.stats, player.generation))
            board = board.play(move)

    with Evaluators(path, watch_models=True, batch_size=16) as evaluators, ThreadPoolExecutor(65) as pool:
        factory = PlayerFactory(evaluators, 12)
        writer = pool.submit(rewrite)
        try:
            for _ in until(lambda: len({generation for *_, generation in answers}) > 2):
                list(pool.map(play_game, range(64), timeout=DEADLINE))
        finally:
            is_over.set()
        writer.result(DEADLINE)
    assert evaluators.queues["search"].requests == len(answers) > 64 * 4

    # Each answer must be what one of the files gives by itself, and the same file throughout a generation.
    sources = [set() for _ in answers]
    for number, model in enumerate(models):
        path.write_bytes(model)
        with Evaluators(path) as alone:
            steady = PlayerFactory(alone, 12)
            for found, (board, stats, _) in zip(sources, answers, strict=True):
                (player := steady.player()).choose(board)
                pairs = ((stats.q_values, player.stats.q_values), (stats.priors, player.stats.priors))
                if all(np.allclose(a, b, atol=1e-5, equal_nan=True) for a, b in pairs):
                    found.add(number)
    assert {len(found) for found in sources} == {1}
    by_generation = {(generation, *found) for (_, _, generation), found in zip(answers, sources, strict=True)}
    assert len(by_generation) == len(dict(by_generation)) > 2
    assert len({source for _, source in by_generation}) > 1


def test_a_model_of_another_game_does_not_replace_a_watched_one(monkeypatch, caplog):
    monkeypatch.setattr("brainyard.brains.watcher.SECONDS_BETWEEN_LOOKS", 0)
    with Evaluators(write_model(), watch_models=True) as watching, Evaluators("model.onnx") as fixed:
        write_model("model.onnx", "connect-four")
        assert watching.networks().generation == 0
        assert "does not fit" in caplog.text
        write_model(seed=1)
        assert (watching.networks().generation, fixed.networks().generation) == (1, 0)


@pytest.mark.parametrize(("algo", "network"), [("muzero", "imagine"), ("alphazero", "predict")])
def test_a_network_that_fails_in_mid_search_fails_its_players_and_then_recovers(monkeypatch, algo, network):
    working, calls, board = getattr(SearchNetworks, network), [], new_board("tic-tac-toe")
    with Evaluators(write_model(algo=algo)) as evaluators, ThreadPoolExecutor(8) as pool:
        (healthy := PlayerFactory(evaluators, 30).player()).choose(board)
        limit = 3

        def failing(*given):
            calls.append(1)
            return working(*given) if len(calls) < limit else 1 / 0

        monkeypatch.setattr(SearchNetworks, network, failing)
        factory = PlayerFactory(evaluators, 30)
        asked = [pool.submit(factory.player().choose, board) for _ in range(8)]
        assert [type(each.exception(20)) for each in asked] == [ZeroDivisionError] * 8
        limit = np.inf
        (player := factory.player()).choose(board)
    np.testing.assert_array_equal(player.stats.visits, healthy.stats.visits)


def test_a_tree_is_not_reused_for_another_position():
    start = new_board("tic-tac-toe")
    with Evaluators(write_model()) as evaluators:
        player = PlayerFactory(evaluators, 30).player()
        taken = Board(start.rules, start.play(player.choose(start)).state)
        assert player.choose(taken) in taken.legal_moves


@pytest.mark.parametrize("algo", ["alphazero", "muzero"])
def test_a_shipped_game_searches_without_the_training_packages(algo):
    code = f"""
import sys, brainyard
with brainyard.Evaluators({str(write_model(algo=algo))!r}) as evaluators:
    brainyard.PlayerFactory(evaluators, 20).player().choose(brainyard.new_board("tic-tac-toe"))
print(sorted(sys.modules.keys() & {{"jax", "onnx", "pydantic", "gymnasium"}}))
"""
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=DEADLINE).stdout
        == "[]\n"
    )
