"""Self-play for teams of agents: one team learns, against its past selves, the heuristic or itself."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brainyard.brains.memory import AgentMemory
from brainyard.brains.onnx_brain import OnnxBrain
from brainyard.brains.teams import clear_memory, decide_in_parts, teams_of
from brainyard.config.schema import SelfPlaySettings
from brainyard.core.errors import InputError
from brainyard.core.protocols import Brain
from brainyard.core.specs import ActionSpec
from brainyard.core.steps import Actions, Steps
from brainyard.core.system.files import write_atomically
from brainyard.core.system.log import log

# An agent's role for an episode. Only games against a model count for the training Elo.
_LEARNS, _LEARNS_UNRATED, _MODEL, _HEURISTIC = 1, 2, 3, 4
_STEPS_PER_DRAW = 32  # of each agent, between two choices of the kind of opponent
_GAMES_REMEMBERED = 200
# A heuristic that always loses teaches nothing, and one that hardly ever does teaches only to stall. So its
# share of the games is highest while it both wins and loses enough of them.
_LOWEST_SHARE, _HIGHEST_SHARE = 0.08, 0.8
_ENOUGH_WINS, _ENOUGH_LOSSES = 0.04, 0.2


@dataclass
class Opponent:
    step: int
    elo: float
    model: bytes
    brain: OnnxBrain | None = None
    is_saved: bool = False


@dataclass
class TeamSchedule:
    """Whose turn it is to learn, over all behaviours. In an asymmetric game each team has its own."""

    learning: int | None = None
    others: int = _MODEL  # the role of the other teams, in the episodes that begin now
    has_begun: bool = False  # whether an episode has begun since either changed
    wins: float = 0.0  # the heuristic's, as a share of its recent games
    losses: float = 0.0
    sides: dict["SelfPlayBrain", set[int]] = field(
        default_factory=dict
    )  # the teams that each behaviour is on

    @property
    def order(self) -> list[int]:
        return sorted(set[int]().union(*self.sides.values()))

    def pass_turn(self) -> None:
        self.learning = next((team for team in self.order if team > (self.learning or 0)), self.order[0])
        for side in self.sides:
            side.steps_this_turn = 0

    @property
    def heuristic_share(self) -> float:
        worth = min(1.0, self.wins / _ENOUGH_WINS, self.losses / _ENOUGH_LOSSES)
        return max(_LOWEST_SHARE, _HIGHEST_SHARE * worth)

    def count(self, reward: float) -> None:
        """Counts a game of the heuristic's, by its last reward."""
        self.wins += ((reward > 0) - self.wins) / _GAMES_REMEMBERED
        self.losses += ((reward < 0) - self.losses) / _GAMES_REMEMBERED

    def rival_of(self, own: "SelfPlayBrain") -> "SelfPlayBrain | None":
        return next((side for side in (own, *self.sides) if self.sides[side] - {self.learning}), None)


