"""Behavioural cloning: as an extra loss for another learner's actor, and as a learner of its own."""

from collections.abc import Mapping

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from brainyard.core.protocols import LearnerState
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.core.system.log import notify
from brainyard.learners.common.exploration import has_locked, unlocked
from brainyard.learners.common.minibatches import Batcher, Dataset, sequence_length
from brainyard.learners.common.optim import LossAndMetrics, Optimizer, Scalar, TrainState, mean_metrics
from brainyard.learners.common.policy_brain import PolicyBrain
from brainyard.learners.common.policy_learner import PolicyLearner
from brainyard.learners.imitation.demonstrations import Demonstrations
from brainyard.learners.imitation.settings import BCSettings, CloningSettings
from brainyard.learners.settings import scheduled
from brainyard.nets.lstm import LSTM, RecurrentState
from brainyard.nets.normalizer import Inputs, updated_moments
from brainyard.nets.policy import Actor
from brainyard.nets.settings import NetworkSettings
from brainyard.nets.weights import AnyArray, named_arrays

_MAX_GRAD_NORM = 10.0
_MIN_EPISODES_TO_SPLIT = 5


class ExpertActions(eqx.Module):
    """What the demonstrator did in each row."""

    legal: Bool[AnyArray, "batch mask"]
    continuous: Float[AnyArray, "batch continuous"]
    choices: Int[AnyArray, "batch branches"]
    continues: Bool[AnyArray, " batch"]  # the episode of the row before

    @classmethod
    def at(cls, demos: Demonstrations, rows: Int[np.ndarray, " batch"]) -> "ExpertActions":
        continues = demos.continues[rows] & np.concatenate([[False], np.diff(rows) == 1])
        return cls(demos.legal[rows], demos.continuous[rows], demos.choices[rows], continues)


def cloning_loss(
    actor: Actor, features: Float[Array, "batch features"], expert: ExpertActions, *, fits_std: bool = False
) -> LossAndMetrics:
    """Squared error for continuous actions, and cross-entropy for choices.

    `action_error` is the mean over all actions of the squared error, or of 1 for a wrong choice.
    """
    memory = RecurrentState(jnp.zeros((len(features), actor.body.memory_size)), expert.continues)
    policy, size = actor(features, expert.legal, memory), actor.actions.continuous_size
    squared = (actor.unit_actions(policy.mean) - expert.continuous) ** 2
    cross_entropy = -policy.log_probs(policy.mean, expert.choices)[:, size:]
    wrong = [x.argmax(axis=1) != expert.choices[:, branch] for branch, x in enumerate(policy.branch_logits)]
    loss = squared.sum(axis=1).mean() + cross_entropy.sum(axis=1).mean()
    metrics = {"cloning_loss": loss, "action_error": jnp.column_stack([squared, *wrong]).mean()}
    if fits_std:  # to the error that remains, so that sampled actions are no wilder than the expert's
        variance = jax.lax.stop_gradient(squared).mean(axis=0) * actor.action_scale**2 + 1e-4
        loss += ((policy.log_std - 0.5 * jnp.log(variance)) ** 2).sum(axis=1).mean()
    return loss, metrics


class Cloner:
    """Trains an actor on some `rows` of the demonstrations, with Adam moments of its own."""

    def __init__(
        self, demos: Demonstrations, rows: Int[np.ndarray, " rows"], actor: Actor, batcher: Batcher
    ) -> None:
        self._observations, self._rows, self._batcher = demos.observations, rows, batcher
        self._expert = ExpertActions.at(demos, rows)
        self.state = TrainState.start(actor)

    def train(
        self, inputs: Inputs, learning_rate: float, *, limit: int = 0, fits_std: bool = False
    ) -> dict[str, float]:
        data = Dataset(inputs, self._observations, self._rows, self._expert)
        steps = self._batcher.shuffled(len(self._rows), limit), Optimizer(learning_rate, _MAX_GRAD_NORM)
        self.state, history = self.state.trained(cloning_loss, data, *steps, fits_std=fits_std)
        return mean_metrics(history)


class AuxiliaryCloning:
    """After each of a learner's updates, pulls its actor towards the demonstrations, ever more gently.

    Without settings it does nothing. Those left open are the learner's own, and 0 `samples` means all.
    """

    def __init__(
        self,
        settings: CloningSettings | None,
        spec: BehaviorSpec,
        actor: Actor,
        rng: np.random.Generator,
        batch_size: int,
        epochs: int,
        learning_rate: float,
        samples: int = 0,
    ) -> None:
        self._settings, self._learning_rate = settings, learning_rate
        if settings:
            demos = Demonstrations.load(settings.demo_path, spec, settings.float_images)
            length = actor.body.memory.sequence_length if actor.body.memory else 1
            batcher = Batcher(
                settings.batch_size or batch_size, settings.num_epoch or epochs, rng, spec, length
            )
            self._limit = min(settings.samples_per_update, len(demos)) or samples
            self._cloner = Cloner(demos, np.arange(len(demos)), actor, batcher)

    def applied(self, actor: Actor, inputs: Inputs, steps: int) -> tuple[Actor, dict[str, float]]:
        """The actor after cloning, or the same one if cloning is over after that many `steps`."""
        if not (settings := self._settings) or 0 < settings.steps <= steps:
            return actor, {}
        progress = steps / settings.steps if settings.steps else 0.0
        rate = scheduled(settings.strength * self._learning_rate, "linear", progress)
        self._cloner.state = self._cloner.state.with_network(actor)
        metrics = self._cloner.train(inputs, rate, limit=self._limit)
        return self._cloner.state.network, metrics

    def arrays(self) -> dict[str, np.ndarray]:
        return self._cloner.state.arrays("cloning") if self._settings else {}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        if self._settings and "adam.cloning.count" in arrays:  # a resume may add cloning
            self._cloner.state = self._cloner.state.restored(arrays, "cloning")


