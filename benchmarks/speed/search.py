"""Simulations per second: against mctx, against the network alone, and with many concurrent players."""

import asyncio
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import mctx
import numpy as np

import brainyard
from benchmarks.common.harness import print_header, print_machine, print_row, train
from brainyard.brains.search_info import SearchInfo
from brainyard.brains.searching.networks import SearchNetworks
from brainyard.core.system.machine import usable_cores
from brainyard.nets.onnx.planner import PlannerExport
from brainyard.nets.planner import Planner, Support
from brainyard.search.search import Search
from brainyard.search.settings import SearchSettings
from brainyard.search.worlds import Positions

FEATURES, ACTIONS, DISCOUNT = 16, 7, 0.99
ROUNDS, PLAYERS = 7, 64


def small_network():
    """MuZero's default for a small task, with heads scaled up so that trees grow deep, as trained ones do."""
    shape = brainyard.NetworkSettings(hidden_units=64, num_layers=2, activation="relu")
    rng = np.random.default_rng(0)
    planner = Planner.create((FEATURES, ACTIONS, 1), Support(1, 1.0), shape, rng, learns_rules=True)
    planner.prediction.head.weight[:, :ACTIONS] *= 200
    planner.prediction.head.weight[:, ACTIONS:] *= 50
    planner.dynamics.head.weight[:] *= 10
    info = SearchInfo(PlannerExport(planner, None).search_networks(), ACTIONS, 1, False, {})
    return planner, SearchNetworks(info)


def peer_search(planner, features, simulations):
    def step(planner, _key, actions, hidden):
        hidden, _, rewards = planner.dynamics(hidden, jax.nn.one_hot(actions, ACTIONS))
        logits, values = planner.prediction(hidden)
        rewards, values = jnp.clip(rewards[:, 0], -1, 1), jnp.clip(values[:, 0], -1, 1)
        return mctx.RecurrentFnOutput(
            reward=rewards, discount=jnp.full_like(rewards, DISCOUNT), prior_logits=logits, value=values
        ), hidden

    @jax.jit
    def search(planner, features):
        hidden = planner.represent(features)
        logits, values = planner.prediction(hidden)
        root = mctx.RootFnOutput(prior_logits=logits, value=jnp.clip(values[:, 0], -1, 1), embedding=hidden)
        found = mctx.muzero_policy(
            planner, jax.random.key(0), root, step, simulations, dirichlet_fraction=0.0
        )
        return found.action_weights

    planner, features = jax.device_put((planner, features))
    return lambda: np.asarray(search(planner, features))


def network_alone(networks, features, calls, threads):
    def run(rows):
        hidden = networks.represent(rows)
        actions = np.arange(len(rows)) % ACTIONS
        for _ in range(calls):
            networks.imagine(hidden, actions)

    def on_threads():
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(run, np.array_split(features, threads)))

    return on_threads if threads > 1 else lambda: run(features)


def median_seconds(contenders, least=0.25):
    """They take turns, so that a drifting machine treats all alike."""
    times = {name: [] for name in contenders}
    for turn in range(ROUNDS + 1):
        for name, run in contenders.items():
            started, runs = time.perf_counter(), 0
            while not runs or time.perf_counter() - started < least:
                run()
                runs += 1
            times[name] += [(time.perf_counter() - started) / runs] * (turn > 0)  # the first one compiles
    return {name: statistics.median(each) for name, each in times.items()}


def compare(planner, networks, trees, simulations, leaves):
    rng = np.random.default_rng(0)
    features = rng.standard_normal((trees, FEATURES), np.float32)
    positions = Positions(features, np.ones((trees, ACTIONS), bool), np.zeros(trees, np.int64))
    settings = SearchSettings(simulations, discount=DISCOUNT, leaves_per_call=leaves)
    search, peer = (
        Search(lambda: networks.world(None), settings, rng),
        peer_search(planner, features, simulations),
    )
    contenders = {"ours": lambda: search.run(positions), "mctx": peer}
    for threads in {1, usable_cores()} if trees > 1 else ():
        contenders[threads] = network_alone(networks, features, simulations, threads)
    rates = {name: trees * simulations / each for name, each in median_seconds(contenders).items()}
    ours, theirs = rates.pop("ours"), rates.pop("mctx")
    overlap = np.minimum(search.run(positions).policy, peer()).sum(axis=1).mean()
    limit = [f"{max(rates.values()):,.0f}", f"{ours / max(rates.values()):.0%}"] if rates else ["", ""]
    print_row(
        trees, simulations, leaves, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}x", *limit,
        f"{overlap:.1%}",
    )  # fmt: skip


def concurrent_players(model, simulations, batch_size, use_threads, **search):
    """One run is four moves by each player, each in a position of its own."""
    evaluators = brainyard.Evaluators(model, batch_size=batch_size)
    factory = brainyard.PlayerFactory(evaluators, simulations, **search)
    start, rng = brainyard.new_board("connect-four"), np.random.default_rng(0)

    def boards():
        states = start.rules.play_randomly(start.rules.start(4), np.full(4, 10), rng)
        return [brainyard.Board(start.rules, state) for state in states]

    async def in_turn(own):
        return [await factory.player().play(board) for board in own]

    async def gathered(all_boards):
        await asyncio.gather(*map(in_turn, all_boards))

    # Fresh positions for every run, or the cache would answer them all.
    supply = iter([[boards() for _ in range(PLAYERS)] for _ in range(ROUNDS + 1)])

    def run():
        if not use_threads:
            return asyncio.run(gathered(next(supply)))
        with ThreadPoolExecutor(PLAYERS) as pool:
            return list(pool.map(lambda own: [factory.player().choose(board) for board in own], next(supply)))

    return run


def compare_players(folder, algo, simulations):
    result = train("connect-four", folder, "--algo", algo, "--max-opts", 3, "--set", "eval_interval=0")[0]
    model = result["behaviors"]["connect-four"]["best_model"]
    contenders = {
        "threads": concurrent_players(model, simulations, PLAYERS, True),
        "asyncio": concurrent_players(model, simulations, PLAYERS, False),
        "alone": concurrent_players(model, simulations, 1, True),
    }
    seconds = median_seconds(contenders, least=0)
    cells = [f"{4 * PLAYERS * simulations / each:,.0f}" for each in seconds.values()]
    ratios = [f"{seconds['alone'] / seconds[name]:.1f}x" for name in ("threads", "asyncio")]
    print_row(algo, simulations, *cells, ", ".join(ratios))


if __name__ == "__main__":
    print_machine("mctx", "numba", "onnxruntime")
    print_header(
        "Trees", "Simulations", "Leaves per call", "Brainyard", "mctx", "Faster", "Network alone", "Share",
        "Visits in common",
    )  # fmt: skip
    networks = small_network()
    for case in ((256, 32, 1), (256, 200, 1), (1, 800, 16)):
        compare(*networks, *case)
    print()
    print_header("Model", "Simulations", "Batched, threads", "Batched, asyncio", "Unbatched", "Faster")
    with tempfile.TemporaryDirectory() as folder:
        for case in (("alphazero", 32), ("alphazero", 200), ("muzero", 32), ("muzero", 200)):
            compare_players(folder, *case)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"\nPeak memory, with mctx in the same process: {peak / 1e6:,.0f} MB")
