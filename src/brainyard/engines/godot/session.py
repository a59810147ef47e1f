"""One game's conversation, in either form of the protocol."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from brainyard.core.errors import JsonObject
from brainyard.core.samplers import Parameter
from brainyard.core.specs import BehaviorSpec, list_mismatches
from brainyard.core.statistics import UNNAMED_PART, with_unnamed_part
from brainyard.core.steps import Actions
from brainyard.engines.godot.wire import Link, MalformedError
from brainyard.envs.vec_env import Batches

# An agent's id, divided by this, leaves the number of its game's launch.
LAUNCHES = 1024


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


@dataclass
class Findings:
    """What all the games of one environment have told of themselves."""

    specs: dict[str, BehaviorSpec] = field(default_factory=dict)
    roles: set[tuple[str, int]] = field(default_factory=set)
    scripted: set[str] = field(default_factory=set)  # the behaviours that have a heuristic
    # By behaviour and name: the sum, and the count.
    statistics: dict[str, dict[str, tuple[float, float]]] = field(default_factory=lambda: defaultdict(dict))
    parts: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # their names, by behaviour
    episodes: dict[int, dict[str, float]] = field(default_factory=dict)  # by agent, those that just ended

    def add_behavior(self, name: str, spec: BehaviorSpec, agent: str) -> None:
        if problems := list_mismatches(self.specs.get(name, spec), spec, ("the others", agent)):
            raise MalformedError(
                f"agents of {name!r} that differ: {'; '.join(problems)}. Give them the same observations "
                "and actions, or different names"
            )
        if name not in self.specs:
            self.specs = {**self.specs, name: spec}

    def record(self, behavior: str, name: str, total: float, count: float = 1) -> None:
        before = self.statistics[behavior].get(name, (0.0, 0.0))
        self.statistics[behavior][name] = before[0] + total, before[1] + count

    def end_episode(
        self, behavior: str, agent: int, total: float, parts: dict[str, float], means: dict[str, float]
    ) -> None:
        """Notes an episode's named rewards, and the means of its statistics."""
        self.episodes[agent] = parts | means
        self.parts[behavior] |= parts.keys()
        if self.parts[behavior]:
            paid = dict.fromkeys(self.parts[behavior], 0.0) | parts
            for name, value in {UNNAMED_PART: 0.0, **with_unnamed_part(paid, total)}.items():
                self.record(behavior, name, value)


class Session(ABC):
    """The game waits for `answer` or `reset` after each batch that `receive` gives."""

    def __init__(self, link: Link, findings: Findings, launch: int) -> None:
        self._link, self._findings, self._first_id = link, findings, launch % LAUNCHES

    @abstractmethod
    def receive(self, frame: JsonObject | bytes) -> Batches | None:
        """The agents that ask, if any do."""

    @abstractmethod
    def answer(self, actions: Mapping[str, Actions]) -> None:
        """`actions` has a row for each row of the last batch."""

    @abstractmethod
    def reset(self, seed: int) -> None:
        """Begins new episodes. If the game is still playing a step, that is dropped."""

    @abstractmethod
    def set_parameters(self, values: Mapping[str, Parameter]) -> None: ...