def held_out(demos: Demonstrations, share: float, rng: np.random.Generator) -> Bool[np.ndarray, " rows"]:
    """The rows to validate on: whole episodes, or else the last decisions, since neighbours are too alike."""
    episodes = np.cumsum(~demos.continues) - 1
    if (count := episodes[-1] + 1) >= _MIN_EPISODES_TO_SPLIT:
        return np.isin(episodes, rng.permutation(count)[: max(1, round(share * count))])
    return np.arange(len(demos)) >= min(len(demos) - 1, round((1 - share) * len(demos)))


def _lengthen(memory: LSTM) -> None:
    """Chrono initialisation: the cells' time scales are spread from one step to a whole sequence.

    From the usual start, the few updates of cloning often lose a cue before they find its use.
    """
    scales = np.log(np.linspace(1, max(1, memory.sequence_length - 1), memory.width))
    let_in, _, keep = np.asarray(memory.bias)[0].reshape(8, -1)[:3]
    let_in[:], keep[:] = -scales, scales


@jax.jit
def _action_error(actor: Actor, inputs: Inputs, observations: list[Array], expert: ExpertActions) -> Scalar:
    return cloning_loss(actor, inputs(observations), expert)[1]["action_error"]


class BC(PolicyLearner):
    """Learns from demonstrations alone, and exports the policy with the least held-out error.

    One optimisation step is `num_epoch` passes over them.
    """

    algo = "bc"

    def __init__(
        self, spec: BehaviorSpec, settings: BCSettings, network: NetworkSettings, *, seed: int = 0
    ) -> None:
        super().__init__(spec, network, seed)
        self.settings = settings
        self._best, self._least_error = Actor.create(spec, network, self._rng), np.inf
        if memory := self._best.body.memory:
            _lengthen(memory)
        # Without memory, a policy that pauses on an observation stays there. With it, it may be counting.
        self._read_demos(skips_pauses=not memory)
        self._observed = updated_moments(self._observed, self.demos.observations, self.training_rows)
        self._training_brain = PolicyBrain(self._policy(), spec)

    @property
    def _actor(self) -> Actor:
        return self._best

    def _read_demos(self, *, skips_pauses: bool) -> None:
        settings, self._skips_pauses = self.settings, skips_pauses
        assert settings.demo_path
        self.demos = Demonstrations.load(
            settings.demo_path, self.spec, settings.float_images, skips_pauses=skips_pauses
        )
        is_held = held_out(self.demos, settings.validation_share, np.random.default_rng(0))
        self.training_rows, self.validation_rows = np.flatnonzero(~is_held), np.flatnonzero(is_held)
        notice = "Cloning %d decisions from %s, with %d more held out."
        counts = len(self.training_rows), settings.demo_path, len(self.validation_rows)
        notify(notice, *counts)
        length = sequence_length(self.network)
        batcher = Batcher(settings.batch_size, settings.num_epoch, self._rng, self.spec, length)
        self._cloner = Cloner(self.demos, self.training_rows, self._best, batcher)

    def observe(self, steps: Steps | None, actions: Actions | None, progress: float) -> Mapping[str, float]:
        """Makes one optimisation step. What was played has no part in it."""
        rate = scheduled(self.settings.learning_rate, self.settings.learning_rate_schedule, progress)
        metrics = self._cloner.train(self._inputs(), rate, fits_std=True)
        latest = self._cloner.state.network
        if (error := self._validation_error(latest)) <= self._least_error:
            self._best, self._least_error = latest, error
            self._training_brain.follow(self._policy())
        return {**metrics, "validation_error": error, "learning_rate": rate}

    def _validation_error(self, actor: Actor) -> float:
        rows, length = self.validation_rows, sequence_length(self.network)
        order = np.resize(np.arange(len(rows)), (-(-len(rows) // length), length)).T.ravel()  # as sequences
        expert = jax.tree.map(lambda column: column[order], ExpertActions.at(self.demos, rows))
        observations = [each[rows[order]] for each in self.demos.observations]
        return float(_action_error(actor, self._inputs(), observations, expert))

    def state(self) -> LearnerState:
        arrays = named_arrays(self._best, "actor.") | self._cloner.state.arrays("latest")
        return self._state_with(
            arrays, least_error=min(self._least_error, 1e30), skips_pauses=self._skips_pauses
        )

    def restore(self, state: LearnerState, *, weights_only: bool = False) -> None:
        self._best = self._restore_policy(state, weights_only)
        if weights_only:
            if has_locked(self._best):  # it has nothing to explore, and the demonstrations may use them
                blank = [np.zeros((1, *each.shape), np.float32) for each in self.spec.observations]
                self._best = unlocked(self._best, self._inputs(), blank)
            self._cloner.state = TrainState.start(self._best)
        else:
            if self._skips_pauses and not state.values.get("skips_pauses"):  # version 1 read every decision
                self._read_demos(skips_pauses=False)
            self._cloner.state = self._cloner.state.restored(state.arrays, "latest")
            self._least_error = state.values["least_error"]
        self._training_brain.follow(self._policy())