class SelfPlayBrain:
    """One behaviour's brain in self-play. After `decide`, `own` has the rows for its learner.

    An agent keeps its role for a whole episode, so a change of turn cuts none short.
    """

    def __init__(
        self,
        settings: SelfPlaySettings,
        schedule: TeamSchedule,
        actions: ActionSpec,
        learner: Brain,
        export: Callable[[], bytes],
        heuristic: Callable[[], Brain | None],
        seed: int,
    ) -> None:
        self._settings, self._schedule, self._actions = settings, schedule, actions
        self._learner, self._export, self._rng = learner, export, np.random.default_rng(seed)
        self._heuristic, self.elo = heuristic, settings.initial_elo
        self._past: list[Opponent] = []
        self._opponent: Opponent | None = None
        self._roles = AgentMemory(1)
        self._groups: dict[int, set[int]] = {}  # the agents whose episodes go on
        self._has_warned = False
        self._steps = self.steps_this_turn = self._steps_since_swap = self._drawn_at = 0
        self.own: tuple[Steps, Actions] | None = None

    def decide(self, steps: Steps) -> Actions:
        roles, self.own = self._roles_of(steps), None
        parts = [
            (roles <= _LEARNS_UNRATED, self._play),
            (roles == _MODEL, self._oppose),
            (roles == _HEURISTIC, self._follow_script),
        ]
        return decide_in_parts(self._actions, steps, parts)

    def clear_memory(self) -> None:
        self._roles, self._groups = AgentMemory(1), {}
        for brain in (self._learner, self._opponent and self._opponent.brain):
            clear_memory(brain)

    def _roles_of(self, steps: Steps) -> NDArray[np.float32]:
        schedule, roles = self._schedule, self._roles.recall(steps)
        is_new = roles[:, 0] == 0
        if len(new := np.flatnonzero(is_new)):
            own = teams_of(steps)[new]
            schedule.sides.setdefault(self, set()).update(own.tolist())
            schedule.learning = schedule.order[0] if schedule.learning is None else schedule.learning
            others = _MODEL if schedule.others == _HEURISTIC and not self._heuristic() else schedule.others
            roles[new, 0] = np.where(own != schedule.learning, others, _LEARNS + (others != _MODEL))
            schedule.has_begun |= bool((own == schedule.learning).any())
            self._roles.remember(steps, roles)
        learns = roles[:, 0] <= _LEARNS_UNRATED
        self._is_new, self._is_rated = is_new[learns], roles[learns, 0] == _LEARNS
        return roles[:, 0]

    def _play(self, steps: Steps) -> Actions:
        settings = self._settings
        self.own = steps, self._learner.decide(steps)
        if steps.n_decisions < len(steps):
            self._rate(steps)
        if steps.group_ids is not None:
            for row in np.flatnonzero(self._is_new & ~steps.done):
                self._groups.setdefault(int(steps.group_ids[row]), set()).add(int(steps.agent_ids[row]))
        self._steps += steps.n_decisions
        self.steps_this_turn += steps.n_decisions
        if not self._past or self._steps - self._past[-1].step >= settings.save_steps:
            self._remember()
        if self._schedule.has_begun:  # or with long episodes, a team's turn might never come
            self._move_on(len(steps))
        return self.own[1]

    def _move_on(self, agents: int) -> None:
        settings, schedule = self._settings, self._schedule
        is_turn_over = self.steps_this_turn >= (settings.team_change or 0)
        if is_turn_over:
            schedule.pass_turn()
        if is_turn_over or self._steps - self._drawn_at >= _STEPS_PER_DRAW * agents:
            share = schedule.heuristic_share if settings.heuristic_ratio is None else settings.heuristic_ratio
            is_scripted = self._rng.random() < share and any(x._heuristic() for x in schedule.sides)
            is_latest = (
                settings.learn_on_all_teams and self._rng.random() < settings.play_against_latest_model_ratio
            )
            schedule.others = _HEURISTIC if is_scripted else _LEARNS_UNRATED if is_latest else _MODEL
            schedule.has_begun, self._drawn_at = False, self._steps

    def _follow_script(self, steps: Steps) -> Actions:
        heuristic = self._heuristic()
        assert heuristic
        for reward in steps.total_rewards[steps.done].tolist():
            self._schedule.count(reward)
        return heuristic.decide(steps)

    def _oppose(self, steps: Steps) -> Actions:
        if self._opponent is None or self._steps_since_swap >= self._settings.swap_steps:
            self._swap()
        assert self._opponent and self._opponent.brain
        self._steps_since_swap += steps.n_decisions
        return self._opponent.brain.decide(steps)

    def _remember(self) -> None:
        self._past = [*self._past, Opponent(self._steps, self.elo, self._export())][-self._settings.window :]

    def _swap(self) -> None:
        if not self._past:
            self._remember()
        settings = self._settings
        if not settings.learn_on_all_teams and self._rng.random() < settings.play_against_latest_model_ratio:
            chosen = Opponent(-1, self.elo, self._export())
        else:
            chosen = self._past[self._rng.integers(len(self._past))]
        if chosen.brain is None:
            chosen.brain = OnnxBrain(chosen.model, deterministic=False, seed=int(self._rng.integers(2**31)))
        if self._opponent and self._opponent.brain:
            chosen.brain.take_memory(self._opponent.brain)
        self._opponent, self._steps_since_swap = chosen, 0

    def _rate(self, steps: Steps) -> None:
        """Updates the Elo by the sign of each episode's last reward, unless the game was cut short."""
        counts = steps.terminated & self._is_rated
        if steps.group_ids is not None:  # nor one who drops out of a game that goes on
            ended = [(row, int(steps.group_ids[row])) for row in np.flatnonzero(steps.done)]
            for row, group in ended:
                self._groups.get(group, set()).discard(int(steps.agent_ids[row]))
            for row, group in ended:
                counts[row] &= not (group and self._groups.get(group))
        rival = self._schedule.rival_of(self)
        if rival is None and not self._has_warned:
            self._has_warned = True
            log.warning(
                "Self-play has seen only one team, so there is no opponent. Give the agents team ids."
            )
        if rival is None or (opponent := rival._opponent) is None:
            return
        for reward in steps.total_rewards[counts]:
            theirs = rival.elo if opponent.step < 0 else opponent.elo
            change = float(np.sign(reward) + 1) / 2 - 1 / (1 + 10 ** ((theirs - self.elo) / 400))
            self.elo += change
            if opponent.step < 0:
                rival.elo -= change
            else:
                opponent.elo -= change

    def save_opponents(self, folder: Path) -> None:
        """Writes each as a file beside the checkpoints, which only name them."""
        for opponent in self._past:
            if not opponent.is_saved:
                write_atomically(folder / f"{opponent.step}.onnx", opponent.model)
                opponent.is_saved = True

    def prune_opponents(self, folder: Path) -> None:
        for path in folder.glob("*.onnx"):
            if path.stem.isdecimal() and all(int(path.stem) != each.step for each in self._past):
                with suppress(PermissionError):  # on Windows, while it is read
                    path.unlink()

    def state(self) -> dict[str, Any]:
        opponents = [[each.step, each.elo] for each in self._past]
        turn = {"team": self._schedule.learning, "steps_this_turn": self.steps_this_turn}
        return {"elo": self.elo, "steps": self._steps, "opponents": opponents, **turn}

    def restore(self, state: Mapping[str, Any], folder: Path) -> None:
        self.elo, self._steps = state["elo"], state["steps"]
        self._schedule.learning, self.steps_this_turn = state["team"], state["steps_this_turn"]
        for step, elo in state["opponents"]:
            try:
                brain = OnnxBrain(
                    folder / f"{step}.onnx", deterministic=False, seed=int(self._rng.integers(2**31))
                )
            except InputError as error:
                log.warning("%s That opponent is left out.", error)
            else:
                self._past.append(Opponent(step, elo, brain.model.data, brain, is_saved=True))
