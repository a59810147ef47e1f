"""The fixed opponents of rivals."""

from collections.abc import Sequence

from brainyard.brains.teams import Teams
from brainyard.config.players import HEURISTIC, RANDOM, default_baselines
from brainyard.core.errors import InputError
from brainyard.envs.vec_env import VecEnv
from brainyard.play.players import Lineup


def baselines_of(env: VecEnv, named: Sequence[str] | None, teams: Teams) -> dict[str, Lineup]:
    """By name, the weakest first. Where the heuristic plays, a behaviour that has none acts at random."""
    behaviors = sorted(frozenset[str]().union(*teams.values()))
    scripted = [name for name in behaviors if env.heuristic(name)]
    rules = env.capabilities.rules
    usual = default_baselines(rules) if rules else (RANDOM, HEURISTIC) if scripted else (RANDOM,)
    for name in named or ():
        if name == HEURISTIC and not scripted:
            raise InputError("baselines: this target has no heuristic. Leave it out.")
        if name not in (RANDOM, HEURISTIC) and not rules:
            raise InputError(f"baselines: only a board game can be searched by {name}. Leave it out.")
    return {
        name: {each: RANDOM if name == HEURISTIC and each not in scripted else name for each in behaviors}
        for name in named or usual
    }


def opposing(behavior: str, teams: Teams) -> set[str]:
    """The behaviours that it meets on the other side, in any of its seats."""
    seats = [team for team, names in teams.items() if behavior in names]
    return {name for seat in seats for team, names in teams.items() if team != seat for name in names}


def opponent_name(behavior: str, baseline: Lineup | None, teams: Teams) -> str | None:
    names = {str(baseline[name]) for name in opposing(behavior, teams)} if baseline else set()
    return " and ".join(sorted(names)) or None
