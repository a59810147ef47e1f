"""What the trainer asks of a learning algorithm, and what more it may offer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

import numpy as np

from brainyard.core.protocols import Brain, LearnerState, Portable
from brainyard.core.steps import Actions, Steps

if TYPE_CHECKING:
    import onnx


@runtime_checkable
class Learner(Protocol):
    """Learns one behaviour. It owns its experience and decides when to optimise.

        brain = learner.brain(training=True)
        while running:
            actions = brain.decide(steps)
            metrics = learner.observe(steps, actions, progress)

    These five methods are all that it needs. `LearnerCapabilities` lists what else it may have.
    """

    def brain(self, training: bool) -> Brain:
        """In training it explores and follows the weights. Otherwise it is a deterministic snapshot."""

    def observe(self, steps: Steps, actions: Actions, progress: float) -> Mapping[str, float] | None:
        """Returns metrics when it has made one optimisation step. `progress` runs from 0 to 1."""

    def state(self) -> LearnerState: ...

    def restore(self, state: LearnerState, *, weights_only: bool = False) -> None:
        """`weights_only` starts a new run from old networks, and leaves the optimiser and random state."""

    def export(self) -> "onnx.ModelProto":
        """The policy, with ML-Agents' tensor names. The trainer adds the metadata."""


class EpisodeRows(NamedTuple):
    """One agent's episode, in order, among the rows of its groupmates. `own` are its decisions."""

    steps: Steps
    moments: np.ndarray  # the batch that each row came in
    own: np.ndarray

    @property
    def observations(self) -> list[np.ndarray]:
        return [each[self.own] for each in self.steps.observations]

    def legal(self, size: int) -> np.ndarray:
        masks = self.steps.action_masks
        return np.ones((len(self.own), size), bool) if masks is None else masks[self.own]


@dataclass(frozen=True)
class LearnerCapabilities:
    """What a learner may offer beyond `Learner`. Each default stands for a learner that does not."""

    # Members of the learner, by the same names.
    steps_per_opt: int = 0  # about how many decisions one optimisation step takes
    reward_strength: float = 1.0  # what it multiplies the environment's reward by
    # Tells it that decisions will come from weights that are a little old.
    expect_lag: Callable[[], None] = lambda: None
    # Tells it that the environment was reset, so the agents that it knows will not be seen again.
    abandon_episodes: Callable[[], None] = lambda: None
    # Tells it that its weights have come to a game in which they do worse.
    explore_again: Callable[[], None] = lambda: None
    # Its replay buffer, if that is to be saved with a checkpoint, and the way back.
    replay_arrays: Callable[[], Mapping[str, np.ndarray] | None] = lambda: None
    restore_replay: Callable[[Mapping[str, np.ndarray]], None] | None = None
    # Its estimate of the return to come, at each decision of an episode.
    episode_values: Callable[[EpisodeRows], np.ndarray] | None = None

    # The training brain's `portable`. With it and `steps_per_opt`, that brain can play in other processes.
    portable: Callable[[], Portable] | None = None
    imitates: bool = False  # it learns from demonstrations, so it needs no reward
    normalizes: bool = True  # it scales its observations
    is_built_in: bool = False  # its brain and its export are Brainyard's own, and so agree


_OPTIONAL_MEMBERS = (
    "steps_per_opt",
    "reward_strength",
    "expect_lag",
    "abandon_episodes",
    "explore_again",
    "replay_arrays",
    "restore_replay",
    "episode_values",
)


def capabilities_of(learner: Learner) -> LearnerCapabilities:
    """Reads a learner's optional members. No other code inspects a learner, which may be a user's class."""
    members = {name: getattr(learner, name) for name in _OPTIONAL_MEMBERS if hasattr(learner, name)}
    settings, network = getattr(learner, "settings", None), getattr(learner, "network", None)
    brain = learner.brain(training=True) if members.get("steps_per_opt") else None
    return LearnerCapabilities(
        **members,
        portable=getattr(brain, "portable", None),
        imitates=bool(getattr(settings, "gail", None) or getattr(settings, "demo_path", None)),
        normalizes=getattr(network, "normalize", True),
        is_built_in=all(
            getattr(method, "__module__", "").startswith("brainyard.")
            for method in (learner.brain, learner.export)
        ),
    )
