"""`brainyard.evaluate`: scoring a player on fresh episodes, alone or against an opponent."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace

from brainyard.brains.onnx_brain import OnnxBrain
from brainyard.brains.teams import Teams
from brainyard.config.targets import NamedTarget
from brainyard.core.errors import EnvError, InputError
from brainyard.core.scores import Returns, Score
from brainyard.core.seeds import derive_seed
from brainyard.envs.target import EnvArgs
from brainyard.envs.vec_env import VecEnv
from brainyard.envs.wrappers import WithTeams
from brainyard.evaluation.baselines import baselines_of, opponent_name, opposing
from brainyard.evaluation.episodes import EpisodeWatcher, LocalEvaluation
from brainyard.evaluation.requests import Request, to_the_end
from brainyard.play.players import (
    BrainSource,
    Lineup,
    PlayerName,
    behavior_named,
    best_beside,
    lead_of,
    lineup_of,
    open_player,
)
from brainyard.play.setup import Setup, setup_of

# Where agents may share their luck, the episodes are spread over this many resets.
_GAMES = 10


def evaluate(
    model: PlayerName,
    target: NamedTarget,
    *,
    episodes: int = 100,
    seed: int = 0,
    env_args: EnvArgs | None = None,
    against: PlayerName | None = None,
) -> Score:
    """Score a model, or "random" or "heuristic", on fresh episodes of a target.

    Among rivals it takes each of its seats in turn. The others go to `against`, which the score names.
    """
    check_episodes(episodes)
    return Score.of(*played_by(model, setup_of(target, seed, env_args), episodes, seed, against))


def check_episodes(episodes: int) -> None:
    if not isinstance(episodes, int) or not 1 <= episodes <= 1_000_000:
        raise InputError(f"episodes must be a whole number from 1 to 1,000,000, not {episodes!r}.")


def played_by(
    named: PlayerName, setup: Setup, episodes: int, seed: int, against: PlayerName | None
) -> tuple[Returns, str | None]:
    """The returns of the player's behaviour, and whom it played."""
    with matchup_of(named, setup, episodes, seed, against, is_apart=True) as matchup:
        return matchup.play(episodes, derive_seed(seed, "eval command")), matchup.opponent_name


@dataclass(frozen=True)
class Matchup:
    """An open environment with a player in every seat. It scores the behaviour `lead`."""

    env: VecEnv
    lead: str
    lineup: Lineup
    opponent: Lineup | None
    opponent_name: str | None
    evaluation: LocalEvaluation

    def unwatched(self) -> "Matchup":
        return replace(self, evaluation=LocalEvaluation(self.env, self.evaluation.max_steps))

    def play(
        self, episodes: int, seed: int, player: BrainSource | None = None, rival: BrainSource | None = None
    ) -> Returns:
        """The lead's returns. `player` takes its seats on our side, and `rival` those on the other."""
        lineup = {**self.lineup, self.lead: player} if player else self.lineup
        opponent = {**(self.opponent or {}), self.lead: rival} if rival else self.opponent
        games, teams = min(episodes, _GAMES), self.env.teams()
        request = Request(lineup, (self.lead,), episodes, seed, games, opponent, teams)
        if self.lead not in (returns := to_the_end(self.evaluation.playing(request)).returns):
            raise EnvError(
                f"No agent of behaviour '{self.lead}' appeared within {self.evaluation.max_steps:,} steps."
            )
        return returns[self.lead]


@contextmanager
def matchup_of(
    named: PlayerName,
    setup: Setup,
    episodes: int,
    seed: int,
    against: PlayerName | None = None,
    *,
    meets_itself: bool = False,
    is_apart: bool = False,
    watcher: EpisodeWatcher | None = None,
) -> Iterator[Matchup]:
    """With `meets_itself`, the player is also the opponent, if its behaviour is on several teams.

    With `is_apart`, each copy of the environment has a seed of its own, which may be slower.
    """
    player = open_player(named, derive_seed(seed, "player"))
    if setup.target.speaks_mlagents and isinstance(player, OnnxBrain):
        from brainyard.config.image_order import FLOAT_IMAGES, order_of_model  # it imports YAML's reader

        setup = replace(setup, env_args={FLOAT_IMAGES: order_of_model(player), **setup.env_args})
    whole = setup.open_apart(episodes) if is_apart else setup.open_without_bots(episodes=episodes)
    with nullcontext() if setup.target.is_live else closing(whole):
        seating = setup.seating.making_room_for(behavior_named(player)).with_teams_of(whole)
        whole = watcher.wrapped(whole) if watcher else whole
        env = seating.applied(whole)
        unseated = WithTeams(whole, seating.found.teams, seating.found.by_seat) if seating.found else whole
        if meets_itself and (own := lead_of(player, whole)) in opposing(own, unseated.teams()):
            against = player
        if against is not None and len(env.teams()) < 2:  # the opponent takes the bots' place
            env = unseated
        lead, teams = lead_of(player, env), env.teams()
        fellows, opponent, name = list(env.specs), None, None
        if len(teams) > 1:
            fellows = sorted({name for names in teams.values() if lead in names for name in names})
            opponent, name = _opponent(player, against, env, teams, setup, derive_seed(seed, "opponent"))
        elif against is not None:
            raise InputError(
                "This target has no rivals, so there is nobody to play against. If its agents are rivals, "
                "give them teams."
            )
        lineup = lineup_of(player, env, fellows, seed)
        yield Matchup(
            env, lead, lineup, opponent, name, LocalEvaluation(env, setup.eval_max_steps, watcher=watcher)
        )


def _opponent(
    player: str | OnnxBrain, against: PlayerName | None, env: VecEnv, teams: Teams, setup: Setup, seed: int
) -> tuple[Lineup, str | None]:
    """By default the other behaviours' best models beside the player's, or else the last baseline."""
    lead = lead_of(player, env)
    rivals = sorted(opposing(lead, teams))
    if against is None:
        beside = [best_beside(player, name) for name in rivals] if isinstance(player, OnnxBrain) else [None]
        if lead in rivals or not all(beside):
            baseline = list(baselines_of(env, setup.baselines, teams).values())[-1]
            return baseline, opponent_name(lead, baseline, teams)
        against = beside[0]
    assert against is not None
    opponent = open_player(against, seed)
    if isinstance(opponent, str):
        return dict.fromkeys(rivals, opponent), opponent
    if lead_of(opponent, env) not in rivals:
        raise InputError(
            f"{opponent.path} plays {lead_of(opponent, env)}, but the other side is {' and '.join(rivals)}. "
            "Name a model of that."
        )
    return lineup_of(opponent, env, rivals, seed), str(opponent.path or "a model")
