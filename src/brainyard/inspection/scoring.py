"""Playing `eval`'s episodes: across a sweep, and beside an older model."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field, replace

from brainyard.brains.onnx_brain import OnnxBrain
from brainyard.core.errors import InputError
from brainyard.core.scores import NO_RETURNS, Returns, Score
from brainyard.core.seeds import derive_seed
from brainyard.core.specs import BehaviorSpec
from brainyard.envs.vec_env import NoParametersError
from brainyard.evaluation.api import Matchup, check_episodes, matchup_of
from brainyard.games.rules import Rules
from brainyard.inspection.keeper import EpisodeKeeper
from brainyard.inspection.sweep import Sweep
from brainyard.play.players import PlayerName, open_player
from brainyard.play.setup import Setup


@dataclass(frozen=True)
class Point:
    """The returns at one value of a sweep, if there is one, and an older model's in the same episodes."""

    value: float | None
    returns: Returns
    older: Returns | None

    @property
    def gain(self) -> Score | None:
        """Its lead over the older model, episode by episode."""
        if self.older is None:
            return None
        count = min(len(self.returns), len(self.older))
        return Score.of(
            Returns.of(self.returns.values[:count] - self.older.values[:count], self.returns.games[:count])
        )


@dataclass
class Scoring:
    """All that was played, with what the environment said of itself."""

    behavior: str
    spec: BehaviorSpec
    rules: Rules | None
    has_pictures: bool
    opponent: str | None
    sweep: Sweep | None
    keeper: EpisodeKeeper
    points: list[Point] = field(default_factory=list)
    statistics: dict[str, list[float]] = field(default_factory=dict)  # the game's means, at each point

    @property
    def score(self) -> Score:
        return Score.of(sum((each.returns for each in self.points), NO_RETURNS), self.opponent)


def play_episodes(
    named: PlayerName,
    setup: Setup,
    episodes: int,
    seed: int,
    *,
    against: PlayerName | None = None,
    sweep: Sweep | None = None,
    older: PlayerName | None = None,
) -> Scoring:
    """Every value of a sweep, and both models, get the same seeds."""
    check_episodes(episodes)
    keeper, scoring, sweep = EpisodeKeeper(), None, sweep and _placed(sweep, setup)
    rival, own_seed = (
        older and open_player(older, derive_seed(seed, "player")),
        derive_seed(seed, "eval command"),
    )

    def matchups() -> Generator[tuple[float | None, Matchup]]:
        """An engine is started once, but new arguments need a new environment."""
        values = list(sweep.values) if sweep else [None]
        for some in [[each] for each in values] if sweep and sweep.is_argument else [values]:
            setups = [
                setup if sweep is None or each is None else sweep.setup_at(setup, each) for each in some
            ]
            with matchup_of(
                named, setups[0], episodes, seed, against, is_apart=True, watcher=keeper
            ) as matchup:
                for value, own in zip(some, setups, strict=True):
                    matchup.env.set_parameters(own.last_parameters)
                    yield value, matchup

    with closing(matchups()) as each_matchup:
        for value, matchup in each_matchup:
            env, lead = matchup.env, matchup.lead
            scoring = scoring or Scoring(
                lead,
                env.specs[lead],
                env.capabilities.rules,
                env.draws_agents or bool(env.capabilities.rules),
                matchup.opponent_name,
                sweep,
                keeper,
            )
            if isinstance(rival, OnnxBrain):
                rival.bind(env.specs[lead])
            keeper.labels = {"sweep": value} if sweep else {}
            env.statistics_for([lead])
            returns = matchup.play(episodes, own_seed)
            for name, mean in env.statistics_for([lead])[lead].items():
                scoring.statistics.setdefault(name, []).append(mean)
            before = matchup.unwatched().play(episodes, own_seed, rival) if rival else None
            scoring.points.append(Point(value, returns, before))
    assert scoring
    return scoring


def _placed(sweep: Sweep, setup: Setup) -> Sweep:
    """It is an environment parameter, unless the game has none or the config gives it as an argument."""
    if sweep.is_argument is not None or setup.target.is_external:
        return replace(sweep, is_argument=bool(sweep.is_argument))
    if sweep.name in setup.env_args:
        return replace(sweep, is_argument=True)
    with closing(setup.open_without_bots()) as env:
        try:
            env.set_parameters({sweep.name: sweep.values[0]})
        except NoParametersError:
            return replace(sweep, is_argument=True)
        except InputError as error:
            raise InputError(
                f"{error} For an argument of its class, write --sweep env_args.{sweep.name}=..."
            ) from None
    return replace(sweep, is_argument=False)
