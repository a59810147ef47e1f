"""An environment as the rest of Brainyard sees it: `Env`, with everything else that one may offer."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from brainyard.brains.keyboard import Keys
from brainyard.brains.teams import Role, Teams
from brainyard.core.errors import InputError
from brainyard.core.protocols import Brain, Env
from brainyard.core.samplers import Parameter
from brainyard.core.seeds import derive_seed
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Ids, Steps, join_steps, parts_of
from brainyard.envs.info_statistics import InfoStatistics
from brainyard.games.rules import Rules

Batches = Mapping[str, Steps]  # by behaviour
Statistics = Mapping[str, float]

_SHORT_TIME_LIMIT = 200


class NoParametersError(InputError):
    """The environment takes no `environment_parameters` at all."""


@dataclass(frozen=True)
class EnvCapabilities:
    """The facts about an environment that never change."""

    num_envs: int | None = None  # its copies of the world, or a scene's arenas
    reward_threshold: float | None = None  # the mean return at which the task is solved
    discount: float | None = None  # the default for a learner's gamma
    frames_per_second: float | None = None
    rules: Rules | None = None  # of a board game
    time_limit: int | None = None  # the most decisions in an episode
    needs_memory: bool = False  # its agents must remember what they no longer see
    has_copies: bool = False  # `locate` can tell its copies apart
    is_resizable: bool = False  # its target can make any number of copies
    takes_turns: bool = False
    is_jax: bool = False
    is_in_engine: bool = False  # it runs in another program, which will also run the model
    is_recording: bool = False  # a demonstration stands in for it, so actions change nothing
    may_add_behaviors: bool = False  # behaviours come at any time, and an agent's id says nothing of its seat
    samples_actions: bool = False  # the game will sample from a shipped model
    can_reseed: bool = True  # each reset takes a new seed
    may_wait: bool = False  # empty batches are no stall, since it times its own waits
    skips_idle_steps: bool = False  # one `step` runs on until some agent asks

    @property
    def frame_rate(self) -> float:
        return float(self.frames_per_second or 30)

    @property
    def is_contest(self) -> bool:
        """Whether this is a board game of several players."""
        return self.rules is not None and self.rules.n_players > 1


class VecEnv(ABC):
    """The base of every adapter. It overrides `reset`, `step`, and whatever else it has to offer."""

    # With `has_copies`, an agent's id is `copy * _n_seats + seat`.
    _n_seats = _n_teams = 1

    def __init__(self, specs: Mapping[str, BehaviorSpec], capabilities: EnvCapabilities) -> None:
        self._specs, self.capabilities, self.num_envs = dict(specs), capabilities, capabilities.num_envs or 1
        self._agent_counts = dict.fromkeys(specs, self.num_envs)
        # As in any `Env`, a user may read and set these, also in a subclass. `as_vec_env` reads them back.
        self.reward_threshold: float | None = getattr(self, "reward_threshold", capabilities.reward_threshold)
        self.discount: float | None = getattr(self, "discount", capabilities.discount)

    @property
    def specs(self) -> Mapping[str, BehaviorSpec]:
        return self._specs

    @abstractmethod
    def reset(self, seed: int) -> Batches: ...

    @abstractmethod
    def step(self, actions: Mapping[str, Actions]) -> Batches: ...

    def launch(self) -> None:  # noqa: B027
        """Begins whatever is slow to start, without waiting for it."""

    def close(self) -> None:  # noqa: B027
        """Frees what it holds."""

    @property
    def unwrapped(self) -> Env:
        """The user's own object, or else the innermost adapter."""
        return self

    @property
    def agent_counts(self) -> Mapping[str, int]:
        """How many agents each behaviour has, as far as that is known."""
        return self._agent_counts

    @property
    def group_sizes(self) -> Mapping[str, int]:
        """How many agents each behaviour's largest group has, where it has groups."""
        return {}

    @property
    def arenas(self) -> int:
        """How many independent games one scene holds."""
        return 1

    def teams(self) -> Teams:
        return dict.fromkeys(range(self._n_teams), frozenset(self.specs))

    def locate(self, ids: Ids) -> tuple[Ids, Ids]:
        """Each agent's copy of the world, and its seat there."""
        return divmod(ids, self._n_seats) if self.capabilities.has_copies else (0 * ids, ids)

    def alone(self, copy: int) -> "VecEnv | None":
        """One of its copies, if that can play by itself. Afterwards this environment needs a reset."""
        return None

    def with_fewer_copies(self, count: int) -> "VecEnv":
        """Its first `count` copies, or all of them if they cannot be parted. It still closes them all."""
        return self

    def heuristic(self, behavior: str) -> Brain | None:
        return None

    def bot_brains(self) -> Mapping[Role, Brain]:
        """The brains that the game itself has given to some of its agents."""
        return {}

    def keyboard_keys(self, behavior: str) -> Keys:
        return Keys.default(self.specs[behavior].actions)

    def set_parameters(self, values: Mapping[str, Parameter]) -> None:
        if values:
            raise NoParametersError(
                "This target has no environment_parameters. To pass it arguments, use env_args."
            )

    def statistics(self) -> Statistics:
        """The means of what the game has recorded since the last call."""
        return {}

    def statistics_for(self, behaviors: Collection[str]) -> Mapping[str, Statistics]:
        return dict.fromkeys(behaviors, self.statistics() if behaviors else {})

    def episode_statistics(self, behavior: str, agent: int) -> Statistics:
        """Those of an agent's first episode since the reset. Ask in the batch that ends it, or before."""
        return {}

    def seed_of(self, agent: int, seed: int) -> int:
        """The seed that this agent's own copy got from `reset(seed)`."""
        return seed

    def render(self) -> ArrayLike | None:
        return None

    @property
    def draws_agents(self) -> bool:
        """Whether `picture_with` may be called unasked. Any other `render` might open a window, and wait."""
        return False

    def picture_with(self, behavior: str, agent: int) -> ArrayLike | None:
        """A picture that shows this agent, where `render` shows the first."""
        return self.render()

    def _copy_of(self, agent: int) -> int:
        return int(self.locate(np.array([agent]))[0][0])


