"""The two sides of the exchange."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps


@dataclass(frozen=True)
class LearnerState:
    """Arrays, and values that JSON can hold. `values["network"]`, if present, is copied into models."""

    arrays: Mapping[str, NDArray[Any]]
    values: Mapping[str, Any]


@runtime_checkable
class Env(Protocol):
    """A batched world of agents, grouped by behaviour.

        steps = env.reset(seed)
        while running:
            steps = env.step({name: brains[name].decide(batch) for name, batch in steps.items()})
        env.close()

    `reset` and `step` return only the agents that are ready, and may leave a behaviour out. The
    environment restarts finished agents itself. It may reuse its arrays from one call to the next.
    `envs/user_env.py` reads the optional members, such as `reward_threshold`.
    """

    @property
    def specs(self) -> Mapping[str, BehaviorSpec]: ...

    def reset(self, seed: int) -> Mapping[str, Steps]: ...

    def step(self, actions: Mapping[str, Actions]) -> Mapping[str, Steps]: ...

    def close(self) -> None: ...


@runtime_checkable
class Brain(Protocol):
    """Decides for a whole batch of one behaviour's agents in one call."""

    def decide(self, steps: Steps) -> Actions: ...


@runtime_checkable
class Portable(Protocol):
    """A training brain's present weights, in a form that another process can run without JAX."""

    def brain(self, rng: np.random.Generator, earlier: Brain | None = None) -> Brain:
        """It takes over what the `earlier` brain remembers."""
