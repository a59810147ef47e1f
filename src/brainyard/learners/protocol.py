"""What the trainer asks of a learning algorithm."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol

from brainyard.core.protocols import Brain, LearnerState
from brainyard.core.steps import Actions, Steps

if TYPE_CHECKING:
    import onnx


class Learner(Protocol):
    """Learns one behaviour. It owns its experience and decides when to optimise.

    brain = learner.brain(training=True)
    while running:
        actions = brain.decide(steps)
        metrics = learner.observe(steps, actions, progress)

    Its training brain may play elsewhere, with weights that are a little old, if it has `steps_per_opt`.
    It is told so first through `expect_lag()`, if it has that. After a reset the agents have new ids, and
    `abandon_episodes()`, if it has that, says that the old ones will not be seen again.
    `explore_again()`, if it has that, says that its weights have come to a game in which they do worse.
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