class SpacesVecEnv(VecEnv):
    """An adapter whose specs come from Gymnasium's spaces, which leave open how a grid is to be read."""

    def set_spec(self, behavior: str, spec: BehaviorSpec) -> None:
        """Changes how a behaviour's observations are read, from the next reset on."""
        self._specs[behavior] = spec


class CopiesVecEnv(SpacesVecEnv):
    """Copies of a user's Gymnasium or PettingZoo environment, which are stepped one after another.

    With `restart=False` a finished copy rests until the next `reset`, so that an evaluation pays
    only for the episodes that it counts.
    """

    _envs: Sequence[Any]
    _infos: InfoStatistics

    def statistics(self) -> Statistics:
        return self._infos.take_means()

    def episode_statistics(self, behavior: str, agent: int) -> Statistics:
        return self._infos.of(agent)

    def seed_of(self, agent: int, seed: int) -> int:
        return derive_seed(seed, self._copy_of(agent))

    def render(self) -> Any:
        return self._envs[0].render()

    @property
    def draws_agents(self) -> bool:
        first = self._envs[0]
        modes = getattr(first, "metadata", {}).get("render_modes", ())
        mode = getattr(first, "render_mode", None)
        return mode == "rgb_array" or (mode is None and "rgb_array" in modes)

    def picture_with(self, behavior: str, agent: int) -> Any:
        return self._envs[self._copy_of(agent)].render()

    def close(self) -> None:
        for env in self._envs:
            env.close()


def join_batches(parts: Iterable[Batches]) -> dict[str, Steps]:
    """One batch for each behaviour, with the rows of all the parts in order."""
    by_behavior: dict[str, list[Steps]] = {}
    for batches in parts:
        for name, steps in batches.items():
            by_behavior.setdefault(name, []).append(steps)
    return {name: join_steps(each) for name, each in by_behavior.items()}


def rows_of_each(parts: Iterable[Batches]) -> Iterator[dict[str, slice]]:
    """Where each part's rows lie in what `join_batches` gives, and so in the answer to that."""
    return parts_of({name: len(steps) for name, steps in batches.items()} for batches in parts)


def discount_within(limit: object) -> float | None:
    """A discount that looks half a short time limit ahead, or None where the learner's default suits.

    With a horizon far past the limit, values are mostly bootstrapped from states that no episode
    leaves, and the critic's errors drown the rewards.
    """
    if not isinstance(limit, int) or limit >= _SHORT_TIME_LIMIT:
        return None
    return round(1 - 2 / max(limit, 10), 4)
