"""Behavioural cloning: as an extra loss for another learner's actor, and as a learner of its own."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from numpy.typing import NDArray

from brainyard.core.protocols import Brain, LearnerState
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.learners.common.exploration import has_locked, unlocked
from brainyard.learners.common.minibatches import Minibatches, sequence_length
from brainyard.learners.common.optim import TrainState
from brainyard.learners.common.policy_brain import PolicyBrain
from brainyard.learners.common.stored_policies import restored_policy
from brainyard.learners.imitation.demonstrations import Demonstrations
from brainyard.learners.imitation.settings import BCSettings
from brainyard.learners.rewards.settings import CloningSettings
from brainyard.learners.settings import learner_state, require_same, scheduled
from brainyard.nets.lstm import LSTM, RecurrentState
from brainyard.nets.normalizer import Inputs, initial_moments, updated_moments
from brainyard.nets.onnx.policy import export_policy
from brainyard.nets.policy import Actor, Policy
from brainyard.nets.runtime import configure_jax
from brainyard.nets.settings import NetworkSettings
from brainyard.nets.weights import named_arrays

_MAX_GRAD_NORM = 10.0
_MIN_EPISODES_TO_SPLIT = 5


class Shown(NamedTuple):
    legal: Any
    continuous: Any
    choices: Any
    continues: Any


def cloning_loss(actor: Actor, features: Any, shown: Shown, fits_spread: Any) -> tuple[Any, dict[str, Any]]:
    """Squared error for continuous actions, and cross-entropy for choices.

    `action_error` is the mean over all actions of the squared error, or of 1 for a wrong choice.
    """
    recall = RecurrentState(jnp.zeros((len(features), actor.body.memory_size)), shown.continues)
    policy, size = actor(features, shown.legal, recall), actor.actions.continuous_size
    squared = (actor.unit(policy.mean) - shown.continuous) ** 2
    surprise = -policy.log_probs(policy.mean, shown.choices)[:, size:]
    wrong = [x.argmax(axis=1) != shown.choices[:, branch] for branch, x in enumerate(policy.branch_logits)]
    loss = squared.sum(axis=1).mean() + surprise.sum(axis=1).mean()
    # The spread follows the error that remains, so that sampled actions are no wilder than the teacher's.
    spread = (
        policy.log_std - 0.5 * jnp.log(jax.lax.stop_gradient(squared).mean(axis=0) * actor.reach**2 + 1e-4)
    ) ** 2
    error = jnp.column_stack([squared, *wrong]).mean()
    return loss + fits_spread * spread.sum(axis=1).mean(), {"cloning_loss": loss, "action_error": error}


class Teacher:
    """Trains actors on some `rows` of the demonstrations, with an optimiser of its own."""

    def __init__(
        self, demos: Demonstrations, rows: NDArray[np.intp], actor: Actor, batches: Minibatches
    ) -> None:
        self._observations, self._sources, self._batches = demos.observations, rows.astype(np.int32), batches
        self._shown = _shown(demos, rows)
        self.trainable = TrainState.start(actor)

    def teach(
        self, actor: Actor, inputs: Inputs, learning_rate: float, *, limit: int = 0, fits_spread: bool = False
    ) -> tuple[Actor, dict[str, float]]:
        schedule = self._batches.schedule(len(self._sources), learning_rate, _MAX_GRAD_NORM, limit)
        self.trainable, metrics = replace(self.trainable, network=actor).descended(
            cloning_loss,
            inputs,
            self._observations,
            self._shown,
            float(fits_spread),
            schedule,
            sources=self._sources,
        )
        return self.trainable.network, metrics


def _shown(demos: Demonstrations, rows: NDArray[np.intp]) -> Shown:
    continues = demos.continues[rows] & np.concatenate([[False], np.diff(rows) == 1])
    return Shown(demos.legal[rows], demos.continuous[rows], demos.choices[rows], continues)


class Usual(NamedTuple):
    """How the learner itself updates. With `samples` of 0 an epoch covers all demonstrations."""

    batch_size: int
    epochs: int
    learning_rate: float
    samples: int = 0


class CloningAid:
    """After each of a learner's updates, pulls its actor towards the demonstrations, ever more gently.

    Without settings it is never active.
    """

    def __init__(
        self,
        settings: CloningSettings | None,
        spec: BehaviorSpec,
        actor: Actor,
        rng: np.random.Generator,
        usual: Usual,
    ) -> None:
        self._settings, self._learning_rate = settings, usual.learning_rate
        if settings:
            demos = Demonstrations.load(settings.demo_path, spec, settings.float_images)
            memory = actor.body.memory
            size, epochs = settings.batch_size or usual.batch_size, settings.num_epoch or usual.epochs
            batches = Minibatches(size, epochs, rng, spec, memory.sequence_length if memory else 1)
            self._limit = min(settings.samples_per_update, len(demos)) or usual.samples
            self._teacher = Teacher(demos, np.arange(len(demos)), actor, batches)

    def is_active(self, steps: int) -> bool:
        return self._settings is not None and not 0 < self._settings.steps <= steps

    def improved(self, actor: Actor, inputs: Inputs, steps: int) -> tuple[Actor, dict[str, float]]:
        settings = self._settings
        assert settings
        progress = steps / settings.steps if settings.steps else 0.0
        rate = scheduled(settings.strength * self._learning_rate, "linear", progress)
        return self._teacher.teach(actor, inputs, rate, limit=self._limit)

    def arrays(self) -> dict[str, NDArray[Any]]:
        return self._teacher.trainable.arrays("cloning") if self._settings else {}

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        if self._settings and "adam.cloning.count" in arrays:  # a resume may add cloning
            self._teacher.trainable = self._teacher.trainable.restored("cloning", arrays, weights_only=False)


def held_out(demos: Demonstrations, share: float, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Whole episodes if there are enough, or else the last decisions: neighbours are too alike to split."""
    episodes = np.cumsum(~demos.continues) - 1
    if (count := episodes[-1] + 1) >= _MIN_EPISODES_TO_SPLIT:
        return np.isin(episodes, rng.permutation(count)[: max(1, round(share * count))])
    return np.arange(len(demos)) >= min(len(demos) - 1, round((1 - share) * len(demos)))


