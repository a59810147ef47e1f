"""Training in real Godot: beside the godot-rl package, our addon's two forms, and the examples."""

import argparse
import shlex
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import toolchains
from godot_projects import EXAMPLES, PROBE, copy_of, export_game, give_brain, totals_in

import brainyard
from benchmarks.common import peer_godot
from benchmarks.common.harness import (
    BRAINYARD,
    print_header,
    print_machine,
    print_row,
    run_json,
    train,
    until_score,
)
from brainyard.core.scores import Score
from brainyard.core.system.machine import usable_cores

SEEDS, PEER_SECONDS, EPISODES = 3, 400, 320


def peer_python():
    def install(folder):
        toolchains.run(sys.executable, "-m", "venv", folder)
        toolchains.run(folder / "bin/python", "-m", "pip", "install", "torch==2.13.0", "godot-rl==0.8.2")

    return toolchains.installed("godot-rl", install) / "bin/python"


def launcher(project, name, *flags):
    """godot-rl starts only what looks like an exported game."""
    command = shlex.join(map(str, [toolchains.godot(), "--path", project, *flags]))
    (path := project.parent / f"{name}.x86_64").write_text(f'#!/bin/sh\nexec {command} "$@" > /dev/null\n')
    path.chmod(0o755)
    return path


def peer(folder):
    project = copy_of(EXAMPLES / "coins", folder)
    goal = brainyard.evaluate("heuristic", target := f"godot:{project}", episodes=EPISODES).mean
    plain, fast = launcher(project, "plain"), launcher(project, "fast", "--fixed-fps", 60)

    def theirs(game, speedup, games, seed):
        arguments = game, fast, speedup, goal, PEER_SECONDS, seed, games
        return run_json([peer_python(), peer_godot.__file__, *arguments])[0]

    contenders = {
        "Brainyard": partial(until_score, target, goal, PEER_SECONDS),
        "godot-rl, --speedup=8": partial(theirs, plain, 8, 1),
        "godot-rl, our flags and number of games": partial(theirs, fast, 1, min(usable_cores(), 4)),
    }
    turns = [{name: run(seed) for name, run in contenders.items()} for seed in range(SEEDS)]
    seconds = {name: statistics.median(turn[name]["seconds"] for turn in turns) for name in contenders}
    print(f"The scripted player scores {goal:.1f}. A run with a + was stopped short of that.\n")
    print_header("Trainer", "Seconds", "By seed", "Median steps", "Brainyard is sooner by")
    for name in contenders:
        runs = [turn[name] for turn in turns]
        each = ", ".join(f"{run['seconds']:.0f}{'' if run['reached'] else '+'}" for run in runs)
        steps, ratio = statistics.median(run["steps"] for run in runs), seconds[name] / seconds["Brainyard"]
        print_row(name, f"{seconds[name]:.0f}", each, f"{steps:,}", f"{ratio:.1f}x" * (name != "Brainyard"))


def steps_per_second(env, seconds=2):
    batches, steps = env.reset(0), 0
    (name,) = env.specs
    actions, started = brainyard.RandomBrain(env.specs[name].actions, 0), time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        batches = env.step({name: actions.decide(each) for name, each in batches.items()})
        steps += sum(each.n_decisions for each in batches.values())
    return steps / elapsed


def exchange(folder):
    project, crowd = copy_of(PROBE, folder), ["--case=crowd"]
    with (
        brainyard.GodotEnv(project, arguments=crowd) as ours,
        brainyard.GodotEnv(project, arguments=crowd, as_json=True) as plain,
    ):
        turns = [(steps_per_second(ours), steps_per_second(plain)) for _ in range(5)]
    as_bytes, as_json = map(statistics.median, zip(*turns, strict=True))
    print_header("Agents", "Steps/s as bytes", "Steps/s as JSON", "Ratio")
    print_row(100, f"{as_bytes:,.0f}", f"{as_json:,.0f}", f"{as_bytes / as_json:.1f}x")


def examples(folder):
    def shown(score):
        return f"{score.mean:.2f} ± {(score.ci95[1] - score.ci95[0]) / 2:.2f}"

    print_header("Example", "Steps", "Scripted player", "`eval`", "The exported game")
    for name in ("coins", "gem_race"):
        project = copy_of(EXAMPLES / name, folder)
        result, _ = train(target := f"godot:{project}", folder / "results")
        (model,) = (each["best_model"] for each in result["behaviors"].values())
        scores = [
            brainyard.evaluate(player, target, episodes=EPISODES, seed=1) for player in ("heuristic", model)
        ]
        files = run_json(
            [*BRAINYARD, "export", model, "--to=gdscript", "--out", project / "brain", "--json"]
        )[0]["files"]
        give_brain(project, files[0], EPISODES)
        printed = toolchains.run(
            export_game(project, folder / f"{name}-game"), "--headless", "--fixed-fps", 60
        )
        print_row(
            name,
            f"{result['steps']:,}",
            *map(shown, [*scores, Score.of(totals_in(printed))]),
        )


def main():
    parts = {each.__name__: each for each in (peer, exchange, examples)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=list(parts))
    part = parts[parser.parse_args().part]
    print_machine()
    print(f"With Godot {toolchains.run(toolchains.godot(), '--version').strip()}.\n")
    with tempfile.TemporaryDirectory() as folder:
        part(Path(folder))


if __name__ == "__main__":
    main()
