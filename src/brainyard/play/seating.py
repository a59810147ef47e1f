"""Who sits where: an environment's teams, and the bots that hold some of its seats."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from brainyard.brains.onnx_brain import OnnxBrain
from brainyard.brains.sessions import read_model
from brainyard.brains.teams import Role, roles_in
from brainyard.config.players import built_in_player
from brainyard.core.errors import InputError, did_you_mean
from brainyard.core.protocols import Brain
from brainyard.core.seeds import derive_seed
from brainyard.core.specs import BehaviorSpec
from brainyard.envs.grid_readings import adopt_readings
from brainyard.envs.vec_env import VecEnv
from brainyard.envs.wrappers import WithBots, WithTeams
from brainyard.play.players import brain_of
from brainyard.play.rivals import FoundTeams, find_teams


@dataclass(frozen=True)
class Seating:
    """What is to be done to each environment of a run, so that all look alike to the learners.

    `bots` has a built-in player's name or a model's bytes. For the `learners`, a brain that the game has
    set is no bot. `readings` has the specs by which observations are read, where there is a choice.
    """

    bots: Mapping[Role, str | bytes] = field(default_factory=dict)
    learners: Collection[str] = ()
    found: FoundTeams | None = None
    readings: Mapping[str, BehaviorSpec] = field(default_factory=dict)

    @classmethod
    def of(cls, bots: Mapping[Role, str], learners: Collection[str] = ()) -> "Seating":
        """Reads the bots' models at once, since the run may replace their files."""
        read = {
            role: built_in_player(name) or read_model(Path(name).expanduser()) for role, name in bots.items()
        }
        return cls(read, learners)

    def with_teams_of(self, env: VecEnv) -> "Seating":
        return replace(self, found=find_teams(env))

    def making_room_for(self, name: str | None) -> "Seating":
        """The same, without a bot that has all the seats of this behaviour."""
        if name is None:
            return self
        bots = {role: each for role, each in self.bots.items() if role != (name, None)}
        return replace(self, bots=bots, learners={*self.learners, name})

    def fixes_size_of(self, env: VecEnv) -> bool:
        """Whether the teams were found slot by slot, so that they fit only a scene of the same size."""
        by_seat = self.found.by_seat if self.found else {}
        return not env.capabilities.has_copies and any(len(each) > 1 for each in by_seat.values())

    def applied(self, env: VecEnv) -> VecEnv:
        """The environment as its learners see it."""
        adopt_readings(env, self.readings)
        learning = {(name, None) for name in self.learners}
        given = {role: brain for role, brain in env.bot_brains().items() if role not in learning}
        if self.found:
            env = WithTeams(env, self.found.teams, self.found.by_seat)
        if not (self.bots or given):
            return env
        self._check(env)
        named = {name for name, team in self.bots if team is None}
        given = {role: brain for role, brain in given.items() if role[0] not in named}

        def brains(seed: int) -> dict[Role, Brain]:
            seeds = (derive_seed(seed, "bot", number) for number in range(len(self.bots)))
            pairs = zip(self.bots.items(), seeds, strict=True)
            return {**given, **{role: brain_of(each, env, role[0], own) for (role, each), own in pairs}}

        seated = WithBots(env, brains)
        if not seated.specs:
            raise InputError("Every agent is scripted or frozen, so nothing would learn. Leave one to learn.")
        return seated

    def _check(self, env: VecEnv) -> None:
        if env.capabilities.rules or env.capabilities.is_jax:
            raise InputError(
                "One policy learns in every seat of this game, so it takes no bots. Leave them out."
            )
        roles = roles_in(env.teams())
        for (name, team), player in self.bots.items():
            if name not in env.specs:
                hint = did_you_mean(name, env.specs) or f" It has {', '.join(env.specs)}."
                raise InputError(f"behaviors.{name}: the environment has no such behaviour.{hint}")
            if team is not None and (name, team) not in roles:
                teams = sorted(number for each, number in roles if each == name)
                raise InputError(f"behaviors.{name}.teams: {name} has no team {team}, only {teams}.")
            if isinstance(player, bytes):
                try:
                    OnnxBrain(player).bind(env.specs[name])
                except InputError as error:
                    raise InputError(f"behaviors.{name}: {error}") from None