def _lengthen(memory: LSTM) -> None:
    """Chrono initialisation: the cells' time scales are spread from one step to a whole sequence.

    From the usual start, the few updates of cloning often lose a cue before they find its use.
    """
    scales = np.log(np.linspace(1, max(1, memory.sequence_length - 1), memory.width))
    let_in, _, keep = memory.bias[0].reshape(8, -1)[:3]
    let_in[:], keep[:] = -scales, scales


@jax.jit
def _action_error(actor: Actor, inputs: Inputs, observations: Any, shown: Shown) -> Any:
    return cloning_loss(actor, inputs(observations), shown, 0.0)[1]["action_error"]


class BC:
    """One optimisation step is `num_epoch` passes. It exports the policy with the least held-out error."""

    def __init__(
        self, spec: BehaviorSpec, settings: BCSettings, network: NetworkSettings, *, seed: int = 0
    ) -> None:
        configure_jax()
        self.spec, self.settings, self.network = spec, settings, network
        self._rng = np.random.default_rng(seed)
        self._best, self._least_error = Actor.create(spec, network, self._rng), np.inf
        if memory := self._best.body.memory:
            _lengthen(memory)
        # Without memory, a policy that pauses on an observation stays there. With it, it may be counting.
        self._read_demos(skips_pauses=not memory)
        self._observed = updated_moments(
            initial_moments(spec.observations, network), self.demos.observations, self._is_trained
        )
        self._brain = PolicyBrain(self._policy(), spec)

    def _read_demos(self, *, skips_pauses: bool) -> None:
        settings, self._skips_pauses = self.settings, skips_pauses
        assert settings.demo_path
        self.demos = Demonstrations.load(
            settings.demo_path, self.spec, settings.float_images, skips_pauses=skips_pauses
        )
        is_held = held_out(self.demos, settings.validation_share, np.random.default_rng(0))
        self.training_rows, self.validation_rows = np.flatnonzero(~is_held), np.flatnonzero(is_held)
        self._is_trained = ~is_held
        notice = "Cloning %d decisions from %s, with %d more held out."
        counts = len(self.training_rows), settings.demo_path, len(self.validation_rows)
        logging.getLogger("brainyard").warning(notice, *counts, extra={"is_notice": True})
        length = sequence_length(self.network)
        batches = Minibatches(settings.batch_size, settings.num_epoch, self._rng, self.spec, length)
        self._teacher = Teacher(self.demos, self.training_rows, self._best, batches)

    def brain(self, training: bool) -> Brain:
        return self._brain if training else PolicyBrain(self._policy(), self.spec)

    def observe(self, steps: Steps, actions: Actions, progress: float) -> Mapping[str, float]:
        settings, inputs = self.settings, Inputs.of(self._observed)
        rate = scheduled(settings.learning_rate, settings.learning_rate_schedule, progress)
        actor, metrics = self._teacher.teach(self._teacher.trainable.network, inputs, rate, fits_spread=True)
        if (error := self._validation_error(actor, inputs)) <= self._least_error:
            self._best, self._least_error = actor, error
            self._brain.follow(self._policy())
        return {**metrics, "validation_error": error, "learning_rate": rate}

    def _validation_error(self, actor: Actor, inputs: Inputs) -> float:
        rows, length = self.validation_rows, sequence_length(self.network)
        order = np.resize(np.arange(len(rows)), (-(-len(rows) // length), length)).T.ravel()
        shown = jax.tree.map(lambda column: column[order], _shown(self.demos, rows))
        return float(
            _action_error(actor, inputs, [each[rows[order]] for each in self.demos.observations], shown)
        )

    def _policy(self) -> Policy:
        return Policy(Inputs.of(self._observed), self._best)

    def export(self) -> onnx.ModelProto:
        return export_policy(self._policy(), self.spec)

    def state(self) -> LearnerState:
        arrays = {
            **named_arrays(self._best, "actor."),
            **self._teacher.trainable.arrays("latest"),
            **named_arrays(self._observed, "observed."),
        }
        values = {"least_error": min(self._least_error, 1e30), "skips_pauses": self._skips_pauses}
        return learner_state(arrays, "bc", self.network, self._rng, **values)

    def restore(self, state: LearnerState, *, weights_only: bool = False) -> None:
        require_same(state, "bc", self.network, weights_only=weights_only)
        self._best, self._observed = restored_policy(self._best, self._observed, state)
        if weights_only:
            if has_locked(self._best):  # it has nothing to explore, and the demonstrations may use them
                blank = [np.zeros((1, *each.shape), np.float32) for each in self.spec.observations]
                self._best = unlocked(self._best, Inputs.of(self._observed), blank)
            self._teacher.trainable = TrainState.start(self._best)
        else:
            if self._skips_pauses and not state.values.get("skips_pauses"):  # version 1 read every decision
                self._read_demos(skips_pauses=False)
            self._teacher.trainable = self._teacher.trainable.restored(
                "latest", state.arrays, weights_only=False
            )
            self._rng.bit_generator.state, self._least_error = (
                state.values["rng"],
                state.values["least_error"],
            )
        self._brain.follow(self._policy())
