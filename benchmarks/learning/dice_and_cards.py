"""Games with chance or secrets, each trained from nothing with the defaults for a fixed time."""

import argparse
import tempfile

import numpy as np
import pyspiel
from dice_games import DICE_FILE, faces_kept
from exact_pig import rolls_of, share_against_optimal
from peer_exploitability import openspiel_exploitability

import brainyard
from benchmarks import ROOT
from benchmarks.common.harness import BRAINYARD, print_header, print_machine, print_row, run_json, train
from brainyard.envs.game_vec_env import GameVecEnv
from brainyard.games.twenty48 import CELLS

GAMES = 200
SHARED_DIE = ROOT.parent / "shared" / "cases" / "keep_or_roll.py"
# Whether each has secrets. One has three players, and one simultaneous moves.
OTHERS = {"leduc_poker(players=3)": True, "goofspiel(num_cards=5)": True, "maedn": False}


def trained(folder, target, seconds, seed=0, *flags):
    result, _ = train(target, folder, "--max-time", seconds, "--seed", seed, *flags)
    (behavior,) = result["behaviors"].values()
    return behavior["best_model"], f"{result['steps']:,}"


def pig(folder, seconds, seeds):
    rules = brainyard.new_board("pig").rules
    print_header("Seed", "Steps", "Wins against optimal play", "Without search")
    for seed in seeds:
        model, steps = trained(folder, "pig", seconds, seed)
        brains = (brainyard.load(model, simulations=each) for each in (None, 0))
        print_row(seed, steps, *(f"{np.mean(share_against_optimal(rolls_of(x, rules))):.2%}" for x in brains))


def poker(target, peer, folder, seconds, seeds):
    print_header("Seed", "Steps", "Exploitability, by OpenSpiel", "By `eval`")
    for seed in seeds:
        model, steps = trained(folder, target, seconds, seed)
        ours = run_json([*BRAINYARD, "eval", model, target, "--json"])[0]["exploitability"]
        theirs = openspiel_exploitability(model, target, pyspiel.load_game(peer))
        print_row(seed, steps, f"{theirs:.4f}", f"{ours:.4f}")


def kuhn(*arguments):
    poker("openspiel:kuhn_poker", "kuhn_poker", *arguments)


def leduc(*arguments):
    poker("leduc-poker", "leduc_poker", *arguments)


def die(folder, seconds, seeds):
    target = f"{SHARED_DIE}:Die" if SHARED_DIE.exists() else f"{DICE_FILE}:Reroll"  # the same game
    print_header("Seed", "Steps", "Faces that it keeps")
    for seed in seeds:
        model, steps = trained(folder, target, seconds, seed, "--algo=muzero", "--max-steps=20000")
        print_row(seed, steps, ", ".join(map(str, faces_kept(brainyard.load(model)))))


def twenty48(folder, seconds, seeds):
    print_header("Steps", "Simulations", "Mean score", "Games with the 2048 tile")
    model, steps = trained(folder, "2048", seconds, seeds[0])
    for simulations in (None, 0):
        brain, env = brainyard.load(model, simulations=simulations), brainyard.make_env("2048")
        scores, powers = _played_to_the_end(brain, GameVecEnv(env.rules, GAMES))
        searched = brain.searcher.settings.simulations if brain.searcher else 0
        print_row(steps, searched, f"{scores.mean():,.0f}", f"{np.mean(powers >= 11):.0%}")


def _played_to_the_end(brain, env):
    """Each board's first game: its score, and its largest tile as a power of two."""
    (steps,), scores, powers = env.reset(1).values(), np.zeros(GAMES), np.zeros(GAMES)
    while not powers.all():
        (steps,) = env.step({"2048": brain.decide(steps)}).values()
        for board, state in zip(steps.agent_ids[steps.done], steps.states[steps.done], strict=True):
            if not powers[board]:
                scores[board], powers[board] = env.rules.game.points_so_far(state), state[:CELLS].max()
    return scores, powers


def _met(target, model, opponent, *flags):
    found = run_json([*BRAINYARD, "arena", target, model, opponent, "--games", GAMES, "--json", *flags])[0]
    reward = f", mean outcome {found['reward']['mean']:+.2f}" if "reward" in found else ""
    return f"{found['score']:.1%} of the points{reward}"


def backgammon(folder, seconds, seeds):
    print_header("Steps", "Against `uct:200`")
    model, steps = trained(folder, target := "openspiel:backgammon", seconds, seeds[0])
    print_row(steps, _met(target, model, "uct:200"))


def others(folder, seconds, seeds):
    print_header("Game", "Steps", "Against random play", "Exploitability", "Of random play")
    for name, has_secrets in OTHERS.items():
        model, steps = trained(folder, target := f"openspiel:{name}", seconds, seeds[0])
        gains = []
        for player in (model, "random") if has_secrets else ():
            found = run_json([*BRAINYARD, "eval", player, target, "--json"])[0]
            gains.append(
                f"{'' if found['exploitability_is_exact'] else 'over '}{found['exploitability']:.3f}"
            )
        flags = [] if has_secrets else ["--simulations=32"]
        print_row(f"`{name}`", steps, _met(target, model, "random", *flags), *gains or ["", ""])


def main():
    times = {pig: 300, kuhn: 60, leduc: 1200, die: 60, twenty48: 1200, backgammon: 1200, others: 300}
    parts = {each.__name__: each for each in times}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=list(parts))
    parser.add_argument("--seconds", type=int, help="of each training, in place of the usual")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    part = parts[options.part]
    print_machine("open-spiel")
    print(f"Trained for {(seconds := options.seconds or times[part])} s.\n")
    with tempfile.TemporaryDirectory() as folder:
        part(folder, seconds, options.seeds)


if __name__ == "__main__":
    main()
