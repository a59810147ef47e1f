"""A worker's job: its own environment, stepped on request or played with its own brains."""

from collections.abc import Iterator, Mapping
from copy import copy
from time import monotonic
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from brainyard.core.protocols import Brain, Portable
from brainyard.core.samplers import Parameter
from brainyard.core.seeds import derive_seed
from brainyard.core.specs import ActionSpec, BehaviorSpec
from brainyard.core.steps import ID_STRIDE, Actions, Steps, join_actions, join_steps, parts_of
from brainyard.distributed.env_factory import EnvFactory
from brainyard.rollout.checked_env import CheckedEnv
from brainyard.rollout.collector import Exchange

_NO_CHOICE = np.iinfo(np.int64).min
_SECONDS_PER_CHUNK = 1.0  # so that a slow environment does not look like a hang


def left_to_the_heuristic(spec: ActionSpec, steps: Steps) -> Actions:
    """Actions that no brain gives, which tell the worker to ask its own heuristic."""
    sizes = (len(steps), spec.continuous_size), (len(steps), len(spec.discrete_branches))
    return Actions(np.full(sizes[0], np.inf), np.full(sizes[1], _NO_CHOICE))


class EnvUpdate(NamedTuple):
    """What to do before a request. A seed asks for a reset."""

    seed: int | None
    parameters: Mapping[str, Parameter]


class EnvReport(NamedTuple):
    statistics: Mapping[str, float]
    specs: Mapping[str, BehaviorSpec]  # of behaviours that this worker has not reported before


class Chunk(NamedTuple):
    """A stretch of exchanges, with each behaviour's rows joined, so that it travels as a few arrays."""

    rows: dict[str, tuple[Steps, Actions]]
    sizes: list[dict[str, int]]

    @classmethod
    def of(cls, exchanges: list[Exchange]) -> "Chunk":
        rows = {}
        for name in {name for each in exchanges for name in each}:
            steps, actions = zip(*(each[name] for each in exchanges if name in each), strict=True)
            rows[name] = join_steps(steps), join_actions(actions)
        return cls(rows, [{name: len(steps) for name, (steps, _) in each.items()} for each in exchanges])

    def exchanges(self) -> Iterator[Exchange]:
        for part in parts_of(self.sizes):
            yield {
                name: (self.rows[name][0].rows(own), self.rows[name][1].rows(own))
                for name, own in part.items()
            }


class RolloutWorker:
    def __init__(self, factory: EnvFactory, slot: int, serial: int) -> None:
        self._env = factory.open(slot)
        rules = self._env.capabilities.rules
        offset = serial * ID_STRIDE * (rules.n_players if rules else 1)  # an id's remainder is its seat
        self._checked = CheckedEnv(self._env, f"worker {slot}'s", id_offset=offset)
        self._reported: set[str] = set()
        self._brains: dict[str, Brain] = {}
        self._actions: Mapping[str, Actions] = {}
        self._unanswered: dict[str, Steps] = {}
        self._asking: dict[str, Steps] = {}
        self._rng = np.random.default_rng(0)

    def step(
        self, update: EnvUpdate | None, actions: Mapping[str, tuple[ArrayLike, ArrayLike]]
    ) -> tuple[EnvReport | None, dict[str, Steps]]:
        self._actions = {name: Actions(*arrays) for name, arrays in actions.items()}
        for name, own in self._actions.items():
            rows = np.isinf(own.continuous).any(axis=1) | (own.discrete == _NO_CHOICE).any(axis=1)
            if rows.any() and (heuristic := self._env.heuristic(name)):
                given = heuristic.decide(self._asking[name].rows(rows))
                own.continuous[rows], own.discrete[rows] = given.continuous, given.discrete
        batches = self._asking = self._advance(update)
        return self._report(batches), {name: _without_rules(steps) for name, steps in batches.items()}

    def play(
        self, update: EnvUpdate | None, portables: Mapping[str, Portable] | None, decisions: int
    ) -> tuple[EnvReport | None, Chunk]:
        """Plays until there are this many decisions, or a behaviour appears that has no brain here."""
        if update and update.seed is not None:
            self._rng.bit_generator.state = np.random.PCG64(derive_seed(update.seed, "brains")).state
        for name, portable in (portables or {}).items():
            self._brains[name] = portable.brain(self._rng, self._brains.get(name))
        exchanges: list[Exchange] = []
        deadline = monotonic() + _SECONDS_PER_CHUNK
        while decisions > 0 and monotonic() < deadline:
            batches, update = self._advance(update), None
            if batches.keys() - self._brains.keys():
                self._unanswered = batches
                break
            self._actions = {name: self._brains[name].decide(steps) for name, steps in batches.items()}
            exchanges.append({name: _kept(steps, self._actions[name]) for name, steps in batches.items()})
            decisions -= sum(steps.n_decisions for steps in batches.values())
        return self._report(self._unanswered), Chunk.of(exchanges)

    def close(self) -> None:
        self._env.close()

    def _advance(self, update: EnvUpdate | None) -> dict[str, Steps]:
        unanswered, self._unanswered = self._unanswered, {}
        if update:
            self._env.set_parameters(update.parameters)
            if update.seed is not None:
                return self._checked.reset(update.seed)
        return unanswered or self._checked.step(self._actions)

    def _report(self, batches: Mapping[str, Steps]) -> EnvReport | None:
        statistics = self._env.statistics()
        specs = {name: self._env.specs[name] for name in batches.keys() - self._reported}
        self._reported.update(specs)
        return EnvReport(statistics, specs) if statistics or specs else None


def _kept(steps: Steps, actions: Actions) -> tuple[Steps, Actions]:
    """Copies of an exchange's arrays, which environments and brains reuse.

    A board game's states stay here, since they may be slow or impossible to pickle.
    """
    kept = copy(steps)
    kept.states = kept.rules = None
    for name in Steps.__slots__:
        if isinstance(column := getattr(kept, name), np.ndarray):
            setattr(kept, name, column.copy())
    kept.observations = [each.copy() for each in steps.observations]
    actions.extras = {name: each.copy() for name, each in actions.extras.items()}
    return kept, actions


def _without_rules(steps: Steps) -> Steps:
    """The batch without a board game's rules, of which the trainer has its own."""
    if steps.rules:
        steps = copy(steps)
        steps.rules = None
    return steps
